"""The end of a descent on squared error or log loss, by the solver that those losses have of their own.

Descent's own estimate of its gap can be too low by orders of magnitude, where classes are nearly separable or a
diagonal hides correlated columns. These solvers measure theirs.
"""

from linfast._descent.problem import Problem
from linfast._kernels import Loss
from linfast._objective import Objective
from linfast._rows import Rows
from linfast._solvers.least_squares import solve_least_squares
from linfast._solvers.logistic import Settings, solve_logistic
from linfast._typing import Array

SOLVABLE = (Loss.SQUARED, Loss.LOGISTIC, Loss.SOFTMAX)
TOL, MOST_ITERATIONS = 1e-3, 1000


def solved(problem: Problem, rows: Rows, weight: float, start: Array, seed: int) -> tuple[Array, float]:
    """The coefficients, which like `start` are for the shifted columns; and their gap."""
    penalty = problem.penalty(rows).scaled(weight)
    if problem.loss == Loss.SQUARED:
        coef, report, *_ = solve_least_squares(rows, penalty, "auto", TOL, None)
        return rows.shifted(coef), report.gap
    n_classes, settings = max(2, problem.n_outputs), Settings(TOL, MOST_ITERATIONS, seed, False, False)
    fit = solve_logistic(
        Objective(rows, n_classes, penalty), rows.class_totals(n_classes), rows.unshifted(start), settings
    )
    # Separated classes have no optimum, and what is left to gain on them is as good as nothing.
    return rows.shifted(fit.coef), 0.0 if fit.separating else fit.report.gap
