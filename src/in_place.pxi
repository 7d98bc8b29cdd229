# With one column of coefficients, long stored rows or columns are cheaper to use where they lie than to pack.
# Rows have at least LANES columns: the last vector overlaps the one before, with the overlap masked.

cdef enum:
    COLUMNS_AT_ONCE = 4


cdef inline bint has_long_rows(const Dense* dense) noexcept nogil:
    return dense.column_step == 1 and dense.n_columns >= 2 * LANES


cdef inline bitvec last_lanes(Py_ssize_t count) noexcept nogil:
    return less(splat(LANES - count - 0.5), from_bits((<const bitvec*>lane_numbers)[0] | 0x4330000000000000ULL)
                - 4503599627370496.0)


cdef inline vec shifted(const real* row, const double* shift, Py_ssize_t j) noexcept nogil:
    return load(row + j) - load(shift + j) if shift else load(row + j)


cdef inline vec shifted_power(const real* row, const double* shift, Py_ssize_t j, bint squared) noexcept nogil:
    return shifted(row, shift, j) * shifted(row, shift, j) if squared else shifted(row, shift, j)


cdef inline void fetch_ahead(const real** upcoming, Py_ssize_t j, Lookahead* ahead) noexcept nogil:
    """Prefetch column j of the `upcoming` rows, which are half a group, or else follow `ahead` if there is one."""
    cdef int i
    if upcoming:
        for i in range(LANES // 2):
            prefetch(upcoming[i] + j)
    elif ahead:
        look_ahead(ahead, pieces(LANES * LANES, 14))


cdef inline void fetch_ends(const real** upcoming, Py_ssize_t n_columns) noexcept nogil:
    fetch_ahead(upcoming, (n_columns - 1) // LANES * LANES, NULL)
    fetch_ahead(upcoming, n_columns - 1, NULL)


cdef inline void dot_rows(const real** rows, const real** upcoming, Py_ssize_t n_columns, const double* shift,
                          const double* coef, vec* sums, Lookahead* ahead, bint squared) noexcept nogil:
    """The lanes of sums[i] add up to row i, or its squares, times `coef`."""
    cdef Py_ssize_t block, i, j = n_columns - LANES, n_blocks = (n_columns - 1) // LANES
    cdef vec factor = where(last_lanes(n_columns - n_blocks * LANES), load(coef + j), splat(0))
    for i in range(LANES):
        sums[i] = factor * shifted_power(rows[i], shift, j, squared)
    for block in range(n_blocks):
        fetch_ahead(upcoming, block * LANES, ahead)
        factor = load(coef + block * LANES)
        for i in range(LANES):
            sums[i] += factor * shifted_power(rows[i], shift, block * LANES, squared)
    fetch_ends(upcoming, n_columns)


cdef inline vec blend_rows(const real** rows, const double* shift, const vec* factors, Py_ssize_t j,
                           bint squared) noexcept nogil:
    cdef vec blend = factors[0] * shifted_power(rows[0], shift, j, squared)
    cdef int i
    for i in range(1, LANES):
        blend += factors[i] * shifted_power(rows[i], shift, j, squared)
    return blend


cdef inline void add_rows(const real** rows, const real** upcoming, Py_ssize_t n_columns, const double* shift,
                          const vec* factors, double* target, Lookahead* ahead, bint squared) noexcept nogil:
    """target += the sum over i of factors[i] times row i, or its squares."""
    cdef Py_ssize_t block, j = n_columns - LANES, n_blocks = (n_columns - 1) // LANES
    for block in range(n_blocks):
        fetch_ahead(upcoming, block * LANES, ahead)
        add_to(target + block * LANES, blend_rows(rows, shift, factors, block * LANES, squared))
    fetch_ends(upcoming, n_columns)
    add_to(target + j, where(last_lanes(n_columns - n_blocks * LANES), blend_rows(rows, shift, factors, j, squared),
                             splat(0)))


cdef inline void apply_to_columns(Operation operation, const real* values, const Dense* dense, Span span,
                                  const double* shift, double* coef, double* line) noexcept nogil:
    """GATHER prefetches the next columns. SCATTER finds its own in the cache, and prefetches for the next span."""
    cdef const real* columns[COLUMNS_AT_ONCE]
    cdef const real* upcoming[COLUMNS_AT_ONCE]
    cdef double centres[COLUMNS_AT_ONCE]
    cdef vec vectors[COLUMNS_AT_ONCE]
    cdef vec along
    cdef Py_ssize_t block, i, j, k, v, later, n_columns = dense.n_columns
    for block in range(pieces(n_columns, COLUMNS_AT_ONCE)):
        for k in range(COLUMNS_AT_ONCE):
            j = min(block * COLUMNS_AT_ONCE + k, n_columns - 1)
            later = j + COLUMNS_AT_ONCE if operation == GATHER else j + n_columns
            columns[k], centres[k] = values + column_start(dense, j) + span.first, shift[j] if shift else 0
            upcoming[k] = values + column_start(dense, later % n_columns) + span.first + later // n_columns * span.count
            vectors[k] = splat(coef[j] if operation == GATHER and j == block * COLUMNS_AT_ONCE + k else 0)
        for v in range(span.count // LANES):
            along = load(line + v * LANES)
            for k in range(COLUMNS_AT_ONCE):
                if operation == GATHER or k % 2:
                    prefetch(upcoming[k] + v * LANES)
                if operation == GATHER:
                    along += vectors[k] * (load(columns[k] + v * LANES) - centres[k])
                else:
                    vectors[k] += along * (load(columns[k] + v * LANES) - centres[k])
            if operation == GATHER:
                store(line + v * LANES, along)
        for k in range(min(<Py_ssize_t>COLUMNS_AT_ONCE, n_columns - block * COLUMNS_AT_ONCE)):
            j = block * COLUMNS_AT_ONCE + k
            if operation == SCATTER:
                coef[j] += total(vectors[k])
            for i in range(span.count - span.count % LANES, span.count):
                if operation == GATHER:
                    line[i] += coef[j] * (columns[k][i] - centres[k])
                else:
                    coef[j] += line[i] * (columns[k][i] - centres[k])


cdef void apply_stored(Operation operation, const real* values, const Dense* dense, Span span,
                       const double* shift, double* coef, double* line, Lookahead* ahead) noexcept nogil:
    cdef const real* rows[MAX_LANES]
    cdef vec vectors[MAX_LANES]
    cdef Lookahead near = ahead[0]
    cdef Py_ssize_t group, i, n_columns = dense.n_columns
    if not has_long_rows(dense):
        if operation == GATHER:
            apply_to_columns(GATHER, values, dense, span, shift, coef, line)
        else:
            apply_to_columns(SCATTER, values, dense, span, shift, coef, line)
        return
    for group in range(pieces(span.count, LANES)):
        point_at_rows(&rows[0], values, dense, span, group * LANES)
        look_ahead(&near, pieces(LANES * LANES, 14))
        if operation == GATHER:
            dot_rows(&rows[0], <const real**>NULL, n_columns, shift, coef, vectors, &near, False)
            add_to(line + group * LANES, totals(vectors, False))
        else:
            for i in range(LANES):
                vectors[i] = splat(line[group * LANES + i])
            if operation == SCATTER:
                add_rows(&rows[0], <const real**>NULL, n_columns, shift, vectors, coef, &near, False)
            else:
                add_rows(&rows[0], <const real**>NULL, n_columns, shift, vectors, coef, &near, True)
    ahead[0] = near


cdef void apply_in_place(Operation operation, const Dense* dense, Span span, const double* shift,
                         double* coef, double* line, Lookahead* ahead) noexcept nogil:
    """GATHER adds X coef to the line. SCATTER adds X' line to `coef`; the line's padding must be zero.

    Only long rows can SCATTER_SQUARES.
    """
    if dense.dtype == cnp.NPY_DOUBLE:
        apply_stored(operation, <const double*>dense.values, dense, span, shift, coef, line, ahead)
    else:
        apply_stored(operation, <const float*>dense.values, dense, span, shift, coef, line, ahead)
