# The pass that writes a result for each row.

cdef struct Prediction:
    Tiling tiling
    Coefficients coef
    double offset
    Link link
    Py_ssize_t n_parts
    double* out
    Py_ssize_t n_out
    double* scratch
    Py_ssize_t scratch_size
    Py_ssize_t margins_at
    Py_ssize_t spare_at
    Py_ssize_t poison_at


cdef void write_rows(const double* lines, Py_ssize_t pitch, Py_ssize_t n_lines, Py_ssize_t count,
                     double* out) noexcept nogil:
    """out[i, k] = lines[k, i], a square of LANES x LANES at a time where those fit."""
    cdef vec square[MAX_LANES]
    cdef Py_ssize_t group, block, first, i, k, n_groups = count // LANES if n_lines >= LANES else 0
    for block in range(pieces(n_lines, LANES) if n_groups else 0):
        first = min(block * LANES, n_lines - LANES)  # the last square overlaps its neighbour
        for group in range(n_groups):
            for k in range(LANES):
                square[k] = load(lines + (first + k) * pitch + group * LANES)
            transpose(square)
            for i in range(LANES):
                store(out + (group * LANES + i) * n_lines + first, square[i])
    for i in range(n_groups * LANES, count):
        for k in range(n_lines):
            out[i * n_lines + k] = lines[k * pitch + i]


cdef void predict_part(const void* task, Py_ssize_t part) noexcept nogil:
    cdef const Prediction* job = <const Prediction*>task
    cdef double* scratch = job.scratch + part * job.scratch_size
    cdef double* margins = scratch + job.margins_at
    cdef double* out
    cdef Py_ssize_t i, k, pitch = job.tiling.pitch, n_out = job.n_out
    memset(scratch, 0, job.scratch_size * sizeof(double))
    cdef Tile tile = first_tile(&job.tiling, scratch, part, job.n_parts)
    while next_tile(&job.tiling, &tile):
        compute_margins(&job.tiling.rows, &tile, &job.coef, margins)
        for k in range(job.coef.sparse.depth):
            for i in range(tile.length if job.offset else 0):
                margins[k * pitch + i] += job.offset
            scratch[job.poison_at] += poison_of(margins + k * pitch, tile.length, 1)
        if n_out > job.coef.sparse.depth:
            for i in range(tile.length):
                margins[pitch + i] = margins[i]
                margins[i] = -margins[i]
        apply_link(job.link, margins, scratch + job.spare_at, n_out, pitch, tile.length)
        out = job.out + (tile.span.first - job.tiling.first) * (1 if job.link == CHOOSE else n_out)
        if n_out == 1 or job.link == CHOOSE:
            memcpy(out, margins, tile.span.count * sizeof(double))
        else:
            write_rows(margins, pitch, n_out, tile.span.count, out)


def predict(Block block, Py_ssize_t start, Py_ssize_t stop, int threads, cnp.ndarray coef, Link link,
            cnp.ndarray out, double offset=0):
    """Write the linked margins of rows [start, stop) to `out`. Raises FloatingPointError as `sweep` does.

    `offset` is added to every margin. The sigmoid links take one margin and write two columns, one for each class.
    """
    cdef Prediction job
    cdef Py_ssize_t part, used = 0
    _alive = describe_coefficients(&block.rows, coef, &job.coef)
    job.n_out = job.coef.sparse.depth
    if block.rows.sparse.has_counts and job.n_out > 1:
        raise TypeError("Sparse integers can be multiplied by only one column.")
    if job.n_out == 1 and (link == SIGMOID or link == LOG_SIGMOID):
        job.n_out = 2
    job.tiling = plan_tiling(block, start, stop, 0 if job.coef.sparse.depth == 1 else 32, &used)
    job.offset, job.link, job.n_parts = offset, link, threads
    job.out = doubles(out, (stop - start) * (1 if link == CHOOSE else job.n_out))
    job.margins_at = reserve(&used, job.n_out * job.tiling.pitch)
    job.spare_at = reserve(&used, job.n_out * job.tiling.pitch)
    job.poison_at = reserve(&used, 1)
    cdef Scratch scratch = Scratch(used, threads)
    job.scratch, job.scratch_size = scratch.start, scratch.size
    run_parts(predict_part, &job, threads)
    for part in range(threads):
        if job.scratch[part * job.scratch_size + job.poison_at] != 0:
            raise FloatingPointError("A margin is not finite.")
