import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning

from linfast import LinearRegression, Ridge, reference
from tests.helpers import LAYOUTS, assert_fit, table, targets_for


@pytest.mark.usefixtures("build")
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(9, 1), (203, 7), (1001, 37), (23, 61)])
def test_matches_the_reference(rng, layout, shape):
    X = table(rng, *shape)
    for n_targets, weights, intercept in [
        (None, None, True),
        (3, rng.uniform(0.1, 3, shape[0]), True),
        (None, None, False),
    ]:
        y = targets_for(rng, X, n_targets)
        for alpha in (0, 2.5):
            model = Ridge(alpha, fit_intercept=intercept) if alpha else LinearRegression(fit_intercept=intercept)
            model.fit(LAYOUTS[layout](X), y, weights)
            assert_fit(model, reference.ridge(X, y, alpha, weights, intercept))
            assert_allclose(model.predict(LAYOUTS[layout](X)), X @ model.coef_.T + model.intercept_, atol=1e-11)


def test_references_agree_with_scikit_learn(rng):
    X = table(rng, 100, 5)
    y, weights = targets_for(rng, X, 2), rng.uniform(0, 2, 100)
    assert_fit(linear_model.LinearRegression().fit(X, y, weights), reference.normal_equations(X, y, weights))
    assert_fit(linear_model.Ridge(3.0).fit(X, y, weights), reference.ridge(X, y, 3.0, weights))


@pytest.mark.parametrize("name", ["LinearRegression", "Ridge"])
@pytest.mark.parametrize("shape", [(), (1,), (2,)])
@pytest.mark.parametrize("intercept", [True, False])
def test_shapes_are_scikit_learns(rng, name, shape, intercept):
    X, y = rng.normal(size=(20, 3)), rng.normal(size=(20, *shape))
    ours = {"LinearRegression": LinearRegression, "Ridge": Ridge}[name](fit_intercept=intercept).fit(X, y)
    theirs = getattr(linear_model, name)(fit_intercept=intercept).fit(X, y)
    assert ours.coef_.shape == theirs.coef_.shape
    assert np.shape(ours.intercept_) == np.shape(theirs.intercept_)
    assert ours.predict(X).shape == theirs.predict(X).shape


def test_singular_values(rng):
    X = table(rng, 50, 4) + 100
    assert_allclose(LinearRegression().fit(X, X[:, 0]).singular_, np.linalg.svd(X - X.mean(axis=0))[1])


def test_an_alpha_for_each_target(rng):
    X = table(rng, 60, 4)
    y = targets_for(rng, X, 3)
    assert_fit(Ridge([1.0, 30.0, 1.0]).fit(X, y), linear_model.Ridge(np.array([1.0, 30.0, 1.0])).fit(X, y))


@pytest.mark.parametrize("stretch", [1, 1e20, 1e-25])
def test_a_rough_gram_is_refined_to_float64_accuracy(rng, stretch):
    X = table(rng, 1500, 420)
    X[:, 1] = X[:, 0] + 1e-3 * X[:, 1]
    y, scales = targets_for(rng, X), np.r_[1, 1, stretch, np.ones(417)]
    model = LinearRegression().fit(X * scales, y)
    assert_allclose(model.coef_ * scales, reference.ridge(X, y, 0)[0], rtol=1e-9)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_conjugate_gradients(rng, form):
    X = table(rng, 400, 150, 0.1)
    y, weights = targets_for(rng, X, 2), rng.uniform(0, 2, 400)
    expected = reference.ridge(X, y, 0.5, weights)
    assert_fit(Ridge(0.5, solver="cg").fit(form(X), y, weights), expected, 1e-5)
    assert_fit(Ridge(0.5, solver="cg", tol=1e-10).fit(form(X), y, weights), expected)
    with pytest.warns(ConvergenceWarning, match="after 2 iterations"):
        Ridge(solver="cg", max_iter=2).fit(form(X), y)


def test_conjugate_gradients_find_the_shortest_solution_on_unscaled_columns(rng):
    X = np.c_[rng.uniform(1e4, 9e5, 900), np.eye(30)[rng.zipf(1.5, 900) % 30]]
    y = X @ np.r_[1e-5, rng.normal(size=30)] + rng.normal(size=900)
    assert_fit(Ridge(0, solver="cg", tol=1e-8).fit(sp.csr_array(X), y), reference.ridge(X, y, 0), 1e-6)


def test_large_sparse_problems_iterate(rng):
    X = sp.random_array((6000, 5000), density=0.002, rng=rng, format="csr")
    y = targets_for(rng, X)
    model = Ridge().fit(X, y)
    assert model.convergence_.solver == "cg"
    assert_fit(model, linear_model.Ridge(solver="sparse_cg", tol=1e-12).fit(X, y), 1e-4)


@pytest.mark.parametrize("alpha", [0, 1])
def test_wide_with_repeated_and_weightless_rows(rng, alpha):
    X = table(rng, 20, 90)
    X[1] = X[0]
    y, weights = targets_for(rng, X), np.r_[rng.uniform(1, 2, 18), 0, 0]
    assert_fit(Ridge(alpha).fit(X, y, weights), reference.ridge(X, y, alpha, weights))
    assert LinearRegression().fit(X, y, weights).rank_ == 16


def test_wide_with_a_huge_column(rng):
    X = table(rng, 30, 80)
    y = targets_for(rng, X)
    scales = np.r_[1e12, np.ones(79)]
    model = Ridge().fit(X * scales, y)
    assert_allclose(model.coef_ * scales, reference.ridge(X, y, 1, tikhonov=1 / scales)[0], rtol=1e-8)
    assert_allclose(LinearRegression().fit(X * scales, y).predict(X * scales), y, atol=1e-9)


def test_wide_with_a_rough_gram(rng):
    X = table(rng, 230, 700) + 1000
    y = targets_for(rng, X)
    assert_fit(Ridge().fit(X, y), reference.ridge(X, y, 1), 1e-8)


@pytest.mark.parametrize("alpha", [1e-5, 1e-12, 0])
def test_iterating_on_wide_rows_with_a_few_unscaled_columns_finds_the_shortest_solution(rng, alpha):
    words = table(rng, 200, 2000, density=0.02)
    X, y = np.c_[words, rng.normal(size=(200, 3)) * [1, 5, 100] + [20, 2000, 0]], rng.normal(size=200)
    centred = X - X.mean(axis=0)
    left, values, right = np.linalg.svd(centred, full_matrices=False)
    expected = right[:-1].T @ (values[:-1] / (values[:-1] ** 2 + alpha) * (y @ left[:, :-1]))
    model = Ridge(alpha, solver="cg", tol=1e-6).fit(sp.csr_array(X), y)
    assert_allclose(model.coef_, expected, atol=1e-6 * abs(expected).max())


@pytest.mark.parametrize("dependence", ["none", "twice a column", "a sum", "a constant", "an empty column"])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_iterating_on_rare_and_common_columns_finds_the_shortest_solution(rng, dependence, fit_intercept):
    X = (rng.uniform(size=(6000, 200)) < 0.8 / np.arange(1, 201)) * rng.uniform(size=(6000, 200))
    extra = {"none": X[::-1, 9], "twice a column": 2 * X[:, 150], "a sum": X[:, 1] + X[:, 170], "a constant": 0.5}
    X[:, 199] = extra.get(dependence, 0)
    y = targets_for(rng, X)
    model = Ridge(0, solver="cg", tol=1e-7, fit_intercept=fit_intercept).fit(sp.csr_array(X), y)
    assert_fit(model, reference.ridge(X, y, 0, None, fit_intercept), 1e-6)
    assert model.convergence_.n_iter < 30 or dependence not in ("none", "an empty column")
