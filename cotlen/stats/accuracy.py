"""Accuracy, pass@k and paired differences, with the question as the sampling unit."""

import numpy as np
from scipy.special import betaincinv, gammaln, ndtri, stdtrit

from cotlen.stats.bins import Array, summarize_estimate
from cotlen.stats.schema import EstimateSummary, PassAtK

MIN_PASS_COVERAGE = 0.9  # the fraction of cells that must have k samples for pass@k to be reported


def estimate_proportion_interval(successes: Array, trials: Array) -> list[float] | None:
    """Return a 95% interval for `successes.sum() / trials.sum()`, or None for a single question.

    Both arrays have one entry per question. This is the Korn-Graubard interval: Clopper-Pearson at the effective
    sample size of the clustered variance. It stays within 0..1, and has a positive width at 0% and at 100%.
    """
    question_count = len(trials)
    if question_count < 2:
        return None
    total = trials.sum()
    proportion = successes.sum() / total
    # A few questions can miss a rare kind, so half of an all-correct and half of an all-wrong one are added.
    prior_squares = trials.mean() ** 2 * (proportion**2 + (1 - proportion) ** 2) / 2
    variance = (((successes - proportion * trials) ** 2).sum() + prior_squares) / total**2
    min_size = total**2 / (trials**2).sum()  # the effective size if each question's outcomes are identical
    effective_size = np.clip(proportion * (1 - proportion) / variance, min_size, total)
    effective_size *= (ndtri(0.975) / stdtrit(question_count - 1, 0.975)) ** 2
    success_count, failure_count = effective_size * proportion, effective_size * (1 - proportion)
    low = betaincinv(success_count, failure_count + 1, 0.025) if proportion > 0 else 0
    high = betaincinv(success_count + 1, failure_count, 0.975) if proportion < 1 else 1
    return [float(low), float(high)]


def compute_pass_probability(correct_count: Array, sample_count: Array, k: int) -> Array:
    """Return the unbiased pass@k, 1 - C(n - c, k) / C(n, k). Every `sample_count` n must be at least `k`."""
    wrong_count = sample_count - correct_count
    log_all_wrong = gammaln(wrong_count + 1) - gammaln(np.maximum(wrong_count - k, 0) + 1)
    log_all_wrong -= gammaln(sample_count + 1) - gammaln(sample_count - k + 1)
    return np.where(wrong_count < k, 1.0, 1 - np.exp(log_all_wrong))


def estimate_pass_at_k(question: Array, correct_count: Array, sample_count: Array) -> list[PassAtK]:
    """Return pass@k for each power of two, and for the largest k that `MIN_PASS_COVERAGE` of the cells have.

    The arrays have one entry per cell of exchangeable samples. A question's cells are averaged, and questions
    have equal weight. A cell with fewer than k samples is omitted from pass@k.
    """
    max_k = int(np.sort(sample_count)[::-1][int(np.ceil(MIN_PASS_COVERAGE * len(sample_count))) - 1])
    points: list[PassAtK] = []
    for k in sorted({max_k, *(2**exponent for exponent in range(max_k.bit_length()))}):
        mask = sample_count >= k
        _, index = np.unique(question[mask], return_inverse=True)
        probability = compute_pass_probability(correct_count[mask], sample_count[mask], k)
        means = np.bincount(index, probability) / np.bincount(index)
        interval = estimate_proportion_interval(means, np.ones_like(means))
        points.append(
            {"k": k, "estimate": float(means.mean()), "interval": interval, "questions": len(means)}
        )
    return points


def estimate_mean_difference(differences: Array, limit: float = np.inf) -> EstimateSummary | None:
    """Return the mean of per-question `differences` with its t interval, clipped to `-limit..limit`.

    Return None for fewer than two questions.
    """
    question_count = len(differences)
    if question_count < 2:
        return None
    standard_error = differences.std(ddof=1) / np.sqrt(question_count)
    result = summarize_estimate(differences.mean(), standard_error, question_count)
    return {**result, "interval": np.clip(result["interval"], -limit, limit).tolist()}
