"""Accuracy and R²."""

import numpy as np
import pytest

from knn import KNeighborsRegressor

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
