"""Ridge cross-validation with more columns than rows, which depends on X only through the rows' products."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import svd

from linfast._kernels import Curvature, Loss
from linfast._memory import require_memory
from linfast._penalty import Penalty
from linfast._rows import ArrayRows, Chunk
from linfast._selection.grid import column_scales
from linfast._solvers.dual import column_weights, row_products, transposed
from linfast._solvers.factor import EPS
from linfast._solvers.row_space import row_space
from linfast._threads import blas_for_factorising, interruptibly
from linfast._typing import Array

MOST_SPREAD = 1e7  # of the eigenvalues, for them to be taken from the products
NOISE = (10 * EPS) ** 2
VALUES_AT_ONCE = 1 << 21


class Wide(NamedTuple):
    """The weighted, centred rows' products are vectors diag(values) vectors'. Every row has some weight."""

    rows: ArrayRows
    roots: Array  # of the weights, as a column
    vectors: Array  # an orthonormal basis of everything but the intercept's direction
    values: Array
    products: Array  # without the weights

    @classmethod
    def of(cls, rows: ArrayRows, unit: Penalty, least_alpha: float) -> Wide:
        require_memory(7 * 8 * rows.n_rows**2, f"Decomposing {rows.n_rows:,} rows")
        roots = np.ones((rows.n_rows, 1)) if rows.weights is None else np.sqrt(rows.weights, dtype=float)[:, None]
        # This reflection turns the intercept's direction into the first axis, which is then left out.
        mirror = roots / np.linalg.norm(roots) + np.eye(rows.n_rows, 1)
        mirror *= rows.intercept * np.sqrt(2) / np.linalg.norm(mirror)

        def reflected(matrix: Array) -> Array:
            return matrix - mirror * (mirror.T @ matrix)

        start = int(rows.intercept)
        unweighted = row_products(rows, column_weights(rows, unit), single=False)
        products = unweighted if rows.weights is None else roots * unweighted * roots.T
        pull = products @ mirror
        pull -= mirror * (mirror.T @ pull) / 2
        inner = np.c_[mirror, pull][start:] @ np.c_[pull, mirror][start:].T  # what reflecting both sides takes away
        np.subtract(products[start:, start:], inner, out=inner)
        with blas_for_factorising(2 * rows.n_rows, rows.n_jobs):
            values, vectors = interruptibly(np.linalg.eigh, inner)
        vectors = reflected(np.pad(vectors, ((start, 0), (0, 0))))
        if not _resolve(rows, unit, roots, values, vectors, products.diagonal().max(), least_alpha):
            with blas_for_factorising(2 * rows.n_rows, rows.n_jobs):
                reduced = reflected(roots * row_space(rows, unit).reduced)[start:]
                vectors, singular, _ = svd(reduced, lapack_driver="gesvd")  # keeps graded columns' small values
                values = np.pad(singular**2, (0, len(vectors) - len(singular)))
            vectors = reflected(np.pad(vectors, ((start, 0), (0, 0))))
        return cls(rows, roots, vectors, values.clip(0), unweighted)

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


def _resolve(
    rows: ArrayRows, unit: Penalty, roots: Array, values: Array, vectors: Array, top: float, least_alpha: float
) -> bool:
    """Measure again on X, in place, the directions that are lost in the rounding of products as large as `top`.

    Repeated rows leave some, and so does a column in far larger units. False if they are lost in X's own rounding too.
    """
    count, noise = len(values), 0.0
    while count and (values[0] + (0 if noise else least_alpha)) * MOST_SPREAD < top:
        n_weak = int(np.count_nonzero(values[:count] * MOST_SPREAD <= top))
        # A weak direction has a little of each strong one in it, and most of the weakest of those.
        least_strong = values[n_weak] if n_weak < count else top
        noise = max(noise, NOISE * top / least_strong * top)
        count, weak = n_weak, vectors[:, :n_weak]
        products = _products_along(transposed(rows, column_weights(rows, unit)), roots * weak)
        with blas_for_factorising(2 * count, rows.n_jobs):
            values[:count], rotation = interruptibly(np.linalg.eigh, products)
            weak[:] = weak @ rotation
        top = min(values[count - 1], top / MOST_SPREAD)
        if top <= noise:
            break
        if top <= noise * MOST_SPREAD:
            return False
    else:
        return not count or noise * MOST_SPREAD <= max(0, values[0])
    # The rest are exact dependences, unless the rounding could hide a whole column. Other rows take no part in them.
    values[:count], weak[np.square(weak).sum(axis=1) < MOST_SPREAD**-2] = 0, 0
    return noise * MOST_SPREAD < min(10 ** column_scales(rows, unit.shape)[0], values[count:].min(initial=np.inf))


def _products_along(columns: ArrayRows, directions: Array) -> Array:
    if columns.n_stored:
        columns = columns.subset(np.flatnonzero(np.diff(columns.sparse.indptr)))

    def products(chunk: Chunk) -> Array:
        seen = ArrayRows(chunk.predict(directions), None, chunk.weights(), intercept=False, n_jobs=chunk.threads)
        return seen.sweep(np.zeros((seen.width, 1)), Loss.SQUARED, 1, Curvature.GRAM, value_only=True).curvature[0]

    return columns.reduce(
        products, columns.pass_cycles(directions.shape[1]), most_rows=max(256, VALUES_AT_ONCE // directions.shape[1])
    )
