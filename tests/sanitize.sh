#!/usr/bin/env bash
# Run the given tests on kernels built with AddressSanitizer and UndefinedBehaviorSanitizer, under
# each instruction set. Needs GCC. The first argument is the interpreter.
set -euo pipefail
python=$(realpath --no-symlinks "$1")
KNN_SANITIZE=address,undefined CC=gcc "$python" setup.py --quiet build --build-base build/sanitize \
    --build-lib build/sanitize/lib >/dev/null
cp -r tests build/sanitize/lib/
cd build/sanitize/lib

# Python itself leaks at exit, and the tests ask for impossible sizes on purpose.
export ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1
export LD_PRELOAD="$(gcc -print-file-name=libasan.so) $(gcc -print-file-name=libstdc++.so.6)"
export PYTHONPATH=$PWD PYTHONMALLOC=malloc
sets=$("$python" -c 'from knn._runtime import dispatch
assert "sanitize" in dispatch.__file__
print(*dispatch.SUPPORTED)')
for name in $sets; do
    echo "KNN_SIMD=$name, sanitized"
    KNN_SIMD=$name "$python" -m pytest -q --capture=sys -c /dev/null -p no:cacheprovider "${@:2}" &
    runs+=($!)
done
for run in "${runs[@]}"; do wait "$run"; done
