"""Checks of whether an experiment could have shown an effect.

Each returns None if it passes, and otherwise the reason that `cotlen.stats.verdicts.evaluate_claim` puts in the row.
"""

import numpy as np
from numpy.typing import ArrayLike

from cotlen.stats.estimates import Floats, GridOutcomes
from cotlen.stats.wording import join_words
from cotlen.studies.base import CEILING_ACCURACY, CHANCE_ACCURACY, CHANCE_MARGIN

MIN_EXACT_FRACTION = 0.15  # below this, a model estimates its answers instead of computing them


def check_chance(model: str, accuracy: float, chance: float = CHANCE_ACCURACY) -> str | None:
    """Check that `accuracy`, that of the best condition of `model`, exceeds `chance` by `CHANCE_MARGIN`."""
    if accuracy > chance + CHANCE_MARGIN:
        return None
    return f"{model} is near chance (accuracy {accuracy:.2f} at best, against {chance:.2f} by guessing)"


def check_ceiling(model: str, accuracy: float) -> str | None:
    """Check that `accuracy`, that of the baseline that a claim improves on, is at most `CEILING_ACCURACY`."""
    if accuracy <= CEILING_ACCURACY:
        return None
    return f"{model} is at the ceiling (baseline accuracy {accuracy:.3f})"


def check_exact_chains(model: str, exact: GridOutcomes) -> str | None:
    """Check that over `MIN_EXACT_FRACTION` of the chains are `exact` at some length."""
    best_fraction = exact.values.mean(axis=(0, 3)).max()
    if best_fraction > MIN_EXACT_FRACTION:
        return None
    difficulties = join_words(list(map(str, exact.difficulties)))
    evidence = f"at T = {difficulties}, at most {best_fraction:.0%} of chains are exact"
    return f"{model} has not learnt the algorithm ({evidence})"


def check_grid_chance(
    model: str, outcomes: GridOutcomes, chance: float | Floats = CHANCE_ACCURACY
) -> str | None:
    """Apply `check_chance` to the difficulty whose best length is nearest to `chance`."""
    best_accuracies = outcomes.values.mean(axis=(0, 3)).max(axis=1)  # (difficulties,)
    chance_accuracies = np.broadcast_to(chance, best_accuracies.shape)
    index = int((best_accuracies - chance_accuracies).argmin())
    return check_chance(
        f"at T = {outcomes.difficulties[index]}, {model}", best_accuracies[index], chance_accuracies[index]
    )


def _check_peak_resolution(
    model: str,
    outcomes: GridOutcomes,
    chance: float | Floats,
    is_open_end: ArrayLike,
    max_edge_fraction: float,
) -> list[str | None]:
    """Check chance, the ceiling and the edges. `is_open_end` masks the ends (difficulties, 2) that count as edges."""
    accuracy = outcomes.values.mean(axis=(0, 3))  # (difficulties, step sizes)
    end_accuracies = np.take_along_axis(accuracy, outcomes.end_step_indices, axis=1)  # (difficulties, 2)
    open_accuracies = np.where(is_open_end, end_accuracies, -np.inf).max(axis=1)
    is_end_best = open_accuracies == end_accuracies.max(axis=1)
    at_edge = is_end_best & (
        open_accuracies > np.where(outcomes.is_interior_step, accuracy, -np.inf).max(axis=1)
    )
    edge_reason = f"{model} peaks at the edge of the grid at {at_edge.sum()} of {len(at_edge)} difficulties"
    return [
        check_grid_chance(model, outcomes, chance),
        check_ceiling(model, end_accuracies.mean(axis=0).max()),
        edge_reason if at_edge.mean() > max_edge_fraction else None,
    ]


def check_peak(model: str, outcomes: GridOutcomes) -> list[str | None]:
    """Check that a grid of forced lengths resolves N*: above chance, below the ceiling and off the edges.

    The peak must be interior at every difficulty, since a peak at an edge only bounds N*.
    """
    return _check_peak_resolution(model, outcomes, CHANCE_ACCURACY, is_open_end=True, max_edge_fraction=0)


def check_peak_margin(
    model: str, outcomes: GridOutcomes, chance: float | Floats = CHANCE_ACCURACY
) -> list[str | None]:
    """Like `check_peak`, for a margin that is averaged over difficulties, half of which may peak at an edge.

    No chain is shorter than one step, or longer than that of step size 1. A peak there is a result, not an edge.
    """
    is_open_end = np.column_stack(
        np.broadcast_arrays(outcomes.lengths.min(axis=1) > 1, outcomes.step_sizes.min() > 1)
    )
    return _check_peak_resolution(model, outcomes, chance, is_open_end, max_edge_fraction=0.5)
