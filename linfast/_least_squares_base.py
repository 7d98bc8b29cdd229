"""What the least-squares estimators share: from parameters and rows to a fit, at once or a batch at a time."""

from typing import Any, Self

import numpy as np
from sklearn.base import MultiOutputMixin

from linfast import _parameters as parameters
from linfast._base import LinearModel, LinearRegressor, split_coef, warn_unless_converged
from linfast._frames.schema import Schema
from linfast._inference import Inference
from linfast._moments import Moments
from linfast._penalty import Penalty
from linfast._root import PendingRoot, Root, RootRows
from linfast._rows import ArrayRows, Rows
from linfast._solvers.least_squares import Fit, fit_directly, solve_least_squares
from linfast._solvers.nonnegative import LARGEST_ACTIVE_SET, solve_nonnegative, solve_nonnegative_iteratively
from linfast._solvers.report import Convergence
from linfast._solvers.shortest import fold_constants
from linfast._threads import quiet_blas
from linfast._training import MORE, NEW, regression_rows
from linfast._typing import Array
from linfast._validation import as_reals

# scikit-learn's iterative solvers stand for "whichever is fastest", since all of ours reach the same optimum.
SOLVERS = {
    **dict.fromkeys(["auto", "lsqr", "sparse_cg", "sag", "saga", "lbfgs"], "auto"),
    **dict.fromkeys(["direct", "cholesky", "svd"], "direct"),
    "cg": "cg",
}


class LeastSquares(LinearModel):
    """From parameters and rows to coefficients. Ordinary least squares keeps the defaults below."""

    fit_intercept: bool
    copy_X: bool
    tol: float
    positive: bool
    alpha: Any = 0.0
    tikhonov: Any = None
    solver = "auto"

    @property
    def _most_iterations(self) -> int | None:
        return vars(self).get("max_iter")

    def _check_parameters(self) -> None:
        super()._check_parameters()
        parameters.check_flag("copy_X", self.copy_X)
        parameters.check_flag("positive", self.positive)
        parameters.check_number("tol", self.tol)
        parameters.check_choice("solver", self.solver, SOLVERS)
        parameters.check_count("max_iter", self._most_iterations, optional=True)
        parameters.check_seed(vars(self).get("random_state"))

    def _alphas(self, n_targets: int) -> list[float]:
        """One alpha, or one for each target."""
        alphas: list = [self.alpha] if np.isscalar(self.alpha) else as_reals(self.alpha, "alpha").ravel().tolist()
        for alpha in alphas:
            parameters.check_number("alpha", alpha)
        if len(alphas) not in (1, n_targets):
            raise ValueError(f"alpha has {len(alphas)} values, but there are {n_targets} targets.")
        return alphas

    def _solve(self, rows: Rows) -> tuple[Fit, Root | PendingRoot | None]:
        """The fit, and the compressed rows if it came by them."""
        alphas = self._alphas(len(rows.target_shift))
        with quiet_blas(rows.width):
            fit, root = self._solve_for(rows, min(alphas))  # which needs the weakest directions to be kept
            for alpha in set(alphas) - {min(alphas)}:
                uses = np.equal(alphas, alpha)
                if isinstance(rows, ArrayRows) and (fit.moments is not None or root is None):
                    other = self._solve_for_targets(rows, fit.moments, uses, alpha)
                    fit.coef[:, uses] = other.coef
                else:
                    root = root and root.finished()
                    other = (
                        self._solve_for(rows, alpha)[0] if root is None else self._solve_root(root, alpha, rows.schema)
                    )
                    fit.coef[:, uses] = other.coef[:, uses]
                fit = fit if other.report.converged else fit._replace(report=other.report)
        return fit, root

    def _solve_for_targets(self, rows: ArrayRows, moments: Moments | None, picks: Array, alpha: float) -> Fit:
        assert rows.targets is not None
        rows = rows.replace(targets=rows.targets[:, picks], target_shift=rows.target_shift[picks])
        if moments is None:
            return self._solve_for(rows, alpha)[0]
        penalty = Penalty.of(alpha, rows.width, rows.intercept, self.tikhonov, rows.schema)
        return fit_directly(rows, moments.of_targets(picks), penalty)

    def _solve_for(self, rows: Rows, alpha: float) -> tuple[Fit, Root | PendingRoot | None]:
        if isinstance(rows, RootRows) or (self.positive and rows.width <= LARGEST_ACTIVE_SET):
            root = rows.root if isinstance(rows, RootRows) else Root.of(rows)
            return self._solve_root(root, alpha, rows.schema), root
        penalty = Penalty.of(alpha, rows.width, rows.intercept, self.tikhonov, rows.schema)
        if self.positive:
            return Fit(*solve_nonnegative_iteratively(rows, penalty, self.tol, self._most_iterations or 15_000)), None
        fit = solve_least_squares(rows, penalty, SOLVERS[self.solver], self.tol, self._most_iterations)
        fold_constants(rows, penalty, fit.coef)
        if fit.moments is None or fit.factor is None or fit.moments.single:
            return fit, None
        if rows.is_read_anew and alpha and fit.factor.root is not None:
            return fit, None  # the sums without the penalty would take further passes
        return fit, Root.of_fit(rows, fit.moments, fit.factor, fit.coef, is_penalised=alpha > 0)

    def _solve_root(self, root: Root, alpha: float, schema: Schema | None) -> Fit:
        penalty = Penalty.of(alpha, root.width, root.intercept, self.tikhonov, schema)
        rows = RootRows(root, schema, self.n_jobs)
        fit = fit_directly(rows, Moments.of(rows), penalty)
        coef = solve_nonnegative(root, penalty) if self.positive else rows.with_target_shift(fit.coef)
        return Fit(coef, Convergence("nnls" if self.positive else "qr", True, 1, 1.0, 0.0), fit.rank)


class LeastSquaresRegressor(Inference, MultiOutputMixin, LinearRegressor, LeastSquares):
    _needs_only_moments = True
    _root: Root | PendingRoot | None
    _is_flat: bool  # y was a vector

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to one target or several. A weight of 2 is the same as the row twice."""
        self._check_parameters()
        rows = regression_rows(self, X, y, sample_weight)
        self._record_fit(*self._solve(rows), rows.schema, rows.has_flat_targets)
        return self

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add rows to those already fitted. The result is the fit of them all, in any order and any split."""
        self._check_parameters()
        relation = MORE if self.__sklearn_is_fitted__() else NEW
        if relation == MORE:
            self._require_root()
        rows = regression_rows(self, X, y, sample_weight, relation=relation, is_part=True).in_memory("partial_fit")
        if not rows.total_weight():
            rows.refuse_non_finite()
            return self
        with quiet_blas(rows.width):
            return self._take_in(Root.of(rows), rows.schema, rows.has_flat_targets)

    def merge(self, other: Self) -> Self:
        """Take in the rows that `other` was fitted on, as `partial_fit` would. `other` is left as it is."""
        if not isinstance(other, LeastSquaresRegressor):
            raise TypeError(f"Only a LinearRegression or Ridge can be merged, not {type(other).__name__}.")
        self._check_parameters()
        other._require_fitted()
        return self._take_in(other._require_root().finished(), other._schema, other._is_flat)

    def _require_root(self) -> Root | PendingRoot:
        if self._root is None:
            raise ValueError(
                "This fit cannot be continued or merged: for columns so many, or so nearly dependent, fit took a "
                "faster route that keeps no exact sums of the rows. Use partial_fit from the first batch on."
            )
        return self._root

    def _take_in(self, root: Root, schema: Schema | None, is_flat: bool) -> Self:
        parts = [(root, schema)]
        if self.__sklearn_is_fitted__():
            parts, is_flat = [(self._require_root().finished(), self._schema), *parts], self._is_flat
        if len({own is None for _, own in parts}) > 1:
            raise ValueError("The rows' columns have names on one side and none on the other.")
        if any(part.intercept != self.fit_intercept for part, _ in parts):
            raise ValueError("The rows were fitted with different values of fit_intercept.")
        if schema is not None and (first := parts[0][1]) is not None:
            schema = first.union(schema).checked(None, first).finished(self._keeps_every_level, self.fit_intercept)
            parts = [
                (r if s is None or s == schema else r.recoded(s.recoding(schema, r.intercept)), s) for r, s in parts
            ]
        shapes = [(part.width - part.intercept, len(part.shift) - part.width) for part, _ in parts]
        for what, old, new in zip(("columns", "targets"), shapes[0], shapes[-1], strict=True):
            if old != new:
                raise ValueError(f"The rows differ in {what}: {old} in those fitted so far, {new} in the new ones.")
        root = parts[0][0].merge(parts[1][0]) if len(parts) > 1 else parts[0][0]
        self._record_fit(*self._solve(RootRows(root, schema, self.n_jobs)), schema, is_flat)
        return self

    def _record_fit(self, fit: Fit, root: Root | PendingRoot | None, schema: Schema | None, is_flat: bool) -> None:
        warn_unless_converged(fit.report)
        coef, intercept = split_coef(fit.coef, self.fit_intercept)
        self._record(
            coef.shape[1],
            schema,
            intercept_=0.0 if not self.fit_intercept else intercept[0] if is_flat else intercept,
            convergence_=fit.report,
            _root=root,
            _is_flat=is_flat,
            **self._own_attributes(fit, coef, is_flat),
        )

    def _own_attributes(self, fit: Fit, coef: Array, is_flat: bool) -> dict[str, Any]:
        raise NotImplementedError

    def _check_inferable(self) -> None:
        super()._check_inferable()
        if self.positive and not self.coef_.all():
            raise ValueError("A fit that is held at a bound has no valid summary. Refit with positive=False.")
