"""The optimisation that NCA and LMNN share.

Each round lists every row's neighbours under the current map, then takes L-BFGS steps on those
pairs alone, so memory is linear in the rows. The first rounds learn only a scale for each column,
which can silence noise before a full matrix could fit it. Held-out rows choose among the rounds.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from knn._data.labels import Labels
from knn._metrics.whitening import decomposed, principal_axes
from knn._runtime.dispatch import build_of
from knn._runtime.progress import Progress
from knn._runtime.threads import run
from knn._runtime.types import Floats, Integers
from knn._voting.votes import Ballots, NeighborLists, vote
from knn.indexes import build_index, parts_of

_DIAGONAL_ROUNDS, _FULL_ROUNDS = 2, 6
_STEPS = 20
_PATIENCE = 2
_HELD_OUT_SHARE = 0.2
_MOST_ROWS, _ROWS_A_CLASS = 20_000, 50  # More rows than both would add little but time.
_LEAST_ROWS = 10
_JUDGING_KS = np.array([1, 3, 5, 9, 15])
_PADDING = 16
_PARTS = 8  # Each sums its own gradient, so the result does not depend on the threads.
_Objective = Callable[[Floats], tuple[float, Floats]]


class Loss(NamedTuple):
    """How many neighbours a row lists: LMNN's targets and impostors, or NCA's 0 and any."""

    targets: int
    others: int


class Task(NamedTuple):
    """A learner's parameters, checked."""

    loss: Loss
    n_components: int | None
    seed: int
    n_jobs: int | None


def sample(shuffled: Integers, classes: Integers) -> Integers:
    """The rows to learn from."""
    return shuffled[: max(_MOST_ROWS, _ROWS_A_CLASS * int(classes.max()))]


def n_held_out(n_sampled: int) -> int:
    """So many of a sample's first rows judge what the others have taught."""
    return int(_HELD_OUT_SHARE * n_sampled)


def learn(rows: Floats, classes: Integers, task: Task, unit: str) -> Floats:
    """A (components, columns) map for a standardised float32 sample. Errors count in `unit`."""
    loss, n_jobs, width = task.loss, task.n_jobs, task.n_components or rows.shape[1]
    if width > rows.shape[1]:
        raise ValueError(f"n_components is {width}, but X has only {rows.shape[1]} {unit}.")
    held_out, kept = slice(count := n_held_out(len(rows))), slice(count, None)
    trainer = _Trainer(rows[kept], classes[kept], loss, n_jobs)
    plain = trainer.reduced(np.eye(rows.shape[1]), width)
    if len(rows) < _LEAST_ROWS or not classes.any():
        return plain
    judge = _Judge(trainer, rows[held_out], classes[held_out], plain)
    with Progress(_DIAGONAL_ROUNDS + _FULL_ROUNDS + 1, "Learning the metric") as progress:
        scales: Floats = np.eye(rows.shape[1])
        for done in range(_DIAGONAL_ROUNDS):
            scales = trainer.improve(scales, diagonal=True)
            judge.consider(trainer.reduced(scales, width), diagonal=True)
            progress.reach(done + 1)
        matrix, stale = judge.best, 0
        for done in range(_FULL_ROUNDS):
            matrix = trainer.improve(matrix, diagonal=False)
            stale = 0 if judge.consider(matrix, diagonal=False) else stale + 1
            progress.reach(_DIAGONAL_ROUNDS + done + 1)
            if stale == _PATIENCE:
                break
        if not judge.is_convinced():
            return plain
        if judge.best_is_diagonal:
            return judge.best
        on_all_rows = _Trainer(rows, classes, loss, n_jobs)
        return on_all_rows.improve(judge.best, diagonal=False)


def is_convincing(gains: Floats, standard_errors: float) -> bool:
    """Whether the mean of some held-out rows' gains is so far above 0."""
    return bool(gains.mean() > standard_errors * gains.std() / math.sqrt(len(gains)))


class _Trainer:
    def __init__(self, rows: Floats, classes: Integers, loss: Loss, n_jobs: int | None) -> None:
        self.rows, self.classes, self.loss, self.n_jobs = rows, classes, loss, n_jobs

    def mapped(self, matrix: Floats, rows: Floats | None = None) -> Floats:
        points = _product(self.rows if rows is None else rows, _padded(matrix.T), self.n_jobs)
        return points[:, : len(matrix)]

    def reduced(self, matrix: Floats, width: int) -> Floats:
        """`matrix`, cut to the `width` directions of most spread, between classes above all."""
        if width == len(matrix):
            return matrix
        points = self.mapped(matrix)
        sizes = np.bincount(self.classes)[:, None]
        sums = np.column_stack([np.bincount(self.classes, column) for column in points.T])
        spread = np.vstack([sums / np.sqrt(np.maximum(sizes, 1)), points / math.sqrt(len(matrix))])
        few = width <= len(spread) < len(matrix)
        axes = principal_axes(spread) if few else decomposed(np.linalg.eigh, spread.T @ spread)
        return axes[1][:, : -width - 1 : -1].T @ matrix

    def improve(self, matrix: Floats, diagonal: bool) -> Floats:
        """One round from `matrix`."""
        from scipy.optimize import minimize

        if not diagonal and len(self.rows) < self.rows.shape[1]:
            # Every step lies in the rows' span, which takes far fewer parameters than the columns.
            span = decomposed(np.linalg.qr, self.rows.T.astype(float))[0]
            rows, part = (self.rows @ span).astype(np.float32), matrix @ span
            within = _Trainer(rows, self.classes, self.loss, self.n_jobs)
            return matrix + (within.improve(part, diagonal=False) - part) @ span.T
        objective = self.objective(self.neighbors(self.mapped(matrix)), len(matrix), diagonal)
        start = matrix.diagonal() if diagonal else matrix.ravel()
        options = {"maxiter": _STEPS, "maxfun": 2 * _STEPS, "ftol": 1e-5}
        found = minimize(objective, start, jac=True, method="L-BFGS-B", options=options).x
        return np.diag(found) if diagonal else found.reshape(matrix.shape)

    def neighbors(self, points: Floats) -> Integers:
        """Each row's targets, then others. The row itself fills the places that have none."""
        n, (targets, others) = len(points), self.loss
        index = build_index(points, n_jobs=self.n_jobs)
        if not targets:
            return index.query(None, min(others, n - 1), self.n_jobs)[1]
        listed = np.repeat(np.arange(n)[:, None], targets + others, axis=1)
        ends = np.cumsum(np.bincount(self.classes))
        for members in np.split(np.argsort(self.classes, kind="stable"), ends):
            if (k := min(targets, len(members) - 1)) > 0:
                own = build_index(points[members], n_jobs=self.n_jobs)
                listed[members, :k] = members[own.query(None, k, self.n_jobs)[1]]
        k, searcher = min(others, n - 1), parts_of(index)[1]
        _, impostors, rows = searcher.nearest_own(slice(0, n), k, self.n_jobs, self.classes)
        listed[rows, targets : targets + k] = np.where(impostors < n, impostors, rows[:, None])
        return listed

    def objective(self, neighbors: Integers, width: int, diagonal: bool) -> _Objective:
        """From a map's entries to the mean loss over these neighbours, and its gradient."""
        rows, padded_rows, n_jobs = self.rows, _padded(self.rows), self.n_jobs
        n, parts = len(rows), min(_PARTS, 2 + len(rows) // 2000 * 2)
        bounds = np.linspace(0, n, parts + 1).astype(int).tolist()
        losses, forces = np.zeros(parts), np.empty((parts, n, width + -width % _PADDING), "f4")
        accumulate = build_of("nca_loss", 32).accumulate
        given = neighbors, self.classes, self.loss.targets

        def add_parts(points: Floats, start: int, stop: int) -> None:
            for part in range(start, stop):
                forces[part] = 0
                losses[part] = accumulate(points, *given, forces[part], *bounds[part : part + 2])

        def loss_and_gradient(entries: Floats) -> tuple[float, Floats]:
            points: Floats
            if diagonal:
                points = padded_rows * _padded(entries[None])
            else:
                points = _product(rows, _padded(entries.reshape(width, -1).T), n_jobs)
            cost = neighbors.size * (8 + width / 4) / parts
            run(functools.partial(add_parts, points), parts, cost, n_jobs)
            total = forces.sum(axis=0)[:, :width]
            if diagonal:
                gradient = np.einsum("ij,ij->j", total, rows)
            else:
                gradient = _product(total.T, padded_rows, n_jobs)[:, : rows.shape[1]]
            return losses.sum() / n, gradient.ravel().astype(float) * (2 / n)

        return loss_and_gradient


class _Judge:
    """Keeps the map under which the held-out rows are classified best."""

    def __init__(self, trainer: _Trainer, rows: Floats, classes: Integers, plain: Floats) -> None:
        self._trainer, self._rows, self._classes = trainer, rows, classes
        self.best, self.best_is_diagonal = plain, True
        self._plain_marks = self._best_marks = self._marks(plain)

    def consider(self, matrix: Floats, diagonal: bool) -> bool:
        marks = self._marks(matrix)
        # Once past the plain map, a tie goes to more learning: few held-out rows often tie.
        better = marks.mean() > self._best_marks.mean()
        if better or (marks.mean() == self._best_marks.mean() > self._plain_marks.mean()):
            self.best, self.best_is_diagonal, self._best_marks = matrix, diagonal, marks
        return bool(better)

    def is_convinced(self) -> bool:
        """Whether the gain over the plain map is beyond chance."""
        return is_convincing(self._best_marks - self._plain_marks, 2)

    def _marks(self, matrix: Floats) -> Floats:
        """For each held-out row, the share of a few values of k that classify it rightly."""
        trainer = self._trainer
        ks = _JUDGING_KS[len(trainer.rows) >= _JUDGING_KS]
        index = build_index(trainer.mapped(matrix), n_jobs=trainer.n_jobs)
        found = index.query(trainer.mapped(matrix, self._rows), int(ks[-1]), trainer.n_jobs)
        labels = Labels.encode(trainer.classes)
        winners = vote(
            Ballots(NeighborLists(*found), None, None, ks, trainer.n_jobs), labels, "nearest"
        )
        return (labels.classes[winners] == self._classes[:, None]).mean(axis=1)


def _padded(matrix: Floats) -> Floats:
    padded = np.zeros((len(matrix), matrix.shape[1] + -matrix.shape[1] % _PADDING), np.float32)
    padded[:, : matrix.shape[1]] = matrix
    return padded


def _product(left: Floats, padded: Floats, n_jobs: int | None) -> Floats:
    product = np.empty((len(left), padded.shape[1]), np.float32)
    task = functools.partial(build_of("nca_loss", 32).multiply, left, padded, product)
    run(task, len(left), padded.size / 50, n_jobs, batch=8)
    return product
