"""The half-page figures of the HTML report. Each shows one model, whose lengths are in `unit`."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from cotlen.plots import curves, style
from cotlen.plots.labels import escape_control_characters, shows_peak
from cotlen.stats.budget_schema import BudgetPoint
from cotlen.stats.schema import BestLength, PaperDifficulty, PaperPooled, ShapeResult
from cotlen.vote.schema import VotePoint

_MAX_ORDINAL_TICKS = 7


def create_panel() -> tuple[Figure, Axes]:
    """Create a figure with fixed margins, because a layout engine would double the rendering time."""
    fig, ax = style.create_figure()
    fig.set_layout_engine(None)
    fig.set_size_inches(4.8, 3.7)
    fig.subplots_adjust(left=0.17, right=0.97, bottom=0.135)
    return fig, ax


def label_axes(ax: Axes, x_label: str, y_label: str, is_percentage: bool = True) -> None:
    ax.set_xlabel(escape_control_characters(x_label)[:60], parse_math=False)
    ax.set_ylabel(escape_control_characters(y_label)[:45], parse_math=False)
    ax.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    if is_percentage:
        low, high = ax.get_ylim()
        ax.set_ylim(max(low, -0.02), min(high, 1.02))
        ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0 if high - low > 0.05 else 1))
    entry_count = len(ax.get_legend_handles_labels()[0])
    if not entry_count:
        return
    column_count = 3 if entry_count > 4 else 2
    row_count = math.ceil(entry_count / column_count)
    ax.figure.subplots_adjust(top=0.83 - 0.065 * max(row_count - 3, 0))  # the margin holds three legend rows
    ax.figure.legend(loc="upper center", ncols=column_count, frameon=False, fontsize=8.5, columnspacing=1)


def _set_length_ticks(ax: Axes, lengths: list[float]) -> None:
    """Use a logarithmic x axis if `lengths` span more than a factor of 12."""
    if min(lengths) >= 0.01 and 12 * min(lengths) < max(lengths) < 1e9:
        ticks = [mantissa * 10.0**exponent for exponent in range(-2, 9) for mantissa in (1, 3)]
        style.set_log_ticks(ax, [tick for tick in ticks if min(lengths) / 1.1 <= tick <= max(lengths) * 1.1])
    else:
        ax.xaxis.set_major_locator(MaxNLocator(6, integer=max(lengths) > 3))


def set_ordinal_ticks(ax: Axes, labels: list[str]) -> None:
    stride = math.ceil(len(labels) / _MAX_ORDINAL_TICKS)
    ticks = sorted(range(len(labels))[::-stride])  # always includes the highest level
    texts = [escape_control_characters(labels[index])[:20].replace(" to ", " to\n") for index in ticks]
    ax.set_xticks(ticks, texts, parse_math=False, fontsize=8)


def _mark_peak(ax: Axes, best: BestLength, x: list[float], label: str) -> None:
    peak = best.get("curve_index", best["estimate"])
    interval = np.array(best.get("curve_interval", best["interval"]))
    assert peak is not None
    ax.axvspan(*interval.clip(min(x), max(x)), color="C2", alpha=0.1, linewidth=0)
    ax.axvline(peak, color="C2", linewidth=1, label=label)


def plot_length_curve(
    result: ShapeResult, x_label: str, is_assigned: bool, show_complete: bool = False
) -> Figure:
    """Plot accuracy against observed length or an assigned value.

    `show_complete` adds the curve without unanswered and truncated responses.
    """
    curve = result["curve"]
    x = curves.get_curve_positions(curve)
    fig, ax = create_panel()
    curves.draw_length_curve(ax, curve, linewidth=2)
    if show_complete:
        complete = [point["complete"]["estimate"] if point["complete"] else np.nan for point in curve]
        ax.plot(x, complete, "^:", color="C1", markersize=4, label="Without failed responses")
    if shows_peak(result, causal=is_assigned):
        _mark_peak(ax, result["best_length"], x, "Best value tested" if is_assigned else "Turning point")
    if "label" in curve[0]:
        set_ordinal_ticks(ax, [point["label"] for point in curve])
    else:
        _set_length_ticks(ax, x)
    label_axes(ax, x_label, "Accuracy")
    return fig


def plot_paper_bins(pooled: PaperPooled, unit: str) -> Figure:
    """Plot the paper's pooled bins, with a marker area that grows with the sample count."""
    lengths = [row["length"] for row in pooled["bins"]]
    accuracies = [row["accuracy"] for row in pooled["bins"]]
    sample_counts = np.array([row["samples"] for row in pooled["bins"]])
    area = 6 + 120 * sample_counts / sample_counts.max()
    best = pooled["best"]
    fig, ax = create_panel()
    ax.plot(lengths, accuracies, color="0.6", linewidth=1)
    ax.scatter(lengths, accuracies, area, color="0.35", label="Bin (area: samples)", clip_on=False)
    ax.plot(best["length"], best["accuracy"], "*C3", markersize=12, label="Highest bin", clip_on=False)
    ax.xaxis.set_major_locator(MaxNLocator(5))
    label_axes(ax, f"Observed length ({unit}, start of the bin)", "Accuracy")
    return fig


def plot_paper_difficulty(result: PaperDifficulty, unit: str) -> Figure:
    fig, ax = create_panel()
    curves.draw_paper_difficulty(ax, result)
    label_axes(ax, "Difficulty (error rate)", f"Peak bin ({unit})", is_percentage=False)
    return fig


def plot_vote_gains(vote_curves: Mapping[str, Sequence[VotePoint]]) -> Figure:
    fig, ax = create_panel()
    curves.draw_vote_gains(ax, vote_curves)
    label_axes(ax, "Samples a question", "Gain over majority (points)", is_percentage=False)
    return fig


def plot_vote_accuracies(
    vote_curves: Mapping[str, Sequence[VotePoint]], unit: str, budget_curve: Sequence[BudgetPoint] = ()
) -> Figure:
    """Plot accuracy against cost for each vote and sample count, and for one sample at each budget."""
    fig, ax = create_panel()
    curves.draw_vote_accuracies(ax, vote_curves)
    lengths = [point["length_spent"] for point in vote_curves["majority"]]
    if points := [
        (point["mean_tokens"], point["accuracy"]) for point in budget_curve if point["mean_tokens"]
    ]:
        tokens, accuracies = zip(*points, strict=True)
        ax.plot(tokens, accuracies, ".--", color="0.4", linewidth=1, label="1 sample, by budget")
        lengths += tokens
    _set_length_ticks(ax, lengths)
    label_axes(ax, f"Length spent on a question ({unit})", "Accuracy")
    return fig
