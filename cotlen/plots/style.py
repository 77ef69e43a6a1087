"""One style for every figure, in the book and in reports."""

from collections.abc import Iterable, Sequence
from io import StringIO
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, to_rgba_array
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from numpy.typing import ArrayLike

_MARKERS = "os^DvP<X>h"
# Ordered by hue, and dark enough for white. One hue's shades cannot separate more than about four curves.
_COLORS = [
    "#332288",
    "#2f6fe0",
    "#1aa9c9",
    "#117733",
    "#77a820",
    "#e0a000",
    "#e8620c",
    "#b5123a",
    "#d65db1",
    "#5c3a1a",
]
_MAIN_COLOR_COUNT = 8  # up to this many values span blue to red
_TRUETYPE_FONTS = 42


class _TrueTypeFigure(Figure):
    """A figure whose PDF and PostScript files have no Type 3 fonts, which publishers reject."""

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        with mpl.rc_context({"pdf.fonttype": _TRUETYPE_FONTS, "ps.fonttype": _TRUETYPE_FONTS}):
            super().savefig(*args, **kwargs)


def create_figure(
    columns: int = 1, rows: int = 1, height: float = 3.4, **subplot_kwargs: Any
) -> tuple[Figure, Any]:
    """Return a page-wide figure and its `rows` by `columns` axes. Each row is `height` inches high.

    The figure is not registered with pyplot, so a notebook shows it once.
    """
    fig = _TrueTypeFigure(figsize=(7.4 if columns > 1 else 6.2, height * rows), layout="constrained")
    axes = fig.subplots(rows, columns, **subplot_kwargs)
    for ax in fig.axes:
        ax.spines[["top", "right"]].set_visible(False)
        ax.grid(alpha=0.2)
    return fig, axes


def get_ordered_styles(count: int) -> list[dict[str, Any]]:
    """Return a color and a marker for `count` ordered values, so that color is never the only cue."""
    if count > len(_COLORS):
        colors = LinearSegmentedColormap.from_list("cotlen", _COLORS)(np.linspace(0, 1, count))
    else:
        indices = np.ceil(np.linspace(0, max(count, _MAIN_COLOR_COUNT) - 1, count) - 0.5).astype(int)
        colors = to_rgba_array(_COLORS)[indices]
    return [{"color": tuple(color), "marker": _MARKERS[i % len(_MARKERS)]} for i, color in enumerate(colors)]


def assign_series_styles[Name](names: Iterable[Name]) -> dict[Name, dict[str, Any]]:
    """Map each distinct name to an ordered style. Pass the series of all panels, so that each keeps its style."""
    distinct_names = list(dict.fromkeys(names))
    return dict(zip(distinct_names, get_ordered_styles(len(distinct_names)), strict=True))


def plot_with_interval(
    ax: Axes,
    x: ArrayLike,
    y: ArrayLike,
    low: ArrayLike,
    high: ArrayLike,
    band_alpha: float = 0.15,
    bounds: tuple[float, float] = (0, 1),
    **style_kwargs: Any,
) -> None:
    """Draw `y` against `x` as joined markers, over a band from `low` to `high` with opacity `band_alpha`.

    The band is clipped to `bounds`, the range of the quantity. The default suits a fraction.
    """
    (line,) = ax.plot(x, y, **{"marker": "o", "markersize": 5, "linewidth": 1.4, **style_kwargs})
    low, high = (np.clip(np.asarray(limit, float), *bounds) for limit in (low, high))
    ax.fill_between(x, low, high, color=line.get_color(), alpha=band_alpha, linewidth=0)


def plot_reference_line(ax: Axes, y: float, label: str) -> None:
    """Draw a dotted horizontal line at `y`, such as chance accuracy, with the legend entry `label`."""
    ax.axhline(y, color="0.45", linestyle=":", linewidth=1.2, label=label)


def set_percent_ticks(ax: Axes) -> None:
    """Label the fractions on the y axis in percent, as the text gives them."""
    ax.yaxis.set_major_formatter(PercentFormatter(1))


def set_log_ticks(ax: Axes, ticks: Sequence[float]) -> None:
    """Make the x axis logarithmic, with plain numbers at `ticks`."""
    ax.set_xscale("log")
    ax.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    ax.minorticks_off()


def render_svg(fig: Figure) -> str:
    """Return `fig` as deterministic SVG text."""
    buffer = StringIO()
    with mpl.rc_context({"svg.hashsalt": "cotlen"}):
        fig.savefig(buffer, format="svg", metadata={"Date": None})
    return buffer.getvalue()
