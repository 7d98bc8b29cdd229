"""What must not change a fit, on seeded random problems; and inputs at the edges."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.base import clone

import linfast
from linfast import Batches, LinearRegression, LogisticRegression, Ridge
from tests.helpers import assert_fit, labels_for, table, targets_for

UNPENALISED = [
    (LinearRegression(), 0),
    (LogisticRegression(C=np.inf, tol=1e-9), 2),
    (LogisticRegression(C=np.inf, tol=1e-9), 3),
]
PENALISED = [
    (Ridge(2.0), 0),
    (linfast.RidgeClassifier(), 3),
    (LogisticRegression(tol=1e-9), 2),
    (LogisticRegression(tol=1e-9), 4),
]
EVERY_ESTIMATOR = [
    *(
        LinearRegression(),
        Ridge(),
        linfast.RidgeCV(),
        linfast.PolynomialRegression(1),
        linfast.SGDRegressor(random_state=0),
    ),
    *(
        LogisticRegression(),
        linfast.LogisticRegressionCV(),
        linfast.RidgeClassifier(),
        linfast.SGDClassifier(random_state=0),
    ),
]


@st.composite
def problems(draw, models=(*UNPENALISED, *PENALISED)):
    (model, n_classes), rng = draw(st.sampled_from(models)), np.random.default_rng(draw(st.integers(0, 2**32)))
    X = table(rng, draw(st.integers(400, 1500)), draw(st.integers(1, 20)))
    return clone(model), X, labels_for(rng, X, n_classes) if n_classes else targets_for(rng, X), rng


@given(problems(UNPENALISED))
def test_rescaling_columns(problem):
    model, X, y, rng = problem
    scales = 10.0 ** rng.uniform(-140, 140, X.shape[1])
    assert_allclose(clone(model).fit(X * scales, y).coef_ * scales, model.fit(X, y).coef_, rtol=1e-7, atol=1e-9)


@given(problems())
def test_shifting_columns(problem):
    model, X, y, rng = problem
    shifted = X + np.round(10 ** rng.uniform(0, 7, X.shape[1]))
    assert_allclose(clone(model).fit(shifted, y).coef_, model.fit(X, y).coef_, rtol=1e-6, atol=1e-8)


@given(problems())
def test_reordering_rows_and_columns(problem):
    model, X, y, rng = problem
    rows, columns = map(rng.permutation, X.shape)
    assert_allclose(
        clone(model).fit(X[rows][:, columns], y[rows]).coef_, model.fit(X, y).coef_[..., columns], atol=1e-8
    )


@given(problems())
def test_weights_are_repeated_rows(problem):
    model, X, y, rng = problem
    counts = rng.integers(0, 4, len(y))
    assert_fit(clone(model).fit(X, y, counts), model.fit(X.repeat(counts, axis=0), y.repeat(counts)), 1e-7)


@given(problems())
def test_sparse_with_unsorted_and_repeated_indices_is_dense(problem):
    model, X, y, rng = problem
    rows, columns = np.tile(X.nonzero(), 2)
    order = np.lexsort([rng.uniform(size=len(rows)), rows])
    starts = np.searchsorted(rows[order], np.arange(len(X) + 1))
    messy = sp.csr_array((X[rows, columns][order] / 2, columns[order], starts), X.shape)
    stored = messy.indices.copy()
    assert_fit(clone(model).fit(messy, y), model.fit(X, y), 1e-7)
    assert (messy.indices == stored).all()


@given(problems())
def test_chunks_are_the_whole(problem):
    model, X, y, rng = problem
    pieces = np.split(np.argsort(y, kind="stable"), np.sort(rng.integers(0, len(y), 4)))
    assert_fit(clone(model).fit(Batches(lambda: ((X[rows], y[rows]) for rows in pieces))), model.fit(X, y), 1e-7)


def fitted_score(model, X, y):
    y = y > np.median(y) if hasattr(model, "decision_function") else y
    return clone(model).fit(X, y).score(X, y)


@pytest.mark.parametrize("model", EVERY_ESTIMATOR, ids=lambda model: type(model).__name__)
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_extreme_constant_and_zero_columns(rng, model, form):
    X = table(rng, 500, 3)
    y = X @ [3, -2, 0] + 0.3 * rng.normal(size=500)
    expected = fitted_score(model, X, y)
    for changed in (X * [1e150, 1, 1], X * [1, 1, 1e-150], np.c_[X, np.zeros(500), np.full(500, 0.1)]):
        try:
            assert fitted_score(model, form(changed), y) == pytest.approx(expected, abs=0.02)
        except ValueError as error:
            assert "to be squared and summed in float64; rescale" in str(error)


@pytest.mark.parametrize("model", EVERY_ESTIMATOR[:5], ids=lambda model: type(model).__name__)
@pytest.mark.parametrize("unit", [1e150, 1e-150])
def test_extreme_targets(rng, model, unit):
    X = table(rng, 300, 3)
    y = targets_for(rng, X)
    assert_allclose(clone(model).fit(X, unit * y).coef_ / unit, clone(model).fit(X, y).coef_, rtol=0.02)


@pytest.mark.parametrize("model", EVERY_ESTIMATOR, ids=lambda model: type(model).__name__)
def test_one_row(model):
    if hasattr(model, "decision_function") or isinstance(model, linfast.RidgeCV):
        with pytest.raises(ValueError, match=r"one class|1 sample"):
            clone(model).fit([[1.0, 2.0]], [3])
    else:
        assert clone(model).fit([[1.0, 2.0]], [3]).predict([[1.0, 2.0]]) == pytest.approx(3)
