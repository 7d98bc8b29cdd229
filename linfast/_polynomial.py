"""Polynomial regression."""

from typing import Any, Self

import numpy as np
from sklearn.base import MultiOutputMixin

from linfast import _parameters as parameters
from linfast._base import LinearRegressor, split_coef
from linfast._basis import Basis, count_terms
from linfast._inference import Inference
from linfast._kernels import Loss
from linfast._memory import require_memory
from linfast._moments import Moments
from linfast._penalty import Penalty
from linfast._rows import Rows
from linfast._solvers.factor import is_ill_conditioned
from linfast._solvers.least_squares import Fit, fit_directly, prefers_single
from linfast._solvers.triangles import inverse_root
from linfast._steady_basis import SAMPLE, steadied
from linfast._threads import quiet_blas
from linfast._training import regression_rows
from linfast._typing import Array, Matrix

LARGEST_DEGREE = 100
HELD_SHARE, LOST_SHARE = 1e-6, 1e-7  # of the Hessian's diagonal; of the constant model's loss


class PolynomialRegression(Inference, MultiOutputMixin, LinearRegressor):
    """Least squares on every monomial of the columns up to `degree`, plus `alpha` times their squared coefficients.

    This is the model of `PolynomialFeatures(include_bias=False)` and `Ridge`. It is fitted and evaluated in a
    nearly orthogonal basis, so raw inputs such as calendar years lose nothing, and the monomials are never stored.

    Parameters
    ----------
    degree : int, at most 100
    alpha : float
    interaction_only : bool
        Use no column twice in a term.
    fit_intercept : bool
    n_jobs : int or None
        The most threads to use; None is all of them.
    verbose : int
        Show a progress bar for each pass over a source.
    handle_unknown : "error" or "ignore"
        Whether a level that the fit never saw is an error, or adds nothing to the margin.

    Attributes
    ----------
    coef_, intercept_
        The coefficients of the ordinary monomials. Predictions use the basis, so assigning these changes nothing.
    term_names_ : array of str
        Their names, such as "x0^2 x1".
    powers_ : array of shape (terms, columns)
        Their exponents. A frame's categorical columns are not expanded; their terms come last, with zeros.
    rank_, convergence_, n_features_in_, feature_names_in_
        As in `LinearRegression`.
    """

    _why_not_distributed = "its basis comes from a sample of the rows. Use linfast.Batches."
    _basis: Basis
    _basis_coef: Array

    _expands_columns = True

    def __init__(
        self,
        degree: int = 2,
        alpha: float = 0,
        interaction_only: bool = False,
        *,
        fit_intercept: bool = True,
        n_jobs: int | None = None,
        verbose: int = 0,
        handle_unknown: str = "error",
    ) -> None:
        self.degree = degree
        self.alpha = alpha
        self.interaction_only = interaction_only
        self.fit_intercept = fit_intercept
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.handle_unknown = handle_unknown

    def _check_parameters(self) -> None:
        super()._check_parameters()
        parameters.check_count("degree", self.degree)
        parameters.check_number("alpha", self.alpha)
        parameters.check_flag("interaction_only", self.interaction_only)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to one target or several. A weight of 2 is the same as the row twice."""
        self._check_parameters()
        rows = regression_rows(self, X, y, sample_weight)
        basis, start = self._basis_for(rows), 1 - rows.intercept
        with quiet_blas(len(basis.layout.terms) + basis.n_levels):
            fit, conversion = self._fit_in(basis, rows)
            if is_ill_conditioned(fit.factor) and (steadier := steadied(basis, rows)) is not basis:
                basis, (fit, conversion) = steadier, self._fit_in(steadier, rows)
            if self.alpha and is_ill_conditioned(fit.factor):
                _refuse_if_lost(
                    rows.expanded(basis), self._unit_penalty(conversion)[0].scaled(self.alpha), fit, basis.degree
                )
            coef, intercept = split_coef(conversion[start:, start:] @ fit.coef, rows.intercept)
        self._record(
            len(basis.recurrence),
            rows.schema,
            coef_=coef[0] if rows.has_flat_targets else coef,
            intercept_=intercept[0] if rows.has_flat_targets else intercept,
            rank_=fit.rank,
            convergence_=fit.report,
            _basis=basis,
            _basis_coef=np.concatenate([np.zeros((start, len(coef))), fit.coef]),
        )
        return self

    def _fit_in(self, basis: Basis, stored: Rows) -> tuple[Fit, Matrix]:
        """And the basis's conversion to monomials."""
        rows, conversion = stored.expanded(basis), _finite_conversion(basis)
        unit, metric = self._unit_penalty(conversion)
        return fit_directly(rows, Moments.of(rows, prefers_single(rows)), unit.scaled(self.alpha), metric), conversion

    def _basis_for(self, rows: Rows) -> Basis:
        n_variables = len(rows.schema.numeric) if rows.schema else rows.width - rows.intercept
        n_levels, degree = rows.width - rows.intercept - n_variables, int(self.degree)
        if not n_variables:
            raise ValueError("A polynomial needs at least one numeric column.")
        if degree > LARGEST_DEGREE:
            raise ValueError(f"degree must be at most {LARGEST_DEGREE}, not {degree}.")
        n_terms = count_terms(n_variables, degree, self.interaction_only)
        job = f"Degree {degree} in {n_variables:,} columns has {n_terms:,} terms. Fitting them"
        require_memory(6 * 8 * min(n_terms + n_levels, 10**100) ** 2, job)
        basis = Basis.fitted_to(rows.typical_values(SAMPLE), degree, bool(self.interaction_only), rows.intercept)
        return basis._replace(n_levels=n_levels)

    def _unit_penalty(self, conversion: Matrix) -> tuple[Penalty, Matrix]:
        """The penalty at an alpha of 1, and its operator: from coefficients of terms to slopes of monomials."""
        operator = conversion[1:, 1 - self.fit_intercept :]
        return Penalty(1.0, (operator * operator).sum(axis=0), operator), operator

    @property
    def powers_(self) -> Array:
        return self._basis.powers()

    def _term_names(self) -> list[str]:
        return self._basis.names(super()._term_names())

    def _stacked_coef(self) -> Array:
        return self._basis_coef

    def _as_terms(self, coef: Array, sizes: bool = False) -> Array:
        start = len(self._basis_coef) - len(coef)
        conversion = self._basis.to_monomials()[start:, start:]
        return (abs(conversion) if sizes else conversion) @ coef

    def _fitted_rows(self, rows: Any) -> Any:
        return rows.expanded(self._basis)


def _refuse_if_lost(rows: Rows, penalty: Penalty, fit: Fit, degree: int) -> None:
    """A penalty on the monomials of dependent columns far from zero can ask for terms that cancel beyond float64."""
    assert fit.moments is not None
    gradient = rows.sweep(fit.coef, Loss.SQUARED, fit.coef.shape[1]).gradient + penalty.times(fit.coef)
    # With the weak directions held fast, Newton's step can be trusted, and what it would gain is truly missing.
    gram = fit.moments.gram + penalty.matrix()
    gains = np.square(inverse_root(gram, HELD_SHARE * gram.diagonal())[0].T @ gradient).sum(axis=0) / 2
    if (gains > LOST_SHARE * fit.moments.values + 1e-20 * rows.n_rows * rows.target_shift**2).any():
        raise ValueError(
            f"At degree {degree}, the penalised monomials cancel beyond float64's digits. "
            "Centre and scale X, or drop the columns that follow from others."
        )


def _finite_conversion(basis: Basis) -> Matrix:
    with np.errstate(over="ignore", invalid="ignore"):
        conversion = basis.to_monomials()
        if not abs(conversion).max() < 1e150:
            raise ValueError(f"At degree {basis.degree}, the monomials' coefficients overflow. Centre and scale X.")
    return conversion
