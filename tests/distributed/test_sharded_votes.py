"""Ties among the rows of several blocks, on Dask's local scheduler."""

import pickle
import subprocess
import sys
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import pytest
import specimens
from numpy.testing import assert_allclose, assert_array_equal

import knn
from knn._search.compiled import Scan
from knn.distributed import voting

rng = np.random.default_rng(0)
TABLES = {
    "copies": rng.integers(1, 4, (1500, 2)) / 10,
    "grid": rng.integers(1, 6, (1500, 6)) / np.float32(10),
    "sphere": np.eye(60)[np.arange(1500) % 60] + np.eye(60)[np.arange(1500) // 60],
    "distinct": rng.random((1500, 3)),
}
Y = rng.choice(4, 1500, p=[0.1, 0.2, 0.3, 0.4])
CUTS = [(1500,), (2, 0, 700, 3, 1, 294, 500), (*[75] * 20,)]


@pytest.fixture(autouse=True)
def _one_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def both(name, X, y, cuts, **params):
    sharded = getattr(knn.distributed, name)(**params).fit(da.from_array(X, (cuts, -1)), y)
    return sharded, getattr(knn, name)(**params).fit(X, y)


def queries_for(X):
    return np.vstack([X[:40], X[40:80] + 0.05, X[:1] * 0 + 0.01])


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("cuts", CUTS, ids=len)
@pytest.mark.parametrize(
    "params",
    [
        {"n_neighbors": 1},
        {"n_neighbors": 4, "class_weight": "balanced", "metric": "manhattan"},
        {"n_neighbors": 90, "weights": "distance", "class_weight": {0: 3}},
        {"n_neighbors": 6, "weights": lambda d: np.ones_like(d) / np.arange(1, 7)},
        {"n_neighbors": 2, "tie_break": "random", "random_state": 1, "metric": "cosine"},
        {"n_neighbors": 4, "tie_break": "first"},
    ],
    ids=lambda params: "-".join(params),
)
def test_the_classifier_votes_as_the_local_one(table, cuts, params):
    sharded, local = both("KNeighborsClassifier", TABLES[table], Y, cuts, **params)
    Q = queries_for(TABLES[table])
    assert_allclose(sharded.predict_proba(Q), local.predict_proba(Q), 1e-12)
    assert_array_equal(sharded.predict(Q), local.predict(Q))


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("cuts", CUTS, ids=len)
@pytest.mark.parametrize(
    ("y", "params"),
    [
        (Y, {"n_neighbors": 1}),
        (rng.random((1500, 2)) * 1.7e308, {"n_neighbors": 200, "weights": "distance"}),
        (rng.random((1500, 1)), {"n_neighbors": 1500}),
        (Y, {"tie_break": "first"}),
    ],
)
def test_the_regressor_votes_as_the_local_one(table, cuts, y, params):
    sharded, local = both("KNeighborsRegressor", TABLES[table], y, cuts, **params)
    Q = queries_for(TABLES[table])
    assert_allclose(sharded.predict(Q), local.predict(Q), 1e-12, strict=True)


def test_rows_in_different_blocks_share_the_last_place():
    X, y = np.array([[0.0], [1], [-1], [1], [5]]), np.array([0, 1, 2, 2, 1])
    model = both("KNeighborsClassifier", X, y, (2, 1, 2), n_neighbors=2)[0]
    assert_allclose(model.predict_proba([[0]]), [[1 / 2, 1 / 6, 1 / 3]])


def test_a_tie_among_many_classes_is_counted_a_few_queries_at_a_time(monkeypatch):
    monkeypatch.setattr(voting, "CHUNK_CELLS", 1000)
    params = {"weights": "distance", "tie_break": "random", "random_state": 0}
    X, y = TABLES["copies"], np.arange(1500) % 400
    sharded, local = both("KNeighborsClassifier", X, y, CUTS[1], **params)
    assert_allclose(sharded.predict_proba(Q := queries_for(X)), local.predict_proba(Q), 1e-12)


def test_shards_of_unlike_magnitude_measure_alike():
    X = np.vstack([TABLES["grid"][:750], TABLES["grid"][750:] * 1e30]).astype(np.float32)
    sharded, local = both("KNeighborsRegressor", X, Y, (750, 750), weights="distance")
    assert_allclose(sharded.predict(Q := queries_for(X)), local.predict(Q), 1e-12)


@pytest.mark.parametrize("name", ["KNeighborsClassifier", "KNeighborsRegressor"])
def test_a_tie_of_100_000_equal_rows_is_searched_as_a_few(name, monkeypatch):
    X, y = np.zeros((100_000, 2)), np.arange(100_000) % 5 // 3
    model = pickle.loads(pickle.dumps(both(name, X, y, (50_000, 50_000))[0]))
    search, sizes = Scan.search, []
    monkeypatch.setattr(
        Scan, "search", lambda s, *a, **k: sizes.append(len(s)) or search(s, *a, **k)
    )
    found = model.predict_proba(X[:9])[:, 1] if hasattr(model, "classes_") else model.predict(X[:9])
    assert_allclose(found, 0.4)
    assert 0 < max(sizes) <= 2


def test_a_pickle_of_0_1_0_gives_a_tied_vote_to_the_larger_class():
    file = Path(__file__).parents[1] / "saved" / "pickles-0.1.0" / "dask-classifier.pickle"
    model = pickle.loads(file.read_bytes())
    for shard in dask.compute(*model._state.searcher._shards):
        shard.targets = 1 - shard.targets  # The larger class is now not the smaller label.
    # From far away every row is equally distant, and these weights make the classes tie.
    model._state.outcome.outputs[0].weights[:] = 1 / np.bincount(1 - specimens.Y)
    assert_allclose(model.predict_proba([[1e30] * 3]), 0.5)
    assert model.predict([[1e30] * 3]).tolist() == [1]


def test_a_list_of_labels_is_checked_as_it_is_locally():
    with pytest.raises(ValueError, match="missing label at row 1"):
        knn.distributed.KNeighborsClassifier(1).fit(da.eye(2), ["a", np.nan])


def test_without_dask_the_import_says_how_to_install_it():
    code = "import sys; sys.modules['dask'] = None; import knn.distributed"
    error = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert 'pip install ".[dask]"' in error.splitlines()[-1]
