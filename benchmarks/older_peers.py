"""Peers that cannot be installed beside linfast. `python -m benchmarks.older_peers FD` serves them in their own Python.

Snap ML has no build past Python 3.12, scikit-learn-intelex 2026.2 fails on scikit-learn 1.10, and glum's L-BFGS on
SciPy 1.18.
"""

import contextlib
import os
import signal
import socket
import sys
from collections.abc import Callable
from multiprocessing.connection import Connection
from pkgutil import resolve_name
from types import SimpleNamespace
from typing import Any

from benchmarks.stopwatch import serve

MODULES = {"sklearnex": "sklearnex.linear_model", "snapml": "snapml", "glum": "glum"}


def estimator(library: str, name: str, /, *arguments: Any, **settings: Any) -> Any:
    return getattr(sys.modules[MODULES[library]], name)(*arguments, **settings)


def on_array(run: Callable[..., Any], X: Any, y: Any) -> Any:
    return run(X.to_numpy(), y)


def _coefficients(model: Any) -> SimpleNamespace:
    return SimpleNamespace(coef_=model.coef_, intercept_=model.intercept_)


def main(requests: Connection) -> None:
    """Fork for each solver, so that neither the imports nor the data have to be loaded again."""
    for module in MODULES.values():
        resolve_name(module)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    data, channel = (), socket.socket(fileno=os.dup(requests.fileno()))
    while True:
        runs, new_data = requests.recv()
        data = new_data or data
        with Connection(socket.recv_fds(channel, 1, 1)[1][0]) as connection:
            if not (child := os.fork()):
                serve(connection, runs, data, _coefficients)
        requests.send(child)


if __name__ == "__main__":
    with contextlib.suppress(EOFError):  # the races are over
        main(Connection(int(sys.argv[1])))
