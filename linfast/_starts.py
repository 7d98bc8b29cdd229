"""Whether an earlier fit is a good place to start another."""

import numpy as np

from linfast._kernels import Loss
from linfast._rows import Rows
from linfast._threads import quiet_blas
from linfast._typing import Array


def is_head_start(rows: Rows, coef: Array, loss: Loss, epsilon: float = 0.0) -> bool:
    """Whether unshifted coefficients fit better than none. Those for other units leave a loss no curvature to use."""
    flat = np.zeros_like(coef)
    if rows.intercept and loss in (Loss.SQUARED, Loss.HUBER):
        flat[0] = rows.target_shift
    try:
        with quiet_blas(coef.size):
            warm, cold = (
                rows.sweep(start, loss, coef.shape[1], epsilon=epsilon, value_only=True).values.sum()
                for start in (rows.shifted(coef), flat)
            )
    except FloatingPointError, ValueError:  # if the rows are to blame, the fit will say so
        return False
    return bool(warm <= cold)
