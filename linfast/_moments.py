"""The sums that a least-squares fit needs from its rows."""

from typing import NamedTuple

import numpy as np

from linfast._rows import Rows
from linfast._rows.base import Curvature, Loss
from linfast._typing import Array


class Moments(NamedTuple):
    """Half the squared error as a quadratic around `origin`, the model that predicts the targets' shift."""

    origin: Array
    values: Array
    gradient: Array
    gram: Array
    single: bool  # the Gram may have only float32's accuracy, which is enough to precondition

    def plus(self, other: "Moments") -> "Moments":
        """Of both sets of rows, which must have the same shifts."""
        return self._replace(
            values=self.values + other.values, gradient=self.gradient + other.gradient, gram=self.gram + other.gram
        )

    @classmethod
    def of(cls, rows: Rows, single: bool = False) -> "Moments":
        origin = np.zeros((rows.width, len(rows.target_shift)))
        origin[0] = rows.target_shift
        values, gradient, grams = rows.sweep(origin, Loss.SQUARED, origin.shape[1], Curvature.GRAM, single)
        return cls(origin, values, gradient, grams[0], single)
