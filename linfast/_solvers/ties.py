"""Columns that depend on one another exactly, among which only the penalty shares out the slope.

In units as large as a timestamp's, the rounding of the rows outweighs that penalty, so it is applied by itself.
"""

from typing import Any, NamedTuple

import numpy as np

from linfast._penalty import Penalty
from linfast._rows import Rows
from linfast._solvers.factor import EPS, factorise, gram_times, is_ill_conditioned, rounding_noise
from linfast._typing import Array


class Ties(NamedTuple):
    settled: Array  # directions that only the penalty sees, orthonormal under it
    pulls: Array  # its gradient at each
    free: Array | None  # directions that nothing sees

    @classmethod
    def of(cls, rows: Rows, penalty: Penalty, factor: Any, gram: Any = None) -> Ties | None:
        """None if there are none, or this factor of the Hessian has no trouble with them."""
        if not penalty.strength or not is_ill_conditioned(factor):
            return None
        if gram is None:
            gram = rows.without_targets().gram()
        noise = rounding_noise(rows, gram, EPS)
        null = factorise(rows, gram, penalty.scaled(0), lambda v: gram_times(rows, v), noise=noise).null
        if null is None:
            return None
        sizes = np.sqrt(penalty.shape @ null**2)
        null = null / np.where(sizes > 0, sizes, 1)
        seen = np.sqrt(penalty.shape)[:, None] * null if penalty.operator is None else penalty.operator @ null
        _, lengths, rotation = np.linalg.svd(np.linalg.qr(seen, mode="r"))
        null, count = null @ rotation.T, np.count_nonzero(lengths > 100 * EPS)
        settled = null[:, :count] / (lengths[:count] * np.sqrt(penalty.strength))
        return cls(settled, penalty.times(settled), null[:, count:] if count < null.shape[1] else None)

    def shared(self, coef: Array) -> Array:
        """The same margins at the least penalty."""
        for _ in range(2):  # the first may take away far more than it leaves
            coef = coef - self.settled @ (self.pulls.T @ coef)
        return coef


class TiedFactor(NamedTuple):
    """Has what refinement uses of a `Factor`. Its steps keep the shares."""

    factor: Any
    ties: Ties

    @property
    def inflation(self) -> float:
        return np.inf

    @property
    def null(self) -> Array | None:
        return self.ties.free

    def solve(self, gradient: Array) -> Array:
        return self.ties.shared(self.factor.solve(gradient - self.ties.pulls @ (self.ties.settled.T @ gradient)))
