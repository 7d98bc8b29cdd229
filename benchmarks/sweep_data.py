"""The tables that the sweep fits."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import scipy.sparse as sp
from sklearn import datasets

from benchmarks.race import Data
from benchmarks.workloads import draw_targets, imdb, synthetic

SEED = 70_001
FORMS: dict[str, Callable[[np.ndarray], Any]] = {
    "Fortran": np.asfortranarray,
    "slice": lambda X: np.c_[X, X[:, :1]][:, :-1],
    "float32": lambda X: X.astype(np.float32),
    "pandas": lambda X: pd.DataFrame({f"x{j}": column.copy() for j, column in enumerate(X.T)}),
    "polars": lambda X: pl.DataFrame({f"x{j}": column.copy() for j, column in enumerate(X.T)}),
}


def dense(n_rows: int, n_columns: int, n_classes: int = 0, form: str = "") -> Data:
    X, y = synthetic(n_rows, n_columns, n_classes, rho=0.5, seed=SEED)
    if form == "weights":
        return X, y, np.random.default_rng(SEED).exponential(size=n_rows)
    return FORMS[form](X) if form else X, y


def many_targets(n_rows: int, n_columns: int, n_targets: int) -> Data:
    rng, X = np.random.default_rng(SEED), dense(n_rows, n_columns)[0]
    return X, X @ rng.normal(size=(n_columns, n_targets)) + rng.normal(size=(n_rows, n_targets))


def text_labels(n_rows: int, n_columns: int) -> Data:
    X, y = dense(n_rows, n_columns, 2)
    return X, np.array(["kept", "left"])[y]


def heavy_tails(n_classes: int) -> Data:
    rng = np.random.default_rng(SEED)
    X = rng.standard_t(2, (200_003, 31))
    return X, draw_targets(X.clip(-20, 20), n_classes, rng)


def embeddings(n_rows: int, n_columns: int, n_classes: int, dtype: str) -> Data:
    """Rows of length one around a common direction, whose spectrum falls as a power."""
    rng = np.random.default_rng(SEED + 1)
    axes = np.linalg.qr(rng.normal(size=(n_columns, n_columns)))[0] / np.sqrt(np.arange(5, n_columns + 5))[:, None]
    X = rng.normal(size=(n_rows, n_columns)) @ axes + 3 * axes[0]
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    return X.astype(dtype), draw_targets(X, n_classes, rng)


def factors(n_rows: int, n_columns: int, n_classes: int = 0, noise: float = 1.0) -> Data:
    """Unscaled columns that mostly repeat a few hidden ones."""
    rng = np.random.default_rng(SEED + 2)
    X = rng.normal(size=(n_rows, 9)) @ rng.normal(size=(9, n_columns)) + noise * rng.normal(size=(n_rows, n_columns))
    return X * rng.lognormal(size=n_columns) + 5, draw_targets(X, n_classes, rng)


def mixed_types(frame: Callable[[dict], Any], n_classes: int = 0) -> Data:
    X, y = dense(200_003, 45, n_classes)
    kinds = [np.array, lambda column: (10 * column).astype(np.int64), lambda column: column > 0]
    return frame({f"x{j}": kinds[j % 3](column) for j, column in enumerate(X.T)}), y


def with_timestamp(n_rows: int, n_columns: int) -> Data:
    X, y = dense(n_rows, n_columns)
    X[:, 0] = 1.7e9 + 1e7 * X[:, 0]
    return X, y


def reviews(n_rows: int, n_classes: int) -> Data:
    """Real texts, a few of which repeat, with drawn targets."""
    X = imdb()[0][:n_rows]
    return X, draw_targets(X, n_classes, np.random.default_rng(SEED))


def counts(n_classes: int) -> Data:
    X, y = sparse(30_011, 70_001, 90, n_classes)
    return (15 * X).ceil().astype(np.int64), y


def rare_class() -> Data:
    X, y = synthetic(400_001, 23, seed=SEED)
    return X, (y > np.quantile(y, 0.998)).astype(int)


def sparse(n_rows: int, n_columns: int, per_row: int, n_classes: int = 0, form: str = "csr") -> Data:
    """Column frequencies follow Zipf's law, as words do."""
    rng = np.random.default_rng(SEED)
    columns = (n_columns ** rng.uniform(size=n_rows * per_row)).astype(np.int32)
    values = rng.uniform(0, 2 / np.sqrt(per_row), n_rows * per_row)
    X = sp.csr_matrix((values, columns, np.arange(0, len(values) + 1, per_row)), (n_rows, n_columns))
    X.sum_duplicates()
    return X.asformat(form), draw_targets(X, n_classes, rng)


def hashed(n_classes: int) -> Data:
    """As from a hashing vectoriser, which leaves most columns empty."""
    X, y = sparse(10_000, 50_000, 80, n_classes)
    places = np.random.default_rng(SEED).choice(2**20, X.shape[1], replace=False).astype(np.int32)
    return sp.csr_matrix((X.data, places[X.indices], X.indptr), (len(y), 2**20)).sorted_indices(), y


def one_hot(n_classes: int) -> Data:
    rng, sizes = np.random.default_rng(SEED), np.array([2, 5, 12, 31, 50, 100, 300])
    columns = (sizes * rng.uniform(size=(300_000, 7)) ** 2).astype(np.int32) + (sizes.cumsum() - sizes)
    X = sp.csr_matrix((np.ones(columns.size), columns.ravel(), np.arange(0, columns.size + 1, 7)))
    return X, draw_targets(X, n_classes, rng)


def bundled(name: str) -> Data:
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    return np.ascontiguousarray(X), y
