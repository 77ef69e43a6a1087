"""Every policy's accuracy against its tokens and against its latency."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, PercentFormatter

from cotlen.plots import style
from cotlen.plots.comparison import MAX_LEGEND_MODELS, abbreviate_names
from cotlen.plots.curves import get_vote_style
from cotlen.vote.frontier_schema import Frontier

_X_LABELS = {"tokens": "Tokens generated for a question", "latency": "Latency (sequential tokens)"}
_SINGLE_SAMPLE_STYLE = {"marker": ".", "label": "one sample"}


def _get_coordinates(points: Sequence[Mapping[str, Any]], cost: str) -> np.ndarray:
    """Return the (2, points) costs and accuracies. A logarithmic axis has no position for a cost of 0."""
    return np.array([(max(point[cost], 1), point["accuracy"]) for point in points]).T


def plot_frontier(frontier: Frontier, models: list[str]) -> Figure:
    """Plot each policy with its vote's marker and its model's color, which follows the order of `models`."""
    points = frontier["policies"]
    groups = defaultdict(list)
    for point in points:
        groups[point["model"], point["vote"]].append(point)
    models = [name for name in models if (name, None) in groups]
    colors = {name: series["color"] for name, series in style.assign_series_styles(models).items()}
    vote_styles = {vote: get_vote_style(vote) if vote else _SINGLE_SAMPLE_STYLE for _, vote in groups}
    fig, axes = style.create_figure(2, height=4.4, sharey=True)
    for ax, (cost, label) in zip(axes, _X_LABELS.items(), strict=True):
        for (model, vote), group in groups.items():
            marker = vote_styles[vote]["marker"]
            ax.plot(
                *_get_coordinates(group, cost), marker, color=colors[model], markersize=4, alpha=0.55, mew=0.4
            )
        costs, accuracies = _get_coordinates(points, cost)
        order = costs.argsort()
        best = np.maximum.accumulate(accuracies[order])
        handles = ax.step(costs[order], best, where="post", color="0.2", linewidth=1, label="frontier")
        if chosen := [point for point in points if point["chosen"]]:
            handles += ax.plot(
                *_get_coordinates(chosen, cost), "ok", markersize=12, fillstyle="none", label="chosen"
            )
        ax.set(xscale="log", xlabel=label)
        ax.xaxis.set_major_formatter(EngFormatter(sep=""))
        if costs.max() < 30 * costs.min():
            ax.set_xscale("linear")
            ax.locator_params("x", nbins=5)
    axes[0].set_ylabel("Accuracy")
    axes[0].yaxis.set_major_formatter(PercentFormatter(1))
    handles += [
        Line2D([], [], color="0.4", linestyle="", marker=entry["marker"], label=entry["label"])
        for entry in vote_styles.values()
    ]
    labels = [str(handle.get_label()) for handle in handles]
    efficient_models = {point["model"] for point in points if point["efficient"]}
    named = [name for name in models if len(models) <= MAX_LEGEND_MODELS or name in efficient_models]
    if len(models) > 1:
        named = named[-MAX_LEGEND_MODELS:]
        handles += [Line2D([], [], color=colors[name], linewidth=5) for name in named]
        labels += abbreviate_names(named)
    with mpl.rc_context({"text.parse_math": False}):
        fig.legend(handles, labels, loc="outside upper center", ncols=4, frameon=False, fontsize=8)
    return fig
