"""linfast's own estimators, taken apart into rows and a penalty so that their fits can share work."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from linfast._base import LinearModel
from linfast._frames.batch import Batch, values_of
from linfast._least_squares import LinearRegression, Ridge, RidgeClassifier
from linfast._logistic import LogisticRegression
from linfast._penalty import Penalty
from linfast._polynomial import PolynomialRegression
from linfast._rows import ArrayRows
from linfast._sources import as_source
from linfast._steady_basis import steadied
from linfast._training import classification_rows, regression_rows
from linfast._typing import Array

LEAST_SQUARES = (LinearRegression, Ridge, RidgeClassifier, PolynomialRegression)


class Parts(NamedTuple):
    rows: ArrayRows
    unit: Penalty  # at a strength of 1
    strength: float
    scored: ArrayRows  # the same rows without weights, and with class numbers for a classifier's targets
    classes: Array | None = None
    metric: Array | None = None  # in which the shortest of equal fits is chosen


def take_apart(model: Any, X: Any, y: Any, sample_weight: Any = None) -> Parts | None:
    """None unless a fit to any subset of the rows is just the optimum of these parts on it."""
    if type(model) not in (*LEAST_SQUARES, LogisticRegression):
        return None
    settings = vars(model)
    if settings.get("positive") or np.ndim(settings.get("alpha", 0)) or isinstance(settings.get("class_weight"), str):
        return None
    model._check_parameters()
    if isinstance(model, LogisticRegression | RidgeClassifier):
        data = classification_rows(model, X, y, sample_weight)
        rows, classes, scored = (
            data.with_signs() if isinstance(model, RidgeClassifier) else data.rows,
            data.classes,
            data.rows,
        )
    else:
        rows = scored = regression_rows(model, X, y, sample_weight)
        classes = None
    rows, scored = rows.in_memory("A curve"), scored.in_memory("A curve").replace(weights=None)
    if isinstance(model, PolynomialRegression):
        basis = steadied(model._basis_for(rows), rows)
        unit, metric = model._unit_penalty(basis.to_monomials())
        return Parts(rows.expanded(basis), unit, model.alpha, scored.expanded(basis), metric=metric)
    strength = model._strength if isinstance(model, LogisticRegression) else model.alpha
    return Parts(
        rows, Penalty.of(1.0, rows.width, rows.intercept, model.tikhonov, rows.schema), strength, scored, classes
    )


def target_of(X: Any, y: Any, groups: Any = None, params: dict | None = None) -> tuple[Any, Any, Any, dict | None]:
    """The arguments, with any columns that they name taken out of the frame."""
    if as_source(X) is not None:
        raise ValueError("Curves and bias_variance refit on subsets of the rows, so those must be in memory.")
    weights = (params or {}).get("sample_weight")
    if not any(isinstance(value, str) for value in (y, groups, weights)):
        return X, y, groups, params
    batch = Batch.of(X, y, weights, groups)
    X, y, weights = batch.without_index().native()
    return X, y, values_of(batch.groups), params if weights is None else {**(params or {}), "sample_weight": weights}


def for_subsets(model: Any) -> Any:
    """A copy to fit on some of the rows, which may lack a rare level that the others have."""
    return clone(model).set_params(handle_unknown="ignore") if isinstance(model, LinearModel) else clone(model)
