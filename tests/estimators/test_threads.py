"""Any number of threads may share a fitted model."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
from numpy.testing import assert_array_equal

from knn import KNeighborsClassifier, KNeighborsRegressor

BYTES = np.random.default_rng(0).integers(0, 256, (60, 3), np.uint8)
X = BYTES.astype(float)


def table(rows):
    frame = pd.DataFrame(np.asarray(rows, rows.dtype.newbyteorder("=")), columns=list("abc"))
    return frame.assign(b=frame.b.where(frame.index != 3), kind=["u", "v"] * 30)


def test_threads_that_meet_the_first_gap_together_agree():
    model = KNeighborsRegressor().fit(table(X).dropna(), np.arange(59.0))
    expected = pickle.loads(pickle.dumps(model)).predict(table(X))
    with ThreadPoolExecutor(8) as pool:
        for found in pool.map(model.predict, [table(X) for _ in range(8)]):
            assert_array_equal(found, expected)


def sample(n=200, classes=4, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, 3)), rng.integers(classes, size=n), rng.normal(size=(60, 3))


def test_threads_share_a_model():
    X, y, _ = sample(3000)
    model = KNeighborsClassifier(20, weights="distance").fit(X, y)
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(model.predict_proba, [X + 0.1] * 8))
    assert_array_equal(results, [model.set_params(n_jobs=1).predict_proba(X + 0.1)] * 8)
