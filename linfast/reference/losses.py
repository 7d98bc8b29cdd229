"""Losses of the margins X @ coef. Each returns the weighted sum, its gradient and its Hessian in `coef`."""

import numpy as np

from linfast._typing import Array

Derivatives = tuple[float, Array, Array]


def squared_loss(X: Array, y: Array, weights: Array, coef: Array) -> Derivatives:
    """½ (margin − y)²."""
    residuals = X @ coef - y
    return weights @ residuals**2 / 2, X.T @ (weights * residuals), (X.T * weights) @ X


def logistic_loss(X: Array, y: Array, weights: Array, coef: Array) -> Derivatives:
    """log(1 + exp(margin)) − y margin, for y of 0 or 1."""
    margins = X @ coef
    minus_log_p, minus_log_q = np.logaddexp(0, -margins), np.logaddexp(0, margins)
    p, q = np.exp(-minus_log_p), np.exp(-minus_log_q)
    value = weights @ np.where(y, minus_log_p, minus_log_q)
    return value, X.T @ (weights * np.where(y, -q, p)), (X.T * (weights * p * q)) @ X


def softmax_loss(X: Array, y: Array, weights: Array, coef: Array) -> Derivatives:
    """log Σ exp(margins) − the margin of class y. `coef` has a column for each class; the Hessian is in its
    flattened order."""
    margins = X @ coef
    log_p = margins - np.logaddexp.reduce(margins, axis=1, keepdims=True)
    p, classes = np.exp(log_p), np.eye(coef.shape[1])
    curvatures = weights[:, None, None] * p[:, :, None] * (classes - p[:, None, :])
    hessian = np.array([[(X.T * c) @ X for c in row] for row in curvatures.transpose(1, 2, 0)])
    value = -weights @ log_p[np.arange(len(y)), y]
    gradient = X.T @ (weights[:, None] * (p - classes[y]))
    return value, gradient, hessian.transpose(2, 0, 3, 1).reshape(coef.size, coef.size)
