# Products of CSR rows with a table that has several numbers for each column.
#
# They wait for the table, so its rows are not padded. A row is covered by short vectors, of which the last overlaps
# the one before. All are loaded before any is stored, so a number that two of them hold is changed once.

cdef enum:
    MOST_QUADS = 6  # of a table's row at a time
    ENTRIES_AHEAD = 32


cdef inline Py_ssize_t place_of(int number, int lane_number, int n_quads, Py_ssize_t depth) noexcept nogil:
    """Where in a table's row a lane lies. With `n_quads` of zero, the row is shorter than one, whose halves overlap."""
    if not n_quads:
        return lane_number if lane_number < 2 else depth - 4 + lane_number
    return (number * QUAD if number < n_quads - 1 else depth - QUAD) + lane_number


cdef inline quad load_quad(const double* entries, int number, int n_quads, Py_ssize_t depth) noexcept nogil:
    if n_quads:
        return (<const quad*>(entries + place_of(number, 0, n_quads, depth)))[0]
    cdef vec2 low = load_pair(entries), high = load_pair(entries + depth - 2)
    return quad_of(half(low, 0), half(low, 1), half(high, 0), half(high, 1))


cdef inline void add_quads(double* entries, double factor, const quad* terms, int n_quads,
                           Py_ssize_t depth) noexcept nogil:
    cdef quad sums[MOST_QUADS]
    cdef int k
    for k in range(max(1, n_quads)):
        sums[k] = load_quad(entries, k, n_quads, depth) + factor * terms[k]
    for k in range(n_quads):
        (<quad*>(entries + place_of(k, 0, n_quads, depth)))[0] = sums[k]
    for k in range(0 if n_quads else 2):
        (<vec2*>(entries + k * (depth - 2)))[0] = pair_of(quarter(sums[0], 2 * k % QUAD),
                                                          quarter(sums[0], (2 * k + 1) % QUAD))


cdef inline void apply_to_quads(Operation operation, const real* values, const index* columns, Py_ssize_t count,
                                Py_ssize_t n_foreseen, Table table, int n_quads, double* cell,
                                Py_ssize_t pitch) noexcept nogil:
    """`cell` is this row's place in the first line. The table is prefetched for `n_foreseen` of the columns."""
    cdef quad carried[MOST_QUADS]
    cdef double lanes[4]
    cdef double value
    cdef double* entries
    cdef Py_ssize_t i
    cdef int j, k
    for k in range(max(1, n_quads)):
        for j in range(4):
            lanes[j] = cell[place_of(k, j % QUAD, n_quads, table.depth) * pitch]
        carried[k] = quad_of(lanes[0], lanes[1], lanes[2], lanes[3])
    for i in range(count):
        if n_quads > 1 and i + ENTRIES_AHEAD < n_foreseen:
            entries = table.values + columns[i + ENTRIES_AHEAD] * table.step
            for k in range(pieces(n_quads * QUAD, MAX_LANES)):
                prefetch(entries + k * MAX_LANES)
            prefetch(entries + table.depth - 1)
        if operation == GATHER:
            prefetch(values + i + 512)
            prefetch(columns + i + 1024)
        value, entries = values[i], table.values + columns[i] * table.step
        if operation == GATHER:
            for k in range(max(1, n_quads)):
                carried[k] += value * load_quad(entries, k, n_quads, table.depth)
            continue
        add_quads(entries, value * table.scales[columns[i]] if table.scales else value, carried, n_quads, table.depth)
        if operation == SCATTER_MOMENTS:
            add_quads(entries + table.step // 2, value * value, carried, n_quads, table.depth)
    for k in range(max(1, n_quads) if operation == GATHER else 0):
        for j in range(QUAD):
            cell[place_of(k, j, n_quads, table.depth) * pitch] = quarter(carried[k], j)


cdef inline void apply_to_deep_rows(Operation operation, const real* values, const index* columns,
                                    const Sparse* sparse, Span span, Table table, double* lines,
                                    Py_ssize_t pitch) noexcept nogil:
    cdef const index* starts = <const index*>sparse.starts
    cdef bint is_distant = sparse.n_columns * table.step * sizeof(double) > SECOND_CACHE
    cdef Py_ssize_t i, start, count, foreseen
    for i in range(span.count):
        start = starts[row_at(span, i)]
        count = starts[row_at(span, i) + 1] - start
        foreseen = is_distant * (count if span.picks else sparse.n_values - start)
        if table.depth < QUAD:
            apply_to_quads(operation, values + start, columns + start, count, foreseen, table, 0, lines + i, pitch)
        elif table.depth <= QUAD:
            apply_to_quads(operation, values + start, columns + start, count, foreseen, table, 1, lines + i, pitch)
        elif table.depth <= 2 * QUAD:
            apply_to_quads(operation, values + start, columns + start, count, foreseen, table, 2, lines + i, pitch)
        elif table.depth <= 3 * QUAD:
            apply_to_quads(operation, values + start, columns + start, count, foreseen, table, 3, lines + i, pitch)
        elif table.depth <= 4 * QUAD:
            apply_to_quads(operation, values + start, columns + start, count, foreseen, table, 4, lines + i, pitch)
        elif table.depth <= 5 * QUAD:
            apply_to_quads(operation, values + start, columns + start, count, foreseen, table, 5, lines + i, pitch)
        else:
            apply_to_quads(operation, values + start, columns + start, count, foreseen, table, 6, lines + i, pitch)


cdef void apply_in_rounds(Operation operation, const real* values, const index* columns, Sparse sparse,
                          Span span, Table table, double* lines, Py_ssize_t pitch) noexcept nogil:
    cdef Py_ssize_t rest = table.depth
    while rest:
        table.depth = rest // pieces(rest, MOST_QUADS * QUAD) if rest > MOST_QUADS * QUAD else rest
        if operation == GATHER:
            apply_to_deep_rows(GATHER, values, columns, &sparse, span, table, lines, pitch)
        else:
            apply_to_deep_rows(SCATTER_MOMENTS if operation == SCATTER_MOMENTS else SCATTER, values, columns, &sparse,
                               span, table, lines, pitch)
        rest, table.values, lines = rest - table.depth, table.values + table.depth, lines + table.depth * pitch
