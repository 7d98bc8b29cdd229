"""Ridge cross-validation with more columns than rows, which depends on X only through the rows' products."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import svd

from linfast._memory import require_memory
from linfast._penalty import Penalty
from linfast._rows import ArrayRows
from linfast._solvers.dual import row_products
from linfast._solvers.row_space import row_space
from linfast._threads import blas_for_factorising, interruptibly
from linfast._typing import Array

MOST_SPREAD = 1e7  # of the eigenvalues, for them to be taken from the products


class Wide(NamedTuple):
    """The weighted, centred rows' products are vectors diag(values) vectors'. Every row has some weight."""

    rows: ArrayRows
    roots: Array  # of the weights, as a column
    vectors: Array  # an orthonormal basis of everything but the intercept's direction
    values: Array
    products: Array  # without the weights

    @classmethod
    def of(cls, rows: ArrayRows, unit: Penalty) -> "Wide":
        require_memory(7 * 8 * rows.n_rows**2, f"Decomposing {rows.n_rows:,} rows")
        roots = np.ones((rows.n_rows, 1)) if rows.weights is None else np.sqrt(rows.weights, dtype=float)[:, None]
        # This reflection turns the intercept's direction into the first axis, which is then left out.
        mirror = roots / np.linalg.norm(roots) + np.eye(rows.n_rows, 1)
        mirror *= rows.intercept * np.sqrt(2) / np.linalg.norm(mirror)

        def reflected(matrix: Array) -> Array:
            return matrix - mirror * (mirror.T @ matrix)

        start = int(rows.intercept)
        unweighted = row_products(rows, unit, single=False)
        products = unweighted if rows.weights is None else roots * unweighted * roots.T
        pull = products @ mirror
        pull -= mirror * (mirror.T @ pull) / 2
        inner = np.c_[mirror, pull][start:] @ np.c_[pull, mirror][start:].T  # what reflecting both sides takes away
        np.subtract(products[start:, start:], inner, out=inner)
        with blas_for_factorising(2 * rows.n_rows, rows.n_jobs):
            values, vectors = interruptibly(np.linalg.eigh, inner)
            if len(values) and not values[0] * MOST_SPREAD > products.diagonal().max():
                reduced = reflected(roots * row_space(rows, unit).reduced)[start:]
                vectors, singular, _ = svd(reduced, lapack_driver="gesvd")  # keeps graded columns' small values
                values = np.pad(singular**2, (0, len(vectors) - len(singular)))
        return cls(rows, roots, reflected(np.pad(vectors, ((start, 0), (0, 0)))), values, unweighted)

    def as_rows(self) -> ArrayRows:
        """Narrow rows on which ridge makes the same predictions."""
        rows, columns = self.rows, self.vectors * np.sqrt(self.values) / self.roots
        return ArrayRows(columns, rows.targets, rows.weights, intercept=rows.intercept, n_jobs=rows.n_jobs)

    def left_out_residuals(self, alphas: Array) -> Array:
        """As (rows, alphas, targets). This form has no 1 − leverage, which would cancel at a small alpha."""
        assert self.rows.targets is not None
        targets = self.roots * (self.rows.targets.reshape(len(self.roots), -1) - self.rows.target_shift)
        gains = 1 / np.add.outer(self.values, alphas)
        multipliers = np.tensordot(self.vectors, gains[:, :, None] * (self.vectors.T @ targets)[:, None], axes=1)
        return multipliers / (self.roots * (self.vectors**2 @ gains))[:, :, None]
