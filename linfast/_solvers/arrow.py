"""Factorise a Hessian by first eliminating a large category, whose block is diagonal."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from linfast._penalty import Penalty
from linfast._rows.arrow import Arrow
from linfast._typing import Array


class ArrowFactor(NamedTuple):
    """Has what solvers use of a `Factor`."""

    head: Any  # the Factor of what remains of the other columns
    shares: Array  # (levels, other columns): each other column's regression on the levels
    inverse_tail: Array
    inflation: float
    null: Array | None
    root: Array | None

    @property
    def rank(self) -> int:
        return self.head.rank + np.count_nonzero(self.inverse_tail)

    def solve(self, gradient: Array) -> Array:
        size = self.shares.shape[1]
        step = _lift(self.shares, self.head.solve(gradient[:size] - self.shares.T @ gradient[size:]))
        step[size:] += (self.inverse_tail * gradient[size:].T).T
        return step


def _lift(shares: Array, directions: Array) -> Array:
    """Complete directions in the other columns with the levels' part that cancels most of them."""
    return np.concatenate([directions, -shares @ directions])


def factorise_arrow(
    gram: Arrow,
    penalty: Penalty,
    times: Callable[[Array], Array],
    factorise_head: Callable[..., Any],
    clean: Callable[[Array], Array],
) -> ArrowFactor:
    size = len(gram.head)
    tail = gram.tail + penalty.diagonal[size:]
    inverse_tail = np.divide(1, tail, out=np.zeros_like(tail), where=tail > 0)
    shares, head = inverse_tail[:, None] * gram.cross, gram.head + np.diag(penalty.diagonal[:size])

    def remaining_times(directions: Array) -> Array:
        lifted = _lift(shares, directions)
        products = times(lifted) + penalty.times(lifted)
        return products[:size] - shares.T @ products[size:]

    factor = factorise_head(head - gram.cross.T @ shares, head.diagonal(), remaining_times)
    null = None if factor.null is None else clean(_lift(shares, factor.null))
    return ArrowFactor(factor, shares, inverse_tail, factor.inflation, null, factor.root)
