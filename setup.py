"""Build the kernels in src/ once for each instruction set, with OpenMP where the compiler has it."""

import os
import platform
import tempfile
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError

# The kernels spell out their vectors, so no flag has to let the compiler reorder sums. Reordering would
# destroy the compensated arithmetic in precise.pxi.
FLAGS = ["-O3", "-g0", "-fno-math-errno", "-fno-trapping-math", "-ffp-contract=fast", "-Wno-unused"]
# Arrays of vectors stay in registers only if every loop over them is unrolled early, and not made a memset.
GCC_FLAGS = ["--param=max-completely-peeled-insns=4000", "-fno-tree-loop-distribute-patterns"]
PROBE = "int main(void) { return 0; }"
OPENMP_PROBE = "#include <omp.h>\nint main(void) { return omp_pause_resource_all(omp_pause_soft); }"
AVX2 = ["-mavx2", "-mfma"]
AVX512 = [*AVX2, "-mavx512f", "-mavx512dq", "-mavx512vl", "-mavx512bw"]
BUILDS = {"baseline": (16, [])}
if platform.machine().lower() in ("x86_64", "amd64"):
    BUILDS |= {"avx2": (32, AVX2), "avx512": (64, AVX512), "avx512vnni": (64, [*AVX512, "-mavx512vnni"])}

DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "cdivision": True,
    "initializedcheck": False,
    "auto_pickle": False,
}


class BuildKernels(build_ext):
    def build_extensions(self) -> None:
        tuning = GCC_FLAGS if self.accepts(PROBE, ["-Werror", *GCC_FLAGS]) else []
        threaded = os.environ.get("LINFAST_OPENMP") != "0" and self.accepts(OPENMP_PROBE, ["-fopenmp"])
        openmp = ["-fopenmp"] if threaded else []
        for extension in self.extensions:
            extension.extra_compile_args += tuning + openmp
            extension.extra_link_args += openmp
        self.parallel = os.cpu_count()
        super().build_extensions()

    def accepts(self, program: str, flags: list[str]) -> bool:
        with tempfile.TemporaryDirectory() as folder:
            probe = Path(folder, "probe.c")
            probe.write_text(program + "\n")
            try:
                objects = self.compiler.compile([str(probe)], folder, extra_postargs=flags)
                self.compiler.link_shared_object(objects, "probe.so", folder, extra_postargs=flags)
            except (CompileError, LinkError):
                return False
        return True


def kernel_build(name: str, vector_bytes: int, flags: list[str]) -> Extension:
    return Extension(
        f"linfast._kernels.{name}",
        [f"src/{name}.pyx"],
        include_dirs=[numpy.get_include()],
        define_macros=[
            ("VECTOR_BYTES", str(vector_bytes)),
            ("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION"),
            ("NPY_TARGET_VERSION", "NPY_2_0_API_VERSION"),
            # Register blocks rely on their sizes being known where they are used.
            ("CYTHON_INLINE", "inline __attribute__((always_inline))"),
        ],
        extra_compile_args=FLAGS + flags,
    )


extensions = [kernel_build(name, *build) for name, build in BUILDS.items()]
extensions += [kernel_build(name, *BUILDS["baseline"]) for name in ("machine", "cholesky")]
setup(
    ext_modules=cythonize(extensions, build_dir="build", compiler_directives=DIRECTIVES),
    cmdclass={"build_ext": BuildKernels},
)
