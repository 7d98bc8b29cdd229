"""What a diagonal preconditioner cannot see: columns that far outweigh their penalty, and nearly repeat one another.

Beside words, a start and an end time are such a pair. Only their difference may matter, and by its diagonal a fit
that has ignored that difference looks converged.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from linfast._frames.table import as_array, plain
from linfast._kernels import Curvature, Loss
from linfast._penalty import Penalty
from linfast._rows import ArrayRows, Rows
from linfast._solvers.factor import EPS, factorise, gram_times
from linfast._typing import Array

OVER_PENALTY = 1e5  # of a curvature; below this, the margin of safety that a diagonal is given covers any direction
MOST_COLUMNS, STANDING_OUT = 256, 100  # of more than this many, those this far above the rest
MOST_VALUES = 4_000_000
NEARLY_DEPENDENT = 100  # variance inflation


class HeavyBlock(NamedTuple):
    """The inverse Hessian among those columns, were every row's curvature the same."""

    places: Array
    vectors: Array  # orthonormal under the Gram plus the penalty
    shares: Array  # the penalty's, of each
    squares: Array  # the Gram's diagonal

    @classmethod
    def of(cls, rows: Rows, penalty: Penalty, moments: Array) -> "HeavyBlock | None":
        """None unless there are such columns. `moments` are as for a `Diagonal`."""
        sums, squares = moments
        if squares.max() < OVER_PENALTY * penalty.diagonal[rows.intercept :].min():
            return None
        spreads = (squares - rows.intercept * sums * (sums / sums[0].clip(1e-300))).max(axis=1)
        heavy = np.flatnonzero(spreads > OVER_PENALTY * penalty.diagonal)
        heavy = heavy[heavy >= rows.intercept]
        if len(heavy) > MOST_COLUMNS:
            heavy = heavy[spreads[heavy] > STANDING_OUT * np.sort(spreads[heavy])[-MOST_COLUMNS - 1]]
        if len(heavy) < 2:
            return None
        places = np.r_[: int(rows.intercept), heavy]
        own = Penalty(1.0, penalty.diagonal[places])
        measure = partial(cls._measured, places, own, rows.total_weight(), spreads[places])
        return rows.on_sample(MOST_VALUES // len(heavy), 0, measure)

    @classmethod
    def _measured(
        cls, places: Array, penalty: Penalty, total_weight: float, spreads: Array, sample: ArrayRows
    ) -> "HeavyBlock | None":
        if not sample.total_weight():
            return None
        heavy, picks = places[sample.intercept :], slice(None) if sample.picks is None else sample.picks
        columns = as_array(plain(sample.X)[:, heavy - sample.intercept][picks]) - sample.shift[heavy]
        weights = np.ones(len(columns)) if sample.weights is None else sample.weights[picks].astype(np.float64)
        weights *= total_weight / weights.sum()
        rows = ArrayRows(columns, None, weights, intercept=sample.intercept, n_jobs=sample.n_jobs)
        gram = rows.sweep(np.zeros((rows.width, 1)), Loss.SQUARED, 1, Curvature.GRAM).curvature[0]
        # A sample may miss a column's few large values.
        penalty = Penalty(1.0, penalty.diagonal + np.where(spreads > 10 * gram.diagonal(), spreads, 0))
        factor = factorise(rows, gram, penalty, partial(gram_times, rows))
        if factor.inflation < NEARLY_DEPENDENT:
            return None
        shares, rotation = np.linalg.eigh(factor.basis.T @ penalty.times(factor.basis))
        squares = weights @ np.c_[np.ones((len(columns), int(rows.intercept))), columns] ** 2
        return cls(places, rows.unshifted(factor.basis @ rotation), shares.clip(0, 1)[:, None], squares[:, None])

    def rounding(self, coef: Array) -> float:
        """Of the objective, where these columns' terms are large and cancel."""
        return 4 * EPS * float((np.sqrt(self.squares) * abs(coef[self.places])).sum())

    def gains(self, squares: Array) -> Array:
        """What to weigh each vector by for each output, where `squares` is the diagonal of the rows' Hessian."""
        curvatures = np.median(squares[self.places] / self.squares.clip(1e-300), axis=0).clip(1e-300)
        return 1 / (curvatures * (1 - self.shares) + self.shares)
