"""The slopes that rows can see, found for columns whose units differ by any amount.

This is Hough and Vavasis's complete orthogonal decomposition. Where huge columns depend on one another, as a start, a
duration and an end do, the rounding left in their difference would otherwise outweigh their slopes.
"""

import numpy as np
from scipy.linalg import qr

from linfast._solvers.factor import EPS
from linfast._threads import interruptibly
from linfast._typing import Array

MOST_TILT = 1e-6


def column_noise(precisions: Array, is_penalised: bool, stored_lengths: Array, lengths: Array) -> Array:
    """The length of the error that storing each column, centring it and factorising it may leave."""
    return 2 * (EPS if is_penalised else precisions) * stored_lengths + 16 * EPS * lengths


def seen_slopes(columns: Array, noise: Array) -> Array:
    """An orthonormal basis of the rows' span, but for what only each column's `noise` puts there."""
    triangle, order = interruptibly(qr, columns, mode="r", pivoting=True)
    triangle, noise = triangle[: len(order)], noise[order]
    # A pivot's noise tilts its axis, which leaves a share of every column along the later axes.
    tilts = np.minimum(noise[: len(triangle)] / abs(triangle.diagonal()).clip(1e-200), MOST_TILT)
    floors = noise + (tilts[:, None] * abs(triangle)).cumsum(axis=0)
    triangle[np.hypot.accumulate(abs(triangle[::-1]))[::-1] <= floors] = 0
    triangle = triangle[triangle.any(axis=1)]
    basis = np.empty(triangle.T.shape)
    basis[order] = interruptibly(qr, triangle.T, mode="economic")[0]
    return basis


def weighted_slopes(precisions: Array, stored: Array, centred: Array, weights: Array, is_penalised: bool) -> Array:
    """`seen_slopes` of some columns, orthonormal under a penalty that is the inverse of their `weights`."""
    stretch = np.sqrt(weights)
    noise = column_noise(precisions, is_penalised, np.linalg.norm(stored, axis=0), np.linalg.norm(centred, axis=0))
    return stretch[:, None] * seen_slopes(centred * stretch, noise * stretch)
