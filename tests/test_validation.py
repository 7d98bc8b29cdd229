"""Every form of input is read correctly, and bad input gets a clear error and loses nothing."""

import copy
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal

from linfast import LinearRegression, LogisticRegression, LogisticRegressionCV, Ridge, RidgeCV
from tests.helpers import LAYOUTS, assert_fit, labels_for, table


@pytest.fixture(params=[LinearRegression, Ridge, LogisticRegression])
def model(request):
    return request.param()


@pytest.fixture
def data(rng):
    X = np.round(4 * table(rng, 90, 19))
    return X, labels_for(rng, X)


def unaligned(X):
    moved = np.frombuffer(bytearray(X.nbytes + 1), offset=1).reshape(X.shape)
    moved[...] = X
    return moved


@pytest.mark.parametrize(
    "form",
    [
        sp.csc_array,
        sp.coo_matrix,
        sp.lil_array,
        sp.bsr_array,
        lambda X: sp.csr_array(X.astype(int)),
        lambda X: X.astype(np.int16),
        lambda X: X.astype(">f8"),
        lambda X: X.astype(object),
        lambda X: X.tolist(),
        lambda X: np.repeat(X, 2, axis=1)[:, ::2],
        lambda X: X[::-1].copy()[::-1],
        unaligned,
    ],
)
def test_other_forms_are_converted(model, data, form):
    X, y = data
    assert_fit(copy.copy(model).fit(form(X), y), model.fit(X, y), 1e-7)


def test_read_only_memory_map(model, data, tmp_path):
    X, y = data
    np.save(tmp_path / "X.npy", X)
    assert_fit(copy.copy(model).fit(np.load(tmp_path / "X.npy", mmap_mode="r"), y), model.fit(X, y), 1e-14)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_x_is_not_copied(model, rng, layout):
    dense = table(rng, 150_000, 30)
    X, y = LAYOUTS[layout](dense), labels_for(rng, dense)
    model.set_params(n_jobs=2).fit(X, y)
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.25 * (X.data.nbytes + X.indices.nbytes if sp.issparse(X) else X.nbytes)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
@pytest.mark.parametrize("n_rows", [90, 15])
def test_non_finite_x_is_located(model, data, layout, value, word, n_rows):
    X, y = data
    fitted = copy.deepcopy(model.fit(X, y))
    X, y = X[:n_rows], y[:n_rows]
    X[11, 18] = value
    for call in (lambda X: model.fit(X, y), lambda X: model.fit(X, y, np.arange(n_rows) != 11), model.predict):
        with pytest.raises(ValueError, match=f"X contains {word} at row 11, column 18"):
            call(LAYOUTS[layout](X))
    assert_array_equal(model.coef_, fitted.coef_)


def test_non_finite_value_in_a_named_column(model, data):
    frame = pd.DataFrame(data[0][:, :2], columns=["age", "price"])
    frame.loc[5, "price"] = np.nan
    with pytest.raises(ValueError, match="row 5, column 'price'"):
        model.fit(frame, data[1])


def broken_csr(X, part, position, value):
    matrix = sp.csr_array(X)
    getattr(matrix, part)[position] = value
    return matrix


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda X, y: (X, y[:-1]), "X has 90 rows, but y has 89"),
        (lambda X, y: (X, y, np.ones(3)), "sample_weight has 3"),
        (lambda X, y: (X[:0], y[:0]), "0 sample"),
        (lambda X, y: (X[:, :0], y), "0 feature"),
        (lambda X, y: (X[:, 0], y), "Expected 2D array"),
        (lambda X, y: (X, np.where(np.arange(90) == 4, np.nan, y)), "y contains NaN at row 4"),
        (lambda X, y: (X, y, np.where(np.arange(90) == 4, -1, 1)), "sample_weight is -1.0 at row 4"),
        (lambda X, y: (X, y, np.where(np.arange(90) == 4, np.nan, 1)), "sample_weight contains NaN at row 4"),
        (lambda X, y: (X, y, np.zeros(90)), "Every sample_weight is zero"),
        (lambda X, y: (np.ma.masked_array(X, X[0, 0] == X), y), "NaN at row 0, column 0"),
        (lambda X, y: (X * np.r_[1, 1e200, np.ones(17)], y), "column 1 of X are too large"),
        (lambda X, y: (X * np.r_[1, 1e-200, np.ones(17)], y), "column 1 of X are too small"),
        (lambda X, y: (broken_csr(X, "indices", 3, 19), y), "column index 19 is outside"),
        (lambda X, y: (broken_csr(X, "indices", 3, -1), y), "column index -1 is outside"),
        (lambda X, y: (broken_csr(X, "indptr", 3, 10**6), y), "malformed: indptr"),
        (lambda X, y: (broken_csr(X.T, "indices", 3, 90).T, y), "row index 90 is outside"),
    ],
)
def test_bad_input_leaves_the_model_as_it_was(model, data, spoil, message):
    X, y = data
    before = dict(vars(model.fit(X[:, :5], y)))
    with pytest.raises(ValueError, match=message):
        model.fit(*spoil(X, y))
    assert vars(model).keys() == before.keys()
    assert all(vars(model)[name] is value for name, value in before.items())


@pytest.mark.parametrize(
    ("labels", "weights", "message"),
    [
        (["a"] * 4, None, "only one class: 'a'"),
        ([0, 0, 1, 1], [1, 1, 0, 0], "weight above zero have only one class: 0"),
        ([0.5, 1, 2, 3], None, "continuous"),
        (np.array(["a", None, "b", "a"], object), None, r"missing label \(None\) at row 1"),
        (pd.array(["a", "b", None, "a"], dtype="string"), None, "missing label .* at row 2"),
        (np.array(["a", 1, "b", "a"], object), None, "cannot be put in order"),
    ],
)
def test_bad_labels(labels, weights, message):
    with pytest.raises(ValueError, match=message):
        LogisticRegression().fit(np.eye(4), labels, weights)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (LinearRegression(fit_intercept="yes"), "fit_intercept must be True or False"),
        (LinearRegression(n_jobs=0), "n_jobs"),
        (Ridge(-1), "alpha must be"),
        (Ridge(np.nan), "alpha must be"),
        (Ridge([1, 2]), "alpha has 2"),
        (Ridge(solver="qr"), "solver must be one of"),
        (LogisticRegression(C=0), "C must be a number above 0"),
        (LogisticRegression(max_iter=0), "max_iter"),
        (LogisticRegression(penalty="l1"), "no L1 .* penalty='l1'"),
        (LogisticRegression(l1_ratio=0.5), "no L1 .* l1_ratio=0.5"),
        (LogisticRegression(class_weight={"x": 2}), "class_weight names"),
        (LogisticRegression(class_weight={0: -2}), "class_weight must hold"),
    ],
)
def test_bad_parameters(model, data, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*data)


def test_refusing_huge_values_leaves_unsorted_indices_alone():
    X = sp.csr_array(([1e200, 2, 3, 4, 5], [2, 0, 0, 1, 0], [0, 3, 5]), (2, 3))
    with pytest.raises(ValueError, match="column 2 of X are too large"):
        Ridge().fit(X, [0.0, 1])
    assert X.indices.tolist() == [2, 0, 0, 1, 0]


def test_nan_in_a_list_of_text_is_a_missing_label():
    with pytest.raises(ValueError, match=r"missing label \(nan\) at row 2"):
        LogisticRegression().fit(np.eye(3), ["a", "b", np.nan])
    assert LogisticRegression().fit(np.eye(3), ["a", "b", "nan"]).classes_.tolist() == ["a", "b", "nan"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "model", [RidgeCV(cv=3), RidgeCV(cv=3, scoring="neg_mean_squared_error"), LogisticRegressionCV()]
)
def test_a_test_fold_without_weight_is_named(rng, model):
    with pytest.raises(ValueError, match="Each test fold needs a sample_weight above zero"):
        model.fit(rng.normal(size=(600, 2)), np.arange(600) % 2, np.arange(600) > 250)
