"""Sums over many overlapping sets of rows, from one pass over the parts that they share."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import KFold, StratifiedKFold, check_cv

from linfast._rows import ArrayRows, Rows
from linfast._rows.partitioned import PartitionedRows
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


def cross_validation_folds(rows: Rows, cv: Any, classes: Array | None = None) -> Folds:
    if isinstance(rows, PartitionedRows):
        return _folds_in_order(rows, cv, classes)
    block = rows.in_memory("cv")
    # Class numbers split as their labels would, and much faster than text.
    return folds_of(block, split_indices(cv, block.X, block.targets, block.groups, classes is not None))


def _in_fold(firsts: dict[int, Array], bounds: Array, fold: int, is_test: bool, number: int, rows: ArrayRows) -> Array:
    """Each class, or all rows as one, is cut into consecutive runs. `firsts` counts the rows before each batch."""
    codes = np.zeros(rows.n_rows, int) if len(bounds) == 1 else rows.targets
    is_inside = np.zeros(rows.n_rows, bool)
    for k, (first, own) in enumerate(zip(firsts[number], bounds, strict=True)):
        is_inside[np.flatnonzero(codes == k)[max(0, own[fold] - first) : max(0, own[fold + 1] - first)]] = True
    return is_inside == is_test


def _folds_in_order(rows: PartitionedRows, cv: Any, classes: Array | None) -> Folds:
    """KFold's or StratifiedKFold's folds, which every batch can find from counts alone."""
    splitter = (KFold if classes is None else StratifiedKFold)(cv or 5) if cv is None or np.isscalar(cv) else cv
    is_stratified = type(splitter) is StratifiedKFold and classes is not None
    if not (is_stratified or type(splitter) is KFold) or splitter.shuffle or rows.recipe.roles.groups:
        raise ValueError(
            "For rows that are not in memory, cv must be a number of folds, or a KFold or StratifiedKFold without "
            "shuffling or groups. Other splitters need every row's label in one place."
        )
    survey, n_folds = rows.survey, splitter.n_splits
    if rows.n_rows < n_folds:
        raise ValueError(f"{rows.n_rows} rows cannot make {n_folds} folds.")
    counts, order = np.array([[size] for size in survey.sizes.values()]), [0]
    if is_stratified and classes is not None:
        labels = classes.tolist()
        counts = np.array([[found.get(label, 0) for label in labels] for found in survey.class_counts.values()])
        order = list(dict.fromkeys(labels.index(label) for found in survey.class_counts.values() for label in found))
    # The rows, sorted by class in order of first appearance, are dealt to the folds in turn.
    ends = np.zeros(len(order), int)
    ends[order] = counts.sum(axis=0)[order].cumsum()
    dealt = [
        (edges[:, None] + n_folds - 1 - np.arange(n_folds)) // n_folds for edges in (ends, ends - counts.sum(axis=0))
    ]
    sizes = dealt[0] - dealt[1]
    firsts = dict(zip(survey.sizes, counts.cumsum(axis=0) - counts, strict=True))
    select = partial(_in_fold, firsts, np.pad(sizes.cumsum(axis=1), ((0, 0), (1, 0))))
    cells, folds, numbers = [], [], list(range(n_folds))
    for fold, size in enumerate(sizes.sum(axis=0).tolist()):
        train, test = (
            rows.selecting(partial(select, fold, side), n) for side, n in [(False, rows.n_rows - size), (True, size)]
        )
        cells.append(test)
        folds.append(Fold(Part(train, numbers[:fold] + numbers[fold + 1 :], None), Part(test, [fold], None)))
    return Folds(list(cells), folds, Part(rows, numbers, None))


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
