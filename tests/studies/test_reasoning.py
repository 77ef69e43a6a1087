from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from cotlen import results
from cotlen.studies import reasoning

# Accuracy (%) at these budgets and with no limit, computed from AutoTTS's files with string equality.
BUDGETS = [2000, 4000, 8000, 16000, 24000, 32000, None]
REFERENCE_CURVES = {
    "Qwen3-0.6B": [3.2, 7.0, 9.7, 11.6, 12.0, 12.1, 12.1],
    "Qwen3-1.7B": [8.2, 18.2, 25.9, 31.9, 34.0, 34.4, 34.4],
    "Qwen3-4B": [10.0, 22.5, 40.0, 53.8, 57.8, 59.0, 59.2],
    "Qwen3-8B": [9.9, 21.9, 39.7, 55.0, 60.0, 61.6, 61.9],
}


@pytest.fixture(scope="module")
def result():
    return results.load("reasoning")


@pytest.mark.parametrize("model", REFERENCE_CURVES)
def test_the_recorded_budget_curve_is_within_a_point_of_the_reference(result, model):
    curve = dict(result.samples.filter(kind="forced", model=model).select("budget", "value").rows())
    assert [100 * curve[budget] for budget in BUDGETS] == pytest.approx(REFERENCE_CURVES[model], abs=1)


def test_the_saturation_budget_is_interpolated_in_log_tokens():
    budgets = np.array([1000, 4000, 16000, np.inf])
    assert reasoning.compute_saturation_budget(np.array([0.8, 1, 0.7, 0.7]), budgets) == pytest.approx(2000)


def test_a_planted_peak_is_reproduced_where_the_real_curves_peak_at_the_edge(result):
    assert {finding.reason for finding in result.findings()} == {"the peak is at the edge of the grid"}
    planted = pl.col("accuracy") / 2 + pl.when(pl.col("budget") == 8000).then(0.4).otherwise(0)
    findings = replace(result, samples=result.samples.with_columns(accuracy=planted)).findings()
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
