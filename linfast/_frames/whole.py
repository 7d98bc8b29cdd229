"""What a frame can tell, or give, without a visit to each column, which costs more than a small batch's fit."""

from itertools import compress
from operator import attrgetter
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from linfast._typing import Matrix
from linfast._validation import FLOATS, sparse_matrix_of

SMALL_FRAME = 10_000  # rows; copying these at once beats visiting each column
MOST_COPIED = 1_000_000  # values


def names_of(frame: nw.DataFrame) -> list[str]:
    return frame.to_native().schema.names if frame.implementation.is_pyarrow() else frame.columns


def _type_keys(frame: nw.DataFrame) -> list:
    """Equal for columns of one kind, in polars or pyarrow."""
    native = frame.to_native()
    return list(
        map(type, native.dtypes) if frame.implementation.is_polars() else map(attrgetter("id"), native.schema.types)
    )


def _kinds(frame: nw.DataFrame, keys: list) -> dict[Any, Any]:
    return {key: frame.get_column(name).dtype for key, name in dict(zip(keys, names_of(frame), strict=True)).items()}


def dtypes_of(frame: nw.DataFrame) -> list:
    """Each column's type, or that of another column of its kind."""
    if frame.implementation.is_pandas_like():
        return frame.schema.dtypes()
    keys = _type_keys(frame)
    return list(map(_kinds(frame, keys).__getitem__, keys))


def singles_of(frame: nw.DataFrame) -> list[str]:
    """The names of its float32 columns."""
    if frame.implementation.is_pandas_like():
        are_single = [getattr(dtype, "numpy_dtype", dtype) == FLOATS[1] for dtype in frame.to_native().dtypes.tolist()]
    else:
        are_single = [dtype == nw.Float32 for dtype in dtypes_of(frame)]
    return list(compress(names_of(frame), are_single))


def is_plain(dtype: Any) -> bool:
    """Whether NumPy has this type of number."""
    return dtype.is_float() or dtype.is_boolean() or (dtype.is_integer() and dtype not in (nw.Int128, nw.UInt128))


def as_one_matrix(frame: nw.DataFrame) -> Matrix | None:
    """The frame as one matrix, if it has only plain numbers, and is small or is stored so."""
    native, is_small = frame.to_native(), len(frame) < min(SMALL_FRAME, MOST_COPIED / frame.shape[1])
    if not frame.implementation.is_pandas_like():
        if not (is_small and all(map(is_plain, kinds := set(_kinds(frame, _type_keys(frame)).values())))):
            return None
        if frame.implementation.is_pyarrow() and all(k.is_integer() or k in (nw.Float32, nw.Float64) for k in kinds):
            values = native.combine_chunks().to_batches()[0].to_tensor(null_to_nan=True, row_major=False).to_numpy()
        else:
            values = frame.to_numpy()
        return values.astype(np.float32 if kinds == {nw.Float32} else np.float64, copy=False)
    dtypes = set(native.dtypes.tolist())
    if not all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):
        return sparse_matrix_of(native) if any(hasattr(dtype, "fill_value") for dtype in dtypes) else None
    is_alike = len(dtypes) == 1 and dtypes <= set(FLOATS)
    if is_small:
        return native.to_numpy(None if is_alike else np.float64)
    if not is_alike:
        return None
    # A frame that wraps one array gives it back whole, without a copy.
    ends = [native.iloc[:, j].to_numpy() for j in (0, -1)]
    return native.to_numpy() if ends[0].base is not None and ends[0].base is ends[1].base else None
