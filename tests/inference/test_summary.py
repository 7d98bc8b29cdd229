import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from linfast import Batches, LinearRegression, LogisticRegression, PolynomialRegression, Ridge, SeparationWarning
from tests.helpers import labels_for, table, targets_for


@pytest.fixture
def data(rng):
    X = table(rng, 120, 3)
    return X, targets_for(rng, X)


def test_aliased_terms_are_marked_and_the_rest_are_right(data):
    X, y = data
    wide = np.c_[X, 2 * X[:, 1]]
    summary, expected = (LinearRegression().fit(A, y).summary(A, y) for A in (wide, X))
    assert_array_equal(summary.aliased, [False, False, True, False, True])
    assert_allclose(summary.stderr, np.r_[expected.stderr[:2], np.nan, expected.stderr[3], np.nan])
    assert (summary.df_residual, summary.f_statistic) == (116, pytest.approx(expected.f_statistic))
    assert str(summary).count("aliased") == 2
    assert_allclose(summary.confidence_interval(wide[:3]), expected.confidence_interval(X[:3]))
    assert np.isnan(summary.confidence_interval([[1, 1, 1, 1]])).all()


def test_a_full_set_of_dummies_aliases_the_intercept(rng):
    X = np.c_[rng.normal(size=300), np.eye(3)[np.arange(300) % 3]]
    y = labels_for(rng, X)
    for model in (LinearRegression(), LogisticRegression(C=np.inf)):
        assert_array_equal(model.fit(X, y).summary(X, y).aliased, [True, False, True, True, True])


def test_powers_of_a_flag_are_aliased(rng):
    X = np.c_[rng.normal(size=90), np.arange(90) % 2]
    y = targets_for(rng, X)
    summary = PolynomialRegression().fit(X, y).summary(X, y)
    assert [name for name, flag in zip(summary.names, summary.aliased, strict=True) if flag] == ["x1", "x1^2"]


@pytest.mark.parametrize(
    ("model", "remedy"),
    [
        (LogisticRegression(), "C=np.inf"),
        (LogisticRegression(C=np.inf, class_weight="balanced"), "Class weights"),
        (Ridge(), "alpha=0"),
        (PolynomialRegression(alpha=1), "alpha=0"),
        (LinearRegression(positive=True), "positive=False"),
    ],
)
def test_biased_fits_are_refused(rng, data, model, remedy):
    X, y = data[0], data[0][:, 0] + rng.normal(size=120) < 0
    with pytest.raises(ValueError, match=remedy):
        model.fit(X, y).summary(X, y)


@pytest.mark.parametrize("model", [LinearRegression(), LogisticRegression(C=np.inf)])
def test_other_rows_are_refused(rng, data, model):
    X, y = data[0], labels_for(rng, data[0])
    with pytest.raises(ValueError, match="same X, y and sample_weight"):
        model.fit(X, y, rng.uniform(0, 2, 120)).summary(X, y)


def test_separation_is_refused(data):
    X, y = data[0], data[0][:, 0] > 0.5
    with pytest.warns(SeparationWarning), pytest.raises(ValueError, match="separated"):
        LogisticRegression(C=np.inf).fit(X, y).summary(X, y)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cov_type": "HAC"}, "cov_type must be"),
        ({"cov_type": "cluster"}, "pass both"),
        ({"groups": np.arange(120)}, "pass both"),
        ({"cov_type": "cluster", "groups": [1] * 120}, "at least 2 groups"),
        ({"cov_type": "cluster", "groups": [1, None] * 60}, "missing label at row 1"),
        ({"level": 95}, "level must be"),
        ({"sample_weight": np.full(120, 1 / 120)}, 'weight_type="precision"'),
    ],
)
def test_bad_arguments(data, options, message):
    with pytest.raises(ValueError, match=message):
        LinearRegression().fit(*data).summary(*data, **options)


def test_displays_keep_names_as_text(data):
    X, y = pd.DataFrame(data[0], columns=["<script>", "a\nb", "x & y"]), data[1]
    summary = LinearRegression().fit(X, y, np.full(120, 2)).summary(X, y, np.full(120, 2))
    assert "<script>" not in summary._repr_html_()
    assert "&lt;script&gt;" in summary._repr_html_()
    assert "'a\\nb'" in str(summary)
    assert "the row observed twice" in str(summary)
    assert summary.to_frame().loc["x & y", "stderr"] == summary.stderr[3]


def test_gauss_markov(rng):
    X, truth, n_draws = table(rng, 30, 3), np.array([1.0, 2.0, -1.0, 0.5]), 1000
    X[:, 1] += 2 * X[:, 0]
    draws = truth[0] + X @ truth[1:] + 3 * rng.standard_normal((n_draws, 30))
    summaries = [LinearRegression().fit(X, y).summary(X, y) for y in draws]
    estimates, bounds = np.array([s.coef for s in summaries]), np.array([s.conf_int for s in summaries])
    assert (abs(estimates.mean(axis=0) - truth) < 3.5 * estimates.std(axis=0) / np.sqrt(n_draws)).all()
    assert np.mean([s.noise_variance for s in summaries]) == pytest.approx(9, rel=0.03)
    assert_allclose(((bounds[..., 0] < truth) & (truth < bounds[..., 1])).mean(axis=0), 0.95, atol=0.022)
    shrunk = Ridge(10).fit(X, draws.T).coef_
    assert (shrunk.var(axis=0) < estimates[:, 1:].var(axis=0)).all()
    assert (abs(shrunk.mean(axis=0) - truth[1:]) > 10 * shrunk.std(axis=0) / np.sqrt(n_draws)).any()


def test_refusals_give_the_cause(data):
    X, y = data
    flagged, weights = np.c_[X, np.arange(120) == 17], np.full(120, 1 / 120)
    with pytest.raises(ValueError, match="Row 17 has a leverage of 1"):
        LinearRegression().fit(flagged, y).summary(flagged, y, cov_type="HC3")
    with pytest.raises(ValueError, match="in memory"):
        LinearRegression().fit(X, y).summary(X, y).prediction_interval(Batches(lambda: [X]))
    labels = np.arange(120) % 2
    with pytest.raises(ValueError, match="scale them to a mean of 1"):
        LogisticRegression(C=np.inf).fit(X, labels, weights).summary(X, labels, weights)


def test_a_class_with_no_weight_is_refused(data):
    X, y = data[0], np.arange(120) % 3
    with pytest.raises(ValueError, match="class 1 has no weight"):
        LogisticRegression(C=np.inf).fit(X, y, 1.0 * (y != 1)).summary(X, y, 1.0 * (y != 1))
