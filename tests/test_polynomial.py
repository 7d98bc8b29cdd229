import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.preprocessing import PolynomialFeatures

from linfast import PolynomialRegression, reference
from tests.helpers import LAYOUTS, assert_fit, table, targets_for


@pytest.mark.usefixtures("build")
@pytest.mark.parametrize("layout", ["C", "F32", "csr"])
@pytest.mark.parametrize(("n_columns", "degree", "interaction_only"), [(1, 5, False), (3, 3, False), (9, 3, True)])
@pytest.mark.parametrize(("alpha", "intercept"), [(0, True), (4.0, True), (4.0, False)])
def test_is_polynomial_features_and_ridge(rng, layout, n_columns, degree, interaction_only, alpha, intercept):
    X = table(rng, 700, n_columns, 0.9)
    features = PolynomialFeatures(degree, interaction_only=interaction_only, include_bias=False)
    monomials = features.fit_transform(X)
    y, weights = targets_for(rng, monomials), rng.uniform(0, 2, 700)
    model = PolynomialRegression(degree, alpha, interaction_only, fit_intercept=intercept)
    model.fit(LAYOUTS[layout](X), y, weights)
    assert_fit(model, reference.ridge(monomials, y, alpha, weights, intercept), 1e-8)
    assert_allclose(model.predict(LAYOUTS[layout](X)), monomials @ model.coef_ + model.intercept_, atol=1e-8)
    assert_array_equal(model.powers_, features.powers_)
    assert_array_equal(model.term_names_, features.get_feature_names_out())


def test_many_terms_and_targets(rng):
    X = table(rng, 1500, 12, 1)
    monomials = PolynomialFeatures(3, include_bias=False).fit_transform(X)
    y = targets_for(rng, monomials, 2)
    assert_fit(PolynomialRegression(3, 0.5).fit(X, y), reference.ridge(monomials, y, 0.5), 1e-8)


def test_a_flag_has_no_powers_of_its_own(rng):
    X = np.c_[rng.normal(size=300), rng.uniform(size=300) < 0.3, np.full(300, 2.0)]
    monomials = PolynomialFeatures(3, include_bias=False).fit_transform(X)
    y = targets_for(rng, monomials)
    model = PolynomialRegression(3).fit(X, y)
    assert model.rank_ == 6
    assert_fit(model, reference.ridge(monomials, y, 0), 1e-7)


def test_cubic_in_calendar_year(hard_cases, rng):
    X, y = hard_cases.cubic_in_calendar_year(rng)
    assert_allclose(PolynomialRegression(3).fit(X, y).predict(X), y, atol=1e-13)


def test_high_degree_in_a_timestamp(rng):
    t = rng.uniform(-1, 1, 2000)
    X = (1.7e9 + 1e6 * t)[:, None]
    assert_allclose(PolynomialRegression(20).fit(X, np.sin(3 * t)).predict(X), np.sin(3 * t), atol=1e-11)


def test_names_come_from_the_frame(rng):
    frame = pd.DataFrame(rng.normal(size=(20, 2)), columns=["age", "dose"])
    model = PolynomialRegression().fit(frame, frame["age"])
    assert list(model.term_names_) == ["age", "dose", "age^2", "age dose", "dose^2"]


def test_too_many_terms_are_refused_with_their_count():
    with pytest.raises(MemoryError, match="96,560,645 terms"):
        PolynomialRegression(5).fit(np.ones((3, 100)), [1, 2, 3])


@pytest.mark.parametrize("seed", range(8))
def test_a_penalised_repeat_of_a_timestamp_is_right_or_refused(seed):
    rng = np.random.default_rng(seed)
    time, other, noise = rng.normal(size=(3, 100))
    X, y = np.c_[np.round(1.7e9 + 1e6 * time), other], time + other + noise
    try:
        found = PolynomialRegression(2, 1.0).fit(X[:, [0, 0, 1]], y).predict(X[:, [0, 0, 1]])
    except ValueError as error:
        assert "cancel beyond float64" in str(error)
    else:
        assert_allclose(found, PolynomialRegression(2, 1.0).fit(X, y).predict(X), atol=0.05)
