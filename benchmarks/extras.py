"""Races of polynomials, inference and the activation functions."""

import contextlib
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import special
from sklearn import linear_model
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

import linfast
from benchmarks.fits import only
from benchmarks.race import Data, Entry, Race

with contextlib.suppress(ImportError):
    import statsmodels.api as sm

SCIPY_NAMES = {"sigmoid": "expit", "log_sigmoid": "log_expit"}


def polynomial(name: str, data: Callable[[], Data], degree: int, target: float = 2.0) -> Race:
    def pipeline() -> Any:
        return make_pipeline(PolynomialFeatures(degree, include_bias=False), linear_model.Ridge())

    entries = {
        "linfast": lambda data: [only("", linfast.PolynomialRegression, degree=degree, alpha=1.0)],
        "sklearn": lambda data: [only("PolynomialFeatures + Ridge", pipeline)],
    }
    return Race(name, data, entries, lambda model, data: np.sum((model.predict(data[0]) - data[1]) ** 2), None, target)


def summary(name: str, data: Callable[[], Data], cov_type: str = "classical", target: float = 2.0) -> Race:
    def ours(X: np.ndarray, y: np.ndarray) -> np.ndarray:
        return linfast.LinearRegression().fit(X, y).summary(X, y, cov_type=cov_type).stderr

    def theirs(method: str, X: np.ndarray, y: np.ndarray) -> np.ndarray:
        fit = sm.OLS(y, sm.add_constant(X)).fit(method, cov_type.replace("classical", "nonrobust"))
        fit.summary()
        return fit.bse

    entries = {
        "linfast": lambda data: [[Entry("", ours)]],
        "statsmodels": lambda data: [[Entry(method, partial(theirs, method))] for method in ("qr", "pinv")],
    }
    return Race(name, data, entries, lambda stderr, data: stderr.sum(), None, target)


def activation(function: str, shape: tuple[int, ...], dtype: str = "f8") -> Race:
    options = {} if function in SCIPY_NAMES else {"axis": -1}
    entries = {
        "linfast": lambda data: [[Entry("", getattr(linfast, function))]],
        "scipy": lambda data: [[Entry("", partial(getattr(special, SCIPY_NAMES.get(function, function)), **options))]],
    }
    name = f"{function}, {' x '.join(f'{size:,}' for size in shape)}{', float32' * (dtype == 'f4')}"

    def data() -> Data:
        return (np.random.default_rng(0).normal(0, 3, shape).astype(dtype),)

    return Race(name, data, entries, lambda result, data: result.sum(dtype=float), None)
