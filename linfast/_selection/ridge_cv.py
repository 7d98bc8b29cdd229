"""Ridge with alpha chosen by cross-validation."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import MultiOutputMixin

from linfast import _parameters as parameters
from linfast._base import LinearRegressor, split_coef, warn_unless_converged
from linfast._least_squares import Ridge
from linfast._memory import require_memory
from linfast._moments import Moments
from linfast._penalty import Penalty
from linfast._progress import progress_bar
from linfast._rows import ArrayRows, Chunk, Rows
from linfast._selection import scores
from linfast._selection.folds import Folds, cross_validation_folds
from linfast._selection.grid import as_grid, best_of, column_scales, search
from linfast._selection.leave_one_out import left_out_residuals
from linfast._selection.ridge_path import ridge_path
from linfast._selection.scorer import score_predictions, scores_by_scorer
from linfast._selection.wide import Wide
from linfast._solvers.least_squares import Fit, fit_directly, solve_least_squares, solve_wide
from linfast._solvers.repeats import compacted
from linfast._solvers.shortest import fold_constants
from linfast._threads import quiet_blas
from linfast._training import regression_rows
from linfast._typing import Array

LARGEST_DECOMPOSITION = 8000  # for leave-one-out, which has no other way
LARGEST_SPARSE_DECOMPOSITION = 1500  # for folds, which can iterate instead
ALPHAS_PER_DECADE = 3
Scoring = Callable[[Array], tuple[Array, ...]]
Measured = Moments | Wide | None  # what the scoring knows of all the rows, for the final fit to use


class RidgeCV(MultiOutputMixin, LinearRegressor):
    """`Ridge` at the alpha that scores best in cross-validation.

    Parameters
    ----------
    alphas : list of float or None
        None makes a grid from the data's scale, and extends it while the best alpha is on its edge. A given grid
        warns in that case.
    fit_intercept : bool
    scoring : name, callable or None
        Any scikit-learn scorer. None is the negative mean squared error for leave-one-out, and R² for folds.
    cv : None, int, splitter or list of splits
        None is exact leave-one-out, which leaves a weighted row out whole.
    store_cv_results : bool
        Keep each row's leave-one-out result.
    verbose : int
        Show a progress bar over the folds.
    n_jobs, tikhonov
        As in `Ridge`.
    handle_unknown : "error" or "ignore"
        Whether a level that the fit never saw is an error, or adds nothing to the margin.

    Attributes
    ----------
    alpha_, best_score_, coef_, intercept_, n_features_in_, feature_names_in_
        As in scikit-learn.
    alphas_ : array
        Every alpha that was tried.
    cv_scores_ : array of shape (folds, alphas)
        Their scores. Leave-one-out has a single row.
    cv_results_ : array of shape (rows, alphas) or (rows, targets, alphas)
        With `store_cv_results`: weighted squared errors, or predictions if there is a `scoring`.
    convergence_ : Convergence
        Of the final fit.
    """

    _needs_only_moments = _is_penalised = True  # type: ignore[assignment]

    def __init__(
        self,
        alphas: Any = None,
        *,
        fit_intercept: bool = True,
        scoring: Any = None,
        cv: Any = None,
        store_cv_results: bool = False,
        verbose: int = 0,
        n_jobs: int | None = None,
        tikhonov: Any = None,
        handle_unknown: str = "error",
    ) -> None:
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.scoring = scoring
        self.cv = cv
        self.store_cv_results = store_cv_results
        self.verbose = verbose
        self.n_jobs = n_jobs
        self.tikhonov = tikhonov
        self.handle_unknown = handle_unknown

    def _check_parameters(self) -> None:
        super()._check_parameters()
        parameters.check_flag("store_cv_results", self.store_cv_results)
        if self.store_cv_results and self.cv is not None:
            raise ValueError("store_cv_results is for leave-one-out. With folds, every score is in cv_scores_.")

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None) -> Self:
        """Score every alpha, then fit all the rows at the best. `groups` goes to the splitter."""
        self._check_parameters()
        if groups is not None and self.cv is None:
            raise ValueError("Leave-one-out takes no groups. Pass a splitter such as GroupKFold as cv.")
        rows = regression_rows(self, X, y, sample_weight, groups)
        unit = Penalty.of(1.0, rows.width, rows.intercept, self.tikhonov, rows.schema)
        with quiet_blas():
            alphas = self._grid(rows, unit)
            score, measured = self._leave_one_out(rows, unit) if self.cv is None else self._folds(rows, unit)
            alphas, cv_scores, *results = search(score, alphas, "alphas", self.alphas is None)
            best = best_of(cv_scores)
            fit = _final_fit(rows, measured, unit.scaled(alphas[best]))
        fold_constants(rows, unit, fit.coef)
        warn_unless_converged(fit.report)
        coef, intercept = split_coef(fit.coef, rows.intercept)
        fitted: dict[str, Any] = {"alpha_": float(alphas[best]), "best_score_": float(cv_scores[:, best].mean())}
        if self.store_cv_results:
            fitted["cv_results_"] = results[0][:, :, 0] if rows.has_flat_targets else results[0].transpose(0, 2, 1)
        self._record(
            coef.shape[1],
            rows.schema,
            coef_=coef[0] if len(coef) == 1 else coef,
            intercept_=0.0 if not rows.intercept else intercept[0] if rows.has_flat_targets else intercept,
            alphas_=alphas,
            cv_scores_=cv_scores,
            convergence_=fit.report,
            **fitted,
        )
        return self

    def _grid(self, rows: Rows, unit: Penalty) -> Array:
        if self.alphas is not None:
            return as_grid(self.alphas, "alphas", with_zero=self.cv is not None)
        # From a penalty that one row of the smallest column outweighs a hundredfold, to one that outweighs all rows.
        squares = column_scales(rows, unit.shape)
        low, high = ALPHAS_PER_DECADE * (squares + np.array([-2 - np.log10(max(1, rows.total_weight())), 1]))
        return 10 ** (np.arange(round(low), round(high) + 1) / ALPHAS_PER_DECADE)

    def _wide(self, rows: ArrayRows, unit: Penalty) -> Wide:
        """The default grid may grow down without limit."""
        return Wide.of(compacted(rows), unit, 0.0 if self.alphas is None else self._grid(rows, unit).min())

    def _leave_one_out(self, rows: Rows, unit: Penalty) -> tuple[Scoring, Measured]:
        n_used = rows.target_spread().n_rows
        if n_used < 2:
            raise ValueError("Leave-one-out needs at least 2 rows of some weight, but there is 1 sample.")
        size = rows.n_rows if _is_wide(rows, unit) else rows.width
        if size > LARGEST_DECOMPOSITION:
            raise ValueError(f"Leave-one-out would decompose a matrix of size {size:,}. Use folds, such as cv=5.")
        wide = self._wide(rows, unit) if isinstance(rows, ArrayRows) and _is_wide(rows, unit) else None
        require_memory(6 * 8 * size**2, f"Decomposing {size:,} columns")
        moments = None if wide else Moments.of(rows)
        keeps_rows = self.store_cv_results or not scores.is_fast(self.scoring, 0)
        if keeps_rows:
            block = rows.in_memory("Keeping each row's result")

        def consume(chunk: Chunk, residuals: Array) -> tuple[Array, list[Array]]:
            squares = np.square(residuals, out=None if keeps_rows else residuals)
            return np.tensordot(chunk.weights(), squares, axes=1), [residuals] * keeps_rows

        def score(alphas: Array) -> tuple[Array, ...]:
            if moments is not None:
                errors, pieces = left_out_residuals(rows, moments, unit, alphas, consume)
            elif wide is not None:
                errors, pieces = consume(Chunk(wide.rows, 0, wide.rows.n_rows, 1), wide.left_out_residuals(alphas))
            if keeps_rows:
                return self._scores_by_row(block, np.concatenate(pieces), errors)
            return (self._left_out_scores(errors, rows),)

        return score, wide or moments

    def _left_out_scores(self, errors: Array, rows: Rows) -> Array:
        if self.scoring is None:  # scikit-learn averages the weighted errors over the rows
            return -errors.mean(axis=1)[None] / rows.n_rows
        return scores.regression_scores(self.scoring, errors, rows)[None]

    def _scores_by_row(self, rows: ArrayRows, residuals: Array, errors: Array) -> tuple[Array, Array]:
        assert rows.targets is not None
        weights = Chunk(rows, 0, rows.n_rows, 1).weights()
        if len(residuals) < rows.n_rows:  # the wide form drops rows without weight
            residuals, used = np.zeros((rows.n_rows, *residuals.shape[1:])), residuals
            residuals[weights > 0] = used
        if self.scoring is None:
            return self._left_out_scores(errors, rows), weights[:, None, None] * residuals**2
        predictions = rows.targets.reshape(rows.n_rows, 1, -1) - residuals
        found = [score_predictions(self.scoring, p, rows.targets, rows.weights) for p in predictions.swapaxes(0, 1)]
        return np.array([found]), predictions

    def _folds(self, rows: Rows, unit: Penalty) -> tuple[Scoring, Measured]:
        size = rows.n_rows if _is_wide(rows, unit) else rows.width
        if size > (LARGEST_SPARSE_DECOMPOSITION if rows.n_stored else LARGEST_DECOMPOSITION):
            return self._iterating(cross_validation_folds(rows, self.cv), unit), None
        narrow, wide = rows, None
        # A scorer of the user's own may look at X, so it must be given the real columns.
        if isinstance(rows, ArrayRows) and _is_wide(rows, unit) and scores.is_fast(self.scoring, 0):
            if rows.weights is not None and not rows.weights.all():
                return self._iterating(cross_validation_folds(rows, self.cv), unit), None
            wide = self._wide(rows, unit)
            narrow = wide.as_rows().replace(groups=rows.groups)
            unit = Penalty.of(1.0, narrow.width, narrow.intercept)
        elif _is_wide(rows, unit):
            return self._iterating(cross_validation_folds(rows, self.cv), unit), None
        folds = cross_validation_folds(narrow, self.cv)
        require_memory(8 * narrow.width**2 * (6 + len(folds.cells)), f"Decomposing {narrow.width:,} columns")
        total = folds.summed(Moments.of)

        def score(alphas: Array) -> tuple[Array, ...]:
            found = []
            for train, test in progress_bar(folds.folds, "fold", self.verbose):
                coefs = ridge_path(train.rows, total(train), unit, alphas)
                found.append(self._fold_scores(test.rows, coefs, total(test)))
            return (np.array(found),)

        return score, wide or total(folds.whole)

    def _iterating(self, folds: Folds, unit: Penalty) -> Scoring:
        """A solve for each fold and alpha, where no decomposition is affordable."""

        def score(alphas: Array) -> tuple[Array, ...]:
            found = []
            for train, test in progress_bar(folds.folds, "fold", self.verbose):
                fits = [solve_least_squares(train.rows, unit.scaled(alpha), "auto", 1e-4, None) for alpha in alphas]
                for fit in fits:
                    warn_unless_converged(fit.report)
                found.append(self._fold_scores(test.rows, np.array([test.rows.shifted(f.coef) for f in fits]), None))
            return (np.array(found),)

        return score

    def _fold_scores(self, rows: Rows, coefs: Array, moments: Moments | None) -> Array:
        if not scores.is_fast(self.scoring, 0):
            return scores_by_scorer(self.scoring, Ridge(), rows, coefs)
        return scores.regression_scores(self.scoring, scores.squared_errors(rows, moments, coefs), rows)


def _final_fit(rows: Rows, measured: Measured, penalty: Penalty) -> Fit:
    if isinstance(measured, Moments):
        return fit_directly(rows, measured, penalty)
    fit = solve_wide(measured.rows, penalty, measured.products) if measured and penalty.strength else None
    return fit or solve_least_squares(rows, penalty, "auto", 1e-4, None)


def _is_wide(rows: Rows, unit: Penalty) -> bool:
    return isinstance(rows, ArrayRows) and rows.n_rows < rows.width and unit.covers(rows.intercept)
