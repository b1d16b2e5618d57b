import pytest

import knn

pytestmark = pytest.mark.benchmark(group="estimators", max_time=0.2)


@pytest.fixture
def X(rows):
    return rows(20_000, 8)


@pytest.fixture
def y(X):
    return X.argmax(axis=1)


@pytest.fixture
def Q(rows):
    return rows(1_000, 8)


@pytest.mark.parametrize("scale", [None, "standard", "minmax"])
def test_fit(benchmark, X, y, scale):
    benchmark(knn.KNeighborsClassifier(scale=scale).fit, X, y)


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"weights": "distance"},
        {"weights": "distance", "n_neighbors": "all"},
        {"tie_break": "first"},
        {"tie_break": "random", "random_state": 0},
        {"class_weight": "balanced"},
        {"scale": "standard"},
    ],
    ids=lambda parameters: "-".join(map(str, parameters.values())) or "default",
)
def test_classify(benchmark, X, y, Q, parameters):
    benchmark(knn.KNeighborsClassifier(**parameters).fit(X, y).predict, Q)


def test_classify_one_row(benchmark, X, y, Q):
    benchmark(knn.KNeighborsClassifier().fit(X, y).predict, Q[:1])


def test_probabilities(benchmark, X, y, Q):
    benchmark(knn.KNeighborsClassifier().fit(X, y).predict_proba, Q)


@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_regress(benchmark, X, Q, weights):
    benchmark(knn.KNeighborsRegressor(weights=weights).fit(X, X.sum(axis=1)).predict, Q)


def test_automatic_fit(benchmark, X, y):
    benchmark(knn.AutoClassifier().fit, X, y)


@pytest.mark.parametrize("count", [1, None], ids=["one", "all"])
def test_automatic_prediction(benchmark, X, Q, count):
    benchmark(knn.AutoRegressor().fit(X, X.sum(axis=1)).predict, Q[:count])


@pytest.mark.parametrize("method", ["kneighbors", "kneighbors_graph"])
def test_nearest_neighbors(benchmark, X, Q, method):
    benchmark(getattr(knn.NearestNeighbors().fit(X), method), Q)


@pytest.mark.parametrize("method", ["radius_neighbors", "radius_neighbors_graph"])
def test_radius_neighbors(benchmark, X, Q, method):
    benchmark(getattr(knn.NearestNeighbors().fit(X), method), Q, 0.35)


@pytest.mark.parametrize("scaler", ["StandardScaler", "MinMaxScaler"])
def test_scaler(benchmark, rows, scaler, dtype):
    benchmark(getattr(knn, scaler)().fit_transform, rows(100_000, 16, dtype))
