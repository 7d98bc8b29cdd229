"""Descent that needs no scaler and no rate.

Steps are preconditioned by the loss's curvature. Each epoch starts from the best model so far and ends with the
average of its iterates. An epoch that does not improve on its start is dropped, and the rate is halved.
"""

import math

import numpy as np

from linfast._descent.rates import Scaling, affords_matrix
from linfast._descent.steps import Stepper, Walk
from linfast._kernels import Curvature, Loss
from linfast._objective import Point
from linfast._rows import Rows
from linfast._typing import Array

EPOCH_REACH = (10, 100)  # what an epoch's rates add up to, by the rows for each column; more would only add noise
STREAMED_REACH = 3  # a block may lack a column, and then nothing holds that coefficient's drift in check
FEWEST_AVERAGED_STEPS = 8
SAMPLE_ROWS_PER_COLUMN, LEAST_SAMPLE = 40, 4000
PLAIN_SHARE = 0.01  # of the plain Gram, which stands in for what a sample misses


class AutoEpochs:
    def __init__(self, stepper: Stepper, rows: Rows, start: Array | None) -> None:
        """`start` is for the unshifted columns."""
        self.stepper, problem = stepper, stepper.problem
        self.weight = stepper.mean_weight * rows.n_rows
        self.as_matrix = affords_matrix(problem, rows)
        zeros = np.zeros((rows.width, 1))
        if self.as_matrix:
            self.plain = rows.sweep(zeros, Loss.SQUARED, 1, Curvature.GRAM).curvature / self.weight
        else:
            # A diagonal cannot centre, so the shift must.
            means, squares = rows.sweep(zeros, Loss.SQUARED, 1, Curvature.DIAGONAL).curvature[:, :, 0] / self.weight
            means[0], means[rows.n_dense * rows.intercept :] = 0, 0
            rows, self.plain = rows.with_shift(rows.shift + means), np.maximum(squares - means**2, 1e-13 * squares)
        self.rows = rows
        count = max(LEAST_SAMPLE, SAMPLE_ROWS_PER_COLUMN * rows.width * self.as_matrix)
        self.sample = (
            rows.sample(count, stepper.seed or 0)
            if rows.can_sample and (rows.n_rows > 2 * count or rows.is_read_anew)
            else rows
        )
        coef = np.zeros((rows.width, problem.n_outputs)) if start is None else rows.shifted(start)
        if start is None and problem.loss in (Loss.SQUARED, Loss.HUBER):
            coef[0] = rows.target_shift
        self.best = problem.evaluate(rows, self.weight, coef)
        self.least_value = 1e-12 * self.best.value  # below this the fit is exact, and no share of it matters
        self.walk = Walk(coef)
        self.gap: float | None = None
        self.factor = 1.0
        self._measure()

    def _measure(self) -> None:
        problem, weight = self.stepper.problem, self.stepper.mean_weight * self.sample.n_rows
        self.hessian, self.measured_at = self.plain, self.best.value
        if problem.loss != Loss.SQUARED:
            curvature = problem.curvature(self.sample, self.best.coef, self.as_matrix) / weight
            curvature = curvature if self.as_matrix else curvature[1]
            diagonals = [m.diagonal(0, 1, 2) if self.as_matrix else m for m in (curvature, self.plain)]
            level = np.mean(diagonals[0] / np.maximum(diagonals[1], 1e-300), axis=-1) + 1e-12
            self.hessian = (
                curvature + PLAIN_SHARE * level[:, None, None] * self.plain if self.as_matrix else level * self.plain
            )
        self.scaling = Scaling.of(problem, self.hessian, self.sample, weight)

    def run(self) -> tuple[Array, float]:
        """One more epoch's model and its objective."""
        problem, n_rows, start = self.stepper.problem, self.rows.n_rows, self.best
        n_steps = problem.steps_in(n_rows)
        rate = self.scaling.largest_rate(min(problem.batch_size or n_rows, n_rows), n_rows)
        reach = np.clip(n_rows / self.rows.width / 12, *EPOCH_REACH) if self.rows.n_blocks == 1 else STREAMED_REACH
        rate = min(rate, reach / n_steps) if self.as_matrix else rate
        self.walk = Walk(start.coef.copy(), self.walk.n_steps)
        if n_steps >= FEWEST_AVERAGED_STEPS and not (self.as_matrix and self.rows.n_blocks > 1):
            # Near the optimum the whole epoch is averaged, since then every row's noise counts exactly once.
            self.walk.average_from = self.walk.n_steps + 1 + (0 if self.gap and self.gap < 0.05 else n_steps // 2)
        self.stepper.epoch(self.rows, self.walk, self.scaling.steps(self.factor * rate), start.gradient)
        point = problem.evaluate(self.rows, self.weight, problem.balanced(self.walk.model()))
        if point.value < start.value:
            self.best = point
            self._learn_rate(start, point, rate * n_steps, n_steps < FEWEST_AVERAGED_STEPS)
            if problem.loss != Loss.SQUARED and point.value < 0.98 * self.measured_at:
                self._measure()
        else:
            self.factor /= 2
        if self.as_matrix:
            decrement = np.vdot(self.best.gradient, self.scaling.steps(1).precondition(self.best.gradient))
            self.gap = float(decrement / 2 / ((self.best.value + self.least_value) or 1))
        return self.best.coef, self.best.value

    def _learn_rate(self, start: Point, end: Point, reach: float, is_nearly_exact: bool) -> None:
        """Barzilai and Borwein's rate after a nearly exact step; else a larger one if the epoch fell far short."""
        if not is_nearly_exact:
            step = end.coef - start.coef
            self.factor *= 1.6 if np.vdot(end.gradient, step) < 0.5 * np.vdot(start.gradient, step) else 1
            return
        change = end.gradient - start.gradient
        resistance = np.vdot(change, self.scaling.steps(1).precondition(change))
        best_reach = np.vdot(end.coef - start.coef, change) / resistance if resistance > 0 else math.inf
        self.factor = min(max(best_reach / reach, self.factor / 2), 4 * self.factor)

    def summed_curvature(self) -> Array:
        """In the form of `Problem.curvature`."""
        if self.as_matrix:
            return self.weight * self.hessian
        return self.weight * np.array([self.hessian * (np.arange(len(self.hessian)) == 0), self.hessian])

    def slow_down(self) -> bool:
        return False

    def check(self, value: float, has_stalled: bool) -> None:
        """No epoch that makes the model worse is kept, so there is nothing to refuse."""
