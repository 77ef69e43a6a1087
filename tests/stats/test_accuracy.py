from itertools import combinations

import numpy as np
import pytest
from scipy.stats import ttest_1samp

from cotlen.stats.accuracy import (
    compute_pass_probability,
    estimate_mean_difference,
    estimate_pass_at_k,
    estimate_proportion_interval,
)


@pytest.mark.parametrize("k", [1, 2, 5, 7])
def test_pass_probability_equals_the_mean_over_all_subsets(k):
    expected = [np.mean([min(subset) < c for subset in combinations(range(7), k)]) for c in range(8)]
    assert compute_pass_probability(np.arange(8.0), np.full(8, 7.0), k) == pytest.approx(expected)


def test_pass_at_k_stops_at_the_sample_count_of_nine_questions_in_ten():
    sample_count = np.array([2.0, *[6.0] * 8, 50.0])
    points = estimate_pass_at_k(np.arange(10), np.array([0.0, *[1.0] * 8, 0.0]), sample_count)
    assert [(point["k"], point["questions"]) for point in points] == [(1, 10), (2, 10), (4, 9), (6, 9)]
    assert [point["estimate"] for point in points] == pytest.approx([8 / 60, 8 / 30, 16 / 27, 8 / 9])


@pytest.mark.parametrize("question_count", [15, 30, 200])
@pytest.mark.parametrize("sample_count", [1, 32])
@pytest.mark.parametrize(("alpha", "beta"), [(0.1, 0.9), (0.3, 0.3), (6, 2)])
def test_the_interval_covers_the_population_accuracy(question_count, sample_count, alpha, beta):
    rng = np.random.default_rng(0)
    successes = rng.binomial(sample_count, rng.beta(alpha, beta, (1000, question_count))).astype(float)
    trials = np.full(question_count, float(sample_count))
    low, high = np.array([estimate_proportion_interval(row, trials) for row in successes]).T
    expected = alpha / (alpha + beta)
    max_coverage = 0.985 if question_count == 200 else 1
    assert 0.93 <= np.mean((low <= expected) & (expected <= high)) <= max_coverage


def test_the_interval_is_wide_without_any_success_and_absent_for_one_question():
    low, high = estimate_proportion_interval(np.zeros(30), np.full(30, 64.0))
    assert low == 0 and high == pytest.approx(1 - 0.025 ** (1 / 30), abs=0.01)  # the exact binomial limit
    assert estimate_proportion_interval(np.ones(1), np.full(1, 2.0)) is None


def test_a_mean_difference_has_the_t_interval_within_its_limit():
    differences = np.array([1.0, 1.0, 0.5, 0.0])
    low, high = ttest_1samp(differences, 0).confidence_interval()
    assert estimate_mean_difference(differences)["interval"] == pytest.approx([low, high])
    assert estimate_mean_difference(differences, limit=1)["interval"] == pytest.approx([low, 1])
