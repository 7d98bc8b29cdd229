# CSR rows, read in place. Indices need not be sorted or distinct.

ctypedef fused index:
    int32_t
    int64_t

cdef enum:
    VECTORS_AT_ONCE = 3  # of a table's row, whose sums then overlap

cdef struct Sparse:
    const void* values  # NULL when absent
    const void* columns
    const void* starts
    Py_ssize_t n_columns
    bint single
    bint long_indices

cdef enum Operation:
    GATHER  # lines += X table
    GATHER_SQUARES  # lines += (X * X) table, for a table of depth 1
    SCATTER  # table += X' lines
    SCATTER_SQUARES  # table += (X * X)' lines; for dense rows only
    SCATTER_MOMENTS  # SCATTER to the first half of each of the table's rows, and SCATTER_SQUARES to the second

cdef struct Table:
    # A row of `depth` numbers for each sparse column; `step` is 1, or a whole number of vectors, or twice that.
    double* values
    Py_ssize_t depth
    Py_ssize_t step
    const double* scales  # what SCATTER multiplies each column by, or NULL


cdef inline Py_ssize_t table_step(Py_ssize_t depth) noexcept nogil:
    return 1 if depth == 1 else round_up(depth, LANES)


cdef inline Py_ssize_t index_at(const Sparse* sparse, const void* indices, Py_ssize_t i) noexcept nogil:
    return (<const int64_t*>indices)[i] if sparse.long_indices else (<const int32_t*>indices)[i]


cdef inline double value_at(const Sparse* sparse, Py_ssize_t i) noexcept nogil:
    return (<const float*>sparse.values)[i] if sparse.single else (<const double*>sparse.values)[i]


cdef Sparse describe_sparse(matrix) except *:
    """The arrays of a CSR matrix whose indices the caller has checked."""
    if matrix is None:
        return Sparse(NULL, NULL, NULL, 0, False, False)
    cdef cnp.ndarray values = matrix.data, columns = matrix.indices, starts = matrix.indptr
    if not (cnp.PyArray_TYPE(values) in (cnp.NPY_FLOAT, cnp.NPY_DOUBLE) and columns.dtype == starts.dtype
            and columns.dtype in (np.int32, np.int64) and cnp.PyArray_ISCARRAY_RO(values)
            and cnp.PyArray_ISCARRAY_RO(columns) and cnp.PyArray_ISCARRAY_RO(starts)):
        raise ValueError("Expected contiguous CSR arrays: float values, and indices of one integer type.")
    return Sparse(cnp.PyArray_DATA(values), cnp.PyArray_DATA(columns), cnp.PyArray_DATA(starts),
                  matrix.shape[1], cnp.PyArray_ITEMSIZE(values) == 4, cnp.PyArray_ITEMSIZE(columns) == 8)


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


cdef inline double sparse_dot(const real* values, const index* columns, Py_ssize_t count,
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
        if ahead:
            prefetch(values + i + ahead)
            prefetch(columns + i + 2 * ahead)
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


cdef inline void apply_to_vectors(Operation operation, const real* values, const index* columns, Py_ssize_t count,
                                  Table table, int n_vectors, double* cell, Py_ssize_t pitch) noexcept nogil:
    """The first vectors of each of the table's rows."""
    cdef double lanes[VECTORS_AT_ONCE * MAX_LANES]
    cdef vec carried[VECTORS_AT_ONCE]
    cdef double value
    cdef double* entries
    cdef Py_ssize_t i, k, n_lanes = min(<Py_ssize_t>n_vectors * LANES, table.depth)
    for k in range(0 if operation == GATHER else n_vectors * LANES):
        lanes[k] = cell[k * pitch] if k < n_lanes else 0
    for k in range(n_vectors):
        carried[k] = splat(0) if operation == GATHER else load(&lanes[k * LANES])
    for i in range(count):
        value, entries = values[i], table.values + columns[i] * table.step
        if operation == SCATTER and table.scales:
            value *= table.scales[columns[i]]
        for k in range(n_vectors):
            if operation == GATHER:
                carried[k] += value * load(entries + k * LANES)
            else:
                add_to(entries + k * LANES, value * carried[k])
            if operation == SCATTER_MOMENTS:
                add_to(entries + table.step // 2 + k * LANES, value * (value * carried[k]))
    if operation == GATHER:
        for k in range(n_vectors):
            store(&lanes[k * LANES], carried[k])
        for k in range(n_lanes):
            cell[k * pitch] += lanes[k]


cdef inline void apply_to_row(Operation operation, const real* values, const index* columns,
                              Py_ssize_t count, Table table, double* cell, Py_ssize_t pitch,
                              Py_ssize_t ahead) noexcept nogil:
    """`cell` is this row's place in the first line, and `ahead` how many stored values on to prefetch."""
    cdef double value
    cdef Py_ssize_t i
    if table.depth == 1:
        if operation == GATHER:
            cell[0] += sparse_dot(values, columns, count, table.values, ahead)
        elif operation == GATHER_SQUARES:
            value = 0
            for i in range(count):
                value += table.values[columns[i]] * values[i] * values[i]
            cell[0] += value
        elif operation == SCATTER and table.scales:
            value = cell[0]
            for i in range(count):
                table.values[columns[i]] += value * values[i] * table.scales[columns[i]]
        elif operation == SCATTER:
            sparse_add(values, columns, count, cell[0], table.values)
        else:
            value = cell[0]
            for i in range(count):
                (<vec2*>table.values)[columns[i]] += pair_of(value * values[i], value * values[i] * values[i])
        return
    while table.depth > 0:
        if table.depth <= LANES:
            apply_to_vectors(operation, values, columns, count, table, 1, cell, pitch)
        elif table.depth <= 2 * LANES:
            apply_to_vectors(operation, values, columns, count, table, 2, cell, pitch)
        else:
            apply_to_vectors(operation, values, columns, count, table, VECTORS_AT_ONCE, cell, pitch)
        table.values += VECTORS_AT_ONCE * LANES
        table.depth -= VECTORS_AT_ONCE * LANES
        cell += VECTORS_AT_ONCE * LANES * pitch


cdef inline void apply_to_rows(Operation operation, const real* values, const index* columns,
                               const Sparse* sparse, Span span, Table table,
                               double* lines, Py_ssize_t pitch) noexcept nogil:
    cdef const index* starts = <const index*>sparse.starts
    cdef Py_ssize_t i, row, ahead = 0 if span.picks else 512
    for i in range(span.count):
        row = row_at(span, i)
        apply_to_row(operation, values + starts[row], columns + starts[row], starts[row + 1] - starts[row],
                     table, lines + i, pitch, ahead)


cdef inline void apply_sparse(Operation operation, const Sparse* sparse, Span span, Table table,
                              double* lines, Py_ssize_t pitch) noexcept nogil:
    if not sparse.n_columns:
        return
    if sparse.single and sparse.long_indices:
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
