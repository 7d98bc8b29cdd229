"""Timestamps and sentinel values among ordinary columns, with more rows than columns."""

from fractions import Fraction
from itertools import combinations_with_replacement

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.base import clone

import linfast
from linfast import (
    Batches,
    LogisticRegression,
    PolynomialRegression,
    Ridge,
    RidgeCV,
    SGDClassifier,
    SGDRegressor,
    validation_curve,
)

pytestmark = pytest.mark.filterwarnings("error", "ignore::linfast.GridEdgeWarning")
as_fractions = np.vectorize(Fraction, otypes=[object])


def exact_fit(X, y, alpha):
    """The slopes and then the intercept, in rational numbers."""
    X = np.c_[as_fractions(X), np.ones(len(X), int).astype(object)]
    system = np.c_[X.T @ X + np.diag([Fraction(alpha)] * (X.shape[1] - 1) + [0]), X.T @ as_fractions(y)]
    for i in range(len(system)):
        system[i] = system[i] / Fraction(system[i, i])
        system -= np.outer(system[:, i] * (np.arange(len(system)) != i), system[i])
    return system[:, -1]


def with_three_times(rng, n_rows, unit):
    """A start, a duration and an end, then two ordinary columns; and a target."""
    start, duration = unit * 1.7e9 + rng.integers(0, unit * 10**8, n_rows), rng.integers(0, unit * 10**7, n_rows)
    X = np.c_[start, duration, start + duration, rng.normal(size=(n_rows, 2))]
    return X, start / start.std() + X[:, 3] + rng.normal(size=n_rows) - start.mean() / start.std()


def in_batches(X, y):
    model = Ridge()
    for first in range(3):
        model.partial_fit(X[first::3], y[first::3])
    return model


@pytest.mark.parametrize("unit", [1, 1000, 10**6])
@pytest.mark.parametrize(
    "fit", [Ridge().fit, lambda X, y: Ridge().fit(sp.csr_array(X), y), in_batches, RidgeCV([1.0]).fit]
)
def test_ridge_shares_a_slope_among_dependent_times(rng, unit, fit):
    X, y = with_three_times(rng, 150, unit)
    assert_allclose(fit(X, y).coef_, exact_fit(X, y, 1)[:-1].astype(float), rtol=1e-7)


@pytest.mark.parametrize("tikhonov", [[1, 2, 3, 1, 1], [1, 0, 1, 1, 1], np.diff(np.eye(5), axis=0)])
def test_the_shares_follow_the_penalty(rng, tikhonov):
    X, y = with_three_times(rng, 150, 1000)
    gamma = np.diag(tikhonov) if np.ndim(tikhonov) == 1 else tikhonov
    pull = gamma.T @ gamma @ Ridge(tikhonov=tikhonov).fit(X, y).coef_
    assert pull[0] + pull[1] == pytest.approx(pull[2], rel=1e-6, abs=1e-14 * abs(pull).max())


@pytest.mark.parametrize("unit", [1, 1000])
@pytest.mark.parametrize("edges", [[0], [-1, 1]])
def test_logistic_shares_a_slope_among_dependent_times(rng, unit, edges):
    X, y = with_three_times(rng, 300, unit)
    coef = LogisticRegression().fit(X, np.digitize(y, edges)).coef_
    assert_allclose(coef[:, 0] + coef[:, 1], coef[:, 2], atol=1e-8 * abs(coef[:, :3]).max())


def words_and_times(rng, n_rows, n_words):
    """Only the time from the start to the end matters. Also the same model's columns as a start and that duration."""
    words = sp.random_array((n_rows, n_words), density=12 / n_words, rng=rng, format="csr")
    start, duration = np.round(1.7e9 + 1e7 * rng.normal(size=n_rows)), np.round(50 + 10 * rng.normal(size=n_rows))
    # Rotating two columns leaves the penalty as it is.
    rotated = np.c_[2 * start + duration - 3.4e9, duration] / np.sqrt(2)
    both = [sp.hstack([words, times], format="csr") for times in (np.c_[start, start + duration], rotated)]
    return *both, (duration - 50) / 5 + rng.logistic(size=n_rows)


def rotated(coef):
    return np.c_[coef[:, :-2], (coef[:, -1] - coef[:, -2]) / np.sqrt(2)]


@pytest.mark.parametrize("edges", [[0], [-1, 1]])
@pytest.mark.parametrize("is_streamed", [False, True])
def test_logistic_sees_the_difference_of_two_times_beside_words(rng, edges, is_streamed):
    X, same, y = words_and_times(rng, 3000, 9000)
    y = np.digitize(y, edges)
    source = [Batches(lambda: [(X[:1500], y[:1500]), (X[1500:], y[1500:])])] if is_streamed else [X, y]
    expected = np.delete(LogisticRegression(tol=1e-6).fit(same, y).coef_, -2, axis=1)
    assert_allclose(rotated(LogisticRegression().fit(*source).coef_), expected, atol=2e-3)


@pytest.mark.parametrize("unit", [1, 1000, 10_000])
@pytest.mark.parametrize("model", [Ridge(0.01, solver="cg"), LogisticRegression()])
def test_three_dependent_times_beside_words(rng, unit, model):
    words, (times, y) = sp.random_array((9000, 8100), density=0.002, rng=rng), with_three_times(rng, 9000, 1)
    X, same = (sp.hstack([words, unit * times[:, :count]], format="csr") for count in (3, 2))
    found, expected = (clone(model).fit(rows, y > 0) for rows in (X, same))
    assert_allclose(np.ravel(found.coef_)[:-3], np.ravel(expected.coef_)[:-2], atol=2e-3)
    assert abs(np.ravel(found.coef_)[-3:]).max() * unit < 1e-6


@pytest.mark.parametrize("n_words", [20, 300, 1200])
@pytest.mark.parametrize("is_classifier", [False, True])
def test_descent_sees_it_too(rng, n_words, is_classifier):
    X, same, y = words_and_times(rng, 3000, n_words)
    if is_classifier:
        found, best = SGDClassifier(random_state=0).fit(X, y > 0), LogisticRegression(C=1 / 0.3).fit(same, y > 0)
    else:
        found, best = SGDRegressor(random_state=0).fit(X, y), Ridge(0.3).fit(same, y)

    def objective(model, rows):
        margins = rows @ np.ravel(model.coef_) + model.intercept_
        losses = np.logaddexp(0, -np.sign(y) * margins) if is_classifier else (margins - y) ** 2 / 2
        return losses.mean() + 1e-4 * np.sum(model.coef_**2) / 2

    assert objective(found, X) < 1.005 * objective(best, same)


@pytest.mark.parametrize("model", [Ridge(1e-3, solver="cg"), SGDRegressor(alpha=1e-6, random_state=0)])
def test_a_weak_penalty_on_more_words_than_rows(rng, model):
    X, same, y = words_and_times(rng, 1000, 8000)
    coef, best = model.fit(X, y).coef_, Ridge(1e-3, solver="direct").fit(same, y)
    found, least = (
        np.sum((m.predict(rows) - y) ** 2) + 1e-3 * m.coef_ @ m.coef_ for m, rows in [(model, X), (best, same)]
    )
    assert found < least * (1 + (1e-6 if isinstance(model, Ridge) else 2e-3))
    assert_allclose(rotated(coef[None])[0], np.delete(best.coef_, -2), atol=1e-3 if isinstance(model, Ridge) else 0.05)


def test_conjugate_gradients_see_it_too(rng):
    X, same, y = words_and_times(rng, 3000, 2000)
    expected = np.delete(Ridge(solver="direct").fit(same, y).coef_, -2)
    assert_allclose(rotated(Ridge(solver="cg").fit(X, y).coef_[None])[0], expected, atol=1e-4)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array, pd.DataFrame])
def test_leave_one_out_of_rows_that_alone_hold_a_column(rng, form):
    X, y = np.c_[rng.integers(-9, 10, (20, 2)), np.zeros((20, 2))], rng.normal(size=20)
    X[0, 2], X[1, 3], X[2, 0] = 1e7, 1e9, 1e8
    found = RidgeCV([1e-3, 1.0], store_cv_results=True).fit(form(X), y).cv_results_
    for k, alpha in enumerate([1e-3, 1.0]):
        for i, others in enumerate(~np.eye(20, dtype=bool)[:5]):
            predicted = float(as_fractions(np.r_[X[i], 1]) @ exact_fit(X[others], y[others], alpha))
            assert found[i, k] == pytest.approx((y[i] - predicted) ** 2, rel=1e-6)


def exact_polynomial(X, y, degree, alpha):
    """Its fitted values."""
    chosen = (c for k in range(1, degree + 1) for c in combinations_with_replacement(range(X.shape[1]), k))
    terms = np.array([as_fractions(X)[:, c].prod(axis=1) for c in chosen]).T
    coef = exact_fit(terms, y, alpha)
    return (terms @ coef[:-1] + coef[-1]).astype(float)


@pytest.mark.parametrize("n_rows", [60, 2001])
@pytest.mark.parametrize("alpha", [0, 1.0])
@pytest.mark.parametrize("sentinels", [[9999], [999_999, -999, 999_999], [9999, 9998, 9990]])
def test_a_polynomial_in_a_column_with_sentinels(rng, n_rows, alpha, sentinels):
    x = np.round(16 * rng.normal(size=(n_rows, 1))) / 16
    y = np.round(16 * np.sin(2 * x[:, 0]) + rng.normal(size=n_rows)) / 16
    x[[1, 2, 4][: len(sentinels)], 0] = sentinels
    assert_allclose(PolynomialRegression(7, alpha).fit(x, y).predict(x), exact_polynomial(x, y, 7, alpha), atol=1e-9)


def test_curves_of_a_polynomial_with_a_sentinel(rng):
    x = rng.normal(size=(100, 1))
    y, x[0], everything = np.sin(2 * x[:, 0]), 9999, np.arange(100)
    model = PolynomialRegression(8, alpha=1e-3)
    found = validation_curve(model, x, y, param_name="alpha", param_range=[1e-3], cv=[(everything, everything)])[0]
    assert found.item() == pytest.approx(model.fit(x, y).score(x, y)) and found.item() > 0.99


def test_heavy_tails_in_float32_are_not_refused(rng):
    X, y = np.c_[rng.normal(size=3000), rng.zipf(1.8, 3000).clip(0, 40_000)].astype("f4"), rng.normal(size=3000)
    found, expected = (PolynomialRegression(5, alpha=1).fit(rows, y).predict(rows) for rows in (X, X.astype("f8")))
    assert_allclose(found, expected, atol=1e-6)


def test_a_sentinel_that_drowns_a_polynomial_in_several_columns_is_named(rng):
    frame = pd.DataFrame({"height": rng.normal(size=200), "age": np.r_[9999, rng.normal(size=199)]})
    y = rng.normal(size=200)
    assert PolynomialRegression(3).fit(frame, y).rank_ == 9
    with pytest.raises(ValueError, match="outliers in column 'age'"):
        PolynomialRegression(8).fit(frame, y)


@pytest.mark.parametrize("degree", [3, 5, 8])
@pytest.mark.parametrize("offset", [0, 1])
def test_a_polynomial_in_the_same_years_twice(rng, degree, offset):
    years, y = np.round(2005 + 8 * rng.normal(size=(200, 1))), rng.normal(size=200)
    X = np.c_[years, years + offset]
    expected = PolynomialRegression(degree).fit(years, y).predict(years)
    assert_allclose(PolynomialRegression(degree).fit(X, y).predict(X), expected, atol=1e-6)


def test_a_weak_penalty_is_not_taken_for_none(rng):
    X = np.c_[1.7e9 + 1e7 * rng.normal(size=80), rng.normal(size=(80, 3))]
    model = LogisticRegression(C=1e9, tikhonov=[0, 1, 1, 1]).fit(X, 100 * X[:, 1] > 0)
    assert model.convergence_.converged


@pytest.mark.parametrize("constant", [20240101, -1.7e9])
@pytest.mark.parametrize("name", ["LinearRegression", "Ridge", "RidgeCV", "LogisticRegression"])
def test_a_large_constant_beside_dummies_leaves_the_intercept_alone(rng, name, constant):
    X = np.c_[np.eye(8)[rng.integers(0, 8, 500)], 2000 + rng.integers(0, 20, 500)]
    y = 1 * (X[:, :4].sum(axis=1) + rng.normal(size=500) > 0)
    options = {"alphas": [3.0]} if name == "RidgeCV" else {}
    found, expected = (
        getattr(linfast, name)(**options).fit(A, y) for A in (sp.csr_array(np.c_[X, np.full(500, constant)]), X)
    )
    assert_allclose(found.intercept_, expected.intercept_, atol=1e-4)
    assert_allclose(found.coef_.ravel(), [*expected.coef_.ravel(), 0], atol=1e-5)


@pytest.mark.parametrize("constant", [20240101, 1.7e9, 1.7e12 + 1])
@pytest.mark.parametrize("n_rows", [60, 4000, 40_000])
@pytest.mark.parametrize("positive", [False, True])
def test_a_large_sparse_constant_in_updates(rng, constant, n_rows, positive):
    X = rng.normal(size=(n_rows, 20)) * (rng.uniform(size=(n_rows, 20)) < 0.5)
    y, stored = X.sum(axis=1) + rng.normal(size=n_rows), sp.csr_array(np.c_[X, np.full(n_rows, constant)])
    model = Ridge(positive=positive).fit(stored[::2], y[::2]).partial_fit(stored[1::2], y[1::2])
    assert model.intercept_ == pytest.approx(Ridge(positive=positive).fit(X, y).intercept_, abs=1e-7)


def test_a_frames_other_columns_stay_centred_beside_a_huge_one(rng):
    X = pd.DataFrame({"t": rng.integers(-20, 20, 500), "price": 1e5 * rng.lognormal(size=500)})
    X["kind"] = rng.choice(list("abcdefgh"), 500)
    y = X["t"] + X["price"] / 1e5 + rng.normal(size=500)
    model = Ridge(solver="cg", tol=1e-8).fit(X.assign(t=X["t"] + 1.7e15), y)
    assert_allclose(model.coef_, Ridge().fit(X, y).coef_, rtol=1e-6)
