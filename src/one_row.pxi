# Scoring one row straight from a model's attributes, in well under a microsecond.

cpdef enum Answer:
    VALUES
    LABELS
    PROBABILITIES
    LOG_PROBABILITIES

cdef enum:
    MOST_OUTPUTS = 128


cdef inline bint is_plain(object array, int dtype) noexcept:
    return (cnp.PyArray_CheckExact(array) and cnp.PyArray_TYPE(<cnp.ndarray>array) == dtype
            and cnp.PyArray_ISCARRAY_RO(<cnp.ndarray>array))


cdef inline double row_dot(const real* row, const double* coef, Py_ssize_t count) noexcept nogil:
    cdef vec summed = splat(0)
    cdef Py_ssize_t i
    for i in range(pieces(count, LANES)):
        summed += load_some(row + i * LANES, count - i * LANES, 0) * load_some(coef + i * LANES, count - i * LANES, 0)
    return total(summed)


def answer_row(dict model, X, int answer, bint is_encoded):
    """The answer for X if it is one finite row that plainly fits the model; else None, for the general path.

    Unless the row `is_encoded` by the model's schema, a model with named columns leaves it to that path too.
    """
    cdef double margins[MOST_OUTPUTS]
    cdef bint single = is_plain(X, cnp.NPY_FLOAT)
    if not ((single or is_plain(X, cnp.NPY_DOUBLE)) and (<cnp.ndarray>X).ndim == 2 and (<cnp.ndarray>X).shape[0] == 1):
        return None
    slopes, intercept, classes = model.get("coef_"), model.get("intercept_"), model.get("classes_")
    if not is_plain(slopes, cnp.NPY_DOUBLE) or "_basis" in model or not (is_encoded or model.get("_schema") is None):
        return None
    cdef cnp.ndarray coef = slopes, result
    cdef const void* row = cnp.PyArray_DATA(X)
    cdef Py_ssize_t k, best = 0, count = (<cnp.ndarray>X).shape[1], n_outputs = coef.shape[0] if coef.ndim == 2 else 1
    cdef bint is_shared = isinstance(intercept, float)
    if not (0 < coef.ndim <= 2 and coef.shape[coef.ndim - 1] == count and 0 < n_outputs <= MOST_OUTPUTS
            and (is_shared or is_plain(intercept, cnp.NPY_DOUBLE) and cnp.PyArray_SIZE(intercept) == n_outputs)):
        return None
    for k in range(n_outputs):
        margins[k] = <double>intercept if is_shared else data_of(intercept)[k]
        if single:
            margins[k] += row_dot(<const float*>row, data_of(coef) + k * count, count)
        else:
            margins[k] += row_dot(<const double*>row, data_of(coef) + k * count, count)
        if 0 * margins[k] != 0:
            return None
        best = k if margins[k] > margins[best] else best
    if answer == LABELS:
        best = best if n_outputs > 1 else margins[0] > 0
        return cnp.PyArray_Copy(classes[best:best + 1]) if cnp.PyArray_CheckExact(classes) else None
    if answer == VALUES:
        result = zeros(1) if coef.ndim == 1 or (n_outputs == 1 and classes is not None) else zeros(1, n_outputs)
        memcpy(data_of(result), margins, n_outputs * sizeof(double))
    elif n_outputs == 1:
        result, margins[0], margins[1] = zeros(1, 2), -margins[0], margins[0]
        store_some(data_of(result), 2,
                   pointwise_link(SIGMOID if answer == PROBABILITIES else LOG_SIGMOID, load_some(&margins[0], 2, 0)))
    else:
        result = zeros(1, n_outputs)
        normalise_row(NORMALISE if answer == PROBABILITIES else LOG_NORMALISE, &margins[0], data_of(result), n_outputs)
    return result
