# The least-squares gradient in doubled precision, for refining ill-conditioned fits.
# Sums of products follow Ogita, Rump and Oishi's Dot2: each rounding error is recovered and carried along.

cdef struct Doubled:
    vec high
    vec low


cdef inline Doubled plus_product(Doubled carried, vec a, vec b) noexcept nogil:
    cdef vec product = a * b, product_error = product
    cdef int i
    for i in range(LANES):
        (<double*>&product_error)[i] = fma(lane(a, i), lane(b, i), -lane(product, i))
    cdef vec high = carried.high + product
    cdef vec absorbed = high - carried.high
    carried.low += product_error + ((carried.high - (high - absorbed)) + (product - absorbed))
    carried.high = high
    return carried


cdef inline Doubled plus_scaled(Doubled carried, vec factor, Doubled term) noexcept nogil:
    carried = plus_product(carried, factor, term.high)
    carried.low += factor * term.low
    return carried


cdef inline Doubled doubled(vec high, vec low) noexcept nogil:
    cdef Doubled pair
    pair.high, pair.low = high, low
    return pair


cdef inline Doubled pair_at(const double* pair, Py_ssize_t apart) noexcept nogil:
    """One number, in every lane, from its two parts."""
    return doubled(splat(pair[0]), splat(pair[apart]))


cdef inline void keep_pair(double* pair, Py_ssize_t apart, Doubled value) noexcept nogil:
    pair[0], pair[apart] = lane(value.high, 0), lane(value.low, 0)


cdef struct Refinement:
    Tiling tiling
    const double* coef
    Py_ssize_t output
    Py_ssize_t n_parts
    double* scratch
    Py_ssize_t scratch_size
    Py_ssize_t residuals_at  # two lines: high and low parts
    Py_ssize_t dense_at  # a Doubled for each dense column
    Py_ssize_t sums_at  # a pair for each column, then the sum of squares


cdef void precise_residuals(const Refinement* job, const Tile* tile, double* residuals) noexcept nogil:
    """Margin less target, for each row."""
    cdef const Sparse* sparse = &job.tiling.rows.sparse
    cdef const double* columns = <const double*>tile.columns.start
    cdef const double* sparse_coef = job.coef + tile.columns.count
    cdef Doubled sums[DEPTH]
    cdef Py_ssize_t chunk, i, j, v, row, pitch = job.tiling.pitch
    for chunk in range(tile.length // (DEPTH * LANES)):
        i = chunk * DEPTH * LANES
        for v in range(DEPTH):
            sums[v] = doubled(-load(tile.targets + job.output * pitch + i + v * LANES), splat(0))
        for j in range(tile.columns.count):
            for v in range(DEPTH):
                sums[v] = plus_product(sums[v], load(columns + j * pitch + i + v * LANES), splat(job.coef[j]))
        for v in range(DEPTH):
            store(residuals + i + v * LANES, sums[v].high)
            store(residuals + pitch + i + v * LANES, sums[v].low)
    for i in range(tile.span.count if sparse.n_columns else 0):
        row = row_at(tile.span, i)
        sums[0] = pair_at(residuals + i, pitch)
        for j in range(index_at(sparse, sparse.starts, row), index_at(sparse, sparse.starts, row + 1)):
            sums[0] = plus_product(sums[0], splat(value_at(sparse, j)),
                                   splat(sparse_coef[index_at(sparse, sparse.columns, j)]))
        keep_pair(residuals + i, pitch, sums[0])


cdef double weigh_residuals(const Tile* tile, double* residuals, Py_ssize_t pitch) noexcept nogil:
    """Multiply the residuals by the weights, and return their weighted sum of squares."""
    cdef Doubled residual, weighted
    cdef vec squares = splat(0)
    cdef Py_ssize_t i, v
    for v in range(tile.length // LANES):
        i = v * LANES
        # After cancellation the low part may be the larger, so add it in.
        residual = plus_product(doubled(load(residuals + i), splat(0)), splat(1), load(residuals + pitch + i))
        weighted = plus_scaled(doubled(splat(0), splat(0)), load(tile.weights + i), residual)
        squares += weighted.high * residual.high
        store(residuals + i, weighted.high)
        store(residuals + pitch + i, weighted.low)
    return total(squares)


cdef void refine_part(const void* task, Py_ssize_t part) noexcept nogil:
    cdef const Refinement* job = <const Refinement*>task
    cdef const Rows* rows = &job.tiling.rows
    cdef const Sparse* sparse = &rows.sparse
    cdef double* scratch = job.scratch + part * job.scratch_size
    cdef double* residuals = scratch + job.residuals_at
    cdef double* sums = scratch + job.sums_at
    cdef double* pair
    cdef Doubled* dense = <Doubled*>(scratch + job.dense_at)
    cdef Doubled carried
    cdef Py_ssize_t i, j, row, pitch = job.tiling.pitch
    memset(scratch, 0, job.scratch_size * sizeof(double))
    cdef Tile tile = first_tile(&job.tiling, scratch, part, job.n_parts)
    while next_tile(&job.tiling, &tile):
        precise_residuals(job, &tile, residuals)
        sums[2 * rows.width] += weigh_residuals(&tile, residuals, pitch)
        for j in range(rows.n_lines):
            carried = dense[j]
            for i in range(tile.length // LANES):
                look_ahead(&tile.ahead, 1)
                carried = plus_scaled(carried, load(<double*>tile.columns.start + j * pitch + i * LANES),
                                      doubled(load(residuals + i * LANES), load(residuals + pitch + i * LANES)))
            dense[j] = carried
        for i in range(tile.span.count if sparse.n_columns else 0):
            row = row_at(tile.span, i)
            for j in range(index_at(sparse, sparse.starts, row), index_at(sparse, sparse.starts, row + 1)):
                pair = sums + 2 * (rows.n_lines + index_at(sparse, sparse.columns, j))
                keep_pair(pair, 1, plus_scaled(pair_at(pair, 1), splat(value_at(sparse, j)),
                                               pair_at(residuals + i, pitch)))
    for j in range(rows.n_lines):
        for i in range(LANES):
            add_pair(sums + 2 * j, 1, <double*>&dense[j] + i, LANES)


cdef void add_pair(double* target, double factor, const double* pair, Py_ssize_t apart) noexcept nogil:
    keep_pair(target, 1, plus_scaled(pair_at(target, 1), splat(factor), pair_at(pair, apart)))


def precise_gradient(Block block, Py_ssize_t start, Py_ssize_t stop, int threads, cnp.ndarray coef,
                     Py_ssize_t output):
    """One output's squared loss, and its gradient as (width, 2) high and low parts.

    Shifting would round the rows, so `coef` applies to the columns as stored. The gradient is that of the
    shifted columns, as in `sweep`.
    """
    cdef Refinement job
    cdef const Rows* rows = &block.rows
    cdef Py_ssize_t j, part, used = 0
    if not 0 <= output < max(1, rows.targets.n_columns):
        raise ValueError(f"There is no target number {output}.")
    job.tiling = plan_tiling(block, start, stop, 32, &used)
    job.tiling.rows.shift, coef = NULL, readable(coef)
    job.coef, job.output, job.n_parts = doubles(coef, rows.width), output, threads
    job.residuals_at = reserve(&used, 2 * job.tiling.pitch)
    job.dense_at = reserve(&used, 2 * LANES * rows.n_lines)
    job.sums_at = reserve(&used, 2 * rows.width + 1)
    cdef Scratch scratch = Scratch(used, threads)
    job.scratch, job.scratch_size = scratch.start, scratch.size
    run_parts(refine_part, &job, threads)

    cdef cnp.ndarray gradient = zeros(rows.width, 2)
    cdef double* pairs = data_of(gradient)
    cdef const double* sums
    cdef double squares = 0
    for part in range(threads):
        sums = job.scratch + part * job.scratch_size + job.sums_at
        squares += sums[2 * rows.width]
        for j in range(rows.width):
            add_pair(pairs + 2 * j, 1, sums + 2 * j, 1)
    for j in range(rows.dense.n_columns if rows.shift and rows.intercept else 0):
        add_pair(pairs + 2 * (j + 1), -rows.shift[j], pairs, 1)
    return squares / 2, gradient
