# A wide Gram that only has to precondition is multiplied in 16-bit integers, at twice the rate of float32.
#
# It is the exact Gram of rows that are off by about 1e-4 of each column's length. A slab of weighted rows is
# staged, then rounded column by column, and then multiplied. Threads that cannot each keep a Gram share the slabs.

cdef enum:
    INTEGERS_FROM = 24  # dense columns
    SHARED_FROM = 640  # beyond this a slab for each thread would crowd the last cache
    RUN = 4 * LANES  # rows whose integers fill a vector
    LARGEST_LENGTH = 32000  # of the part of a line that one lane sums, so that no product or sum can overflow

cdef struct Slab:
    Py_ssize_t n_lines
    Py_ssize_t height  # rows
    Py_ssize_t n_runs  # staged so far
    Py_ssize_t most_runs
    Py_ssize_t n_parts  # that share it
    float* staged  # (runs, lines, RUN)
    Py_ssize_t run_pitch
    int16_t* integers  # (lines, rows)
    Py_ssize_t pitch
    double* units
    double* gram
    Py_ssize_t gram_pitch


cdef inline Py_ssize_t runs_before(Py_ssize_t n_rows, Py_ssize_t part, Py_ssize_t n_parts) noexcept nogil:
    """Each part's last run is padded."""
    cdef Py_ssize_t earlier, count = 0
    for earlier in range(part):
        count += pieces(boundary(n_rows, earlier + 1, n_parts) - boundary(n_rows, earlier, n_parts), RUN)
    return count


cdef Py_ssize_t plan_slab(Slab* slab, Py_ssize_t n_lines, Py_ssize_t n_rows, Py_ssize_t n_parts) noexcept:
    """For a slab of these rows, or as many of them as it can take. Returns the doubles that it needs."""
    cdef Py_ssize_t padded = round_up(n_lines, LANES)
    cdef Py_ssize_t height = 2048 if n_lines > 1200 else 1024 if n_lines > 256 else 512
    slab.height = round_up(max(1, min(n_rows, height)), n_parts * RUN)
    slab.n_lines, slab.n_parts, slab.most_runs = n_lines, n_parts, slab.height // RUN + n_parts - 1
    # Odd numbers of cache lines spread the lines over the cache.
    slab.run_pitch, slab.pitch = (padded + 1) * RUN, (pieces(slab.most_runs * RUN, 32) | 1) * 32
    return round_up(padded, MAX_LANES) + slab.most_runs * slab.run_pitch // 2 + padded * slab.pitch // 4


cdef inline void place_slab(Slab* slab, double* memory, double* gram, Py_ssize_t gram_pitch) noexcept nogil:
    slab.integers, slab.gram, slab.gram_pitch = <int16_t*>memory, gram, gram_pitch
    slab.staged = <float*>(slab.integers + round_up(slab.n_lines, LANES) * slab.pitch)
    slab.units = <double*>(slab.staged + slab.most_runs * slab.run_pitch)


cdef void stage(Slab* slab, Tile* tile, const double* roots) noexcept nogil:
    """Append the tile's rows, times the roots of their weights."""
    cdef const double* columns = <const double*>tile.columns.start
    cdef float* out
    cdef Lookahead near = tile.ahead
    cdef Py_ssize_t run, j, v, at, pitch = tile.columns.pitch, n_lines = slab.n_lines
    for run in range(tile.length // RUN):
        if slab.n_runs == slab.most_runs:
            add_own_slab(slab)
        out = slab.staged + slab.n_runs * slab.run_pitch
        for j in range(n_lines):
            look_ahead(&near, 1)
            for v in range(RUN // LANES):
                at = run * RUN + v * LANES
                store(out + j * RUN + v * LANES, load(columns + j * pitch + at) * load(roots + at))
        memset(out + n_lines * RUN, 0, (slab.run_pitch - n_lines * RUN) * sizeof(float))
        slab.n_runs += 1
    tile.ahead = near


cdef inline void round_lines(const Slab* slab, Py_ssize_t first) noexcept nogil:
    """LANES of them. A value that is not finite makes its line's unit so."""
    cdef fvec squares[MAX_LANES]
    cdef float scales[MAX_LANES]
    cdef float largest, rounder = 12582912  # adding 1.5 * 2**23 leaves an integer in the low bits
    cdef const fvec* staged
    cdef Py_ssize_t run, i, j
    for j in range(LANES):
        squares[j] = as_singles(splat(0))
    for run in range(slab.n_runs):
        staged = <const fvec*>(slab.staged + run * slab.run_pitch + first * RUN)
        for j in range(LANES):
            prefetch(<const float*>(staged + 2 * j) + 4 * slab.run_pitch)
            prefetch(<const float*>(staged + 2 * j + 1) + 4 * slab.run_pitch)
            squares[j] += staged[2 * j] * staged[2 * j] + staged[2 * j + 1] * staged[2 * j + 1]
    for j in range(LANES):
        largest, scales[j] = 0, 0
        for i in range(2 * LANES):
            largest = max(largest, single_lane(squares[j], i))
            scales[j] += 0 * single_lane(squares[j], i)
        if largest > 1e-36:
            scales[j] += LARGEST_LENGTH / sqrt(largest)
        slab.units[first + j] = 1 / <double>scales[j] if scales[j] else 0
    for run in range(slab.n_runs):
        staged = <const fvec*>(slab.staged + run * slab.run_pitch + first * RUN)
        for j in range(LANES):
            (<wordvec*>(slab.integers + (first + j) * slab.pitch))[run] = (
                as_words(staged[2 * j] * scales[j] + rounder) & 0xFFFF
                | as_words(staged[2 * j + 1] * scales[j] + rounder) << 16)


cdef void round_part(const void* task, Py_ssize_t part) noexcept nogil:
    cdef const Slab* slab = <const Slab*>task
    cdef Py_ssize_t block, n_blocks = pieces(slab.n_lines, LANES)
    for block in range(n_blocks * part // slab.n_parts, n_blocks * (part + 1) // slab.n_parts):
        round_lines(slab, block * LANES)


cdef void multiply_part(const void* task, Py_ssize_t part) noexcept nogil:
    cdef const Slab* slab = <const Slab*>task
    cdef Lookahead idle = Lookahead(<const char*>slab, 0)
    add_gram(slab.integers, slab.units, slab.n_lines, slab.pitch, slab.n_runs * RUN, Band(part, slab.n_parts),
             slab.gram, slab.gram_pitch, &idle)


cdef void add_own_slab(Slab* slab) noexcept nogil:
    """Add the Gram of the rows that have been staged, and start again."""
    round_part(slab, 0)
    multiply_part(slab, 0)
    slab.n_runs = 0


cdef void add_shared_slab(Slab* slab, Py_ssize_t n_rows) noexcept:
    slab.n_runs = runs_before(n_rows, slab.n_parts, slab.n_parts)
    run_parts(round_part, slab, slab.n_parts)
    run_parts(multiply_part, slab, slab.n_parts)
