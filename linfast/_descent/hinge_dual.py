"""Two ways to the optimum of a penalised hinge through its dual, which has a multiplier for each row.

The corner that stops a gradient's steps is only a bound there, and any multipliers give a floor to the objective.
Here a multiplier is its row's weighted slope, so that the coefficients are minus the mean gradient over alpha.
"""

from collections.abc import Iterator
from itertools import zip_longest

import numpy as np

from linfast._descent.problem import Problem
from linfast._descent.steps import Stepper, Steps, Walk
from linfast._rows import ArrayRows
from linfast._solvers.conjugate_steps import ratio
from linfast._solvers.least_squares import solve_least_squares
from linfast._typing import Array

Bracket = tuple[Array, float]  # coefficients, and a floor to the least objective

INTERCEPT_SHARE = 0.05  # of a row's squared length; more would slow the other coefficients
TO_BOUNDARY = 0.98
MOST_INTERIOR_STEPS = 400
FINEST_GAP = 1e-7  # beyond it, the ridge fits' weights span more than their digits


def _floor(problem: Problem, rows: ArrayRows, slopes: Array) -> float:
    """The dual objective at the stored rows' slopes. An intercept needs them to cancel, so one side may shrink."""
    if rows.intercept:
        ups, downs = slopes.clip(min=0), slopes.clip(max=0)
        up, down = np.einsum("ij->j", ups), -np.einsum("ij->j", downs)
        slopes = ups * ratio(np.minimum(up, down), up) + downs * ratio(np.minimum(up, down), down)
    coef = rows.transposed_times(slopes) / (problem.alpha * rows.n_rows)
    return float(abs(slopes).sum() / rows.n_rows - problem.penalty_at(rows, coef))


def ascend(
    problem: Problem, rows: ArrayRows, mean_weight: float, seed: int | None, squared_length: float
) -> Iterator[Bracket]:
    """Epochs that give each row in turn its best slope. They are fast where the rows are far from dependent.

    The intercept is drawn towards its value of the epoch before, which in the end is no penalty at all.
    """
    entry = (INTERCEPT_SHARE * squared_length) ** 0.5
    stepper = Stepper(problem._replace(alpha=0.0, batch_size=1), mean_weight, seed)
    walk, slopes = Walk(np.zeros((rows.width, problem.n_outputs))), np.zeros((rows.X.shape[0], problem.n_outputs))
    steps = Steps(1 / (problem.alpha * rows.n_rows), dual=(slopes, entry))
    while True:
        stepper.epoch(rows, walk, steps)
        coef = walk.coef.copy()
        if rows.intercept:
            coef[0] *= entry
            walk.coef[0] -= steps.rate * entry * np.einsum("ij->j", slopes)
        yield coef, _floor(problem, rows, slopes)


def follow_interior(problem: Problem, rows: ArrayRows, mean_weight: float) -> Iterator[Bracket]:
    """Dozens of steps, or hundreds on many rows, whatever the columns. Each is a ridge fit for every output."""
    paths = [_central_path(problem, rows, mean_weight, k) for k in range(problem.n_outputs)]
    latest: dict[int, Bracket] = {}
    for brackets in zip_longest(*paths):
        latest |= {output: bracket for output, bracket in enumerate(brackets) if bracket}
        yield np.hstack([coef for coef, _ in latest.values()]), sum(floor for _, floor in latest.values())


def _central_path(problem: Problem, rows: ArrayRows, mean_weight: float, output: int) -> Iterator[Bracket]:
    """A primal-dual interior-point method, for one class against the rest."""
    assert rows.targets is not None
    used = rows.weighted_picks()
    weighted = rows if len(used) == rows.n_rows else rows.replace(picks=used)
    signs = np.where(rows.targets[used] == (output if problem.n_outputs > 1 else 1), 1.0, -1.0)
    penalty = problem.penalty(rows).scaled(rows.n_rows)

    def stored(values: Array) -> Array:
        every = np.zeros(rows.X.shape[0])
        every[used] = values
        return every

    # A slope's size and what its weight leaves; then how far the margin is beyond 1, and how far short of it.
    rooms = np.ones((2, len(used))) * (0.5 if rows.weights is None else rows.weights[used] / (2 * mean_weight))
    slacks, coef, length = np.ones_like(rooms), np.zeros((rows.width, 1)), 0.5
    for _ in range(MOST_INTERIOR_STEPS):
        barrier = max(0.2, 1 - length) * np.vdot(rooms, slacks) / rooms.size
        stiffness = 1 / (slacks / rooms).sum(axis=0)
        aims = 1 + rooms[0] / stiffness + barrier * (1 / rooms[0] - 1 / rooms[1])
        ridge = weighted.replace(targets=stored(signs * aims), weights=stored(stiffness), target_shift=np.zeros(1))
        fitted = rows.shifted(solve_least_squares(ridge, penalty, "direct", 0.0, None).coef)
        room_steps = np.outer([1, -1], stiffness * (aims - signs * weighted.predict(fitted)[:, 0]) - rooms[0])
        slack_steps = (barrier - slacks * room_steps) / rooms - slacks
        length = TO_BOUNDARY / max(TO_BOUNDARY, -(room_steps / rooms).min(), -(slack_steps / slacks).min())
        rooms, slacks, coef = (
            rooms + length * room_steps,
            slacks + length * slack_steps,
            coef + length * (fitted - coef),
        )
        yield coef, _floor(problem, rows, stored(-signs * rooms[0])[:, None])
        if np.vdot(rooms, slacks) < FINEST_GAP * rooms[0].sum() or barrier < 1e-100:  # the weights must not underflow
            return
