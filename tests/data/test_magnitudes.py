"""The unit of the rows, and the way that they are stored, change no result."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import knn
from knn import KNeighborsClassifier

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
