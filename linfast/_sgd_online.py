"""partial_fit for the descent estimators, with a short way through for one row."""

import copy
import math
from collections.abc import Mapping
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from linfast import _parameters as parameters
from linfast._descent.auto import first_intercept
from linfast._descent.problem import Problem
from linfast._descent.steps import Path, Stepper, Steps, Walk
from linfast._descent.stream import Stream
from linfast._descent.textbook import is_sound, refuse_divergence
from linfast._frames.schema import Schema
from linfast._kernels import Loss, kernels
from linfast._rows import ArrayRows
from linfast._rows.occupied import OccupiedRows, coefficient_places, laid_out
from linfast._sgd_base import DescentModel, Progress
from linfast._threads import quiet_blas
from linfast._training import NEW, SAME
from linfast._typing import Array
from linfast._validation import FLOATS, as_reals

# In a batch, beyond which leaving out the empty columns does not pay.
VALUES_PER_COLUMN = {True: 4, False: 0.7}  # by whether the rate is automatic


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


def _fingerprint_of(attributes: Mapping[str, Any]) -> bytes:
    return np.asarray(attributes["coef_"]).tobytes() + np.asarray(attributes["intercept_"]).tobytes()


class OnlineDescent(DescentModel):
    _routine: Routine
    _fingerprint: bytes  # of the coefficients that the routine left

    @property
    def _relation(self) -> str:
        """Of a batch for partial_fit."""
        return SAME if self.__sklearn_is_fitted__() else NEW

    def _record(self, n_columns: int, schema: Schema | None, **fitted: Any) -> None:
        super()._record(n_columns, schema, **fitted, _routine=None)

    def _continue(self, rows: ArrayRows, n_outputs: int, **fitted: Any) -> None:
        """One pass over the rows, from where the last call ended."""
        if self.early_stopping:
            raise ValueError("partial_fit makes one pass, so early_stopping must be False.")
        batch_weight = rows.total_weight()
        if not batch_weight:
            return rows.refuse_non_finite()
        problem, (rows, last) = self._problem(n_outputs), self._resumed(rows, n_outputs)
        state, n_rows, weight = last.state, last.n_rows + rows.n_rows, last.weight + batch_weight
        path = copy.copy(last.path) if self.store_path else None
        if path is not None:
            path.points = list(path.points)
        stepper = Stepper(problem, weight / n_rows, last.seed if self.shuffle else None, path)
        largest_square = last.largest_square
        with quiet_blas(rows.width * n_outputs * (rows.n_rows > 1)):
            if isinstance(state, Stream):
                rows = rows.with_shift(state.shift)
                state, n_steps = state.advanced(stepper, rows, last.n_rows, last.n_steps)
                coef = rows.with_shift(state.shift).unshifted(state.model)
            else:
                if problem.loss == Loss.SQUARED:
                    largest_square = max(largest_square, float(np.max(np.abs(as_reals(rows.targets, "y")))) ** 2)
                heaviest = 1.0 if rows.weights is None else max(1.0, float(rows.weights.max()) / stepper.mean_weight)
                rows, state, steps = rows.with_shift(None), state.copy(), self._steps(problem)
                if not is_sound(state, stepper.epoch(rows, state, steps) / rows.n_rows / heaviest**2, largest_square):
                    refuse_divergence(stepper, rows, steps, [])
                coef, n_steps = state.model(), state.n_steps
        progress = Progress(state, n_steps, n_rows, weight, largest_square, last.seed, path)
        self._record_descent(coef, rows, progress, fitted | {"n_iter_": 1})
        if path is None and rows.schema is None and rows.sparse is None:
            shape = (1, rows.width - rows.intercept)
            self._routine = Routine(_parameters_of(vars(self)), shape, problem, self._steps(problem))
            self._fingerprint = _fingerprint_of(vars(self))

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
        if _fingerprint_of(attributes) != attributes["_fingerprint"]:
            return False
        problem, steps, intercept = routine.problem, routine.steps, self.fit_intercept
        state, n_steps, n_rows, weight, largest_square, seed, _, _ = self._progress
        n_rows, weight = n_rows + 1, weight + 1
        try:
            if isinstance(state, Stream):
                block = kernels.Block(X, None, intercept, state.shift[1:] if intercept else None, np.array([target]))
                if (stream := state.after_row(problem, block, n_rows, weight / n_rows)) is None:
                    return False
                state, coef, offsets = stream, stream.model, stream.shift @ stream.model
            else:
                state, block = state.copy(), kernels.Block(X, None, intercept, None, np.array([target]))
                largest_square = max(largest_square, target * target * (problem.loss == Loss.SQUARED))
                squared_slope = state.step(problem, steps, (block, 0, 1, 1), 1, weight / n_rows)
                if not (is_sound(state, squared_slope, largest_square) and math.isfinite(target)):
                    return False
                coef = state.model()
        except FloatingPointError, ValueError:
            return False
        attributes.update(
            coef_=coef[intercept:].T.copy() if "classes_" in attributes else coef[intercept:, 0].copy(),
            intercept_=coef[0] - offsets if intercept else self.intercept_,
            t_=n_steps + 2.0,
            _progress=Progress(state, n_steps + 1, n_rows, weight, largest_square, seed, None),
        )
        attributes["_fingerprint"] = _fingerprint_of(attributes)
        return True

    def _resumed(self, rows: ArrayRows, n_outputs: int) -> tuple[ArrayRows, Progress]:
        """The rows and where descent stands, on the same columns."""
        last, most_values = vars(self).get("_progress"), VALUES_PER_COLUMN[self._is_auto] * n_outputs
        if last is None and not self.__sklearn_is_fitted__():
            rows = rows if self.store_path else OccupiedRows.of(rows, most_values) or rows
            return rows, self._started(rows, n_outputs, None)
        width = rows.width if last is None or last.columns is None else rows.intercept + len(last.columns)
        if last is None or isinstance(last.state, Stream) != self._is_auto or len(last.state.coef) != width:
            return rows, self._started(rows, n_outputs, self._present_coef(rows, n_outputs))
        is_assigned = self._differs_from(last)
        if last.columns is not None:
            occupied = None if self.store_path or is_assigned else OccupiedRows.of(rows, most_values, last.columns)
            rows, columns = (occupied, occupied.known_at) if occupied else (rows, last.columns)
            if rows.width > width:
                places = coefficient_places(columns, rows.intercept)
                last = last._replace(state=last.state.widened(partial(laid_out, places=places, width=rows.width)))
        if is_assigned:
            last = last._replace(state=last.state.moved_to(self._present_coef(rows, n_outputs)))
        if isinstance(walk := last.state, Walk) and walk.average_from != self._average_from:
            last = last._replace(state=Walk(walk.coef, walk.n_steps, self._average_from))
        if self.store_path and last.path is None:
            last = last._replace(path=Path.starting(self._present_coef(rows, n_outputs), last.n_steps))
        return rows, last

    def _present_coef(self, rows: ArrayRows, n_outputs: int) -> Array:
        coef = self._last_coef(rows, n_outputs)
        if coef is None or not np.isfinite(coef).all():
            raise ValueError("The coef_ and intercept_ that were assigned must be finite, and have the fitted shapes.")
        return coef

    def _differs_from(self, last: Progress) -> bool:
        """Whether coef_ or intercept_ has been changed since, as it is when several models are averaged."""
        attributes, own, first = vars(self), last.model, int(self.fit_intercept)
        if attributes.get("_routine") and _fingerprint_of(attributes) == self._fingerprint:
            return False
        if "coef_" in attributes and not self._has_slopes(own[first:].T, last.columns):
            return True
        shift = last.state.shift if isinstance(last.state, Stream) and last.columns is None else own[:0, 0]
        terms = shift[:, None] * own[: len(shift)]
        offsets, sizes = terms.sum(axis=0), abs(terms).sum(axis=0)
        return bool(first) and not (abs(own[0] - offsets - self.intercept_) <= 1e-13 * (abs(own[0]) + sizes)).all()

    def _has_slopes(self, expected: Array, columns: Array | None) -> bool:
        """In these columns, with zeros in the others."""
        slopes = self._slopes
        if columns is not None and slopes.shape[1] == self.n_features_in_:
            whole, slopes = slopes, slopes.take(columns, axis=1)
            if np.count_nonzero(whole.view(np.int64)) > np.count_nonzero(slopes.view(np.int64)):  # faster than floats
                return False
        return np.array_equal(slopes, expected)

    def _started(self, rows: ArrayRows, n_outputs: int, start: Array | None) -> Progress:
        coef = np.zeros((rows.width, n_outputs)) if start is None else start
        path, seed = Path.starting(coef.copy(), 0) if self.store_path else None, parameters.seed_from(self.random_state)
        if not self._is_auto:
            return Progress(self._new_walk(coef), 0, 0, 0.0, 0.0, seed, path)
        coef = rows.shifted(coef)
        if start is None and rows.intercept:
            coef[0] = first_intercept(self._problem(n_outputs), rows)
        # However few columns are occupied so far, they may become too many for a full preconditioner.
        curvature = np.zeros((2, rows.width)) if isinstance(rows, OccupiedRows) else None
        return Progress(Stream(rows.shift, coef, coef, curvature), 0, 0, 0.0, 0.0, seed, path)
