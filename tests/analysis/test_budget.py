import json

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cotlen
from cotlen.analysis.budget import decide_budget, describe_budget, estimate_budget, tabulate_budget
from cotlen.analysis.budget.sentences import describe_setting, describe_tradeoffs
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


def build_sweep(question_count, budgets=(100, 200, np.inf), **columns):
    """Every response is right at every budget, and would take 1,000 tokens."""
    budget = np.array(budgets, float)
    correct = np.ones((question_count, len(budget)), bool)
    return build_table(correct, np.minimum(budget, 1000), budget=budget, **columns)


def build_late_answers(late_count, question_count):
    """`late_count` questions are solved at 5,000 tokens, a tenth fail at 30,000, and the rest take 500."""
    index = np.arange(question_count)
    is_runaway = index >= 0.9 * question_count
    return build_table(~is_runaway, np.select([index < late_count, is_runaway], [5000, 30_000], 500))


@pytest.mark.parametrize(("late_count", "expected"), [(100, 500), (300, 5000)])
def test_a_cap_that_loses_half_a_point_is_confirmed_and_one_and_a_half_is_not(late_count, expected):
    summary = estimate_budget(build_late_answers(late_count, 20_000))
    assert (summary["recommended"], summary["confirmed"]) == (expected, True)


def test_the_estimated_number_of_questions_confirms_the_cap_and_fewer_do_not():
    summary = estimate_budget(build_late_answers(0, 100))
    needed = summary["tradeoffs"][0]["questions_needed"]
    assert summary["recommended"] is None and "100 questions are too few" in describe_budget(summary)[0]
    assert describe_setting(summary)[0].startswith("To try, unconfirmed")
    assert estimate_budget(build_late_answers(0, needed))["recommended"] == 500
    assert estimate_budget(build_late_answers(0, needed - 10))["recommended"] is None


def test_the_tradeoffs_are_the_lowest_caps_that_lose_1_2_and_5_points():
    tokens = np.repeat([500, 1000, 2000, 4000], [95, 3, 1, 1])
    summary = estimate_budget(build_table(np.ones(100, bool), tokens))
    tradeoffs = [(level["label"], level["loss"], level["tokens_saved"]) for level in summary["tradeoffs"]]
    assert tradeoffs == [
        (label, pytest.approx(loss), pytest.approx(saved / 565))
        for label, loss, saved in [("2,000", 0.01, 20), ("1,000", 0.02, 40), ("500", 0.05, 65)]
    ]
    assert "estimates, not confirmations" in describe_tradeoffs(summary)


def test_a_truncated_tail_is_cut_but_not_confirmed_against_a_higher_limit():
    summary = estimate_budget(build_late_answers(0, 500).with_columns(truncated=pl.col("length") == 30_000))
    assert (summary["recommended"], summary["confirmed"], summary["within_limit"]) == (500, False, True)
    assert (
        summary["loss_bound"] > 0.1 and "not confirmed against a higher limit" in describe_budget(summary)[0]
    )


def test_truncation_by_a_lower_budget_is_that_budgets_outcome():
    table = build_sweep(500, (100, 200, np.inf)).with_columns(truncated=pl.col("budget") == 100)
    summary = estimate_budget(table.with_columns(correct=~pl.col("truncated")))
    assert (summary["recommended"], summary["confirmed"]) == (200, True)
    assert summary["setting"] == {"vllm": {"max_tokens": 200}, "llama_cpp": {"max_tokens": 200}}


def test_a_forced_budget_has_each_servers_thinking_budget():
    assert describe_setting(estimate_budget(build_sweep(500, forced=True)))[1:] == [
        'vLLM: "thinking_token_budget": 100 (the server needs --reasoning-parser)',
        'llama.cpp: "thinking_budget_tokens": 100 (or start llama-server with --reasoning-budget 100)',
    ]


def test_samples_that_are_absent_from_the_file_count_against_a_cap():
    table = pl.concat([build_late_answers(0, 500)] * 4)
    assert estimate_budget(table)["recommended"] == 500
    summary = estimate_budget(table.slice(100))
    assert (summary["recommended"], summary["missing"]) == (None, pytest.approx(0.05))
    assert "5% of a level's rows failed or are missing" in describe_budget(summary)[0]


def test_the_curve_has_the_same_questions_at_every_level():
    table = build_sweep(40).with_columns(correct=pl.col("question") >= 10)
    summary = estimate_budget(table.filter(pl.col("correct") | pl.col("budget").is_finite()))
    assert [point["accuracy"] for point in summary["curve"]] == [1, 1, 1]
    assert (summary["questions"], summary["curve_questions"]) == (40, 30)


def test_a_small_difficulty_group_keeps_the_overall_budget():
    summary = estimate_budget(build_sweep(600).with_columns(difficulty=pl.col("question") % 3))
    decisions = [(group["recommended"], group["confirmed"]) for group in summary["by_difficulty"]]
    assert summary["recommended"] == 100 and decisions == [(100, False)] * 3


def test_a_lower_level_that_leads_within_noise_is_not_recommended():
    budget = np.array([100, np.inf])
    summary = estimate_budget(build_table([[True, True]] * 9 + [[True, False]], [100, 500], budget=budget))
    assert (summary["recommended"], summary["confirmed"]) == (None, False)


def test_a_far_worse_highest_level_is_not_recommended_when_the_others_tie():
    correct = np.random.default_rng(0).random((300, 3)) < [0.8, 0.8, 0.3]
    summary = estimate_budget(build_table(correct, [100, 200, 900], budget=np.array([100, 200, np.inf])))
    assert summary["recommended"] in (100, 200) and not summary["confirmed"]


def test_an_effort_whose_responses_equal_the_highest_is_not_recommended():
    efforts = np.array(["low", "medium", "high"])
    table = build_table(np.tile([False, True, True], (500, 1)), [10, 90, 90], reasoning_effort=efforts)
    assert estimate_budget(table)["recommended_label"] == "high"


@pytest.mark.parametrize(
    ("table", "reason"),
    [
        (build_sweep(2, range(1, 258)), "over 256 values"),
        (build_sweep(3).filter(pl.int_range(9) % 4 > 0), "too few questions have every value"),
        (build_table(np.ones((500, 2), bool), 90, reasoning_effort=np.array(["low", "high"])), "the server"),
    ],
)
def test_no_decision_has_a_reason(table, reason):
    summary, text = decide_budget(table, 0.01, 0, None)
    assert summary is None and reason in text


def test_129_budgets_get_a_decision():
    assert len(estimate_budget(build_sweep(2, range(1, 130)))["curve"]) == 129
