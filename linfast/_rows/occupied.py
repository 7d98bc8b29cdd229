"""Sparse rows without their empty columns, which hashing leaves many of, and whose coefficients are zero.

The columns that are kept may be put in another order.
"""

from typing import Literal, NoReturn, TypeGuard

import numpy as np
import scipy.sparse as sp

from linfast._frames.table import csr_of
from linfast._kernels import kernels
from linfast._penalty import Penalty
from linfast._rows.array import ArrayRows
from linfast._rows.base import Rows
from linfast._threads import threads_for
from linfast._typing import Array

LEAST_WIDTH = 12_001  # too many for least squares to keep its sums, which would have to cover every column
MOST_VALUES_PER_COLUMN = 30  # beyond this the passes outweigh the work on coefficients
MOST_OCCUPIED = 0.8
LEAST_VALUES_TO_ORDER = 1_000_000
SAMPLED, RUN = 100_000, 64  # values
CACHED = 4096  # coefficients
NO_COLUMNS = np.zeros(0, np.int64)


def coefficient_places(columns: Array, intercept: bool) -> Array:
    return np.concatenate([[0], columns + 1]) if intercept else columns


def laid_out(values: Array, places: Array, width: int, order: Literal["C", "F"] = "C") -> Array:
    """`width` rows of zeros, but for the values at these places."""
    wide = np.zeros((width, *values.shape[1:]), order=order)
    wide[places] = values
    return wide


def _is_wide_and_sparse(rows: Rows) -> TypeGuard[ArrayRows]:
    return rows.width >= LEAST_WIDTH and type(rows) is ArrayRows and sp.issparse(rows.X)


class OccupiedRows(ArrayRows):
    """Its errors name the columns as the user knows them."""

    whole: ArrayRows
    columns: Array  # of the whole's X that it keeps
    known_at: Array  # where each known column stands in `columns`
    places: Array  # of its coefficients among the whole's

    @classmethod
    def of(
        cls, rows: Rows, most_values_per_column: float = MOST_VALUES_PER_COLUMN, known: Array = NO_COLUMNS
    ) -> OccupiedRows | None:
        """None unless it is worth leaving the other columns out. The `known` ones are kept too."""
        if not _is_wide_and_sparse(rows):
            return None
        X, n_values = rows.sparse, int(rows.sparse.indptr[-1])
        if not n_values + len(known) or n_values >= most_values_per_column * rows.width:
            return None
        columns, indices, known_at = kernels.renumber_columns(X.indices[:n_values], known, X.shape[1])
        if len(columns) > MOST_OCCUPIED * rows.width:
            return None
        return cls._keeping(rows, columns, indices, known_at)

    @classmethod
    def for_many_passes(cls, rows: Rows) -> OccupiedRows | None:
        """Without empty columns or, if a few columns hold most values, with those together so that they stay cached."""
        if (occupied := cls.of(rows)) or not _is_wide_and_sparse(rows):
            return occupied
        X, n_values = rows.sparse, int(rows.sparse.indptr[-1])
        if rows.n_rows * rows.n_stored < max(n_values / 2, LEAST_VALUES_TO_ORDER) or X.indices.dtype != np.int32:
            return None
        sample = X.indices[: n_values // RUN * RUN].reshape(-1, RUN)[:: n_values // SAMPLED].ravel()
        counts = np.bincount(sample, minlength=X.shape[1])
        columns = np.argsort(~counts.clip(max=255).astype(np.uint8), kind="stable")
        if counts[columns[:CACHED]].sum() < counts[:CACHED].sum() + len(sample) / 2:
            return None
        labels = np.empty(len(columns), np.int32)
        labels[columns] = np.arange(len(columns))
        indices = kernels.relabel_columns(X.indices[:n_values], labels, threads_for(2 * n_values, rows.n_jobs))
        return cls._keeping(rows, columns, indices, NO_COLUMNS)

    @classmethod
    def _keeping(cls, rows: ArrayRows, columns: Array, indices: Array, known_at: Array) -> OccupiedRows:
        X = rows.sparse
        values = X.data[: len(indices)]
        values.flags.writeable = False  # sorting the new indices in place would scramble the caller's matrix
        places = coefficient_places(columns, rows.intercept)
        narrow = cls.__new__(cls)
        vars(narrow).update(
            vars(rows), whole=rows, columns=columns, known_at=known_at, places=places, width=len(places)
        )
        return narrow.replace(X=csr_of(values, indices, X.indptr, len(columns)), shift=np.zeros(len(places)))

    def narrowed(self, penalty: Penalty) -> Penalty:
        """One that is diagonal."""
        return Penalty(penalty.strength, penalty.shape[self.places])

    def widened(self, coef: Array) -> Array:
        return laid_out(coef, self.places, self.whole.width)

    def label(self, column: int) -> str:
        return self.whole.label(int(self.places[column]))

    def refuse_non_finite(self) -> None:
        self.whole.refuse_non_finite()

    def refuse_overflow(self) -> NoReturn:
        self.whole.refuse_overflow()
