"""Races on data frames, and of prediction."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn import linear_model
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import linfast
from benchmarks.fits import glum, ladder, only
from benchmarks.race import Data, Entry, Ladder, Race
from benchmarks.workloads import FLIGHT_NUMBERS, flights_frame

FLIGHT_CATEGORIES = ["carrier", "origin", "dest", "tailnum"]


def categorical_flights(name: str, is_classifier: bool) -> Race:
    """At alpha = C = 1, with four columns of a categorical type and 4,160 levels."""

    def data() -> Data:
        frame = flights_frame()
        X = frame[FLIGHT_NUMBERS + FLIGHT_CATEGORIES].astype(dict.fromkeys(FLIGHT_CATEGORIES, "category"))
        return X, (frame["arr_delay"] > 15).to_numpy(int) if is_classifier else frame["arr_delay"].to_numpy()

    def objective(model: Any, data: Data) -> float:
        (X, y), coef = data, (model[-1] if hasattr(model, "steps") else model).coef_
        if hasattr(model, "predict"):
            margins = getattr(model, "decision_function", model.predict)(X)
        else:  # glum's, which sends only coefficients: the numbers', then each category's in turn
            levels = OneHotEncoder().fit_transform(X[FLIGHT_CATEGORIES])
            slopes, effects = np.split(coef, [len(FLIGHT_NUMBERS)])
            margins = X[FLIGHT_NUMBERS].to_numpy() @ slopes + levels @ effects + model.intercept_
        losses = np.logaddexp(0, margins) - y * margins if is_classifier else (margins - y) ** 2 / 2
        return losses.sum() + np.sum(coef**2) / 2

    def encoded(**settings: Any) -> Any:
        encoder = make_column_transformer((OneHotEncoder(), FLIGHT_CATEGORIES), remainder="passthrough")
        cls = partial(linear_model.LogisticRegression, max_iter=10_000) if is_classifier else linear_model.Ridge
        return make_pipeline(encoder, cls(**settings))

    def sklearn_ladders(data: Data) -> list[Ladder]:
        solvers = ("newton-cholesky", "newton-cg", "liblinear") if is_classifier else ("sparse_cg", "lsqr")
        return [ladder(solver, partial(encoded, solver=solver), "tol", 10.0 ** -np.arange(3, 11)) for solver in solvers]

    def glum_ladders(data: Data) -> list[Ladder]:
        settings = {"family": "binomial" if is_classifier else "normal", "l1_ratio": 0, "alpha": 1 / len(data[1])}
        model = partial(glum, **settings)
        return [ladder("irls-ls", model, "gradient_tol", 10.0 ** -np.arange(2, 9))]

    ours = linfast.LogisticRegression if is_classifier else linfast.Ridge
    entries = {"linfast": lambda data: [only("", ours)], "glum": glum_ladders, "sklearn": sklearn_ladders}
    return Race(name, data, entries, objective, only("", ours, tol=1e-7)[0].run, 3)


def prediction(
    name: str, table: Callable[[], Data], estimator: str, method: str, calls: int = 1, target: float = 2
) -> Race:
    """Of all the rows at once or, with several `calls`, of the first row that many times."""

    def entry(library: Any, data: Data) -> list[Ladder]:
        model = getattr(library, estimator)()
        vars(model).update(data[1])
        predict = getattr(model, method)

        def run(X: Any, _: Any) -> np.ndarray:
            for _ in range(calls):
                result = predict(X)
            return result

        return [[Entry("", run)]]

    def data() -> Data:
        X, y = table()
        n_classes, rng = len(np.unique(y)) if y.dtype.kind == "i" else 0, np.random.default_rng(0)
        coef = rng.normal(size=(n_classes if n_classes > 2 else y.size // len(y), X.shape[1]))
        fitted = {
            "coef_": coef if n_classes or y.ndim > 1 else coef[0],
            "intercept_": np.ones(len(coef)),
            "n_features_in_": X.shape[1],
        }
        return X[:1] if calls > 1 else X, fitted | ({"classes_": np.arange(n_classes)} if n_classes else {})

    entries = {"linfast": partial(entry, linfast), "sklearn": partial(entry, linear_model)}
    return Race(
        name, data, entries, lambda result, data: np.square(result, dtype=float).sum(), None, target, calls=calls
    )
