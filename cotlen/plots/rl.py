"""Figures of a policy through training. A history has a row for each update, and for each `seed` if several."""

from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cotlen.plots.style import create_figure, get_ordered_styles, plot_with_interval, set_percent_ticks
from cotlen.stats.estimates import compute_t_interval

_WINDOW_COUNT = 15


def _get_step_sizes(history: pl.DataFrame) -> list[int]:
    return sorted(int(name[1:]) for name in history.select(r"^t\d+$").columns if history[name].count())


def _build_length_fractions(history: pl.DataFrame, difficulty: int) -> dict[int, pl.Expr]:
    """Return, for each chain length, the expression for its fraction of an update's rollouts."""
    sizes = _get_step_sizes(history)
    lengths = [-(-difficulty // size) for size in sizes]
    return {
        length: pl.sum_horizontal(f"t{size}" for size, n in zip(sizes, lengths, strict=True) if n == length)
        for length in sorted(set(lengths))
    }


def _plot_metric(
    ax: Axes, history: pl.DataFrame, value: str | pl.Expr, bounds: tuple[float, float], **style_kwargs: Any
) -> None:
    """Plot `value`, averaged over windows of updates. The 95% interval is over seeds, or over updates for one seed."""
    window_size = -(-history["update"].n_unique() // _WINDOW_COUNT)
    has_multiple_seeds = "seed" in history and history["seed"].n_unique() > 1
    rows = history.select(
        "update",
        window=pl.col("update") // window_size,
        unit="seed" if has_multiple_seeds else "update",
        y=value,
    )
    units = rows.group_by("window", "unit").mean()
    points = (
        units.group_by("window")
        .agg(x=pl.mean("update"), y=pl.mean("y"), sd=pl.std("y"), n=pl.len())
        .sort("x")
    )
    x, y, sd, n = (points[name].fill_null(0).to_numpy() for name in ("x", "y", "sd", "n"))
    low, high = compute_t_interval(y, sd / np.sqrt(n), n - 1)
    plot_with_interval(ax, x, y, low, high, bounds=bounds, **style_kwargs)
    ax.set_xlabel("Update")


def plot_length_fractions(ax: Axes, history: pl.DataFrame, difficulty: int) -> None:
    """Plot Figure 4: each length's fraction of the chains."""
    fractions = _build_length_fractions(history, difficulty)
    for (length, fraction), style_kwargs in zip(
        fractions.items(), get_ordered_styles(len(fractions)), strict=True
    ):
        _plot_metric(ax, history, fraction, (0, 1), label=f"$N$ = {length}", band_alpha=0.06, **style_kwargs)
    ax.set(ylabel="Share of chains", ylim=(0, 1.02))
    set_percent_ticks(ax)


def plot_training_overview(history: pl.DataFrame, difficulty: int | None = None) -> Figure:
    """Plot accuracy and length, as in Figure 2c. With a `difficulty`, also plot each chain length's fraction.

    A `history` without accuracies gets its reward in their place.
    """
    fig, axes = create_figure(3 if difficulty else 2)
    column = "accuracy" if "accuracy" in history else "reward"
    values = history[column].drop_nulls().to_numpy()
    low, high = values.min(initial=0), values.max(initial=1)
    _plot_metric(axes[0], history, column, (low, high), color="0.2")  # no chain length has this color
    _plot_metric(axes[1], history, "tokens", (0, np.inf), color="0.2")
    axes[0].set(ylabel=column.capitalize(), ylim=(low, 1.02 * high))
    if column == "accuracy":
        set_percent_ticks(axes[0])
    axes[1].set(ylabel="Response length (tokens)", ylim=(0, None))
    if difficulty:
        plot_length_fractions(axes[2], history, difficulty)
        fig.legend(loc="outside lower center", ncols=7, frameon=False, fontsize="small")
    return fig
