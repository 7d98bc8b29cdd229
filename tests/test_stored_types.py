"""Integers, flags and columns of mixed types are read where they lie, and give what their floats would."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier

import linfast
from linfast import LogisticRegression, Ridge, SGDClassifier, SGDRegressor
from linfast._validation import as_features
from tests.helpers import assert_fit, labels_for, table, targets_for

TYPES = [np.int64, np.float64, bool, np.int32, np.float32, np.uint8, np.int8, np.uint16, np.uint64, np.longlong]
STEPS = {"eta0": 1e-4, "max_iter": 2, "tol": None, "random_state": 0}


def typed(rng, dtype, shape):
    least = -9 if np.dtype(dtype).kind in "if" else 0
    return rng.integers(least, 2 if dtype is bool else 20, shape).astype(dtype)


def mixed_columns(rng, n_rows, types=TYPES):
    columns = {f"c{j}": typed(rng, dtype, n_rows) for j, dtype in enumerate(types)}
    return columns, np.column_stack([column.astype(float) for column in columns.values()])


@pytest.mark.parametrize("types", [TYPES, [np.int64] * 3, [np.float32, bool]])
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize(
    "model",
    [
        *(Ridge(), linfast.RidgeCV(), linfast.RidgeCV(cv=3), linfast.PolynomialRegression(2, 1.0)),
        *(LogisticRegression(tol=1e-9), SGDRegressor(**STEPS), SGDClassifier(**STEPS, shuffle=False)),
        *(SGDRegressor(**STEPS, batch_size=size, shuffle=False) for size in (64, None)),
    ],
)
def test_frames_of_mixed_types(rng, model, frame, types):
    columns, X = mixed_columns(rng, 10_007, types)
    y = labels_for(rng, X) if is_classifier(model) else targets_for(rng, X)
    found, expected = clone(model).fit(frame(columns), y), clone(model).fit(X, y)
    assert_fit(found, expected, 1e-7)
    assert_allclose(found.predict(frame(columns)), expected.predict(X), atol=1e-6)


def test_a_frame_of_mixed_types_is_not_copied(rng):
    columns, X = mixed_columns(rng, 100_000, TYPES[:6] * 4)
    frame, y = pd.DataFrame(columns), targets_for(rng, X)
    Ridge().fit(frame[:9], y[:9])
    tracemalloc.start()
    Ridge().fit(frame, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 8


def test_a_missing_value_among_mixed_types_is_located(rng):
    columns, X = mixed_columns(rng, 10_007)
    columns["c4"][9000] = np.nan
    with pytest.raises(ValueError, match="row 9000, column 'c4'"):
        Ridge().fit(pd.DataFrame(columns), X[:, 0])


@pytest.mark.parametrize("dtype", [*TYPES, ">i8"])
@pytest.mark.parametrize("form", [np.array, np.asfortranarray, pd.DataFrame, lambda X: X[::-1, ::-1]])
@pytest.mark.parametrize(("n_columns", "n_targets"), [(3, 1), (21, 1), (21, 5)])
def test_predictions_for_any_type(rng, dtype, form, n_columns, n_targets):
    model = Ridge().fit(rng.normal(size=(50, n_columns)), rng.normal(size=(50, n_targets)))
    X = form(typed(rng, dtype, (77, n_columns)))
    expected = np.asarray(X, float) @ np.atleast_2d(model.coef_).T + model.intercept_
    assert_allclose(model.predict(X).squeeze(), expected.squeeze(), atol=1e-12)


def test_flags_that_store_true_as_255(rng):
    flags = rng.uniform(size=(10_007, 9)) < 0.5
    X, y = (255 * flags).astype(np.uint8).view(bool), flags.sum(axis=1)
    frame = pd.DataFrame({f"c{j}": column.copy() for j, column in enumerate(X.T)})
    for form in (X, frame):
        model = linfast.LinearRegression().fit(form, y)
        assert_allclose(model.coef_, 1)
        assert_allclose(model.predict(form), y, atol=1e-9)


@pytest.mark.parametrize("model", [Ridge(), SGDRegressor(random_state=0), SGDRegressor(**STEPS)])
@pytest.mark.parametrize("dtype", [np.int64, bool])
def test_later_batches_of_integers(rng, model, dtype):
    X, y = typed(rng, dtype, (50, 9)), rng.normal(size=50)
    found, expected = (clone(model).fit(Z, y).partial_fit(Z, y).partial_fit(Z[:1], y[:1]) for Z in (X, 1.0 * X))
    assert_fit(found, expected)


@pytest.mark.parametrize("dtype", [np.uint8, bool])
def test_coefficients_set_by_hand_on_columns(rng, dtype):
    X = table(rng, 50, 9, density=0.3)
    model = Ridge().fit(X, X[:, 0])
    model.coef_ = typed(rng, dtype, 9)
    assert_allclose(model.predict(sp.csc_array(X)), X @ model.coef_ + model.intercept_)


def test_counts_are_converted_without_touching_the_callers_matrix(rng):
    X = sp.csr_array((rng.integers(1, 9, 600), rng.integers(0, 20, 600), np.arange(0, 601, 6)), (100, 20))
    before, y = (X.data.copy(), X.indices.copy()), rng.normal(size=100)
    model = Ridge().fit(X, y)
    assert_fit(model, Ridge().fit(X.toarray(), y), 1e-10)
    with pytest.raises(ValueError, match="diverged"):
        SGDRegressor(eta0=10).fit(X, y)
    assert X.indices.flags.writeable
    assert_array_equal((X.data, X.indices), before)


@pytest.mark.parametrize("n_classes", [2, 3, 20])
@pytest.mark.parametrize("method", ["decision_function", "predict", "predict_proba", "predict_log_proba"])
@pytest.mark.parametrize("form", [sp.csc_array, sp.csr_array, sp.coo_array])
def test_sparse_predictions(rng, n_classes, method, form):
    X = table(rng, 200, 12, density=0.3)
    answer = getattr(LogisticRegression().fit(X, np.arange(200) % n_classes), method)
    assert_allclose(answer(form(X)), answer(X), atol=1e-12)
    with pytest.raises(ValueError, match="11 features"):
        answer(form(X[:, 1:]))
    X[150, 7] = np.nan
    with pytest.raises(ValueError, match="row 150, column 7"):
        answer(form(X))


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("shape", [(3000, 3), (3000, 70), (2000, 520), (40, 300)])
@pytest.mark.parametrize(
    "model", [linfast.Ridge(), linfast.LogisticRegression(), linfast.SGDClassifier(random_state=0)]
)
def test_slices_are_read_in_place(rng, order, dtype, shape, model):
    whole = np.full((shape[0] + 3, shape[1] + 3), np.nan, dtype, order)
    X = whole[1:-2, 2:-1]
    X[:] = rng.normal(size=shape)
    y = X[:, 0] + rng.logistic(size=len(X)) > 0
    assert as_features(X) is X
    found, expected = (clone(model).fit(rows, y) for rows in (X, X.copy(order)))
    assert_allclose(found.coef_, expected.coef_, atol=1e-9)
    assert_allclose(found.predict(X), expected.predict(X.copy(order)), atol=1e-8)


def tokens(rng, n_rows, n_words, index=np.int32):
    """A stored 1 for each word of each text, and the same matrix with those summed."""
    starts = np.r_[0, rng.integers(0, 700, n_rows).cumsum()].astype(index)
    words = (rng.zipf(1.3, starts[-1]) % n_words).astype(index)
    X = sp.csr_array((np.ones(len(words), np.int64), words, starts), (n_rows, n_words))
    return X, sp.csr_array(X.toarray())


@pytest.mark.usefixtures("build")
@pytest.mark.parametrize("index", [np.int32, np.int64])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_predictions_for_word_counts(rng, index, n_classes):
    X, summed = tokens(rng, 150, 90, index)
    X.data *= 2**33
    model = LogisticRegression().fit(summed, np.arange(150) % n_classes)
    expected = 2**33 * summed.toarray() @ model.coef_.T + model.intercept_
    assert_allclose(model.decision_function(X), expected.squeeze(), rtol=1e-9)


@pytest.mark.filterwarnings("ignore::linfast.GridEdgeWarning")
@pytest.mark.parametrize("index", [np.int32, np.int64])
@pytest.mark.parametrize("form", [lambda X: X, lambda X: sp.csr_array((1.0 * X.data, X.indices, X.indptr)).tocsc()])
@pytest.mark.parametrize("model", [linfast.LogisticRegressionCV(Cs=3), linfast.RidgeCV(), SGDRegressor(random_state=0)])
def test_a_cell_stored_many_times_is_its_sum(rng, model, form, index):
    X, summed = tokens(rng, 200, 8, index)
    X, y = form(X), np.arange(200) % 2
    before = X.indices.copy()
    assert_array_equal(clone(model).fit(X, y).coef_, clone(model).fit(summed, y).coef_)
    assert_array_equal(X.indices, before)


def test_intervals_and_variance_for_word_counts(rng):
    counts = rng.poisson(0.5, (300, 6))
    X, y = sp.csr_array(counts), targets_for(rng, counts)
    summary = linfast.LinearRegression().fit(X, y).summary(X, y)
    assert_allclose(summary.prediction_interval(X), summary.prediction_interval(1.0 * counts))
    found = linfast.bias_variance(linfast.LinearRegression(), X, truth=lambda X: X @ np.ones(6), noise_std=1)
    assert found.variance == pytest.approx(7 / 300)
