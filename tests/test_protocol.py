"""The estimators keep scikit-learn's contract."""

import pytest
from sklearn import linear_model
from sklearn.base import BaseEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import linfast
from tests.helpers import assert_fit, labels_for, table, targets_for

PUBLIC = [getattr(linfast, name) for name in linfast.__all__]
ESTIMATORS = [cls() for cls in PUBLIC if isinstance(cls, type) and issubclass(cls, BaseEstimator)]


def expected_failures(estimator):
    if not isinstance(estimator, linfast.SGDRegressor):
        return {}
    reason = "repeating a row changes the path of descent, which stops short of the digits compared"
    return {f"check_sample_weight_equivalence_on_{form}_data": reason for form in ("dense", "sparse")}


@pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning", "ignore::sklearn.exceptions.SkipTestWarning"
)
@parametrize_with_checks(ESTIMATORS, expected_failed_checks=expected_failures)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_grid_search_in_a_pipeline(rng):
    X = table(rng, 200, 4)
    y, grid = labels_for(rng, X), {"logisticregression__alpha": [1000, 1]}
    ours, theirs = (
        GridSearchCV(make_pipeline(StandardScaler(), cls(tol=1e-8)), grid, scoring="neg_log_loss").fit(X, y)
        for cls in (linfast.LogisticRegression, linear_model.LogisticRegression)
    )
    assert ours.cv_results_["mean_test_score"] == pytest.approx(theirs.cv_results_["mean_test_score"])


@pytest.mark.parametrize("solver", ["svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga"])
def test_ridge_solver_names(rng, solver):
    X = table(rng, 50, 3)
    y = targets_for(rng, X)
    model = linfast.Ridge(solver=solver, max_iter=50, random_state=0, copy_X=False).fit(X, y)
    assert_fit(model, linear_model.Ridge().fit(X, y))


@pytest.mark.parametrize("solver", ["lbfgs", "liblinear", "newton-cg", "newton-cholesky", "sag", "saga"])
def test_logistic_solver_names(rng, solver):
    X = table(rng, 50, 3)
    y = labels_for(rng, X)
    model = linfast.LogisticRegression(solver=solver, random_state=0, n_jobs=-1).fit(X, y)
    assert_fit(model, linfast.reference.newton(X, y), 1e-4)


def test_show_config(capsys):
    linfast.show_config()
    assert f"kernels: {linfast._kernels.BUILD}" in capsys.readouterr().out
