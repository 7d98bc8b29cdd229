# Arithmetic on (width, outputs) arrays, with a number for each output or for each row. NumPy is slow along such short
# rows, and on wide sparse data this work would rival the passes.
#
# A band of rows at a time is treated as one flat line, with those numbers repeated to match.

cdef enum:
    BAND_VALUES = 256

cdef enum Arithmetic:
    DOTS
    BLEND
    PULL
    CENTRE


cdef inline const double* band_of(const double* values, bint is_shared, Py_ssize_t first, Py_ssize_t n_rows,
                                  Py_ssize_t depth, double* spare) noexcept nogil:
    """Values that the outputs share are repeated into `spare`."""
    cdef Py_ssize_t i, v
    if not is_shared:
        return values + first * depth
    for i in range(n_rows):
        store(spare + i * depth, splat(values[first + i]))
        for v in range(1, pieces(depth, LANES)):
            store(spare + i * depth + v * LANES, splat(values[first + i]))
    return spare


cdef inline cnp.ndarray compute_columns(Arithmetic arithmetic, cnp.ndarray result, cnp.ndarray full, second, third,
                                        factors, own):
    """`second` and `third` may have one column for all outputs. `factors` and `own` have a number for each."""
    if full.ndim != 2 or not full.size:
        raise ValueError("Expected a column of coefficients for each output.")
    cdef Py_ssize_t i, k, band, first, count, width = full.shape[0], depth = full.shape[1]
    cdef Py_ssize_t height = min(width, pieces(BAND_VALUES, depth)), size = height * depth
    full, second, third = readable(full), readable(second), readable(third)
    factors, own = readable(factors), readable(own)
    cdef bint shares_second = depth > 1 and second is not None and cnp.PyArray_SIZE(second) == width
    cdef bint shares_third = depth > 1 and third is not None and cnp.PyArray_SIZE(third) == width
    cdef const double* seconds = doubles(second, width * (1 if shares_second else depth))
    cdef const double* thirds = doubles(third, width * (1 if shares_third else depth))
    cdef const double* given[2]
    given[0], given[1] = doubles(factors, depth), doubles(own, depth)
    cdef double* results = doubles(result, width * depth)
    cdef Scratch scratch = Scratch(size + MAX_LANES, 5)
    cdef double* sums = scratch.start
    cdef double* f = sums + scratch.size
    cdef double* g = f + scratch.size
    cdef double* out
    cdef const double* a
    cdef const double* b
    cdef const double* c
    cdef cnp.ndarray totals_by_output = zeros(depth)
    with nogil:
        for i in range(size):
            sums[i] = 0
            f[i] = f[i - depth] if i >= depth else given[0][i] if given[0] else 0
            g[i] = g[i - depth] if i >= depth else given[1][i] if given[1] else 0
        for band in range(pieces(width, height)):
            first, count = band * height, min(height, width - band * height)
            a, out = <double*>cnp.PyArray_DATA(full) + first * depth, results + first * depth
            b = band_of(seconds, shares_second, first, count, depth, g + scratch.size)
            c = band_of(thirds, shares_third, first, count, depth, g + 2 * scratch.size)
            for i in range(count * depth):
                if arithmetic == DOTS:
                    sums[i] += a[i] * b[i]
                elif arithmetic == BLEND:
                    out[i] = g[i] * out[i] + f[i] * a[i]
                elif arithmetic == PULL:
                    out[i], sums[i] = out[i] + b[i] * a[i], sums[i] + b[i] * a[i] * a[i]
                else:
                    out[i] = (a[i] - f[i] * b[i]) * c[i]
            for i in range(count * depth if arithmetic == CENTRE else 0):
                sums[i] += b[i] * out[i]
        for i in range(height):
            for k in range(depth):
                (<double*>cnp.PyArray_DATA(totals_by_output))[k] += sums[i * depth + k]
    return totals_by_output


def column_dots(cnp.ndarray first not None, cnp.ndarray second not None):
    return compute_columns(DOTS, None, first, second, None, None, None)


def blend_columns(cnp.ndarray target not None, cnp.ndarray own not None, cnp.ndarray source not None,
                  cnp.ndarray factors not None):
    """target = own * target + factors * source, in place."""
    compute_columns(BLEND, target, source, None, None, factors, own)


def add_pull(cnp.ndarray gradient not None, cnp.ndarray diagonal not None, cnp.ndarray coef not None):
    """gradient += diagonal * coef, in place. Returns each output's sum of diagonal * coef**2."""
    return compute_columns(PULL, gradient, coef, diagonal, None, None, None)


def solve_centred(cnp.ndarray gradient not None, cnp.ndarray means not None, cnp.ndarray inverse not None):
    """The step under a diagonal's `inverse` for columns less their `means`, with the intercept first."""
    cdef cnp.ndarray step = np.empty_like(gradient, np.float64, "C")
    offsets = compute_columns(CENTRE, step, gradient, means, inverse, gradient[0], None)
    step[0] -= offsets
    return step
