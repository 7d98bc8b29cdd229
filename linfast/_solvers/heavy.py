"""What a diagonal preconditioner cannot see: columns that far outweigh their penalty, and nearly repeat one another.

Beside words, a start and an end time are such a pair. Only their difference may matter, and by its diagonal a fit
that has ignored that difference looks converged.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from linfast._frames.table import columns_of
from linfast._penalty import Penalty
from linfast._rows import ArrayRows, Rows
from linfast._solvers.factor import EPS, factorise, gram_times, rounding_noise
from linfast._solvers.ties import Ties
from linfast._typing import Array

OVER_PENALTY = 1e5  # of a curvature; below this, the margin of safety that a diagonal is given covers any direction
MOST_COLUMNS, STANDING_OUT = 256, 100  # of more than this many, those this far above the rest
MOST_VALUES = 4_000_000
NEARLY_DEPENDENT = 100  # variance inflation
PLAIN_SUMS = 1e3  # roundings; along a direction that is any fainter, a gradient is mostly noise


def spreads_of(moments: Array, intercept: bool) -> Array:
    """Each column's curvature around its mean, from its sums and squares."""
    sums, squares = moments
    return squares - sums * (sums / sums[0].clip(1e-300)) if intercept else squares


class HeavyBlock(NamedTuple):
    """The inverse Hessian among those columns, were every row's curvature the same."""

    places: Array
    vectors: Array  # orthonormal under the Gram plus the penalty
    shares: Array  # the penalty's, of each
    squares: Array  # the Gram's diagonal

    @classmethod
    def of(cls, rows: Rows, penalty: Penalty, moments: Array, weight: float | None = None) -> HeavyBlock | None:
        """None unless there are such columns. `moments` are as for a `Diagonal`, of rows scaled to any `weight`."""
        if moments[1].max() < OVER_PENALTY * penalty.diagonal[rows.intercept :].min():
            return None
        spreads = spreads_of(moments, rows.intercept).max(axis=1)
        heavy = np.flatnonzero(spreads > OVER_PENALTY * penalty.diagonal)
        heavy = heavy[heavy >= rows.intercept]
        if len(heavy) > MOST_COLUMNS:
            heavy = heavy[spreads[heavy] > STANDING_OUT * np.sort(spreads[heavy])[-MOST_COLUMNS - 1]]
        if len(heavy) < 2:
            return None
        places = np.r_[: int(rows.intercept), heavy]
        own = Penalty(1.0, penalty.diagonal[places])
        measure = partial(cls._measured, places, own, weight or rows.total_weight(), spreads[places])
        return rows.on_sample(MOST_VALUES // len(heavy), 0, measure)

    @classmethod
    def _measured(
        cls, places: Array, penalty: Penalty, total_weight: float, spreads: Array, sample: ArrayRows
    ) -> HeavyBlock | None:
        if not sample.total_weight():
            return None
        heavy, picks = places[sample.intercept :], slice(None) if sample.picks is None else sample.picks
        columns = columns_of(sample.X, heavy - sample.intercept, picks) - sample.shift[heavy]
        weights = np.ones(len(columns)) if sample.weights is None else sample.weights[picks].astype(np.float64)
        weights *= total_weight / weights.sum()
        rows = ArrayRows(columns, None, weights, intercept=sample.intercept, n_jobs=sample.n_jobs)
        gram = rows.gram()
        # A sample may miss a column's few large values.
        penalty = Penalty(1.0, penalty.diagonal + np.where(spreads > 10 * gram.diagonal(), spreads, 0))
        noise = rounding_noise(rows, gram, PLAIN_SUMS * EPS)
        factor = factorise(rows, gram, penalty, partial(gram_times, rows), noise=noise)
        if factor.inflation < NEARLY_DEPENDENT:
            return None
        ties = Ties.of(rows, penalty, factor, gram)
        basis = factor.basis if ties is None else ties.shared(factor.basis)
        shares, rotation = np.linalg.eigh(basis.T @ penalty.times(basis))
        squares = weights @ np.c_[np.ones((len(columns), int(rows.intercept))), columns] ** 2
        return cls(places, rows.unshifted(basis @ rotation), shares.clip(0, 1)[:, None], squares[:, None])

    def rounding(self, coef: Array) -> float:
        """Of the objective, where these columns' terms are large and cancel."""
        return 4 * EPS * float((np.sqrt(self.squares) * abs(coef[self.places])).sum())

    def solver(self, squares: Array) -> Callable[[Array], Array]:
        """From a gradient to the step at `places`, where `squares` is the diagonal of the rows' Hessian."""
        curvatures = np.median(squares[self.places] / self.squares.clip(1e-300), axis=0).clip(1e-300)
        gains = 1 / (curvatures * (1 - self.shares) + self.shares)
        return lambda gradient: self.vectors @ (gains * (self.vectors.T @ gradient[self.places]))
