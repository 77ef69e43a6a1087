"""Paired differences in accuracy and length between models, on one plot."""

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from cotlen.plots import style
from cotlen.plots.labels import shorten_label
from cotlen.stats.schema import Comparison

MAX_LEGEND_MODELS = 10  # more are identified by a color bar
_COLOR_BAR_TICK_COUNT = 6


def abbreviate_names(names: list[str]) -> list[str]:
    """Return labels for `names` without the leading and trailing path components that all of them share."""
    paths = [name.split("/") for name in names]
    for index in (0, -1):
        while min(map(len, paths)) > 1 and len({path[index] for path in paths}) == 1:
            for path in paths:
                del path[index]
    return [shorten_label("/".join(path)) for path in paths]


def _draw_color_bar(ax: Axes, names: list[str], colors: list[tuple[float, ...]]) -> None:
    mappable = ScalarMappable(Normalize(-0.5, len(names) - 0.5), ListedColormap(colors))
    color_bar = ax.figure.colorbar(mappable, ax=ax)
    ticks = np.linspace(0, len(names) - 1, _COLOR_BAR_TICK_COUNT).round().astype(int).tolist()
    color_bar.set_ticks(ticks, labels=[names[tick] for tick in ticks], parse_math=False, fontsize=8)


def plot_comparison(comparison: Comparison) -> Figure:
    """Plot each model's difference from the baseline in accuracy against that in length, with 95% intervals.

    Colors follow the order of the models. A model without a comparable length is a horizontal line.
    """
    rows = comparison["differences"]
    baseline, *names = abbreviate_names([comparison["baseline"], *(row["model"] for row in rows)])
    styles = style.get_ordered_styles(len(rows))
    has_legend = len(rows) <= MAX_LEGEND_MODELS
    fig, ax = style.create_figure()
    fig.set_size_inches(4.8, 3.7 + 0.18 * (len(rows) // 2 if has_legend else 0))
    ax.axhline(0, color="0.6", linewidth=0.8)
    ax.axvline(0, color="0.6", linewidth=0.8)
    handles = ax.plot(0, 0, "*k", markersize=11, zorder=4)
    for row, row_style in zip(rows, styles, strict=True):
        color = row_style["color"]
        y, *y_interval = 100 * np.array(
            [row["accuracy_difference"]["estimate"], *row["accuracy_difference"]["interval"]]
        )
        if (length := row["length_difference"]) is None:
            ax.axhspan(*y_interval, color=color, alpha=0.1, linewidth=0)
            handles.append(ax.axhline(y, color=color, linestyle="--"))
            continue
        x = length["estimate"]
        ax.plot(  # both intervals as one line, split by NaN
            [*length["interval"], np.nan, x, x],
            [y, y, np.nan, *y_interval],
            color=color,
            linewidth=1,
            alpha=0.8 if has_legend else 0.15,
        )
        marker, size = (row_style["marker"], 6) if has_legend else ("o", 3.5)
        handles += ax.plot(x, y, color=color, marker=marker, markersize=size, linestyle="", zorder=3)
    labels = [f"{baseline} (baseline)", *(names if has_legend else [])]
    with mpl.rc_context({"text.parse_math": False}):
        fig.legend(
            handles[: len(labels)],
            labels,
            loc="outside upper center",
            ncols=2,
            frameon=False,
            fontsize=8,
            columnspacing=0.8,
            handletextpad=0.3,
        )
    if not has_legend:
        _draw_color_bar(ax, names, [row_style["color"] for row_style in styles])
    ax.xaxis.set_major_locator(MaxNLocator(5))
    ax.set_xlabel(f"Mean {shorten_label(comparison['unit'])} minus the baseline's", parse_math=False)
    ax.set_ylabel("Accuracy minus the baseline's (points)")
    return fig
