"""Explicit schedules take exactly the textbook's steps."""

import re

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn import linear_model

from linfast import DivergenceError, SGDClassifier, SGDRegressor, reference
from tests.helpers import LAYOUTS, assert_fit, labels_for, table, targets_for

TASKS = [("squared_error", 0), ("huber", 0), ("log_loss", 2), ("log_loss", 10), ("hinge", 2), ("hinge", 3)]


def task(rng, X, loss, n_classes):
    return (SGDClassifier, labels_for(rng, X, n_classes)) if n_classes else (SGDRegressor, targets_for(rng, X))


def in_order(cls, loss="squared_error", **settings):
    return cls(loss, **{"shuffle": False, "tol": None, "max_iter": 3, "learning_rate": "constant", **settings})


@pytest.mark.usefixtures("build")
@pytest.mark.parametrize(("loss", "n_classes"), TASKS)
@pytest.mark.parametrize("batch_size", [1, 2, 37, None])
def test_every_batch_size_and_layout(rng, loss, n_classes, batch_size):
    for n_columns, intercept, average in [(19, True, 0), (3, False, 1), (11, True, 3)]:
        X = table(rng, 151, n_columns)
        cls, y = task(rng, X, loss, n_classes)
        weights = None if not average else rng.uniform(0, 3, 151)
        expected = reference.gradient_descent(X, y, 0.01, 3, batch_size, loss, 0.3, weights, intercept, 0.1, average)
        model = in_order(
            cls, loss, eta0=0.01, alpha=0.3, batch_size=batch_size, fit_intercept=intercept, average=average
        )
        for form in LAYOUTS.values():
            assert_fit(model.fit(form(X), y, sample_weight=weights), expected, 1e-10)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("batch_size", [17_000, None])
@pytest.mark.parametrize(("loss", "n_classes"), TASKS[1::2])
def test_large_batches(rng, form, batch_size, loss, n_classes):
    X = table(rng, 40_000, 30)
    cls, y = task(rng, X, loss, n_classes)
    expected = reference.gradient_descent(X, y, 0.05, 3, batch_size, loss, 0.01, average=2)
    model = in_order(cls, loss, eta0=0.05, alpha=0.01, batch_size=batch_size, average=2)
    assert_fit(model.fit(form(X), y), expected, 1e-10)


@pytest.mark.usefixtures("build")
@pytest.mark.parametrize(("loss", "n_classes"), TASKS[1::2])
@pytest.mark.parametrize("n_threads", [2, 7])
def test_batches_shared_among_threads(rng, monkeypatch, loss, n_classes, n_threads):
    """With more threads than cores, the leader must take slices over from helpers."""
    monkeypatch.setattr("linfast._descent.steps.threads_for", lambda *_: n_threads)
    X = table(rng, 5003, 45).astype(np.float32).astype(float)
    cls, y = task(rng, X, loss, n_classes)
    weights = rng.uniform(0, 3, len(y))
    expected = reference.gradient_descent(X, y, 0.01, 3, 1000, loss, 0.3, weights)
    model = in_order(cls, loss, eta0=0.01, alpha=0.3, batch_size=1000)
    for form in (X, X.astype(np.float32), np.asfortranarray(X)):
        first = model.fit(form, y, sample_weight=weights).coef_
        assert_fit(model, expected, 1e-10)
        assert (model.fit(form, y, sample_weight=weights).coef_ == first).all()


@pytest.mark.parametrize("settings", [{"tol": None, "max_iter": 15}, {"tol": 0.01}, {"learning_rate": "adaptive"}])
def test_losses_found_together_are_those_found_one_by_one(rng, monkeypatch, settings):
    X = table(rng, 300, 9)
    y, settings = targets_for(rng, X), {"learning_rate": "constant", "eta0": 0.01, "random_state": 0, **settings}
    together = SGDRegressor(**settings).fit(X, y)
    monkeypatch.setattr("linfast._descent.problem.MODELS_PER_PASS", 1)
    alone = SGDRegressor(**settings).fit(X, y)
    assert_allclose(together.loss_curve_, alone.loss_curve_, rtol=1e-12)
    assert together.t_ == alone.t_
    assert_fit(together, alone, 0)


@pytest.mark.parametrize(
    ("settings", "rate"),
    [
        ({"learning_rate": "invscaling", "eta0": 0.1}, lambda t: 0.1 / t**0.5),
        ({"learning_rate": "auto", "eta0": 0.1, "power_t": 0.25}, lambda t: 0.1 / t**0.25),
        ({"learning_rate": "optimal"}, lambda t: 1 / (0.01 * (t - 1 + 0.01**-0.75))),
        ({"eta0": 100.0}, lambda t: 100.0),  # the decay factor is exactly zero
    ],
)
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_schedules(rng, settings, rate, form):
    X = table(rng, 60, 5) / 100
    y = labels_for(rng, X)
    expected = reference.gradient_descent(X, y, rate, 3, 4, "hinge", 0.01, fit_intercept=False, average=1)
    model = in_order(SGDClassifier, "hinge", alpha=0.01, batch_size=4, average=True, fit_intercept=False, **settings)
    assert_fit(model.fit(form(X), y), expected, 1e-10)


@pytest.mark.parametrize("learning_rate", ["constant", "invscaling", "optimal"])
def test_agrees_with_scikit_learn(rng, learning_rate):
    X = table(rng, 100, 5)
    y, eta0 = labels_for(rng, X), {} if learning_rate == "optimal" else {"eta0": 0.1}
    ours, theirs = (
        in_order(cls, "log_loss", alpha=0.01, learning_rate=learning_rate, **eta0).fit(X, y)
        for cls in (SGDClassifier, linear_model.SGDClassifier)
    )
    assert_fit(ours, theirs, 1e-7)


@pytest.mark.parametrize("size", [1, 20])
@pytest.mark.parametrize(("loss", "n_classes"), TASKS[::3])
def test_partial_fits_are_an_epoch(rng, size, loss, n_classes):
    X = table(rng, 200, 6)
    cls, y = task(rng, X, loss, n_classes)
    model = in_order(cls, loss, learning_rate="invscaling", average=50)
    for start in range(0, 200, size):
        model.partial_fit(X[start : start + size], y[start : start + size], *[np.unique(y)] * bool(n_classes))
    whole = in_order(cls, loss, learning_rate="invscaling", average=50, max_iter=1).fit(X, y)
    assert_fit(model, whole, 1e-12)
    assert model.t_ == whole.t_ == 201


def test_loss_curve_and_path(rng):
    X = table(rng, 50, 2)
    y = targets_for(rng, X)
    model = in_order(SGDRegressor, batch_size=20, alpha=0.1, store_path=True).fit(X, y)
    assert model.coef_path_.shape == (10, 2)
    for epoch in (1, 2, 3):
        coef, intercept = reference.gradient_descent(X, y, 0.01, epoch, 20, alpha=0.1)
        assert_allclose([*model.coef_path_[3 * epoch], *model.intercept_path_[3 * epoch]], [*coef, *intercept])
        assert_allclose(model.loss_curve_[epoch - 1], np.mean((X @ coef + intercept - y) ** 2) / 2 + 0.05 * coef @ coef)


def test_a_long_path_is_thinned(rng):
    X = table(rng, 10_001, 2)
    model = in_order(SGDRegressor, store_path=True).fit(X, targets_for(rng, X))
    assert 5000 <= len(model.coef_path_) <= 10_001
    assert model.path_steps_[[0, 1, -1]].tolist() == [0, 4, 30_003]
    assert_allclose(model.coef_path_[-1], model.coef_)


@pytest.mark.parametrize("batch_size", [1, 16, None])
@pytest.mark.parametrize("cls", [SGDRegressor, SGDClassifier])
def test_divergence_raises_with_a_stable_rate(rng, batch_size, cls):
    X = rng.uniform(0, 100, (300, 2))
    y = labels_for(rng, X)
    model = cls(learning_rate="constant", eta0=5.0, batch_size=batch_size, max_iter=30, tol=None, random_state=0)
    with pytest.raises(DivergenceError) as error:
        model.fit(X, y)
    assert not hasattr(model, "coef_")
    stable = float(re.search(r"eta0=(\S+) is stable", str(error.value))[1])
    assert model.set_params(eta0=stable).fit(X, y).loss_curve_[-1] < (0.5 if cls is SGDRegressor else 1)


def test_slow_divergence_of_batch_descent(rng):
    X = table(rng, 100, 2)
    limit = 2 / np.linalg.norm(np.c_[X, np.ones(100)], 2) ** 2 * 100
    model = in_order(SGDRegressor, batch_size=None, max_iter=200, alpha=0)
    y = targets_for(rng, X)
    assert (np.diff(model.set_params(eta0=0.999 * limit).fit(X, y).loss_curve_) < 0).all()
    with pytest.raises(DivergenceError):
        model.set_params(eta0=1.001 * limit).fit(X, y)


def test_a_diverging_or_bad_batch_leaves_the_model_as_it_was(rng):
    X = table(rng, 100, 3)
    y = targets_for(rng, X)
    model, untouched = (in_order(SGDRegressor).partial_fit(X, y) for _ in range(2))
    with pytest.raises(DivergenceError):
        model.partial_fit(1000 * X, y)
    for n_rows in (1, 5):
        with pytest.raises(ValueError, match="X contains NaN at row 0, column 0"):
            model.partial_fit(np.nan * X[:n_rows], y[:n_rows])
    assert_fit(model.partial_fit(X, y), untouched.partial_fit(X, y), 0)


def test_adaptive_schedule_ends_closer_than_constant(rng):
    X = table(rng, 300, 3)
    y = targets_for(rng, X)
    fits = [SGDRegressor(learning_rate=name, eta0=0.1, random_state=0).fit(X, y) for name in ("adaptive", "constant")]
    assert fits[0].loss_curve_[-1] < min(fits[1].loss_curve_)


def test_a_large_target_or_weight_is_not_mistaken_for_divergence(rng):
    X = table(rng, 50_000, 2)
    y = targets_for(rng, X)
    model = in_order(SGDRegressor, eta0=1e-6, max_iter=1).fit(X, y)
    model.partial_fit(X[:2], y[:2]).partial_fit(X[:1], [1e4]).partial_fit(X[:2], y[:2] + 1e4, [1e3, 1])
    assert model.t_ == 50_006


def test_averaging_can_start_and_stop_between_calls(rng):
    X, y = rng.normal(size=(50, 3)), rng.normal(size=50)
    settings = {"learning_rate": "constant", "shuffle": False}
    plain, later, switched = (SGDRegressor(average=start, **settings).partial_fit(X, y) for start in (0, 51, 0))
    assert_allclose(switched.set_params(average=True).partial_fit(X, y).coef_, later.partial_fit(X, y).coef_)
    expected = plain.partial_fit(X, y).partial_fit(X, y).coef_
    assert_allclose(switched.set_params(average=False).partial_fit(X, y).coef_, expected)
