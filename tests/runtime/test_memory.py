"""Results beyond memory, small stacks, leaks, and who owns an index's rows."""

import pickle
import sys
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from probes import adopts_rows, set_fit_memory
from subprocesses import output_of

import knn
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


def test_many_classes_cost_an_automatic_model_no_vote_for_each_query_and_class():
    rows = np.random.default_rng(0).random((30_000, 2))
    model = knn.AutoClassifier().fit(rows[:1000], np.arange(1000) // 2)
    tracemalloc.start()
    try:
        model.predict(rows)
        assert tracemalloc.get_traced_memory()[1] < 8 * len(rows) * 500 / 2
    finally:
        tracemalloc.stop()


def test_an_automatic_model_refuses_more_classes_than_memory_holds(monkeypatch):
    set_fit_memory(monkeypatch, 10**7)
    with pytest.raises(MemoryError, match=r"900 classes.*AutoRegressor"):
        knn.AutoClassifier().fit(np.arange(900)[:, None], np.arange(900))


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


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "mahalanobis", "haversine", "gower"])
@pytest.mark.parametrize("make", [knn.BruteForce, knn.build_index])
def test_an_index_adopts_mapped_rows_and_never_the_callers(make, metric):
    X = np.random.default_rng(0).random((1000, 2 if metric == "haversine" else 20))
    X[0], X[1] = (
        np.eye(X.shape[1])[0],
        1 - np.eye(X.shape[1])[0],
    )  # Gower's map then changes nothing.
    Q, expected = X[:30] + 0.01, knn.pairwise_distances(X[:30] + 0.01, X, metric)
    index = make(X, metric)
    X[:] = 0
    assert adopts_rows(index) == (metric != "euclidean" and isinstance(index, knn.BruteForce))
    assert index.nbytes >= index.data.nbytes
    assert_array_equal(index.query(Q, 3)[0], np.sort(expected)[:, :3])


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_an_index_never_adopts_a_pickles_buffer(metric):
    X, buffers = np.random.default_rng(0).random((40_000, 20)), []
    data = pickle.dumps(index := knn.BruteForce(X, metric), 5, buffer_callback=buffers.append)
    buffers = [bytearray(buffer) for buffer in buffers]
    loaded = pickle.loads(data, buffers=buffers)
    np.frombuffer(max(buffers, key=len), np.uint8)[:] = 0
    assert_array_equal(loaded.data, index.data)
