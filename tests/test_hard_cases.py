"""Faults known from other libraries, through the entry points that no other test takes them."""

import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from test_processes import output_of

import knn
from knn import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors

BYTES = np.random.default_rng(0).integers(0, 256, (60, 3), np.uint8)
X = BYTES.astype(float)
y = X[:, 0] > 128


def table(rows):
    frame = pd.DataFrame(np.asarray(rows, rows.dtype.newbyteorder("=")), columns=list("abc"))
    return frame.assign(b=frame.b.where(frame.index != 3), kind=["u", "v"] * 30)


# None of these results depends on the rows' unit.
UNITLESS = {
    "mahalanobis": lambda X: knn.pairwise_distances(X, metric="mahalanobis"),
    "cosine": lambda X: knn.pairwise_distances(X, metric="cosine"),
    "gower": lambda X: knn.pairwise_distances(table(X), metric="gower"),
    "table": lambda X: knn.pairwise_distances(table(X)),
    "votes": lambda X: KNeighborsClassifier(weights="distance").fit(X, y).predict_proba(None),
    "shares": lambda X: KNeighborsClassifier(p=100).fit(X, y).explain(X).shares,
    "select_k": lambda X: knn.select_k(KNeighborsClassifier(), X, y).scores,
    "mutual_info": lambda X: knn.mutual_info(X, y),
    "nca": lambda X: knn.NCA().fit_transform(X, y),
    "lmnn": lambda X: KNeighborsClassifier(metric=knn.LMNN()).fit(X, y).kneighbors(X)[0],
    "standard": lambda X: knn.StandardScaler().fit_transform(X),
    "minmax": lambda X: knn.MinMaxScaler().fit_transform(X),
}


@pytest.mark.parametrize("name", UNITLESS)
@pytest.mark.parametrize(("dtype", "power"), [("d", 660), ("d", -660), ("f", 80), ("f", -105)])
def test_magnitude_changes_no_unitless_result(name, dtype, power):
    result = UNITLESS[name]
    assert_allclose(result((X * 2.0**power).astype(dtype)), result(X.astype(dtype)), atol=1e-5)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize("name", UNITLESS)
def test_storage_changes_no_result(name):
    for stored in (BYTES, X.astype(">f8"), np.matrix(X), X[::-1].copy("F")[::-1]):
        assert_array_equal(UNITLESS[name](stored), UNITLESS[name](X))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["mahalanobis", "nca", "lmnn"])
def test_a_spread_too_small_to_divide_by_is_refused(name):
    with pytest.raises(ValueError, match="X has a column whose spread is too small"):
        UNITLESS[name](X * 2.0**-1040)


@pytest.mark.parametrize("unit", [1e200, 1e-200])
def test_a_learned_matrix_that_cannot_be_held_is_refused(unit):
    learner = knn.NCA().fit(X * unit, y)
    with pytest.raises(ValueError, match="Rescale X"):
        _ = learner.mahalanobis_matrix_


@pytest.mark.parametrize("outlier", [999, -9999, 1e9, 1e20, 1e300])
def test_one_outlier_hides_no_information(outlier):
    column, noise = np.random.default_rng(0).normal(size=(2, 2000, 1))
    spoiled = np.vstack([[outlier], column[1:]])
    for target in (column[:, 0] > 0, (column + 0.3 * noise)[:, 0]):
        expected = knn.mutual_info(column, target)
        assert_allclose(knn.mutual_info(spoiled, target), expected, atol=0.05)


def test_mahalanobis_of_few_wide_rows_takes_the_pseudo_inverse():
    rows, queries = np.random.default_rng(0).normal(size=(2, 10, 30)) * np.arange(1, 31)
    expected = cdist(queries, rows, "mahalanobis", VI=np.linalg.pinv(np.cov(rows.T), 1e-10))
    assert_allclose(knn.pairwise_distances(queries, rows, "mahalanobis"), expected, rtol=1e-8)
    # Whitened, n independent rows are the corners of a regular simplex.
    wide = np.random.default_rng(0).random((9, 100_000))
    assert_allclose(knn.pairwise_distances(wide, metric="mahalanobis", condensed=True), 4)


@pytest.mark.parametrize("learner", [knn.NCA, knn.LMNN])
def test_learners_take_few_wide_rows(learner):
    classes = np.arange(60) % 2
    rows = np.random.default_rng(0).normal(size=(60, 1000)) + 0.5 * classes[:, None]
    model = KNeighborsClassifier(metric=learner(n_components=2)).fit(rows[:40], classes[:40])
    assert model.score(rows[40:], classes[40:]) == 1


@pytest.mark.parametrize("points", [1, 2])
def test_a_million_copies_take_no_more_effort_than_distinct_points(points):
    distinct = np.random.default_rng(0).random((1_000_000, 3))
    copies, queries = np.tile(distinct[:points], (len(distinct) // points, 1)), distinct[:1000]
    index = knn.build_index(copies)
    assert index._effort(queries, 5) <= 2 * knn.KDTree(distinct)._effort(queries, 5)
    assert_array_equal(index.query(copies[0], 5)[1], np.arange(5) * points)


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


def test_threads_that_meet_the_first_gap_together_agree():
    model = KNeighborsRegressor().fit(table(X).dropna(), np.arange(59.0))
    expected = pickle.loads(pickle.dumps(model)).predict(table(X))
    with ThreadPoolExecutor(8) as pool:
        for found in pool.map(model.predict, [table(X) for _ in range(8)]):
            assert_array_equal(found, expected)


def test_a_pickle_loads_under_another_instruction_set():
    models = [NearestNeighbors(algorithm=name).fit(X) for name in ("kd_tree", "brute")]
    script = f"""
import pickle
print([model.kneighbors()[1].tolist() for model in pickle.loads({pickle.dumps(models)!r})])"""
    expected = [model.kneighbors()[1].tolist() for model in models]
    assert output_of(script, KNN_SIMD="baseline") == str(expected)


def test_a_joblib_worker_keeps_to_its_threads():
    script = """
import threading, joblib, numpy as np, knn
def threads_started():
    before, X = threading.active_count(), np.random.default_rng(0).random((50_000, 3))
    knn.KNeighborsClassifier().fit(X, X[:, 0] > 0.5).predict(X)
    return threading.active_count() - before
with joblib.parallel_config("loky", inner_max_num_threads=1):
    print(joblib.Parallel(2)([joblib.delayed(threads_started)()] * 2))"""
    assert output_of(script) == "[0, 0]"


@pytest.mark.parametrize(
    "call",
    [
        "knn.pairwise_distances(X[:3000], metric='minkowski', p=2.5)",
        "knn.KNeighborsClassifier('auto', p=2.5).fit(X, X[:, 0] > 0.5)",
    ],
    ids=["matrix", "fit"],
)
def test_ctrl_c_ends_long_work(call):
    script = f"""
import os, signal, threading, numpy as np, knn
X = np.random.default_rng(0).random((10_000, 1000))
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    {call}
except KeyboardInterrupt:
    print(knn.pairwise_distances([[0], [3]], condensed=True))"""
    assert output_of(script) == "[3.]"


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
