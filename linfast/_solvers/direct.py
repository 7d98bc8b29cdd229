"""Least squares from one Gram pass, refined on the rows only as far as the conditioning demands."""

from typing import Any, NamedTuple

import numpy as np

from linfast._kernels import Loss
from linfast._moments import Moments
from linfast._penalty import Penalty
from linfast._rows import Rows
from linfast._solvers.factor import EPS, RESOLUTION, Factor, factorise, factorise_roughly, gram_times
from linfast._solvers.roughness import is_too_rough
from linfast._solvers.shortest import least_norm
from linfast._solvers.ties import TiedFactor, Ties
from linfast._typing import Array

ALWAYS_REFINED = 2000  # with fewer values than this, the last digits cost next to nothing
MILD_INFLATION = 300  # up to here an unrefined solution has about 12 digits
UNREFINED_ERROR = 1e-12
STALLED_ERROR = 1e-11  # beyond this a rough Gram has failed, and an exact one is measured
MOST_REFINEMENTS = 10


class Solution(NamedTuple):
    coef: Array  # for the unshifted columns
    factor: Factor
    n_refinements: int


def solve_if_mild(rows: Rows, moments: Moments, penalty: Penalty) -> Solution | None:
    """By a rough factor of an exact Gram, refined on that Gram. None unless the rows would have nothing to add."""
    factor: Any = factorise_roughly(rows, moments.gram, penalty, MILD_INFLATION)
    if factor is None:
        return None
    lengths, step = np.sqrt(moments.gram.diagonal() + penalty.diagonal)[:, None], factor.solve(moments.gradient)
    for _ in range(MOST_REFINEMENTS):
        change = factor.solve(moments.gradient - moments.gram @ step - penalty.times(step))
        step += change
        if (abs(lengths * change).max(axis=0) <= UNREFINED_ERROR * abs(lengths * step).max(axis=0)).all():
            return Solution(rows.unshifted(moments.origin - step), factor, 0)
    return None


def solve_direct(
    rows: Rows,
    moments: Moments,
    penalty: Penalty,
    resolution: float | None = None,
    metric: Array | None = None,
) -> Solution:
    resolution = resolution or RESOLUTION[moments.single]
    factor: Any = factorise_roughly(rows, moments.gram, penalty) if moments.single else None
    # With few rows, many directions are sure to be weak.
    if moments.single and factor is None and (rows.n_rows < 2 * rows.width or is_too_rough(moments.gram, penalty)):
        return solve_direct(rows, Moments.of(rows), penalty, metric=metric)
    factor = factor or factorise(rows, moments.gram, penalty, lambda v: gram_times(rows, v), resolution)
    ties = Ties.of(rows, penalty, factor, None if moments.single else moments.gram)
    solver = factor if ties is None else TiedFactor(factor, ties)
    coef = rows.unshifted(moments.origin - solver.solve(moments.gradient))
    n_refinements = 0
    if moments.single or solver.inflation > _tolerable_inflation(rows, penalty, coef.shape[1]):
        coef, n_refinements, last_share = _refine(rows, moments, penalty, solver, coef)
        if moments.single and last_share > STALLED_ERROR:
            return solve_direct(rows, Moments.of(rows), penalty, metric=metric)
    if solver.null is not None:
        coef = least_norm(rows, coef, rows.unshifted(solver.null), metric)
    return Solution(coef, factor, n_refinements)


def _tolerable_inflation(rows: Rows, penalty: Penalty, n_targets: int) -> float:
    """How much of it to leave unrefined, by what a pass costs."""
    if rows.is_read_anew:
        # A full set of levels beside the intercept inflates a ridge fit by the number of rows, and harmlessly.
        return 1 / RESOLUTION[False] if penalty.strength else 30 * MILD_INFLATION
    return 0 if rows.n_rows * rows.width * n_targets < ALWAYS_REFINED else MILD_INFLATION


def _refine(rows: Rows, moments: Moments, penalty: Penalty, factor: Any, coef: Array) -> tuple[Array, int, float]:
    """Take Newton steps until they no longer reach any coefficient's last digits, or stop shrinking.

    Returns the coefficients, the count of steps, and the error that is likely left as a share of the first one.
    """
    lengths = np.sqrt(moments.gram.diagonal() + penalty.diagonal)[:, None]
    precise = not moments.single or EPS * factor.inflation > UNREFINED_ERROR
    scale = previous = abs(lengths * (rows.shifted(coef) - moments.origin)).max(axis=0)
    for count in range(1, MOST_REFINEMENTS + 1):
        if precise:
            columns = np.ascontiguousarray(coef.T)
            gradient = np.array([rows.precise_gradient(w, k)[1] for k, w in enumerate(columns)]).T
        else:
            gradient = rows.sweep(rows.shifted(coef), Loss.SQUARED, coef.shape[1]).gradient
        step = factor.solve(gradient + penalty.times(coef))
        # The intercept's own rounding comes back in every step, so only the slopes show the progress.
        size = abs(lengths * step)[rows.intercept :].max(axis=0)
        step = rows.unshifted(step)
        coef = coef - step
        rate = np.minimum(1, (100 if precise or count == 1 else 10) * size / np.maximum(previous, 1e-300))
        target = 1e-15 if precise else UNREFINED_ERROR
        settled = (rate * lengths * abs(step) <= target * (lengths * abs(coef) + 1e-3 * scale)).all(axis=0)
        if (settled | ((size > previous / 2) & (count > 1))).all():
            break
        previous = size
    return coef, count, float((rate * size / np.maximum(scale, 1e-300)).max())
