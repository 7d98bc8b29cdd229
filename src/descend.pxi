# The entry to descent.pxi: lay a model out in scratch memory, take the steps, and copy it back.

cdef struct Run:
    Team team
    double rate  # step number t has rate / (time + t)**power
    double power
    double time


cdef inline void take_steps(Descent* job, Run* run, bint by_rows) noexcept nogil:
    cdef Py_ssize_t step, count, batch_size = 1 if by_rows else run.team.batch_size
    cdef double rate = run.rate, power = run.power
    if by_rows:
        for step in range(3):
            load_ahead(job, step, dense_ahead(&job.rows, job.span, step, 1))
        find_dense_margins(job, 0)
    for step in range(pieces(job.span.count, batch_size)):
        if power == 0.25:
            rate = run.rate / sqrt(sqrt(run.time + step))
        elif power:
            rate = run.rate / (run.time + step if power == 1 else pow(run.time + step, power))
        count = min(batch_size, job.span.count - step * batch_size)
        if by_rows:
            step_on_row(job, step, rate)
        else:
            step_on_batch(job, &run.team, step, count, rate)
        if job.scales:
            job.owed_rate += rate
            job.owed_rows += count
            if job.owed_rows >= job.rows_per_settlement or (job.matrix and job.owed_rate > 0.2):
                take_pending_step(job)
                settle(job)
                if by_rows:
                    find_dense_margins(job, step + 1)
    take_pending_step(job)
    settle(job)


cdef double step_through_rows(Descent job, Run* run) noexcept nogil:
    """Restating what a branch has just tested lets the compiler make a copy of the loop without those options."""
    if job.n_outputs > 1:
        take_steps(&job, run, True)
        return job.squared_slopes
    cdef double slopes[MAX_LANES]
    cdef double length = 0, margin, overlap
    job.n_outputs, job.table.depth, job.n_matrices = 1, 1, 1
    job.slopes, job.lengths, job.margins, job.overlaps = slopes, &length, &margin, &overlap  # these become registers
    if job.scales or job.averaging or job.taken_slopes:
        take_steps(&job, run, True)
        return job.squared_slopes
    job.scales, job.matrix, job.taken_slopes, job.averaging = NULL, NULL, NULL, False
    if job.sparse.n_columns:
        take_steps(&job, run, True)
    else:
        job.rows.sparse.n_columns = 0
        take_steps(&job, run, True)
    return job.squared_slopes


cdef void descend_part(const void* task, Py_ssize_t part) noexcept nogil:
    cdef Run* run = <Run*>task
    cdef Descent* job = &run.team.slices[0].job
    if part:
        help_with_batches(&run.team, part)
    elif run.team.batch_size == 1:
        job.squared_slopes = step_through_rows(job[0], run)
    else:
        take_steps(job, run, False)
        release(&run.team.opened, DISMISSED)


cdef void take_own_scratch(Descent* job, double* scratch) noexcept nogil:
    """What each slice of a batch writes to."""
    job.buffers, job.gradient = scratch, scratch + STRETCH * job.pitch
    job.slopes = job.gradient + job.n_outputs * job.pitch
    job.spare = job.slopes + job.n_outputs * STRETCH
    job.lengths = job.spare + job.n_outputs * LANES
    job.margins, job.overlaps = job.lengths + job.n_outputs, job.lengths + 2 * job.n_outputs
    cdef Py_ssize_t i
    for i in range(STRETCH):
        job.buffers[i * job.pitch] = job.rows.intercept * job.intercept_entry


cdef void transfer(const Descent* job, double* array, double* vectors, bint back) noexcept nogil:
    """Copy the dense columns of a (width, outputs) array to the job's vectors, or back."""
    cdef Py_ssize_t j, k
    for j in range(job.n_dense if array else 0):
        for k in range(job.n_outputs):
            if back:
                array[j * job.n_outputs + k] = vectors[k * job.pitch + j]
            else:
                vectors[k * job.pitch + j] = array[j * job.n_outputs + k]


def descend(Block block, Py_ssize_t start, Py_ssize_t stop, int threads, Py_ssize_t batch_size, cnp.ndarray coef,
            cnp.ndarray summed, Loss loss, double epsilon, double alpha, double weight_unit, double rate,
            double power, double time, cnp.ndarray scales, cnp.ndarray matrix, cnp.ndarray drift, tuple dual=None):
    """Step through rows [start, stop), the first step at rate / time**power, changing `coef` in place.

    Each iterate is added to `summed`, unless that is None. Returns the sum of the first output's squared slopes.
    `dual` makes the steps of single rows dual ascent on a hinge. It has each row's slopes so far, which are updated,
    and the value of the intercept's column.
    """
    cdef Descent job
    cdef const Rows* rows = &block.rows
    if coef is None or coef.ndim != 2 or not coef.size or (matrix is not None and matrix.ndim != 3):
        raise ValueError("Expected a column of coefficients for each output, and a stack of matrices or None.")
    cdef Py_ssize_t i, j, depth = coef.shape[1], width = rows.width, used = 0
    if not (0 <= start < stop <= rows.count and batch_size > 0 and rows.targets.values
            and has_floats(&rows.dense) and not rows.expansion.n_terms and (matrix is None or scales is not None)):
        raise ValueError("Descent needs a range of float rows with targets, and a batch size above zero.")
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
    job.intercept_entry = 1 if dual is None else dual[1]
    job.taken_slopes = NULL if dual is None else doubles(dual[0], block.n_stored * depth)
    job.rows_ahead = rows_to_look_ahead(rows)
    job.pitch = round_up(max(1, job.n_dense), LANES)
    batch_size = min(batch_size, max(2, stop - start))
    cdef Py_ssize_t vectors = depth * job.pitch, n_sparse = job.sparse.n_columns
    cdef Run run
    run.rate, run.power, run.time, run.team.batch_size, run.team.opened = rate, power, time, batch_size, 0
    run.team.size = 1 if n_sparse else max(1, min(threads, batch_size // job.rows_ahead))
    cdef Py_ssize_t own_size = vectors + (job.pitch + 2 * depth + 1) * STRETCH
    cdef Py_ssize_t[9] sizes = [vectors, vectors, job.pitch, job.pitch, (2 * GROUP + 1) * vectors,
                                run.team.size * own_size,
                                run.team.size * pieces(sizeof(Slice), sizeof(double)),
                                depth * (batch_size + LANES) if n_sparse else 0,
                                job.n_matrices * width * job.pitch]
    cdef Py_ssize_t[9] at
    for i in range(9):
        at[i] = reserve(&used, sizes[i])
    cdef Scratch scratch = Scratch(used, 1)
    cdef double* base = scratch.start
    memset(base, 0, used * sizeof(double))
    job.coef, job.summed, job.decay, job.dense_scales = base + at[0], base + at[1], base + at[2], base + at[3]
    job.direction, run.team.slices, job.batch_slopes = base + at[4], <Slice*>(base + at[6]), base + at[7]
    job.table = job.sparse_summed = Table(given_coef + job.n_dense * depth, depth, depth, NULL)
    if job.scales:
        job.table.scales = job.sparse_summed.scales = job.scales + job.n_dense
    if job.averaging:
        job.sparse_summed.values = given_sum + job.n_dense * depth
    for j in range(job.n_dense):
        job.dense_scales[j] = job.scales[j] if job.scales else 1
        job.decay[j] = 0 if given_matrix or j < rows.intercept else alpha * job.dense_scales[j]
    for j in range(job.n_matrices * width):
        job.matrix = base + at[8]
        memcpy(base + at[8] + j * job.pitch, given_matrix + j * width, width * sizeof(double))
    for i in range(run.team.size):
        take_own_scratch(&job, base + at[5] + i * own_size)
        run.team.slices[i].job = job

    transfer(&job, given_coef, job.coef, False)
    transfer(&job, given_sum, job.summed, False)
    run_parts(descend_part, &run, run.team.size)
    transfer(&job, given_coef, job.coef, True)
    transfer(&job, given_sum, job.summed, True)
    for i in range(run.team.size):
        job.squared_slopes += run.team.slices[i].job.squared_slopes
    return job.squared_slopes
