"""Limited-memory BFGS steps on top of a preconditioner M, in Byrd, Nocedal and Schnabel's compact form.

Only the steps s and the preconditioned gradient changes M y are kept. Their products with one another follow
from their products with successive gradients, so an iteration applies M once and reads the history twice.
"""

import numpy as np
from scipy.linalg.lapack import dtrtrs

from linfast._kernels import kernels
from linfast._objective import Point
from linfast._solvers.preconditioners import Preconditioner
from linfast._threads import threads_for
from linfast._typing import Array

MEMORY = 10
IS_LOWER = np.tri(MEMORY, dtype=bool)


class Directions:
    def __init__(self, preconditioner: Preconditioner, point: Point, n_jobs: int | None) -> None:
        self.preconditioner, self.point = preconditioner, point
        self.threads = threads_for(MEMORY * point.coef.size, n_jobs)
        self.solved = preconditioner.solve(point.gradient)
        self.slots: list[int] = []  # of the history, oldest first

    def _start_history(self) -> None:
        self.history = np.empty((MEMORY, 2, self.solved.size))  # s, then M y
        self.on_gradient = np.zeros((MEMORY, 2))
        self.on_changes = np.zeros((MEMORY, 2, MEMORY))  # valid where the change is the later of the two

    def move_to(self, point: Point) -> None:
        if not self.slots:
            self._start_history()
        slot = self.slots.pop(0) if len(self.slots) == MEMORY else len(self.slots)
        self.slots.append(slot)
        solved, count = self.preconditioner.solve(point.gradient), len(self.slots)
        np.subtract(point.coef.ravel(), self.point.coef.ravel(), out=self.history[slot, 0])
        np.subtract(solved.ravel(), self.solved.ravel(), out=self.history[slot, 1])
        self.on_gradient[slot] = kernels.dot_lines(self.history[slot], self.point.gradient, self.threads)
        on_gradient = kernels.dot_lines(self.history[:count], point.gradient, self.threads).reshape(count, 2)
        self.on_changes[:count, :, slot] = on_gradient - self.on_gradient[:count]
        self.on_gradient[:count] = on_gradient
        if not self.on_changes[slot, :, slot].min() > 0:  # the objective is convex, so this is rounding
            self.slots = []
        self.point, self.solved = point, solved

    def next_step(self) -> Array:
        if not self.slots:
            return -self.solved
        slots, count = np.array(self.slots), len(self.slots)
        products, on_gradient = self.on_changes.take(slots, 0).take(slots, 2), self.on_gradient.take(slots, 0)
        steps_on_changes = products[:, 0]
        changes_on_changes = np.where(IS_LOWER[:count, :count], products[:, 1].T, products[:, 1])
        scale = 1.0 if self.preconditioner.is_scaled else products[-1, 0, -1] / products[-1, 1, -1]
        amounts = dtrtrs(steps_on_changes, on_gradient[:, 0])[0]
        pull = steps_on_changes.diagonal() * amounts + scale * (changes_on_changes @ amounts - on_gradient[:, 1])
        weights = np.empty((count, 2))
        weights[slots, 0], weights[slots, 1] = -dtrtrs(steps_on_changes, pull, trans=1)[0], scale * amounts
        step = np.multiply(self.solved, -scale, order="C")
        kernels.add_lines(step, weights, self.history[:count], self.threads)
        if weights.ravel() @ self.on_gradient[:count].ravel() < scale * np.vdot(self.point.gradient, self.solved):
            return step
        self.slots = []  # rounding has turned the step uphill
        return -self.solved
