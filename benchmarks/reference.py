"""Judges of answers, from float64 distances that owe nothing to knn."""

from collections.abc import Callable

import numpy as np

from benchmarks.case import Problem

# One query's row numbers, with the distances where a contestant is held to those too.
Neighbours = tuple[np.ndarray, np.ndarray | None]


def nearest(problem: Problem) -> Callable[[list[Neighbours]], bool]:
    """Compares distances, not row numbers, so that any order of ties is right."""
    k, tolerance = problem.options["k"], _tolerance(problem)
    exact = _distances(problem)
    best = [np.sort(np.partition(row, k - 1)[:k]) for row in exact]

    def is_right(answer: Neighbours, row: np.ndarray, wanted: np.ndarray) -> bool:
        return (
            len(answer[0]) == k
            and _is_sound(answer, row, tolerance)
            and np.allclose(np.sort(row[answer[0]]), wanted, rtol=tolerance, atol=0)
        )

    return lambda answers: all(map(is_right, answers, exact, best))


def own_nearest(problem: Problem) -> Callable[[list[Neighbours]], float]:
    """The recall of each row's nearest other rows. Of rows tied for last place, any will do."""
    k, tolerance = problem.options["k"], _tolerance(problem)
    exact = _distances(problem)
    exact[np.arange(len(exact)), problem.checked_rows()] = np.inf
    radii = [np.partition(row, k - 1)[k - 1] for row in exact]

    def hits(answer: Neighbours, row: np.ndarray, radius: float) -> int:
        if len(answer[0]) > k or not _is_sound(answer, row, tolerance):
            return 0
        missed = np.setdiff1d(np.flatnonzero(row < radius * (1 - tolerance)), answer[0])
        return min(np.count_nonzero(row[answer[0]] <= radius * (1 + tolerance)), k - len(missed))

    return lambda answers: float(sum(map(hits, answers, exact, radii)) / (k * len(exact)))


def within_radius(problem: Problem) -> Callable[[list[Neighbours]], bool]:
    """A row within rounding of the radius may fall on either side."""
    r, tolerance = problem.options["r"], _tolerance(problem)
    exact = _distances(problem)

    def is_right(answer: Neighbours, row: np.ndarray) -> bool:
        return bool(
            _is_sound(answer, row, tolerance)
            and (row[answer[0]] <= r * (1 + tolerance)).all()
            and np.isin(np.flatnonzero(row < r * (1 - tolerance)), answer[0]).all()
        )

    return lambda answers: all(map(is_right, answers, exact))


def majority(problem: Problem) -> Callable[[list[int]], bool]:
    """Any label with the most votes is right."""
    k = problem.options["k"]
    voters = problem.y[np.argpartition(_distances(problem), k - 1)[:, :k]]

    def is_right(label: int, labels: np.ndarray) -> bool:
        return np.count_nonzero(labels == label) == np.bincount(labels).max()

    return lambda answers: all(map(is_right, answers, voters))


def matrix(problem: Problem) -> Callable[[list[np.ndarray]], bool]:
    exact, tolerance = _distances(problem), _tolerance(problem)
    return lambda rows: np.allclose(rows, exact, rtol=tolerance, atol=0)


def _distances(problem: Problem) -> np.ndarray:
    from scipy.spatial.distance import cdist  # Here, to keep it out of the contestants' processes.

    Q, X = problem.Q[problem.checked_rows()].astype(float), problem.X.astype(float)
    match problem.options.get("metric", "euclidean"):
        case "haversine":
            halves = np.sin((Q[:, None] - X) / 2) ** 2
            cosines = np.cos(Q[:, :1]) * np.cos(X[:, 0])
            return 2 * np.arcsin(np.sqrt(halves[..., 0] + cosines * halves[..., 1]))
        case "mahalanobis":
            return cdist(Q, X, "mahalanobis", VI=np.linalg.inv(np.cov(X.T)))
        case metric:
            params = problem.options.get("params", {})
            return cdist(Q, X, metric.replace("manhattan", "cityblock"), **params)


def _tolerance(problem: Problem) -> float:
    """Bounds the relative rounding error of a sum over the columns."""
    usual = (problem.X.shape[1] + 4) * float(np.finfo(np.promote_types(problem.X.dtype, "f")).eps)
    return problem.options.get("tolerance", usual)


def _is_sound(answer: Neighbours, row: np.ndarray, tolerance: float) -> bool:
    """The rows exist and differ, and any distances given are theirs, in order."""
    indices, distances = answer
    if len(np.unique(indices)) < len(indices) or ((indices < 0) | (indices >= len(row))).any():
        return False
    return distances is None or bool(
        np.allclose(distances, row[indices], rtol=tolerance, atol=0)
        and (np.diff(distances) >= 0).all()
    )
