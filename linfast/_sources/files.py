"""Batches from pyarrow datasets and polars lazy frames. Those libraries do all the reading."""

import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from linfast._frames.columns import require_columns

BATCH_VALUES = 4_000_000


def _batch_rows(names: list[str]) -> int:
    return max(1000, BATCH_VALUES // max(1, len(names)))


def lazy_frame_batches(frame: Any, names: list[str] | None) -> Iterator[Any]:
    available = frame.collect_schema().names()
    require_columns(available, names or ())
    return frame.select(names or available).collect_batches(chunk_size=_batch_rows(names or available))


def dataset_batches(dataset: Any, names: list[str] | None) -> Iterator[Any]:
    if not hasattr(dataset, "get_fragments"):  # it is one, or a scanner with the user's own settings
        return dataset.to_batches()
    require_columns(dataset.schema.names, names or ())
    index = (dataset.schema.pandas_metadata or {}).get("index_columns", [])
    names = names or [name for name in dataset.schema.names if name not in index]
    options = {"columns": names, "batch_size": _batch_rows(names), "batch_readahead": 1, "fragment_readahead": 1}
    try:
        fragments = list(dataset.get_fragments())
    except ValueError:  # a filtered dataset does not give them out
        return dataset.to_batches(**options)
    return _one_ahead(batch for fragment in fragments for batch in _fragment_batches(fragment, dataset.schema, options))


def _fragment_batches(fragment: Any, schema: Any, options: dict[str, Any]) -> Iterator[Any]:
    """A scan runs up to a gigabyte ahead of a slower consumer, so Parquet files are pulled batch by batch."""
    datasets, names = sys.modules["pyarrow.dataset"], options["columns"]
    keys = datasets.get_partition_keys(fragment.partition_expression)
    stored = [name for name in names if name not in keys]
    if not (
        isinstance(fragment, datasets.ParquetFileFragment)
        and stored
        and set(stored) <= set(fragment.physical_schema.names)
    ):
        yield from fragment.to_batches(schema=schema, **options)
        return
    import pyarrow.parquet

    with fragment.open() as file:
        reader = pyarrow.parquet.ParquetFile(file, buffer_size=1 << 18, pre_buffer=False)
        for batch in reader.iter_batches(options["batch_size"], [group.id for group in fragment.row_groups], stored):
            columns = [pyarrow.repeat(keys[name], len(batch)) if name in keys else batch[name] for name in names]
            columns = [_cast(column, schema.field(name).type) for column, name in zip(columns, names, strict=True)]
            yield pyarrow.table(columns, names, metadata=schema.metadata)


def _cast(column: Any, kind: Any) -> Any:
    """A dataset's types are its first file's, which may be too narrow for a later one's values."""
    types = sys.modules["pyarrow"].types
    if column.type == kind or types.is_integer(column.type) or types.is_floating(column.type):
        return column  # numbers would become booleans, float32 or text without complaint
    try:
        return column.cast(kind)
    except ValueError, NotImplementedError:
        return column


def _one_ahead(batches: Iterator[Any]) -> Iterator[Any]:
    """Read the next batch while this one is in use."""
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(next, batches, None)
        while (batch := coming.result()) is not None:
            coming = reader.submit(next, batches, None)
            yield batch
