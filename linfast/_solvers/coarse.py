"""Conjugate gradients on a copy of wide dense rows in 8 or 16 bits, for steps that exact passes then check."""

from collections.abc import Callable
from itertools import islice
from typing import NamedTuple

import numpy as np

from linfast._kernels import VECTOR_COST, kernels
from linfast._memory import fits_in_memory
from linfast._rows import ArrayRows
from linfast._solvers.conjugate_steps import conjugate_steps
from linfast._threads import threads_for
from linfast._typing import Array

LEAST_ROWS = 128  # a course in src/coarse.pxi, at the widest vectors
ITERATION_CYCLES = 1.5e5  # what Python adds to an iteration
PAIRS_COMPARED = 16
SQUARES_RANGE = (1e-100, 1e100)


def iteration_cycles(rows: ArrayRows, bits: int) -> float:
    return rows.n_rows * rows.width * (bits / 80 + VECTOR_COST / 20) + 30 * rows.width + ITERATION_CYCLES


def build_cycles(rows: ArrayRows) -> float:
    return 2.5 * rows.n_rows * rows.pass_cycles()


@np.errstate(all="ignore")
def mean_squared_cosine(rows: ArrayRows, column_weights: Array | None = None) -> float:
    """Between rows: one over the number of dimensions that they spread over, or NaN. Differences need no centring.

    Without weights, the columns are brought to one size.
    """
    some = rows.typical_values(2 * PAIRS_COMPARED)
    count = len(some) // 2
    differences = np.subtract(some[:count], some[count : 2 * count], dtype=np.float64)
    if column_weights is None:
        column_weights = 1 / np.einsum("ij,ij->j", differences, differences).clip(1e-300)
    differences *= np.sqrt(column_weights)
    products = differences @ differences.T
    squares = products / products.diagonal() * products / products.diagonal()[:, None]
    return float(np.float64(squares.sum() - count) / (count * (count - 1)))


class CoarseGram(NamedTuple):
    copy: kernels.CoarseRows

    @classmethod
    def of(cls, rows: ArrayRows, bits: int) -> CoarseGram | None:
        """None if there is no room, or the values are for an exact method to refuse or to handle with care."""
        if rows.n_rows < LEAST_ROWS or not fits_in_memory(rows.n_rows * rows.width * (8 + bits / 8)):
            return None
        copy = kernels.CoarseRows(rows.block, bits, threads_for(iteration_cycles(rows, bits), rows.n_jobs))
        return cls(copy) if SQUARES_RANGE[0] < copy.squares.max() < SQUARES_RANGE[1] else None

    @property
    def squares(self) -> Array:
        return self.copy.squares

    def column_sums(self, weights: Array) -> Array:
        unit = abs(weights).max() or 1
        return unit * self.copy.column_sums(weights / unit)

    @np.errstate(all="ignore")  # what is not finite does not converge
    def solve(
        self,
        weights: Array,
        penalty_times: Callable[[Array], Array],
        precondition: Callable[[Array], Array],
        right: Array,
        accuracy: float,
        limit: int,
    ) -> tuple[Array, Array, int]:
        """Solve (X' diag(weights) X + penalty) x = right, until `accuracy` of it is left or `limit` is reached.

        Returns x, what is left of `right`, and the count of iterations.
        """
        unit = weights.max()
        weights = weights / unit

        def times(directions: Array) -> Array:
            # The kernel multiplies in float32, so its margins and weights are brought near 1.
            sizes = np.maximum(abs(directions * lengths).max(axis=0), 1e-300)
            products = np.array([self.copy.gram_times(column, weights) for column in (directions / sizes).T])
            return products.T * (unit * sizes) + penalty_times(directions)

        lengths, sizes = np.sqrt(self.squares)[:, None], np.maximum(abs(right).max(axis=0), 1e-300)
        solution, gradient, goal = np.zeros(right.shape), np.divide(right, -sizes, order="C"), None
        steps = islice(conjugate_steps(times, precondition, solution, gradient), limit)
        for count, (_, before, after) in enumerate(steps, 1):  # noqa: B007
            goal = accuracy**2 * before if goal is None else goal
            if (after <= goal).all():
                break
        return solution * sizes, -gradient * sizes, count
