"""Least squares by preconditioned conjugate gradients, for problems too wide to factorise."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice

import numpy as np

from linfast._kernels import Curvature, Loss, kernels
from linfast._penalty import Penalty
from linfast._rows import Rows
from linfast._solvers.diagonal import Diagonal, weak_penalty_units
from linfast._solvers.factor import gram_times
from linfast._solvers.heavy import HeavyBlock
from linfast._solvers.report import Convergence
from linfast._typing import Array

EXACT_FIT = 1e-26  # a gap this small beside the targets' own sum of squares is rounding
UNEVEN = 30  # the largest sum of squares over the usual one, from which scaling repays a check of the rank
MOST_PROBES, VANISHED = 60, 1e-6


def _ratio(a: Array, b: Array) -> Array:
    return np.divide(a, b, out=np.zeros(a.shape), where=b > 0)


def conjugate_steps(
    times: Callable[[Array], Array], precondition: Callable[[Array], Array], coef: Array, gradient: Array
) -> Iterator[tuple[Array, Array, Array]]:
    """Move the columns of `coef` and `gradient` in place. Yields each step's length, and g' M g before and after."""
    direction = np.ascontiguousarray(precondition(gradient))
    alignment, ones = kernels.column_dots(gradient, direction), np.ones(coef.shape[1])
    while True:
        product = times(direction)
        step = _ratio(alignment, kernels.column_dots(direction, product))
        kernels.blend_columns(coef, ones, direction, -step)
        kernels.blend_columns(gradient, ones, product, -step)
        preconditioned = precondition(gradient)
        previous, alignment = alignment, kernels.column_dots(gradient, preconditioned)
        yield step, previous, alignment
        kernels.blend_columns(direction, _ratio(alignment, previous), preconditioned, ones)


def solve_conjugate_gradient(rows: Rows, penalty: Penalty, tol: float, max_iter: int) -> tuple[Array, Convergence]:
    """Iterate until the fitted values are within about tol / 10 of the optimum's, relative to the residuals."""
    coef = np.zeros((rows.width, len(rows.target_shift)))
    coef[0] = rows.target_shift
    values, gradient, moments = rows.sweep(coef, Loss.SQUARED, coef.shape[1], Curvature.DIAGONAL)
    keep_norm = weak_penalty_units(rows, penalty, moments, seeks_shortest=True)
    least_step, floor = 0.0, EXACT_FIT * values
    if keep_norm is not None:
        # A column far larger than its scale makes some steps tiny, and the rounding coarser.
        least_step, floor = 1.0, floor * np.max(moments[1] / keep_norm, initial=1)
    elif not penalty.strength:
        keep_norm = _units(rows, penalty, moments)
    heavy = HeavyBlock.of(rows, penalty, moments) if penalty.strength else None
    preconditioner = Diagonal(moments, penalty, rows.intercept, keep_norm, heavy)

    def times(direction: Array) -> Array:
        product = gram_times(rows, direction)
        if penalty.strength:
            penalty.add_to(product, direction)
        return product

    steps = conjugate_steps(times, preconditioner.solve, coef, gradient)
    for n_iter, (step, previous, alignment) in enumerate(islice(steps, max_iter), 1):  # noqa: B007
        values = np.maximum(values - step * previous / 2, 0)
        allowed = (tol / 10) ** 2 * values + floor
        gaps = preconditioner.safety * np.maximum(step, least_step) * alignment / 2
        if (gaps <= preconditioner.safety * allowed).all():
            gaps = np.minimum(gaps, preconditioner.most_decrement(gradient) / 2)
            if (gaps <= allowed).all():
                break
    gap = float(_ratio(gaps, values + floor / np.sqrt(EXACT_FIT)).max())
    return rows.unshifted(coef), Convergence("cg", bool((gaps <= allowed).all()), n_iter, rows.passes, gap)


def _shows_full_rank(rows: Rows, diagonal: Diagonal) -> bool:
    """With every target zero, the iteration takes a start without pattern to zero unless some direction is unseen."""
    scales = np.sqrt(diagonal.inverse)
    probe = scales * np.sin(np.arange(1.0, rows.width + 1) ** 2)[:, None]
    steps = conjugate_steps(partial(gram_times, rows), diagonal.solve, probe, gram_times(rows, probe))
    for _, _, alignment in islice(steps, MOST_PROBES):
        if (abs(probe) <= VANISHED * scales)[rows.intercept :].all():
            return True
        if not alignment.item() > VANISHED**3:
            break
    return False


def _units(rows: Rows, penalty: Penalty, moments: Array) -> Array | None:
    """Column scales that leave the shortest solution the one found, wherever the columns share their units.

    Conjugate gradients find the solution that is shortest in the preconditioner's norm. So all columns get
    one scale, except those so far from the usual size that they would stall the iteration.
    None leaves each its own, which is faster for uneven columns, and safe if the solution is unique.
    """
    squares, sizes = moments[1], moments[1][rows.intercept :]
    usual = np.median(sizes[sizes > 0]) if sizes.any() else 1.0
    if sizes.max() >= UNEVEN * usual and _shows_full_rank(rows, Diagonal(moments, penalty, rows.intercept)):
        return None
    # No column of counts or flags can differ from another by more than the number of rows.
    is_usual = (squares < 100.0 * rows.n_rows * usual) & (squares * rows.n_rows > usual) | (squares == 0)
    units = np.where(is_usual, usual, squares)
    units[0] = squares[0] if rows.intercept else units[0]
    return units
