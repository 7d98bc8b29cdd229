"""A fitted likelihood in whitened coordinates: all that a covariance or a summary needs to know of a model."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import xlogy

from linfast._kernels import Curvature, Link
from linfast._moments import Moments
from linfast._objective import Objective
from linfast._penalty import Penalty
from linfast._rows import Chunk, Rows
from linfast._rows.base import ROWS_AT_ONCE
from linfast._solvers.factor import EPS, factorise, gram_times
from linfast._solvers.preconditioners import SoftmaxHessian, block_factor
from linfast._typing import Array

FINE_RESOLUTION = 1e-4  # leaves standard errors more than ten digits
NOT_THE_FIT = (
    "The model is not at its optimum on these rows, so its statistics would mislead. Pass the same X, y and "
    "sample_weight that it was fitted on."
)


class Likelihood(NamedTuple):
    """Equations are a regression's one target, or each class but the first against the first."""

    rows: Rows
    coef: Array  # (width, equations), for the unshifted columns
    basis: Array  # (equations, width, rank): directions in which the Hessian is the identity
    null: Array | None  # (width, any): combinations of the columns that are zero on every row
    residuals: Callable[[Chunk], Array]  # (rows, equations)
    is_well_conditioned: bool
    are_counts: bool  # whether a weight is a number of observations
    n_observations: float
    log_likelihood: float
    has_constant: bool
    residual_squares: float | None = None  # the rest is for least squares
    total_squares: float | None = None
    effects: Array | None = None  # the fit in whitened coordinates
    constant: Array | None = None  # the column of ones, likewise
    null_log_likelihood: float | None = None  # for classifiers


def gaussian_likelihood(rows: Rows, coef: Array, are_counts: bool) -> Likelihood:
    if coef.shape[1] > 1 or len(rows.target_shift) > 1:
        raise ValueError("A summary describes one target. Fit and summarise each target by itself.")
    moments = Moments.of(rows)
    penalty = Penalty.of(0, rows.width, rows.intercept)
    factor = factorise(rows, moments.gram, penalty, lambda v: gram_times(rows, v), FINE_RESOLUTION)
    half_squares, gradient = rows.precise_gradient(coef[:, 0].copy(), 0)
    spread = rows.target_spread()
    mean, centred_squares = spread.means.item(), spread.squares.item()
    count = spread.weight if are_counts else spread.n_rows

    # What a further step would gain must be small beside the noise, or be the rounding of the coefficients.
    decrement = float(np.sum((gradient @ factor.basis) ** 2))
    lengths = np.sqrt(moments.gram.diagonal()) + abs(rows.shift) * math.sqrt(spread.weight)
    rounding = (1e4 * EPS * lengths @ abs(coef[:, 0])) ** 2 + 1e-20 * centred_squares
    if decrement > 1e-2 * half_squares / spread.n_rows + rounding:
        raise ValueError(NOT_THE_FIT)
    squares = max(0.0, 2 * half_squares - decrement)

    sums = moments.gram[0] if rows.intercept else _column_sums(rows)
    constant = sums @ factor.basis
    has_constant = rows.intercept or constant @ constant > (1 - 1e-9) * spread.weight
    log_likelihood = -count / 2 * (1 + math.log(2 * math.pi * squares / count)) if squares else math.inf
    shifted = rows.shifted(coef)
    return Likelihood(
        rows,
        coef,
        factor.basis[None],
        factor.null,
        lambda chunk: chunk.take(chunk.rows.targets).reshape(-1, 1) - chunk.predict(shifted),
        factor.root is None,
        are_counts,
        count,
        log_likelihood + (0 if are_counts else rows.reduce(_log_weights, 10, most_rows=ROWS_AT_ONCE) / 2),
        has_constant,
        residual_squares=squares,
        total_squares=centred_squares + (0 if has_constant else spread.weight * mean**2),
        effects=-moments.gradient[:, 0] @ factor.basis,
        constant=constant,
    )


def _log_weights(chunk: Chunk) -> float:
    return np.log(chunk.weights()[chunk.weights() > 0]).sum()


def _column_sums(rows: Rows) -> Array:
    return rows.column_moments()[0, :, 0]


def logistic_likelihood(rows: Rows, coef: Array, n_classes: int) -> Likelihood:
    totals = rows.class_totals(n_classes)
    objective = Objective(rows, n_classes, Penalty.of(0, rows.width, rows.intercept))
    shifted, is_binary = rows.shifted(coef), n_classes == 2
    point = objective.evaluate(shifted, Curvature.GRAM if is_binary else Curvature.CLASS_PAIRS)
    if is_binary:
        factor: Any = block_factor(objective, shifted, 0, point.curvature[0], False)
        basis, null, gradient = factor.basis[None], factor.null, point.gradient
    else:
        hessian = SoftmaxHessian(objective, point, False)
        factor, n_contrasts = hessian.factor, len(hessian.contrasts)
        to_equations = (hessian.contrasts[:, 1:] - hessian.contrasts[:, :1]).T
        basis = np.tensordot(to_equations, factor.basis.reshape(n_contrasts, rows.width, -1), axes=1)
        null = None if factor.null is None else np.hstack(np.split(factor.null, n_contrasts))
        coef, gradient = coef[:, 1:] - coef[:, :1], point.gradient[:, 1:]
    if np.sum(np.einsum("jk,kjr->r", gradient, basis) ** 2) > 1e-2 * max(1, totals.sum() / rows.n_rows):
        raise ValueError(NOT_THE_FIT)

    def residuals(chunk: Chunk) -> Array:
        probabilities = chunk.predict(shifted, Link.SIGMOID if is_binary else Link.NORMALISE)
        return (chunk.take(chunk.rows.targets)[:, None] == np.arange(1, n_classes)) - probabilities[:, 1:]

    return Likelihood(
        rows,
        coef,
        basis,
        null,
        residuals,
        factor.root is None,
        True,
        totals.sum(),
        -point.value,
        rows.intercept,
        null_log_likelihood=xlogy(totals, totals / totals.sum()).sum(),
    )
