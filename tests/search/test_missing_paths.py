"""Every way of searching with missing cells gives the plain scan's answer, and is really taken.

The matrix of distances, which shares no search with them, is held against the definition in
tests/data/test_missing_cells.py.
"""

import pickle
import tracemalloc
from fractions import Fraction

import numpy as np
import pandas as pd
import probes
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import assert_same

import knn

POWERS = [0.5, 1, 2, 3, 2.5, np.inf]
WEIGHTS = np.array([2, 0.5, 0, 1])


def table(seed, n, share, dtype=np.float64, levels=None, width=4):
    """Rows that lack this share of their cells, but never all of them."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, width)) if levels is None else rng.integers(0, levels, (n, width))
    X = X.astype(dtype)
    X[:, 1] = rng.integers(0, 3, n)
    blank = rng.random(X.shape) < share
    blank[blank.all(axis=1), 0] = False
    return np.where(blank, np.nan, X)


def model_of(X, kind=knn.NearestNeighbors, y=None, **options):
    return kind(missing="allow", scale=None, **options).fit(X, y)


def scan_of(monkeypatch, X, *arguments, **options):
    with monkeypatch.context() as patch:
        probes.set_missing_limits(patch, incomplete=0)
        scan = model_of(X, *arguments, **options | {"algorithm": "brute"})
    assert probes.searchers_of(scan) == ["scan"]
    return scan


def answers(model, Q, k, radius):
    distances, rows = model.radius_neighbors(Q, radius)
    sizes = list(map(len, rows))
    return *model.kneighbors(Q, k), np.concatenate(distances), np.concatenate(rows), sizes


def assert_as_matrix(model, Q, matrix, k=7):
    radius = np.sort(matrix)[:, 30].min()
    found, rows, near, near_rows, sizes = answers(model, Q, k, radius)
    assert_array_equal(found, np.sort(matrix)[:, :k])
    assert_array_equal(found, np.take_along_axis(matrix, rows, axis=1))
    assert_array_equal(sizes, (matrix <= radius).sum(axis=1))
    assert_array_equal(near, matrix[np.repeat(np.arange(len(matrix)), sizes), near_rows])


@pytest.mark.parametrize("p", POWERS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("is_mixed", [False, True])
@pytest.mark.parametrize(
    ("share", "algorithm", "held"),
    [
        (0.002, "auto", ["tree", "scan"]),
        (0.05, "auto", ["tree", "tree"]),
        (0.05, "brute", ["scan", "scan"]),
        (0.3, "auto", ["tree"]),
    ],
)
def test_rows_with_missing_cells_are_found_as_by_the_scan(
    monkeypatch, p, dtype, is_mixed, share, algorithm, held
):
    probes.set_missing_limits(monkeypatch, block_cells=1000)
    X = table(0, 900, share, dtype, levels=6 if is_mixed else None)
    Q = table(1, 160, 0.2, dtype, levels=8 if is_mixed else None)
    w, columns = (WEIGHTS, {1: "nominal"}) if is_mixed else (None, None)
    options = {"p": p, "feature_weights": w, "columns": columns}
    model, scan = model_of(X, algorithm=algorithm, **options), scan_of(monkeypatch, X, **options)
    assert probes.searchers_of(model) == held
    matrix = knn.pairwise_distances(
        Q, X, "minkowski", p=p, w=w, columns=columns, scale=None, missing="allow"
    )
    assert_as_matrix(model, Q, matrix)
    radius = np.quantile(matrix, 0.1)
    for queries in (Q, Q[:20], None):
        assert_same(answers(model, queries, 7, radius), answers(scan, queries, 7, radius))
    assert_same(model.kneighbors(Q[:9], "all"), scan.kneighbors(Q[:9], "all"))
    assert_array_equal(model.explain(Q[:9]).shares, scan.explain(Q[:9]).shares)
    assert_same(pickle.loads(pickle.dumps(model)).kneighbors(Q), scan.kneighbors(Q))


@pytest.mark.parametrize(
    ("metric", "params"),
    [
        *(("minkowski", {"p": p}) for p in POWERS),
        ("sqeuclidean", {}),
        ("hamming", {}),
        ("gower", {}),
    ],
)
@pytest.mark.parametrize("algorithm", ["auto", "brute"])
@pytest.mark.parametrize("count", [12, 160])
def test_queries_with_missing_cells_on_clean_rows(monkeypatch, metric, params, algorithm, count):
    probes.set_missing_limits(monkeypatch, block_cells=1000)
    X, Q = table(2, 1500, 0), table(3, count, 0.3)
    X[:, 3] += 2 * X[:, 0]  # The rows that the known cells suggest are then the costly ones.
    options = {"metric": metric, "columns": {1: "nominal"}, **params}
    model = model_of(X, algorithm=algorithm, **options)
    before = pickle.dumps(model)
    assert_as_matrix(model, Q, knn.pairwise_distances(Q, X, scale=None, missing="allow", **options))
    sizes = probes.sizes_indexed(model.kneighbors, Q)
    assert sizes == [len(X)] if count > 100 else max(sizes) < len(X) / 1.9
    assert probes.sizes_indexed(model.kneighbors, Q) == sizes  # Nothing was kept.
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("p", [0.5, 2])
def test_one_query_with_a_missing_cell_copies_no_table(p):
    X = table(4, 40_000, 0, width=64)
    model, query = model_of(X, p=p), np.where(np.arange(64) == 5, np.nan, X[:1])
    tracemalloc.start()
    try:
        assert model.kneighbors(query)[1][0, 0] == 0
        assert tracemalloc.get_traced_memory()[1] < X.nbytes / 3
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("metric", "params"), [*(("minkowski", {"p": p}) for p in POWERS), ("sqeuclidean", {})]
)
@pytest.mark.parametrize(("dtype", "w"), [(np.float32, None), (np.float64, WEIGHTS)])
def test_a_tree_lists_rows_for_a_few_queries_with_missing_cells(metric, params, dtype, w):
    X, Q = table(19, 6000, 0, dtype), table(20, 30, 0.3, dtype)
    X[:, 3] += X[:, 0]  # Some queries' nearest rows by their known cells are the costly ones.
    options = {"metric": metric, "columns": {1: "nominal"}, **params}
    model = model_of(X, algorithm="kd_tree", feature_weights=w, **options)
    matrix = knn.pairwise_distances(Q, X, w=w, scale=None, missing="allow", **options)
    for some in np.split(np.arange(30), [*range(1, 20), 22, 25]):
        assert_as_matrix(model, Q[some], matrix[some])


@pytest.mark.parametrize("p", [0.5, 1, 2])
def test_a_tree_measures_few_rows_for_one_query_with_a_missing_cell_and_keeps_nothing(p):
    X = table(21, 200_000, 0)
    model, query = model_of(X, p=p), np.array([[0.3, 1, np.nan, -0.5]])
    assert sum(probes.sizes_indexed(model_of(X, p=p).kneighbors, query)) < len(X) / 50
    tracemalloc.start()
    try:
        model.kneighbors(query)
        assert tracemalloc.get_traced_memory()[0] < len(X)
    finally:
        tracemalloc.stop()


def test_known_cells_whose_terms_underflow_rule_out_no_row():
    X = np.zeros((4000, 3), np.float32)
    X[:, 0] = np.roll(np.arange(4000), -100) * 1e-28
    # A span that the plain formula takes in two columns, and not in three.
    X[0, 2], Q = 6e18, np.array([[0, np.nan, 0]], np.float32)
    model, scan = model_of(X, algorithm="kd_tree"), model_of(X, algorithm="brute")
    assert_same(model.kneighbors(Q), scan.kneighbors(Q))


@pytest.mark.parametrize("algorithm", ["kd_tree", "brute"])
@pytest.mark.parametrize(
    ("unit", "offset"), [(1, 0), (1, 1e13), (1, -1e13), (2.0**1000, 0), (2.0**-1000, 0)]
)
def test_a_missing_cell_costs_the_exact_variance_in_any_order_of_the_rows(algorithm, unit, offset):
    rng = np.random.default_rng(22)
    cells = rng.exponential(size=3000) + offset
    exact = list(map(Fraction, cells))
    mean = sum(exact) / len(exact)
    terms = np.array([float((cell - mean) ** 2) for cell in exact])
    expected = np.sqrt(terms.mean() + np.maximum(terms, terms.mean())) * unit
    X = np.column_stack([cells * unit, np.zeros(3000)])
    found, again = (
        model_of(rows, algorithm=algorithm).kneighbors([[np.nan, 0]], "all")[0][0]
        for rows in (X, rng.permutation(X))
    )
    assert_allclose(found, np.sort(expected), rtol=1e-15)
    assert_array_equal(found, again)


@pytest.mark.parametrize("p", [2, 3])
@pytest.mark.parametrize("share", [0, 0.01])
@pytest.mark.parametrize(("algorithm", "width"), [("kd_tree", 4), ("brute", 4), ("brute", 24)])
@pytest.mark.parametrize("wild", [1, 5, 396])
def test_rows_whose_keys_overflow_are_found_as_by_the_scan(
    monkeypatch, p, share, algorithm, width, wild
):
    probes.set_missing_limits(monkeypatch, block_cells=1000)
    X = table(23, 400, share, np.float32, width=width)
    Q, rng = table(24, 60, 0.4 / width, np.float32, width=width), np.random.default_rng(25)
    far = rng.choice(len(X), wild, replace=False)
    X[far, 0], X[far[:2], 2] = 1e20 * rng.integers(1, 400, wild), np.nan if share else 0
    model = model_of(X, algorithm=algorithm, p=p)
    assert len(probes.searchers_of(model)) == 1 + (share > 0)
    matrix = knn.pairwise_distances(Q, X, "minkowski", p=p, scale=None, missing="allow")
    lacking = np.flatnonzero(np.isnan(Q).any(axis=1))
    for k in (3, len(X) - wild + 1):
        for some in (slice(None), slice(0, 9), *lacking[:4, None]):
            assert_as_matrix(model, Q[some], matrix[some], k)
    if share:
        scan = scan_of(monkeypatch, X, p=p)
        for queries in (Q, Q[:9], None):
            assert_same(*(answers(m, queries, min(k, 399), 2e22) for m in (model, scan)))


@pytest.mark.parametrize("p", [0.5, 1, 2, 3])
@pytest.mark.parametrize("lacking", [[], [0], [2]])
def test_the_tree_prunes_among_missing_cells(p, lacking):
    X, Q = table(5, 20_000, 0.1, levels=500), table(6, 50, 0, levels=500)
    X[:, 1], Q[:, lacking] = np.roll(X[:, 0], 1), np.nan
    assert probes.model_effort(model_of(X, p=p), Q, 5) < len(X) / 5


def test_a_tree_takes_a_column_that_is_mostly_missing(monkeypatch):
    X = table(7, 6000, 0.1)
    X[20:, 0], X[:, 3] = np.nan, np.nan_to_num(X[:, 3])
    X[:20, 0] *= 1000
    for leaf_size in (1, 40):
        model = model_of(X, leaf_size=leaf_size, n_jobs=2)
        assert probes.searchers_of(model) == ["tree"]
        assert_same(model.kneighbors(X[:99]), scan_of(monkeypatch, X).kneighbors(X[:99]))


@pytest.mark.parametrize("p", [0.5, 1, 2, 3, np.inf])
@pytest.mark.parametrize("share", [0.001, 0.03])
@pytest.mark.parametrize(("dtype", "offset"), [(np.float64, 0), (np.float32, 9)])
def test_a_wide_table_is_searched_as_by_the_scan(monkeypatch, p, share, dtype, offset):
    X = table(8, 1800, share, dtype, levels=12, width=24) + offset
    Q = np.vstack([table(9, 60, each, dtype, levels=12, width=24) for each in (0.01, 0.4)]) + offset
    options = {"p": p, "feature_weights": np.arange(24) % 3 if offset else None}
    model, scan = model_of(X, algorithm="brute", **options), scan_of(monkeypatch, X, **options)
    assert probes.searchers_of(model) == ["scan"] * (1 if p < 1 and share > 0.01 else 2)
    for radius in np.quantile(scan.kneighbors(Q[:60], 150)[0], [0.02, 0.8]):
        for queries in (Q, Q[58:62], X[:800]):
            assert_same(answers(model, queries, 5, radius), answers(scan, queries, 5, radius))
    if p == 2:
        assert_same(answers(model, None, 5, radius), answers(scan, None, 5, radius))


def test_a_mean_that_rounds_badly_rules_out_no_row():
    X, query = np.zeros((1000, 24), np.float32), np.zeros((1, 24), np.float32)
    X[:, 0], X[:, 1], query[0, 0] = 2**23 + np.arange(1000) % 2, 5, 2**23 + 20
    X[:300, 0], X[7, 1] = np.nan, 0
    # Row 7 is at 19.5² + 0.5², but at 20² from the rounded mean. Complete rows are at 19² + 5².
    distances, rows = model_of(X, algorithm="brute").kneighbors(query, 1)
    assert (distances.item() ** 2, rows.item()) == (pytest.approx(380.5), 7)


@pytest.mark.parametrize("share", [0, 0.005])
def test_a_wide_table_measures_few_rows_with_their_costs(share):
    X, Q = table(8, 20_000, share, width=64), table(9, 60, 0, width=64)
    model = model_of(X)
    for queries in (Q, np.where(np.arange(64) == 5, np.nan, Q)):
        sizes = probes.sizes_indexed(model.kneighbors, queries)
        assert sum(sizes) < len(X) / 4
        assert bool(sizes) == (share > 0 or queries is not Q)


@pytest.mark.parametrize("unit", [2.0**600, 2.0**-600])
def test_the_parts_agree_on_a_formula_at_any_magnitude(monkeypatch, unit):
    X, Q = table(10, 400, 0) * min(unit, 1), table(11, 30, 0.1) * min(unit, 1)
    X[:5, 0], X[7, 2], X[7, 3] = np.nan, np.nan, max(unit, 1)
    assert_same(model_of(X).kneighbors(Q, 400), scan_of(monkeypatch, X).kneighbors(Q, 400))


@pytest.mark.parametrize("levels", [None, 2])
@pytest.mark.parametrize("share", [0.004, 0.05, 0.3])
@pytest.mark.parametrize("n_groups", [None, 2, 300])
def test_votes_and_leaving_out_are_those_of_the_scan(monkeypatch, levels, share, n_groups):
    probes.set_chunk_cells(monkeypatch, 4000)
    X, Q = table(12, 1200, share, levels=levels), table(13, 150, 0.2, levels=levels)
    y, kind = np.random.default_rng(0).normal(size=len(X)), knn.KNeighborsRegressor
    groups = n_groups and np.argsort(np.argsort(X[:, 0])) * n_groups // len(X)
    model, scan = model_of(X, kind, y), scan_of(monkeypatch, X, kind, y)
    assert probes.searches_copies(model) == (levels is not None)
    for queries in (Q, Q[:9], None):
        assert_allclose(model.predict(queries), scan.predict(queries), atol=1e-12)
    ours = knn.select_k(model, X, y, ks=[1, 4, 9], groups=groups).scores
    probes.set_missing_limits(monkeypatch, incomplete=0)
    assert_allclose(ours, knn.select_k(scan, X, y, ks=[1, 4, 9], groups=groups).scores, atol=1e-12)


def test_a_query_with_a_missing_cell_searches_equal_rows_as_one():
    X, Q = table(14, 5000, 0, levels=2), table(15, 200, 0.3, levels=2)
    X[:4000, 0] = 0  # The distinct rows alone would give other costs.
    y = np.random.default_rng(0).normal(size=len(X))
    model = model_of(X, knn.KNeighborsRegressor, y, weights="uniform")
    matrix = knn.pairwise_distances(Q, X, metric="sqeuclidean", missing="allow")
    nearest = matrix == matrix.min(axis=1, keepdims=True)
    assert nearest.sum(axis=1).min() > 5
    assert_allclose(model.predict(Q), nearest @ y / nearest.sum(axis=1), atol=1e-12)
    assert probes.sizes_indexed(model.predict, Q) == [24]


@pytest.mark.parametrize("share", [0.01, 0.3])
def test_a_saved_model_keeps_its_searchers_and_answers(tmp_path, share):
    X, Q = pd.DataFrame(table(16, 700, share)), pd.DataFrame(table(17, 40, 0.2))
    knn.save(model := knn.NearestNeighbors().fit(X), tmp_path / "model")
    loaded = knn.load(tmp_path / "model")
    assert probes.searchers_of(loaded) == probes.searchers_of(model)
    assert_same(loaded.kneighbors(Q), model.kneighbors(Q))


@pytest.mark.parametrize(
    ("key", "forge"),
    [
        ("numbers", lambda numbers: numbers[::-1]),
        ("numbers", lambda numbers: numbers + 700),
        ("numbers", lambda numbers: numbers[1:]),
        ("rows", np.nan_to_num),
        ("rows", lambda rows: rows + np.inf),
        ("rows", lambda rows: rows[:, 1:]),
        ("rows", np.float32),
    ],
)
def test_damaged_incomplete_rows_are_refused(key, forge):
    state = model_of(table(18, 700, 0.01)).__getstate__()
    state["record"]["index"][key] = forge(state["record"]["index"][key])
    with pytest.raises(ValueError, match="is wrong"):
        knn.NearestNeighbors().__setstate__(state)
