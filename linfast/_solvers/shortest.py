"""Of the coefficients that fit equally well, the shortest."""

import numpy as np
from scipy.linalg import lstsq

from linfast._frames.table import as_array
from linfast._kernels import Loss
from linfast._penalty import Penalty
from linfast._rows import ArrayRows, Rows
from linfast._typing import Array

LARGE_CONSTANT = 1000  # the intercept's error grows as the square of a constant
CUTOFFS = (None, 1e-12, 1e-8, 1e-4)
UNSEEN = 1e-14  # of the fitted values' sum of squares


def least_norm(rows: Rows, coef: Array, null: Array | None, metric: Array | None = None) -> Array:
    """Move `coef` along the null directions to where its slopes, or a polynomial's `metric` times it, are shortest."""
    if null is None:
        return coef
    start = int(rows.intercept)
    measured = (null[start:], coef[start:]) if metric is None else (metric @ null, metric @ coef)
    lengths = np.maximum(abs(measured[0]).max(axis=0), np.finfo(float).tiny)
    for cutoff in CUTOFFS:
        move = (null / lengths) @ lstsq(measured[0] / lengths, measured[1], cutoff, lapack_driver="gelsy")[0]
        # The shortest monomials can be so far off that the rounding of the directions would ruin the fit.
        if metric is None or _is_unseen(rows, move, coef):
            return coef - move
    return coef


def fold_constants(rows: Rows, penalty: Penalty, coef: Array) -> None:
    """Give the intercept, in place, what rounding left on large constant columns, which sparse rows do not centre."""
    if not (isinstance(rows, ArrayRows) and rows.intercept and rows.dense is None and penalty.operator is None):
        return
    X, used = rows.sparse, rows.weighted_picks()
    first = slice(X.indptr[used[0]], X.indptr[used[0] + 1])
    if not len(suspects := np.unique(X.indices[first][abs(X.data[first]) > LARGE_CONSTANT])):
        return
    stored = X[:, suspects][used]
    highest, lowest = as_array(stored.max(axis=0)).ravel(), as_array(stored.min(axis=0)).ravel()
    constants = 1 + suspects[highest == lowest]
    coef[0] += highest[highest == lowest] @ coef[constants]
    coef[constants] = 0


def _is_unseen(rows: Rows, move: Array, coef: Array) -> bool:
    both = np.c_[move, coef]
    both[: rows.intercept, move.shape[1] :] = 0
    moved, fitted = rows.without_targets().sweep(both, Loss.SQUARED, both.shape[1]).values.reshape(2, -1)
    return bool((moved <= max(UNSEEN, 100 * rows.precisions.max() ** 2) * fitted).all())
