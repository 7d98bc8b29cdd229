"""Races to the optimum of least squares, ridge, logistic and softmax regression."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn import linear_model

import linfast
from benchmarks import older_peers
from benchmarks.race import Data, Entry, Ladder, Race
from benchmarks.stopwatch import fit_new

TOLERANCES = [scale * 10.0**-power for power in range(2, 11) for scale in (1, 0.3)]
ITERATIONS = [4, 5, 6, 7, 8, 10, 12, 15, 19, 24, 30, 38, 48, 60, 80, 110, 150, 220, 320, 500, 1000, 3000]

intelex = partial(older_peers.estimator, "sklearnex")
glum = partial(older_peers.estimator, "glum", "GeneralizedLinearRegressor")


def fitter(estimator: Callable[..., Any], **settings: Any) -> Callable[..., Any]:
    """Fit a new estimator to a race's (X, y) or (X, y, sample_weight)."""
    return partial(fit_new, estimator, settings)


def ladder(label: str, estimator: Callable[..., Any], name: str = "tol", values: Iterable = TOLERANCES) -> Ladder:
    return [Entry(f"{label} {name}={value:.4g}".strip(), fitter(estimator, **{name: value})) for value in values]


def only(label: str, estimator: Callable[..., Any], **settings: Any) -> Ladder:
    return [Entry(label, fitter(estimator, **settings))]


def margins_of(model: Any, data: Data) -> tuple[np.ndarray, np.ndarray]:
    X, coef = data[0], np.atleast_2d(model.coef_).astype(float)
    return (X if sp.issparse(X) else np.asarray(X, float)) @ coef.T + np.asarray(model.intercept_, float), coef


def weighted_sum(losses: np.ndarray, data: Data) -> float:
    return float(losses @ data[2] if len(data) > 2 else losses.sum())


def squared_error(alpha: float, model: Any, data: Data) -> float:
    margins, coef = margins_of(model, data)
    y = np.asarray(data[1], float)
    # The small constant stands in for the optimum where a wide model fits exactly.
    return weighted_sum((margins[:, 0] - y) ** 2, data) + alpha * np.sum(coef**2) + 1e-6 * (y @ y)


def log_loss(C: float, model: Any, data: Data) -> float:
    margins, coef = margins_of(model, data)
    if margins.shape[1] == 1:
        margins = np.c_[np.zeros(len(margins)), margins]
    own = margins[np.arange(len(margins)), np.asarray(data[1])]
    return weighted_sum(np.logaddexp.reduce(margins, axis=1) - own, data) + np.sum(coef**2) / (2 * C)


def total_weight(data: Data) -> float:
    return data[2].sum() if len(data) > 2 else data[0].shape[0]


def glum_ladders(family: str, strength: float, data: Data) -> list[Ladder]:
    model = partial(glum, family=family, l1_ratio=0, alpha=strength / total_weight(data))
    solvers = ["irls-ls"] * (data[0].shape[1] <= 5000) + ["lbfgs"]
    return [ladder(name, partial(model, solver=name, max_iter=3000), "gradient_tol") for name in solvers]


def least_squares(name: str, data: Callable[[], Data], alpha: float = 0.0, target: float = 2.0) -> Race:
    def ours(**settings: Any) -> Any:
        return linfast.Ridge(alpha, **settings) if alpha else linfast.LinearRegression(**settings)

    def sklearn_ladders(data: Data) -> list[Ladder]:
        ridge = partial(linear_model.Ridge, alpha)
        exact = [only("cholesky", ridge, solver="cholesky", fit_intercept=True)]
        iterative = [ladder(solver, partial(ridge, solver=solver)) for solver in ("lsqr", "sparse_cg")]
        ladders = iterative if sp.issparse(data[0]) else exact + iterative + [only("svd", ridge, solver="svd")]
        ladders += [ladder("sag", partial(ridge, solver="sag"))]
        return ladders + ([] if alpha else [only("lstsq", linear_model.LinearRegression)])

    def intelex_ladders(data: Data) -> list[Ladder]:
        return [only("", partial(intelex, "Ridge", alpha) if alpha else partial(intelex, "LinearRegression"))]

    entries = {
        "linfast": lambda data: [only("", ours)],
        "sklearnex": intelex_ladders,
        "sklearn": sklearn_ladders,
        "glum": partial(glum_ladders, "normal", alpha),
    }
    return Race(name, data, entries, partial(squared_error, alpha), fitter(ours, tol=1e-9), target)


def logistic(name: str, data: Callable[[], Data], C: float = 1.0, target: float = 2.0) -> Race:
    def is_binary(data: Data) -> bool:
        return np.max(np.asarray(data[1])) == 1

    def sklearn_ladders(data: Data) -> list[Ladder]:
        model = partial(linear_model.LogisticRegression, alpha=1 / C, max_iter=10_000)
        n_coefficients = data[0].shape[1] * np.max(np.asarray(data[1]))
        solvers = ["newton-cholesky", "newton-cd-gram"] * int(n_coefficients <= 3000) + [
            "newton-cg",
            "lbfgs",
            "newton-cd",
        ]
        ladders = [ladder(solver, partial(model, solver=solver)) for solver in solvers]
        for dual in (False, True) if is_binary(data) else ():
            # LIBLINEAR penalises the intercept; a large constant column makes that matter less.
            liblinear = partial(model, solver="liblinear", dual=dual, intercept_scaling=1 if dual else 100)
            ladders.append(ladder("liblinear dual" if dual else "liblinear", liblinear, values=[0.1, *TOLERANCES]))
        return ladders + [ladder(solver, partial(model, solver=solver)) for solver in ("sag", "saga")]

    def intelex_ladders(data: Data) -> list[Ladder]:
        # Its L-BFGS runs far past a loose tol, so the iterations are tuned instead.
        model = partial(intelex, "LogisticRegression", C=C, tol=1e-12)
        return [ladder(name, partial(model, solver=name), "max_iter", ITERATIONS) for name in ("lbfgs", "newton-cg")]

    def snap_ladders(data: Data) -> list[Ladder]:
        model = partial(
            older_peers.estimator, "snapml", "LogisticRegression", regularizer=1 / C, fit_intercept=True, dual=True
        )
        threads = linfast._threads.available_threads()
        entries = ladder("dual", partial(model, n_jobs=threads), values=[0.1, 0.03, *TOLERANCES])
        if hasattr(data[0], "columns"):  # it takes no frames, so it pays for their conversion
            entries = [Entry(setting, partial(older_peers.on_array, run)) for setting, run in entries]
        return [entries] if is_binary(data) and len(data) == 2 else []  # nor does it take weights

    entries = {
        "linfast": lambda data: [only("", linfast.LogisticRegression, C=C)],
        "sklearn": sklearn_ladders,
        "sklearnex": intelex_ladders,
        "snapml": snap_ladders,
        "glum": lambda data: glum_ladders("binomial", 1 / C, data) if is_binary(data) else [],
    }
    best = fitter(linfast.LogisticRegression, C=C, tol=1e-7)
    return Race(name, data, entries, partial(log_loss, C), best, target)
