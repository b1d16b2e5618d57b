"""On a real cluster of worker processes, on loopback."""

import copy
import gc
import os
import signal
import time
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
from dask.distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from probes import helper_count, shard_keys
from reference import assert_same

import knn

# Dask leaves sockets of a killed worker for the collector.
pytestmark = pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")

rng = np.random.default_rng(0)
X = rng.integers(1, 6, (3000, 6)) / np.float32(10)  # with many ties
Q = X[:500] + rng.integers(0, 2, (500, 6)) / 10
Y = np.array(["a", "bb", "c"])[rng.integers(0, 3, 3000)]
UNEVEN = ((2, 0, 1500, 3, 95, 100, 100, 100, 100, 0, 500, 500), (4, 2))


@pytest.fixture(scope="module", autouse=True)
def client():
    # Without an address, Dask serves on port 8787, which another cluster may hold.
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as c,
    ):
        yield c


@pytest.mark.parametrize(
    ("dtype", "metric"),
    [
        (np.float32, {}),
        (np.float64, {"metric": "minkowski", "p": 3, "w": [1, 2, 0, 1, 1, 3]}),
        (np.float32, {"metric": "cosine"}),
        (np.uint8, {"metric": "hamming"}),
    ],
)
def test_the_answers_are_those_of_one_machine(dtype, metric):
    rows = (X * (10 if dtype == np.uint8 else 1)).astype(dtype)
    index = knn.distributed.build_index(da.from_array(rows, UNEVEN), **metric)
    expected = knn.build_index(rows, **metric).query(Q, 20)
    assert_same(index.query(Q, 20), expected)
    lazy = index.query(da.from_array(Q, ((0, 7, 493), 3)), 20)
    assert all(isinstance(part, da.Array) for part in lazy)
    assert_same(da.compute(*lazy), expected)
    assert_same(index.query(Q[4], 20), [part[4] for part in expected])
    assert index.query(Q[:0], 3)[0].shape == (0, 3)


def test_unknown_chunk_sizes_and_shards_of_unlike_magnitude():
    rows = np.vstack([X[:100], X[100:200] * 1e30]).astype(np.float32)
    lazy = da.from_array(rows, 50)
    index = knn.distributed.build_index(lazy[lazy[:, 0] > 0.15])
    kept = rows[rows[:, 0] > 0.15]
    assert_same(index.query(Q, len(kept)), knn.KDTree(kept).query(Q, len(kept)))


@pytest.mark.parametrize(
    "params",
    [
        {"n_neighbors": 4, "scale": "standard", "class_weight": "balanced", "weights": "distance"},
        {"n_neighbors": 6, "tie_break": "random", "random_state": 3, "feature_weights": {1: 4}},
    ],
)
def test_the_classifier_is_the_local_one(params):
    local = knn.KNeighborsClassifier(**params).fit(X, Y)
    model = knn.distributed.KNeighborsClassifier(**params)
    model.fit(da.from_array(X, UNEVEN), da.from_array(Y, 700))
    assert_array_equal(model.predict(Q), local.predict(Q), strict=True)
    assert_allclose(model.predict_proba(da.from_array(Q, 200)), local.predict_proba(Q), 1e-12)
    assert_same(model.kneighbors(Q), local.kneighbors(Q))
    assert model.score(da.from_array(Q), da.from_array(Y[:500])) == local.score(Q, Y[:500])


@pytest.mark.parametrize("y", [X[:, 0] ** 2, X[:, :2]])
def test_the_regressor_is_the_local_one(y):
    params = {"weights": "distance", "scale": "minmax"}
    model = knn.distributed.KNeighborsRegressor(**params).fit(da.from_array(X, UNEVEN), y)
    assert_allclose(model.predict(Q), knn.KNeighborsRegressor(**params).fit(X, y).predict(Q), 1e-12)


def test_scaling_over_many_spans_has_the_bits_of_one_machine():
    lazy = da.random.default_rng(0).normal(1e3, 1, (140_000, 64), chunks=(33_333, 64))
    y = np.zeros(len(lazy))
    model = knn.distributed.KNeighborsRegressor(scale="standard").fit(lazy, y)
    local = knn.KNeighborsRegressor(scale="standard").fit(rows := lazy.compute(), y)
    assert_same(model.kneighbors(rows[:3] + 0.1), local.kneighbors(rows[:3] + 0.1))


def test_a_fault_is_named_by_its_row_in_the_whole_array():
    bad, fit = X.copy(), knn.distributed.KNeighborsClassifier().fit
    bad[2700, 5] = np.nan
    with pytest.raises(ValueError, match="X has NaN at row 2700, column 5"):
        knn.distributed.build_index(da.from_array(bad, UNEVEN))
    with pytest.raises(ValueError, match="X has NaN at row 2700, column 5"):
        fit(da.from_array(X, 1000), Y).predict(bad)
    with pytest.raises(ValueError, match=r"y has a missing label .*at row 2700"):
        fit(da.from_array(X, 1000), np.rint(bad[:, 5]))


@pytest.mark.parametrize(
    "params",
    [
        {"n_neighbors": "auto"},
        {"metric": "gower"},
        {"metric": knn.NCA()},
        {"feature_weights": "mutual_info"},
        {"columns": {0: "nominal"}},
        {"missing": "allow"},
        {"n_jobs": 4},
    ],
)
def test_what_is_not_supported_is_refused_by_name(params):
    with pytest.raises(ValueError, match=f"{min(params)}=.* is not supported"):
        knn.distributed.KNeighborsClassifier(**params).fit(da.from_array(X), Y)


def test_shards_stay_on_the_workers_and_start_no_threads(client):
    index = knn.distributed.build_index(
        da.random.default_rng(0).random((80_000, 16), chunks=20_000)
    )
    index.query(np.zeros((2000, 16)), 3)
    held = {key for keys in client.has_what().values() for key in keys}
    assert len(shard_keys(index) & held) == 4
    assert set(client.run(helper_count).values()) == {0}


def test_a_worker_killed_during_a_query_changes_no_answer(client, tmp_path):
    marker = str(tmp_path / "killed")

    def kill_once(block, block_id=None):
        if block_id[0] == 5 and not Path(marker).exists():
            Path(marker).touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return block

    index = knn.distributed.build_index(da.from_array(X, 250))
    before = set(client.run(os.getpid).values())
    queries = da.from_array(X, 384).map_blocks(kill_once, meta=X[:0])
    assert_same(da.compute(*index.query(queries, 9)), knn.KDTree(X).query(X, 9))
    client.wait_for_workers(2)
    assert len(before - set(client.run(os.getpid).values())) == 1


def test_sizes_that_do_not_match_are_refused():
    rows = da.from_array(X[:10], 5)
    index = knn.distributed.build_index(rows)
    assert sorted(index.query(Q[0], 10)[1]) == list(range(10))
    with pytest.raises(ValueError, match="k is 11, but there are only 10 rows"):
        index.query(Q, 11)
    for y in (Y[:9], da.from_array(Y[:9])):
        with pytest.raises(ValueError, match="y has 9 rows, but X has 10"):
            knn.distributed.KNeighborsClassifier().fit(rows, y)


def test_a_fault_is_named_by_its_row_among_more_queries_than_one_graph_holds():
    index = knn.distributed.build_index(da.from_array(np.eye(2, 4096), (1, -1)))
    queries = np.zeros((300, 4096))  # 9.4 MiB
    queries[299, 7] = np.nan
    with pytest.raises(ValueError, match="Q has NaN at row 299, column 7"):
        index.query(queries)


@pytest.mark.parametrize(
    "ask",
    [
        lambda module, rows, Q: module.KNeighborsClassifier().fit(rows, Y).predict(Q),
        lambda module, rows, Q: module.KNeighborsRegressor().fit(rows, X[:, 0]).predict(Q),
        lambda module, rows, Q: module.build_index(rows).query(Q, 3)[1],
        lambda module, rows, Q: copy.deepcopy(module.KNeighborsClassifier().fit(rows, Y)).predict(
            Q
        ),
    ],
    ids=["classifier", "regressor", "index", "deep copy"],
)
def test_a_lazy_result_keeps_the_shards_for_as_long_as_it_lives(client, ask):
    lazy = ask(knn.distributed, da.from_array(X, 250), da.from_array(Q))
    gc.collect()
    client.submit(time.sleep, 0.2, pure=False).result()  # The scheduler hears of what was dropped.
    found, expected = lazy.compute(), ask(knn, X, Q)
    (assert_allclose if found.dtype.kind == "f" else assert_array_equal)(found, expected)
    del lazy
    assert_workers_come_to_hold(client, set())


def assert_workers_come_to_hold(client, keys):
    gc.collect()
    deadline = time.monotonic() + 10
    while (held := set().union(*client.has_what().values())) != keys:
        assert time.monotonic() < deadline, held
        time.sleep(0.05)


def test_the_blocks_that_were_read_go_while_the_shards_are_built(client, monkeypatch):
    ask_shards = knn.distributed.ShardedIndex.ask_shards

    def checked(index, task):
        assert_workers_come_to_hold(client, shard_keys(index))
        return ask_shards(index, task)

    monkeypatch.setattr(knn.distributed.ShardedIndex, "ask_shards", checked)
    rows = da.from_array(X, 1000)
    knn.distributed.KNeighborsClassifier(scale="standard").fit(rows, rows[:, 0] > 0.2)


@pytest.mark.parametrize("kind", ["numbers", "objects"])
def test_16_megabytes_of_numpy_make_no_large_graph(kind):
    n = 2_000_000 if kind == "numbers" else 160_000
    y = np.arange(n) % 3
    y = y if kind == "numbers" else np.array([str(label) * 100 for label in y], object)
    rows = da.arange(float(n), chunks=n // 2)[:, None]
    model = knn.distributed.KNeighborsClassifier(1).fit(rows, y)  # A warning fails the test.
    assert_array_equal(model.predict([[0], [n - 1]]), y[[0, -1]])


def test_16_megabytes_of_numpy_queries_make_no_large_graph():
    model = knn.distributed.KNeighborsClassifier(1).fit(da.eye(100, chunks=50), np.arange(100))
    y = np.arange(20_000) % 100
    assert model.score(np.eye(100)[y], y) == 1


def test_rebuilt_shards_keep_each_row_with_its_label(client):
    table = da.from_array(np.c_[np.arange(3000.0), np.arange(3000) % 7], (500, 2))
    source = table.map_blocks(lambda block: np.random.default_rng().permutation(block))
    rows, y = table[:, :1].compute(), np.arange(3000) % 7
    models = [
        knn.distributed.KNeighborsClassifier(1).fit(source[:, :1], source[:, 1]),
        knn.distributed.KNeighborsClassifier(1).fit(table[:, :1], y),
    ]
    client.restart_workers(list(client.nthreads()))
    assert [model.score(rows, y) for model in models] == [1, 1]
