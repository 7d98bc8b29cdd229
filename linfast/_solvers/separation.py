"""Find columns along which an unpenalised likelihood rises for ever."""

import numpy as np

from linfast._kernels import Curvature, Loss
from linfast._objective import Objective
from linfast._rows import Chunk, Rows
from linfast._rows.base import ROWS_AT_ONCE
from linfast._typing import Array

LARGE_MOVE = 0.05  # a converged fit's last step moves no margin this far


def margin_changes(rows: Rows, step: Array) -> tuple[float, float]:
    """The least and the most that the step raises a row's own class above another class."""

    def extremes(chunk: Chunk) -> tuple[float, float]:
        margins, codes = chunk.predict(step), chunk.take(chunk.rows.targets)
        if step.shape[1] == 1:
            changes = margins[:, 0] * (2.0 * codes - 1)
        else:
            changes = margins[np.arange(len(codes)), codes][:, None] - margins
        if chunk.rows.weights is not None:
            changes = changes[chunk.take(chunk.rows.weights) > 0]
        return changes.min(initial=0), changes.max(initial=0)

    return rows.reduce(
        extremes, rows.pass_cycles(step.shape[1]), lambda a, b: (min(a[0], b[0]), max(a[1], b[1])), ROWS_AT_ONCE
    )


def _separates(rows: Rows, direction: Array) -> bool:
    least, most = margin_changes(rows, direction)
    return most > LARGE_MOVE and least > -1e-3 * most


def separating_columns(objective: Objective, coef: Array, step: Array) -> list[int]:
    """The columns of a direction that harms no row and helps some, if the last step or the fit is one."""
    rows, penalty = objective.rows, objective.penalty
    for direction in (step, coef):
        if np.vdot(direction, penalty.times(direction)) < 1e-6 and _separates(rows, direction):
            break
    else:
        return []
    sums, squares = rows.without_targets().sweep(0 * step[:, :1], Loss.SQUARED, 1, Curvature.DIAGONAL).curvature
    spreads = np.sqrt(np.maximum(squares - rows.intercept * sums**2 / max(sums[0, 0], 1e-300), 0))
    shares = (spreads * abs(direction)).max(axis=1)[rows.intercept :]
    return (rows.intercept + np.flatnonzero(shares > 0.05 * shares.max())).tolist()
