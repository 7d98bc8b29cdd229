# Numbering the sparse columns that are in use. A bit for each column keeps a million of them in the cache.

cdef extern from * nogil:
    int count_ones "__builtin_popcountll"(uint64_t bits)
    int lowest_one "__builtin_ctzll"(uint64_t bits)


cdef int mark_columns(const index[::1] indices, Py_ssize_t n_columns, uint64_t* marks) except -1 nogil:
    cdef Py_ssize_t i, column
    for i in range(indices.shape[0]):
        column = indices[i]
        if not 0 <= column < n_columns:
            raise ValueError("A column's index is out of range.")
        marks[column >> 6] |= 1ULL << (column & 63)
    return 0


cdef object ranks_of(const index[::1] indices, const uint64_t* marks, const int64_t* before):
    """Each column's place among the marked ones. `before` counts those in earlier words."""
    cdef index[::1] ranks = np.empty(indices.shape[0], np.int32 if index is int32_t else np.int64)
    cdef Py_ssize_t i, column
    with nogil:
        for i in range(indices.shape[0]):
            column = indices[i]
            ranks[i] = before[column >> 6] + count_ones(marks[column >> 6] & ((1ULL << (column & 63)) - 1))
    return ranks.base


def renumber_columns(const index[::1] indices not None, const int64_t[::1] known not None, Py_ssize_t n_columns):
    """The columns that either array names, in order; then both arrays as places among those."""
    cdef Py_ssize_t word, i, count = 0, n_words = pieces(n_columns, 64)
    cdef uint64_t[::1] marks = np.zeros(n_words + 1, np.uint64)
    cdef int64_t[::1] before = np.empty(n_words + 1, np.int64)
    cdef int64_t[::1] columns = np.empty(min(indices.shape[0] + known.shape[0], n_columns) + 4, np.int64)
    cdef uint64_t bits
    with nogil:
        mark_columns(indices, n_columns, &marks[0])
        mark_columns(known, n_columns, &marks[0])
        for word in range(n_words):
            before[word], bits = count, marks[word]
            while bits:  # four at a time, spare ones too, since a loop's last turn is hard to predict
                for i in range(4):
                    columns[count] = 64 * word + lowest_one(bits | 1ULL << 63)
                    count += bits != 0
                    bits &= bits - 1
    return columns.base[:count].copy(), ranks_of(indices, &marks[0], &before[0]), ranks_of(known, &marks[0], &before[0])


cdef struct Relabelling:
    const int32_t* labels
    uint32_t last_column
    const int32_t* indices
    int32_t* out
    Py_ssize_t count
    Py_ssize_t n_parts


cdef void relabel_part(const void* task, Py_ssize_t part) noexcept nogil:
    cdef Relabelling job = (<const Relabelling*>task)[0]
    cdef Py_ssize_t i
    for i in range(boundary(job.count, part, job.n_parts), boundary(job.count, part + 1, job.n_parts)):
        job.out[i] = job.labels[min(<uint32_t>job.indices[i], job.last_column)]


def relabel_columns(const int32_t[::1] indices not None, const int32_t[::1] labels not None, int threads):
    """labels[indices], on several threads, where an index that is out of range counts as the last."""
    if not (indices.shape[0] and labels.shape[0]):
        raise ValueError("Expected some indices, and a label for each column.")
    cdef int32_t[::1] out = np.empty(indices.shape[0], np.int32)
    cdef Relabelling job = Relabelling(&labels[0], labels.shape[0] - 1, &indices[0], &out[0], out.shape[0],
                                       max(1, threads))
    run_parts(relabel_part, &job, job.n_parts)
    return out.base
