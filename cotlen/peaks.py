"""Where accuracy peaks on a grid of forced step sizes, and whether the peak is real.

Several step sizes can give one length. Only the smallest of them, whose steps are most even, represents it.
"""

from dataclasses import replace

import numpy as np

from cotlen.errors import require
from cotlen.stats.estimates import Estimate, Floats, GridOutcomes, estimate_minimum

__all__ = [
    "best_length",
    "estimate_fitted_length",
    "estimate_held_out_peak",
    "estimate_length_exponent",
    "estimate_log_length_at_best_step",
    "estimate_log_length_difference",
    "estimate_mean_log_length",
    "estimate_peak_margins",
    "estimate_smaller_margin",
    "fit_best_lengths",
]

_CANDIDATE_COUNT = 201  # lengths at which a fitted curve is evaluated
_WEIGHT_DECAY = 4  # the least accurate length weighs exp(-4) times as much as the most accurate


def _get_value_at_peak(outcomes: GridOutcomes, means: Floats, quantity: Floats) -> Floats:
    """Return `quantity` (difficulties, step sizes) at each difficulty's largest entry of `means`, averaging ties."""
    means = np.where(outcomes.is_canonical_step, means, -np.inf)
    is_best = means >= means.max(axis=-1, keepdims=True) - 1e-12
    return np.where(is_best, quantity, 0).sum(axis=-1) / is_best.sum(axis=-1)


def _clip_to_range(estimate: Estimate, minimum: Floats, maximum: Floats) -> Estimate:
    """Return `estimate` with its interval clipped. Its variance is unchanged, for differences of estimates."""
    _, low, high = estimate.clip_interval(minimum, maximum)
    return replace(estimate, low=low, high=high)


def _get_length_range(outcomes: GridOutcomes) -> Floats:
    """Return the shortest and the longest tested length: (2, difficulties)."""
    return np.stack([outcomes.lengths.min(axis=1), outcomes.lengths.max(axis=1)]).astype(np.float64)


def best_length(cells: GridOutcomes) -> Estimate:
    """Estimate N*, the most accurate chain length, at each difficulty. Its interval stays within the tested lengths.

    Args:
        cells: One model's outcomes at forced step sizes, as `StudyResult.cells` returns them.
    """
    lengths = cells.lengths.astype(np.float64)
    estimate = cells.estimate_statistic(lambda means: _get_value_at_peak(cells, means, lengths))
    return _clip_to_range(estimate, *_get_length_range(cells))


def _fit_log_lengths(outcomes: GridOutcomes, means: Floats) -> Floats:
    """Return the log2 N (..., difficulties) that maximises a parabola fitted to `means` against log2 N.

    The maximum is taken over the tested range. A length's weight falls exponentially with its accuracy, since
    an unweighted parabola leans towards the flatter side of a peak.
    """
    maxima = []
    for index, is_canonical in enumerate(outcomes.is_canonical_step):
        log_lengths = np.log2(outcomes.lengths[index, is_canonical])
        require(len(log_lengths) >= 3, "a peak needs three different lengths at every difficulty")
        design = np.vander(log_lengths, 3)
        candidates = np.linspace(log_lengths.min(), log_lengths.max(), _CANDIDATE_COUNT)
        accuracies = means[..., index, is_canonical]  # (..., lengths)
        deficits = accuracies.max(axis=-1, keepdims=True) - accuracies
        weights = np.exp(-_WEIGHT_DECAY * deficits / (deficits.max(axis=-1, keepdims=True) + 1e-9))
        weighted_design = design.T * weights[..., None, :]  # (..., 3, lengths)
        coefficients = np.linalg.solve(weighted_design @ design, weighted_design @ accuracies[..., None])
        fitted = coefficients[..., 0] @ np.vander(candidates, 3).T
        maxima.append(candidates[fitted.argmax(axis=-1)])
    return np.stack(maxima, axis=-1)


def _locate_log_lengths(outcomes: GridOutcomes, means: Floats, fitted: bool) -> Floats:
    if fitted:
        return _fit_log_lengths(outcomes, means)
    return _get_value_at_peak(outcomes, means, np.log2(outcomes.lengths))


def estimate_fitted_length(outcomes: GridOutcomes) -> Estimate:
    """Estimate N* at each difficulty of `outcomes`, as the maximum of a parabola in log N."""
    estimate = outcomes.estimate_statistic(lambda means: 2 ** _fit_log_lengths(outcomes, means))
    return _clip_to_range(estimate, *_get_length_range(outcomes))


def fit_best_lengths(outcomes: GridOutcomes) -> Floats:
    """Return the value of `estimate_fitted_length` for `outcomes`, without the bootstrap for its interval."""
    return (2 ** _fit_log_lengths(outcomes, outcomes.values.mean(axis=-1))).mean(axis=0)


def estimate_mean_log_length(outcomes: GridOutcomes, fitted: bool = False) -> Estimate:
    """Estimate log2 N*, averaged over the difficulties of `outcomes`. A difference of 1 is a doubling.

    With `fitted`, N* is that of `estimate_fitted_length`, and otherwise the most accurate length.
    """
    estimate = outcomes.estimate_statistic(
        lambda means: _locate_log_lengths(outcomes, means, fitted).mean(axis=-1)
    )
    return _clip_to_range(estimate, *np.log2(_get_length_range(outcomes)).mean(axis=1))


def estimate_log_length_difference(first: GridOutcomes, second: GridOutcomes) -> Estimate:
    """Estimate the fitted `estimate_mean_log_length` of `first` minus that of `second`, on the same seeds."""
    return first.estimate_difference(second, lambda means: _fit_log_lengths(first, means).mean(axis=-1))


def estimate_log_length_at_best_step(outcomes: GridOutcomes) -> Estimate:
    """Estimate log2 N at each seed's most accurate step size, averaged over the difficulties of `outcomes`.

    Unlike the other estimators, it compares all step sizes. That matters if those of one length differ in accuracy.
    """
    log_lengths = np.log2(outcomes.lengths)
    difficulty_indices = np.arange(len(log_lengths))
    return outcomes.estimate_statistic(
        lambda means: log_lengths[difficulty_indices, means.argmax(axis=-1)].mean(axis=-1)
    )


def estimate_length_exponent(outcomes: GridOutcomes, fitted: bool = False) -> Estimate:
    """Estimate the slope of log N* on log T in `outcomes`. As t* = T / N*, the slope of log t* is 1 minus this.

    With `fitted`, N* is that of `estimate_fitted_length`, and otherwise the most accurate length.
    """
    centered = np.log2(outcomes.difficulties) - np.log2(outcomes.difficulties).mean()
    return outcomes.estimate_statistic(
        lambda means: _locate_log_lengths(outcomes, means, fitted) @ centered / (centered @ centered)
    )


def estimate_held_out_peak(outcomes: GridOutcomes) -> Estimate:
    """Estimate the accuracy (difficulties, 3) of the shortest, best interior and longest chain in `outcomes`."""
    held_out, columns = _select_peak(outcomes)
    return held_out.estimate_statistic(lambda means: _take_columns(means, columns))


def estimate_peak_margins(outcomes: GridOutcomes) -> Estimate:
    """Estimate the interior peak's accuracy minus that of the shortest chain, and minus that of the longest.

    Both margins are averaged over the difficulties of `outcomes`.
    """
    held_out, columns = _select_peak(outcomes)
    contrasts = [[-1, 0], [1, 1], [0, -1]]  # (shortest, peak and longest; margins)
    return held_out.estimate_statistic(lambda means: _take_columns(means, columns).mean(axis=-2) @ contrasts)


def estimate_smaller_margin(outcomes: GridOutcomes) -> Estimate:
    """Estimate the smaller of the two peak margins of `outcomes`. An inverted U needs both above 0."""
    margins = estimate_peak_margins(outcomes)
    return estimate_minimum(margins[0], margins[1])


def _select_peak(outcomes: GridOutcomes) -> tuple[GridOutcomes, np.ndarray]:
    """Select the interior peak on the odd-numbered questions.

    Returns the even-numbered questions' outcomes, and the step-size indices (difficulties, 3) of the shortest
    chain, the peak and the longest chain.
    """
    is_interior = outcomes.is_interior_step
    require(is_interior.any(axis=1).all(), "a peak needs three different lengths at every difficulty")
    peak = np.where(is_interior, outcomes.values[..., 1::2].mean(axis=(0, 3)), -np.inf).argmax(axis=1)
    shortest, longest = outcomes.end_step_indices.T
    return replace(outcomes, values=outcomes.values[..., 0::2]), np.column_stack([shortest, peak, longest])


def _take_columns(means: Floats, columns: np.ndarray) -> Floats:
    return means[..., np.arange(len(columns))[:, None], columns]
