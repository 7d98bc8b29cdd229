"""The one factorisation in every solver's inner loop, without the overhead of a dozen NumPy calls."""

cimport numpy as cnp
from libc.math cimport INFINITY, sqrt

# The Python wrappers, since the signatures in cython_lapack differ between SciPy's versions.
from scipy.linalg.lapack import dpotrf, dtrtri

cnp.import_array()


cdef enum:
    FEW = 40  # columns; up to here, calling LAPACK costs more than its work


cdef bint invert_factor(double* matrix, Py_ssize_t size) noexcept nogil:
    """Replace an upper triangle by the inverse of its Cholesky factor; false if it has none."""
    cdef Py_ssize_t i, j, k
    cdef double factor
    cdef double* row
    cdef double sums[FEW]
    for i in range(size):
        row = matrix + i * size
        for k in range(i):
            factor = matrix[k * size + i]
            for j in range(i, size):
                row[j] -= factor * matrix[k * size + j]
        if not row[i] > 0:
            return False
        factor = 1 / sqrt(row[i])
        for j in range(i, size):
            row[j] *= factor
    for i in reversed(range(size)):
        row = matrix + i * size
        for j in range(i, size):
            sums[j] = j == i
        for k in range(i + 1, size):
            for j in range(k, size):
                sums[j] -= row[k] * matrix[k * size + j]
        factor = 1 / row[i]
        for j in range(i, size):
            row[j] = factor * sums[j]
    return True


def inverse_root(const double[:, :] gram, const double[:] added_diagonal):
    """The upper triangle B with B B' = inv(gram + diag(added_diagonal)), and the largest variance inflation.

    The matrix is scaled to a unit diagonal first. The inflation is infinite if it is not positive definite.
    """
    cdef Py_ssize_t size = gram.shape[0]
    if gram.shape[1] != size or added_diagonal.shape[0] != size or size == 0:
        raise ValueError("Expected a square matrix and a diagonal of its size.")
    cdef cnp.npy_intp[2] shape = [size, size]
    cdef cnp.ndarray result = cnp.PyArray_ZEROS(2, shape, cnp.NPY_DOUBLE, 0)
    cdef cnp.ndarray scales = cnp.PyArray_ZEROS(1, shape, cnp.NPY_DOUBLE, 0)
    cdef double* root = <double*>cnp.PyArray_DATA(result)
    cdef double* scale = <double*>cnp.PyArray_DATA(scales)
    cdef double squares, inflation = 0
    cdef Py_ssize_t i, j
    for i in range(size):
        if not gram[i, i] + added_diagonal[i] > 0:
            return result, INFINITY
        scale[i] = 1 / sqrt(gram[i, i] + added_diagonal[i])
    with nogil:
        for i in range(size):
            root[i * size + i] = 1
            for j in range(i + 1, size):
                root[i * size + j] = gram[i, j] * scale[i] * scale[j]
    if size <= FEW:
        if not invert_factor(root, size):
            return result, INFINITY
    # LAPACK reads columns, so its lower triangle is our upper one. Both calls work in place.
    elif dpotrf(result.T, lower=1, clean=0, overwrite_a=1)[1] or dtrtri(result.T, lower=1, overwrite_c=1)[1]:
        return result, INFINITY
    with nogil:
        for i in range(size):
            squares = 0
            for j in range(i, size):
                squares += root[i * size + j] * root[i * size + j]
                root[i * size + j] *= scale[i]
            if not squares <= inflation:
                inflation = squares if squares == squares else INFINITY
    return result, inflation
