# Products of CSR rows with a table. One of a single column is read entry by entry; for others see deep_tables.pxi.

cdef enum:
    VALUES_AHEAD = 768
    PICKS_AHEAD = 2


cdef inline void read_four(const index* columns, Py_ssize_t* out) noexcept nogil:
    """Loads are what a sparse row costs, so short indices come two in a word, and values in pairs."""
    cdef uint64_t word
    cdef int i
    for i in range(4):
        if index is int32_t and IS_LITTLE_ENDIAN:
            memcpy(&word, columns + (i & 2), sizeof(word))
            out[i] = <uint32_t>(word >> 32 * (i & 1))
        else:
            out[i] = columns[i]


# A row ends with its last four values, of which those already taken count as zeros. A loop over the remainder would
# be mispredicted for most rows.
cdef const double* UNTAKEN = [0, 0, 0, 1, 1, 1, 1]


cdef inline vec2 dot_four(vec2 first, vec2 second, const index* columns, const double* coef) noexcept nogil:
    cdef Py_ssize_t four[4]
    read_four(columns, four)
    return first * pair_of(coef[four[0]], coef[four[1]]) + second * pair_of(coef[four[2]], coef[four[3]])


cdef inline void add_four(vec2 first, vec2 second, const index* columns, double* target) noexcept nogil:
    cdef Py_ssize_t four[4]
    cdef int j
    read_four(columns, four)
    for j in range(4):
        target[four[j]] += half(first if j < 2 else second, j % 2)


cdef inline double sparse_dot(const summable* values, const index* columns, Py_ssize_t count,
                              const double* coef, Py_ssize_t ahead) noexcept nogil:
    cdef vec2 sums = pair_of(0, 0)
    cdef double short_sum = 0
    cdef Py_ssize_t i, last = count - 4
    cdef const double* untaken = UNTAKEN + ((count - 1) & 3)
    if last < 0:
        for i in range(count):
            short_sum += values[i] * coef[columns[i]]
        return short_sum
    for i in range(0, last, 4):
        prefetch(values + i + ahead)
        prefetch(columns + i + ahead)
        sums += dot_four(load_pair(values + i), load_pair(values + i + 2), columns + i, coef)
    sums += dot_four(load_pair(untaken) * load_pair(values + last),
                     load_pair(untaken + 2) * load_pair(values + last + 2), columns + last, coef)
    return half(sums, 0) + half(sums, 1)


cdef inline void sparse_add(const real* values, const index* columns, Py_ssize_t count, double factor,
                            double* target) noexcept nogil:
    cdef Py_ssize_t i, last = count - 4
    cdef const double* untaken = UNTAKEN + ((count - 1) & 3)
    if last < 0:
        for i in range(count):
            target[columns[i]] += factor * values[i]
        return
    for i in range(0, last, 4):
        add_four(factor * load_pair(values + i), factor * load_pair(values + i + 2), columns + i, target)
    add_four(factor * load_pair(untaken) * load_pair(values + last),
             factor * load_pair(untaken + 2) * load_pair(values + last + 2), columns + last, target)


cdef inline void apply_to_row(Operation operation, const real* values, const index* columns,
                              Py_ssize_t count, Table table, double* cell, Py_ssize_t ahead) noexcept nogil:
    """For a table of depth 1. `cell` is this row's place in the line, and `ahead` how many values on to prefetch."""
    cdef double value = 0 if operation == GATHER_SQUARES else cell[0]
    cdef Py_ssize_t i
    if operation == GATHER:
        cell[0] += sparse_dot(values, columns, count, table.values, ahead)
    elif operation == GATHER_SQUARES:
        for i in range(count):
            value += table.values[columns[i]] * values[i] * values[i]
        cell[0] += value
    elif operation == SCATTER and table.scales:
        for i in range(count):
            table.values[columns[i]] += value * values[i] * table.scales[columns[i]]
    elif operation == SCATTER:
        sparse_add(values, columns, count, value, table.values)
    else:
        for i in range(count):
            (<vec2*>table.values)[columns[i]] += pair_of(value * values[i], value * values[i] * values[i])


cdef inline void apply_to_rows(Operation operation, const real* values, const index* columns,
                               const Sparse* sparse, Span span, Table table, double* lines,
                               Py_ssize_t pitch) noexcept nogil:
    cdef const index* starts = <const index*>sparse.starts
    cdef Py_ssize_t i, row, ahead = VALUES_AHEAD
    if table.depth > 1:
        apply_in_rounds(operation, values, columns, sparse[0], span, table, lines, pitch)
        return
    for i in range(span.count):
        row = row_at(span, i)
        if span.picks:
            ahead = starts[span.picks[min(span.first + i + PICKS_AHEAD, sparse.n_picks - 1)]] - starts[row]
        apply_to_row(operation, values + starts[row], columns + starts[row], starts[row + 1] - starts[row],
                     table, lines + i, ahead)


cdef inline void gather_counts(const index* columns, const Sparse* sparse, Span span, Table table,
                               double* lines) noexcept nogil:
    """Converting word counts to floats would take longer than predicting from them."""
    cdef const index* starts = <const index*>sparse.starts
    cdef Py_ssize_t i, row
    for i in range(span.count):
        row = row_at(span, i)
        lines[i] += sparse_dot(<const int64_t*>sparse.values + starts[row], columns + starts[row],
                               starts[row + 1] - starts[row], table.values, VALUES_AHEAD)


cdef inline void apply_sparse(Operation operation, const Sparse* sparse, Span span, Table table,
                              double* lines, Py_ssize_t pitch) noexcept nogil:
    if not sparse.n_columns:
        return
    if sparse.has_counts and sparse.long_indices:
        gather_counts(<const int64_t*>sparse.columns, sparse, span, table, lines)
    elif sparse.has_counts:
        gather_counts(<const int32_t*>sparse.columns, sparse, span, table, lines)
    elif sparse.single and sparse.long_indices:
        apply_to_rows(operation, <const float*>sparse.values, <const int64_t*>sparse.columns,
                      sparse, span, table, lines, pitch)
    elif sparse.single:
        apply_to_rows(operation, <const float*>sparse.values, <const int32_t*>sparse.columns,
                      sparse, span, table, lines, pitch)
    elif sparse.long_indices:
        apply_to_rows(operation, <const double*>sparse.values, <const int64_t*>sparse.columns,
                      sparse, span, table, lines, pitch)
    else:
        apply_to_rows(operation, <const double*>sparse.values, <const int32_t*>sparse.columns,
                      sparse, span, table, lines, pitch)
