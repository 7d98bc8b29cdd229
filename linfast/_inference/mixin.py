"""The `summary` method: its arguments, and the fits that it refuses."""

import copy
from typing import Any

from linfast import _parameters as parameters
from linfast._base import LinearModel
from linfast._inference.covariance import COV_TYPES
from linfast._inference.likelihoods import Likelihood, gaussian_likelihood
from linfast._inference.summary import Summary
from linfast._memory import require_memory
from linfast._rows import Rows
from linfast._threads import quiet_blas
from linfast._training import SAME, regression_rows
from linfast._typing import Array


class Inference(LinearModel):
    def summary(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        cov_type: str = "classical",
        groups: Any = None,
        level: float = 0.95,
        *,
        weight_type: str = "frequency",
        use_t: bool | None = None,
    ) -> Summary:
        """Standard errors, tests and intervals, from the same rows and weights that the model was fitted on.

        Parameters
        ----------
        cov_type : "classical", "HC0", "HC1", "HC2", "HC3" or "cluster"
            With statsmodels' small-sample corrections.
        groups : labels of any type
            Each row's cluster, for "cluster".
        level : float
            The coverage of the intervals.
        weight_type : "frequency" or "precision"
            "frequency": a weight of 2 is the row observed twice. "precision", for least squares: each row is
            one observation, whose noise variance is inversely proportional to its weight.
        use_t : bool or None
            Whether tests use Student's t rather than the normal. None follows statsmodels: only classical
            least squares does.
        """
        self._require_fitted()
        parameters.check_choice("cov_type", cov_type, COV_TYPES)
        parameters.check_choice("weight_type", weight_type, ("frequency", "precision"))
        parameters.check_share("level", level)
        if use_t is not None:
            parameters.check_flag("use_t", use_t)
        if (groups is None) == (cov_type == "cluster"):
            raise ValueError('cov_type="cluster" and groups go together: pass both or neither.')
        self._check_inferable()
        rows = self._inference_rows(X, y, sample_weight, groups)
        size = rows.width * max(1, len(vars(self).get("classes_", ())) - 1)
        require_memory(6 * 8 * size**2, f"The covariance of {size:,} coefficients")
        with quiet_blas():
            likelihood = self._likelihood(rows, weight_type == "frequency")
            return Summary(copy.copy(self), likelihood, cov_type, level, use_t)

    def _check_inferable(self) -> None:
        if self._is_penalised:
            raise ValueError("A penalised fit is biased, so it has no valid summary. Refit with alpha=0.")

    def _inference_rows(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> Rows:
        return self._fitted_rows(regression_rows(self, X, y, sample_weight, groups, relation=SAME))

    def _as_terms(self, coef: Array, sizes: bool = False) -> Array:
        """From coefficients of the rows' columns to those that users see. `sizes` converts bounds on them."""
        return coef

    def _likelihood(self, rows: Rows, are_counts: bool) -> Likelihood:
        return gaussian_likelihood(rows, self._stacked_coef()[1 - rows.intercept :], are_counts)
