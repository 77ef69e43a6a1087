"""The verdict rule."""

import pytest

from cotlen.stats.estimates import Estimate
from cotlen.stats.verdicts import WIDE_INTERVAL, Criterion, Evidence, evaluate_claim

GAIN = Criterion(0.02)
MAJORITY = Criterion(0.5, null=0.5, bounds=(0, 1))
EQUIVALENCE = Criterion(0.5, null=0.5, largest=2)
THREE_SEEDS = Evidence("GPT-2 2x64", "laptop", (1, 2, 3), 3)
LARGE_EFFECT = Estimate(0.2, 0.1, 0.3)


def evaluate_effect(effect, criterion=GAIN, evidence=THREE_SEEDS, **options):
    return evaluate_claim("u-arithmetic", "gain", effect, criterion, evidence, **options)


@pytest.mark.parametrize(
    ("criterion", "low", "high", "expected"),
    [
        (GAIN, 0.01, 0.3, "reproduced"),
        (GAIN, 0.006, 0.018, "not reproduced"),
        (GAIN, -0.1, 0.01, "not reproduced"),
        (GAIN, -0.1, 0.3, "inconclusive"),
        (GAIN, 0.0, 0.3, "inconclusive"),
        (MAJORITY, 0.6, 0.9, "reproduced"),
        (MAJORITY, 0.4, 0.9, "inconclusive"),
        (MAJORITY, 0.1, 0.4, "not reproduced"),
        (EQUIVALENCE, 0.8, 1.3, "reproduced"),
        (EQUIVALENCE, 0.8, 2.5, "inconclusive"),
        (EQUIVALENCE, 2.1, 9.0, "not reproduced"),
        (EQUIVALENCE, 0.1, 0.4, "not reproduced"),
    ],
)
def test_the_verdict_follows_the_interval(criterion, low, high, expected):
    row = evaluate_effect(Estimate((low + high) / 2, low, high), criterion)
    assert (row.verdict, row.interval) == (expected, (low, high))
    assert row.reason.startswith(WIDE_INTERVAL) if expected == "inconclusive" else row.reason is None


def test_an_interval_is_clipped_to_the_quantitys_range():
    row = evaluate_effect(Estimate(0.55, -0.04, 1.15), MAJORITY)
    assert (row.estimate, row.interval) == (0.55, (0, 1))


@pytest.mark.parametrize(
    "effect", [None, Estimate(0, 0, 0), Estimate(1, 1, 1), Estimate(*[float("nan")] * 3)]
)
def test_a_degenerate_estimate_has_no_interval_and_no_verdict(effect):
    row = evaluate_effect(effect)
    assert (row.verdict, row.interval) == ("inconclusive", None) and row.reason


@pytest.mark.parametrize("effect", [LARGE_EFFECT, Estimate(-0.2, -0.3, -0.1)])
def test_a_failed_check_withholds_either_verdict(effect):
    row = evaluate_effect(effect, limitations=[None, "at chance", "at chance", "at the edge"])
    assert row.verdict == "inconclusive"
    assert row.reason == "at chance; at the edge; no number of seeds would settle it while that holds"


@pytest.mark.parametrize(
    ("effect", "control", "expected"),
    [
        (LARGE_EFFECT, Estimate(0.05, 0.03, 0.07), "inconclusive"),
        (LARGE_EFFECT, Estimate(0.15, -0.1, 0.4), "inconclusive"),
        (LARGE_EFFECT, Estimate(0.01, -0.05, 0.07), "reproduced"),
        (Estimate(0, -0.01, 0.01), LARGE_EFFECT, "not reproduced"),
    ],
)
def test_an_effect_that_a_control_gives_too_is_inconclusive(effect, control, expected):
    assert evaluate_effect(effect, control=("the control", control)).verdict == expected


@pytest.mark.parametrize("evidence", [Evidence("", "smoke", (1, 2), 2), Evidence("", "gpu", (1,), 1)])
def test_the_smoke_profile_and_a_single_seed_give_no_verdict(evidence):
    assert evaluate_effect(LARGE_EFFECT, evidence=evidence).verdict == "inconclusive"


def test_an_undecided_row_says_how_many_seeds_would_settle_it():
    """The half-width is twice the estimate, so it takes just over four times the seeds to exclude zero."""
    evidence = Evidence("a model", "laptop", (1, 2, 3, 4, 5), 5)
    row = evaluate_claim("claim", "measure", Estimate(0.125, -0.125, 0.375), Criterion(0.02), evidence)
    assert "about 21 seeds" in row.reason
