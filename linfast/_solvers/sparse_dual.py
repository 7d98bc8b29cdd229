"""Conjugate gradients on the dual, for sparse rows with more columns than rows and little or no penalty.

Steps on the coefficients cannot be preconditioned there without losing the shortest solution; steps on the rows'
multipliers can. The rows' products are split in two. A few frequent columns, the head, give them their large
eigenvalues, and are solved for exactly. The many rare ones, the tail, leave the rows nearly orthogonal.
"""

import contextlib
import math
from itertools import islice

import numpy as np

from linfast._frames.table import csr_of
from linfast._kernels import kernels
from linfast._penalty import Penalty
from linfast._rows import ArrayRows, Rows
from linfast._solvers.conjugate_steps import EXACT_FIT, conjugate_steps, ratio
from linfast._solvers.dual import column_sizes
from linfast._solvers.repeats import compacted, without_repeats
from linfast._solvers.report import Convergence
from linfast._solvers.triangles import inverse_root
from linfast._typing import Array

WEAK_PENALTY = 0.025  # of a row's sum of squares in the tail; with more, steps on the coefficients are as fast
STANDING_OUT = 2  # a head column's sum of squares over that
LARGEST_HEAD, VALUES_PER_ENTRY = 512, 4  # columns; and values stored in X, for each entry of the head's inverse
LEAST_DIAGONAL = 0.01  # of the median
MOST_INFLATION = 1e7
MOST_RISE = 1e4  # of the residuals' squares. They rise, or stall, if the rows depend on one another.
STEPS_PER_DIGIT = 100
DRIFT = 1e-22  # of the targets' squares: how far rounding may take the true residuals from the recurrence's


class SplitProducts:
    """The rows' products plus their slack, as the head's products plus a diagonal, and what that leaves."""

    def __init__(self, rows: ArrayRows, shape: Array, slack: Array, in_head: Array) -> None:
        self.in_head, self.n_rows = in_head, rows.n_rows
        self.head, self.tail = (
            ArrayRows(rows.sparse[:, np.flatnonzero(kept)], intercept=ones, centre=False, n_jobs=rows.n_jobs)
            for kept, ones in [(in_head[rows.intercept :], rows.intercept), (~in_head[rows.intercept :], False)]
        )
        self.tail_weights = 1 / shape[~in_head, None]
        tail = self.tail.sparse
        squares = csr_of(np.square(tail.data, dtype=np.float64), tail.indices, tail.indptr, tail.shape[1])
        diagonal = squares @ self.tail_weights[:, 0] + slack
        diagonal = np.maximum(diagonal, LEAST_DIAGONAL * np.median(diagonal[diagonal > 0]))
        self.inverse_diagonal, self.left_over = 1 / diagonal[:, None], (slack - diagonal)[:, None]
        weighted = self.head.replace(weights=1 / diagonal)
        gram = weighted.gram()
        root, self.inflation = inverse_root(gram, shape[in_head])
        self.inverse = root @ root.T

    def head_coef(self, fitted: Array) -> Array:
        return self.inverse @ self.head.transposed_times(self.inverse_diagonal * fitted)

    def tail_coef(self, multipliers: Array) -> Array:
        return self.tail_weights * self.tail.transposed_times(multipliers)

    def precondition(self, gradient: Array) -> Array:
        """Multipliers, above what they fit through the head and the diagonal, which saves `times` the head's passes.

        The intercept's share is taken out of the gradient, in place.
        """
        residuals = gradient[: self.n_rows]
        coef = self.head_coef(residuals)
        if self.head.intercept:
            residuals -= coef[0]
            coef[0] = 0
        return np.concatenate([self.inverse_diagonal * (residuals - self.head.predict(coef)), residuals])

    def times(self, direction: Array) -> Array:
        multipliers, fitted = direction.reshape(2, self.n_rows, -1)
        product = np.zeros(direction.shape)
        product[: self.n_rows] = fitted + self.left_over * multipliers + self.tail.predict(self.tail_coef(multipliers))
        return product

    def coef(self, solution: Array) -> Array:
        multipliers, fitted = solution.reshape(2, self.n_rows, -1)
        coef = np.empty((len(self.in_head), solution.shape[1]))
        coef[self.in_head], coef[~self.in_head] = self.head_coef(fitted), self.tail_coef(multipliers)
        return coef


def _head_of(rows: Rows, strength: float, sizes: Array) -> Array | None:
    """Which coefficients belong to it, by their columns' sums of squares. None if this method would not gain."""
    if np.count_nonzero(sizes) <= rows.n_rows:
        return None
    count = min(1 + math.isqrt(int(rows.n_rows * rows.n_stored / VALUES_PER_ENTRY)), rows.n_rows, LARGEST_HEAD)
    ordered = np.partition(sizes, -count)
    in_tail = ordered[:-count].sum() / rows.n_rows
    if strength > WEAK_PENALTY * in_tail:
        return None
    in_head = sizes > max(ordered[-count], STANDING_OUT * in_tail)
    return np.r_[np.ones(int(rows.intercept), bool), in_head] if in_head.any() else None


def solve_sparse_dual(
    rows: Rows, penalty: Penalty, squares: Array, tol: float, max_iter: int
) -> tuple[Array, Convergence] | None:
    """As `solve_conjugate_gradient`, given the columns' sums of `squares`. None if it does not suit, or fails."""
    first, strength = int(rows.intercept), penalty.strength
    if not (isinstance(rows, ArrayRows) and rows.n_stored and (not strength or penalty.covers(rows.intercept))):
        return None
    shape = penalty.norm_shape(rows.intercept)
    if (in_head := _head_of(rows, strength, squares[first:] / shape[first:])) is None:
        return None
    distinct = compacted(rows)
    # The multipliers are as y over X squared, so they can overflow where the coefficients would not.
    with contextlib.suppress(FloatingPointError, ValueError), np.errstate(all="raise", under="ignore"):
        if found := _solve(without_repeats(distinct) or distinct, strength, shape, in_head, tol, max_iter):
            coef, n_iter, gap = found
            rows.tally[0] += n_iter
            return coef, Convergence("cg", True, n_iter, rows.passes, gap)
    return None


def _solve(
    rows: ArrayRows, strength: float, shape: Array, in_head: Array, tol: float, max_iter: int
) -> tuple[Array, int, float] | None:
    """The residuals of the dual's equations bound both the gap and the error of the fitted values."""
    assert rows.targets is not None
    weights = np.ones(rows.n_rows) if rows.weights is None else rows.weights.astype(np.float64)
    products = SplitProducts(rows, shape, strength / weights, in_head)
    if not products.inflation <= MOST_INFLATION:
        return None

    def squares_of(residuals: Array) -> Array:
        return kernels.column_dots(residuals, weights[:, None] * residuals)

    targets = rows.targets.reshape(rows.n_rows, -1) - rows.target_shift
    targets = targets / (unit := column_sizes(targets))
    gradient = np.concatenate([-targets, np.zeros(targets.shape)])
    solution, totals, values = np.zeros(gradient.shape), squares_of(targets), np.zeros(len(unit))
    least, lows = np.inf, [np.inf] * STEPS_PER_DIGIT
    for step, previous, _ in islice(
        conjugate_steps(products.times, products.precondition, solution, gradient), max_iter
    ):
        values += strength * step * previous  # twice the objective
        gaps, allowed = squares_of(gradient[: rows.n_rows]), (tol / 10) ** 2 * values + EXACT_FIT * totals
        excess = ratio(gaps, allowed).max()
        lows.append(least := min(least, excess))
        if excess <= 1 or not excess < MOST_RISE * least or 100 * least > lows[-1 - STEPS_PER_DIGIT]:
            break
    coef = products.coef(solution)
    residuals = targets - rows.predict(coef) - (strength / weights)[:, None] * solution[: rows.n_rows]
    offsets = rows.intercept * np.average(residuals, axis=0, weights=weights)
    if not (excess <= 1 and (squares_of(residuals - offsets) <= 2 * allowed + DRIFT * totals).all()):
        return None
    coef *= unit
    coef[0] += rows.target_shift + offsets * unit
    return coef, len(lows) - STEPS_PER_DIGIT, float(ratio(gaps, values + np.sqrt(EXACT_FIT) * totals).max())
