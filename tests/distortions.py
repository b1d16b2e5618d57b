"""Ways to make rows and queries hard for 8-bit codes, and a comparison of every kind of search."""

import numpy as np
from probes import INSTRUCTION_SET
from reference import assert_same

HAS_SCREEN = INSTRUCTION_SET != "baseline"  # It needs products of bytes.
SCREEN = "screen" if HAS_SCREEN else "scan"
TOP_CODE = 255 if INSTRUCTION_SET == "avx512" else 180


def outlier(rng, X, Q):
    X[rng.integers(len(X), size=3)] *= 1e7
    Q[0] = X[np.abs(X).max(axis=1).argmax()] + 1
    return X, Q


def one_huge_column(rng, X, Q):
    scales = np.append(1e6, np.ones(X.shape[1] - 1))
    return X * scales, Q * scales


def queries_outside(rng, X, Q):
    return X, Q * 10 ** rng.uniform(0, 6, (len(Q), 1))


def near_equal_distances(rng, X, Q):
    return X / np.linalg.norm(X, axis=1, keepdims=True), Q * 10 ** rng.uniform(-9, -1, (len(Q), 1))


def all_equal(rng, X, Q):
    return np.broadcast_to(Q[0], X.shape), Q


def heavy_tails(rng, X, Q):
    return np.exp(2 * X), np.exp(2 * Q)


def tight_clusters(rng, X, Q):
    centres = X[: rng.choice([3, 30, 300])] * 10 ** rng.uniform(1, 5)
    return (rows + centres[rng.integers(len(centres), size=len(rows))] for rows in (X, Q))


def between_codes(rng, X, Q):
    """Values at the rounding boundaries of the grid: the worst residuals."""
    X, Q = (np.rint(12 * rows) + 90.5 + rng.choice([-1e-3, 1e-3], rows.shape) for rows in (X, Q))
    X[: len(X) // 3] = rng.choice([0, TOP_CODE], (len(X) // 3, X.shape[1]))  # Each column spans it.
    return X, Q


def approaching(rng, X, Q):
    return X[np.argsort(-np.linalg.norm(X, axis=1))], Q / 100


def offset(rng, X, Q):
    return X / 100 + 1e4, Q / 100 + 1e4


DISTORTIONS = [
    outlier,
    one_huge_column,
    queries_outside,
    near_equal_distances,
    all_equal,
    heavy_tails,
    tight_clusters,
    between_codes,
    approaching,
    offset,
]


def some_weights(rng, d):
    """A quarter of them are 0."""
    return rng.choice([0, 0.01, 1, 7], d) + np.eye(1, d)[0]


def assert_same_searches(index, judge, Q, k):
    """Each radius is the k-th distance, so that a row lies exactly on it."""
    expected = judge.query(Q, k)
    assert_same(index.query(Q, k), expected)
    radii = expected[0][:, -1]
    assert_same(index.query(Q, k, max_distance=radii), expected)
    within = judge.query_radius(Q, radii)
    assert_same(index.query_radius(Q, radii), within)
    assert_same([index.count_radius(Q, radii)], [np.diff(within[2])])
