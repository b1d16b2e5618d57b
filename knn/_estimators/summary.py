"""What an automatic estimator has learned, in words."""

import numpy as np

from knn._data.labels import Labels
from knn._estimators.kriged import Kriged
from knn._runtime.types import Label
from knn._voting.explanation import column_heading
from knn._voting.kriging import Neighborhoods

_MOST_COLUMNS = 15
_SAMPLE = 200  # rows, whose neighbours show how the weight is spread
_NEAREST = 5


def summarize(owner: str, fitted: Kriged, kinds: dict[Label, str]) -> str:
    n, y = fitted.preprocessor.n_rows, fitted.y
    classes = f" in {_count(len(y.classes), 'class', 'es')}" if isinstance(y, Labels) else ""
    lines = [f"{owner}, fitted on {_count(n, 'row')}{classes}."]
    if empty := n - len(fitted.places):
        lines.append(f"It left out {_count(empty, 'row')} with no known cell.")
    if copies := len(fitted.places) - len(fitted.positions):
        lines.append(f"It left out {_count(copies, 'row')} that only repeated another record.")
    lines.append(f"A prediction weighs the {_count(fitted.k, 'nearest row')}{_spread(fitted)}.")
    weights, names = fitted.column_weights(), list(map(column_heading, kinds))
    if not weights.any():
        return "\n".join([*lines, "No column tells the rows apart."])
    if fitted.embedding.matrix is None:
        lines.append("The distance has a weight for each column. Their shares of it:")
    else:
        lines.append("The distance mixes the columns by a full matrix. Their shares of it:")

    used = sorted(fitted.used.tolist(), key=lambda i: (-weights[i], i))
    width, words = max(len(names[i]) for i in used[:_MOST_COLUMNS]), list(kinds.values())
    lines += [f"  {names[i]:<{width}} {weights[i]:4.0%}  {words[i]}" for i in used[:_MOST_COLUMNS]]
    if rest := used[_MOST_COLUMNS:]:
        lines.append(f"  {len(rest):,} more have {weights[rest].sum():.0%} between them.")
    if ignored := [name for name, word in zip(names, words, strict=True) if word == "ignore"]:
        more = f" and {len(ignored) - _MOST_COLUMNS:,} more" * (len(ignored) > _MOST_COLUMNS)
        lines.append(f"Ignored: {', '.join(ignored[:_MOST_COLUMNS])}{more}.")
    return "\n".join(lines)


def _count(number: int, noun: str, plural: str = "s") -> str:
    return f"{number:,} {noun}{plural * (number != 1)}"


def _spread(fitted: Kriged) -> str:
    """Measured on training rows, without the row itself."""
    if not _NEAREST < fitted.k < len(fitted.positions):
        return ""
    some = np.arange(min(_SAMPLE, len(fitted.positions)))
    neighbors = fitted.searcher.nearest_of(some, fitted.k + 1, 1)[1][:, 1:]
    lists = Neighborhoods(fitted.points, fitted.points[some], neighbors)
    share = np.median(lists.weights(fitted.signal, 1)[:, :_NEAREST].sum(axis=1))
    why = ", as some others count negatively" * bool(share > 1.005)
    return f". The nearest {_NEAREST} typically have {share:.0%} of the weight{why}"
