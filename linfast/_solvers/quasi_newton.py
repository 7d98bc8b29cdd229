"""Minimise a classification objective in as few passes as its shape allows.

Steps are L-BFGS steps from a preconditioner. That is measured again, or replaced by a better one, whenever
the iterations it would save cost more than it does. When the Hessian is cheap this is Newton's method.

Progress is judged by the Newton decrement g' inv(H) g, which no column's units affect. It is twice the gap to
the optimal objective, and its root bounds every coefficient's error in standard errors.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from linfast._kernels import Curvature
from linfast._objective import Objective, Point
from linfast._solvers.diagonal import Diagonal
from linfast._solvers.heavy import HeavyBlock
from linfast._solvers.lbfgs import Directions
from linfast._solvers.preconditioners import Balanced, Preconditioner, Tier, available_tiers, build
from linfast._solvers.separation import separates
from linfast._typing import Array

VALUE_NOISE = 1e-13  # relative changes of the objective below this may be rounding
FRESH_SAFETY, STALE_SAFETY = 2, 6  # for a Hessian measured at this point, or at an earlier one
BOUND_SAFETY = 1.5  # for the bound, whose centring is from an earlier point
SLOW_SAFETY = 1000  # a further one, for a Hessian that gave slow progress and costs more than the iterations to this
CHEAP, COSTLY = 0.3, 6  # Hessians, in iterations
SWIFT, PROVEN = 0.02, 1e-3
MOST_BACKTRACKS = 60
SEPARATED = 0.01  # the summed loss


class Outcome(NamedTuple):
    point: Point  # the last one evaluated
    step: Array  # the step from there, which is too small to need checking if `converged`
    decrement: float
    converged: bool
    n_iter: int
    tier: Tier
    preconditioner: Preconditioner
    is_calm: bool = False  # the step moves no row far; `minimise` only infers that from a swift gain


class _Progress(NamedTuple):
    """Since the preconditioner was measured."""

    first_value: float
    decrements: list[float]

    def iterations_left(self, goal: float) -> float:
        """At the recent rate of progress."""
        recent = self.decrements[-max(2, len(self.decrements) // 2 + 1) :]
        if recent[-1] >= recent[0] or goal <= 0:
            return math.inf
        return math.log(goal / recent[-1]) / math.log(recent[-1] / recent[0]) * (len(recent) - 1)


def _first_tier(tiers: list[Tier], n_alike: int) -> int:
    """The best cheap one. At a flat start, `n_alike` classes share one block, so the blocks cost far less."""
    cheap = [level for level, tier in enumerate(tiers) if tier.cost <= 4]
    return 1 if cheap == [0] and len(tiers) > 1 and tiers[1].cost <= 4 * n_alike**1.5 else cheap[-1]


def _next_tier(
    tiers: list[Tier], level: int, progress: _Progress, value: float, goal: float, struggled: bool
) -> int | None:
    """The tier to measure at the next point, or None to keep the present preconditioner."""
    tier, age = tiers[level], len(progress.decrements)
    if tier.is_exact and tier.cost < CHEAP:
        return level
    if age == 1 and not struggled:
        is_far = progress.decrements[-1] > 0.002 * max(1, 1.2 * tier.cost) ** 4 * value
        return level if tier.is_exact and tier.cost < 2.5 and is_far else None
    left = math.inf if struggled else progress.iterations_left(goal)
    is_stale = progress.first_value > tier.stale_after * value
    candidates = [level] if is_stale or tier.is_exact or age >= 50 else []
    if level + 1 < len(tiers) and (level == 0 or not is_stale):
        candidates.insert(0, level + 1)
    for candidate in candidates:
        cost = tiers[candidate].cost + (4 if candidate == 0 else 0)
        if left > (2.5 if tiers[candidate].is_exact else 7) + cost and age >= (cost if candidate == 0 else cost / 7):
            return candidate
    return None


def _discriminant_stretch(objective: Objective, point: Point, decrement: float) -> float:
    """From a flat start, Newton's step is least squares on the labels. Fisher's discriminant is 1 / (1 − R²) longer."""
    unexplained = 1 - decrement / objective.rows.total_weight()
    return 1 / min(1, max(unexplained, decrement / (1.9 * point.value)))  # the line search refuses more


def _line_search(
    objective: Objective, point: Point, step: Array, slope: float, tier: Tier | None, rounding: float
) -> tuple[Point, float]:
    """The first point along the step that lowers the objective enough, with the curvature that `tier` needs."""
    wanted = tier.request() if tier else (Curvature.NO_CURVATURE, False)
    # The objective is positive, so a step that promises more than all of it is too long.
    length = 1.0 if -slope < 2 * point.value else point.value / -slope
    for _ in range(MOST_BACKTRACKS):
        found = objective.evaluate(point.coef + (step if length == 1 else length * step), *wanted)
        rise = found.value - point.value
        if rise <= 1e-4 * length * slope + VALUE_NOISE * point.value + rounding:
            return found, length
        length *= min(0.5, max(0.02, -slope * length / (2 * (rise - slope * length))))
    return objective.evaluate(point.coef, *wanted), 0.0


def minimise(
    objective: Objective,
    start: Array,
    goal: Callable[[float], float],
    max_iter: int,
    seed: int,
    *,
    exact: bool = False,
    cautious: bool = True,
    verbose: bool = False,
) -> Outcome:
    """Iterate until the decrement is below goal(objective value).

    `exact` starts from the best tier. Unless `cautious`, a rough preconditioner's word is taken for it.
    """
    tiers = available_tiers(objective)
    is_flat = not start[objective.rows.intercept :].any()
    level = len(tiers) - 1 if exact else _first_tier(tiers, objective.n_outputs if is_flat else 1)
    point = objective.evaluate(start, *tiers[level].request())
    # A diagonal cannot see nearly equal dense columns. Where a Gram can, only the penalty's bound does without one.
    needs_bound = len(tiers) > 1 and not objective.rows.n_stored
    heavy = None if level or needs_bound else HeavyBlock.of(objective.rows, objective.penalty, point.curvature)
    renew, length, best, previous, n_stalled = True, 1.0, math.inf, 0.0, 0
    for n_iter in range(1, max_iter + 1):
        if renew:
            while (preconditioner := build(objective, tiers[level], point, seed + n_iter, heavy)) is None:
                del tiers[level]
                level, point = min(level, len(tiers) - 1), point._replace(curvature=None)
                if tiers[level].is_fused:
                    point = objective.evaluate(point.coef, *tiers[level].request())
            point = point._replace(curvature=None)
            directions, progress = Directions(preconditioner, point, objective.rows.n_jobs), _Progress(point.value, [])
        step = directions.next_step()
        estimate = max(0.0, -float(np.vdot(point.gradient, step)))
        progress.decrements.append(estimate)
        allowed = goal(point.value)
        # A Hessian that has just gained three digits is proven, and the step that is still to come gains more.
        is_proven = tiers[level].is_exact and estimate < PROVEN * previous
        decrement = estimate
        if cautious and not is_proven:
            decrement = _cautious(estimate, directions, allowed, renew, needs_bound)
        if verbose:
            print(f"iteration {n_iter}: objective {point.value:.12g}, decrement {estimate:.2e}")

        # Rounding sets a floor to the decrement, which may lie above a very tight goal.
        n_stalled = n_stalled + 1 if estimate >= best / 2 and decrement <= 1e-10 * point.value else 0
        best = min(best, estimate)
        # A Hessian that gave slow progress is too stale to judge by.
        is_swift = estimate < SWIFT * previous
        needs_fresh = decrement <= allowed and tiers[level].is_exact and not (renew or is_swift)
        if needs_fresh and tiers[level].cost > COSTLY and objective.penalty.covers(objective.rows.intercept):
            decrement, needs_fresh = SLOW_SAFETY * decrement, False
        converged = (decrement <= allowed and not needs_fresh) or n_stalled >= (3 if tiers[level].is_exact else 30)
        if converged or length == 0:
            return Outcome(point, step, decrement, converged, n_iter, tiers[level], directions.preconditioner, is_swift)
        previous = estimate

        estimate_to_reach, struggled = allowed * estimate / (decrement or 1), length < 0.3 and n_iter > 2
        chosen = _next_tier(tiers, level, progress, point.value, estimate_to_reach, struggled)
        slope = -estimate
        if is_flat and n_iter == 1 and objective.n_outputs == 1 and tiers[level].is_exact:
            stretch = _discriminant_stretch(objective, point, estimate)
            step, slope = stretch * step, stretch * slope
        renew, level = needs_fresh or chosen is not None, level if chosen is None else chosen
        rounding = heavy.rounding(point.coef) if heavy else 0.0
        point, length = _line_search(objective, point, step, slope, tiers[level] if renew else None, rounding)
        if _has_separated(objective, point):
            return Outcome(point, 0 * step, 2 * point.value, False, n_iter, tiers[level], directions.preconditioner)
        if not renew:
            directions.move_to(point)
    return Outcome(point, 0 * step, decrement, False, max_iter, tiers[level], directions.preconditioner)


def _has_separated(objective: Objective, point: Point) -> bool:
    """Whether every row is classed right and surely, with no penalty. Further steps would only scale the slopes up."""
    rows = objective.rows
    if objective.penalty.strength or point.value >= SEPARATED:
        return False
    return point.value < SEPARATED * rows.total_weight() / rows.n_rows and separates(rows, point.coef, 0)


def _cautious(estimate: float, directions: Directions, allowed: float, is_fresh: bool, needs_bound: bool) -> float:
    """The most that the true decrement is likely to be."""
    preconditioner = directions.preconditioner
    decrement = estimate * preconditioner.safety * (FRESH_SAFETY if is_fresh else STALE_SAFETY)
    if estimate <= allowed and (bound := _bound(preconditioner, directions.point)) is not None:
        return bound if needs_bound else min(decrement, bound)
    return decrement


def _bound(preconditioner: Preconditioner, point: Point) -> float | None:
    """On the decrement, by the penalty alone, which only a diagonal preconditioner keeps at hand."""
    inner = preconditioner.inner if isinstance(preconditioner, Balanced) else preconditioner
    return BOUND_SAFETY * float(inner.most_decrement(point.gradient).sum()) if isinstance(inner, Diagonal) else None


def is_bounded(outcome: Outcome, goal: Callable[[float], float]) -> bool:
    """Whether the penalty proves the goal met, whatever outliers or separation do to the rows' curvature."""
    bound = _bound(outcome.preconditioner, outcome.point)
    return bound is not None and bound <= goal(outcome.point.value)
