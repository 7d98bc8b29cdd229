import inspect

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn import model_selection
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import linfast
from linfast import LinearRegression, LogisticRegression, PolynomialRegression, Ridge, RidgeClassifier
from tests.helpers import labels_for, table, targets_for

CASES = [
    (Ridge(2.0), 0, None),
    (Ridge(tikhonov=[0, 1, 2, 3], fit_intercept=False), 0, "neg_mean_squared_error"),
    (Ridge(), 0, "neg_mean_absolute_error"),
    (PolynomialRegression(3, 0.1), 0, "neg_root_mean_squared_error"),
    (RidgeClassifier(), 3, None),
    (RidgeClassifier(), 2, "roc_auc"),
    (LogisticRegression(tol=1e-10), 2, "roc_auc"),
    (LogisticRegression(tol=1e-10, class_weight={0: 2}), 3, "neg_log_loss"),
    (LogisticRegression(tol=1e-10, class_weight="balanced"), 2, "accuracy"),
]


def assert_same(name, *arguments, rtol=1e-8, **options):
    ours, theirs = (getattr(module, name)(*arguments, **options) for module in (linfast, model_selection))
    assert len(ours) == len(theirs)
    for found, expected in zip(ours, theirs, strict=True):
        assert found.shape == expected.shape
        assert_allclose(found, expected, rtol=rtol, atol=1e-12)


def data_for(rng, n_classes, n_rows=603):
    X = table(rng, n_rows, 4)
    return X, labels_for(rng, X, n_classes) if n_classes else targets_for(rng, X)


@pytest.mark.parametrize("name", ["learning_curve", "validation_curve"])
def test_signatures(name):
    ours, theirs = (list(inspect.signature(getattr(m, name)).parameters) for m in (linfast, model_selection))
    assert [parameter for parameter in theirs if parameter != "fit_params"] == ours


@pytest.mark.parametrize(("model", "n_classes", "scoring"), [*CASES, (LinearRegression(), 0, "r2")])
@pytest.mark.parametrize("weighted", [False, True])
def test_learning_curve(rng, model, n_classes, scoring, weighted):
    X, y = data_for(rng, n_classes)
    options = {"params": {"sample_weight": rng.uniform(0.1, 2, len(y))}, "shuffle": True, "random_state": 0}
    assert_same(
        "learning_curve", model, sp.csr_array(X) if weighted else X, y, scoring=scoring, **options if weighted else {}
    )


@pytest.mark.parametrize(("model", "n_classes", "scoring"), CASES)
def test_validation_curve(rng, model, n_classes, scoring):
    name = "C" if isinstance(model, LogisticRegression) else "alpha"
    options = {"param_name": name, "param_range": np.logspace(-4, 5, 6), "scoring": scoring}
    assert_same("validation_curve", model, *data_for(rng, n_classes), **options)


def test_other_estimators_and_parameters(rng, capsys):
    X, y = data_for(rng, 0)
    assert_same("validation_curve", PolynomialRegression(), X, y, param_name="degree", param_range=[1, 2, 3])
    assert_same("learning_curve", make_pipeline(StandardScaler(), Ridge()), X, y, verbose=1, train_sizes=[20, 482])
    assert "5/5" in capsys.readouterr().err
    assert len(linfast.learning_curve(Ridge(), X, y, return_times=True)) == 5


def test_offsets_a_column_constant_outside_one_fold_and_fewer_rows_than_columns(rng):
    X = table(rng, 500, 12)
    X[:, 0] += 1e6
    X[100:, 3] = 0.1
    y = targets_for(rng, X - X[0]) + 1e5
    assert_same(
        "learning_curve",
        LinearRegression(),
        X,
        y,
        train_sizes=[5, 50, 400],
        scoring="neg_mean_squared_error",
        rtol=1e-7,
    )


@pytest.mark.parametrize("model", [LogisticRegression(), DecisionTreeClassifier(), make_pipeline(LogisticRegression())])
@pytest.mark.parametrize("scoring", [None, "roc_auc", "neg_log_loss"])
def test_rows_sorted_by_class(hard_cases, rng, model, scoring):
    _, train, test = linfast.learning_curve(model, *hard_cases.rows_sorted_by_class(rng), scoring=scoring)
    assert np.isfinite([train, test]).all()


@pytest.fixture
def sorted_cities(rng):
    X = pd.DataFrame({"city": np.repeat(list("abcde"), 40), "x": rng.normal(size=200)})
    return X, X["x"] + np.repeat([0, 10, 20, 30, 40], 40) + rng.normal(size=200)


@pytest.mark.parametrize("model", [Ridge(0), PolynomialRegression(2)])
def test_the_estimators_own_alpha_does_not_decide_the_levels(sorted_cities, model):
    options = {"param_name": "alpha", "param_range": [1, 100], "cv": model_selection.ShuffleSplit(2, random_state=0)}
    expected = model_selection.validation_curve(model, *sorted_cities, **options)
    assert_allclose(linfast.validation_curve(model, *sorted_cities, **options), expected)


def test_a_training_set_that_lacks_the_reference_level(sorted_cities):
    model = LinearRegression(handle_unknown="ignore")
    expected = model_selection.learning_curve(model, *sorted_cities, train_sizes=[0.5, 1.0])
    assert_allclose(linfast.learning_curve(model, *sorted_cities, train_sizes=[0.5, 1.0])[1:], expected[1:])
