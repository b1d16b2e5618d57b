import statistics
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from probes import standardised_in_parts
from sklearn import preprocessing

from knn import MinMaxScaler, StandardScaler

SCALERS = [StandardScaler, MinMaxScaler]
FINITE = st.floats(allow_nan=False, allow_infinity=False)


@pytest.mark.parametrize("kind", SCALERS)
@pytest.mark.parametrize("shape", [(30, 4), (70_000, 3), (300, 700)])
def test_agrees_with_scikit_learn(kind, shape):
    X = np.random.default_rng(0).lognormal(size=shape)
    X.flags.writeable = False
    ours, theirs = kind().fit(X), getattr(preprocessing, kind.__name__)().fit(X)
    assert_allclose(ours.transform(2 * X), theirs.transform(2 * X), atol=1e-12)
    assert_allclose(ours.inverse_transform(ours.transform(X)), X)
    for name in ["mean_", "scale_"] if kind is StandardScaler else ["data_min_", "data_max_"]:
        assert_allclose(getattr(ours, name), getattr(theirs, name))


@pytest.mark.parametrize("with_mean", [True, False])
@pytest.mark.parametrize("with_std", [True, False])
def test_either_step_of_standardising_can_be_left_out(with_mean, with_std):
    X, params = (
        [[1, 5, -300], [2, 5, 40], [9, 5, 7]],
        {"with_mean": with_mean, "with_std": with_std},
    )
    scaler = StandardScaler(**params).fit(X)
    assert_allclose(scaler.transform(X), preprocessing.StandardScaler(**params).fit_transform(X))
    assert_allclose(scaler.inverse_transform(scaler.transform(X)), X)
    with pytest.raises(TypeError, match="with_std"):
        scaler.set_params(with_std="no").fit(X)


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.lists(FINITE, min_size=2, max_size=8, unique=True), st.integers(1, 7))
def test_any_finite_column_scales_as_in_exact_arithmetic(values, cut):
    X, exact = np.array(values)[:, None], list(map(Fraction, values))
    unit_range = [float((x - min(exact)) / (max(exact) - min(exact))) for x in exact]
    assert_allclose(MinMaxScaler().fit_transform(X)[:, 0], unit_range, atol=1e-15)
    mean, variance = statistics.mean(exact), statistics.pvariance(exact)
    standard = [float((x - mean) ** 2 / variance) ** 0.5 * (1 if x > mean else -1) for x in exact]
    assert_allclose(StandardScaler().fit_transform(X)[:, 0], standard, atol=1e-14)
    merged = standardised_in_parts([part for part in (X[:cut], X[cut:]) if len(part)])
    assert_allclose(merged[:, 0], standard, atol=1e-14)


@pytest.mark.parametrize("kind", SCALERS)
@pytest.mark.parametrize("n_rows", [7, 100_000])
@pytest.mark.parametrize(("dtype", "offset"), [(np.float64, 2.0**52), (np.float32, 2.0**23)])
def test_an_offset_costs_no_digits(kind, n_rows, dtype, offset):
    X = np.random.default_rng(0).integers(3, size=(n_rows, 2)).astype(dtype)
    scaler = kind().fit(X + offset)
    scaled = scaler.transform(X + offset)
    assert scaled.dtype == dtype
    assert_allclose(scaled, kind().fit_transform(X), atol=1e-10)
    assert_array_equal(scaler.inverse_transform(scaled), X + offset)


@pytest.mark.parametrize("kind", SCALERS)
@pytest.mark.parametrize("n_rows", [1, 7, 50_000])
def test_a_constant_column_becomes_exactly_zero(kind, n_rows):
    X = np.tile([14.62, 0, -1.7e308, 5e-324], (n_rows, 1))
    scaler = kind().fit(X)
    assert not scaler.transform(X).any()
    assert_array_equal(scaler.inverse_transform(np.zeros((1, 4))), X[:1])
    assert scaler.transform(X[:1] + 2)[0, 0] == pytest.approx(2)


@pytest.mark.parametrize("kind", SCALERS)
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_a_bad_cell_is_located_and_the_fit_is_kept(kind, value, word):
    X = np.ones((80_000, 2))
    X[70_001, 1] = value
    scaler = kind().fit([[0, 0], [2, 2]])
    for method in (scaler.fit, scaler.transform, scaler.inverse_transform):
        with pytest.raises(ValueError, match=f"X has {word} at row 70001, column 1"):
            method(X)
    assert scaler.transform([[2, 2]]).tolist() == [[1, 1]]


@pytest.mark.parametrize("kind", SCALERS)
def test_a_result_that_overflows_is_refused(kind):
    scaler = kind().fit([[0], [1e-30]])
    for X in ([[0], [1e300]], np.array([[0], [1e30]], np.float32)):
        with pytest.raises(ValueError, match=r"row 1, column 0.*overflows"):
            scaler.transform(X)


@pytest.mark.parametrize("kind", SCALERS)
def test_frames_and_no_rows(kind):
    scaler = kind().fit(pd.DataFrame({"a": [0, 2], "b": [10, 30]}))
    assert scaler.transform(pd.DataFrame({"b": [30], "a": [2]})).tolist() == [[1, 1]]
    assert scaler.transform(np.empty((0, 2))).shape == (0, 2)
