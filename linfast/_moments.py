"""The sums that a least-squares fit needs from its rows."""

from typing import NamedTuple

import numpy as np

from linfast._kernels import Curvature, Loss
from linfast._rows import Rows
from linfast._typing import Array, Matrix


class Moments(NamedTuple):
    """Half the squared error as a quadratic around `origin`, the model that predicts the targets' shift."""

    origin: Array
    values: Array
    gradient: Array
    gram: Array
    single: bool  # the Gram may be rough, with 4 to 7 digits, which is enough to precondition

    def plus(self, other: Moments) -> Moments:
        """Of both sets of rows, which must have the same shifts."""
        return self._replace(
            values=self.values + other.values, gradient=self.gradient + other.gradient, gram=self.gram + other.gram
        )

    def recoded(self, recoding: Matrix) -> Moments:
        """Of the columns times this sparse matrix, which leaves an intercept as it is."""
        gram = recoding.T @ (recoding.T @ self.gram).T
        return self._replace(
            origin=np.zeros((len(gram), len(self.values))), gradient=recoding.T @ self.gradient, gram=gram
        )

    def moved(self, change: Array) -> Moments:
        """With this much more taken from each column, then from each target. The first column is the intercept."""
        if not change.any():
            return self
        (columns, targets), sums = np.split(change, [len(self.gram)]), self.gram[0]
        values = self.values + targets * (self.gradient[0] + targets * sums[0] / 2)
        gradient = self.gradient + np.outer(sums, targets)
        half = np.outer(columns, sums - columns * sums[0] / 2)
        return self._replace(
            values=values, gradient=gradient - np.outer(columns, gradient[0]), gram=self.gram - half - half.T
        )

    def of_targets(self, picks: Array) -> Moments:
        return self._replace(origin=self.origin[:, picks], values=self.values[picks], gradient=self.gradient[:, picks])

    def around(self, target_shift: Array) -> Moments:
        origin = np.zeros_like(self.gradient)
        origin[0] = target_shift
        return self._replace(origin=origin)

    @classmethod
    def of(cls, rows: Rows, single: bool = False) -> Moments:
        if rows.known_moments is not None:
            return rows.known_moments
        origin = rows.constant_model()
        values, gradient, grams = rows.sweep(origin, Loss.SQUARED, origin.shape[1], Curvature.GRAM, single)
        return cls(origin, values, gradient, grams[0], single)
