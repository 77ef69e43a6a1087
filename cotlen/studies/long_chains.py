"""Beyond the paper: why do long chains fail?

Two causes are tested. A model trained on every step size divides its capacity and its examples among them, so a
specialist is trained for each step size. That removes both at once, and cannot tell them apart. And the theory
assumes that steps fail independently, so errors are injected.
"""

from dataclasses import replace
from enum import StrEnum
from statistics import fmean

import numpy as np
import polars as pl

from cotlen.jobs.training import TrainJob
from cotlen.stats.claims import Claim
from cotlen.stats.estimates import Estimate
from cotlen.stats.verdicts import Criterion, Finding
from cotlen.studies import setups
from cotlen.studies.base import ACCURACY_GAIN, Study, StudyResult
from cotlen.studies.profiles import Profile
from cotlen.studies.setups import Setup
from cotlen.studies.validity import check_ceiling, check_chance
from cotlen.tasks import Task
from cotlen.tasks.chains import build_reference_chains
from cotlen.training.batches import count_examples
from cotlen.training.settings import Lessons

SPECIALISTS_FAIL = Claim(
    "long-chains-fail-alone",
    source="Section 4",
    statement="Long chains fail because errors add up, and not only because one model must learn every step "
    "size",
    paper="Assumed by the theory, and not tested.",
    chapter="10_long_chains",
    short="Do long chains still fail in a model trained on nothing else?",
    wording="With a separate model for each length, the middle length scores {:points:above:below} the "
    "longest chain.",
)
INDEPENDENT_ERRORS = Claim(
    "steps-fail-independently",
    source="Section 4",
    statement="An error in one step does not make later steps more likely to fail",
    paper="Assumed by the theory, and not tested.",
    chapter="10_long_chains",
    short="Are later steps as accurate after errors as they are without?",
    wording="After a first half of wrong steps, the share of flawless second halves is "
    "{:points:higher:lower}.",
)

NO_EFFECT = Criterion(-0.02, null=-0.02, largest=0.02, bounds=(-1, 1))  # a change in accuracy within 0.02
INJECTION_QUESTION_FACTOR = 5  # the variance of that change is mostly over questions


class Arm(StrEnum):
    """How a model is trained and evaluated."""

    MIXED = "one model for all step sizes"
    EQUAL_EXAMPLES = "specialists, equal examples"
    EQUAL_TOKENS = "specialists, equal tokens"
    CORRUPTED = "one model, errors injected"


SPECIALIST_ARMS = (Arm.EQUAL_EXAMPLES, Arm.EQUAL_TOKENS)
SETUPS: dict[Profile, Setup] = {
    profile: replace(setup, difficulties=setup.difficulties[-1:]) for profile, setup in setups.SETUPS.items()
}
EQUAL_TOKENS_SEEDS = {profile: setup.seeds[:4] for profile, setup in SETUPS.items()}
# Seeds 1 to 4 were the pilot of the other arms. At equal examples they gave a margin of 0.18 with a standard
# deviation of 0.17, which 11 seeds detect with a power of 88%.
SETUPS["laptop"] = replace(SETUPS["laptop"], seeds=tuple(range(101, 112)))
# The longest chain, one near the mixed model's best, and the shortest.
STEP_SIZES: dict[Profile, tuple[int, int, int]] = {
    "smoke": (1, 2, 4),
    "laptop": (1, 5, 9),
    "gpu": (1, 6, 12),
    "paper": (1, 6, 12),
}


def compute_mean_token_count(task: Task, step_size: int) -> float:
    """Return the mean token count of a training example at `step_size`, over the difficulties of `task`."""
    rng = np.random.default_rng(0)
    return fmean(
        len(build_reference_chains(task, task.questions(rng, difficulty, 1), step_size).roles)
        for difficulty in task.difficulties
    )


def build_jobs(profile: Profile) -> list[TrainJob]:
    setup = SETUPS[profile]
    task = setup.base.task
    recipe = setup.base.recipe
    grid = setup.build_grid(step_sizes=STEP_SIZES[profile])
    injection_grid = replace(grid, corrupt_history=True, questions=INJECTION_QUESTION_FACTOR * grid.questions)
    jobs = setup.build_jobs(Arm.MIXED, grid) + setup.build_jobs(Arm.CORRUPTED, injection_grid)
    equal_tokens_setup = replace(setup, seeds=EQUAL_TOKENS_SEEDS[profile])
    token_counts = {step_size: compute_mean_token_count(task, step_size) for step_size in task.step_sizes}
    for step_size in grid.step_sizes:
        lessons = Lessons(step_sizes=(step_size,) * len(task.difficulties))
        own_grid = replace(grid, step_sizes=(step_size,))
        steps = round(recipe.steps * fmean(token_counts.values()) / token_counts[step_size])
        jobs += setup.build_jobs(Arm.EQUAL_EXAMPLES, own_grid, lessons=lessons)
        jobs += equal_tokens_setup.build_jobs(
            Arm.EQUAL_TOKENS, own_grid, lessons=lessons, recipe=replace(recipe, steps=steps)
        )
    return jobs


def count_longest_examples(profile: Profile) -> tuple[int, int]:
    """Count the examples of step size 1 that the shared model trains on, and those of its specialist."""
    run = SETUPS[profile].base
    return count_examples(run, 1), run.recipe.steps * run.recipe.batch_size


def estimate_margins(result: StudyResult, arm: Arm) -> Estimate:
    """Estimate the accuracy at the middle step size minus that of the longest chain, and of the shortest."""
    return result.cells(arm).estimate_statistic(lambda means: means[..., 0, 1, None] - means[..., 0, ::2])


def estimate_error_effects(result: StudyResult, overall: bool = False) -> Estimate:
    """Estimate how much injected errors change the accuracy of later steps, by step size or `overall`."""
    change = pl.col("correct").cast(pl.Int8) - pl.col("correct_without_errors").cast(pl.Int8)
    changes = result.cells(Arm.CORRUPTED, column=change)
    return changes.estimate_statistic(lambda means: means.mean(axis=(-2, -1) if overall else -2))


def _evaluate_specialists(result: StudyResult, arm: Arm) -> Finding:
    longest, middle, _ = result.cells(arm).values.mean(axis=(0, 1, 3))
    limitations = [
        check_chance("the better specialist", max(longest, middle)),
        check_ceiling("the worse specialist", min(longest, middle)),
    ]
    measure = "accuracy of the middle length minus that of the longest chain"
    margin = estimate_margins(result, arm)[0]
    return result.evaluate_claim(SPECIALISTS_FAIL.id, measure, margin, ACCURACY_GAIN, [arm], limitations)


def _evaluate_independence(result: StudyResult) -> Finding:
    accuracy = result.cells(Arm.CORRUPTED, column="correct_without_errors").values.mean()
    return result.evaluate_claim(
        INDEPENDENT_ERRORS.id,
        "change in the share of flawless second halves, after a first half of errors",
        estimate_error_effects(result, overall=True),
        NO_EFFECT,
        [Arm.CORRUPTED],
        [check_chance("the model", accuracy, chance=0.0)],
    )


def evaluate_claims(result: StudyResult) -> list[Finding]:
    return [*(_evaluate_specialists(result, arm) for arm in SPECIALIST_ARMS), _evaluate_independence(result)]


def describe_specialist(result: StudyResult) -> str:
    """Give the accuracy and the example count on the longest chains, for the shared model and the specialist."""
    arms = (Arm.MIXED, Arm.EQUAL_EXAMPLES)
    if not result.has_models(*arms):
        return ""
    shared, specialist = (result.cells(arm).values[:, 0, 0].mean() for arm in arms)
    shared_count, specialist_count = count_longest_examples(result.profile)
    return (
        f"On chains of {result.cells(arms[0]).lengths[0, 0]} steps, a model trained on all step sizes scores "
        f"{shared:.0%}, and one trained on step size 1 alone {specialist:.0%}. "
        f"The first saw only {shared_count / specialist_count:.0%} as many chains of that step size, so either "
        "sharing or less practice could explain the gap."
    )


STUDY = Study(
    build_jobs,
    evaluate_claims,
    claims=(SPECIALISTS_FAIL, INDEPENDENT_ERRORS),
    observers={SPECIALISTS_FAIL: describe_specialist},
)
