"""A race: one job, the ways each library can do it, and what makes a result count."""

import ctypes
import multiprocessing
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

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


def _resident_bytes(field: str) -> float:
    status = Path("/proc/self/status")
    lines = status.read_text().splitlines() if status.exists() else []
    return next((1024 * int(line.split()[1]) for line in lines if line.startswith(field)), float("nan"))


def _attempt(race: Race, entry: Entry, data: Data, inspect: bool) -> Attempt:
    if not inspect:
        start = time.perf_counter()
        entry.run(*data)
        return Attempt(time.perf_counter() - start, float("nan"), float("nan"))
    if (peak_reset := Path("/proc/self/clear_refs")).exists():
        ctypes.CDLL(None).malloc_trim(0)  # or memory that was freed but kept would be reused unseen
        peak_reset.write_text("5")
    before, start = _resident_bytes("VmRSS"), time.perf_counter()
    result = entry.run(*data)
    seconds, extra_bytes = time.perf_counter() - start, _resident_bytes("VmHWM") - before
    return Attempt(seconds, race.loss(result, data), extra_bytes)


def _serve(connection: Any, race: Race, ladder: Ladder, data: Data) -> None:
    warnings.simplefilter("ignore")
    while True:
        rung, inspect = connection.recv()
        try:
            connection.send(_attempt(race, ladder[rung], data, inspect))
        except Exception as error:  # a peer that cannot take this input loses; it does not end the run
            connection.send(f"{type(error).__name__}: {error}"[:200])


class Runner:
    """A process of its own for one solver, since the libraries' idle thread pools slow one another."""

    def __init__(self, race: Race, ladder: Ladder, data: Data) -> None:
        context = multiprocessing.get_context("fork")
        self.connection, remote = context.Pipe()
        self.process = context.Process(target=_serve, args=(remote, race, ladder, data))
        self.process.start()
        remote.close()

    def __enter__(self) -> "Runner":
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.join()

    def attempt(self, rung: int, deadline: float | None = None, inspect: bool = True) -> Attempt | str:
        """The attempt, or why there is none."""
        self.connection.send((rung, inspect))
        try:
            return self.connection.recv() if self.connection.poll(deadline) else f"over {deadline:.1f} s"
        except EOFError:
            return "crashed"
