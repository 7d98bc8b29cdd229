"""The statistics of a fit."""

import math
from typing import Any

import numpy as np
from scipy import special
from scipy.linalg import null_space

from linfast import _parameters as parameters
from linfast._extras import import_extra
from linfast._inference import covariance, table
from linfast._inference.likelihoods import Likelihood
from linfast._rows.base import Rows
from linfast._rows.chunk import Chunk
from linfast._sources import as_source
from linfast._typing import Array


class Summary:
    """Returned by a model's `summary`. Prints as a table, and shows as HTML in a notebook.

    Attributes
    ----------
    names : list of str
        The terms, with the intercept first.
    coef, stderr, statistic, p_value, aliased : arrays
        One entry for each term. With more than two classes, a row for each class against the first.
        An aliased term cannot be told apart from some others; its statistics are NaN.
    conf_int : array
        The same, with a last axis for the lower and the upper bound.
    covariance : array
        Of the flattened `coef`.
    n_observations, rank, df_residual, n_groups, log_likelihood, aic, bic
    noise_variance, noise_variance_ml, r_squared, adjusted_r_squared, f_statistic, f_p_value
        For least squares, else None. Without a constant in the model, R² is uncentred.
    pseudo_r_squared
        McFadden's, for classifiers, else None.
    notes : list of str
    """

    noise_variance: float | None = None
    noise_variance_ml: float | None = None
    r_squared: float | None = None
    adjusted_r_squared: float | None = None
    f_statistic: float | None = None
    f_p_value: float | None = None
    pseudo_r_squared: float | None = None
    n_groups: int | None = None

    def __init__(self, model: Any, likelihood: Likelihood, cov_type: str, level: float, use_t: bool | None) -> None:
        self._model, self.cov_type, self.level = model, cov_type, level
        self.notes: list[str] = []
        self._is_regression = likelihood.residual_squares is not None
        self.use_t = self._is_regression and cov_type == "classical" if use_t is None else use_t
        self._describe_fit(likelihood)
        middle = self._middle(likelihood)
        self._describe_terms(likelihood, middle)
        if self._is_regression:
            self._test_all_slopes(likelihood, middle)

    def _describe_fit(self, likelihood: Likelihood) -> None:
        self.n_observations = count = likelihood.n_observations
        self.rank = likelihood.basis.shape[2]
        self.df_residual = self._df_tests = count - self.rank
        weighted = likelihood.rows.is_weighted
        if self.df_residual <= 0 or not self.rank:
            remedy = 'pass weight_type="precision"' if self._is_regression else "scale them to a mean of 1"
            remedy = f" If the weights are not counts, {remedy}." * (weighted and likelihood.are_counts)
            raise ValueError(
                f"{count:g} observations leave nothing to estimate the errors of {self.rank} terms.{remedy}"
            )
        if weighted:
            counts, precisions = "counts: a weight of 2 is the row observed twice", "inverse noise variances"
            self.notes.append(f"Weights are {counts if likelihood.are_counts else precisions}.")
        self.log_likelihood = likelihood.log_likelihood
        self.aic = 2 * self.rank - 2 * self.log_likelihood
        self.bic = math.log(count) * self.rank - 2 * self.log_likelihood
        if likelihood.null_log_likelihood:
            self.pseudo_r_squared = 1 - self.log_likelihood / likelihood.null_log_likelihood
        if likelihood.residual_squares is not None:
            self.noise_variance = likelihood.residual_squares / self.df_residual
            self.noise_variance_ml = likelihood.residual_squares / count
            unexplained = likelihood.residual_squares / (likelihood.total_squares or math.nan)
            self.r_squared = 1 - unexplained
            self.adjusted_r_squared = 1 - unexplained * (count - likelihood.has_constant) / self.df_residual

    def _middle(self, likelihood: Likelihood) -> Array:
        if self.cov_type == "classical":
            return np.eye(self.rank) * (1 if self.noise_variance is None else self.noise_variance)
        if self.cov_type == "cluster":
            middle, self.n_groups = covariance.clustered(likelihood)
            self._df_tests = self.n_groups - 1
            return middle * self.n_groups / (self.n_groups - 1) * (self.n_observations - 1) / self.df_residual
        if not self._is_regression and self.cov_type != "HC0":
            self.notes.append(f"{self.cov_type} corrects least squares only; as in statsmodels, this is HC0.")
            self.cov_type = "HC0"
        middle = covariance.heteroskedastic(likelihood, {"HC2": 1, "HC3": 2}.get(self.cov_type, 0))
        return middle * (self.n_observations / self.df_residual if self.cov_type == "HC1" else 1)

    def _describe_terms(self, likelihood: Likelihood, middle: Array) -> None:
        rows, model = likelihood.rows, self._model
        variances, axes = np.linalg.eigh(middle) if self.cov_type != "classical" else (middle.diagonal(), None)
        root = likelihood.basis if axes is None else likelihood.basis @ axes
        # These two apply to the rows' own columns; the terms may be in another basis.
        self._root = np.array([rows.unshifted(r) for r in root * np.sqrt(np.maximum(variances, 0))])
        self._null = None if likelihood.null is None else _unshifted_null(rows, likelihood.null)
        self._intercept = rows.intercept
        self.names = ["intercept"] * rows.intercept + model._term_names()

        aliased = np.zeros(rows.width, bool)
        if self._null is not None:
            aliased = abs(model._as_terms(self._null)) > 1e-8 * model._as_terms(abs(self._null), sizes=True)
            aliased = aliased.any(axis=1)
            self.notes.append("Aliased terms are combinations of one another; only their joint effect is known.")
        self._term_root = np.array([model._as_terms(r) for r in self._root])
        self._term_root[:, aliased] = np.nan
        self.classes = model.classes_[1:] if len(root) > 1 else None
        shape = (rows.width,) if self.classes is None else (len(root), rows.width)
        self.coef = model._as_terms(likelihood.coef).T.reshape(shape)
        self.aliased = np.broadcast_to(aliased, shape)
        self.stderr = np.linalg.norm(self._term_root, axis=2).reshape(shape)
        with np.errstate(divide="ignore", invalid="ignore"):  # a perfect fit has no noise
            self.statistic = self.coef / self.stderr
        tails = -abs(self.statistic)
        self.p_value = 2 * (special.stdtr(self._df_tests, tails) if self.use_t else special.ndtr(tails))
        self.conf_int = self._interval(self.coef, self.stderr, None)

    def _test_all_slopes(self, likelihood: Likelihood, middle: Array) -> None:
        """Wald's F against the model with only a constant, or with nothing if there is no constant."""
        assert likelihood.effects is not None and likelihood.constant is not None
        tested = null_space(likelihood.constant[None]) if likelihood.has_constant else np.eye(self.rank)
        n_tested, effects = tested.shape[1], likelihood.effects @ tested
        variances, axes = np.linalg.eigh(tested.T @ middle @ tested)
        if n_tested and variances[0] > 1e-12 * variances[-1]:
            self.f_statistic = float(np.sum((effects @ axes) ** 2 / variances)) / n_tested
        else:
            self.f_statistic = math.inf if n_tested and not self.noise_variance and effects.any() else math.nan
        self.f_p_value = float(special.fdtrc(n_tested, self._df_tests, self.f_statistic))

    def _interval(self, centre: Array, stderr: Array, level: float | None) -> Array:
        if level is not None:
            parameters.check_share("level", level)
        upper = (1 + (level or self.level)) / 2
        reach = stderr * (special.stdtrit(self._df_tests, upper) if self.use_t else special.ndtri(upper))
        return np.stack([centre - reach, centre + reach], axis=-1)

    @property
    def covariance(self) -> Array:
        root = self._term_root.reshape(-1, self.rank)
        return root @ root.T

    def _margins(self, X: Any) -> tuple[Array, Array]:
        """Each new row's margin and its variance, which is NaN if the margin depends on an aliased term."""
        if self.classes is not None:
            raise ValueError("Intervals for new rows need a regression or two classes.")
        if as_source(X) is not None:
            raise ValueError("Intervals for new rows need those in memory. Pass one batch at a time.")
        rows = self._model._prediction_rows(X)
        padding = ((1 - self._intercept, 0), (0, 0))
        margins, root = rows.predict(self._model._stacked_coef())[:, 0], np.pad(self._root[0], padding)

        variances = rows.squared_margins(root)
        if self._null is not None:
            null = np.pad(self._null, padding)

            def depends_on_aliased(chunk: Chunk) -> list[Array]:
                sizes = abs(chunk.as_rows().materialise()) @ abs(null)
                return [np.max(abs(chunk.predict(null)) > 1e-6 * sizes, axis=1)]

            most_rows = covariance.VALUES_AT_ONCE // rows.width + 1
            variances[np.concatenate(rows.reduce(depends_on_aliased, rows.width, most_rows=most_rows))] = np.nan
        return margins, variances

    def confidence_interval(self, X: Any, level: float | None = None) -> Array:
        """Lower and upper bounds on each new row's expected target, or its probability of `classes_[1]`."""
        margins, variances = self._margins(X)
        bounds = self._interval(margins, np.sqrt(variances), level)
        return bounds if self._is_regression else special.expit(bounds)

    def prediction_interval(self, X: Any, level: float | None = None) -> Array:
        """Lower and upper bounds on each new row's observed target, noise included, for a row of weight 1."""
        if self.noise_variance is None:
            raise ValueError("A class has no prediction interval; confidence_interval bounds its probability.")
        margins, variances = self._margins(X)
        return self._interval(margins, np.sqrt(variances + self.noise_variance), level)

    def _row_labels(self) -> list[str]:
        prefixes = [""] if self.classes is None else [f"{label}: " for label in self.classes]
        return [prefix + name for prefix in prefixes for name in self.names]

    def to_frame(self) -> Any:
        """The table of terms as a pandas DataFrame."""
        pandas = import_extra("pandas", "Summary.to_frame")
        index = pandas.Index(self.names, name="term")
        if self.classes is not None:
            index = pandas.MultiIndex.from_product([self.classes, self.names], names=["class", "term"])
        columns = {name: getattr(self, name) for name in ("coef", "stderr", "statistic", "p_value")}
        columns |= {"lower": self.conf_int[..., 0], "upper": self.conf_int[..., 1], "aliased": self.aliased}
        return pandas.DataFrame({name: values.ravel() for name, values in columns.items()}, index)

    def __repr__(self) -> str:
        return table.as_text(self, type(self._model).__name__)

    def _repr_html_(self) -> str:
        return table.as_html(self, type(self._model).__name__)


def _unshifted_null(rows: Rows, null: Array) -> Array:
    """The null directions for the unshifted columns, with an intercept that cancelled set to exactly zero."""
    raw = rows.unshifted(null)
    raw[0] *= abs(raw[0]) > 1e-9 * abs(null[0]) + ((1e-9 + 8 * rows.precisions) * abs(rows.shift)) @ abs(null)
    return raw
