import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.metrics import get_scorer
from sklearn.model_selection import GroupKFold, KFold, LeaveOneOut, RepeatedKFold, ShuffleSplit, TimeSeriesSplit

from linfast import GridEdgeWarning, Ridge, RidgeCV, reference
from tests.helpers import assert_fit, table, targets_for

pytestmark = pytest.mark.filterwarnings("ignore::linfast.GridEdgeWarning")
ALPHAS = [30.0, 1e-6, 0.1, 3.0, 1e4]


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("shape", [(40, 5), (20, 60), (20, 19)])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("stretch", [1, 1e10])
def test_leave_one_out_is_refitting_without_each_row(rng, form, shape, intercept, stretch):
    X = table(rng, *shape)
    y, weights, scales = targets_for(rng, X, 2), rng.uniform(0.5, 2, shape[0]), np.r_[stretch, np.ones(shape[1] - 1)]
    alphas = ALPHAS[2:] if shape == (20, 19) else ALPHAS
    model = RidgeCV(alphas, fit_intercept=intercept, store_cv_results=True).fit(form(X * scales), y, weights)
    expected = np.empty((shape[0], 2, len(alphas)))
    for k, alpha in enumerate(alphas):
        for train, (i,) in LeaveOneOut().split(X):
            coef, offset = reference.ridge(X[train], y[train], alpha, weights[train], intercept, 1 / scales)
            expected[i, :, k] = weights[i] * (y[i] - coef @ X[i] - offset) ** 2
    assert_allclose(model.cv_results_, expected, rtol=1e-6)
    assert model.alpha_ == alphas[expected.mean(axis=(0, 1)).argmin()]
    assert_fit(model, Ridge(model.alpha_, fit_intercept=intercept).fit(X * scales, y, weights))


@pytest.mark.parametrize("scoring", [None, "r2", "neg_mean_absolute_error"])
@pytest.mark.parametrize("cv", [None, 4])
@pytest.mark.parametrize("shape", [(60, 5), (20, 50)])
def test_agrees_with_scikit_learn(rng, scoring, cv, shape):
    X = table(rng, *shape)
    y = targets_for(rng, X)
    ours, theirs = (cls(ALPHAS[2:], scoring=scoring, cv=cv).fit(X, y) for cls in (RidgeCV, linear_model.RidgeCV))
    assert (ours.alpha_, ours.best_score_) == (theirs.alpha_, pytest.approx(theirs.best_score_, rel=1e-9))
    assert_fit(ours, theirs)


def refitted_scores(X, y, weights, splits, alphas, scoring):
    return [
        [
            get_scorer(scoring)(
                Ridge(alpha).fit(X[train], y[train], weights[train]), X[test], y[test], sample_weight=weights[test]
            )
            for alpha in alphas
        ]
        for train, test in splits
    ]


@pytest.mark.parametrize(
    "cv",
    [
        KFold(40),
        GroupKFold(3),
        ShuffleSplit(3, random_state=0),
        TimeSeriesSplit(3),
        RepeatedKFold(n_splits=2, n_repeats=2, random_state=0),
        [(np.arange(100).repeat(2)[50:150], np.arange(100, 200)), (np.arange(200) >= 50, np.arange(25, 75))],
    ],
)
@pytest.mark.parametrize("scoring", ["r2", "neg_root_mean_squared_error", "neg_mean_absolute_error"])
def test_any_splitter_scorer_and_weights(rng, cv, scoring):
    X = table(rng, 200, 6)
    y, weights = targets_for(rng, X, 2), rng.uniform(0.1, 2, 200)
    groups = rng.integers(0, 9, 200) if isinstance(cv, GroupKFold) else None
    model = RidgeCV([0, *ALPHAS], cv=cv, scoring=scoring).fit(sp.csr_array(X), y, weights, groups)
    splits = cv if isinstance(cv, list) else cv.split(X, y, groups)
    assert_allclose(model.cv_scores_, refitted_scores(X, y, weights, splits, [0, *ALPHAS], scoring), rtol=1e-9)


def test_offsets_a_column_constant_outside_one_fold_and_little_noise(rng):
    X = table(rng, 3000, 4) + np.array([1e9, 0, 1e5, 0])
    X[600:, 3], X[:600, 3] = 7.3, 1e6 * X[:600, 3]
    y = (X - X[-1]) @ [1, 2, 3, 1e-6] + 1e8 + 1e-3 * rng.normal(size=3000)
    model = RidgeCV([0, *ALPHAS], cv=5, scoring="neg_mean_squared_error").fit(X, y)
    expected = refitted_scores(X - X[-1], y - 1e8, np.ones(3000), KFold(5).split(X), [0, *ALPHAS], model.scoring)
    assert_allclose(model.cv_scores_, expected, rtol=1e-5)


def test_large_sparse_folds(rng):
    X = sp.random_array((2000, 1800), density=0.004, rng=rng, format="csr")
    y = targets_for(rng, X)
    expected = refitted_scores(X, y, np.ones(2000), KFold(2).split(X), [1, 10], "r2")
    assert_allclose(RidgeCV([1, 10], cv=2).fit(X, y).cv_scores_, expected, atol=1e-5)


@pytest.mark.parametrize("cv", [None, 5])
@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_the_default_grid_follows_the_scale(rng, cv, unit):
    X = table(rng, 80, 30)
    y = targets_for(rng, X) + 5 * rng.normal(size=80)
    model, scaled = RidgeCV(cv=cv).fit(X, y), RidgeCV(cv=cv).fit(unit * X, y)
    assert model.alphas_[0] < model.alpha_ < model.alphas_[-1]
    assert scaled.alpha_ == pytest.approx(unit**2 * model.alpha_)


@pytest.mark.filterwarnings("error")
def test_the_default_grid_grows_and_a_given_one_warns(rng):
    X = table(rng, 100, 5)
    y = X @ [1, 1, 1, 1, 100] + 0.1 * rng.normal(size=100)
    X[:, 4] = X[:, 0] + 1e-2 * X[:, 4]  # the signal lies in a direction far smaller than any column
    model = RidgeCV().fit(X, 1e4 * y)
    assert model.alpha_ < 1e-4
    assert model.cv_scores_.shape == (1, len(model.alphas_))
    assert (np.diff(model.alphas_) > 0).all()
    with pytest.warns(GridEdgeWarning, match="smallest of alphas, 0.1"):
        RidgeCV([1, 0.1]).fit(X, y)


def test_a_tiny_column_is_found_across_a_plateau(rng):
    Z = rng.normal(size=(300, 3))
    X, y = Z * [1, 1, 1e-9], Z @ [1.0, 2, 3] + 0.1 * rng.normal(size=300)
    assert RidgeCV().fit(X, y).score(X, y) > 0.999


def test_huge_column(hard_cases, rng):
    X, y = hard_cases.ridge_cv_with_huge_column(rng)
    model = RidgeCV().fit(X, y)
    assert model.score(X, y) > 0.999
    assert_allclose(model.coef_, Ridge(model.alpha_).fit(X, y).coef_, rtol=1e-10)


def test_a_lone_rows_score_does_not_depend_on_the_rest_of_the_grid():
    rng = np.random.default_rng(3)
    X, y = rng.normal(size=(30, 4)), rng.normal(size=30)
    X[:, 2], X[:, 3] = 1e5, 5e3 * (np.arange(30) == 0)
    errors = []
    for row in range(30):
        slopes, intercept = reference.ridge(np.delete(X, row, 0), np.delete(y, row), 1e-3)
        errors.append(X[row] @ slopes + intercept - y[row])
    score = RidgeCV([1e-10, 1e-3]).fit(X, y).cv_scores_.ravel()[-1]
    assert score == pytest.approx(-np.mean(np.square(errors)), rel=1e-6)
