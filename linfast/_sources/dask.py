"""Dask arrays and data frames: each partition is summed where it lives, and the sums meet in a tree."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np

from linfast._frames.columns import require_columns
from linfast._sources.streams import Roles, Source, in_batch, length_of, merging
from linfast._typing import Array

FAN_IN = 8


def _apply(function: Callable[[int, Any], Any], number: int, *parts: Any) -> Any:
    return in_batch(number, function, number, parts) if length_of(parts) else None


def _merge_copies(merge: Callable[[Any, Any], Any], *results: Any) -> Any:
    # Merging adds into its first argument, and Dask may need a task's result again after a failure.
    first = next((number for number, result in enumerate(results) if result is not None), None)
    return None if first is None else merging(merge, [copy.deepcopy(results[first]), *results[first + 1 :]])


def _predict(method: Callable[[Any], Array], example: Array, part: Any) -> Array:
    return method(part) if length_of(part) else example[:0]


class DaskSource(Source):
    is_local = False

    def __init__(self, X: Any) -> None:
        if X.ndim != 2:
            raise ValueError(f"Expected a 2D Dask array or a data frame, not {X.ndim} dimension(s).")
        self.X = _whole_rows(X)

    def threads(self, n_jobs: int | None) -> int:
        return n_jobs or 1  # Dask's own threads are the parallelism

    def on_one_partition(self, function: Callable[[int, Any], Any]) -> Any:
        number = len(self.partitions) // 2
        return dask.delayed(partial(_apply, function), pure=False)(number, *self.partitions[number]).compute()

    def bound(self, y: Any, weights: Any, groups: Any, many_targets: bool) -> Roles:
        given = {"y": y, "sample_weight": weights, "groups": groups}
        are_names = {
            name: isinstance(v, str) or (type(v) is list and isinstance(v[0], str)) for name, v in given.items()
        }
        aligned = [None if v is None or are_names[name] else self._aligned(v, name) for name, v in given.items()]
        lists = [[None] * self.X.npartitions if v is None else _partitions(v) for v in (self.X, *aligned)]
        self.partitions = list(zip(*lists, strict=True))
        return Roles(*(v if are_names[name] else None for name, v in given.items()), many_targets)  # type: ignore[call-arg, arg-type]

    def _aligned(self, values: Any, name: str) -> Any:
        chunks = self.X.chunks[0] if isinstance(self.X, da.Array) else (np.nan,)
        is_known = not np.isnan(chunks).any()
        if is_known and not dask.is_dask_collection(values):
            values = da.from_array(np.asarray(values))
        if is_known and isinstance(values, da.Array) and not np.isnan(values.shape[0]):
            if len(values) != len(self.X):
                raise ValueError(f"X has {len(self.X)} rows, but {name} has {len(values)}.")
            values = values.rechunk({0: chunks})
        if not dask.is_dask_collection(values) or _whole_rows(values).npartitions != self.X.npartitions:
            raise ValueError(f"{name} must name a column, or be a Dask collection with the same partitions as X.")
        return _whole_rows(values)

    def reduce(self, function: Callable[[int, Any], Any], merge: Callable[[Any, Any], Any], verbose: int) -> Any:
        # Dask would search a task's arguments for collections; inside a partial they are opaque.
        apply = dask.delayed(partial(_apply, function), pure=False)
        combine = dask.delayed(partial(_merge_copies, merge), pure=False)
        results = [apply(number, *parts) for number, parts in enumerate(self.partitions)]
        while len(results) > 1:
            results = [combine(*results[start : start + FAN_IN]) for start in range(0, len(results), FAN_IN)]
        return results[0].compute()

    def map(self, method: Callable[[Any], Array], names: list[str] | None, example: Array) -> Any:
        predict = partial(_predict, method, example)
        if isinstance(self.X, da.Array):
            shape = {"drop_axis": 1} if example.ndim == 1 else {"chunks": (self.X.chunks[0], example.shape[1:])}
            return self.X.map_blocks(predict, meta=example[:0], **shape)
        require_columns(self.X.columns, names or ())
        tasks = map(dask.delayed(predict, pure=False), _partitions(self.X[names] if names else self.X))
        return da.concatenate([da.from_delayed(task, (np.nan, *example.shape[1:]), meta=example[:0]) for task in tasks])


def _whole_rows(values: Any) -> Any:
    if not isinstance(values, da.Array) or values.ndim != 2 or values.numblocks[1] == 1:
        return values
    columns = [values.blocks[:, j] for j in range(values.numblocks[1])]
    width = (sum(values.chunks[1]),)
    return da.map_blocks(
        lambda *parts: np.hstack(parts), *columns, chunks=(values.chunks[0], width), dtype=values.dtype
    )


def _partitions(values: Any) -> list:
    return values.to_delayed().ravel().tolist() if isinstance(values, da.Array) else list(values.to_delayed())
