"""How gradient descent went."""

from typing import Any

import numpy as np

from linfast import _parameters as parameters
from linfast._descent.problem import DivergenceError, Problem
from linfast._rows import Rows
from linfast._sgd_base import DescentModel
from linfast._training import SAME, classification_rows, regression_rows
from linfast._typing import Array
from linfast.plot._axes import Axes, axes_or_new, labelled, literal


def loss_curves(models: Any, *, ax: Axes | None = None) -> Axes:
    """The objective by epoch. `models` is one, a list or a dict by label; a `DivergenceError` serves as a model."""
    ax = axes_or_new(ax)
    least, most = np.inf, 0.0
    for label, model in labelled(models).items():
        losses = np.array(model.loss_curve if isinstance(model, DivergenceError) else model.loss_curve_)
        ax.plot(np.arange(1, len(losses) + 1), losses, marker="." if len(losses) < 50 else "", label=literal(label))
        least, most = losses.min(initial=least), losses.max(initial=most)
    ax.set(xlabel="epoch", ylabel="objective", yscale="log" if 0 < 20 * least < most else "linear")
    ax.xaxis.get_major_locator().set_params(integer=True)
    ax.legend()
    return ax


def _objective_on(grid: Array, problem: Problem, rows: Rows) -> Array:
    """At each column of `grid`, which holds unshifted coefficients."""
    return np.array(problem.values(rows, rows.total_weight(), list(rows.shifted(grid).T[:, :, None])))


def _trajectory(model: Any, terms: list[str]) -> Array:
    """Their coefficients at each stored step, or just at the end."""
    points = model._stacked_coef().T
    if hasattr(model, "coef_path_"):
        points = np.c_[model.intercept_path_, model.coef_path_.reshape(len(model.coef_path_), -1)]
    return points[:, _places(model, terms)]


def _places(model: Any, terms: Any) -> list[int]:
    """Among the intercept and the slopes."""
    names = ["intercept", *model._term_names()]
    places = {name: place for place, name in enumerate(names) if place or model.fit_intercept}
    places |= {number: 1 + number % (len(names) - 1) for number in range(1 - len(names), len(names) - 1)}
    chosen = [places.get(term, -1) for term in terms]
    if len(chosen) != 2 or len(set(chosen) - {-1}) != 2:
        raise ValueError(f"terms must be two different fitted terms among {names[1 - model.fit_intercept :]}.")
    return chosen


def loss_surface(
    models: Any,
    X: Any,
    y: Any,
    *,
    terms: Any = None,
    ranges: Any = None,
    n_points: int = 101,
    kind: str = "contour",
    sample_weight: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """The objective on a grid of two coefficients, its grid minimum, and each model's way across it.

    `models` are fitted `SGDRegressor`s or two-class `SGDClassifier`s, with `store_path=True` for their ways. The
    first gives the objective and the coefficients that are held fixed. `terms` are two of "intercept" and the
    columns' names or numbers; the default is the last two. `ranges` is a (low, high) for each. `kind` is
    "contour" or "surface", which needs a 3-D `ax`.
    """
    parameters.check_choice("kind", kind, ("contour", "surface"))
    parameters.check_count("n_points", n_points, 2)
    models = labelled(models)
    first = next(iter(models.values()))
    if not all(isinstance(m, DescentModel) and m._stacked_coef().shape[1] == 1 for m in models.values()):
        raise ValueError("A loss surface needs fitted SGDRegressors, or SGDClassifiers of two classes.")
    names = ["intercept", *first._term_names()]
    chosen = _places(first, names[-2:] if terms is None else terms)
    if hasattr(first, "classes_"):
        rows = classification_rows(first, X, y, sample_weight, relation=SAME).rows
    else:
        rows = regression_rows(first, X, y, sample_weight, relation=SAME, single_target=True)
    problem = first._problem(1)
    ways = {label: _trajectory(model, [names[place] for place in chosen]) for label, model in models.items()}

    def objective(points: Array) -> Array:
        grid = first._stacked_coef().repeat(len(points), axis=1)
        grid[chosen] = points.T
        return _objective_on(grid[1 - rows.intercept :], problem, rows)

    if ranges is None:
        visited, end = np.concatenate(list(ways.values())), first._stacked_coef()[chosen, 0]
        reach = np.maximum(np.ptp(visited, axis=0), 0.5 * abs(end) + (end == 0))
        ranges = np.c_[visited.min(axis=0) - 0.2 * reach, visited.max(axis=0) + 0.6 * reach]
    mesh = np.meshgrid(*(np.linspace(low, high, n_points) for low, high in ranges))
    points = np.c_[mesh[0].ravel(), mesh[1].ravel()]
    values = objective(points)
    ax, heights = axes_or_new(ax, projection="3d" if kind == "surface" else None), values.reshape(mesh[0].shape)
    if kind == "surface":
        ax.computed_zorder = False
        ax.plot_surface(*mesh, heights, cmap="Greys_r", alpha=0.55, linewidth=0)
        ax.set_zlabel("objective")
    elif np.ptp(values):
        levels = values.min() + np.ptp(values) * np.linspace(0.04, 1, 14) ** 2
        ax.clabel(ax.contour(*mesh, heights, levels, colors="silver", linewidths=0.8), fontsize="x-small", fmt="%.3g")

    def draw(points: Array, *style: Any, **options: Any) -> None:
        ax.plot(*points.T, *[objective(points)] * (kind == "surface"), *style, **options)

    # The longest ways are the most tangled, so they go underneath.
    for label, way in ways.items():
        marker = "." if len(way) <= 100 else ""
        draw(way, marker=marker, linewidth=1.2 if marker else 0.7, zorder=3 + 1 / len(way), label=literal(label))
    draw(points[[values.argmin()]], "k*", markersize=12, zorder=5, label=f"grid minimum, {values.min():.4g}")
    ax.set(xlabel=literal(names[chosen[0]]), ylabel=literal(names[chosen[1]]))
    ax.legend(fontsize="small")
    return ax
