"""What the two descent estimators share: their parameters' meaning, a fit, and a step of partial_fit."""

import copy
import math
import warnings
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from linfast import _parameters as parameters
from linfast._base import LinearModel, split_coef
from linfast._descent.auto import AutoEpochs
from linfast._descent.problem import Problem
from linfast._descent.steps import Path, Stepper, Steps, Walk
from linfast._descent.stream import Stream
from linfast._descent.textbook import SCHEDULES, TextbookEpochs, is_sound, refuse_divergence, schedule
from linfast._descent.training import Validation, train
from linfast._frames.schema import Schema
from linfast._kernels import Loss, kernels
from linfast._memory import require_memory
from linfast._rows import ArrayRows, Rows
from linfast._threads import quiet_blas
from linfast._training import NEW, SAME
from linfast._typing import Array
from linfast._validation import FLOATS, as_reals

DEFAULT_ETA0 = 0.01


class Progress(NamedTuple):
    """Where descent stands, which is all that partial_fit needs to go on."""

    state: Walk | Stream
    n_steps: int
    n_rows: int
    weight: float
    target_squares: float
    seed: int
    path: Path | None


class Routine(NamedTuple):
    """What the last partial_fit checked and derived, for the next one to reuse."""

    parameters: tuple
    shape: tuple[int, int]  # of one row
    problem: Problem
    steps: Steps


_parameters_of = itemgetter(
    *("loss", "penalty", "alpha", "l1_ratio", "fit_intercept", "learning_rate", "eta0", "power_t"),
    *("early_stopping", "average", "batch_size", "store_path"),
)


class DescentModel(LinearModel):
    _losses: dict[str, Loss]
    _why_not_distributed = "it visits the rows in turn. Use Ridge or LogisticRegression, or linfast.Batches."
    _progress: Progress
    _routine: Routine | None
    loss: str
    penalty: str | None
    alpha: float
    l1_ratio: float | None
    fit_intercept: bool
    max_iter: int
    tol: float | None
    shuffle: bool
    verbose: int
    random_state: Any
    learning_rate: str
    eta0: float | None
    power_t: float
    early_stopping: bool
    validation_fraction: float
    n_iter_no_change: int
    warm_start: bool
    average: bool | int
    batch_size: int | None
    store_path: bool

    def _check_parameters(self) -> None:
        super()._check_parameters()
        parameters.check_choice("loss", self.loss, self._losses)
        parameters.refuse_l1(self.penalty, self.l1_ratio)
        parameters.check_choice("learning_rate", self.learning_rate, ("auto", *SCHEDULES))
        parameters.check_number("alpha", self.alpha, positive=self.learning_rate == "optimal")
        parameters.check_number("power_t", self.power_t)
        parameters.check_number("epsilon", vars(self).get("epsilon", 1.0), positive=True)
        if self.tol is not None:
            parameters.check_number("tol", self.tol)
        if self.eta0 is not None:
            parameters.check_number("eta0", self.eta0, positive=True)
            if self.learning_rate == "optimal":
                raise ValueError('learning_rate="optimal" takes its rate from alpha, so eta0 must be left out.')
        for name in ("shuffle", "early_stopping", "warm_start", "store_path"):
            parameters.check_flag(name, getattr(self, name))
        for name, least in (("max_iter", 1), ("n_iter_no_change", 1), ("average", 0)):
            parameters.check_count(name, getattr(self, name), least)
        parameters.check_count("batch_size", self.batch_size, optional=True)
        parameters.check_share("validation_fraction", self.validation_fraction)
        parameters.check_seed(self.random_state)

    @property
    def _is_penalised(self) -> bool:
        return bool(self.penalty and self.alpha)

    @property
    def _relation(self) -> str:
        """Of a batch for partial_fit."""
        return SAME if self.__sklearn_is_fitted__() else NEW

    @property
    def _is_auto(self) -> bool:
        return self.learning_rate == "auto" and self.eta0 is None

    def _problem(self, n_outputs: int) -> Problem:
        loss = Loss.SOFTMAX if n_outputs > 1 and self.loss == "log_loss" else self._losses[self.loss]
        size = self.batch_size and int(self.batch_size)
        return Problem(loss, n_outputs, vars(self).get("epsilon", 0.0), self.alpha if self.penalty else 0.0, size)

    def _steps(self, problem: Problem) -> Steps:
        name = "invscaling" if self.learning_rate == "auto" else self.learning_rate
        return schedule(name, self.eta0 or DEFAULT_ETA0, self.power_t, problem._replace(alpha=self.alpha))

    def _new_walk(self, coef: Array) -> Walk:
        return Walk(coef, average_from=int(self.average) or math.inf)

    def _new_seed(self) -> int:
        return parameters.seed_from(check_random_state(None) if self.random_state is None else self.random_state)

    def _start(self, rows: Rows, n_outputs: int, coef_init: Any, intercept_init: Any) -> Array | None:
        """The starting coefficients, for the unshifted columns, if there are any."""
        start = np.zeros((rows.width + 1 - rows.intercept, n_outputs))
        is_warm = (
            self.warm_start
            and self._schema == rows.schema
            and self.__sklearn_is_fitted__()
            and self._stacked_coef().shape == start.shape
        )
        start = self._stacked_coef() if is_warm else start
        for name, given, place in [("coef_init", coef_init, start[1:].T), ("intercept_init", intercept_init, start[0])]:
            if given is not None:
                values = as_reals(given, name)
                if values.squeeze().shape != place.squeeze().shape or not np.isfinite(values).all():
                    raise ValueError(f"{name} must be finite and have the shape {place.shape}, not {values.shape}.")
                place[...] = values.reshape(place.shape)
        if start[0].any() and not rows.intercept and intercept_init is not None:
            raise ValueError("intercept_init needs fit_intercept=True.")
        return start[1 - rows.intercept :] if is_warm or coef_init is not None or intercept_init is not None else None

    def _fit(self, rows: Rows, n_outputs: int, start: Array | None, **fitted: Any) -> None:
        require_memory(8 * 12 * rows.width * n_outputs, f"Descent on {rows.width * n_outputs:,} coefficients")
        problem, seed, validation = self._problem(n_outputs), self._new_seed(), None
        if self.early_stopping:
            rows, held_out = rows.split(self.validation_fraction, seed, by_target="classes_" in fitted)
            validation = Validation(held_out, held_out.total_weight())
        weight = rows.total_weight()
        stepper = Stepper(problem, weight / rows.n_rows, seed if self.shuffle else None)
        with quiet_blas(rows.width * n_outputs):
            epochs: AutoEpochs | TextbookEpochs
            if self._is_auto:
                epochs = AutoEpochs(stepper, rows, start)
            else:
                walk = self._new_walk(np.zeros((rows.width, n_outputs)) if start is None else start.copy())
                rows, is_adaptive = rows.with_shift(None), self.learning_rate == "adaptive"
                epochs = TextbookEpochs(stepper, rows, walk, self._steps(problem), is_adaptive)
            if self.store_path:
                stepper.path = Path.starting(epochs.rows.unshifted(epochs.walk.coef), 0)
            trained = train(epochs, self.max_iter, self.tol, self.n_iter_no_change, validation, bool(self.verbose))
        if self.tol is not None and not trained.converged:
            message = f"Gradient descent was still improving after max_iter={self.max_iter} epochs. Raise max_iter."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)

        state: Walk | Stream = epochs.walk if validation is None else self._new_walk(trained.coef)
        if isinstance(epochs, AutoEpochs):
            coef = epochs.rows.shifted(trained.coef)
            state = Stream(epochs.rows.shift, coef, coef, epochs.summed_curvature())
        progress = Progress(state, epochs.walk.n_steps, rows.n_rows, weight, 0.0, seed, stepper.path)
        if validation is not None:
            fitted["validation_loss_curve_"] = trained.validation_curve
        fitted |= {"loss_curve_": trained.loss_curve, "n_iter_": len(trained.loss_curve)}
        self._record_descent(trained.coef, rows.schema, progress, fitted)

    def _continue(self, rows: ArrayRows, n_outputs: int, **fitted: Any) -> None:
        """One pass over the rows, from where the last call ended."""
        if self.early_stopping:
            raise ValueError("partial_fit makes one pass, so early_stopping must be False.")
        batch_weight = rows.total_weight()
        if not batch_weight:
            return rows.refuse_non_finite()
        problem, last = self._problem(n_outputs), self._resumed(rows, n_outputs)
        state, n_rows, weight = last.state, last.n_rows + rows.n_rows, last.weight + batch_weight
        path = copy.copy(last.path) if self.store_path else None
        if path is not None:
            path.points = list(path.points)
        stepper = Stepper(problem, weight / n_rows, last.seed if self.shuffle else None, path)
        target_squares = last.target_squares
        with quiet_blas(rows.width * n_outputs * (rows.n_rows > 1)):
            if isinstance(state, Stream):
                rows = rows.with_shift(state.shift)
                state, n_steps = state.advanced(stepper, rows, last.n_rows, last.n_steps)
                coef = rows.with_shift(state.shift).unshifted(state.model)
            else:
                if problem.loss == Loss.SQUARED:
                    targets = as_reals(rows.targets, "y").astype(np.float64, copy=False)
                    target_squares += float(targets @ targets)
                rows, state, steps = rows.with_shift(None), state.copy(), self._steps(problem)
                if not is_sound(state, stepper.epoch(rows, state, steps) / rows.n_rows, target_squares / n_rows):
                    refuse_divergence(stepper, rows, steps, [])
                coef, n_steps = state.model(), state.n_steps
        progress = Progress(state, n_steps, n_rows, weight, target_squares, last.seed, path)
        self._record_descent(coef, rows.schema, progress, fitted | {"n_iter_": 1})
        if path is None and rows.schema is None:
            shape = (1, rows.width - rows.intercept)
            self._routine = Routine(_parameters_of(vars(self)), shape, problem, self._steps(problem))

    def _continue_row(self, X: Any, target: float) -> bool:
        """`_continue` for one plain row under unchanged parameters. False leaves the call, and any error, to that."""
        attributes = self.__dict__
        offsets: Any = 0.0
        routine = attributes.get("_routine")
        if routine is None or type(X) is not np.ndarray or X.shape != routine.shape:
            return False
        if X.dtype not in FLOATS or routine.parameters != _parameters_of(attributes):
            return False
        if attributes.get("class_weight") is not None or attributes.get("epsilon", 0.0) != routine.problem.epsilon:
            return False
        problem, steps, intercept = routine.problem, routine.steps, self.fit_intercept
        state, n_steps, n_rows, weight, target_squares, seed, _ = self._progress
        n_rows, weight = n_rows + 1, weight + 1
        try:
            if isinstance(state, Stream):
                block = kernels.Block(X, None, intercept, state.shift[1:] if intercept else None, np.array([target]))
                if (stream := state.after_row(problem, block, n_rows, weight / n_rows)) is None:
                    return False
                state, coef, offsets = stream, stream.model, stream.shift @ stream.model
            else:
                state, block = state.copy(), kernels.Block(X, None, intercept, None, np.array([target]))
                target_squares += target * target * (problem.loss == Loss.SQUARED)
                squared_slope = state.step(problem, steps, block, 0, 1, 1, weight / n_rows)
                if not (is_sound(state, squared_slope, target_squares / n_rows) and math.isfinite(target)):
                    return False
                coef = state.model()
        except (FloatingPointError, ValueError):
            return False
        attributes.update(
            coef_=coef[intercept:].T.copy() if "classes_" in attributes else coef[intercept:, 0].copy(),
            intercept_=coef[0] - offsets if intercept else self.intercept_,
            t_=n_steps + 2.0,
            _progress=Progress(state, n_steps + 1, n_rows, weight, target_squares, seed, None),
        )
        return True

    def _resumed(self, rows: ArrayRows, n_outputs: int) -> Progress:
        last = vars(self).get("_progress")
        if last is not None and isinstance(last.state, Stream) == self._is_auto and len(last.state.coef) == rows.width:
            if last.path is not None or not self.store_path:
                return last
            return last._replace(path=Path.starting(self._stacked_coef()[1 - rows.intercept :], last.n_steps))
        coef = np.zeros((rows.width, n_outputs)) if last is None else self._stacked_coef()[1 - rows.intercept :]
        path = Path.starting(coef.copy(), 0) if self.store_path else None
        if not self._is_auto:
            return Progress(self._new_walk(coef), 0, 0, 0.0, 0.0, self._new_seed(), path)
        coef = rows.shifted(coef)
        if last is None and self._losses[self.loss] in (Loss.SQUARED, Loss.HUBER):
            coef[0] = rows.target_shift
        return Progress(Stream(rows.shift, coef, coef), 0, 0, 0.0, 0.0, self._new_seed(), path)

    def _record_descent(self, coef: Array, schema: Schema | None, progress: Progress, fitted: dict[str, Any]) -> None:
        slopes, intercept = split_coef(coef, self.fit_intercept)
        is_flat = "classes_" not in fitted
        if progress.path is not None:
            steps, points = progress.path.arrays()
            points = np.pad(points, ((0, 0), (1 - self.fit_intercept, 0), (0, 0))).transpose(0, 2, 1)
            fitted |= {"path_steps_": steps, "intercept_path_": points[:, :, 0]}
            fitted["coef_path_"] = points[:, 0, 1:] if is_flat else points[:, :, 1:]
        coef = slopes[0] if is_flat else slopes
        fitted |= {
            "coef_": coef,
            "intercept_": intercept,
            "t_": progress.n_steps + 1.0,
            "_progress": progress,
            "_routine": None,
        }
        self._record(slopes.shape[1], schema, **fitted)
