"""The training rows' values of y, and what some neighbours' votes make of them."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from knn._data.labels import Labels
from knn._runtime.records import finite, need
from knn._runtime.types import FLOAT64, Array, Floats, Integers, Record
from knn._voting.scores import Variance
from knn._voting.votes import Ballots, TieBreak, average, vote

Places = slice | Integers  # of some queries among them all
# From the ballots of some training rows to their marks by k; and from mean marks to scores.
Marking = tuple[Callable[[Ballots, Places], Array], Callable[[Floats], Floats]]


class Classes(NamedTuple):
    """One or several columns of labels."""

    outputs: list[Labels]
    ties: TieBreak

    def winners(self, ballots: Ballots) -> list[Array]:
        """For each column, the winning codes by query and k."""
        return [vote(ballots, labels, self.ties.rule) for labels in self.outputs]

    def shares(self, ballots: Ballots) -> list[Array]:
        """For each column, every class's share of each query's vote."""
        results = [np.zeros((len(ballots.indices), len(labels.classes))) for labels in self.outputs]
        for labels, shares in zip(self.outputs, results, strict=True):
            vote(ballots, labels, self.ties.rule, shares)
        return results

    def at(self, indices: Integers) -> tuple[Array, Floats | int]:
        """These training rows' values of y, and the factors on their votes."""
        labels = [classes[codes[indices]] for classes, codes, _ in self.outputs]
        if len(labels) > 1:
            return np.stack(labels, axis=-1), 1
        return labels[0], self.outputs[0].weights[self.outputs[0].codes[indices]]

    def marking(self) -> Marking:
        def hits(ballots: Ballots, places: Places) -> Array:
            outputs = zip(self.winners(ballots), self.outputs, strict=True)
            return np.all([won == labels.codes[places, None] for won, labels in outputs], axis=0)

        return hits, lambda accuracies: accuracies

    def record(self) -> Record:
        ties = {"rule": self.ties.rule, "seed": self.ties.seed}
        return {"ties": ties, "labels": [labels.record() for labels in self.outputs]}

    @classmethod
    def from_record(cls, record: Record, n_rows: int) -> Self:
        need(record["labels"], "the labels")
        outputs = [Labels.from_record(labels, n_rows) for labels in record["labels"]]
        return cls(outputs, TieBreak.of(record["ties"]["rule"], record["ties"]["seed"]))


class Values(NamedTuple):
    """One or several columns of numbers. The methods mean what those of `Classes` do."""

    targets: Floats
    ties: TieBreak = TieBreak("first", None)

    def means(self, ballots: Ballots) -> list[Array]:
        """One array, by query, k and column."""
        return [average(ballots, self.targets)]

    def at(self, indices: Integers) -> tuple[Array, Floats | int]:
        return self.targets[indices], 1

    def marking(self) -> Marking:
        variance = Variance.of(truth := self.targets.reshape(len(self.targets), -1))

        def errors(ballots: Ballots, places: Places) -> Array:
            return variance.squared_errors(truth[places, None], *self.means(ballots))

        return errors, variance.r_squared

    def record(self) -> Record:
        return {"targets": self.targets}

    @classmethod
    def from_record(cls, record: Record, n_rows: int) -> Self:
        shape = (n_rows,) if np.ndim(record["targets"]) == 1 else (n_rows, None)
        return cls(finite(record["targets"], FLOAT64, shape, "the targets"))
