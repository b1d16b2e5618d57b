"""The training rows' values of y, and what some neighbours' votes make of them."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from knn._data.labels import Labels
from knn._runtime.checks import check_choice
from knn._runtime.records import array, finite, need
from knn._runtime.types import FLOAT64, Array, Floats, Integers, Record
from knn._search.split import Compiled
from knn._voting.copies import Copies, find_copies
from knn._voting.scores import Variance
from knn._voting.votes import Ballots, TieBreak, average, vote

# From the ballots of some training rows to their marks by k; and from mean marks to scores.
Marking = tuple[Callable[[Ballots], Array], Callable[[Floats], Floats]]


class Classes(NamedTuple):
    """One or several columns of labels."""

    outputs: list[Labels]
    ties: TieBreak

    def drawn(self, rows: Floats) -> Self:
        """With the lots of these training rows, which a metric's map would change."""
        if self.ties.seed is None:
            return self
        return self._replace(ties=self.ties._replace(own_draws=self.ties.draw(rows)))

    def copies_in(self, searcher: Compiled, n_jobs: int | None) -> Copies | None:
        return find_copies(searcher, self.as_columns(), None, n_jobs)

    def as_columns(self) -> list[Array]:
        return [labels.codes for labels in self.outputs]

    def winners(self, ballots: Ballots) -> list[Array]:
        """For each column, the winning codes by query and k."""
        return [vote(ballots, labels, self.ties.rule) for labels in self.outputs]

    def shares(self, ballots: Ballots) -> list[Array]:
        """For each column, every class's share of each query's vote."""
        count = len(ballots.lists.indices)
        results = [np.zeros((count, len(labels.classes))) for labels in self.outputs]
        for labels, shares in zip(self.outputs, results, strict=True):
            vote(ballots, labels, self.ties.rule, shares)
        return results

    def at(self, indices: Integers) -> Array:
        """These training rows' values of y."""
        labels = [classes[codes[indices]] for classes, codes, *_ in self.outputs]
        return np.stack(labels, axis=-1) if len(labels) > 1 else labels[0]

    def factors(self, indices: Integers) -> Floats | int:
        """On these training rows' votes, if y has one column."""
        labels = self.outputs[0]
        return 1 if len(self.outputs) > 1 else labels.weights[labels.codes[indices]]

    def marking(self) -> Marking:
        def hits(ballots: Ballots) -> Array:
            places = ballots.lists.places
            outputs = zip(self.winners(ballots), self.outputs, strict=True)
            return np.all([won == labels.codes[places, None] for won, labels in outputs], axis=0)

        return hits, lambda accuracies: accuracies

    def record(self) -> Record:
        ties = {"rule": self.ties.rule, "seed": self.ties.seed, "draws": self.ties.own_draws}
        return {"ties": ties, "labels": [labels.record() for labels in self.outputs]}

    @classmethod
    def from_record(cls, record: Record, n_rows: int) -> Self:
        need(record["labels"], "the labels")
        outputs = [Labels.from_record(labels, n_rows) for labels in record["labels"]]
        ties = TieBreak.of(record["ties"]["rule"], record["ties"]["seed"])
        if (draws := record["ties"].get("draws")) is not None:
            ties = ties._replace(own_draws=array(draws, np.uint64, (n_rows,), "the lots"))
        return cls(outputs, ties)


class Values(NamedTuple):
    """One or several columns of numbers. The methods mean what those of `Classes` do."""

    targets: Floats
    ties: TieBreak

    @classmethod
    def of(cls, targets: Floats, tie_break: str) -> Self:
        check_choice(tie_break, "tie_break", ("nearest", "first"))
        return cls(targets, TieBreak(tie_break))

    @property
    def columns(self) -> Floats:
        return self.targets[:, None] if self.targets.ndim == 1 else self.targets

    def copies_in(self, searcher: Compiled, n_jobs: int | None) -> Copies | None:
        return find_copies(searcher, [], self.columns, n_jobs)

    def as_columns(self) -> list[Array]:
        return [self.targets]

    def means(self, ballots: Ballots) -> list[Array]:
        """One array, by query, k and column."""
        return [average(ballots, self.columns, self.ties.rule)]

    def at(self, indices: Integers) -> Array:
        return self.targets[indices]

    def factors(self, indices: Integers) -> int:
        return 1

    def marking(self) -> Marking:
        variance = Variance.of(truth := self.columns)

        def errors(ballots: Ballots) -> Array:
            places = ballots.lists.places
            return variance.squared_errors(truth[places, None], *self.means(ballots))

        return errors, variance.r_squared

    def record(self) -> Record:
        return {"targets": self.targets, "ties": {"rule": self.ties.rule}}

    @classmethod
    def from_record(cls, record: Record, n_rows: int) -> Self:
        shape = (n_rows,) if np.ndim(record["targets"]) == 1 else (n_rows, None)
        rule = record["ties"]["rule"] if "ties" in record else "nearest"
        return cls.of(finite(record["targets"], FLOAT64, shape, "the targets"), rule)
