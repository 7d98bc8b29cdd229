"""Rows, a classification loss and a penalty, as a function of the coefficients."""

from typing import Any, NamedTuple

import numpy as np

from linfast._activations import softmax
from linfast._kernels import Curvature, Loss
from linfast._penalty import Penalty
from linfast._rows import Rows, Sums
from linfast._typing import Array

FEW_CLASSES = 30  # along rows this short, a matrix product is far faster than a subtraction


class Point(NamedTuple):
    coef: Array
    value: float
    gradient: Array
    curvature: Any  # the rows' part only, if it was asked for


def balanced(coef: Array) -> Array:
    """Softmax sees only differences between classes, and the penalty is least where they sum to zero."""
    n_classes = coef.shape[1]
    if n_classes > FEW_CLASSES:
        return coef - coef @ np.full((n_classes, 1), 1 / n_classes)
    return coef @ (np.eye(n_classes) - 1 / n_classes) if n_classes > 1 else coef


def loss_for(n_classes: int) -> tuple[Loss, int]:
    """And its number of outputs."""
    return (Loss.LOGISTIC, 1) if n_classes == 2 else (Loss.SOFTMAX, n_classes)


class Objective:
    """Σ s logloss + penalty. Two classes have one column of coefficients; more have one each."""

    allows_single = True  # until a rough Gram has proved too rough for these columns

    def __init__(self, rows: Rows, n_classes: int, penalty: Penalty) -> None:
        self.rows, self.n_classes, self.penalty = rows, n_classes, penalty
        self.loss, self.n_outputs = loss_for(n_classes)

    def evaluate(self, coef: Array, curvature: Curvature = Curvature.NO_CURVATURE, single: bool = False) -> Point:
        rows, single = self.rows, single and self.allows_single
        if self.n_outputs > 1 and curvature and not rows.n_exclusive and not coef[rows.intercept :].any():
            return self.point(coef, self._flat_sums(coef, curvature, single))
        return self.point(coef, rows.sweep(coef, self.loss, self.n_outputs, curvature, single))

    def _flat_sums(self, coef: Array, curvature: Curvature, single: bool) -> Sums:
        """Until a slope moves, every row has the same probabilities, and the curvatures differ only in size."""
        shares = softmax(coef[0])
        own, measured = shares * (1 - shares), int(shares.argsort()[-2])  # in the largest, 1 - p may cancel
        if curvature == Curvature.DIAGONAL:
            sums = self.rows.sweep(coef, self.loss, self.n_outputs, Curvature.MEAN_DIAGONAL)
            return sums._replace(curvature=sums.curvature @ (own / (own.mean() or 1))[None])
        sums = self.rows.sweep(coef, self.loss, self.n_outputs, Curvature.GRAM, single, slice(measured, measured + 1))
        sizes = own if curvature == Curvature.GRAM else np.outer(shares, shares)[np.tri(len(shares), k=-1, dtype=bool)]
        return sums._replace(curvature=(sizes / (own[measured] or 1))[:, None, None] * sums.curvature)

    def point(self, coef: Array, sums: Sums) -> Point:
        """Add the penalty to the rows' sums."""
        gradient = sums.gradient.copy()
        return Point(coef, sums.values.item() + self.penalty.add_to(gradient, coef), gradient, sums.curvature)

    def curvature_times(self, coef: Array, directions: Array) -> Array:
        """The rows' Hessian at `coef` times directions, which are groups of `n_outputs` columns."""
        stacked = np.concatenate([coef, directions], axis=1)
        return self.rows.sweep(stacked, self.loss, self.n_outputs).gradient[:, self.n_outputs :]
