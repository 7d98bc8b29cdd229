# Margins to probabilities, for prediction and for the public functions.

cpdef enum Link:
    IDENTITY
    SIGMOID
    LOG_SIGMOID
    NORMALISE  # softmax across the outputs
    LOG_NORMALISE
    CHOOSE  # the number of the class with the largest margin, in the first line


cdef inline vec pointwise_link(Link link, vec x) noexcept nogil:
    cdef vec decay = exp_nonpositive(-magnitude(x))
    if link == SIGMOID:
        return where(less(x, splat(0)), decay, splat(1)) / (1.0 + decay)
    return -(at_least(-x, splat(0)) + log1p_nonnegative(decay))


cdef void apply_link(Link link, double* lines, double* spare, Py_ssize_t n_lines, Py_ssize_t pitch,
                     Py_ssize_t length) noexcept nogil:
    """Transform the lines in place. `spare` is as large as they are."""
    cdef Normaliser found
    cdef vec factor, peak, chosen
    cdef Py_ssize_t i, k, at
    if link == IDENTITY:
        return
    for i in range(length // LANES):
        at = i * LANES
        if link == CHOOSE:
            peak = load(lines + at)
            chosen = where(less(splat(0), peak), splat(n_lines == 1), splat(0))
            for k in range(1, n_lines):
                chosen = where(less(peak, load(lines + k * pitch + at)), splat(k), chosen)
                peak = at_least(peak, load(lines + k * pitch + at))
            store(lines + at, chosen)
            continue
        if link == SIGMOID or link == LOG_SIGMOID:
            for k in range(n_lines):
                store(lines + k * pitch + at, pointwise_link(link, load(lines + k * pitch + at)))
            continue
        found = exponentiate(lines + at, spare + at, n_lines, pitch)
        factor = splat(1) / (1.0 + found.rest) if link == NORMALISE else log1p_nonnegative(found.rest)
        for k in range(n_lines):
            if link == NORMALISE:
                store(lines + at, load(spare + at) * factor)
            else:
                store(lines + at, below_peak(load(lines + at), found.peak) - factor)
            at += pitch


cdef struct Activation:
    Link link
    const void* source
    void* target
    bint single
    Py_ssize_t n_rows
    Py_ssize_t row_length
    Py_ssize_t n_parts


cdef inline vec load_some(const real* source, Py_ssize_t count, double padding) noexcept nogil:
    """The next vector of a run that has `count` values left."""
    cdef double lanes[MAX_LANES]
    cdef Py_ssize_t i
    if count >= LANES:
        return load(source)
    for i in range(LANES):
        lanes[i] = source[i] if i < count else padding
    return load(&lanes[0])


cdef inline void store_some(real* target, Py_ssize_t count, vec v) noexcept nogil:
    cdef Py_ssize_t i
    if count >= LANES:
        store(target, v)
    else:
        for i in range(count):
            target[i] = lane(v, i)


cdef void normalise_row(Link link, const real* source, real* target, Py_ssize_t count) noexcept nogil:
    """Softmax along one long row."""
    cdef vec gap, power, peak = splat(-INFINITY), rest = splat(0), lost = splat(0), peaks = splat(0), factor
    cdef Py_ssize_t i, v, n_vectors = pieces(count, LANES)
    for v in range(n_vectors):
        peak = at_least(peak, load_some(source + v * LANES, count - v * LANES, -INFINITY))
    for i in range(LANES):
        peak = at_least(peak, splat(lane(peak, i)))
    for v in range(n_vectors):
        i = v * LANES
        gap = below_peak(load_some(source + i, count - i, -INFINITY), peak)
        power = exp_nonpositive(gap)
        if link == NORMALISE:
            store_some(target + i, count - i, power)
        peaks += where(equal(gap, splat(0)), splat(1), splat(0))
        # Kahan's summation keeps a row of millions within a few ulp.
        power = where(equal(gap, splat(0)), splat(0), power) - lost
        lost = ((rest + power) - rest) - power
        rest += power
    rest = spread_total(rest) + (spread_total(peaks) - 1.0)
    factor = splat(1) / (1.0 + rest) if link == NORMALISE else log1p_nonnegative(rest)
    for v in range(n_vectors):
        i = v * LANES
        if link == NORMALISE:
            store_some(target + i, count - i, load_some(target + i, count - i, 0) * factor)
        else:
            store_some(target + i, count - i, below_peak(load_some(source + i, count - i, 0), peak) - factor)


cdef enum:
    SHORT_ROW = 48  # shorter rows are normalised side by side, one in each lane
    SHORT_ROWS_AT_ONCE = 32


cdef void activate_rows(const Activation* job, const real* source, real* target,
                        Py_ssize_t count) noexcept nogil:
    cdef double lines[SHORT_ROW * SHORT_ROWS_AT_ONCE]
    cdef double spare[SHORT_ROW * SHORT_ROWS_AT_ONCE]
    cdef Py_ssize_t i, j, v, first, height, length = job.row_length
    cdef Lookahead idle = Lookahead(<const char*>source, 0)
    cdef Dense dense = Dense(source, 0, length, length, 1, sizeof(real), NULL, NULL)
    if job.link == SIGMOID or job.link == LOG_SIGMOID:
        for v in range(pieces(count, LANES)):
            i = v * LANES
            store_some(target + i, count - i, pointwise_link(job.link, load_some(source + i, count - i, 0)))
    elif length > SHORT_ROW:
        for i in range(count):
            normalise_row(job.link, source + i * length, target + i * length, length)
    else:
        fill(lines, 0, length * SHORT_ROWS_AT_ONCE, 0)
        for v in range(pieces(count, SHORT_ROWS_AT_ONCE)):
            first = v * SHORT_ROWS_AT_ONCE
            height = min(<Py_ssize_t>SHORT_ROWS_AT_ONCE, count - first)
            pack_stored(source, &dense, Span(first, height, NULL), NULL, &lines[0], SHORT_ROWS_AT_ONCE, &idle)
            apply_link(job.link, lines, spare, length, SHORT_ROWS_AT_ONCE, round_up(height, LANES))
            for i in range(height):
                for j in range(length):
                    target[(first + i) * length + j] = lines[j * SHORT_ROWS_AT_ONCE + i]


cdef void activate_part(const void* task, Py_ssize_t part) noexcept nogil:
    cdef const Activation* job = <const Activation*>task
    cdef Py_ssize_t first = job.n_rows * part // job.n_parts
    cdef Py_ssize_t count = job.n_rows * (part + 1) // job.n_parts - first, at = first * job.row_length
    if job.single:
        activate_rows(job, <const float*>job.source + at, <float*>job.target + at, count)
    else:
        activate_rows(job, <const double*>job.source + at, <double*>job.target + at, count)


def activate(cnp.ndarray values, Link link, int threads):
    """Apply a link to a C-ordered float array; the normalising links work along its last axis."""
    if not (cnp.PyArray_TYPE(values) in (cnp.NPY_FLOAT, cnp.NPY_DOUBLE) and cnp.PyArray_ISCARRAY_RO(values)):
        raise ValueError("Expected a contiguous float32 or float64 array.")
    cdef cnp.ndarray result = np.empty_like(values)
    cdef Py_ssize_t length = 1
    if values.ndim and (link == NORMALISE or link == LOG_NORMALISE):
        length = max(1, values.shape[values.ndim - 1])
    cdef Activation job = Activation(link, cnp.PyArray_DATA(values), cnp.PyArray_DATA(result),
                                     cnp.PyArray_ITEMSIZE(values) == 4, cnp.PyArray_SIZE(values) // length,
                                     length, threads)
    run_parts(activate_part, &job, threads)
    return result
