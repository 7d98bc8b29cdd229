"""Least squares sees equal rows as one, with their summed weight and their mean target."""

from itertools import pairwise

import numpy as np

from linfast._frames.table import plain
from linfast._rows import ArrayRows

COLUMNS_GLANCED_AT = 16


def without_repeats(rows: ArrayRows) -> ArrayRows | None:
    """Of an array or a CSR matrix, all of whose rows count. None if no row repeats."""
    assert rows.targets is not None
    X = plain(rows.X)
    if rows.sparse is None:
        if len({row.tobytes() for row in X[:, :: 1 + X.shape[1] // COLUMNS_GLANCED_AT]}) == len(X):
            return None
        keys = (row.tobytes() for row in X)
    elif len(np.unique(X @ np.sin(np.arange(X.shape[1])))) == rows.n_rows:
        return None
    else:
        keys = (X.indices[a:b].tobytes() + X.data[a:b].tobytes() for a, b in pairwise(X.indptr.tolist()))
    firsts: dict[bytes, int] = {}
    kept, groups = np.unique([firsts.setdefault(key, i) for i, key in enumerate(keys)], return_inverse=True)
    if len(kept) == rows.n_rows:
        return None
    own = np.ones(rows.n_rows) if rows.weights is None else rows.weights
    weights, targets = np.bincount(groups, own), rows.targets.reshape(rows.n_rows, -1)
    means = np.zeros((len(kept), targets.shape[1]))
    np.add.at(means, groups, (own / weights[groups])[:, None] * targets)
    return ArrayRows(X[kept], means, weights, intercept=rows.intercept, schema=rows.schema, n_jobs=rows.n_jobs)
