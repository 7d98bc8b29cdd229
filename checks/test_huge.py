"""Arrays of more than 2³¹ elements. Needs 11 GB of memory."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import linfast

N_ROWS, N_COLUMNS, PERIOD = 34_000_000, 64, 1000


@pytest.mark.parametrize("order", ["C", "F"])
def test_every_element_is_reached(order):
    rng, last = np.random.default_rng(0), slice(-100 * PERIOD, None)
    pattern, coef = rng.integers(-8, 9, (PERIOD, N_COLUMNS)).astype("f4"), rng.integers(-3, 4, N_COLUMNS).astype(float)
    pattern[:, -1] = 0
    X = np.empty((N_ROWS, N_COLUMNS), "f4", order)
    for start in range(0, N_ROWS, 100 * PERIOD):
        X[start : start + 100 * PERIOD] = np.tile(pattern, (100, 1))
    assert X.size > 2**31
    # Only elements beyond the 2³¹st, in either order, can explain the last rows.
    X[last, -1], coef[-1] = 1, 5
    y = np.tile(pattern @ coef, N_ROWS // PERIOD)
    y[last] += 5

    model = linfast.LinearRegression().fit(X, y)
    assert_allclose(model.coef_, coef, atol=1e-8)
    assert_allclose(model.predict(X)[last], y[last], atol=1e-7)
    if order == "C":
        assert_allclose(linfast.SGDRegressor(alpha=0, max_iter=2, tol=None).fit(X, y).coef_, coef, atol=1e-2)
    labels = rng.random(N_ROWS, "f4") < 0.5
    labels[last] = rng.random(100 * PERIOD) < 0.9
    assert linfast.LogisticRegression().fit(X, labels).coef_[0, -1] == pytest.approx(np.log(9), abs=0.05)
