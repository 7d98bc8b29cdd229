"""Races of gradient descent."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn import linear_model
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import linfast
from benchmarks.fits import ladder, only
from benchmarks.race import Data, Entry, Ladder, Race

ALPHA = 1e-4
N_EPOCHS = 5


def objective(model: Any, data: Data) -> float:
    """The mean loss plus the penalty, on the columns as given."""
    X, y = data
    if hasattr(model, "steps"):
        coef = np.ravel(model[1].coef_) / model[0].scale_
        intercept = model[1].intercept_ - coef @ model[0].mean_
    else:
        coef, intercept = (np.ravel(model.coef_), model.intercept_) if hasattr(model, "coef_") else model
    margins = X @ coef.astype(float) + intercept
    losses = np.logaddexp(0, margins) - y * margins if y.dtype.kind == "i" else (margins - y) ** 2 / 2
    return losses.mean() + ALPHA / 2 * coef @ coef


def fixed_epochs(name: str, data: Callable[[], Data], rate: float, target: float = 2.0) -> Race:
    """The same shuffled epochs at the same rate."""
    settings = {"loss": "log_loss", "learning_rate": "constant", "eta0": rate, "max_iter": N_EPOCHS, "tol": None}
    ours, theirs = (
        only("", cls, random_state=0, **settings) for cls in (linfast.SGDClassifier, linear_model.SGDClassifier)
    )
    entries = {"linfast": lambda data: [ours], "sklearn": lambda data: [theirs]}
    return Race(name, data, entries, objective, theirs[0].run, target, allowed_gap=0.02)


def numpy_loop(X: np.ndarray, y: np.ndarray, size: int, rate: float) -> tuple[np.ndarray, float]:
    rng, coef, intercept = np.random.default_rng(0), np.zeros(X.shape[1]), 0.0
    for _ in range(N_EPOCHS):
        order = rng.permutation(len(y))
        for start in range(0, len(y), size):
            picks = order[start : start + size]
            batch = X.take(picks, axis=0)
            slopes = (expit(batch @ coef + intercept) - y.take(picks)) * (rate / len(picks))
            coef *= 1 - rate * ALPHA
            coef -= slopes @ batch
            intercept -= slopes.sum()
    return coef, intercept


def mini_batches(name: str, data: Callable[[], Data], size: int) -> Race:
    settings = {"learning_rate": "constant", "eta0": 0.03, "max_iter": N_EPOCHS, "tol": None, "batch_size": size}
    loop = Entry("loop", partial(numpy_loop, size=size, rate=0.03))
    entries = {"linfast": lambda data: [only("", linfast.SGDClassifier, **settings)], "numpy": lambda data: [[loop]]}
    return Race(name, data, entries, objective, loop.run, 5, allowed_gap=0.02)


def untuned(name: str, data: Callable[[], Data], is_classifier: bool) -> Race:
    """To within 1% of the optimum: our defaults, against a scaler and scikit-learn's best rate and fewest epochs."""

    def scaled(**settings: Any) -> Any:
        cls = partial(linear_model.SGDClassifier, "log_loss") if is_classifier else linear_model.SGDRegressor
        return make_pipeline(StandardScaler(), cls(alpha=1e-7, tol=None, random_state=0, **settings))

    def sklearn_ladders(data: Data) -> list[Ladder]:
        return [
            ladder(
                f"{rate:g}{' averaged' * average}",
                partial(scaled, learning_rate="constant", eta0=rate, average=average),
                "max_iter",
                [1, 2, 3, 5, 8, 13, 21, 34],
            )
            for average in (True, False)
            for rate in (0.01, 0.03, 0.1, 0.003, 0.001, 1e-4, 3e-5)
        ]

    def optimum(X: np.ndarray, y: np.ndarray) -> Any:
        strength = ALPHA * len(y)
        return (linfast.LogisticRegression(C=1 / strength) if is_classifier else linfast.Ridge(strength)).fit(X, y)

    ours = only("", linfast.SGDClassifier if is_classifier else linfast.SGDRegressor, random_state=0)
    return Race(
        name, data, {"linfast": lambda data: [ours], "sklearn": sklearn_ladders}, objective, optimum, allowed_gap=0.01
    )


def streaming(
    name: str, data: Callable[[], Data], n_calls: int, size: int = 1, target: float = 2, same_rate: bool = False
) -> Race:
    """Against a constant rate: our defaults, or that same rate."""

    def stream(model: Callable[[], Any], X: np.ndarray, y: np.ndarray) -> Any:
        fitted = model().partial_fit(X[:size], y[:size], classes=[0, 1])
        for i in range(size, n_calls * size, size):
            fitted.partial_fit(X[i : i + size], y[i : i + size])
        return fitted

    constant = {"loss": "log_loss", "learning_rate": "constant", "eta0": 0.01}
    ours = Entry("", partial(stream, partial(linfast.SGDClassifier, **constant if same_rate else {})))
    theirs = Entry("constant", partial(stream, partial(linear_model.SGDClassifier, **constant)))
    entries = {"linfast": lambda data: [[ours]], "sklearn": lambda data: [[theirs]]}
    return Race(name, data, entries, objective, theirs.run, target, allowed_gap=0.02, calls=n_calls)
