# The entry to sweep.pxi: divide the rows and the memory among threads, and add up what they found.

cdef void collect_sums(const ColumnSums* sums, const Rows* rows, const double* scratch, Py_ssize_t first,
                       Py_ssize_t stop) noexcept nogil:
    """Add one thread's sums for columns [first, stop) to the result."""
    cdef Py_ssize_t j, k, depth = sums.depth, step = sums.step, n_lines = rows.n_lines
    cdef const double* table = scratch + sums.sparse_at - n_lines * step
    for j in range(first, min(stop, n_lines)):
        for k in range(depth):
            sums.result[j * depth + k] += scratch[sums.dense_at + k * round_up(n_lines, LANES) + j]
    if step == depth:
        for j in range(max(first, n_lines) * depth, stop * depth):
            sums.result[j] += table[j]
    else:
        for j in range(max(first, n_lines), stop):
            for k in range(depth):
                sums.result[j * depth + k] += table[j * step + k]


cdef void clear_part(const void* task, Py_ssize_t part) noexcept nogil:
    cdef const Sweep* job = <const Sweep*>task
    cdef Py_ssize_t group, size = job.n_curvatures * job.tiling.rows.width * job.gram_pitch
    cdef Py_ssize_t first = boundary(size, part, collecting_parts(job))
    cdef Py_ssize_t stop = boundary(size, part + 1, collecting_parts(job))
    for group in range(job.n_groups if job.other_grams else 1):
        memset(grams_of(job, group) + first, 0, (stop - first) * sizeof(double))


cdef void collect_part(const void* task, Py_ssize_t part) noexcept nogil:
    """Add up the groups' sums for a share of the columns, always in the same order."""
    cdef const Sweep* job = <const Sweep*>task
    cdef const Rows* rows = &job.tiling.rows
    cdef Py_ssize_t n_parts = collecting_parts(job)
    cdef Py_ssize_t first = boundary(rows.width, part, n_parts), stop = boundary(rows.width, part + 1, n_parts)
    cdef Py_ssize_t group, i
    cdef const double* source
    for group in range(job.n_groups):
        source = job.scratch + group * job.n_bands * job.scratch_size
        collect_sums(&job.gradient, rows, source, first, stop if group else min(stop, rows.n_lines))
        if job.curvature == DIAGONAL:
            collect_sums(&job.first_moments, rows, source, first, stop)
            collect_sums(&job.second_moments, rows, source, first, stop)
        elif job.other_grams != NULL and group:
            source = grams_of(job, group)
            for i in range(first * job.n_curvatures * job.gram_pitch, stop * job.n_curvatures * job.gram_pitch):
                job.grams[i] += source[i]


cdef void complete_part(const void* task, Py_ssize_t part) noexcept nogil:
    cdef const Sweep* job = <const Sweep*>task
    cdef const Rows* rows = &job.tiling.rows
    cdef Py_ssize_t k
    for k in range(job.n_curvatures):
        complete_gram(job.grams + k * rows.width * job.gram_pitch, rows.n_head, job.gram_pitch, rows.n_lines,
                      Band(part, collecting_parts(job)))


cdef int sweep_by_shared_slabs(Sweep* job) except -1:
    cdef Py_ssize_t stop = job.tiling.first + job.tiling.count
    while True:
        job.tiling.count = min(job.slab.height, stop - job.tiling.first)
        run_parts(sweep_part, job, job.n_groups)
        add_shared_slab(&job.slab, job.tiling.count)
        job.tiling.first, job.resumes = job.tiling.first + job.slab.height, True
        if job.tiling.first >= stop:
            return 0
        PyErr_CheckSignals()


cdef inline Py_ssize_t collecting_parts(const Sweep* job) noexcept nogil:
    """Only large sums are worth collecting on several threads."""
    cdef Py_ssize_t per_column = job.gradient.depth + job.n_curvatures * job.gram_pitch
    return job.n_groups * job.n_bands if job.n_groups * job.tiling.rows.width * per_column > 50_000 else 1


cdef bint all_zero(const double* values, Py_ssize_t first, Py_ssize_t stop) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(first, stop):
        if values[i] != 0:
            return False
    return True


cdef Py_ssize_t affordable_copies(const Rows* rows, Py_ssize_t n_grams) noexcept:
    """How many threads may keep Grams of their own: 8 MB in all, or a sixteenth of the rows' size.

    Sparse rows get 32 MB, since threads that share their Gram each go through all of them.
    """
    cdef Py_ssize_t size = rows.count * rows.n_lines
    if rows.sparse.n_columns and not rows.picks:
        size += index_at(&rows.sparse, rows.sparse.starts, rows.count)
    cdef Py_ssize_t allowed = max(4_000_000 if rows.sparse.n_columns else 1_000_000, size // 16)
    return max(1, allowed // max(1, n_grams * rows.width * rows.n_head))


def sweep(Block block, Py_ssize_t start, Py_ssize_t stop, int threads, cnp.ndarray coef, Loss loss,
          Py_ssize_t n_outputs, Curvature curvature=NO_CURVATURE, bint single=False,
          Py_ssize_t first_gram=-1, double epsilon=0, bint value_only=False, Py_ssize_t most_grams=1):
    """Sum over rows [start, stop) at `coef`, which is (width, a multiple of n_outputs).

    Returns each output's loss, the gradient followed by the Hessian's product with each further group of
    columns, and the curvature (for GRAM, only `most_grams` from `first_gram` on, if that is given). Raises
    FloatingPointError if a sum is not finite, which is how NaN and infinity in the rows come to light at no cost.
    """
    cdef Sweep job
    cdef const Rows* rows = &block.rows
    cdef Py_ssize_t k, group, used = 0, width = rows.width
    memset(&job, 0, sizeof(job))
    _alive = describe_coefficients(rows, coef, &job.coef)
    cdef Py_ssize_t depth = job.coef.sparse.depth
    if n_outputs < 1 or depth % n_outputs or rows.targets.n_columns not in (0, 1, n_outputs):
        raise ValueError(f"Coefficients and targets do not match {n_outputs} outputs.")
    if rows.sparse.has_counts:
        raise TypeError("A sweep needs sparse values to be floats.")
    job.averages = curvature == MEAN_DIAGONAL
    curvature = DIAGONAL if job.averages else curvature
    cdef bint wants_gram = curvature == GRAM or curvature == CLASS_PAIRS
    job.n_curvatures = count_curvatures(loss, curvature, n_outputs)
    if curvature == GRAM and 0 <= first_gram < job.n_curvatures:
        job.first_curvature, job.n_curvatures = first_gram, max(1, min(most_grams, job.n_curvatures - first_gram))
    cdef bint by_slabs = (ON_X86 and single and wants_gram and job.n_curvatures == 1
                          and rows.n_lines >= INTEGERS_FROM and not rows.sparse.n_columns)
    job.flat = all_zero(job.coef.dense, rows.intercept * depth, width * depth)
    cdef Py_ssize_t least_height = 32 if depth == 1 or rows.n_lines > 1500 else 64
    if depth == 1 and (curvature == NO_CURVATURE or (curvature == DIAGONAL and has_long_rows(&rows.dense))):
        least_height = 0
    elif wants_gram and not by_slabs:
        least_height = (128 if rows.n_lines < 64 else 256) * (2 if single else 1)
    elif job.flat and depth >= 24:  # only `cross` has work, and it pays for each sum's total
        least_height = 256
    job.tiling = plan_tiling(block, start, stop, least_height, &used)
    if job.flat and value_only and curvature == NO_CURVATURE:
        job.tiling.rows.dense.n_columns = 0  # nothing needs them
    job.loss, job.n_outputs, job.curvature, job.single = loss, n_outputs, curvature, single
    job.epsilon, job.value_only = epsilon, value_only
    job.n_bands = pieces(threads, affordable_copies(rows, job.n_curvatures)) if wants_gram else 1
    cdef bint shares_slabs = by_slabs and threads > 1 and (job.n_bands > 1 or rows.n_lines > SHARED_FROM)
    cdef Scratch slabs
    if by_slabs:
        job.n_bands = 1
        slabs = Scratch(plan_slab(&job.slab, rows.n_lines, stop - start, threads if shares_slabs else 1),
                        1 if shares_slabs else threads)
        job.slabs, job.slab_size = slabs.start, slabs.size
    job.n_groups = threads // job.n_bands
    job.margins_at = reserve(&used, depth * job.tiling.pitch)
    job.curvatures_at = reserve(&used, n_outputs * job.tiling.pitch)
    job.row_weights_at = reserve(&used, 2 * job.tiling.pitch)
    job.values_at = reserve(&used, n_outputs * LANES)
    if curvature != NO_CURVATURE and not by_slabs:
        job.copy_at = reserve(&used, round_up(1 if job.tiling.in_place else rows.n_lines, LANES) * job.tiling.pitch)

    cdef cnp.ndarray values = zeros(1 if loss == SOFTMAX else n_outputs)
    second_order = None
    if curvature == DIAGONAL:
        second_order = zeros(2 * width, 1 if job.averages else job.n_curvatures).reshape(2, width, -1)
        job.first_moments = plan_sums(rows, second_order[0], 2, &used)
        job.second_moments = plan_sums(rows, second_order[1], 0, &used)
        job.second_moments.step = job.first_moments.step
        job.second_moments.sparse_at = job.first_moments.sparse_at + job.first_moments.step // 2
    elif wants_gram:
        job.gram_pitch = max(min(width, rows.n_head + 1), round_up(rows.n_lines, LANES))
        grams = np.empty((job.n_curvatures, width, job.gram_pitch))
        other_grams = np.empty((0 if shares_slabs else job.n_groups - 1, grams.size))
        job.grams, job.other_grams = data_of(grams), NULL if shares_slabs else data_of(other_grams)
        second_order = grams[:, :, :min(width, rows.n_head + 1)]
        run_parts(clear_part, &job, collecting_parts(&job))
    cdef cnp.ndarray gradient = unwritten(width, 0 if value_only else depth)
    job.gradient = plan_sums(rows, gradient, 1, &used)  # last, since the first part leaves its table unused
    fill(job.gradient.result, 0, rows.n_lines * job.gradient.depth, 0)

    cdef Scratch scratch = Scratch(used, job.n_groups * job.n_bands)
    job.scratch, job.scratch_size = scratch.start, scratch.size
    if shares_slabs:
        place_slab(&job.slab, job.slabs, job.grams, job.gram_pitch)
        sweep_by_shared_slabs(&job)
    else:
        run_parts(sweep_part, &job, job.n_groups * job.n_bands)
    run_parts(collect_part, &job, collecting_parts(&job))
    if wants_gram:
        run_parts(complete_part, &job, collecting_parts(&job))
    for group in range(job.n_groups):
        for k in range(values.shape[0]):
            data_of(values)[k] += total(load(job.scratch + group * job.n_bands * job.scratch_size
                                             + job.values_at + k * LANES))
    cdef double poison = poison_of(data_of(values), values.shape[0], 1)
    with nogil:
        poison += poison_of(job.gradient.result, width * job.gradient.depth, 1)
        if curvature == DIAGONAL:
            poison += poison_of(job.second_moments.result, width * job.second_moments.depth, 1)
        for k in range(job.n_curvatures if wants_gram else 0):
            poison += poison_of(job.grams + k * width * job.gram_pitch, rows.n_head, job.gram_pitch + 1)
    if poison != 0:
        raise FloatingPointError("A sum over the rows is not finite.")
    return values, gradient, second_order
