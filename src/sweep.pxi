# The fused pass: margins, loss, gradient and, on request, curvature, from one reading of the rows.

cdef struct ColumnSums:
    # X' times `depth` lines, in a thread's scratch: the dense columns' part, then the sparse ones'.
    Py_ssize_t depth
    Py_ssize_t dense_at
    Py_ssize_t sparse_at
    Py_ssize_t step  # between sparse columns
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
    bint averages  # the outputs' diagonals
    Py_ssize_t first_curvature
    Py_ssize_t n_curvatures
    bint single  # multiply the Gram's dense part in float32
    Slab slab  # or in integers, if this has any parts
    double* slabs
    Py_ssize_t slab_size
    bint resumes  # the sums in the scratch are those of earlier slabs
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


cdef ColumnSums plan_sums(const Rows* rows, cnp.ndarray result, Py_ssize_t n_tables, Py_ssize_t* used) noexcept:
    """With room for `n_tables` sparse tables side by side, since a pass over the values can add to them all."""
    cdef Py_ssize_t depth = result.shape[1], step = n_tables * depth
    cdef Py_ssize_t dense_at = reserve(used, depth * round_up(rows.n_lines, LANES))
    return ColumnSums(depth, dense_at, reserve(used, rows.sparse.n_columns * step), step, data_of(result))


cdef inline void add_sparse_sums(const ColumnSums* sums, Operation operation, const Rows* rows, const Tile* tile,
                                 double* lines, double* table) noexcept nogil:
    apply_sparse(operation, &rows.sparse, tile.span, Table(table, sums.depth, sums.step, NULL), lines,
                 tile.columns.pitch)


cdef inline void add_dense_sums(const ColumnSums* sums, Operation operation, const Rows* rows, Tile* tile,
                                Lines columns, double* lines, double* scratch) noexcept nogil:
    cdef double* out = scratch + sums.dense_at
    cdef vec summed = splat(0)
    cdef Py_ssize_t i
    if columns.count < rows.n_lines:
        apply_in_place(operation, &rows.dense, tile.span, rows.shift, out + rows.intercept, lines, &tile.ahead)
        if rows.intercept:
            for i in range(tile.length // LANES):
                summed += load(lines + i * LANES)
            out[0] += total(summed)
    else:
        cross(lines, sums.depth, columns, tile.length, out, &tile.ahead)


cdef inline double* grams_of(const Sweep* job, Py_ssize_t group) noexcept nogil:
    cdef Py_ssize_t size = job.n_curvatures * job.tiling.rows.width * job.gram_pitch
    return job.other_grams + (group - 1) * size if group else job.grams


cdef void add_one_gram(const Sweep* job, Tile* tile, const double* row_weights, Py_ssize_t number,
                       Py_ssize_t part, double* scratch, Slab* slab) noexcept nogil:
    cdef const Rows* rows = &job.tiling.rows
    cdef Band band = Band(part % job.n_bands, job.n_bands)
    cdef double* out = grams_of(job, part // job.n_bands) + number * rows.width * job.gram_pitch
    cdef double* roots = scratch + job.row_weights_at + job.tiling.pitch
    cdef double* copy = scratch + job.copy_at
    cdef bint is_scaled = job.single or job.loss != SQUARED or rows.weights.values != NULL
    if is_scaled:
        find_roots(row_weights, tile.length, job.single, roots)
    if slab.n_parts:
        stage(slab, tile, roots)
    elif job.single:
        add_dense_gram(tile, roots, <float*>copy, band, out, job.gram_pitch)
    elif is_scaled:
        add_dense_gram(tile, roots, copy, band, out, job.gram_pitch)
    else:
        add_gram(<const double*>tile.columns.start, NULL, rows.n_lines, job.tiling.pitch, tile.length, band, out,
                 job.gram_pitch, &tile.ahead)
    if rows.sparse.n_columns:
        add_sparse_gram(rows, tile, row_weights, band, out, job.gram_pitch)


cdef void add_curvature(const Sweep* job, Tile* tile, Py_ssize_t part, double* scratch, Slab* slab) noexcept nogil:
    cdef const Rows* rows = &job.tiling.rows
    cdef double* curvatures = scratch + job.curvatures_at
    cdef double* row_weights = scratch + job.row_weights_at
    cdef Py_ssize_t i, k, other, pitch = job.tiling.pitch
    if job.curvature == CLASS_PAIRS:
        for k in range(job.n_outputs):
            for other in range(k):
                softmax_row_weights(tile, curvatures, k, other, row_weights)
                add_one_gram(job, tile, row_weights, k * (k - 1) // 2 + other, part, scratch, slab)
        return
    for k in range(job.first_curvature, job.first_curvature + job.n_curvatures):
        if job.loss == SOFTMAX:
            softmax_row_weights(tile, curvatures, k, k, curvatures + k * pitch)
        if job.curvature == GRAM:
            add_one_gram(job, tile, curvatures + k * pitch, k - job.first_curvature, part, scratch, slab)
    if job.averages:
        for k in range(1, job.n_curvatures):
            for i in range(tile.length):
                curvatures[i] += curvatures[k * pitch + i]
        for i in range(tile.length):
            curvatures[i] /= job.n_curvatures
    if job.curvature == DIAGONAL:
        square_columns(tile, scratch + job.copy_at)
        add_dense_sums(&job.first_moments, SCATTER, rows, tile, tile.columns, curvatures, scratch)
        add_dense_sums(&job.second_moments, SCATTER_SQUARES, rows, tile,
                       Lines(scratch + job.copy_at, tile.columns.count, pitch), curvatures, scratch)
        add_sparse_sums(&job.first_moments, SCATTER_MOMENTS, rows, tile, curvatures,
                        scratch + job.first_moments.sparse_at)


cdef void sweep_part(const void* task, Py_ssize_t part) noexcept nogil:
    cdef const Sweep* job = <const Sweep*>task
    cdef const Rows* rows = &job.tiling.rows
    cdef double* scratch = job.scratch + part * job.scratch_size
    cdef double* margins = scratch + job.margins_at
    cdef double* curvatures = scratch + job.curvatures_at
    cdef Py_ssize_t k, pitch = job.tiling.pitch, depth = job.coef.sparse.depth
    # The first part adds the sparse columns' gradient straight to the result.
    cdef double* table = (scratch + job.gradient.sparse_at if part
                          else job.gradient.result + rows.n_lines * job.gradient.depth)
    if not job.resumes:
        memset(scratch, 0, job.gradient.sparse_at * sizeof(double))
        memset(table, 0, rows.sparse.n_columns * job.gradient.depth * sizeof(double))
    cdef Slab slab = job.slab
    if slab.n_parts == 1:
        place_slab(&slab, job.slabs + part * job.slab_size, grams_of(job, part), job.gram_pitch)
    elif slab.n_parts:
        slab.n_runs = runs_before(job.tiling.count, part, slab.n_parts)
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
            add_dense_sums(&job.gradient, SCATTER, rows, &tile, tile.columns, margins, scratch)
            add_sparse_sums(&job.gradient, SCATTER, rows, &tile, margins, table)
        add_curvature(job, &tile, part, scratch, &slab)
    if slab.n_parts == 1 and slab.n_runs:
        add_own_slab(&slab)
