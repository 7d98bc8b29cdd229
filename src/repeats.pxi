# Finding a CSR row that stores a column more than once.

cdef enum:
    MOST_MARKED = 1 << 24  # columns beyond these share marks, which can only raise a false alarm
    MOST_STAMPS = 0xFFFF

cdef struct RepeatSearch:
    Sparse sparse
    Py_ssize_t n_rows
    Py_ssize_t n_parts
    uint16_t* marks  # for each part: whether it found one, then the stamp of the last row that had each column
    Py_ssize_t n_marks


cdef inline bint row_repeats(const index* columns, Py_ssize_t count, uint16_t* marks, uint16_t stamp) noexcept nogil:
    cdef Py_ssize_t i
    cdef int is_unsorted = 0
    for i in range(1, count):
        is_unsorted |= columns[i] <= columns[i - 1]
    for i in range(count if is_unsorted else 0):
        if marks[columns[i] & (MOST_MARKED - 1)] == stamp:
            return True
        marks[columns[i] & (MOST_MARKED - 1)] = stamp
    return False


cdef void search_part(const void* task, Py_ssize_t part) noexcept nogil:
    cdef RepeatSearch job = (<const RepeatSearch*>task)[0]
    cdef uint16_t* marks = job.marks + part * job.n_marks
    cdef uint16_t stamp = 0
    cdef Py_ssize_t row, start, count
    for row in range(boundary(job.n_rows, part, job.n_parts), boundary(job.n_rows, part + 1, job.n_parts)):
        if stamp == MOST_STAMPS:
            memset(marks, 0, job.n_marks * sizeof(uint16_t))
        stamp = stamp % MOST_STAMPS + 1
        start = index_at(&job.sparse, job.sparse.starts, row)
        count = index_at(&job.sparse, job.sparse.starts, row + 1) - start
        if (row_repeats(<const int64_t*>job.sparse.columns + start, count, marks + 1, stamp) if job.sparse.long_indices
                else row_repeats(<const int32_t*>job.sparse.columns + start, count, marks + 1, stamp)):
            marks[0] = 1
            return


def may_repeat_columns(matrix not None, int threads):
    """Of a CSR matrix whose indices the caller has checked."""
    cdef Sparse sparse = describe_sparse(matrix)
    cdef Py_ssize_t n_marks = CACHE_LINE + min(sparse.n_columns, <Py_ssize_t>MOST_MARKED)
    # No part gets more marks than it has values, unless it is the only one.
    cdef uint16_t[:, ::1] marks = np.zeros((max(1, min(threads, sparse.n_values // n_marks)), n_marks), np.uint16)
    cdef RepeatSearch job = RepeatSearch(sparse, matrix.shape[0], marks.shape[0], &marks[0, 0], n_marks)
    run_parts(search_part, &job, job.n_parts)
    return any(marks[:, 0])
