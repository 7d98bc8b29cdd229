"""Users' arrays, checked and put in a form that the kernels read. Nothing here changes its input."""

import copy
import warnings
from typing import Any

import numpy as np
import scipy.sparse as sp
from narwhals.dependencies import is_pandas_dataframe, is_pandas_series
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import check_array

from linfast._typing import Array, Matrix

FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
STORED = (*FLOATS, np.dtype(np.int64), np.dtype(np.int32), np.dtype(np.uint8))  # what a pass can read
SCAN_SIZE = 1 << 22  # values examined at a time while looking for a bad one


def as_stored(values: Array) -> Array:
    """Real numbers in a type that a pass can read, copied only if they have another."""
    if values.dtype in STORED:
        return values.view(STORED[STORED.index(values.dtype)])  # C's long long equals int64, but has its own number
    return values.astype(np.uint8 if values.dtype == bool else np.float64)  # a view would not do: True may be 255


def as_features(X: Any, keeps_integers: bool = False) -> Matrix:
    """A float array whose rows or columns are contiguous, or a CSR matrix; X itself when it already is one.

    A single pass has no need of floats, so for that it `keeps_integers`. NaN and infinity are left for the first pass
    over the rows to meet.
    """
    kinds = set(X.dtypes.tolist()) if hasattr(X, "iloc") and X.ndim == 2 else set()
    if any(hasattr(kind, "fill_value") for kind in kinds):
        X = X.to_numpy() if (matrix := sparse_matrix_of(X)) is None else matrix
    elif len(kinds) == 1 and kinds <= set(STORED):
        X = X.to_numpy()
    is_plain = type(X) is np.ndarray and X.ndim == 2 and X.size
    if is_plain and keeps_integers and X.dtype.kind in "biu":
        X = as_stored(X)
    elif not (is_plain and X.dtype in FLOATS):
        if sp.issparse(X):
            return _as_csr(X, keeps_integers)
        if np.ma.is_masked(X) or (is_plain and X.dtype.kind in "mM"):
            X = as_reals(X, "X")
        X = check_array(X, dtype=list(FLOATS), ensure_all_finite=False, input_name="X")
    return X if X.flags.aligned and (X.flags.forc or _is_slice(X)) else X.copy(order="K")


def sparse_matrix_of(frame: Any) -> Matrix | None:
    """A pandas frame of plain numbers as a sparse matrix, if most of its columns leave out their zeros."""
    dtypes = frame.dtypes.tolist()
    is_sparse = [getattr(dtype, "fill_value", None) == 0 and dtype.kind in "biuf" for dtype in dtypes]
    is_dense = [isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes]
    if sum(is_sparse) + sum(is_dense) < len(dtypes) or sum(is_sparse) <= sum(is_dense):
        return None
    every_row, arrays = np.arange(len(frame), dtype=np.int32), [column.values for _, column in frame.items()]
    rows = [a.sp_index.indices if sparse else every_row for a, sparse in zip(arrays, is_sparse, strict=True)]
    values = np.concatenate([getattr(array, "sp_values", array) for array in arrays])
    return sp.csc_array((values, np.concatenate(rows), np.cumsum([0, *map(len, rows)])), frame.shape)


def _is_slice(X: Array) -> bool:
    """Some rows of a Fortran array, or most columns of a C array, such as all but the target's."""
    (row_step, column_step), (n_rows, n_columns), size = X.strides, X.shape, X.itemsize
    by_rows = column_step == size and n_columns * size <= row_step <= 2 * n_columns * size
    return by_rows or (row_step == size and column_step >= n_rows * size)


def _as_csr(X: Any, keeps_integers: bool) -> Matrix:
    if X.ndim != 2 or 0 in X.shape or X.dtype.kind == "c":
        check_array(X, accept_sparse=True, input_name="X")  # raises the messages that users know
        raise ValueError(f"Expected a 2D sparse matrix of real numbers, not shape {X.shape} of {X.dtype}.")
    # SciPy's conversions trust the indices, so they are checked before and not after.
    if X.format in ("csr", "csc", "bsr"):
        _check_compressed(X)
    elif X.format == "coo":
        _check_range(X.row, X.shape[0], "row")
        _check_range(X.col, X.shape[1], "column")
    if X.dtype not in FLOATS and X.format == "csr":
        X = X if keeps_integers and X.dtype.num == STORED[2].num and X.dtype.isnative else with_floats(X)
    elif X.dtype not in FLOATS:
        X = X.astype(np.float64)
    X = X.tocsr()
    parts = (X.data, X.indices, X.indptr)
    alike = X.indices.dtype == X.indptr.dtype and X.indices.dtype in (np.int32, np.int64)
    if alike and all(part.flags.c_contiguous and part.flags.aligned for part in parts):
        return X
    return sp.csr_array((X.data.copy(), X.indices.astype(np.int64), X.indptr.astype(np.int64)), X.shape)


def with_floats(X: Matrix) -> Matrix:
    """A CSR matrix with the same indices."""
    if X.dtype in FLOATS:
        return X
    X = copy.copy(X)
    X.data, X.indices = X.data.astype(np.float64), X.indices.view()
    X.indices.flags.writeable = False  # sorting them in place would scramble the caller's matrix
    return X


def _check_compressed(X: Any) -> None:
    shape = np.array(X.shape) // X.blocksize if X.format == "bsr" else X.shape
    n_outer, n_inner = shape[::-1] if X.format == "csc" else shape
    starts = X.indptr
    if not (
        starts.shape == (n_outer + 1,)
        and starts.dtype.kind in "iu"
        and starts[0] == 0
        and starts[-1] <= min(len(X.indices), len(X.data))
        and (starts[1:] >= starts[:-1]).all()
    ):
        raise ValueError(
            f"The sparse matrix X is malformed: indptr must be {n_outer + 1} integers that rise from 0 to at "
            "most the number of stored values."
        )
    _check_range(X.indices[: starts[-1]], n_inner, "row" if X.format == "csc" else "column")


def _check_range(indices: Array, size: int, axis: str) -> None:
    if indices.dtype.kind not in "iu":
        raise ValueError(f"The sparse matrix X is malformed: its {axis} indices are {indices.dtype}.")
    # Read as unsigned, a negative index is a huge one, so one scan finds both faults.
    unsigned = indices.view(indices.dtype.str.replace("i", "u"))
    if indices.size and unsigned.max() >= size:
        raise ValueError(
            f"The sparse matrix X is malformed: {axis} index {indices[unsigned.argmax()]} is outside 0 to {size - 1}."
        )


def column_label(column: int, names: Any) -> str:
    return f"column {column}" if names is None else f"column {str(names[column])!r}"


def refuse_non_finite(values: Matrix, name: str, names: Any = None) -> None:
    """Raise an error that locates the first NaN or infinity, if there is one."""
    stored = values.data[: values.indptr[-1]] if sp.issparse(values) else values
    step = max(1, SCAN_SIZE * len(stored) // max(1, stored.size))
    for start in range(0, len(stored), step):
        finite = np.isfinite(stored[start : start + step])
        if finite.all():
            continue
        row, *column = np.unravel_index(finite.argmin(), finite.shape)
        row += start
        found = "NaN" if np.isnan(stored[(row, *column)]) else "infinity"
        if sp.issparse(values):
            row, column = np.searchsorted(values.indptr, row, side="right") - 1, [values.indices[row]]
        place = f", {column_label(int(column[0]), names)}" if column else ""
        raise ValueError(f"Input {name} contains {found} at row {row}{place}.") from None


def require_targets(y: Any, owner: str) -> None:
    if y is None:
        raise ValueError(f"{owner} requires y to be passed, but the target y is None.")
    if sp.issparse(y):
        raise TypeError("y is sparse, but dense targets are required; use y.toarray().")


def check_length(values: Array, name: str, n_rows: int) -> None:
    if values.ndim == 0 or len(values) != n_rows:
        found = len(values) if values.ndim else "a single value"
        raise ValueError(f"Inconsistent numbers of samples: X has {n_rows} rows, but {name} has {found}.")


def as_reals(values: Any, name: str) -> Array:
    if type(values) is np.ndarray and values.dtype in FLOATS and values.flags.aligned:
        return values
    array = values.astype(np.float64).filled(np.nan) if np.ma.is_masked(values) else np.asarray(values)
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported in {name}.")
    if array.dtype.kind in "mM":
        return np.where(np.isnat(array), np.nan, array.astype(np.float64))
    try:
        return np.require(array, array.dtype if array.dtype in FLOATS else np.float64, ["A"])
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers: {error}") from None


def as_targets(y: Any, n_rows: int) -> Array:
    """Regression targets, one column or several."""
    targets = as_reals(y, "y")
    check_length(targets, "y", n_rows)
    if targets.ndim > 2 or not targets.size:
        raise ValueError(f"y must have one column or several, but its shape is {targets.shape}.")
    return targets


def as_single_column(y: Array) -> Array:
    if y.ndim == 2 and y.shape[1] == 1:
        message = "A column-vector y was passed when a 1d array was expected. Use y.ravel()."
        warnings.warn(message, DataConversionWarning, stacklevel=4)
        return y[:, 0]
    if y.ndim != 1:
        raise ValueError(f"y should be a 1d array, but its shape is {y.shape}.")
    return y


def as_weights(sample_weight: Any, n_rows: int) -> Array | None:
    if sample_weight is None:
        return None
    weights = as_reals(sample_weight, "sample_weight")
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.ndim != 1:
        raise ValueError(f"sample_weight must be 1D or a scalar, but its shape is {weights.shape}.")
    check_length(weights, "sample_weight", n_rows)
    least, most = weights.min(), weights.max()
    if not (least >= 0 and most < np.inf):
        refuse_non_finite(weights, "sample_weight")
        raise ValueError(f"Negative weights are not allowed: sample_weight is {least} at row {weights.argmin()}.")
    return weights


def is_labelled(values: Any) -> bool:
    """Whether pandas gives each value, or each column of them, a name."""
    is_pandas = is_pandas_series(values) or is_pandas_dataframe(values)
    return is_pandas and all(isinstance(label, str) for label in values.keys())  # noqa: SIM118
