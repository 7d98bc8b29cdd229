# The two matrix products on a tile, blocked for registers. With them no thread ever calls a BLAS.

cdef enum:
    GROUP = 3  # lines that a register block takes at once: 3 x LANES sums, and their operands, fit
    DEPTH = 4  # vectors of rows that `combine` takes at once
    PANEL = 192  # lines that stay in the second-level cache during a wide Gram

cdef struct Lines:
    # Equally spaced lines of float64 or float32. Lengths are multiples of DEPTH vectors.
    void* start
    Py_ssize_t count
    Py_ssize_t pitch

cdef struct Band:
    # Threads that share one Gram take its rows in turn, GROUP at a time.
    Py_ssize_t number
    Py_ssize_t count


cdef inline bint owns(Band band, Py_ssize_t row) noexcept nogil:
    return band.count == 1 or row // GROUP % band.count == band.number


cdef inline void combine_group(Lines columns, const double* coef, Py_ssize_t coef_step, double* out,
                               int n_out, Py_ssize_t length, Lookahead* ahead) noexcept nogil:
    cdef vec sums[GROUP * DEPTH]
    cdef vec factor
    cdef const double* column
    cdef Lookahead near = ahead[0]
    cdef Py_ssize_t chunk, j, k, v
    for chunk in range(length // (DEPTH * LANES)):
        for k in range(n_out * DEPTH):
            sums[k] = splat(0)
        column = <const double*>columns.start + chunk * DEPTH * LANES
        for j in range(columns.count):
            look_ahead(&near, 1)
            for k in range(n_out):
                factor = splat(coef[j * coef_step + k])
                for v in range(DEPTH):
                    sums[k * DEPTH + v] += factor * load(column + v * LANES)
            column += columns.pitch
        for k in range(n_out):
            for v in range(DEPTH):
                store(out + k * columns.pitch + (chunk * DEPTH + v) * LANES, sums[k * DEPTH + v])
    ahead[0] = near


cdef void combine(Lines columns, const double* coef, double* out, Py_ssize_t n_out, Py_ssize_t length,
                  Lookahead* ahead) noexcept nogil:
    """Line k of `out` becomes the sum over j of coef[j, k] times column j."""
    cdef Py_ssize_t group, k
    for group in range(pieces(n_out, GROUP)):
        k = group * GROUP
        if n_out - k == 1:
            combine_group(columns, coef + k, n_out, out + k * columns.pitch, 1, length, ahead)
        elif n_out - k == 2:
            combine_group(columns, coef + k, n_out, out + k * columns.pitch, 2, length, ahead)
        else:
            combine_group(columns, coef + k, n_out, out + k * columns.pitch, GROUP, length, ahead)


cdef inline void cross_block(const real* left, int n_left, const real* right, Py_ssize_t pitch,
                             Py_ssize_t length, double* out, Py_ssize_t out_pitch,
                             Lookahead* ahead) noexcept nogil:
    """out[k, j] += left[k] . right[j], for n_left lines by LANES lines."""
    cdef vec sums[GROUP * MAX_LANES]
    cdef fvec singles[GROUP * MAX_LANES]
    cdef vec operand
    cdef Lookahead near = ahead[0]
    cdef Py_ssize_t i, j, k
    for k in range(n_left):
        prefetch(out + k * out_pitch)
        for j in range(LANES):
            sums[k * LANES + j], singles[k * LANES + j] = splat(0), as_singles(splat(0))
    for i in range(length // (LANES if real is double else 2 * LANES)):
        look_ahead(&near, 1)
        for j in range(LANES):
            operand = load_once(<vec*>(right + j * pitch) + i)
            for k in range(n_left):
                if real is double:
                    sums[k * LANES + j] += (<vec*>(left + k * pitch))[i] * operand
                else:
                    singles[k * LANES + j] += (<fvec*>(left + k * pitch))[i] * as_singles(operand)
    for k in range(n_left):
        if real is float:
            for j in range(LANES):
                sums[k * LANES + j] = from_singles(singles[k * LANES + j])
        add_to(out + k * out_pitch, totals(&sums[k * LANES], real is float))
    ahead[0] = near


cdef void cross_group(const real* left, Py_ssize_t n_left, const real* right, Py_ssize_t pitch,
                      Py_ssize_t length, double* out, Py_ssize_t out_pitch, Lookahead* ahead) noexcept nogil:
    if n_left == 1:
        cross_block(left, 1, right, pitch, length, out, out_pitch, ahead)
    elif n_left == 2:
        cross_block(left, 2, right, pitch, length, out, out_pitch, ahead)
    else:
        cross_block(left, GROUP, right, pitch, length, out, out_pitch, ahead)


cdef void cross(const double* left, Py_ssize_t n_left, Lines columns, Py_ssize_t length, double* out,
                Lookahead* ahead) noexcept nogil:
    """out[k, j] += left[k] . column j. The columns, and the rows of `out`, are padded to whole vectors."""
    cdef Py_ssize_t block, group, k, pitch = columns.pitch, out_pitch = round_up(columns.count, LANES)
    for block in range(out_pitch // LANES):
        for group in range(pieces(n_left, GROUP)):
            k = group * GROUP
            cross_group(left + k * pitch, n_left - k, <const double*>columns.start + block * LANES * pitch,
                        pitch, length, out + k * out_pitch + block * LANES, out_pitch, ahead)


cdef void add_gram(const real* lines, Py_ssize_t count, Py_ssize_t pitch, Py_ssize_t length, Band band,
                   double* out, Py_ssize_t out_pitch, Lookahead* ahead) noexcept nogil:
    """Add the lines' products with one another to the lower triangle of `out`, and a little above it."""
    cdef Py_ssize_t panel, end, block, group, j, k
    for panel in range(pieces(count, PANEL)):
        end = min((panel + 1) * PANEL, count)
        for block in range(pieces(end, LANES)):
            j = block * LANES
            for group in range(max(panel * PANEL, j) // GROUP, pieces(end, GROUP)):
                k = group * GROUP
                if owns(band, k):
                    cross_group(lines + k * pitch, end - k, lines + j * pitch, pitch, length,
                                out + k * out_pitch + j, out_pitch, ahead)
