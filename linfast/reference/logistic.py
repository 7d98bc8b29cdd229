"""Logistic and softmax regression by Newton's method."""

from typing import Any

import numpy as np

from linfast._typing import Array
from linfast.reference.design import explicit
from linfast.reference.losses import Derivatives, logistic_loss, softmax_loss


def newton(
    X: Any, y: Any, C: float = 1.0, sample_weight: Any = None, fit_intercept: bool = True, tikhonov: Any = None
) -> tuple[Array, Array]:
    """Minimise C Σ s logloss + ½ ‖Γw‖² to the last digits."""
    X, means, weights, gamma = explicit(X, sample_weight, fit_intercept, tikhonov)
    classes, codes = np.unique(y, return_inverse=True)
    design = np.c_[np.full(len(X), float(fit_intercept)), X]
    n_outputs = 1 if len(classes) == 2 else len(classes)
    penalty = np.kron(np.pad(gamma.T @ gamma / C, (1, 0)), np.eye(n_outputs))

    def objective(flat: Array) -> Derivatives:
        if n_outputs == 1:
            value, gradient, hessian = logistic_loss(design, codes, weights, flat)
        else:
            value, gradient, hessian = softmax_loss(design, codes, weights, flat.reshape(-1, n_outputs))
        return value + flat @ penalty @ flat / 2, gradient.ravel() + penalty @ flat, hessian + penalty

    flat, n_settled = np.zeros(len(penalty)), 0
    for _ in range(200):
        value, gradient, hessian = objective(flat)
        scales = np.sqrt(np.where(hessian.diagonal() > 0, hessian.diagonal(), 1))
        step = np.linalg.lstsq(hessian / np.outer(scales, scales), gradient / scales, rcond=1e-14)[0] / scales
        n_settled += gradient @ step <= 1e-14 * value
        while objective(flat - step)[0] > value * (1 + 1e-13):
            step /= 2
        flat -= step
        if n_settled == 3:
            break
    coef = flat.reshape(-1, n_outputs)
    if n_outputs > 1:
        coef -= coef.mean(axis=1, keepdims=True)
    return coef[1:].T, coef[0] - means @ coef[1:]
