"""Least squares, with and without a penalty."""

from typing import Any

import numpy as np
from scipy import linalg

from linfast._typing import Array
from linfast.reference.design import explicit


def normal_equations(X: Any, y: Any, sample_weight: Any = None, fit_intercept: bool = True) -> tuple[Array, Array]:
    """Solve X'SX w = X'Sy, for X of full rank."""
    X, means, weights, _ = explicit(X, sample_weight, fit_intercept)
    y_mean = np.average(np.asarray(y, dtype=float), axis=0, weights=weights) * fit_intercept
    coef = linalg.cho_solve(linalg.cho_factor((X.T * weights) @ X), (X.T * weights) @ (y - y_mean))
    return coef.T, y_mean - means @ coef


def ridge(
    X: Any, y: Any, alpha: float, sample_weight: Any = None, fit_intercept: bool = True, tikhonov: Any = None
) -> tuple[Array, Array]:
    """Minimise Σ s (y − Xw − b)² + alpha ‖Γw‖² as least squares on X stacked above √alpha Γ.

    With alpha = 0 this is the shortest least-squares solution.
    """
    X, means, weights, gamma = explicit(X, sample_weight, fit_intercept, tikhonov)
    y = np.asarray(y, dtype=float)
    y_mean = np.average(y, axis=0, weights=weights) * fit_intercept
    stacked = np.r_[np.sqrt(weights)[:, None] * X, np.sqrt(alpha) * gamma]
    targets = np.r_[(np.sqrt(weights) * (y - y_mean).T).T, np.zeros((len(gamma), *y.shape[1:]))]
    coef = linalg.lstsq(stacked, targets, cond=1e-13)[0]
    return coef.T, y_mean - means @ coef
