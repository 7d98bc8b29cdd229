# A small symmetric matrix, whose rows are padded to whole vectors, times one vector or GROUP of them.

cdef inline void combine_strip(const double* matrix, Py_ssize_t size, const double** vectors, int count, double* out,
                               Py_ssize_t out_step, int n_vectors) noexcept nogil:
    """Each vector times a strip of the columns. For one, odd and even rows are summed apart, so that they overlap."""
    cdef vec sums[GROUP * 4]
    cdef vec entries
    cdef Py_ssize_t turn, j, k, v, pitch = round_up(size, LANES), at_once = 2 if count == 1 else 1
    for v in range(GROUP * 4):
        sums[v] = splat(0)
    for v in range(n_vectors if size % at_once else 0):
        sums[v] = vectors[0][size - 1] * load(matrix + (size - 1) * pitch + v * LANES)
    for turn in range(size // at_once):
        for j in range(at_once):
            for v in range(n_vectors):
                entries = load_once(matrix + (turn * at_once + j) * pitch + v * LANES)
                for k in range(count):
                    sums[4 * (j + k) + v] += vectors[k][turn * at_once + j] * entries
    for k in range(count):
        for v in range(n_vectors):
            store(out + k * out_step + v * LANES, sums[v] + sums[4 + v] if count == 1 else sums[4 * k + v])


cdef inline void symmetric_times(const double* matrix, Py_ssize_t size, const double** vectors, int count, double* out,
                                 Py_ssize_t out_step) noexcept nogil:
    cdef Py_ssize_t strip, n_vectors = pieces(size, LANES), done = n_vectors // 4 * 4 * LANES
    for strip in range(n_vectors // 4):
        combine_strip(matrix + strip * 4 * LANES, size, vectors, count, out + strip * 4 * LANES, out_step, 4)
    if n_vectors % 4 == 3:
        combine_strip(matrix + done, size, vectors, count, out + done, out_step, 3)
    elif n_vectors % 4 == 2:
        combine_strip(matrix + done, size, vectors, count, out + done, out_step, 2)
    elif n_vectors % 4 == 1:
        combine_strip(matrix + done, size, vectors, count, out + done, out_step, 1)


cdef void symmetric_times_group(const double* matrix, Py_ssize_t size, const double** vectors, double* out,
                                Py_ssize_t out_step) noexcept nogil:
    symmetric_times(matrix, size, vectors, GROUP, out, out_step)
