# Between NumPy and the kernels: checked pointers in, scratch memory and its division among threads.

cdef double* doubles(cnp.ndarray array, Py_ssize_t count) except? NULL:
    """The data of a contiguous float64 array of `count` elements, or NULL for None."""
    if array is None:
        return NULL
    if not (cnp.PyArray_TYPE(array) == cnp.NPY_DOUBLE and cnp.PyArray_ISCARRAY_RO(array)
            and cnp.PyArray_SIZE(array) == count):
        raise ValueError(f"Expected {count} contiguous float64 values.")
    return <double*>cnp.PyArray_DATA(array)


cdef inline cnp.ndarray readable(array, int dtype=cnp.NPY_DOUBLE):
    """A small input, copied if need be: one that was unpickled from another process may be unaligned."""
    return None if array is None else cnp.PyArray_FROM_OTF(array, dtype, cnp.NPY_ARRAY_IN_ARRAY)


cdef inline double* data_of(cnp.ndarray array) noexcept:
    return <double*>cnp.PyArray_DATA(array)


cdef cnp.ndarray unwritten(Py_ssize_t rows, Py_ssize_t columns=-1):
    cdef cnp.npy_intp[2] shape = [rows, columns]
    return cnp.PyArray_EMPTY(1 if columns < 0 else 2, shape, cnp.NPY_DOUBLE, 0)


cdef cnp.ndarray zeros(Py_ssize_t rows, Py_ssize_t columns=-1):
    """Written out, since a fresh page that is read first must be copied, which interrupts every thread."""
    cdef cnp.ndarray array = unwritten(rows, columns)
    memset(data_of(array), 0, cnp.PyArray_NBYTES(array))
    return array


cdef class Scratch:
    """Uninitialised memory, a share for each thread, each starting on its own cache line."""
    cdef cnp.ndarray memory
    cdef double* start
    cdef Py_ssize_t size

    def __cinit__(self, Py_ssize_t size, Py_ssize_t shares):
        self.size = round_up(size, MAX_LANES) + MAX_LANES
        self.memory = unwritten(self.size * shares + MAX_LANES)
        self.start = <double*>round_up(<Py_ssize_t>cnp.PyArray_DATA(self.memory), CACHE_LINE)


cdef inline Py_ssize_t reserve(Py_ssize_t* used, Py_ssize_t count) noexcept nogil:
    """Set `count` more doubles of a share aside, and return where they start."""
    cdef Py_ssize_t offset = used[0]
    used[0] += round_up(count, MAX_LANES)
    return offset


cdef inline Py_ssize_t boundary(Py_ssize_t count, Py_ssize_t part, Py_ssize_t n_parts) noexcept nogil:
    """Where a part of range(count) starts. The split is fixed, so equal thread counts give equal bits."""
    return min(count, round_up(count * part // n_parts, MAX_LANES))


ctypedef void (*Task)(const void* job, Py_ssize_t part) noexcept nogil


cdef int n_running = 0  # passes, over all of Python's threads; the GIL guards it


cdef void run_parts(Task task, const void* job, int n_parts) noexcept:
    """Run task(job, part) for each part, without the GIL.

    Concurrent passes divide the threads among them. The parts stay the same, and so does every bit of the result.
    """
    global n_running
    n_running += 1
    cdef Py_ssize_t part
    cdef int n_threads = n_parts // n_running
    with nogil:
        if n_threads < 2:
            for part in range(n_parts):
                task(job, part)
        else:
            for part in prange(n_parts, num_threads=n_threads, schedule="static"):
                task(job, part)
    n_running -= 1


cdef double poison_of(const double* values, Py_ssize_t count, Py_ssize_t step) noexcept nogil:
    """Zero if every value is finite, else NaN."""
    cdef vec poison = splat(0)
    cdef Py_ssize_t i, whole = count // LANES if step == 1 else 0
    for i in range(whole):
        poison += 0.0 * load(values + i * LANES)
    for i in range(whole * LANES, count):
        poison += splat(0.0 * values[i * step])
    return total(poison)
