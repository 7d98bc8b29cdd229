"""Rows compressed to the triangle of their QR factorisation, for exact updates in bounded memory.

A Gram matrix would do the same job with half the digits on ill-conditioned data.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack, svdvals

from linfast._frames.schema import Schema
from linfast._memory import require_memory
from linfast._moments import Moments
from linfast._penalty import Penalty
from linfast._rows import ArrayRows, Rows
from linfast._solvers.direct import solve_direct
from linfast._solvers.factor import EPS, Factor, sum_rounding
from linfast._solvers.shortest import LARGE_CONSTANT
from linfast._solvers.triangles import pivoted_root
from linfast._threads import interruptibly
from linfast._typing import Array, Matrix

FINE_RESOLUTION = 1e-3  # keeps the Gram's share of the error near 1e-13
CHEAP_QR_FLOPS = 3e5


class Root(NamedTuple):
    """A few rows of [1 | X | y] - shift with the same least-squares solutions as all the rows they stand for."""

    matrix: Array
    shift: Array  # for each column of `matrix`
    width: int  # where the targets start
    intercept: bool
    precision: float
    n_merges: int = 0

    @classmethod
    def of(cls, rows: Rows, moments: Moments | None = None) -> Root:
        require_memory(6 * 8 * rows.width**2, f"Keeping the sums of {rows.width:,} columns")
        is_few = rows.n_rows <= max(2 * rows.width, CHEAP_QR_FLOPS / rows.width**2)
        if is_few and isinstance(rows, ArrayRows):
            return cls._beside(rows, _triangle(rows.materialise()))
        moments = moments or Moments.of(rows)
        coef, factor, _ = solve_direct(rows, moments, Penalty.of(0, rows.width, rows.intercept), FINE_RESOLUTION)
        return cls.of_fit(rows, moments, factor, coef, is_penalised=False).finished()

    @classmethod
    def of_fit(
        cls, rows: Rows, moments: Moments, factor: Factor, coef: Array, is_penalised: bool
    ) -> Root | PendingRoot:
        """From what a direct fit has already measured, where that is enough."""
        if factor.root is not None:
            if is_penalised:
                return cls.of(rows, moments)
            return cls._beside(rows, np.c_[factor.root, factor.root @ (rows.shifted(coef) - moments.origin)])
        return PendingRoot(cls._beside(rows, moments.gradient[:0]), moments.gram, moments.gradient)

    def finished(self) -> Root:
        return self

    @classmethod
    def _beside(cls, rows: Rows, matrix: Array) -> Root:
        root = cls(matrix, np.concatenate([rows.shift, rows.target_shift]), rows.width, rows.intercept, rows.precision)
        is_uncentred = isinstance(rows, ArrayRows) and rows.intercept and rows.dense is None
        return root._with_exact_constants(rows) if is_uncentred and len(matrix) else root

    def _with_exact_constants(self, rows: Rows) -> Root:
        """As `fold_constants`. The value comes from a row, since means would differ from one batch to the next."""
        (weight, means), matrix, shift = self.means(), self.matrix.copy(), self.shift.copy()
        spreads = np.linalg.norm(self._shifted_to(means)[:, : self.width], axis=0) / math.sqrt(weight)
        values = np.r_[0.0, rows.typical_values(1)[0]]
        constants = np.flatnonzero((abs(values) > LARGE_CONSTANT) & (spreads <= sum_rounding(rows) * abs(values)))
        matrix[:, constants], shift[constants] = 0, values[constants]
        return self._replace(matrix=matrix, shift=shift)

    def means(self) -> tuple[float, Array]:
        """The total weight, and the mean of each column."""
        sums = self.matrix[:, 0] @ self.matrix
        return sums[0], self.shift + sums / sums[0]

    def _shifted_to(self, shift: Array) -> Array:
        return self.matrix + self.matrix[:, :1] * (self.shift - shift)

    def merge(self, other: Root) -> Root:
        shift = self.shift
        if self.intercept:
            # Centring on the joint mean keeps large offsets out of the factorisation.
            (weight, means), (other_weight, other_means) = self.means(), other.means()
            shift = means + other_weight / (weight + other_weight) * (other_means - means)
            shift[0] = 0
        matrix = _triangle(np.concatenate([self._shifted_to(shift), other._shifted_to(shift)]))[: self.width]
        precision, n_merges = max(self.precision, other.precision), self.n_merges + other.n_merges + 1
        return Root(matrix, shift, self.width, self.intercept, precision, n_merges)

    def recoded(self, recoding: Matrix) -> Root:
        """Of the columns times this sparse matrix."""
        matrix = np.c_[self.matrix[:, : self.width] @ recoding, self.matrix[:, self.width :]]
        shift = np.r_[self.shift[: self.width] @ recoding, self.shift[self.width :]]
        return self._replace(matrix=matrix, shift=shift, width=recoding.shape[1])

    def centred(self) -> Array:
        """The columns [X | y] with the intercept projected out."""
        return _triangle(self.matrix)[1:, 1:] if self.intercept else self.matrix

    def singular_values(self) -> Array:
        n_features = self.width - self.intercept
        values = svdvals(self.centred()[:, :n_features])
        return np.pad(values, (0, n_features - len(values)))


class PendingRoot(NamedTuple):
    """Sums that are accurate enough to give a root. Few fits are ever continued, so that waits until it is needed."""

    outline: Root
    gram: Array
    gradient: Array

    def finished(self) -> Root:
        lengths, width = np.sqrt(self.gram.diagonal()), self.outline.width
        triangle, order = pivoted_root(self.gram, lengths + (lengths == 0), 1e-14)
        rank, matrix = len(triangle), np.zeros((len(triangle), len(self.outline.shift)))
        if rank:
            matrix[:, order] = triangle
            matrix[:, width:] = -lapack.dtrtrs(triangle[:, :rank], self.gradient[order[:rank]], trans=1)[0]
        return self.outline._replace(matrix=matrix)


def _triangle(matrix: Array) -> Array:
    if not len(matrix):
        return matrix
    return np.triu(interruptibly(lapack.dgeqrf, matrix, lwork=64 * matrix.shape[1])[0][: matrix.shape[1]])


class RootRows(ArrayRows):
    """A root as rows for a solver. Its intercept column is stored, and its shift is already taken."""

    def __init__(self, root: Root, schema: Schema | None, n_jobs: int | None) -> None:
        matrix = root.matrix if len(root.matrix) else np.zeros((1, len(root.shift)))
        X, targets = matrix[:, : root.width].copy(), matrix[:, root.width :]
        self.root = root
        super().__init__(X, targets.copy(), intercept=False, schema=schema, n_jobs=n_jobs)
        self.intercept, self.shift = root.intercept, root.shift[: root.width]
        # Each merge leaves a little rounding in directions that the data do not have.
        self.precision = max(root.precision, 8 * EPS * math.sqrt(root.n_merges))

    def without_targets(self) -> ArrayRows:  # type: ignore[override]
        return ArrayRows(self.X, intercept=False, n_jobs=self.n_jobs)

    def precise_gradient(self, coef: Array, output: int) -> tuple[float, Array]:
        return super().precise_gradient(self.shifted(coef), output)

    def with_target_shift(self, coef: Array) -> Array:
        coef[0] += self.root.shift[self.width :]
        return coef
