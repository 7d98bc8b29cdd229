"""Sums over many overlapping sets of rows, from one pass over the parts that they share."""

from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import check_cv

from linfast._rows import ArrayRows, Rows
from linfast._typing import Array

MOST_CELLS = 24


class Part(NamedTuple):
    """A set of rows, also written as some whole cells and whatever is left."""

    rows: Rows
    cells: list[int]
    rest: Rows | None


class Fold(NamedTuple):
    train: Part
    test: Part


class Folds(NamedTuple):
    """Cells are disjoint sets of rows. Sums are only ever added, so no cancellation can cost them digits."""

    cells: list[Rows]
    folds: list[Fold]
    whole: Part

    def summed(self, measure: Callable[[Rows], Any]) -> Callable[[Part], Any]:
        """A function that gives `measure` of any part. Its results need a method `plus`."""
        by_cell = [measure(cell) for cell in self.cells]

        def total(part: Part) -> Any:
            pieces = [by_cell[cell] for cell in part.cells] + ([] if part.rest is None else [measure(part.rest)])
            return reduce(lambda a, b: a.plus(b), pieces)

        return total


def split_indices(cv: Any, X: Any, y: Any, groups: Any, is_classifier: bool) -> list[tuple[Array, Array]]:
    """The training and test positions of each split of any scikit-learn splitter."""
    positions = np.arange(X.shape[0] if hasattr(X, "shape") else len(X))
    splits = []
    for split in check_cv(cv, y, classifier=is_classifier).split(X, y, groups):
        if not all(np.size(side) for side in split):
            raise ValueError("cv gave a split with no training rows or no test rows.")
        train, test = (positions[np.asarray(side)] for side in split)  # also resolves masks and negative positions
        splits.append((train, test))
    if not splits:
        raise ValueError("cv gave no splits. A generator of splits can be used only once.")
    return splits


def folds_of(rows: ArrayRows, splits: list[tuple[Array, Array]]) -> Folds:
    """The test sets become the cells, if they do not overlap."""
    n_cells = min(len(splits), MOST_CELLS)
    cell_of = np.full(rows.n_rows, n_cells, np.uint8)
    for number, (_, test) in enumerate(splits):
        cell_of[test] = number * n_cells // len(splits)
    if np.count_nonzero(cell_of < n_cells) < sum(len(test) for _, test in splits):
        n_cells, cell_of[:] = 0, 0
    sizes = np.bincount(cell_of, minlength=n_cells + 1)

    def part(picks: Array) -> Part:
        cells, has_repeats = cell_of[picks], not (picks[1:] > picks[:-1]).all() and np.bincount(picks).max() > 1
        is_whole = (np.bincount(cells, minlength=n_cells + 1) == sizes) & (not has_repeats)
        is_whole[n_cells] = False
        rest = None if sizes[is_whole].sum() == len(picks) else rows.subset(picks[~is_whole[cells]])
        return Part(rows.subset(picks), np.flatnonzero(is_whole).tolist(), rest)

    cells: list[Rows] = [rows.subset(np.flatnonzero(cell_of == cell)) for cell in range(n_cells)]
    whole = part(np.arange(rows.n_rows))._replace(rows=rows)
    return Folds(cells, [Fold(part(train), part(test)) for train, test in splits], whole)
