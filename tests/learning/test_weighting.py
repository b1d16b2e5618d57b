import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import digamma
from sklearn.feature_selection import mutual_info_classif, mutual_info_regression

import knn

N = 20_000
LN2 = np.log(2)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_counts_are_exact(frame):
    table = frame(
        {"same": list("aaaabbbb"), "unrelated": list("abababab"), "noisy": list("aaabbbba")}
    )
    flipped = LN2 + 0.25 * np.log(0.25) + 0.75 * np.log(0.75)
    assert_allclose(knn.mutual_info(table, [0] * 4 + [1] * 4), [LN2, 0, flipped], atol=1e-15)


@pytest.mark.parametrize("correlation", [0, 0.5, 0.9])
@pytest.mark.parametrize("step", [1e-9, 0.02, 0.1])
def test_correlated_normals_even_when_rounded(rng, correlation, step):
    x, noise = rng.normal(size=(2, N))
    y = correlation * x + np.sqrt(1 - correlation**2) * noise
    found = knn.mutual_info(np.rint(x / step)[:, None], y)
    assert_allclose(found, -np.log(1 - correlation**2) / 2, atol=0.015)


@pytest.mark.parametrize("levels", [2, 6, 5000, 10**9])
def test_half_overlapping_classes_with_repeated_values(rng, levels):
    y = rng.integers(0, 2, N)
    x = rng.integers(0, levels, N) + y * (levels // 2)
    assert_allclose(knn.mutual_info(x[:, None], y), LN2 / 2, atol=0.01)


def test_a_nominal_column_against_numbers(rng, frame):
    side = rng.random(N) < 0.5
    assert_allclose(
        knn.mutual_info(frame({"side": side}), rng.random(N) + side / 2), LN2 / 2, atol=0.01
    )


def test_distinct_values_give_the_published_estimators(rng):
    X = rng.normal(size=(500, 3))
    numbers = X[:, 0] + X[:, 1] ** 2
    classes = np.digitize(numbers, [0, 1, 2])
    assert_allclose(knn.mutual_info(X, classes), mutual_info_classif(X, classes), atol=1e-9)
    assert_allclose(knn.mutual_info(X, numbers), mutual_info_regression(X, numbers), atol=1e-9)


def test_small_classes_use_the_neighbours_that_they_have():
    x, y = [0, 1, 10, 11.5, 14, 5], list("aabbbc")  # c has none, and is left out.
    expected = digamma(5) - (2 * digamma(2) + 3 * digamma(3)) / 5
    assert_allclose(knn.mutual_info(np.array(x)[:, None], y), expected)


@pytest.mark.parametrize("y", [np.arange(90) % 3, np.arange(90) / 7])
def test_a_constant_column_has_none_and_the_rest_repeats(rng, y):
    X = np.column_stack([np.full(90, 14.62), np.rint(y) + rng.integers(0, 9, 90), y])
    found = knn.mutual_info(X, y)
    assert found[0] == 0 < found[2]
    assert_array_equal(knn.mutual_info(X, y), found)
    assert_array_equal(knn.mutual_info(X * 2.0**900, y), found)
    assert knn.mutual_info(X, y, {2: "ignore"})[2] == 0


def test_missing_cells_are_one_more_value(rng, frame):
    y = rng.integers(0, 2, N)
    table = {
        "hidden at random": np.where(rng.random(N) < 0.3, np.nan, y + rng.random(N)),
        "hidden by class": np.where(y, np.nan, rng.random(N)),
        "empty": np.full(N, np.nan),
        "noise": rng.random(N),
    }
    assert_allclose(knn.mutual_info(frame(table), y), [0.7 * LN2, LN2, 0, 0], atol=0.01)


@pytest.mark.parametrize("kind", [knn.KNeighborsClassifier, knn.KNeighborsRegressor])
def test_weights_are_the_information_or_equal_if_there_is_none(rng, frame, kind):
    y = rng.integers(0, 2, 600) if kind is knn.KNeighborsClassifier else rng.random(600)
    noise = {"z": rng.random(600), "b": rng.choice(list("pqr"), 600), "c": rng.integers(0, 40, 600)}
    model = kind(feature_weights="mutual_info")
    assert model.fit(frame(noise), y).feature_weights_.tolist() == [1, 1, 1]
    table = frame(noise | {"signal": y + rng.random(600) / 4})
    information = knn.mutual_info(table, y)
    assert information.argmax() == 3
    assert_allclose(model.fit(table, y).feature_weights_, information, atol=0.01)
    weighted = kind(feature_weights=model.feature_weights_).fit(table, y)
    assert_array_equal(model.kneighbors(), weighted.kneighbors())


@pytest.mark.parametrize("outlier", [999, -9999, 1e9, 1e20, 1e300])
def test_one_outlier_hides_no_information(outlier):
    column, noise = np.random.default_rng(0).normal(size=(2, 2000, 1))
    spoiled = np.vstack([[outlier], column[1:]])
    for target in (column[:, 0] > 0, (column + 0.3 * noise)[:, 0]):
        expected = knn.mutual_info(column, target)
        assert_allclose(knn.mutual_info(spoiled, target), expected, atol=0.05)


def test_several_columns_of_y_count_alike():
    y = [[0, 0], [0, 1], [1, 0], [1, 1]]
    assert_allclose(knn.mutual_info([[0], [0], [1], [1]], y, {0: "nominal"}), LN2 / 2)
