"""Scores, errors and coefficients against the amount of data or a parameter."""

from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.model_selection import LearningCurveDisplay, ValidationCurveDisplay

from linfast._base import LinearModel
from linfast._selection import curves
from linfast._selection.bias_variance import BiasVariance
from linfast._typing import Array
from linfast.plot._axes import Axes, axes_or_new, lay_out, literal

MOST_NAMED_LINES = 10


def _shown_scores(estimator: Any, scoring: Any, train: Array, test: Array) -> dict[str, Any]:
    """Losses are shown as losses, not as negative scores."""
    name = scoring or ("accuracy" if is_classifier(estimator) else "R²")
    name = name if isinstance(name, str) else getattr(name, "__name__", "score")
    sign = -1 if name.startswith("neg_") else 1
    label = literal(name.removeprefix("neg_").replace("roc_auc", "ROC AUC").replace("_", " "))
    return {"train_scores": sign * train, "test_scores": sign * test, "score_name": label}


def learning_curve(estimator: Any, X: Any, y: Any, *, ax: Axes | None = None, **options: Any) -> Axes:
    """Training and test scores, ± one standard deviation over the folds. `options` go to `linfast.learning_curve`."""
    ax = axes_or_new(ax)
    sizes, train, test, *_ = curves.learning_curve(estimator, X, y, **options)
    shown = _shown_scores(estimator, options.get("scoring"), train, test)
    return LearningCurveDisplay(train_sizes=sizes, **shown).plot(ax, line_kw={"marker": "."}).ax_


def validation_curve(
    estimator: Any, X: Any, y: Any, *, param_name: str, param_range: Any, ax: Axes | None = None, **options: Any
) -> Axes:
    """The same against a parameter. `options` go to `linfast.validation_curve`."""
    ax = axes_or_new(ax)
    train, test = curves.validation_curve(estimator, X, y, param_name=param_name, param_range=param_range, **options)
    shown = _shown_scores(estimator, options.get("scoring"), train, test)
    display = ValidationCurveDisplay(param_name=literal(param_name), param_range=lay_out(ax, param_range), **shown)
    ticks = None if ax.xaxis.isDefault_majloc else (ax.get_xticks(), [t.get_text() for t in ax.get_xticklabels()])
    display.plot(ax, line_kw={"marker": "."})
    if ticks is not None:  # the display sets the scale, which forgets them
        ax.set_xticks(*ticks)
    return ax


def bias_variance(result: BiasVariance, *, ax: Axes | None = None) -> Axes:
    """The terms of a `linfast.bias_variance` result against its parameter."""
    if result.param_range is None:
        raise ValueError("There is nothing to plot against. Give bias_variance a param_name and a param_range.")
    ax = axes_or_new(ax)
    positions = lay_out(ax, result.param_range)
    if result.noise is None:
        ax.plot(positions, result.bias_squared_plus_noise, ".-", label="bias² + noise (inseparable)")
    else:
        ax.plot(positions, result.bias_squared, ".-", label="bias²")
        ax.plot(positions, result.noise, ":", color="grey", label="noise")
    ax.plot(positions, result.variance, ".-", label="variance")
    ax.plot(positions, result.error, ".-", color="black", label="expected error")
    ax.set(xlabel=literal(result.param_name), ylabel="squared error")
    ax.legend()
    return ax


def coefficient_path(estimator: Any, X: Any, y: Any, values: Any, *, ax: Axes | None = None) -> Axes:
    """Each coefficient against the `values` of the estimator's alpha or C. The ten largest are named."""
    if not (isinstance(estimator, LinearModel) and "alpha" in estimator.get_params()):
        raise TypeError(f"A path needs a linfast estimator with an alpha or a C, not {type(estimator).__name__}.")
    name = "C" if estimator.get_params().get("alpha") is None else "alpha"
    ax = axes_or_new(ax)
    fits = [clone(estimator).set_params(**{name: value}).fit(X, y) for value in values]
    # An unpenalised fit has no term for a reference level, whose coefficient is zero.
    names = max((fit._term_names() for fit in fits), key=len)
    path = np.zeros((len(fits), len(np.atleast_2d(fits[0].coef_)) * len(names)))
    for coefs, fit in zip(path, fits, strict=True):
        coefs.reshape(-1, len(names))[:, np.isin(names, fit._term_names())] = fit.coef_
    outputs = getattr(fits[0], "classes_", range(path.shape[1] // len(names)))
    names = names if path.shape[1] == len(names) else [f"{output}: {term}" for output in outputs for term in names]
    positions, order = lay_out(ax, values), np.argsort(-abs(path).max(axis=0))
    if len(order) > MOST_NAMED_LINES:
        ax.plot(positions, path[:, order[MOST_NAMED_LINES:]], color="lightgrey", linewidth=0.8)
    for column in order[:MOST_NAMED_LINES]:
        ax.plot(positions, path[:, column], label=literal(names[column]))
    ax.axhline(0, color="black", linewidth=0.6)
    ax.set(xlabel=name, ylabel="coefficient")
    ax.legend(fontsize="small")
    return ax
