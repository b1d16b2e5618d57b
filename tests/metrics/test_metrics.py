"""The metrics beyond Minkowski, and the other forms of the distance functions."""

import warnings

import gower
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import assert_same
from scipy.spatial.distance import cdist, pdist
from sklearn import neighbors
from sklearn.metrics.pairwise import haversine_distances
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import check_estimator

import knn

rng = np.random.default_rng(0)
MIXED = rng.normal(size=(1100, 37)) @ rng.normal(size=(37, 37)) + 3
PLACES = rng.uniform([-1.5, -4], [1.5, 4], (1100, 2))
CODES = rng.integers(0, 3, (1100, 9)) / 4
W = rng.integers(0, 4, 37)
VI = np.cov(rng.normal(size=(37, 100)))


def gower_by_definition(Q, X, w=None):
    terms = np.minimum(np.abs(Q[:, None] - X) / np.ptp(X, axis=0), 1)
    return np.average(terms, axis=2, weights=w)


def sample_mahalanobis(Q, X):
    return cdist(Q, X, "mahalanobis", VI=np.linalg.inv(np.cov(X.T)))


CASES = {
    "euclidean": (MIXED, {}, cdist),
    "minkowski": (MIXED, {"p": 3, "w": W}, lambda Q, X: cdist(Q, X, "minkowski", p=3, w=W)),
    "minkowski ": (MIXED, {"p": 2.5}, lambda Q, X: cdist(Q, X, "minkowski", p=2.5)),
    "chebyshev": (MIXED, {"w": W}, lambda Q, X: cdist(Q[:, W > 0], X[:, W > 0], "chebyshev")),
    "cityblock": (MIXED, {}, lambda Q, X: cdist(Q, X, "cityblock")),
    "mahalanobis": (MIXED[:, :9], {}, sample_mahalanobis),
    "mahalanobis ": (MIXED, {"VI": VI}, lambda Q, X: cdist(Q, X, "mahalanobis", VI=VI)),
    "cosine": (MIXED, {}, lambda Q, X: cdist(Q, X, "cosine")),
    "haversine": (PLACES, {}, haversine_distances),
    "hamming": (CODES, {}, lambda Q, X: cdist(Q, X, "hamming")),
    "hamming ": (CODES, {"w": W[:9]}, lambda Q, X: cdist(Q, X, "hamming", w=W[:9])),
    "gower": (MIXED, {}, gower_by_definition),
    "gower ": (MIXED, {"w": W}, lambda Q, X: gower_by_definition(Q, X, W)),
}


@pytest.fixture(params=[np.float32, np.float64])
def dtype(request):
    return request.param


@pytest.fixture(params=CASES)
def case(request, dtype):
    rows, params, formula = CASES[request.param]
    rows = rows.astype(dtype)
    return rows[:1000], rows[1000:], {"metric": request.param.strip(), **params}, formula


def test_each_metric_agrees_with_another_library(case, dtype):
    X, Q, metric, formula = case
    matrix = knn.pairwise_distances(Q, X, **metric)
    assert matrix.dtype == dtype
    tolerance = 1e-4 if dtype == np.float32 else 1e-11
    assert_allclose(matrix, formula(Q.astype(float), X.astype(float)), rtol=tolerance)


def test_every_entry_point_gives_the_same_bits(case):
    X, Q, metric, _ = case
    matrix = knn.pairwise_distances(Q, X, **metric)
    brute = knn.BruteForce(X, **metric)
    found, rows = brute.query(Q, 7)
    assert_same([found, found], [np.sort(matrix)[:, :7], np.take_along_axis(matrix, rows, 1)])
    params = {name: value for name, value in metric.items() if name != "metric"}
    model = knn.NearestNeighbors(7, metric=metric["metric"], metric_params=params).fit(X)
    assert_same(model.kneighbors(Q), (found, rows))
    has_tree = metric["metric"] not in ("hamming", "gower")
    for index in [
        brute,
        knn.build_index(X, **metric),
        *[knn.KDTree(X, **metric) for _ in range(has_tree)],
    ]:
        assert_same(index.query(Q, 7), (found, rows))
        assert_same(index.query(Q[3], 7), (found[3], rows[3]))
        assert_array_equal(index.count_radius(Q, found[:, 6]), (matrix <= found[:, 6:]).sum(1))
    paired = knn.paired_distances(np.tile(Q, (10, 1)), X, **metric)
    assert_array_equal(paired, matrix[np.arange(1000) % 100, np.arange(1000)])


def test_a_matrix_is_symmetric_and_condenses_like_pdist(case):
    X, _, metric, _ = case
    matrix = knn.pairwise_distances(X, **metric)
    assert_same([matrix, matrix], [matrix.T, knn.pairwise_distances(X, X, **metric)])
    assert not matrix.diagonal().any()
    condensed = knn.pairwise_distances(X, condensed=True, **metric)
    assert_array_equal(condensed, matrix[np.triu_indices(len(X), 1)])


@pytest.mark.parametrize("n", [1, 2, 17, 65, 130])
def test_condensed_matches_scipy_at_any_size(n):
    assert_allclose(knn.pairwise_distances(MIXED[:n], condensed=True), pdist(MIXED[:n]))


def test_gower_agrees_with_the_gower_package():
    X = np.column_stack([np.abs(MIXED[:50, :3]), CODES[:50, :2]])
    theirs = gower.gower_matrix(X, cat_features=[False, False, False, True, True])
    ours = knn.pairwise_distances(X, metric="gower", columns={3: "nominal", 4: "nominal"})
    assert_allclose(ours, theirs, atol=1e-6)


@pytest.mark.parametrize("metric", ["hamming", "gower"])
def test_the_tree_refuses_what_it_cannot_search(metric):
    with pytest.raises(ValueError, match=f"k-d tree cannot search by {metric}"):
        knn.KDTree(CODES, metric)


def test_a_singular_covariance_takes_its_pseudo_inverse():
    X = np.column_stack([MIXED[:200, :2], MIXED[:200, :2] @ [3, -50], np.full(200, 14.62)])
    Q = MIXED[200:210, :4]
    inverse = np.linalg.pinv(np.cov(X.T), 1e-12)
    expected = cdist(Q, X, "mahalanobis", VI=inverse)
    assert_allclose(knn.pairwise_distances(Q, X, "mahalanobis", VI=inverse), expected, rtol=1e-6)
    assert_allclose(knn.pairwise_distances(Q, X, "mahalanobis"), expected, rtol=1e-7)


def test_mahalanobis_ignores_units_offsets_and_other_queries():
    X = np.rint(MIXED[:300, :3] * 64)
    expected = knn.pairwise_distances(X[:5], X, "mahalanobis")
    moved = X * [2.0**-500, 1, 2.0**500] + [0, 2.0**40, 0]
    assert_allclose(knn.pairwise_distances(moved[:5], moved, "mahalanobis"), expected, rtol=1e-12)
    assert_array_equal(knn.pairwise_distances(X[2:3], X, "mahalanobis")[0], expected[2])


def test_a_semi_definite_vi_works():
    root = rng.normal(size=(4, 2))
    X = MIXED[:20, :4]
    found = knn.pairwise_distances(X, metric="mahalanobis", VI=root @ root.T)
    assert_allclose(found, cdist(X @ root, X @ root), rtol=1e-9)


def test_cosine_takes_any_magnitude():
    X = np.array([[1e-320, 0], [3e300, 4e300], [-1e-200, 0]])
    assert_allclose(knn.pairwise_distances(X, metric="cosine")[0], [0, 0.4, 2])


def test_nearby_places_keep_their_digits_in_float32():
    places = (np.radians([48.2, 16.4]) + PLACES[:200] * 1e-5).astype(np.float32)
    expected = haversine_distances(places.astype(float))
    assert_allclose(knn.pairwise_distances(places, metric="haversine"), expected, rtol=1e-4)


@pytest.mark.parametrize("entry", [knn.pairwise_distances, knn.build_index])
@pytest.mark.parametrize(
    ("X", "params", "message"),
    [
        ([[1, 2], [0, 0]], {"metric": "cosine"}, "only zeros in row 1"),
        ([[1, 2], [0, np.nan]], {"metric": "cosine"}, "NaN at row 1, column 1"),
        ([[1, 2], [0, np.inf]], {"metric": "haversine"}, "infinity at row 1, column 1"),
        ([[1, 2], [0, np.nan]], {"metric": "mahalanobis"}, "NaN at row 1, column 1"),
        ([[1, 2], [0, np.nan]], {"metric": "gower"}, "NaN at row 1, column 1"),
        ([[1, 2], [0, np.nan]], {"metric": "hamming"}, "NaN at row 1, column 1"),
        ([[0, 0], [48.2, 16.4]], {"metric": "haversine"}, "latitude .* row 1.*radians"),
        ([[0, 0, 0]], {"metric": "haversine"}, "two columns"),
        ([[1, 2]], {"metric": "mahalanobis"}, "two rows"),
        ([[1, 2]], {"metric": "mahalanobis", "VI": [[1, 2], [2, 1]]}, "semi-definite"),
        ([[1, 2]], {"metric": "mahalanobis", "VI": [[1e9, 0], [0, -1e-3]]}, "semi-definite"),
        ([[1, 2]], {"metric": "mahalanobis", "VI": [[0, 0.1], [0.1, 1]]}, "semi-definite"),
        ([[1, 2]], {"metric": "mahalanobis", "VI": np.eye(3)}, "VI must have shape"),
        ([[1, 2]], {"metric": "cosine", "w": [1, 2]}, "no parameter 'w'"),
        ([[1, 2]], {"metric": "precomputed"}, "only in the estimators"),
    ],
)
def test_what_a_metric_cannot_take_is_refused(entry, X, params, message):
    with pytest.raises((ValueError, TypeError), match=message):
        entry(X, **params)


def test_two_points_give_a_float():
    assert knn.paired_distances([0, 0], np.array([3, 4])) == 5.0
    assert type(knn.paired_distances([1, 0], [0, 1], "cosine")) is float
    with pytest.raises(ValueError, match="X has 2 rows, but Y has 1"):
        knn.paired_distances([[0], [1]], [[1]])


def test_paired_rows_of_any_magnitude_are_right():
    X = np.array([[3, 4], [3e30, 4e30]], np.float32)
    assert_allclose(knn.paired_distances(X, np.zeros_like(X)), [5, 5e30], rtol=1e-6)


def test_similarities():
    X = CODES[:20] + 1
    assert_allclose(knn.pairwise_similarities(X), 1 / (1 + cdist(X, X)))
    assert_allclose(knn.pairwise_similarities(X[:3], X, kind="negative"), -cdist(X[:3], X))
    shared = (X[:, None] == X).mean(axis=2)
    assert_allclose(knn.pairwise_similarities(X, metric="hamming", kind="complement"), shared)
    with pytest.raises(ValueError, match="bounded metric"):
        knn.pairwise_similarities(X, kind="complement")


def test_given_distances_find_what_the_named_metric_does():
    X, Q = CODES[:60], CODES[60:70]
    named = knn.NearestNeighbors(4, radius=1.25, metric="manhattan").fit(X)
    function = knn.NearestNeighbors(
        4,
        radius=1.25,
        metric=lambda a, b, order: np.linalg.norm(a - b, order),
        metric_params={"order": 1},
    ).fit(X)
    matrix = knn.NearestNeighbors(4, radius=1.25, metric="precomputed").fit(
        cdist(X, X, "cityblock")
    )
    for model, queries in ((function, Q), (matrix, cdist(Q, X, "cityblock"))):
        assert_same(model.kneighbors(queries), named.kneighbors(Q))
        assert_same(model.kneighbors(), named.kneighbors())
        for ours, theirs in zip(
            model.radius_neighbors(queries), named.radius_neighbors(Q), strict=True
        ):
            assert_same(ours, theirs)
        assert_same(model.radius_neighbors()[1], named.radius_neighbors()[1])


def test_a_precomputed_matrix_is_split_by_cross_validation():
    X, y = MIXED[:150], MIXED[:150, 0] > 3
    ours = cross_val_score(knn.KNeighborsClassifier(metric="precomputed"), cdist(X, X), y)
    assert_array_equal(ours, cross_val_score(neighbors.KNeighborsClassifier(), X, y))


def test_a_precomputed_model_passes_the_estimator_checks():
    with warnings.catch_warnings(action="ignore"):
        results = check_estimator(knn.KNeighborsRegressor(metric="precomputed"), on_fail=None)
    assert [r["check_name"] for r in results if r["status"] == "failed"] == []


@pytest.mark.parametrize(
    ("metric", "X", "message"),
    [
        ("precomputed", [[0, 1, 2], [1, 0, 2]], "square"),
        ("precomputed", [[0, -1], [1, 0]], "negative value at row 0, column 1"),
        (lambda a, b: np.nan, [[0], [1]], "distance nan"),
    ],
)
def test_bad_given_distances_are_refused(metric, X, message):
    with pytest.raises(ValueError, match=message):
        knn.NearestNeighbors(1, metric=metric).fit(X).kneighbors()


@pytest.mark.parametrize("k", [1, 3, 200])
def test_a_large_precomputed_matrix_keeps_the_order_of_ties(k):
    X = np.random.default_rng(0).integers(0, 12, (900, 3)).astype(float)
    plain, matrix = knn.NearestNeighbors(k, radius=2).fit(X), knn.pairwise_distances(X)
    given = knn.NearestNeighbors(k, radius=2, metric="precomputed").fit(matrix)
    assert_same(given.kneighbors(matrix), plain.kneighbors(X))
    assert_same(given.kneighbors(), plain.kneighbors())
    assert_same(given.radius_neighbors()[1], plain.radius_neighbors()[1])
    matrix[850, 7] = -1
    with pytest.raises(ValueError, match="negative value at row 850, column 7"):
        given.kneighbors(matrix)


@pytest.mark.parametrize("metric", ["euclidean", "gower"])
def test_an_empty_row_is_the_least_similar(metric):
    X, Y = [[0.0, 1]], [[0, 2], [np.nan, np.nan], [3, 5]]
    matrix = knn.pairwise_distances(X, Y, metric, missing="allow")
    kinds = {"inverse": 1 / (1 + matrix), "negative": -matrix, "complement": 1 - matrix}
    for kind in list(kinds)[: 3 if metric == "gower" else 2]:
        found = knn.pairwise_similarities(X, Y, metric, kind, missing="allow")
        assert_same([found], [kinds[kind]])


def test_mahalanobis_of_few_wide_rows_takes_the_pseudo_inverse():
    rows, queries = np.random.default_rng(0).normal(size=(2, 10, 30)) * np.arange(1, 31)
    expected = cdist(queries, rows, "mahalanobis", VI=np.linalg.pinv(np.cov(rows.T), 1e-10))
    assert_allclose(knn.pairwise_distances(queries, rows, "mahalanobis"), expected, rtol=1e-8)
    # Whitened, n independent rows are the corners of a regular simplex.
    wide = np.random.default_rng(0).random((9, 100_000))
    assert_allclose(knn.pairwise_distances(wide, metric="mahalanobis", condensed=True), 4)


def test_a_misspelt_keyword_gets_a_suggestion():
    with pytest.raises(TypeError, match="Did you mean 'leaf_size'"):
        knn.KDTree([[0.0]], leafsize=16)
