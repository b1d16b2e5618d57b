import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn import neighbors, preprocessing

from knn import NearestNeighbors

X = np.random.default_rng(0).normal(size=(150, 3))
Q = np.random.default_rng(1).normal(size=(20, 3))
FRAMES = [pd.DataFrame, pl.DataFrame]


@pytest.mark.parametrize("algorithm", ["auto", "kd_tree", "ball_tree", "brute"])
@pytest.mark.parametrize(
    ("params", "formula"),
    [
        ({}, {"metric": "euclidean"}),
        ({"metric": "manhattan", "p": 7}, {"metric": "cityblock"}),
        ({"p": 3}, {"metric": "minkowski", "p": 3}),
        ({"metric_params": {"p": np.inf}}, {"metric": "chebyshev"}),
    ],
)
def test_kneighbors_equal_a_sorted_matrix(algorithm, params, formula):
    distances, indices = NearestNeighbors(algorithm=algorithm, **params).fit(X).kneighbors(Q)
    matrix = cdist(Q, X, **formula)
    assert_array_equal(indices, matrix.argsort()[:, :5])
    assert_allclose(distances, np.sort(matrix)[:, :5])


@pytest.mark.parametrize("queries", [Q, None])
def test_radius_neighbors_agree_with_scikit_learn(queries):
    ours = NearestNeighbors(radius=0.6).fit(X).radius_neighbors(queries)
    reference = neighbors.NearestNeighbors(radius=0.6).fit(X)
    for found, expected in zip(
        ours, reference.radius_neighbors(queries, sort_results=True), strict=True
    ):
        assert list(map(len, found)) == list(map(len, expected))
        assert_allclose(np.concatenate(found), np.concatenate(expected))


def test_a_radius_for_each_query_includes_its_boundary():
    model = NearestNeighbors(4).fit(X)
    distances, indices = model.kneighbors(Q)
    found = model.radius_neighbors(Q, distances[:, -1], return_distance=False)
    assert found.shape == (len(Q),)
    assert_array_equal(np.stack(found), indices)


@pytest.mark.parametrize("graph", ["kneighbors_graph", "radius_neighbors_graph"])
@pytest.mark.parametrize("mode", ["connectivity", "distance"])
@pytest.mark.parametrize("queries", [Q, None])
def test_graphs_agree_with_scikit_learn(graph, mode, queries):
    ours = getattr(NearestNeighbors().fit(X), graph)(queries, mode=mode)
    theirs = getattr(neighbors.NearestNeighbors().fit(X), graph)(queries, mode=mode)
    assert ours.format == "csr"
    assert_allclose(ours.toarray(), theirs.toarray())


def test_a_row_leaves_out_itself_but_not_its_duplicates():
    model = NearestNeighbors(2).fit(np.zeros((4, 1)))
    assert model.kneighbors(return_distance=False).tolist() == [[1, 2], [0, 2], [0, 1], [0, 1]]
    assert model.kneighbors(n_neighbors="all")[1].shape == (4, 3)


def test_no_queries():
    model = NearestNeighbors().fit(X)
    assert model.kneighbors(Q[:0])[0].shape == (0, 5)
    assert model.radius_neighbors(Q[:0])[0].shape == (0,)
    assert model.kneighbors_graph(Q[:0]).shape == (0, 150)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.kneighbors(Q, 151), "n_neighbors is 151.* only 150"),
        (lambda model: model.kneighbors(None, 150), "only 149 rows besides"),
        (lambda model: model.kneighbors(Q[0]), "X must be 2-D"),
        (lambda model: model.kneighbors(Q[:, :2]), "X has 2 features"),
        (lambda model: model.kneighbors([[0, np.nan, 0]]), "X has NaN at row 0, column 1"),
        (lambda model: model.radius_neighbors([[0, np.nan, 0]]), "X has NaN at row 0, column 1"),
        (lambda model: model.radius_neighbors(Q, -1), "radius must not be negative"),
        (lambda model: model.radius_neighbors(Q, np.nan), "radius must not be negative"),
        (
            lambda model: model.radius_neighbors(Q, [1, 2]),
            "radius must be one value, or one for each of the 20",
        ),
        (lambda model: model.kneighbors_graph(mode="weights"), "mode must be"),
    ],
)
@pytest.mark.parametrize("scale", [None, "minmax"])
def test_bad_queries(call, message, scale):
    with pytest.raises(ValueError, match=message):
        call(NearestNeighbors(scale=scale).fit(X))


@pytest.mark.parametrize(
    ("scale", "kind"),
    [("standard", preprocessing.StandardScaler), ("minmax", preprocessing.MinMaxScaler)],
)
def test_scaling_uses_the_training_rows_alone(scale, kind):
    rows, queries = X * [1, 1e3, 1e-3], Q * [1, 5e3, 1e-3]
    scaler = kind().fit(rows)
    distances, _ = NearestNeighbors(scale=scale).fit(rows).kneighbors(queries)
    matrix = cdist(scaler.transform(queries), scaler.transform(rows))
    assert_allclose(distances, np.sort(matrix)[:, :5])


def test_scaled_float32_rows_lose_no_digits_to_an_offset():
    rows = (X + 1e6).astype(np.float32)
    found = NearestNeighbors(scale="standard").fit(rows).kneighbors(Q + 1e6)
    expected = NearestNeighbors(scale="standard").fit(rows.astype(float) - 1e6).kneighbors(Q)
    assert found[0].dtype == np.float32
    assert_allclose(found[0], expected[0], rtol=1e-5)


@pytest.mark.parametrize("fit_frame", FRAMES)
@pytest.mark.parametrize("query_frame", FRAMES)
def test_columns_are_matched_by_name_and_keep_their_unit(fit_frame, query_frame):
    model = NearestNeighbors(1).fit(fit_frame({"a": [0, 100], "b": [0.0, 7.0]}))
    assert model.feature_names_in_.tolist() == ["a", "b"]
    for queries in (query_frame({"note": ["hi"], "b": [3], "a": [97]}), [[97, 3]]):
        assert_array_equal(model.kneighbors(queries), [[[5]], [[1]]])
    with pytest.raises(ValueError, match=r"X lacks .*'b'"):
        model.kneighbors(query_frame({"a": [1], "c": [1]}))


def test_column_names_need_not_be_text():
    model = NearestNeighbors().fit(pd.DataFrame(X))
    assert_array_equal(model.kneighbors(pd.DataFrame(Q)[[2, 0, 1]]), model.kneighbors(Q))
    assert not hasattr(model, "feature_names_in_")


@pytest.mark.parametrize("frame", FRAMES)
@pytest.mark.parametrize(
    ("column", "message"),
    [
        ([1.0, np.inf], "infinity at row 1, column 'b'"),
        ([1, None], "missing value .* row 1, column 'b'"),
        ([1, 2**53 + 1], "an integer that float64 cannot hold at row 1, column 'b'"),
    ],
)
def test_a_bad_column_is_named(frame, column, message):
    with pytest.raises(ValueError, match=message):
        NearestNeighbors(missing="error").fit(frame({"a": [0.5, 1.5], "b": column}))


@pytest.mark.parametrize("dtype", ["Int64", "Float64", "boolean"])
def test_nullable_columns(dtype):
    frame = pd.DataFrame({"a": [0, 1, None], "b": [1, 1, 1]}).astype(dtype)
    assert NearestNeighbors(1).fit(frame[:2]).kneighbors()[0].tolist() == [[1], [1]]
    with pytest.raises(ValueError, match=r"missing value .* row 2, column 'a'"):
        NearestNeighbors(missing="error").fit(frame)


def test_a_lazy_frame_is_refused():
    with pytest.raises(TypeError, match="X is a lazy frame"):
        NearestNeighbors().fit(pl.LazyFrame({"a": [1, 2]}))
