"""Tikhonov penalties, non-negative slopes and the least-squares classifier."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import nnls
from sklearn import linear_model

from linfast import (
    LinearRegression,
    LogisticRegression,
    Ridge,
    RidgeClassifier,
    SeparationWarning,
    load,
    reference,
    save,
)
from tests.helpers import assert_fit, labels_for, table, targets_for

GAMMAS = {
    "vector": lambda d: np.linspace(0.5, 4, d),
    "vector with zeros": lambda d: np.arange(d) % 4,
    "differences": lambda d: np.diff(np.eye(d), axis=0),
    "sparse second differences": lambda d: sp.csr_matrix(np.diff(np.eye(d), 2, axis=0)),
}


@pytest.mark.parametrize("gamma", GAMMAS)
@pytest.mark.parametrize("shape", [(200, 9), (25, 40)])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_ridge_tikhonov(rng, gamma, shape, form):
    X, gamma = table(rng, *shape), GAMMAS[gamma](shape[1])
    y = targets_for(rng, X)
    expected = reference.ridge(X, y, 7, tikhonov=gamma)
    assert_fit(Ridge(7, tikhonov=gamma).fit(form(X), y), expected)
    assert_fit(Ridge(7, tikhonov=gamma, solver="cg", tol=1e-10).fit(form(X), y), expected, 1e-7)


@pytest.mark.parametrize("gamma", GAMMAS)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_logistic_tikhonov(rng, gamma, n_classes):
    X, gamma = table(rng, 400, 9), GAMMAS[gamma](9)
    y = labels_for(rng, X, n_classes)
    model = LogisticRegression(C=0.1, tikhonov=gamma, tol=1e-12).fit(X, y)
    assert_fit(model, reference.newton(X, y, 0.1, tikhonov=gamma))


def test_an_unpenalised_column_can_separate(rng):
    X = np.c_[rng.normal(size=300), np.arange(300) < 10]
    y = (X[:, 1] > 0) | (rng.uniform(size=300) < 0.4)
    with pytest.warns(SeparationWarning, match="column 1"):
        LogisticRegression(tikhonov=[1, 0]).fit(X, y)


@pytest.mark.parametrize(("gamma", "message"), [([1, 2], "vector of 3"), ([1, np.nan, 1], "tikhonov contains NaN")])
def test_bad_tikhonov(gamma, message):
    with pytest.raises(ValueError, match=message):
        Ridge(tikhonov=gamma).fit(np.eye(3), [1, 2, 3])


@pytest.mark.parametrize("n_rows", [40, 5000])
@pytest.mark.parametrize("intercept", [True, False])
def test_positive(rng, n_rows, intercept):
    X = table(rng, n_rows, 12)
    y, weights, scales = targets_for(rng, X, 2), rng.uniform(0, 2, n_rows), 10.0 ** rng.integers(-8, 8, 12)
    expected = linear_model.LinearRegression(positive=True, fit_intercept=intercept).fit(X, y, weights)
    model = LinearRegression(positive=True, fit_intercept=intercept).fit(sp.csr_array(X * scales), y, weights)
    model.coef_ *= scales
    assert_fit(model, expected)
    assert (model.coef_ == 0).any()


@pytest.mark.parametrize(("shape", "density"), [((100, 12), 0.7), ((500, 2100), 0.01)])
def test_positive_ridge_meets_the_optimality_conditions(rng, shape, density):
    X = table(rng, *shape, density)
    y = targets_for(rng, X)
    model = Ridge(3, positive=True).fit(sp.csr_array(X), y)
    residuals = model.predict(X) - y
    gradient = X.T @ residuals + 3 * model.coef_
    assert model.coef_.min() == 0
    assert_allclose([residuals.mean(), *np.where(model.coef_ > 0, gradient, np.minimum(gradient, 0))], 0, atol=1e-3)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("settings", [{}, {"class_weight": "balanced"}, {"fit_intercept": False}])
def test_ridge_classifier(rng, n_classes, settings):
    X = table(rng, 200, 6)
    y = np.array(list("abcd"))[labels_for(rng, X, n_classes)]
    ours, theirs = RidgeClassifier(2, **settings).fit(X, y), linear_model.RidgeClassifier(2, **settings).fit(X, y)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-11)
    assert_array_equal(ours.predict(X), theirs.predict(X))


@pytest.mark.parametrize("correlation", [0, 0.9, 0.99999])
def test_many_positive_slopes(rng, correlation):
    X = np.sqrt(1 - correlation) * rng.normal(size=(300, 80)) + np.sqrt(correlation) * rng.normal(size=(300, 1))
    Y = np.c_[X @ rng.normal(size=(80, 2)) + rng.normal(size=(300, 2)), -X.sum(axis=1), X[:, 0]]
    expected = [nnls(X - X.mean(axis=0), y - y.mean())[0] for y in Y.T]
    assert_allclose(LinearRegression(positive=True).fit(X, Y).coef_, expected, atol=1e-9)


@pytest.mark.parametrize("model", [Ridge(1e3), Ridge(1e3, positive=True), LogisticRegression(C=1e-3)])
@pytest.mark.parametrize("as_matrix", [False, True])
def test_a_labelled_gamma_is_matched_by_name(rng, model, as_matrix):
    X = pd.DataFrame(rng.normal(size=(100, 3)), columns=list("abc"))
    y, gamma = 1 * (X.sum(axis=1) > 0), pd.Series({"c": 0, "a": 1, "b": 2})
    expected = model.set_params(tikhonov=[1, 2, 0]).fit(X, y).coef_
    model.set_params(tikhonov=pd.DataFrame(np.diag(gamma), columns=gamma.index) if as_matrix else gamma)
    assert_allclose(model.fit(X, y).coef_, expected, atol=1e-6)
    with pytest.raises(ValueError, match="'b' is not in both"):
        model.fit(X.rename(columns={"b": "d"}), y)


@pytest.mark.parametrize("as_matrix", [False, True])
def test_a_labelled_gamma_survives_saving_and_absent_levels(rng, tmp_path, as_matrix):
    X, y = pd.DataFrame({"x": rng.normal(size=60), "kind": np.repeat(list("abc"), 20)}), rng.normal(size=60)
    gamma = pd.Series({"kind=c": 3.0, "x": 0, "kind=a": 1, "kind=b": 2})
    model = Ridge(tikhonov=pd.DataFrame(np.diag(gamma), columns=gamma.index) if as_matrix else gamma)
    save(model.partial_fit(X[:30], y[:30]), tmp_path / "model")
    assert_fit(load(tmp_path / "model").partial_fit(X[30:], y[30:]), Ridge(tikhonov=[0, 1, 2, 3]).fit(X, y))
