"""The length, difficulty and vote curves, drawn on given axes. The report and the book only lay them out."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from cotlen.plots.style import plot_with_interval, set_log_ticks
from cotlen.stats.schema import CurvePoint, EstimateSummary, PaperDifficulty
from cotlen.vote.registry import VOTES
from cotlen.vote.schema import VotePoint

# By position in `VOTES`. The counts are coprime, so no combination repeats within 110 votes.
_VOTE_COLORS = ("k", "C3", "C7", "C1", "C5", "C2", "C4", "C0", "C6", "C9")
_VOTE_MARKERS = "osxv^DP*X<>"
_VOTE_BAND_ALPHA = 0.08


def _draw_estimates(
    ax: Axes,
    x: Sequence[float],
    points: Sequence[EstimateSummary | None],
    scale: float = 1,
    **style_kwargs: Any,
) -> None:
    """Draw `scale` times each of `points` with its interval, skipping those that are None."""
    rows = [
        (position, point["estimate"], *point["interval"])
        for position, point in zip(x, points, strict=True)
        if point
    ]
    if rows:
        positions, estimates, low, high = np.array(rows).T
        plot_with_interval(ax, positions, scale * estimates, scale * low, scale * high, **style_kwargs)


def get_curve_positions(curve: Sequence[CurvePoint]) -> list[float]:
    """Return the x coordinate of each point: its length, or its index if the levels are ordinal."""
    return [
        index if "label" in point or point["length"] is None else point["length"]
        for index, point in enumerate(curve)
    ]


def draw_length_curve(ax: Axes, curve: Sequence[CurvePoint], **within_style: Any) -> None:
    """Draw pooled and within-question accuracy. `within_style` applies to the within-question line."""
    x = get_curve_positions(curve)
    _draw_estimates(ax, x, [point["pooled"] for point in curve], color="0.55", marker="s", label="Pooled")
    _draw_estimates(
        ax, x, [point["within"] for point in curve], color="C0", label="Within questions", **within_style
    )


def draw_paper_difficulty(ax: Axes, result: PaperDifficulty) -> None:
    """Draw the paper's Figure 2b: each question's best length against its error rate, with the t band."""
    points, band = result["points"], result["band"]
    area = 12 * np.sqrt(points["questions"])
    ax.scatter(points["difficulty"], points["best_length"], area, color="0.35", alpha=0.6, label="Question")
    x = np.array(band["difficulty"])
    line = result["intercept"] + result["slope"] * x
    line_style: dict[str, Any] = {"marker": "", "color": "C3", "label": "Line and t band"}
    plot_with_interval(ax, x, line, band["low"], band["high"], bounds=(0, np.inf), **line_style)


def get_vote_style(name: str) -> dict[str, Any]:
    index = list(VOTES).index(name)
    return {
        "color": _VOTE_COLORS[index % len(_VOTE_COLORS)],
        "marker": _VOTE_MARKERS[index % len(_VOTE_MARKERS)],
        "label": VOTES[name].label,
        "band_alpha": _VOTE_BAND_ALPHA,
    }


def draw_vote_gains(ax: Axes, curves: Mapping[str, Sequence[VotePoint]]) -> None:
    """Draw each vote's paired gain over majority, in percentage points, against the sample count."""
    sample_counts = [point["samples"] for point in curves["majority"]]
    for name, curve in curves.items():
        gains = [point["gain"] for point in curve]
        _draw_estimates(ax, sample_counts, gains, 100, bounds=(-100, 100), **get_vote_style(name))
    set_log_ticks(ax, sample_counts)


def draw_vote_accuracies(ax: Axes, curves: Mapping[str, Sequence[VotePoint]]) -> None:
    """Draw each vote's accuracy against length spent. A band is majority's accuracy plus the gain's interval."""
    majority_accuracy = [point["accuracy"]["estimate"] for point in curves["majority"]]
    for name, curve in curves.items():
        length_spent = [point["length_spent"] for point in curve]
        accuracy = [point["accuracy"]["estimate"] for point in curve]
        low, high = np.array([point["gain"]["interval"] for point in curve]).T + majority_accuracy
        plot_with_interval(ax, length_spent, accuracy, low, high, **get_vote_style(name))
