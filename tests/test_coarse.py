"""Iterating on a coarse copy of the rows only finds steps, so no answer may show its rounding."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning

from linfast import LogisticRegression, Ridge, reference
from linfast._rows import ArrayRows
from linfast._solvers import coarse, coarse_newton, dual
from tests.designs import DESIGNS
from tests.helpers import assert_fit, assert_logistic_optimum, labels_for, targets_for


@pytest.fixture(autouse=True)
def solves(monkeypatch):
    """Make iterating look cheap, even on small data, and list the iterations of each solve."""
    counts, solve = [], coarse.CoarseGram.solve

    def counted(*arguments):
        result = solve(*arguments)
        counts.append(result[2])
        return result

    monkeypatch.setattr(coarse.CoarseGram, "solve", counted)
    monkeypatch.setattr(coarse_newton, "LEAST_WIDTH", 0)
    for module in (coarse_newton, dual):
        monkeypatch.setattr(module, "build_cycles", lambda rows: -300 * coarse.iteration_cycles(rows, 16))
        monkeypatch.setattr(module, "mean_squared_cosine", lambda *_: 0)
    return counts


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("C", [1e-3, 1, 1e4])
def test_logistic_regression_reaches_the_optimum(rng, solves, design, C):
    X = rng.normal(size=(1500, 60))
    y, X = labels_for(rng, X), design(rng, X)
    assert_logistic_optimum(LogisticRegression(C=C).fit(X, y), X, y)
    assert solves


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("form", [np.asfortranarray, pd.DataFrame])
@pytest.mark.parametrize("unit", [1e-45, 1, 1e45])
def test_weights_and_a_rare_class(rng, solves, fit_intercept, form, unit):
    X = rng.normal(1, 1, (2000, 40))
    y, weights = X[:, :9].sum(axis=1) + rng.logistic(size=2000) > 15, rng.integers(0, 4, 2000)
    model = LogisticRegression(C=1 / unit, fit_intercept=fit_intercept).fit(form(X), y, unit * weights)
    assert_logistic_optimum(model.set_params(C=1), X, y, weights)
    assert solves


@pytest.mark.parametrize("unit", [1e3, 1e6])
def test_a_difference_that_the_copy_cannot_see_is_found(rng, solves, unit):
    X = rng.normal(size=(3000, 500))
    y = 0.3 * X[:, :4].sum(axis=1) + rng.logistic(size=len(X)) > 0
    X[:, :2] *= [unit, 1e-7 * unit]
    turn = np.array([[1, 1], [1, -1]]) / np.sqrt(2)  # which leaves the penalty as it is
    model = LogisticRegression().fit(np.c_[X[:, :2] @ turn, X[:, 2:]], y)
    model.coef_[:, :2] = model.coef_[:, :2] @ turn
    assert_logistic_optimum(model, X, y)
    assert solves


def test_an_outlier_masks_no_column(rng, solves):
    X = rng.normal(size=(1500, 60))
    y = X[:, 0] + rng.logistic(size=len(X)) > 0
    X[y.argmax(), 0] = 1e9
    assert_logistic_optimum(LogisticRegression().fit(X, y), X, y)
    assert solves


def test_coarse_steps_count_towards_max_iter(rng, solves):
    X = rng.normal(size=(600, 200))
    with pytest.warns(ConvergenceWarning):
        model = LogisticRegression(C=1e4, max_iter=4).fit(X, labels_for(rng, X))
    assert (len(solves), model.n_iter_[0]) == (2, 4)


@pytest.mark.parametrize("design", DESIGNS)
def test_wide_ridge_matches_the_rows_products(rng, monkeypatch, solves, design):
    X = design(rng, rng.normal(size=(40, 400)))
    y = rng.normal(size=len(X))
    found = Ridge().fit(X, y)
    assert solves
    monkeypatch.setattr(coarse, "LEAST_ROWS", np.inf)
    assert_fit(found, Ridge().fit(X, y), rtol=1e-10)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("layout", ["C", "F"])
@pytest.mark.parametrize("n_targets", [None, 3])
def test_wide_ridge_matches_the_reference(rng, monkeypatch, fit_intercept, layout, n_targets):
    monkeypatch.setattr(dual, "_by_factorising", None)
    X, weights, shape = np.array(rng.normal(1, 1, (40, 300)), order=layout), rng.exponential(size=40), np.arange(1, 301)
    y = targets_for(rng, X, n_targets)
    model = Ridge(2, fit_intercept=fit_intercept, tikhonov=np.diag(shape**0.1)).fit(X, y, weights)
    assert_fit(model, reference.ridge(X, y, 2, weights, fit_intercept, np.diag(shape**0.1)), rtol=1e-11)


@pytest.mark.parametrize("unit", [1e-140, 1e-45, 1e45, 1e140])
@pytest.mark.parametrize("n_rows", [40, 250])
def test_wide_ridge_in_any_units(rng, unit, n_rows):
    X, y = rng.normal(size=(n_rows, 300)), rng.normal(size=n_rows)
    assert_allclose(Ridge(unit**2).fit(unit * X, y / unit).coef_ * unit**2, reference.ridge(X, y, 1)[0], rtol=1e-9)


def test_repeated_rows_under_a_faint_penalty(rng):
    X, y = rng.normal(size=(30, 300))[np.arange(40) % 30], rng.normal(size=40)
    counts = np.bincount(np.arange(40) % 30)
    merged = reference.ridge(X[:30], np.bincount(np.arange(40) % 30, y) / counts, 1e-6, counts)
    assert_fit(Ridge(1e-6).fit(X, y), merged, rtol=1e-6)


@pytest.mark.parametrize(("model", "shape"), [(Ridge(), (70, 300)), (LogisticRegression(), (300, 70))])
def test_a_missing_value_is_named(rng, model, shape):
    X = rng.normal(size=shape)
    X[68, 17] = np.nan
    with pytest.raises(ValueError, match="column 17"):
        model.fit(X, np.arange(len(X)) % 2)


@pytest.mark.parametrize("n_factors", [10, 100, 1000])
def test_cosines_tell_how_many_dimensions_the_rows_fill(rng, n_factors):
    X = np.repeat(rng.normal(size=(200, n_factors)), 1000 // n_factors, axis=1) * rng.lognormal(0, 3, 1000) + 50
    assert 0.6 < n_factors * coarse.mean_squared_cosine(ArrayRows(X, intercept=True)) < 1.4


@pytest.mark.parametrize(("n_rows", "is_copied"), [(1000, True), (1500, False)])
def test_float32_is_copied_only_if_a_gram_would_take_as_much_memory(rng, solves, n_rows, is_copied):
    X = rng.normal(3, 1, (n_rows, 60)).astype(np.float32)
    y = labels_for(rng, X.astype(float))
    assert_logistic_optimum(LogisticRegression().fit(X, y), X.astype(float), y)
    assert bool(solves) == is_copied
