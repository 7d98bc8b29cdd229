"""How far each pass is from the hardware's limit, and how time and memory grow: python -m benchmarks.limits"""

import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import linfast
from benchmarks.report import duration, replace_section, table
from benchmarks.workloads import draw_targets, imdb, synthetic
from linfast._kernels import Curvature, Loss
from linfast._rows import ArrayRows


def best_time(function: Callable[[], Any], repeats: int = 7) -> float:
    time.sleep(0.3)  # lets the other thread pool fall asleep
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def reading_time(*arrays: np.ndarray) -> float:
    """BLAS's threaded dot product does nothing but read."""
    flat = [array.ravel(order="K").view(np.uint8)[: array.nbytes // 8 * 8].view(np.float64) for array in arrays]
    flat = [np.ones_like(values) for values in flat]  # indices read as floats would be slow subnormals
    return best_time(lambda: [values @ values for values in flat])


def passes() -> list[list[str]]:
    square, found = np.random.default_rng(0).normal(size=(2, 3000, 3000)), []
    peak = 2 * 3000**3 / best_time(lambda: square[0] @ square[1], 3)
    for shape in [(4_000_000, 10), (500_000, 100), (50_000, 1000)]:
        X, y = synthetic(*shape, 2)
        for order in "CF":
            rows = ArrayRows(np.asarray(X, order=order), y.astype(np.uint8), intercept=True)
            coef, reading = np.full((rows.width, 1), 0.01), reading_time(X)
            logistic, predict = partial(rows.sweep, coef, Loss.LOGISTIC, 1), partial(rows.predict, coef)
            gram = best_time(partial(rows.sweep, 0 * coef, Loss.SQUARED, 1, Curvature.GRAM), 3)
            cells = [f"{best_time(step) / reading:.1f}x" for step in (logistic, predict)]
            share = f"{gram / reading:.1f}x, {shape[0] * rows.width * (rows.width + 1) / gram / peak:.0%} of gemm"
            found.append([f"{shape[0]:,} x {shape[1]:,}, {order} order", duration(reading), *cells, share])
    X, y = imdb()
    rows, reading = ArrayRows(X, y.astype(np.uint8), intercept=True), reading_time(X.data, X.indices)
    coef = np.full((rows.width, 1), 0.01)
    steps = partial(rows.sweep, coef, Loss.LOGISTIC, 1), partial(rows.predict, coef)
    return [*found, ["IMDB, CSR", duration(reading), *(f"{best_time(step) / reading:.1f}x" for step in steps), ""]]


def growth() -> list[list[str]]:
    found = []
    for model, n_classes, shape in [
        (linfast.LinearRegression(), 0, (4_000_000, 10)),
        (linfast.Ridge(), 0, (500_000, 100)),
        (linfast.LogisticRegression(), 2, (500_000, 100)),
        (linfast.LogisticRegression(), 5, (200_000, 50)),
        (linfast.SGDClassifier(tol=None, max_iter=2), 2, (500_000, 50)),
        (linfast.RidgeCV(cv=5), 0, (200_000, 100)),
    ]:
        times, shares = [], []
        for n_rows in (shape[0], 10 * shape[0]):
            X = np.random.default_rng(0).standard_normal((n_rows, shape[1]))
            fit = partial(model.fit, X, draw_targets(X, n_classes, np.random.default_rng(1)))
            times.append(best_time(fit, 3))
            tracemalloc.start()
            fit()
            shares.append(tracemalloc.get_traced_memory()[1] / X.nbytes)
            tracemalloc.stop()
        name = f"{type(model).__name__}, {shape[0]:,} x {shape[1]}" + f", {n_classes} classes" * (n_classes > 2)
        found.append([name, *map(duration, times), f"{times[1] / times[0]:.1f}x", f"{shares[0]:.3f}, {shares[1]:.3f}"])
    return found


if __name__ == "__main__":
    replace_section("passes", table(["X", "Reading it", "Logistic pass", "Prediction", "Gram"], passes()))
    replace_section("growth", table(["Fit", "Time", "With 10x the rows", "Growth", "Extra memory over X"], growth()))
