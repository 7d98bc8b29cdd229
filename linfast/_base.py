"""What every estimator shares: reading X, recording a fit all at once, and predicting from it."""

import warnings
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

from linfast._kernels import kernels
from linfast._rows import ArrayRows
from linfast._rows.base import Link
from linfast._solvers.report import Convergence
from linfast._typing import Array, Matrix
from linfast._validation import as_features


def feature_names(X: Any) -> Array | None:
    columns = list(getattr(X, "columns", ()))
    return np.array(columns, dtype=object) if columns and all(isinstance(c, str) for c in columns) else None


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
    n_jobs: int | None
    convergence_: Convergence

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "coef_" in vars(self)

    def _record(self, n_features: int, names: Array | None, **fitted: Any) -> None:
        """Replace the last fit. Nothing is set before this, so a fit that fails leaves the model as it was."""
        state = {name: value for name, value in vars(self).items() if not name.endswith("_") or "__" in name}
        state.update(fitted, n_features_in_=n_features)
        if names is not None:
            state["feature_names_in_"] = names
        self.__dict__ = state

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} instance is not fitted yet; call fit first.")

    def _read_like_fit(self, X: Any) -> Matrix:
        """X, which must have the columns that the model was fitted on."""
        features = as_features(X) if type(X) is np.ndarray else None
        if features is None or features.shape[1] != self.n_features_in_ or "feature_names_in_" in vars(self):
            if feature_names(X) is None:
                features = as_features(X)
            validate_data(self, X if features is None else features, reset=False, skip_check_array=True)
        return as_features(X) if features is None else features

    def _stacked_coef(self) -> Array:
        """The intercepts above the slopes, a column for each output."""
        slopes = np.atleast_2d(self.coef_)
        coef = np.empty((1 + slopes.shape[1], len(slopes)))
        coef[0], coef[1:] = self.intercept_, slopes.T
        return coef

    def _term_names(self) -> list[str]:
        names = vars(self).get("feature_names_in_")
        return [f"x{j}" for j in range(self.n_features_in_)] if names is None else list(names)

    def _prediction_rows(self, X: Any) -> ArrayRows:
        names = vars(self).get("feature_names_in_")
        return ArrayRows(self._read_like_fit(X), intercept=True, centre=False, names=names, n_jobs=self.n_jobs)

    def _predict(self, X: Any, link: kernels.Link = Link.IDENTITY) -> Array:
        self._require_fitted()
        return self._prediction_rows(X).predict(self._stacked_coef(), link)


def split_coef(coef: Array, intercept: bool) -> tuple[Array, Array]:
    """A solver's coefficients as scikit-learn's `coef_` and `intercept_`, a row for each output."""
    return coef[intercept:].T.copy(), coef[0].copy() if intercept else np.zeros(coef.shape[1])


class LinearRegressor(RegressorMixin, LinearModel):
    def predict(self, X: Any) -> Array:
        """X @ coef_.T + intercept_."""
        predictions = self._predict(X)
        return predictions[:, 0] if self.coef_.ndim == 1 else predictions


class LinearClassifier(ClassifierMixin, LinearModel):
    classes_: Array

    def decision_function(self, X: Any) -> Array:
        """The margins: one for each row with two classes, else one for each row and class."""
        margins = self._predict(X)
        return margins[:, 0] if margins.shape[1] == 1 else margins

    def predict(self, X: Any) -> Array:
        """The class with the largest margin."""
        margins = self.decision_function(X)
        return self.classes_.take((margins > 0).view(np.uint8) if margins.ndim == 1 else margins.argmax(axis=1))

    def distance(self, X: Any) -> Array:
        """The signed Euclidean distance to the separating hyperplane, positive on the side of `classes_[1]`.

        With more classes there is a column for each: the distance to the nearest hyperplane that separates it
        from another class, positive for the predicted class; for the others, minus the distance to the
        farthest such hyperplane that the row is on the wrong side of.
        """
        margins = self.decision_function(X)
        slopes = np.atleast_2d(self.coef_)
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
        self._require_fitted()
        return self._predict(X, Link.SIGMOID if len(self.coef_) == 1 else Link.NORMALISE)

    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`, finite even where that underflows."""
        self._require_fitted()
        return self._predict(X, Link.LOG_SIGMOID if len(self.coef_) == 1 else Link.LOG_NORMALISE)
