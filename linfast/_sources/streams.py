"""Sources that are read in order, a batch at a time, in this process."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from linfast._frames.batch import Batch
from linfast._progress import progress_bar
from linfast._threads import available_threads
from linfast._typing import Array

READ_AGAIN = (
    "This fit needs more than one pass over the rows, but the source can be read only once, or changed between "
    "passes. Pass linfast.Batches(function), where each call of the function starts the same rows afresh."
)


class Batches:
    """Rows that arrive in batches, from anything that can be iterated again.

    Each call of `function` must start afresh and yield the same rows. A batch is a pandas, polars or pyarrow
    table, for `fit(batches, "target")`; or a tuple `(X, y)` or `(X, y, sample_weight)`, for `fit(batches)`.
    """

    def __init__(self, function: Callable[[], Iterable]) -> None:
        if not callable(function):
            raise TypeError(f"Batches needs a function that returns the batches, not {type(function).__name__}.")
        self.function = function

    def open(self, names: list[str] | None) -> Iterable:
        return self.function()


class Roles(NamedTuple):
    """The arguments that came with the source: names of its columns, or None."""

    y: Any = None
    weights: Any = None
    groups: Any = None
    many_targets: bool = False

    def batch(self, item: Any) -> Batch:
        if not isinstance(item, tuple):
            return Batch.of(item, *self[:3], many_targets=self.many_targets)
        if not 2 <= len(item) <= 4:
            raise ValueError(f"A batch must be a table, (X, y) or (X, y, sample_weight), not {len(item)} things.")
        given = [*item[1:], None, None]
        y, weights, groups = (own if own is not None else name for own, name in zip(given, self[:3], strict=False))
        return Batch.of(item[0], y, weights, groups, many_targets=self.many_targets)


def in_batch(number: int, function: Callable[..., Any], *arguments: Any) -> Any:
    """Row numbers in messages count within a batch, so say which."""
    try:
        return function(*arguments)
    except ValueError as error:
        raise ValueError(f"In batch {number}: {error}") from None


class Source(ABC):
    is_local = True  # its rows may be brought into this process

    @abstractmethod
    def threads(self, n_jobs: int | None) -> int | None:
        """For the kernels, on one batch."""

    @abstractmethod
    def bound(self, y: Any, weights: Any, groups: Any, many_targets: bool) -> Roles:
        """Take in the other arguments of a fit."""

    @abstractmethod
    def reduce(self, function: Callable[[int, Any], Any], merge: Callable[[Any, Any], Any], verbose: int) -> Any:
        """Merge function(number, item) over the batches, in order, passing over results of None."""

    @abstractmethod
    def map(self, method: Callable[[Any], Array], names: list[str] | None, example: Array) -> Any:
        """A method's result for every row. Only the named columns are needed; `example` is a result."""


def merging(merge: Callable[[Any, Any], Any], results: Iterable) -> Any:
    merged = None
    for result in results:
        merged = result if merged is None else merged if result is None else merge(merged, result)
    return merged


class Stream(Source):
    def __init__(
        self,
        open_batches: Callable[[list[str] | None], Iterable],
        *,
        is_one_shot: bool = False,
        has_threads: bool = False,
    ) -> None:
        """A reader that `has_threads` works on the next batch while we work on this one."""
        self.open, self.is_one_shot, self.has_threads = open_batches, is_one_shot, has_threads
        self.n_rows: int | None = None  # in the first pass

    def threads(self, n_jobs: int | None) -> int | None:
        return n_jobs or (max(1, available_threads() // 2) if self.has_threads else None)

    def bound(self, y: Any, weights: Any, groups: Any, many_targets: bool) -> Roles:
        for name, value in [("y", y), ("sample_weight", weights), ("groups", groups)]:
            if not all(
                isinstance(v, str) for v in (value if type(value) is list else [] if value is None else [value])
            ):
                raise ValueError(f"With rows that are streamed, {name} must name a column, or come in each batch.")
        return Roles(y, weights, groups, many_targets)

    def items(self, verbose: int, names: list[str] | None = None) -> Iterator[tuple[int, Any]]:
        if self.is_one_shot and self.n_rows is not None:
            raise ValueError(READ_AGAIN)
        count = 0
        # Data loaders yield [X, y] as a list.
        items = (tuple(i) if type(i) is list and np.ndim(i[0] if i else 0) == 2 else i for i in self.open(names))
        for number, item in enumerate(progress_bar(items, "row", verbose, self.n_rows, length_of)):
            count += length_of(item)
            if length_of(item):
                yield number, item
        if self.n_rows not in (None, count):
            raise ValueError(READ_AGAIN)
        self.n_rows = count

    def reduce(self, function: Callable[[int, Any], Any], merge: Callable[[Any, Any], Any], verbose: int) -> Any:
        return merging(merge, (in_batch(number, function, number, item) for number, item in self.items(verbose)))

    def map(self, method: Callable[[Any], Array], names: list[str] | None, example: Array) -> Array:
        items = ((number, item[0] if isinstance(item, tuple) else item) for number, item in self.items(0, names))
        return np.concatenate([example[:0], *(in_batch(number, method, item) for number, item in items)])


def length_of(item: Any) -> int:
    X = item[0] if isinstance(item, tuple) and item else item
    return X.shape[0] if hasattr(X, "shape") else len(X)
