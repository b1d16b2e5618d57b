"""Accuracy and R²."""

import numpy as np
import pytest
from sklearn.metrics import r2_score

from knn import KNeighborsClassifier, KNeighborsRegressor

LINE = [[1], [2], [3], [4]]


def test_score_where_r_squared_has_no_variance():
    model = KNeighborsRegressor(1).fit(LINE[:3], [0.1] * 3)
    assert model.score(LINE[:3], [0.1] * 3) == 1
    assert model.score(LINE[:3], [0.7] * 3) == 0
    with pytest.warns(UserWarning, match="one row"):
        assert np.isnan(model.score([[1]], [0.1]))


@pytest.mark.parametrize("weights", [[1, 1], [0] * 4, [1, 1, -1, 1], [1, np.nan, 1, 1]])
def test_bad_sample_weights(weights):
    with pytest.raises(ValueError, match="sample_weight"):
        KNeighborsRegressor(1).fit(LINE, [1, 2, 3, 4]).score(LINE, [1, 2, 3, 4], weights)


def test_a_row_of_weight_0_gives_a_constant_column_no_variance():
    model = KNeighborsRegressor(1).fit(LINE, [0.3] * 4)
    for first in np.arange(1, 20) / 7:
        assert model.score(LINE, [first, 0.1, 0.1, 0.1], [0, 1, 2, 4]) == 0


@pytest.mark.parametrize("size", [5e-324, 1, 4e307])
def test_sample_weights_of_any_magnitude(size):
    weights, y = size * np.array([1, 2, 3, 4]), [1, 2, 3, 5]
    assert KNeighborsClassifier(1).fit(LINE, [1, 2, 3, 4]).score(LINE, y, weights) == pytest.approx(
        0.6
    )
    found = KNeighborsRegressor(1).fit(LINE, [1, 2, 3, 4]).score(LINE, y, weights)
    assert found == pytest.approx(r2_score(y, [1, 2, 3, 4], sample_weight=[1, 2, 3, 4]))


@pytest.mark.parametrize("kind", [KNeighborsClassifier, KNeighborsRegressor])
def test_what_cannot_be_scored_is_refused(kind):
    model = kind(1).fit(LINE, [1, 2, 3, 4])
    with pytest.raises(ValueError, match=r"y has 2 column\(s\), but the model predicts 1"):
        model.score(LINE, np.ones((4, 2)))
    with pytest.raises(ValueError, match="no rows to score"):
        model.score(np.empty((0, 1)), [])
