"""Rows, a classification loss and a penalty, as a function of the coefficients."""

from typing import Any, NamedTuple

import numpy as np

from linfast._kernels import Curvature, Loss
from linfast._penalty import Penalty
from linfast._rows import Rows, Sums
from linfast._typing import Array


class Point(NamedTuple):
    coef: Array
    value: float
    gradient: Array
    curvature: Any  # the rows' part only, if it was asked for


class Objective:
    """Σ s logloss + penalty. Two classes have one column of coefficients; more have one each."""

    def __init__(self, rows: Rows, n_classes: int, penalty: Penalty) -> None:
        self.rows, self.n_classes, self.penalty = rows, n_classes, penalty
        self.loss, self.n_outputs = (Loss.LOGISTIC, 1) if n_classes == 2 else (Loss.SOFTMAX, n_classes)

    def evaluate(self, coef: Array, curvature: Curvature = Curvature.NO_CURVATURE, single: bool = False) -> Point:
        return self.point(coef, self.rows.sweep(coef, self.loss, self.n_outputs, curvature, single))

    def point(self, coef: Array, sums: Sums) -> Point:
        """Add the penalty to the rows' sums."""
        pull = self.penalty.times(coef)
        value = sums.values.item() + float(np.vdot(coef, pull)) / 2
        return Point(coef, value, np.add(pull, sums.gradient, out=pull), sums.curvature)

    def curvature_times(self, coef: Array, directions: Array) -> Array:
        """The rows' Hessian at `coef` times directions, which are groups of `n_outputs` columns."""
        stacked = np.concatenate([coef, directions], axis=1)
        return self.rows.sweep(stacked, self.loss, self.n_outputs).gradient[:, self.n_outputs :]
