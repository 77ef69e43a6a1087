"""The tests of an accuracy peak over forced lengths, which several studies of GPT-2 share."""

import math
from collections.abc import Sequence

from cotlen import peaks
from cotlen.stats.estimates import Estimate, Floats
from cotlen.stats.verdicts import Finding
from cotlen.studies.base import ACCURACY_GAIN, BEST_LENGTH_RATIO, CHANCE_ACCURACY, StudyResult
from cotlen.studies.conditions import ModelId, describe_model
from cotlen.studies.validity import check_peak, check_peak_margin

PEAK_MARGIN_WORDING = (
    "Accuracy at the best middle length is {:points:above:below} that of the better "
    "extreme, shortest or longest."
)
MEAN_PEAK_MARGIN_WORDING = f"{PEAK_MARGIN_WORDING} That is a mean over difficulties."


def evaluate_inverted_u(
    result: StudyResult,
    claim: str,
    model: ModelId,
    chance_accuracy: float | Floats = CHANCE_ACCURACY,
    difficulties: Sequence[int] | None = None,
    limitation: str | None = None,
) -> Finding:
    """Test that `model` is more accurate at an interior length than at both the shortest and the longest.

    `limitation` is the result of a validity check that is particular to the study.
    """
    outcomes = result.cells(model, difficulties)
    margin = peaks.estimate_smaller_margin(outcomes)
    limitations = [*check_peak_margin("the model", outcomes, chance_accuracy), limitation]
    measure = "peak accuracy minus that of the closer end"
    return result.evaluate_claim(claim, measure, margin, ACCURACY_GAIN, [model], limitations)


def estimate_length_ratio(
    result: StudyResult, models: tuple[ModelId, ModelId], difficulties: Sequence[int] | None = None
) -> Estimate:
    """Estimate the fitted N* of `models[0]` over that of `models[1]`, as geometric means over `difficulties`."""
    first, second = (
        peaks.estimate_mean_log_length(result.cells(model, difficulties), fitted=True) for model in models
    )
    return (first - second).transform(math.exp2)


def evaluate_shortening(
    result: StudyResult,
    claim: str,
    measure: str,
    models: tuple[ModelId, ModelId],
    difficulties: Sequence[int] | None = None,
    control: tuple[str, Estimate] | None = None,
    limitations: Sequence[str | None] = (),
) -> Finding:
    """Test that `estimate_length_ratio` of `models` exceeds 1. `limitations` are the study's own checks."""
    limitations = list(limitations)
    for model in models:
        limitations += check_peak(f"the {describe_model(model)} model", result.cells(model, difficulties))
    ratio = estimate_length_ratio(result, models, difficulties)
    return result.evaluate_claim(claim, measure, ratio, BEST_LENGTH_RATIO, models, limitations, control)
