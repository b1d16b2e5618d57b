#!/usr/bin/env bash
# Run the given tests on the pool and the baseline kernels, built with ThreadSanitizer. Needs GCC.
# The first argument is the interpreter.
set -euo pipefail
python=$(realpath --no-symlinks "$1")
KNN_SANITIZE=thread CC=gcc "$python" setup.py --quiet build --build-base build/sanitize-threads \
    --build-lib build/sanitize-threads/lib >/dev/null
cp -r tests build/sanitize-threads/lib/
cd build/sanitize-threads/lib

# OpenBLAS orders its own threads in ways that the sanitizer cannot see.
export TSAN_OPTIONS=halt_on_error=1 OPENBLAS_NUM_THREADS=1 KNN_SIMD=baseline
export LD_PRELOAD="$(gcc -print-file-name=libtsan.so)" PYTHONPATH=$PWD:$PWD/tests
"$python" -c 'from knn._runtime import dispatch
assert "sanitize" in dispatch.__file__'
echo "ThreadSanitizer"
# conftest.py imports polars, which crashes under it.
"$python" -m pytest -q --capture=sys -c /dev/null -p no:cacheprovider --noconftest "${@:2}"
