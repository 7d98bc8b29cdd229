"""What every estimator shares: reading X, recording a fit all at once, and predicting from it."""

import copy
import warnings
from collections.abc import Mapping
from functools import partial
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils import Tags

from linfast import _parameters as parameters
from linfast._frames.batch import Batch
from linfast._frames.columns import as_frame, read_columns
from linfast._frames.schema import Schema
from linfast._kernels import Answer, Link, kernels
from linfast._margins import margins_by_columns, sparse_margins, stacked
from linfast._rows import ArrayRows, Rows
from linfast._scoring import accuracy, r_squared
from linfast._selection import scores
from linfast._solvers.report import Convergence
from linfast._sources import as_source
from linfast._training import SAME, classification_rows, regression_rows
from linfast._typing import Array, Matrix
from linfast._validation import as_features

VALUES, LABELS, PROBABILITIES, LOG_PROBABILITIES = map(int, Answer)


def warn_unless_converged(report: Convergence) -> None:
    if not report.converged:
        warnings.warn(
            f"The fit stopped after {report.n_iter} iterations without converging; its objective may be a share "
            f"of {report.gap:.1g} above the optimum. Raise max_iter.",
            ConvergenceWarning,
            stacklevel=3,
        )


class LinearModel(BaseEstimator):
    coef_: Array
    intercept_: Any
    n_features_in_: int
    convergence_: Convergence
    fit_intercept: bool
    n_jobs: int | None
    verbose: int
    handle_unknown: str
    _schema: Schema | None = None
    _why_not_distributed = ""
    _expands_columns = False
    _squares_columns = True  # so each cell of a sparse matrix must be stored once
    _needs_only_moments = False  # so the first pass over a source can be the only one

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "coef_" in vars(self)

    def _check_parameters(self) -> None:
        parameters.check_flag("fit_intercept", self.fit_intercept)
        parameters.check_n_jobs(self.n_jobs)
        parameters.check_count("verbose", self.verbose, 0)
        parameters.check_choice("handle_unknown", self.handle_unknown, ("error", "ignore"))

    @property
    def _is_penalised(self) -> bool:
        return bool(np.any(vars(self).get("alpha", 0)))

    @property
    def _keeps_every_level(self) -> bool:
        """Under a penalty or a bound, a reference level would make the fit depend on the levels' names."""
        return self._is_penalised or bool(vars(self).get("positive"))

    def _record(self, n_columns: int, schema: Schema | None, **fitted: Any) -> None:
        """Replace the last fit. Nothing is set before this, so a fit that fails leaves the model as it was."""
        state = {name: value for name, value in vars(self).items() if not name.endswith("_") or "__" in name}
        state.update(fitted, n_features_in_=n_columns if schema is None else len(schema.names), _schema=schema)
        if schema is not None:
            state["feature_names_in_"] = np.array(schema.names, dtype=object)
        self.__dict__ = state

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} instance is not fitted yet; call fit first.")

    @property
    def _slopes(self) -> Array:
        """A row for each output, whatever form an assigned `coef_` has."""
        return np.atleast_2d(np.asarray(self.coef_, np.float64))

    @property
    def _n_columns(self) -> int:
        """Assigned coefficients may stand in for a fit."""
        return vars(self).get("n_features_in_") or self._slopes.shape[1]

    @property
    def term_names_(self) -> Array:
        """What each coefficient multiplies: a column, or "column=level"."""
        self._require_fitted()
        return np.array(self._term_names(), dtype=object)

    def _term_names(self) -> list[str]:
        return [f"x{j}" for j in range(self._n_columns)] if self._schema is None else self._schema.terms

    def _read_like_fit(self, X: Any, keeps_integers: bool = False) -> Matrix:
        """X, which must have the columns that the model was fitted on."""
        schema, owner = self._schema, type(self).__name__
        if isinstance(X, Mapping) and not sp.issparse(X):
            return (schema or Schema(tuple(LinearModel._term_names(self)))).encode_row(X, self.handle_unknown)
        frame = None if type(X) is np.ndarray else as_frame(X)
        if frame is not None and schema is not None:
            return schema.encode(read_columns(frame, schema.names, schema.coded_numbers), self.handle_unknown)
        if schema is not None and schema.categories:
            raise ValueError(f"{owner} was fitted on categorical columns, so X must be a data frame or a dict.")
        if frame is None:
            features = as_features(X, keeps_integers)
        else:
            features = Schema(tuple(frame.columns)).encode(read_columns(frame, tuple(frame.columns)))
        if features.shape[1] != self._n_columns:
            raise ValueError(
                f"X has {features.shape[1]} features, but {owner} is expecting {self._n_columns} features as input."
            )
        if frame is not None:
            warnings.warn(f"X has feature names, but {owner} was fitted without feature names", stacklevel=6)
        elif schema is not None:
            warnings.warn(
                f"X does not have valid feature names, but {owner} was fitted with feature names", stacklevel=6
            )
        return features

    def _stacked_coef(self) -> Array:
        """The intercepts above the slopes, a column for each output."""
        return stacked(self.intercept_, self._slopes)

    def _last_coef(self, rows: Rows, n_outputs: int) -> Array | None:
        """The stacked coefficients for a warm start, if there is a fit of such rows."""
        if not (self.__sklearn_is_fitted__() and self._schema == rows.schema):
            return None
        coef = self._stacked_coef()[1 - rows.intercept :]
        return coef if coef.shape == (rows.width, n_outputs) else None

    def _with_intercept(self) -> Self:
        """For scoring: the fit has an `intercept_`, if only of zero, whatever `fit_intercept` has become since."""
        return copy.copy(self).set_params(fit_intercept=True)

    def _prediction_rows(self, X: Any, keeps_integers: bool = False) -> ArrayRows:
        features = self._read_like_fit(X, keeps_integers)
        rows = ArrayRows(features, intercept=True, centre=False, schema=self._schema, n_jobs=self.n_jobs)
        return self._fitted_rows(rows)

    def _fitted_rows(self, rows: Any) -> Any:
        """The rows with the columns that the coefficients belong to."""
        return rows

    def _margins(self, X: Any, link: Link = Link.IDENTITY) -> Array:
        slopes, is_plain = self._slopes, self._schema is None and not self._expands_columns
        if is_plain and sp.issparse(X) and X.format == "csc":
            found = margins_by_columns(X, slopes, self.intercept_, link, self.n_jobs)
            if found is not None:
                return found
        rows = self._prediction_rows(X, keeps_integers=True)
        if slopes.shape[1] != rows.width - 1:
            raise ValueError(f"coef_ has {slopes.shape[1]} slopes, but the fit has {rows.width - 1} terms.")
        if rows.dense is None:
            return sparse_margins(rows, slopes, self.intercept_, link)
        return rows.predict(self._stacked_coef(), link)

    def _answer(self, method: str, X: Any, answer: int | None = None) -> Any:
        """The result of a method on rows in memory, for any form of X."""
        self._require_fitted()
        is_row = type(X) is dict or (type(X) is list and len(X) == 1)
        if is_row and answer is not None:
            X = self._read_like_fit(X) if type(X) is list and self._schema is None else X
            row = self._read_like_fit(X) if type(X) is dict else X
            found = kernels.answer_row(self.__dict__, row, answer, type(X) is dict)
            if found is not None:
                return found
        if answer is not None and sp.issparse(X) and (found := self._answer_sparse_row(X, answer)) is not None:
            return found
        source = None if type(X) is np.ndarray else as_source(X)
        if source is None:
            return getattr(self, method)(X)
        model = copy.copy(self)  # a lazy result must not change with a later fit
        model.n_jobs = source.threads(self.n_jobs)
        example = dict.fromkeys(self._schema.names if self._schema else LinearModel._term_names(self), 0.0)
        example |= {category.name: category.levels[0] for category in (self._schema.categories if self._schema else ())}
        names = list(self._schema.names) if self._schema else None
        return source.map(partial(getattr(type(model), method), model), names, getattr(model, method)(example))

    def _answer_sparse_row(self, X: Matrix, answer: int) -> Array | None:
        """As a dense row of its stored values, for a model of just their coefficients."""
        if X.shape != (1, np.shape(self.coef_)[-1]):
            return None
        X = as_features(X)
        stored = slice(X.indptr[1])
        model = self.__dict__ | {"coef_": np.take(self.coef_, X.indices[stored], axis=-1)}
        return kernels.answer_row(model, X.data[None, stored], answer, False)


def split_coef(coef: Array, intercept: bool) -> tuple[Array, Array]:
    """A solver's coefficients as scikit-learn's `coef_` and `intercept_`, a row for each output."""
    return coef[intercept:].T.copy(), coef[0].copy() if intercept else np.zeros(coef.shape[1])


class LinearRegressor(RegressorMixin, LinearModel):
    def predict(self, X: Any) -> Array:
        """X @ coef_.T + intercept_, for an array, a frame, a source of batches, or a dict as one row."""
        found = kernels.answer_row(self.__dict__, X, VALUES, False)
        return self._answer("_predictions", X, VALUES) if found is None else found

    def _predictions(self, X: Any) -> Array:
        predictions = self._margins(X)
        return predictions[:, 0] if np.ndim(self.coef_) == 1 else predictions

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """R². The arguments are as in `fit`."""
        self._require_fitted()
        if as_source(X) is None:
            batch = Batch.of(X, y, sample_weight, many_targets=True).ordered_like(self._schema)
            return r_squared(self.predict(batch.native_features()), batch)
        rows = self._fitted_rows(regression_rows(self._with_intercept(), X, y, sample_weight, relation=SAME))
        coefs = rows.shifted(self._stacked_coef())[None]
        return scores.regression_scores("r2", scores.squared_errors(rows, rows.known_moments, coefs), rows).item()


class LinearClassifier(ClassifierMixin, LinearModel):
    classes_: Array

    def decision_function(self, X: Any) -> Array:
        """The margins: one for each row with two classes, else one for each row and class."""
        found = kernels.answer_row(self.__dict__, X, VALUES, False)
        return self._answer("_decisions", X, VALUES) if found is None else found

    def _decisions(self, X: Any) -> Array:
        margins = self._margins(X)
        return margins[:, 0] if margins.shape[1] == 1 else margins

    def predict(self, X: Any) -> Array:
        """The class with the largest margin, for an array, a frame, a source of batches, or a dict as one row."""
        found = kernels.answer_row(self.__dict__, X, LABELS, False)
        return self._answer("_labels", X, LABELS) if found is None else found

    def _labels(self, X: Any) -> Array:
        return np.take(self.classes_, self._margins(X, Link.CHOOSE)[:, 0].astype(np.intp))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The accuracy. The arguments are as in `fit`."""
        self._require_fitted()
        if as_source(X) is None:
            batch = Batch.of(X, y, sample_weight)
            return accuracy(self.predict(batch.native_features()), batch)
        return scores.classification_scores(None, *self._to_score(X, y, sample_weight)).item()

    def _to_score(self, X: Any, y: Any, sample_weight: Any) -> tuple[Rows, Array]:
        """The rows, and a stack of this one model for their shifted columns."""
        rows = classification_rows(self._with_intercept(), X, y, sample_weight, relation=SAME, scored=True).rows
        return rows, rows.shifted(self._stacked_coef())[None]

    def distance(self, X: Any) -> Array:
        """The signed Euclidean distance to the separating hyperplane, positive on the side of `classes_[1]`.

        With more classes there is a column for each: the distance to the nearest hyperplane that separates it
        from another class, positive for the predicted class; for the others, minus the distance to the
        farthest such hyperplane that the row is on the wrong side of.
        """
        return self._answer("_distances", X)

    def _distances(self, X: Any) -> Array:
        margins, slopes = self._decisions(X), self._slopes
        with np.errstate(divide="ignore", invalid="ignore"):  # with no slope, the hyperplane is at infinity
            if margins.ndim == 1:
                return margins / np.linalg.norm(slopes)
            distances = np.empty_like(margins)
            for k, slope in enumerate(slopes):
                to_others = (margins[:, [k]] - margins) / np.linalg.norm(slope - slopes, axis=1)
                distances[:, k] = np.fmin.reduce(to_others, axis=1)
        return distances


class ProbabilisticClassifier(LinearClassifier):
    def predict_proba(self, X: Any) -> Array:
        """Each class's probability, in the order of `classes_`."""
        found = kernels.answer_row(self.__dict__, X, PROBABILITIES, False)
        return self._answer("_probabilities", X, PROBABILITIES) if found is None else found

    def _probabilities(self, X: Any) -> Array:
        return self._margins(X, Link.SIGMOID if len(self._slopes) == 1 else Link.NORMALISE)

    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`, finite even where that underflows."""
        found = kernels.answer_row(self.__dict__, X, LOG_PROBABILITIES, False)
        return self._answer("_log_probabilities", X, LOG_PROBABILITIES) if found is None else found

    def _log_probabilities(self, X: Any) -> Array:
        return self._margins(X, Link.LOG_SIGMOID if len(self._slopes) == 1 else Link.LOG_NORMALISE)
