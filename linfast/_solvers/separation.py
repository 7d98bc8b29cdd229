"""Rows that a converged-looking fit is still moving: because they are separated, or because they mask a column.

A row with a huge value can hold nearly all of its column's curvature. Newton's steps then move that row's margin by
about 1 each, with a tiny decrement, just as under separation. Only further steps tell the two apart.
"""

import numpy as np

from linfast._kernels import Curvature, Link
from linfast._objective import Objective
from linfast._rows import Chunk, Rows
from linfast._rows.base import ROWS_AT_ONCE
from linfast._solvers.factor import gram_times
from linfast._solvers.heavy import spreads_of
from linfast._typing import Array

LARGE_MOVE = 0.1  # of a margin
MOVING_SHARE = 0.2  # of a curvature


def _gains(chunk: Chunk, direction: Array) -> Array:
    """How much the direction raises each row's own class above each class."""
    margins, codes = chunk.predict(direction), chunk.take(chunk.rows.targets)
    if direction.shape[1] == 1:
        margins = np.c_[np.zeros(len(margins)), margins]
    return (margins[np.arange(len(codes)), codes][:, None] - margins) * (chunk.weights() > 0)[:, None]


def moves_far(rows: Rows, steps: Array) -> Array:
    """For each column of `steps`, whether it moves some row so far that the row's curvature may change."""

    def is_far(chunk: Chunk) -> Array:
        moves = chunk.predict(steps)
        if max(moves.max(), -moves.min()) < LARGE_MOVE / 2:
            return np.zeros(steps.shape[1], bool)
        return (abs(moves[chunk.weights() > 0]) >= LARGE_MOVE / 2).any(axis=0)

    return rows.reduce(is_far, rows.pass_cycles(steps.shape[1]), np.logical_or, ROWS_AT_ONCE)


def is_still_moving(objective: Objective, coef: Array, step: Array) -> bool:
    """Whether the rows that the step moves far hold much of its curvature, or of some coefficient's."""
    rows, loss, n_outputs = objective.rows, objective.loss, objective.n_outputs

    def curvatures(chunk: Chunk) -> tuple[Array, Array]:
        squares = np.square(_gains(chunk, step).clip(-1e30, 1e30))
        is_far, chances = (
            squares > LARGE_MOVE**2,
            chunk.predict(coef, Link.NORMALISE if n_outputs > 1 else Link.SIGMOID),
        )
        along = chances * (1 - chances) * chunk.weights()[:, None] * squares
        far = chunk.as_rows().replace(weights=chunk.weights() * is_far.any(axis=1))
        return np.array([np.vdot(along, is_far), along.sum()]), by_coefficient(far)

    def by_coefficient(rows: Rows) -> Array:
        return rows.sweep(coef, loss, n_outputs, Curvature.DIAGONAL, value_only=True).curvature[1]

    (far, everywhere), far_parts = rows.reduce(curvatures, rows.pass_cycles(n_outputs), most_rows=ROWS_AT_ONCE)
    if far > MOVING_SHARE * everywhere or not far_parts.any():
        return bool(far)
    return bool((far_parts > MOVING_SHARE * (by_coefficient(rows) + objective.penalty.diagonal[:, None])).any())


def separates(rows: Rows, direction: Array, slack: float) -> bool:
    """Whether the direction helps some rows, and harms none by more than `slack` of that."""

    def extremes(chunk: Chunk) -> Array:
        gains = _gains(chunk, direction)
        return np.array([-gains.min(), gains.max()])

    harm, most = rows.reduce(extremes, rows.pass_cycles(direction.shape[1]), lambda a, b: a.clip(b), ROWS_AT_ONCE)
    return most > LARGE_MOVE and harm <= slack * min(most, 1)


def columns_in(rows: Rows, direction: Array) -> list[str]:
    """The labels of those that take a real part in the direction, the largest first."""
    moments = rows.without_targets().column_moments()
    spreads = np.sqrt(spreads_of(moments, rows.intercept).clip(0))
    direction, references = _with_references(rows, direction, moments[0, :, 0])
    shares = np.r_[(spreads[rows.intercept :] * abs(direction)).max(axis=1), list(references.values())]
    # One runaway column must not hide others that move the margins by more than 1.
    count = np.count_nonzero(shares > min(0.02 * shares.max(), np.sqrt(rows.total_weight())))
    labels = dict(enumerate(references, len(direction)))
    return [labels.get(j) or rows.label(rows.intercept + j) for j in np.argsort(-shares)[:count].tolist()]


def _with_references(rows: Rows, direction: Array, sums: Array) -> tuple[Array, dict[str, float]]:
    """The slopes, measured from each category's calmest level, and the shares of the reference levels.

    A reference level has no slope, so when it runs away it moves all the others' instead.
    """
    slopes, shares = direction.copy(), {}
    if rows.schema is not None and rows.intercept:
        margins = gram_times(rows, direction)
        for category, start in rows.schema.laid_out:
            terms = slice(first := 1 + len(rows.schema.numeric) + start, first + category.n_terms)
            weights = np.r_[sums[0] - sums[terms].sum(), sums[terms]]
            if category.n_dropped and weights.min() > 0:
                means = np.r_[margins[:1] - margins[terms].sum(axis=0), margins[terms]] / weights[:, None]
                calm = np.r_[0 * slopes[:1], slopes[terms]][abs(means).max(axis=1).argmin()]
                slopes[terms] -= calm
                shares[f"the reference level '{category.name}={category.levels[0]}'"] = (
                    abs(calm).max() * weights[0] ** 0.5
                )
    return slopes[rows.intercept :], shares
