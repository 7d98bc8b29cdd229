"""Refusing work that cannot fit in memory before it starts."""

import os
import resource
from pathlib import Path

ALWAYS_AFFORDABLE = 50e6  # smaller jobs skip the look-up
CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def memory_limit() -> float:
    """Bytes that this process may use: the least of the machine's, the container's and its own limit."""
    page = os.sysconf("SC_PAGE_SIZE")
    limits = [page * os.sysconf("SC_PHYS_PAGES")]
    for path in map(Path, CONTAINER_LIMITS):
        if path.exists() and (text := path.read_text().strip()).isdigit():
            limits.append(int(text))
    address_space = resource.getrlimit(resource.RLIMIT_AS)[0]
    if address_space != resource.RLIM_INFINITY:
        usage = Path("/proc/self/statm")
        limits.append(address_space - (page * int(usage.read_text().split()[0]) if usage.exists() else 0))
    return min(limits)


def fits_in_memory(n_bytes: float) -> bool:
    return n_bytes < ALWAYS_AFFORDABLE or n_bytes <= memory_limit()


def require_memory(n_bytes: float, job: str) -> None:
    if not fits_in_memory(n_bytes):
        raise MemoryError(
            f"{job} needs about {n_bytes / 1e9:,.1f} GB of memory, but only {memory_limit() / 1e9:,.1f} GB can be used."
        )
