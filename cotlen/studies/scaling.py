"""The inverted U and its scaling laws on arithmetic (Figures 1a, 3a and 3b)."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

import numpy as np
import polars as pl

from cotlen import peaks
from cotlen.jobs.training import TrainJob
from cotlen.stats.claims import Claim
from cotlen.stats.estimates import Estimate, GridOutcomes
from cotlen.stats.verdicts import Criterion, Finding, decide_verdict
from cotlen.stats.wording import format_sentence
from cotlen.studies import setups
from cotlen.studies.base import ACCURACY_GAIN, BEST_LENGTH_RATIO, Study, StudyResult, format_numbers
from cotlen.studies.conditions import ModelId
from cotlen.studies.peak_claims import (
    MEAN_PEAK_MARGIN_WORDING,
    estimate_length_ratio,
    evaluate_inverted_u,
    evaluate_shortening,
)
from cotlen.studies.profiles import Profile
from cotlen.studies.recipes import BasicRecipe, check_basic_recipe, check_same_sign, create_basic_setup
from cotlen.studies.setups import Setup
from cotlen.studies.validity import check_grid_chance, check_peak
from cotlen.theory.step_errors import estimate_answer_error, estimate_log_loss_ratio, estimate_sigma
from cotlen.training.settings import BASIC_RECIPE, Size

INVERTED_U = Claim(
    "u-arithmetic",
    source="Figure 1a",
    statement="On sums, accuracy rises and then falls as chains get longer",
    paper="Accuracy peaks at a middle length, for a GPT-2 of 6 layers on sums of 12 to 80 additions.",
    chapter="04_scaling",
    short="Does accuracy on sums rise and then fall as chains get longer?",
    wording=MEAN_PEAK_MARGIN_WORDING,
    is_headline=True,
)
LENGTH_GROWS = Claim(
    "length-grows-with-difficulty",
    source="Figures 1a, 3b",
    statement="The best length grows with difficulty",
    paper="Best lengths of 4, 5, 8 and 10 steps, for 16, 24, 32 and 40 additions (Table 1). Doubling the "
    "difficulty multiplies them by about 2.",
    chapter="04_scaling",
    short="Do harder sums need longer chains?",
    wording="Doubling the difficulty multiplies the best length by {:doubling}.",
    is_headline=True,
)
STEP_GROWS = Claim(
    "step-grows-with-difficulty",
    source="Figure 3a",
    statement="The best step size grows with difficulty",
    paper="It rises in Figure 3a. Table 1 has best step sizes of 4, 5, 4 and 4, for 16, 24, 32 and 40 "
    "additions.",
    chapter="04_scaling",
    short="Do harder sums need larger steps?",
    wording="Doubling the difficulty multiplies the best step size by {:doubling}.",
)
LENGTH_FALLS = Claim(
    "length-falls-with-size",
    source="Figure 3b",
    statement="The best length falls as models get larger",
    paper="At every difficulty, the best length falls as the model grows from 5 layers to 9.",
    chapter="04_scaling",
    short="Do larger models do best with shorter chains?",
    wording="The smallest model's best length is {:times} the largest's.",
    is_headline=True,
)
COPYING_FLAT_IN_STEP = Claim(
    "subquestion-loss-flat-in-step",
    source="Appendix H.2",
    statement="Copying out a sub-question is about as hard at any step size",
    paper="Its loss differs about 3 times between the smallest and the largest step.",
    chapter="30_theory_on_models",
    short="Is copying out a sub-question about as hard at any step size?",
    wording="Its loss differs {:times} between the smallest and the largest step.",
    listed_after="11_stronger_models",
)
ADDING_VARIES_MORE = Claim(
    "subanswer-loss-varies-more",
    source="Appendix H.2",
    statement="Step size affects adding far more than it affects copying",
    paper="The sub-answer's loss varies about 3,000 times as much as the sub-question's (10,000 against 3).",
    chapter="30_theory_on_models",
    short="Does step size affect adding far more than it affects copying?",
    wording="The sub-answer's loss varies {:times} as much as the sub-question's.",
    listed_after="11_stronger_models",
)
COPYING_FLAT_IN_SIZE = Claim(
    "subquestion-loss-flat-in-size",
    source="Appendix H.2",
    statement="Copying out a sub-question is about as hard for any model size",
    paper="The smallest model's loss is about equal to the largest's, from 5 layers to 9.",
    chapter="30_theory_on_models",
    short="Is copying about as hard for any model size?",
    wording="The smallest model's loss is {:times} the largest's.",
    listed_after="11_stronger_models",
)

EXPONENT = Criterion(0.1)  # of N* or t* in T
LOSS_CONTRAST = Criterion(10, null=1)  # the sub-answer loss ratio over the sub-question loss ratio
# The ratios at which two losses are equivalent. Over step sizes, the paper accepts its own ratio of 3.
SIMILAR_OVER_SIZES = Criterion(1 / 1.5, null=1 / 1.5, largest=1.5)
SIMILAR_OVER_STEPS = Criterion(0, largest=3, bounds=(1, np.inf))

CONVERGED_ACCURACY = 0.4  # mean accuracy over the grid; a model that learns t = 1 alone gets about 0.2

SETUPS: dict[Profile, Setup] = setups.SETUPS | {
    # Seeds 1 to 33 were the pilot. At these difficulties the shortest chain has 8 or more additions a step, which
    # puts the peak inside the grid. 26 seeds were sized for `EXPONENT`'s smallest effect from the variance over
    # seeds (pilot SD 0.15). The variance over questions is larger, so more power needs more questions.
    "laptop": replace(
        setups.SETUPS["laptop"],
        difficulties=(8, 10, 15, 16, 18),
        seeds=tuple(range(101, 107)),
        extra_seeds=tuple(range(107, 127)),
        basic_recipe=BASIC_RECIPE,
        paired_seeds=tuple(range(103, 109)),  # 101 and 102 were the pilot of the basic recipe
    )
}


def build_jobs(profile: Profile) -> list[TrainJob]:
    setup = SETUPS[profile]
    sizes = dict.fromkeys([*setup.model_sizes, *setup.depths])
    jobs = [job for size in sizes for job in setup.build_jobs(size, size=size)]
    jobs += replace(setup, seeds=setup.extra_seeds).build_jobs(setup.base.size)
    for size in (setup.depths[0], setup.depths[-1]):
        jobs += replace(setup, seeds=setup.paired_seeds).build_jobs(size, size=size)
        jobs += create_basic_setup(setup).build_jobs(BasicRecipe(size), size=size)
    return list(dict.fromkeys(jobs))


def estimate_peak_margin(result: StudyResult, model: ModelId) -> Estimate:
    """Estimate the accuracy of `model` at its peak, minus that at the closer end."""
    return peaks.estimate_smaller_margin(result.cells(model))


def estimate_length_exponent(result: StudyResult, model: ModelId) -> Estimate:
    """Estimate the slope of log N* on log T for `model`."""
    return peaks.estimate_length_exponent(result.cells(model), fitted=True)


def _evaluate_exponents(result: StudyResult, model: Size) -> list[Finding]:
    estimate_length_slope = cache(partial(estimate_length_exponent, result))  # one bootstrap for each recipe

    def estimate_step_slope(variant: ModelId) -> Estimate:
        return estimate_length_slope(variant).transform(lambda exponent: 1 - exponent)

    peak_limitations = check_peak("the model", result.cells(model))
    findings = []
    for claim, measure, estimate in (
        (LENGTH_GROWS, "slope of log N* on log T", estimate_length_slope),
        (STEP_GROWS, "slope of log t* on log T", estimate_step_slope),
    ):
        limitations = [*peak_limitations, check_basic_recipe(result, model, estimate, EXPONENT)]
        findings.append(
            result.evaluate_claim(claim.id, measure, estimate(model), EXPONENT, [model], limitations)
        )
    return findings


def _evaluate_losses(result: StudyResult) -> list[Finding]:
    """Appendix H.2: sub-question loss varies little with t and model size, and sub-answer loss far more with t."""
    setup = SETUPS[result.profile]
    difficulties = setup.hard_difficulties

    def evaluate_ratio(
        claim: str, measure: str, log_ratio: Estimate, criterion: Criterion, *models: Size
    ) -> Finding:
        ratio = log_ratio.transform(lambda exponent: float(np.power(10, exponent)))
        limitations = [
            check_grid_chance(f"the {model} model", result.cells(model, difficulties)) for model in models
        ]
        return result.evaluate_claim(claim, measure, ratio, criterion, models, limitations)

    def estimate_log_loss(model: Size) -> Estimate:
        losses = result.cells(model, difficulties, "subquestion_loss")
        return losses.estimate_statistic(lambda means: np.log10(means.mean(axis=(-2, -1))))

    rows = result.select_samples(setup.base.size, difficulties)
    subquestion_log_ratio = estimate_log_loss_ratio(rows, "subquestion")
    findings = [
        evaluate_ratio(
            COPYING_FLAT_IN_STEP.id,
            "ratio of the sub-question losses at the two extreme step sizes",
            subquestion_log_ratio,
            SIMILAR_OVER_STEPS,
            setup.base.size,
        ),
        evaluate_ratio(
            ADDING_VARIES_MORE.id,
            "the sub-answers' loss ratio between the extreme step sizes, over the sub-questions'",
            estimate_log_loss_ratio(rows, "subanswer") - subquestion_log_ratio,
            LOSS_CONTRAST,
            setup.base.size,
        ),
    ]
    smallest = setup.model_sizes[0]
    largest = setup.model_sizes[-1]
    if result.has_models(smallest, largest):
        findings.append(
            evaluate_ratio(
                COPYING_FLAT_IN_SIZE.id,
                "sub-question loss of the smallest model over that of the largest",
                estimate_log_loss(smallest) - estimate_log_loss(largest),
                SIMILAR_OVER_SIZES,
                smallest,
                largest,
            )
        )
    return findings


def _estimate_mean_error(
    result: StudyResult, model: ModelId, measure_errors: Callable[[pl.DataFrame], GridOutcomes]
) -> Estimate:
    rows = result.select_samples(model, SETUPS[result.profile].hard_difficulties)
    return measure_errors(rows).estimate_statistic(lambda rates: rates.mean(axis=(-2, -1)))


def estimate_adding_error(result: StudyResult, model: ModelId) -> Estimate:
    """Estimate the fraction of wrong sub-answers of `model`, over all step sizes of the hard difficulties."""
    return _estimate_mean_error(result, model, estimate_answer_error)


def estimate_copying_error(result: StudyResult, model: ModelId) -> Estimate:
    """Estimate the fraction of miscopied tokens of `model`, on the same cells as `estimate_adding_error`."""
    return _estimate_mean_error(result, model, estimate_sigma)


def _check_size_premise(result: StudyResult, smaller: ModelId, larger: ModelId) -> str | None:
    """Check that `larger` adds better than `smaller`, which is the paper's reason for its shorter best length."""
    gain = estimate_adding_error(result, smaller) - estimate_adding_error(result, larger)
    if decide_verdict(*gain.interval, ACCURACY_GAIN) == "reproduced":
        return None
    evidence = format_sentence("its sums gain {:points} in accuracy", gain.value, gain.interval)
    return f"the claim assumes that the larger model adds better, which is not shown here ({evidence})"


def _evaluate_size_law(result: StudyResult) -> list[Finding]:
    """Return a row for each pair of models in `result`. Depth alone is tested under both recipes."""
    setup = SETUPS[result.profile]
    depths = (setup.depths[0], setup.depths[-1])
    basic_depths = (BasicRecipe(depths[0]), BasicRecipe(depths[1]))
    recipe_limitation = None
    if result.has_models(*depths, *basic_depths):
        default_ratio, basic_ratio = (
            estimate_length_ratio(result, models, setup.hard_difficulties)
            for models in (depths, basic_depths)
        )
        recipe_limitation = check_same_sign(default_ratio, basic_ratio, BEST_LENGTH_RATIO)
    comparisons: list[tuple[str, tuple[ModelId, ModelId], str | None]] = [
        ("depth and width", (setup.model_sizes[0], setup.model_sizes[-1]), None),
        ("depth alone", depths, recipe_limitation),
        ("depth alone, with the basic recipe", basic_depths, recipe_limitation),
    ]
    return [
        evaluate_shortening(
            result,
            LENGTH_FALLS.id,
            f"N* of the smallest model over that of the largest, {variable}",
            models,
            setup.hard_difficulties,
            limitations=[_check_size_premise(result, *models), limitation],
        )
        for variable, models, limitation in comparisons
        if result.has_models(*models)
    ]


def evaluate_claims(result: StudyResult) -> list[Finding]:
    """`result` needs the base model. A row on model size is omitted unless it has both models compared."""
    model = SETUPS[result.profile].base.size
    limitation = check_basic_recipe(result, model, partial(estimate_peak_margin, result), ACCURACY_GAIN)
    return [
        evaluate_inverted_u(result, INVERTED_U.id, model, limitation=limitation),
        *_evaluate_exponents(result, model),
        *_evaluate_size_law(result),
        *_evaluate_losses(result),
    ]


def describe_peak(result: StudyResult) -> str:
    """Give the base model's accuracy at the shortest, best interior and longest length of the hardest sums."""
    outcomes = result.cells(SETUPS[result.profile].base.size)
    shortest, peak, longest = peaks.estimate_held_out_peak(outcomes).value[-1]
    lengths = outcomes.lengths[-1]
    return (
        f"On sums of {outcomes.difficulties[-1]} additions, accuracy is {shortest:.0%} with {lengths.min()} steps, "
        f"{peak:.0%} at the best length in between, and {longest:.0%} with {lengths.max()} steps."
    )


def describe_best_lengths(result: StudyResult) -> str:
    """Give the base model's N* at each difficulty, averaged over seeds."""
    outcomes = result.cells(SETUPS[result.profile].base.size)
    lengths = format_numbers(peaks.estimate_fitted_length(outcomes).value)
    return f"Best lengths of {lengths} steps, for {format_numbers(outcomes.difficulties, 'd')} additions."


def describe_best_steps(result: StudyResult) -> str:
    """Give the base model's t* = T / N* at each difficulty."""
    outcomes = result.cells(SETUPS[result.profile].base.size)
    step_sizes = format_numbers(outcomes.difficulties / peaks.estimate_fitted_length(outcomes).value)
    return f"Best step sizes of {step_sizes}, for {format_numbers(outcomes.difficulties, 'd')} additions."


def _describe_models(result: StudyResult, models: dict[int, ModelId]) -> str:
    """Give the geometric mean of N* over the hard difficulties, and both error rates, of `models` by layer count."""
    outcomes = (result.cells(model, SETUPS[result.profile].hard_difficulties) for model in models.values())
    lengths = format_numbers(
        2 ** peaks.estimate_mean_log_length(cells, fitted=True).value for cells in outcomes
    )
    adding, copying = (
        format_numbers((estimate(result, model).value for model in models.values()), ".1%")
        for estimate in (estimate_adding_error, estimate_copying_error)
    )
    return (
        f"{format_numbers(models, 'd')} layers have best lengths of {lengths} steps, get {adding} of their additions "
        f"wrong, and miscopy {copying} of their tokens."
    )


def describe_lengths_by_size(result: StudyResult) -> str:
    """Describe the models of each size, and those of each depth under the basic recipe."""
    setup = SETUPS[result.profile]
    series: dict[str, dict[int, ModelId]] = {
        "On the harder sums": {size.layers: size for size in setup.model_sizes},
        "With the basic recipe": {size.layers: BasicRecipe(size) for size in setup.depths},
    }
    sentences = []
    for introduction, models in series.items():
        trained_models = {layers: model for layers, model in models.items() if result.has_models(model)}
        if len(trained_models) > 1:
            sentences.append(f"{introduction}, {_describe_models(result, trained_models)}")
    return " ".join(sentences)


STUDY = Study(
    build_jobs,
    evaluate_claims,
    claims=(
        INVERTED_U,
        LENGTH_GROWS,
        STEP_GROWS,
        LENGTH_FALLS,
        COPYING_FLAT_IN_STEP,
        ADDING_VARIES_MORE,
        COPYING_FLAT_IN_SIZE,
    ),
    observers={
        INVERTED_U: describe_peak,
        LENGTH_GROWS: describe_best_lengths,
        STEP_GROWS: describe_best_steps,
        LENGTH_FALLS: describe_lengths_by_size,
    },
)
