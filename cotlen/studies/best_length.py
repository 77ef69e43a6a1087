"""Training on chains of the best length (Section 5.1, Figures 5a and 5b)."""

from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Literal

import numpy as np
import polars as pl

from cotlen import peaks
from cotlen.jobs.training import TrainJob
from cotlen.stats.claims import Claim
from cotlen.stats.estimates import Estimate, Floats, GridOutcomes
from cotlen.stats.verdicts import Criterion, Finding
from cotlen.studies import setups
from cotlen.studies.base import ACCURACY_GAIN, Study, StudyResult
from cotlen.studies.conditions import Condition, ModelId
from cotlen.studies.profiles import PROFILES, Profile
from cotlen.studies.setups import Setup
from cotlen.studies.validity import check_ceiling, check_chance
from cotlen.training.keys import compute_run_key
from cotlen.training.settings import Lessons, Size

BEATS_MIXED = Claim(
    "best-length-data-helps",
    source="Figures 5a, 5b",
    statement="Training on best-length chains beats training on mixed lengths",
    paper="Higher accuracy at both 6 and 9 layers, when the models choose their own length.",
    chapter="08_best_length",
    short="Does training on best-length chains beat training on mixed lengths?",
    wording="Trained on the best length, the model scores {:points:above:below} its twin trained on mixed "
    "lengths.",
)
SMALL_BEATS_LARGE = Claim(
    "small-beats-large",
    source="Figures 5a, 5b",
    statement="A small model trained on best-length chains beats a large one trained on mixed lengths",
    paper="6 layers score above 9, by more on harder sums.",
    chapter="08_best_length",
    short="Can a small model trained on best-length chains beat a larger one?",
    wording="The small model scores {:points:above:below} the large one.",
)
LENGTH_EXPLAINS_GAIN = Claim(
    "best-length-explains-gain",
    source="Section 5.1",
    statement="That gain comes from the length being the best, and not from training on one length",
    paper="This is the paper's explanation. It has no control with another single length.",
    chapter="08_best_length",
    short="Does best-length training help mostly because the length is the best?",
    wording="The share of the gain that training on the longest chains alone does not give is {:percent}.",
)

# On pilot seeds 1 to 4 the share of `_estimate_best_length_share` was 0.23, with a standard deviation of 0.27.
# 13 seeds separate that from 0.5 with a power of 90%.
SETUPS: dict[Profile, Setup] = setups.SETUPS | {
    "laptop": replace(setups.SETUPS["laptop"], seeds=tuple(range(101, 114)))
}
MAJORITY = Criterion(0.5, null=0.5)  # the best length explains a gain if it accounts for over half of it
PLACEHOLDER_STEP_SIZE = 2
MAX_VALIDATION_QUESTIONS = 300  # per cell

Scale = Literal["small", "large"]
SCALES: tuple[Scale, ...] = ("small", "large")
# The scales that are retrained on their best lengths. No verdict needs the large one.
RETRAINED_SCALES: dict[Profile, tuple[Scale, ...]] = dict.fromkeys(PROFILES, SCALES) | {"laptop": ("small",)}


class Treatment(StrEnum):
    """How a model is trained and evaluated. Unless stated, it chooses its own step size on test questions."""

    MIXED = "mixed"  # trained on every step size
    VALIDATION = "validation"  # the mixed model, with each step size forced on validation questions
    FORCED_BEST_STEP = "mixed, told the best t"  # the mixed model, with its best step size forced
    FORCED_EVERY_STEP = "mixed, told each t"  # the mixed model, with each step size forced on test questions
    BEST_LENGTH = "best length"  # trained on the mixed model's best step sizes
    TOO_LONG = "longest only"  # trained on step size 1
    TOO_SHORT = "shortest only"  # trained on the largest step size


@dataclass(frozen=True)
class LengthCondition(Condition):
    scale: Scale
    treatment: Treatment

    @property
    def label(self) -> str:
        return f"{self.scale}, {self.treatment}"


CONTROL = LengthCondition("small", Treatment.TOO_LONG)
SHORT_CONTROL = LengthCondition("small", Treatment.TOO_SHORT)
TREATED = LengthCondition("small", Treatment.BEST_LENGTH)
RANDOM_STEP = LengthCondition("small", Treatment.FORCED_EVERY_STEP)


def _get_size(setup: Setup, scale: Scale) -> Size:
    return setup.base.size if scale == "small" else setup.large_size


def _build_fixed_step_jobs(setup: Setup, condition: LengthCondition, step_size: int) -> list[TrainJob]:
    """Return jobs that train on `step_size` at every difficulty."""
    lessons = Lessons(step_sizes=(step_size,) * len(setup.base.task.difficulties))
    size = _get_size(setup, condition.scale)
    return setup.build_jobs(condition, setup.build_grid(step_sizes=()), size=size, lessons=lessons)


def _build_validation_jobs(setup: Setup, scale: Scale) -> list[TrainJob]:
    grid = setup.build_grid(split="validation", questions=min(MAX_VALIDATION_QUESTIONS, setup.question_count))
    return setup.build_jobs(LengthCondition(scale, Treatment.VALIDATION), grid, size=_get_size(setup, scale))


def build_jobs(profile: Profile) -> list[TrainJob]:
    setup = SETUPS[profile]
    jobs = _build_fixed_step_jobs(setup, CONTROL, 1)
    jobs += _build_fixed_step_jobs(setup, SHORT_CONTROL, setup.base.task.max_step)
    jobs += setup.build_jobs(RANDOM_STEP)
    for scale in SCALES:
        mixed = LengthCondition(scale, Treatment.MIXED)
        jobs += setup.build_jobs(mixed, setup.build_grid(step_sizes=()), size=_get_size(setup, scale))
        jobs += _build_validation_jobs(setup, scale)
    return jobs


def build_dependent_jobs(profile: Profile, samples: pl.DataFrame) -> list[TrainJob]:
    """Select step sizes for each model size and seed, from the mixed model's validation `samples`."""
    setup = SETUPS[profile]
    jobs = []
    for scale in SCALES:
        trained = LengthCondition(scale, Treatment.BEST_LENGTH)
        forced = LengthCondition(scale, Treatment.FORCED_BEST_STEP)
        for validation_job in _build_validation_jobs(setup, scale):
            mixed_run = validation_job.run
            if mixed_run.seed not in samples["seed"]:
                continue
            best = find_best_step_sizes(samples.filter(model=validation_job.model, seed=mixed_run.seed))
            if scale in RETRAINED_SCALES[profile]:
                interpolated = np.interp(mixed_run.task.difficulties, list(best), list(best.values()))
                lessons = Lessons(step_sizes=tuple(interpolated.round().astype(int).tolist()))
                run = replace(mixed_run, lessons=lessons, parents=(compute_run_key(mixed_run),))
                jobs.append(TrainJob(trained.label, run, setup.build_grid(step_sizes=())))
            for difficulty, step_size in best.items():
                grid = setup.build_grid(difficulties=(difficulty,), step_sizes=(step_size,))
                jobs.append(TrainJob(forced.label, mixed_run, grid))
    return jobs


def build_placeholder_jobs(profile: Profile) -> list[TrainJob]:
    jobs = []
    for scale in RETRAINED_SCALES[profile]:
        condition = LengthCondition(scale, Treatment.BEST_LENGTH)
        jobs += _build_fixed_step_jobs(SETUPS[profile], condition, PLACEHOLDER_STEP_SIZE)
    return jobs


def find_best_step_sizes(rows: pl.DataFrame) -> dict[int, int]:
    """Map each difficulty in one model's `rows` to T / N*, rounded. N* is fitted, since an argmax is noisy."""
    outcomes = GridOutcomes.from_samples(rows)
    mean_step_sizes = outcomes.difficulties / peaks.fit_best_lengths(outcomes)
    step_sizes = mean_step_sizes.round().astype(int)
    return dict(zip(outcomes.difficulties.tolist(), step_sizes.tolist(), strict=True))


def _pool_step_sizes(result: StudyResult, model: ModelId, overall: bool) -> GridOutcomes:
    rows = result.select_samples(model, SETUPS[result.profile].hard_difficulties if overall else None)
    return GridOutcomes.from_samples(rows.with_columns(requested_length=pl.lit(None, pl.Int16)))


def _estimate_best_length_share(result: StudyResult) -> Estimate:
    """Estimate the fraction of the gain of `TREATED` over `RANDOM_STEP` that `CONTROL` does not give.

    The three models of a seed are paired, and so are their answers to a question.
    """
    grids = [_pool_step_sizes(result, model, overall=True) for model in (TREATED, CONTROL, RANDOM_STEP)]
    paired = replace(grids[0], values=np.concatenate([grid.values for grid in grids], axis=2))

    def compute_share(means: Floats) -> Floats:
        treated, controlled, baseline = np.moveaxis(means.mean(axis=-2), -1, 0)
        with np.errstate(divide="ignore", invalid="ignore"):  # without a gain, the share is undefined
            return np.nan_to_num((treated - controlled) / (treated - baseline), posinf=0, neginf=0)

    return paired.estimate_statistic(compute_share)


def estimate_accuracy(result: StudyResult, model: ModelId, overall: bool = False) -> Estimate:
    """Estimate accuracy at each difficulty, pooled over step sizes. `overall` averages the hard difficulties."""
    outcomes = _pool_step_sizes(result, model, overall)
    return outcomes.estimate_statistic(lambda means: means.mean(axis=(-2, -1) if overall else -1))


def _evaluate_gain(result: StudyResult, claim: str, baseline: LengthCondition) -> Finding:
    """Test the small best-length model against `baseline`. A gain that `CONTROL` also gives is inconclusive."""
    baseline_accuracy = estimate_accuracy(result, baseline, overall=True)
    gain = estimate_accuracy(result, TREATED, overall=True) - baseline_accuracy
    control_gain = estimate_accuracy(result, CONTROL, overall=True) - baseline_accuracy
    limitations = [
        check_chance(f"the {baseline} model", float(baseline_accuracy.value)),
        check_ceiling(f"the {baseline} model", float(baseline_accuracy.value)),
    ]
    measure = "gain in accuracy at a freely chosen length"
    control = ("the control trained on the longest chains alone", control_gain)
    return result.evaluate_claim(
        claim, measure, gain, ACCURACY_GAIN, [TREATED, baseline], limitations, control
    )


def _evaluate_share(result: StudyResult) -> Finding:
    gain = estimate_accuracy(result, TREATED, overall=True) - estimate_accuracy(
        result, RANDOM_STEP, overall=True
    )
    return result.evaluate_claim(
        LENGTH_EXPLAINS_GAIN.id,
        "share of the gain that training on the longest chains alone does not give",
        _estimate_best_length_share(result),
        MAJORITY,
        [TREATED, CONTROL],
        [None if gain.low > 0 else "best-length training shows no clear gain to explain"],
    )


def evaluate_claims(result: StudyResult) -> list[Finding]:
    return [
        _evaluate_gain(result, BEATS_MIXED.id, LengthCondition("small", Treatment.MIXED)),
        _evaluate_gain(result, SMALL_BEATS_LARGE.id, LengthCondition("large", Treatment.MIXED)),
        _evaluate_share(result),
    ]


def _format_accuracy(result: StudyResult, condition: LengthCondition) -> str:
    return f"{estimate_accuracy(result, condition, overall=True).value:.0%}"


def describe_single_lengths(result: StudyResult) -> str:
    """Give the accuracy of each model that is trained on one length, and of the baseline of their gain."""
    conditions = (TREATED, CONTROL, SHORT_CONTROL, RANDOM_STEP)
    if not result.has_models(*conditions):
        return ""
    best, longest, shortest, baseline = (_format_accuracy(result, condition) for condition in conditions)
    return (
        f"A mixed model scores {baseline} at a random length. Trained on one length, a model scores {best} for the "
        f"best, {longest} for the longest and {shortest} for the shortest "
        f"({result.describe_seeds(SHORT_CONTROL)})."
    )


def describe_large_model(result: StudyResult) -> str:
    """Give the small best-length model's accuracy, beside the large mixed model's at a free and a forced length."""
    treatments = (Treatment.MIXED, Treatment.FORCED_BEST_STEP)
    conditions = (TREATED, *(LengthCondition("large", item) for item in treatments))
    if not result.has_models(*conditions):
        return ""
    small, free, forced = (_format_accuracy(result, condition) for condition in conditions)
    return (
        f"The small model scores {small}. The large one scores {free} when it chooses its length, and {forced} "
        "when it is told its best one."
    )


STUDY = Study(
    build_jobs,
    evaluate_claims,
    build_dependent_jobs,
    build_placeholder_jobs,
    claims=(BEATS_MIXED, SMALL_BEATS_LARGE, LENGTH_EXPLAINS_GAIN),
    observers={SMALL_BEATS_LARGE: describe_large_model, LENGTH_EXPLAINS_GAIN: describe_single_lengths},
)
