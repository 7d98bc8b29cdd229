"""Directions along which classes are separated in part, found without the solver's steps.

Those show a separation only while its rows still have some curvature, and one step may overshoot them all.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from linfast._kernels import Link
from linfast._objective import Objective
from linfast._penalty import Penalty
from linfast._rows import ArrayRows, Chunk, Rows
from linfast._rows.base import ROWS_AT_ONCE
from linfast._solvers.factor import factorise, gram_times
from linfast._solvers.separation import LARGE_MOVE
from linfast._typing import Array

SURE = 1e-3  # a row's curvature, over that of a model with no slopes
ROUNDING = 1e-6  # of a margin along a direction of length one
MOST_COLUMNS = 3000
SAMPLE_ROWS_PER_COLUMN = 30


def runaway_directions(objective: Objective, coef: Array) -> Iterator[Array]:
    """Candidates, the fullest first."""
    rows, penalty = objective.rows, objective.penalty
    if rows.width <= MOST_COLUMNS and not rows.n_exclusive:
        totals = rows.class_totals(objective.n_classes)
        shares = (totals / totals.sum())[-objective.n_outputs :]
        doubts = [Doubt(coef, k, SURE * share * (1 - share), penalty) for k, share in enumerate(shares)]
        if (found := np.array([_separating(rows, doubt) for doubt in doubts]).T.copy()).any():
            yield found
    if rows.n_stored:
        yield from _away_from_absent_classes(rows, objective.n_classes, penalty.diagonal == 0)


class Doubt(NamedTuple):
    """Picks the rows that a fit is not sure of, for one output."""

    coef: Array
    output: int
    least_curvature: float
    penalty: Penalty

    def unseen(self, rows: Rows) -> Array | None:
        """The directions that neither these rows nor the penalty see."""
        gram = self._summed(rows, ArrayRows.gram)
        return factorise(rows, gram, self.penalty, lambda v: self._summed(rows, partial(gram_times, directions=v))).null

    def _summed(self, rows: Rows, function: Callable[[ArrayRows], Array]) -> Array:
        n_outputs = self.coef.shape[1]

        def apply(chunk: Chunk) -> Array:
            chances = chunk.predict(self.coef, Link.NORMALISE if n_outputs > 1 else Link.SIGMOID)[:, self.output]
            weights = chunk.weights() * (chances * (1 - chances) > self.least_curvature)
            return function(chunk.as_rows().replace(targets=None, weights=weights))

        return rows.reduce(apply, rows.gram_cycles(), most_rows=ROWS_AT_ONCE)


def _separating(rows: Rows, doubt: Doubt) -> Array:
    """The sum of the directions that only the sure rows see, and that set their class apart; or zeros."""
    coef, count = doubt.coef[:, doubt.output], SAMPLE_ROWS_PER_COLUMN * rows.width
    is_cleared = 4 * count < rows.n_rows and rows.on_sample(count, 0, lambda sample: doubt.unseen(sample) is None)
    if is_cleared or (null := doubt.unseen(rows)) is None:
        return np.zeros(rows.width)
    scales = np.sqrt(rows.without_targets().column_moments()[1] / rows.total_weight())
    # Besides each alone, the mixture that the fit has run along.
    tried = np.c_[null, null @ np.linalg.lstsq(scales * null, scales[:, 0] * coef)[0]]
    tried /= np.linalg.norm(scales * tried, axis=0).clip(1e-100)

    def extremes(chunk: Chunk) -> Array:
        is_own = chunk.take(chunk.rows.targets) == (doubt.output if doubt.coef.shape[1] > 1 else 1)
        gains = chunk.predict(tried) * ((2.0 * is_own - 1) * (chunk.weights() > 0))[:, None]
        return np.array([gains.max(axis=0), -gains.min(axis=0)])

    most_rows = max(256, 32 * ROWS_AT_ONCE // tried.shape[1])
    reach = rows.reduce(extremes, rows.pass_cycles(tried.shape[1]), lambda a, b: a.clip(b), most_rows)
    return tried @ ([1, -1] @ ((reach > LARGE_MOVE) & (reach[::-1] < ROUNDING)))


def _away_from_absent_classes(rows: Rows, n_classes: int, is_free: Array) -> list[Array]:
    """Directions that lower each class along the free sparse columns that none of its rows has, such as rare words.

    A column with values of both signs spoils the first, so the second has only the one least likely to have them.
    """
    sums, squares = np.concatenate([rows.with_class_factors(own).column_moments() for own in np.eye(n_classes)], axis=2)
    is_absent = (squares == 0) & (is_free & (np.arange(rows.width) >= rows.n_dense))[:, None]
    evenness = sums.sum(axis=1) / np.sqrt(squares.sum(axis=1).clip(1e-300))
    direction = is_absent * -np.sign(evenness)[:, None]
    if not direction.any():
        return []
    direction = np.diff(direction) if n_classes == 2 else direction
    return [direction, direction * (np.arange(rows.width) == abs(evenness * is_absent.any(axis=1)).argmax())[:, None]]
