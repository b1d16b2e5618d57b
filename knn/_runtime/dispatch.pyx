"""Pick the instruction set, and import the kernels that were built for it."""

import functools
import os
from importlib import import_module


cdef extern from "platform.h":
    bint knn_has_avx2()
    bint knn_has_avx512()


SUPPORTED = ("baseline",) + ("avx2",) * bool(knn_has_avx2()) + ("avx512",) * bool(knn_has_avx512())
INSTRUCTION_SET = os.environ.get("KNN_SIMD") or SUPPORTED[len(SUPPORTED) - 1]
if INSTRUCTION_SET not in SUPPORTED:
    raise ImportError(
        f"KNN_SIMD is {INSTRUCTION_SET!r}, but this processor runs only: {', '.join(SUPPORTED)}.")

cdef object imported = functools.cache(import_module)


def build_of(str name, int bits=64):
    """A kernel module, as compiled for the instruction set in use."""
    return imported(f"knn._builds.{name}_{INSTRUCTION_SET}_{bits}")
