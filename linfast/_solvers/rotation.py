"""Sparse rows whose few huge columns are centred and turned apart, which leaves the objective as it is.

Beside words, a timestamp is nearly the intercept, and an end time nearly its start. Iterations would lose what little
tells them apart in the rounding of their products.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from linfast._frames.table import Table, columns_of, plain
from linfast._penalty import Penalty
from linfast._rows import ArrayRows, Rows
from linfast._solvers.graded import weighted_slopes
from linfast._typing import Array

HUGE = 100  # a column's sum of squares over that of all the smaller ones together
MOST_COLUMNS = 64


class Rotation(NamedTuple):
    rows: ArrayRows  # the other columns, then the new ones
    penalty: Penalty
    is_huge: Array  # for each original coefficient
    slopes: Array  # of the huge columns, for each new one
    means: Array

    @classmethod
    def of(cls, rows: Rows, penalty: Penalty, squares: Array) -> Rotation | None:
        """None unless the columns' sums of `squares` show huge ones."""
        if not (isinstance(rows, ArrayRows) and rows.n_stored) or penalty.operator is not None:
            return None
        first = int(rows.intercept)
        shape = penalty.norm_shape(rows.intercept)
        is_huge = np.r_[np.zeros(first, bool), _are_huge(squares[first:])] & (shape > 0)
        if not is_huge.any():
            return None
        X, used = rows.X, rows.weighted_picks()
        if isinstance(X, Table):
            X = plain(Table(X.stacked_numbers() - rows.shift[first : rows.n_dense], X.levels))
        values = columns_of(X, np.flatnonzero(is_huge[first:]))
        start = first * values[used[0]]  # so that a constant column becomes exactly zero
        offsets = first * (values[used] - start).mean(axis=0)
        centred, stored = values - start - offsets, values[used] + rows.shift[is_huge]
        slopes = weighted_slopes(
            rows.precisions[is_huge], stored, centred[used], 1 / shape[is_huge], bool(penalty.strength)
        )
        X = sp.hstack([X[:, np.flatnonzero(~is_huge[first:])], sp.csr_array(centred @ slopes)], format="csr")
        turned = ArrayRows(X, rows.targets, rows.weights, intercept=rows.intercept, centre=False, n_jobs=rows.n_jobs)
        turned = turned.replace(picks=rows.picks, target_shift=rows.target_shift, tally=rows.tally)
        shape = np.r_[shape[~is_huge], np.ones(slopes.shape[1])]
        return cls(turned, Penalty(penalty.strength, shape), is_huge, slopes, start + offsets)

    def undone(self, turned: Array) -> Array:
        """Coefficients for the original rows' shifted columns."""
        coef, count = np.empty((len(self.is_huge), turned.shape[1])), np.count_nonzero(~self.is_huge)
        coef[~self.is_huge], coef[self.is_huge] = turned[:count], self.slopes @ turned[count:]
        coef[0] -= self.means @ coef[self.is_huge]
        return coef


def _are_huge(squares: Array) -> Array:
    count = min(MOST_COLUMNS, len(squares) - 1)
    ordered = np.partition(squares, -count)
    largest = np.sort(ordered[len(squares) - count :])
    smaller = ordered[: len(squares) - count].sum() + np.r_[0, largest.cumsum()][:-1]
    return squares >= largest[(largest > HUGE * smaller) & (smaller > 0)].min(initial=np.inf)
