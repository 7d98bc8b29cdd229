"""How long Ctrl-C takes to end each kind of long fit."""

import os
import signal
import threading
import time

import numpy as np
import scipy.sparse as sp

import linfast

rng = np.random.default_rng(0)
tall, square = rng.standard_normal((60_000, 3000), "f4"), rng.standard_normal((5000, 4900), "f4")
doubles = tall[:30_000].astype(float)
sparse = sp.random_array((40_000, 10_000), density=0.002, rng=rng, format="csr")
FITS = {
    "Gram": lambda: linfast.Ridge().fit(tall, tall[:, 0]),
    "Cholesky": lambda: linfast.Ridge(solver="direct").fit(sparse, tall[:40_000, 0]),
    "pivoted Cholesky": lambda: linfast.Ridge(0, solver="direct").fit(
        sparse[:, np.arange(6000) % 5999], tall[:40_000, 0]
    ),
    "eigenvalues": lambda: linfast.RidgeCV().fit(square, square[:, 0]),
    "softmax": lambda: linfast.LogisticRegression().fit(tall, np.arange(60_000) % 50),
    "coarse copy": lambda: linfast.LogisticRegression(C=1e4).fit(doubles, doubles[:, :99].sum(axis=1) > 0),
    "descent": lambda: linfast.SGDRegressor(tol=None).fit(tall, tall[:, 0]),
}

if __name__ == "__main__":
    for name, fit in FITS.items():
        delays = []
        for wait in (0.3, 1.5, 3.0):
            timer, start = threading.Timer(wait, os.kill, (os.getpid(), signal.SIGINT)), time.perf_counter()
            timer.start()
            try:
                fit()
                timer.cancel()
            except KeyboardInterrupt:
                delays.append(time.perf_counter() - start - wait)
            while threading.active_count() > 1:  # an abandoned decomposition runs to its end
                time.sleep(0.1)
        print(f"{name}: at most {max(delays):.2f} s", flush=True)
