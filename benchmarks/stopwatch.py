"""Timing one call. The older peers' Python imports this too, so it must not import linfast."""

import ctypes
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any


def _resident_bytes(field: str) -> float:
    status = Path("/proc/self/status")
    lines = status.read_text().splitlines() if status.exists() else []
    return next((1024 * int(line.split()[1]) for line in lines if line.startswith(field)), float("nan"))


def _timed(run: Callable[..., Any], data: tuple, inspect: Callable[[Any], Any] | None) -> tuple[float, Any, float]:
    if inspect is None:
        start = time.perf_counter()
        run(*data)
        return time.perf_counter() - start, float("nan"), float("nan")
    if (peak_reset := Path("/proc/self/clear_refs")).exists():
        ctypes.CDLL(None).malloc_trim(0)  # or memory that was freed but kept would be reused unseen
        peak_reset.write_text("5")
    before, start = _resident_bytes("VmRSS"), time.perf_counter()
    result = run(*data)
    seconds, extra_bytes = time.perf_counter() - start, _resident_bytes("VmHWM") - before
    return seconds, inspect(result), extra_bytes


def serve(connection: Any, runs: list[Callable[..., Any]], data: tuple, inspect: Callable[[Any], Any]) -> None:
    """Answer each request with the seconds, what `inspect` makes of the result and the extra bytes, or an error."""
    warnings.simplefilter("ignore")
    while True:
        rung, inspects = connection.recv()
        try:
            connection.send(_timed(runs[rung], data, inspect if inspects else None))
        except Exception as error:  # a peer that cannot take this input loses; it does not end the run
            connection.send(f"{type(error).__name__}: {error}"[:200])


def fit_new(estimator: Callable[..., Any], settings: dict[str, Any], *data: Any) -> Any:
    return estimator(**settings).fit(*data)
