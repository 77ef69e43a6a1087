"""Page-wide figures of several LLMs, from the summaries that `cotlen analyze` makes."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from cotlen.plots import curves
from cotlen.plots.style import create_figure, set_percent_ticks
from cotlen.stats.schema import CurvePoint, ModelSummary
from cotlen.vote.registry import VOTES
from cotlen.vote.schema import VoteComparison


def _plot_panels[Data](
    panels: Sequence[tuple[str, Data]],
    draw_panel: Callable[[Axes, Data], None],
    x_label: str,
    y_label: str,
    **subplot_kwargs: Any,
) -> Figure:
    """Call `draw_panel` on each (title, data) of `panels`, in a grid with one legend."""
    column_count = 2 if len(panels) == 4 else min(3, len(panels))
    row_count = math.ceil(len(panels) / column_count)
    fig, _ = create_figure(column_count, row_count, height=2.2 if row_count > 1 else 3.4, **subplot_kwargs)
    for ax in fig.axes[len(panels) :]:
        ax.remove()
    for index, (ax, (title, data)) in enumerate(zip(fig.axes, panels, strict=True)):
        draw_panel(ax, data)
        ax.set_title(title, fontsize="medium", parse_math=False)
        is_bottom = index + column_count >= len(panels)
        is_left = index % column_count == 0
        ax.set(xlabel=x_label if is_bottom else "", ylabel=y_label if is_left else "")
    handles = {handle.get_label(): handle for ax in fig.axes for handle in ax.get_legend_handles_labels()[0]}
    if handles:
        fig.legend(
            handles=list(handles.values()),
            loc="outside lower center",
            ncols=4,
            frameon=False,
            fontsize="small",
        )
    return fig


def plot_length_curves(models: Sequence[ModelSummary], requested: bool = False) -> Figure:
    """Plot each of `models`' pooled and within-question accuracy against observed or `requested` length."""

    def draw_panel(ax: Axes, curve: list[CurvePoint]) -> None:
        curves.draw_length_curve(ax, curve)
        ax.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        ax.set_ylim(0, 1.03)
        set_percent_ticks(ax)

    panels = []
    for model in models:
        result = model["requested"] if requested else model
        assert result is not None, f"model {model['model']!r} has no requested lengths"
        panels.append((model["model"], result["curve"]))
    x_label = "Length requested (lines)" if requested else "Length (lines)"
    return _plot_panels(panels, draw_panel, x_label, "Accuracy", sharey=True)


def plot_paper_difficulty(models: Sequence[ModelSummary]) -> Figure:
    """Plot the paper's Figures 2b and 7, for those of `models` that have enough questions."""
    panels = [
        (f"{model['model']}\nr = {result['r']:.2f}", result)
        for model in models
        if (result := model["paper"]["difficulty"])
    ]
    return _plot_panels(panels, curves.draw_paper_difficulty, "Error rate", "Best length (lines)")


def plot_vote_gains(comparisons: Mapping[str, VoteComparison], votes: Collection[str] = VOTES) -> Figure:
    """Plot the paired gain of each of `votes` over majority, with a panel for each model in `comparisons`."""
    panels = [
        (model, {name: curve for name, curve in comparison["curves"].items() if name in {"majority", *votes}})
        for model, comparison in comparisons.items()
    ]
    return _plot_panels(panels, curves.draw_vote_gains, "Samples a question", "Points over majority")


def plot_estimates(rows: Mapping[str, Mapping[str, Mapping[str, Any] | None]], label: str) -> Figure:
    """Plot `rows[model][estimator]`, two estimates of a difference in accuracy, in points on the axis `label`."""
    fig, ax = create_figure(height=1.2 + 0.3 * len(rows))
    for series_index, estimator in enumerate(next(iter(rows.values()))):
        entries = {index: entry for index, row in enumerate(rows.values()) if (entry := row[estimator])}
        y = [index + 0.25 * series_index - 0.12 for index in entries]
        x = 100 * np.array([entry["estimate"] for entry in entries.values()])
        intervals = [entry.get("interval", [entry["estimate"]] * 2) for entry in entries.values()]
        errors = abs(100 * np.reshape(intervals, (-1, 2)).T.clip(-1, 1) - x)
        ax.errorbar(
            x, y, xerr=errors, fmt="so"[series_index], color=("0.45", "C0")[series_index], label=estimator
        )
    ax.axvline(0, color="0.45", linestyle=":")
    ax.set(yticks=range(len(rows)), yticklabels=list(rows), xlabel=label, ylim=(len(rows) - 0.4, -0.6))
    fig.legend(loc="outside lower center", ncols=2, frameon=False)
    return fig
