"""Least squares with more columns than rows, at the cost of the smaller side: a multiplier for each row."""

import math
from collections.abc import Callable, Iterator
from functools import reduce
from operator import iadd
from typing import NamedTuple

import numpy as np

from linfast._frames.table import plain
from linfast._kernels import kernels
from linfast._penalty import Penalty
from linfast._rows import ArrayRows
from linfast._solvers.border import Border, shows_huge_columns
from linfast._solvers.coarse import CoarseGram, build_cycles, iteration_cycles, mean_squared_cosine
from linfast._solvers.direct import MILD_INFLATION, MOST_REFINEMENTS, UNREFINED_ERROR
from linfast._solvers.factor import Factor
from linfast._solvers.repeats import without_repeats
from linfast._solvers.rough import MOST_WEAKNESS, rough_factor
from linfast._solvers.triangles import inverse_root
from linfast._threads import blas_for_factorising
from linfast._typing import Array
from linfast._validation import refuse_non_finite

MOST_INFLATION = 1e9  # from which refinement converges quickly
ROUGH_FROM, ROWS_PER_TARGET = 200, 30  # rows from which a rough factor repays its further rounds
FULL_SHARE = 0.08  # of the rows, for a sparse column
COARSE_BITS, COARSE_ACCURACY, COARSE_ROUNDS = 16, 2e-5, 3


class Corrector(NamedTuple):
    # From the residuals to nearly the change of the multipliers and of the border; or to None, to give up.
    correct: Callable[[Array], tuple[Array, Array] | None]
    inflation: float | None = None  # of an exact factor


def column_weights(rows: ArrayRows, penalty: Penalty) -> Array:
    return 1 / penalty.norm_shape(rows.intercept)[rows.intercept :]


def transposed(rows: ArrayRows, weights: Array) -> ArrayRows:
    """A row for each shifted column, with these `column_weights`."""
    flipped = plain(rows.X).T if rows.sparse is None else plain(rows.X).T.tocsr()
    columns = ArrayRows(flipped, None, weights, intercept=False, n_jobs=rows.n_jobs)
    columns.block = kernels.Block(
        columns.dense,
        columns.sparse,
        False,
        weights=None if (weights == 1).all() else weights,
        row_shift=rows.shift[1:] if rows.intercept and rows.sparse is None else None,
    )
    return columns


def _by_density(columns: ArrayRows) -> list[ArrayRows]:
    """Transposed rows in parts. The fullest, such as common words, multiply faster as dense."""
    if columns.sparse is None or columns.weights is None:
        return [columns]
    counts, n_rows = np.diff(columns.sparse.indptr), columns.width
    is_full = counts > max(FULL_SHARE * n_rows, np.sort(counts)[-n_rows:][0])  # so they are no larger than the products
    if not is_full.any():
        return [columns]
    full = ArrayRows(
        columns.sparse[is_full].toarray(), None, columns.weights[is_full], intercept=False, n_jobs=columns.n_jobs
    )
    return [full, columns.subset(np.flatnonzero(~is_full))]


def row_products(rows: ArrayRows, weights: Array, single: bool) -> Array:
    parts = _by_density(transposed(rows, weights))
    try:
        return reduce(iadd, (part.gram(single) for part in parts))
    except ValueError:
        # It names the fault's place in the transposed rows. This pass names it in X.
        rows.without_targets().column_moments()
        raise


def solve_dual(rows: ArrayRows, penalty: Penalty, products: Array | None = None) -> Array | None:
    """None if the rows are too nearly dependent. Any exact `products` that are given are overwritten."""
    refuse_non_finite(rows.targets, "y")
    slack = np.full(rows.n_rows, penalty.strength) / (1 if rows.weights is None else rows.weights)
    for border, corrector in _correctors(rows, Border.of(rows, column_weights(rows, penalty)), slack, products):
        if corrector is not None and (coef := _refine(rows, border, slack, corrector)) is not None:
            return coef
        del corrector  # before the next is measured
    return None


def _correctors(
    rows: ArrayRows, border: Border, slack: Array, products: Array | None
) -> Iterator[tuple[Border, Corrector | None]]:
    """Cheapest first."""
    is_large = rows.n_rows >= max(ROUGH_FROM, ROWS_PER_TARGET * len(rows.target_shift))

    def with_huge_columns() -> Iterator[tuple[Border, Corrector | None]]:
        if (wider := border.with_huge_columns(rows, bool(slack.any()))) and without_repeats(rows) is None:
            for single in (True, False)[not is_large :]:
                yield wider, _by_factorising(rows, wider, slack, None, single)

    apart = with_huge_columns()  # runs once: now if a glance shows any, or else after a failure
    if is_large and shows_huge_columns(rows):
        yield from apart
    # Iterating cannot find the rank, which a fit without a penalty reports.
    if products is None and slack.all() and rows.sparse is None:
        yield border, _by_iterating(rows, border.weights, slack)
    yield border, _by_factorising(rows, border, slack, products, single=is_large)
    yield from apart
    if is_large:
        yield border, _by_factorising(rows, border, slack, products, single=False)


def _by_factorising(
    rows: ArrayRows, border: Border, slack: Array, products: Array | None, single: bool
) -> Corrector | None:
    products = row_products(rows, border.weights, single) if products is None else products
    if rows.intercept:
        # The multipliers sum to zero, so adding a constant changes nothing but the singularity.
        products += (products.trace() + slack.min()) / rows.n_rows**2
    factor = rough_factor(products, slack, rows.n_jobs) if single else _exact_factor(products, slack, rows.n_jobs)
    if factor is None:
        return None
    if len(border.places) > rows.intercept and factor.inflation > MOST_WEAKNESS:
        return None  # huge columns would magnify the rounding of large multipliers, which refinement cannot see
    correct, inflation = border.around(factor.solve)
    return (
        Corrector(correct, None if single else max(factor.inflation, inflation))
        if inflation <= MOST_INFLATION
        else None
    )


def _exact_factor(products: Array, slack: Array, n_jobs: int | None) -> Factor | None:
    with blas_for_factorising(len(products), n_jobs):
        factor = Factor(*inverse_root(products, slack))
    return factor if factor.inflation <= MOST_INFLATION else None


def _by_iterating(rows: ArrayRows, weights: Array, slack: Array) -> Corrector | None:
    """If the rows are so nearly orthogonal that this should cost less than their products."""
    columns = transposed(rows, weights)
    factorising = columns.n_rows * columns.gram_cycles(True) + rows.n_rows**3 / 50
    iteration = len(rows.target_shift) * iteration_cycles(columns, COARSE_BITS)
    affordable = (factorising - build_cycles(columns)) / iteration / COARSE_ROUNDS
    # Each iteration leaves about the root of (rows / dimensions that they spread over) of the error.
    slowest_rate = COARSE_ACCURACY ** (1 / affordable) if affordable > 5 else 0
    if rows.n_rows / columns.n_rows > slowest_rate**2:
        return None
    if not rows.n_rows * mean_squared_cosine(rows, weights) < slowest_rate**2:
        return None
    if (gram := CoarseGram.of(columns, COARSE_BITS)) is None:
        return None
    inverse = 1 / (gram.squares + slack)[:, None]
    shares = rows.intercept * inverse[:, 0] / inverse.sum()

    def times_slack(multipliers: Array) -> Array:
        return slack[:, None] * multipliers

    def precondition(gradient: Array) -> Array:
        return inverse * (gradient - shares @ gradient)

    def correct(residuals: Array) -> tuple[Array, Array] | None:
        limit = math.ceil(1.5 * affordable)
        change, rest, count = gram.solve(weights, times_slack, precondition, residuals, COARSE_ACCURACY, limit)
        return (change, (shares @ rest)[None][: rows.intercept]) if count < limit else None

    return Corrector(correct)


def column_sizes(columns: Array) -> Array:
    largest = abs(columns).max(axis=0)
    return np.where(largest > 0, largest, 1)


def _refine(rows: ArrayRows, border: Border, slack: Array, corrector: Corrector) -> Array | None:
    """Correct the multipliers by the exact residuals until they have all their digits; None if they never do."""
    assert rows.targets is not None
    targets = rows.targets.reshape(rows.n_rows, -1)
    multipliers, residuals, previous = np.zeros(targets.shape), targets - rows.target_shift, 0.0
    coef = rows.constant_model()
    unit = column_sizes(residuals)  # of the multipliers, which as y over X squared could leave float64's range
    is_exact, is_mild = corrector.inflation is not None, (corrector.inflation or math.inf) <= MILD_INFLATION
    for _ in range(MOST_REFINEMENTS):
        if (correction := corrector.correct(residuals / unit)) is None:
            break
        change, bordering = correction
        sizes = column_sizes(change)  # the pass squares its targets
        step = border.weights[:, None] * (sizes * rows.transposed_times(change / sizes)[rows.intercept :] * unit)
        coef[border.places] += unit * bordering
        coef[rows.intercept :] += step
        if is_mild and len(rows.target_shift) > max(1, rows.n_rows / ROWS_PER_TARGET):
            return rows.unshifted(coef)  # it has about 12 digits, and another round would cost more than the products
        multipliers += change
        # Repeated rows have large multipliers that cancel, beside which the slopes' error would look small.
        share = max(
            abs(change / column_sizes(multipliers)).max(), abs(step / column_sizes(coef[rows.intercept :])).max()
        )
        if share * (share if is_exact else 10 * share / max(previous, 1e-300)) <= UNREFINED_ERROR:
            return rows.unshifted(coef)
        if 0 < previous < 2 * share:
            break
        residuals, previous = targets - rows.predict(coef) - slack[:, None] * multipliers * unit, share
    return None
