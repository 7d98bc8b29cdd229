"""An estimator as its class's name, its parameters and its fitted attributes."""

from importlib.metadata import version
from typing import Any

import numpy as np

from linfast._basis import count_terms
from linfast._least_squares import LinearRegression, Ridge, RidgeClassifier
from linfast._logistic import LogisticRegression
from linfast._polynomial import LARGEST_DEGREE, PolynomialRegression
from linfast._root import PendingRoot
from linfast._saving.container import FormatError
from linfast._saving.values import Reader, Writer
from linfast._selection.logistic_cv import LogisticRegressionCV
from linfast._selection.ridge_cv import RidgeCV
from linfast._sgd import SGDClassifier, SGDRegressor

ESTIMATORS = {
    cls.__name__: cls
    for cls in (
        *(LinearRegression, Ridge, RidgeClassifier, RidgeCV, PolynomialRegression),
        *(LogisticRegression, LogisticRegressionCV, SGDRegressor, SGDClassifier),
    )
}
PRIVATE_STATE = ("_schema", "_root", "_is_flat", "_basis", "_basis_coef", "_progress")


def _is_state(cls: type, name: str) -> bool:
    return name in (*PRIVATE_STATE, "coef_") or (
        name.endswith("_") and not name.startswith("_") and not hasattr(cls, name)
    )


def describe(model: Any) -> tuple[dict[str, Any], list[bytes]]:
    cls, writer = type(model), Writer()
    if ESTIMATORS.get(cls.__name__) is not cls:
        raise TypeError(f"save takes one of linfast's own estimators, not {cls.__name__}. Use joblib for others.")

    def encoded(values: dict[str, Any]) -> dict[str, Any]:
        found = {}
        for name, value in values.items():
            try:
                found[name] = writer.encode(value.finished() if isinstance(value, PendingRoot) else value)
            except TypeError as error:
                remedy = f" If it is no longer needed, call set_params({name}=None) first." * (
                    name in model.get_params()
                )
                holder = "A categorical column" if name == "_schema" else name
                raise TypeError(f"{holder} holds a {error}, which cannot be saved without pickle.{remedy}") from None
        return found

    parameters = encoded(model.get_params(deep=False))
    getattr(model, "coef_", None)  # descent may not have laid it out yet
    fitted = encoded({name: value for name, value in vars(model).items() if _is_state(cls, name)})
    return {
        "estimator": cls.__name__,
        "linfast": version("linfast"),
        "parameters": parameters,
        "fitted": fitted,
    }, writer.data


def rebuild(description: Any, data: memoryview) -> Any:
    try:
        cls, reader = ESTIMATORS[description["estimator"]], Reader(data)
        model = cls(**{name: reader.decode(value) for name, value in description["parameters"].items()})
        if not all(_is_state(cls, name) for name in description["fitted"]):
            raise ValueError("it has an attribute that no fit sets")
        model.__dict__.update({name: reader.decode(value) for name, value in description["fitted"].items()})
        if description["fitted"]:
            _check_consistent(model)
    except (AttributeError, LookupError, TypeError, ValueError, ArithmeticError, RecursionError, OSError) as error:
        raise FormatError(f"it does not describe a valid model ({type(error).__name__}: {error}).") from None
    return model


def _check_consistent(model: Any) -> None:
    """That the attributes that a prediction uses agree in type and size."""
    slopes, schema, basis = model.coef_, model._schema, vars(model).get("_basis")
    n_terms = model.n_features_in_ if schema is None else len(schema.terms)
    if basis is not None:
        n_variables, size, _ = basis.recurrence.shape
        is_sized = 0 < basis.degree <= LARGEST_DEGREE and size == 1 + (1 if basis.interaction_only else basis.degree)
        if not (is_sized and n_variables + basis.n_levels == n_terms and basis.n_levels >= 0):
            raise ValueError("the polynomial's basis does not match its columns")
        n_terms = count_terms(n_variables, basis.degree, basis.interaction_only) + basis.n_levels
    if not (slopes.dtype == np.float64 and slopes.ndim in (1, 2) and slopes.size and slopes.shape[-1] == n_terms):
        raise ValueError("coef_ does not match the columns")
    n_outputs = slopes.size // n_terms
    if model._stacked_coef().shape != (n_terms + 1, n_outputs) or not np.isfinite(model._stacked_coef()).all():
        raise ValueError("the coefficients are not finite")
    if hasattr(model, "decision_function") and model.classes_.shape != (max(2, n_outputs),):
        raise ValueError("classes_ does not match coef_")
