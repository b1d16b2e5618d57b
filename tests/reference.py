"""The textbook formulas in plain NumPy, which the kernels are held against."""

import numpy as np

METRICS = [
    ("euclidean", {}),
    ("sqeuclidean", {}),
    ("manhattan", {}),
    ("chebyshev", {}),
    ("minkowski", {"p": 3}),
    ("minkowski", {"p": 1.5}),
    ("minkowski", {"p": 0.5}),
]
POWERS = {"euclidean": 2, "sqeuclidean": 2, "manhattan": 1, "chebyshev": np.inf, "minkowski": 2}


def distances(Q, X, metric="euclidean", p=None, w=None):
    p = POWERS[metric] if p is None else p
    gaps = np.abs(np.asarray(Q, np.float64)[:, None] - np.asarray(X, np.float64))
    w = np.ones(gaps.shape[2]) if w is None else np.asarray(w, np.float64)
    if p == np.inf:
        return gaps[..., w > 0].max(axis=2)
    total = (w * gaps**p).sum(axis=2)
    return total if metric == "sqeuclidean" else total ** (1 / p)


def nearest(matrix, k):
    order = np.argsort(matrix, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(matrix, order, axis=1), order


def assert_same(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_array_equal(ours, theirs)
