# The entry to descent.pxi: lay a model out in scratch memory, take the steps, and copy it back.

cdef void transfer(double* array, Py_ssize_t n_dense, double* vectors, Py_ssize_t pitch, Table table,
                   Py_ssize_t n_sparse, bint back) noexcept nogil:
    """Copy a (width, outputs) array to the job's vectors and table, or back. One output's table is the array."""
    cdef Py_ssize_t j, k, depth = table.depth
    cdef double* own
    for j in range(n_dense + (n_sparse if depth > 1 else 0)):
        for k in range(depth):
            own = vectors + k * pitch + j if j < n_dense else table.values + (j - n_dense) * table.step + k
            if back:
                array[j * depth + k] = own[0]
            else:
                own[0] = array[j * depth + k]


def descend(Block block, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t batch_size, cnp.ndarray coef,
            cnp.ndarray summed, Loss loss, double epsilon, double alpha, double weight_unit, double rate,
            double power, double time, cnp.ndarray scales, cnp.ndarray matrix, cnp.ndarray drift):
    """Step through rows [start, stop), the first step at rate / time**power, changing `coef` in place.

    Each iterate is added to `summed`, unless that is None. Returns the sum of the first output's squared slopes.
    """
    cdef Descent job
    cdef const Rows* rows = &block.rows
    cdef Py_ssize_t i, j, depth = coef.shape[1], width = rows.width, used = 0
    if not (0 <= start < stop <= rows.count and batch_size > 0 and rows.targets.values
            and not rows.expansion.n_terms and (matrix is None or scales is not None)):
        raise ValueError("Descent needs a range of rows with targets, and a batch size above zero.")
    memset(&job, 0, sizeof(job))
    scales, matrix, drift = readable(scales), readable(matrix), readable(drift)
    job.n_matrices = 0 if matrix is None else 1 if matrix.shape[0] == 1 else depth
    cdef double* given_coef = doubles(coef, width * depth)
    cdef double* given_sum = doubles(summed, width * depth)
    cdef const double* given_matrix = doubles(matrix, job.n_matrices * width * width)
    job.rows, job.span, job.n_outputs = block.rows, Span(start, stop - start, rows.picks), depth
    job.loss, job.epsilon, job.alpha, job.weight_unit = loss, epsilon, alpha, weight_unit
    job.scales, job.averaging, job.shrinkage = doubles(scales, width), summed is not None, 1
    job.drift, job.n_dense, job.rows_per_settlement = doubles(drift, width * depth), width, 32
    if not given_matrix:
        job.n_dense, job.sparse = rows.n_lines, rows.sparse
        job.rows_per_settlement = 8 + job.sparse.n_columns // 16
    job.pitch = round_up(max(1, job.n_dense), LANES)
    batch_size = min(batch_size, max(2, stop - start))
    cdef Py_ssize_t vectors = depth * job.pitch, step = table_step(depth), n_sparse = job.sparse.n_columns
    cdef Py_ssize_t[12] sizes = [vectors, vectors, vectors, job.pitch, job.pitch, vectors, MAX_LANES * job.pitch,
                                 depth * LANES, depth * LANES, depth * (batch_size + LANES) if n_sparse else 0,
                                 2 * n_sparse * step if depth > 1 else 0, job.n_matrices * width * job.pitch]
    cdef Py_ssize_t[12] at
    for i in range(12):
        at[i] = reserve(&used, sizes[i])
    cdef Scratch scratch = Scratch(used, 1)
    cdef double* base = scratch.start
    memset(base, 0, used * sizeof(double))
    job.coef, job.summed, job.gradient, job.decay = base + at[0], base + at[1], base + at[2], base + at[3]
    job.dense_scales, job.direction, job.buffers = base + at[4], base + at[5], base + at[6]
    job.slopes, job.spare, job.batch_slopes = base + at[7], base + at[8], base + at[9]
    job.table = job.sparse_summed = Table(given_coef + job.n_dense, depth, step, NULL)
    if job.scales:
        job.table.scales = job.sparse_summed.scales = job.scales + job.n_dense
    if depth > 1:
        job.table.values, job.sparse_summed.values = base + at[10], base + at[10] + n_sparse * step
    elif job.averaging:
        job.sparse_summed.values = given_sum + job.n_dense
    with nogil:
        for j in range(job.n_dense):
            job.dense_scales[j] = job.scales[j] if job.scales else 1
            job.decay[j] = 0 if given_matrix or j < rows.intercept else alpha * job.dense_scales[j]
        for j in range(job.n_matrices * width):
            job.matrix = base + at[11]
            memcpy(base + at[11] + j * job.pitch, given_matrix + j * width, width * sizeof(double))
        for i in range(MAX_LANES):
            job.buffers[i * job.pitch] = rows.intercept
        transfer(given_coef, job.n_dense, job.coef, job.pitch, job.table, n_sparse, False)
        if job.averaging:
            transfer(given_sum, job.n_dense, job.summed, job.pitch, job.sparse_summed, n_sparse, False)
        job.squared_slopes = run_descent(job, batch_size, rate, power, time)
        transfer(given_coef, job.n_dense, job.coef, job.pitch, job.table, n_sparse, True)
        if job.averaging:
            transfer(given_sum, job.n_dense, job.summed, job.pitch, job.sparse_summed, n_sparse, True)
    return job.squared_slopes
