"""The self-tuning descent for rows that are seen once: partial_fit."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from linfast._descent.problem import Problem
from linfast._descent.rates import Scaling, affords_matrix
from linfast._descent.steps import Stepper, Walk
from linfast._kernels import Curvature, kernels
from linfast._rows import ArrayRows
from linfast._solvers.direct import MILD_INFLATION
from linfast._typing import Array

GRAM = Curvature.GRAM
REACH = 6  # the rate is this over the rows seen; 1 would be best if the curvature were exact and constant
SHORTEST_SEGMENT = 32
JOINT_RATE = 0.15  # the most that rows' rates may add up to, if they share a step
GROWTH = 1.1  # of the rows seen, between preconditioners


@dataclass
class Stream:
    """The iterate follows the rows; the model is its average, with the later steps weighted more."""

    shift: Array
    coef: Array
    model: Array
    curvature: Array | None = None  # summed over the rows seen
    scaling: Scaling | None = None
    rescale_at: float = 0  # rows

    def widened(self, widen: Callable[[Array], Array]) -> Stream:
        """On more columns, which need a new preconditioner. The curvature must be a diagonal."""
        assert self.curvature is not None
        curvature = np.array([widen(line) for line in self.curvature])
        return Stream(widen(self.shift), widen(self.coef), widen(self.model), curvature)

    def moved_to(self, coef: Array) -> Stream:
        """To coefficients for the unshifted columns."""
        coef[0] += self.shift @ coef
        return replace(self, coef=coef, model=coef)

    def advanced(self, stepper: Stepper, rows: ArrayRows, n_rows_seen: int, n_steps: int) -> tuple[Stream, int]:
        """The stream after these rows, and the new count of steps. This one is left as it is."""
        stream, start = Stream(**vars(self)), 0
        size = stepper.problem.batch_size or rows.n_rows
        in_order = Stepper(stepper.problem, stepper.mean_weight, None, stepper.path)
        while start < rows.n_rows:
            count = min(rows.n_rows - start, size * math.ceil(max(SHORTEST_SEGMENT, (n_rows_seen + start) / 2) / size))
            if count == rows.n_rows:
                own = stepper if count > SHORTEST_SEGMENT else in_order
                return stream, stream._take(own, rows, n_rows_seen + count, n_steps)
            rows = rows if start else stepper.in_order(rows, n_steps)
            segment, start = rows.subset(np.arange(start, start + count)), start + count
            n_steps = stream._take(in_order, segment, n_rows_seen + start, n_steps)
        return stream, n_steps

    def _take(self, stepper: Stepper, rows: ArrayRows, n_seen: int, n_steps: int) -> int:
        problem, size = stepper.problem, min(stepper.problem.batch_size or rows.n_rows, rows.n_rows)
        as_matrix = affords_matrix(problem, rows) if self.curvature is None else self.curvature.ndim == 3
        rows = rows if rows.shift is self.shift else rows.with_shift(self.shift)
        curvature = problem.smoothed().curvature(rows, self.model, as_matrix, self._allows_rough(rows, n_seen))
        is_new = rows.n_rows >= SHORTEST_SEGMENT and self._is_new(curvature, rows.n_rows / n_seen)
        self.curvature = curvature if self.curvature is None else self.curvature + curvature
        if self.scaling is None or is_new or n_seen >= self.rescale_at:
            rows = self._recentred(rows)
            hessian = (self.curvature if as_matrix else self.curvature[1]) / (n_seen * stepper.mean_weight)
            doubt = (rows.width / n_seen) ** 2
            self.scaling = Scaling.of(problem, hessian, rows, rows.n_rows * stepper.mean_weight, doubt, size > 1)
            self.rescale_at = GROWTH * n_seen
        if as_matrix and not is_new and stepper.path is None:
            size = max(size, _joint_size(self.scaling, rows, n_seen))
            stepper = Stepper(problem._replace(batch_size=size), stepper.mean_weight, stepper.seed)
        walk = Walk(self.coef.copy(), n_steps, average_from=0 if rows.n_rows > size else math.inf)
        stepper.epoch(rows, walk, self.scaling.steps(_rate(self.scaling, size, n_seen)))
        self.coef, self.model = walk.coef, self._blended(walk.model(), rows.n_rows / n_seen)
        return n_steps + problem.steps_in(rows.n_rows)

    def _allows_rough(self, rows: ArrayRows, n_seen: int) -> bool:
        """Whether a rough Gram is worth while, and no direction is so weak that its rounding could matter."""
        if self.curvature is None or self.scaling is None or self.scaling.matrix is None:
            return False
        inflations = self.scaling.matrix.diagonal(0, 1, 2) * self.curvature.diagonal(0, 1, 2)
        return bool(rows.n_rows >= 4 * rows.width and inflations.max() < MILD_INFLATION * n_seen)

    def _is_new(self, curvature: Array, share_of_rows: float) -> bool:
        """Whether a batch curves more under the preconditioner than earlier ones, as it does along new directions."""
        if self.curvature is None or self.scaling is None or (matrix := self.scaling.matrix) is None:
            return True
        own, earlier = np.vdot(matrix, curvature), np.vdot(matrix, self.curvature)
        has_new_column = (curvature.diagonal(0, 1, 2) > self.curvature.diagonal(0, 1, 2)).any()
        return bool(has_new_column or not (1 - share_of_rows) * own <= GROWTH * share_of_rows * earlier)

    def _recentred(self, rows: ArrayRows) -> ArrayRows:
        """Move the shift to the mean of all rows so far, since the first batch may have been just one of them."""
        assert self.curvature is not None
        firsts = self.curvature[:, 0] if self.curvature.ndim == 3 else self.curvature[:1]
        if not (rows.intercept and rows.n_dense > 1 and firsts[:, 0].sum() > 0):
            return rows
        change = firsts.sum(axis=0) / firsts[:, 0].sum()
        change[0], change[rows.n_dense :] = 0, 0
        halfway = firsts - firsts[:, :1] * change / 2
        if self.curvature.ndim == 3:
            half = change[:, None] * halfway[:, None]
            self.curvature = self.curvature - half - half.transpose(0, 2, 1)
        else:
            self.curvature = np.array([2 * halfway[0] - firsts[0], abs(self.curvature[1] - 2 * change * halfway[0])])
        self.shift, first_row = self.shift + change, np.eye(rows.width, 1)
        self.coef, self.model = (coef + first_row * (change @ coef) for coef in (self.coef, self.model))
        return rows.with_shift(self.shift)

    def _blended(self, iterate: Array, share_of_rows: float) -> Array:
        blend = self.model - iterate
        blend *= (1 - share_of_rows) ** 3
        blend += iterate
        return blend

    def after_row(self, problem: Problem, block: kernels.Block, n_seen: int, mean_weight: float) -> Stream | None:
        """`advanced` for one row, straight on the kernels; or None if the preconditioner needs more than that."""
        scaling = self.scaling
        if scaling is None or scaling.matrix is None or self.curvature is None or n_seen >= self.rescale_at:
            return None
        loss, n_outputs, epsilon, alpha, _ = problem
        curvature = kernels.sweep(
            block, 0, 1, 1, self.model, loss, n_outputs, GRAM, False, -1, problem.smoothed().epsilon, True
        )[2]
        coef, rate = self.coef.copy(), _rate(scaling, 1, n_seen)
        kernels.descend(
            block, 0, 1, 1, 1, coef, None, loss, epsilon, alpha, 1 / mean_weight, rate, 0, 1, *scaling[:2], None
        )
        return Stream(
            self.shift, coef, self._blended(coef, 1 / n_seen), self.curvature + curvature, scaling, self.rescale_at
        )


def _rate(scaling: Scaling, batch_size: int, n_seen: int) -> float:
    if scaling.matrix is not None:
        return min(scaling.largest_rate(batch_size, math.inf), REACH * batch_size / n_seen)
    rate = scaling.largest_rate(batch_size, math.inf) if batch_size > 1 else 1 / (2 + 2 * scaling.noise)
    # A diagonal leaves directions of small curvature, which need the rate to fall more slowly.
    return rate / math.sqrt(1 + rate * n_seen / batch_size / REACH)


def _joint_size(scaling: Scaling, rows: ArrayRows, n_seen: int) -> int:
    """Once steps are so short that they hardly affect one another, this many rows can share one."""
    # Where the model has been sure of most rows, the next ones may curve far more than those.
    most_rate = min(JOINT_RATE, rows.width / max(scaling.noise, 1))
    size = math.ceil(rows.n_rows / math.ceil(REACH * rows.n_rows / n_seen / most_rate))
    return size if size >= SHORTEST_SEGMENT else 1
