"""Advice on simulated logs whose true losses are known.

`python tests/analysis/test_calibration.py 1000 [WORD ...]` prints the table in the manual.
"""

import sys
from unittest.mock import patch

import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from scipy.stats import norm

import cotlen
from cotlen.analysis.budget.summary import choose_budget
from cotlen.vote import compare_votes

TOLERANCE = 0.01
SWEEP = np.array([512, 2048, 8192, np.inf])
BOUNDARY = [0.5, 0.589, 0.589, 0.589, 0.589, 0.6]  # four budgets lose just over the tolerance


def build_log(correct, tokens, **columns):
    """Build records from arrays whose first axis runs over questions. `failed` marks a failed request."""
    arrays = {"question": np.indices(correct.shape)[0], "correct": correct, "tokens": np.round(tokens)}
    arrays |= {"dataset": "", "truncated": False, "failed": False, **columns}
    return pl.DataFrame({name: np.broadcast_to(x, correct.shape).ravel() for name, x in arrays.items()})


# A budget scenario returns a log, and a function from a budget or an effort to its true loss.


def simulate_runaway_tail(rng, question_count, sample_count, clustering, is_truncated=False):
    """`clustering` is the fraction of log-length variance between questions. A runaway is never solved."""
    shape = (question_count, sample_count)
    noise = clustering**0.5 * rng.normal(size=(question_count, 1))
    noise = noise + (1 - clustering) ** 0.5 * rng.normal(size=shape)
    is_runaway = rng.random(shape) < 0.1
    correct = ~is_runaway & (rng.random(shape) < rng.beta(2, 1, (question_count, 1)))
    tokens = np.where(is_runaway, 32_768, 2000 * np.exp(0.5 * noise))
    log = build_log(correct, tokens, truncated=is_runaway & is_truncated)
    return log, lambda cap: 0.6 * norm.sf(np.log(cap / 2000) / 0.5)


def simulate_late_solutions(rng, question_count, sample_count, rate):
    """A fraction `rate` of the questions is solved only at 20,000 tokens."""
    shape = (question_count, sample_count)
    is_late = rng.random((question_count, 1)) < rate
    is_runaway = rng.random(shape) < 0.1
    tokens = np.where(is_late, 20_000, np.where(is_runaway, 32_768, rng.integers(500, 1000, shape)))
    correct = is_late | (~is_runaway & (rng.random(shape) < 0.7))
    return build_log(correct, tokens), lambda cap: rate * (cap < 20_000) + 0.63 * max(2 - cap / 500, 0)


def simulate_two_datasets(rng):
    is_long = np.arange(1349) >= 1319
    tokens = np.where(is_long, 12_000, 400) * np.exp(0.5 * rng.normal(size=1349))
    correct = rng.random(1349) < np.where(is_long, 0.4, 0.9)
    log = build_log(correct, tokens, dataset=np.where(is_long, "long", "short"))
    return log, lambda cap: 0.4 * norm.sf(np.log(cap / 12_000) / 0.5)


def simulate_levels(rng, accuracy, question_count, sample_count, shares_traces):
    accuracy = np.array(accuracy)
    budgets = 1000.0 * np.arange(1, len(accuracy) + 1)
    draws = rng.random((question_count, sample_count, 1 if shares_traces else len(budgets)))
    correct = draws < accuracy + rng.uniform(-0.2, 0.2, (question_count, 1, 1))
    log = build_log(correct, budgets - 1, budget=budgets)
    return log, dict(zip(budgets, accuracy.max() - accuracy, strict=True)).get


def simulate_efforts(rng, is_ignored=False):
    """A limit truncates a quarter of high. If the server ignores the effort, every level repeats low."""
    efforts = np.array(["low", "medium", "high"])
    correct = rng.random((300, 4, 1)) < [0.55, 0.72, 0.85]
    tokens = rng.integers(500, 1500, (300, 4, 1)) * [1, 2, 4]
    truncated = (rng.random(correct.shape) < 0.25) & (efforts == "high") & (not is_ignored)
    if is_ignored:
        correct, tokens = correct[..., [0, 0, 0]], tokens[..., :1]
    tokens = np.where(truncated, 8192, tokens)
    log = build_log(correct & ~truncated, tokens, reasoning_effort=efforts, truncated=truncated)
    return log, {"low": 0.3, "medium": 0.13, "high": 0}.get


def simulate_sweep(rng, fault, question_count=500):
    """Traces have a median of 6,000 tokens. Accuracy is 0.8 for a whole trace, and 0.4 for a forced answer."""
    length = 6000 * np.exp(0.5 * rng.normal(size=(question_count, 1, 1)) + np.zeros((1, 2, 4)))
    forced = length > SWEEP
    correct = rng.random((question_count, 2, 1)) < np.where(forced, 0.4, 0.8)
    is_lost = (length > 8192) & np.isinf(SWEEP)
    truncated = is_lost & (fault == "truncated")
    failed = (length > 8000) & (fault == "failed")
    tokens = np.minimum(length, np.where(truncated, 8192, SWEEP))
    log = build_log(
        correct & ~truncated, tokens, budget=SWEEP, forced=forced, truncated=truncated, failed=failed
    )
    log = log.filter(~(is_lost & (fault == "missing")).ravel())
    return log, lambda budget: 0.4 * norm.sf(np.log(budget / 6000) / 0.5)


def simulate_capped_timeouts(rng, is_logged):
    """Requests over 8,000 tokens time out, and are logged as failures or not at all."""
    tokens = 3000 * np.exp(0.3 * rng.normal(size=(600, 1)) + 0.6 * rng.normal(size=(600, 4)))
    log = build_log(rng.random(tokens.shape) < 0.7, tokens, failed=tokens > 8100)
    return log.filter(
        ~pl.col("failed") | is_logged
    ), lambda cap: 0.7 * norm.sf(np.log(cap / 3000) / 0.45**0.5)


BUDGET_SCENARIOS = {
    "runaway tail, 500 x 1": lambda rng: simulate_runaway_tail(rng, 500, 1, 0),
    "runaway tail, 500 x 8": lambda rng: simulate_runaway_tail(rng, 500, 8, 0.5),
    "runaway tail, 500 x 1, truncated": lambda rng: simulate_runaway_tail(rng, 500, 1, 0, True),
    "runaway tail, 2,000 x 1": lambda rng: simulate_runaway_tail(rng, 2000, 1, 0),
    "runaway tail, 200 x 1": lambda rng: simulate_runaway_tail(rng, 200, 1, 0),
    "runaway tail, 200 x 8": lambda rng: simulate_runaway_tail(rng, 200, 8, 0.5),
    "runaway tail, 200 x 8, clustered": lambda rng: simulate_runaway_tail(rng, 200, 8, 1),
    "runaway tail, 30 x 16": lambda rng: simulate_runaway_tail(rng, 30, 16, 0.8),
    "2% solved late, 30 x 30": lambda rng: simulate_late_solutions(rng, 30, 30, 0.02),
    "2% solved late, 100 x 30": lambda rng: simulate_late_solutions(rng, 100, 30, 0.02),
    "1.05% solved late, 420 x 1": lambda rng: simulate_late_solutions(rng, 420, 1, 0.0105),
    "a short and a long dataset": simulate_two_datasets,
    "timeouts under hard caps, logged": lambda rng: simulate_capped_timeouts(rng, True),
    "timeouts under hard caps, absent": lambda rng: simulate_capped_timeouts(rng, False),
    "boundary, 200 x 4, shared": lambda rng: simulate_levels(rng, BOUNDARY, 200, 4, True),
    "boundary, 200 x 4, independent": lambda rng: simulate_levels(rng, BOUNDARY, 200, 4, False),
    "boundary, 2,000 x 1, shared": lambda rng: simulate_levels(rng, BOUNDARY, 2000, 1, True),
    "boundary, 2,000 x 1, independent": lambda rng: simulate_levels(rng, BOUNDARY, 2000, 1, False),
    "inverted U, 200 x 4": lambda rng: simulate_levels(rng, [0.4, 0.55, 0.65, 0.55, 0.5], 200, 4, False),
    "sweep, truncated": lambda rng: simulate_sweep(rng, "truncated"),
    "sweep, timeouts": lambda rng: simulate_sweep(rng, "failed"),
    "sweep, top budget missing": lambda rng: simulate_sweep(rng, "missing"),
    "efforts, truncated": simulate_efforts,
    "efforts, ignored": lambda rng: simulate_efforts(rng, True),
}


def simulate_short_errors(rng, question_count, sample_count):
    """Mean accuracy is 0.94, and wrong responses are 40% shorter."""
    shape = (question_count, sample_count)
    correct = rng.random(shape) < rng.beta(1.88, 0.12, (question_count, 1))
    tokens = 1000 * np.where(correct, 1, 0.6) * np.exp(0.3 * rng.normal(size=shape))
    return build_log(correct, tokens, answer=np.where(correct, 0, rng.integers(1, 4, shape)))


def simulate_rare_traps(rng, question_count, sample_count):
    """On 1.2% of the questions, a short wrong answer is a minority that every length-aware vote prefers."""
    shape = (question_count, sample_count)
    correct = ~((rng.random((question_count, 1)) < 0.012) & (np.arange(sample_count) < 0.4 * sample_count))
    return build_log(
        correct, np.where(correct, 1000, 100) * expit(rng.normal(2, 1, shape)), answer=1 - correct
    )


VOTE_SCENARIOS = {
    "votes, short errors, 30 x 16": lambda rng: simulate_short_errors(rng, 30, 16),
    "votes, short errors, 500 x 8": lambda rng: simulate_short_errors(rng, 500, 8),
    "votes, rare traps, 750 x 5": lambda rng: simulate_rare_traps(rng, 750, 5),
}


def create_generator(name, run_index):
    return np.random.default_rng([*name.encode(), run_index])


def split_log(log, model="model"):
    """Return the sample table and the failed requests, as the reader would."""
    question = pl.col("question").cast(pl.String)
    table = log.with_columns(
        question, source_question=question, model=pl.lit(model), length="tokens", unit=pl.lit("tokens")
    )
    return table.filter(~pl.col("failed")), table.filter("failed")


def calibrate_budget(name, run_count):
    """Return how often a level below the highest is advised, is confirmed, and any advice loses too much."""
    outcomes = np.zeros((run_count, 3))
    for run_index in range(run_count):
        log, compute_true_loss = BUDGET_SCENARIOS[name](create_generator(name, run_index))
        table, failed = split_log(log)
        choice = choose_budget(table, TOLERANCE, failed if failed.height else None)
        if isinstance(choice, str):
            continue
        levels, is_confirmed = choice.selector.levels, choice.selector.is_confirmed[choice.level]
        is_lower = (
            choice.level < len(levels) - 1
        )  # the highest is the default, and no advice unless confirmed
        is_wrong = (is_lower or is_confirmed) and compute_true_loss(levels[choice.level]) > TOLERANCE
        outcomes[run_index] = is_lower, is_lower and is_confirmed, is_wrong
    return outcomes.mean(axis=0)


@patch("cotlen.vote.evaluator._MAX_TRIAL_COUNT", 1)  # for speed; only the control vote has trials
@patch("cotlen.vote.evaluator._MAX_DRAWN_SAMPLES", 10_000)  # 20 draws of 30 questions, and 2 of 500
def calibrate_vote(name, run_count):
    """Return the rates of a vote other than majority, and of one whose mean loss over all runs is too large."""
    recommended, losses = [], []
    for run_index in range(run_count):
        table, _ = split_log(VOTE_SCENARIOS[name](create_generator(name, run_index)))
        votes = compare_votes(table)[0]["model"]
        recommended.append(votes["recommended"])
        losses.append({vote: -curve[-1]["gain"]["estimate"] for vote, curve in votes["curves"].items()})
    true_losses = pl.DataFrame(losses).mean().row(0, named=True)
    advice_rate = np.mean([vote != "majority" for vote in recommended])
    return advice_rate, advice_rate, np.mean([true_losses[vote] > TOLERANCE for vote in recommended])


@pytest.mark.slow
@pytest.mark.parametrize("name", BUDGET_SCENARIOS)
def test_an_advised_level_rarely_loses_more_than_the_tolerance(name):
    cut_rate, _, failure_rate = calibrate_budget(name, 200)
    assert failure_rate <= 0.05
    assert cut_rate >= 0.9 or not name.startswith(("runaway tail, 500", "runaway tail, 2,000"))


@pytest.mark.slow
def test_an_advised_vote_rarely_loses_more_than_the_tolerance():
    assert calibrate_vote("votes, short errors, 30 x 16", 40)[2] <= 0.05


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("runaway tail, 500 x 1", "It is confirmed"),
        ("a short and a long dataset", "on dataset 'long'"),
        ("timeouts under hard caps, logged", "failed or are missing"),
        ("sweep, truncated", "truncated"),
        ("sweep, timeouts", "failed or are missing"),
        ("sweep, top budget missing", "failed or are missing"),
        ("efforts, truncated", "truncated"),
        ("efforts, ignored", "Check that the server applies it"),
    ],
)
def test_analyze_gives_safe_advice_and_names_the_obstacle(name, expected):
    log, compute_true_loss = BUDGET_SCENARIOS[name](create_generator(name, 0))
    reason = pl.when("failed").then(pl.lit("error")).when("truncated").then(pl.lit("length"))
    log = log.with_columns(
        pl.when(~pl.col("failed")).then(pl.col("correct", "tokens")),
        finish_reason=reason.otherwise(pl.lit("stop")),
    )
    analysis = cotlen.analyze(log.drop("failed", "truncated"))
    (model,) = analysis.models
    if budget := model["budget"]:
        level = budget["recommended_label"] if "effort" in name else budget["recommended"] or np.inf
        assert compute_true_loss(level) <= TOLERANCE
    assert expected in repr(analysis).replace(model["verdict"], "")


if __name__ == "__main__":
    print(f"{'Scenario':36} advised confirmed loses")
    for word in sys.argv[2:] or [""]:
        for scenario in (name for name in (*BUDGET_SCENARIOS, *VOTE_SCENARIOS) if word in name):
            calibrate = calibrate_budget if scenario in BUDGET_SCENARIOS else calibrate_vote
            rates = calibrate(scenario, int(sys.argv[1]))
            print(f"{scenario:36}", *(f"{rate:7.1%}" for rate in rates), flush=True)
