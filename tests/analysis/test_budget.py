import json

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cotlen
from cotlen.analysis.budget import describe_budget, estimate_budget, tabulate_budget
from cotlen.plots.budget import plot_budget_curve


def build_table(correct, tokens, **columns):
    """Build a sample table from arrays whose first axis runs over questions."""
    correct = np.asarray(correct)
    arrays = {"question": np.indices(correct.shape)[0], "correct": correct, "length": tokens, **columns}
    flat = {name: np.broadcast_to(array, correct.shape).ravel() for name, array in arrays.items()}
    return pl.DataFrame(flat).with_columns(dataset=pl.lit(""), unit=pl.lit("tokens"))


def get_point(summary, label):
    return next(point for point in summary["curve"] if point["label"] == label)


def test_a_response_over_a_hard_cap_is_wrong_and_costs_the_cap():
    summary = estimate_budget(build_table([[True, True], [True, False]], [[100, 200], [201, 900]]))
    assert summary["basis"] == "hard_cap"
    assert (get_point(summary, "200")["accuracy"], get_point(summary, "200")["mean_tokens"]) == (0.5, 175)
    assert (summary["curve"][-1]["budget"], summary["curve"][-1]["accuracy"]) == (None, 0.75)
    assert (summary["recommended"], summary["tokens_saved"]) == (None, 0)
    assert describe_budget(summary)[0].startswith("Use no cap")


@given(st.lists(st.tuples(st.integers(0, 3), st.booleans(), st.integers(1, 5000)), min_size=1, max_size=30))
def test_hard_caps_match_a_direct_count(rows):
    table = pl.DataFrame(rows, ["question", "correct", "length"], orient="row")
    summary = estimate_budget(table.with_columns(dataset=pl.lit(""), unit=pl.lit("tokens")))
    for point in summary["curve"]:
        is_correct = pl.col("correct") & (pl.col("length") <= (point["budget"] or np.inf))
        assert point["accuracy"] == pytest.approx(
            table.group_by("question").agg(is_correct.mean())["correct"].mean()
        )
    json.dumps([summary, describe_budget(summary), tabulate_budget(summary)], allow_nan=False)


def test_there_is_no_budget_without_token_counts():
    assert estimate_budget(build_table([[True, False]], 5).with_columns(unit=pl.lit("steps"))) is None


def test_forced_answers_take_precedence_over_hard_caps():
    # Every trace takes 1,000 tokens, but its forced answer is already right at 200.
    correct = np.tile([False, True, True, True], (500, 1))
    budget = np.array([100, 200, 400, np.inf])
    table = build_table(correct, np.minimum(budget, 1000), budget=budget, forced=np.isfinite(budget))
    summary = estimate_budget(table)
    assert (summary["basis"], summary["recommended"], summary["tokens_saved"]) == ("forced", 200, 0.8)
    assert "saves 80% of the tokens (800 a response)" in describe_budget(summary)[0]
    assert plot_budget_curve(summary).axes[0].lines[-1].get_xdata()[0] == 1


def test_a_less_accurate_highest_effort_is_not_recommended():
    accuracy = {"high": 0.5, "low": 0.4, "medium": 0.7}
    rng = np.random.default_rng(0)
    records = [
        {
            "question": f"q{q}",
            "reasoning_effort": effort,
            "correct": bool(rng.random() < p),
            "tokens": int(rng.integers(50, 999)),
        }
        for q in range(300)
        for effort, p in accuracy.items()
    ]
    summary = estimate_budget(cotlen.read_samples(records).table)
    assert [point["label"] for point in summary["curve"]] == ["low", "medium", "high"]
    assert (summary["recommended"], summary["recommended_label"]) == (None, "medium")


@pytest.mark.parametrize("has_difficulty", [True, False])
def test_harder_questions_get_a_larger_budget(has_difficulty):
    rng = np.random.default_rng(0)
    is_hard = (np.arange(2000) % 2 == 1)[:, None]
    correct = rng.random((2000, 16)) < np.where(is_hard, 0.1, 0.99)
    tokens = np.where(correct, np.where(is_hard, 7000, 900), 30_000)
    columns = {"difficulty": is_hard + 1.0} if has_difficulty else {}
    groups = estimate_budget(build_table(correct, tokens, **columns))["by_difficulty"]
    assert (groups[0]["recommended"], groups[-1]["recommended"]) == (1000, 8000)


def simulate_hard_caps(rng, question_count, sample_count, clustering, runaway_rate=0.1):
    """Return correctness and tokens. `clustering` is the fraction of log-length variance between questions."""
    shape = (question_count, sample_count)
    noise = clustering**0.5 * rng.normal(size=(question_count, 1)) + (1 - clustering) ** 0.5 * rng.normal(
        size=shape
    )
    is_runaway = rng.random(shape) < runaway_rate
    correct = ~is_runaway & (rng.random(shape) < rng.beta(2, 1, (question_count, 1)))
    return correct, np.where(is_runaway, 32_768, 2000 * np.exp(0.5 * noise)).round()


def run_hard_cap_scenario(run_count, question_count, sample_count, clustering):
    """Return how often the true loss exceeds 1 point, and how often the runaway tail is cut."""
    from scipy.stats import norm

    rng = np.random.default_rng([question_count, sample_count])
    tables = (
        build_table(*simulate_hard_caps(rng, question_count, sample_count, clustering))
        for _ in range(run_count)
    )
    caps = np.array([estimate_budget(table)["recommended"] or np.inf for table in tables])
    true_losses = 0.9 * 2 / 3 * norm.sf(np.log(caps / 2000) / 0.5)
    return (true_losses > 0.01).mean(), np.isfinite(caps).mean()


def run_assigned_scenario(run_count, true_accuracy, question_count, sample_count, shares_traces):
    """Return how often the true loss exceeds 1 point."""
    rng = np.random.default_rng([question_count, sample_count])
    true_accuracy = np.array(true_accuracy)
    budgets = 1000.0 * np.arange(1, len(true_accuracy) + 1)
    failure_count = 0
    for _ in range(run_count):
        draws = rng.random((question_count, sample_count, 1 if shares_traces else len(budgets)))
        correct = draws < true_accuracy + rng.uniform(-0.2, 0.2, (question_count, 1, 1))
        recommended = estimate_budget(build_table(correct, budgets, budget=budgets))["recommended"]
        failure_count += true_accuracy.max() - true_accuracy[budgets == recommended][0] > 0.01
    return failure_count / run_count


BOUNDARY = [0.5, 0.589, 0.589, 0.589, 0.589, 0.6]  # four budgets lose just over the tolerance


def test_a_runaway_tail_is_cut_without_losing_accuracy():
    failure_rate, cut_rate = run_hard_cap_scenario(20, 200, 8, 0.5)
    assert failure_rate <= 0.05 and cut_rate == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("question_count", "sample_count", "clustering"),
    [(200, 1, 0), (200, 8, 0.5), (200, 8, 1), (30, 16, 0.8), (2000, 1, 0)],
)
def test_a_recommended_cap_rarely_loses_more_than_the_tolerance(question_count, sample_count, clustering):
    failure_rate, cut_rate = run_hard_cap_scenario(1000, question_count, sample_count, clustering)
    print(f"{failure_rate=} {cut_rate=}")
    assert failure_rate <= 0.05
    assert cut_rate >= 0.95 or question_count < 200


@pytest.mark.slow
@pytest.mark.parametrize(
    ("true_accuracy", "shares_traces"),
    [(BOUNDARY, True), (BOUNDARY, False), ([0.4, 0.55, 0.65, 0.55, 0.5], False)],
)
def test_a_recommended_budget_rarely_loses_more_than_the_tolerance(true_accuracy, shares_traces):
    failure_rate = run_assigned_scenario(1000, true_accuracy, 200, 4, shares_traces)
    print(f"{failure_rate=}")
    assert failure_rate <= 0.05


def test_a_lower_level_that_leads_within_noise_is_named_but_not_recommended():
    budget = np.array([100, np.inf])
    summary = estimate_budget(build_table([[True, True]] * 9 + [[True, False]], [100, 500], budget=budget))
    assert (summary["recommended"], summary["confirmed"]) == (None, False)
    assert "100 scored 10.0 points higher" in describe_budget(summary)[1]
