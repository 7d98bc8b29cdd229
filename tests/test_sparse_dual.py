"""Wide sparse rows with little or no penalty, whose columns are as uneven as words."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning

from linfast import Ridge, reference

pytestmark = pytest.mark.filterwarnings("error")
FEW_STEPS = 90  # steps on the coefficients take several times as many


def words(rng, n_rows=200, n_columns=1500, per_row=40):
    X = np.zeros((n_rows, n_columns))
    columns = (n_columns ** rng.uniform(size=(n_rows, per_row))).astype(int)
    np.put_along_axis(X, columns, rng.uniform(0.1, 1, columns.shape), axis=1)
    return X


def assert_optimal(X, y, alpha, weights=None, intercept=True, gamma=None):
    model = Ridge(alpha, solver="cg", tol=1e-8, fit_intercept=intercept, tikhonov=gamma)
    model.fit(sp.csr_array(X), y, weights)
    coef, offset = reference.ridge(X.astype(float), y, alpha, weights, intercept, gamma)
    assert_allclose(model.coef_, coef, atol=1e-7 * abs(coef).max())
    assert_allclose(model.intercept_, offset, atol=1e-6)
    return model.convergence_.n_iter


@pytest.mark.parametrize("alpha", [0, 1e-3])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_few_steps_reach_the_shortest_solution(rng, alpha, intercept, dtype):
    X, y = words(rng).astype(dtype), 5 + rng.normal(size=200)
    assert assert_optimal(X, y, alpha, intercept=intercept) < FEW_STEPS


@pytest.mark.parametrize("alpha", [0, 1e-3])
def test_weights_repeats_and_several_targets(rng, alpha):
    X, y = words(rng), np.c_[rng.normal(size=(200, 2)) * [1, 1e-3], np.full(200, 3.0)]
    X[1], X[2:5] = X[0], 0
    assert assert_optimal(X, y, alpha, rng.integers(0, 4, 200)) < FEW_STEPS


def test_a_penalty_for_each_column(rng):
    assert assert_optimal(words(rng), rng.normal(size=200), 1e-3, gamma=rng.uniform(0.5, 2, 1500)) < FEW_STEPS


@pytest.mark.parametrize("alpha", [0, 1e-3])
def test_rows_that_depend_on_one_another(rng, alpha):
    X = words(rng)
    X[0] = X[1] + X[2]
    assert_optimal(X, rng.normal(size=200), alpha)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(("x_unit", "y_unit"), [(1e120, 1), (1e-120, 1), (1, 1e-120), (1e-60, 1e60)])
def test_far_units(rng, x_unit, y_unit, intercept):
    X, y = words(rng), rng.normal(size=200)
    model = Ridge(1e-3 * x_unit**2, solver="cg", tol=1e-8, fit_intercept=intercept)
    model.fit(sp.csr_array(X * x_unit), y * y_unit)
    assert_allclose(model.coef_ * x_unit / y_unit, reference.ridge(X, y, 1e-3, None, intercept)[0], atol=1e-6)


def test_too_few_steps_warn(rng):
    with pytest.warns(ConvergenceWarning):
        Ridge(1e-3, solver="cg", max_iter=3).fit(sp.csr_array(words(rng)), rng.normal(size=200))


@pytest.mark.parametrize("alpha", [0, 1e-3])
@pytest.mark.parametrize("are_dependent", [False, True])
def test_a_start_and_an_end_in_milliseconds(rng, alpha, are_dependent):
    X, times = words(rng), np.c_[rng.integers(0, 3e10, 200), rng.integers(0, 1000, 200)]
    if are_dependent:
        X[0], times[0] = X[1] + X[2] - X[3], times[1] + times[2] - times[3]
    y = rng.normal(size=200) + times[:, 1] / 100
    model = Ridge(alpha, solver="cg", tol=1e-8).fit(sp.csr_array(np.c_[1.7e12 + times.cumsum(axis=1), X]), y)
    # Their sum and difference are a rotation. The sum is so large that its penalty hardly matters, in any units.
    turned = np.c_[(2 * times[:, 0] + times[:, 1]) / 1e6, times[:, 1] / np.sqrt(2), X]
    expected = reference.ridge(turned, y, alpha)[0]
    assert_allclose(model.coef_[2:], expected[2:], atol=1e-6)
    assert model.coef_[1] == pytest.approx(expected[1] / np.sqrt(2), rel=1e-5)


@pytest.mark.parametrize("constant", [2024, 20240101, 1.7e9 + 0.1])
@pytest.mark.parametrize("shape", [(200, 1500), (600, 100)])
def test_a_large_column_that_is_constant_where_there_is_weight(rng, constant, shape):
    X, y, weights = words(rng, *shape), rng.normal(size=shape[0]), np.arange(shape[0]) > 5
    model = Ridge(0, solver="cg", tol=1e-8).fit(sp.csr_array(np.c_[constant * weights, X]), y, weights)
    coef, intercept = reference.ridge(X[weights], y[weights], 0)
    assert_allclose([model.intercept_, *model.coef_], [intercept, 0, *coef], atol=1e-7)
