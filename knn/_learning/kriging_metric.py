"""Learn the metric, the signal and k under which kriging best predicts rows that are left out.

Each round lists some rows' neighbours under the current metric, and takes a few steps on those
lists alone. The first rounds learn a scale for each coordinate. On a large table one more learns a
full matrix, which is kept if rows that it has not seen gain from it.
"""

import math
from typing import NamedTuple

import numpy as np

from knn._learning.embedding import Embedding
from knn._learning.optimization import is_convincing
from knn._learning.start import Start
from knn._metrics.fitted import PLAIN_FITS
from knn._runtime.progress import Progress
from knn._runtime.types import Floats, Integers
from knn._search.axes import times
from knn._search.choice import build_searcher
from knn._search.compiled import Scan
from knn._voting.kriging import Neighborhoods, Targets, weighted_sums

# These were set on the tables of benchmarks/accuracy.py that are not set aside.
# Each round's queries, the most rows among which it searches, and its first step in a logarithm.
_ROUNDS = (750, 16_000, 0.3), (1000, 16_000, 0.25), (1500, 200_000, 0.18)
_LISTED, _STEPS, _LONGEST_STEP = 24, 5, 0.8
_PULL, _WEAK_PULL = 3.0, 0.1  # towards the start, in rows: of each scale; of their level
_SIGNAL, _ZOOM = 2.0, 1.8  # at the start
_FULL_ROWS, _FULL_WIDTH = 2500, 100  # the fewest rows and the most coordinates for a matrix
_FULL_STEPS, _FULL_STEP = 8, 0.13
_QUERIES, _JUDGES = 1500, 1000  # rows that learn the matrix, and that judge it and k
_KS = (32, 64, 128)
_MANY_ROWS = 30_000  # Beyond these, the largest k would make predicting take longer than fitting.
_OF_VARIANCE, _OF_ERROR = 0.002, 0.05  # A gain of either share is worth twice the neighbours.
_LEAST_ROWS = 3
STAGES = len(_ROUNDS) + 2


class Learned(NamedTuple):
    embedding: Embedding
    signal: float
    k: int
    points: Floats
    searcher: Scan
    tried: Integers  # some rows
    predictions: Floats  # theirs, each from the other rows


class _Trial(NamedTuple):
    k: int
    sums: Floats
    error: float
    noise: float  # what the error would be, if the targets were pure noise of variance 1


def index_of(points: Floats, n_jobs: int | None) -> Scan:
    return build_searcher("auto", PLAIN_FITS["euclidean"], points, None, n_jobs)


def learn(start: Start, targets: Targets, progress: Progress, n_jobs: int | None) -> Learned:
    """The rows are in a random order. `progress` counts `STAGES`."""
    learner = _Learner(start, targets, n_jobs)
    if len(start.positions) >= _LEAST_ROWS:
        for done, sizes in enumerate(_ROUNDS):
            learner.improve_scales(*sizes)
            progress.reach(done + 1)
    if len(start.positions) >= _FULL_ROWS and 1 < start.embedding.width <= _FULL_WIDTH:
        learner.try_matrix()
    progress.reach(STAGES - 1)
    return learner.with_best_k()


class _Learner:
    def __init__(self, start: Start, targets: Targets, n_jobs: int | None) -> None:
        self._start, self._targets, self._n_jobs = start, targets, n_jobs
        # The signal, a zoom on all the coordinates, and a scale for each.
        self._first_logs = np.log([_SIGNAL, _ZOOM, *start.scales])
        self._logs, self._asked = self._first_logs.copy(), 0
        self._matrix: Floats | None = None

    @property
    def _signal(self) -> float:
        """Zooming then changes the shape of the model near 0, and not its slope far out."""
        return math.exp(self._logs[0] - self._logs[1])

    @property
    def _scales(self) -> Floats:
        return np.exp(self._logs[1] + self._logs[2:])

    def improve_scales(self, count: int, among: int, step: float) -> None:
        """By resilient propagation (Rprop): only the slopes' signs count."""
        rows, lists, _ = self._list(count, _LISTED, among)
        listed_at, steps, before = self._scales, np.full(len(self._logs), step), 0 * self._logs
        steps[:2] *= 1.5
        for _ in range(_STEPS):
            given = self._scales / listed_at, self._signal, self._targets, rows, self._n_jobs
            errors, gradients = lists.errors(*given)
            slopes = gradients.sum(axis=0) / (errors.mean() + 1e-4)
            slopes = np.insert(slopes, 1, slopes[1:].sum() - slopes[0])
            signs = np.sign(slopes + self._pull())
            growth = np.choose((signs * before + 1).astype(int), (0.5, 1, 1.2))
            steps = np.minimum(steps * growth, _LONGEST_STEP)
            self._logs -= signs * steps
            before = signs

    def _pull(self) -> Floats:
        """The slope of a penalty that keeps a small table from overfitting."""
        moved = self._logs - self._first_logs
        moved[2:] -= 0.9 * moved[2:].mean()
        return 2 * np.append(_WEAK_PULL * moved[:2], _PULL * moved[2:])

    def try_matrix(self) -> None:
        """Each entry moves by how surely the blocks of rows agree on its slope."""
        rows, (points, queries, neighbors), _ = self._list(_QUERIES + _JUDGES, _LISTED)
        used = np.zeros(len(points), bool)
        used[neighbors] = used[rows] = True
        renumbered, targets = np.cumsum(used) - 1, self._targets.at(used)
        points, neighbors, rows = points[used], renumbered[neighbors], renumbered[rows]
        identity = matrix = np.eye(d := points.shape[1], dtype=np.float32)

        def errors(matrix: Floats, some: slice, is_full: bool) -> tuple[Floats, Floats]:
            mapped = (times(part, matrix, self._n_jobs) for part in (points, queries[some]))
            lists = Neighborhoods(next(mapped), next(mapped), neighbors[some])
            given = np.ones(d), self._signal, targets, rows[some], self._n_jobs
            return lists.errors(*given, is_full)

        for _ in range(_FULL_STEPS):
            slopes = errors(matrix, slice(_QUERIES), True)[1][:, 1:]
            sureness = slopes.sum(axis=0) / (slopes.std(axis=0) * math.sqrt(len(slopes)) + 1e-30)
            move = np.sign(sureness) * np.clip(np.abs(sureness) - 0.5, 0, 3)
            step = identity - _FULL_STEP / math.sqrt(d) * move.reshape(d, d)
            matrix = times(matrix, step, 1)
        plain, mixed = (errors(m, slice(_QUERIES, None), False)[0] for m in (identity, matrix))
        if is_convincing(plain - mixed, 1):
            self._matrix = matrix

    def with_best_k(self) -> Learned:
        """Doubles k while that pays. More neighbours seldom hurt, but they take longer."""
        most = _KS[-2 if len(self._start.positions) > _MANY_ROWS else -1]
        rows, (points, queries, neighbors), searcher = self._list(_JUDGES, most)
        truth = self._targets.at(rows)
        means = np.bincount(truth.codes, truth.values) / len(rows)
        variance = np.square(truth.values).mean() - np.square(means).sum()

        def trial(k: int) -> _Trial:
            lists = Neighborhoods(points, queries, neighbors[:, :k])
            weights = lists.weights(self._signal, self._n_jobs)
            sums = weighted_sums(weights, lists.neighbors, self._targets, self._n_jobs)
            misses = sums.copy()
            misses[np.arange(len(rows)), truth.codes] -= truth.values
            noise = 1 + np.square(weights).sum() / len(rows)
            return _Trial(k, sums, np.square(misses).sum() / len(rows), noise)

        trials = map(trial, sorted({min(k, neighbors.shape[1]) for k in _KS}))
        best = next(trials)
        for wider in trials:
            # The measured gain is itself noisy, so the one that the weights promise counts too.
            gain = max(best.error - wider.error, best.error * (1 - wider.noise / best.noise))
            if gain <= min(_OF_VARIANCE * variance, _OF_ERROR * wider.error):
                break
            best = wider
        k = len(points) if best.k == len(points) - 1 else best.k
        return Learned(self._embedding(), self._signal, k, points, searcher, rows, best.sums)

    def _embedding(self) -> Embedding:
        return self._start.embedding.scaled(self._scales)._replace(matrix=self._matrix)

    def _list(
        self, count: int, k: int, among: int | None = None
    ) -> tuple[Integers, Neighborhoods, Scan]:
        """The next rows in turn, and their neighbours among the others. A lone row has itself."""
        n, n_jobs = len(positions := self._start.positions[:among]), self._n_jobs
        rows = (self._asked + np.arange(min(count, n))) % n
        self._asked += len(rows)
        points = self._embedding().points(positions, n_jobs)
        queries = self._start.unseen(rows, n_jobs) * self._scales.astype(np.float32)
        if self._matrix is not None:
            queries = times(queries, self._matrix, n_jobs)
        searcher = index_of(points, n_jobs)
        found = searcher.nearest(queries, min(k + 1, n), n_jobs, "X")[1]
        if n > 1:
            is_other = found != rows[:, None]
            is_other[:, -1] &= ~is_other.all(axis=1)
            found = found[is_other].reshape(len(rows), -1)
        return rows, Neighborhoods(points, queries, found), searcher
