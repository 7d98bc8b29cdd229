"""The expected squared error of a regression, split into bias², variance and noise."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import _safe_indexing

from linfast import _parameters as parameters
from linfast._moments import Moments
from linfast._progress import progress_bar
from linfast._root import Root
from linfast._selection.parts import for_subsets, take_apart, target_of
from linfast._solvers.factor import factorise, gram_times
from linfast._solvers.shortest import least_norm
from linfast._typing import Array
from linfast._validation import as_reals, check_length, refuse_non_finite

INSEPARABLE = "Without the true function, bias² and noise cannot be told apart: only their sum is known."


@dataclass(frozen=True)
class Terms:
    """error = bias_squared + noise + variance. On real data the first two are None, and only their sum is known."""

    error: Array
    variance: Array
    bias_squared_plus_noise: Array
    bias_squared: Array | None
    noise: Array | None


@dataclass(frozen=True, repr=False)
class BiasVariance(Terms):
    """Means over the test points: numbers, or arrays along `param_range`. `per_point` has one more, last, axis."""

    per_point: Terms
    method: str  # "closed form", "simulation" or "bootstrap"
    param_name: str | None
    param_range: list | None

    def __repr__(self) -> str:
        columns = {"bias²": self.bias_squared, "noise": self.noise}
        columns = {"bias² + noise": self.bias_squared_plus_noise} if self.noise is None else columns
        columns |= {"variance": self.variance, "error": self.error}
        lines = [
            f"Expected squared error, by {self.method}",
            "".join(f"{n:>15}" for n in [self.param_name or "", *columns]),
        ]
        for i, value in enumerate(self.param_range or [""]):
            lines.append(f"{value!s:>15.15}" + "".join(f"{np.ravel(c)[i]:15.5g}" for c in columns.values()))  # type: ignore[arg-type]
        return "\n".join(lines + [INSEPARABLE] * (self.noise is None))


def bias_variance(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    truth: Callable[[Any], Any] | None = None,
    noise_std: float | None = None,
    X_test: Any = None,
    y_test: Any = None,
    param_name: str | None = None,
    param_range: Any = None,
    method: str = "auto",
    n_resamples: int = 200,
    random_state: Any = None,
    verbose: int = 0,
) -> BiasVariance:
    """Split a regressor's expected squared error at the test points, which are X unless `X_test` is given.

    Give either `truth` and `noise_std`, or real targets `y`.

    With `truth`, the training targets are `truth(X)` plus independent noise. `LinearRegression`, `Ridge` and
    `PolynomialRegression` then have a closed form. Other estimators, or `method="resample"`, are refitted to
    `n_resamples` draws of Gaussian noise.

    With `y`, the estimator is refitted to bootstrap samples, and judged on `X_test` and `y_test`, or else on the
    rows that each sample left out. Bias² and noise cannot then be told apart.

    `param_name` and `param_range` repeat this for each value of a parameter, on the same draws.
    """
    parameters.check_choice("method", method, ("auto", "resample"))
    parameters.check_seed(random_state)
    parameters.check_count("n_resamples", n_resamples, 2)
    if is_classifier(estimator):
        raise ValueError("Only a regressor's squared error splits into bias², variance and noise.")
    if (truth is None) == (y is None) or (truth is None) != (noise_std is None):
        raise ValueError("Give either truth and noise_std, or y.")
    if (param_name is None) != (param_range is None):
        raise ValueError("param_name and param_range go together.")
    if (y_test is None) != (X_test is None or truth is not None):
        raise ValueError("y_test goes with X_test, and only for real targets y.")
    X, y, _, _ = target_of(X, y)
    X_test, y_test = (X_test, y_test) if y_test is None else target_of(X_test, y_test)[:2]
    values = None if param_range is None else list(param_range)
    if values == []:
        raise ValueError("param_range has no values.")
    models = (
        [for_subsets(estimator).set_params(**{str(param_name): value}) for value in values]
        if values
        else [for_subsets(estimator)]
    )
    seed, points = parameters.seed_from(random_state), X if X_test is None else X_test
    targets = _values(y if truth is None else truth(X), "y" if truth is None else "truth(X)", X)
    expected = targets if X_test is None else _values(y_test if truth is None else truth(X_test), "y_test", X_test)
    if noise_std is not None:
        parameters.check_number("noise_std", noise_std)

    found, methods = [], set()
    for model in progress_bar(models, "model", verbose * (len(models) > 1)):
        exact = (
            None if noise_std is None or method == "resample" else _closed_form(model, X, targets, points, noise_std)
        )
        methods.add("closed form" if exact else "bootstrap" if truth is None else "simulation")
        draws = progress_bar(range(n_resamples), "fit", verbose * (len(models) == 1 and not exact))
        found.append(exact or _resample(model, X, targets, X_test, noise_std, draws, np.random.default_rng(seed)))
    means, variance, mean_variance = np.array(found).swapaxes(0, 1) if values else found[0]
    # The mean of finitely many fits is itself noisy, which would inflate its squared distance.
    distance = (means - expected) ** 2 - mean_variance
    noise = None if noise_std is None else np.full_like(distance, noise_std**2)
    fixed = distance if noise is None else distance + noise
    per_point = Terms(fixed + variance, variance, fixed, None if noise is None else distance, noise)
    averages = [None if terms is None else np.nanmean(terms, axis=-1) for terms in vars(per_point).values()]
    return BiasVariance(*averages, per_point, " and ".join(sorted(methods)), param_name, values)  # type: ignore[arg-type, call-arg]


def _values(values: Any, name: str, X: Any) -> Array:
    array = as_reals(values, name).astype(np.float64)
    check_length(array, name, X.shape[0] if hasattr(X, "shape") else len(X))
    if array.size != len(array):
        raise ValueError(f"{name} must have one value for each row, but its shape is {array.shape}.")
    refuse_non_finite(array.ravel(), name)
    return array.ravel()


def _closed_form(model: Any, X: Any, targets: Array, points: Any, noise_std: float) -> tuple[Array, ...] | None:
    """The fit is linear in y. Its mean is the fit to the truth, and X'(noise) has the covariance σ² R'R."""
    parts = take_apart(model, X, targets)
    if parts is None:
        return None
    rows, moments = parts.rows, Moments.of(parts.rows)
    root = Root.of(rows, moments).matrix[:, : rows.width]
    factor = factorise(rows, moments.gram, parts.unit.scaled(parts.strength), lambda v: gram_times(rows, v))
    null = None if factor.null is None else rows.unshifted(factor.null)
    responses = least_norm(rows, rows.unshifted(factor.solve(root.T)), null, parts.metric)
    tested = model.fit(X, targets)._prediction_rows(points)
    variance = noise_std**2 * tested.squared_margins(np.pad(responses, ((1 - rows.intercept, 0), (0, 0))))
    return model.predict(points), variance, np.zeros_like(variance)


def _resample(
    model: Any, X: Any, targets: Array, X_test: Any, noise_std: float | None, draws: Any, rng: np.random.Generator
) -> tuple[Array, ...]:
    """Each point's mean prediction, the predictions' variance and that of their mean, by Welford's updates."""
    counts = means = squares = np.zeros(1)
    for _ in draws:
        is_judged = np.ones(1, bool)
        if noise_std is None:
            picks = rng.integers(0, len(targets), len(targets))
            model.fit(_safe_indexing(X, picks), targets[picks])
            is_judged = is_judged if X_test is not None else np.bincount(picks, minlength=len(targets)) == 0
        else:
            model.fit(X, targets + noise_std * rng.standard_normal(len(targets)))
        predictions = np.ravel(model.predict(X if X_test is None else X_test))
        counts, gaps = counts + is_judged * np.ones_like(predictions), (predictions - means) * is_judged
        means = means + gaps / np.maximum(counts, 1)
        squares = squares + gaps * (predictions - means)
    counts = np.where(counts > 1, counts, np.nan)  # a row that was nearly always drawn cannot be judged
    return means, squares / (counts - 1), squares / (counts - 1) / counts
