"""Rows that are read afresh, a block at a time, for every pass: from files, from batches or on Dask's workers."""

from collections.abc import Callable, Iterator
from functools import partial
from operator import methodcaller
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from linfast._frames.table import concatenate
from linfast._rows.array import ArrayRows
from linfast._rows.base import Rows, add
from linfast._rows.chunk import Chunk
from linfast._sources.streams import Stream
from linfast._typing import Array

if TYPE_CHECKING:
    from linfast._basis import Basis
    from linfast._moments import Moments
    from linfast._reading import Reader
    from linfast._sources.streams import Roles, Source
    from linfast._sources.survey import Reservoir, Survey

READ_CYCLES = 10  # for each value
Selection = Callable[[int, ArrayRows], Array]  # from a batch's number and rows to a mask of those in use


class Recipe(NamedTuple):
    """All that a worker needs to make a block of rows from a batch."""

    roles: Roles
    reader: Reader
    views: tuple[Callable[[ArrayRows], ArrayRows], ...] = ()
    selection: Selection | None = None

    def viewed(self, rows: ArrayRows) -> ArrayRows:
        for view in self.views:
            rows = view(rows)
        return rows

    def block(self, number: int, item: Any) -> ArrayRows | None:
        rows = self.reader.exploring(self.roles.batch(item), centre=False)[0]
        rows.batch = number
        if self.selection is not None:
            rows = rows.subset(np.flatnonzero(self.selection(number, rows)))
        return self.viewed(rows) if rows.n_rows else None


def _on_block(recipe: Recipe, function: Callable[[ArrayRows], Any], number: int, item: Any) -> Any:
    block = recipe.block(number, item)
    return None if block is None else function(block)


def _drawn(share: float, seed: int, start: int, stop: int) -> Array:
    """One random row from each stretch of 1 / share, for the stretches that cover these rows."""
    first, last = max(0, int(start * share) - 1), int(stop * share) + 1
    edges = np.ceil(np.arange(first, last + 1) / share)
    draws = np.random.Generator(np.random.PCG64(seed).advance(first)).random(last - first)
    return (edges[:-1] + draws * np.diff(edges)).astype(np.int64)


def _on_side(
    first_rows: dict[int, int], share: float, seed: int, is_drawn: bool, number: int, rows: ArrayRows
) -> Array:
    start, stop = first_rows[number], first_rows[number] + rows.n_rows
    return np.isin(np.arange(start, stop), _drawn(share, seed, start, stop), invert=not is_drawn)


class PartitionedRows(Rows):
    """Every view of these rows is the same view of each block, and of a one-row model that gives the attributes."""

    is_read_anew = True

    def __init__(
        self,
        source: Source,
        recipe: Recipe,
        survey: Survey,
        model: ArrayRows,
        reservoir: Reservoir | None,
        verbose: int,
    ) -> None:
        self.source, self.survey, self.reservoir, self.verbose = source, survey, reservoir, verbose
        self.n_rows, self.tally = sum(survey.sizes.values()), [1.0]
        self.first_rows = dict(zip(survey.sizes, np.cumsum([0, *survey.sizes.values()]).tolist(), strict=False))
        self.known_moments: Moments | None = survey.moments
        self.known_weight: float | None = float(survey.totals.sum())
        self.can_sample = reservoir is not None
        self._adopt(recipe, model)

    def _adopt(self, recipe: Recipe, model: ArrayRows) -> None:
        self.recipe, self.model = recipe, model
        for name in ("width", "intercept", "shift", "target_shift", "n_dense", "n_exclusive", "schema", "n_jobs"):
            setattr(self, name, getattr(model, name))
        self.n_stored = self.survey.n_stored / sum(self.survey.sizes.values())
        self.precision = max(model.precision, self.survey.precision)

    @property
    def precisions(self) -> Array:
        return self.model.precisions.clip(self.precision)

    def __getstate__(self) -> dict[str, Any]:
        """A pass's function may mention these rows; only their description travels with it."""
        return {name: v for name, v in vars(self).items() if name not in ("source", "survey", "model", "known_moments")}

    def _copy(self, **changes: Any) -> Self:
        rows = object.__new__(type(self))
        vars(rows).update(vars(self), known_moments=None, **changes)
        return rows

    def _viewed(self, method: str, *arguments: Any) -> Self:
        view, rows = methodcaller(method, *arguments), self._copy()
        rows._adopt(self.recipe._replace(views=(*self.recipe.views, view)), view(self.model))
        return rows

    def selecting(self, selection: Selection, n_rows: int) -> Self:
        recipe = self.recipe._replace(selection=selection)
        return self._copy(recipe=recipe, n_rows=n_rows, known_weight=None, can_sample=False)

    def reduce[Result](
        self,
        function: Callable[[Chunk], Result],
        cycles: float,
        merge: Callable[[Result, Result], Result] = add,
        most_rows: int | None = None,
        reads_columns: bool = True,
    ) -> Result:
        self.tally[0] += 1
        return self.source.reduce(
            partial(_on_block, self.recipe, methodcaller("reduce", function, cycles, merge, most_rows)),
            merge,
            self.verbose,
        )

    def blocks(self) -> Iterator[ArrayRows]:
        assert isinstance(self.source, Stream)
        self.tally[0] += 1
        yield from filter(None, (self.recipe.block(*numbered) for numbered in self.source.items(self.verbose)))

    @property
    def n_blocks(self) -> int:
        return len(self.survey.sizes)

    def read_cycles(self) -> float:
        return READ_CYCLES * (self.n_dense + 3 * self.n_stored) + 2e7 * self.n_blocks / self.n_rows * (
            not self.source.is_local
        )

    def _kept_rows(self) -> ArrayRows:
        assert self.reservoir is not None
        pieces = [self.recipe.reader.exploring(batch, centre=False)[0] for batch, _ in self.reservoir.pieces]
        weights = np.concatenate([Chunk(p, 0, p.n_rows, 1).weights() for p in pieces]) if self.is_weighted else None
        X, targets = concatenate([p.X for p in pieces]), np.concatenate([p.targets for p in pieces])  # type: ignore[misc]
        return self.recipe.viewed(pieces[0].replace(X=X, targets=targets, weights=weights, groups=None))

    def sample(self, count: int, seed: int) -> ArrayRows:
        """All that the first pass kept, since no sample in memory costs as much as reading again."""
        return self._kept_rows()

    def on_sample[Result](self, count: int, seed: int, function: Callable[[ArrayRows], Result]) -> Result | None:
        if self.can_sample or not hasattr(self.source, "on_one_partition"):
            return function(self._kept_rows()) if self.can_sample else None
        return self.source.on_one_partition(partial(_on_block, self.recipe, function))

    def typical_values(self, count: int) -> Array:
        return self._kept_rows().typical_values(count)

    def total_weight(self) -> float:
        if not (self.is_weighted or self.model.is_weighted):
            return float(self.n_rows)
        return self.known_weight or self.reduce(lambda chunk: float(chunk.weights().sum()), 1)

    def split(self, share: float, seed: int, by_target: bool) -> tuple[Self, Self]:
        """This is fair to classes however they are sorted, and to rows that come in cycles."""
        least = min(share, 1 - share)
        n_drawn = int(self.n_rows * least) + 1
        n_drawn -= int(np.count_nonzero(_drawn(least, seed, self.n_rows, self.n_rows) >= self.n_rows))
        if not 0 < n_drawn < self.n_rows:
            raise ValueError(f"Holding out {share:g} of {self.n_rows} rows leaves one side with no row.")
        rest, drawn = (
            self.selecting(partial(_on_side, self.first_rows, least, seed, is_drawn), count)
            for is_drawn, count in [(False, self.n_rows - n_drawn), (True, n_drawn)]
        )
        return (rest, drawn) if share == least else (drawn, rest)

    @property
    def has_flat_targets(self) -> bool:
        return self.model.has_flat_targets

    @property
    def is_weighted(self) -> bool:
        return self.survey.is_weighted

    def with_shift(self, shift: Array | None, target_shift: Array | None = None) -> Self:
        return self._viewed("with_shift", shift, target_shift)

    def without_targets(self) -> Self:
        return self._viewed("without_targets")

    def expanded(self, basis: Basis) -> Self:
        return self._viewed("expanded", basis)

    def eliminating(self) -> Self:
        return self if self.known_moments else self._viewed("eliminating")

    def with_class_factors(self, factors: Array | None) -> Self:
        return self._viewed("with_class_factors", factors)._copy(known_weight=None)

    def with_class_targets(self, table: Array, means: Array) -> Self:
        return self._viewed("with_class_targets", table, means)
