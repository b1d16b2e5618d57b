import numpy as np
import pytest


@pytest.fixture(params=["float32", "float64"])
def dtype(request):
    return request.param


@pytest.fixture(params=["euclidean", "sqeuclidean", "manhattan", "chebyshev", "minkowski"])
def metric(request):
    """The keywords that name a metric."""
    return {"metric": request.param} | ({"p": 3} if request.param == "minkowski" else {})


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    return lambda n, d, dtype="float64": rng.random((n, d), dtype)
