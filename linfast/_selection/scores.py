"""Scores of many linear models at once. They equal scikit-learn's scorers of the same names."""

from typing import Any

import numpy as np

from linfast._activations import log_sigmoid, log_softmax
from linfast._kernels import Loss
from linfast._moments import Moments
from linfast._rows import Chunk, Rows
from linfast._rows.base import ROWS_AT_ONCE
from linfast._rows.spread import Spread
from linfast._typing import Array

REGRESSION_SCORES = ("r2", "neg_mean_squared_error", "neg_root_mean_squared_error")
LEAST_LOG_PROBABILITY = float(np.log(np.finfo(float).eps))  # where scikit-learn clips
MOST_CANCELLATION = 1e5


def is_fast(scoring: Any, n_classes: int) -> bool:
    """`n_classes` is 0 for a regression."""
    names = ("accuracy", "neg_log_loss", *["roc_auc"] * (n_classes == 2)) if n_classes else REGRESSION_SCORES
    return scoring is None or (isinstance(scoring, str) and scoring in names)


def squared_errors(rows: Rows, moments: Moments | None, coefs: Array) -> Array:
    """For coefficients of shape (models, width, targets): from the moments, unless those would cancel."""
    if moments is None:
        if coefs.shape[2] == 1:
            return 2 * rows.sweep(coefs[:, :, 0].T.copy(), Loss.SQUARED, len(coefs), value_only=True).values[:, None]
        return np.array([2 * rows.sweep(c.copy(), Loss.SQUARED, c.shape[1], value_only=True).values for c in coefs])
    changes = coefs - moments.origin
    errors = 2 * moments.values + (changes * (2 * moments.gradient + moments.gram @ changes)).sum(axis=1)
    sizes = 2 * moments.values + (np.sqrt(moments.gram.diagonal()) @ abs(changes)) ** 2
    if (cancels := (errors * MOST_CANCELLATION < sizes).any(axis=1)).any():
        errors[cancels] = squared_errors(rows, None, coefs[cancels])
    return errors


def regression_scores(scoring: str | None, errors: Array, rows: Rows) -> Array:
    """From squared errors of shape (models, targets) on these rows."""
    if scoring in (None, "r2"):
        return explained(errors, rows.target_spread())
    means = errors / (rows.total_weight() or np.nan)
    return -(means if scoring == "neg_mean_squared_error" else np.sqrt(means)).mean(axis=1)


def explained(errors: Array, spread: Spread) -> Array:
    """R². A constant target scores 1 if it is predicted exactly, else 0."""
    if spread.n_rows < 2:
        return np.full(len(errors), np.nan)
    return 1 - np.divide(errors, spread.squares, out=np.sign(errors), where=spread.squares > 0).mean(axis=1)


def classification_scores(scoring: str | None, rows: Rows, coefs: Array) -> Array:
    """For coefficients of shape (models, width, outputs), on rows whose targets are class numbers."""
    n_models, width, n_outputs = coefs.shape
    stacked = np.ascontiguousarray(coefs.transpose(1, 0, 2)).reshape(width, -1)
    if scoring == "roc_auc":
        block = rows.in_memory("roc_auc")
        whole = Chunk(block, 0, block.n_rows, 1)
        codes, weights = whole.take(block.targets), whole.weights()
        return np.array([_area_under_curve(margins, codes, weights) for margins in block.predict(stacked).T])

    def summed(chunk: Chunk) -> Array:
        margins, codes = chunk.predict(stacked).reshape(-1, n_models, n_outputs), chunk.take(chunk.rows.targets)
        if scoring != "neg_log_loss":
            scores = (margins[:, :, 0] > 0 if n_outputs == 1 else margins.argmax(axis=2)) == codes[:, None]
        elif n_outputs == 1:
            scores = log_sigmoid(margins[:, :, 0] * (2.0 * codes - 1)[:, None]).clip(LEAST_LOG_PROBABILITY)
        else:
            scores = log_softmax(margins)[np.arange(len(codes)), :, codes].clip(LEAST_LOG_PROBABILITY)
        return chunk.weights() @ scores

    most_rows = max(256, 16 * ROWS_AT_ONCE // stacked.shape[1])
    return rows.reduce(summed, rows.pass_cycles(stacked.shape[1]), most_rows=most_rows) / (
        rows.total_weight() or np.nan
    )


def _area_under_curve(margins: Array, codes: Array, weights: Array) -> float:
    order = np.argsort(margins)
    ranked, positives = margins[order], (weights * codes)[order]
    ties = np.flatnonzero(np.r_[True, ranked[1:] != ranked[:-1]])
    positives, negatives = np.add.reduceat(positives, ties), np.add.reduceat(weights[order] - positives, ties)
    pairs = positives.sum() * negatives.sum()
    return float(positives @ (negatives.cumsum() - negatives / 2) / pairs) if pairs else np.nan
