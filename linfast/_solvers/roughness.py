"""Whether a rough Gram leaves so many directions unresolved that an exact one costs less than measuring them."""

from typing import Any

import numpy as np

from linfast._penalty import Penalty
from linfast._rows import ArrayRows, Rows
from linfast._rows.arrow import Arrow
from linfast._solvers.factor import RESOLUTION
from linfast._solvers.rough import ROUGH_FROM
from linfast._solvers.triangles import pivoted_root
from linfast._typing import Array

GLANCED_ROWS, GLANCED_COLUMNS = 96, 32
GLANCE_FROM = 3e7  # cycles of a rough Gram


def is_too_rough(gram: Any, penalty: Penalty) -> bool:
    return not isinstance(gram, Arrow) and len(gram) >= ROUGH_FROM and _has_many_weak(gram + penalty.matrix())


@np.errstate(all="ignore")
def looks_too_rough(rows: Rows, penalty: Penalty) -> bool:
    """By a few rows of a few columns, before any Gram is paid for. The other columns can only add dependences."""
    if type(rows) is not ArrayRows or rows.n_rows * rows.gram_cycles(True) < GLANCE_FROM:
        return False
    some = rows.typical_values(GLANCED_ROWS)
    columns = np.arange(0, some.shape[1], some.shape[1] // GLANCED_COLUMNS + 1)
    differences = np.diff(some[:, columns].astype(np.float64), axis=0)
    differences *= np.count_nonzero(differences, axis=0) > len(some) / 2  # rare flags are alike by chance
    hessian = differences.T @ differences * (rows.total_weight() / len(some) / 2)
    hessian += np.diag(penalty.diagonal[rows.intercept + columns])
    return bool(np.isfinite(hessian).all()) and _has_many_weak(hessian)


def _has_many_weak(hessian: Array) -> bool:
    is_seen = hessian.diagonal() > 0
    n_resolved = len(pivoted_root(hessian, np.sqrt(np.where(is_seen, hessian.diagonal(), 1)), RESOLUTION[True])[0])
    return bool(is_seen.sum() - n_resolved > len(hessian) / 8)
