"""Logistic regression for every fold and C, sharing passes and starting points.

A rough fit to all rows is the anchor for the Cs near it. One pass there gives each fold its own gradient and
Hessian. From those, a fold's Cs advance together, as columns of the same passes.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from linfast._labels import require_two_classes
from linfast._objective import Objective, Point
from linfast._penalty import Penalty
from linfast._rows import Rows, Sums
from linfast._selection.folds import Folds
from linfast._solvers.lbfgs import Directions
from linfast._solvers.logistic import Settings, goal_for, solve_logistic
from linfast._solvers.preconditioners import Tier, available_tiers, build
from linfast._solvers.quasi_newton import STALE_SAFETY, SWIFT
from linfast._solvers.separation import moves_far
from linfast._typing import Array

MOST_HESSIAN_COST = 25  # iterations; beyond it each fold follows its own path from warm starts
MOST_SHARED_STEPS = 10
MOST_AT_ONCE, MOST_VALUES = 24, 4e6


class Solved(NamedTuple):
    fold: int
    positions: Array  # in the grid
    coefs: Array  # (positions, width, outputs), for the shifted columns
    n_iter: Array
    converged: bool


def logistic_path(folds: Folds, classes: Array, unit: Penalty, Cs: Array, settings: Settings) -> Iterator[Solved]:
    whole = Objective(folds.whole.rows, len(classes), unit)
    totals = [fold.train.rows.class_totals(len(classes)) for fold in folds.folds]
    for fold_totals in totals:
        require_two_classes(classes, fold_totals, "a training fold has")
    tier, order = available_tiers(whole)[-1], np.argsort(Cs)
    size = whole.rows.width * whole.n_outputs
    # Only the full solver copes with a fold that lacks a class, or that is separated for want of a penalty.
    is_bounded = np.all(totals) and unit.covers(whole.rows.intercept) and Cs.max() < np.inf
    if not (is_bounded and tier.is_exact and tier.cost <= MOST_HESSIAN_COST):
        for number, fold in enumerate(folds.folds):
            start = None
            for position in order:
                objective = Objective(fold.train.rows, len(classes), unit.scaled(1 / Cs[position]))
                start, report, _ = solve_logistic(objective, totals[number], start, settings)
                coefs = whole.rows.shifted(start)[None]
                yield Solved(number, np.array([position]), coefs, np.array([report.n_iter]), report.converged)
        return

    anchors = _anchors(whole, folds, tier, Cs[order], settings)
    at_once = int(np.clip(MOST_VALUES / (len(totals) * size**2), 1, MOST_AT_ONCE))
    for positions in np.array_split(order, -(-len(order) // at_once)):
        starts = [next(anchors) for _ in positions]
        for number, fold in enumerate(folds.folds):
            objectives = [Objective(fold.train.rows, len(classes), unit.scaled(1 / C)) for C in Cs[positions]]
            points = [o.point(coef, sums[number]) for o, (coef, sums) in zip(objectives, starts, strict=True)]
            yield Solved(number, positions, *_solve_together(objectives, points, tier, totals[number], settings))


def _anchors(
    whole: Objective, folds: Folds, tier: Tier, Cs: Array, settings: Settings
) -> Iterator[tuple[Array, list[Sums]]]:
    """For each C, a point near its optimum and every training fold's sums there."""
    rows, totals = whole.rows, whole.rows.class_totals(whole.n_classes)
    # Leaving a fold out moves the optimum about this far, so a closer anchor would gain nothing.
    reach = rows.width * whole.n_outputs * totals.sum() / rows.n_rows / 2
    rough = settings._replace(tol=np.sqrt(min(reach, rows.width)) / 100, verbose=False)
    anchor: tuple[Array, list[Sums], Sums] | None = None
    for C in Cs:
        objective = Objective(rows, whole.n_classes, whole.penalty.scaled(1 / C))
        if anchor is not None:
            point = objective.point(anchor[0], anchor[2])
            step = _directions(objective, tier, point).next_step()
        if anchor is None or -float(np.vdot(point.gradient, step)) > min(reach, 0.01 * point.value):
            start = None if anchor is None else rows.unshifted(anchor[0])
            coef = rows.shifted(solve_logistic(objective, totals, start, rough).coef)

            def measure(part: Rows, coef: Array = coef) -> Sums:
                return part.sweep(coef, whole.loss, whole.n_outputs, *tier.request())

            total = folds.summed(measure)
            anchor = coef, [total(fold.train) for fold in folds.folds], total(folds.whole)
        yield anchor[:2]


def _directions(objective: Objective, tier: Tier, point: Point) -> Directions:
    preconditioner = build(objective, tier._replace(n_rows=objective.rows.n_rows), point, 0)
    assert preconditioner is not None
    return Directions(preconditioner, point, objective.rows.n_jobs)


def _evaluate_together(objectives: list[Objective], coefs: list[Array]) -> list[Point]:
    first = objectives[0]
    if first.n_outputs > 1:
        return [objective.evaluate(coef) for objective, coef in zip(objectives, coefs, strict=True)]
    values, gradients, _ = first.rows.sweep(np.hstack(coefs), first.loss, len(coefs))
    sums = (Sums(values[k : k + 1], gradients[:, k : k + 1], None) for k in range(len(coefs)))
    return list(map(Objective.point, objectives, coefs, sums, strict=True))


def _solve_together(
    objectives: list[Objective], points: list[Point], tier: Tier, totals: Array, settings: Settings
) -> tuple[Array, Array, bool]:
    """Take full quasi-Newton steps while they work well, and leave any other case to the full solver."""
    rows, goal = objectives[0].rows, goal_for(objectives[0], totals, settings.tol)
    walks = [_directions(objective, tier, point) for objective, point in zip(objectives, points, strict=True)]
    coefs, n_iter = np.array([point.coef for point in points]), np.zeros(len(points), np.int32)
    decrements, active, last_steps = np.full(len(points), np.inf), list(range(len(points))), np.zeros_like(coefs)
    for _ in range(min(MOST_SHARED_STEPS, settings.max_iter)):
        trials = {}
        for k in active:
            point, step = walks[k].point, walks[k].next_step()
            decrement, n_iter[k] = -float(np.vdot(point.gradient, step)), n_iter[k] + 1
            is_near = STALE_SAFETY * decrement <= goal(point.value)
            if is_near and decrement < SWIFT * decrements[k] and n_iter[k] > 1:
                coefs[k], last_steps[k] = point.coef + step, step
            elif decrement < decrements[k] / 4:
                trials[k], decrements[k] = point.coef + step, decrement
        if not trials:
            break
        reached = dict(
            zip(trials, _evaluate_together([objectives[k] for k in trials], list(trials.values())), strict=True)
        )
        active = [k for k, point in reached.items() if point.value <= walks[k].point.value * (1 + 1e-13)]
        for k in active:
            walks[k].move_to(reached[k])
    converged = True
    is_far = moves_far(rows, np.hstack(list(last_steps))).reshape(len(points), -1).any(axis=1)
    for k in np.flatnonzero(is_far | ~last_steps.any(axis=(1, 2))).tolist():
        coef, report, _ = solve_logistic(objectives[k], totals, rows.unshifted(walks[k].point.coef), settings)
        coefs[k], n_iter[k], converged = rows.shifted(coef), n_iter[k] + report.n_iter, converged and report.converged
    return coefs, n_iter, converged
