"""Pictures of neighbours, on matplotlib. Each draws on `ax`, or a new figure, and returns the Axes.

Install matplotlib with `pip install ".[plot]"`.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from knn._data.arrays import as_array, as_matrix, as_numbers
from knn._data.labels import factorize
from knn._data.schema import Schema
from knn._data.table import check_aligned
from knn._data.targets import as_labels, as_targets, of_kept_rows
from knn._estimators.automatic import Automatic
from knn._estimators.base import NeighborSearch
from knn._metrics.table import named
from knn._runtime.checks import check_count
from knn._runtime.docstrings import fill_docstrings
from knn._runtime.types import Array, Data, Floats, Integers, Label
from knn._search.compiled import Tree
from knn._voting.explanation import column_heading
from knn.indexes import BruteForce, KDTree, build_index, parts_of
from knn.plot import drawing as draw
from knn.plot.feature_grid import FeatureGrid, Scale
from knn.plot.raster import sample

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from knn.selection import KChoice

__all__ = [
    "decision_boundary",
    "dimension_curse",
    "distance_matrix",
    "feature_weights",
    "k_curve",
    "kd_tree",
    "voronoi",
]

_DIMENSIONS = (1, 2, 3, 5, 10, 20, 50, 100)
_TRIALS = 10
_LONGEST_NAME = 32  # characters. A longer one would squeeze the bars.


def voronoi(
    X: Data, y: Data | None = None, metric: str = "euclidean", ax: Axes | None = None, **params: Any
) -> Axes:
    """Draw the part of the plane that is nearest to each row of `X`.

    The cells are sampled on a grid, so one smaller than 1/192 of the picture's side can be missed.

    Parameters
    ----------
    X : array-like or data frame of shape (n_rows, 2)
        The points, in two numeric columns.
    y : array-like of shape (n_rows,) or None, default=None
        Each point's class, which colours its cell. With None, the cells are only outlined.
    {metric}
    {ax}
    {params}

    Returns
    -------
    {drawn_ax}

    Examples
    --------
    >>> import matplotlib.pyplot as plt
    >>> import knn
    >>> plt.switch_backend("Agg")  # Leave this out to draw on the screen.
    >>> ax = knn.plot.voronoi([[0, 0], [2, 1], [1, 3]], ["a", "b", "a"], metric="manhattan")
    >>> plt.close(ax.figure)
    """
    check_aligned(X=X, y=y)
    schema, rows = Schema.of_numbers(X, "voronoi")
    across, up = _scales(schema, rows, "X")
    index = build_index(rows, metric, **params)
    (low, high), limit = across.limits, named(metric).first_column_limit
    across = across._replace(limits=(max(low, -limit), min(high, limit)))  # Not past a pole.

    def nearest(x: Floats, y: Floats) -> Array:
        points = np.column_stack([across.at(x), up.at(y)])
        points[~points.any(axis=1)] = 1e-6 * (high - low)  # The origin has no direction.
        return index.query(points, k=1)[1][:, 0]

    cells = sample(nearest)
    labels = None if y is None else factorize(_one_column(as_labels(y, len(rows))))
    ax = draw.axes(ax)
    if labels is None:
        draw.dots(ax, across.places, up.places, len(rows), color=draw.COLORS[0])
    else:
        names, codes = labels
        draw.regions(ax, codes[cells], len(names), across, up)
        draw.classes(ax, across.places, up.places, codes, list(names), getattr(y, "name", None))
    draw.outline(ax, cells, across, up, width=0.7 if len(rows) < 300 else 0.4)
    draw.frame(ax, across, up)
    ax.set_aspect("equal")  # Or the nearest point would not look nearest.
    return ax


def decision_boundary(
    model: Any, X: Data, y: Data, features: Sequence[Label] = (0, 1), ax: Axes | None = None
) -> Axes:
    """Draw what a model predicts over two columns, behind the rows of `X`.

    The regions are sampled on a grid, so an island smaller than 1/192 of the picture's side can be
    missed.

    Parameters
    ----------
    model : classifier or regressor
        A fitted model that predicts one column. One with `classes_` is drawn as regions, and any
        other as a colour scale.
    X : array-like or data frame of shape (n_rows, n_features)
        The rows to show, with all the columns that the model needs. They set the axes' limits.
    y : array-like of shape (n_rows,)
        Each row's true label or value, which colours its point.
    features : pair of str or int, default=(0, 1)
        The horizontal and the vertical column, by name or position. They may be of any kind. The
        other columns stay at their median in `X`, or at their mode if they are nominal.
    {ax}

    Returns
    -------
    {drawn_ax}

    Examples
    --------
    >>> import matplotlib.pyplot as plt
    >>> import knn
    >>> plt.switch_backend("Agg")  # Leave this out to draw on the screen.
    >>> X, y = [[0, 0], [1, 1], [3, 0], [4, 2]], ["a", "a", "b", "b"]
    >>> ax = knn.plot.decision_boundary(knn.KNeighborsClassifier(1).fit(X, y), X, y)
    >>> plt.close(ax.figure)
    """
    check_aligned(X=X, y=y)
    grid = FeatureGrid(X, features, getattr(model, "columns", None))
    across, up = grid.across, grid.up
    shown = np.flatnonzero(~np.isnan(across.places + up.places))
    places, title = (across.places[shown], up.places[shown]), getattr(y, "name", None)
    is_classifier = hasattr(model, "classes_")
    convert = as_labels if is_classifier else as_targets
    given = _one_column(of_kept_rows(convert, y, len(across.places), shown))

    def predict(x: Floats, y: Floats) -> Array:
        return _one_column(np.asarray(model.predict(grid.queries(x, y))))

    if is_classifier:
        known = model.classes_
        codes = sample(lambda x, y: np.searchsorted(known, predict(x, y)))
        names, given_codes = _among(known, given)
        ax = draw.axes(ax)
        draw.regions(ax, codes, len(names), across, up)
        draw.outline(ax, codes, across, up, width=0.9)
        draw.classes(ax, *places, given_codes, names, title)
    else:
        values = sample(predict, doublings=1)  # They differ nearly everywhere.
        both = np.append(values, given)
        style = {"cmap": "viridis", "vmin": both.min(), "vmax": both.max()}
        ax = draw.axes(ax)
        bar = ax.figure.colorbar(draw.image(ax, values, across, up, **style), ax=ax)
        bar.set_label(str(title or "prediction"), parse_math=False)
        draw.dots(ax, *places, len(across.places), c=given, **style)
    draw.frame(ax, across, up)
    return ax


def feature_weights(model: Any, ax: Axes | None = None) -> Axes:
    """Draw how much each column counts in a model's distance, as bars with the largest on top.

    Of more than 30 columns, the 30 largest are drawn, and a note sums up the others.

    Parameters
    ----------
    model : estimator
        A fitted `AutoClassifier` or `AutoRegressor`, or another of this package's estimators
        that was fitted with `feature_weights`.
    {ax}

    Returns
    -------
    {drawn_ax}

    Examples
    --------
    >>> import matplotlib.pyplot as plt
    >>> import knn
    >>> plt.switch_backend("Agg")  # Leave this out to draw on the screen.
    >>> model = knn.AutoRegressor().fit([[x, x % 3] for x in range(40)], range(40))
    >>> ax = knn.plot.feature_weights(model)
    >>> plt.close(ax.figure)
    """
    owner = type(model).__name__
    if not isinstance(model, Automatic | NeighborSearch):
        raise TypeError(
            f"model must be a knn estimator that has feature_weights_, not {owner}. "
            "Of a pipeline, pass the last step."
        )
    labels = list(model.columns_)
    if (weights := model.feature_weights_) is None:
        raise ValueError(
            f"This {owner} has no column weights. Fit it with feature_weights='mutual_info', "
            "or use AutoClassifier or AutoRegressor."
        )
    shown, rest = np.split(np.argsort(-weights, kind="stable"), [draw.MOST_NAMES])
    names = [_shortened(column_heading(labels[i])) for i in shown]
    is_share = isinstance(model, Automatic)
    style, label = ("{:.1%}", "share of the distance") if is_share else ("{:.3g}", "weight")
    if len(rest):
        label += f"\nnot drawn: {len(rest):,} more, with {style.format(weights[rest].sum())} in all"
    ax = draw.axes(ax)
    bars = ax.barh(range(len(shown)), weights[shown], color=draw.COLORS[0])
    size = "medium" if len(shown) <= draw.MOST_NAMES / 2 else "small"
    ax.bar_label(bars, fmt=style, padding=3, fontsize=size, color=draw.INK)
    ax.set_yticks(range(len(shown)), names, parse_math=False, fontsize=size)
    ax.set(xlim=(0, 1.15 * weights.max() or 1), ylim=(len(shown) - 0.4, -0.6), xlabel=label)
    if is_share:
        ax.xaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    return ax


def k_curve(choice: KChoice, ax: Axes | None = None) -> Axes:
    """Draw the score of each k that `select_k` tried, and mark the best one.

    Parameters
    ----------
    choice : knn.selection.KChoice
        The result of `knn.select_k`.
    {ax}

    Returns
    -------
    {drawn_ax}

    Examples
    --------
    >>> import matplotlib.pyplot as plt
    >>> import knn
    >>> plt.switch_backend("Agg")  # Leave this out to draw on the screen.
    >>> X, y = [[0], [1], [2], [7], [8], [9]], list("aaabbb")
    >>> ax = knn.plot.k_curve(knn.select_k(knn.KNeighborsClassifier(), X, y))
    >>> plt.close(ax.figure)
    """
    if not hasattr(choice, "best_k"):
        raise TypeError(f"choice must come from knn.select_k, not be a {type(choice).__name__}.")
    ax = draw.axes(ax)
    ax.plot(choice.ks, choice.scores, "o-", color=draw.COLORS[0], markersize=3)
    best = choice.scores[choice.ks == choice.best_k]
    label = f"best: k = {choice.best_k}, score {best[0]:.3f}"
    ax.plot([choice.best_k], best, "D", color=draw.COLORS[1], mec=draw.INK, label=label)
    ax.locator_params(axis="x", integer=True)
    ax.set(xlabel="neighbours, k", ylabel="score on left-out rows")
    ax.legend()
    return ax


def kd_tree(tree: KDTree, ax: Axes | None = None) -> Axes:
    """Draw the cells of a k-d tree and its rows. The earlier a cut, the thicker its line.

    Parameters
    ----------
    tree : knn.KDTree
        A tree on two columns. Under "cosine" or "mahalanobis", the rows are drawn as the metric
        has mapped them. A tree under "haversine" is refused.
    {ax}

    Returns
    -------
    {drawn_ax}

    Examples
    --------
    >>> import numpy as np
    >>> import matplotlib.pyplot as plt
    >>> import knn
    >>> plt.switch_backend("Agg")  # Leave this out to draw on the screen.
    >>> X = np.random.default_rng(0).random((100, 2))
    >>> ax = knn.plot.kd_tree(knn.KDTree(X, leaf_size=16))
    >>> plt.close(ax.figure)
    """
    if not isinstance(tree, KDTree):
        raise TypeError(f"tree must be a knn.KDTree, not a {type(tree).__name__}.")
    schema, searcher = parts_of(tree)
    assert isinstance(searcher, Tree)
    rows, _, columns, values = searcher.layout()
    scales = _scales(schema, rows, "tree")
    if searcher.fitted.row_map is not None:
        scales = [scale._replace(name=f"mapped axis {i}") for i, scale in enumerate(scales)]
    ax = draw.axes(ax)
    from matplotlib.collections import LineCollection

    boxes = np.array([[scale.limits for scale in scales]])  # node, column, low and high
    while (count := len(boxes)) < len(values):
        nodes, column, value = np.arange(count), columns[count:][:count], values[count:][:count]
        cuts = boxes.copy()
        cuts[nodes, column] = value[:, None]
        width = max(2.6 * 0.7 ** math.log2(count), 0.4)
        segments = cuts[np.isfinite(value)].transpose(0, 2, 1)
        ax.add_collection(LineCollection(list(segments), colors=draw.INK, linewidths=width))
        value = np.clip(value, *boxes[nodes, column].T)  # An infinite value cuts nothing off.
        boxes = boxes.repeat(2, axis=0)
        boxes[2 * nodes, column, 1] = boxes[2 * nodes + 1, column, 0] = value
    draw.dots(ax, rows[:, 0], rows[:, 1], len(rows), color=draw.COLORS[4])
    draw.frame(ax, *scales)
    return ax


def distance_matrix(
    D: Data, labels: Sequence[Label] | Array | None = None, ax: Axes | None = None
) -> Axes:
    """Draw a matrix of distances as colours.

    Parameters
    ----------
    D : array-like of shape (n_rows, n_columns), or 1-D
        The distances, whole or condensed, such as `knn.pairwise_distances` returns.
    labels : array-like of shape (n_rows,) or None, default=None
        A label for each row of a square or condensed matrix. Rows with the same label are drawn
        together. With None, the rows keep their order and are numbered.
    {ax}

    Returns
    -------
    {drawn_ax}

    Examples
    --------
    >>> import matplotlib.pyplot as plt
    >>> import knn
    >>> plt.switch_backend("Agg")  # Leave this out to draw on the screen.
    >>> D = knn.pairwise_distances([[0], [7], [1], [8]])
    >>> ax = knn.plot.distance_matrix(D, labels=["a", "b", "a", "b"])
    >>> plt.close(ax.figure)
    """
    if (D := as_numbers(D, "D")).ndim == 1:
        from scipy.spatial.distance import squareform

        D = squareform(D)
    matrix = as_matrix(D, "D")
    if labels is not None:
        if matrix.shape != (len(labels),) * 2:
            raise ValueError(
                f"labels must name each row of a square D, but there are {len(labels)} labels "
                f"and D has shape {matrix.shape}."
            )
        names, codes = factorize(as_array(labels, "labels"))
        first = np.unique(codes, return_index=True)[1]
        order = np.argsort(first[codes], kind="stable")
        matrix = matrix[np.ix_(order, order)]
    ax = draw.axes(ax)
    square = matrix.shape[0] == matrix.shape[1]
    picture = ax.imshow(matrix, "viridis", aspect=1 if square else "auto", interpolation="nearest")
    ax.figure.colorbar(picture, ax=ax, label="distance")
    if labels is None:
        ax.set(xlabel="row" if square else "row of Y", ylabel="row" if square else "row of X")
        ax.locator_params(integer=True)
        return ax
    groups = np.argsort(first)
    sizes = np.bincount(codes)[groups]
    step = math.ceil(len(groups) / draw.MOST_NAMES)
    ticks = (sizes.cumsum() - (sizes + 1) / 2)[::step]
    texts = [str(name) for name in names[groups][::step]]
    crowded = sum(map(len, texts)) > 40
    ax.set_xticks(ticks, texts, parse_math=False, rotation=90 if crowded else 0)
    ax.set_yticks(ticks, texts, parse_math=False)
    return ax


def dimension_curse(n: int = 5000, k: int = 5, ax: Axes | None = None) -> Axes:
    """Draw how far one must reach for `k` neighbours as the number of dimensions grows.

    The curve is the edge (k/n)^(1/d) of a cube that holds `k` of `n` uniform points in the unit
    cube, for d from 1 to 100. The dots are the measured edges of the smallest such cube around
    the centre, averaged over ten samples.

    Parameters
    ----------
    n : int, default=5000
        The number of points.
    k : int, default=5
        The number of neighbours, from 1 to `n`.
    {ax}

    Returns
    -------
    {drawn_ax}

    Examples
    --------
    >>> import matplotlib.pyplot as plt
    >>> import knn
    >>> plt.switch_backend("Agg")  # Leave this out to draw on the screen.
    >>> ax = knn.plot.dimension_curse(n=500, k=5)
    >>> plt.close(ax.figure)
    """
    n, k = check_count(n, "n"), check_count(k, "k")
    if k > n:
        raise ValueError(f"k must be at most n, which is {n}; not {k}.")
    ax = draw.axes(ax)
    rng, most = np.random.default_rng(0), _DIMENSIONS[-1]
    edges = np.empty((_TRIALS, len(_DIMENSIONS)))
    for trial in edges:
        points = rng.random((n, most), np.float32)
        for place, d in enumerate(_DIMENSIONS):
            distances, _ = BruteForce(points[:, :d], "chebyshev").query(np.full(d, 0.5), k)
            trial[place] = 2 * distances[-1]
    smooth = np.geomspace(1, most, 200)
    ax.plot(smooth, (k / n) ** (1 / smooth), color=draw.COLORS[0], label="formula, $(k/n)^{1/d}$")
    ax.plot(_DIMENSIONS, edges.mean(0), "o", color=draw.COLORS[1], mec=draw.INK, label="measured")
    ax.set(xscale="log", ylim=(-0.03, 1.03), xlabel="dimensions, d")
    ax.set_ylabel(f"edge of a cube with {k:,} of {n:,} points")
    ax.set_xticks(_DIMENSIONS, map(str, _DIMENSIONS))
    ax.legend(loc="lower right")
    return ax


def _scales(schema: Schema, rows: Floats, name: str) -> list[Scale]:
    if schema.width != 2:
        raise ValueError(f"{name} must have 2 columns to be drawn, not {schema.width}.")
    if rows.shape[1] != 2:
        raise ValueError(f"The metric of {name} maps its rows out of the plane. Use another.")
    return [Scale.around(schema.label(i), rows[:, i]) for i in range(2)]


def _shortened(name: str) -> str:
    """Without its middle, as long names often differ only at an end."""
    half = _LONGEST_NAME // 2
    return name if len(name) <= _LONGEST_NAME else f"{name[: half - 1]}…{name[-half:]}"


def _one_column(y: Array) -> Array:
    if y.size != len(y):
        raise ValueError(f"A picture shows one column of y, not {y.shape[1]}. Pick one.")
    return y.ravel()


def _among(known: Array, labels: Array) -> tuple[list[Label], Integers]:
    """The `known` classes followed by any others in `labels`, and each label's place there."""
    found, codes = factorize(labels)
    names = list(dict.fromkeys([*known, *found]))
    return names, np.array([names.index(name) for name in found], np.int64)[codes]


fill_docstrings(globals())
