"""A fitted model with every kind of state. `python -m tests.saving.models` saves them for a new format version."""

import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.model_selection import RepeatedKFold

import linfast
from linfast._saving.container import VERSION

FOLDER = Path(__file__).parent / "files"
N_HASHED = 12_001


def rows(start=0, count=60):
    """Made by formula, so that they stay the same whatever becomes of NumPy's generators."""
    n = np.arange(start, start + count)
    frame = pd.DataFrame({"a": n * 7 % 11 + 1000.5, "b": n * 5 % 13 - 6.25, "c": np.array(["x", "y", "z"])[n % 3]})
    y = frame["a"].to_numpy() - frame["b"].to_numpy() + n * 3 % 7
    return {
        "frame": frame,
        "array": frame[["a", "b"]].to_numpy(),
        "y": y,
        "labels": np.array(["p", "q", "r"])[y.astype(int) // 3 % 3],
    }


def inputs(model, data):
    X = data["frame" if hasattr(model, "feature_names_in_") else "array"]
    return hashed(X) if model.n_features_in_ == N_HASHED else X, data["labels" if hasattr(model, "classes_") else "y"]


def hashed(X):
    """An indicator for each column's value."""
    columns = (X * 37).astype(int) % N_HASHED
    return sp.csr_array((np.ones(X.size), columns.ravel(), np.arange(0, X.size + 1, 2)), (len(X), N_HASHED))


def fitted_models():
    frame, X, y, labels = rows().values()
    with warnings.catch_warnings(action="ignore"):
        return {
            "ols": linfast.LinearRegression().fit(frame, y),
            "ridge": linfast.Ridge(np.array([2.0]), tikhonov=sp.csr_array([[1.0, -1.0]])).partial_fit(X, y),
            "ridge-classifier": linfast.RidgeClassifier(class_weight={"p": 2.0}).fit(X, labels),
            "ridge-cv": linfast.RidgeCV((0.1, 10), cv=RepeatedKFold(n_splits=2, n_repeats=2, random_state=1)).fit(
                frame, y
            ),
            "polynomial": linfast.PolynomialRegression(3, 0.1).fit(frame, y),
            "logistic": linfast.LogisticRegression(C=np.inf, random_state=np.random.default_rng(0)).fit(frame, labels),
            "logistic-cv": linfast.LogisticRegressionCV(Cs=2, cv=2).fit(X, labels),
            "sgd": linfast.SGDRegressor(eta0=1e-7, average=True, max_iter=1, store_path=True, batch_size=20).fit(X, y),
            "sgd-hashed": linfast.SGDRegressor(random_state=0).partial_fit(hashed(X), y),
            "sgd-classifier": linfast.SGDClassifier(random_state=np.random.RandomState(0)).partial_fit(
                frame, labels, list("pqr")
            ),
        }


def answers(model):
    """Its margins on new rows; then the same after fitting those too, if it can."""
    X, y = inputs(model, rows(100, 5))
    method = "decision_function" if hasattr(model, "classes_") else "predict"
    found = [getattr(model, method)(X).tolist()]
    return found + ([getattr(model.partial_fit(X, y), method)(X).tolist()] if hasattr(model, "partial_fit") else [])


if __name__ == "__main__":
    (folder := FOLDER / f"version-{VERSION}").mkdir(parents=True)
    models = fitted_models()
    for name, model in models.items():
        linfast.save(model, folder / f"{name}.linfast")
    (folder / "answers.json").write_text(json.dumps({name: answers(model) for name, model in models.items()}) + "\n")
