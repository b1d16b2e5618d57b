"""What the indexes and distance functions take, and what they refuse."""

import copy
import pickle

import numpy as np
import pytest
from reference import assert_same
from scipy.sparse import csr_matrix

import knn

X = np.random.default_rng(0).normal(size=(300, 4))
each_index = pytest.mark.parametrize("kind", [knn.KDTree, knn.BruteForce, knn.build_index])
each_entry = pytest.mark.parametrize(
    "entry", [knn.KDTree, knn.BruteForce, knn.build_index, knn.pairwise_distances]
)


def spoiled(value, row=17, column=3):
    rows = X.copy()
    rows[row, column] = value
    return rows


def unaligned(rows):
    moved = np.frombuffer(b"\0" + rows.tobytes(), rows.dtype, offset=1).reshape(rows.shape)
    assert not moved.flags.aligned
    return moved


@each_entry
@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (spoiled(np.nan), "X has NaN at row 17, column 3"),
        (spoiled(-np.inf, 299, 0), "X has infinity at row 299, column 0"),
        (np.empty((0, 3)), "no rows"),
        (np.empty((3, 0)), "no columns"),
        (X[0], "2-D"),
        (X[None], "2-D"),
        ([[1, 2], [3]], "ragged"),
        (X + 1j, "Complex"),
        ([["a", "b"]], "text|'a'"),
        ([[1.0, None]], "row 0, column 1"),
        (csr_matrix(X), "sparse"),
        (np.ma.masked_equal(spoiled(9), 9), "masked cell at row 17, column 3"),
        (np.array([[0], [2**53 + 1]]), "float64 cannot hold at row 1"),
        (np.array([[2**64 - 1]], np.uint64), "float64 cannot hold at row 0"),
        ([[0.5, 2**53 + 1]], "float64 cannot hold at row 0, column 1"),
    ],
)
def test_bad_rows_are_refused_with_the_cause(entry, rows, message):
    with pytest.raises((ValueError, TypeError), match=message):
        entry(rows)


@each_entry
@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"metric": "euclid"}, "metric must be one of"),
        ({"metric": "manhattan", "p": 3}, "no parameter 'p'"),
        ({"metric": "minkowski", "p": 0}, "p must"),
        ({"metric": "minkowski", "p": np.nan}, "p must"),
        ({"metric": "minkowski", "p": "2"}, "p must"),
        ({"w": [1, 1, -1, 1]}, "w must"),
        ({"w": [1, 1, np.nan, 1]}, "w has NaN"),
        ({"w": [0, 0, 0, 0]}, "w must"),
        ({"w": [1, 1]}, "w must"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"n_jobs": 1.5}, "n_jobs"),
    ],
)
def test_bad_parameters_are_refused_by_name(entry, params, message):
    with pytest.raises((ValueError, TypeError), match=message):
        entry(X, **params)


@each_index
@pytest.mark.parametrize("k", [0, -1, 2.5, True, 301, 2**70, None])
def test_a_bad_k_is_refused(kind, k):
    with pytest.raises((ValueError, TypeError), match=r"^k "):
        kind(X).query(X[0], k)


@each_index
def test_bad_queries_are_refused(kind):
    index = kind(X)
    for search in (index.query, index.query_radius, index.count_radius):
        with pytest.raises(ValueError, match="Q has NaN at row 17, column 3"):
            search(spoiled(np.nan), 1)
        with pytest.raises(ValueError, match="Q has 3 features, but the index is expecting 4"):
            search(X[:, :3], 1)
    for radius in (-1, np.nan, [1, 2]):
        with pytest.raises(ValueError, match=r"^r must"):
            index.count_radius(X, radius)
    with pytest.raises(ValueError, match="only 299 rows besides"):
        index.query(None, 300)
    with pytest.raises(ValueError, match="too large for float32 at row 17, column 3"):
        kind(X.astype(np.float32)).query(spoiled(1e60))


@each_index
@pytest.mark.parametrize(
    ("metric", "size"), [("euclidean", 3e38), ("sqeuclidean", 1e25), ("sqeuclidean", 1e-30)]
)
def test_a_distance_that_cannot_be_held_is_refused(kind, metric, size):
    rows = np.array([[size], [-size]], np.float32)
    for search in (
        lambda: kind(rows, metric).query(rows, 2),
        lambda: kind(rows, metric).query(None, 1),
        lambda: knn.pairwise_distances(rows, metric=metric),
    ):
        with pytest.raises(ValueError, match="Rescale"):
            search()


@each_index
def test_no_queries_give_empty_results(kind):
    index, none = kind(X), np.empty((0, 4))
    assert [part.shape for part in index.query(none, 3)] == [(0, 3), (0, 3)]
    assert [part.tolist() for part in index.query_radius(none, 1)] == [[], [], [0]]
    assert index.count_radius(none, 1).shape == (0,)
    assert knn.pairwise_distances(none, X).shape == (0, 300)


@each_index
def test_integers_do_not_wrap(kind):
    assert kind(np.array([[0]], np.uint8)).query(np.array([255], np.uint8))[0].tolist() == [255.0]
    assert kind([[True, False]], "manhattan").query([False, True])[0].tolist() == [2.0]


@each_index
@pytest.mark.parametrize(
    "store",
    [
        np.asfortranarray,
        np.ndarray.tolist,
        unaligned,
        lambda rows: rows.astype(">f8"),
        lambda rows: rows[::-1, ::-1].copy()[::-1, ::-1],
        lambda rows: rows.astype(object),
    ],
)
def test_storage_changes_no_bit(kind, store):
    assert_same(kind(store(X)).query(store(X[:2]), 5), kind(X).query(X[:2], 5))


@each_index
def test_a_read_only_memory_map_works(kind, tmp_path):
    np.save(tmp_path / "rows.npy", X)
    mapped = np.load(tmp_path / "rows.npy", mmap_mode="r")
    assert_same(kind(mapped).query(mapped, 5), kind(X).query(X, 5))


@each_index
def test_an_index_owns_its_rows(kind):
    rows, w = X.copy(), np.arange(1.0, 5)
    index = kind(rows, w=w)
    np.testing.assert_array_equal(rows, X)
    expected = index.query(X, 5)
    rows[:] = w[:] = index.data[:] = 0
    for same in (index, pickle.loads(pickle.dumps(index)), copy.deepcopy(index)):
        assert_same([*same.query(X, 5), same.data], [*expected, X])


@each_index
def test_every_row_can_be_a_neighbour(kind):
    line = np.random.default_rng(0).permutation(10_000)[:, None]
    assert_same(kind(line).query([-1], 10_000), (np.arange(1, 10_001), line[:, 0].argsort()))


@each_index
def test_a_result_beyond_memory_is_refused_with_its_size(kind):
    million = np.arange(1e6)[:, None]
    index = kind(million)
    for too_large in (
        lambda: index.query(million, 10**6),
        lambda: index.query_radius(million, np.inf),
        lambda: knn.pairwise_distances(million),
    ):
        with pytest.raises(MemoryError, match="GiB"):
            too_large()
