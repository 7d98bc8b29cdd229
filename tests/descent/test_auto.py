"""The default schedule converges with no scaler and no tuning."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from sklearn import linear_model
from sklearn.datasets import load_breast_cancer, load_diabetes, load_digits, load_iris, make_blobs
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import QuantileRegressor
from sklearn.metrics import hinge_loss, log_loss
from sklearn.svm import SVC

from benchmarks.workloads import flights, synthetic, telecom_churn
from linfast import LogisticRegression, Ridge, SGDClassifier, SGDRegressor
from tests.helpers import assert_fit, labels_for, rare_class_with_a_heavy_tail, table, targets_for

BATCH_SIZES = [1, 7, 256, 20_000, None]


def objective(model, X, y, alpha=1e-4):
    loss = (
        log_loss(y, model.predict_proba(X)) if hasattr(model, "classes_") else np.mean((model.predict(X) - y) ** 2) / 2
    )
    return loss + alpha / 2 * np.sum(model.coef_**2)


def assert_within(share, cls, X, y, batch_sizes=BATCH_SIZES, alpha=1e-4):
    strength = alpha * len(y)
    exact = Ridge(strength) if cls is SGDRegressor else LogisticRegression(C=1 / strength)
    optimum = objective(exact.fit(X, y), X, y, alpha)
    for batch_size in batch_sizes:
        model = cls(alpha=alpha, batch_size=batch_size, random_state=0).fit(X, y)
        assert model.loss_curve_[-1] == pytest.approx(objective(model, X, y, alpha))
        assert model.loss_curve_[-1] <= (1 + share) * optimum, batch_size


@pytest.mark.parametrize("cls", [SGDRegressor, SGDClassifier])
def test_flights(cls):
    assert_within(0.01, cls, *flights(classify=cls is SGDClassifier))


@pytest.mark.parametrize("cls", [SGDRegressor, SGDClassifier])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.usefixtures("public_data")
def test_telecom(cls, form):
    X, y = telecom_churn()
    assert_within(0.01, cls, form(X), y)


def test_nearly_separable_softmax():
    assert_within(0.001, SGDClassifier, *load_iris(return_X_y=True))
    assert_within(0.001, SGDClassifier, *load_digits(return_X_y=True), [32, None])
    assert_within(0.001, SGDClassifier, *make_blobs(3000, 5, centers=6, cluster_std=2, random_state=0))


@pytest.mark.parametrize("edges", [[8e4], [3e4, 45e3, 6e4, 8e4]])
def test_classes_that_are_bands_of_an_unscaled_column(rng, edges):
    X = np.c_[rng.normal(5e4, 15e3, 5000), rng.normal(40, 12, 5000)]
    assert_within(0.001, SGDClassifier, X, np.digitize(X[:, 0], edges), [1, None])


def test_huber_on_large_targets_ends_without_a_warning():
    rng = np.random.default_rng(3)
    X = 1000 * rng.normal(size=(200, 5))
    y = 3e5 + X @ rng.normal(size=5) * 30 + 2e4 * rng.normal(size=200)
    model = SGDRegressor("huber", random_state=0).fit(X, y)
    least = QuantileRegressor(alpha=0).fit(X, y)
    assert abs(model.predict(X) - y).mean() < 1.002 * abs(least.predict(X) - y).mean()


def test_a_few_rows_that_weigh_as_much_as_the_rest():
    X, y = load_breast_cancer(return_X_y=True)
    picks = np.r_[np.flatnonzero(y == 1), np.tile(np.flatnonzero(y == 0)[:6], 60)]
    assert_within(0.001, SGDClassifier, X[picks], y[picks])


@pytest.mark.parametrize("epsilon", [0.1, 1.35, 30])
def test_huber_with_few_rows_on_its_parabola(epsilon):
    X, y = load_diabetes(return_X_y=True, scaled=False)
    design, penalty, coef = np.c_[np.ones(len(y)), X], 1e-4 * np.r_[0, np.ones(10)], np.zeros(11)
    for _ in range(2000):
        sizes = abs(design @ coef - y)
        weighted = design.T * epsilon / sizes.clip(epsilon) / len(y)
        coef = np.linalg.solve(weighted @ design + np.diag(penalty), weighted @ y)
    optimum = np.where(sizes < epsilon, sizes**2 / 2, epsilon * (sizes - epsilon / 2)).mean() + penalty @ coef**2 / 2
    for batch_size in BATCH_SIZES:
        model = SGDRegressor("huber", epsilon=epsilon, batch_size=batch_size, random_state=0).fit(X, y)
        assert model.loss_curve_[-1] == pytest.approx(optimum, rel=0.001)


@pytest.mark.parametrize("cls", [SGDRegressor, SGDClassifier])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_too_wide_for_a_full_preconditioner(rng, cls, form):
    Z = table(rng, 6000, 300, 0.05)
    y = targets_for(rng, Z) if cls is SGDRegressor else labels_for(rng, Z, 3)
    assert_within(0.01, cls, form(Z * 10.0 ** rng.uniform(-1, 4, 300)), y, [1, 3])


@pytest.mark.parametrize("cls", [SGDRegressor, SGDClassifier])
def test_a_diagonal_that_stalls_on_correlated_columns_is_not_the_end(rng, cls):
    factors = rng.normal(size=(4000, 5)) @ rng.normal(size=(5, 200))
    details = rng.normal(size=factors.shape)
    y = targets_for(rng, details) if cls is SGDRegressor else labels_for(rng, details / 10)
    assert_within(0.003, cls, 100 * (factors + 0.1 * details), y, [1])


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_too_wide_for_any_full_preconditioner(n_classes):
    X, y = synthetic(2500, 1100, n_classes)
    assert_within(0.01, SGDClassifier if n_classes else SGDRegressor, X, y, [1])


@pytest.mark.parametrize(("n_columns", "noise"), [(1100, 0.5), (1100, 0.03), (3100, 0.5)])
@pytest.mark.parametrize("cls", [SGDRegressor, SGDClassifier])
def test_a_few_strong_factors_do_not_hide_the_gap_in_many_columns(rng, cls, n_columns, noise):
    X = rng.normal(size=(2500, 8)) @ rng.normal(size=(8, n_columns)) + noise * rng.normal(size=(2500, n_columns))
    y = X[:, 0] / 2 + rng.logistic(size=len(X))
    alpha = 1e-4 if n_columns < len(X) else 0.1
    assert_within(0.003, cls, X, y if cls is SGDRegressor else (y > 0) * 1, [1], alpha)


def test_heavy_tails_and_rare_flags(rng):
    X = np.c_[rng.standard_t(1.2, (20_000, 3)), rng.uniform(size=(20_000, 3)) < 3e-4]
    assert_within(0.01, SGDRegressor, X, targets_for(rng, X))


@pytest.mark.parametrize("batch_size", [1, 64, None])
def test_huber_and_hinge(rng, batch_size):
    X = table(rng, 2000, 4)
    y, labels, scales = 100 * targets_for(rng, X), labels_for(rng, X), np.array([1, 10, 100, 1000])

    def huber(coef):
        sizes = abs(X @ coef[1:] + coef[0] - y)
        return np.where(sizes < 5, sizes**2 / 2, 5 * (sizes - 2.5)).mean()

    model = SGDRegressor("huber", epsilon=5, alpha=0, batch_size=batch_size, random_state=0).fit(X * scales, y)
    assert huber(np.r_[model.intercept_, model.coef_ * scales]) < 1.01 * minimize(huber, np.zeros(5)).fun
    ours = SGDClassifier("hinge", alpha=0, batch_size=batch_size, random_state=0).fit(X * scales, labels)
    best = hinge_loss(labels, SVC(kernel="linear").fit(X, labels).decision_function(X))
    assert hinge_loss(labels, ours.decision_function(X * scales)) < 1.01 * best
    assert not hasattr(ours, "predict_proba")


@pytest.mark.parametrize("unit", [1, 1000])
def test_percentages(hard_cases, rng, unit):
    X, y = hard_cases.sgd_on_percentages(rng)
    assert SGDRegressor(random_state=0).fit(X, y / unit).score(X, y / unit) > 0.999


def test_survey_weights(hard_cases, rng):
    X, y, weights = hard_cases.sgd_with_survey_weights(rng)
    assert_allclose(SGDRegressor(random_state=0).fit(X, y, sample_weight=weights).coef_, [1, 2, 3], rtol=1e-3)


@pytest.mark.parametrize("size", [1, 200])
@pytest.mark.parametrize("batch_size", [1, 32, None])
@pytest.mark.parametrize("offset", [0, 1000])
def test_one_streamed_pass(hard_cases, rng, size, batch_size, offset):
    X, y = hard_cases.one_streamed_pass(rng)
    X, model = X * [1, 1 + offset, 1, 1, 1] + offset, SGDClassifier(batch_size=batch_size, random_state=0)
    for start in range(0, 4000, size):
        model.partial_fit(X[start : start + size], y[start : start + size], classes=[False, True])
    assert log_loss(y, model.predict_proba(X)) < 1.03 * log_loss(y, LogisticRegression().fit(X, y).predict_proba(X))


@pytest.mark.parametrize("settings", [{}, {"eta0": 0.01, "average": True}])
@pytest.mark.parametrize("size", [1, 50])
def test_partial_fit_resumes_exactly_after_pickling(rng, settings, size):
    X = table(rng, 400, 5)
    y = targets_for(rng, X)
    model = SGDRegressor(**settings).fit(X[:200], y[:200]).partial_fit(X[200:250], y[200:250])
    twins = [model, pickle.loads(pickle.dumps(model))]
    for start in range(250, 400, size):
        for twin in twins:
            twin.partial_fit(X[start : start + size], y[start : start + size])
    assert_fit(*twins, 0)
    assert model.score(X, y) > 0.97 * Ridge().fit(X, y).score(X, y)


def test_one_row_calls_match_the_general_path(rng):
    X = table(rng, 300, 4)
    y = labels_for(rng, X, 3)
    fast, general = SGDClassifier(), SGDClassifier()
    for i in range(300):
        fast.partial_fit(X[i : i + 1], y[i : i + 1], classes=[0, 1, 2])
        general.partial_fit(X[i : i + 1].tolist(), y[i : i + 1], classes=[0, 1, 2])
    assert_fit(fast, general, 0)


def test_random_state(rng):
    X = table(rng, 300, 4)
    y = targets_for(rng, X)
    first, again, other = (SGDRegressor(random_state=seed).fit(X, y).coef_ for seed in (1, 1, 2))
    assert_array_equal(first, again)
    assert (first != other).all()


def test_early_stopping_keeps_the_best_epoch(rng):
    X, y = rng.normal(size=(60, 40)), rng.normal(size=60)
    settings = {"learning_rate": "constant", "early_stopping": True, "validation_fraction": 0.3, "random_state": 0}
    model = SGDRegressor(**settings).fit(X, y)
    best = np.argmin(model.validation_loss_curve_)
    assert best + 1 < model.n_iter_ == len(model.loss_curve_)
    assert_fit(model, SGDRegressor(**settings, max_iter=best + 1, tol=None).fit(X, y), 0)


def test_starting_points(rng):
    X = table(rng, 200, 3)
    y = targets_for(rng, X)
    settings = {"learning_rate": "constant", "shuffle": False, "tol": None}
    model = SGDRegressor(**settings, max_iter=1, warm_start=True).fit(X, y)
    given = SGDRegressor(**settings, max_iter=1).fit(X, y, model.coef_, model.intercept_)
    assert_fit(given, SGDRegressor(**settings, max_iter=2).fit(X, y), 1e-14)
    assert_fit(model.fit(X, y), given, 0)
    with pytest.raises(ValueError, match="coef_init must be finite and have the shape"):
        model.fit(X, y, coef_init=[1, 2])


def test_class_weight(rng):
    X = table(rng, 3000, 3)
    y = labels_for(rng, X)
    expected = LogisticRegression(C=np.inf, class_weight={0: 6}).fit(X, y)
    assert_fit(SGDClassifier(alpha=0, class_weight={0: 6}, tol=1e-6, random_state=0).fit(X, y), expected, 0.01)


def test_progress_bar_and_warning(rng, capsys):
    X = table(rng, 100, 3)
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        SGDRegressor(eta0=1e-4, max_iter=2, verbose=1).fit(X, targets_for(rng, X))
    assert "2/2" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X, y: SGDClassifier().partial_fit(X, y), "needs classes"),
        (lambda X, y: SGDClassifier().partial_fit(X, y, classes=[0, 5]), r"labels \[1\]"),
        (lambda X, y: SGDClassifier().fit(X, y).partial_fit(X, y, classes=[0, 1, 2]), "not the same"),
        (lambda X, y: SGDClassifier("perceptron").fit(X, y), "loss must be"),
        (lambda X, y: SGDRegressor(batch_size=0).fit(X, y), "batch_size"),
        (lambda X, y: SGDRegressor(penalty="elasticnet").fit(X, y), "no L1"),
        (lambda X, y: SGDRegressor(learning_rate="optimal", eta0=0.1).fit(X, y), "eta0 must be left out"),
        (lambda X, y: SGDRegressor(eta0=0.1).fit(X + np.nan, y), "NaN at row 0"),
    ],
)
def test_bad_calls(rng, call, message):
    X = table(rng, 40, 2)
    with pytest.raises(ValueError, match=message):
        call(X, labels_for(rng, X))


@pytest.mark.parametrize("n_outliers", [1, 10])
def test_huber_is_robust(rng, n_outliers):
    X = rng.normal(size=(1000, 2))
    y = X @ [1, 2] + rng.normal(size=1000)
    y[:n_outliers] = 1e9
    assert_allclose(SGDRegressor("huber", random_state=0).fit(X, y).coef_, [1, 2], atol=0.12)
    streamed, y[:n_outliers] = SGDRegressor("huber"), 9999
    for i in np.tile(np.arange(1000), 3):
        streamed.partial_fit(X[i : i + 1], y[i : i + 1])
    assert_allclose([*streamed.coef_, *streamed.intercept_], [1, 2, 0], atol=0.2)


@pytest.mark.parametrize("strength", [3, 10])
def test_far_more_columns_than_rows_with_strong_factors(rng, strength):
    X = strength * rng.normal(size=(300, 3)) @ rng.normal(size=(3, 3200)) + rng.normal(size=(300, 3200))
    assert_within(0.01, SGDRegressor, X, X[:, 0] / strength + rng.normal(size=300), [1])


@pytest.mark.parametrize("cls", [SGDRegressor, SGDClassifier])
def test_sorted_rows_without_shuffling(rng, cls):
    X = table(rng, 2000, 5)
    y = targets_for(rng, X) if cls is SGDRegressor else labels_for(rng, X)
    X, y = X[np.argsort(y)], np.sort(y)
    assert cls(shuffle=False).fit(X, y).loss_curve_[-1] < 1.01 * cls(random_state=0).fit(X, y).loss_curve_[-1]


@pytest.mark.parametrize("overlap", [0, 1], ids=["a column appears", "twins part"])
def test_a_late_batch_along_a_new_direction(overlap):
    rng = np.random.default_rng(0)
    X, model = rng.normal(size=(5400, 4)), SGDClassifier(alpha=0, random_state=0)
    X[:5050, 3] = overlap * X[:5050, 2]
    y = X @ [1, 2, 3, 4] + rng.logistic(size=len(X)) > 0
    for start in range(0, len(X), 50):
        model.partial_fit(X[start : start + 50], y[start : start + 50], classes=[False, True])
    # The model is an average, in which the last rows have this share.
    share = 1 - (5050 / 5400) ** 3
    expected = share * np.array([1, 2, 3, 4]) + (1 - share) * np.array([1, 2, 3 + overlap / 2, 3.5 * overlap])
    assert_allclose(model.coef_[0], expected, atol=0.3)


@pytest.mark.parametrize(("seed", "n_rows"), [(109, 3000), (181, 300), (5, 3000)])
@pytest.mark.parametrize("first_alpha", [None, 0.1])
def test_a_heavy_tail_does_not_mask_its_column(seed, n_rows, first_alpha):
    X, y = rare_class_with_a_heavy_tail(seed, n_rows)
    model = SGDClassifier(random_state=0, warm_start=True)
    if first_alpha:
        model.set_params(alpha=first_alpha).fit(X, y).set_params(alpha=1e-4)
    best = linear_model.LogisticRegression(alpha=1e-4 * n_rows, solver="newton-cholesky", tol=1e-12).fit(X, y)
    assert_allclose(model.fit(X, y).coef_, best.coef_, rtol=0.01)


@pytest.mark.parametrize("n_classes", [0, 2, 4])
@pytest.mark.parametrize("collinear", [False, True])
def test_joint_steps_in_a_stream_lose_nothing(n_classes, collinear):
    X, y = synthetic(30_000, 30, n_classes)
    X = np.c_[X, X[:, 0] + 1e-4 * np.sin(np.arange(len(X)))] * 1e3 if collinear else X
    model, options = (SGDClassifier, {"classes": range(n_classes)}) if n_classes else (SGDRegressor, {})
    model, exact = model(random_state=0), (LogisticRegression if n_classes else Ridge)(alpha=3.0).fit(X, y)
    for start in range(0, len(y), 1000):
        model.partial_fit(X[start : start + 1000], y[start : start + 1000], **options)
    assert model.t_ == len(y) + 1
    assert objective(model, X, y) < 1.002 * objective(exact, X, y)
    assert abs(model.coef_ - exact.coef_)[..., 1:30].max() < 0.15 * abs(exact.coef_)[..., 1:30].max()
