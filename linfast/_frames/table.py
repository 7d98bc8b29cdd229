"""A data frame as the kernels read it: numeric columns where they lie, then a sparse indicator for each level."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from linfast._typing import Array, Matrix


def csr_of(values: Array, columns: Array, starts: Array, n_columns: int) -> Matrix:
    """Wrap the arrays. SciPy's constructor would scan them, and copy any that are views."""
    matrix = sp.csr_array((len(starts) - 1, n_columns))
    matrix.data, matrix.indices, matrix.indptr = values, columns, starts
    return matrix


def take_rows(X: Any, rows: slice | Array) -> Any:
    """X[rows], which is a view for a slice even if X is sparse."""
    if not (isinstance(rows, slice) and sp.issparse(X)):
        return X[rows]
    starts = X.indptr[rows.start : rows.stop + 1]
    stored = slice(starts[0], starts[-1])
    return csr_of(X.data[stored], X.indices[stored], starts - starts[0], X.shape[1])


class Table:
    """Each row of `levels` stores one value for each categorical column; it is zero if the level has no term.

    Separate columns of `numbers` keep their own types, and `dtype` is the float type that stands for them all.
    """

    def __init__(self, numbers: list[Array] | Array, levels: Matrix | None) -> None:
        self.numbers, self.levels = numbers, levels
        if isinstance(numbers, list):
            n_rows, self.n_numbers = len(numbers[0]) if numbers else levels.shape[0], len(numbers)  # type: ignore[union-attr]
            is_single = {column.dtype for column in numbers} == {np.dtype(np.float32)}
            self.dtype = np.dtype(np.float32 if is_single else np.float64)
        else:
            (n_rows, self.n_numbers), self.dtype = numbers.shape, numbers.dtype
        self.shape = (n_rows, self.n_numbers + (0 if levels is None else levels.shape[1]))

    def __getitem__(self, rows: slice | Array) -> Table:
        numbers = [column[rows] for column in self.numbers] if isinstance(self.numbers, list) else self.numbers[rows]
        return Table(numbers, None if self.levels is None else take_rows(self.levels, rows))

    def stacked_numbers(self) -> Array:
        if not isinstance(self.numbers, list):
            return self.numbers
        return np.array(self.numbers, self.dtype).T if self.numbers else np.empty((self.shape[0], 0))


def plain(X: Any) -> Matrix:
    """As one array or one CSR matrix."""
    if not isinstance(X, Table):
        return X
    if X.levels is None:
        return X.stacked_numbers()
    return sp.hstack([sp.csr_array(X.stacked_numbers()), X.levels], format="csr")


def as_array(X: Any) -> Array:
    X = plain(X)
    return X.toarray() if sp.issparse(X) else X


def columns_of(X: Any, columns: Array, picks: slice | Array = slice(None)) -> Array:
    """A few columns, in rising order, as a float64 array of the picked rows."""
    if not isinstance(X, Table):
        return as_array(X[:, columns][picks]).astype(np.float64)
    own, coded = np.split(columns, [np.searchsorted(columns, X.n_numbers)])
    parts = [(X.numbers[j] if isinstance(X.numbers, list) else X.numbers[:, j])[picks] for j in own]
    if X.levels is not None and len(coded):
        parts.extend(columns_of(X.levels, coded - X.n_numbers, picks).T)
    return np.array(parts, np.float64).T


def numbers_of(X: Any) -> Array:
    """Every column but a frame's levels, as one array."""
    return X.stacked_numbers() if isinstance(X, Table) else as_array(X)


def concatenate(parts: list) -> Any:
    """The rows of several arrays, sparse matrices or tables."""
    if any(isinstance(part, Table) and part.levels is not None for part in parts):
        numbers = np.concatenate([part.stacked_numbers() for part in parts])
        return Table(numbers, sp.vstack([part.levels for part in parts], format="csr"))
    parts = [plain(part) for part in parts]
    return sp.vstack(parts, format="csr") if any(map(sp.issparse, parts)) else np.concatenate(parts)
