#!/usr/bin/env bash
# Build the wheel from the sdist, and use it in a clean venv outside the checkout.
set -euo pipefail
python=$(realpath --no-symlinks "$1")
checkout=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

"$python" -m build --outdir dist "$checkout" >build.log 2>&1 || { cat build.log; exit 1; }
"$python" -m venv venv
venv/bin/pip install --quiet dist/knn-*-abi3-*.whl
venv/bin/python -c '
import knn
assert "site-packages" in knn.__file__
assert knn.KNeighborsClassifier(1).fit([[0], [5]], ["a", "b"]).predict([[4]]) == ["b"]
knn.show_config()'
