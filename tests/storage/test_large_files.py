"""A large index takes its rows straight from the file; and what `save` will not replace."""

import os
import stat

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from probes import adopts_rows, largest_read, rewrite_saved
from reference import assert_same

import knn


def large(d, dtype=np.float32):
    """Rows that end inside a block, a piece and a task."""
    n = 7_000_000 // (d * np.dtype(dtype).itemsize)
    return np.random.default_rng(0).random((n, d), dtype)


@pytest.mark.parametrize(("d", "dtype"), [(3, np.float64), (7, np.float32), (601, np.float32)])
def test_a_large_tree_is_read_in_pieces(d, dtype, tmp_path):
    X = large(d, dtype)
    knn.save(tree := knn.KDTree(X), path := tmp_path / "tree.knn")
    assert largest_read(knn.load, path) < X.nbytes / 2
    assert_array_equal((loaded := knn.load(path)).data, X)
    assert_same(loaded.query(X[:20] / 2, 3), tree.query(X[:20] / 2, 3))


def test_narrow_rows_bring_their_numbers_in_pieces(tmp_path):
    X = large(1)
    knn.save(tree := knn.KDTree(X), path := tmp_path / "tree.knn")
    assert largest_read(knn.load, path) < len(X)
    assert_same(knn.load(path).query(X[:20] / 2, 3), tree.query(X[:20] / 2, 3))


def test_a_large_scan_keeps_the_rows_that_were_read(tmp_path):
    X = large(33)
    knn.save(index := knn.BruteForce(X), path := tmp_path / "scan.knn")
    loaded = knn.load(path)
    path.write_bytes(b"")
    assert adopts_rows(loaded)
    assert_array_equal(loaded.data, X)
    assert_same(loaded.query(X[:20] / 2, 3), index.query(X[:20] / 2, 3))


@pytest.mark.parametrize("algorithm", ["brute", "kd_tree", "missing"])
def test_a_large_model_keeps_its_answers(algorithm, tmp_path):
    X, model = large(9), knn.KNeighborsRegressor(algorithm=algorithm)
    if algorithm == "missing":
        X[5, 1] = np.nan
        model.set_params(algorithm="auto", missing="allow")
    knn.save(model.fit(X, X[:, 0]), path := tmp_path / "model.knn")
    assert_array_equal(knn.load(path).predict(X[:20] / 2), model.predict(X[:20] / 2))


@pytest.mark.parametrize("kind", [knn.BruteForce, knn.KDTree])
def test_damage_to_large_rows_is_found(kind, tmp_path):
    knn.save(kind(large(7)), path := tmp_path / "index.knn")
    whole = path.read_bytes()
    for place in (100_000, 2_200_000, 6_990_000):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        with pytest.raises(ValueError, match="checksum"):
            knn.load(path)
    path.write_bytes(whole)
    rewrite_saved(path, lambda arrays: max(arrays, key=np.size)[-1].fill(np.nan))
    with pytest.raises(ValueError, match="damaged"):
        knn.load(path)


@pytest.mark.parametrize("d", [3, 20])
@pytest.mark.parametrize("fault", ["negative", "beyond", "repeated"])
def test_a_large_tree_must_number_each_row_once(d, fault, tmp_path):
    n = len(X := large(d))

    def renumber(arrays):
        order = next(array for array in arrays if array.shape == (n,))
        order[-1] = {"negative": -1, "beyond": n, "repeated": order[0]}[fault]

    knn.save(knn.KDTree(X), path := tmp_path / "tree.knn")
    rewrite_saved(path, renumber)
    with pytest.raises(ValueError, match="the row numbers"):
        knn.load(path)


def test_save_refuses_a_pipe_and_leaves_it(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    (link := tmp_path / "link").symlink_to(pipe)
    for path in (pipe, link):
        with pytest.raises(ValueError, match=f"{path.name}', which is a pipe"):
            knn.save(knn.KDTree([[0], [5]]), path)
    assert stat.S_ISFIFO(pipe.stat().st_mode)
    assert sorted(os.listdir(tmp_path)) == ["link", "pipe"]
