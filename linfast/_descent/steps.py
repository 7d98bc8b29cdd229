"""Taking steps through rows: in the kernel, or with the threaded pass when batches are large."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from linfast._descent.problem import Problem
from linfast._kernels import kernels
from linfast._rows import ArrayRows, Rows
from linfast._rows.array import CYCLES_PER_CALL
from linfast._threads import threads_for
from linfast._typing import Array

THREADED_BATCH_CYCLES = 5e5
CYCLES_PER_SLICE = 10_000  # of a batch; less does not repay handing it to another thread
PATH_POINTS, PATH_VALUES = 10_000, 4_000_000


class Steps(NamedTuple):
    """Step number t, from 1, has the rate `rate / (t + delay)**power` and the preconditioner below."""

    rate: float
    power: float = 0.0
    delay: float = 0.0
    scales: Array | None = None
    matrix: Array | None = None  # (1 or outputs, width, width)
    drift: Array | None = None  # added to every preconditioned gradient
    dual: tuple[Array, float] | None = None  # for dual ascent: the rows' slopes so far, and the intercept's column

    def precondition(self, gradient: Array) -> Array:
        if self.matrix is not None:
            return (self.matrix @ gradient.T[:, :, None])[:, :, 0].T
        return gradient if self.scales is None else self.scales[:, None] * gradient


@dataclass
class Path:
    """The iterates. When they outgrow their room, every other one is dropped, now and from then on."""

    first: int  # step
    stride: int
    points: list[Array]
    last: tuple[int, Array]

    @classmethod
    def starting(cls, coef: Array, step: int) -> Path:
        return cls(step, 1, [coef], (step, coef))

    def steps_until_due(self, step: int) -> int:
        return self.stride - (step - self.first) % self.stride

    def offer(self, coef: Array, step: int) -> None:
        self.last = step, coef
        if (step - self.first) % self.stride == 0:
            self.points.append(coef)
            if len(self.points) > max(4, min(PATH_POINTS, PATH_VALUES // coef.size)):
                self.points, self.stride = self.points[::2], 2 * self.stride

    def arrays(self) -> tuple[Array, Array]:
        """The step numbers, and the iterates as (points, width, outputs)."""
        points = {self.first + self.stride * i: point for i, point in enumerate(self.points)} | dict([self.last])
        return np.array(list(points)), np.array(list(points.values()))


@dataclass
class Walk:
    """The iterate, for shifted columns, and the sum of the iterates from step `average_from` on."""

    coef: Array
    n_steps: int = 0
    average_from: float = math.inf
    summed: Array | None = None
    n_summed: int = 0

    def widened(self, widen: Callable[[Array], Array]) -> Walk:
        summed = None if self.summed is None else widen(self.summed)
        return Walk(widen(self.coef), self.n_steps, self.average_from, summed, self.n_summed)

    def copy(self) -> Walk:
        return self.widened(np.ndarray.copy)

    def model(self) -> Array:
        return self.coef.copy() if self.summed is None else self.summed / self.n_summed

    def moved_to(self, coef: Array) -> Walk:
        return Walk(coef, self.n_steps, self.average_from)

    def count(self, n_steps: int) -> None:
        self.n_steps += n_steps
        self.n_summed += n_steps * (self.summed is not None)

    def step(
        self, problem: Problem, steps: Steps, span: tuple[kernels.Block, int, int, int], size: int, mean_weight: float
    ) -> float:
        """Through a `Chunk.span` in batches of `size`. Returns the sum of the squared slopes."""
        self.start_summing_if_due()
        loss, _, epsilon, alpha, _ = problem
        rate, power, delay, scales, matrix, drift, dual = steps
        squared_slopes = kernels.descend(
            *span, size, self.coef, self.summed, loss, epsilon, alpha, 1 / mean_weight,
            rate, power, self.n_steps + 1 + delay, scales, matrix, drift, dual,
        )  # fmt: skip
        self.count(-((span[1] - span[2]) // size))
        return squared_slopes

    def start_summing_if_due(self) -> None:
        if self.summed is None and self.n_steps + 1 >= self.average_from:
            self.summed = np.zeros_like(self.coef)


def _shuffleable(rows: ArrayRows) -> ArrayRows:
    """Shuffled rows that are stored by column would each cost a cache miss for every column."""
    return rows.by_rows().replace(picks=np.zeros(rows.n_rows, np.intp))


class Stepper:
    def __init__(self, problem: Problem, mean_weight: float, seed: int | None, path: Path | None = None) -> None:
        """Without a `seed` the rows are taken in order."""
        self.problem, self.mean_weight, self.seed, self.path = problem, mean_weight, seed, path
        self._source: tuple[ArrayRows, bool] | None = None

    def epoch(self, rows: Rows, walk: Walk, steps: Steps, gradient: Array | None = None) -> float:
        """Visit every row once. `gradient` is the objective's at the iterate, if it is known.

        Returns the sum of the squared slopes that the kernel met.
        """
        if (self.problem.batch_size or rows.n_rows) >= rows.n_rows and (
            gradient is not None or rows.n_blocks > 1 or self._is_large(rows)
        ):
            self._step_on(rows, walk, steps, gradient)
            return 0.0
        anchor, squared_slopes = walk.coef.copy() if rows.n_blocks > 1 else walk.coef, 0.0
        for block in rows.blocks():
            if steps.scales is not None and gradient is not None and rows.n_blocks > 1:
                # Files may be sorted, even by label. This makes each block pull as all rows do at the epoch's start.
                own = self.problem.evaluate(block, block.n_rows * self.mean_weight, anchor).gradient
                steps = steps._replace(drift=np.ascontiguousarray(steps.precondition(gradient - own)))
            squared_slopes += self._through(self.in_order(block, walk.n_steps), walk, steps)
        return squared_slopes

    def _is_large(self, rows: Rows) -> bool:
        size = min(self.problem.batch_size or rows.n_rows, rows.n_rows)
        return size * rows.pass_cycles(self.problem.n_outputs) > THREADED_BATCH_CYCLES + 30 * rows.width

    def in_order(self, block: ArrayRows, n_steps: int) -> ArrayRows:
        """The rows as the kernel reads them, shuffled anew if that could matter."""
        is_shuffled = self.seed is not None and block.n_rows > (self.problem.batch_size or block.n_rows)
        if (block, is_shuffled) != self._source:
            self._source, self._ready = (block, is_shuffled), _shuffleable(block) if is_shuffled else block.as_floats()
        if self.seed is not None and is_shuffled:
            seed = (self.seed * 0x2545F4914F6CDD1D + n_steps * 0x5851F42D4C957F2D) % 2**64
            kernels.shuffle_rows(block.block, self._ready.block, seed, threads_for(3 * block.n_rows, block.n_jobs))
        return self._ready

    def _through(self, rows: ArrayRows, walk: Walk, steps: Steps) -> float:
        problem, size = self.problem, self.problem.batch_size or rows.n_rows
        if rows.n_rows > 1 and self._is_large(rows):
            for start in range(0, rows.n_rows, size):
                self._step_on(rows.subset(np.arange(start, min(start + size, rows.n_rows))), walk, steps)
            return 0.0
        start, squared_slopes, cycles = 0, 0.0, rows.pass_cycles(problem.n_outputs)
        threads = min(threads_for(rows.n_rows * cycles, rows.n_jobs), 1 + int(size * cycles // CYCLES_PER_SLICE))
        while start < rows.n_rows:
            n_steps = 1 if rows.n_rows <= size else self._steps_at_once(rows, walk, steps, size)
            stop = min(start + n_steps * size, rows.n_rows)
            squared_slopes += walk.step(problem, steps, (rows.block, start, stop, threads), size, self.mean_weight)
            self.offer(rows, walk)
            start = stop
        return squared_slopes

    def _steps_at_once(self, rows: Rows, walk: Walk, steps: Steps, size: int) -> int:
        cycles = size * (200 + 2 * rows.pass_cycles(self.problem.n_outputs))
        limits = [1 + CYCLES_PER_CALL / (cycles + (0 if steps.matrix is None else steps.matrix.size / 4))]
        if walk.n_steps + 1 < walk.average_from:
            limits.append(walk.average_from - 1 - walk.n_steps)
        if self.path is not None:
            limits.append(self.path.steps_until_due(walk.n_steps))
        return int(min(limits))

    def _step_on(self, batch: Rows, walk: Walk, steps: Steps, gradient: Array | None = None) -> None:
        if gradient is None:
            gradient = self.problem.evaluate(batch, batch.n_rows * self.mean_weight, walk.coef).gradient
        walk.start_summing_if_due()
        drift = 0 if steps.drift is None else steps.drift
        with np.errstate(over="ignore", invalid="ignore"):  # the end of the epoch reports a divergence
            walk.coef -= (
                steps.rate / (walk.n_steps + 1 + steps.delay) ** steps.power * (steps.precondition(gradient) + drift)
            )
            if walk.summed is not None:
                walk.summed += walk.coef
        walk.count(1)
        self.offer(batch, walk)

    def offer(self, rows: Rows, walk: Walk) -> None:
        if self.path is not None:
            self.path.offer(rows.unshifted(walk.coef), walk.n_steps)
