"""Fit 8 GB of Parquet files in bounded memory, and race dask-ml on a local cluster."""

import multiprocessing
import resource
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

import linfast
from benchmarks.fits import log_loss, squared_error
from benchmarks.report import replace_section
from benchmarks.workloads import synthetic
from linfast._sources import as_source

N_COLUMNS, FILE_ROWS = 48, 1_000_000
NAMES = [f"x{j}" for j in range(N_COLUMNS)]


def seconds(function: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    start = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - start, result


def write_files(folder: str, n_files: int) -> None:
    coef = np.random.default_rng(0).normal(0, 0.3, N_COLUMNS)
    for number in range(n_files):
        rng = np.random.default_rng(number + 1)
        columns = rng.standard_normal((N_COLUMNS, FILE_ROWS))
        y = coef @ columns + rng.logistic(size=FILE_ROWS)
        table = pa.table({**dict(zip(NAMES, columns, strict=True)), "y": (y > 0) * 1.0})
        pq.write_table(table, f"{folder}/{number}.parquet")


def fit_files(folder: str, model: Any) -> str:
    """Runs in a new process, so that its peak memory is this fit's."""
    dataset = ds.dataset(folder)
    reading = min(seconds(lambda: sum(1 for _ in as_source(dataset).items(0)))[0] for _ in range(2))
    fitting, _ = seconds(model.fit, dataset, "y")
    passes, peak = model.convergence_.n_passes, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    scanning, each = seconds(lambda: sum(1 for _ in dataset.to_batches()))[0], fitting / passes
    return (
        f"{type(model).__name__}: {passes:.0f} x {each:.1f} s, peak memory {peak:.2f} GB. Merely reading: "
        f"{scanning:.1f} s by to_batches() ({each / scanning:.2f}x), {reading:.1f} s our way ({each / reading:.2f}x)"
    )


def stream(gigabytes: float) -> Iterator[str]:
    n_files, context = (
        round(gigabytes * 1e9 / (8 * (N_COLUMNS + 1) * FILE_ROWS) + 0.49),
        multiprocessing.get_context("spawn"),
    )
    with tempfile.TemporaryDirectory() as folder:
        with context.Pool(1) as pool:
            pool.apply(write_files, (folder, n_files))
        n_rows = n_files * FILE_ROWS
        yield f"{n_rows:,} rows of {N_COLUMNS + 1} columns, {8e-9 * (N_COLUMNS + 1) * n_rows:.1f} GB"
        for model in (linfast.Ridge(), linfast.LogisticRegression()):
            with context.Pool(1) as pool:
                yield pool.apply(fit_files, (folder, model))


def race_dask_ml() -> Iterator[str]:
    import dask.array as da
    from dask_ml import linear_model
    from distributed import Client, LocalCluster, wait

    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(**options) as cluster, Client(cluster) as client, warnings.catch_warnings(action="ignore"):
        for n_classes, ours, theirs, loss in [
            (0, linfast.LinearRegression(), linear_model.LinearRegression, lambda m, d: squared_error(0, m, d)),
            (2, linfast.LogisticRegression(), linear_model.LogisticRegression, lambda m, d: log_loss(1, m, d)),
        ]:
            data = synthetic(1_000_000, 50, n_classes)
            pieces = [[da.from_delayed(client.scatter(p), p.shape, p.dtype) for p in np.split(a, 8)] for a in data]
            arrays = client.persist([da.concatenate(parts) for parts in pieces])
            wait(arrays)
            time_taken = min(seconds(ours.fit, *arrays)[0] for _ in range(3))
            yield f"{type(ours).__name__} on Dask, 1M x 50: {time_taken:.2f} s"
            for solver in ("newton", "admm"):  # its lbfgs does not run on SciPy 1.18
                for max_iter in (1, 2, 3, 4, 6, 10, 16, 25, 40, 70):
                    taken, model = seconds(theirs(solver=solver, max_iter=max_iter, tol=1e-12).fit, *arrays)
                    gap = loss(model, data) / loss(ours, data) - 1
                    if gap <= 1e-6 or taken > 12 * time_taken:
                        break
                ratio = taken / time_taken
                yield f"  dask-ml {solver}, max_iter={max_iter}: {taken:.2f} s, {ratio:.1f}x, gap {gap:.0e}"


if __name__ == "__main__":
    replace_section("streams", ["```text", *stream(8), "```"])
    replace_section("dask", ["```text", *race_dask_ml(), "```"])
