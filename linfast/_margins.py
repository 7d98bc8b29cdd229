"""From a model's coefficients to the margins of rows, at no more cost than the rows themselves demand."""

from typing import Any

import numpy as np

from linfast._kernels import Link
from linfast._rows import ArrayRows
from linfast._rows.occupied import OccupiedRows
from linfast._typing import Array, Matrix
from linfast._validation import as_features, with_floats

MOST_OUTPUTS_BY_COLUMNS = 16


def stacked(intercept: Any, slopes: Array) -> Array:
    """The intercepts above the slopes, a column for each output."""
    coef = np.empty((1 + slopes.shape[1], len(slopes)))
    coef[0], coef[1:] = intercept, slopes.T
    return coef


def sparse_margins(rows: ArrayRows, slopes: Array, intercept: Any, link: Link) -> Array:
    """A few documents should not pay for laying out the coefficients of a whole vocabulary."""
    if len(slopes) == 1:
        bare = rows.replace(intercept=False, width=rows.width - 1, X=rows.X)
        return bare.predict(slopes.T, link, np.asarray(intercept).item())
    rows = rows.replace(X=with_floats(rows.X))
    if occupied := OccupiedRows.of(rows, most_values_per_column=(len(slopes) - 0.6) / 4):
        rows, slopes = occupied, slopes.take(occupied.columns, axis=1)
    return rows.predict(stacked(intercept, slopes), link)


def margins_by_columns(X: Matrix, slopes: Array, intercept: Any, link: Link, n_jobs: int | None) -> Array | None:
    """Of a CSC matrix, as the gradient of a pass over its columns. None leaves it, and any error, to the rows."""
    n_outputs = len(slopes)
    if X.shape[1] != slopes.shape[1] or n_outputs > MOST_OUTPUTS_BY_COLUMNS:
        return None
    try:
        columns = ArrayRows(as_features(X.T), intercept=False, n_jobs=n_jobs)
        products = columns.transposed_times(np.asarray(slopes.T, np.float64))
        rows = ArrayRows(products, intercept=True, centre=False, n_jobs=n_jobs)
        return rows.predict(stacked(intercept, np.eye(n_outputs)), link)
    except ValueError:
        return None
