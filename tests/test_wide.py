"""More columns than rows, as real data come: with repeated rows, and some columns in far larger units."""

from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from linfast import LinearRegression, Ridge, RidgeCV, reference
from linfast._selection import wide

pytestmark = pytest.mark.filterwarnings("error", "ignore::linfast.GridEdgeWarning")
as_fractions = np.vectorize(Fraction, otypes=[object])


def exact_ridge(X, y, alpha, weights, intercept):
    """The dual, by elimination in rational numbers. The slopes, then the intercept."""
    X, count = as_fractions(X), len(X)
    system = np.zeros((count + 1, count + 2), object) + Fraction(0)
    system[:count, :count] = X @ X.T + np.diag(Fraction(alpha) / as_fractions(weights))
    system[:count, -1], system[:count, count], system[count, count] = as_fractions(y), int(intercept), 1 - intercept
    system[count, :count] = int(intercept)
    for i in range(count + 1):
        system[i] = system[i] / Fraction(system[i, i])
        system -= np.outer(system[:, i] * (np.arange(count + 1) != i), system[i])
    return np.r_[X.T @ system[:count, -1], system[count, -1]].astype(float)


def with_timestamps(rng, n_rows, n_columns, are_alike=False):
    X = rng.integers(-9, 10, (n_rows, n_columns)).astype(float)
    X[:, 3] = 1.7e9 + rng.integers(0, 10**8, n_rows)
    X[:, 7] = X[:, 3] + rng.integers(0, 10**6, n_rows) if are_alike else rng.integers(0, 10**12, n_rows)
    return X


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, sp.csr_array])
@pytest.mark.parametrize("alpha", [0, 1.0])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("are_alike", [True, False])
def test_huge_columns_stay_in_the_dual(rng, form, alpha, intercept, are_alike):
    X, y, weights = with_timestamps(rng, 14, 40, are_alike), rng.normal(size=14), rng.integers(1, 4, 14)
    model = Ridge(alpha, fit_intercept=intercept).fit(form(X), y, weights)
    assert_allclose([*model.coef_, model.intercept_], exact_ridge(X, y, alpha, weights.tolist(), intercept), rtol=1e-8)
    assert model.convergence_.solver == "dual"


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("alpha", [0, 1.0])
def test_equal_huge_columns_share_their_slope(rng, form, alpha):
    X, y = with_timestamps(rng, 14, 40), rng.normal(size=14)
    X[:, 20] = X[:, 3]
    model = Ridge(alpha).fit(form(X), y)
    assert_allclose([*model.coef_, model.intercept_], exact_ridge(X, y, alpha, [1] * 14, True), rtol=1e-8)


def test_huge_columns_with_a_rough_factor_and_several_targets(rng):
    X, y = with_timestamps(rng, 220, 600), rng.normal(size=(220, 2))
    scales = np.where(X.std(axis=0) > 100, X.std(axis=0), 1)
    coef, intercept = reference.ridge(X / scales, y, 1.0, None, True, 1 / scales)
    model = Ridge().fit(X, y)
    assert_allclose(model.coef_ * scales, coef, rtol=1e-8, atol=1e-12)
    assert_allclose(model.intercept_, intercept, rtol=1e-8)
    assert model.convergence_.solver == "dual"


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("alpha", [0, 1e-9])
def test_repeated_rows_beside_huge_columns(rng, form, alpha):
    X, y, weights = with_timestamps(rng, 14, 40, True), rng.normal(size=14), rng.integers(1, 4, 14)
    X[9] = X[5] = X[0]
    model = Ridge(alpha).fit(form(X), y, weights)
    expected = exact_ridge(X, y, alpha or 1e-30, weights.tolist(), True)
    assert_allclose([*model.coef_, model.intercept_], expected, rtol=1e-8)
    assert model.convergence_.solver == "dual"


def test_dependent_texts_are_never_made_dense(rng):
    X = sp.random_array((400, 4000), density=0.01, rng=rng, format="csr")
    X, y = sp.vstack([X, X[:20], X[[30]] + X[[31]] - X[[32]]], format="csr"), rng.normal(size=421)
    model, dense = LinearRegression().fit(X, y), X.toarray()
    assert_allclose(model.coef_, np.linalg.lstsq(dense - dense.mean(axis=0), y - y.mean(), rcond=1e-9)[0], atol=1e-8)
    assert model.convergence_.solver == "cg"


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(("has_timestamp", "alphas"), [(False, [1e-14, 1.0]), (True, [1e-12, 30.0])])
def test_leave_one_out_with_repeated_rows(rng, monkeypatch, form, has_timestamp, alphas):
    monkeypatch.delattr(wide, "row_space")
    X, y, weights = rng.integers(-9, 10, (9, 30)).astype(float), rng.normal(size=9), rng.integers(1, 4, 9)
    X[:, 3] += has_timestamp * (1.7e9 + rng.integers(0, 10**8, 9))
    X[1], X[4] = X[0], X[2] + X[3] - X[5]
    found = RidgeCV(alphas, store_cv_results=True).fit(form(X), y, weights).cv_results_
    for k, alpha in enumerate(alphas):
        for i, others in enumerate(~np.eye(9, dtype=bool)):
            coef = exact_ridge(X[others], y[others], alpha, weights[others].tolist(), True)
            assert found[i, k] == pytest.approx(weights[i] * (y[i] - np.r_[X[i], 1] @ coef) ** 2, rel=1e-6)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("alpha", [0, 1.0])
@pytest.mark.parametrize("has_dependent_rows", [False, True])
@pytest.mark.parametrize("third", [lambda a, b: 1000 * a, lambda a, b: a + b, lambda a, b: 3 * a + 7])
def test_huge_columns_that_follow_from_others(rng, form, alpha, has_dependent_rows, third):
    X, y = with_timestamps(rng, 14, 40), rng.normal(size=14)
    X[:, 7] = rng.integers(0, 10**7, 14)
    X[:, 20] = third(X[:, 3], X[:, 7])
    if has_dependent_rows:
        X[4] = X[2] + X[3] - X[5]
    model = Ridge(alpha).fit(form(X), y)
    assert_allclose([*model.coef_, model.intercept_], exact_ridge(X, y, alpha or 1e-40, [1] * 14, True), rtol=1e-6)
