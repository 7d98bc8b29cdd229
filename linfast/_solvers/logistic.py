"""Fit logistic and softmax regression: a start from a sample, the minimisation, and what to check after it."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from linfast._memory import require_memory
from linfast._objective import Objective, balanced
from linfast._penalty import Penalty
from linfast._rows import ArrayRows, Rows
from linfast._rows.occupied import OccupiedRows
from linfast._solvers.coarse_newton import approach_coarsely
from linfast._solvers.direct import ALWAYS_REFINED
from linfast._solvers.outliers import past_outliers
from linfast._solvers.preconditioners import Balanced, ClassBlocks, SoftmaxHessian, block_factor
from linfast._solvers.quasi_newton import CHEAP, Outcome, is_bounded, minimise
from linfast._solvers.report import Convergence
from linfast._solvers.runaways import runaway_directions
from linfast._solvers.separation import columns_in, is_still_moving, moves_far, separates
from linfast._solvers.shortest import least_norm
from linfast._solvers.ties import Ties
from linfast._threads import quiet_blas
from linfast._typing import Array

VECTORS = 32  # copies of the coefficients that the solver holds at once
MOST_ROUNDS, MOST_UNMASKINGS = 4, 20  # of going on after a fit seems to have converged
MOST_CYCLES_TO_CHECK = 2e6  # for a pass that checks what a swift gain already suggests
SAMPLE_SHARE = 1 / 24
SAMPLE_ROWS_PER_COLUMN = 100
LEAST_CYCLES_TO_SAMPLE = 1e6
LEAST_SHARE = 1e-16  # of a class


class Fit(NamedTuple):
    coef: Array  # for the unshifted columns
    report: Convergence
    separating: list[str]


class Settings(NamedTuple):
    tol: float
    max_iter: int
    seed: int
    exact: bool  # use the exact Hessian from the start
    verbose: bool


def goal_for(objective: Objective, totals: Array, tol: float) -> Callable[[float], float]:
    """The decrement to reach, by the objective's value. At 1e-4: 1% of a standard error, and 1e-6 of the value."""
    rows = objective.rows
    unit = min(1.0, totals.sum() / rows.n_rows)  # small weights must not make the standard errors look wide
    # Without a penalty, an objective this small proves separation, and relative accuracy has no meaning.
    least_value = 0 if objective.penalty.strength else 0.1 * unit
    if rows.n_rows * rows.width < ALWAYS_REFINED:
        tol /= 1e4
    return lambda value: (100 * tol) ** 2 * min(unit, max(value, least_value) / 50)


def solve_logistic(objective: Objective, totals: Array, start: Array | None, settings: Settings) -> Fit:
    """`totals` is each class's weight, and `start` is for the unshifted columns."""
    rows, penalty, (tol, max_iter, seed, exact, verbose) = objective.rows, objective.penalty, settings
    if rows.intercept and not totals.all():
        return _without_absent_classes(objective, totals, start, settings)
    if penalty.operator is None and (occupied := OccupiedRows.for_many_passes(rows)):
        narrow = Objective(occupied, objective.n_classes, occupied.narrowed(penalty))
        fit = solve_logistic(narrow, totals, None if start is None else start[occupied.places], settings)
        return fit._replace(coef=occupied.widened(fit.coef))
    if penalty.operator is None and rows.schema is not None:
        objective = Objective(rows.eliminating(), objective.n_classes, penalty)
    require_memory(8 * VECTORS * rows.width * objective.n_outputs, f"Fitting {objective.n_classes:,} classes")
    coef = _start(objective, totals, seed) if start is None else balanced(rows.shifted(start))
    goal = goal_for(objective, totals, tol)
    coef, n_coarse = (coef, 0) if exact else approach_coarsely(objective, coef, goal, max_iter // 2)
    if verbose and n_coarse:
        print(f"{n_coarse} iterations on a coarse copy of the rows")
    outcome = minimise(objective, coef, goal, max_iter - n_coarse, seed, exact=exact, verbose=verbose)
    separating: list[str] = []
    if not is_bounded(outcome, goal):
        outcome = _unmasked(objective, outcome, goal, settings)
        outcome, separating = _look_further(objective, outcome, goal, settings)
        # The curvature does not see rows that are surely fitted, which a step might throw to the wrong side.
        is_risky = outcome.converged and not outcome.is_calm
        if is_risky and objective.evaluate(outcome.point.coef + outcome.step).value > outcome.point.value:
            outcome = outcome._replace(step=0 * outcome.step)
    coef = outcome.point.coef + outcome.step * outcome.converged
    if (factor := _first_factor(outcome)) and (ties := Ties.of(objective.rows, penalty, factor)):
        coef = least_norm(rows, ties.shared(coef), ties.free)
    elif not penalty.covers(rows.intercept):
        coef = least_norm(rows, coef, _null_directions(objective, outcome))
    solver = "newton" if outcome.tier.is_exact else "lbfgs"
    gap = outcome.decrement / 2 / max(outcome.point.value, 1e-300)
    report = Convergence(solver, outcome.converged and not separating, n_coarse + outcome.n_iter, rows.passes, gap)
    return Fit(balanced(rows.unshifted(coef)), report, separating)


def _without_absent_classes(objective: Objective, totals: Array, start: Array | None, settings: Settings) -> Fit:
    """A class with no weight has its optimum at an intercept of minus infinity, which steps would chase."""
    rows, present = objective.rows, np.flatnonzero(totals)
    codes = (np.cumsum(totals > 0, dtype=np.int32) - 1).clip(0)
    # Two classes have one margin, which softmax shares between them at half the penalty.
    shares = np.array([[-0.5, 0.5]]) if len(present) == 2 else np.eye(len(present))
    size = shares[0] @ shares[0]
    fewer = Objective(rows.with_class_targets(codes, rows.target_shift), len(present), objective.penalty.scaled(size))
    start = None if start is None else start[:, present] @ shares.T / size
    fit = solve_logistic(fewer, totals[present], start, settings)
    coef = np.zeros((rows.width, len(totals)))
    coef[0], coef[:, present] = math.log(LEAST_SHARE), fit.coef @ shares
    coef[0] -= coef[0].mean()
    return fit._replace(coef=coef)


def _start(objective: Objective, totals: Array, seed: int) -> Array:
    """The classes' log odds, improved on a sample if the rows are many."""
    rows = objective.rows
    coef = np.zeros((rows.width, objective.n_outputs))
    if rows.intercept and objective.n_outputs == 1:
        coef[0] = math.log(totals[1]) - math.log(totals[0])
    elif rows.intercept:
        coef[:1] = balanced(np.log(np.maximum(totals / totals.sum(), LEAST_SHARE))[None])
    count = int(max(SAMPLE_ROWS_PER_COLUMN * rows.width, SAMPLE_SHARE * rows.n_rows))
    is_worthwhile = count <= rows.n_rows / 4 and rows.n_rows * rows.pass_cycles() >= LEAST_CYCLES_TO_SAMPLE
    if not (is_worthwhile or rows.is_read_anew):
        return coef
    # The sample's optimum is itself a decrement of about coef.size from the truth. Stopping well before
    # its last digits also keeps a rare flag that separates the sample from running away.
    noise, penalty = coef.size * totals.sum() / rows.n_rows, objective.penalty.scaled(1 / rows.n_rows)
    improved = rows.on_sample(count, seed, partial(_fit_sample, objective.n_classes, penalty, coef, noise, seed))
    return coef if improved is None else improved


def _fit_sample(n_classes: int, row_penalty: Penalty, coef: Array, noise: float, seed: int, sample: ArrayRows) -> Array:
    if sample.replace(weights=None).class_totals(n_classes).min() < 2 * sample.n_dense + 2 * sample.n_stored:
        return coef
    objective = Objective(sample, n_classes, row_penalty.scaled(sample.n_rows))
    with quiet_blas(coef.size):
        outcome = minimise(objective, coef, lambda value: noise, 20, seed, cautious=False)
    return outcome.point.coef + outcome.step * outcome.converged


def _unmasked(objective: Objective, outcome: Outcome, goal: Callable[[float], float], settings: Settings) -> Outcome:
    """Go on while outliers mask some column; see outliers.py. Also finds whether the last step is calm."""
    rows = objective.rows
    is_small = rows.n_rows * rows.pass_cycles(objective.n_outputs) < MOST_CYCLES_TO_CHECK and not rows.is_read_anew
    for rounds_left in reversed(range(MOST_UNMASKINGS)):
        if not outcome.converged:
            break
        if is_checked := is_small or not outcome.is_calm:
            outcome = _with_calm_checked(rows, outcome)
        is_plain_newton = outcome.tier.is_exact and outcome.tier.cost < CHEAP
        if (is_checked and outcome.is_calm and is_plain_newton) or not rounds_left:
            break
        if (start := past_outliers(objective, outcome.point, 100 * goal(outcome.point.value), settings.seed)) is None:
            break
        further = minimise(objective, start, goal, settings.max_iter, settings.seed, exact=settings.exact)
        outcome = further._replace(n_iter=outcome.n_iter + further.n_iter, is_calm=False)
    return outcome


def _with_calm_checked(rows: Rows, outcome: Outcome) -> Outcome:
    return outcome._replace(is_calm=outcome.converged and not moves_far(rows, outcome.step).any())


def _look_further(
    objective: Objective, outcome: Outcome, goal: Callable[[float], float], settings: Settings
) -> tuple[Outcome, list[str]]:
    """Go on while some rows keep moving; see separation.py. Returns the outcome, and any separating columns."""
    rows, penalty, latest = objective.rows, objective.penalty, outcome

    def separates_freely(direction: Array, slack: float) -> bool:
        if penalty.covers(rows.intercept) or not np.vdot(direction, penalty.times(direction)) < 1e-6:
            return False
        # However weak a penalty is, the columns under it cannot run away.
        unpenalised = direction * (penalty.diagonal == 0)[:, None] if penalty.operator is None else direction
        return separates(rows, unpenalised, slack)

    def runaway_at(coef: Array) -> Array | None:
        candidates = () if penalty.covers(rows.intercept) else runaway_directions(objective, coef)
        return next((direction for direction in candidates if separates_freely(direction, 1e-4)), None)

    if not outcome.is_calm and separates_freely(outcome.point.coef, 0):
        return outcome, columns_in(rows, outcome.point.coef)
    if (runaway := runaway_at(outcome.point.coef)) is not None:
        return outcome, columns_in(rows, runaway)
    suspect, n_iter = None, outcome.n_iter
    exact = outcome.tier.is_exact or not penalty.covers(rows.intercept)  # only Newton's steps show a separation cleanly
    for _ in range(MOST_ROUNDS):
        if not latest.converged:
            break
        if latest.is_calm or not is_still_moving(objective, latest.point.coef, latest.step):
            # Separated rows never come to rest, unless their direction is lost in rounding.
            suspect = None if _rank(latest) == _rank(outcome) != 0 else suspect
            break
        if suspect is None and separates_freely(latest.step, 1e-3):
            suspect = latest.step
        tighter = partial(min, latest.decrement / 1e4)
        latest = minimise(
            objective, latest.point.coef, tighter, min(100, settings.max_iter), settings.seed, exact=exact
        )
        latest, n_iter = _with_calm_checked(rows, latest), n_iter + latest.n_iter
        if latest.point.value < outcome.point.value - max(10 * goal(outcome.point.value), 1e-7 * outcome.point.value):
            outcome, suspect = latest._replace(converged=latest.decrement <= goal(latest.point.value)), None
    if suspect is None and latest is not outcome:  # it has gone on since the last look
        suspect = runaway_at(latest.point.coef)
    outcome = latest if suspect is None and latest.converged else outcome
    return outcome._replace(n_iter=n_iter), [] if suspect is None else columns_in(rows, suspect)


def _first_factor(outcome: Outcome) -> Any:
    """Of the last Hessian, or of its first class's block. None if only its diagonal was measured."""
    preconditioner = outcome.preconditioner
    preconditioner = preconditioner.inner if isinstance(preconditioner, Balanced) else preconditioner
    if isinstance(preconditioner, ClassBlocks):
        return preconditioner.factors[0]
    return preconditioner.factor if isinstance(preconditioner, SoftmaxHessian) else None


def _rank(outcome: Outcome) -> int:
    """Of the last Hessian, or 0 if that was not exact."""
    return getattr(_first_factor(outcome), "rank", 0) if outcome.tier.is_exact else 0


def _null_directions(objective: Objective, outcome: Outcome) -> Array | None:
    """Combinations of columns that neither the rows nor the penalty see."""
    null = getattr(_first_factor(outcome), "null", None)
    if null is not None and isinstance(outcome.preconditioner, SoftmaxHessian):
        return block_factor(objective, 0 * outcome.point.coef, 0, None, outcome.tier.single).null
    return null
