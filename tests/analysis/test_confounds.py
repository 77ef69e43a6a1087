import pytest
from scipy.stats import binom

from cotlen.analysis.confounds import CONFOUNDS, calibrate_confound

MAX_FALSE_VERDICT_RATE = 0.07


@pytest.mark.parametrize("runs", [8, pytest.param(200, marks=pytest.mark.slow)])
@pytest.mark.parametrize("confound", CONFOUNDS)
def test_a_confound_creates_no_verdict(confound, runs):
    rates = calibrate_confound(confound, runs)
    # The bound is the 95th percentile of the count at the target rate, so it tightens as `runs` grows.
    assert round(rates["false_verdict"] * runs) <= binom.ppf(0.95, runs, MAX_FALSE_VERDICT_RATE)
    assert rates["true_verdict"] >= 0.7
