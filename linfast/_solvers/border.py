"""The coefficients that a dual solves for beside its multipliers: the intercept, and those of huge columns.

A column in far larger units than the rest, such as a timestamp, would drown them in the rows' products.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from linfast._frames.table import columns_of
from linfast._rows import ArrayRows
from linfast._solvers.graded import weighted_slopes
from linfast._typing import Array

HUGE = 1e3  # a column's sum of squares over the mean eigenvalue of the smaller ones' products


def huge_columns(rows: ArrayRows, weights: Array) -> Array:
    """Of X, at most half as many as it has rows."""
    unweighted = rows.replace(targets=None, weights=None)
    sizes = unweighted.column_moments()[1, :, 0]
    sizes = weights * sizes[rows.intercept :]
    order = np.argsort(sizes)
    smaller = np.r_[0, sizes[order[:-1]].cumsum()]
    places = np.flatnonzero((rows.n_rows * sizes[order] > HUGE * smaller) & (smaller > 0))
    return np.sort(order[places[places >= len(order) - rows.n_rows // 2].min(initial=len(order)) :])


def shows_huge_columns(rows: ArrayRows) -> bool:
    """By a glance at two rows."""
    values = rows.typical_values(3)
    sizes = abs(values[0] - rows.intercept * values[-1])
    sizes = sizes[sizes > 0]
    return len(sizes) > 0 and sizes.max() > np.sqrt(10 * HUGE * len(sizes) / rows.n_rows) * np.median(sizes)


class Border(NamedTuple):
    places: Array  # among the coefficients
    basis: Array  # combinations of them whose margins are orthogonal
    axes: Array  # those margins
    penalty: Array  # on the combinations, at an alpha of 1
    weights: Array  # of X's columns in the rows' products, and zero for these

    @classmethod
    def of(cls, rows: ArrayRows, weights: Array) -> Border:
        """The intercept alone."""
        count = int(rows.intercept)
        return cls(
            np.arange(count), np.ones((count, count)), np.ones((rows.n_rows, count)), np.zeros((count, count)), weights
        )

    def with_huge_columns(self, rows: ArrayRows, is_penalised: bool) -> Border | None:
        """None if there are none."""
        if not len(huge := huge_columns(rows, self.weights)):
            return None
        stored, weights = columns_of(rows.X, huge), self.weights.copy()
        columns = stored - rows.shift[rows.intercept + huge]
        means = rows.intercept * columns.mean(axis=0)
        seen = weighted_slopes(
            rows.precisions[rows.intercept + huge], stored, columns - means, weights[huge], is_penalised
        )
        axes, triangle = np.linalg.qr((columns - means) @ seen)
        weights[huge], to_slopes = 0, seen @ np.linalg.inv(triangle)
        basis = block_diag(self.basis, to_slopes)
        basis[: rows.intercept, rows.intercept :] = -means @ to_slopes
        penalty = block_diag(self.penalty, to_slopes.T / self.weights[huge] @ to_slopes)
        return Border(np.r_[self.places, rows.intercept + huge], basis, np.c_[self.axes, axes], penalty, weights)

    def around(self, solve: Callable[[Array], Array]) -> tuple[Callable[[Array], tuple[Array, Array]], float]:
        """From a solver for the multipliers alone, one for them and these coefficients; and its variance inflation."""
        solved = solve(self.axes) if self.axes.size else self.axes
        inner = self.axes.T @ solved + self.penalty
        lengths = np.sqrt(inner.diagonal())[:, None]
        inverse = np.linalg.inv(inner / lengths / lengths.T + 1e-15 * np.eye(len(inner)))

        def solve_both(residuals: Array) -> tuple[Array, Array]:
            change = solve(residuals)
            own = inverse @ (self.axes.T @ change / lengths) / lengths
            return change - solved @ own, self.basis @ own

        return solve_both, float(abs(inverse).max(initial=1))
