"""Estimators that compare samples only within a question, with the question as the unit of error."""

from typing import Any

import numpy as np
from scipy.special import chdtrc, ndtr

from cotlen.stats.bins import MIN_QUESTIONS, Array, BinnedCounts, summarize_estimate
from cotlen.stats.schema import (
    BestLength,
    DifficultyEffect,
    DifficultyGroup,
    EstimateSummary,
    EstimateWithPValue,
    InvertedU,
)

_DRAW_COUNT = 2000
_CURVATURE_SCALES = np.geomspace(0.015, 1, 7)  # candidate prior deviations of second differences


def fit_slope(
    question: Array, length: Array, outcome: Array, cluster: Array | None = None
) -> EstimateSummary | None:
    """Return the least-squares slope of `outcome` on `length`, both centered within each `question`.

    The error is clustered by `cluster` (default: `question`). Return None if under two clusters vary in length.
    """
    if not len(question):
        return None
    size = np.maximum(np.bincount(question), 1)
    # Both variables are scaled to [0, 1], so that the tolerance and the squares suit any unit.
    x_scale, y_scale = (float(np.ptp(v)) or 1.0 for v in (length, outcome))
    scaled = ((length - length.min()) / x_scale, (outcome - outcome.min()) / y_scale)
    x, y = (v - (np.bincount(question, v) / size)[question] for v in scaled)
    sum_squares, score = (np.bincount(question if cluster is None else cluster, x * v) for v in (x, y))
    question_count = int((sum_squares > 1e-24).sum())
    if question_count < 2:
        return None
    value = score.sum() / sum_squares.sum()
    residuals = score - value * sum_squares
    error = np.sqrt((residuals**2).sum() * question_count / (question_count - 1)) / sum_squares.sum()
    return summarize_estimate(value * y_scale / x_scale, error * y_scale / x_scale, question_count)


def _compute_z_scores(scores: Array) -> Array:
    """Return each column's sum over questions, divided by its standard deviation under the null."""
    return scores.sum(0) / np.sqrt((scores**2).sum(0) + 1e-12)


def _sample_normal(rng: np.random.Generator, covariance: Array) -> Array:
    eigenvalues, eigenvectors = np.linalg.eigh(covariance)
    square_root = eigenvectors * np.sqrt(eigenvalues.clip(0)) @ eigenvectors.T
    return rng.standard_normal((_DRAW_COUNT, len(eigenvalues))) @ square_root


def compute_length_p_value(counts: BinnedCounts) -> float:
    """Test whether accuracy depends on length on average over questions, by a cluster-robust score test.

    Each question gives one score per contrast, and their sum is compared with its covariance under sign flips
    of whole questions. So repeated responses, and effects that cancel across questions, are no evidence.
    Simes' rule combines three sets of contrasts: linear, quadratic and unrestricted.
    """
    excess_correct = counts.sum_by_question(counts.excess_correct)
    position = np.linspace(-1, 1, len(counts.bins))[:, None]
    p_values = []
    for contrast in (position, np.hstack([position, position**2]), np.eye(len(position))):
        scores = excess_correct @ contrast
        variances, directions = np.linalg.eigh(scores.T @ scores)
        is_nonzero = variances > 1e-10 * max(variances[-1], 1)
        chi_squared = ((scores.sum(0) @ directions[:, is_nonzero]) ** 2 / variances[is_nonzero]).sum()
        p_values.append(chdtrc(max(1, is_nonzero.sum()), chi_squared))
    return float(np.min(np.sort(p_values) * 3 / np.arange(1, 4)))


def _compute_trend_scores(counts: BinnedCounts, order: slice) -> Array:
    """Return (questions, bins) cross-products of correctness and bin position, accumulated in `order`."""
    count, correct_count = counts.count[:, order], counts.correct_count[:, order]
    position = np.arange(count.shape[1])
    n, y, x, xy = (v.cumsum(1) for v in (count, correct_count, count * position, correct_count * position))
    return counts.sum_by_question(xy - x * y / np.maximum(n, 1))[:, order]


def run_two_lines_test(counts: BinnedCounts, rng: np.random.Generator) -> InvertedU:
    """Test for an inverted U: a break with a rise up to it and a fall after it.

    The statistic is the smaller of the two z-scores at the best break. It is compared with the null
    distribution of the maximum over all breaks, for rises and for falls. The larger p-value is returned.
    """
    if len(counts.bins) < 3:
        return {"p_value": None, "break": None, "rise_z": None, "fall_z": None}
    # A fall is a rise in reversed bin order.
    rise, fall = (_compute_trend_scores(counts, slice(None, None, step))[:, 1:-1] for step in (1, -1))
    rise_z, fall_z = _compute_z_scores(rise), _compute_z_scores(fall)
    best = int(np.minimum(rise_z, fall_z).argmax())
    p_values = []
    for scores in (rise, fall):
        normalized = scores / np.sqrt((scores**2).sum(0) + 1e-12)
        null_maximum = _sample_normal(rng, normalized.T @ normalized).max(1)
        exceedance_count = (null_maximum >= min(rise_z[best], fall_z[best]) - 1e-6).sum()
        p_values.append((1 + exceedance_count) / (1 + _DRAW_COUNT))
    return {
        "p_value": float(max(p_values)),
        "break": float(counts.bins.middle[best + 1]),
        "rise_z": float(rise_z[best]),
        "fall_z": float(fall_z[best]),
    }


def _fit_smoothed_curve(counts: BinnedCounts) -> tuple[Array, Array]:
    """Return the curve under the maximum-evidence curvature penalty, and its covariance over questions."""
    size = len(counts.bins)
    sum_squares = (counts.stratum_size * counts.accuracy * (1 - counts.accuracy)).sum()
    noise_variance = max(sum_squares / max((counts.stratum_size - 1).sum(), 1), 1e-6)
    second_differences = np.diff(np.eye(size), 2, axis=0)
    penalties = second_differences.T @ second_differences / _CURVATURE_SCALES[:, None, None] ** 2
    # Adding 1 to every entry fixes the curve's otherwise free intercept.
    precisions = counts.information / noise_variance + penalties + 1 + 1e-6 * np.eye(size)
    score = counts.excess_correct.sum(0) / noise_variance
    inverses = np.linalg.inv(precisions)
    log_evidence = (
        inverses @ score @ score
        - np.linalg.slogdet(precisions)[1]
        - 2 * len(second_differences) * np.log(_CURVATURE_SCALES)
    )
    best = log_evidence.argmax()
    inverse = inverses[best]
    curve = inverse @ score
    residual = counts.sum_by_question(counts.excess_correct - counts.predict_excess(curve)) / noise_variance
    return curve, inverse @ (residual.T @ residual + penalties[best]) @ inverse


def _find_peak_bin(counts: BinnedCounts, curves: Array) -> Any:
    return np.where(counts.is_connected, curves, -np.inf).argmax(-1)


def estimate_best_length(counts: BinnedCounts, rng: np.random.Generator) -> BestLength:
    """Return N*, the peak of the smoothed curve, with the central 95% of the peaks of resampled curves."""
    curve, covariance = _fit_smoothed_curve(counts)
    best = int(_find_peak_bin(counts, curve))
    resampled_peaks = _find_peak_bin(counts, curve + _sample_normal(rng, covariance))
    low, high = np.quantile(resampled_peaks, [0.025, 0.975], method="nearest")
    bins = counts.bins
    connected = np.flatnonzero(counts.is_connected)
    return {
        "estimate": float(bins.middle[best]),
        "interval": [float(bins.low[min(low, best)]), float(bins.high[max(high, best)])],
        "bin": [float(bins.low[best]), float(bins.high[best])],
        "edge": {int(connected[0]): "shortest", int(connected[-1]): "longest"}.get(best),
    }


def _estimate_contrasts(counts: BinnedCounts, weights: Array) -> tuple[Array, Array]:
    """Return the linear combinations `weights` (columns) of the unsmoothed curve, and their standard errors."""
    direction = counts.inverse_information @ weights
    # Residuals understate the error of a bin that few questions reach, and raw scores do not.
    variances = [
        (counts.sum_by_question(s @ direction) ** 2).sum(0)
        for s in (counts.excess_correct, counts.excess_correct - counts.predict_excess(counts.curve))
    ]
    return counts.curve @ weights, np.sqrt(np.maximum(*variances))


def estimate_within_curve(counts: BinnedCounts) -> list[EstimateSummary | None]:
    """Return each bin's accuracy adjusted for question fixed effects, or None for a disconnected bin."""
    sample_counts = counts.count.sum(0) * counts.is_connected
    values, errors = _estimate_contrasts(
        counts, np.eye(len(sample_counts)) - (sample_counts / sample_counts.sum())[:, None]
    )
    mean_accuracy = counts.correct_count.sum(0) @ counts.is_connected / sample_counts.sum()
    question_count = counts.informative_question_count
    return [
        summarize_estimate(mean_accuracy + value, error, question_count) if connected else None
        for value, error, connected in zip(values, errors, counts.is_connected, strict=True)
    ]


def estimate_pooled_curve(counts: BinnedCounts) -> list[EstimateSummary | None]:
    """Return each bin's mean accuracy, with errors clustered by question. It confounds length with difficulty."""
    total = counts.count.sum(0)
    mean = counts.correct_count.sum(0) / np.maximum(total, 1)
    residuals = counts.sum_by_question(counts.correct_count - counts.count * mean)
    errors = np.sqrt((residuals**2).sum(0)) / np.maximum(total, 1)
    columns = zip(mean, errors, (counts.sum_by_question(counts.count) > 0).sum(0), strict=True)
    return [
        summarize_estimate(value, error, question_count) if question_count else None
        for value, error, question_count in columns
    ]


def estimate_held_out_gap(
    counts: BinnedCounts, rng: np.random.Generator, excludes_longest: bool = False
) -> EstimateWithPValue | None:
    """Return the accuracy of the best bin minus the longest, cross-fitted on two halves of the questions.

    With `excludes_longest`, the best bin is chosen among the others, so a curve that rises to its end has a
    negative gap.
    """
    informative = counts.sum_by_question(counts.is_informative) > 0
    order = rng.permutation(len(informative))
    order = order[np.argsort(informative[order], kind="stable")]  # stratifies the halves
    halves = [counts.select_strata(np.isin(counts.question_index, order[start::2])) for start in (0, 1)]
    longest = np.flatnonzero(counts.is_connected)[-1]
    results = []
    for selection_half, test_half in (halves, halves[::-1]):
        curve = _fit_smoothed_curve(selection_half)[0]
        if excludes_longest:
            curve[longest] = -np.inf
        best = _find_peak_bin(selection_half, curve)
        if not (test_half.is_connected[best] and test_half.is_connected[longest]):
            return None
        identity = np.eye(len(counts.bins))
        results.append(_estimate_contrasts(test_half, identity[best] - identity[longest]))
    # The two scores are dependent. The mean of their errors bounds the error of their mean.
    gap, error = np.mean(results, axis=0)
    p_value = float(ndtr(-gap / error)) if error > 1e-12 else 1.0
    result = summarize_estimate(gap, error, counts.informative_question_count // 2)
    result["interval"] = np.clip(result["interval"], min(gap, -1), max(gap, 1)).tolist()
    return {**result, "p_value": p_value}


def _compute_midranks(values: Array) -> Array:
    """Return the mid-ranks of `values`, scaled to lie between 0 and 1."""
    ordered = np.sort(values)
    left = np.searchsorted(ordered, values, side="left")
    right = np.searchsorted(ordered, values, side="right")
    return (left + right) / (2 * len(values))


def estimate_difficulty_effect(
    counts: BinnedCounts, difficulty: Array, rng: np.random.Generator | None
) -> DifficultyEffect | None:
    """Test the interaction of length and `difficulty`. With `rng`, also estimate N* in each difficulty tercile.

    The estimate is the slope on the hardest question minus that on the easiest, adjusted for a shared
    curve. Without that curve, hard questions would differ merely because their responses lie past the peak.
    """
    is_usable = counts.is_informative & ~np.isnan(difficulty)
    counts = counts.select_strata(is_usable)
    difficulty = difficulty[is_usable]
    if counts.informative_question_count < 2 * MIN_QUESTIONS:
        return None
    scale = float(counts.bins.middle[-1])
    rank = _compute_midranks(difficulty)
    length = counts.bins.middle / scale
    interaction = rank[:, None] * counts.predict_excess(length)
    shared_curve = counts.inverse_information @ interaction.sum(0)
    total = rank @ interaction @ length
    information = total - interaction.sum(0) @ shared_curve
    if information <= 1e-9 * total:  # every question is equally hard
        return None
    residuals = counts.excess_correct - counts.predict_excess(counts.curve)
    scores = counts.sum_by_question(((rank[:, None] * length - shared_curve) * residuals).sum(1))
    error = np.sqrt(scores @ scores) / information
    result = summarize_estimate(scores.sum() / information / scale, error / scale, len(scores))
    groups: list[DifficultyGroup] = []
    for tercile, name in enumerate(("easiest", "middle", "hardest")):
        is_member = (rank * 3).astype(int) == tercile
        group = counts.select_strata(is_member)
        if rng is not None and group.informative_question_count >= MIN_QUESTIONS:
            groups.append(
                {
                    "name": name,
                    "questions": group.informative_question_count,
                    "difficulty": [float(difficulty[is_member].min()), float(difficulty[is_member].max())],
                    "best_length": estimate_best_length(group, rng),
                }
            )
    return {**result, "p_value": float(2 * ndtr(-abs(_compute_z_scores(scores)))), "groups": groups}
