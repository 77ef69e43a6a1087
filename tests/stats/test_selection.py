import numpy as np
import pytest
from scipy.stats import beta, binom

from cotlen.stats.selection import (
    bound_loss,
    confirm_in_sequence,
    estimate_required_questions,
    infer_planned_counts,
)


def build_losses(loss_count, question_count):
    return (np.arange(question_count) < loss_count).astype(float)


@pytest.mark.parametrize(("loss_count", "question_count"), [(0, 30), (0, 500), (3, 500), (100, 1000)])
def test_the_bound_on_binary_losses_is_a_little_above_the_exact_binomial_bound(loss_count, question_count):
    exact = beta.ppf(0.95, loss_count + 1, question_count - loss_count)
    mean = loss_count / question_count
    assert exact < bound_loss([build_losses(loss_count, question_count)]) < mean + 2 * (exact - mean)


@pytest.mark.parametrize("question_count", [10, 100, 400])
@pytest.mark.parametrize("gain", [0, 0.05])
def test_the_exact_error_rate_is_below_5_percent_when_rare_questions_lose_everything(question_count, gain):
    counts = np.arange(min(question_count, 60) + 1)
    bounds = np.array([bound_loss([build_losses(n, question_count) * (1 + gain) - gain]) for n in counts])
    for rate in np.linspace(0.002, 0.12, 60):
        is_wrong = bounds < rate * (1 + gain) - gain
        assert binom.pmf(counts, question_count, rate)[is_wrong].sum() <= 0.05


def test_the_bound_is_that_of_the_worst_array_in_any_order():
    arrays = [build_losses(0, 1000), build_losses(0, 30), build_losses(5, 1000)]
    assert [bound_loss(arrays), bound_loss(arrays[::-1])] == pytest.approx(
        [bound_loss(arrays[1:2])] * 2, 1e-4
    )


def test_the_bound_stays_within_0_and_1():
    assert (bound_loss([np.ones(50)]), bound_loss([-np.ones(50)]), bound_loss([])) == (1, 0, 0)


def test_only_a_confirmed_candidate_passes_on_its_error_rate():
    safe, unsafe = [build_losses(0, 450)], [build_losses(50, 450)]
    assert list(confirm_in_sequence([safe, safe], 0.01))[1] == (True, pytest.approx(0.05))
    assert list(confirm_in_sequence([unsafe, safe], 0.01))[1] == (False, pytest.approx(0.0125))


@pytest.mark.parametrize("loss_count", [0, 4, 40])
def test_a_candidate_is_confirmed_exactly_when_its_bound_is_within_the_tolerance(loss_count):
    arrays = [build_losses(0, 5000), build_losses(loss_count, 1000)]
    bound = bound_loss(arrays, 0.0375)
    assert [next(confirm_in_sequence([arrays], bound * factor))[0] for factor in (0.99, 1.01)] == [
        False,
        True,
    ]


def test_the_required_questions_bring_the_bound_within_the_tolerance():
    count = estimate_required_questions([build_losses(1, 100)], 0.02, 0.05)
    assert bound_loss([build_losses(count // 100, count)]) <= 0.02
    assert bound_loss([build_losses(count // 100 - 1, count - 100)]) > 0.02
    assert estimate_required_questions([build_losses(2, 100)], 0.02, 0.05) is None


def test_each_dataset_has_its_own_planned_count_which_one_repeated_question_does_not_raise():
    counts = np.array([8, 3, *[4] * 20, 1, 1])
    assert infer_planned_counts(counts, np.array([0, 22])).tolist() == [8, *[4] * 21, 1, 1]
