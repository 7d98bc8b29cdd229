"""L-BFGS steps on all the rows, which finish a descent whose preconditioner misjudges the curvature."""

from typing import NamedTuple

import numpy as np

from linfast._descent.problem import Problem
from linfast._descent.steps import Steps
from linfast._objective import Point
from linfast._rows import Rows
from linfast._solvers.diagonal import DATA_SHARE, Diagonal, weak_penalty_units
from linfast._solvers.heavy import HeavyBlock
from linfast._solvers.lbfgs import Directions
from linfast._typing import Array


class Blocks(NamedTuple):
    """Descent's own full preconditioner."""

    steps: Steps
    safety: float = 1.0
    is_scaled: bool = False

    def solve(self, gradient: Array) -> Array:
        return self.steps.precondition(gradient)


class FullSteps:
    """Each step is one pass. One that does not improve on the last point is dropped, and tried again shorter."""

    def __init__(self, preconditioner: Blocks | Diagonal, best: Point, length: float, n_jobs: int | None) -> None:
        self.preconditioner, self.length, self.n_jobs = preconditioner, length, n_jobs
        self._restart(best)

    @classmethod
    def on_diagonal(
        cls, problem: Problem, rows: Rows, weight: float, best: Point, start: Array, top: float
    ) -> FullSteps:
        """Descent began at `start`, and `top` is the largest curvature under its diagonal."""
        penalty = problem.penalty(rows)
        moments = problem.curvature(rows, best.coef, False)[:, :, None] / weight
        units = weak_penalty_units(rows, penalty, moments, seeks_shortest=False)
        if units is not None:  # the epochs so far have left the rows' span, so it is quicker to start again
            best = problem.evaluate(rows, weight, start)
        diagonal = Diagonal(moments, penalty, rows.intercept, units, HeavyBlock.of(rows, penalty, moments, 1.0))
        return cls(diagonal, best, DATA_SHARE / top, rows.n_jobs)

    def _restart(self, point: Point) -> None:
        self.directions = Directions(self.preconditioner, point, self.n_jobs)
        self.step = self.directions.next_step()

    @property
    def point(self) -> Point:
        return self.directions.point

    @property
    def is_stuck(self) -> bool:
        """L-BFGS has long plateaus, so only steps that all fail are its end."""
        return self.length < 1e-12

    def proposal(self, point: Point) -> Array:
        if point is not self.point:  # the objective has changed
            self._restart(point)
        return point.coef + self.length * self.step

    def accepts(self, point: Point) -> bool:
        if not point.value < self.point.value:
            self.length /= 4
            return False
        self.directions.move_to(point)
        self.step, self.length = self.directions.next_step(), 1.0
        return True

    def excess(self) -> float:
        """Over the optimum, at most. L-BFGS knows only a few directions of small curvature, and may miss it by far."""
        gradient, preconditioner = self.point.gradient, self.preconditioner
        decrement = -preconditioner.safety * float(np.vdot(gradient, self.step))
        if isinstance(preconditioner, Diagonal):
            decrement = min(decrement, float(preconditioner.most_decrement(gradient).sum()))
        return decrement / 2
