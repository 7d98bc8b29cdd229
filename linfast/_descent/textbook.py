"""Descent on the data as given, with the user's schedule."""

import math
from typing import NoReturn

import numpy as np

from linfast._descent.problem import DivergenceError, Problem
from linfast._descent.rates import stable_rate
from linfast._descent.steps import Stepper, Steps, Walk
from linfast._kernels import Loss
from linfast._rows import Rows
from linfast._typing import Array

SCHEDULES = ("constant", "invscaling", "optimal", "adaptive")
BLOWN_UP = 1e8  # times the starting objective


def schedule(name: str, eta0: float, power_t: float, problem: Problem) -> Steps:
    if name != "optimal":
        return Steps(eta0, power_t if name == "invscaling" else 0.0)
    # Bottou's start, as in scikit-learn: the first step is about as long as the expected coefficients.
    return Steps(1 / problem.alpha, 1.0, problem.alpha**-0.75 - 1)


def refuse_divergence(stepper: Stepper, rows: Rows, steps: Steps, loss_curve: list[float]) -> NoReturn:
    for block in rows.blocks():
        block.refuse_non_finite()
    first_rate = steps.rate / (1 + steps.delay) ** steps.power
    stable = min(stable_rate(stepper.problem, rows, stepper.mean_weight), first_rate / 2)
    error = DivergenceError(
        f"Gradient descent diverged at a learning rate of {first_rate:.3g}. On these data eta0={stable:.2g} is "
        'stable with learning_rate="constant". Without eta0, learning_rate="auto" needs no rate and no scaling.'
    )
    error.loss_curve = loss_curve
    raise error


class TextbookEpochs:
    gap, doubt = None, 0.0  # unknown
    scale = math.inf  # of the objective, where outliers inflate that

    def __init__(self, stepper: Stepper, rows: Rows, walk: Walk, steps: Steps, is_adaptive: bool) -> None:
        self.stepper, self.rows, self.walk = stepper, rows, walk
        self.steps = self.first_steps = steps
        self.is_adaptive, self.true_problem = is_adaptive, stepper.problem
        problem, self.weight = stepper.problem, stepper.mean_weight * rows.n_rows
        self.is_full_batch = problem.steps_in(rows.n_rows) == 1
        self.gradient: Array | None = None
        self.baseline = 0.0  # the objective at the start or, if that is worse, of the model that is all zeros
        self.values: list[float] = []

    def run(self, most_epochs: int) -> list[tuple[Array, float]]:
        """The models of at least one more epoch, and their objectives."""
        problem, models, start = self.stepper.problem, [], self.walk.coef
        starts = [] if self.values else [start.copy(), 0 * start] if start.any() else [start.copy()]
        shares_pass = self.is_full_batch and self.walk.n_steps + 1 < self.walk.average_from
        for _ in range(1 if shares_pass else min(most_epochs, problem.models_per_pass(self.rows))):
            self.stepper.epoch(self.rows, self.walk, self.steps, self.gradient)
            models.append(self.walk.model())
            self.gradient = None
            if not np.isfinite(models[-1]).all():
                break
        if shares_pass:
            point = problem.evaluate(self.rows, self.weight, models[0])
            values = [*(problem.values(self.rows, self.weight, starts) if starts else []), point.value]
            self.gradient = point.gradient
        else:
            values = problem.values(self.rows, self.weight, starts + models)
        self.baseline, values = max([self.baseline, *values[: len(starts)]]), values[len(starts) :]
        for value in values:
            self.values.append(value)
            has_jumped = value > BLOWN_UP * min(self.values)
            if not value < math.inf or (has_jumped and value > BLOWN_UP * self.baseline):
                self._refuse()
        return list(zip(models, values, strict=True))

    def is_outdone(self, has_stalled: bool) -> bool:
        """The user chose these steps, so no others take over."""
        return False

    def slow_down(self) -> bool:
        """After a stall: whether the schedule has a smaller rate to go on with."""
        if self.is_adaptive and self.steps.rate > 1e-6 * self.first_steps.rate:
            self.steps = self.steps._replace(rate=self.steps.rate / 5)
            return True
        return False

    def check(self, value: float, has_stalled: bool) -> None:
        """Refuse a final model that the steps made worse rather than better."""
        problem = self.stepper.problem
        if problem.loss == Loss.SQUARED:
            # On a quadratic, a full step raises the objective only if the rate is beyond the stable range.
            is_rising = self.is_full_batch and self.steps.power == 0 and self.walk.summed is None
            if is_rising and len(self.values) > 1 and self.values[-1] > self.values[-2] + 1e-9 * self.values[0]:
                self._refuse()
        elif self.steps.power == 1 and not has_stalled:
            return  # these gradients are bounded, and Bottou's schedule starts by overshooting on purpose
        if value > (2 if problem.loss == Loss.SQUARED else 10) * self.baseline:
            self._refuse()

    def _refuse(self) -> NoReturn:
        refuse_divergence(self.stepper, self.rows, self.first_steps, self.values)


def is_sound(walk: Walk, mean_squared_slope: float, largest_square: float) -> bool:
    """Whether a pass of partial_fit kept its residuals within reach of the targets' size, where that is known."""
    return mean_squared_slope <= (1e4 * largest_square or math.inf) and math.isfinite(np.vdot(walk.coef, walk.coef))
