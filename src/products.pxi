# The two matrix products on a tile, blocked for registers. With them no thread ever calls a BLAS.

cdef enum:
    GROUP = 3  # lines that a register block takes at once: 3 x LANES sums, and their operands, fit
    DEPTH = 4  # vectors of rows that `combine` takes at once
    PANEL_LINES = 64  # that stay in the first-level cache while `combine` goes through many outputs
    PANEL_BYTES = 400_000  # of the lines that stay in the second-level cache during a wide Gram

ctypedef fused element:
    double
    float
    int16_t

cdef struct Lines:
    # Equally spaced lines of float64 or float32. Lengths are multiples of DEPTH vectors.
    void* start
    Py_ssize_t count
    Py_ssize_t pitch

cdef struct Corner:
    # Where a block of products is added, and what a unit is worth in each line of integers.
    double* values
    Py_ssize_t pitch
    const double* left_units
    const double* right_units

cdef struct Band:
    # Threads that share one Gram take its rows in turn, GROUP at a time.
    Py_ssize_t number
    Py_ssize_t count


cdef inline bint owns(Band band, Py_ssize_t row) noexcept nogil:
    return band.count == 1 or row // GROUP % band.count == band.number


cdef inline void combine_group(Lines columns, const double* coef, Py_ssize_t coef_step, double* out,
                               int n_out, Py_ssize_t length, bint adds, Lookahead* ahead) noexcept nogil:
    cdef vec sums[2 * GROUP * DEPTH]
    cdef vec factor
    cdef const double* column
    cdef Lookahead near = ahead[0]
    cdef Py_ssize_t chunk, j, k, v
    for chunk in range(length // (DEPTH * LANES)):
        for k in range(n_out):
            for v in range(DEPTH):
                sums[k * DEPTH + v] = load(out + k * columns.pitch + (chunk * DEPTH + v) * LANES) if adds else splat(0)
        column = <const double*>columns.start + chunk * DEPTH * LANES
        for j in range(columns.count):
            look_ahead(&near, pieces(n_out, 2))
            if n_out >= GROUP:
                prefetch(coef + j * coef_step + 2 * MAX_LANES)  # for the groups to come
            for k in range(n_out):
                factor = splat(coef[j * coef_step + k])
                for v in range(DEPTH):
                    sums[k * DEPTH + v] += factor * load(column + v * LANES)
            column += columns.pitch
        for k in range(n_out):
            for v in range(DEPTH):
                store(out + k * columns.pitch + (chunk * DEPTH + v) * LANES, sums[k * DEPTH + v])
    ahead[0] = near


cdef void combine_panel(Lines columns, const double* coef, double* out, Py_ssize_t n_out, Py_ssize_t length,
                        bint adds, Lookahead* ahead) noexcept nogil:
    cdef Py_ssize_t k = 0, count
    while k < n_out:
        count = min(n_out - k, 2 * GROUP if LANES == MAX_LANES else GROUP)  # with twice the registers
        if count == 1:
            combine_group(columns, coef + k, n_out, out + k * columns.pitch, 1, length, adds, ahead)
        elif count == 2:
            combine_group(columns, coef + k, n_out, out + k * columns.pitch, 2, length, adds, ahead)
        elif count == 3:
            combine_group(columns, coef + k, n_out, out + k * columns.pitch, 3, length, adds, ahead)
        elif count == 4:
            combine_group(columns, coef + k, n_out, out + k * columns.pitch, 4, length, adds, ahead)
        elif count == 5:
            combine_group(columns, coef + k, n_out, out + k * columns.pitch, 5, length, adds, ahead)
        else:
            combine_group(columns, coef + k, n_out, out + k * columns.pitch, 6, length, adds, ahead)
        k += count


cdef void combine(Lines columns, const double* coef, double* out, Py_ssize_t n_out, Py_ssize_t length,
                  Lookahead* ahead) noexcept nogil:
    """Line k of `out` becomes the sum over j of coef[j, k] times column j."""
    cdef Py_ssize_t panel, first, n_panels = 1 if n_out <= 2 * GROUP else max(1, pieces(columns.count, PANEL_LINES))
    cdef Py_ssize_t size = pieces(columns.count, n_panels)
    for panel in range(n_panels):
        first = panel * size
        combine_panel(Lines(<double*>columns.start + first * columns.pitch, min(size, columns.count - first),
                            columns.pitch), coef + first * n_out, out, n_out, length, panel > 0, ahead)


cdef inline void cross_block(const element* left, int n_left, Py_ssize_t left_pitch, const element* right,
                             Py_ssize_t pitch, Py_ssize_t length, Corner out, Lookahead* ahead) noexcept nogil:
    """out[k, j] += left[k] . right[j], for n_left lines by LANES lines."""
    cdef vec sums[GROUP * MAX_LANES]
    cdef fvec singles[GROUP * MAX_LANES]
    cdef ivec integers[GROUP * MAX_LANES]
    cdef vec operand, products
    cdef Lookahead near = ahead[0]
    cdef Py_ssize_t i, j, k
    for k in range(n_left):
        prefetch(out.values + k * out.pitch)
        for j in range(LANES):
            sums[k * LANES + j], singles[k * LANES + j] = splat(0), as_singles(splat(0))
            integers[k * LANES + j] = as_integers(splat(0))
    for i in range(length // <Py_ssize_t>(sizeof(vec) // sizeof(element))):
        if element is not int16_t:
            look_ahead(&near, 1)
        for j in range(LANES):
            operand = load_once(<vec*>(right + j * pitch) + i)
            for k in range(n_left):
                if element is double:
                    sums[k * LANES + j] += (<vec*>(left + k * left_pitch))[i] * operand
                elif element is float:
                    singles[k * LANES + j] += (<fvec*>(left + k * left_pitch))[i] * as_singles(operand)
                else:
                    integers[k * LANES + j] = plus_pair_products(integers[k * LANES + j],
                                                                 (<vec*>(left + k * left_pitch))[i], operand)
    for k in range(n_left):
        for j in range(LANES):
            if element is float:
                sums[k * LANES + j] = from_singles(singles[k * LANES + j])
            elif element is int16_t:
                sums[k * LANES + j] = from_singles(integers_to_singles(integers[k * LANES + j]))
        products = totals(&sums[k * LANES], element is not double)
        if element is int16_t:
            products *= out.left_units[k] * load(out.right_units)
        add_to(out.values + k * out.pitch, products)
    ahead[0] = near


cdef inline void cross_group(const element* left, Py_ssize_t n_left, const element* right, Py_ssize_t pitch,
                             Py_ssize_t length, Corner out, Lookahead* ahead) noexcept nogil:
    if n_left == 1:
        cross_block(left, 1, pitch, right, pitch, length, out, ahead)
    elif n_left == 2:
        cross_block(left, 2, pitch, right, pitch, length, out, ahead)
    else:
        cross_block(left, GROUP, pitch, right, pitch, length, out, ahead)


cdef void cross(const double* left, Py_ssize_t n_left, Lines columns, Py_ssize_t length, double* out,
                Lookahead* ahead) noexcept nogil:
    """out[k, j] += left[k] . column j. The columns, and the rows of `out`, are padded to whole vectors."""
    cdef Py_ssize_t block, group, k, pitch = columns.pitch, out_pitch = round_up(columns.count, LANES)
    for block in range(out_pitch // LANES):
        for group in range(pieces(n_left, GROUP)):
            k = group * GROUP
            cross_group(left + k * pitch, n_left - k, <const double*>columns.start + block * LANES * pitch,
                        pitch, length, Corner(out + k * out_pitch + block * LANES, out_pitch, NULL, NULL), ahead)


cdef void add_gram(const element* lines, const double* units, Py_ssize_t count, Py_ssize_t pitch, Py_ssize_t length,
                   Band band, double* out, Py_ssize_t out_pitch, Lookahead* ahead) noexcept nogil:
    """Add the lines' products with one another to the lower triangle of `out`, and a little above it."""
    cdef Py_ssize_t turn = GROUP * band.count  # lines, of which this band owns one group
    cdef Py_ssize_t size = turn * pieces(PANEL_BYTES, GROUP * pitch * sizeof(element))
    cdef Py_ssize_t panel, end, block, j, k
    cdef Corner corner
    for panel in range(pieces(count, size)):
        end = min((panel + 1) * size, count)
        for block in range(pieces(end, LANES)):
            j = block * LANES
            k = max(panel * size, j) // turn * turn + band.number * GROUP
            while k < end:
                if k + GROUP > j:
                    corner = Corner(out + k * out_pitch + j, out_pitch, NULL, NULL)
                    if element is int16_t:
                        corner.left_units, corner.right_units = units + k, units + j
                    cross_group(lines + k * pitch, end - k, lines + j * pitch, pitch, length, corner, ahead)
                k += turn
