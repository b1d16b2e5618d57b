import pickle

import pytest

import knn

pytestmark = pytest.mark.benchmark(group="indexes", max_time=0.2)


@pytest.fixture(params=["KDTree", "BruteForce"])
def build(request):
    return getattr(knn, request.param)


@pytest.fixture
def X(rows, build):
    """Data of a shape that suits the index."""
    return rows(100_000, 3) if build is knn.KDTree else rows(10_000, 16)


@pytest.fixture
def Q(rows, X):
    return rows(len(X) // 10, X.shape[1])


@pytest.fixture
def radius(build, X, Q):
    """Holds about twenty rows."""
    return float(build(X).query(Q, 20)[0][:, -1].mean())


def test_build(benchmark, build, X, dtype):
    benchmark(build, X.astype(dtype))


@pytest.mark.parametrize("d", [3, 16, 128])
def test_build_index(benchmark, rows, d):
    benchmark(knn.build_index, rows(50_000, d))


@pytest.mark.parametrize("k", [1, 10, 300])
def test_query(benchmark, build, X, Q, k, dtype):
    benchmark(build(X.astype(dtype)).query, Q.astype(dtype), k)


def test_query_by_metric(benchmark, build, X, Q, metric):
    benchmark(build(X, **metric).query, Q, 10)


def test_query_one_point(benchmark, build, X, Q):
    benchmark(build(X).query, Q[0], 5)


def test_query_own_rows(benchmark, build, X):
    benchmark(build(X).query, None, 5)


def test_query_with_max_distance(benchmark, build, X, Q, radius):
    benchmark(build(X).query, Q, 10, max_distance=radius / 2)


@pytest.mark.parametrize("method", ["query_radius", "count_radius"])
def test_radius(benchmark, build, X, Q, radius, method):
    benchmark(getattr(build(X), method), Q, radius)


def test_pickle(benchmark, build, X):
    index = build(X)
    benchmark(lambda: pickle.loads(pickle.dumps(index)))
