# Polynomial terms of a tile's columns. Term = ((first - a) * second - b * third) * c, where the operands are
# earlier lines: number 0 is the constant, the terms follow, and the stored columns come last.

cdef struct Expansion:
    Py_ssize_t n_terms  # zero when the columns are used as stored
    const Py_ssize_t* operands
    const double* constants


cdef Expansion describe_expansion(expansion, Py_ssize_t n_stored) except *:
    if expansion is None:
        return Expansion(0, NULL, NULL)
    cdef cnp.ndarray operands = expansion[0]
    cdef Py_ssize_t n_terms = operands.shape[0]
    if not (operands.dtype == np.intp and operands.size == 3 * n_terms and cnp.PyArray_ISCARRAY_RO(operands)
            and 0 <= operands.min() <= operands.max() <= n_terms + n_stored):
        raise ValueError("Expected three line numbers for each term.")
    return Expansion(n_terms, <Py_ssize_t*>cnp.PyArray_DATA(operands), doubles(expansion[1], 3 * n_terms))


cdef void expand(const Expansion* expansion, double* terms, const double* inputs, Py_ssize_t pitch,
                 Py_ssize_t length) noexcept nogil:
    """`inputs` is a line of ones followed by the stored columns."""
    cdef const double* lines[3]
    cdef double a, b, c
    cdef Py_ssize_t term, i, number, at
    for term in range(expansion.n_terms):
        for i in range(3):
            number = expansion.operands[3 * term + i]
            if 0 < number <= expansion.n_terms:
                lines[i] = terms + (number - 1) * pitch
            else:
                lines[i] = inputs + max(0, number - expansion.n_terms) * pitch
        a, b, c = expansion.constants[3 * term], expansion.constants[3 * term + 1], expansion.constants[3 * term + 2]
        for i in range(length // LANES):
            at = i * LANES
            store(terms + term * pitch + at,
                  ((load(lines[0] + at) - a) * load(lines[1] + at) - b * load(lines[2] + at)) * c)
