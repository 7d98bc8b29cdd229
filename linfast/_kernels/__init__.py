"""The compiled kernels. One build of them is chosen at import: the fastest, or the one in LINFAST_CPU."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

from linfast._kernels import machine

# Always the baseline's, so that a pickle never names a build that another CPU cannot run.
from linfast._kernels.baseline import Answer, Curvature, Link, Loss

BUILD = os.environ.get("LINFAST_CPU") or machine.supported_builds()[-1]
if BUILD not in machine.supported_builds():
    raise ImportError(
        f"LINFAST_CPU={BUILD!r} is not a build that this CPU can run; choose from {machine.supported_builds()}."
    )
# Of arithmetic, beside reading memory. Skylake's wider vectors gain too little to change which method is best.
VECTOR_COST = {"avx512vnni": 1.0, "avx512": 2.4, "avx2": 2.4, "baseline": 5.0}[BUILD]

if TYPE_CHECKING:
    from linfast._kernels import baseline as kernels
else:
    kernels = import_module(f"linfast._kernels.{BUILD}")

__all__ = ["BUILD", "VECTOR_COST", "Answer", "Curvature", "Link", "Loss", "kernels", "machine"]
