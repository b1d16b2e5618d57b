"""Compile the kernels once for each instruction set and precision. pyproject.toml has the rest."""

import os
import sysconfig
from glob import glob

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

AVX2 = ["-mavx2", "-mfma", "-mbmi", "-mbmi2", "-mpopcnt"]
AVX512 = [*AVX2, "-mavx512f", "-mavx512vl", "-mavx512bw", "-mavx512dq", "-mavx512vnni"]
SANITIZE = os.environ.get("KNN_SANITIZE")  # as GCC names them: "address,undefined" or "thread"
INSTRUCTION_SETS = {"baseline": []}
if "x86_64" in sysconfig.get_platform() and SANITIZE != "thread":  # All share their work alike.
    INSTRUCTION_SETS |= {"avx2": AVX2, "avx512": AVX512}

# Each with the bits of the precisions that it is built for.
KERNELS = {
    "knn._distances": (32, 64),
    "knn._kdtree": (32, 64),
    "knn._data.scaling_loops": (64,),
    "knn._learning.nca_loss": (32,),
    "knn._metrics.row_map_loops": (64,),
    "knn._search.axes_loops": (32, 64),
    "knn._search.sieve_loops": (32, 64),
    "knn._voting.kriging_loops": (32,),
}
PLAIN_MODULES = [
    "knn._capi",
    "knn._learning.curve_loops",
    "knn._learning.sorted_counts",
    "knn._metrics.column_loops",
    "knn._runtime.dispatch",
    "knn._runtime.matrices",
    "knn._runtime.native_index",
    "knn._runtime.pool",
    "knn._voting.row_hashes",
    "knn._voting.tally",
]
# Without -ffp-contract=off the compiler would fuse multiplies and adds as it liked, and the bits
# would depend on the build.
FLAGS = ["-O3", "-g0", "-ffp-contract=off", "-fno-math-errno", "-fno-strict-aliasing"]
# A tile's sums stay in registers only if its loops unroll fully. This is GCC's; Clang ignores it.
FLAGS += ["--param=max-completely-peeled-insns=2000", "-Wno-unused-command-line-argument"]
# Once a module has grown by 40%, GCC inlines nothing more, not even a subtraction in a tile's loop.
FLAGS += ["--param=inline-unit-growth=400"]
SANITIZERS = [f"-fsanitize={SANITIZE}"] if SANITIZE else []
if SANITIZERS:
    FLAGS += [*SANITIZERS, "-O1", "-g1", "-fno-wrapv", "-fno-sanitize-recover=all"]
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "cdivision": True,
    "infer_types": True,  # Loop counters need no declarations.
    "autotestdict": False,
    "auto_pickle": False,
    "binding": False,  # Plain built-in functions are quicker to call.
}


def extension(name: str, source: str, flags: list[str]) -> Extension:
    return Extension(
        name,
        [source],
        include_dirs=["knn/_kernels", "knn/include"],
        depends=["setup.py", *glob("knn/**/*.h", recursive=True)],
        define_macros=[("Py_LIMITED_API", "0x030B0000")],
        extra_compile_args=FLAGS + flags,
        extra_link_args=SANITIZERS,
        py_limited_api=True,
    )


def builds_of(module: str, source: str) -> list[Extension]:
    builds, kernel = [], module.rpartition(".")[2]
    for instruction_set, flags in INSTRUCTION_SETS.items():
        for bits in KERNELS[module]:
            name = f"{kernel}_{instruction_set}_{bits}"
            macros = [f"-DKNN_BITS={bits}", f"-DPyInit_{kernel}=PyInit_{name}"]
            builds.append(
                extension(f"knn._builds.{name}", write_unit(name, source), flags + macros)
            )
            builds[-1].depends.append(source)
    return builds


def write_unit(name: str, source: str) -> str:
    """Give each build a source file of its own, or they would share one object file."""
    path = f"build/units/{name}.c"
    if not os.path.exists(path):
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "w") as file:
            file.write(f'#include "../../{source}"\n')
    return path


class BuildExtensions(build_ext):
    def finalize_options(self) -> None:
        super().finalize_options()
        self.parallel = self.parallel or os.cpu_count()


def extensions() -> list[Extension]:
    modules = [
        extension(name, name.replace(".", "/") + ".pyx", []) for name in [*PLAIN_MODULES, *KERNELS]
    ]
    result = []
    for module in cythonize(modules, build_dir="build/cython", compiler_directives=DIRECTIVES):
        result += builds_of(module.name, module.sources[0]) if module.name in KERNELS else [module]
    return result


setup(
    ext_modules=extensions(),
    cmdclass={"build_ext": BuildExtensions},
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
