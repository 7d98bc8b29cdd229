"""Descent that needs no scaler and no rate.

Steps are preconditioned by the loss's curvature. Each epoch starts from the best model so far and ends with the
average of its iterates, which near the optimum is corrected by their net move. An epoch that does not improve on its
start is dropped, and the rate is halved.

Small batches of many columns can afford only a diagonal preconditioner, which stalls far from the optimum, and even a
full one may understate the gap. So where the epochs leave a doubt, the fit is finished on all the rows. Squared error
and log loss have their own solvers for that; see finish.py. Other losses take steps: with a full preconditioner if that
is cheap, else by L-BFGS until its steps have cost as much as one.
"""

import math
from functools import cached_property
from typing import Any

import numpy as np

from linfast._descent.finish import SOLVABLE, solved
from linfast._descent.full_steps import Blocks, FullSteps
from linfast._descent.problem import Problem
from linfast._descent.rates import Scaling, affords_matrix, passes_for_matrix
from linfast._descent.steps import Stepper, Walk
from linfast._kernels import Loss
from linfast._objective import Point
from linfast._penalty import Penalty
from linfast._rows import Chunk, Rows
from linfast._solvers.factor import factorise_roughly
from linfast._solvers.heavy import HeavyBlock
from linfast._solvers.rough import MOST_WEAKNESS, ROUGH_FROM
from linfast._typing import Array

EPOCH_REACH = (10, 100)  # what an epoch's rates add up to, by the rows for each column; more would only add noise
NEAR_GAP, NEAR_SHARE = 0.05, 0.1  # within that gap, an epoch has this share of its reach
STREAMED_REACH = 3  # a block may lack a column, and then nothing holds that coefficient's drift in check
FEWEST_AVERAGED_STEPS = 8
FEWEST_FULL_STEPS = 30  # if an epoch gets less far than this many steps on all rows would, L-BFGS is faster
SAMPLE_ROWS_PER_COLUMN, LEAST_SAMPLE = 40, 4000
SLOW_FULL_STEPS = 15
FLOORED_INFLATION = 1e11
MOST_HUBER_SAFETY = 30  # as the loss nears an absolute value, its gradient stays large to the very end
PLAIN_SHARE = 0.01  # of the plain Gram, which stands in for what a sample misses


def first_intercept(problem: Problem, rows: Rows) -> Any:
    if problem.loss not in (Loss.HUBER, Loss.LOGISTIC):
        return rows.target_shift if problem.loss == Loss.SQUARED else 0.0
    block = next(rows.blocks())
    if problem.loss == Loss.LOGISTIC:
        totals = block.class_totals(2)
        return math.log(totals[1]) - math.log(totals[0]) if totals.min() > 0 else 0.0
    # Of fewer rows, the median may itself be an outlier.
    return np.median(Chunk(block, 0, block.n_rows, 1).take(block.targets)) if block.n_rows > 4 else 0.0


def _rough_gram(rows: Rows, penalty: Penalty) -> Array | None:
    """If that is much the quicker, and has no direction so weak that its rounding could matter."""
    if rows.n_dense < ROUGH_FROM or rows.is_read_anew:
        return None
    gram = rows.gram(single=True)
    return gram if factorise_roughly(rows, gram, penalty, MOST_WEAKNESS / 10) else None


class AutoEpochs:
    doubt = 0.0  # what the gap may exceed its estimate by
    plain_share, n_full_steps = PLAIN_SHARE, 0
    epoch_worth: float  # the last one's, in steps on all the rows

    def __init__(self, stepper: Stepper, rows: Rows, start: Array | None, persists: bool) -> None:
        """`start` is for the unshifted columns. Unless descent `persists`, its first stall ends it."""
        self.stepper, problem = stepper, stepper.problem
        self.weight = stepper.mean_weight * rows.n_rows
        self.rows, self.persists = rows, persists
        self.full_steps: FullSteps | None = None
        self.is_solver_due = self.is_finishing = False  # the latter once no other kind of step is left
        self.matrix_due = math.inf  # the step at which L-BFGS gives way
        self._survey(affords_matrix(problem, rows))
        rows = self.rows
        flat = np.zeros((rows.width, problem.n_outputs))
        if rows.intercept:
            flat[0] = first_intercept(problem, self.sample)
        coef = flat if start is None else rows.shifted(start)
        self.true_problem, stepper.problem = problem, problem.smoothed()
        self.best = stepper.problem.evaluate(rows, self.weight, coef)
        # Below this the fit is exact, and no share of it matters.
        self.least_value = 1e-12 * (self.best.value if start is None else problem.values(rows, self.weight, [flat])[0])
        self.walk, self.kept = Walk(coef), (coef, math.inf)
        self.gap: float | None = None
        self.factor, self.level, self.first_coef = 1.0, 1.0, coef.copy()
        self._measure()

    def _survey(self, as_matrix: bool) -> None:
        rows = self.rows
        rough = _rough_gram(rows, self.stepper.problem.penalty(rows).scaled(self.weight)) if as_matrix else None
        self.is_rough = rough is not None
        if as_matrix:
            self.plain = (rows.gram() if rough is None else rough)[None] / self.weight
        else:
            # A diagonal cannot centre, so the shift must.
            means, squares = rows.column_moments()[:, :, 0] / self.weight
            means[0], means[rows.n_dense * rows.intercept :] = 0, 0
            rows, self.plain = rows.with_shift(rows.shift + means), np.maximum(squares - means**2, 1e-13 * squares)
        count = max(LEAST_SAMPLE, SAMPLE_ROWS_PER_COLUMN * rows.width * as_matrix)
        is_sampled = rows.can_sample and (rows.n_rows > 2 * count or rows.is_read_anew)
        self.rows, self.sample = rows, rows.sample(count, self.stepper.seed or 0) if is_sampled else rows
        self.as_matrix, self.averages = as_matrix, not (as_matrix and rows.n_blocks > 1)

    @property
    def scale(self) -> float:
        """What a gap is a share of: the objective, less what a robust loss's outliers add to it."""
        problem, value = self.stepper.problem, self.best.value + self.least_value
        return (min(value, 3 * problem.epsilon**2 / self.level) if problem.loss == Loss.HUBER else value) or 1.0

    def _measure(self) -> None:
        problem, weight = self.stepper.problem, self.stepper.mean_weight * self.sample.n_rows
        self.hessian, self.measured_at = self.plain, self.best.value
        if problem.loss == Loss.LOGISTIC and not self.best.coef[self.rows.intercept :].any():
            decay = math.exp(-abs(self.best.coef.item(0)) * self.rows.intercept)  # every row has the same margin
            self.level = decay / (1 + decay) ** 2 + 1e-12
            self.hessian = (1 + self.plain_share * self.as_matrix) * self.level * self.plain
        elif problem.loss != Loss.SQUARED:
            curvature = problem.curvature(self.sample, self.best.coef, self.as_matrix, self.is_rough) / weight
            curvature = curvature if self.as_matrix else curvature[1]
            diagonals = [m.diagonal(0, 1, 2) if self.as_matrix else m for m in (curvature, self.plain)]
            level = np.mean(diagonals[0] / np.maximum(diagonals[1], 1e-300), axis=-1) + 1e-12
            self.level = float(np.mean(level))
            self.hessian = (
                curvature + self.plain_share * level[:, None, None] * self.plain
                if self.as_matrix
                else level * self.plain
            )
        self.scaling = Scaling.of(problem, self.hessian, self.sample, weight)

    def run(self, most_epochs: int) -> list[tuple[Array, float]]:
        """The next epoch's model and its objective. Each depends on the last one's, so there is only ever one."""
        start = self.best
        if self.is_solver_due:
            self._run_solver()
        elif self.full_steps is None:
            self._run_epoch()
        else:
            self._run_full_step(self.full_steps)
        self._keep(self.best.coef, self._settled_value(start))
        return [self.kept]

    def _settled_value(self, start: Point) -> float:
        """The objective after an epoch from `start`."""
        return self.best.value

    def _keep(self, coef: Array, value: float) -> None:
        if value <= self.kept[1]:
            self.kept = coef, value

    def _run_full_step(self, steps: FullSteps) -> None:
        problem = self.stepper.problem
        self.walk = Walk(steps.proposal(self.best), self.walk.n_steps + 1)
        self.stepper.offer(self.rows, self.walk)
        if steps.accepts(point := problem.evaluate(self.rows, self.weight, self.walk.coef)):
            self.best = point
            if not self.as_matrix:
                self.gap = steps.excess() / self.scale
                return
            self._estimate_gap(steps.excess())
            self.n_full_steps += 1
            # The stand-in for what a sample misses is far too stiff for far rows on Huber's straight part.
            if is_slow := problem.loss == Loss.HUBER and self.n_full_steps == SLOW_FULL_STEPS:
                self.sample, self.plain_share = self.rows, 0.0
            if is_slow or self._is_stale():
                self._measure()
                self._start_full_steps()

    def _run_solver(self) -> None:
        problem, self.is_solver_due, self.is_finishing = self.stepper.problem, False, True
        coef, self.gap = solved(problem, self.rows, self.weight, self.best.coef, self.stepper.seed or 0)
        self.walk, self.doubt = Walk(coef, self.walk.n_steps + 1), 0.0
        self.stepper.offer(self.rows, self.walk)
        if (point := problem.evaluate(self.rows, self.weight, coef)).value < self.best.value:
            self.best = point

    def _start_full_steps(self) -> None:
        self.full_steps = FullSteps(Blocks(self.scaling.steps(1)), self.best, 1.0, self.rows.n_jobs)
        self.is_finishing = True

    @property
    def _is_near(self) -> bool:
        return self.gap is not None and self.gap < NEAR_GAP

    def _is_stale(self) -> bool:
        return self.stepper.problem.loss != Loss.SQUARED and self.best.value < self.measured_at - 0.02 * self.scale

    def _estimate_gap(self, other_excess: float = 0.0) -> None:
        """By the matrix. The fewer rows its curvature comes from, the faster that changes, and the more the doubt."""
        loss, gradient = self.stepper.problem.loss, self.best.gradient
        decrement = float(np.vdot(gradient, self.scaling.steps(1).precondition(gradient)))
        self.gap = (decrement + self._step_on_heavy_columns()) / 2 / self.scale
        if loss in (Loss.SQUARED, Loss.HINGE) or not self.persists:
            return
        if loss == Loss.HUBER:  # its curvature is that of parabolas which lie above it
            self.doubt = min(MOST_HUBER_SAFETY, 2 / self.level) * max(self.gap, other_excess / self.scale) - self.gap
        else:  # a few far rows may hold nearly all of a log loss's curvature, and lose it a step later
            self.doubt = math.inf

    def _run_epoch(self) -> None:
        problem, n_rows, start = self.stepper.problem, self.rows.n_rows, self.best
        n_steps = problem.steps_in(n_rows)
        rate = self.scaling.largest_rate(min(problem.batch_size or n_rows, n_rows), n_rows)
        reach = np.clip(n_rows / self.rows.width / 12, *EPOCH_REACH) if self.rows.n_blocks == 1 else STREAMED_REACH
        is_averaged = n_steps >= FEWEST_AVERAGED_STEPS and self.averages
        is_near = is_averaged and self._is_near
        if self.as_matrix:
            rate = min(rate, reach * (NEAR_SHARE if is_near else 1) / n_steps)
        self.epoch_worth = self.factor * rate * n_steps * self.scaling.top
        self.walk = Walk(start.coef.copy(), self.walk.n_steps)
        if is_averaged:
            # Near the optimum the whole epoch is averaged, since then every row's noise counts exactly once.
            self.walk.average_from = self.walk.n_steps + 1 + (0 if is_near else n_steps // 2)
        self.stepper.epoch(self.rows, self.walk, self.scaling.steps(self.factor * rate), start.gradient)
        model = self.walk.model()
        if is_near:
            # The net move over the summed rates is the preconditioned gradient at the average, which is its error.
            model += (self.walk.coef - start.coef) / (max(1, self.factor) * rate * n_steps * self.scaling.top)
        point = problem.evaluate(self.rows, self.weight, problem.balanced(model))
        if point.value < start.value:
            self.best = point
            self._learn_rate(start, point, rate * n_steps, n_steps < FEWEST_AVERAGED_STEPS)
            if self._is_stale():
                self._measure()
        else:
            self.factor /= 2
            # An average leans towards the first rows, which misleads if those are sorted and never shuffled.
            self.averages = self.averages and self.stepper.seed is not None
        if self.as_matrix:
            self._estimate_gap()

    @cached_property
    def _heavy(self) -> HeavyBlock | None:
        """Only if they are so nearly dependent that the preconditioner's floor hides their difference."""
        assert self.scaling.matrix is not None
        diagonals = self.hessian.diagonal(0, 1, 2)
        if (diagonals * self.scaling.matrix.diagonal(0, 1, 2)).max() < FLOORED_INFLATION:
            return None
        moments = np.array([self.hessian[:, 0].T, diagonals.T])
        return HeavyBlock.of(self.rows, self.stepper.problem.penalty(self.rows), moments, 1.0)

    def _step_on_heavy_columns(self) -> float:
        """Take Newton's step among them. Returns its decrement, which counts as still to be gained."""
        if self._heavy is None:
            return 0.0
        problem, step = self.stepper.problem, np.zeros_like(self.best.coef)
        step[self._heavy.places] = self._heavy.solver(self.hessian.diagonal(0, 1, 2).T)(self.best.gradient)
        decrement = float(np.vdot(step, self.best.gradient))
        for length in (1, 0.25):
            point = problem.evaluate(self.rows, self.weight, problem.balanced(self.best.coef - length * step))
            if point.value < self.best.value:
                self.best = point
                break
        return decrement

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

    def summed_curvature(self, as_matrix: bool) -> Array:
        """In the form of `Problem.curvature`."""
        if as_matrix:
            return self.weight * self.hessian
        diagonal = self.hessian.diagonal(0, 1, 2).mean(axis=0) if self.as_matrix else self.hessian
        return self.weight * np.array([diagonal * (np.arange(len(diagonal)) == 0), diagonal])

    def is_outdone(self, has_stalled: bool) -> bool:
        """Whether the next kind of step should take over now."""
        problem = self.stepper.problem._replace(batch_size=None)
        if not self.persists or self.is_finishing:
            return False
        if self.as_matrix:
            return (has_stalled or (self._is_near and self.doubt == math.inf)) and problem.loss != Loss.HINGE
        if self.full_steps is None:
            needs_few_steps = problem.loss != Loss.HINGE and affords_matrix(problem, self.rows)
            return has_stalled or needs_few_steps or self.epoch_worth < FEWEST_FULL_STEPS
        return self.walk.n_steps >= self.matrix_due

    def slow_down(self) -> bool:
        """After a stall: whether to go on, with all the rows at once."""
        problem, rows = self.stepper.problem._replace(batch_size=None), self.rows
        if not self.persists or self.is_finishing or (self.as_matrix and problem.loss == Loss.HINGE):
            return False
        if problem.loss in SOLVABLE:
            self.is_solver_due = True
        elif self.as_matrix:
            self._start_full_steps()
        elif self.full_steps is not None and self.walk.n_steps < self.matrix_due:
            return not self.full_steps.is_stuck
        elif self.full_steps is not None or affords_matrix(problem, rows):
            self.stepper.problem, self.factor, self.full_steps = problem, 1.0, None
            self._survey(as_matrix=True)
            self._measure()
            if problem.loss == Loss.HUBER:
                self._start_full_steps()
        else:
            self.full_steps = FullSteps.on_diagonal(
                problem, rows, self.weight, self.best, self.first_coef, self.scaling.top
            )
            self.best = self.full_steps.point
            self.matrix_due = self.walk.n_steps + passes_for_matrix(problem, rows)
        return True

    def check(self, value: float, has_stalled: bool) -> None:
        """No epoch that makes the model worse is kept, so there is nothing to refuse."""
