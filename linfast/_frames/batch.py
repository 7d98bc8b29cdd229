"""The arguments of one call, with any columns that they name taken out of the frame."""

import os
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
import scipy.sparse as sp
from narwhals.dependencies import is_into_dataframe, is_pandas_like_index

from linfast._frames.columns import (
    as_frame,
    as_series,
    coded,
    is_number,
    numbers,
    read_columns,
    require_columns,
)
from linfast._frames.schema import Schema
from linfast._frames.whole import names_of, singles_of
from linfast._typing import Array
from linfast._validation import as_features

UNNAMED = {"", "Unnamed: 0"}
UNNAMED_INDEX = ("__index_level_", "__null_dask_index__")


class Batch(NamedTuple):
    X: Any  # a narwhals frame if it was any kind of table
    y: Any
    weights: Any
    groups: Any
    names: tuple[str, ...] | None  # the frame's other columns
    targets: tuple[str, ...] = ()  # the names of y's columns

    @classmethod
    def of(cls, X: Any, y: Any, weights: Any = None, groups: Any = None, *, many_targets: bool = False) -> Batch:
        frame = None if type(X) is np.ndarray else as_frame(X)
        y = _as_names(y, frame, many_targets)
        are_names = many_targets and type(y) is list and y and all(isinstance(name, str) for name in y)
        named = [value for value in (*(y if are_names else [y]), weights, groups) if isinstance(value, str)]
        if frame is None:
            if isinstance(X, str | os.PathLike) or type(X).__module__.startswith("pyarrow.parquet"):
                raise ValueError(
                    "X is a path or a reader. To fit on files, pass pyarrow.dataset.dataset(path) or a polars scan."
                )
            if named:
                raise ValueError(f"{named[0]!r} would name a column, but X is not a data frame.")
            return cls(X, y, weights, groups, None)
        available = names_of(frame)
        require_columns(available, named)
        targets = tuple(y if are_names else _column_names(y))
        y = np.column_stack([values_of(frame.get_column(name)) for name in y]) if are_names else y
        y, weights, groups = (frame.get_column(v) if isinstance(v, str) else v for v in (y, weights, groups))
        # pandas stores its index in Arrow and Parquet as columns, which the user never saw as such.
        names = (name for name in available if name not in named and not name.startswith(UNNAMED_INDEX))
        return cls(frame, y, weights, groups, tuple(names), targets)

    def ordered_like(self, schema: Schema | None) -> Batch:
        """With the targets in the schema's order, if they have its names."""
        if schema is None or self.targets == schema.targets:
            return self
        if sorted(self.targets) != sorted(schema.targets):
            schema.refuse_moved_targets(self.targets)
            return self
        order = list(map(self.targets.index, schema.targets))
        return self._replace(y=np.asarray(values_of(self.y))[:, order], targets=schema.targets)

    @property
    def n_rows(self) -> int:
        return self.X.shape[0] if hasattr(self.X, "shape") else len(self.X)

    def features(self, like: Schema | None = None, declared: bool = False) -> tuple[Any, Any]:
        """X as an array and None or, for a frame, as its columns and a schema of its own with every level."""
        if self.names is None:
            return as_features(self.X), None
        if like is not None:
            columns = read_columns(self.X, like.names, like.coded_numbers)
            return columns, Schema.of(columns, declared, like.targets, like.singles)
        if unnamed := UNNAMED.intersection(self.names):
            raise ValueError(
                f"X has a column with no name ({min(unnamed)!r}), as saved row numbers do. Drop or rename it."
            )
        categorical = [name for name, kind in _saved_by_pandas(self.X)[1].items() if kind == "categorical"]
        columns = read_columns(self.X, self.without_index().names or (), categorical)
        singles = () if sp.issparse(columns.numbers) else tuple(singles_of(self.X))
        return columns, Schema.of(columns, declared, self.targets, singles)

    def without_index(self) -> Batch:
        """Without an index that pandas stored in Arrow, unless it was selected first."""
        if not self.names:
            return self
        saved_index, kinds = _saved_by_pandas(self.X)
        if not (index := [name for name in saved_index if name in self.names]) or self.names[0] in index:
            return self
        # A table keeps its metadata both when other columns are dropped and when these are selected.
        if names_of(self.X)[: len(kinds)] != list(kinds):
            raise ValueError(
                f"Column {index[0]!r} is the index that pandas stored, and may be left in X by accident. Drop it or, "
                "to fit on it, select it first."
            )
        return self._replace(names=tuple(name for name in self.names if name not in index))

    def native(self) -> tuple[Any, ...]:
        """X without the named columns, the targets and the weights, as any library would take them."""
        others = (values.to_numpy() if isinstance(values, nw.Series) else values for values in (self.y, self.weights))
        return self.native_features(), *others

    def native_features(self) -> Any:
        return self.X if self.names is None else self.X.select(self.names).to_native()

    def taking(self, picks: Array) -> Batch:
        def take(values: Any) -> Any:
            if values is None or np.isscalar(values):
                return values
            values = values if (series := as_series(values)) is None else series
            return (values if isinstance(values, nw.DataFrame | nw.Series) else np.asarray(values))[picks]

        X = self.X[picks] if self.names is not None else as_features(self.X)[picks]
        return Batch(X, take(self.y), take(self.weights), take(self.groups), self.names, self.targets)


def _saved_by_pandas(frame: nw.DataFrame) -> tuple[list, dict[str, str]]:
    """What pandas noted in an Arrow table: its index's columns, and the kind of each column."""
    if not frame.implementation.is_pyarrow() or not (schema := frame.to_native().schema).metadata:
        return [], {}
    saved = schema.pandas_metadata or {}
    return saved.get("index_columns", []), {c.get("field_name"): c.get("pandas_type") for c in saved.get("columns", ())}


def _column_names(y: Any) -> Any:
    """pandas' default numbering names nothing."""
    names = getattr(y, "column_names", getattr(y, "columns", ())) if is_into_dataframe(y) else ()
    return names if all(isinstance(name, str) for name in names) else ()


def _as_names(y: Any, frame: nw.DataFrame | None, many_targets: bool) -> Any:
    """Columns' names as a list, or as the one name, where a sequence of them cannot be the targets themselves."""
    if frame is None or not (type(y) in (list, tuple) or is_pandas_like_index(y)):
        return y
    if not (len(y) and all(isinstance(name, str) for name in y)) or (type(y) is not list and len(y) == len(frame)):
        return y
    return list(y) if many_targets else y[0] if len(y) == 1 < len(frame) else y


def values_of(values: Any) -> Any:
    """A numeric series as floats, and any other series as an array. What is not a series stays as it is."""
    series = None if values is None or type(values) is np.ndarray else as_series(values)
    if series is None:
        is_nullable = hasattr(values, "iloc") and any(hasattr(dtype, "numpy_dtype") for dtype in set(values.dtypes))
        return np.column_stack([values_of(column) for _, column in values.items()]) if is_nullable else values
    return numbers(series) if is_number(series.dtype) else series.to_numpy()


def labels_of(values: Any) -> tuple[Any, Array | None]:
    """Labels and None; or, for a series of text, its distinct labels and each row's position among those."""
    series = None if type(values) is np.ndarray else as_series(values)
    if series is None:
        return values, None
    if series.null_count():
        row = series.is_null().arg_true()[0]
        raise ValueError(f"Input y contains a missing label (NaN or null) at row {row}.")
    has_zone = series.implementation.is_pandas_like() and getattr(series.dtype, "time_zone", None)  # NumPy has none
    if not has_zone and series.dtype not in (nw.String, nw.Categorical, nw.Enum):
        return series.to_numpy(), None
    levels, codes, *_ = coded(series)
    return np.array(levels, dtype=object if isinstance(levels[0], str) else None), codes
