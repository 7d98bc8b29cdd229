"""What this installation runs on."""

import platform
from importlib.metadata import version

from linfast._kernels import BUILD, machine
from linfast._threads import available_threads


def show_config() -> None:
    """Print the kernel build in use, the thread count and the versions that matter in a bug report."""
    facts = {
        "linfast": version("linfast"),
        "kernels": f"{BUILD} (this CPU runs {', '.join(machine.supported_builds())})",
        "threads": f"{available_threads()} ({'OpenMP' if machine.HAS_OPENMP else 'built without OpenMP'})",
        "platform": f"Python {platform.python_version()}, {platform.system()} {platform.machine()}",
        **{package: version(package) for package in ("numpy", "scipy", "scikit-learn")},
    }
    for name, fact in facts.items():
        print(f"{name:>12}: {fact}")
