"""Beyond the paper: which kind of strength moves the best length, and in which direction?

Equation 2 predicts that better adding (a larger M) shortens the best chain, and that better copying (a larger C)
lengthens it. A larger model changes both at once. Here each trained model is fine-tuned on one skill, while
distillation from itself holds the other.
"""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import get_args

import numpy as np

from cotlen import peaks
from cotlen.jobs.training import TrainJob
from cotlen.stats.claims import Claim
from cotlen.stats.estimates import Estimate
from cotlen.stats.verdicts import CONTROL_FRACTION, Criterion, Finding, decide_verdict
from cotlen.stats.wording import format_quantity
from cotlen.studies import scaling
from cotlen.studies.base import BEST_LENGTH_RATIO, Study, StudyResult
from cotlen.studies.conditions import Condition
from cotlen.studies.profiles import Profile
from cotlen.studies.recipes import BasicRecipe, check_basic_recipe, create_basic_setup
from cotlen.studies.setups import Setup
from cotlen.studies.validity import check_peak
from cotlen.theory.step_errors import estimate_answer_error, estimate_sigma
from cotlen.training.settings import FineTuning, Run, Skill

ADDING_SHORTENS = Claim(
    "better-adding-shortens",
    source="Section 4",
    statement="A model that adds better, and copies no better, has a shorter best length",
    paper="Proved from the theory's error model, and tested only by changing the model's size.",
    chapter="11_stronger_models",
    short="Does better adding alone shorten the best length?",
    wording="After training on adding alone, the best length is {:times} shorter.",
    measure="factor by which the best length falls",
)
COPYING_LENGTHENS = Claim(
    "better-copying-lengthens",
    source="Section 4",
    statement="A model that copies better, and adds no better, has a longer best length",
    paper="It follows from the theory's error model, but the paper assumes that all models copy equally well.",
    chapter="11_stronger_models",
    short="Does better copying alone lengthen the best length?",
    wording="After training on copying alone, the best length is {:times} longer.",
    measure="factor by which the best length rises",
)

SKILLS: tuple[Skill, ...] = get_args(Skill)
PREDICTED_SIGNS: dict[Skill, int] = {"adding": -1, "copying": 1}  # of the change in log N*
FEWER_ERRORS = Criterion(1.1, null=1)  # the error rate before fine-tuning over that after it

_CLAIMS: dict[Skill, Claim] = {"adding": ADDING_SHORTENS, "copying": COPYING_LENGTHENS}
_ERROR_MEASURES = {"adding": estimate_answer_error, "copying": estimate_sigma}
# Seed 1 of the default recipe was the pilot, at these settings.
_STEP_FRACTION = 1 / 6
_LEARNING_RATE_FRACTION = 1 / 3

SETUPS: dict[Profile, Setup] = {
    profile: replace(setup, difficulties=setup.hard_difficulties, seeds=setup.paired_seeds or setup.seeds)
    for profile, setup in scaling.SETUPS.items()
}


@dataclass(frozen=True)
class Tuned(Condition):
    """The base model after fine-tuning on `skill`, or before any if that is None."""

    skill: Skill | None = None

    @property
    def label(self) -> str:
        return f"fine-tuned on {self.skill}" if self.skill else "before fine-tuning"


type Model = Tuned | BasicRecipe


def create_run(base: Run, skill: Skill) -> Run:
    """Return the run that fine-tunes the model of `base` on `skill`."""
    recipe = base.recipe
    short_recipe = replace(
        recipe,
        steps=math.ceil(_STEP_FRACTION * recipe.steps),
        learning_rate=_LEARNING_RATE_FRACTION * recipe.learning_rate,
        soap_learning_rate=_LEARNING_RATE_FRACTION * recipe.soap_learning_rate,
        warmup_steps=20,
        decay_fraction=0.9,
        curriculum=0.0,
        dropout=0.0,
    )
    return replace(base, recipe=short_recipe, fine_tuning=FineTuning(skill, recipe))


def build_jobs(profile: Profile) -> list[TrainJob]:
    jobs = []
    default_setup = SETUPS[profile]
    for skill in (None, *SKILLS):
        model = Tuned(skill)
        for label, setup in ((model, default_setup), (BasicRecipe(model), create_basic_setup(default_setup))):
            run = create_run(setup.base, skill) if skill else setup.base
            jobs += replace(setup, base=run).build_jobs(label)
    return jobs


def get_original(model: Model) -> Model:
    """Return the model that was fine-tuned into `model`."""
    return BasicRecipe(Tuned()) if isinstance(model, BasicRecipe) else Tuned()


def estimate_log_length_change(result: StudyResult, model: Model) -> Estimate:
    """Estimate the change in log2 N* from the original of `model`, paired by seed and question."""
    return peaks.estimate_log_length_difference(result.cells(model), result.cells(get_original(model)))


def estimate_log_error_change(result: StudyResult, model: Model, skill: Skill) -> Estimate:
    """Estimate the change in log2 of the error rate of `skill`, over the whole grid, from the original of `model`."""
    tuned, original = (_ERROR_MEASURES[skill](result.select_samples(m)) for m in (model, get_original(model)))
    return tuned.estimate_difference(original, lambda rates: np.log2(rates.mean(axis=(-2, -1)) + 1e-9))


def _check_premise(result: StudyResult, model: Model, skill: Skill) -> str | None:
    """Check that `model` improved at `skill`, and that its other skill changed far less."""
    (other_skill,) = set(SKILLS) - {skill}
    change = estimate_log_error_change(result, model, skill)
    reduction = change.transform(lambda exponent: 2**-exponent)
    if decide_verdict(*reduction.interval, FEWER_ERRORS) != "reproduced":
        return f"fine-tuning did not clearly improve {skill}"
    other_change = estimate_log_error_change(result, model, other_skill).value
    if abs(other_change) >= CONTROL_FRACTION * abs(change.value):
        return f"fine-tuning also changed the errors in {other_skill}, by {format_quantity(2**other_change, 'times')}"
    return None


def _estimate_shift(result: StudyResult, skill: Skill, model: Model) -> Estimate:
    """Estimate the factor by which N* moves in the direction that is predicted for `skill`."""
    change = estimate_log_length_change(result, model)
    return change.transform(lambda exponent: 2 ** (PREDICTED_SIGNS[skill] * exponent))


def evaluate_claims(result: StudyResult) -> list[Finding]:
    findings = []
    for skill, claim in _CLAIMS.items():
        model = Tuned(skill)
        estimate_shift = partial(_estimate_shift, result, skill)
        limitations = [
            *check_peak("the model before fine-tuning", result.cells(Tuned())),
            *check_peak("the fine-tuned model", result.cells(model)),
            _check_premise(result, model, skill),
            check_basic_recipe(result, model, estimate_shift, BEST_LENGTH_RATIO),
        ]
        findings.append(
            result.evaluate_claim(
                claim.id, claim.measure, estimate_shift(model), BEST_LENGTH_RATIO, [model], limitations
            )
        )
    return findings


def describe_fine_tuning(skill: Skill, result: StudyResult) -> str:
    """Give the change in both error rates after fine-tuning on `skill`, and the shift under the basic recipe."""
    model = Tuned(skill)
    adding, copying = (
        format_quantity(2 ** estimate_log_error_change(result, model, name).value, "times", 2)
        for name in SKILLS
    )
    text = f"Wrong sums become {adding} as frequent, and miscopied tokens {copying}."
    if not result.has_models(BasicRecipe(model)):
        return text
    shift = format_quantity(_estimate_shift(result, skill, BasicRecipe(model)), "times", 2)
    direction = "shorter" if PREDICTED_SIGNS[skill] < 0 else "longer"
    return f"{text} With the basic recipe, the best length is {shift} {direction}."


STUDY = Study(
    build_jobs,
    evaluate_claims,
    claims=tuple(_CLAIMS.values()),
    observers={claim: partial(describe_fine_tuning, skill) for skill, claim in _CLAIMS.items()},
)
