"""How many threads a pass gets, and keeping the BLAS pools out of its way."""

import math
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import Any

import joblib
from threadpoolctl import ThreadpoolController

from linfast._kernels import machine

CYCLES_PER_THREAD = 100_000  # less work than this does not repay waking a thread
SMALLEST_THREADED_BLAS = 40  # the BLAS libraries keep narrower problems on one thread by themselves
LARGE_FACTORISATION = 1200  # from here on a factorisation outlasts the spinning of the pool that it wakes


@cache
def _usable_cpus() -> int:
    return joblib.cpu_count()  # knows of affinity masks and a container's quota


def available_threads(n_jobs: int | None = None) -> int:
    """OpenMP's limit, capped by the usable CPUs and by `n_jobs`, which counts back from -1 as in joblib."""
    threads = machine.openmp_threads()
    if "OMP_NUM_THREADS" not in os.environ:
        threads = min(threads, _usable_cpus())
    if n_jobs is None:
        return threads
    return min(threads, n_jobs) if n_jobs > 0 else max(1, threads + 1 + n_jobs)


def threads_for(cycles: float, n_jobs: int | None = None) -> int:
    worthwhile = int(cycles // CYCLES_PER_THREAD)
    return 1 if worthwhile < 2 else min(worthwhile, available_threads(n_jobs))


@cache
def _blas_pools() -> list:
    return ThreadpoolController().select(user_api="blas").lib_controllers


class _BlasHold:
    """Holds the BLAS pools at one thread while any fit runs, since their idle workers spin against ours.

    The limit belongs to the whole process, so concurrent fits share one hold and the last one out ends it.
    """

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders = 0
        self.usual_limits: list[int] = []

    def __enter__(self) -> None:
        with self.lock:
            if not self.holders:
                self.usual_limits = [pool.num_threads for pool in _blas_pools()]
                self.cap(1)
            self.holders += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.holders -= 1
            if not self.holders:
                self.cap(None)

    def cap(self, threads: int | None) -> None:
        """None restores every pool. SciPy's own otherwise stays at one thread, or it would spin against NumPy's."""
        for pool, usual in zip(_blas_pools(), self.usual_limits, strict=True):
            pool.set_num_threads(
                usual if threads is None else 1 if "scipy.libs" in pool.filepath else min(usual, threads)
            )

    @contextmanager
    def lifted(self, threads: int) -> Iterator[None]:
        with self.lock:
            if self.holders == 1:
                self.cap(threads)
        try:
            yield
        finally:
            with self.lock:
                if self.holders:
                    self.cap(1)

    def forget_other_threads(self) -> None:
        if self.holders:
            self.cap(None)
        self.lock, self.holders = threading.Lock(), 0


_hold = _BlasHold()


def quiet_blas(n_coefficients: float = math.inf) -> AbstractContextManager[None]:
    """Work on arrays with an entry for each row gives no count, and always holds the pools."""
    return _hold if n_coefficients >= SMALLEST_THREADED_BLAS else nullcontext()


def blas_for_factorising(size: int, n_jobs: int | None) -> AbstractContextManager[None]:
    return _hold.lifted(available_threads(n_jobs)) if size >= LARGE_FACTORISATION else nullcontext()


def interruptibly(function: Callable[..., Any], matrix: Any, *arguments: Any, **options: Any) -> Any:
    """Call a function that releases the GIL. For a large matrix it runs aside, so that Ctrl-C need not wait for it."""
    if matrix.size * min(matrix.shape) < 1e9:
        return function(matrix, *arguments, **options)
    future: Future = Future()

    def run() -> None:
        try:
            future.set_result(function(matrix, *arguments, **options))
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future.result()


if hasattr(os, "register_at_fork"):
    # A child inherits libgomp's record of its workers but not the workers, and would wait for them for ever.
    os.register_at_fork(before=machine.release_threads, after_in_child=_hold.forget_other_threads)
