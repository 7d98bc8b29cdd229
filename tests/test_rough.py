"""Rough Grams and factors only precondition, so no answer may show their rounding."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from linfast import LinearRegression, LogisticRegression, Ridge, reference
from linfast._kernels import Curvature, Loss, kernels
from linfast._moments import Moments
from linfast._solvers.rough import rough_factor
from tests.designs import DESIGNS, every_level, heavy_tails, plain, rare_flags, repeated_and_constant
from tests.helpers import assert_fit, assert_logistic_optimum, labels_for


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("model", [LinearRegression(), Ridge()], ids=["OLS", "ridge"])
def test_least_squares_match_the_exact_gram(rng, monkeypatch, design, model):
    X = design(rng, rng.normal(size=(2500, 410)))
    y, weights = (X / (X.std(axis=0) + 1)).sum(axis=1) + rng.normal(size=len(X)), rng.exponential(size=len(X))
    found = model.fit(X, y, weights)
    coef, rank = found.coef_ * X.std(axis=0), getattr(found, "rank_", None)
    monkeypatch.setattr("linfast._solvers.least_squares.SINGLE_FROM", np.inf)
    exact = model.fit(X, y, weights)
    assert_allclose(coef, exact.coef_ * X.std(axis=0), rtol=1e-10, atol=1e-11 * abs(coef).max())
    assert rank == getattr(exact, "rank_", None)


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("model", [LinearRegression(), Ridge()], ids=["OLS", "ridge"])
def test_a_rough_factor_of_an_exact_gram_matches_the_exact_factor(rng, monkeypatch, design, model):
    X = design(rng, rng.normal(size=(900, 180)))
    y = (X / (X.std(axis=0) + 1)) @ rng.normal(size=(180, 2)) + rng.normal(size=(len(X), 2))
    coef = model.fit(X, y).coef_ * X.std(axis=0)
    monkeypatch.setattr("linfast._solvers.least_squares.MILD_FROM", np.inf)
    assert_allclose(coef, model.fit(X, y).coef_ * X.std(axis=0), rtol=1e-11, atol=1e-12 * abs(coef).max())


def test_a_fit_by_a_rough_factor_can_be_continued(rng):
    X, y = rng.normal(size=(900, 180)), rng.normal(size=900)
    assert_fit(Ridge().fit(X[:600], y[:600]).partial_fit(X[600:], y[600:]), reference.ridge(X, y, 1), rtol=1e-11)


@pytest.mark.parametrize("design", DESIGNS)
def test_many_targets_of_wide_rows_match_one_at_a_time(rng, design):
    X, y = design(rng, rng.normal(size=(60, 300))), rng.normal(size=(60, 30))
    together, alone = Ridge().fit(X, y), Ridge().fit(X, y[:, -1])
    assert_fit(alone, (together.coef_[-1], together.intercept_[-1]), rtol=1e-10)


@pytest.mark.parametrize("seed", range(4))
def test_faint_directions_are_not_taken_for_none(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(1200, 410))
    X[:, :4] = X[:, 4:8] - X[:, 8:12] + 1e-9 * X[:, :4]
    assert LinearRegression().fit(X, rng.normal(size=len(X))).rank_ == 410


@pytest.mark.parametrize("n_rows", [411, 415, 500])
@pytest.mark.parametrize("alpha", [0, 1])
def test_nearly_square(rng, n_rows, alpha):
    X, y = rng.normal(size=(n_rows, 410)), rng.normal(size=n_rows)
    assert_fit(Ridge(alpha).fit(X, y), reference.ridge(X, y, alpha), 1e-9)


@pytest.mark.parametrize("design", [plain, heavy_tails, rare_flags, every_level])
@pytest.mark.parametrize("alpha", [0, 1])
def test_wide_least_squares(rng, design, alpha):
    X, y = design(rng, rng.normal(size=(260, 1500))), rng.normal(size=260)
    left, singular, right = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)
    coef = right[:-1].T @ (singular[:-1] / (singular[:-1] ** 2 + alpha) * (left[:, :-1].T @ y))
    assert_fit(Ridge(alpha).fit(X, y), (coef, y.mean() - X.mean(axis=0) @ coef), 1e-10)


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("n_columns", [30, 110])
def test_logistic_keeps_its_promise(rng, design, n_columns):
    X = design(rng, rng.normal(size=(15_000, n_columns)))
    y = labels_for(rng, np.tanh((X - np.median(X, axis=0)) / (X.std(axis=0) + 1e-9)))
    assert_logistic_optimum(LogisticRegression().fit(X, y), X, y)


@pytest.mark.parametrize("design", [every_level, repeated_and_constant])
def test_unpenalised_logistic_finds_the_shortest_solution(rng, monkeypatch, design):
    X = design(rng, rng.normal(size=(15_000, 110)))
    y = labels_for(rng, X)
    found = LogisticRegression(C=np.inf, tol=1e-7).fit(X, y)
    monkeypatch.setattr("linfast._solvers.preconditioners.SINGLE_FROM", np.inf)
    assert_fit(found, LogisticRegression(C=np.inf, tol=1e-7).fit(X, y), 1e-6)


def test_a_stalled_refinement_measures_the_exact_gram(rng, monkeypatch):
    X, y = rng.normal(size=(1000, 410)), rng.normal(size=1000)
    expected = Ridge().fit(X, y)
    monkeypatch.setattr("linfast._solvers.direct.MOST_REFINEMENTS", 1)
    assert_fit(Ridge().fit(X, y), expected, 1e-11)


@pytest.mark.usefixtures("build")
@pytest.mark.parametrize("threads", [1, 2, 5])
@pytest.mark.parametrize("shape", [(1, 30), (2100, 37), (1100, 700), (2500, 700), (9, 700)])
def test_gram_in_integers(rng, threads, shape):
    X = rng.choice([-1.0, 1.0], shape) * 10.0 ** rng.uniform(-9, 9, shape[1])  # all values at their column's largest
    X[:, 1], weights = 0, rng.uniform(0, 2, shape[0])
    exact = (X.T * weights) @ X
    for form in (X, np.asfortranarray(X)):
        block = kernels.Block(form, None, False, None, np.ones(len(X)), weights)
        zeros = np.zeros((shape[1], 1))
        _, gradient, grams = kernels.sweep(block, 0, len(X), threads, zeros, Loss.SQUARED, 1, Curvature.GRAM, True)
        assert (abs(grams[0] - exact) <= 3e-4 * np.sqrt(np.outer(exact.diagonal(), exact.diagonal()))).all()
        assert_allclose(gradient[:, 0], -weights @ X, rtol=1e-9)


@pytest.mark.parametrize("fault", [np.nan, np.inf])
def test_a_bad_value_is_named(rng, fault):
    for X in (rng.normal(size=(1000, 410)), rng.normal(size=(300, 2000))):
        X[123, 45] = fault
        with pytest.raises(ValueError, match="row 123, column 45"):
            Ridge().fit(X, rng.normal(size=len(X)))


@pytest.mark.parametrize("unit", [1e-100, 1e-25, 1e25, 1e100])
def test_values_beyond_float32(rng, unit):
    for X in (rng.normal(size=(1000, 410)), rng.normal(size=(300, 2000))):
        y = rng.normal(size=len(X))
        assert_allclose(
            LinearRegression().fit(X * unit, y).coef_ * unit, LinearRegression().fit(X, y).coef_, atol=1e-11
        )


@pytest.mark.usefixtures("build")
@pytest.mark.parametrize("size", [1, 7, 48, 49, 203])
def test_cholesky(rng, size):
    rows = rng.normal(size=(3 * size, size)) * 10.0 ** rng.uniform(-50, 50, size)
    gram, right = rows.T @ rows, rng.normal(size=(size, 2))
    lengths = np.sqrt(gram.diagonal())[:, None]
    solved = [kernels.RoughCholesky(gram, gram.diagonal() / 10, threads).solve(lengths * right) for threads in (1, 3)]
    expected = np.linalg.solve(gram / lengths / lengths.T + np.eye(size) / 10, right)
    assert_allclose(lengths * solved[0], expected, atol=1e-5)
    assert (solved[0] == solved[1]).all()


def test_a_weak_direction_is_noticed_whatever_the_pivots():
    triangle = np.eye(120) - 0.06 * np.tri(120, k=-1)
    assert rough_factor(triangle @ triangle.T, np.zeros(120), None) is None
    assert rough_factor(triangle @ triangle.T, np.ones(120), None) is not None


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_many_weak_directions(rng, n_classes):
    width = 100 if n_classes else 410
    X = rng.normal(size=(2500, 5)) @ rng.normal(size=(5, width)) + 0.003 * rng.normal(size=(2500, width))
    if not n_classes:
        y = X[:, 0] + rng.normal(size=len(X))
        return assert_fit(Ridge(1e-3).fit(X, y), reference.ridge(X, y, 1e-3))
    y = np.digitize(X[:, 0] + rng.logistic(size=len(X)), [-1, 1][: n_classes - 1])
    assert_logistic_optimum(LogisticRegression(C=1e4, solver="newton").fit(X, y), X, y)


@pytest.mark.parametrize(("noise", "alpha", "is_rough"), [(0.003, 1e-3, False), (0.003, 1e3, True), (1, 1e-3, True)])
def test_a_glance_spares_a_gram_that_would_be_too_rough(rng, monkeypatch, noise, alpha, is_rough):
    X = rng.normal(size=(9000, 5)) @ rng.normal(size=(5, 410)) + noise * rng.normal(size=(9000, 410))
    y, grams, measure = X[:, 0] + rng.normal(size=len(X)), [], Moments.of
    monkeypatch.setattr("linfast._solvers.roughness.GLANCE_FROM", 0)
    monkeypatch.setattr(Moments, "of", lambda rows, single=False: grams.append(single) or measure(rows, single))
    assert_fit(Ridge(alpha).fit(X, y), reference.ridge(X, y, alpha))
    assert grams == [is_rough]
