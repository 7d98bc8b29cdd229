"""partial_fit and merge give the fit of all the rows."""

import copy
import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from linfast import LinearRegression, Ridge, reference
from tests import nist
from tests.helpers import assert_fit, table, targets_for

MODELS = [
    LinearRegression(),
    LinearRegression(fit_intercept=False),
    LinearRegression(positive=True),
    Ridge(3.0),
    Ridge([1.0, 9.0], tikhonov=np.diff(np.eye(10), axis=0)),
]


@given(
    model=st.sampled_from(MODELS),
    seed=st.integers(0, 2**32),
    cuts=st.sets(st.integers(1, 8999) | st.integers(1, 12), max_size=8),
    starts_with_fit=st.booleans(),
)
def test_any_split_in_any_order(model, seed, cuts, starts_with_fit):
    rng = np.random.default_rng(seed)
    X = np.c_[table(rng, 9000, 6) + np.array([1e4, 0, 0, 0, 0, 0]), np.eye(4)[np.sort(rng.integers(0, 4, 9000))]]
    X = X * np.r_[np.ones(9), not model.positive]  # at a bound, equal fits are not told apart by their length
    y, weights = targets_for(rng, X, 2), rng.uniform(0.1, 2, 9000)
    batches = np.split(np.arange(9000), sorted(cuts))
    updated = clone(model)
    for count, number in enumerate(rng.permutation(len(batches))):
        rows, form = batches[number], sp.csr_array if number % 3 == 1 else np.asarray
        step = updated.fit if starts_with_fit and not count and len(rows) > 10 else updated.partial_fit
        step(form(X[rows]), y[rows], weights[rows])
    assert_fit(updated, clone(model).fit(X, y, weights), 1e-7)


@pytest.mark.parametrize(("name", "digits"), [("Longley", 10), ("Wampler1", 8), ("Filip", 6)])
@pytest.mark.parametrize("size", [1, 7])
def test_ill_conditioned_rows_keep_their_digits(public_data, name, digits, size):
    data, model = nist.read(public_data, name), LinearRegression()
    for start in range(0, len(data.y), size):
        model.partial_fit(data.X[start : start + size], data.y[start : start + size])
    assert nist.correct_digits(nist.all_coefficients(model), data.coef) >= digits


def test_a_dependence_survives_many_updates_in_constant_memory(rng):
    x = rng.normal(15, 8, (3000, 1))
    X, y, model, sizes = np.c_[x, x + 273.15], 3 * x[:, 0] + rng.normal(size=3000), LinearRegression(), set()
    for start in range(0, 3000, 2):
        model.partial_fit(X[start : start + 2], y[start : start + 2])
        if start in (1000, 2998):
            sizes.add(len(pickle.dumps(model)))
    assert model.rank_ == 1
    assert len(sizes) == 1
    assert_fit(model, reference.ridge(X, y, 0))


@pytest.mark.parametrize("model", [LinearRegression(), Ridge(5.0)])
def test_merge(rng, model):
    X = table(rng, 300, 5) + np.arange(300)[:, None] // 100 * 50
    y = targets_for(rng, X)
    first, second = clone(model).fit(X[:100], y[:100]), clone(model).fit(X[100:], y[100:])
    untouched = copy.deepcopy(second)
    assert_fit(first.merge(second), clone(model).fit(X, y))
    assert_fit(second, untouched, 0)
    assert_fit(clone(model).merge(second), second)
    with pytest.raises(ValueError, match="differ in columns: 5 in those fitted so far, 2"):
        first.merge(clone(model).fit(X[:, :2], y))


def test_bad_and_weightless_batches_change_nothing(rng):
    X = table(rng, 50, 3)
    y = targets_for(rng, X)
    model = Ridge().partial_fit(X[:30], y[:30])
    coef = model.coef_
    for bad in [(X * np.nan, y), (X, y * np.inf), (X[:, :2], y), (X, np.c_[y, y]), (X * 1e200, y)]:
        with pytest.raises(ValueError, match=r"NaN|infinity|features|targets|too large"):
            model.partial_fit(*bad)
    assert_array_equal(model.partial_fit(X, y, np.zeros(50)).coef_, coef)
    assert_fit(model.partial_fit(X[30:], y[30:]), reference.ridge(X, y, 1))


def test_a_fit_without_sums_says_why_it_cannot_continue(rng):
    X = table(rng, 10, 30)
    with pytest.raises(ValueError, match="partial_fit from the first batch"):
        Ridge().fit(X, X[:, 0]).partial_fit(X, X[:, 0])


@pytest.mark.parametrize("alphas", [[100, 0], [0, 100]])
def test_the_smallest_alpha_decides_what_is_kept(rng, alphas):
    X, y = rng.normal(size=(300, 10)), rng.normal(size=(300, 2))
    X[:, 1] = X[:, 0] + 1e-7 * X[:, 1]
    model = Ridge(alphas).fit(X[:290], y[:290]).partial_fit(X[290:], y[290:])
    for k, alpha in enumerate(alphas):
        assert_allclose(model.coef_[k], reference.ridge(X, y[:, k], alpha)[0], rtol=1e-5, atol=1e-7)
