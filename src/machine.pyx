"""What this CPU and its OpenMP runtime offer."""

cdef extern from *:
    """
    #ifdef __x86_64__
    #define cpu_supports(feature) __builtin_cpu_supports(feature)
    #else
    #define cpu_supports(feature) 0
    #endif
    #ifdef _OPENMP
    #include <omp.h>
    #define WITH_OPENMP 1
    #else
    #define WITH_OPENMP 0
    #define omp_get_max_threads() 1
    #define omp_pause_resource_all(kind) 0
    #endif
    """
    bint HAS_AVX2 'cpu_supports("avx2")'
    bint HAS_FMA 'cpu_supports("fma")'
    bint HAS_AVX512F 'cpu_supports("avx512f")'
    bint HAS_AVX512DQ 'cpu_supports("avx512dq")'
    bint HAS_AVX512VL 'cpu_supports("avx512vl")'
    bint HAS_AVX512BW 'cpu_supports("avx512bw")'
    bint HAS_AVX512VNNI 'cpu_supports("avx512vnni")'
    bint WITH_OPENMP
    int omp_get_max_threads()
    int omp_pause_resource_all(int kind)

cdef enum:
    OMP_PAUSE_SOFT = 1

HAS_OPENMP = WITH_OPENMP


def supported_builds():
    """The kernel builds that this CPU can run, slowest first."""
    builds = ["baseline"]
    if HAS_AVX2 and HAS_FMA:
        builds.append("avx2")
        if HAS_AVX512F and HAS_AVX512DQ and HAS_AVX512VL and HAS_AVX512BW:
            builds.append("avx512")
            if HAS_AVX512VNNI:
                builds.append("avx512vnni")
    return builds


def openmp_threads():
    return omp_get_max_threads()


def release_threads():
    """End this thread's OpenMP workers; the next parallel region starts new ones."""
    omp_pause_resource_all(OMP_PAUSE_SOFT)
