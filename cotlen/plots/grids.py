"""Figures of accuracy on a grid of difficulties and step sizes."""

from collections.abc import Mapping
from itertools import cycle
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from cotlen.plots.style import (
    create_figure,
    get_ordered_styles,
    plot_reference_line,
    plot_with_interval,
    set_log_ticks,
    set_percent_ticks,
)
from cotlen.stats.estimates import Estimate, Floats, GridOutcomes

XAxis = Literal["length", "step"]
_X_LABELS = {"length": "Chain length $N$ (steps)", "step": "Step size $t$ (operators a step)"}


def plot_accuracy_by_difficulty(
    outcomes: GridOutcomes, against: XAxis = "length", chance: float | None = 0.1
) -> Figure:
    """Plot one model's `outcomes` `against` chain length or step size, with a curve for each difficulty.

    Each curve's highest point is circled. `chance` is the height of a reference line, or None for no line.
    """
    fig, ax = create_figure()
    estimate = outcomes.estimate_statistic()
    for index, style_kwargs in enumerate(get_ordered_styles(len(outcomes.difficulties))):
        _draw_accuracy_curve(
            ax,
            outcomes,
            estimate,
            index,
            against,
            label=f"$T$ = {outcomes.difficulties[index]}",
            **style_kwargs,
        )
    _configure_axes(ax, outcomes, against, chance)
    fig.legend(loc="outside right center", frameon=False)
    return fig


def plot_accuracy_by_model(
    models: Mapping[str, GridOutcomes], against: XAxis = "length", chance: float | None = 0.1
) -> Figure:
    """Plot the accuracy of `models`, with a panel for each difficulty. See `plot_accuracy_by_difficulty`."""
    first_outcomes = next(iter(models.values()))
    fig, _ = create_figure(len(first_outcomes.difficulties), sharey=True)
    for (name, outcomes), style_kwargs in zip(models.items(), get_ordered_styles(len(models)), strict=True):
        estimate = outcomes.estimate_statistic()
        for index, ax in enumerate(fig.axes):
            _draw_accuracy_curve(ax, outcomes, estimate, index, against, label=name, **style_kwargs)
    for ax, difficulty in zip(fig.axes, first_outcomes.difficulties, strict=True):
        _configure_axes(ax, first_outcomes, against, chance)
        ax.set_title(f"$T$ = {difficulty}")
        ax.label_outer()
    fig.legend(*fig.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    return fig


def plot_predicted_accuracy(
    models: Mapping[str, GridOutcomes], predictions: Mapping[str, Mapping[str, Floats]]
) -> Figure:
    """Plot measured and predicted accuracy against step size, with a panel for each of `models`.

    `predictions` maps a law's label to each model's predicted accuracy (difficulties, step sizes). The first
    law is dashed, and the second dotted.
    """
    fig, _ = create_figure(len(models), sharey=True)
    for ax, (name, outcomes) in zip(fig.axes, models.items(), strict=True):
        measured = outcomes.estimate_statistic()
        for index, style_kwargs in enumerate(get_ordered_styles(len(outcomes.difficulties))):
            style_kwargs |= {"linestyle": "none", "label": f"$T$ = {outcomes.difficulties[index]}"}
            plot_with_interval(ax, outcomes.step_sizes, *measured[index].clip_interval(), **style_kwargs)
            for (label, predicted), linestyle in zip(predictions.items(), cycle(("--", ":"))):
                ax.plot(
                    outcomes.step_sizes,
                    predicted[name][index],
                    linestyle,
                    color=style_kwargs["color"],
                    label=label if index == len(outcomes.difficulties) - 1 else None,
                )
        _configure_axes(ax, outcomes, "step", chance=None)
        ax.set_title(name)
        ax.label_outer()
    handles, labels = fig.axes[0].get_legend_handles_labels()
    fig.legend(handles, labels, loc="outside lower center", ncols=4, frameon=False, fontsize="small")
    return fig


def plot_against_difficulty(
    ax: Axes,
    difficulties: np.ndarray,
    estimates: Mapping[str, Estimate],
    label: str,
    minimum: float,
    maximum: object,
    styles: Mapping[str, dict[str, Any]],
) -> None:
    """Draw each model's `estimates` of the quantity `label`, with intervals clipped to `minimum..maximum`.

    `styles` is from `assign_series_styles` on the models of all panels, so that each model keeps its style.
    """
    for name, estimate in estimates.items():
        value, low, high = estimate.clip_interval(minimum, maximum)
        plot_with_interval(
            ax, difficulties, value, low, high, bounds=(minimum, np.inf), label=name, **styles[name]
        )
    ax.set(xlabel="Difficulty $T$ (operators)", ylabel=label, xticks=difficulties)
    ax.legend(frameon=False, fontsize="small")


def _draw_accuracy_curve(
    ax: Axes, outcomes: GridOutcomes, estimate: Estimate, index: int, against: XAxis, **style_kwargs: Any
) -> None:
    is_shown = (
        outcomes.is_canonical_step[index] if against == "length" else np.ones(len(outcomes.step_sizes), bool)
    )
    x = outcomes.lengths[index] if against == "length" else outcomes.step_sizes
    plot_with_interval(ax, x[is_shown], *estimate[index][is_shown].clip_interval(), **style_kwargs)
    best_index = np.where(is_shown, estimate.value[index], -np.inf).argmax()
    peak = x[best_index], estimate.value[index, best_index]
    ax.scatter(*peak, s=110, facecolors="none", edgecolors="black", linewidths=0.8, zorder=3)


def _configure_axes(ax: Axes, outcomes: GridOutcomes, against: XAxis, chance: float | None) -> None:
    if chance is not None:
        plot_reference_line(ax, chance, "Chance")
    if against == "length":
        min_length, max_length = outcomes.lengths.min(), outcomes.lengths.max()
        set_log_ticks(ax, [n for n in (1, 2, 3, 5, 10, 20, 40, 80) if min_length <= n <= 1.2 * max_length])
    else:
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel=_X_LABELS[against], ylabel="Accuracy", ylim=(0, 1.05))
    set_percent_ticks(ax)
