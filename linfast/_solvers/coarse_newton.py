"""Newton's steps for two classes on many dense columns, found by iterating on an 8-bit copy of the rows.

They only improve the start. Whether that has converged is judged afterwards, on the rows themselves.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from linfast._activations import log_sigmoid, sigmoid
from linfast._objective import Objective, Point
from linfast._rows import ArrayRows, Chunk, Sums
from linfast._solvers.coarse import CoarseGram, build_cycles, iteration_cycles, mean_squared_cosine
from linfast._solvers.diagonal import Diagonal
from linfast._solvers.factor import EPS
from linfast._solvers.preconditioners import available_tiers
from linfast._solvers.quasi_newton import BOUND_SAFETY
from linfast._typing import Array

BITS, BEST_ACCURACY = 8, 3e-3
LEAST_WIDTH = 500
GRAM_BYTES = 20  # for each entry, with its factor and the slab that it is measured from
PASSES_SAVED = 6  # beside the Gram
ITERATIONS_IF_UNCORRELATED = 20  # over all the steps
FAR = 0.01  # from this share of the objective on, a decrement is far above the copy's rounding
RUNG, RUNGS = 1.3, range(-20, 3)  # the lengths of a step are these powers


class CoarseObjective(NamedTuple):
    exact: Objective
    gram: CoarseGram
    weights: Array
    signs: Array  # of the classes

    @classmethod
    def of(cls, objective: Objective, rows: ArrayRows, gram: CoarseGram) -> CoarseObjective:
        whole = Chunk(rows, 0, rows.n_rows, 1)
        return cls(objective, gram, whole.weights(), 2.0 * whole.take(rows.targets) - 1)

    def loss(self, margins: Array) -> Array:
        return -self.weights @ log_sigmoid(self.signs * margins)

    def point(self, coef: Array, margins: Array) -> Point:
        gradient = self.gram.column_sums(-self.signs * self.weights * sigmoid(-self.signs * margins))
        return self.exact.point(coef, Sums(self.loss(margins), gradient[:, None], None))

    def flat_diagonal(self, margin: float) -> Diagonal:
        moments = np.array([self.gram.column_sums(self.weights), self.gram.squares])[:, :, None]
        moments[0, 0] = moments[1, 0]  # the total weight, without the copy's rounding
        return Diagonal(sigmoid(margin) * sigmoid(-margin) * moments, self.exact.penalty, self.exact.rows.intercept)

    def best_length(self, coef: Array, margins: Array, step: Array, change: Array) -> float:
        """Of a step that changes the margins so. Trying one reads no column."""

        @cache
        def value(rung: int) -> float:
            moved = coef + RUNG**rung * step
            return self.loss(margins + RUNG**rung * change) + np.vdot(moved, self.exact.penalty.times(moved)) / 2

        rung, way = 0, 1 if value(1) < value(0) else -1
        while rung in RUNGS and value(rung + way) < value(rung):
            rung += way
        return RUNG**rung


def approach_coarsely(
    objective: Objective, start: Array, goal: Callable[[float], float], most_steps: int
) -> tuple[Array, int]:
    """Coefficients that are no worse than `start`, and the steps taken; none if a Gram is likely to cost less."""
    rows, penalty = objective.rows, objective.penalty
    if rows.width < LEAST_WIDTH or objective.n_outputs > 1 or not isinstance(rows, ArrayRows):
        return start, 0
    if start[rows.intercept :].any() or not penalty.covers(rows.intercept):
        return start, 0
    if not (budget := _iterations_worth(objective, rows)) or (gram := CoarseGram.of(rows, BITS)) is None:
        return start, 0
    coarse = CoarseObjective.of(objective, rows, gram)
    margins = np.full(rows.n_rows, start[0, 0])
    best = point = coarse.point(start, margins)
    diagonal, is_far, count = coarse.flat_diagonal(start[0, 0]), True, 0
    while count < most_steps and budget > 0:
        accuracy, needed = _accuracies(diagonal, point, goal(point.value))
        if needed >= 1:
            break
        curvatures = coarse.weights * sigmoid(margins) * sigmoid(-margins)
        step, _, spent = gram.solve(curvatures, penalty.times, diagonal.solve, -point.gradient, accuracy, budget)
        change, budget, count = gram.copy.margins(step[:, 0]), budget - spent, count + 1
        if not np.isfinite(change).all():
            break
        if not is_far and budget > 0 and accuracy < needed and abs(change).max() < 3 * needed:
            return point.coef + step, count  # too small a step to do harm, and likely the last
        length = coarse.best_length(point.coef, margins, step, change) if is_far else 1
        coef, margins = point.coef + length * step, margins + length * change
        decrement = -float(np.vdot(step, point.gradient))
        is_far = is_far and decrement > FAR * point.value and budget > 0 and count < most_steps
        point = coarse.point(coef, margins) if is_far else objective.evaluate(coef)
        if not (is_far or point.value < best.value):
            break
        best = best if is_far else point
    return best.coef, count


def _iterations_worth(objective: Objective, rows: ArrayRows) -> int:
    """How many iterations cost what they would save, or 0 if that is likely to be too few."""
    # Beside tall float32, or beside the inputs of a polynomial, the copy would take too much memory.
    is_tall_single = rows.precision > EPS and rows.n_rows > GRAM_BYTES * rows.width
    if rows.sparse is not None or rows.expansion or is_tall_single or rows.n_rows < rows.width:
        return 0
    tiers = available_tiers(objective)
    passes = PASSES_SAVED + (tiers[1].cost if len(tiers) > 1 else 100)
    affordable = (passes * rows.n_rows * rows.pass_cycles() - build_cycles(rows)) / iteration_cycles(rows, BITS)
    if affordable < ITERATIONS_IF_UNCORRELATED:
        return 0
    crowding = rows.width * mean_squared_cosine(rows)
    return math.ceil(1.5 * affordable) if ITERATIONS_IF_UNCORRELATED * crowding < affordable else 0


def _accuracies(diagonal: Diagonal, point: Point, allowed: float) -> tuple[float, float]:
    """The share of the gradient for the next step to leave, and the share at which `minimise` would be content."""
    estimate = float(np.vdot(point.gradient, diagonal.solve(point.gradient)))
    decrement = BOUND_SAFETY * diagonal.most_decrement(point.gradient).item()
    if not decrement > allowed:
        return 1, 1
    needed = math.sqrt(allowed / decrement)
    # Newton's own error is about the step's square, so more accuracy is wasted unless it saves a whole step.
    useful = max(min(0.3, math.sqrt(estimate / point.value) / 2), BEST_ACCURACY)
    return needed / 6 if useful < 3 * needed else useful, needed
