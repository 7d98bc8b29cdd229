# Cholesky in float32, for a matrix that only has to precondition. It is scaled to a unit diagonal first.
#
# The lower triangle is stored by rows, in storeys of equally long ones. Each column block is finished from the
# blocks to its left, so no row depends on which thread had it.

cdef enum:
    STOREY = 48  # rows: whole groups, and whole vectors of float32
    STRIP = 24  # rows that a thread takes in turn

cdef struct Triangle:
    Py_ssize_t size
    float* values
    double* scales

cdef struct Factorisation:
    Triangle triangle
    const double* gram
    Py_ssize_t gram_pitch
    Py_ssize_t storey  # whose columns are in hand
    Py_ssize_t n_parts
    double* inverses  # of that storey's diagonal blocks, transposed


cdef inline Py_ssize_t pitch_of(Py_ssize_t row) noexcept nogil:
    return (row // STOREY + 1) * STOREY


cdef inline float* row_of(const Triangle* triangle, Py_ssize_t row) noexcept nogil:
    cdef Py_ssize_t storey = row // STOREY
    return triangle.values + storey * (storey + 1) // 2 * STOREY * STOREY + row % STOREY * pitch_of(row)


cdef void find_remainders(const Factorisation* job, Py_ssize_t row, Py_ssize_t column, double* out) noexcept nogil:
    """For GROUP rows by LANES columns: what the earlier columns account for, less the matrix."""
    cdef const Triangle* triangle = &job.triangle
    cdef Lookahead idle = Lookahead(<const char*>out, 0)
    cdef Py_ssize_t j, k
    for k in range(GROUP):
        store(out + k * LANES, splat(0))
        if row + k < triangle.size and column + LANES <= triangle.size:
            prefetch(job.gram + (row + k) * job.gram_pitch + column + 2 * LANES)
            store(out + k * LANES, load(job.gram + (row + k) * job.gram_pitch + column)
                  * load(triangle.scales + column) * -triangle.scales[row + k])
        elif row + k < triangle.size:
            for j in range(triangle.size - column):
                out[k * LANES + j] = (job.gram[(row + k) * job.gram_pitch + column + j]
                                      * triangle.scales[column + j] * -triangle.scales[row + k])
    cross_block(row_of(triangle, row), GROUP, pitch_of(row), row_of(triangle, column), pitch_of(column),
                round_up(column, 2 * LANES), Corner(out, LANES, NULL, NULL), &idle)


cdef inline void finish_row(const Factorisation* job, Py_ssize_t row, Py_ssize_t column,
                            const double* remainders) noexcept nogil:
    cdef const double* inverse = job.inverses + column % STOREY * LANES
    cdef vec solved = splat(0)
    cdef Py_ssize_t j
    for j in range(LANES):
        solved -= remainders[j] * load(inverse + j * LANES)
    # Products of far smaller values would be subnormal, which is slow on many CPUs.
    store(row_of(&job.triangle, row) + column, where(less(magnitude(solved), splat(1e-15)), splat(0), solved))


cdef bint factorise_block(const Factorisation* job, Py_ssize_t column, const double* remainders) noexcept nogil:
    """Finish the diagonal block and its inverse, if it is positive definite."""
    cdef double block[MAX_LANES][MAX_LANES]
    cdef double* inverse = job.inverses + column % STOREY * LANES
    cdef double rest
    cdef Py_ssize_t i, j, k
    for i in range(LANES):
        for j in range(i + 1):
            rest = -remainders[i * LANES + j] if j < i else 1 - remainders[i * LANES + i] - own_entry(job, column + i)
            for k in range(j):
                rest -= block[i][k] * block[j][k]
            if j == i and not rest > 1e-7:
                return False
            block[i][j] = rest * inverse[j * LANES + j] if j < i else sqrt(rest)
            row_of(&job.triangle, column + i)[column + j] = block[i][j]
        inverse[i * LANES + i] = 1 / block[i][i]
        for j in range(i):
            rest, inverse[i * LANES + j] = 0, 0
            for k in range(j, i):
                rest -= block[i][k] * inverse[j * LANES + k]
            inverse[j * LANES + i] = rest * inverse[i * LANES + i]
    return True


cdef inline double own_entry(const Factorisation* job, Py_ssize_t i) noexcept nogil:
    """The Gram's part of the unit diagonal."""
    return job.gram[i * (job.gram_pitch + 1)] * job.triangle.scales[i] ** 2 if i < job.triangle.size else 0


cdef bint factorise_storey(const Factorisation* job) noexcept nogil:
    cdef double remainders[STOREY * MAX_LANES]
    cdef Py_ssize_t block, group, i, top = job.storey * STOREY
    for block in range(STOREY // LANES):
        for group in range(block * LANES // GROUP, STOREY // GROUP):
            find_remainders(job, top + group * GROUP, top + block * LANES, &remainders[group * GROUP * LANES])
        if not factorise_block(job, top + block * LANES, &remainders[block * LANES * LANES]):
            return False
        for i in range((block + 1) * LANES, STOREY):
            finish_row(job, top + i, top + block * LANES, &remainders[i * LANES])
    return True


cdef void finish_strips(const void* task, Py_ssize_t part) noexcept nogil:
    """The rows below the storey."""
    cdef const Factorisation* job = <const Factorisation*>task
    cdef double remainders[STRIP * MAX_LANES]
    cdef Py_ssize_t strip, block, i, column
    for strip in range((job.storey + 1) * STOREY // STRIP, pieces(job.triangle.size, STRIP)):
        for block in range(STOREY // LANES if strip % job.n_parts == part else 0):
            column = job.storey * STOREY + block * LANES
            for i in range(STRIP // GROUP):
                find_remainders(job, strip * STRIP + i * GROUP, column, &remainders[i * GROUP * LANES])
            for i in range(STRIP):
                finish_row(job, strip * STRIP + i, column, &remainders[i * LANES])


cdef void substitute(const Triangle* triangle, double* x) noexcept nogil:
    """Forwards, then backwards. x is padded to whole vectors."""
    cdef const float* rows[MAX_LANES]
    cdef vec vectors[MAX_LANES]
    cdef Lookahead near = Lookahead(<const char*>x, 0)
    cdef Py_ssize_t block, first, i, j, n_blocks = pieces(triangle.size, LANES)
    for block in range(n_blocks):
        first = block * LANES
        for i in range(LANES):
            rows[i] = row_of(triangle, first + i)
        if first:
            near = Lookahead(<const char*>(rows[LANES - 1] + pitch_of(first)), CACHE_LINE * LANES // 10)
            dot_rows(&rows[0], <const float**>NULL, first, NULL, x, vectors, &near, False)
            add_to(x + first, -totals(vectors, False))
        for i in range(LANES):
            for j in range(i):
                x[first + i] -= rows[i][first + j] * x[first + j]
            x[first + i] /= rows[i][first + i]
    for block in range(n_blocks - 1, -1, -1):
        first = block * LANES
        for i in range(LANES - 1, -1, -1):
            rows[i] = row_of(triangle, first + i)
            x[first + i] /= rows[i][first + i]
            vectors[i] = splat(-x[first + i])
            for j in range(i):
                x[first + j] -= rows[i][first + j] * x[first + i]
        if first:
            near = Lookahead(<const char*>row_of(triangle, first - LANES), CACHE_LINE * LANES // 10)
            add_rows(&rows[0], <const float**>NULL, first, NULL, vectors, x, &near, False)


cdef class RoughCholesky:
    """Of a symmetric `gram` + diag(`added_diagonal`). Raises FloatingPointError unless that is positive definite."""
    cdef Triangle triangle
    cdef Scratch memory

    def __cinit__(self, const double[:, :] gram not None, const double[:] added_diagonal not None, int threads):
        cdef Py_ssize_t i, used = 0, size = gram.shape[0], n_storeys = pieces(size, STOREY)
        if not (0 < size == gram.shape[1] == added_diagonal.shape[0] and gram.strides[1] == sizeof(double)):
            raise ValueError("Expected a square matrix with contiguous rows, and a diagonal of its size.")
        cdef Py_ssize_t scales_at = reserve(&used, size), inverses_at = reserve(&used, STOREY * LANES)
        cdef Py_ssize_t values_at = reserve(&used, n_storeys * (n_storeys + 1) * STOREY * STOREY // 4)
        self.memory = Scratch(used, 1)
        memset(self.memory.start, 0, used * sizeof(double))
        self.triangle = Triangle(size, <float*>(self.memory.start + values_at), self.memory.start + scales_at)
        for i in range(size):
            if not gram[i, i] + added_diagonal[i] > 0:
                raise FloatingPointError("A diagonal entry is not positive.")
            self.triangle.scales[i] = 1 / sqrt(gram[i, i] + added_diagonal[i])
        cdef Factorisation job = Factorisation(self.triangle, &gram[0, 0], gram.strides[0] // sizeof(double), 0,
                                               threads, self.memory.start + inverses_at)
        for i in range(n_storeys):
            job.storey = i
            if not factorise_storey(&job):
                raise FloatingPointError("A pivot is not positive.")
            run_parts(finish_strips, &job, threads)
            PyErr_CheckSignals()

    def solve(self, const double[:, :] right not None):
        """The inverse times each column."""
        cdef Py_ssize_t i, k, size = self.triangle.size
        if right.shape[0] != size:
            raise ValueError(f"Expected {size} rows.")
        cdef cnp.ndarray result = zeros(size, right.shape[1]), spare = zeros(round_up(size, LANES))
        cdef double* out = data_of(result)
        cdef double* x = data_of(spare)
        with nogil:
            for k in range(right.shape[1]):
                for i in range(size):
                    x[i] = right[i, k] * self.triangle.scales[i]
                substitute(&self.triangle, x)
                for i in range(size):
                    out[i * right.shape[1] + k] = x[i] * self.triangle.scales[i]
        return result
