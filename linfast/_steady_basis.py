"""A polynomial basis for columns with far outliers, such as 9999 for "unknown".

Only a factor that is exactly zero at such a value keeps it from drowning the other rows. So its column gets Newton's
polynomials on Leja's points: each has a new root where the last one was largest.
"""

from functools import partial

import numpy as np

from linfast._basis import Basis, power_of_two
from linfast._frames.table import numbers_of
from linfast._moments import Moments
from linfast._penalty import Penalty
from linfast._rows import Chunk, Rows
from linfast._rows.base import ROWS_AT_ONCE
from linfast._solvers.factor import EPS, factorise, gram_times, rounding_noise
from linfast._typing import Array

SAMPLE = 1000  # rows
MOST_CONDITION = 1e4


def steadied(basis: Basis, rows: Rows) -> Basis:
    """This very basis, unless some column's polynomials are nearly dependent on its values in all the rows."""
    sample, recurrence = rows.typical_values(SAMPLE), basis.recurrence.copy()
    for steps, usual, far in zip(recurrence, sample.T, _tails(rows, sample, basis.degree), strict=True):
        x = np.unique(np.r_[usual, far]).astype(np.float64)
        if _are_independent(steps[1 : len(x)], x):
            continue
        root, values = np.sort(usual)[len(usual) // 2] * rows.intercept, np.ones_like(x)
        for step in steps[1:]:
            values = (x - root) * values
            step[:] = root, 0, 1 / power_of_two(abs(values).max())
            values, root = values * step[2], x[abs(values).argmax()]
    changed = np.flatnonzero((recurrence != basis.recurrence).any(axis=(1, 2)))
    if not len(changed):
        return basis
    basis = basis._replace(recurrence=recurrence)
    if len(recurrence) > 1:
        _refuse_lost_terms(basis, rows, changed)
    return basis


def _tails(rows: Rows, sample: Array, count: int) -> list[Array]:
    """Up to `count` values from each end of each column, which the sample may have missed."""
    least, most = np.quantile(sample, [0.005, 0.995], axis=0)

    def outermost(*parts: Array) -> Array:
        return np.delete(np.unique(np.concatenate(parts)), np.s_[count:-count])

    def tails(chunk: Chunk) -> list[Array]:
        values = numbers_of(chunk.take(chunk.rows.X))
        is_far = ((values < least) | (values > most)) & (chunk.weights() > 0)[:, None]
        return [outermost(column[picks]) for column, picks in zip(values.T, is_far.T, strict=True)]

    return rows.reduce(tails, rows.pass_cycles(), lambda a, b: list(map(outermost, a, b, strict=True)), ROWS_AT_ONCE)


def _are_independent(steps: Array, x: Array) -> bool:
    values = [np.zeros_like(x), np.ones_like(x)]
    with np.errstate(over="ignore", invalid="ignore"):
        for a, b, c in steps:
            values.append(((x - a) * values[-1] - b * values[-2]) * c)
        scaled = values[1:] / abs(np.array(values[1:])).max(axis=1, keepdims=True)
    return bool(np.isfinite(scaled).all() and np.linalg.cond(scaled) < MOST_CONDITION)


def _rank(rows: Rows) -> int:
    """Of the terms as they are computed, in float64."""
    gram, unpenalised = Moments.of(rows).gram, Penalty.of(0, rows.width, rows.intercept)
    return factorise(rows, gram, unpenalised, partial(gram_times, rows), noise=rounding_noise(rows, gram, EPS)).rank


def _refuse_lost_terms(basis: Basis, rows: Rows, suspects: Array) -> None:
    """No product of one column's terms with another's cancels an outlier. Fewer rows cannot truly have more rank."""
    sample = rows.sample(max(SAMPLE, 4 * len(basis.layout.terms)), 0)
    values = numbers_of(Chunk(sample, 0, sample.n_rows, 1).take(sample.X))
    least, most = np.quantile(values[:, suspects], [0.05, 0.95], axis=0, method="nearest")
    usual = np.flatnonzero(((least <= values[:, suspects]) & (values[:, suspects] <= most)).all(axis=1))
    if not len(usual):
        return
    own = Basis.fitted_to(values[usual], basis.degree, basis.interaction_only, rows.intercept)
    if _rank(sample.subset(usual).expanded(own._replace(n_levels=basis.n_levels))) > _rank(rows.expanded(basis)):
        reach = 1 / basis.recurrence[suspects, 1, 2] / np.maximum(most - least, 1e-100)
        raise ValueError(
            f"At degree {basis.degree}, the outliers in {rows.label(rows.intercept + int(suspects[reach.argmax()]))} "
            "of X drown its other values in float64. Clip or transform that column, or lower the degree."
        )
