"""Select the lowest of several ordered levels whose accuracy is within a tolerance of the best.

`accuracy` is always (levels, questions): each question's mean accuracy, or NaN where it lacks that level.
"""

import numpy as np
from numpy.typing import NDArray

from cotlen.stats.estimates import Estimate, compute_t_interval

Floats = NDArray[np.floating]
_MIN_DISCORDANT_QUESTIONS = 15  # from which the size of one question's loss is estimated


def estimate_mean(values: Floats) -> Estimate | None:
    """Return the mean of the values that are not NaN with its t interval, or None for fewer than two."""
    values = values[~np.isnan(values)].astype(float)
    if len(values) < 2:
        return None
    return Estimate.from_standard_error(
        values.mean(), values.std(ddof=1) / len(values) ** 0.5, len(values) - 1
    )


def bound_losses(accuracy: Floats, reference: int, budgets: Floats) -> Floats:
    """Return a one-sided 97.5% upper bound on each level's loss of accuracy against level `reference`.

    It is a score bound: the variance grows with the loss under test, so it is positive even if no loss was
    observed. `budgets` holds each level's tokens, or NaN.
    """
    bounds = np.full(len(accuracy), np.inf)
    bounds[reference] = 0
    # The typical size of one question's loss. A level with few discordant questions takes that of a lower one.
    loss_size = 1.0
    first_concordant_budget = np.nan
    for level, level_accuracy in enumerate(accuracy):
        losses = accuracy[reference] - level_accuracy
        estimate = estimate_mean(losses)
        if level == reference or estimate is None:
            continue
        question_count = np.count_nonzero(~np.isnan(losses))
        sizes = np.abs(losses[np.abs(losses) > 0])
        observed_size = float(sizes @ sizes / sizes.sum()) if len(sizes) else 0.0
        loss_size = (
            observed_size if len(sizes) >= _MIN_DISCORDANT_QUESTIONS else max(loss_size, observed_size)
        )
        _, quantile = compute_t_interval(0, 1, question_count - 1)
        shift = quantile**2 * loss_size / (2 * question_count)
        bounds[level] = estimate.value + shift + np.hypot(estimate.high - estimate.value, shift)
        # Past the last observed loss, assume that doubling the budget at least halves the loss.
        if len(sizes):
            first_concordant_budget = np.nan
        elif np.isnan(first_concordant_budget):
            first_concordant_budget = budgets[level]
        elif first_concordant_budget > 0 and np.isfinite(budgets[level]):
            bounds[level] *= first_concordant_budget / budgets[level]
    return bounds


def select_level(accuracy: Floats, bounds: Floats, tolerance: float) -> int:
    """Return the lowest level that is reached by stepping down while `bounds` stays within `tolerance`.

    The first level is the highest, unless another is significantly more accurate. Stopping at the first failure
    is a fixed-sequence test, so the number of levels does not inflate the error rate.
    """
    gains = (estimate_mean(level_accuracy - accuracy[-1]) for level_accuracy in accuracy)
    is_highest_worse = any(gain and gain.low > 0 for gain in gains)
    level = int(bounds.argmin()) if is_highest_worse else len(accuracy) - 1
    while level > 0 and bounds[level - 1] <= tolerance:
        level -= 1
    return level
