"""Least squares by preconditioned conjugate gradients, for problems too wide to factorise."""

from functools import partial
from itertools import islice

import numpy as np

from linfast._kernels import Curvature, Loss
from linfast._penalty import Penalty
from linfast._rows import Rows, Sums
from linfast._solvers.conjugate_steps import EXACT_FIT, conjugate_steps, ratio
from linfast._solvers.diagonal import Diagonal, weak_penalty_units
from linfast._solvers.factor import gram_times
from linfast._solvers.heavy import HeavyBlock
from linfast._solvers.report import Convergence
from linfast._solvers.rotation import Rotation
from linfast._solvers.sparse_dual import solve_sparse_dual
from linfast._typing import Array

UNEVEN = 30  # the largest sum of squares over the usual one, from which scaling repays a check of the rank
MOST_PROBES, VANISHED = 60, 1e-6


def solve_conjugate_gradient(rows: Rows, penalty: Penalty, tol: float, max_iter: int) -> tuple[Array, Convergence]:
    """Iterate until the fitted values are within about tol / 10 of the optimum's, relative to the residuals."""
    coef, sums = _start(rows)
    if (rotation := Rotation.of(rows, penalty, sums.curvature[1, :, 0])) is None:
        return _iterate(rows, penalty, coef, sums, tol, max_iter)
    coef, report = _iterate(rotation.rows, rotation.penalty, *_start(rotation.rows), tol, max_iter)
    return rows.unshifted(rotation.undone(coef)), report


def _start(rows: Rows) -> tuple[Array, Sums]:
    coef = rows.constant_model()
    return coef, rows.sweep(coef, Loss.SQUARED, coef.shape[1], Curvature.DIAGONAL)


def _iterate(
    rows: Rows, penalty: Penalty, coef: Array, sums: Sums, tol: float, max_iter: int
) -> tuple[Array, Convergence]:
    values, gradient, moments = sums
    if found := solve_sparse_dual(rows, penalty, moments[1, :, 0], tol, max_iter):
        return found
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
    gap = float(ratio(gaps, values + floor / np.sqrt(EXACT_FIT)).max())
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
