"""Least squares with more columns than rows, where the rows are too nearly dependent for the dual."""

from typing import NamedTuple

import numpy as np

from linfast._frames.table import as_array
from linfast._memory import require_memory
from linfast._moments import Moments
from linfast._penalty import Penalty
from linfast._rows import ArrayRows
from linfast._solvers.direct import solve_direct
from linfast._solvers.dual import column_weights
from linfast._solvers.factor import EPS
from linfast._solvers.graded import column_noise, seen_slopes
from linfast._threads import blas_for_factorising, interruptibly
from linfast._typing import Array


class RowSpace(NamedTuple):
    basis: Array  # of the slopes that the rows can see, orthonormal under the penalty
    means: Array
    reduced: Array  # the centred rows in that basis


def row_space(rows: ArrayRows, penalty: Penalty) -> RowSpace:
    """Slower than the rows' products, and copies X, but is sure of the rank and of columns in any units."""
    require_memory(5 * 8 * rows.n_rows * rows.width, "Separating nearly dependent rows")
    X = np.array(as_array(rows.X), dtype=np.float64)
    weights = np.ones(rows.n_rows) if rows.weights is None else rows.weights.astype(np.float64)
    roots = np.sqrt(weights)[:, None]
    stored_lengths = np.linalg.norm(roots * X, axis=0)
    means = X[0] + weights @ (X - X[0]) / weights.sum() if rows.intercept else np.zeros(X.shape[1])
    X -= means
    lengths = np.linalg.norm(roots * X, axis=0)
    units = np.where(lengths > 0, lengths, 1)
    noise = column_noise(rows.precisions[rows.intercept :], penalty.strength > 0, stored_lengths, lengths)
    stretch = np.sqrt(column_weights(rows, penalty))
    with blas_for_factorising(int((X.size * len(X)) ** (1 / 3)), rows.n_jobs):
        left, singular, right = interruptibly(np.linalg.svd, roots * X / units, full_matrices=False)
        floors = np.sqrt(right**2 @ (noise / units) ** 2) + 4 * EPS * singular[0]
        left = left[:, (singular > floors) & (np.arange(len(floors)) < rows.n_rows - rows.intercept)]
        del right
        space = stretch[:, None] * seen_slopes((roots * left).T @ X * stretch, noise * stretch)
        return RowSpace(space, means, X @ space if space.size else np.zeros((rows.n_rows, 1)))


def solve_in_row_space(rows: ArrayRows, penalty: Penalty) -> tuple[Array, int]:
    """The coefficients and the rank."""
    space, means, reduced = row_space(rows, penalty)
    small = ArrayRows(reduced, rows.targets, rows.weights, intercept=rows.intercept, n_jobs=rows.n_jobs)
    coef = solve_direct(small, Moments.of(small), Penalty.of(penalty.strength, small.width, rows.intercept)).coef
    slopes = space @ coef[rows.intercept :][: space.shape[1]]
    return np.r_[coef[:1] - means @ slopes, slopes] if rows.intercept else slopes, space.shape[1]
