import numpy as np
import polars as pl
import pytest
from scipy import stats

from cotlen import peaks
from cotlen.errors import CotlenError
from cotlen.stats import format_quantity
from cotlen.stats.estimates import (
    Estimate,
    GridOutcomes,
    compute_t_interval,
    estimate_minimum,
    estimate_over_seeds,
    format_interval,
)

STEP_SIZES = np.arange(1, 7)


def simulate_outcomes(accuracy, rng, seeds=3, questions=200, seed_noise=0.03, difficulties=(12,)):
    """Return outcomes whose true `accuracy` (difficulties, step sizes) varies over seeds by `seed_noise`."""
    difficulties = np.array(difficulties)
    truth = accuracy + rng.normal(0, seed_noise, (seeds, len(difficulties), len(STEP_SIZES)))
    values = rng.random((*truth.shape, questions)) < truth[..., None]
    return GridOutcomes(
        values.astype(float), difficulties, STEP_SIZES, -(-difficulties[:, None] // STEP_SIZES)
    )


def test_with_no_noise_from_questions_the_interval_is_students():
    values = np.repeat(np.array([0.2, 0.5, 0.6]).reshape(3, 1, 1, 1), 10, axis=3)
    estimate = GridOutcomes(values, np.array([4]), np.array([1]), np.array([[4]])).estimate_statistic()[0, 0]
    assert estimate.interval == pytest.approx(stats.ttest_1samp([0.2, 0.5, 0.6], 0).confidence_interval())


@pytest.mark.parametrize("seed_noise", [0.0, 0.08])
def test_intervals_cover_the_truth_whichever_noise_dominates(seed_noise):
    rng = np.random.default_rng(0)
    low, high = np.swapaxes(
        [simulate_outcomes(0.5, rng, 3, 100, seed_noise).estimate_statistic().interval for _ in range(100)],
        0,
        1,
    )
    assert ((low < 0.5) & (high > 0.5)).mean() > 0.93


@pytest.mark.parametrize(
    ("curve", "min_rate", "max_rate"),
    [
        ([0.5] * 6, 0, 0.05),
        ([0.3, 0.5, 0.7, 0.7, 0.7, 0.7], 0, 0.07),
        ([0.8, 0.7, 0.6, 0.5, 0.4, 0.3], 0, 0.0),
        ([0.4, 0.6, 0.75, 0.6, 0.5, 0.4], 0.9, 1),
    ],
)
def test_the_u_test_needs_both_a_rise_and_a_fall(curve, min_rate, max_rate):
    rng = np.random.default_rng(1)
    is_significant = [
        peaks.estimate_smaller_margin(simulate_outcomes(np.array(curve), rng)).interval[0] > 0
        for _ in range(60)
    ]
    assert min_rate <= np.mean(is_significant) <= max_rate


def test_the_peak_is_selected_and_scored_on_different_questions():
    outcomes = simulate_outcomes(0.0, np.random.default_rng(0), seed_noise=0)
    outcomes.values[:, 0, 1, 1::2] = 1  # t = 2 is perfect on the selection half alone
    outcomes.values[:, 0, 2, 0::2] = 1
    assert peaks.estimate_held_out_peak(outcomes).value.tolist() == [[0, 0, 0]]


def test_a_constant_best_step_gives_best_lengths_proportional_to_difficulty():
    rng = np.random.default_rng(0)
    outcomes = simulate_outcomes(np.where(STEP_SIZES == 3, 0.9, 0.3), rng, difficulties=(6, 12, 24))
    assert peaks.best_length(outcomes).value.tolist() == [2, 4, 8]
    assert peaks.estimate_length_exponent(outcomes).value == pytest.approx(1)
    low, high = peaks.best_length(simulate_outcomes(0.5, rng)).interval
    assert high - low > 4  # a flat curve does not determine its peak


@pytest.mark.parametrize(("vertex", "expected"), [(2.5, 2.5), (7, 7), (30, 12)])
def test_the_fitted_length_is_the_maximum_of_a_parabola_within_the_grid(vertex, expected):
    lengths = np.array([[12, 6, 4, 3, 2]])
    accuracies = 0.9 - 0.05 * np.log2(lengths / vertex) ** 2
    values = np.broadcast_to(accuracies[..., None], (2, 1, 5, 4))
    outcomes = GridOutcomes(values, np.array([12]), np.array([1, 2, 3, 4, 6]), lengths)
    assert peaks.estimate_fitted_length(outcomes).value == pytest.approx([expected], rel=0.01)


def test_outcomes_are_read_from_a_table_in_any_order():
    rows = [(s, t, q, 4, 4 // t, q < s + t) for s in (1, 2) for t in (1, 2) for q in range(5)]
    names = ["seed", "step_size", "question", "difficulty", "requested_length", "correct"]
    table = pl.DataFrame(rows[::-1], names, orient="row")
    outcomes = GridOutcomes.from_samples(table)
    assert outcomes.values.sum(axis=-1).tolist() == [[[2, 3]], [[3, 4]]]
    assert outcomes.lengths.tolist() == [[4, 2]]
    with pytest.raises(CotlenError, match="every question"):
        GridOutcomes.from_samples(table[1:])


def test_an_estimate_without_variance_shows_no_interval():
    assert format_quantity(estimate_over_seeds(np.array([2.0, 2.0, 2.0])), "", 1) == "2.0 (no interval)"
    # The half-width is 4.303 / sqrt(3) = 2.48.
    assert format_quantity(estimate_over_seeds(np.array([1.0, 2.0, 3.0])), "", 1) == "2.0 [-0.5, 4.5]"


def test_the_t_interval_matches_tabulated_quantiles():
    low, high = compute_t_interval(1.0, 2.0, np.array([0, 1, 10]))
    assert high == pytest.approx(1 + 2 * np.array([12.706, 12.706, 2.228]), abs=1e-3)
    assert low == pytest.approx(2 - high)


def test_a_difference_has_welchs_interval():
    first = np.array([1.0, 4.0, 2.0])
    second = np.array([0.5, 0.1, 0.3, 0.9, 0.2])
    expected = stats.ttest_ind(first, second, equal_var=False).confidence_interval()
    assert (estimate_over_seeds(first) - estimate_over_seeds(second)).interval == pytest.approx(expected)


def test_an_estimate_converts_to_and_from_its_json_keys():
    entry = Estimate.from_variance(0.5, 0.01, 0.01**2 / 10).to_dict()
    assert entry == {"estimate": 0.5, "se": 0.1, "interval": pytest.approx([0.2772, 0.7228], abs=1e-4)}
    assert Estimate.from_dict(entry) == Estimate(0.5, *entry["interval"])
    assert Estimate.from_dict({"estimate": 0.5, "interval": None}) is None


def test_a_decreasing_transform_swaps_the_limits():
    assert Estimate(2, 1, 4).transform(lambda value: 1 / value) == Estimate(0.5, 0.25, 1)


def test_the_formatter_applies_its_specification_and_template():
    assert format_interval(0.5, -1, 2, "+.1f", "{value} ({low} to {high})") == "+0.5 (-1.0 to +2.0)"


def test_the_minimum_has_the_smaller_value_and_the_lower_limit_of_both():
    minimum = estimate_minimum(Estimate(0.37, -0.05, 0.78), Estimate(0.03, 0.01, 0.05))
    assert (minimum.value, *minimum.interval) == (0.03, -0.05, 0.05)
