"""The objective that descent minimises: the weighted mean loss + ½ alpha ‖w‖²."""

from typing import NamedTuple

import numpy as np

from linfast._kernels import Curvature, Loss
from linfast._objective import Point
from linfast._rows import Rows
from linfast._typing import Array


class DivergenceError(ValueError):
    """The learning rate is too large. `loss_curve` has the objective after each epoch that was run."""

    loss_curve: list[float]


class Problem(NamedTuple):
    loss: Loss
    n_outputs: int
    epsilon: float
    alpha: float
    batch_size: int | None

    def pull(self, rows: Rows, coef: Array) -> Array:
        """The penalty's gradient."""
        pull = self.alpha * coef
        pull[: rows.intercept] = 0
        return pull

    def evaluate(self, rows: Rows, weight: float, coef: Array, value_only: bool = False) -> Point:
        """At `coef`, on rows whose weights add up to `weight`. The value is infinite if the coefficients blew up."""
        try:
            values, gradient, _ = rows.sweep(
                coef, self.loss, self.n_outputs, epsilon=self.epsilon, value_only=value_only
            )
        except FloatingPointError:
            return Point(coef, np.inf, coef, None)
        pull = self.pull(rows, coef)
        value = float(values.sum() / weight + np.vdot(pull, coef) / 2)
        return Point(coef, value, pull if value_only else gradient / weight + pull, None)

    def curvature(self, rows: Rows, coef: Array, as_matrix: bool) -> Array:
        """The loss's summed Hessian for each output, or else its first row and its diagonal for a typical one."""
        kind = Curvature.GRAM if as_matrix else Curvature.DIAGONAL
        found = rows.sweep(coef, self.loss, self.n_outputs, kind, epsilon=self.epsilon).curvature
        return found if as_matrix else found.mean(axis=2)

    def smoothed(self) -> "Problem":
        """With a hinge's corner rounded widely, so that it has a curvature."""
        return self._replace(epsilon=1.4) if self.loss == Loss.HINGE else self

    def balanced(self, coef: Array) -> Array:
        """Softmax sees only differences between classes, and the penalty is least where they sum to zero."""
        return coef - coef.mean(axis=1, keepdims=True) if self.loss == Loss.SOFTMAX else coef

    def steps_in(self, n_rows: int) -> int:
        return -(-n_rows // (self.batch_size or n_rows))
