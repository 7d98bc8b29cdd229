"""Fits on a real cluster of two worker processes, on this machine's loopback address."""

import os
import signal

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
from distributed import Client, LocalCluster, get_worker
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import linfast
from linfast import LinearRegression, LogisticRegression, LogisticRegressionCV, Ridge, RidgeCV
from tests.helpers import SHOP_COLUMNS, assert_fit, labels_for, shop_frame, table, targets_for

pytestmark = [
    pytest.mark.usefixtures("client"),
    pytest.mark.filterwarnings("ignore::linfast.GridEdgeWarning", "ignore::ResourceWarning"),
]


@pytest.fixture(scope="module")
def client():
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "processes": True,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    with LocalCluster(**options) as cluster, Client(cluster) as connected:
        yield connected


@pytest.mark.parametrize(
    ("model", "n_classes"),
    [
        (LinearRegression(), 0),
        (Ridge(), 0),
        (RidgeCV([0.1, 300], cv=3), 0),
        (RidgeCV([0.1, 300]), 0),
        (LogisticRegression(tol=1e-9), 2),
        (LogisticRegression(tol=1e-9), 3),
        (LogisticRegressionCV(Cs=[0.01, 1], cv=2, tol=1e-8, scoring="neg_log_loss"), 2),
    ],
)
def test_arrays_with_unknown_chunks(rng, model, n_classes):
    X = table(rng, 2000, 6) + 100
    y, weights = labels_for(rng, X, n_classes) if n_classes else targets_for(rng, X), rng.uniform(0.5, 2, 2000)
    kept = (np.arange(2000) // 200 != 3) & (X[:, 0] > 99.5)
    arrays = [da.from_array(values, (200, 4)[: values.ndim])[da.from_array(kept, 200)] for values in (X, y, weights)]
    distributed = clone(model).fit(*arrays)
    assert_fit(distributed, model.fit(X[kept], y[kept], weights[kept]), 1e-6)
    if hasattr(model, "cv_scores_"):
        assert_allclose(distributed.cv_scores_, model.cv_scores_, rtol=1e-7)
    method = model.predict_proba if n_classes else model.predict
    assert isinstance(method(arrays[0]), da.Array)
    assert_allclose(method(arrays[0]).compute(), method(X[kept]))


def test_data_frames_and_summaries(rng):
    frame = shop_frame(rng, 3000)[[*SHOP_COLUMNS, "tier"]].sort_values("shop").reset_index(drop=True)
    distributed = dd.from_pandas(frame, npartitions=3)
    model = LogisticRegression(C=np.inf, tol=1e-8)
    assert_fit(clone(model).fit(distributed, "tier"), model.fit(frame, "tier"), 1e-6)
    assert_array_equal(model.predict(distributed).compute(), model.predict(frame))
    model = LinearRegression().fit(distributed[["region", "visits"]], distributed["price"])
    for options in ({}, {"cov_type": "HC2"}, {"cov_type": "cluster", "groups": "shop"}):
        assert_allclose(
            model.summary(distributed, "price", **options).stderr, model.summary(frame, "price", **options).stderr
        )


def test_what_cannot_be_distributed_is_refused(rng):
    X = da.from_array(table(rng, 100, 2), (50, 2))
    y = labels_for(rng, X.compute())
    for call, message in [
        (lambda: linfast.SGDRegressor().fit(X, y), "cannot be distributed"),
        (lambda: linfast.PolynomialRegression().fit(X, y), "cannot be distributed"),
        (
            lambda: LogisticRegressionCV(Cs=[1], cv=2, scoring="roc_auc").fit(X, y),
            "roc_auc needs all the rows in memory",
        ),
        (lambda: linfast.learning_curve(Ridge(), X, y), "must be in memory"),
        (lambda: Ridge().fit(X, y[1:]), "X has 100 rows, but y has 99"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_a_worker_is_killed_mid_fit(rng, tmp_path, client):
    X = table(rng, 4000, 4)
    y, readings = labels_for(rng, X), tmp_path / "readings"

    def read(block):
        with readings.open("ab", buffering=0) as log:
            log.write(b".")
            is_due = log.tell() == 11  # in the third pass
        if is_due and get_worker():
            os.kill(os.getpid(), signal.SIGKILL)
        return block

    before = set(client.run(os.getpid).values())
    model = LogisticRegression(tol=1e-9).fit(da.from_array(X, (1000, 4)).map_blocks(read, meta=X[:0]), y)
    assert before - set(client.run(os.getpid).values())
    assert_fit(model, LogisticRegression(tol=1e-9).fit(X, y), 1e-7)
