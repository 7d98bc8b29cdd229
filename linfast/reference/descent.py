"""Gradient descent as the textbook writes it."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import expit, softmax

from linfast._typing import Array


def slopes(loss: str, margins: Array, targets: Array, epsilon: float) -> Array:
    """Each row's derivative in its margins. A classifier's targets are 0 or 1 for each margin."""
    if loss == "squared_error":
        return margins - targets
    if loss == "huber":
        return np.clip(margins - targets, -epsilon, epsilon)
    if loss == "hinge":
        signs = 2 * targets - 1
        return -signs * (signs * margins <= 1)
    return (expit(margins) if margins.shape[1] == 1 else softmax(margins, axis=1)) - targets


def gradient_descent(
    X: Any,
    y: Any,
    rate: float | Callable[[int], float],
    n_epochs: int,
    batch_size: int | None = 1,
    loss: str = "squared_error",
    alpha: float = 0.0,
    sample_weight: Any = None,
    fit_intercept: bool = True,
    epsilon: float = 0.1,
    average: int = 0,
) -> tuple[Array, Array]:
    """Take the rows in order. `rate` may be a function of the step's number, which counts from 1.

    With `average`, the result is the mean of the iterates from that step on.
    """
    X, is_regression = np.asarray(X, dtype=float), loss in ("squared_error", "huber")
    weights = np.ones(len(X)) if sample_weight is None else np.asarray(sample_weight) / np.mean(sample_weight)
    targets = np.reshape(y, (-1, 1)) if is_regression else (np.reshape(y, (-1, 1)) == np.unique(y)).astype(float)
    targets = targets[:, 1:] if targets.shape[1] == 2 else targets
    coef, intercept = np.zeros((X.shape[1], targets.shape[1])), np.zeros(targets.shape[1])
    iterates: list[Array] = []
    for start in list(range(0, len(X), batch_size or len(X))) * n_epochs:
        batch = slice(start, start + (batch_size or len(X)))
        eta = rate(len(iterates) + 1) if callable(rate) else rate
        pull = weights[batch, None] * slopes(loss, X[batch] @ coef + intercept, targets[batch], epsilon)
        coef = (1 - eta * alpha) * coef - eta * X[batch].T @ pull / len(pull)
        intercept = intercept - eta * pull.mean(axis=0) * fit_intercept
        iterates.append(np.r_[[intercept], coef])
    result = np.mean(iterates[average - 1 :], axis=0)
    return result[1:, 0] if is_regression else result[1:].T, result[0]
