"""Data that is not in memory: where its batches come from, and what one reading tells about them."""

import sys
from collections.abc import Iterator
from functools import partial
from typing import Any

from linfast._sources.files import dataset_batches, lazy_frame_batches
from linfast._sources.streams import Batches, Source, Stream


def as_source(X: Any) -> Source | None:
    """None if X is in memory. A library that is not imported cannot have made X, so none is imported here."""
    if isinstance(X, Batches):
        return Stream(X.open)
    package = type(X).__module__.partition(".")[0]
    if package in ("dask", "dask_expr"):
        from linfast._sources.dask import DaskSource

        return DaskSource(X)
    if package == "polars" and isinstance(X, sys.modules["polars"].LazyFrame):
        return Stream(partial(lazy_frame_batches, X), has_threads=True)
    if package == "pyarrow" and hasattr(X, "count_rows"):
        return Stream(partial(dataset_batches, X), has_threads=True)
    if isinstance(X, Iterator) or (package == "pyarrow" and hasattr(X, "read_next_batch")):
        return Stream(lambda names: X, is_one_shot=True)
    return None


__all__ = ["Batches", "Source", "as_source"]
