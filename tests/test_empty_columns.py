"""Sparse matrices whose columns are mostly empty, as hashing leaves them."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import linfast
from linfast import LinearRegression, LogisticRegression, Ridge, SGDClassifier, SGDRegressor, reference
from linfast._kernels import kernels
from linfast._rows import ArrayRows
from linfast._rows.occupied import OccupiedRows
from tests.helpers import LAYOUTS, assert_fit, labels_for, table, targets_for

WIDTH = 30_000


def spread_out(X, layout="csr"):
    """The same columns, far apart among empty ones; and their places."""
    X, places = LAYOUTS[layout](X), 7 + np.arange(X.shape[1]) * (WIDTH // X.shape[1])
    return type(X)((X.data, places[X.indices].astype(X.indices.dtype), X.indptr), (X.shape[0], WIDTH)), places


def assert_spread(model, places, expected, rtol):
    assert not np.delete(model.coef_, places, axis=-1).any()
    model.coef_ = model.coef_[..., places]
    assert_fit(model, expected, rtol)


@pytest.mark.parametrize("layout", ["csr", "csr32", "csr64"])
@pytest.mark.parametrize("shape", [(200, 12), (30, 90)])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_least_squares(rng, layout, shape, fit_intercept):
    X = table(rng, *shape, density=0.3)
    (wide, places), y, weights = spread_out(X, layout), targets_for(rng, X, 2), rng.uniform(1, 2, len(X))
    gamma, before = rng.uniform(1, 3, WIDTH), wide.copy()
    model = Ridge(2, fit_intercept=fit_intercept, tikhonov=gamma).fit(wide, y, weights)
    assert_spread(model, places, reference.ridge(X, y, 2, weights, fit_intercept, np.diag(gamma[places])), 1e-9)
    model = LinearRegression(fit_intercept=fit_intercept).fit(wide, y)
    assert model.rank_ == min(len(X) - fit_intercept, X.shape[1])
    assert_spread(model, places, reference.ridge(X, y, 0, None, fit_intercept), 1e-9)
    assert_array_equal(wide.toarray(), before.toarray())


@pytest.mark.parametrize("n_classes", [2, 3])
def test_logistic_regression_from_a_warm_start_on_other_columns(rng, n_classes):
    X = table(rng, 300, 12, density=0.3)
    (wide, places), y = spread_out(X), labels_for(rng, X, n_classes)
    model = LogisticRegression(tol=1e-8, warm_start=True).fit(spread_out(X[:, :7])[0], y).fit(wide, y)
    assert_spread(model, places, reference.newton(X, y), 1e-6)


@pytest.mark.parametrize("settings", [{}, {"average": True}, {"early_stopping": True}, {"batch_size": 16}])
def test_descent_goes_on_to_new_columns(rng, monkeypatch, settings):
    X = table(rng, 300, 12, density=0.3)
    first, later, y = spread_out(X)[0], spread_out(X[:, :7])[0], labels_for(rng, X, 3)
    model = SGDClassifier(learning_rate="constant", eta0=0.1, max_iter=3, tol=None, random_state=0, **settings)

    def trained():
        return clone(model).fit(first, y).set_params(early_stopping=False).partial_fit(later, y)

    found = trained()
    monkeypatch.setattr("linfast._rows.occupied.LEAST_WIDTH", np.inf)
    assert_fit(found, trained())


def test_automatic_descent_can_be_saved_and_continued(rng, tmp_path):
    X = table(rng, 3000, 12, density=0.3)
    (wide, places), y = spread_out(X), targets_for(rng, X)
    linfast.save(SGDRegressor(random_state=0).fit(wide, y), tmp_path / "model")
    model = linfast.load(tmp_path / "model").partial_fit(wide[:500], y[:500])
    assert_spread(model, places, reference.ridge(X, y, 1e-4 * len(X)), 0.05)


@pytest.mark.parametrize("model", [Ridge(), LogisticRegression(), SGDRegressor(), SGDRegressor(eta0=0.01)])
def test_errors_name_the_users_column(rng, model):
    X = table(rng, 50, 12, density=0.3)
    X[40, 5] = np.nan
    wide, places = spread_out(X)
    with pytest.raises(ValueError, match=f"column {places[5]}"):
        model.fit(wide, np.arange(50) % 2)


def test_a_separating_column_is_named(rng):
    X = table(rng, 300, 12, density=0.3)
    y = labels_for(rng, X)
    X[:, 5] = y * (np.arange(300) < 40)
    wide, places = spread_out(X)
    with pytest.warns(linfast.SeparationWarning, match=f"column {places[5]}"):
        LogisticRegression(C=np.inf).fit(wide, y)


def test_cross_validation(rng):
    X = table(rng, 120, 12, density=0.3)
    wide, y = spread_out(X)[0], labels_for(rng, X)
    model = linfast.LogisticRegressionCV(Cs=[1e-4, 0.1, 10], scoring="neg_log_loss", tol=1e-7)
    assert_allclose(clone(model).fit(wide, y).cv_scores_, model.fit(sp.csr_array(X), y).cv_scores_, rtol=1e-5)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_predictions_for_a_few_rows(rng, n_classes):
    X = table(rng, 40, 12, density=0.3)
    wide, places = spread_out(X)
    model = LogisticRegression().fit(wide, np.arange(40) % n_classes)
    model.coef_ = rng.normal(size=model.coef_.shape)
    assert_allclose(model.decision_function(wide), (X @ model.coef_[:, places].T + model.intercept_).squeeze())
    wide.data[-1] = np.inf
    with pytest.raises(ValueError, match=f"column {wide.indices[-1]}"):
        model.predict(wide)


def test_a_stream_of_automatic_steps(rng):
    X = table(rng, 3000, 12, density=0.3)
    (wide, places), y, model = spread_out(X), targets_for(rng, X), SGDRegressor(random_state=0)
    for start in range(0, len(X), 100):
        model.partial_fit(wide[start : start + 100], y[start : start + 100])
    assert_spread(model, places, reference.ridge(X, y, 1e-4 * len(X)), 0.1)


@pytest.mark.parametrize("settings", [{}, {"eta0": 0.1}])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_hinge_skips_no_row_that_is_not_finite(rng, settings, value):
    X = table(rng, 200, 12)
    y = X[:, 5] > 0.5
    model = SGDClassifier(loss="hinge", **settings).partial_fit(spread_out(X)[0], y, [False, True])
    X[100, 5] = value
    with pytest.raises(ValueError, match="row 100"):
        model.partial_fit(spread_out(X)[0], y)


@pytest.mark.parametrize("index", [-1, 9])
def test_renumbering_checks_the_indices(index):
    with pytest.raises(ValueError, match="out of range"):
        kernels.renumber_columns(np.array([3, index], np.int32), np.zeros(0, np.int64), 9)


def test_a_summary_too_large_for_memory_is_refused(rng):
    X, y = sp.csr_array((np.ones(9), np.arange(9), np.arange(10)), (9, 2**20)), rng.normal(size=9)
    with pytest.raises(MemoryError, match="covariance of 1,048,577 coefficients"):
        LinearRegression().fit(X, y).summary(X, y)


def batches_on_new_columns(rng, n_classes):
    """Each uses a few columns more than the last, which lie among the earlier ones."""
    X = table(rng, 240, 12, density=0.5)
    X[np.arange(240)[:, None] // 20 < rng.permutation(12)] = 0
    X[60:80] = 0
    wide, y = spread_out(X)[0], labels_for(rng, X, n_classes)
    return [(wide[start : start + 20], y[start : start + 20]) for start in range(0, 240, 20)]


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("settings", [{}, {"average": True}, {"fit_intercept": False}, {"batch_size": 8}])
def test_a_stream_that_meets_new_columns_takes_the_textbook_steps(rng, monkeypatch, n_classes, settings):
    batches = batches_on_new_columns(rng, n_classes)

    def streamed():
        model = SGDClassifier(learning_rate="constant", eta0=0.1, alpha=0.1, random_state=0, **settings)
        for X, y in batches:
            model.partial_fit(X, y, range(n_classes))
        return model

    found = streamed()
    monkeypatch.setattr("linfast._rows.occupied.LEAST_WIDTH", np.inf)
    assert_fit(found, streamed())


@pytest.mark.parametrize("settings", [{}, {"eta0": 0.1, "average": True}])
def test_a_saved_stream_is_small_and_resumes_exactly(rng, tmp_path, settings):
    *batches, last = batches_on_new_columns(rng, 2)
    model = SGDClassifier(random_state=0, **settings)
    for X, y in batches:
        model.partial_fit(X, y, [0, 1])
    linfast.save(model, tmp_path / "model")
    assert (tmp_path / "model").stat().st_size < 1.1 * model.coef_.nbytes
    assert_array_equal(linfast.load(tmp_path / "model").partial_fit(*last).coef_, model.partial_fit(*last).coef_)


@pytest.mark.parametrize("settings", [{}, {"eta0": 0.01}])
@pytest.mark.parametrize("change", ["dense rows", "full columns", "store_path", "fit_intercept"])
def test_a_stream_goes_on_when_it_must_cover_every_column(rng, settings, change):
    X = table(rng, 2000, 12, density=0.3)
    (wide, places), y = spread_out(X), X @ rng.normal(size=12)
    model, batch = SGDRegressor(random_state=0, **settings).partial_fit(wide, y), wide[:3]
    before = model.coef_
    if change == "dense rows":
        batch = batch.toarray()
    elif change == "full columns":
        batch = batch + sp.csr_array(np.full(batch.shape, 1e-9))
    else:
        model.set_params(**{change: change == "store_path"})
    assert_allclose(model.partial_fit(batch, y[:3]).coef_[places], before[places], atol=0.5)
    assert abs(before).max() > 1


def test_a_failed_batch_leaves_the_stream_as_it_was(rng):
    first, second, *_, bad = batches_on_new_columns(rng, 2)
    model, twin = (SGDClassifier(random_state=0).partial_fit(*first, [0, 1]) for _ in range(2))
    bad[0].data[-1] = np.nan
    with pytest.raises(ValueError, match=f"column {bad[0].indices[-1]}"):
        model.partial_fit(*bad)
    assert_array_equal(model.partial_fit(*second).coef_, twin.partial_fit(*second).coef_)


@pytest.mark.parametrize("n_columns", [1, 63, 64, 65, 1000])
@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_renumbering_matches_numpy(rng, n_columns, dtype):
    indices, known = rng.integers(0, n_columns, 200).astype(dtype), rng.integers(0, n_columns, 9)
    columns, new_indices, new_known = kernels.renumber_columns(indices, known, n_columns)
    assert_array_equal(columns, np.union1d(indices, known))
    assert_array_equal(columns[new_indices], indices)
    assert_array_equal(columns[new_known], known)


@pytest.mark.parametrize("model", [Ridge(tol=1e-8), LogisticRegression(tol=1e-6)])
def test_putting_frequent_columns_first_changes_nothing(rng, monkeypatch, model):
    words = rng.permutation(13_000)[rng.zipf(1.2, (12_000, 90)) % 13_000]
    X = sp.csr_array((rng.random(words.size), words.ravel().astype("i4"), np.arange(12_001, dtype="i4") * 90))
    y, before = X @ rng.normal(size=X.shape[1]) % 2 > 1, X.indices.copy()
    model = clone(model).set_params(tikhonov=rng.uniform(10, 20, X.shape[1]))
    found = clone(model).fit(X, y).coef_
    assert (np.diff(OccupiedRows.for_many_passes(ArrayRows(X, intercept=True)).columns) < 0).any()
    assert (X.indices == before).all()
    monkeypatch.setattr("linfast._rows.occupied.LEAST_VALUES_TO_ORDER", np.inf)
    assert_allclose(found, model.fit(X, y).coef_, atol=1e-6)


@pytest.mark.parametrize("looks", [False, True])
def test_a_stream_is_the_same_whether_or_not_its_coefficients_are_looked_at(rng, tmp_path, looks):
    X, y = table(rng, 90, 20), rng.normal(size=90)
    (wide, places), settings = spread_out(X), {"eta0": 1e-3, "shuffle": False}
    model, narrow = SGDRegressor(**settings), SGDRegressor(**settings)
    assert not hasattr(model, "coef_")
    for part in np.split(np.arange(90), 3):
        model.partial_fit(wide[part], y[part]).intercept_ += 1
        narrow.partial_fit(X[part], y[part]).intercept_ += 1
        assert not looks or model.coef_.any()
    linfast.save(model, tmp_path / "model")
    assert_spread(linfast.load(tmp_path / "model"), places, narrow, rtol=1e-10)
