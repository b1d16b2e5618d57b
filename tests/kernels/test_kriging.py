"""The loops behind the automatic estimators, against dense float64 algebra."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from probes import kriging_errors, kriging_weights, smoothed

import knn

N, COUNT = 150, 19  # The queries fill no whole number of vectors.


def problem(k, d):
    rng = np.random.default_rng(k + d)
    points, queries = (rng.normal(size=(n, d)).astype(np.float32) for n in (N, COUNT))
    return points, queries, np.array([rng.permutation(N)[:k] for _ in queries])


def solved(points, queries, neighbors, signal):
    """Ordinary kriging as textbooks give it: the variogram's system, bordered by ones."""

    def variogram(offsets):
        return signal * (np.sqrt(1 + np.square(offsets).sum(axis=-1)) - 1)

    near, (count, k) = points[neighbors].astype(float), neighbors.shape
    system, right = np.ones((count, k + 1, k + 1)), np.ones((count, k + 1, 1))
    system[:, :k, :k] = variogram(near[:, :, None] - near[:, None]) - np.eye(k)
    system[:, k, k], right[:, :k, 0] = 0, variogram(near - queries[:, None])
    return np.linalg.solve(system, right)[:, :k, 0]


@pytest.mark.parametrize("signal", [0.01, 1, 30])
@pytest.mark.parametrize(("k", "d"), [(1, 1), (2, 3), (7, 8), (8, 1), (9, 17), (24, 5), (128, 33)])
def test_the_weights_solve_the_kriging_system(k, d, signal):
    given = *problem(k, d), signal
    assert_allclose(kriging_weights(*given), solved(*given), atol=1e-3)


def test_neighbours_at_the_query_share_its_weight_evenly():
    points = np.ones((N, 3), np.float32)
    assert_allclose(kriging_weights(points, points[:COUNT], problem(20, 3)[2], 50), 0.05, rtol=1e-6)


@pytest.mark.parametrize("signal", [1e-8, 1e8])
def test_an_extreme_signal_gives_finite_weights_for_clumped_neighbours(signal):
    points, queries, neighbors = problem(64, 2)
    weights = kriging_weights(points.round(), queries, neighbors, signal)
    assert_allclose(weights.sum(axis=1), 1, atol=1e-3)


def test_a_querys_weights_do_not_depend_on_its_batch_or_on_spare_neighbours():
    points, queries, neighbors = problem(21, 6)
    together = kriging_weights(points, queries, neighbors[:, :13], 2, n_jobs=3)
    for i in range(COUNT):
        alone = kriging_weights(points, queries[[i]], neighbors[[i], :13], 2)
        assert_array_equal(alone[0], together[i])


@pytest.mark.parametrize("is_full", [False, True], ids=["scales", "matrix"])
@pytest.mark.parametrize("classes", [1, 4])
@pytest.mark.parametrize(("k", "d"), [(2, 2), (8, 3), (13, 9)])
def test_the_gradient_is_that_of_finite_differences(k, d, classes, is_full):
    points, queries, neighbors = problem(k, d)
    rng = np.random.default_rng(0)
    codes, values = np.arange(N) % classes, rng.normal(size=N) if classes == 1 else np.ones(N)
    targets, own = np.eye(classes)[codes] * values[:, None], rng.integers(N, size=COUNT)
    scales, signal = rng.uniform(0.5, 2, d), 1.7

    def errors(move):
        further = np.eye(d) + move[1:].reshape(d, d) if is_full else np.diag(np.exp(move[1:]))
        mapped = (rows * scales @ further for rows in (points, queries))
        weights = solved(*mapped, neighbors, signal * np.exp(move[0]))
        predicted = np.einsum("qk,qkc->qc", weights, targets[neighbors])
        return np.square(predicted - targets[own]).sum(axis=1)

    given = points, queries, neighbors, scales, signal, (codes, values), own, is_full
    found, gradient = kriging_errors(*given)
    steps = 1e-5 * np.eye(1 + (d * d if is_full else d))
    slopes = np.array([(errors(step) - errors(-step)).sum() / 2e-5 for step in steps])
    assert_allclose(found, errors(0 * steps[0]), rtol=2e-3, atol=1e-4)
    assert_allclose(gradient, slopes, atol=2e-3 * np.abs(slopes).max())


@pytest.mark.parametrize(("size", "width"), [(2, 1), (9, 1), (35, 5)])
def test_the_smoother_solves_the_penalised_normal_equations(size, width):
    rng = np.random.default_rng(size)
    slots = rng.integers(size, size=50).astype(np.int32)  # Some may be empty.
    residuals, effects = rng.normal(size=(50, width)).astype("f4"), rng.normal(size=(size, width))
    design, steps = np.eye(size)[slots], np.diff(np.eye(size), axis=0)
    links = np.append(rng.uniform(0, 40, size - 2), [0, 0])  # The missing cells' slot is free.
    normal = design.T @ design + steps.T @ (links[:-1, None] * steps) + 0.01 * np.eye(size)
    wanted = np.linalg.solve(normal, design.T @ (residuals + effects[slots]))
    fitted, energy = smoothed(slots, residuals, effects, links, normal.diagonal().copy())
    assert_allclose(fitted, wanted, atol=1e-5)
    assert energy == pytest.approx(np.square(wanted[slots]).sum(), rel=1e-4)


@pytest.mark.parametrize("n", [150, 2600])  # The larger also tries a full matrix.
def test_a_whole_fit_predicts(n):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n + 101, 4))
    X[:, 2] = rng.integers(3, size=len(X))
    y = X[:, 0] + X[:, 1] + (X[:, 2] == 1)
    X[::7, 3] = np.nan
    for kind, target in ((knn.AutoRegressor, y), (knn.AutoClassifier, np.digitize(y, [-1, 1]))):
        assert kind({2: "nominal"}).fit(X[:n], target[:n]).score(X[n:], target[n:]) > 0.85
