"""The threads and instruction set that every contestant's process is given."""

import os
import sys
from pathlib import Path

# OpenBLAS needs telling: the release inside faiss takes a newer CPU for a very old one.
_BLAS_CORE = {"avx512": "SkylakeX", "avx2": "Haswell"}
_HELD_TO_AVX2 = {
    "FAISS_SIMD_LEVEL": "AVX2",
    "FAISS_OPT_LEVEL": "AVX2",  # Releases without dynamic dispatch.
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "",  # Or the host's are added to those.
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
}


def cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def held_to_avx2() -> bool:
    return os.environ.get("KNN_SIMD") == "avx2"


def instruction_set() -> str:
    """The best that the peers may use."""
    cpuinfo = Path("/proc/cpuinfo")
    flags = cpuinfo.read_text().split() if cpuinfo.exists() else []
    if "avx512bw" in flags and not held_to_avx2():
        return "avx512"
    return "avx2" if "avx2" in flags else "native"


def variables(threads: int) -> dict[str, str]:
    result = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")}
    for library in ("OMP", "OPENBLAS", "MKL", "NUMBA", "RAYON"):
        result[f"{library}_NUM_THREADS"] = str(threads)
    if core := _BLAS_CORE.get(instruction_set()):
        result["OPENBLAS_CORETYPE"] = core
    return result | _HELD_TO_AVX2 if held_to_avx2() else result


def verify(threads: int) -> None:
    """Raise unless the libraries loaded in this process obeyed `variables`."""
    from threadpoolctl import threadpool_info

    core = os.environ.get("OPENBLAS_CORETYPE")
    for pool in threadpool_info():
        wrong_core = core and pool["internal_api"] == "openblas" and pool["architecture"] != core
        if wrong_core or pool["num_threads"] != threads:
            raise RuntimeError(f"Wanted {threads} threads and the {core} kernels, but got {pool}.")
    faiss = sys.modules.get("faiss")
    if faiss and held_to_avx2() and (level := faiss.SIMDConfig.get_level_name()) != "AVX2":
        raise RuntimeError(f"faiss runs at {level}, not AVX2.")
