"""What the two descent estimators share: their parameters' meaning, and a fit."""

import math
import warnings
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from linfast import _parameters as parameters
from linfast._base import LinearModel, split_coef
from linfast._descent.auto import AutoEpochs
from linfast._descent.hinge import HingeEpochs
from linfast._descent.problem import Problem
from linfast._descent.rates import affords_matrix
from linfast._descent.steps import Path, Stepper, Steps, Walk
from linfast._descent.stream import Stream
from linfast._descent.textbook import SCHEDULES, TextbookEpochs, schedule
from linfast._descent.training import Validation, train
from linfast._kernels import Loss
from linfast._memory import require_memory
from linfast._rows import Rows
from linfast._rows.occupied import MOST_VALUES_PER_COLUMN, OccupiedRows, laid_out
from linfast._starts import is_head_start
from linfast._threads import quiet_blas
from linfast._typing import Array
from linfast._validation import as_reals

DEFAULT_ETA0 = 0.01
TEXTBOOK_VALUES_PER_COLUMN = 5  # beyond this, its little work on empty columns does not repay leaving them out


class Progress(NamedTuple):
    """Where descent stands, which is all that partial_fit needs to go on."""

    state: Walk | Stream
    n_steps: int
    n_rows: int
    weight: float
    largest_square: float  # of a target, which a sound fit's squared residuals stay near
    seed: int
    path: Path | None
    columns: Array | None = None  # the only ones that the state covers, since no row has had a value in the others

    @property
    def model(self) -> Array:
        """For the state's shifted columns."""
        return self.state.model if isinstance(self.state, Stream) else self.state.model()


class DescentModel(LinearModel):
    _losses: dict[str, Loss]
    _why_not_distributed = "it visits the rows in turn. Use Ridge or LogisticRegression, or linfast.Batches."
    _progress: Progress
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
    def _is_auto(self) -> bool:
        return self.learning_rate == "auto" and self.eta0 is None

    @property
    def _squares_columns(self) -> bool:  # type: ignore[override]
        return self._is_auto

    def _problem(self, n_outputs: int) -> Problem:
        loss = Loss.SOFTMAX if n_outputs > 1 and self.loss == "log_loss" else self._losses[self.loss]
        size = self.batch_size and int(self.batch_size)
        return Problem(loss, n_outputs, vars(self).get("epsilon", 0.0), self.alpha if self.penalty else 0.0, size)

    def _steps(self, problem: Problem) -> Steps:
        name = "invscaling" if self.learning_rate == "auto" else self.learning_rate
        return schedule(name, self.eta0 or DEFAULT_ETA0, self.power_t, problem._replace(alpha=self.alpha))

    @property
    def _average_from(self) -> float:
        return int(self.average) or math.inf

    def _new_walk(self, coef: Array) -> Walk:
        return Walk(coef, average_from=self._average_from)

    def _start(self, rows: Rows, n_outputs: int, coef_init: Any, intercept_init: Any) -> Array | None:
        """The starting coefficients, for the unshifted columns, if there are any."""
        start, problem = np.zeros((rows.width + 1 - rows.intercept, n_outputs)), self._problem(n_outputs)
        last = self._last_coef(rows, n_outputs) if self.warm_start else None
        is_warm = last is not None and (not self._is_auto or is_head_start(rows, last, problem.loss, problem.epsilon))
        if is_warm:
            start[1 - rows.intercept :] = last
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
        problem, seed, validation = self._problem(n_outputs), parameters.seed_from(self.random_state), None
        most_values = MOST_VALUES_PER_COLUMN if self._is_auto else TEXTBOOK_VALUES_PER_COLUMN * n_outputs
        occupied = None if start is not None or self.store_path else OccupiedRows.of(rows, most_values)
        rows = occupied or rows
        if self.early_stopping:
            rows, held_out = rows.split(self.validation_fraction, seed, by_target="classes_" in fitted)
            validation = Validation(held_out, held_out.total_weight())
        weight = rows.total_weight()
        stepper = Stepper(problem, weight / rows.n_rows, seed if self.shuffle else None)
        with quiet_blas(rows.width * n_outputs):
            epochs: AutoEpochs | TextbookEpochs
            if self._is_auto and problem.loss == Loss.HINGE:
                epochs = HingeEpochs(stepper, rows, start, validation is None, self.max_iter)
            elif self._is_auto:
                epochs = AutoEpochs(stepper, rows, start, persists=validation is None)
            else:
                walk = self._new_walk(np.zeros((rows.width, n_outputs)) if start is None else start.copy())
                rows, is_adaptive = rows.with_shift(None), self.learning_rate == "adaptive"
                epochs = TextbookEpochs(stepper, rows, walk, self._steps(problem), is_adaptive)
            if self.store_path:
                stepper.path = Path.starting(epochs.rows.unshifted(epochs.walk.coef), 0)
            trained = train(epochs, self.max_iter, self.tol, self.n_iter_no_change, validation, bool(self.verbose))
        if self.tol is not None and not trained.converged:
            message = f"Gradient descent was still improving after max_iter={self.max_iter} epochs. Raise max_iter."
            if len(trained.loss_curve) < self.max_iter:
                message = f"Gradient descent stalled about {epochs.gap:.0%} above the optimum. Try another batch_size."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)

        state: Walk | Stream
        if isinstance(epochs, AutoEpochs):
            coef = epochs.rows.shifted(trained.coef)
            curvature = epochs.summed_curvature(occupied is None and affords_matrix(problem, rows))
            state = Stream(epochs.rows.shift, coef, coef, curvature)
        else:
            state = epochs.walk if validation is None else self._new_walk(trained.coef)
        # Only a textbook squared loss can blow up. Its predictions are as large as the targets that it has seen.
        largest_square = 0.0
        if problem.loss == Loss.SQUARED and not self._is_auto:
            spread = rows.target_spread()
            largest_square = (spread.means**2 + spread.squares / spread.weight).item()
        progress = Progress(state, epochs.walk.n_steps, rows.n_rows, weight, largest_square, seed, stepper.path)
        if validation is not None:
            fitted["validation_loss_curve_"] = trained.validation_curve
        fitted |= {"loss_curve_": trained.loss_curve, "n_iter_": len(trained.loss_curve)}
        self._record_descent(trained.coef, rows, progress, fitted)
        self.coef_  # noqa: B018, since a fit's next use is a prediction

    def _record_descent(self, coef: Array, rows: Rows, progress: Progress, fitted: dict[str, Any]) -> None:
        slopes, intercept = split_coef(coef, self.fit_intercept)
        is_flat, n_columns = "classes_" not in fitted, slopes.shape[1]
        if isinstance(rows, OccupiedRows):
            progress, n_columns = progress._replace(columns=rows.columns), rows.whole.X.shape[1]
        else:
            fitted["coef_"] = slopes[0] if is_flat else slopes
        if progress.path is not None:
            steps, points = progress.path.arrays()
            points = np.pad(points, ((0, 0), (1 - self.fit_intercept, 0), (0, 0))).transpose(0, 2, 1)
            fitted |= {"path_steps_": steps, "intercept_path_": points[:, :, 0]}
            fitted["coef_path_"] = points[:, 0, 1:] if is_flat else points[:, :, 1:]
        self._record(
            n_columns, rows.schema, **fitted, intercept_=intercept, t_=progress.n_steps + 1.0, _progress=progress
        )

    @cached_property
    def coef_(self) -> Array:  # type: ignore[override]
        """Laid out only when asked for, since a million hashed columns would take longer than a batch's steps."""
        progress = vars(self).get("_progress")
        if progress is None or progress.columns is None:
            raise AttributeError(f"This {type(self).__name__} has no coef_ until it is fitted.")
        slopes = progress.model[-len(progress.columns) :]
        slopes = laid_out(slopes, progress.columns, self.n_features_in_, "F").T
        return slopes if "classes_" in vars(self) else slopes[0]

    def __sklearn_is_fitted__(self) -> bool:
        return "coef_" in vars(self) or "_progress" in vars(self)
