"""Rows whose dense columns are polynomial terms of the stored ones, made a tile at a time."""

import numpy as np
import scipy.sparse as sp

from linfast._basis import Basis
from linfast._frames.table import Table
from linfast._rows.array import ArrayRows
from linfast._rows.base import SINGLE
from linfast._rows.chunk import Chunk
from linfast._typing import Array, Matrix


class PolynomialRows(ArrayRows):
    basis: Basis

    @classmethod
    def expanding(cls, rows: ArrayRows, basis: Basis) -> PolynomialRows:
        expanded = cls.__new__(cls)
        program = basis.program()
        width = rows.intercept + len(program[0]) + basis.n_levels
        vars(expanded).update(
            vars(rows), basis=basis, expansion=program, width=width, shift=np.zeros(width), is_shifted=False
        )
        return expanded.replace(X=rows.X)

    def _hold(self, X: Matrix) -> None:
        X, n_variables = X.toarray() if sp.issparse(X) else X, len(self.basis.recurrence)
        if self.basis.n_levels and not isinstance(X, Table):
            X = Table(X[:, :n_variables], sp.csr_array(X[:, n_variables:]))
        super()._hold(X)
        # Centring magnifies the rounding of the stored values.
        offsets = abs(self.basis.recurrence[:, 1, 0] * self.basis.recurrence[:, 1, 2])
        self.magnification = min(1e3, max(1.0, float(offsets.max())))
        self.precision *= self.magnification

    @property
    def precisions(self) -> Array:
        found = np.full(self.width, self.precision)
        if self.schema is not None and self.schema.singles:
            found[self.intercept :][self.basis.powers()[:, self.schema.single_terms].any(axis=1)] = (
                SINGLE * self.magnification
            )
        return found

    def _shifted_columns(self, whole: Chunk) -> Array:
        return whole.predict(np.eye(self.width))

    def label(self, column: int) -> str:
        variables = [f"x{j}" for j in range(self.X.shape[1])] if self.schema is None else self.schema.terms
        return f"term {self.basis.names(variables)[column - self.intercept]!r}"
