"""Automatic descent on a hinge, against LIBSVM."""

import functools
import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy.optimize import LinearConstraint, minimize
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import hinge_loss
from sklearn.svm import SVC

from linfast import Batches, SGDClassifier
from tests.helpers import rare_class_with_a_heavy_tail

pytestmark = pytest.mark.filterwarnings("error")


@functools.cache
def least_hinge_on_breast_cancer():
    X, y = load_breast_cancer(return_X_y=True)
    best = SVC(kernel="linear", C=1 / (1e-4 * len(y))).fit(X - X.mean(axis=0), y)
    return hinge_loss(y, best.decision_function(X - X.mean(axis=0))) + 5e-5 * np.sum(best.coef_**2)


@pytest.mark.parametrize("batch_size", [1, 32, None])
def test_hinge_on_nearly_separable_data(batch_size):
    X, y = load_breast_cancer(return_X_y=True)
    model = SGDClassifier("hinge", batch_size=batch_size, random_state=0).fit(X, y)
    assert model.loss_curve_[-1] < 1.01 * least_hinge_on_breast_cancer()
    assert model.loss_curve_[-1] == pytest.approx(
        hinge_loss(y, model.decision_function(X)) + 5e-5 * np.sum(model.coef_**2)
    )


def assert_optimal(model, X, y, weights=None):
    """Each class against the rest. A strongly convex objective's gap bounds the slopes' error too."""
    X, weights = X.toarray() if sp.issparse(X) else X, np.ones(len(y)) if weights is None else weights
    X, y, weights = X[weights > 0].astype(float), y[weights > 0], weights[weights > 0]
    centred, value, least, best = X - X.mean(axis=0), 0, 0, []
    for label, coef, intercept in zip(model.classes_[::-1], model.coef_[::-1], model.intercept_[::-1], strict=False):
        machine = SVC(kernel="precomputed", C=1 / model.alpha / weights.sum(), tol=1e-7)
        machine.fit(centred @ centred.T, y == label, weights)
        best.insert(0, machine.dual_coef_[0] @ centred[machine.support_])
        least += model.alpha * (abs(machine.dual_coef_).sum() - best[0] @ best[0] / 2)
        value += hinge_loss(y == label, X @ coef + intercept, sample_weight=weights) + model.alpha / 2 * coef @ coef
    assert 0.999 * least < value < 1.003 * least
    assert model.alpha / 2 * np.sum((model.coef_ - best) ** 2) < 0.003 * least


def separable(rng, shape, n_classes=2, is_unscaled=False):
    X = rng.normal(size=shape)
    y = (X @ rng.normal(size=(shape[1], n_classes))).argmax(axis=1)
    if is_unscaled:
        X = (X + rng.normal(size=(len(X), 3)) @ rng.normal(size=(3, shape[1]))) * rng.lognormal(size=shape[1]) + 50
    return X, y


@pytest.mark.parametrize("is_unscaled", [False, True])
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("shape", [(60, 30), (150, 140), (100, 300), (60, 3200)])
def test_separable_rows(rng, shape, n_classes, is_unscaled):
    X, y = separable(rng, shape, n_classes, is_unscaled)
    assert_optimal(SGDClassifier("hinge", random_state=0).fit(X, y), X, y)


@pytest.mark.parametrize("shape", [(90, 60), (90, 400)])
@pytest.mark.parametrize("form", [np.asfortranarray, np.float32, sp.csr_array])
@pytest.mark.parametrize("settings", [{}, {"batch_size": 16, "shuffle": False}, {"batch_size": None}])
def test_weighted_separable_rows(rng, shape, form, settings):
    X, y = separable(rng, shape)
    weights = rng.integers(0, 4, len(y)).astype(float)
    assert_optimal(
        SGDClassifier("hinge", random_state=0, **settings).fit(form(X), y, sample_weight=weights), X, y, weights
    )


@pytest.mark.parametrize("alpha", [1e-2, 1e-4, 1e-7])
@pytest.mark.parametrize("n_classes", [2, 11])
def test_text_takes_few_epochs(rng, alpha, n_classes):
    X = sp.random_array((300, 20_000), density=0.002, rng=rng, format="csr") / 4
    y = rng.integers(0, n_classes, 300)
    model = SGDClassifier("hinge", alpha=alpha, random_state=0).fit(X, y)
    assert_optimal(model, X, y)
    assert model.n_iter_ < 60


@pytest.mark.parametrize("max_iter", [20, 100])
def test_few_epochs_on_nearly_dependent_rows_still_separate_them(rng, max_iter):
    X, y = separable(rng, (100, 300))
    X += 30 * rng.normal(size=(100, 3)) @ rng.normal(size=(3, 300))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        assert SGDClassifier("hinge", max_iter=max_iter, random_state=0).fit(X, y).score(X, y) == 1


def test_classes_that_converge_at_different_steps():
    X, y = load_wine(return_X_y=True)
    columns, metric = np.c_[(X - X.mean(axis=0)) / X.std(axis=0), np.ones(len(y))], np.r_[1 / X.var(axis=0), 0]
    least = 0  # by the widest margins, since LIBSVM's float32 kernel falls short on these units
    for label in range(3):
        margins = LinearConstraint(columns * np.where(y == label, 1, -1)[:, None], lb=1)
        least += minimize(lambda w: metric @ w**2 / 2, 0 * metric, constraints=margins, method="SLSQP", tol=1e-12).fun
    assert SGDClassifier("hinge", random_state=0).fit(X, y).loss_curve_[-1] == pytest.approx(1e-4 * least, rel=2e-3)


def test_only_some_classes_are_separable():
    X, y = load_digits(return_X_y=True)
    losses = [SGDClassifier("hinge", random_state=seed).fit(X, y).loss_curve_[-1] for seed in range(3)]
    assert max(losses) < 1.003 * min(losses)


def test_large_units_give_the_same_widest_margin(rng):
    X, y = separable(rng, (60, 30))
    small, large = (SGDClassifier("hinge", tol=1e-5, random_state=0).fit(X * unit, y).coef_ * unit for unit in (1, 1e7))
    assert large == pytest.approx(small, abs=0.02)


def test_no_intercept(rng):
    X, y = separable(rng, (30, 500))
    signs = 2.0 * y - 1
    multipliers = np.linalg.solve(X @ X.T, signs)
    assert (multipliers * signs > 0).all()  # so every row is on the margin, and the shortest exact fit is the optimum
    model = SGDClassifier("hinge", fit_intercept=False, tol=1e-6, random_state=0).fit(X, y)
    assert model.coef_[0] == pytest.approx(multipliers @ X, abs=1e-5)


def test_separable_stream(rng):
    X, y = separable(rng, (100, 20))
    streamed = SGDClassifier("hinge", random_state=0).fit(Batches(lambda: [(X, y)]))
    assert streamed.loss_curve_[-1] < 1.02 * SGDClassifier("hinge", random_state=0).fit(X, y).loss_curve_[-1]


def test_a_rare_class(rng):
    X = rng.normal(size=(20_000, 5))
    y = X[:, 0] + rng.normal(size=len(X)) > 3.5
    always_no = 2 * y.mean()
    assert SGDClassifier("hinge", random_state=0).fit(X, y).loss_curve_[-1] < 1.001 * always_no


def test_a_threshold_on_an_unscaled_column(rng):
    X = np.c_[rng.normal(5e4, 15e3, 5000), rng.normal(40, 12, 5000)]
    y = X[:, 0] > 6e4
    slope = 2 / (X[y, 0].min() - X[~y, 0].max())  # of a model with no loss at all
    assert SGDClassifier("hinge", random_state=0).fit(X, y).loss_curve_[-1] < 1.001 * 5e-5 * slope**2


@pytest.mark.parametrize("seed", range(12))
def test_a_weak_signal_in_heavy_tails(seed):
    """Nearly every row is within the margin, where the hinge is flat and a curvature says little of the gap."""
    rng = np.random.default_rng(seed)
    X = rng.standard_t(2, (2000, 2))
    y = 0.3 * X[:, 0] / X[:, 0].std() + rng.logistic(size=len(X)) > 0
    value = SGDClassifier("hinge", alpha=1e-2, random_state=0).fit(X, y).loss_curve_[-1]
    best = SVC(kernel="linear", C=1 / (1e-2 * len(y)), tol=1e-6).fit(X, y)
    assert value < 1.001 * (hinge_loss(y, best.decision_function(X)) + 5e-3 * np.sum(best.coef_**2))


@pytest.mark.parametrize("n_classes", [2, 4])
def test_overlapping_classes_need_no_interior_point_steps(rng, monkeypatch, n_classes):
    monkeypatch.delattr("linfast._descent.hinge.follow_interior")
    X = rng.normal(size=(1500, 8))
    y = (X @ rng.normal(size=(8, n_classes)) + rng.gumbel(size=(len(X), n_classes))).argmax(axis=1)
    assert_optimal(SGDClassifier("hinge", alpha=1e-3, random_state=0).fit(X, y), X, y)


def test_an_intercept_far_from_its_optimum_proves_nothing():
    X, y = rare_class_with_a_heavy_tail(39, 30)
    signed = np.where(y, 1, -1)[:, None] * np.c_[X, np.ones(30)]
    *slopes, _ = minimize(
        lambda coef: coef[:2] @ coef[:2], np.zeros(3), constraints=LinearConstraint(signed, 1), method="SLSQP"
    ).x
    assert_allclose(SGDClassifier("hinge", random_state=0).fit(X, y).coef_[0], slopes, rtol=0.02)
