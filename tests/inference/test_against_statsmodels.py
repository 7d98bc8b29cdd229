import numpy as np
import pytest
import scipy.sparse as sp
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.preprocessing import PolynomialFeatures

from linfast import LinearRegression, LogisticRegression, PolynomialRegression
from tests.helpers import labels_for, table, targets_for

COV_TYPES = ["classical", "HC0", "HC1", "HC2", "HC3", "cluster"]


def options(cov_type, groups):
    """Ours, then statsmodels'."""
    if cov_type == "cluster":
        return {"cov_type": cov_type, "groups": groups}, {"cov_type": cov_type, "cov_kwds": {"groups": groups}}
    return {"cov_type": cov_type}, {"cov_type": "nonrobust" if cov_type == "classical" else cov_type}


def assert_agrees(ours, theirs, rtol=1e-8):
    pairs = {
        "coef": "params",
        "stderr": "bse",
        "statistic": "tvalues",
        "log_likelihood": "llf",
        "aic": "aic",
        "bic": "bic",
    }
    if ours.r_squared is None:
        pairs |= {"pseudo_r_squared": "prsquared"}
    else:
        pairs |= {"r_squared": "rsquared", "adjusted_r_squared": "rsquared_adj", "noise_variance": "scale"}
        pairs |= {"f_statistic": "fvalue"}
        # With clusters, statsmodels' p-value has their degrees of freedom only if `fvalue` was read before it.
        expected = stats.f.sf(theirs.fvalue, theirs.df_model, ours.n_groups - 1) if ours.n_groups else theirs.f_pvalue
        assert_allclose(ours.f_p_value, expected, rtol=1e-4, atol=1e-300)
    for name, their_name in pairs.items():
        assert_allclose(getattr(ours, name), np.transpose(getattr(theirs, their_name)), rtol=rtol, err_msg=name)
    assert_allclose(ours.p_value, theirs.pvalues.T, rtol=1e-4, atol=1e-300)
    assert_allclose(ours.conf_int, theirs.conf_int(1 - ours.level), rtol=10 * rtol)


@pytest.mark.parametrize("cov_type", COV_TYPES)
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("kind", ["plain", "no intercept", "own constant", "precision", "counts", "collinear"])
def test_least_squares(rng, cov_type, form, kind):
    X = table(rng, 150, 4)
    if kind == "own constant":
        X[:, 2] = 1
    if kind == "collinear":
        X[:, 1] = X[:, 0] + 1e-3 * X[:, 1]
    y, groups = targets_for(rng, X) + X[:, 0] * rng.normal(size=150), rng.integers(0, 12, 150)
    intercept = kind not in ("no intercept", "own constant")
    weights = rng.integers(1, 4, 150) if kind in ("precision", "counts") else None
    design, copies = sm.add_constant(X) if intercept else X, np.arange(150).repeat(weights if kind == "counts" else 1)
    theirs = sm.WLS(y[copies], design[copies], weights if kind == "precision" else 1)
    theirs = theirs.fit(**options(cov_type, groups[copies])[1])
    model = LinearRegression(fit_intercept=intercept).fit(form(X), y, weights)
    weight_type = "precision" if kind == "precision" else "frequency"
    ours = model.summary(form(X), y, weights, level=0.9, weight_type=weight_type, **options(cov_type, groups)[0])
    assert_agrees(ours, theirs, 1e-6 if kind == "collinear" else 1e-8)
    assert_allclose(ours.covariance, theirs.cov_params(), rtol=1e-6)
    assert_allclose(ours.noise_variance_ml, theirs.ssr / theirs.nobs)
    new = theirs.get_prediction(design[:5], weights=1)
    assert_allclose(ours.confidence_interval(form(X[:5])), new.conf_int(alpha=0.1), rtol=1e-7)
    assert_allclose(ours.prediction_interval(form(X[:5]), 0.99), new.conf_int(obs=True, alpha=0.01), rtol=1e-7)


@pytest.mark.parametrize("cov_type", COV_TYPES)
def test_polynomial(rng, cov_type):
    X = rng.normal(3, 1, (200, 2))
    design = PolynomialFeatures(3).fit_transform(X)
    y, (ours, theirs) = targets_for(rng, design), options(cov_type, rng.integers(0, 30, 200))
    ours, theirs = PolynomialRegression(3).fit(X, y).summary(X, y, **ours), sm.OLS(y, design).fit(**theirs)
    assert_agrees(ours, theirs, 1e-6)
    assert ours.names[:4] == ["intercept", "x0", "x1", "x0^2"]
    assert_allclose(ours.prediction_interval(X), theirs.get_prediction(design).conf_int(obs=True), rtol=1e-7)


@pytest.mark.parametrize("cov_type", COV_TYPES)
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_logistic(rng, cov_type, form, n_classes):
    X = table(rng, 400, 3)
    y, groups, counts = labels_for(rng, X, n_classes), rng.integers(0, 25, 400), rng.integers(0, 3, 400)
    design, copies = sm.add_constant(X), np.arange(400).repeat(counts)
    theirs = (sm.Logit if n_classes == 2 else sm.MNLogit)(y[copies], design[copies])
    theirs = theirs.fit(disp=0, **options(cov_type, groups[copies])[1])
    model = LogisticRegression(C=np.inf, tol=1e-10).fit(form(X), y, counts)
    ours = model.summary(form(X), y, counts, **options(cov_type, groups)[0])
    assert_agrees(ours, theirs, 1e-6)
    if n_classes == 2:
        assert_allclose(ours.confidence_interval(form(X)), theirs.get_prediction(design).conf_int(), rtol=1e-7)


def test_clusters_across_chunks_with_t_tests(rng):
    X = table(rng, 100_000, 2)
    groups = rng.integers(0, 9, 100_000)
    y = targets_for(rng, X) + rng.normal(size=9)[groups]
    labels = [[None.__class__, "a", (1, 2), 3, 4.5, "3", b"x", frozenset(), True][g] for g in groups]
    ours = LinearRegression().fit(X, y).summary(X, y, cov_type="cluster", groups=labels, use_t=True)
    assert_agrees(ours, sm.OLS(y, sm.add_constant(X)).fit(use_t=True, **options("cluster", groups)[1]))
