"""The search over a grid of penalties, which grows while the best value lies on its edge."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from linfast._rows import Rows
from linfast._solvers.heavy import spreads_of
from linfast._typing import Array
from linfast._validation import as_reals

GROWTH = 4  # values added at a time
MOST_GROWTHS = 16
TIED = 1e-14  # the same scores, summed in another order
FLAT = 1e-7  # a relative gain in score below this is not worth following


class GridEdgeWarning(UserWarning):
    """The best value in the user's grid is its first or its last, so a better one may lie outside."""


def as_grid(values: Any, name: str, *, with_zero: bool = False) -> Array:
    grid = np.atleast_1d(as_reals(values, name)).astype(np.float64)
    if grid.ndim != 1 or not grid.size or not (np.isfinite(grid) & ((grid > 0) | (with_zero & (grid == 0)))).all():
        raise ValueError(f"{name} must be a list of finite numbers {'of at least' if with_zero else 'above'} 0.")
    return grid


def column_scales(rows: Rows, shape: Array) -> Array:
    """log10 of the least and the median centred sum of squares, for each unit of penalty, among the columns."""
    moments = rows.without_targets().column_moments()[:, :, 0]
    spread, squares = spreads_of(moments, rows.intercept), moments[1]
    is_used = (spread > 1e-13 * squares) & (shape > 0)
    sizes = np.sort(spread[is_used] / shape[is_used]) if is_used.any() else np.ones(1)
    return np.log10(sizes[[0, len(sizes) // 2]])


def best_of(scores: Array, tie_breaks: Array | None = None) -> int:
    """The first column with the highest mean over the folds; of equal ones, with the highest mean tie break."""
    means = scores.mean(axis=0)
    if np.isnan(means).all():
        raise ValueError(
            "Every score is NaN. Each test fold needs a sample_weight above zero; for R² in two rows, and for ROC AUC "
            "in both classes."
        )
    if tie_breaks is None:
        return int(np.nanargmax(means))
    tied = np.flatnonzero(means >= np.nanmax(means) - TIED * abs(np.nanmax(means)))
    return int(tied[tie_breaks[:, tied].mean(axis=0).argmax()])


def _rising_edge(grid: Array, scores: Array) -> int:
    """-1 or 1 if the score is best at, and still rising towards, the low or the high end; else 0."""
    order, means, best = np.argsort(grid), scores.mean(axis=0), best_of(scores)
    for side, (edge, inner) in [(-1, order[:2]), (1, order[::-1][:2])] if len(grid) > 1 else []:
        if best == edge and grid[edge] > 0 and means[edge] - means[inner] > FLAT * abs(means[edge]):
            return side
    return 0


def search(score: Callable[[Array], tuple[Array, ...]], grid: Array, name: str, may_grow: bool) -> tuple[Array, ...]:
    """The final grid, and the results of `score` on it. Those have the grid on axis 1, and the scores first."""
    results = score(grid)
    for _ in range(MOST_GROWTHS * may_grow):
        if not (side := _rising_edge(grid, results[0])):
            break
        added = (grid[0 if side < 0 else -1] * (grid[1] / grid[0]) ** (side * np.arange(1, GROWTH + 1)))[::side]
        grid = np.concatenate([grid, added][::side])
        results = tuple(np.concatenate(pair[::side], axis=1) for pair in zip(results, score(added), strict=True))
    if not may_grow and (side := _rising_edge(grid, results[0])):
        edge = f"{'smallest' if side < 0 else 'largest'} of {name}, {grid[best_of(results[0])]:.3g}"
        warnings.warn(f"The best value is the {edge}. Extend {name}, or leave it out.", GridEdgeWarning, stacklevel=3)
    return grid, *results
