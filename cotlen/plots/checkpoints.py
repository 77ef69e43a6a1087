"""Accuracy and length over the training steps of a run's checkpoints."""

import matplotlib as mpl
import polars as pl
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from cotlen.plots import style
from cotlen.plots.comparison import MAX_LEGEND_MODELS, abbreviate_names
from cotlen.plots.labels import shorten_label


def plot_checkpoints(table: pl.DataFrame) -> Figure:
    """Plot `table`, from `cotlen.analysis.checkpoints.tabulate_checkpoints`, with one line per run."""
    fig, (left, right) = style.create_figure(2, sharex=True)
    run_styles = style.assign_series_styles(table["run"])
    for run, run_style in run_styles.items():
        rows = table.filter(run=run)
        style.plot_with_interval(
            left, *rows.select("step", "accuracy", "accuracy_low", "accuracy_high"), **run_style
        )
        right.plot(rows["step"], rows["mean_length"], markersize=5, linewidth=1.4, **run_style)
    left.set(xlabel="Training step", ylabel="Accuracy")
    left.yaxis.set_major_formatter(PercentFormatter(1))
    left.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    right.set_xlabel("Training step")
    right.set_ylabel(
        f"Mean length ({shorten_label(', '.join(table['unit'].unique().sort()))})", parse_math=False
    )
    if 1 < len(run_styles) <= MAX_LEGEND_MODELS:
        with mpl.rc_context({"text.parse_math": False}):
            labels = abbreviate_names(list(run_styles))
            fig.legend(right.lines, labels, loc="outside upper center", ncols=3, frameon=False, fontsize=8)
    return fig
