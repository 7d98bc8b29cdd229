"""Logistic and softmax regression."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from linfast import _parameters as parameters
from linfast._base import ProbabilisticClassifier, split_coef, warn_unless_converged
from linfast._inference import Inference
from linfast._inference.likelihoods import NOT_THE_FIT, Likelihood, logistic_likelihood
from linfast._objective import Objective, loss_for
from linfast._penalty import Penalty
from linfast._rows import Rows
from linfast._solvers.logistic import Fit, Settings, solve_logistic
from linfast._solvers.shortest import fold_constants
from linfast._starts import is_head_start
from linfast._threads import quiet_blas
from linfast._training import SAME, Labelled, classification_rows
from linfast._typing import Array

# Whether a name asks for the exact Hessian from the start. All solvers reach the same optimum.
SOLVERS = {
    **dict.fromkeys(["auto", "lbfgs", "liblinear", "newton-cd", "newton-cd-gram", "newton-cg", "sag", "saga"], False),
    **dict.fromkeys(["newton", "newton-cholesky"], True),
}


class SeparationWarning(ConvergenceWarning):
    """Some columns predict a class perfectly, so the unpenalised likelihood has no maximum."""


class LogisticModel(ProbabilisticClassifier):
    """What logistic regression shares with its cross-validated form."""

    penalty: str | None
    dual: bool
    tol: float
    fit_intercept: bool
    intercept_scaling: float
    random_state: Any
    solver: str
    max_iter: int
    verbose: int
    tikhonov: Any

    def _check_parameters(self) -> None:
        parameters.check_number("tol", self.tol)
        super()._check_parameters()
        parameters.check_flag("dual", self.dual)
        parameters.check_number("intercept_scaling", self.intercept_scaling, positive=True)
        parameters.check_choice("solver", self.solver, SOLVERS)
        parameters.check_count("max_iter", self.max_iter)
        parameters.check_seed(self.random_state)

    def _settings(self) -> Settings:
        seed = 0 if self.random_state is None else parameters.seed_from(self.random_state)
        return Settings(self.tol, self.max_iter, seed, SOLVERS[self.solver], bool(self.verbose))

    def _solve(self, data: Labelled, strength: float, start: Array | None, settings: Settings) -> Fit:
        rows = data.rows
        penalty = Penalty.of(strength, rows.width, rows.intercept, self.tikhonov, rows.schema)
        with quiet_blas(rows.width * (len(data.classes) - 1)):
            fit = solve_logistic(Objective(rows, len(data.classes), penalty), data.totals, start, settings)
        fold_constants(rows, penalty, fit.coef)
        return fit

    def _record_fit(self, data: Labelled, fit: Fit, **fitted: Any) -> None:
        if fit.separating:
            named = ", ".join(fit.separating[:10])
            warnings.warn(
                f"The classes are separated, wholly or in part, by {named}"
                + f" and {len(fit.separating) - 10} more" * (len(fit.separating) > 10)
                + ". No finite estimate exists, and those coefficients only show where the iterations stopped. "
                "Penalise them with a finite C or an alpha above 0, or drop the columns.",
                SeparationWarning,
                stacklevel=3,
            )
        else:
            warn_unless_converged(fit.report)
        coef, intercept = split_coef(fit.coef, data.rows.intercept)
        fitted = {"n_iter_": np.array([fit.report.n_iter], np.int32), "convergence_": fit.report, **fitted}
        self._record(coef.shape[1], data.rows.schema, coef_=coef, intercept_=intercept, classes_=data.classes, **fitted)


class LogisticRegression(Inference, LogisticModel):
    """Minimises `C Σ s logloss + ½ ‖Γw‖²`: logistic regression for two classes, softmax for more.

    No scaler is needed. At the default `tol` the objective is within 1e-6 of its optimum, and every
    coefficient within 1% of its standard error.

    Parameters
    ----------
    penalty : "l2" or None
        None is the same as `C=np.inf`. L1 and elastic net are refused.
    C : float
        The inverse of the penalty's strength; `np.inf` for none.
    alpha : float or None
        The strength itself, 1 / C, which may be given instead.
    l1_ratio : 0 or None
        Other values are refused.
    tol : float
        The fit ends within `100 * tol` standard errors of the optimum.
    fit_intercept : bool
        The intercept is never penalised.
    class_weight : dict, "balanced" or None
        Multiplies the sample weights.
    random_state : int, generator or None
        Seeds the samples of rows that speed up large fits. None is a fixed seed.
    solver : str
        "newton" (or "newton-cholesky") uses the exact Hessian wherever it fits in memory. "auto", and
        scikit-learn's other names, choose from the problem's shape.
    max_iter : int
        Reaching it warns.
    verbose : int
        Print each iteration.
    warm_start : bool
        Start from the last fit, if it had the same columns and classes, and fits these rows better than zeros do.
    n_jobs : int or None
        The most threads to use; None is all of them.
    tikhonov : vector, matrix or None
        Γ: a factor for each column, where 0 leaves it unpenalised, or any dense or sparse matrix.
    dual, intercept_scaling
        LIBLINEAR's means of reaching this optimum. They are checked, and the optimum does not depend on them.
    handle_unknown : "error" or "ignore"
        Whether a level that the fit never saw is an error, or adds nothing to the margin.

    Attributes
    ----------
    coef_, intercept_, classes_, n_iter_, n_features_in_, feature_names_in_
        As in scikit-learn, but always float64.
    convergence_ : Convergence
        The solver that finished, whether it converged, its iterations and passes, and the remaining gap.
    """

    def __init__(
        self,
        penalty: str | None = "l2",
        *,
        C: float = 1.0,
        alpha: float | None = None,
        l1_ratio: float | None = 0.0,
        dual: bool = False,
        tol: float = 1e-4,
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Any = None,
        random_state: Any = None,
        solver: str = "auto",
        max_iter: int = 1000,
        verbose: int = 0,
        warm_start: bool = False,
        n_jobs: int | None = None,
        tikhonov: Any = None,
        handle_unknown: str = "error",
    ) -> None:
        self.penalty = penalty
        self.C = C
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.dual = dual
        self.tol = tol
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.random_state = random_state
        self.solver = solver
        self.max_iter = max_iter
        self.verbose = verbose
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.tikhonov = tikhonov
        self.handle_unknown = handle_unknown

    def _check_parameters(self) -> None:
        super()._check_parameters()
        parameters.refuse_l1(self.penalty, self.l1_ratio)
        parameters.check_number("C", self.C, positive=True, infinite=True)
        parameters.check_flag("warm_start", self.warm_start)
        if self.alpha is not None:
            parameters.check_number("alpha", self.alpha)
            if self.C != 1:
                raise ValueError("alpha is 1 / C, so give only one of them.")

    @property
    def _strength(self) -> float:
        return 0.0 if not self.penalty else 1 / self.C if self.alpha is None else self.alpha

    @property
    def _is_penalised(self) -> bool:
        return self._strength > 0

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to labels of any type. A weight of 2 is the same as the row twice."""
        self._check_parameters()
        data = classification_rows(self, X, y, sample_weight)
        self._record_fit(data, self._solve(data, self._strength, self._start(data), self._settings()))
        return self

    def _start(self, data: Labelled) -> Array | None:
        if not (self.warm_start and np.array_equal(vars(self).get("classes_", []), data.classes)):
            return None
        loss, n_outputs = loss_for(len(data.classes))
        coef = self._last_coef(data.rows, n_outputs)
        return coef if coef is not None and is_head_start(data.rows, coef, loss) else None

    def _check_inferable(self) -> None:
        if self._is_penalised:
            raise ValueError("A penalised fit is biased, so it has no valid summary. Refit with C=np.inf, or alpha=0.")
        if self.class_weight is not None:
            raise ValueError("Class weights are not observations, so the fit has no valid summary. Refit without.")
        if not self.convergence_.converged:
            raise ValueError("The fit did not converge, or its classes are separated, so it has no valid summary.")

    def _inference_rows(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> Rows:
        rows, classes, totals = classification_rows(self, X, y, sample_weight, groups, relation=SAME)
        if not np.array_equal(classes, self.classes_):
            raise ValueError(NOT_THE_FIT)
        if not totals.all():
            label = classes.tolist()[totals.argmin()]
            raise ValueError(
                f"The class {label!r} has no weight, so there is no valid summary. Refit without its rows."
            )
        return rows

    def _likelihood(self, rows: Rows, are_counts: bool) -> Likelihood:
        if not are_counts:
            raise ValueError('A class has no noise variance, so weight_type must be "frequency".')
        return logistic_likelihood(rows, self._stacked_coef()[1 - rows.intercept :], len(self.classes_))
