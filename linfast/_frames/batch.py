"""The arguments of one call, with any columns that they name taken out of the frame."""

from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from linfast._frames.columns import as_frame, as_series, coded, is_number, numbers, read_columns, require_columns
from linfast._frames.schema import Schema
from linfast._typing import Array
from linfast._validation import as_features


class Batch(NamedTuple):
    X: Any  # a narwhals frame if it was any kind of table
    y: Any
    weights: Any
    groups: Any
    names: tuple[str, ...] | None  # the frame's other columns

    @classmethod
    def of(cls, X: Any, y: Any, weights: Any = None, groups: Any = None, *, many_targets: bool = False) -> "Batch":
        frame = None if type(X) is np.ndarray else as_frame(X)
        are_names = many_targets and type(y) is list and y and all(isinstance(name, str) for name in y)
        named = [value for value in (*(y if are_names else [y]), weights, groups) if isinstance(value, str)]
        if frame is None:
            if named:
                raise ValueError(f"{named[0]!r} would name a column, but X is not a data frame.")
            return cls(X, y, weights, groups, None)
        require_columns(frame.columns, named)
        y = np.column_stack([values_of(frame.get_column(name)) for name in y]) if are_names else y
        y, weights, groups = (frame.get_column(v) if isinstance(v, str) else v for v in (y, weights, groups))
        if "" in frame.columns:
            raise ValueError("X has a column with no name, as saved row numbers do. Drop it, or give it a name.")
        # pandas stores its index in Arrow and Parquet as columns, which the user never saw as such.
        names = (name for name in frame.columns if name not in named and not name.startswith("__index_level_"))
        return cls(frame, y, weights, groups, tuple(names))

    @property
    def n_rows(self) -> int:
        return self.X.shape[0] if hasattr(self.X, "shape") else len(self.X)

    def features(self, like: Schema | None = None, declared: bool = False) -> tuple[Any, Any]:
        """X as an array and None or, for a frame, as its columns and a schema of its own with every level."""
        if self.names is None:
            return as_features(self.X), None
        columns = read_columns(self.X, self.names if like is None else like.names)
        return columns, Schema.of(columns, declared)

    def native(self) -> tuple[Any, ...]:
        """X without the named columns, the targets and the weights, as any library would take them."""
        X = self.X if self.names is None else self.X.select(self.names).to_native()
        return X, *(values.to_numpy() if isinstance(values, nw.Series) else values for values in (self.y, self.weights))

    def taking(self, picks: Array) -> "Batch":
        def take(values: Any) -> Any:
            if values is None or np.isscalar(values):
                return values
            values = values if (series := as_series(values)) is None else series
            return (values if isinstance(values, nw.DataFrame | nw.Series) else np.asarray(values))[picks]

        X = self.X[picks] if self.names is not None else as_features(self.X)[picks]
        return Batch(X, take(self.y), take(self.weights), take(self.groups), self.names)


def values_of(values: Any) -> Any:
    """A numeric series as floats, and any other series as an array. What is not a series stays as it is."""
    series = None if values is None or type(values) is np.ndarray else as_series(values)
    if series is None:
        return values
    return numbers(series) if is_number(series.dtype) else series.to_numpy()


def labels_of(values: Any) -> tuple[Any, Array | None]:
    """Labels and None; or, for a series of text, its distinct labels and each row's position among those."""
    series = None if type(values) is np.ndarray else as_series(values)
    if series is None:
        return values, None
    if series.null_count():
        row = series.is_null().arg_true()[0]
        raise ValueError(f"Input y contains a missing label (NaN or null) at row {row}.")
    if series.dtype not in (nw.String, nw.Categorical, nw.Enum):
        return series.to_numpy(), None
    levels, codes, *_ = coded(series)
    return np.array(levels, dtype=object if isinstance(levels[0], str) else None), codes
