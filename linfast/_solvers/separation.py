"""Rows that a converged-looking fit is still moving: because they are separated, or because they mask a column.

A row with a huge value can hold nearly all of its column's curvature. Newton's steps then move that row's margin by
about 1 each, with a tiny decrement, just as under separation. Only further steps tell the two apart.
"""

import numpy as np

from linfast._kernels import Link
from linfast._rows import Chunk, Rows
from linfast._rows.base import ROWS_AT_ONCE
from linfast._solvers.factor import gram_times
from linfast._solvers.heavy import spreads_of
from linfast._typing import Array

LARGE_MOVE = 0.1  # of a margin


def _gains(chunk: Chunk, direction: Array) -> Array:
    """How much the direction raises each row's own class above each class."""
    margins, codes = chunk.predict(direction), chunk.take(chunk.rows.targets)
    if direction.shape[1] == 1:
        margins = np.c_[np.zeros(len(margins)), margins]
    return (margins[np.arange(len(codes)), codes][:, None] - margins) * (chunk.weights() > 0)[:, None]


def is_still_moving(rows: Rows, coef: Array, step: Array) -> bool:
    """Whether the rows that give the step its curvature are moved far by it."""

    def moments(chunk: Chunk) -> Array:
        moves = chunk.predict(step)
        if max(moves.max(), -moves.min()) < LARGE_MOVE / 2:
            return np.zeros(2)
        squares = np.square(_gains(chunk, step).clip(-1e30, 1e30))
        curvatures = chunk.predict(coef, Link.SIGMOID if coef.shape[1] == 1 else Link.NORMALISE)
        curvatures *= (1 - curvatures) * chunk.weights()[:, None] * squares
        return np.array([(curvatures * (squares > LARGE_MOVE**2)).sum(), curvatures.sum()])

    far, everywhere = rows.reduce(moments, rows.pass_cycles(step.shape[1]), most_rows=ROWS_AT_ONCE)
    return far > 0.2 * everywhere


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
