"""What a fit drew, chose or was told survives a file and a pickle."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import knn


@pytest.fixture(params=["file", "pickle"])
def stored(request, tmp_path):
    def through_a_file(model):
        knn.save(model, tmp_path / "model.knn")
        return knn.load(tmp_path / "model.knn")

    return through_a_file if request.param == "file" else lambda m: pickle.loads(pickle.dumps(m))


@pytest.mark.parametrize("random_state", [None, 7])
def test_even_votes_fall_as_they_did(stored, random_state):
    model = knn.KNeighborsClassifier(4, tie_break="random", random_state=random_state)
    model.fit([[0], [1], [2], [3]], list("abcd"))
    Q = np.arange(100.0)[:, None]
    assert_array_equal(stored(model).predict(Q), model.predict(Q))


def test_the_chosen_k_is_kept_and_not_chosen_again(stored):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 2))
    y = X[:, 0] + rng.normal(size=200) / 4
    model = knn.KNeighborsRegressor("auto").fit(X, y)
    chosen = model.n_neighbors_
    assert knn.select_k(model.set_params(weights="distance"), X, y).best_k != chosen
    assert stored(model).n_neighbors_ == chosen


@pytest.mark.parametrize("kind", [knn.StandardScaler, knn.NCA])
def test_a_transformer_still_gives_frames(stored, kind):
    X = pd.DataFrame({"a": [1.0, 2, 4], "b": [0.0, 5, 1]})
    model = kind().set_output(transform="pandas").fit(X, [0, 1, 1])
    pd.testing.assert_frame_equal(stored(model).transform(X), model.transform(X))
