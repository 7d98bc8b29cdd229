import runpy
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import hinge_loss

import linfast
from linfast import LinearRegression, LogisticRegression, Ridge, SGDClassifier, SGDRegressor, plot
from tests.helpers import labels_for, shop_frame, table, targets_for

matplotlib.use("Agg")
EXAMPLES = sorted((Path(__file__).parents[1] / "examples").glob("*.py"))


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def line(ax, label):
    return next(drawn for drawn in ax.lines if drawn.get_label().startswith(label))


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_examples(example):
    runpy.run_path(str(example))
    plt.gcf().canvas.draw()
    assert all(ax.has_data() for ax in plt.gcf().axes)


def test_the_grid_minimum_is_the_optimum(rng):
    X = table(rng, 100, 1)
    y = targets_for(rng, X)
    model, best = SGDRegressor(alpha=0.2, store_path=True, random_state=0).fit(X, y), Ridge(20).fit(X, y)
    ax = plot.loss_surface({"way": model}, X, y, ranges=[(-5, 5), (-5, 5)], n_points=501)
    assert_allclose(line(ax, "grid minimum").get_xydata()[0], [best.intercept_, *best.coef_], atol=0.02)
    assert_allclose(line(ax, "way").get_ydata(), model.coef_path_[:, 0])


def test_a_hinge_surface_has_the_models_objective(rng):
    X = table(rng, 100, 3)
    y = labels_for(rng, X)
    model = SGDClassifier("hinge", alpha=0, random_state=0).fit(X, y)
    ax = plot.loss_surface(model, X, y, terms=["intercept", 2], n_points=5, kind="surface")
    assert line(ax, "SGDClassifier").get_data_3d()[2] == pytest.approx(hinge_loss(y, model.decision_function(X)))


def test_curves_show_the_mean_loss(rng):
    X = table(rng, 100, 3)
    y, given = targets_for(rng, X), plt.subplots()[1]
    options = {"param_name": "fit_intercept", "param_range": [True, False], "scoring": "neg_mean_squared_error"}
    assert plot.validation_curve(Ridge(), X, y, ax=given, **options) is given
    assert_allclose(
        line(given, "Test").get_ydata(), -linfast.validation_curve(Ridge(), X, y, **options)[1].mean(axis=1)
    )
    assert [label.get_text() for label in given.get_xticklabels()] == ["True", "False"]


def test_a_list_of_models_is_labelled_by_what_differs(rng):
    X = table(rng, 50, 2)
    models = [SGDRegressor(eta0=rate, max_iter=3, tol=None).fit(X, X[:, 0]) for rate in (0.1, 0.01)]
    assert_allclose(line(plot.loss_curves(models), "eta0=0.01").get_ydata(), models[1].loss_curve_)


def test_users_text_stays_text(rng):
    frame = pd.DataFrame(table(rng, 90, 2), columns=[r"$\nonsense$", "_cost"])
    y, labels = targets_for(rng, frame.to_numpy()), np.array([r"$\bad$", "_b", "c"])[np.arange(90) % 3]
    drawn = [
        plot.coefficients(LinearRegression().fit(frame, y).summary(frame, y)),
        plot.fitted_curve(Ridge().fit(frame.iloc[:, :1], y), frame.iloc[:, :1], y),
        plot.coefficient_path(Ridge(), frame, y, [1, 10]),
        plot.decision_boundary(LogisticRegression().fit(frame, labels), frame, labels),
    ]
    for ax in drawn:
        ax.figure.canvas.draw()  # mathtext would fail here
    assert [len(ax.get_legend().get_texts()) for ax in drawn[2:]] == [2, 3]


def test_named_targets_and_a_path_from_no_penalty(rng):
    frame = shop_frame(rng)
    data, two = frame[["price", "sales"]], frame[["price", "visits", "tier"]]
    assert plot.fitted_curve(LinearRegression().fit(data, "sales"), data, "sales").get_ylabel() == "sales"
    assert plot.residuals(Ridge().fit(data, "sales"), data, "sales").has_data()
    assert plot.decision_boundary(LogisticRegression().fit(two, "tier"), two, "tier").has_data()
    assert (
        line(plot.coefficient_path(Ridge(), frame[["region", "sales"]], "sales", [0, 1]), "region=east").get_ydata()[0]
        == 0
    )


def test_a_curve_beside_other_rows_has_no_bands(rng):
    X, y = rng.normal(size=(60, 1)), rng.normal(size=60)
    ax = plot.fitted_curve(LinearRegression().fit(X[:40], y[:40]), X[40:], y[40:])
    assert ax.get_legend_handles_labels()[1] == ["data", "fit"]


def test_a_divergence_in_a_list_of_models(rng):
    X, y = rng.normal(size=(60, 2)), rng.normal(size=60)
    with pytest.raises(linfast.DivergenceError) as caught:
        SGDRegressor(learning_rate="constant", eta0=0.1).fit(1e3 * X, y)
    ax = plot.loss_curves([SGDRegressor().fit(X, y), caught.value])
    assert ax.get_legend_handles_labels()[1] == ["SGDRegressor 1", "DivergenceError 2"]


def test_a_category_cannot_be_an_axis():
    X, y = pd.DataFrame({"x": range(4), "kind": list("abab")}), [0, 1, 1, 0]
    with pytest.raises(ValueError, match="'kind' is a category"):
        plot.decision_boundary(LogisticRegression().fit(X, y), X, y)


def test_only_the_fitted_columns_are_drawn(rng):
    frame = pd.DataFrame({"id": np.arange(50), "x": rng.normal(size=50), "y": rng.normal(size=50)})
    model = linfast.Ridge().fit(frame[["x", "y"]], "y")
    assert plot.fitted_curve(model, frame, "y").get_xlabel() == "x"


def test_residuals_match_targets_by_name(rng):
    X = pd.DataFrame({"x": rng.normal(size=50)})
    targets = pd.DataFrame({"u": X["x"], "v": X["x"] + 100})
    ax = plot.residuals(LinearRegression().fit(X, targets), X, targets[["v", "u"]])
    assert_allclose(ax.collections[0].get_offsets()[:, 1], 0, atol=1e-10)


def test_a_rare_class_is_drawn(rng):
    X, y = rng.normal(size=(100_000, 2)), np.arange(100_000) < 30
    ax = plot.decision_boundary(LogisticRegression().fit(X, y), X, y)
    assert [len(points.get_offsets()) for points in ax.get_legend_handles_labels()[0]] == [2999, 30]


def test_ways_are_matched_by_name(rng):
    X = pd.DataFrame(rng.normal(size=(80, 2)), columns=["a", "b"])
    y = X["a"] + 20 * X["b"]
    models = {"first": SGDRegressor().fit(X, y), "second": SGDRegressor().fit(X[["b", "a"]], y)}
    assert_allclose(line(plot.loss_surface(models, X, y, terms=[-2, -1]), "second").get_xydata(), [[1, 20]], atol=0.1)
    for terms in ["a", "c"], [0, 5], ["a", 0], ["a"]:
        with pytest.raises(ValueError, match="two different fitted terms"):
            plot.loss_surface(models, X, y, terms=terms)


def test_data_that_do_not_belong_together(rng):
    X, y = rng.normal(size=(60, 2)), np.arange(60) % 2
    with pytest.raises(ValueError, match="X has 40 rows"):
        plot.decision_boundary(LogisticRegression().fit(X, y), X[20:], y)
    with pytest.raises(ValueError, match="none of the model's classes"):
        plot.decision_boundary(LogisticRegression().fit(X, y), X, y + 2)
    with pytest.raises(ValueError, match=r"y has the shape \(60, 2\)"):
        plot.fitted_curve(Ridge().fit(X[:, :1], X), X[:, :1], X)
