"""Columns in which a few rows hold a huge stand-in for "unknown"."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.special import expit, softmax
from sklearn import model_selection

import linfast
from linfast import LogisticRegression, LogisticRegressionCV, Ridge, RidgeCV, SGDRegressor

pytestmark = pytest.mark.filterwarnings("error", "ignore::linfast.GridEdgeWarning")


def with_sentinels(seed, n_rows, n_classes):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 3))
    y = (X @ rng.normal(size=(3, n_classes)) + rng.gumbel(size=(n_rows, n_classes))).argmax(axis=1)
    X[np.arange(6), np.arange(6) % 3] = 99_999_999
    return X, y


@pytest.mark.parametrize(("n_rows", "n_classes", "n_seeds"), [(1000, 2, 60), (1000, 3, 60), (150_000, 2, 8)])
def test_no_column_stays_masked(n_rows, n_classes, n_seeds):
    """Without the sentinels' rows, a column's gradient may be large only if those hold its slopes at zero."""
    for seed in range(n_seeds):
        X, y = with_sentinels(seed, n_rows, n_classes)
        model = LogisticRegression(random_state=0).fit(X, y)
        margins = model.decision_function(X)
        chances = softmax(margins, axis=1) if n_classes > 2 else expit(margins)[:, None]
        errors = chances - np.eye(n_classes)[y][:, -chances.shape[1] :]
        pulls = (errors[6:].T @ X[6:] + model.coef_) / np.sqrt(n_rows)
        holds = errors[:6].T @ X[:6] / np.sqrt(n_rows)
        assert ((abs(pulls) < 0.02) | (pulls * holds < 0)).all(), seed
        assert_allclose(model.coef_, LogisticRegression(tol=1e-9).fit(X, y).coef_, atol=0.1 / np.sqrt(n_rows))


@pytest.mark.parametrize("seed", range(10))
def test_every_fold_is_unmasked(seed):
    X, y = with_sentinels(seed, 600, 2)
    found = LogisticRegressionCV(Cs=[0.01, 1.0], cv=3).fit(X, y).coefs_paths_[1][:, 1, :3]
    for coef, (train, _) in zip(found, model_selection.StratifiedKFold(3).split(X, y), strict=True):
        assert_allclose(coef, LogisticRegression(tol=1e-9).fit(X[train], y[train]).coef_[0], atol=0.005)


@pytest.mark.parametrize("sentinel", [9999, 999_999, 99_999_999])
def test_one_far_row_is_no_separation(sentinel):
    for seed in range(12):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(1000, 3))
        y, X[0, 0] = rng.random(1000) < expit(X[:, 1]), sentinel
        assert LogisticRegression(C=np.inf).fit(X, y).convergence_.converged


def test_standard_errors_wait_for_the_far_row():
    for seed in range(12):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(1000, 3))
        y, X[0, 0] = rng.random(1000) < expit(X[:, 1]), 9999
        with np.errstate(over="ignore"):
            expected = sm.Logit(y, sm.add_constant(X)).fit(disp=False, tol=1e-14, maxiter=100).bse
        assert_allclose(LogisticRegression(C=np.inf).fit(X, y).summary(X, y).stderr.ravel(), expected, rtol=0.02)


def test_the_last_step_does_not_throw_sure_rows_over():
    rng = np.random.default_rng(6)
    X = rng.normal(size=(100, 8))
    y = (X @ rng.normal(size=(8, 3)) * 2 + rng.gumbel(size=(100, 3))).argmax(axis=1)
    options = {"param_name": "C", "param_range": [1e-3, 1, 1e3], "cv": 3}
    assert linfast.validation_curve(LogisticRegression(), X * 1e6, y, **options)[0].min() > 0.95


@pytest.mark.parametrize("seed", range(5))
def test_hubers_loss_follows_far_rows(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(300, 3))
    X[:, 1], X[:4, 2] = np.arange(300) == 50, 999_999
    model = SGDRegressor("huber", epsilon=1.35, random_state=0).fit(X, X @ [1, 20, 3] + rng.normal(size=300))
    assert_allclose(model.coef_, [1, 20, 3], rtol=0.25)
    assert model.coef_[2] == pytest.approx(3, abs=1e-5)


def test_leaving_out_a_far_row_at_every_alpha(rng):
    X, alphas = rng.normal(size=(200, 5)), np.logspace(-4, 3, 8)
    y, X[0, 0] = X.sum(axis=1) + rng.normal(size=200), 999_999
    expected = [(Ridge(alpha).fit(X[1:], y[1:]).predict(X[:1])[0] - y[0]) ** 2 for alpha in alphas]
    assert_allclose(RidgeCV(alphas, store_cv_results=True).fit(X, y).cv_results_[0], expected, rtol=1e-7)
