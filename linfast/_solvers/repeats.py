"""The rows that a dual needs a multiplier for: those with weight, and equal ones as one."""

import numpy as np
import scipy.sparse as sp

from linfast._frames.table import Table, plain
from linfast._rows import ArrayRows
from linfast._typing import Array, Matrix

COLUMNS_GLANCED_AT = 16


def compacted(rows: ArrayRows) -> ArrayRows:
    """Just the rows that count, copied if need be, since the dual has an unknown for each."""
    if not isinstance(rows.X, Table) and rows.picks is None and (rows.weights is None or rows.weights.all()):
        return rows
    assert rows.targets is not None
    rows.refuse_non_finite()
    kept = rows.weighted_picks()
    weights = None if rows.weights is None else rows.weights[kept]
    return ArrayRows(
        plain(rows.X[kept]),
        rows.targets[kept],
        weights,
        intercept=rows.intercept,
        schema=rows.schema,
        n_jobs=rows.n_jobs,
    )


def _bytes_of_row(X: Matrix, i: int) -> bytes:
    if not sp.issparse(X):
        return X[i].tobytes()
    stored = slice(X.indptr[i], X.indptr[i + 1])
    return X.indices[stored].tobytes() + X.data[stored].tobytes()


def _first_equal_rows(X: Matrix) -> Array:
    """Only rows that look alike at a glance are compared in full."""
    if sp.issparse(X):
        looks = X @ np.sin(np.arange(X.shape[1]))
    else:
        looks = [hash(row.tobytes()) for row in X[:, :: 1 + X.shape[1] // COLUMNS_GLANCED_AT]]
    _, kinds, counts = np.unique(looks, return_inverse=True, return_counts=True)
    firsts, seen = np.arange(X.shape[0]), dict[bytes, int]()
    for i in np.flatnonzero(counts[kinds] > 1).tolist():
        firsts[i] = seen.setdefault(_bytes_of_row(X, i), i)
    return firsts


def without_repeats(rows: ArrayRows) -> ArrayRows | None:
    """Of an array or a CSR matrix, all of whose rows count. None if no row repeats.

    Least squares sees equal rows as one, with their summed weight and their mean target.
    """
    assert rows.targets is not None
    X = plain(rows.X)
    kept, groups = np.unique(_first_equal_rows(X), return_inverse=True)
    if len(kept) == rows.n_rows:
        return None
    own = np.ones(rows.n_rows) if rows.weights is None else rows.weights
    weights, targets = np.bincount(groups, own), rows.targets.reshape(rows.n_rows, -1)
    means = np.zeros((len(kept), targets.shape[1]))
    np.add.at(means, groups, (own / weights[groups])[:, None] * targets)
    return ArrayRows(X[kept], means, weights, intercept=rows.intercept, schema=rows.schema, n_jobs=rows.n_jobs)
