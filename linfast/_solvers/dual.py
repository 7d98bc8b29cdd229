"""Least squares with more columns than rows, at the cost of the smaller side."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import qr

from linfast._frames.table import as_array, plain
from linfast._kernels import Curvature, Loss, kernels
from linfast._memory import require_memory
from linfast._moments import Moments
from linfast._penalty import Penalty
from linfast._rows import ArrayRows
from linfast._solvers.direct import MOST_REFINEMENTS, UNREFINED_ERROR, solve_direct
from linfast._solvers.factor import EPS, Factor
from linfast._solvers.rough import rough_factor
from linfast._solvers.triangles import inverse_root
from linfast._threads import blas_for_factorising, interruptibly
from linfast._typing import Array
from linfast._validation import refuse_non_finite

MOST_INFLATION = 1e9  # from which refinement converges quickly


def _column_weights(rows: ArrayRows, penalty: Penalty) -> Array:
    shape = penalty.shape[rows.intercept :]
    return 1 / shape if penalty.strength else np.ones_like(shape)


def row_products(rows: ArrayRows, penalty: Penalty, single: bool) -> Array:
    """The Gram of the transposed rows, with each column divided by its factor in the penalty."""
    column_weights = _column_weights(rows, penalty)
    transposed = plain(rows.X).T if rows.sparse is None else plain(rows.X).T.tocsr()
    columns = ArrayRows(transposed, intercept=False, n_jobs=rows.n_jobs)
    columns.block = kernels.Block(
        columns.dense,
        columns.sparse,
        False,
        weights=None if (column_weights == 1).all() else column_weights,
        row_shift=rows.shift[1:] if rows.intercept and rows.sparse is None else None,
    )
    try:
        return columns.sweep(np.zeros((rows.n_rows, 1)), Loss.SQUARED, 1, Curvature.GRAM, single).curvature[0]
    except ValueError:
        # It names the fault's place in the transposed rows. This pass names it in X.
        rows.without_targets().sweep(np.zeros((rows.width, 1)), Loss.SQUARED, 1, Curvature.DIAGONAL)
        raise


def _exact_factor(products: Array, slack: Array, n_jobs: int | None) -> Factor | None:
    with blas_for_factorising(len(products), n_jobs):
        factor = Factor(*inverse_root(products, slack))
    return factor if factor.inflation <= MOST_INFLATION else None


def solve_dual(rows: ArrayRows, penalty: Penalty, single: bool, products: Array | None = None) -> Array | None:
    """Solve for a multiplier for each row. Returns None if the rows are too nearly dependent for that.

    Any `products` that are given are overwritten.
    """
    assert rows.targets is not None
    targets = rows.targets.reshape(rows.n_rows, -1)
    column_weights = _column_weights(rows, penalty)
    slack = np.full(rows.n_rows, penalty.strength) / (1 if rows.weights is None else rows.weights)
    coef = np.zeros((rows.width, targets.shape[1]))
    refuse_non_finite(rows.targets, "y")
    products = row_products(rows, penalty, single) if products is None else products
    if rows.intercept:
        # The multipliers sum to zero, so adding a constant changes nothing but the singularity.
        products += (products.trace() + slack.min()) / rows.n_rows**2
    factor = rough_factor(products, slack, rows.n_jobs) if single else _exact_factor(products, slack, rows.n_jobs)
    del products
    if factor is None:
        return solve_dual(rows, penalty, single=False) if single else None

    multipliers, residuals = np.zeros(targets.shape), targets - rows.target_shift
    coef[0] = rows.target_shift
    to_intercept, previous = factor.solve(np.ones(rows.n_rows)), 0.0
    for _ in range(MOST_REFINEMENTS):
        change, step = factor.solve(residuals), np.zeros_like(coef)
        if rows.intercept:
            step[0] = change.sum(axis=0) / to_intercept.sum()
            change -= to_intercept[:, None] * step[0]
        sizes = np.maximum(abs(change).max(axis=0), 1e-300)  # the pass squares its targets
        pull = rows.replace(targets=change / sizes, weights=None).sweep(0 * coef, Loss.SQUARED, coef.shape[1])
        step[rows.intercept :] = -column_weights[:, None] * (sizes * pull.gradient[rows.intercept :])
        multipliers += change
        coef += step
        share = float((sizes / np.maximum(abs(multipliers).max(axis=0), 1e-200)).max())
        if share * (10 * share / max(previous, 1e-300) if single else share) <= UNREFINED_ERROR:
            return rows.unshifted(coef)
        residuals, previous = targets - rows.predict(coef) - slack[:, None] * multipliers, share
    return solve_dual(rows, penalty, single=False) if single else None


class RowSpace(NamedTuple):
    basis: Array  # of the slopes that the rows can see, orthonormal under the penalty
    means: Array
    reduced: Array  # the centred rows in that basis


def row_space(rows: ArrayRows, penalty: Penalty) -> RowSpace:
    """Slower than the rows' products, and copies X, but is sure of the rank and of columns in any units."""
    require_memory(5 * 8 * rows.n_rows * rows.width, "Separating nearly dependent rows")
    X = np.array(as_array(rows.X), dtype=np.float64)
    weights = np.ones(rows.n_rows) if rows.weights is None else rows.weights.astype(np.float64)
    roots = np.sqrt(weights)[:, None]
    stored_lengths = np.linalg.norm(roots * X, axis=0)
    means = X[0] + weights @ (X - X[0]) / weights.sum() if rows.intercept else np.zeros(X.shape[1])
    X -= means
    lengths = np.linalg.norm(roots * X, axis=0)
    units = np.where(lengths > 0, lengths, 1)
    precision = EPS if penalty.strength else rows.precision
    noise = (2 * precision * stored_lengths + 16 * EPS * lengths) / units
    stretch = np.sqrt(_column_weights(rows, penalty))
    with blas_for_factorising(int((X.size * len(X)) ** (1 / 3)), rows.n_jobs):
        _, singular, right = interruptibly(np.linalg.svd, roots * X / units, full_matrices=False)
        floors = np.sqrt(right**2 @ noise**2) + 4 * EPS * singular[0]
        space = (
            right[(singular > floors) & (np.arange(len(floors)) < rows.n_rows - rows.intercept)].T
            * (lengths * stretch)[:, None]
        )
        # Householder QR keeps small rows accurate when the rows are sorted and the columns pivoted.
        order = np.argsort(-lengths * stretch)
        space[order] = interruptibly(qr, space[order], mode="economic", pivoting=True)[0]
        space *= stretch[:, None]
        return RowSpace(space, means, X @ space if space.size else np.zeros((rows.n_rows, 1)))


def solve_in_row_space(rows: ArrayRows, penalty: Penalty) -> tuple[Array, int]:
    """The coefficients and the rank."""
    space, means, reduced = row_space(rows, penalty)
    small = ArrayRows(reduced, rows.targets, rows.weights, intercept=rows.intercept, n_jobs=rows.n_jobs)
    coef = solve_direct(small, Moments.of(small), Penalty.of(penalty.strength, small.width, rows.intercept)).coef
    slopes = space @ coef[rows.intercept :][: space.shape[1]]
    return np.r_[coef[:1] - means @ slopes, slopes] if rows.intercept else slopes, space.shape[1]
