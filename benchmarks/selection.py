"""Races of cross-validation and curves. A result counts if it has the same scores on the same folds and grid."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn import linear_model, model_selection

import linfast
from benchmarks.fits import ladder, only
from benchmarks.race import Data, Entry, Race


def ridge_cv(name: str, data: Callable[[], Data], cv: int | None, target: float = 2.0) -> Race:
    settings = {"alphas": np.logspace(-2, 4, 20), "cv": cv}
    entries = {
        "linfast": lambda data: [only("", linfast.RidgeCV, **settings)],
        "sklearn": lambda data: [only("", linear_model.RidgeCV, **settings)],
    }
    return Race(name, data, entries, lambda model, data: -model.best_score_, None, target)


def logistic_cv(name: str, data: Callable[[], Data], target: float = 2.0) -> Race:
    settings = {"alphas": np.logspace(4, -4, 10), "cv": 5, "scoring": "neg_log_loss"}
    theirs = partial(linear_model.LogisticRegressionCV, max_iter=1000, **settings)
    entries = {
        "linfast": lambda data: [only("", linfast.LogisticRegressionCV, **settings)],
        "sklearn": lambda data: [
            ladder(name, partial(theirs, solver=name), "tol", [1e-4, 1e-6]) for name in ("newton-cholesky", "lbfgs")
        ],
    }

    def loss(model: Any, data: Data) -> float:
        return -getattr(model, "cv_scores_", model.scores_).mean(axis=0).max()

    return Race(name, data, entries, loss, None, target, 1e-5)


def curve(name: str, data: Callable[[], Data], function: str, model: str = "Ridge", target: float = 2.0) -> Race:
    options: dict[str, Any] = {"train_sizes": np.linspace(0.1, 1, 10)}
    if function == "validation_curve":
        options = {"param_name": "alpha" if model == "Ridge" else "C", "param_range": np.logspace(-3, 3, 10)}

    def entry(functions: Any, models: Any, **settings: Any) -> Entry:
        return Entry("", partial(getattr(functions, function), getattr(models, model)(**settings), cv=5, **options))

    solver = {} if model == "Ridge" else {"solver": "newton-cholesky"}
    entries = {
        "linfast": lambda data: [[entry(linfast, linfast)]],
        "sklearn": lambda data: [[entry(model_selection, linear_model, **solver)]],
    }
    return Race(
        name, data, entries, lambda result, data: -result[-1].mean(), None, target, 1e-8 if model == "Ridge" else 1e-4
    )
