"""Sparse rows without their empty columns, which hashing leaves many of, and whose coefficients are zero."""

from typing import Literal, NoReturn

import numpy as np
import scipy.sparse as sp

from linfast._frames.table import csr_of
from linfast._kernels import kernels
from linfast._penalty import Penalty
from linfast._rows.array import ArrayRows
from linfast._rows.base import Rows
from linfast._typing import Array

LEAST_WIDTH = 12_001  # too many for least squares to keep its sums, which would have to cover every column
MOST_VALUES_PER_COLUMN = 30  # beyond this the passes outweigh the work on coefficients
MOST_OCCUPIED = 0.8
NO_COLUMNS = np.zeros(0, np.int64)


def coefficient_places(columns: Array, intercept: bool) -> Array:
    return np.concatenate([[0], columns + 1]) if intercept else columns


def laid_out(values: Array, places: Array, width: int, order: Literal["C", "F"] = "C") -> Array:
    """`width` rows of zeros, but for the values at these places."""
    wide = np.zeros((width, *values.shape[1:]), order=order)
    wide[places] = values
    return wide


class OccupiedRows(ArrayRows):
    """Its errors name the columns as the user knows them."""

    whole: ArrayRows
    columns: Array  # of the whole's X that it keeps
    known_at: Array  # where each known column stands in `columns`
    places: Array  # of its coefficients among the whole's

    @classmethod
    def of(
        cls, rows: Rows, most_values_per_column: float = MOST_VALUES_PER_COLUMN, known: Array = NO_COLUMNS
    ) -> "OccupiedRows | None":
        """None unless it is worth leaving the other columns out. The `known` ones are kept too."""
        if rows.width < LEAST_WIDTH or type(rows) is not ArrayRows or not sp.issparse(rows.X):
            return None
        X, n_values = rows.sparse, int(rows.sparse.indptr[-1])
        if not n_values + len(known) or n_values >= most_values_per_column * rows.width:
            return None
        columns, indices, known_at = kernels.renumber_columns(X.indices[:n_values], known, X.shape[1])
        if len(columns) > MOST_OCCUPIED * rows.width:
            return None
        values = X.data[:n_values]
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
