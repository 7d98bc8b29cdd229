"""Forks, threads, limits, Ctrl-C and scarce memory."""

import os
import signal
import subprocess
import sys
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from threadpoolctl import threadpool_info, threadpool_limits

from linfast import LogisticRegression, Ridge, RidgeCV, SGDClassifier, _threads
from linfast._kernels import machine
from linfast._threads import available_threads
from tests.helpers import assert_fit, labels_for, table

needs_openmp = pytest.mark.skipif(not machine.HAS_OPENMP, reason="built without OpenMP")
PREAMBLE = """
import os, numpy as np, linfast
from linfast._threads import available_threads
rng = np.random.default_rng(0)
X = rng.normal(size=(40_000, 50))
y = X[:, 0] + rng.normal(size=40_000) > 0
"""


def python(script):
    return [sys.executable, "-c", PREAMBLE + textwrap.dedent(script)]


def output_of(script, **environment):
    inherited = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
    done = subprocess.run(python(script), env=inherited | environment, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@pytest.fixture
def data(rng):
    X = table(rng, 30_000, 60)
    return X, labels_for(rng, X)


def test_a_forked_child_fits_after_a_threaded_fit():
    script = """
        import multiprocessing
        def fit(_):
            return linfast.LogisticRegression().fit(X, y).coef_
        first = fit(0)
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(all((coef == first).all() for coef in [*pool.map(fit, range(4)), fit(0)]))
    """
    assert output_of(script, OMP_NUM_THREADS="3") == "True"


@pytest.mark.parametrize("model", [Ridge(), LogisticRegression(), SGDClassifier(random_state=0), RidgeCV()])
def test_concurrent_fits_give_the_same_bits_and_restore_the_blas(data, model):
    first, pools = clone(model).fit(*data).coef_, threadpool_info()
    with ThreadPoolExecutor(4) as executor:
        for fitted in executor.map(lambda _: clone(model).fit(*data), range(8)):
            assert_array_equal(fitted.coef_, first)
    assert threadpool_info() == pools


@needs_openmp
def test_many_threads_agree_with_one(data, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "13")
    with threadpool_limits(13, "openmp"):
        assert (available_threads(), available_threads(4), available_threads(-2)) == (13, 4, 12)
        assert_fit(LogisticRegression(tol=1e-9).fit(*data), LogisticRegression(tol=1e-9, n_jobs=1).fit(*data), 1e-7)


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
@pytest.mark.parametrize(
    ("setting", "environment", "n_started"),
    [
        ("n_jobs = None", {"OMP_NUM_THREADS": "4"}, 3 * machine.HAS_OPENMP),
        ("n_jobs = None", {"OMP_NUM_THREADS": "1"}, 0),
        ("n_jobs = 1", {}, 0),
        ("import threadpoolctl; threadpoolctl.threadpool_limits(1); n_jobs = None", {}, 0),
        ("os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); n_jobs = None", {}, 0),
    ],
)
def test_limits_on_threads_are_obeyed(setting, environment, n_started):
    script = f"""
        {setting}
        before = len(os.listdir("/proc/self/task"))
        linfast.LogisticRegression(n_jobs=n_jobs).fit(X, y).predict_proba(X)
        print(len(os.listdir("/proc/self/task")) - before)
    """
    assert output_of(script, **environment) == str(n_started)


def test_a_containers_cpu_quota_is_obeyed(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(joblib, "cpu_count", lambda: 1)  # which reads the cgroup's quota
    monkeypatch.setattr(_threads, "_usable_cpus", _threads._usable_cpus.__wrapped__)
    with threadpool_limits(8, "openmp"):
        assert available_threads() == 1


def test_joblib_workers_share_the_cores():
    script = """
        import joblib
        found = joblib.Parallel(2)(joblib.delayed(available_threads)() for _ in range(2))
        print(sum(found) <= max(2, joblib.cpu_count()))
    """
    assert output_of(script) == "True"


@pytest.mark.parametrize(
    "fit",
    [
        "model = linfast.SGDClassifier(tol=None); fit = lambda: model.set_params(max_iter=10**6).fit(X, y)",
        "model = linfast.Ridge(); A = np.ones((100_000, 3000), 'f4'); fit = lambda: model.fit(A, A[:, 0])",
        "model = linfast.RidgeCV(); A = rng.normal(size=(3500, 3400)); fit = lambda: model.fit(A, A[:, 0])",
    ],
    ids=["epochs", "one long pass", "one long decomposition"],
)
def test_ctrl_c_ends_a_fit_and_leaves_the_last_one(fit):
    script = f"""
        {fit}
        before = model.fit(X[:99], y[:99]).predict(X[:5])
        try:
            print("fitting", flush=True)
            fit()
        except KeyboardInterrupt:
            print((model.predict(X[:5]) == before).all(), flush=True)
    """
    with subprocess.Popen(python(script), stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "fitting\n"
        time.sleep(0.5)
        process.send_signal(signal.SIGINT)
        assert process.stdout.readline() == "True\n"
        process.kill()


@pytest.mark.skipif(sys.platform != "linux" or "ASAN_OPTIONS" in os.environ, reason="needs a cap on the address space")
def test_work_that_cannot_fit_in_memory_is_refused_with_its_size():
    script = """
        import resource, scipy.sparse as sp
        wide = sp.random_array((20_000, 9000), density=1e-3, rng=rng, format="csr")
        ridge = linfast.Ridge().fit(X, y)
        used = int(open("/proc/self/statm").read().split()[0]) * os.sysconf("SC_PAGE_SIZE")
        resource.setrlimit(resource.RLIMIT_AS, (used + 600_000_000,) * 2)
        for fit in (
            lambda: ridge.set_params(solver="direct").fit(wide, y[:20_000]),
            lambda: linfast.Ridge().partial_fit(wide, y[:20_000]),
            lambda: linfast.PolynomialRegression(3).fit(X, y),
            lambda: linfast.LogisticRegression().fit(wide, np.arange(20_000) % 5000),
        ):
            try:
                fit()
            except MemoryError as error:
                print(error)
        print(ridge.predict(X).shape, linfast.Ridge().fit(wide, y[:20_000]).solver_)
    """
    *refusals, last = output_of(script).splitlines()
    assert len(refusals) == 4
    assert all("needs about" in refusal and "GB" in refusal for refusal in refusals)
    assert last == "(40000,) cg"


def test_a_failed_fit_leaves_the_last_one(data):
    model = LogisticRegression().fit(*data)
    before = model.predict_proba(data[0])
    with pytest.raises(ValueError, match="NaN"):
        model.fit(np.nan * data[0][:, :3], data[1])
    assert_array_equal(model.predict_proba(data[0]), before)
