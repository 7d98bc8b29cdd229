"""Preconditioners, and learning rates that follow from the data."""

import math
from typing import NamedTuple

import numpy as np

from linfast._descent.problem import Problem
from linfast._descent.steps import Steps
from linfast._kernels import Loss
from linfast._kernels.cholesky import inverse_root
from linfast._memory import fits_in_memory
from linfast._rows import Chunk, Rows
from linfast._rows.base import ROWS_AT_ONCE
from linfast._rows.occupied import OccupiedRows
from linfast._solvers.factor import gram_times
from linfast._typing import Array

UNSEEN = 1e-290  # a curvature this small is that of a column of zeros
LARGEST_MATRIX, LARGEST_LATE_MATRIX = 1000, 3000  # columns, from the start and once all else has been slow
MOST_PASSES_WITHOUT = 300  # a late matrix must come well before max_iter
MATRIX_PER_ROW = 128  # the width whose full preconditioner a single row's step can afford
# The largest curvature of each classification loss; for hinge, what its step limit allows.
STEEPEST = {Loss.LOGISTIC: 0.25, Loss.SOFTMAX: 0.5, Loss.HINGE: 0.5}


def affords_matrix(problem: Problem, rows: Rows) -> bool:
    """Whether a batch is large enough for its step to have a full preconditioner."""
    size = rows.width**2 * problem.n_outputs
    least_batch = size / MATRIX_PER_ROW**2 / problem.n_outputs**0.5
    return size <= LARGEST_MATRIX**2 and (problem.batch_size or rows.n_rows) >= least_batch


def passes_for_matrix(problem: Problem, rows: Rows) -> float:
    """What full preconditioners would cost a fit, in passes; infinite if they are too large."""
    size = rows.width**2 * problem.n_outputs
    if size > LARGEST_LATE_MATRIX**2 or rows.is_read_anew or not fits_in_memory(8 * 8 * size):
        return math.inf
    cycles = problem.n_outputs * (rows.n_rows * rows.gram_cycles() + rows.width**3 / 8)
    return min(MOST_PASSES_WITHOUT, 2 * cycles / (rows.n_rows * rows.pass_cycles(problem.n_outputs)))


def largest_eigenvalue(rows: Rows, weight: float, scales: Array, n_iterations: int) -> float:
    """Of the mean Gram of the columns times the roots of `scales`, by the power method."""
    if occupied := OccupiedRows.of(rows, most_values_per_column=n_iterations):
        rows, scales = occupied, scales[occupied.places]
    roots = np.sqrt(scales)[:, None]
    vector, value = 1 + np.cos(np.arange(rows.width))[:, None], 0.0
    for _ in range(n_iterations):
        vector = roots * gram_times(rows, roots * vector / (np.linalg.norm(vector) or 1)) / weight
        value = float(np.linalg.norm(vector))
    return value


def _inverse(hessian: Array, penalty: Array, intercept: bool, doubt: float) -> Array:
    """Of hessian + penalty, kept finite along collinear columns and zero along those never seen."""
    diagonal = hessian.diagonal()
    is_unseen = diagonal + penalty <= UNSEEN
    spread = abs(diagonal - hessian[0] ** 2 / max(diagonal[0], UNSEEN)) if intercept else diagonal
    for floor in (1e-13, 1e-8, 1.0):
        basis, inflation = inverse_root(hessian, penalty + doubt * spread + floor * diagonal + is_unseen)
        if inflation < np.inf:
            break
    basis[is_unseen] = 0
    return basis @ basis.T


class Scaling(NamedTuple):
    """A preconditioner, and how the loss curves under it."""

    scales: Array
    matrix: Array | None
    top: float  # the largest curvature of the mean loss
    noise: float  # the mean of the largest curvature of one row's loss

    @classmethod
    def of(
        cls, problem: Problem, hessian: Array, rows: Rows, weight: float, doubt: float = 0.0, measures_top: bool = True
    ) -> Scaling:
        """From the mean loss's Hessian or its diagonal. `doubt` is the share to add to that diagonal.

        Steps on single rows are limited by their noise, so for them a bound on `top` will do.
        """
        diagonal = hessian if hessian.ndim == 1 else hessian.diagonal(0, 1, 2).mean(axis=0)
        penalty = problem.penalty(rows).diagonal
        scales = np.divide(1, diagonal + penalty, out=np.zeros(rows.width), where=diagonal + penalty > UNSEEN)
        mean_curvature = max(diagonal[0], 1e-12) if rows.intercept else STEEPEST.get(problem.loss, 2.0) / 2
        steepness = STEEPEST.get(problem.loss, mean_curvature) / mean_curvature
        coupling = 2 if problem.loss == Loss.SOFTMAX else 1  # between classes, it can double a curvature
        if hessian.ndim == 1:
            top = trace = float(scales @ diagonal)
            if measures_top:
                top = largest_eigenvalue(rows, weight, scales, 4) * (
                    1 if problem.loss == Loss.SQUARED else mean_curvature
                )
            return cls(scales, None, coupling * (1 + 1.2 * top), steepness * trace)
        matrices = np.array([_inverse(block, penalty, rows.intercept, doubt) for block in hessian])
        return cls(scales, matrices, coupling, steepness * float(np.vdot(matrices, hessian)) / len(hessian))

    def largest_rate(self, batch_size: int, n_rows: float) -> float:
        """Gradient noise limits a small batch's rate, and the mean curvature a large one's."""
        return batch_size / (batch_size * self.top + 2 * self.noise * (1 - batch_size / n_rows))

    def steps(self, rate: float) -> Steps:
        return Steps(rate, scales=self.scales, matrix=self.matrix)


def stable_rate(problem: Problem, rows: Rows, mean_weight: float) -> float:
    """A constant rate at which no textbook step on these rows can overshoot."""
    curvature = STEEPEST.get(problem.loss, 1.0)
    if (problem.batch_size or rows.n_rows) >= rows.n_rows:
        top = largest_eigenvalue(rows, mean_weight * rows.n_rows, np.ones(rows.width), 30)
        return 1 / (curvature * top + problem.alpha)

    def longest_row(chunk: Chunk) -> float:
        return float((chunk.as_rows().squared_lengths() * chunk.weights()).max())

    return 1 / (
        curvature * rows.reduce(longest_row, rows.pass_cycles(), max, ROWS_AT_ONCE) / mean_weight + problem.alpha
    )
