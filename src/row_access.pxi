# Single rows, for descent: each is copied to a padded float64 vector, and requested well before its turn.

cdef enum:
    ROWS_AHEAD = 16
    ROWS_BEHIND_STARTS = 12  # a sparse row is requested once its start has arrived


cdef inline Py_ssize_t row_bytes(const Rows* rows) noexcept nogil:
    return rows.dense.n_columns * rows.dense.item_bytes


cdef Py_ssize_t rows_to_look_ahead(const Rows* rows) noexcept nogil:
    """Enough to cover the wait for memory, and few enough to stay in the first cache."""
    if rows.width <= 32:
        return 64
    return 32 if rows.width <= 64 else 16 if rows.n_lines <= 256 or rows.sparse.n_columns else 8


cdef inline Py_ssize_t request_labels(const Rows* rows, Span span, Py_ssize_t i) noexcept nogil:
    """Prefetch the target and weight of row i, or of the span's last, and return that row."""
    cdef Py_ssize_t row = row_at(span, min(i, span.count - 1))
    prefetch(address_of(&rows.targets, row))
    if rows.weights.values:
        prefetch(address_of(&rows.weights, row))
    return row


cdef inline void request_run(const char* start, Py_ssize_t n_bytes, bint whole) noexcept nogil:
    if whole:
        request(start, n_bytes)
    else:
        prefetch(start)
        prefetch(start + n_bytes - 1)


cdef inline void request_row(const Rows* rows, Span span, Py_ssize_t i, bint sparse_whole) noexcept nogil:
    """Prefetch the ends of that row. `dense_ahead` and `sparse_dot` spread the rest over the work."""
    cdef const Sparse* sparse = &rows.sparse
    cdef Py_ssize_t start, count, row = request_labels(rows, span, i)
    cdef Py_ssize_t index_bytes = 8 if sparse.long_indices else 4, value_bytes = 4 if sparse.single else 8
    if rows.dense.values and rows.dense.column_step == 1:
        request_run(address_of(&rows.dense, row), row_bytes(rows), False)
    if sparse.n_columns:
        prefetch(<const char*>sparse.starts + row * index_bytes)
        row = row_at(span, max(0, min(i - ROWS_BEHIND_STARTS, span.count - 1)))
        start = index_at(sparse, sparse.starts, row)
        count = index_at(sparse, sparse.starts, row + 1) - start
        request_run(<const char*>sparse.values + start * value_bytes, count * value_bytes, sparse_whole)
        request_run(<const char*>sparse.columns + start * index_bytes, count * index_bytes, sparse_whole)


cdef inline Lookahead dense_ahead(const Rows* rows, Span span, Py_ssize_t i, int n_loops) noexcept nogil:
    """Through the dense part of a row that comes soon after row i, in a tick for each vector of so many loops."""
    cdef Py_ssize_t later = min(i + (12 if rows.n_lines < 256 else 2), span.count - 1)
    return Lookahead(address_of(&rows.dense, row_at(span, later)), LANES // n_loops * rows.dense.item_bytes)


cdef inline void copy_row(const real* row, Lookahead ahead, const Dense* dense, const double* shift,
                          double* out) noexcept nogil:
    cdef Py_ssize_t block, j, n_columns = dense.n_columns
    if dense.column_step == 1 and n_columns >= LANES:
        for block in range((n_columns - 1) // LANES):
            look_ahead(&ahead, 1)
            store(out + block * LANES, shifted(row, shift, block * LANES))
        store(out + n_columns - LANES, shifted(row, shift, n_columns - LANES))
    else:
        for j in range(n_columns):
            out[j] = row[column_start(dense, j)] - (shift[j] if shift else 0)


cdef inline void load_row(const Rows* rows, Span span, Py_ssize_t place, bint with_sparse, double* out,
                          Lookahead ahead) noexcept nogil:
    """Write the shifted dense columns after the intercept's place, and the sparse ones too if asked."""
    cdef Py_ssize_t row = row_at(span, min(place, span.count - 1))
    cdef const Sparse* sparse = &rows.sparse
    cdef Py_ssize_t i
    if rows.dense.dtype == cnp.NPY_DOUBLE:
        copy_row(<const double*>address_of(&rows.dense, row), ahead, &rows.dense, rows.shift, out + rows.intercept)
    else:
        copy_row(<const float*>address_of(&rows.dense, row), ahead, &rows.dense, rows.shift, out + rows.intercept)
    if with_sparse and sparse.n_columns:
        fill(out, rows.n_lines, rows.width, 0)
        for i in range(index_at(sparse, sparse.starts, row), index_at(sparse, sparse.starts, row + 1)):
            out[rows.n_lines + index_at(sparse, sparse.columns, i)] += value_at(sparse, i)


cdef inline vec partial_dot(const double* a, const double* b, Py_ssize_t n_vectors) noexcept nogil:
    """A vector whose lanes add up to the dot product."""
    cdef vec even = splat(0), odd = splat(0)
    cdef Py_ssize_t i
    for i in range(n_vectors // 2):
        even += (<const vec*>a)[2 * i] * (<const vec*>b)[2 * i]
        odd += (<const vec*>a)[2 * i + 1] * (<const vec*>b)[2 * i + 1]
    if n_vectors % 2:
        even += (<const vec*>a)[n_vectors - 1] * (<const vec*>b)[n_vectors - 1]
    return even + odd
