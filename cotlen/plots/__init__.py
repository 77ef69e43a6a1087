"""Figures for the book and for reports."""

from typing import TYPE_CHECKING

from cotlen.utils.lazy import create_lazy_exports

if TYPE_CHECKING:
    from cotlen.plots.grids import (
        plot_accuracy_by_difficulty,
        plot_accuracy_by_model,
        plot_against_difficulty,
        plot_predicted_accuracy,
    )
    from cotlen.plots.responses import (
        plot_estimates,
        plot_length_curves,
        plot_paper_difficulty,
        plot_vote_gains,
    )
    from cotlen.plots.rl import plot_length_fractions, plot_training_overview
    from cotlen.plots.style import (
        assign_series_styles,
        create_figure,
        get_ordered_styles,
        plot_reference_line,
        plot_with_interval,
        set_log_ticks,
        set_percent_ticks,
    )

__all__ = [
    "assign_series_styles",
    "create_figure",
    "get_ordered_styles",
    "plot_accuracy_by_difficulty",
    "plot_accuracy_by_model",
    "plot_against_difficulty",
    "plot_estimates",
    "plot_length_curves",
    "plot_length_fractions",
    "plot_paper_difficulty",
    "plot_predicted_accuracy",
    "plot_reference_line",
    "plot_training_overview",
    "plot_vote_gains",
    "plot_with_interval",
    "set_log_ticks",
    "set_percent_ticks",
]

# `cotlen analyze --json` imports `plots.labels` and must not load matplotlib.
__getattr__, __dir__ = create_lazy_exports(
    __name__,
    {
        "assign_series_styles": "style",
        "create_figure": "style",
        "get_ordered_styles": "style",
        "plot_accuracy_by_difficulty": "grids",
        "plot_accuracy_by_model": "grids",
        "plot_against_difficulty": "grids",
        "plot_estimates": "responses",
        "plot_length_curves": "responses",
        "plot_length_fractions": "rl",
        "plot_paper_difficulty": "responses",
        "plot_predicted_accuracy": "grids",
        "plot_reference_line": "style",
        "plot_training_overview": "rl",
        "plot_vote_gains": "responses",
        "plot_with_interval": "style",
        "set_log_ticks": "style",
        "set_percent_ticks": "style",
    },
)
