"""Rows whose columns are polynomial terms of the stored ones, made a tile at a time."""

import numpy as np
import scipy.sparse as sp

from linfast._basis import Basis
from linfast._kernels import kernels
from linfast._rows.array import ArrayRows
from linfast._rows.base import Chunk
from linfast._typing import Array, Matrix


class PolynomialRows(ArrayRows):
    basis: Basis
    program: tuple[Array, Array]
    input_rounding: float

    @classmethod
    def expanding(cls, rows: ArrayRows, basis: Basis) -> "PolynomialRows":
        expanded = cls.__new__(cls)
        vars(expanded).update(vars(rows), basis=basis, program=basis.program())
        expanded.width = rows.intercept + len(expanded.program[0])
        expanded.shift = np.zeros(expanded.width)
        # Centring magnifies the rounding of the stored values.
        offsets = abs(basis.recurrence[:, 1, 0] * basis.recurrence[:, 1, 2])
        expanded.input_rounding = min(1e3, max(1.0, float(offsets.max())))
        return expanded.replace(X=rows.X)

    def _hold(self, X: Matrix) -> None:
        super()._hold(X.toarray() if sp.issparse(X) else X)
        self.n_dense = self.width
        self.precision *= self.input_rounding

    def _make_block(self) -> kernels.Block:
        arrays = (self.targets, self.weights, self.picks)
        return kernels.Block(self.dense, None, self.intercept, None, *arrays, expansion=self.program)

    def _shifted_columns(self, whole: Chunk) -> Array:
        return whole.predict(np.eye(self.width))

    def label(self, column: int) -> str:
        variables = [f"x{j}" for j in range(self.X.shape[1])] if self.names is None else list(self.names)
        return f"term {self.basis.names(variables)[column - self.intercept]!r}"
