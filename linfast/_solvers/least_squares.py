"""Choose the least-squares method from the problem's shape."""

from typing import NamedTuple

from linfast._memory import fits_in_memory, require_memory
from linfast._moments import Moments
from linfast._penalty import Penalty
from linfast._rows import ArrayRows, Rows
from linfast._rows.occupied import OccupiedRows
from linfast._solvers.conjugate_gradient import solve_conjugate_gradient
from linfast._solvers.direct import solve_direct, solve_if_mild
from linfast._solvers.dual import solve_dual
from linfast._solvers.factor import Factor
from linfast._solvers.repeats import compacted, without_repeats
from linfast._solvers.report import Convergence
from linfast._solvers.roughness import looks_too_rough
from linfast._solvers.row_space import solve_in_row_space
from linfast._typing import Array

SINGLE_FROM = 400  # dense columns from which a rough Gram and three refining passes beat an exact Gram
MILD_FROM = 170  # columns from which a rough factor and its refinement beat an exact factor
COLUMNS_PER_TARGET = 30  # for both, since refining costs more for each target
NEGLIGIBLE_CYCLES = 5e7  # an exact method this cheap is always taken
LARGEST_FACTORISATION = 12_000
LARGEST_COPY = 2e8  # values
FINEST_TOL = 1e-8  # for iterations that stand in for an exact method


class Fit(NamedTuple):
    coef: Array
    report: Convergence
    rank: int | None = None  # of the centred columns, if the method found it
    moments: Moments | None = None
    factor: Factor | None = None


def solve_least_squares(rows: Rows, penalty: Penalty, solver: str, tol: float, max_iter: int | None) -> Fit:
    """`solver` is "auto", "direct" or "cg"."""
    if solver != "cg" and rows.known_moments is not None:
        return fit_directly(rows, rows.known_moments, penalty)
    if penalty.operator is None and (occupied := OccupiedRows.for_many_passes(rows)):
        fit = solve_least_squares(occupied, occupied.narrowed(penalty), solver, tol, max_iter)
        return Fit(occupied.widened(fit.coef), fit.report, fit.rank)
    if solver != "cg" and penalty.operator is None and (eliminating := rows.eliminating()).n_exclusive:
        head = rows.width - eliminating.n_exclusive
        if head * rows.width < LARGEST_FACTORISATION**2 / 4:
            return fit_directly(eliminating, Moments.of(eliminating), penalty)._replace(moments=None)
    n_features = rows.width - rows.intercept
    is_dual = (
        rows.n_rows < n_features
        and isinstance(rows, ArrayRows)
        and (not penalty.strength or penalty.covers(rows.intercept))
    )
    most_iterations = max_iter or max(1000, 2 * min(rows.n_rows, rows.width))
    budget = most_iterations if solver == "cg" else 0
    size = rows.n_rows if is_dual else rows.width
    is_too_large = size > LARGEST_FACTORISATION or not fits_in_memory(4 * 8 * size**2)
    if solver == "auto":
        exact = rows.n_rows * rows.gram_cycles(True) * size / rows.width + size**3 / 16 + 10 * size**2
        budget = most_iterations if is_too_large else _iterations_for(rows, exact, penalty)
    if budget:
        coef, report = solve_conjugate_gradient(rows, penalty, tol, min(budget, most_iterations))
        if report.converged or solver == "cg" or is_too_large:
            return Fit(coef, report)
    require_memory(4 * 8 * size**2, f"Factorising {size:,} {'rows' if is_dual else 'columns'}")
    if is_dual:
        assert isinstance(rows, ArrayRows)
        return solve_wide(rows, penalty) or Fit(*solve_conjugate_gradient(rows, penalty, tol, most_iterations))
    return fit_directly(rows, Moments.of(rows, prefers_single(rows) and not looks_too_rough(rows, penalty)), penalty)


def prefers_single(rows: Rows) -> bool:
    least = max(SINGLE_FROM, COLUMNS_PER_TARGET * len(rows.target_shift))
    return rows.n_dense - rows.intercept >= least and rows.n_rows >= rows.width and not rows.is_read_anew


def fit_directly(rows: Rows, moments: Moments, penalty: Penalty, metric: Array | None = None) -> Fit:
    is_large = rows.width >= max(MILD_FROM, COLUMNS_PER_TARGET * moments.gradient.shape[1])
    mild = solve_if_mild(rows, moments, penalty) if is_large and not moments.single else None
    coef, factor, n_refinements = mild or solve_direct(rows, moments, penalty, metric=metric)
    report = Convergence("cholesky" if factor.root is None else "qr", True, 1 + n_refinements, rows.passes, 0.0)
    return Fit(coef, report, factor.rank - rows.intercept, moments, factor)


def _iterations_for(rows: Rows, exact: float, penalty: Penalty) -> int:
    """How many iterations these cycles of an exact method would pay for, or 0 if that is too few to try iterating."""
    # Only an exact method finds the rank and the shortest solution for sure, so an unpenalised fit waits longer.
    if exact <= NEGLIGIBLE_CYCLES * (1 if penalty.strength else 20):
        return 0
    row = rows.pass_cycles(len(rows.target_shift)) + rows.read_cycles()
    iterations = exact / (rows.n_rows * row + 30 * rows.width + 1e5)
    return int(iterations) if iterations > (60 if rows.n_stored else 300) else 0


def solve_wide(rows: ArrayRows, penalty: Penalty, products: Array | None = None) -> Fit | None:
    """None if the rows are nearly dependent, and too many to copy. `products` are the compacted rows', if known."""
    rows = compacted(rows)
    # Without a penalty, a repeated row is sure to make the dual fail.
    distinct = None if penalty.strength else without_repeats(rows)
    if distinct is None and (coef := solve_dual(rows, penalty, products)) is not None:
        return Fit(coef, Convergence("dual", True, 1, rows.passes, 0.0), rows.n_rows - rows.intercept)
    if penalty.strength:
        distinct = without_repeats(rows)
    if distinct is not None:
        return solve_wide(distinct, penalty)
    if rows.sparse is not None and rows.n_rows * rows.width > LARGEST_COPY:
        return None
    # Short texts often depend on one another, and making them dense would take thousands of passes.
    budget = 0 if rows.sparse is None else _iterations_for(rows, 3 * rows.n_rows**2 * rows.width, penalty)
    if budget:
        coef, report = solve_conjugate_gradient(rows, penalty, FINEST_TOL, budget)
        if report.converged:
            return Fit(coef, report)
    coef, rank = solve_in_row_space(rows, penalty)
    return Fit(coef, Convergence("qr", True, 1, rows.passes, 0.0), rank)
