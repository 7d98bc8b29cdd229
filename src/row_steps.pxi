# A step on one row, which is the same in every lane.
#
# Each slope waits for the one before, through an exponential and a division. So that nothing else joins that chain,
# a step is taken one row late, and the next row's margin is found without it and then corrected.

cdef enum:
    GROUPS_FROM = 8  # columns
    LONG_FROM = 100  # columns whose copying alone is too short for the next to arrive


cdef inline double* buffer_for(const Descent* job, Py_ssize_t i) noexcept nogil:
    return job.buffers + (i & 3) * job.pitch


cdef inline void load_ahead(Descent* job, Py_ssize_t i, Lookahead ahead) noexcept nogil:
    load_row(&job.rows, job.span, i, job.matrix != NULL, buffer_for(job, i), ahead)


cdef inline void find_dense_margins(Descent* job, Py_ssize_t i) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(job.n_outputs):
        store(job.slopes + k * LANES,
              spread_total(partial_dot(buffer_for(job, i), job.coef + k * job.pitch, job.pitch // LANES)))


cdef inline const double* direction_for(const Descent* job, const double* first, Py_ssize_t output) noexcept nogil:
    return first + output * job.pitch if job.n_matrices > 1 else first


cdef inline void take_pending_step(Descent* job) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(job.n_outputs if job.pending else 0):
        move_dense(job, k, direction_for(job, job.pending, k), job.lengths[k], 0)
    job.pending = NULL


cdef inline void catch_up(Descent* job, Py_ssize_t output, const double* direction, const double* following,
                          double rate, Lookahead* ahead) noexcept nogil:
    """Take the pending step, and then this one's decay. Multiply the following row by the result and `direction`."""
    cdef vec* coef = <vec*>(job.coef + output * job.pitch)
    cdef const double* earlier = direction_for(job, job.pending, output) if job.pending else direction
    cdef double length = job.lengths[output] if job.pending else 0
    cdef vec moved, margins = splat(0), overlaps = splat(0)
    cdef Py_ssize_t i
    for i in range(job.pitch // LANES):
        if ahead:
            look_ahead(ahead, 1)
        moved = coef[i] - length * (<const vec*>earlier)[i]
        if job.averaging and job.pending:
            (<vec*>(job.summed + output * job.pitch))[i] += moved
        moved *= 1.0 - rate * (<const vec*>job.decay)[i]
        coef[i] = moved
        margins += moved * (<const vec*>following)[i]
        overlaps += (<const vec*>direction)[i] * (<const vec*>following)[i]
    job.margins[output], job.overlaps[output] = total(margins), rate * total(overlaps)


cdef inline void limit_slopes(Descent* job, const double* x, const double* direction, double rate,
                              double sparse_leverage, double curvature) noexcept nogil:
    cdef double overshoot = 0
    cdef Py_ssize_t k
    for k in range(max(1, job.n_matrices)):
        overshoot = max(overshoot, (0.5 * fabs(job.slopes[k * LANES]) if job.n_matrices > 1 else curvature) * rate
                        * (sparse_leverage + total(partial_dot(x, direction + k * job.pitch, job.pitch // LANES))))
    if overshoot > 1:
        rescale(job.slopes, 1, job.n_outputs * LANES, 0, 1 / overshoot)


cdef double sparse_squares(const Sparse* sparse, Py_ssize_t row) noexcept nogil:
    cdef vec squares = splat(0), values
    cdef Py_ssize_t i = index_at(sparse, sparse.starts, row), stop = index_at(sparse, sparse.starts, row + 1)
    while i + LANES <= stop:
        values = load(<const float*>sparse.values + i) if sparse.single else load(<const double*>sparse.values + i)
        squares, i = squares + values * values, i + LANES
    cdef double summed = total(squares)
    for i in range(i, stop):
        summed += value_at(sparse, i) * value_at(sparse, i)
    return summed


cdef inline void find_dual_slopes(Descent* job, Py_ssize_t i, double rate) noexcept nogil:
    """Replace each margin by the change of the row's slope that brings it to the hinge's corner, or nearest."""
    cdef Py_ssize_t k, row = row_at(job.span, i)
    cdef Sparse sparse = job.sparse
    cdef double* taken = job.taken_slopes + row * job.n_outputs
    cdef double sign, size, label = entry_of(&job.rows.targets, row), weight = weight_of(job, row)
    cdef double squares = total(partial_dot(buffer_for(job, i), buffer_for(job, i), job.pitch // LANES))
    squares += sparse_squares(&sparse, row) if sparse.n_columns else 0
    cdef double give = 1 / max(rate * squares, 1e-300)
    prefetch(job.taken_slopes + row_at(job.span, min(i + ROWS_AHEAD, job.span.count - 1)) * job.n_outputs)
    for k in range(job.n_outputs):
        sign = -1 if label == (k if job.n_outputs > 1 else 1) else 1
        size = min(weight, max(0.0, sign * taken[k] + give * (1 + sign * job.slopes[k * LANES])))
        store(job.slopes + k * LANES, splat(sign * size - taken[k]))
        taken[k] = sign * size


cdef inline const double* find_directions(Descent* job, Py_ssize_t i) noexcept nogil:
    """Row i, preconditioned for each output. Reading a large matrix serves the rows that follow too."""
    cdef Py_ssize_t k, size = job.n_outputs * job.pitch
    cdef bint by_groups = job.matrix != NULL and job.pitch >= GROUPS_FROM and job.span.count > 1
    cdef double* room = job.direction + (i % (2 * GROUP) if by_groups else i & 1) * size
    cdef const double* rows[GROUP]
    if not by_groups:
        for k in range(1, job.n_matrices):
            precondition(job, k, buffer_for(job, i), room + k * job.pitch)
        return precondition(job, 0, buffer_for(job, i), room)
    for k in range(GROUP):
        rows[k] = buffer_for(job, i + k)
    for k in range(0 if i % GROUP else job.n_matrices):
        symmetric_times_group(job.matrix + k * job.n_dense * job.pitch, job.n_dense, rows, room + k * job.pitch, size)
    return room


cdef inline void step_on_row(Descent* job, Py_ssize_t i, double rate) noexcept nogil:
    """Finds the row's dense margins in `slopes`, and leaves the next row's there."""
    cdef Py_ssize_t k, row = row_at(job.span, i)
    cdef Span span = Span(job.span.first + i, 1, job.span.picks)
    cdef double leverage = 0
    cdef const double* direction = find_directions(job, i)
    cdef vec slope, curvature = splat(0)
    cdef bint is_long = job.n_outputs == 1 and job.pitch >= LONG_FROM
    cdef Lookahead ahead = dense_ahead(&job.rows, job.span, i + 3, 2 if is_long else 1)
    if is_long:
        catch_up(job, 0, direction, buffer_for(job, i + 1), rate, &ahead)
    for k in range(0 if is_long else job.n_outputs):
        catch_up(job, k, direction_for(job, direction, k), buffer_for(job, i + 1), rate, NULL)
    if job.sparse.n_columns:
        gather_sparse(job, span, job.slopes, &leverage)
        for k in range(job.n_outputs):
            store(job.slopes + k * LANES, splat(job.slopes[k * LANES]))
    if job.taken_slopes:
        find_dual_slopes(job, i, rate)
    else:
        curvature = find_slopes(job, job.slopes, splat(entry_of(&job.rows.targets, row)), splat(weight_of(job, row)))
    if job.sparse.n_columns:
        request_row(&job.rows, job.span, i + ROWS_AHEAD, job.n_outputs > 1)
    elif i & 1:  # a prefetch holds up all that follows until its page is found, and two are found as soon as one
        request_row(&job.rows, job.span, i + ROWS_AHEAD, True)
        request_row(&job.rows, job.span, i + ROWS_AHEAD + 1, True)
    load_ahead(job, i + 3, ahead)
    if job.scales:
        limit_slopes(job, buffer_for(job, i), direction, rate, leverage, lane(curvature, 0))
    for k in range(job.n_outputs):
        slope = load(job.slopes + k * LANES)
        store(job.slopes + k * LANES, job.margins[k] - slope * job.overlaps[k])
        job.spare[k], job.lengths[k] = lane(slope, 0), rate * lane(slope, 0)
    job.pending = direction
    job.squared_slopes += job.spare[0] * job.spare[0]
    if job.sparse.n_columns:
        scatter_sparse(job, span, job.spare, 1, rate)
