"""Logistic regression with C chosen by cross-validation."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from linfast import _parameters as parameters
from linfast._frames.batch import Batch
from linfast._logistic import LogisticModel, LogisticRegression
from linfast._objective import balanced
from linfast._penalty import Penalty
from linfast._progress import progress_bar
from linfast._rows import Rows
from linfast._selection import scores
from linfast._selection.folds import Folds, cross_validation_folds
from linfast._selection.grid import as_grid, best_of, column_scales, search
from linfast._selection.logistic_path import logistic_path
from linfast._selection.scorer import needs_positive_class, score_model, scores_by_scorer
from linfast._solvers.logistic import Fit
from linfast._solvers.report import Convergence
from linfast._sources import as_source
from linfast._threads import quiet_blas
from linfast._training import Labelled, classification_rows
from linfast._typing import Array


class LogisticRegressionCV(LogisticModel):
    """`LogisticRegression` at the C that scores best in cross-validation.

    Parameters
    ----------
    Cs : int or list of float
        A number of values makes a grid from the data's scale, and extends it while the best C is on its edge.
        Equal scores on it are decided by the log loss. A given grid takes the first of them, and warns on its edge.
    alphas : int, list of float or None
        The grid as strengths, 1 / C, which may be given instead.
    cv : None, int, splitter or list of splits
        None is 5 stratified folds.
    scoring : name, callable or None
        Any scikit-learn scorer, weighted by `sample_weight` alone. None is accuracy. `score` uses it too.
        With two classes, the positive one of a named scorer is `classes_[1]`.
    refit : bool
        Fit all the rows at the best C. If False, average each fold's best C and coefficients instead,
        each class's over the folds whose training rows have it.
    verbose : int
        Show a progress bar.

    The others are `LogisticRegression`'s.

    Attributes
    ----------
    C_, Cs_, scores_, coefs_paths_, n_iter_
        `C_` is repeated for each row of `coef_`. `scores_` and `coefs_paths_` are dicts by class, of each fold's
        score and coefficients at each C.
    alpha_, alphas_
        The inverses of the chosen C and of `Cs_`.
    cv_scores_ : array of shape (folds, Cs)
    best_score_ : float
    coef_, intercept_, classes_, convergence_, n_features_in_, feature_names_in_
        As in `LogisticRegression`.
    """

    _is_penalised = True  # type: ignore[assignment]
    C_: Array
    Cs_: Array

    def __init__(
        self,
        *,
        Cs: Any = 10,
        alphas: Any = None,
        fit_intercept: bool = True,
        cv: Any = None,
        dual: bool = False,
        penalty: str = "l2",
        l1_ratios: Any = None,
        scoring: Any = None,
        solver: str = "auto",
        tol: float = 1e-4,
        max_iter: int = 1000,
        class_weight: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        refit: bool = True,
        intercept_scaling: float = 1.0,
        random_state: Any = None,
        tikhonov: Any = None,
        handle_unknown: str = "error",
    ) -> None:
        self.Cs = Cs
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.cv = cv
        self.dual = dual
        self.penalty = penalty
        self.l1_ratios = l1_ratios
        self.scoring = scoring
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.refit = refit
        self.intercept_scaling = intercept_scaling
        self.random_state = random_state
        self.tikhonov = tikhonov
        self.handle_unknown = handle_unknown

    def _check_parameters(self) -> None:
        super()._check_parameters()
        parameters.refuse_l1(self.penalty, None if self.l1_ratios is None else max(np.ravel(self.l1_ratios)))
        parameters.check_choice("penalty", self.penalty, ("l2",))
        parameters.check_flag("refit", self.refit)
        if self.alphas is not None and not np.array_equal(self.Cs, 10):
            raise ValueError("alphas are 1 / Cs, so give only one of them.")

    @property
    def _given_grid(self) -> tuple[str, Any]:
        return ("Cs", self.Cs) if self.alphas is None else ("alphas", self.alphas)

    @property
    def alpha_(self) -> float:
        return self._as_alpha(self.C_.item(0))

    @property
    def alphas_(self) -> Array:
        return np.array([self._as_alpha(C) for C in self.Cs_.tolist()])

    def _as_alpha(self, C: float) -> float:
        """Inverting twice may change the last digit of one that was given."""
        given = np.ravel(self.alphas).tolist() if np.ndim(self.alphas) else []
        return next((float(alpha) for alpha in given if alpha and 1 / alpha == C), 1 / C)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None) -> Self:
        """Score every C on every fold, then fit all the rows at the best. `groups` goes to the splitter."""
        self._check_parameters()
        data = classification_rows(self, X, y, sample_weight, groups)
        rows, classes, settings = data.rows, data.classes, self._settings()._replace(verbose=False)
        unit = Penalty.of(1.0, rows.width, rows.intercept, self.tikhonov, rows.schema)
        folds = cross_validation_folds(rows, self.cv, classes)
        name, given = self._given_grid
        n_outputs, is_own_grid = 1 if len(classes) == 2 else len(classes), np.ndim(given) == 0

        def as_Cs(grid: Array) -> Array:
            return grid if is_own_grid or name == "Cs" else 1 / grid

        def score(Cs: Array) -> tuple[Array, ...]:
            shape = (len(folds.folds), len(Cs))
            found, n_iter, coefs = np.empty(shape), np.empty(shape, np.int32), np.empty((*shape, rows.width, n_outputs))
            tie_breaks, converged = np.zeros(shape), np.empty(shape, bool)
            path = logistic_path(folds, classes, unit, Cs, settings)
            for solved in progress_bar(path, "fit", self.verbose, found.size, lambda solved: len(solved.positions)):
                at, test = (solved.fold, solved.positions), folds.folds[solved.fold].test.rows.with_class_factors(None)
                found[at] = self._scores(test, solved.coefs, classes)
                # With a rare class, accuracy is the same from a good model down to a constant one.
                if is_own_grid and self.scoring != "neg_log_loss":
                    tie_breaks[at] = scores.classification_scores("neg_log_loss", test, solved.coefs)
                coefs[at], n_iter[at] = [rows.unshifted(coef) for coef in solved.coefs], solved.n_iter
                converged[at] = solved.converged
            if not converged.all():
                warnings.warn("Some folds did not converge. Raise max_iter.", ConvergenceWarning, stacklevel=4)
            return found, tie_breaks, n_iter, coefs, converged

        with quiet_blas():
            grid, cv_scores, tie_breaks, n_iter, coefs, converged = search(
                lambda values: score(as_Cs(values)), self._grid(data, unit), name, is_own_grid
            )
        Cs = as_Cs(grid)
        best = best_of(cv_scores, tie_breaks)
        if self.refit:
            C, fit = Cs[best], self._solve(data, 1 / Cs[best], _mean_over(folds, coefs[:, best]), settings)
        else:
            each = np.arange(len(folds.folds))
            own = [best_of(cv_scores[[fold]], tie_breaks[[fold]]) for fold in each]
            report = Convergence(
                "mean of folds", bool(converged[each, own].all()), int(n_iter.max()), rows.passes, np.nan
            )
            C, fit = Cs[own].mean(), Fit(_mean_over(folds, coefs[each, own]), report, [])
        keys = classes[-n_outputs:].tolist()
        paths = np.roll(coefs, -rows.intercept, axis=2)  # scikit-learn puts the intercept last
        self._record_fit(
            data,
            fit,
            C_=np.full(n_outputs, C),
            Cs_=Cs,
            cv_scores_=cv_scores,
            best_score_=float(cv_scores[:, best].mean()),
            scores_=dict.fromkeys(keys, cv_scores),
            coefs_paths_={key: paths[..., k] for k, key in enumerate(keys)},
            n_iter_=n_iter[None],
        )
        return self

    def _grid(self, data: Labelled, unit: Penalty) -> Array:
        name, given = self._given_grid
        if np.ndim(given):
            return as_grid(given, name)
        parameters.check_count(name, given)
        # From a penalty that outweighs all rows, to one that a row of the smallest column outweighs a hundredfold.
        least, median = column_scales(data.rows, unit.shape) - np.log10(4)
        low, high = np.round([-1 - median, 2 - least + np.log10(max(1, data.totals.sum()))])
        return np.logspace(low, high, given) if given > 1 else np.array([10 ** ((low + high) / 2)])

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The model's `scoring` on these rows."""
        if self.scoring is None:
            return super().score(X, y, sample_weight)
        self._require_fitted()
        if as_source(X) is None and not needs_positive_class(self.scoring, self.classes_):
            return score_model(self.scoring, self, *Batch.of(X, y, sample_weight).native())
        return self._scores(*self._to_score(X, y, sample_weight), self.classes_).item()

    def _scores(self, rows: Rows, coefs: Array, classes: Array) -> Array:
        if scores.is_fast(self.scoring, len(classes)):
            return scores.classification_scores(self.scoring, rows, coefs)
        return scores_by_scorer(self.scoring, LogisticRegression(), rows, coefs, classes)


def _mean_over(folds: Folds, coefs: Array) -> Array:
    """Of each fold's coefficients. A fold whose training rows lack a class rules it out, and so has no say in it."""
    if coefs.shape[2] == 1:
        return coefs.mean(axis=0)
    is_seen = np.array([fold.train.rows.class_totals(coefs.shape[2]) > 0 for fold in folds.folds])
    if (is_common := is_seen.all(axis=0)).any():
        coefs = coefs - coefs[:, :, is_common].mean(axis=2, keepdims=True)
    return balanced(coefs.mean(axis=0, where=(is_seen | ~is_seen.any(axis=0))[:, None]))
