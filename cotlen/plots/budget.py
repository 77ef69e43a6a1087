"""The report's figure of accuracy against the token budget."""

import numpy as np
from matplotlib.figure import Figure

from cotlen.plots.report import create_panel, label_axes, set_ordinal_ticks
from cotlen.plots.style import plot_with_interval
from cotlen.stats.budget_schema import BudgetSummary

_X_LABELS = {
    "hard_cap": "Hard cap (tokens)",
    "forced": "Budget at which the answer is forced (tokens)",
    "assigned": "Assigned budget (tokens)",
    "reasoning_effort": "Reasoning effort",
}


def plot_budget_curve(summary: BudgetSummary) -> Figure:
    """Plot accuracy at each level with the paired interval of its loss, and mark the recommended level."""
    curve = summary["curve"]
    labels = [point["label"] for point in curve]
    accuracy = np.array([point["accuracy"] for point in curve])
    loss = np.array([point["loss"] for point in curve], float)
    loss_low, loss_high = np.array([point["loss_interval"] or (None, None) for point in curve], float).T
    fig, ax = create_panel()
    low, high = accuracy + loss - loss_high, accuracy + loss - loss_low
    plot_with_interval(ax, range(len(curve)), accuracy, low, high, label="Accuracy, paired 95% interval")
    ax.axhline(
        accuracy.max() - summary["tolerance"], color="0.5", linestyle=":", label="Best minus the tolerance"
    )
    label = "Recommended" if summary["confirmed"] else "Recommended, unconfirmed"
    ax.axvline(labels.index(summary["recommended_label"]), color="C2", linewidth=1, label=label)
    set_ordinal_ticks(ax, labels)
    label_axes(ax, _X_LABELS[summary["basis"]], "Accuracy")
    return fig
