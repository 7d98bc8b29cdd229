# CSR rows, read in place. Indices need not be sorted, and only sums of squares need them distinct.

ctypedef fused index:
    int32_t
    int64_t

cdef struct Sparse:
    const void* values  # NULL when absent
    const void* columns
    const void* starts
    Py_ssize_t n_columns
    Py_ssize_t n_values
    bint single
    bint long_indices
    bint has_counts  # its values are int64, which only a GATHER of depth 1 can read
    Py_ssize_t n_picks  # in the list that spans are part of, so that rows beyond a span can be prefetched

cdef enum Operation:
    GATHER  # lines += X table
    GATHER_SQUARES  # lines += (X * X) table, for a table of depth 1
    SCATTER  # table += X' lines
    SCATTER_SQUARES  # table += (X * X)' lines; for dense rows only
    SCATTER_MOMENTS  # SCATTER to the first half of each of the table's rows, and SCATTER_SQUARES to the second

cdef struct Table:
    # A row of `depth` numbers for each sparse column; `step` is that, or twice that for SCATTER_MOMENTS.
    double* values
    Py_ssize_t depth
    Py_ssize_t step
    const double* scales  # what SCATTER multiplies each column by, or NULL


cdef inline Py_ssize_t index_at(const Sparse* sparse, const void* indices, Py_ssize_t i) noexcept nogil:
    return (<const int64_t*>indices)[i] if sparse.long_indices else (<const int32_t*>indices)[i]


cdef inline double value_at(const Sparse* sparse, Py_ssize_t i) noexcept nogil:
    return (<const float*>sparse.values)[i] if sparse.single else (<const double*>sparse.values)[i]


cdef Sparse describe_sparse(matrix) except *:
    """The arrays of a CSR matrix whose indices the caller has checked."""
    if matrix is None:
        return Sparse(NULL, NULL, NULL, 0, 0, False, False, False, 0)
    cdef cnp.ndarray values = matrix.data, columns = matrix.indices, starts = matrix.indptr
    if not (cnp.PyArray_TYPE(values) in (cnp.NPY_FLOAT, cnp.NPY_DOUBLE, cnp.NPY_INT64)
            and columns.dtype == starts.dtype
            and columns.dtype in (np.int32, np.int64) and cnp.PyArray_ISCARRAY_RO(values)
            and cnp.PyArray_ISCARRAY_RO(columns) and cnp.PyArray_ISCARRAY_RO(starts)):
        raise ValueError("Expected contiguous CSR arrays: float or int64 values, and indices of one integer type.")
    return Sparse(cnp.PyArray_DATA(values), cnp.PyArray_DATA(columns), cnp.PyArray_DATA(starts),
                  matrix.shape[1], columns.size, cnp.PyArray_ITEMSIZE(values) == 4, cnp.PyArray_ITEMSIZE(columns) == 8,
                  cnp.PyArray_ISINTEGER(values), 0)
