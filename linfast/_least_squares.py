"""Ordinary least squares, ridge and the ridge classifier."""

from typing import Any, Self

import numpy as np

from linfast._base import LinearClassifier, split_coef, warn_unless_converged
from linfast._least_squares_base import LeastSquares, LeastSquaresRegressor
from linfast._solvers.least_squares import Fit
from linfast._training import classification_rows
from linfast._typing import Array


class LinearRegression(LeastSquaresRegressor):
    """Ordinary least squares: minimises `Σ s (y − Xw − b)²`, and among equal fits `‖w‖`.

    Parameters
    ----------
    fit_intercept : bool
    copy_X : bool
        X is never changed, whichever this is.
    tol : float
        Only for data so large in both directions that they are solved by iteration; see `Ridge`.
    n_jobs : int or None
        The most threads to use; None is all of them.
    positive : bool
        Allow no negative slope.
    verbose : int
        Show a progress bar for each pass over a source.
    handle_unknown : "error" or "ignore"
        Whether a level that the fit never saw is an error, or adds nothing to the margin.

    Attributes
    ----------
    coef_, intercept_, n_features_in_, feature_names_in_
        As in scikit-learn, but always float64.
    rank_ : int or None
        The rank of the centred columns, decided after scaling them. None after an iterative fit.
    singular_ : array
        Their singular values, for the fits that `partial_fit` can continue.
    convergence_ : Convergence
        The method that was used and the passes that it took.
    """

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        tol: float = 1e-6,
        n_jobs: int | None = None,
        positive: bool = False,
        verbose: int = 0,
        handle_unknown: str = "error",
    ) -> None:
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.tol = tol
        self.n_jobs = n_jobs
        self.positive = positive
        self.verbose = verbose
        self.handle_unknown = handle_unknown

    def _own_attributes(self, fit: Fit, coef: Array, is_flat: bool) -> dict[str, Any]:
        return {"coef_": coef[0] if is_flat else coef, "rank_": fit.rank}

    @property
    def singular_(self) -> Array:
        root = vars(self).get("_root")
        if root is None:
            raise AttributeError("singular_ needs a fit that kept its sums; partial_fit always does.")
        return root.finished().singular_values()


class Ridge(LeastSquaresRegressor):
    """Minimises `Σ s (y − Xw − b)² + alpha ‖Γw‖²`.

    Parameters
    ----------
    alpha : float, or one for each target
    fit_intercept : bool
        The intercept is never penalised.
    copy_X : bool
        X is never changed, whichever this is.
    max_iter : int or None
        For an iterative solver. Reaching it warns.
    tol : float
        An iterative solver stops when the fitted values are within about `tol / 10` of the optimum's, relative
        to the size of the residuals.
    solver : str
        "direct" (or "cholesky", "svd") is exact. "cg" iterates. "auto", and scikit-learn's other names, choose
        from the problem's shape.
    positive : bool
        Allow no negative slope.
    random_state : int, generator or None
        Checked only: no solver here draws random numbers.
    n_jobs : int or None
        The most threads to use; None is all of them.
    tikhonov : vector, matrix or None
        Γ: a factor for each column, where 0 leaves it unpenalised, or any dense or sparse matrix.
    verbose : int
        Show a progress bar for each pass over a source.
    handle_unknown : "error" or "ignore"
        Whether a level that the fit never saw is an error, or adds nothing to the margin.

    Attributes
    ----------
    coef_, intercept_, n_iter_, n_features_in_, feature_names_in_
        As in scikit-learn, but always float64.
    solver_ : str
    convergence_ : Convergence
    """

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-4,
        solver: str = "auto",
        positive: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        tikhonov: Any = None,
        verbose: int = 0,
        handle_unknown: str = "error",
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.max_iter = max_iter
        self.tol = tol
        self.solver = solver
        self.positive = positive
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.tikhonov = tikhonov
        self.verbose = verbose
        self.handle_unknown = handle_unknown

    def _own_attributes(self, fit: Fit, coef: Array, is_flat: bool) -> dict[str, Any]:
        return {"coef_": coef[0] if len(coef) == 1 else coef, **_solver_attributes(fit)}


def _solver_attributes(fit: Fit) -> dict[str, Any]:
    return {"n_iter_": np.full(fit.coef.shape[1], fit.report.n_iter), "solver_": fit.report.solver}


class RidgeClassifier(LinearClassifier, LeastSquares):
    """The least-squares classifier: `Ridge` on targets of ±1, one for each class when there are more than two.

    Takes `Ridge`'s parameters, and `class_weight` as `LogisticRegression` does.
    """

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-4,
        class_weight: Any = None,
        solver: str = "auto",
        positive: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        tikhonov: Any = None,
        verbose: int = 0,
        handle_unknown: str = "error",
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.max_iter = max_iter
        self.tol = tol
        self.class_weight = class_weight
        self.solver = solver
        self.positive = positive
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.tikhonov = tikhonov
        self.verbose = verbose
        self.handle_unknown = handle_unknown

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to labels of any type."""
        self._check_parameters()
        data = classification_rows(self, X, y, sample_weight)
        rows, classes = data.with_signs(), data.classes
        fit, _ = self._solve(rows)
        warn_unless_converged(fit.report)
        coef, intercept = split_coef(fit.coef, rows.intercept)
        fitted = {"classes_": classes, "convergence_": fit.report, **_solver_attributes(fit)}
        self._record(coef.shape[1], rows.schema, coef_=coef, intercept_=intercept, **fitted)
        return self
