"""A race: one job, the ways each library can do it, and what makes a result count."""

import contextlib
import multiprocessing
import os
import signal
import socket
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple, Self

from benchmarks.stopwatch import serve

FORK = multiprocessing.get_context("fork")
ROOT = Path(__file__).parents[1]
OLDER_PYTHON = ROOT / ".venv/older/bin/python"
Data = tuple[Any, ...]


class Entry(NamedTuple):
    setting: str
    run: Callable[..., Any]  # takes the race's data


Ladder = Sequence[Entry]  # one solver, from its loosest setting to its tightest


@dataclass(frozen=True)
class Race:
    name: str
    data: Callable[[], Data]
    entries: dict[str, Callable[[Data], list[Ladder]]]  # by library; linfast first, then the likely fastest
    loss: Callable[[Any, Data], float]  # of a result, recomputed in float64
    best: Callable[..., Any] | None  # gives the result to measure gaps from; None takes linfast's own
    target: float = 2.0
    allowed_gap: float = 1e-6
    calls: int = 1  # in each run, for calls too short to time one by one


class Attempt(NamedTuple):
    seconds: float
    loss: float
    extra_bytes: float


class Runner:
    """A process of its own for one solver, since the libraries' idle thread pools slow one another."""

    def __init__(self, race: Race, ladder: Ladder, data: Data) -> None:
        self.connection, remote = multiprocessing.Pipe()
        self.race, self.data = race, data
        with remote:
            self._start(remote, [entry.run for entry in ladder], data)

    def _start(self, remote: Connection, runs: list, data: Data) -> None:
        self.process = FORK.Process(
            target=serve, args=(remote, runs, data, lambda result: self.race.loss(result, data))
        )
        self.process.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.join()

    def attempt(self, rung: int, deadline: float | None = None, inspect: bool = True) -> Attempt | str:
        """The attempt, or why there is none."""
        self.connection.send((rung, inspect))
        try:
            answer = self.connection.recv() if self.connection.poll(deadline) else f"over {deadline:.1f} s"
        except EOFError:
            return "crashed"
        return answer if isinstance(answer, str) else Attempt(*answer)


@cache
def _older_server() -> Connection:
    requests, remote = multiprocessing.Pipe()
    with remote:
        command = [OLDER_PYTHON, "-m", "benchmarks.older_peers", str(remote.fileno())]
        subprocess.Popen(command, pass_fds=[remote.fileno()], cwd=ROOT)
    return requests


class OlderRunner(Runner):
    """For one of older_peers.py, which sends back coefficients.

    Only children touch the data: once polars has started its threads here, every later fork would deadlock.
    """

    sent: Data | None = None

    def _start(self, remote: Connection, runs: list, data: Data) -> None:
        requests = _older_server()
        sender = FORK.Process(target=requests.send, args=[(runs, None if data is OlderRunner.sent else data)])
        sender.start()
        sender.join()
        with socket.socket(fileno=os.dup(requests.fileno())) as channel:
            socket.send_fds(channel, [b"."], [remote.fileno()])
        self.child, OlderRunner.sent = requests.recv(), data

    def __exit__(self, *_: object) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.kill(self.child, signal.SIGKILL)

    def attempt(self, rung: int, deadline: float | None = None, inspect: bool = True) -> Attempt | str:
        found = super().attempt(rung, deadline, inspect)
        if isinstance(found, str) or not inspect:
            return found
        with Runner(self.race, [Entry("", lambda *_: found.loss)], self.data) as judge:
            judged = judge.attempt(0)
        return judged if isinstance(judged, str) else found._replace(loss=judged.loss)
