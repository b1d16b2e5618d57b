"""Results beyond memory, small stacks and leaks."""

import sys

import numpy as np
import pytest
from subprocesses import output_of

from knn import KNeighborsClassifier, NearestNeighbors


def test_ordered_rows_and_a_large_k_fit_a_small_stack():
    script = """
import threading, numpy as np, knn
line = np.arange(200_000.0)
def check():
    for column in (line, line[::-1], np.minimum(line, line[::-1]), line * 0):
        expected = np.argsort(np.abs(column - 7), kind="stable")
        for kind in (knn.KDTree, knn.BruteForce):
            index = kind(column[:, None], n_jobs=1)
            for k in (10_000, len(line)):
                print(np.array_equal(index.query([7], k, 1)[1], expected[:k]))
threading.stack_size(256 * 1024)
threading.Thread(target=check).start()"""
    assert output_of(script).split() == ["True"] * 16


def test_estimators_refuse_a_result_beyond_memory():
    rows = np.arange(1e6)[:, None]
    search = NearestNeighbors("all").fit(rows)
    model = KNeighborsClassifier().fit(rows, np.arange(len(rows)))
    for call in (search.kneighbors, search.kneighbors_graph, search.explain, model.predict_proba):
        with pytest.raises(MemoryError, match="GiB"):
            call(rows)
    with pytest.raises(MemoryError, match="GiB"):
        search.radius_neighbors_graph(rows, 1e7)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_stays_flat_over_builds_queries_and_errors():
    script = """
import contextlib, numpy as np, knn
X = np.random.default_rng(0).random((40, 3))
bad = np.vstack([X, [0, np.nan, 0]])
def pages_after(cycles):
    for kind in (knn.KDTree, knn.BruteForce) * (cycles // 2):
        index = kind(X)
        index.query(X[:3], 2)
        for call in (kind, index.query):
            with contextlib.suppress(ValueError):
                call(bad)
    with open("/proc/self/statm") as sizes:
        return int(sizes.read().split()[1])
before = pages_after(500)
print(pages_after(10_000) - before)"""
    assert int(output_of(script)) < 100
