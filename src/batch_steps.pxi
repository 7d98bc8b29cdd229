# A step on a batch. Threads share a batch in fixed slices, whose gradients are added in a fixed order.
#
# A batch lasts microseconds, so a barrier would be ruinous whenever one thread has lost its core. Instead the
# leader takes every slice that its helper has not yet claimed, and waits only for work that is under way.

cdef extern from * nogil:
    """
    #define acquire(address) __atomic_load_n(address, __ATOMIC_ACQUIRE)
    #define release(address, value) __atomic_store_n(address, value, __ATOMIC_RELEASE)
    #define advance(address, value) __sync_bool_compare_and_swap(address, (value) - 1, value)
    """
    Py_ssize_t acquire(const Py_ssize_t* address)
    void release(Py_ssize_t* address, Py_ssize_t value)
    bint advance(Py_ssize_t* address, Py_ssize_t value)  # to `value` from the one before, unless another thread did

cdef extern from "<sched.h>" nogil:
    int sched_yield()

cdef enum:
    SPINS_BEFORE_YIELDING = 20000
    DISMISSED = -1
    STRETCH = 32  # rows
    LEAD_VECTORS = 250  # what the leader gets through while coefficients travel to a helper and its gradient back

cdef struct Slice:
    Descent job  # with its own buffers, slopes and gradient
    char apart[CACHE_LINE]
    Py_ssize_t claimed  # these count batches from 1
    Py_ssize_t done
    char further_apart[CACHE_LINE]

cdef struct Team:
    Py_ssize_t batch_size
    Py_ssize_t size
    Slice* slices
    char apart[CACHE_LINE]
    Py_ssize_t opened  # the batch in hand, or DISMISSED
    double rate
    char further_apart[CACHE_LINE]


cdef inline Py_ssize_t await_change(const Py_ssize_t* counter, Py_ssize_t seen) noexcept nogil:
    cdef Py_ssize_t n_spins = 0
    while acquire(counter) == seen:
        n_spins += 1
        if n_spins > SPINS_BEFORE_YIELDING:
            sched_yield()
    return acquire(counter)


cdef inline void add_stretch(Descent* job, Span span, const real** rows, const real** upcoming, bint in_place,
                             const double* shift, double share) noexcept nogil:
    """Add the dense gradient of up to STRETCH rows, and leave their slopes. `share` is the rate for each row.

    Each stage takes every group of LANES rows before the next starts, so that the groups' waits overlap.
    """
    cdef double targets[STRETCH]
    cdef double weights[STRETCH]
    cdef double leverages[STRETCH]
    cdef vec vectors[MAX_LANES]
    cdef vec curvature, squares = splat(0)
    cdef double* slopes
    cdef Lookahead idle = Lookahead(<const char*>job.buffers, 0)
    # Stored rows lack the intercept's column and the shift, which buffered rows have.
    cdef bint intercept = in_place and job.rows.intercept
    cdef Py_ssize_t group, first, i, k, n_columns = job.rows.dense.n_columns if in_place else job.pitch
    cdef Py_ssize_t n_groups = pieces(span.count, LANES)
    for group in range(n_groups):
        store(&targets[group * LANES], splat(0))
        store(&weights[group * LANES], where(last_lanes((group + 1) * LANES - span.count), splat(0), splat(1)))
    pack(&job.rows.targets, span, NULL, targets, 0, &idle)
    if job.rows.weights.values:
        pack(&job.rows.weights, span, NULL, weights, 0, &idle)
    for group in range(n_groups):
        first, slopes = group * LANES, job.slopes + group * LANES * job.n_outputs
        for k in range(job.n_outputs):
            dot_rows(rows + first, upcoming + first, n_columns, shift, job.coef + k * job.pitch + intercept, vectors,
                     NULL, False)
            store(slopes + k * LANES, totals(vectors, False) + (job.coef[k * job.pitch] if intercept else 0))
        if job.scales:
            dot_rows(rows + first, <const real**>NULL, n_columns, shift, job.dense_scales + intercept, vectors, NULL,
                     True)
            store(&leverages[first], totals(vectors, False) + (job.dense_scales[0] if intercept else 0))
        if job.sparse.n_columns:
            gather_sparse(job, Span(span.first + first, min(<Py_ssize_t>LANES, span.count - first), span.picks),
                          slopes, &leverages[first])
    for group in range(n_groups):
        first, slopes = group * LANES, job.slopes + group * LANES * job.n_outputs
        curvature = find_slopes(job, slopes, load(&targets[first]), job.weight_unit * load(&weights[first]))
        for k in range(job.n_outputs if job.scales else 0):
            store(slopes + k * LANES,
                  load(slopes + k * LANES) / at_least(share * curvature * load(&leverages[first]), splat(1)))
        squares += load(slopes) * load(slopes)
    job.squared_slopes += total(squares)
    for group in range(n_groups):
        for k in range(job.n_outputs):
            slopes = job.slopes + (group * job.n_outputs + k) * LANES
            if intercept:
                job.gradient[k * job.pitch] += total(load(slopes))
            for i in range(LANES):
                vectors[i] = splat(slopes[i])
            add_rows(rows + group * LANES, upcoming + group * LANES + LANES // 2, n_columns, shift, vectors,
                     job.gradient + k * job.pitch + intercept, NULL, False)


cdef inline void add_stretches(Descent* job, const real* stored_rows, Py_ssize_t start, Py_ssize_t stop,
                               Py_ssize_t batch_size, double share) noexcept nogil:
    """Of rows [start, stop), which are buffered unless `stored_rows` says where they can be used."""
    cdef const real* rows[STRETCH]
    cdef const real* upcoming[STRETCH]
    cdef Span span
    cdef Py_ssize_t stretch, first, later, group, i, k, row
    # Short rows wait for their slopes, which a long stretch overlaps. Long ones wait for memory, which it leaves idle.
    cdef Py_ssize_t size = STRETCH if job.pitch <= 32 else MAX_LANES if job.pitch <= 128 else LANES
    for stretch in range(pieces(stop - start, size)):
        first = start + stretch * size
        span = Span(job.span.first + first, min(size, stop - first), job.span.picks)
        if span.picks:
            request(<const char*>(span.picks + span.first + 2 * batch_size), size * sizeof(Py_ssize_t))
        later = first + job.rows_ahead
        if later >= stop:
            later += batch_size - (stop - start)  # this slice of the next batch
        if stored_rows:
            for group in range(pieces(span.count, LANES)):
                point_at_rows(rows + group * LANES, stored_rows, &job.rows.dense, span, group * LANES)
                for i in range(LANES):
                    row = request_labels(&job.rows, job.span, later + group * LANES + i)
                    upcoming[group * LANES + i] = stored_rows + row * job.rows.dense.row_step
        else:
            for i in range(round_up(span.count, LANES)):
                rows[i] = upcoming[i] = <const real*>(job.buffers + i * job.pitch)
                if i < span.count:
                    request_row(&job.rows, job.span, later + i, job.n_outputs > 1 or job.matrix != NULL)
                    load_row(&job.rows, job.span, first + i, job.matrix != NULL, job.buffers + i * job.pitch,
                             dense_ahead(&job.rows, job.span, first + i, 1))
        if stored_rows and job.rows.shift:
            add_stretch(job, span, &rows[0], &upcoming[0], True, job.rows.shift, share)
        else:
            add_stretch(job, span, &rows[0], &upcoming[0], stored_rows != NULL, NULL, share)
        for group in range(pieces(span.count, LANES) if job.sparse.n_columns else 0):
            for k in range(job.n_outputs):
                store(job.batch_slopes + k * round_up(stop - start, LANES) + first - start + group * LANES,
                      load(job.slopes + (group * job.n_outputs + k) * LANES))


cdef void add_slice(Descent* job, const Team* team, Py_ssize_t batch, Py_ssize_t number) noexcept nogil:
    cdef const Dense* dense = &job.rows.dense
    cdef Py_ssize_t first = (batch - 1) * team.batch_size, count = min(team.batch_size, job.span.count - first)
    cdef Py_ssize_t lead = min(count // 8, LEAD_VECTORS * LANES // (job.pitch * job.n_outputs)) // MAX_LANES * MAX_LANES
    cdef Py_ssize_t start = first + lead + boundary(count - lead, number, team.size) if number else first
    cdef Py_ssize_t stop = first + lead + boundary(count - lead, number + 1, team.size)
    cdef bint in_place = dense.column_step == 1 and dense.n_columns >= LANES and job.n_dense == job.rows.n_lines
    fill(job.gradient, 0, job.n_outputs * job.pitch, 0)
    if in_place and dense.dtype == cnp.NPY_FLOAT:
        add_stretches(job, <const float*>dense.values, start, stop, count, team.rate / count)
    elif in_place:
        add_stretches(job, <const double*>dense.values, start, stop, count, team.rate / count)
    else:
        add_stretches(job, <const double*>NULL, start, stop, count, team.rate / count)


cdef inline void take_slice_if_free(Team* team, Py_ssize_t batch, Py_ssize_t number) noexcept nogil:
    cdef Slice* own = team.slices + number
    if acquire(&own.claimed) < batch and advance(&own.claimed, batch):
        add_slice(&own.job, team, batch, number)
        release(&own.done, batch)


cdef void help_with_batches(Team* team, Py_ssize_t number) noexcept nogil:
    cdef const Descent* job = &team.slices[number].job
    cdef Py_ssize_t batch = await_change(&team.opened, 0)
    while batch != DISMISSED:
        request(<const char*>job.coef, job.n_outputs * job.pitch * sizeof(double))  # they arrive during the claim
        take_slice_if_free(team, batch, number)
        batch = await_change(&team.opened, batch)


cdef inline void step_on_batch(Descent* job, Team* team, Py_ssize_t step, Py_ssize_t count,
                               double rate) noexcept nogil:
    cdef Py_ssize_t number, i, k
    team.rate = rate
    release(&team.opened, step + 1)
    add_slice(job, team, step + 1, 0)
    for number in range(1, team.size):
        take_slice_if_free(team, step + 1, number)
    for number in range(1, team.size):
        await_change(&team.slices[number].done, step)
        for i in range(job.n_outputs * job.pitch // LANES):
            add_to(job.gradient + i * LANES, load(team.slices[number].job.gradient + i * LANES))
    for k in range(job.n_outputs):
        move_dense(job, k, precondition(job, k, job.gradient + k * job.pitch, job.direction), rate / count, rate)
    if job.sparse.n_columns:
        scatter_sparse(job, Span(job.span.first + step * team.batch_size, count, job.span.picks), job.batch_slopes,
                       round_up(count, LANES), rate)
