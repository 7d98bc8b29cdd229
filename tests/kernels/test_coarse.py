"""Products with the 8-bit and 16-bit copies of dense rows."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from linfast._kernels import kernels
from linfast._rows import ArrayRows
from tests.helpers import LAYOUTS, table

pytestmark = pytest.mark.usefixtures("build")


@pytest.mark.parametrize(("bits", "error"), [(8, 0.03), (16, 1.5e-4)])
@pytest.mark.parametrize("layout", ["C", "F", "C32", "F32"])
@pytest.mark.parametrize(("n_rows", "n_columns", "threads"), [(200, 3, 1), (391, 37, 2), (1031, 130, 5)])
@pytest.mark.parametrize("is_view", [False, True])
def test_products_match_numpy(rng, bits, error, layout, n_rows, n_columns, threads, is_view):
    X, weights = table(rng, n_rows, n_columns) * 2.0 ** rng.integers(-60, 60, n_columns), rng.exponential(size=n_rows)
    rows = ArrayRows(LAYOUTS[layout](X), None, weights, intercept=not is_view)
    picks = rng.permutation(n_rows)[: -n_rows // 4] if is_view else np.arange(n_rows)
    copy = kernels.CoarseRows((rows.subset(picks) if is_view else rows).block, bits, threads)
    design, weights = (X if is_view else np.c_[np.ones(n_rows), X] - rows.shift)[picks], weights[picks]
    lengths = np.linalg.norm(design, axis=0)
    coef = rng.normal(size=len(lengths)) / lengths

    def assert_near(found, expected):
        assert np.linalg.norm(found - expected) < error * np.linalg.norm(expected)

    assert_allclose(copy.squares, weights @ design**2, rtol=1e-12)
    assert_near(copy.margins(coef), design @ coef)
    assert_near(copy.column_sums(weights) / lengths, weights @ design / lengths)
    assert_near(copy.gram_times(coef, weights) / lengths, design.T @ (weights * (design @ coef)) / lengths)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_the_squares_show_what_is_not_finite(rng, value):
    X = table(rng, 300, 9)
    X[299, 4] = value
    squares = kernels.CoarseRows(ArrayRows(X, intercept=False).block, 8, 2).squares
    assert np.flatnonzero(~np.isfinite(squares)).tolist() == [4]


def test_wrong_arguments_are_refused(rng):
    X = table(rng, 300, 9)
    for values, bits, threads in [(X, 4, 1), (X, 8, 0), (X[:5], 8, 1), (sp.csr_array(X), 8, 1)]:
        with pytest.raises(ValueError, match="8 or 16 bits"):
            kernels.CoarseRows(ArrayRows(values, intercept=False).block, bits, threads)
    copy = kernels.CoarseRows(ArrayRows(X, intercept=False).block, 8, 1)
    for coef, weights in [(np.ones(8), np.ones(300)), (np.ones(9), np.ones(299))]:
        with pytest.raises(ValueError, match="Expected"):
            copy.gram_times(coef, weights)
