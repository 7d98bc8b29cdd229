# Second-order sums of a tile: X' diag(c) X for a line c of non-negative row weights, or its diagonal.

cpdef enum Curvature:
    NO_CURVATURE
    MEAN_DIAGONAL  # the next, averaged over the outputs
    DIAGONAL  # for each output, X'c and the diagonal
    GRAM  # for each output, the whole matrix
    CLASS_PAIRS  # softmax: a matrix for each pair of classes, with c = p_k p_l


cdef inline Py_ssize_t count_curvatures(Loss loss, Curvature curvature, Py_ssize_t n_outputs) noexcept nogil:
    if curvature == NO_CURVATURE:
        return 0
    if loss == SQUARED:
        return 1
    return n_outputs * (n_outputs - 1) // 2 if curvature == CLASS_PAIRS else n_outputs


cdef void softmax_row_weights(const Tile* tile, const double* probabilities, Py_ssize_t k, Py_ssize_t other,
                              double* out) noexcept nogil:
    """The size of entry (k, other) of each row's Hessian in its margins."""
    cdef const double* first = probabilities + k * tile.columns.pitch
    cdef const double* second = probabilities + other * tile.columns.pitch
    cdef Py_ssize_t i
    for i in range(tile.length):
        out[i] = tile.weights[i] * first[i] * (1 - first[i] if k == other else second[i])


cdef inline void find_roots(const double* row_weights, Py_ssize_t count, bint single, double* roots) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        roots[i] = sqrt(row_weights[i])
        roots[i] = 0 if single and roots[i] < 1e-12 else roots[i]  # subnormal products are slow on many CPUs


cdef void add_dense_gram(Tile* tile, const double* roots, real* scaled, Band band,
                         double* out, Py_ssize_t out_pitch) noexcept nogil:
    """Scale the rows by the roots of their weights into `scaled`, and multiply that by itself."""
    cdef const double* columns = <const double*>tile.columns.start
    cdef Py_ssize_t i, j, pitch = tile.columns.pitch
    cdef Py_ssize_t scaled_pitch = pitch if real is double else pitch + MAX_LANES
    for j in range(tile.columns.count):
        for i in range(tile.length // LANES):
            store(scaled + j * scaled_pitch + i * LANES,
                  load(columns + j * pitch + i * LANES) * load(roots + i * LANES))
    add_gram(scaled, NULL, tile.columns.count, scaled_pitch, tile.length, band, out, out_pitch, &tile.ahead)


cdef void add_sparse_gram(const Rows* rows, const Tile* tile, const double* row_weights, Band band,
                          double* out, Py_ssize_t out_pitch) noexcept nogil:
    """Add the sparse columns' rows of the Gram. Among themselves they get M, where the Gram is M + M'."""
    cdef const Sparse* sparse = &rows.sparse
    cdef const double* dense = <const double*>tile.columns.start
    cdef Py_ssize_t i, j, a, b, start, column, n_lines = tile.columns.count
    cdef double weighted
    cdef double* row
    for i in range(tile.span.count):
        start = index_at(sparse, sparse.starts, row_at(tile.span, i))
        for a in range(start, index_at(sparse, sparse.starts, row_at(tile.span, i) + 1)):
            column = n_lines + index_at(sparse, sparse.columns, a)
            if not owns(band, column):
                continue
            weighted, row = row_weights[i] * value_at(sparse, a), out + column * out_pitch
            for j in range(n_lines):
                row[j] += weighted * dense[j * tile.columns.pitch + i]
            row[min(column, rows.n_head)] += (0.5 if column < rows.n_head else 1) * weighted * value_at(sparse, a)
            for b in range(start, a):
                j = min(n_lines + index_at(sparse, sparse.columns, b), rows.n_head)
                row[j] += weighted * value_at(sparse, b)


cdef void complete_gram(double* gram, Py_ssize_t width, Py_ssize_t pitch, Py_ssize_t n_lines,
                        Band band) noexcept nogil:
    """Make a summed Gram symmetric, in squares that stay in the cache."""
    cdef Py_ssize_t top, left, i, j
    for top in range(0, width, 32):
        if top // 32 % band.count != band.number:
            continue
        for left in range(0, top + 1, 32):
            for i in range(top, min(top + 32, width)):
                for j in range(left, min(left + 32, i + 1)):
                    if j >= n_lines:
                        gram[i * pitch + j] += gram[j * pitch + i]
                    gram[j * pitch + i] = gram[i * pitch + j]


cdef void square_columns(const Tile* tile, double* squares) noexcept nogil:
    cdef const double* columns = <const double*>tile.columns.start
    cdef Py_ssize_t i
    for i in range(tile.columns.count * tile.columns.pitch):
        squares[i] = columns[i] * columns[i]
