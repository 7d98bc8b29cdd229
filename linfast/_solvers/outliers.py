"""Columns that an outlier masks.

A row with a huge value holds nearly all of its column's curvature until the model is very sure of it. Steps then move
that row's margin by about 1 each, with a decrement small enough to pass for convergence. But by the size of the
column's typical values, its gradient is still large.
"""

from collections.abc import Iterator
from functools import reduce

import numpy as np

from linfast._kernels import Curvature, Loss
from linfast._objective import Objective, Point
from linfast._rows import ArrayRows, Chunk
from linfast._typing import Array

N_GROUPS, GROUP_ROWS = 3, 8


def _typical_values(sample: ArrayRows) -> tuple[Array, Array]:
    """Each column's mean and variance in the calmest of a few groups of rows, which is likely to have no outlier."""
    zeros, plain, groups = np.zeros((sample.width, 1)), sample.replace(weights=None), []
    for group in range(N_GROUPS):
        start = sample.n_rows * group // N_GROUPS
        chunk = Chunk(plain, start, min(start + GROUP_ROWS, sample.n_rows), 1)
        moments = chunk.sweep(zeros, Loss.SQUARED, 1, Curvature.DIAGONAL, False)[2]
        groups.append(moments / max(1, chunk.stop - start))
    means, squares = reduce(lambda a, b: np.where(a[1] < b[1], a, b), groups)
    means *= sample.intercept
    means[0] = 0
    variances = squares - means**2
    # A column that seldom varies is taken to be like the others.
    is_seen = variances > 1e-13 * squares
    if not is_seen.all():
        variances[~is_seen] = np.exp(np.log(variances[is_seen]).mean()) if is_seen.any() else 1
    return means, variances


def _nudges(objective: Objective, point: Point, least_decrement: float, seed: int) -> Iterator[Array]:
    """Steps of a fraction of a standard error: in all the suspect columns, and in the most suspect one."""
    typical = objective.rows.on_sample(N_GROUPS * GROUP_ROWS, seed, _typical_values)
    if typical is None:
        return
    means, variances = typical
    errors = 1 / np.sqrt(point.value * variances + objective.penalty.diagonal[:, None])
    sizes = abs(point.gradient * errors).max(axis=1, keepdims=True)
    is_suspect = sizes > np.sqrt(least_decrement)
    for chosen in [is_suspect, sizes == sizes.max()][: np.count_nonzero(is_suspect)]:
        # Among several classes the gradient may favour another than the outlier's, which the coefficients do not.
        for direction in [-point.gradient, point.coef][: objective.n_outputs]:
            nudge = 0.1 * chosen * errors * (direction / abs(direction).max(axis=1, keepdims=True).clip(1e-300))
            nudge[0] -= means[:, 0] @ nudge
            yield nudge


def past_outliers(objective: Objective, point: Point, least_decrement: float, seed: int) -> Array | None:
    """Better coefficients, at which some outliers no longer count; or None if none masks a column."""
    for nudge in _nudges(objective, point, least_decrement, seed) if point.value > 0 else ():
        if objective.evaluate(point.coef + nudge).value < point.value:
            return point.coef + nudge
    return None
