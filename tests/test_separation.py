"""SeparationWarning, against a linear program that decides whether the classes are separated."""

import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.optimize import linprog

from linfast import Batches, LogisticRegression, SeparationWarning


def is_separated(X, y):
    """Whether some slopes raise a row's own class above another, and lower none."""
    X, classes = sp.hstack([sp.csr_array(X), np.ones((len(y), 1))], format="csr"), np.eye(y.max() + 1)
    pairs = [(own, other) for own in range(len(classes)) for other in range(len(classes)) if own != other]
    gains = sp.vstack([sp.kron((classes[own] - classes[other])[None, 1:], X[y == own]) for own, other in pairs])
    return -linprog(-gains.sum(axis=0), -gains, np.zeros(gains.shape[0]), bounds=(-1, 1)).fun > 1e-4


def warnings_of(*arguments, **settings):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = LogisticRegression(alpha=0, **settings).fit(*arguments)
    assert np.isfinite(model.coef_).all()
    return [warning.category for warning in caught]


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(("n_classes", "per_column"), [(2, 8), (2, 40), (3, 8), (3, 40)])
def test_rare_columns(seed, form, n_classes, per_column):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(300, 40)) * (rng.uniform(size=(300, 40)) < per_column / 300)
    y = rng.integers(0, n_classes, 300)
    assert warnings_of(form(X), y) == [SeparationWarning] * int(is_separated(X, y))


@pytest.mark.parametrize("n_rows", [1000, 50_000])
@pytest.mark.parametrize("n_others", [0, 1])
@pytest.mark.parametrize("form", ["array", "reference level", "batches"])
def test_a_flag_in_a_rare_class(n_rows, n_others, form):
    """Newton's first step overshoots its rows."""
    flag, y = np.arange(n_rows) < 3, np.arange(n_rows) < 10
    flag[n_rows - n_others :] = True
    X = pd.DataFrame({"c": np.where(flag, "a", "b")}) if form == "reference level" else flag[:, None] * 1.0
    arguments = (Batches(lambda: [(X[:500], y[:500]), (X[500:], y[500:])]),) if form == "batches" else (X, y)
    assert warnings_of(*arguments) == [SeparationWarning] * (not n_others)


def test_a_flag_in_a_class_of_little_weight(rng):
    X, y = np.c_[rng.normal(size=300), np.arange(300) < 3], np.arange(300) < 150
    assert warnings_of(X, y, class_weight={False: 100}) == [SeparationWarning]


@pytest.mark.parametrize("seed", range(6))
def test_uneven_weights_do_not_overflow_the_hessian(seed):
    rng = np.random.default_rng(seed)
    X = sp.random_array((600, 120), density=8 / 600, rng=rng, data_sampler=rng.standard_normal, format="csr")
    y, weights = rng.integers(0, 3, 600), 1e4 * rng.lognormal(0, 3, 600)
    assert warnings_of(X, y, weights) == [SeparationWarning]


@pytest.mark.parametrize("shape", [(100, 900), (400, 300)])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_wholly_separated_classes_end_the_fit(rng, shape, n_classes):
    X, y = rng.normal(size=shape), rng.integers(0, n_classes, shape[0])
    with pytest.warns(SeparationWarning):
        model = LogisticRegression(alpha=0).fit(X, y)
    assert model.n_iter_[0] < 100
    assert model.predict_proba(X)[np.arange(len(y)), y].min() > 0.99


@pytest.mark.parametrize("signs", [[1], [1, -1]])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_rare_words_separate_even_beside_a_text_with_two_labels(rng, signs, n_classes):
    words = (20_000 ** rng.uniform(size=600 * 30)).astype(int)
    X = sp.csr_array((rng.choice(signs, len(words)) * 1.0, words, np.arange(0, len(words) + 1, 30)), (600, 20_000))
    y = rng.integers(0, n_classes, 600)
    with pytest.warns(SeparationWarning):
        LogisticRegression(alpha=0).fit(sp.vstack([X, X[:3]]), np.r_[y, (y[:3] + 1) % n_classes])
