import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from linfast import LinearRegression, LogisticRegression, PolynomialRegression, Ridge, SGDRegressor
from tests.helpers import SHOP_COLUMNS, labels_for, shop_frame, table, targets_for

METHODS = ("predict", "decision_function", "predict_proba", "predict_log_proba", "distance")


def assert_same_answers(model, row, rows):
    for method in (getattr(model, name) for name in METHODS if hasattr(model, name)):
        found, expected = method(row), method(rows)[:1]
        assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
        (assert_allclose if expected.dtype.kind == "f" else assert_array_equal)(found, expected)


@pytest.mark.usefixtures("build")
@pytest.mark.parametrize("n_columns", [1, 19])
def test_one_row_is_answered_as_many_are(rng, n_columns):
    X = table(rng, 300, n_columns)
    models = [LogisticRegression().fit(X, np.array(list("abcd"))[labels_for(rng, X, k)]) for k in (2, 4)]
    models += [LinearRegression().fit(X, targets_for(rng, X, k)) for k in (None, 1, 3)]
    models += [
        cls.fit(X, targets_for(rng, X)) for cls in (Ridge(fit_intercept=False), SGDRegressor(), PolynomialRegression())
    ]
    for model in models:
        for row in (X[:1], X[:1].astype("f4"), X[:1].tolist(), {f"x{j}": value for j, value in enumerate(X[0])}):
            assert_same_answers(model, row, X)
        for form in (sp.csr_matrix, sp.csc_array, sp.coo_array):
            assert_same_answers(model, form(X[:1]), X)
            assert_same_answers(model, form(0 * X[:1]), 0 * X)


def test_one_row_is_still_checked(rng):
    X = table(rng, 30, 3)
    model = Ridge().fit(X, X[:, 0])
    for form in (np.array, sp.csr_array):
        with pytest.raises(ValueError, match="infinity at row 0, column 2"):
            model.predict(form([[0, 2, np.inf]]))
        with pytest.raises(ValueError, match="X has 2 features"):
            model.predict(form(np.ones((1, 2))))
    model.coef_, model.intercept_ = np.array([1.0, 2, 3]), 4.0
    assert model.predict(np.ones((1, 3))) == [10]


def test_a_dict_is_a_row(rng):
    frame = shop_frame(rng)
    model, row = LogisticRegression().fit(frame[SHOP_COLUMNS], frame["tier"]), frame.iloc[0].to_dict()
    assert_same_answers(model, row, frame)
    for change, message in [
        ({"price": None}, "NaN at row 0, column 'price'"),
        ({"price": "12"}, "'price' needs one number"),
        ({"price": [1, 2]}, "'price' needs one number"),
        ({"region": None}, "missing value at row 0, column 'region'"),
        ({"region": "south"}, "has the level 'south'"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.predict(row | change)
    with pytest.raises(ValueError, match="no column named 'region'"):
        model.predict({name: value for name, value in row.items() if name != "region"})
