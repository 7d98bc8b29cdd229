"""The search for cells that are stored more than once."""

import numpy as np
import pytest
import scipy.sparse as sp

from linfast._kernels import kernels


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("row", [0, 65_534, 65_535, 139_999])
@pytest.mark.parametrize("index", [np.int32, np.int64])
def test_only_a_repeat_within_a_row_is_found(threads, row, index):
    """The stamps come round after 65,535 rows, and so do the columns here."""
    columns = np.c_[np.arange(140_000) % 65_535 + 2, np.ones(140_000), np.zeros(140_000)]
    X = sp.csr_array((np.ones(columns.size), columns.ravel().astype(int), np.arange(0, columns.size + 1, 3)))
    X.indices, X.indptr = X.indices.astype(index), X.indptr.astype(index)
    assert not kernels.may_repeat_columns(X, threads)
    X.indices[3 * row + 2] = X.indices[3 * row]
    assert kernels.may_repeat_columns(X, threads)
