"""The arguments that every reference fit shares, in explicit form."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from linfast._typing import Array


def explicit(
    X: Any, sample_weight: Any, fit_intercept: bool, tikhonov: Any = None
) -> tuple[Array, Array, Array, Array]:
    """Centred X, its means, the weights, and Γ as a matrix."""
    X = np.asarray(X, dtype=float)
    weights = np.ones(len(X)) if sample_weight is None else np.asarray(sample_weight, dtype=float)
    means = np.average(X, axis=0, weights=weights) if fit_intercept else np.zeros(X.shape[1])
    if tikhonov is None:
        tikhonov = np.ones(X.shape[1])
    gamma = tikhonov.toarray() if sp.issparse(tikhonov) else np.asarray(tikhonov, dtype=float)
    return X - means, means, weights, np.diag(gamma) if gamma.ndim == 1 else gamma
