"""One fitted model beside its data."""

import contextlib
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import scipy.sparse as sp
from sklearn.base import is_classifier
from sklearn.metrics import PredictionErrorDisplay

from linfast._extras import import_extra
from linfast._frames.batch import Batch
from linfast._inference import Summary
from linfast._sources import as_source
from linfast._typing import Array
from linfast.plot._axes import Axes, axes_or_new, literal

MOST_POINTS = 3000
MOST_NAMED_CLASSES = 20


def _data(model: Any, X: Any, y: Any, many_targets: bool = False) -> tuple[Any, Array]:
    """X without any targets that y names, and the targets in the fit's order."""
    if as_source(X) is not None:
        raise ValueError("A plot needs its rows in memory. Pass a sample of them.")
    batch = Batch.of(X, y, many_targets=many_targets).ordered_like(getattr(model, "_schema", None))
    X, y, _ = batch.without_index().native()
    y = np.asarray(y)
    if y.shape[:1] != (batch.n_rows,) or (y.size > len(y) and not many_targets):
        raise ValueError(f"X has {batch.n_rows} rows, but y has the shape {y.shape}.")
    return X, y.ravel()


def _fitted_columns(model: Any, X: Any) -> Any:
    """Of a frame, only those that the model was fitted on."""
    frame, schema = nw.from_native(X, eager_only=True, pass_through=True), getattr(model, "_schema", None)
    if frame is X or schema is None or not set(schema.names) < set(frame.columns):
        return X
    return frame.select(schema.names).to_native()


def _columns(model: Any, X: Any, count: int) -> tuple[Array, list[str]]:
    frame, schema = nw.from_native(X, eager_only=True, pass_through=True), getattr(model, "_schema", None)
    for name, dtype in frame.schema.items() if frame is not X else ():
        if dtype in (nw.String, nw.Categorical, nw.Enum) or (schema and name in schema.coded_numbers):
            raise ValueError(f"This plot needs columns of numbers, but {name!r} is a category.")
    values = np.asarray(X.toarray() if sp.issparse(X) else X, dtype=float)
    if values.ndim != 2 or values.shape[1] != count:
        raise ValueError(f"This plot needs X with {count} column(s), but its shape is {values.shape}.")
    return values, list(map(literal, frame.columns)) if frame is not X else [f"x{j}" for j in range(count)]


def _like(X: Any, values: Array) -> Any:
    """New rows in the form of X, so that a model fitted on a data frame finds its columns."""
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if frame is X:
        return values
    return nw.from_dict(dict(zip(frame.columns, values.T, strict=True)), backend=frame.implementation).to_native()


def _thinned(values: Array, share: float) -> Array:
    """That share of the rows, but enough to be seen."""
    return np.random.default_rng(0).permutation(values)[: max(50, round(share * len(values)))]


def coefficients(summary: Summary, *, intercept: bool = False, ax: Axes | None = None) -> Axes:
    """A summary's coefficients with their confidence intervals. Aliased ones are marked and not drawn."""
    if not isinstance(summary, Summary):
        raise TypeError(f"Expected the result of model.summary(X, y), not {type(summary).__name__}.")
    ax = axes_or_new(ax)
    shown = np.ones(summary.coef.shape, bool)
    shown[..., : summary._intercept and not intercept] = False
    names = np.array(summary._row_labels(), object).reshape(shown.shape)[shown]
    aliased, bounds = summary.aliased[shown], summary.conf_int[shown]
    ax.hlines(np.arange(len(names)), *bounds.T)
    ax.plot(np.where(aliased, np.nan, summary.coef[shown]), np.arange(len(names)), "o")
    ax.axvline(0, color="grey", linewidth=0.8)
    ax.set_yticks(range(len(names)), [literal(n) + " (aliased)" * int(a) for n, a in zip(names, aliased, strict=True)])
    ax.set(ylim=(len(names) - 0.5, -0.5), xlabel=f"coefficient, with its {100 * summary.level:g}% interval")
    return ax


def residuals(model: Any, X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """A regressor's residuals against its predictions, for up to 3,000 rows."""
    ax = axes_or_new(ax)
    X, y = _data(model, X, y, many_targets=True)
    options = {"subsample": MOST_POINTS, "random_state": 0, "scatter_kwargs": {"s": 10, "alpha": 0.5}}
    return PredictionErrorDisplay.from_predictions(y, np.ravel(model.predict(X)), ax=ax, **options).ax_


def fitted_curve(model: Any, X: Any, y: Any, *, summary: Summary | None = None, ax: Axes | None = None) -> Axes:
    """A regression on one column, with its confidence and prediction bands where it has a valid summary.

    The bands are those of `summary`, or else of the model's own on X and y. At most 3,000 rows are drawn.
    """
    if is_classifier(model):
        raise ValueError("fitted_curve draws a regressor. For a classifier, see decision_boundary.")
    ax = axes_or_new(ax)
    label, (X, y) = y if isinstance(y, str) else getattr(y, "name", None), _data(model, X, y)
    values, (name,) = _columns(model, X := _fitted_columns(model, X), 1)
    grid, shown = np.linspace(values.min(), values.max(), 400), _thinned(np.arange(len(y)), MOST_POINTS / len(y))
    rows = _like(X, grid[:, None])
    ax.scatter(values[shown, 0], y[shown], s=10, color="grey", label="data")
    colour = ax.plot(grid, model.predict(rows), label="fit")[0].get_color()
    if summary is None and hasattr(model, "summary"):
        with contextlib.suppress(ValueError):  # the fit is penalised, say, or of other rows
            summary = model.summary(X, y)
    if summary is not None:
        level = f"{100 * summary.level:g}%"
        ax.fill_between(
            grid, *summary.confidence_interval(rows).T, color=colour, alpha=0.3, label=f"{level} for the mean"
        )
        ax.fill_between(
            grid, *summary.prediction_interval(rows).T, color=colour, alpha=0.1, label=f"{level} for a new row"
        )
    ax.set(xlabel=name, ylabel=literal(label or "y"))
    ax.legend(fontsize="small")
    return ax


def decision_boundary(model: Any, X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """Where a classifier or pipeline on two columns changes its mind, shaded by its probabilities if it has any.

    About 3,000 of the rows are drawn, and at least 50 of each class that has so many.
    """
    ax, (X, y), count = axes_or_new(ax), _data(model, X, y), len(model.classes_)
    if not any((y == label).any() for label in model.classes_):
        raise ValueError(f"y has none of the model's classes, {model.classes_.tolist()}.")
    maps = import_extra("matplotlib", "linfast.plot").colormaps
    colours = (maps["tab10"] if count <= 10 else maps["turbo"].resampled(count))(np.arange(count))[:, :3]
    values, names = _columns(model, X := _fitted_columns(model, X), 2)
    margin = 0.06 * np.ptp(values, axis=0) + (np.ptp(values, axis=0) == 0)
    first, second = np.meshgrid(*np.linspace(values.min(axis=0) - margin, values.max(axis=0) + margin, 250).T)
    rows, has_probabilities = _like(X, np.c_[first.ravel(), second.ravel()]), hasattr(model, "predict_proba")
    scores = model.predict_proba(rows) if has_probabilities else model.decision_function(rows)
    scores = (np.c_[-scores, scores] if scores.ndim == 1 else scores).reshape(*first.shape, -1)
    shares = scores if has_probabilities else np.eye(len(colours))[scores.argmax(axis=2)]
    extent = (first.min(), first.max(), second.min(), second.max())
    ax.imshow(0.55 + 0.45 * (shares @ colours), extent=extent, origin="lower", aspect="auto")
    if has_probabilities and len(colours) == 2:
        levels = ax.contour(first, second, scores[..., 1], [0.1, 0.3, 0.7, 0.9], colors="dimgrey", linewidths=0.5)
        ax.clabel(levels, fontsize="x-small")
    for k, label in enumerate(model.classes_):
        lead = scores[..., k] - np.delete(scores, k, axis=2).max(axis=2)
        if lead.min() < 0 < lead.max():
            ax.contour(first, second, lead, [0], colors="black", linewidths=1.3)
        members = _thinned(values[y == label], MOST_POINTS / len(y))
        ax.scatter(*members.T, s=16, color=colours[k], edgecolors="white", linewidths=0.4, label=literal(label))
    ax.set(xlabel=names[0], ylabel=names[1])
    if count <= MOST_NAMED_CLASSES:
        ax.legend(fontsize="small", loc="upper right")
    return ax
