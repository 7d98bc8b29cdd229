"""Run every race. Each library is timed at the fastest of its settings that reaches the required accuracy."""

import functools
import math
import time
from dataclasses import dataclass
from importlib.util import find_spec

import numpy as np
import pytest

from benchmarks import older_peers
from benchmarks.race import OLDER_PYTHON, Attempt, Data, Entry, Ladder, OlderRunner, Race, Runner
from benchmarks.races import HEADLINE
from benchmarks.sweep import SWEEP

RACES = {race.name: race for race in HEADLINE + SWEEP}
LONGEST_FIT = 20.0  # seconds
TIMING_SECONDS = 0.4
SETTLING_SECONDS = 0.2  # in a new process, idle BLAS workers spin for about half of this


@dataclass
class Standing:
    data: Data
    best_loss: float
    fastest_peer: float = math.inf

    def gap(self, attempt: Attempt) -> float:
        return (attempt.loss - self.best_loss) / (abs(self.best_loss) or 1)


class Clock:
    """Advances by what the runner measured, so that messages between the processes are not timed."""

    now = 0.0

    @classmethod
    def read(cls) -> float:
        return cls.now


@functools.lru_cache(maxsize=1)
def standing_in(name: str) -> Standing:
    race = RACES[name]
    data = race.data()
    best = [Entry("", race.best)] if race.best else race.entries["linfast"](data)[0]
    with Runner(race, best, data) as runner:
        attempt = runner.attempt(0)
    assert isinstance(attempt, Attempt), attempt
    return Standing(data, attempt.loss)


def _size_of(X: object) -> int | None:
    return X.nbytes if isinstance(X, np.ndarray) else None


def climb(
    start: type[Runner], race: Race, ladder: Ladder, standing: Standing, patience: float
) -> tuple[int, Attempt] | str:
    """The loosest rung that counts or, failing that, the last one that finished."""
    reached: tuple[int, Attempt] | str = ""
    with start(race, ladder, standing.data) as runner:
        for rung in range(len(ladder)):
            attempt = runner.attempt(rung, min(LONGEST_FIT, 0.4 + 1.5 * patience))
            if isinstance(attempt, str):
                return reached or attempt
            reached = rung, attempt
            if standing.gap(attempt) <= race.allowed_gap:
                again = runner.attempt(rung, inspect=False) if attempt.seconds < 1 else attempt
                return rung, attempt._replace(seconds=min(attempt.seconds, again.seconds))
            if attempt.seconds > 1.3 * patience + (0.002 if rung else 0.1):
                break
    return reached


def each_entry(races: list[Race]) -> pytest.MarkDecorator:
    return pytest.mark.parametrize(("name", "library"), [(race.name, lib) for race in races for lib in race.entries])


@pytest.mark.benchmark(timer=Clock.read)
@each_entry(HEADLINE)
def test_headline(benchmark, name, library):
    run_race(benchmark, name, library)


@pytest.mark.benchmark(timer=Clock.read)
@each_entry(SWEEP)
def test_sweep(benchmark, name, library):
    run_race(benchmark, name, library)


def run_race(benchmark, name, library):
    race, benchmark.group = RACES[name], name
    start = OlderRunner if library in older_peers.MODULES else Runner
    if not (OLDER_PYTHON.exists() if start is OlderRunner else find_spec(library)):
        pytest.skip(f"{library} is not installed")
    try:
        standing, finishers, failure = standing_in(name), [], ""
    except FileNotFoundError as error:
        pytest.skip(str(error))
    for ladder in race.entries[library](standing.data):
        reached = climb(start, race, ladder, standing, standing.fastest_peer)
        if isinstance(reached, str):
            failure = reached
            continue
        rung, attempt = reached
        counts = standing.gap(attempt) <= race.allowed_gap
        finishers.append((not counts, attempt.seconds if counts else attempt.loss, ladder[rung], attempt))
        if counts and library != "linfast":
            standing.fastest_peer = min(standing.fastest_peer, attempt.seconds)
    if not finishers:
        assert library != "linfast", failure
        pytest.skip(f"{library}: {failure}")
    misses, _, entry, attempt = min(finishers, key=lambda finisher: finisher[:2])

    with start(race, [entry], standing.data) as runner:
        is_contender = not misses and attempt.seconds < 2 * standing.fastest_peer

        def timed() -> None:
            Clock.now += runner.attempt(0, inspect=False).seconds if is_contender else attempt.seconds

        # A first fit in a new process is the warm-up, and shows the memory that the allocator has not kept.
        is_warmed = is_contender and attempt.seconds < 2
        extra_bytes = runner.attempt(0).extra_bytes if is_warmed else attempt.extra_bytes
        warm_at = time.perf_counter() + SETTLING_SECONDS * is_warmed - attempt.seconds
        while time.perf_counter() < warm_at:
            runner.attempt(0, inspect=False)
        rounds = max(1 if attempt.seconds > 2 else 4, min(500, int(TIMING_SECONDS / attempt.seconds)))
        benchmark.pedantic(timed, rounds=rounds if is_contender else 1)
    benchmark.extra_info.update(
        library=library,
        setting=entry.setting,
        counts=not misses,
        gap=standing.gap(attempt),
        extra_bytes=extra_bytes,
        target=race.target,
        calls=race.calls,
        data_bytes=_size_of(standing.data[0]),
    )
    assert library != "linfast" or not misses, f"linfast's gap is {standing.gap(attempt):.1e}"
