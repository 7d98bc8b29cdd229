"""Ordinary inputs on which established libraries go wrong at their defaults."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

from linfast import LinearRegression, LogisticRegression, Ridge, SeparationWarning, reference
from tests.helpers import assert_fit, assert_logistic_optimum


def test_mixed_units(hard_cases, rng):
    model = LinearRegression().fit(*hard_cases.mixed_units(rng))
    assert_allclose([*model.coef_, model.intercept_], [1e-6, 50, 3], rtol=1e-12)


@pytest.mark.parametrize("unit", [1, 1e3, 1e9])
def test_timestamp_beside_flag(hard_cases, rng, unit):
    X, y = hard_cases.timestamp_beside_flag(rng)
    assert_allclose(LinearRegression().fit(X * [unit, 1], y).coef_, [2 / 3.15e7 / unit, 5], rtol=1e-11)


def test_cubic_in_calendar_year(hard_cases, rng):
    X, y = hard_cases.cubic_in_calendar_year(rng)
    assert make_pipeline(PolynomialFeatures(3), LinearRegression()).fit(X, y).score(X, y) > 1 - 1e-12


@pytest.mark.parametrize("model", [LinearRegression(), Ridge()])
def test_float32_with_offset(hard_cases, rng, model):
    assert_allclose(model.fit(*hard_cases.float32_with_offset(rng)).coef_, [2, -3], rtol=1e-8)


def test_sparse_price_and_dummies(hard_cases, rng):
    X, y = hard_cases.sparse_price_and_dummies(rng)
    assert_fit(Ridge().fit(X, y), reference.ridge(X.toarray(), y, 1))


@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize("model", [LinearRegression(), Ridge(alpha=0)])
def test_celsius_and_kelvin(hard_cases, rng, model, dtype):
    X, y = hard_cases.celsius_and_kelvin(rng)
    model.fit(X.astype(dtype), y)
    assert_allclose(model.coef_, np.polyfit(X[:, 0], y, 1)[0] / 2, rtol=1e-5)
    assert getattr(model, "rank_", 1) == 1


@pytest.mark.parametrize("case", ["irrelevant_timestamp", "unscaled_credit_table", "rare_event_rare_flag"])
def test_logistic_optimum(hard_cases, rng, case):
    X, y = getattr(hard_cases, case)(rng)
    assert_logistic_optimum(LogisticRegression().fit(X, y), X, y)


def test_quasi_separation(hard_cases, rng):
    with pytest.warns(SeparationWarning, match="by column 0. No finite"):
        LogisticRegression(C=np.inf).fit(*hard_cases.quasi_separation(rng))
