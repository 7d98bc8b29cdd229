"""Automatic descent on a hinge. Its corner is rounded, and less so as the optimum nears.

Steps on all the rows then polish the model, until the rounded slopes, as multipliers, prove its gap. That is slow where
the classes are separable, as they are with more columns than rows. Then the dual takes over.
"""

import math
from collections.abc import Iterator
from itertools import islice

import numpy as np

from linfast._descent.auto import AutoEpochs
from linfast._descent.hinge_dual import ascend, follow_interior
from linfast._descent.rates import LARGEST_LATE_MATRIX, LARGEST_MATRIX
from linfast._descent.steps import Stepper
from linfast._memory import fits_in_memory
from linfast._objective import Point
from linfast._rows import ArrayRows, Rows
from linfast._typing import Array

SEPARATED_SAFETY = 100  # rows beyond the margin lack their stand-in curvature, so the gap is larger than it seems
NUDGE = 1e-6  # for a derivative
FEWEST_EPOCHS = 100  # the dual's first steps give poor models, so it needs room to finish
SLOW_EPOCHS = 40  # about as many as the interior-point method takes steps
LAST_POLISH = 120  # the epoch; so many steps on all the rows cost less than that method
ASCENTS_TO_HALVE = 8  # epochs; if the gap shrinks more slowly, ascent gives way
MOST_STIFFNESS = 5  # a row's squared length over the summed penalty; on tall data, ascent slows in proportion


class HingeEpochs(AutoEpochs):
    def __init__(self, stepper: Stepper, rows: Rows, start: Array | None, persists: bool, max_iter: int) -> None:
        super().__init__(stepper, rows, start, persists)
        self.dual: Iterator[tuple[Array, float, float]] | None = None
        self.may_take_dual = (
            persists and max_iter >= FEWEST_EPOCHS and bool(self.true_problem.alpha) and isinstance(rows, ArrayRows)
        )
        self.is_separated, self.is_polishing, self.floor, self.n_epochs = False, False, 0.0, 0
        self.last_polish = min(LAST_POLISH, max_iter // 8)
        squares = self.plain[0].diagonal() if self.as_matrix else self.plain
        self.squared_length = float(squares[rows.intercept :].sum())
        stiffness = self.squared_length / (self.true_problem.alpha * rows.n_rows or math.inf)
        is_wide = rows.n_rows < rows.width or (rows.width > LARGEST_MATRIX and stiffness < MOST_STIFFNESS)
        self.most_ascents = max_iter // 3 if start is None and is_wide and stiffness > 0 else 0

    def run(self, most_epochs: int) -> list[tuple[Array, float]]:
        self.n_epochs += 1
        if self.dual is None:
            return super().run(most_epochs)
        if (step := next(self.dual, None)) is None:
            self.dual = self.gap = None
            return super().run(most_epochs)
        coef, value, floor = step
        self.floor = max(self.floor, floor)
        self._keep(coef, value)
        self.walk.coef, self.walk.n_steps = coef, self.walk.n_steps + 1
        self.stepper.offer(self.rows, self.walk)
        self.gap, self.doubt = self._proven_gap(), 0.0
        return [self.kept]

    def is_outdone(self, has_stalled: bool) -> bool:
        if self.dual is not None:
            return False
        return self._is_dual_due() or (has_stalled and self._may_polish) or super().is_outdone(has_stalled)

    def slow_down(self) -> bool:
        if self._is_dual_due() or self.is_polishing:
            self.dual, self.may_take_dual = self._dual_steps(), False
            if self.is_polishing:  # should the dual fall short, the epochs go on
                self.full_steps, self.is_polishing, self.is_finishing = None, False, False
        elif self._may_polish:
            self.is_polishing = True
            self._start_full_steps()
            return True
        return self.dual is not None or super().slow_down()

    @property
    def _may_polish(self) -> bool:
        """Only with the dual to fall back on."""
        return self.as_matrix and self.may_take_dual and self._affords_interior and not self.is_polishing

    @property
    def _affords_interior(self) -> bool:
        size = min(self.rows.n_rows, self.rows.width) ** 2
        return size * self.true_problem.n_outputs <= LARGEST_LATE_MATRIX**2 and fits_in_memory(8 * 8 * size)

    def _is_dual_due(self) -> bool:
        is_hard = self.is_separated or self.n_epochs >= (self.last_polish if self.is_polishing else SLOW_EPOCHS)
        return self.may_take_dual and (self.most_ascents > 0 or (is_hard and self._affords_interior))

    def _dual_steps(self) -> Iterator[tuple[Array, float, float]]:
        """Coefficients, their objective and a floor to it."""
        rows, stepper, excesses = self.rows, self.stepper, [math.inf] * ASCENTS_TO_HALVE
        assert isinstance(rows, ArrayRows)
        ascents = ascend(self.true_problem, rows, stepper.mean_weight, stepper.seed, self.squared_length)
        for coef, floor in islice(ascents, self.most_ascents):
            yield coef, (value := self._true_value(coef)), floor
            excesses.append(min(excesses[-1], value / floor - 1 if floor > 0 else 1e300))
            if excesses[-1] > excesses[-1 - ASCENTS_TO_HALVE] / 2:
                break
        for coef, floor in (
            follow_interior(self.true_problem, rows, stepper.mean_weight) if self._affords_interior else ()
        ):
            yield coef, self._true_value(coef), floor

    def _proven_gap(self) -> float:
        return 1 - self.floor / self.kept[1] if self.floor else math.inf

    def _true_value(self, coef: Array) -> float:
        return self.true_problem.values(self.rows, self.weight, [coef])[0]

    def _settled_value(self, start: Point) -> float:
        """The true hinge's objective. Narrows the rounding once that costs more than descent still gains."""
        coef, problem = self.best.coef, self.stepper.problem
        value = self._true_value(coef)
        rounding = self._rounding_gap(value) / self.scale
        remaining = 10 * (start.value - self.best.value) / self.scale if self.gap is None else self.gap
        self.is_separated = problem.penalty_at(self.rows, coef) > self.best.value / 2
        if self.is_polishing:
            remaining = self._gradient_gap() / self.scale
            self.gap, self.doubt = remaining + rounding, 0.0
        else:
            self.gap = None if self.gap is None else min(self.gap + rounding / 2, self._proven_gap())
            self.doubt = SEPARATED_SAFETY * remaining if self.is_separated and self.as_matrix else 0.0
            if self._may_polish or (self.is_separated and self._is_dual_due()):
                self.doubt = math.inf  # a proof is within reach
        if remaining < rounding / 2 and problem.epsilon > 1e-4:
            self.stepper.problem = problem._replace(epsilon=problem.epsilon / 2.5)
            self.best = self.stepper.problem.evaluate(self.rows, self.weight, coef)
            self._measure()
            if self.is_polishing:
                self._start_full_steps()
        return value

    def _gradient_gap(self) -> float:
        """The rest of the duality gap, with the rounded slopes for multipliers, if the intercept is within a margin."""
        intercepts, slopes = np.split(self.best.gradient, [int(self.rows.intercept)])
        return float(abs(intercepts).sum() + np.vdot(slopes, slopes) / (2 * self.true_problem.alpha))

    def _rounding_gap(self, true_value: float) -> float:
        """The duality gap that the rounding leaves at its own optimum. Separable rows have one at no loss at all."""
        problem, rounded = self.stepper.problem, self.best.value
        wider = problem._replace(epsilon=problem.epsilon * (1 + NUDGE)).values(self.rows, self.weight, [self.best.coef])
        return max((wider[0] - rounded) / NUDGE - (rounded - true_value), rounded - true_value)
