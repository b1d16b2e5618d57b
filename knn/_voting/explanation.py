"""Why a model answered as it did."""

from typing import NamedTuple

import numpy as np

from knn._runtime.types import Array, Floats, Integers, Label

_MOST_QUERIES, _MOST_NEIGHBORS, _MOST_COLUMNS = 10, 15, 6


class Explanation(NamedTuple):
    """The result of `explain`: each query's k neighbours, nearest first, and their votes.

    It is a named tuple that prints as a table, and as HTML in a notebook.

    Attributes
    ----------
    indices : ndarray of shape (n_queries, k)
        The neighbours' positions among the training rows.
    distances : ndarray of shape (n_queries, k)
        The distances to them, in scaled units if the model scales.
    labels : ndarray of shape (n_queries, k) or None
        The neighbours' values of `y`, with one more axis if `y` had several columns. It is None
        for `NearestNeighbors`.
    weights : ndarray of shape (n_queries, k) or None
        Each neighbour's share of the vote, which includes its class's weight if `y` had one
        column. It is None for `NearestNeighbors`.
    columns : list
        The training columns' names, or their positions if they had no names.
    shares : ndarray of shape (n_queries, k, n_features) or None
        Each column's part of the distance before its root is taken. They sum to 1, or to 0 at
        distance 0. Under "mahalanobis" or a learned metric a share can be negative. It is None
        for a callable or precomputed metric.
    predictions : ndarray of shape (n_queries,) or (n_queries, n_outputs), or None
        What `predict` gives for the queries. It is None for `NearestNeighbors`.
    tied : ndarray of shape (n_queries,) or None
        How many more training rows are as far as the last neighbour. They share the last places,
        and have the part of the vote that `weights` leaves. It is None for `NearestNeighbors`.
    queries : list or None
        The queries' row labels, if they came in a pandas frame.
    row_labels : ndarray of shape (n_queries, k) or None
        The neighbours' row labels, if the model was fitted on a pandas frame. They may name people,
        so a saved or pickled model does not keep them.

    Examples
    --------
    >>> import knn
    >>> model = knn.KNeighborsClassifier(2).fit([[3, 4], [0, 6], [9, 9]], ["a", "a", "b"])
    >>> model.explain([[0, 0]])
    Query 0: predicted a. Each column's share of the distance is on the right.
    row  distance  label  vote  column 1  column 0
      0         5      a   50%       64%       36%
      1         6      a   50%      100%        0%
    """

    indices: Integers
    distances: Floats
    labels: Array | None
    weights: Floats | None
    columns: list[Label]
    shares: Floats | None
    predictions: Array | None
    tied: Integers | None = None
    queries: list[Label] | None = None
    row_labels: Array | None = None

    def __repr__(self) -> str:
        blocks = []
        for caption, table in self._tables():
            widths = [max(map(len, column)) for column in zip(*table, strict=True)]
            lines = ["  ".join(map(str.rjust, cells, widths)) for cells in table]
            blocks.append("\n".join([caption, *lines]))
        return "\n\n".join(blocks + self._omissions())

    def _repr_html_(self) -> str:
        from html import escape

        def line(cells: list[str], tag: str) -> str:
            return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"

        tables = [
            f"<table><caption>{escape(caption)}</caption><thead>{line(head, 'th')}</thead>"
            f"<tbody>{''.join(line(cells, 'td') for cells in body)}</tbody></table>"
            for caption, (head, *body) in self._tables()
        ]
        notes = [f"<p>{note}</p>" for note in self._omissions()]
        # The classes keep a notebook from reading $...$ as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(tables + notes)}</div>'

    def _tables(self) -> list[tuple[str, list[list[str]]]]:
        return [self._table(query) for query in range(min(len(self.indices), _MOST_QUERIES))]

    def _table(self, query: int) -> tuple[str, list[list[str]]]:
        shown = query, slice(_MOST_NEIGHBORS)
        caption = f"Query {query if self.queries is None else _text(self.queries[query])}"
        rows = self.indices if self.row_labels is None else self.row_labels
        columns = [
            ["row", *map(_text, rows[shown])],
            ["distance", *map(_text, self.distances[shown])],
        ]
        if self.labels is not None and self.weights is not None and self.predictions is not None:
            caption += f": predicted {_text(self.predictions[query])}"
            columns.append(["label", *map(_text, self.labels[shown])])
            columns.append(["vote", *map(_percent, self.weights[shown])])
            if self.tied is not None and (more := self.tied[query]):
                rest = _percent(1 - self.weights[query].sum())
                caption += (
                    f". As far as the last, and not shown: {more:,} more, with {rest} of the vote"
                )
        if self.shares is not None:
            caption += ". Each column's share of the distance is on the right."
            shares = self.shares[shown]
            order = np.argsort(-np.abs(shares).sum(axis=0), kind="stable")
            for position in order[:_MOST_COLUMNS]:
                heading = column_heading(self.columns[position])
                columns.append([heading, *map(_percent, shares[:, position])])
            if len(others := order[_MOST_COLUMNS:]):
                columns.append(
                    [f"{len(others)} more", *map(_percent, shares[:, others].sum(axis=1))]
                )
        return caption, [list(cells) for cells in zip(*columns, strict=True)]

    def _omissions(self) -> list[str]:
        m, k = self.indices.shape
        limits = (m, _MOST_QUERIES, "queries"), (k, _MOST_NEIGHBORS, "neighbours")
        notes = [
            f"The first {most} of {n:,} {what} are shown." for n, most, what in limits if n > most
        ]
        return notes if m else ["There are no queries."]


def column_heading(name: Label) -> str:
    return _text(name) if isinstance(name, str) else f"column {_text(name)}"


def _text(value: object) -> str:
    if isinstance(value, np.ndarray):
        return ", ".join(map(_text, value))
    text = f"{value:.6g}" if isinstance(value, float | np.floating) else str(value)
    return text if text.isprintable() else repr(text)


def _percent(share: float) -> str:
    return f"{share:z.0%}"
