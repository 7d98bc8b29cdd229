# Finding a CSR row that stores a column more than once.

cdef enum:
    MOST_MARKED = 1 << 24  # columns beyond these share marks, which can only raise a false alarm

cdef struct RepeatSearch:
    Sparse sparse
    Py_ssize_t n_rows
    Py_ssize_t n_parts
    uint64_t* marks  # for each part: whether it found one, then a bit for each column
    Py_ssize_t n_words


cdef inline bint row_repeats(const index* columns, Py_ssize_t count, uint64_t* marks) noexcept nogil:
    cdef Py_ssize_t i, column
    cdef uint64_t found = 0
    cdef int is_unsorted = 0
    for i in range(1, count):
        is_unsorted |= columns[i] <= columns[i - 1]
    if not is_unsorted:
        return False
    for i in range(count):
        column = columns[i] & (MOST_MARKED - 1)
        found |= marks[column >> 6] >> (column & 63)
        marks[column >> 6] |= 1ULL << (column & 63)
    for i in range(count):
        marks[(columns[i] & (MOST_MARKED - 1)) >> 6] = 0
    return found & 1


cdef void search_part(const void* task, Py_ssize_t part) noexcept nogil:
    cdef RepeatSearch job = (<const RepeatSearch*>task)[0]
    cdef uint64_t* marks = job.marks + part * job.n_words
    cdef Py_ssize_t row, start, count
    for row in range(boundary(job.n_rows, part, job.n_parts), boundary(job.n_rows, part + 1, job.n_parts)):
        start = index_at(&job.sparse, job.sparse.starts, row)
        count = index_at(&job.sparse, job.sparse.starts, row + 1) - start
        if (row_repeats(<const int64_t*>job.sparse.columns + start, count, marks + 1) if job.sparse.long_indices
                else row_repeats(<const int32_t*>job.sparse.columns + start, count, marks + 1)):
            marks[0] = 1
            return


def may_repeat_columns(matrix not None, int threads):
    """Of a CSR matrix whose indices the caller has checked."""
    cdef Sparse sparse = describe_sparse(matrix)
    cdef Py_ssize_t n_words = 16 + min(sparse.n_columns, <Py_ssize_t>MOST_MARKED) // 64
    cdef uint64_t[:, ::1] marks = np.zeros((max(1, threads), n_words), np.uint64)
    cdef RepeatSearch job = RepeatSearch(sparse, matrix.shape[0], marks.shape[0], &marks[0, 0], n_words)
    run_parts(search_part, &job, job.n_parts)
    return any(marks[:, 0])
