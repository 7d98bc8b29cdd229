"""The sweep: other shapes, forms and data than the headline races, each with a target of 2x."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from sklearn import linear_model
from sklearn.base import is_classifier

import linfast
from benchmarks.descent import fixed_epochs, streaming, untuned
from benchmarks.extras import activation, polynomial, summary
from benchmarks.fits import least_squares, logistic, only
from benchmarks.pipelines import prediction
from benchmarks.race import Data, Entry, Ladder, Race
from benchmarks.selection import curve, logistic_cv, ridge_cv
from benchmarks.sweep_data import (
    FORMS,
    bundled,
    counts,
    dense,
    embeddings,
    factors,
    hashed,
    heavy_tails,
    many_targets,
    mixed_types,
    one_hot,
    rare_class,
    reviews,
    sparse,
    text_labels,
    with_timestamp,
)
from benchmarks.workloads import adult, fashion_mnist, telecom_churn

NEVER_FASTEST = ("sag", "svd")  # in any headline race, and slow to rule out


def ridge_classifier(name: str, data: Callable[[], Data]) -> Race:
    entries = {
        "linfast": lambda data: [only("", linfast.RidgeClassifier)],
        "sklearn": lambda data: [only("", linear_model.RidgeClassifier)],
    }
    return Race(name, data, entries, lambda model, data: np.sum(model.coef_**2), None)


def bias_variance(name: str) -> Race:
    """scikit-learn has no such function, so its entry is the loop that a user would write."""

    def theirs(X: np.ndarray, y: np.ndarray) -> float:
        rng = np.random.default_rng(0)
        samples = (rng.integers(0, len(y), len(y)) for _ in range(50))
        return np.var([linear_model.Ridge().fit(X[picks], y[picks]).predict(X) for picks in samples], axis=0).mean()

    def ours(X: np.ndarray, y: np.ndarray) -> float:
        return linfast.bias_variance(linfast.Ridge(), X, y, X_test=X, y_test=y, n_resamples=50).variance

    entries = {"linfast": lambda data: [[Entry("", ours)]], "sklearn": lambda data: [[Entry("loop", theirs)]]}
    return Race(name, partial(dense, 10_000, 30), entries, lambda variance, data: variance, None, allowed_gap=0.25)


def score(name: str, data: Callable[[], Data], estimator: str) -> Race:
    def entry(library: Any, data: Data) -> list[Ladder]:
        model = getattr(library, estimator)()
        vars(model).update(coef_=np.cos(np.arange(data[0].shape[1])), intercept_=np.ones(1))
        if is_classifier(model):
            model.coef_, model.classes_ = model.coef_[None], np.unique(data[1])
        return [[Entry("", model.score)]]

    entries = {"linfast": partial(entry, linfast), "sklearn": partial(entry, linear_model)}
    return Race(name, data, entries, lambda score, data: abs(score), None)


def size(n_rows: int, n_columns: int) -> str:
    return f"{n_rows:,} x {n_columns:,}"


def races() -> list[Race]:
    found = []
    for shape in [(100, 2), (10_007, 37), (10_000_000, 2), (60_001, 301), (301, 5003)]:
        found.append(least_squares(f"OLS, {size(*shape)}", partial(dense, *shape)))
    for shape in [(100, 20), (3001, 999), (8000, 3000), (1000, 20_000)]:
        found.append(least_squares(f"ridge, {size(*shape)}", partial(dense, *shape), 1.0))
    for shape in [(100, 2), (10_007, 37), (10_000_000, 2), (20_000, 1001), (500, 20_000)]:
        found.append(logistic(f"logistic, {size(*shape)}", partial(dense, *shape, 2)))
    for *shape, n_classes in [(1000, 10, 3), (100_003, 21, 10), (20_000, 50, 100)]:
        found.append(logistic(f"softmax, {size(*shape)}, {n_classes} classes", partial(dense, *shape, n_classes)))
    for form in [*FORMS, "weights"]:
        found.append(least_squares(f"OLS, 300,001 x 43, {form}", partial(dense, 300_001, 43, 0, form)))
        found.append(logistic(f"logistic, 300,001 x 43, {form}", partial(dense, 300_001, 43, 2, form)))
    for *shape, per_row, form in [
        (200_000, 200, 10, "csr"),
        (100_000, 20_000, 30, "csr"),
        (100_000, 20_000, 30, "csc"),
    ]:
        label = f"{size(*shape)}, {form.upper()}"
        found.append(least_squares(f"ridge, {label}", partial(sparse, *shape, per_row, 0, form), 1.0))
        found.append(logistic(f"logistic, {label}", partial(sparse, *shape, per_row, 2, form)))
    return [
        *found,
        least_squares("OLS, 2,003 x 299", partial(dense, 2003, 299)),
        least_squares("OLS, 19,001 x 701, float32", partial(dense, 19_001, 701, 0, "float32")),
        least_squares("ridge, 5,001 x 199", partial(dense, 5001, 199), 1.0),
        least_squares("ridge, 101 x 2,003", partial(dense, 101, 2003), 1.0),
        least_squares("ridge, 1,801 x 1,201", partial(dense, 1801, 1201), 1.0),
        least_squares("ridge, 1,201 x 1,801", partial(dense, 1201, 1801), 1.0),
        logistic("logistic, 2,003 x 299", partial(dense, 2003, 299, 2)),
        logistic("logistic, 5,001 x 101", partial(dense, 5001, 101, 2)),
        logistic("logistic, 1,001 x 999", partial(dense, 1001, 999, 2)),
        logistic("logistic, 9,001 x 2,999, strong penalty", partial(dense, 9001, 2999, 2), C=1e-3),
        logistic("logistic, 19,001 x 601, Fortran", partial(dense, 19_001, 601, 2, "Fortran")),
        logistic("softmax, 5,001 x 299, 7 classes", partial(dense, 5001, 299, 7)),
        logistic("softmax, 50,001 x 149, 3 classes", partial(dense, 50_001, 149, 3)),
        ridge_cv("RidgeCV, 3,001 x 499, leave-one-out", partial(dense, 3001, 499), None),
        fixed_epochs("SGD, 9,001 x 199", partial(dense, 9001, 199, 2), 1e-3),
        logistic("logistic, 15,000 x 768 embeddings, float32", partial(embeddings, 15_000, 768, 2, "f4")),
        logistic("logistic, 5,003 x 1,024 embeddings, float32", partial(embeddings, 5003, 1024, 2, "f4")),
        logistic("logistic, 3,000 x 1,536 embeddings", partial(embeddings, 3000, 1536, 2, "f8"), C=10),
        logistic("softmax, 12,000 x 384 embeddings, 10 classes, float32", partial(embeddings, 12_000, 384, 10, "f4")),
        least_squares("ridge, 15,000 x 768 embeddings, float32", partial(embeddings, 15_000, 768, 0, "f4"), 1.0),
        logistic("logistic, 11,003 x 887, float32", partial(dense, 11_003, 887, 2, "float32")),
        logistic("logistic, 70,001 x 353", partial(dense, 70_001, 353, 2)),
        logistic("logistic, 211 x 3,001", partial(dense, 211, 3001, 2)),
        logistic("softmax, 7,001 x 1,103, 4 classes", partial(dense, 7001, 1103, 4), C=0.01),
        logistic("softmax, 401 x 4,001, 5 classes", partial(dense, 401, 4001, 5)),
        logistic("logistic, 3,000 x 50,000, CSR", partial(sparse, 3000, 50_000, 80, 2)),
        least_squares("ridge, 3,000 x 50,000, CSR", partial(sparse, 3000, 50_000, 80), 1.0),
        least_squares("ridge, 30,000 x 2,000, CSR", partial(sparse, 30_000, 2000, 50), 10.0),
        least_squares("ridge, 30,011 x 1,511", partial(dense, 30_011, 1511), 1.0),
        least_squares("ridge, 503 x 7,001, float32", partial(dense, 503, 7001, 0, "float32"), 1.0),
        least_squares("OLS, 100,003 x 211, float32", partial(dense, 100_003, 211, 0, "float32")),
        least_squares("OLS, 701 x 131", partial(dense, 701, 131)),
        least_squares("ridge, hashed words", partial(hashed, 0), 1.0),
        logistic("logistic, hashed words", partial(hashed, 2)),
        logistic("softmax, hashed words, 4 classes", partial(hashed, 4)),
        fixed_epochs("SGD, 12,001 reviews", partial(reviews, 12_001, 2), 0.1),
        fixed_epochs("SGD, hashed words", partial(hashed, 2), 0.1),
        streaming("SGD partial_fit, 1,000 rows of hashed words", partial(hashed, 2), 10, 1000),
        streaming("SGD partial_fit, 1,000 rows of 61", partial(dense, 50_000, 61, 2), 50, 1000),
        streaming("SGD partial_fit at the same rate, hashed words", partial(hashed, 2), 10, 1000, same_rate=True),
        streaming("SGD partial_fit at the same rate, reviews", partial(reviews, 12_001, 2), 12, 1000, same_rate=True),
        streaming("SGD partial_fit at the same rate, 503 x 83", partial(dense, 25_150, 83, 2), 50, 503, same_rate=True),
        prediction("predict, one row of hashed words", partial(hashed, 2), "LogisticRegression", "predict", 200),
        prediction("predict, hashed words, 4 classes", partial(hashed, 4), "LogisticRegression", "predict"),
        prediction(
            "predict, 3,001 x 499, 100 classes", partial(dense, 3001, 499, 100), "LogisticRegression", "predict"
        ),
        logistic("softmax, 10,000 x 64, 300 classes", partial(dense, 10_000, 64, 300)),
        least_squares("ridge, 11,003 x 60,013 CSR, weak penalty", partial(sparse, 11_003, 60_013, 100), 1e-3),
        least_squares("OLS, 3,001 x 60,013, CSR", partial(sparse, 3001, 60_013, 100)),
        least_squares("OLS, 200,003 x 5,003, CSR", partial(sparse, 200_003, 5003, 20)),
        least_squares("ridge, word counts", partial(counts, 0), 10.0),
        logistic("logistic, word counts", partial(counts, 2), C=0.1),
        least_squares("ridge, 7,001 x 1,103, hidden factors", partial(factors, 7001, 1103), 1.0),
        least_squares("ridge, 601 x 4,001, hidden factors", partial(factors, 601, 4001), 1.0),
        logistic("logistic, 20,011 x 401, hidden factors", partial(factors, 20_011, 401, 2)),
        least_squares("ridge, 21,001 x 557, nearly collinear", partial(factors, 21_001, 557, 0, 0.01), 1.0),
        logistic("logistic, 9,001 x 503, nearly collinear", partial(factors, 9001, 503, 2, 0.01)),
        untuned("SGD untuned, 30,011 x 301, hidden factors", partial(factors, 30_011, 301, 2), True),
        least_squares("OLS, polars of mixed types", partial(mixed_types, pl.DataFrame)),
        logistic("logistic, pandas of mixed types", partial(mixed_types, pd.DataFrame, 2)),
        prediction("predict, polars of mixed types", partial(mixed_types, pl.DataFrame), "Ridge", "predict"),
        prediction("predict, word counts", partial(counts, 2), "LogisticRegression", "predict"),
        prediction("predict, hashed words", partial(hashed, 2), "LogisticRegression", "predict"),
        prediction(
            "predict, 100,000 x 20,000, CSC", partial(sparse, 100_000, 20_000, 30, 0, "csc"), "Ridge", "predict"
        ),
        prediction("predict, 3,001 x 601, 503 targets", partial(many_targets, 3001, 601, 503), "Ridge", "predict"),
        prediction("predict, 301 x 2,003, polars", partial(dense, 301, 2003, 0, "polars"), "Ridge", "predict"),
        least_squares("ridge, 503 x 5,003, a timestamp", partial(with_timestamp, 503, 5003), 1.0),
        least_squares("OLS, 2,001 reviews", partial(reviews, 2001, 0)),
        ridge_cv("RidgeCV, 2,001 reviews, leave-one-out", partial(reviews, 2001, 0), None),
        ridge_classifier("RidgeClassifier, 9,001 reviews, 4 classes", partial(reviews, 9001, 4)),
        logistic("softmax, 9,001 reviews, 4 classes", partial(reviews, 9001, 4)),
        logistic("softmax, 5,003 reviews, 19 classes", partial(reviews, 5003, 19)),
        least_squares("OLS, heavy tails", partial(heavy_tails, 0)),
        least_squares("OLS, one-hot", partial(one_hot, 0)),
        least_squares("ridge, one-hot", partial(one_hot, 0), 1.0),
        least_squares("ridge, 20,000 x 500, strong penalty", partial(dense, 20_000, 500), 1e5),
        least_squares("ridge, diabetes", partial(bundled, "diabetes"), 0.1),
        logistic("logistic, heavy tails", partial(heavy_tails, 2)),
        logistic("logistic, rare class", rare_class),
        logistic("logistic, one-hot", partial(one_hot, 2)),
        logistic("logistic, 50,000 x 200, strong penalty", partial(dense, 50_000, 200, 2), C=1e-4),
        logistic("logistic, 20,000 x 5,000 CSR, weak penalty", partial(sparse, 20_000, 5000, 30, 2), C=100),
        logistic("logistic, Adult (a9a)", adult),
        logistic("logistic, telecom churn", telecom_churn),
        logistic("logistic, breast cancer", partial(bundled, "breast_cancer")),
        logistic("softmax, 20,000 x 5,000 CSR, 20 classes", partial(sparse, 20_000, 5000, 30, 20)),
        logistic("softmax, digits", partial(bundled, "digits"), C=0.1),
        logistic("softmax, wine", partial(bundled, "wine")),
        ridge_classifier("RidgeClassifier, Fashion-MNIST", fashion_mnist),
        ridge_classifier("RidgeClassifier, 200,000 x 20, 3 classes", partial(dense, 200_000, 20, 3)),
        fixed_epochs("SGD, 1,000 x 10", partial(dense, 1000, 10, 2), 1e-3),
        fixed_epochs("SGD, 20,000 x 1,001", partial(dense, 20_000, 1001, 2), 1e-4),
        fixed_epochs("SGD, 300,001 x 43, Fortran", partial(dense, 300_001, 43, 2, "Fortran"), 1e-3),
        fixed_epochs("SGD, 300,001 x 43, float32", partial(dense, 300_001, 43, 2, "float32"), 1e-3),
        fixed_epochs("SGD, one-hot", partial(one_hot, 2), 1e-2),
        ridge_cv("RidgeCV, 200 x 10, leave-one-out", partial(dense, 200, 10), None),
        ridge_cv("RidgeCV, 500 x 5,000, leave-one-out", partial(dense, 500, 5000), None),
        ridge_cv("RidgeCV, 500 x 5,000, 5 folds", partial(dense, 500, 5000), 5),
        logistic_cv("LogisticRegressionCV, 1,000 x 10", partial(dense, 1000, 10, 2)),
        logistic_cv("LogisticRegressionCV, Adult (a9a)", adult),
        curve("learning curve of Ridge, 1,000 x 10", partial(dense, 1000, 10), "learning_curve"),
        curve(
            "learning curve, logistic, 20,000 x 20",
            partial(dense, 20_000, 20, 2),
            "learning_curve",
            "LogisticRegression",
        ),
        curve(
            "validation curve, logistic, 20,000 x 20",
            partial(dense, 20_000, 20, 2),
            "validation_curve",
            "LogisticRegression",
        ),
        bias_variance("bias_variance, 10,000 x 30, 50 resamples"),
        polynomial("polynomial, 1,000 x 2, degree 4", partial(dense, 1000, 2), 4),
        summary("OLS and its summary, 1,000 x 10", partial(dense, 1000, 10)),
        summary("OLS and its HC3 summary, 100,000 x 30", partial(dense, 100_000, 30), "HC3"),
        prediction("predict, 1,000 x 10", partial(dense, 1000, 10), "Ridge", "predict"),
        prediction("predict, 10,000,000 x 2", partial(dense, 10_000_000, 2), "Ridge", "predict"),
        prediction("predict, 300,001 x 43, Fortran", partial(dense, 300_001, 43, 0, "Fortran"), "Ridge", "predict"),
        prediction("predict, 100,000 x 20,000, CSR", partial(sparse, 100_000, 20_000, 30), "Ridge", "predict"),
        prediction(
            "predict, 200,000 x 50, 10 classes", partial(dense, 200_000, 50, 10), "LogisticRegression", "predict"
        ),
        prediction(
            "predict_proba, 200,000 x 50, 10 classes",
            partial(dense, 200_000, 50, 10),
            "LogisticRegression",
            "predict_proba",
        ),
        score("R², 1,009 x 13", partial(dense, 1009, 13), "Ridge"),
        score("R², 700,001 x 17", partial(dense, 700_001, 17), "Ridge"),
        score("accuracy, 700,001 x 17", partial(dense, 700_001, 17, 2), "LogisticRegression"),
        score("accuracy, 700,001 x 17, text labels", partial(text_labels, 700_001, 17), "LogisticRegression"),
        activation("sigmoid", (10_000_000,), "f4"),
        activation("softmax", (100_000, 100), "f4"),
        activation("softmax", (3_000_000, 3)),
    ]


def _pruned(entries: Callable[[Data], list], data: Data) -> list:
    return [ladder for ladder in entries(data) if not ladder[0].setting.startswith(NEVER_FASTEST)]


SWEEP = [replace(race, entries={name: partial(_pruned, e) for name, e in race.entries.items()}) for race in races()]
