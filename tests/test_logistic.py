import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn import linear_model
from sklearn.datasets import load_svmlight_file
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import PolynomialFeatures

from linfast import LogisticRegression, LogisticRegressionCV, SeparationWarning, reference
from linfast._kernels import Curvature, Loss
from linfast._objective import Objective
from linfast._penalty import Penalty
from linfast._rows import ArrayRows
from tests.helpers import LAYOUTS, assert_fit, assert_logistic_optimum, labels_for, table


@pytest.mark.usefixtures("build")
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("shape", "n_classes"), [((41, 1), 2), ((603, 29), 2), ((30, 70), 2), ((307, 9), 4)])
def test_tight_tol_matches_the_reference(rng, layout, shape, n_classes):
    X = table(rng, *shape)
    y = labels_for(rng, X, n_classes)
    for weights, intercept in [(None, True), (rng.uniform(0, 3, shape[0]), False)]:
        model = LogisticRegression(C=3, tol=1e-12, fit_intercept=intercept).fit(LAYOUTS[layout](X), y, weights)
        assert_fit(model, reference.newton(X, y, 3, weights, intercept))


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 5.0}])
def test_agrees_with_scikit_learn(rng, n_classes, class_weight):
    X = table(rng, 300, 4)
    y, weights = labels_for(rng, X, n_classes), rng.uniform(0, 2, 300)
    settings = {"class_weight": class_weight, "solver": "newton-cg", "tol": 1e-12}
    ours, theirs = (cls(**settings).fit(X, y, weights) for cls in (LogisticRegression, linear_model.LogisticRegression))
    assert_fit(ours, theirs, 1e-7)
    for method in ("predict", "predict_proba", "predict_log_proba", "decision_function"):
        assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-6)


def awkward_table(rng, kind, n_rows, n_columns):
    Z = rng.standard_t(1.5, (n_rows, n_columns)) if kind == "heavy tails" else rng.normal(size=(n_rows, n_columns))
    if kind == "collinear":
        Z[:, 1] = Z[:, 0] + 1e-5 * Z[:, 1]
    if kind == "rare flags":
        Z[:, :3] = rng.uniform(size=(n_rows, 3)) < 40 / n_rows
    return Z * 10.0 ** rng.uniform(-1, 4, n_columns) + rng.choice([0, 0, 1e4], n_columns), np.clip(Z, -9, 9)


@pytest.mark.parametrize("kind", ["plain", "heavy tails", "collinear", "rare flags", "sorted", "rare class"])
@pytest.mark.parametrize(("shape", "n_classes"), [((60_000, 8), 2), ((9000, 260), 2), ((12_000, 14), 7)])
def test_defaults_reach_the_optimum_unscaled(rng, kind, shape, n_classes):
    X, Z = awkward_table(rng, kind, *shape)
    y = labels_for(rng, Z, n_classes)
    if kind == "rare class":
        y[(y == 1) & (rng.uniform(size=len(y)) < 0.98)] = 0
    if kind == "sorted":
        X, y = X[np.argsort(y)], np.sort(y)
    assert_logistic_optimum(LogisticRegression().fit(X, y), X, y)


@pytest.mark.parametrize(("n_classes", "C"), [(2, 1.0), (2, 300.0), (3, 1.0)])
def test_wide_sparse(rng, n_classes, C):
    X = sp.random_array((700, 600), density=0.02, rng=rng, format="csr")
    y = labels_for(rng, X, n_classes)
    model = LogisticRegression(C=C).fit(X, y)
    assert_fit(model, linear_model.LogisticRegression(alpha=1 / C, solver="newton-cg", tol=1e-10).fit(X, y), 2e-3)


def test_many_classes_and_columns(rng):
    X = table(rng, 2500, 230) + rng.normal(size=(2500, 1))
    y = labels_for(rng, X, 11)
    expected = linear_model.LogisticRegression(solver="newton-cg", tol=1e-9).fit(X, y)
    assert_fit(LogisticRegression().fit(X, y), expected, 1e-3)


@pytest.mark.parametrize("scale", [1e-6, 1e9])
def test_accuracy_does_not_depend_on_the_size_of_the_weights(rng, scale):
    X = table(rng, 2000, 5)
    y = labels_for(rng, X)
    assert_fit(LogisticRegression(C=np.inf).fit(X, y, np.full(2000, scale)), reference.newton(X, y, np.inf), 1e-4)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_unpenalised_aliased_columns_share_their_effect(rng, n_classes):
    x = rng.normal(size=(500, 2))
    y = labels_for(rng, x, n_classes)
    coef = reference.newton(x, y, np.inf)[0]
    model = LogisticRegression(C=np.inf, tol=1e-10).fit(np.c_[x, 2 * x[:, 1] + 5], y)
    assert_allclose(model.coef_, np.c_[coef[:, 0], coef[:, 1] / 5, 2 * coef[:, 1] / 5], rtol=1e-7)


def test_unpenalised_cubic_in_calendar_year(rng):
    year = rng.integers(1990, 2025, 3000).astype(float)
    t = (year - 2007) / 17
    y = rng.uniform(size=3000) < expit(3 * t**3 - 2 * t)
    coef, intercept = reference.newton(np.c_[t, t**2, t**3], y, np.inf)
    raw = np.c_[year, year**2, year**3]
    margins = LogisticRegression(C=np.inf).fit(raw, y).decision_function(raw)
    assert_allclose(margins, np.c_[t, t**2, t**3] @ coef[0] + intercept, atol=1e-3)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("n_rows", [200, 40_000])
def test_partial_separation_names_the_column(rng, n_classes, n_rows):
    X = np.c_[rng.normal(size=(n_rows, 2)), 1e6 * (np.arange(n_rows) < 9)]
    y = labels_for(rng, X[:, :2], n_classes)
    y[:9] = 1
    with pytest.warns(SeparationWarning, match="by column 2. No finite"):
        model = LogisticRegression(C=np.inf).fit(X, y)
    assert not model.convergence_.converged


def test_complete_separation_names_the_column(rng):
    X = rng.normal(size=(300, 3))
    with pytest.warns(SeparationWarning, match="column 1"):
        assert LogisticRegression(penalty=None).fit(X, X[:, 1] > 0.3).score(X, X[:, 1] > 0.3) == 1


def test_separable_but_weakly_penalised_has_an_optimum(rng):
    X = rng.normal(size=(100, 2))
    assert_logistic_optimum(LogisticRegression(C=1e8).fit(X, X[:, 0] > 0), X, X[:, 0] > 0)


def test_running_out_of_iterations_warns(rng):
    X = table(rng, 200, 3)
    with pytest.warns(ConvergenceWarning, match="after 1 iterations"):
        model = LogisticRegression(max_iter=1).fit(X, labels_for(rng, X))
    assert model.n_iter_.tolist() == [1]
    assert model.convergence_.gap > 1e-6


def test_warm_start_and_verbose(rng, capsys):
    X = table(rng, 500, 4)
    y = labels_for(rng, X, 3)
    model = LogisticRegression(warm_start=True).fit(X, y)
    assert model.n_iter_[0] > 2
    assert model.set_params(verbose=1).fit(X, y).n_iter_[0] == 1
    assert capsys.readouterr().out.count("iteration") == 1
    assert model.fit(X[:, :2], y).coef_.shape == (3, 2)


@pytest.mark.parametrize(
    "classes",
    [[False, True], [-1, 1], [0.0, 1.0], [-3, 2, 40], [1.0, 2.0, 3.0], [-100, 0, 100], [0, 5, 10**12], ["b", "c", "d"]],
)
@pytest.mark.parametrize("as_objects", [False, True])
def test_label_types(rng, classes, as_objects):
    X = table(rng, 200, 3)
    codes = labels_for(rng, X, len(classes))
    classes = np.array(classes, dtype=object if as_objects else np.int8 if classes[0] == -100 else None)
    model = LogisticRegression().fit(X, classes[codes])
    assert_array_equal(model.classes_, classes)
    assert_array_equal(model.predict(X), classes[LogisticRegression().fit(X, codes).predict(X)])


@pytest.mark.parametrize("n_classes", [2, 4])
def test_distance_reaches_the_boundary(rng, n_classes):
    X = table(rng, 300, 2)
    model = LogisticRegression().fit(X, labels_for(rng, X, n_classes))
    distances, labels = model.distance(X[:10]), model.predict(X[:10])
    assert_array_equal(distances > 0 if n_classes == 2 else distances.argmax(axis=1), labels)
    angles = np.linspace(0, 2 * np.pi, 720)
    circle = np.c_[np.cos(angles), np.sin(angles)]
    for x, radius, label in zip(X, abs(distances) if n_classes == 2 else distances.max(axis=1), labels, strict=False):
        assert (model.predict(x + 0.999 * radius * circle) == label).all()
        assert (model.predict(x + 1.001 * radius * circle) != label).any()


@pytest.mark.parametrize(("C", "n_right"), [(0.01, 74), (1, 98), (1e4, 103)])
def test_published_microchip_accuracies(microchips, C, n_right):
    X, y = PolynomialFeatures(7).fit_transform(microchips[0]), microchips[1]
    assert (LogisticRegression(C=C).fit(X, y).predict(X) == y).sum() == n_right


@pytest.mark.parametrize("name", ["heart_scale", "a9a"])
def test_libsvm_sets(public_data, name):
    X, y = load_svmlight_file(str(public_data / "libsvm" / name))
    assert_logistic_optimum(LogisticRegression().fit(X, y), X, y)


@pytest.mark.parametrize("outlier", [1e5, 1e7, 1e12, 1e15])
@pytest.mark.parametrize("C", [1.0, np.inf])
@pytest.mark.parametrize(("n_rows", "n_columns"), [(500, 3), (6000, 60)])
def test_an_outlier_neither_masks_its_column_nor_separates(rng, outlier, C, n_rows, n_columns):
    X = rng.normal(size=(n_rows, n_columns))
    y = X[:, 0] + rng.logistic(size=n_rows) > 0
    X[0, 0], y[0] = outlier, True  # at the optimum this row is certain, and counts for nothing
    assert_fit(LogisticRegression(C=C).fit(X, y), reference.newton(X[1:], y[1:], C), 2e-3)
    if C == 1:
        folds = [(np.arange(n_rows - 50), np.arange(n_rows - 50, n_rows))]
        chosen = LogisticRegressionCV(Cs=[C], cv=folds, refit=False).fit(X, y)
        assert_fit(chosen, reference.newton(X[1:-50], y[1:-50], C), 2e-3)


@pytest.mark.parametrize(("outlier", "n_outliers"), [(1e7, 8), (1e14, 1)])
@pytest.mark.parametrize(("shape", "n_classes"), [((800, 500), 2), ((800, 500), 4), ((20_000, 120), 4)])
def test_outliers_mask_no_column_from_a_rough_preconditioner(rng, outlier, n_outliers, shape, n_classes):
    X = rng.normal(size=shape)
    y = (np.outer(X[:, 0], np.linspace(0, 1.5, n_classes)) + rng.gumbel(size=(len(X), n_classes))).argmax(axis=1)
    X[:n_outliers, 0], y[:n_outliers] = outlier, n_classes - 1
    assert_fit(LogisticRegression().fit(X, y), LogisticRegression(tol=1e-7).fit(X[n_outliers:], y[n_outliers:]), 5e-3)


@pytest.mark.parametrize("seed", range(4))
def test_a_skewed_column_does_not_separate(seed):
    rng = np.random.default_rng(seed)
    X = np.c_[np.exp(3.5 * rng.normal(size=2000)), rng.normal(size=2000)]
    y = X.sum(axis=1) - 1 + rng.logistic(size=2000) > 0
    assert_logistic_optimum(LogisticRegression(C=np.inf).fit(X, y), X, y)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("curvature", [Curvature.GRAM, Curvature.CLASS_PAIRS])
def test_one_gram_serves_every_class_at_a_flat_start(rng, intercept, curvature):
    rows = ArrayRows(table(rng, 90, 4), rng.integers(0, 4, 90).astype(np.uint8), intercept=intercept)
    coef = np.zeros((rows.width, 4))
    coef[:intercept] = [0.3, 25, -2, 1]
    found = Objective(rows, 4, Penalty.of(1, rows.width, intercept)).evaluate(coef, curvature).curvature
    assert_allclose(found, rows.sweep(coef, Loss.SOFTMAX, 4, curvature).curvature, rtol=1e-4)


def test_many_classes_share_the_passes_that_measure_their_grams(rng, monkeypatch):
    X = rng.normal(size=(3000, 8)) @ rng.normal(size=(8, 8))
    y = labels_for(rng, X, 61)
    together = LogisticRegression().fit(X, y)
    monkeypatch.setattr("linfast._solvers.preconditioners.SMALL_MATRICES", 0)
    in_groups = LogisticRegression().fit(X, y)
    assert_logistic_optimum(in_groups, X, y)
    assert in_groups.convergence_.n_passes < together.convergence_.n_passes + 30
