"""Training on chains that contain errors followed by their corrections (Table 1)."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import polars as pl

from cotlen import peaks
from cotlen.jobs.training import TrainJob
from cotlen.stats.claims import Claim
from cotlen.stats.estimates import Estimate, GridOutcomes
from cotlen.stats.verdicts import Criterion, Finding
from cotlen.stats.wording import format_quantity
from cotlen.studies import setups
from cotlen.studies.base import Study, StudyResult
from cotlen.studies.conditions import Condition
from cotlen.studies.peak_claims import estimate_length_ratio, evaluate_shortening
from cotlen.studies.profiles import Profile
from cotlen.studies.setups import Setup
from cotlen.studies.validity import check_ceiling, check_grid_chance
from cotlen.tasks import Arithmetic
from cotlen.training.settings import Lessons, Recipe, Size

CORRECTION_SHORTENS = Claim(
    "correction-shortens",
    source="Table 1",
    statement="Training on corrected mistakes shortens the best length",
    paper="Best lengths go from 4, 5, 8 and 10 steps to 2, 2, 3 and 5, for 16, 24, 32 and 40 additions.",
    chapter="07_self_correction",
    short="Does training on corrected mistakes shorten the best length?",
    wording="Without self-correction the best length is {:times} what it is with it.",
)
ACCURACY_KEPT = Claim(
    "correction-keeps-accuracy",
    source="Section 3.2",
    statement="Training on corrected mistakes costs no accuracy",
    paper="No loss of accuracy. The paper gives no number.",
    chapter="07_self_correction",
    short="Is training on corrected mistakes free of any cost in accuracy?",
    wording="With self-correction, the best accuracy is {:points:higher:lower}.",
)

NON_INFERIORITY = Criterion(-0.05, null=-0.05, bounds=(-1, 1))  # a loss of accuracy up to 0.05 counts as none
ERROR_RATE = 0.3  # the paper's p: the probability that a training step has an error and its correction
MAX_INJECTION_QUESTIONS = 100  # per cell


@dataclass(frozen=True)
class ErrorCondition(Condition):
    data: Literal["clean", "errors", "repeats without errors", "errors with a retry token"]
    is_extended: bool = False  # whether the model is trained with `EXTENDED_SETUPS`
    inject_error: bool = False  # whether evaluation starts from a chain with an incorrect sub-answer

    @property
    def description(self) -> str:
        suffixes = {"trained longer": self.is_extended, "injected": self.inject_error}
        return ", ".join([self.data, *(suffix for suffix, applies in suffixes.items() if applies)])

    @property
    def label(self) -> str:
        """`description`, with the words that recorded tables store."""
        return self.description.replace("errors", "slips").replace("injected", "planted")

    def with_injected_error(self) -> "ErrorCondition":
        return replace(self, inject_error=True)


CLEAN = ErrorCondition("clean")
CORRECTED = ErrorCondition("errors")
REPEATED = ErrorCondition("repeats without errors")
MARKED = ErrorCondition("errors with a retry token")
CONDITIONS = (CLEAN, CORRECTED, REPEATED, MARKED)
EXTENDED_CONDITIONS = (replace(CLEAN, is_extended=True), replace(CORRECTED, is_extended=True))

SETUPS: dict[Profile, Setup] = {
    "smoke": replace(setups.SETUPS["smoke"], difficulties=(7, 8)),
    "laptop": setups.SHORT_SUMS_SETUP,
    "gpu": replace(setups.SETUPS["gpu"], difficulties=(16, 24, 32, 40)),
    "paper": replace(setups.SETUPS["paper"], difficulties=(16, 24, 32, 40)),
}
# The only pilot setting at which the paper's unmarked errors left the longest chains learnable on a laptop.
EXTENDED_SETUPS: dict[Profile, Setup] = {
    "smoke": SETUPS["smoke"].with_task(Arithmetic(1, 5, 3), (4, 5)),
    "laptop": replace(
        SETUPS["laptop"].with_task(
            Arithmetic(1, 5, 5), (4, 5), size=Size(3, 64, 8), recipe=Recipe(steps=10_000, curriculum=0.05)
        ),
        seeds=SETUPS["laptop"].seeds[:3],
    ),
}


def _build_condition_jobs(setup: Setup, condition: ErrorCondition) -> list[TrainJob]:
    task = setup.base.task
    assert isinstance(task, Arithmetic)
    error_rate = 0.0 if condition.data == CLEAN.data else ERROR_RATE
    changes = {
        "task": replace(task, retry_token=condition == MARKED),
        "lessons": Lessons(error_rate=error_rate, repeat_only=condition == REPEATED),
    }
    question_count = min(MAX_INJECTION_QUESTIONS, setup.question_count)
    injection_grid = setup.build_grid(inject_error=True, count_false_alarms=True, questions=question_count)
    return [
        *setup.build_jobs(condition, None, **changes),
        *setup.build_jobs(condition.with_injected_error(), injection_grid, **changes),
    ]


def build_jobs(profile: Profile) -> list[TrainJob]:
    jobs = [job for condition in CONDITIONS for job in _build_condition_jobs(SETUPS[profile], condition)]
    if extended_setup := EXTENDED_SETUPS.get(profile):
        for condition in EXTENDED_CONDITIONS:
            jobs += _build_condition_jobs(extended_setup, condition)
    return jobs


def estimate_extra_steps(result: StudyResult, condition: ErrorCondition) -> Estimate:
    """Estimate how many more steps than the reference's `condition` writes, on the longest chain of the grid."""
    extra_steps = pl.col("length") + pl.col("repairs") - pl.col("requested_length")
    return result.cells(condition, column=extra_steps).estimate_statistic(lambda means: means[..., -1, 0])


def estimate_best_accuracy(outcomes: GridOutcomes) -> Estimate:
    """Estimate the accuracy at each seed's best step size, averaged over difficulties."""
    return outcomes.estimate_statistic(lambda means: np.mean(means.max(axis=-1), axis=-1))


def _evaluate_accuracy_change(result: StudyResult) -> Finding:
    clean = result.cells(CLEAN)
    corrected = result.cells(CORRECTED)
    change = estimate_best_accuracy(corrected) - estimate_best_accuracy(clean)
    # A fall to chance is the cost that this row tests, so only the baseline must be above chance.
    limitations = [
        check_grid_chance(f"the {CLEAN} model", clean),
        check_ceiling("each model", min(clean.values.mean(), corrected.values.mean())),
    ]
    measure = "best accuracy with self-correction minus without it"
    return result.evaluate_claim(
        ACCURACY_KEPT.id, measure, change, NON_INFERIORITY, [CORRECTED, CLEAN], limitations
    )


def evaluate_claims(result: StudyResult) -> list[Finding]:
    measure = "N* without self-correction over N* with it"
    control = (
        "the control that repeats steps without errors",
        estimate_length_ratio(result, (CLEAN, REPEATED)),
    )
    shortening = evaluate_shortening(
        result, CORRECTION_SHORTENS.id, measure, (CLEAN, CORRECTED), control=control
    )
    return [shortening, _evaluate_accuracy_change(result)]


def describe_correction_lengths(result: StudyResult) -> str:
    """Give N* at the most accurate of all step sizes, without and with self-correction."""
    before, after = (
        peaks.estimate_log_length_at_best_step(result.cells(condition)) for condition in (CLEAN, CORRECTED)
    )
    return (
        f"At each seed's most accurate step size, the best length goes from {2**before.value:.1f} steps to "
        f"{2**after.value:.1f}, so it was {format_quantity((before - after).transform(np.exp2), 'times')} as long. "
        "The test below tries only the smallest step size of each length, which can overstate the change."
    )


def describe_extended_correction(result: StudyResult) -> str:
    """Give the best accuracy without and with self-correction, for the models that were trained longer."""
    if not result.has_models(*EXTENDED_CONDITIONS):
        return ""
    clean, corrected = (
        estimate_best_accuracy(result.cells(condition)).value for condition in EXTENDED_CONDITIONS
    )
    return (
        f"The result depends on the training: with far more of it and shorter sums, the best accuracy is {clean:.0%} "
        f"without self-correction and {corrected:.0%} with it."
    )


STUDY = Study(
    build_jobs,
    evaluate_claims,
    claims=(CORRECTION_SHORTENS, ACCURACY_KEPT),
    observers={CORRECTION_SHORTENS: describe_correction_lengths, ACCURACY_KEPT: describe_extended_correction},
)
