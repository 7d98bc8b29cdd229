"""Any scikit-learn scorer, applied to coefficients that no estimator was fitted for."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import get_scorer

from linfast._base import LinearModel, split_coef
from linfast._frames.table import plain
from linfast._rows import Chunk, Rows
from linfast._selection.scores import is_fast
from linfast._typing import Array


def score_model(scoring: Any, model: Any, X: Any, y: Array, weights: Array | None) -> float:
    return get_scorer(scoring)(model, X, y, **({} if weights is None else {"sample_weight": weights}))


def needs_positive_class(scoring: Any, classes: Array) -> bool:
    """Named scorers such as "f1" take the label 1 for the positive one of two classes."""
    return isinstance(scoring, str) and not is_fast(scoring, 2) and len(classes) == 2 and classes.tolist() != [0, 1]


def scores_by_scorer(scoring: Any, model: LinearModel, rows: Rows, coefs: Array, classes: Array | None = None) -> Array:
    """Dress each of the shifted coefficients as `model`, and score it on the rows."""
    block = rows.in_memory(f"scoring={scoring!r}, unlike R², (root) mean squared error, accuracy and log loss,")
    test = Chunk(block, 0, block.n_rows, 1).as_rows()
    assert test.targets is not None
    if classes is not None and needs_positive_class(scoring, classes):
        classes = np.arange(2)
    y, scores = test.targets if classes is None else classes[test.targets], []
    for coef in coefs:
        slopes, intercept = split_coef(rows.unshifted(coef), rows.intercept)
        if classes is not None:
            model._record(slopes.shape[1], None, coef_=slopes, intercept_=intercept, classes_=classes)
        else:
            model._record(slopes.shape[1], None, coef_=slopes[0] if y.ndim == 1 else slopes, intercept_=intercept)
        scores.append(score_model(scoring, model, plain(test.X), y, test.weights))
    return np.array(scores)


class _Echo(RegressorMixin, BaseEstimator):
    def predict(self, predictions: Array) -> Array:
        return predictions


def score_predictions(scoring: Any, predictions: Array, y: Array, weights: Array | None) -> float:
    return score_model(scoring, _Echo(), predictions.reshape(y.shape), y, weights)
