"""L-BFGS steps on all the rows, which finish a descent that is too wide for a full preconditioner."""

import numpy as np

from linfast._descent.problem import Problem
from linfast._objective import Point
from linfast._rows import Rows
from linfast._solvers.diagonal import DATA_SHARE, Diagonal, weak_penalty_units
from linfast._solvers.heavy import HeavyBlock
from linfast._solvers.lbfgs import Directions
from linfast._typing import Array


class FullSteps:
    """Each step is one pass. One that does not improve on the last point is dropped, and tried again shorter."""

    def __init__(self, problem: Problem, rows: Rows, weight: float, best: Point, start: Array, top: float) -> None:
        """Descent began at `start`, and `top` is the largest curvature under its diagonal."""
        penalty = problem.penalty(rows)
        moments = problem.curvature(rows, best.coef, False)[:, :, None] / weight
        units = weak_penalty_units(rows, penalty, moments, seeks_shortest=False)
        if units is not None:  # the epochs so far have left the rows' span, so it is quicker to start again
            best = problem.evaluate(rows, weight, start)
        self.diagonal = Diagonal(moments, penalty, rows.intercept, units, HeavyBlock.of(rows, penalty, moments, 1.0))
        self.length = DATA_SHARE / top
        self._restart(best)

    def _restart(self, point: Point) -> None:
        self.directions = Directions(self.diagonal, point)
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
        gradient = self.point.gradient
        likely = -Diagonal.safety * float(np.vdot(gradient, self.step))
        return min(likely, float(self.diagonal.most_decrement(gradient).sum())) / 2
