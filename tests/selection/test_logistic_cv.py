import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy.special import expit, softmax
from sklearn import linear_model
from sklearn.metrics import get_scorer
from sklearn.model_selection import GroupKFold, ShuffleSplit, StratifiedKFold
from sklearn.preprocessing import PolynomialFeatures

import linfast
from linfast import Batches, GridEdgeWarning, LogisticRegression, LogisticRegressionCV, reference
from tests.helpers import assert_fit, labels_for, table

pytestmark = pytest.mark.filterwarnings("ignore::linfast.GridEdgeWarning")
CS = [1.0, 1e-3, 0.03, 1e4]


@pytest.mark.parametrize("cv", [StratifiedKFold(3), GroupKFold(3), ShuffleSplit(2, test_size=0.3, random_state=0)])
@pytest.mark.parametrize(
    ("n_classes", "scoring"),
    [(2, "accuracy"), (2, "neg_log_loss"), (2, "roc_auc"), (2, "f1_macro"), (3, "neg_log_loss"), (3, "roc_auc_ovr")],
)
def test_scores_are_those_of_refits(rng, cv, n_classes, scoring):
    X = np.round(table(rng, 700, 4))  # so that margins tie
    y, weights = np.array(list("cab"))[labels_for(rng, X, n_classes)], rng.uniform(0, 2, 700)
    groups, settings = (
        rng.integers(0, 9, 700) if isinstance(cv, GroupKFold) else None,
        {"class_weight": {"a": 2}, "tol": 1e-9},
    )
    model = LogisticRegressionCV(Cs=CS, cv=cv, scoring=scoring, **settings).fit(sp.csr_array(X), y, weights, groups)
    for fold, (train, test) in enumerate(cv.split(X, y, groups)):
        for k, C in enumerate(CS):
            refit = LogisticRegression(C=C, **settings).fit(X[train], y[train], weights[train])
            expected = get_scorer(scoring)(refit, X[test], y[test], sample_weight=weights[test])
            assert model.cv_scores_[fold, k] == pytest.approx(expected, rel=1e-8)
            assert_allclose(model.coefs_paths_["c"][fold, k], [*refit.coef_[-1], refit.intercept_[-1]], atol=1e-8)
    assert_fit(model, LogisticRegression(C=model.C_[0], **settings).fit(X, y, weights), 1e-7)
    assert model.score(X, y) == get_scorer(scoring)(model, X, y)


def test_a_fold_learns_nothing_from_its_test_rows(rng):
    X = np.c_[table(rng, 5000, 3), np.arange(5000) < 100]
    y = labels_for(rng, X[:, :3]) | (np.arange(5000) < 95)
    model = LogisticRegressionCV(Cs=[1.0, 1e6], cv=[(np.arange(1000, 5000), np.arange(1000))]).fit(X, y)
    for k, C in enumerate(model.Cs_):
        assert_allclose(model.coefs_paths_[1][0, k, :4], reference.newton(X[1000:], y[1000:], C)[0][0], atol=1e-3)


def test_wide_sparse_follows_warm_starts(rng):
    X = sp.random_array((600, 3000), density=0.01, rng=rng, format="csr")
    y = labels_for(rng, X)
    model = LogisticRegressionCV(Cs=[0.1, 1, 10], cv=[(np.arange(400), np.arange(400, 600))], refit=False).fit(X, y)
    assert_fit(model, LogisticRegression(C=model.C_[0]).fit(X[:400], y[:400]), 2e-3)


def test_published_microchip_score(microchips):
    X, y = PolynomialFeatures(7).fit_transform(microchips[0]), microchips[1]
    cv = StratifiedKFold(5, shuffle=True, random_state=17)
    model = LogisticRegressionCV(Cs=np.logspace(-2, 3, 500), cv=cv).fit(X, y)
    assert model.scores_[1].mean(axis=0).max() == pytest.approx(0.8221014, abs=1e-7)


@pytest.mark.filterwarnings("error")
def test_the_default_grid_follows_the_scale_and_a_given_one_warns(rng, capsys):
    X = table(rng, 300, 20)
    y = labels_for(rng, X)
    model, scaled = (LogisticRegressionCV(scoring="neg_log_loss").fit(unit * X, y) for unit in (1, 1e-5))
    assert model.Cs_[0] < model.C_[0] < model.Cs_[-1]
    assert scaled.C_[0] == pytest.approx(1e10 * model.C_[0])
    with pytest.warns(GridEdgeWarning, match="largest of Cs"):
        LogisticRegressionCV(Cs=[1e-4, 1e-3], scoring="neg_log_loss", verbose=1).fit(X, y)
    assert "10/10" in capsys.readouterr().err


@pytest.mark.parametrize("n_classes", [3, 4])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_a_fold_that_lacks_a_class_fits_the_others(rng, n_classes, form):
    X, groups = table(rng, 900, 4), np.arange(900) % 3
    y = 1 + labels_for(rng, X, n_classes - 1)
    y[:60:3] = 0
    settings = {"Cs": CS, "cv": GroupKFold(3), "scoring": "neg_log_loss"}
    model = LogisticRegressionCV(**settings).fit(form(X), y, groups=groups)
    fold, train = model.cv_scores_[:, 0].argmin(), groups > 0
    for position, C in enumerate(CS):
        coef = np.array([model.coefs_paths_[k][fold, position] for k in range(n_classes)])
        found = softmax(X @ coef[:, :-1].T + coef[:, -1], axis=1)
        # Two classes in a softmax bear half the penalty that they would alone.
        others = LogisticRegression(C=C * (2 if n_classes == 3 else 1), tol=1e-8).fit(X[train], y[train])
        assert_allclose(found, np.c_[np.zeros(900), others.predict_proba(X)], atol=1e-4)
    averaged = LogisticRegressionCV(**settings, refit=False).fit(form(X), y, groups=groups)
    assert 10 < averaged.predict_proba(X)[:, 0].sum() < 40


@pytest.mark.parametrize("is_streamed", [False, True])
def test_a_warm_start_for_a_class_that_has_lost_its_weight(rng, is_streamed):
    X = table(rng, 600, 4)
    y = labels_for(rng, X, 3)
    arguments = X, y, 1.0 * (y != 1)
    model = LogisticRegression(warm_start=True).fit(X, np.where(np.arange(600) < 3, 1, np.where(y == 1, 0, y)))
    model.fit(*[Batches(lambda: [arguments])] if is_streamed else arguments)
    others = LogisticRegression(C=2, tol=1e-8).fit(X[y != 1], y[y != 1])
    assert_allclose(model.predict_proba(X)[:, [0, 2]], others.predict_proba(X), atol=1e-4)


@pytest.mark.parametrize("refit", [True, False])
def test_equal_accuracy_does_not_choose_a_constant_model(rng, refit):
    X = rng.normal(size=(4000, 3))
    y = rng.uniform(size=4000) < expit(0.7 * X[:, 0] - 4)
    model = LogisticRegressionCV(refit=refit).fit(X, y)
    assert np.ptp(model.cv_scores_, axis=1).max() == 0
    assert model.coef_[0, 0] == pytest.approx(LogisticRegression().fit(X, y).coef_[0, 0], rel=0.3)


@pytest.mark.parametrize("labels", [["no", "yes"], [1, 2], [-1, 1]])
def test_the_second_class_is_the_positive_one(rng, labels):
    X = table(rng, 300, 3)
    y = labels_for(rng, X, 2)
    model, coded = (LogisticRegressionCV(Cs=CS, scoring="recall").fit(X, y) for y in (np.take(labels, y), y))
    assert_allclose(model.cv_scores_, coded.cv_scores_)
    assert model.score(X, np.take(labels, y)) == pytest.approx(coded.predict(X[y == 1]).mean())


@pytest.mark.parametrize("scoring", ["accuracy", "neg_log_loss"])
def test_a_source_is_scored_as_its_rows_are(rng, scoring):
    X = table(rng, 300, 3)
    y = labels_for(rng, X, 3)
    model = LogisticRegressionCV(Cs=CS, scoring=scoring).fit(X, y)
    found = model.score(Batches(lambda: [(X[:100], y[:100]), (X[100:], y[100:])]))
    assert found == pytest.approx(get_scorer(scoring)(model, X, y))


@pytest.mark.filterwarnings("ignore:The least populated class")
def test_averaging_folds_that_each_lack_a_class(rng):
    X = rng.normal(size=(200, 3))
    y = np.r_[2:7, X[5:, 0] + rng.normal(size=195) > 0]
    assert_allclose(
        LogisticRegressionCV(Cs=[1.0], refit=False).fit(X, y).predict_proba(X)[:, 2:].sum(axis=0), 1, atol=0.5
    )


@pytest.mark.filterwarnings("ignore::linfast.GridEdgeWarning")
def test_alpha_is_the_inverse_of_C(rng):
    X = table(rng, 200, 4)
    y, alphas = labels_for(rng, X), np.array([1e5, 49, 0.1])  # 1 / (1 / 49) is not 49
    settings = {"alphas": alphas, "scoring": "neg_log_loss", "tol": 1e-9, "solver": "newton-cholesky"}
    ours, theirs = (library.LogisticRegressionCV(**settings).fit(X, y) for library in (linfast, linear_model))
    assert ours.alpha_ == theirs.alpha_
    assert ours.alphas_.tolist() == alphas.tolist()
    assert_allclose(ours.cv_scores_, theirs.scores_[:, 0], rtol=1e-6)
    model = linfast.LogisticRegression()
    _, scores = linfast.validation_curve(model, X, y, param_name="alpha", param_range=alphas, scoring="neg_log_loss")
    assert_allclose(scores.T, ours.cv_scores_, rtol=1e-4)
    model = linfast.LogisticRegression(alpha=49)
    _, scores = linfast.validation_curve(model, X, y, param_name="C", param_range=[1], scoring="neg_log_loss")
    assert_allclose(scores[0], ours.cv_scores_[:, 1], rtol=1e-4)
    assert linfast.LogisticRegression(alpha=0).fit(X, y).summary(X, y).coef.shape == (5,)
    for both in (linfast.LogisticRegression(C=2, alpha=2), linfast.LogisticRegressionCV(Cs=3, alphas=3)):
        with pytest.raises(ValueError, match="only one of them"):
            both.fit(X, y)
