#!/usr/bin/env bash
# Build the wheel from the sdist, install it in a clean venv outside the checkout, and build the
# example projects against it. Further arguments are interpreters to run the tests with, on that wheel.
set -euo pipefail
python=$(realpath --no-symlinks "$1")
checkout=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

"$python" -m build --outdir dist "$checkout" >build.log 2>&1 || { cat build.log; exit 1; }
wheel=$(echo dist/knn-*-abi3-*.whl)
cp -r "$checkout"/{examples,tests,docs,README.md} .
"$python" -m venv venv
venv/bin/pip install --quiet --upgrade "$wheel" setuptools Cython
venv/bin/pip install --quiet --no-build-isolation examples/c/ examples/cython/
venv/bin/python tests/downstream.py

for other in "${@:2}"; do
    "$other" -m venv --clear venv
    venv/bin/pip install --quiet "$wheel[test]"
    venv/bin/python --version
    venv/bin/pytest -q tests
done
