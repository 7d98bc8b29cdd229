"""Reading the columns of pandas, polars and pyarrow tables."""

import datetime
import sys
from collections import Counter
from collections.abc import Collection
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
import scipy.sparse as sp
from narwhals.dependencies import is_into_dataframe, is_into_series, is_pyarrow_table

from linfast._frames.whole import as_one_matrix, dtypes_of, is_plain, names_of
from linfast._typing import Array, Matrix
from linfast._validation import as_stored

NEVER_LEVELS = (datetime.date, datetime.time, datetime.timedelta, list, dict, set, np.ndarray)


class Coded(NamedTuple):
    """Values as positions among their distinct ones."""

    levels: list
    codes: Array  # -1 where the value is missing
    order: tuple | None = None  # the levels that the column's type declares
    is_text: bool = True


class Columns(NamedTuple):
    names: tuple[str, ...]
    numbers: list[Array] | Matrix  # of the columns that are not coded, in order
    coded: dict[str, Coded]
    n_rows: int


def as_frame(X: Any) -> nw.DataFrame | None:
    """X as a table with text for column names, or None if it is not a table."""
    pyarrow = sys.modules.get("pyarrow")
    if pyarrow is not None and isinstance(X, pyarrow.RecordBatch):
        X = pyarrow.Table.from_batches([X])
    if isinstance(X, nw.DataFrame):
        return X
    if sp.issparse(X) or not is_into_dataframe(X):
        return None
    names = X.schema.names if is_pyarrow_table(X) else X.columns
    names = names if isinstance(names, list) else names.tolist()
    if len(set(map(str, names))) < len(names):
        raise ValueError(f"X has more than one column named {Counter(map(str, names)).most_common(1)[0][0]!r}.")
    if not all(issubclass(kind, str) for kind in set(map(type, names))):
        if all(dtype.kind in "biuf" for dtype in X.dtypes) and not any(isinstance(name, str) for name in names):
            return None  # pandas' default numbering names nothing, so this is just an array
        X = X.set_axis(list(map(str, names)), axis=1)
    return nw.from_native(X, eager_only=True)


def as_series(values: Any) -> nw.Series | None:
    if isinstance(values, nw.Series):
        return values
    return nw.from_native(values, series_only=True) if is_into_series(values) else None


def require_columns(available: Any, names: Any) -> None:
    present = set(available)
    if missing := [name for name in names if name not in present]:
        raise ValueError(f"X has no column named {_first_few(missing)}. It has {_first_few(list(available))}.")


def _first_few(names: list) -> str:
    return ", ".join(map(repr, names[:8])) + f", and {len(names) - 8} more" * (len(names) > 8)


def coded(series: nw.Series) -> Coded:
    """Narwhals has no fast way to the codes, so each library is asked in its own words."""
    native, order = series.to_native(), None
    is_text = series.dtype not in (nw.Categorical, nw.Enum)
    if series.implementation.is_polars():
        polars = nw.get_native_namespace(series)
        order = tuple(native.dtype.categories) if series.dtype == nw.Enum else None
        text = native.cast(polars.String)
        levels = text.drop_nulls().unique()
        codes = text.cast(polars.Enum(levels)).to_physical().cast(polars.Int32).fill_null(-1)
        return Coded(levels.to_list(), codes.to_numpy(), order, is_text)
    if series.implementation.is_pyarrow():
        if not is_text and (inner := native.type.value_type).num_fields + hasattr(inner, "extension_name"):
            raise ValueError(f"Column {series.name!r} has levels of the type {inner}. Convert them to text.")
        plain = native if is_text else _decoded(native)
        encoded = plain.dictionary_encode().combine_chunks()
        if not is_text and native.type.ordered:
            orders = {tuple(chunk.dictionary.to_pylist()) for chunk in native.chunks if len(chunk)}
            order = orders.pop() if len(orders) == 1 else None
        return Coded(encoded.dictionary.to_pylist(), encoded.indices.fill_null(-1).to_numpy(), order, is_text)
    codes, levels = native.factorize()
    order = tuple(native.cat.categories.tolist()) if hasattr(native, "cat") else None
    return Coded(levels.tolist(), codes, order, is_text)


def _decoded(column: Any) -> Any:
    import pyarrow

    if pyarrow.types.is_string_view(column.type.value_type):  # as polars hands over, and pyarrow cannot decode
        column = column.cast(pyarrow.dictionary(column.type.index_type, pyarrow.large_string()))
    return column.cast(column.type.value_type)


def is_number(dtype: Any) -> bool:
    return dtype.is_numeric() or dtype == nw.Boolean


def _native_type(series: nw.Series) -> Any:
    return series.to_native().type if series.implementation.is_pyarrow() else series.to_native().dtype


def _is_unknown_number(series: nw.Series) -> bool:
    """Narwhals has no type for pandas' sparse columns, nor for most widths of Arrow's decimals."""
    kind = _native_type(series)
    return (hasattr(kind, "fill_value") and kind.kind in "biuf") or str(kind).startswith("decimal")


def numbers(series: nw.Series) -> Array:
    """A numeric column as floats, with NaN for missing values; the column's own memory where that will do."""
    native = series.to_native()
    if series.implementation.is_pandas_like():
        is_plain = isinstance(native.dtype, np.dtype)
        values = native.to_numpy() if is_plain else native.to_numpy(np.float64, na_value=np.nan)
    else:
        values = (series if series.dtype.is_float() else series.cast(nw.Float64)).to_numpy()
    return np.require(values, values.dtype if values.dtype == np.float32 else np.float64, ["C", "A"])


def _require_levels(series: nw.Series, dtype: Any) -> None:
    if dtype == nw.Object and series.implementation.is_pandas_like():
        if not isinstance(first := series.item(0), NEVER_LEVELS):
            return
        kind = type(first).__name__
    elif dtype in (nw.String, nw.Categorical, nw.Enum):
        return
    else:
        kind = str(_native_type(series) if dtype == nw.Unknown else series.dtype)
    raise ValueError(f"Column {series.name!r} has the type {kind}. Convert it to numbers or to categories.")


def _coded_numbers(values: Array) -> Coded:
    levels, codes = np.unique(values, return_inverse=True)
    return Coded(levels.tolist(), codes, is_text=False)


def read_columns(frame: nw.DataFrame, names: tuple[str, ...], coded_numbers: Collection[str] = ()) -> Columns:
    """Numbers are levels in the columns named by `coded_numbers`."""
    is_in_order = tuple(names_of(frame)) == names
    if not is_in_order:
        require_columns(names_of(frame), names)
    if not (len(frame) and names):
        raise ValueError(f"X is empty: it has {len(frame)} rows and {len(names)} columns to fit on.")
    frame = frame if is_in_order else frame.select(names)
    if not coded_numbers and (whole := as_one_matrix(frame)) is not None:
        return Columns(names, whole, {}, len(frame))
    found, coded_columns, native = [], {}, frame.to_native()
    for name, dtype in zip(names, dtypes_of(frame), strict=True):
        if name in coded_numbers and is_plain(dtype):
            dtype = nw.Categorical
        # Wrapping a column costs more than a small batch's fit, and all three libraries can do this alike.
        if is_plain(dtype) and (values := native[name].to_numpy()).dtype.kind in "biuf":
            values = as_stored(values)
            found.append(values if values.flags.c_contiguous and values.flags.aligned else values.copy())
            continue
        series = frame.get_column(name)
        if is_number(dtype) or _is_unknown_number(series):
            found.append(numbers(series))
            continue
        if series.null_count():
            raise ValueError(f"Input X has a missing value at row {series.is_null().arg_true()[0]}, column {name!r}.")
        _require_levels(series, dtype)
        column = _coded_numbers(series.to_numpy()) if is_plain(series.dtype) else coded(series)
        if "" in column.levels:  # how pyarrow reads an empty field of a CSV file
            row = np.argmax(column.codes == column.levels.index(""))
            raise ValueError(f"Input X has a missing value (empty text) at row {row}, column {name!r}.")
        if dtype == nw.Object and all(isinstance(level, Real | Decimal | np.bool_) for level in column.levels):
            found.append(np.array(column.levels, np.float64)[column.codes])
        else:
            coded_columns[name] = column
    return Columns(names, found, coded_columns, len(frame))
