import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from cotlen.stats import BinnedCounts, Bins, paper, within_question
from cotlen.stats.calibration import SCENARIOS, calibrate, simulate


def simulate_arrays(scenario, **options):
    table = simulate(scenario, **options)
    return table["question"].to_numpy(), table["length"].to_numpy(), table["correct"].to_numpy().astype(float)


def count_by_bin(question, length, correct):
    return BinnedCounts.from_samples(Bins.fit(length), question, length, correct)


@given(st.lists(st.integers(0, 30_000), min_size=1, max_size=300), st.sampled_from([None, 500]))
def test_every_length_falls_in_a_bin_that_spans_it(lengths, width):
    length = np.array(lengths, dtype=float)
    bins = Bins.fit(length, width)
    bin_index = bins.find_indices(length)
    assert (bins.low[bin_index] <= length).all() and (length <= bins.high[bin_index]).all()
    assert set(bin_index) == set(range(len(bins)))


def test_bins_adapt_to_long_traces_and_stay_exact_for_few_lengths():
    tokens = np.random.default_rng(0).integers(1000, 30_000, 5000).astype(float)
    assert 12 <= len(Bins.fit(tokens)) <= 17
    assert (
        8
        <= len(
            paper.estimate_pooled_accuracy(tokens, tokens * 0, 5 * paper.compute_width_scale(tokens))["bins"]
        )
        <= 25
    )
    assert Bins.fit(np.arange(3.0, 16).repeat(20)).middle.tolist() == list(range(3, 16))


def test_the_within_fit_matches_least_squares_with_a_dummy_for_each_question():
    question, length, correct = simulate_arrays("no effect", questions=30, samples=20)
    counts = count_by_bin(question, length, correct)
    dummies = np.eye(30)[question]
    bins = np.eye(len(counts.bins))[counts.bins.find_indices(length)]
    effects = np.linalg.lstsq(np.hstack([bins[:, 1:], dummies]), correct)[0][: len(counts.bins) - 1]
    assert counts.curve[1:] - counts.curve[0] == pytest.approx(effects)
    line = np.linalg.lstsq(np.column_stack([length, dummies]), correct)[0][0]
    assert within_question.fit_slope(question, length, correct)["estimate"] == pytest.approx(line)


def test_the_length_effect_matches_a_sign_flip_test():
    rng = np.random.default_rng(0)
    question, length, correct = simulate_arrays("falling", questions=40, samples=20, seed=2)
    length = (length > 9).astype(float)  # two bins, so that the three sets of contrasts coincide
    centered = correct - correct.reshape(40, 20).mean(1)[question]
    scores = (length * centered).reshape(40, 20).sum(1)
    sign_flip_p_value = (abs(rng.choice([-1, 1], (4000, 40)) @ scores) >= abs(scores.sum())).mean()
    assert within_question.compute_length_p_value(count_by_bin(question, length, correct)) == pytest.approx(
        sign_flip_p_value, abs=0.02
    )


def test_repeating_every_sample_leaves_the_length_effect_unchanged():
    arrays = simulate_arrays("falling", questions=40, samples=20)
    original, repeated = (count_by_bin(*(np.repeat(array, factor) for array in arrays)) for factor in (1, 5))
    assert within_question.compute_length_p_value(repeated) == pytest.approx(
        within_question.compute_length_p_value(original)
    )


def test_bins_that_no_question_connects_are_not_compared():
    question, length, correct = simulate_arrays("rising", questions=60)
    is_disconnected = question >= 50
    counts = count_by_bin(question, length % 4 + 100 * is_disconnected, np.where(is_disconnected, 1, correct))
    assert [point is None for point in within_question.estimate_within_curve(counts)] == [False] * 4 + [
        True
    ] * 4
    assert within_question.estimate_best_length(counts, np.random.default_rng(0))["interval"][1] <= 3


def test_a_peak_that_moves_with_difficulty_is_found():
    rng = np.random.default_rng(0)
    question, length, _ = simulate_arrays("rising", questions=300)
    level = np.arange(300) % 3
    correct = (rng.random(len(length)) < 0.8 - 0.05 * abs(length - 5 - 4 * level[question])).astype(float)
    counts = count_by_bin(question, length, correct)
    result = within_question.estimate_difficulty_effect(counts, level.astype(float), rng)
    assert result["interval"][0] > 0 and result["p_value"] < 0.001
    assert [group["best_length"]["estimate"] for group in result["groups"]] == pytest.approx(
        [5, 9, 13], abs=1
    )
    assert within_question.estimate_difficulty_effect(counts, np.ones(300), rng) is None


def test_the_held_out_gap_recovers_the_true_gap():
    gap = within_question.estimate_held_out_gap(
        count_by_bin(*simulate_arrays("round peak at 9", questions=3000)), np.random.default_rng(0)
    )
    assert 0.05 < gap["interval"][0] < 0.1 < gap["interval"][1]


def test_the_papers_pooled_bins_match_worked_arithmetic():
    result = paper.estimate_pooled_accuracy(
        np.array([1.0, 4, 5, 9, 9, 12, 22]), np.array([1.0, 0, 1, 1, 1, 1, 0])
    )
    assert [(row["length"], row["accuracy"]) for row in result["bins"]] == [
        (0, 0.5),
        (5, 1),
        (10, 1),
        (20, 0),
    ]
    assert (result["best"]["length"], result["longest"]["length"], result["gap"]) == (5, 20, 1)


def test_the_papers_difficulty_line_matches_a_reference_loop():
    question, length, correct = simulate_arrays("no effect", questions=50, samples=6)
    x = []
    y = []
    for bins, grades in zip(length.reshape(50, 6) // 2, correct.reshape(50, 6), strict=True):
        if 0 < grades.mean() < 1:
            x.append(1 - grades.mean())
            y.append(2 * max(sorted(set(bins)), key=lambda b: grades[bins == b].mean()))
    line = stats.linregress(x, y)
    result = paper.regress_on_difficulty(question, length, correct)
    assert [result[key] for key in ("r", "p_value", "slope")] == pytest.approx(
        [line.rvalue, line.pvalue, line.slope]
    )
    min_difficulty = min(x)
    error = np.sqrt(
        line.intercept_stderr**2 + (min_difficulty**2 - 2 * min_difficulty * np.mean(x)) * line.stderr**2
    )
    assert result["band"]["high"][0] == pytest.approx(
        line.intercept + line.slope * min_difficulty + stats.t.ppf(0.975, len(x) - 2) * error
    )


@pytest.mark.slow
@pytest.mark.parametrize("scenario", SCENARIOS)
def test_calibration_over_a_thousand_runs(scenario):
    rates = calibrate(scenario)
    if SCENARIOS[scenario].peak:
        assert rates["inverted_u"] >= 0.8
        assert rates["covers"] >= 0.9
        assert rates["width"] < 6
    else:
        our_rates = {name: rate for name, rate in rates.items() if not name.startswith("paper")}
        assert max(our_rates.values()) <= 0.07, our_rates
