from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from cotlen import results
from cotlen.studies import reasoning, reasoning_policies, reasoning_probes


@pytest.fixture(scope="module")
def result():
    return results.load("reasoning")


def test_the_saturation_budget_is_interpolated_in_log_tokens():
    budgets = np.array([1000, 4000, 16000, np.inf])
    assert reasoning.compute_saturation_budget(np.array([0.8, 1, 0.7, 0.7]), budgets) == pytest.approx(2000)


def test_an_injected_peak_is_reproduced_where_the_real_curves_peak_at_the_edge(result):
    inverted_u, *laws = result.findings()
    assert inverted_u.verdict == "not reproduced"
    assert {finding.reason for finding in laws} == {"the peak is at the edge of the grid"}
    injected = pl.col("accuracy") / 2 + pl.when(pl.col("budget") == 8000).then(0.4).otherwise(0)
    findings = replace(result, samples=result.samples.with_columns(accuracy=injected)).findings()
    assert (findings[0].id, findings[0].verdict) == ("u-llms", "reproduced")


def test_the_online_votes_token_fraction_is_a_mean_of_each_models_ratio(result):
    rows = {
        "model": ["a", "b"],
        "tokens": [10.0, 300.0],
        "majority_tokens": [100.0, 1000.0],
        "accuracy": [1.0, 0.5],
    }
    table = pl.DataFrame(rows | {"majority_accuracy": 0.5, "kind": "online", "dataset": "d", "question": "q"})
    gain, fraction = reasoning.estimate_online_vote(replace(result, samples=table), ["d"])
    assert (gain.value, fraction.value) == pytest.approx((0.25, 0.2))


def build_traces(*traces):
    """Return one question's traces from (probes, final answer) pairs. The gold answer is "g"."""
    rows = [
        {"probes": [None if probe == "-" else probe for probe in probes], "answer": answer}
        for probes, answer in traces
    ]
    constants = {"model": "m", "dataset": "d", "question": "q", "gold": "g"}
    tokens = 500 * pl.col("probes").list.len().cast(pl.Int64) + 100
    return pl.DataFrame([row | constants for row in rows]).with_columns(tokens=tokens)


def test_an_early_exit_takes_the_first_streak_and_pays_for_its_probes():
    traces = build_traces(("agggggb", "b"), ("----ggg", "g"))
    scores = (
        reasoning_probes.score_early_exits(traces).select("family", "setting", "accuracy", "tokens").rows()
    )
    assert ("early exit", 4, 1.0, (2550 + 3670) / 2) in scores  # missing answers are no streak
    assert ("budget", 2000, 0.5, 2010) in scores
    assert ("budget", 4000, 0.5, 3600) in scores


@pytest.mark.filterwarnings("ignore:invalid value")  # no question is solved
def test_abandoned_answers_are_counted_against_the_commonest_wrong_one():
    traces = build_traces(("gc", "c"), ("cc", "c"), ("cg", "g"), ("gc", "x"), ("cy", "y"), ("--", None))
    row = reasoning_probes.estimate_abandoned_answers(traces).row(0, named=True)
    measured = [row[name] for name in ("oracle_gain", "wrong_with_gold", "gold", "control", "excess")]
    assert measured == pytest.approx([2 / 6, 2 / 5, 1 / 3, 2 / 3, -1 / 3])
    assert np.isnan(row["solved_gold"])


def test_policies_are_compared_with_each_models_own_majority():
    rows = [
        ("a", "majority", 64, 0.5, 1000.0, 40.0),
        ("a", "parallel", 12, 0.25, 100.0, 30.0),
        ("b", "majority", 64, 1.0, 100.0, 10.0),
        ("b", "parallel", 12, 1.0, 14.0, 2.5),
    ]
    scores = pl.DataFrame(rows, ["model", "family", "setting", "accuracy", "tokens", "latency"], orient="row")
    table = reasoning_policies.compare_with_baseline(
        scores.with_columns(dataset=pl.lit("d"), question=pl.lit("q"))
    )
    mean = table.filter(pl.col("model").is_null(), family="parallel").row(0, named=True)
    assert (mean["gain"], mean["token_fraction"], mean["latency_fraction"]) == pytest.approx(
        (-0.125, 0.12, 0.5)
    )
    assert reasoning_policies.list_missed_targets(mean) == ["accuracy", "latency"]
