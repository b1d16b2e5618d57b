"""What the plots share: axes, colours, regions, points and legends."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from knn._runtime.types import Array, Floats, Integers
from knn.plot.feature_grid import Scale
from knn.plot.raster import borders

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's colours for colour-blind readers, then three that differ from them in lightness.
COLORS = (
    *("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442"),
    *("#332288", "#999999", "#882255"),
)
INK = "#333333"
MOST_NAMES = 30  # More would not fit a legend or an axis.
_MARKERS = "o^sDvPX<>"  # One fewer than the colours, so that 90 classes look different.


def axes(ax: Axes | None) -> Axes:
    """`ax`, or those of a new figure."""
    if ax is not None:
        return ax
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError(
            'knn.plot needs matplotlib. In a clone of knn, run: pip install ".[plot]"'
        ) from error
    return pyplot.subplots(layout="constrained")[1]


def frame(ax: Axes, across: Scale, up: Scale) -> None:
    """Give the axes their limits and the columns' names."""
    ax.set(xlim=across.limits, ylim=up.limits)
    for axis, scale in ((ax.xaxis, across), (ax.yaxis, up)):
        axis.set_label_text(scale.name, parse_math=False)
        if scale.is_date:
            axis.axis_date()
        elif scale.levels is not None and len(scale.levels) <= MOST_NAMES:
            axis.set_ticks(range(len(scale.levels)), scale.levels, parse_math=False)


def image(ax: Axes, values: Array, across: Scale, up: Scale, **style: Any) -> Any:
    extent = (*across.limits, *up.limits)
    return ax.imshow(
        values, origin="lower", extent=extent, aspect="auto", interpolation="nearest", **style
    )


def regions(ax: Axes, codes: Integers, n_classes: int, across: Scale, up: Scale) -> None:
    """Fill each pixel with a tint of its class's colour."""
    from matplotlib.colors import ListedColormap, to_rgba_array

    colors = to_rgba_array(COLORS)[np.arange(n_classes) % len(COLORS)]
    tints = ListedColormap(0.7 + 0.3 * colors)
    image(ax, codes, across, up, cmap=tints, vmin=-0.5, vmax=n_classes - 0.5)


def outline(ax: Axes, codes: Integers, across: Scale, up: Scale, width: float) -> None:
    """Draw the borders between regions as vectors, which stay sharp at any size."""
    segments = borders(codes)
    # One broken line draws many times faster than a collection of segments.
    ends = np.concatenate([segments, np.full((len(segments), 1, 2), np.nan)], axis=1)
    x, y = across.at(ends[..., 0].ravel()), up.at(ends[..., 1].ravel())
    ax.plot(x, y, color=INK, linewidth=width, snap=False)


def dots(ax: Axes, x: Floats, y: Floats, count: int, **style: Any) -> Any:
    """Scatter some of `count` points, at a size that leaves the background visible."""
    size = float(np.clip(4000 / count, 5, 30))
    return ax.scatter(x, y, s=size, edgecolors=INK, linewidths=size / 60, zorder=3, **style)


def classes(
    ax: Axes, x: Floats, y: Floats, codes: Integers, names: Sequence[object], title: object
) -> None:
    """Scatter each class in its own colour and shape, with a legend."""
    handles = []
    for code in range(len(names)):
        color, marker = COLORS[code % len(COLORS)], _MARKERS[code % len(_MARKERS)]
        own = codes == code
        handles.append(dots(ax, x[own], y[own], len(x), color=color, marker=marker))
    if len(names) > MOST_NAMES:
        return
    # The names go in afterwards, since matplotlib may drop one that starts with an underscore.
    legend = ax.legend(
        handles,
        ["class"] * len(names),
        title=str(title) if title else None,
        loc=_emptiest_corner(x, y),
        fontsize="small",
        framealpha=0.9,
        ncols=1 + (len(names) - 1) // 10,
        markerscale=float(np.sqrt(30 / handles[0].get_sizes()[0])),
    )
    legend.get_title().set_parse_math(False)
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=str(name), parse_math=False)


def _emptiest_corner(x: Floats, y: Floats) -> Any:
    """Where a legend hides least. matplotlib's own search is slow among so many borders."""
    counts = np.histogram2d(x, y, bins=(3, 4))[0][[-1, 0, -1, 0], [-1, -1, 0, 0]]
    return ("upper right", "upper left", "lower right", "lower left")[counts.argmin()]
