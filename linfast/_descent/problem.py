"""The objective that descent minimises: the weighted mean loss + ½ alpha ‖w‖²."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from linfast._kernels import Curvature, Loss
from linfast._objective import Point, balanced
from linfast._penalty import Penalty
from linfast._rows import Rows
from linfast._rows.occupied import OccupiedRows
from linfast._typing import Array

MODELS_PER_PASS, MODELS_PER_SPARSE_PASS = 12, 8


class DivergenceError(ValueError):
    """The learning rate is too large. `loss_curve` has the objective after each epoch that was run."""

    loss_curve: list[float]


class Problem(NamedTuple):
    loss: Loss
    n_outputs: int
    epsilon: float
    alpha: float
    batch_size: int | None

    def penalty(self, rows: Rows) -> Penalty:
        return Penalty.of(self.alpha, rows.width, rows.intercept)

    def penalty_at(self, rows: Rows, coef: Array) -> float:
        return float(np.vdot(coef[rows.intercept :], coef[rows.intercept :])) * self.alpha / 2

    def evaluate(self, rows: Rows, weight: float, coef: Array) -> Point:
        """At `coef`, on rows whose weights add up to `weight`. The value is infinite if the coefficients blew up."""
        try:
            values, gradient, _ = rows.sweep(coef, self.loss, self.n_outputs, epsilon=self.epsilon)
        except FloatingPointError:
            return Point(coef, np.inf, coef, None)
        gradient /= weight
        value = float(values.sum() / weight) + self.penalty(rows).add_to(gradient, coef)
        return Point(coef, value, gradient, None)

    def models_per_pass(self, rows: Rows) -> int:
        """Rows cost more to read than to multiply, unless the models' table is large beside them."""
        if self.n_outputs > 1 or self.loss == Loss.HINGE:  # more margins of a hinge would mean more classes
            return 1
        if rows.is_read_anew or not rows.n_stored:
            return MODELS_PER_PASS
        return MODELS_PER_SPARSE_PASS if rows.n_rows * rows.n_stored > 10 * rows.width else 1

    def values(self, rows: Rows, weight: float, models: Sequence[Array]) -> list[float]:
        """The value that `evaluate` gives for each model, in as few passes as may be."""
        size = self.models_per_pass(rows)
        if len(models) > size:
            return [v for at in range(0, len(models), size) for v in self.values(rows, weight, models[at : at + size])]
        coef = models[0] if len(models) == 1 else np.concatenate(models, axis=1)
        try:
            losses = rows.sweep(coef, self.loss, coef.shape[1], epsilon=self.epsilon, value_only=True).values
        except FloatingPointError:
            return [np.inf] if len(models) == 1 else [self.values(rows, weight, [model])[0] for model in models]
        penalties = [self.penalty_at(rows, model) for model in models]
        return (losses.reshape(len(models), -1).sum(axis=1) / weight + penalties).tolist()

    def curvature(self, rows: Rows, coef: Array, as_matrix: bool, single: bool = False) -> Array:
        """The loss's summed Hessian for each output, or else its first row and its diagonal for a typical one."""
        if not as_matrix and (occupied := OccupiedRows.of(rows, most_values_per_column=self.n_outputs)):
            return occupied.widened(self.curvature(occupied, coef[occupied.places], False).T).T
        kind = Curvature.GRAM if as_matrix else Curvature.MEAN_DIAGONAL
        is_flat = not coef[1:].any()  # then the gradient serves to notice an underflow
        found = rows.sweep(
            coef, self.loss, self.n_outputs, kind, single, epsilon=self.epsilon, value_only=not is_flat
        ).curvature
        return found if as_matrix else found[:, :, 0]

    def smoothed(self) -> Problem:
        """With a hinge's corner rounded widely, so that it has a curvature."""
        return self._replace(epsilon=1.4) if self.loss == Loss.HINGE else self

    def balanced(self, coef: Array) -> Array:
        return balanced(coef) if self.loss == Loss.SOFTMAX else coef

    def steps_in(self, n_rows: int) -> int:
        return -(-n_rows // (self.batch_size or n_rows))
