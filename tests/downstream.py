"""Run by install.sh, where the wheel and both example projects are installed."""

from pathlib import Path

import align
import numpy as np
import outliers

import knn

package = Path(knn.__file__).parent
assert "site-packages" in package.parts
for name in ("include/knn.h", "capi.pxd", "py.typed", "_runtime/native_index.pyi"):
    assert (package / name).exists(), name

target = np.random.default_rng(0).random((300, 2))
turn = np.array([[np.cos(0.05), -np.sin(0.05)], [np.sin(0.05), np.cos(0.05)]])
source = (target - [0.02, -0.01]) @ turn
tree = knn.KDTree(target)
np.testing.assert_allclose(align.align(source, target)[0], [0.05, 0.02, -0.01], atol=1e-9)
_, moved, gaps = align.align(source, target, 1)
assert gaps == tree.query(np.frombuffer(moved).reshape(-1, 2))[0].tobytes()

np.testing.assert_array_equal(outliers.scores(tree, source), sum(tree.query(source, 5)[0].T) / 5)
print("Both example projects give the same bits as Python.")
