# The fused pass: margins, loss, gradient and, on request, curvature, from one reading of the rows.

cdef struct ColumnSums:
    # X' times `depth` lines, in a thread's scratch: the dense columns' part, then the sparse ones'.
    Py_ssize_t depth
    Py_ssize_t dense_at
    Py_ssize_t sparse_at
    double* result  # width x depth, for all threads together

cdef struct Sweep:
    Tiling tiling
    Coefficients coef
    bint flat  # every coefficient but the intercept is zero
    Loss loss
    double epsilon
    bint value_only
    Py_ssize_t n_outputs  # further columns of coefficients are directions to multiply the Hessian by
    Curvature curvature
    Py_ssize_t first_curvature
    Py_ssize_t n_curvatures
    bint single  # multiply the Gram's dense part in float32
    Py_ssize_t n_groups  # threads divide the rows into groups, and a group's Gram into bands
    Py_ssize_t n_bands
    double* scratch
    Py_ssize_t scratch_size
    Py_ssize_t margins_at
    Py_ssize_t curvatures_at
    Py_ssize_t row_weights_at
    Py_ssize_t copy_at
    Py_ssize_t values_at
    ColumnSums gradient
    ColumnSums first_moments
    ColumnSums second_moments
    double* grams  # the first group's, which become the result
    double* other_grams
    Py_ssize_t gram_pitch


cdef ColumnSums plan_sums(const Rows* rows, cnp.ndarray result, Py_ssize_t* used) noexcept:
    cdef Py_ssize_t depth = result.shape[1]
    cdef Py_ssize_t dense_at = reserve(used, depth * round_up(rows.n_lines, LANES))
    return ColumnSums(depth, dense_at, reserve(used, rows.sparse.n_columns * table_step(depth)),
                      data_of(result))


cdef inline void add_sums(const ColumnSums* sums, Operation operation, const Rows* rows, Tile* tile,
                          Lines columns, double* lines, double* scratch) noexcept nogil:
    cdef double* out = scratch + sums.dense_at
    cdef vec summed = splat(0)
    cdef Py_ssize_t i
    if columns.count < rows.n_lines:
        apply_in_place(SCATTER, &rows.dense, tile.span, rows.shift, out + rows.intercept, lines, &tile.ahead)
        if rows.intercept:
            for i in range(tile.length // LANES):
                summed += load(lines + i * LANES)
            out[0] += total(summed)
    else:
        cross(lines, sums.depth, columns, tile.length, out, &tile.ahead)
    apply_sparse(operation, &rows.sparse, tile.span,
                 Table(scratch + sums.sparse_at, sums.depth, table_step(sums.depth), NULL), lines, columns.pitch)


cdef void collect_sums(const ColumnSums* sums, const Rows* rows, const double* scratch, Py_ssize_t first,
                       Py_ssize_t stop) noexcept nogil:
    """Add one thread's sums for columns [first, stop) to the result."""
    cdef Py_ssize_t j, k, depth = sums.depth, step = table_step(depth), n_lines = rows.n_lines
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


cdef inline double* grams_of(const Sweep* job, Py_ssize_t group) noexcept nogil:
    cdef Py_ssize_t size = job.n_curvatures * job.tiling.rows.width * job.gram_pitch
    return job.other_grams + (group - 1) * size if group else job.grams


cdef void add_one_gram(const Sweep* job, Tile* tile, const double* row_weights, Py_ssize_t number,
                       Py_ssize_t part, double* scratch) noexcept nogil:
    cdef const Rows* rows = &job.tiling.rows
    cdef Band band = Band(part % job.n_bands, job.n_bands)
    cdef double* out = grams_of(job, part // job.n_bands) + number * rows.width * job.gram_pitch
    cdef double* roots = scratch + job.row_weights_at + job.tiling.pitch
    cdef double* copy = scratch + job.copy_at
    if job.single:
        add_dense_gram(tile, row_weights, roots, <float*>copy, band, out, job.gram_pitch)
    elif job.loss != SQUARED or rows.weights.values:
        add_dense_gram(tile, row_weights, roots, copy, band, out, job.gram_pitch)
    else:
        add_gram(<const double*>tile.columns.start, rows.n_lines, job.tiling.pitch, tile.length, band, out,
                 job.gram_pitch, &tile.ahead)
    if rows.sparse.n_columns:
        add_sparse_gram(rows, tile, row_weights, band, out, job.gram_pitch)


cdef void add_curvature(const Sweep* job, Tile* tile, Py_ssize_t part, double* scratch) noexcept nogil:
    cdef const Rows* rows = &job.tiling.rows
    cdef double* curvatures = scratch + job.curvatures_at
    cdef double* row_weights = scratch + job.row_weights_at
    cdef Py_ssize_t k, other, pitch = job.tiling.pitch
    if job.curvature == CLASS_PAIRS:
        for k in range(job.n_outputs):
            for other in range(k):
                softmax_row_weights(tile, curvatures, k, other, row_weights)
                add_one_gram(job, tile, row_weights, k * (k - 1) // 2 + other, part, scratch)
        return
    for k in range(job.first_curvature, job.first_curvature + job.n_curvatures):
        if job.loss == SOFTMAX:
            softmax_row_weights(tile, curvatures, k, k, curvatures + k * pitch)
        if job.curvature == GRAM:
            add_one_gram(job, tile, curvatures + k * pitch, k - job.first_curvature, part, scratch)
    if job.curvature == DIAGONAL:
        square_columns(tile, scratch + job.copy_at)
        add_sums(&job.first_moments, SCATTER, rows, tile, tile.columns, curvatures, scratch)
        add_sums(&job.second_moments, SCATTER_SQUARES, rows, tile,
                 Lines(scratch + job.copy_at, rows.n_lines, pitch), curvatures, scratch)


cdef void sweep_part(const void* task, Py_ssize_t part) noexcept nogil:
    cdef const Sweep* job = <const Sweep*>task
    cdef const Rows* rows = &job.tiling.rows
    cdef double* scratch = job.scratch + part * job.scratch_size
    cdef double* margins = scratch + job.margins_at
    cdef double* curvatures = scratch + job.curvatures_at
    cdef Py_ssize_t k, pitch = job.tiling.pitch, depth = job.coef.sparse.depth
    memset(scratch, 0, job.scratch_size * sizeof(double))
    request_coefficients(&job.tiling, &job.coef)
    cdef Tile tile = first_tile(&job.tiling, scratch, part // job.n_bands, job.n_groups)
    while next_tile(&job.tiling, &tile):
        if job.flat:
            for k in range(depth):
                fill(margins + k * pitch, 0, tile.length, job.coef.dense[k] if rows.intercept else 0)
        else:
            compute_margins(rows, &tile, &job.coef, margins)
        apply_loss(job.loss, job.epsilon, &tile, job.n_outputs, rows.targets.n_columns <= 1, margins, curvatures,
                   scratch + job.values_at)
        for k in range(1, depth // job.n_outputs):
            apply_curvature(job.loss, &tile, job.n_outputs, curvatures, margins + k * job.n_outputs * pitch)
        if part % job.n_bands == 0 and not job.value_only:
            add_sums(&job.gradient, SCATTER, rows, &tile, tile.columns, margins, scratch)
        add_curvature(job, &tile, part, scratch)


cdef void collect_part(const void* task, Py_ssize_t part) noexcept nogil:
    """Add up the groups' sums for a share of the columns, always in the same order."""
    cdef const Sweep* job = <const Sweep*>task
    cdef const Rows* rows = &job.tiling.rows
    cdef Py_ssize_t n_parts = job.n_groups * job.n_bands if is_large(job) else 1
    cdef Py_ssize_t first = boundary(rows.width, part, n_parts), stop = boundary(rows.width, part + 1, n_parts)
    cdef Py_ssize_t group, i
    cdef const double* source
    for group in range(job.n_groups):
        source = job.scratch + group * job.n_bands * job.scratch_size
        collect_sums(&job.gradient, rows, source, first, stop)
        if job.curvature == DIAGONAL:
            collect_sums(&job.first_moments, rows, source, first, stop)
            collect_sums(&job.second_moments, rows, source, first, stop)
        elif job.grams and group:
            source = grams_of(job, group)
            for i in range(first * job.n_curvatures * job.gram_pitch, stop * job.n_curvatures * job.gram_pitch):
                job.grams[i] += source[i]


cdef inline bint is_large(const Sweep* job) noexcept nogil:
    """Whether the sums are worth collecting on several threads."""
    cdef Py_ssize_t per_column = job.gradient.depth + job.n_curvatures * job.gram_pitch
    return job.n_groups * job.tiling.rows.width * per_column > 50_000


cdef bint all_zero(const double* values, Py_ssize_t first, Py_ssize_t stop) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(first, stop):
        if values[i] != 0:
            return False
    return True


cdef Py_ssize_t affordable_copies(const Rows* rows, Py_ssize_t n_grams) noexcept:
    """How many threads may keep Grams of their own: 8 MB in all, or a sixteenth of the rows' size."""
    cdef Py_ssize_t size = rows.count * rows.n_lines
    if rows.sparse.n_columns and not rows.picks:
        size += index_at(&rows.sparse, rows.sparse.starts, rows.count)
    return max(1, max(1_000_000, size // 16) // max(1, n_grams * rows.width * rows.n_head))


def sweep(Block block, Py_ssize_t start, Py_ssize_t stop, int threads, cnp.ndarray coef, Loss loss,
          Py_ssize_t n_outputs, Curvature curvature=NO_CURVATURE, bint single=False,
          Py_ssize_t only_output=-1, double epsilon=0, bint value_only=False):
    """Sum over rows [start, stop) at `coef`, which is (width, a multiple of n_outputs).

    Returns each output's loss, the gradient followed by the Hessian's product with each further group of
    columns, and the curvature (for GRAM, of `only_output` alone if that is given). Raises FloatingPointError
    if a sum is not finite, which is how NaN and infinity in the rows come to light at no cost.
    """
    cdef Sweep job
    cdef const Rows* rows = &block.rows
    cdef Py_ssize_t k, group, used = 0, width = rows.width
    memset(&job, 0, sizeof(job))
    _alive = describe_coefficients(rows, coef, &job.coef)
    cdef Py_ssize_t depth = job.coef.sparse.depth
    if n_outputs < 1 or depth % n_outputs or rows.targets.n_columns not in (0, 1, n_outputs):
        raise ValueError(f"Coefficients and targets do not match {n_outputs} outputs.")
    cdef bint wants_gram = curvature == GRAM or curvature == CLASS_PAIRS
    cdef Py_ssize_t least_height = 32 if depth == 1 or rows.n_lines > 1500 else 64
    if depth == 1 and curvature == NO_CURVATURE:
        least_height = 0
    elif wants_gram:
        least_height = (128 if rows.n_lines < 64 else 256) * (2 if single else 1)
    job.tiling = plan_tiling(block, start, stop, least_height, &used)
    job.flat = all_zero(job.coef.dense, rows.intercept * depth, width * depth)
    if job.flat and value_only and curvature == NO_CURVATURE:
        job.tiling.rows.dense.n_columns = 0  # nothing needs them
    job.loss, job.n_outputs, job.curvature, job.single = loss, n_outputs, curvature, single
    job.epsilon, job.value_only = epsilon, value_only
    job.n_curvatures = count_curvatures(loss, curvature, n_outputs)
    if curvature == GRAM and 0 <= only_output < job.n_curvatures:
        job.first_curvature, job.n_curvatures = only_output, 1
    job.n_bands = pieces(threads, affordable_copies(rows, job.n_curvatures)) if wants_gram else 1
    job.n_groups = threads // job.n_bands
    job.margins_at = reserve(&used, depth * job.tiling.pitch)
    job.curvatures_at = reserve(&used, n_outputs * job.tiling.pitch)
    job.row_weights_at = reserve(&used, 2 * job.tiling.pitch)
    job.values_at = reserve(&used, n_outputs * LANES)
    if curvature != NO_CURVATURE:
        job.copy_at = reserve(&used, round_up(rows.n_lines, LANES) * job.tiling.pitch)

    cdef cnp.ndarray values = zeros(1 if loss == SOFTMAX else n_outputs)
    cdef cnp.ndarray gradient = zeros(width, 0 if value_only else depth)
    job.gradient = plan_sums(rows, gradient, &used)
    second_order = None
    if curvature == DIAGONAL:
        second_order = np.zeros((2, width, job.n_curvatures))
        job.first_moments = plan_sums(rows, second_order[0], &used)
        job.second_moments = plan_sums(rows, second_order[1], &used)
    elif wants_gram:
        job.gram_pitch = max(min(width, rows.n_head + 1), round_up(rows.n_lines, LANES))
        grams = np.zeros((job.n_curvatures, width, job.gram_pitch))
        other_grams = zeros(job.n_groups - 1, grams.size)
        job.grams, job.other_grams = data_of(grams), data_of(other_grams)
        second_order = grams[:, :, :min(width, rows.n_head + 1)]

    cdef Scratch scratch = Scratch(used, job.n_groups * job.n_bands)
    job.scratch, job.scratch_size = scratch.start, scratch.size
    run_parts(sweep_part, &job, job.n_groups * job.n_bands)
    run_parts(collect_part, &job, job.n_groups * job.n_bands if is_large(&job) else 1)
    for group in range(job.n_groups):
        for k in range(values.shape[0]):
            data_of(values)[k] += total(load(job.scratch + group * job.n_bands * job.scratch_size
                                             + job.values_at + k * LANES))
    cdef double poison = poison_of(data_of(values), values.shape[0], 1)
    with nogil:
        poison += poison_of(job.gradient.result, width * job.gradient.depth, 1)
        if curvature == DIAGONAL:
            poison += poison_of(job.second_moments.result, width * job.n_curvatures, 1)
        for k in range(job.n_curvatures if wants_gram else 0):
            complete_gram(job.grams + k * width * job.gram_pitch, rows.n_head, job.gram_pitch, rows.n_lines)
            poison += poison_of(job.grams + k * width * job.gram_pitch, rows.n_head, job.gram_pitch + 1)
    if poison != 0:
        raise FloatingPointError("A sum over the rows is not finite.")
    return values, gradient, second_order
