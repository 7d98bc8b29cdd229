"""The weighted mean and sum of squares of the targets, which merge without cancellation."""

from typing import NamedTuple

import numpy as np

from linfast._typing import Array


class Spread(NamedTuple):
    weight: float
    means: Array
    squares: Array  # around the means
    n_rows: int  # of some weight

    @classmethod
    def of(cls, targets: Array, weights: Array | None) -> Spread:
        values = targets.reshape(len(targets), -1).T.astype(np.float64, order="C")
        if weights is not None and not weights.all():
            values, weights = values[:, weights > 0], weights[weights > 0]
        if not values.size:
            return cls(0.0, np.zeros(len(values)), np.zeros(len(values)), 0)
        first = values[:, 0].copy()  # measuring from one of the values keeps a constant target exactly constant
        values -= first[:, None]
        weight = float(values.shape[1] if weights is None else weights.sum(dtype=np.float64))
        means = (values.sum(axis=1) if weights is None else np.einsum("kn,n->k", values, weights)) / weight
        values -= means[:, None]
        squares = np.einsum("kn,kn->k", values, values if weights is None else values * weights)
        return cls(weight, first + means, squares, values.shape[1])

    def merge(self, other: Spread) -> Spread:
        weight, gaps = self.weight + other.weight, other.means - self.means
        share = other.weight / weight if weight else 0.0
        squares = self.squares + other.squares + self.weight * share * gaps**2
        return Spread(weight, self.means + share * gaps, squares, self.n_rows + other.n_rows)
