"""Certified digits, rank and the shortest solution."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from linfast import LinearRegression, LogisticRegression, PolynomialRegression, Ridge, reference
from tests import nist
from tests.helpers import assert_fit, table, targets_for


@pytest.mark.usefixtures("build")
@pytest.mark.parametrize("name", nist.NAMES)
@pytest.mark.parametrize("form", [np.ascontiguousarray, np.asfortranarray, sp.csr_array])
def test_nist_coefficients(public_data, name, form):
    data = nist.read(public_data, name)
    model = LinearRegression(fit_intercept=data.intercept).fit(form(data.X), data.y)
    assert nist.correct_digits(nist.all_coefficients(model), data.coef) >= (7 if name == "Filip" else 12)
    assert model.rank_ == data.X.shape[1]


@pytest.mark.parametrize("name", ["Filip", "Longley", "Wampler5"])
def test_nist_repeated_to_many_rows(public_data, name):
    data = nist.read(public_data, name)
    model = LinearRegression().fit(np.tile(data.X, (5000, 1)), np.tile(data.y, 5000))
    assert nist.correct_digits(nist.all_coefficients(model), data.coef) >= (7 if name == "Filip" else 11)


@pytest.mark.usefixtures("build")
@pytest.mark.parametrize("name", nist.NAMES)
def test_nist_standard_errors(public_data, name):
    data = nist.read(public_data, name)
    summary = LinearRegression(fit_intercept=data.intercept).fit(data.X, data.y).summary(data.X, data.y)
    found = [*summary.stderr, np.sqrt(summary.noise_variance), summary.r_squared]
    assert nist.correct_digits(found, [*data.stderr, data.residual_sd, data.r_squared]) >= (
        7 if name == "Filip" else 10
    )


@pytest.mark.usefixtures("build")
@pytest.mark.parametrize("name", [name for name in nist.NAMES if name != "Longley"])
def test_nist_polynomials_from_the_raw_variable(public_data, name):
    data = nist.read(public_data, name)
    model = PolynomialRegression(data.X.shape[1], fit_intercept=data.intercept).fit(data.x, data.y)
    assert nist.correct_digits(nist.all_coefficients(model), data.coef) >= 12
    assert nist.correct_digits(model.summary(data.x, data.y).stderr, data.stderr) >= 10


def test_ordinary_fits_take_one_pass(rng):
    X = table(rng, 5000, 20) * 10.0 ** rng.uniform(-6, 6, 20)
    assert LinearRegression().fit(X, targets_for(rng, X)).convergence_.n_passes == 1


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("n_rows", [60, 40_000])
def test_rank_deficient_gives_the_shortest_solution(rng, form, n_rows):
    x = table(rng, n_rows, 3)
    X = np.c_[x, np.eye(5)[np.arange(n_rows) % 5], x[:, 0] - 3 * x[:, 1], np.zeros(n_rows), np.full(n_rows, 0.1)]
    y, weights = targets_for(rng, X), rng.uniform(0.5, 2, n_rows)
    model = LinearRegression().fit(form(X), y, weights)
    assert model.rank_ == 7
    assert_fit(model, reference.ridge(X, y, 0, weights), 1e-8)


def test_a_dependence_does_not_disturb_columns_in_other_units(rng):
    x = rng.normal(size=(500, 3))
    X = np.c_[x[:, 0], 3 * x[:, 0], 1e-12 * x[:, 1], 1e12 * x[:, 2]]
    assert_allclose(LinearRegression().fit(X, x @ [10, 1, 1]).coef_, [1, 3, 1e12, 1e-12], rtol=1e-10)


def test_sparse_with_a_large_offset_matches_dense(rng):
    X = np.c_[1.7e9 + rng.uniform(0, 60, 3000), table(rng, 3000, 5, 0.1)]
    y = targets_for(rng, X - X[0])
    for model in (LinearRegression, Ridge):
        assert_fit(model().fit(sp.csr_array(X), y), model().fit(X, y), 1e-10)


def test_one_row_and_no_variation():
    for X in ([[1.0, 2.0]], [[1.0, 2.0]] * 4, [[0.0]] * 3):
        model = LinearRegression().fit(X, np.full(len(X), 7.0))
        assert (model.rank_, model.intercept_, abs(model.coef_).max()) == (0, pytest.approx(7), 0)
    assert LinearRegression(fit_intercept=False).fit([[0.0]] * 3, [1, 2, 3]).coef_ == [0]


@pytest.mark.parametrize("n_repeated", [0, 3])
def test_factorising_in_blocks(rng, n_repeated):
    X = table(rng, 2000, 1300, 0.05)
    X[:, 1300 - n_repeated :] = X[:, :n_repeated]
    y = targets_for(rng, X)
    model = Ridge(0, solver="direct").fit(sp.csr_array(X), y)
    assert_fit(model, reference.ridge(X, y, 0))


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_rounding_in_long_sums_is_not_taken_for_rank(rng, form):
    X = np.c_[np.eye(3)[rng.integers(3, size=200_000)], rng.normal(size=200_000), np.full(200_000, 1 / 3)]
    y, weights = targets_for(rng, X), np.full(200_000, 0.1)
    model = LinearRegression().fit(form(X), y, weights)
    assert model.rank_ == 3
    assert_allclose(model.coef_, [*reference.ridge(X[:, :4], y, 0)[0], 0], atol=1e-8)
    assert LogisticRegression(C=np.inf).fit(form(X), y > y.mean()).n_iter_ < 15


@pytest.mark.parametrize("seed", range(10))
def test_rounding_among_correlated_columns_is_not_taken_for_rank(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(22, 100)) + 300 * rng.normal(size=(22, 1))
    y = X @ rng.normal(size=100)
    model = LinearRegression().fit(np.tile(X, (12, 1)), np.tile(y, 12))
    assert model.rank_ == 21
    assert_fit(model, reference.ridge(X, y, 0), 1e-6)
