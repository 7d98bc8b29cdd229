"""Fits that go on from earlier coefficients."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

from linfast import LogisticRegression, SGDClassifier, SGDRegressor

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(("unit", "offset"), [(1e6, 1.7e9), (1e9, 0), (1e-6, 0), (3, 0), (1e140, 0)])
@pytest.mark.parametrize("noise", [0.05, 1])
@pytest.mark.parametrize("cls", [LogisticRegression, SGDClassifier, SGDRegressor])
@pytest.mark.parametrize("seed", range(3))
def test_a_warm_start_in_other_units_ends_as_a_cold_one(cls, unit, offset, noise, seed):
    rng = np.random.default_rng(seed)
    Z = rng.normal(size=(1000, 2))
    y, X = Z.sum(axis=1) + noise * rng.logistic(size=1000), Z * [1, unit] + [0, offset]
    y = y if cls is SGDRegressor else y > 0
    warm, cold = cls(warm_start=True, random_state=0).fit(Z, y).fit(X, y), cls(random_state=0).fit(X, y)
    assert_allclose(warm.coef_ * X.std(axis=0), cold.coef_ * X.std(axis=0), rtol=0.05, atol=0.01)


def test_a_distant_coef_init_does_not_pass_for_an_exact_fit(rng):
    X = rng.normal(size=(1000, 2))
    y = X @ [1, 2] + 0.3 * rng.normal(size=1000)
    assert_allclose(SGDRegressor(random_state=0).fit(X, y, coef_init=[1e9, 0]).coef_, [1, 2], atol=0.04)


@pytest.mark.parametrize("n_rows", [1, 20])
@pytest.mark.parametrize("width", [3, 20_000])
@pytest.mark.parametrize("changed", ["coef_", "intercept_", "one slope"])
def test_partial_fit_steps_from_assigned_coefficients(rng, n_rows, width, changed):
    dense = np.zeros((n_rows, width))
    dense[:, :2], y = rng.normal(size=(n_rows, 2)), rng.normal(size=n_rows)
    X = dense if width == 3 else sp.csr_array(dense)
    model = SGDRegressor(learning_rate="constant", alpha=0, shuffle=False).partial_fit(X, y).partial_fit(X, y)
    if changed == "one slope":
        model.coef_[2] = 5
    else:
        setattr(model, changed, getattr(model, changed) + 1)
    coef, intercept = model.coef_.copy(), model.intercept_.copy()
    for row, target in zip(dense, y, strict=True):
        step = 0.01 * (row @ coef + intercept - target)
        coef, intercept = coef - step * row, intercept - step
    model.partial_fit(X, y)
    assert_allclose([*model.intercept_, *model.coef_], [*intercept, *coef], atol=1e-12)


@pytest.mark.parametrize("n_rows", [1, 5])
def test_automatic_partial_fit_takes_assigned_coefficients_and_keeps_its_pace(rng, n_rows):
    X = rng.normal(size=(5000, 3)) + 100
    y = rng.integers(0, 3, 5000)
    model = SGDClassifier(random_state=0).fit(X, y).partial_fit(X[:1], y[:1])
    model.coef_, model.intercept_ = np.eye(3), np.array([1.0, 0, -1])
    expected = model.decision_function(X)
    assert_allclose(model.partial_fit(X[:n_rows], y[:n_rows]).decision_function(X), expected, atol=0.02)


@pytest.mark.parametrize("coef", [[1.0, np.nan], [1.0, 2, 3]])
def test_assigned_coefficients_are_checked(rng, coef):
    X, y = rng.normal(size=(9, 2)), rng.normal(size=9)
    model = SGDRegressor().partial_fit(X, y)
    model.coef_ = np.array(coef)
    with pytest.raises(ValueError, match="must be finite, and have the fitted shapes"):
        model.partial_fit(X, y)
    assert_array_equal(model.coef_, coef)


@pytest.mark.parametrize("form", [np.array, list, np.atleast_2d])
@pytest.mark.parametrize("n_rows", [1, 5])
def test_assigned_coefficients_stand_in_for_a_fit(rng, form, n_rows):
    X, model = rng.normal(size=(n_rows, 2)), LogisticRegression()
    model.coef_, model.intercept_, model.classes_ = form([1, -2]), 1, ["no", "yes"]
    chances = expit(X @ [1, -2] + 1)
    assert_allclose(model.predict_proba(X), np.c_[1 - chances, chances])
    assert_allclose(model.predict_log_proba(sp.csr_array(X)), np.log(np.c_[1 - chances, chances]))
    assert model.score(X, np.where(chances > 0.5, "yes", "no")) == 1
    with pytest.raises(ValueError, match="expecting 2 features"):
        model.predict(X[:, :1])


def test_descent_goes_on_from_assigned_coefficients_without_a_fit(rng):
    X, model = rng.normal(size=(50, 2)), SGDRegressor(alpha=0)
    model.coef_, model.intercept_ = np.array([1.0, -2.0]), 3.0
    assert_allclose(model.partial_fit(X, model.predict(X)).coef_, [1, -2])
    model.coef_ = np.ones(3)
    with pytest.raises(ValueError, match="coef_ has 3 slopes, but the fit has 2 terms"):
        model.predict(X)
