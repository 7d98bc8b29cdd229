"""score, against scikit-learn's metrics; and labels of every kind."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.metrics import accuracy_score, r2_score

from linfast import LogisticRegression, Ridge
from linfast._labels import encode_labels
from tests.helpers import labels_for, table, targets_for

FORMS = [np.asarray, list, pd.Series, pl.Series, lambda y: pd.DataFrame({"y": y})]


@pytest.mark.parametrize("form", [*FORMS, lambda y: pd.Series(y, dtype="category")])
@pytest.mark.parametrize("classes", [[3, -7, 9], [1.0, 2.0], [False, True], ["b", "a", "long one"]])
@pytest.mark.parametrize("weighted", [False, True])
def test_accuracy(rng, form, classes, weighted):
    X, weights = table(rng, 300, 3), rng.poisson(1, 300) if weighted else None
    y = np.array(classes)[labels_for(rng, X, len(classes))]
    model = LogisticRegression().fit(X, y)
    expected = accuracy_score(y, model.predict(X), sample_weight=weights)
    assert model.score(X, form(y if form is np.asarray else y.tolist()), weights) == pytest.approx(expected)


@pytest.mark.parametrize("unit", ["D", "s", "ns"])
def test_dates_as_labels_in_either_form(rng, unit):
    X = table(rng, 100, 3)
    codes = labels_for(rng, X)
    dates = np.array(["2020-01-01", "2021-01-01"], f"M8[{unit}]")[codes]
    forms, expected = [dates, pd.Series(dates, dtype="category")], LogisticRegression().fit(X, codes).score(X, codes)
    assert {LogisticRegression().fit(X, fitted).score(X, y) for fitted in forms for y in forms} == {expected}


@pytest.mark.parametrize("n_targets", [None, 1, 3])
@pytest.mark.parametrize("weighted", [False, True])
def test_r_squared(rng, n_targets, weighted):
    X, weights = table(rng, 300, 3), rng.poisson(1, 300) if weighted else None
    y = 1e6 + targets_for(rng, X, n_targets)
    model = Ridge().fit(X, y)
    for targets in y, pd.DataFrame(y), 0 * y:
        expected = r2_score(targets, model.predict(X), sample_weight=weights)
        assert model.score(X, targets, weights) == pytest.approx(expected, rel=1e-12)
    with pytest.warns(UndefinedMetricWarning):
        assert np.isnan(model.score(X[:1], y[:1]))


@pytest.mark.parametrize(
    ("model", "y", "weights", "message"),
    [
        (Ridge(), [0, 1, np.nan, 1], None, "y contains NaN at row 2"),
        (Ridge(), np.ones((4, 2)), None, "y has 2 targets"),
        (Ridge(), [0, 1, 0, 1], np.zeros(4), "Every sample_weight is zero"),
        (LogisticRegression(), [0, 1, 0], None, "X has 4 rows, but y has 3"),
        (LogisticRegression(), [0, 1, 0.5, 1], None, "continuous"),
        (LogisticRegression(), list("0101"), None, "y has labels such as"),
        (LogisticRegression(), np.array(list("0101"), "S"), None, "y has labels such as"),
        (LogisticRegression(), None, None, "requires y"),
    ],
)
def test_bad_targets(model, y, weights, message):
    with pytest.raises(ValueError, match=message):
        model.fit(np.eye(4), [0, 1, 0, 1]).score(np.eye(4), y, weights)


@pytest.mark.usefixtures("build")
@pytest.mark.parametrize("n_kinds", [2, 256, 257])
@pytest.mark.parametrize("form", [np.array, lambda text: text.astype(object), lambda text: text.astype(">U9")[::-2]])
def test_many_labels_of_text(rng, n_kinds, form):
    names = form(np.array([f"k{k * k}" for k in range(2 * n_kinds)]))[:n_kinds]
    for labels in names[rng.integers(0, n_kinds, 9000)][::-1], form(np.tile(names.astype(str), 101)):
        found, expected = encode_labels(labels), np.unique(labels, return_inverse=True)
        assert_array_equal(found[0], expected[0])
        assert_array_equal(found[1], expected[1])


def test_a_missing_label_among_many_is_located():
    labels = np.array(["a", "b"], object)[np.arange(500) % 2]
    labels[321] = None
    with pytest.raises(ValueError, match="at row 321"):
        encode_labels(labels)
