"""What a study measured, in the units that the paper reports. The scorecard shows it beside the paper's value."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from cotlen import peaks
from cotlen.data.samples import get_question_indices
from cotlen.stats import paper
from cotlen.stats.wording import join_words
from cotlen.studies import best_length, budget, correction, llms, long_chains, rl, scaling
from cotlen.studies.base import StudyResult
from cotlen.studies.scaling import SETUPS


def _format_numbers(values: Iterable[float], spec: str = ".1f", conjunction: str = "and") -> str:
    return join_words([format(value, spec) for value in values], conjunction)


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
    lengths = _format_numbers(peaks.estimate_fitted_length(outcomes).value)
    return f"Best lengths of {lengths} steps, for {_format_numbers(outcomes.difficulties, 'd')} additions."


def describe_best_steps(result: StudyResult) -> str:
    """Give the base model's t* = T / N* at each difficulty."""
    outcomes = result.cells(SETUPS[result.profile].base.size)
    step_sizes = _format_numbers(outcomes.difficulties / peaks.estimate_fitted_length(outcomes).value)
    return f"Best step sizes of {step_sizes}, for {_format_numbers(outcomes.difficulties, 'd')} additions."


def describe_lengths_by_size(result: StudyResult) -> str:
    """Give the geometric mean of N* over the hard difficulties, and both error rates, for each model size."""
    setup = SETUPS[result.profile]
    sizes = [size for size in setup.model_sizes if result.has_models(size)]
    if len(sizes) < 2:
        return ""
    lengths = (
        2 ** peaks.estimate_mean_log_length(result.cells(size, setup.hard_difficulties), fitted=True).value
        for size in sizes
    )
    layers = _format_numbers((size.layers for size in sizes), "d")
    adding, copying = (
        _format_numbers((estimate(result, size).value for size in sizes), ".1%")
        for estimate in (scaling.estimate_adding_error, scaling.estimate_copying_error)
    )
    return (
        f"Best lengths of {_format_numbers(lengths)} steps on the harder sums, for {layers} layers. These models "
        f"get {adding} of their additions wrong, and miscopy {copying} of their tokens. All have one training "
        "recipe, and another could change their order."
    )


def describe_resource_law(result: StudyResult) -> str:
    """Give the mean and the largest error of the fitted law, on each model that the fit leaves out."""
    conditions = budget.list_conditions(result.profile)
    if not result.has_models(*conditions):
        return ""
    law = budget.fit_resource_law(result)
    errors = [budget.compute_prediction_errors(result, law, item) for item in conditions if item.is_held_out]
    means = _format_numbers(100 * cells.mean() for cells in errors)
    maxima = _format_numbers(100 * cells.max() for cells in errors)
    missed = _format_numbers(((cells > budget.MAX_ACCURACY_ERROR).mean() for cells in errors), ".0%")
    return (
        f"One law in difficulty, size and training misses the accuracy of a held-out budget and a held-out size by "
        f"{means} points on average, and by {maxima} at worst. It is off by over "
        f"{100 * budget.MAX_ACCURACY_ERROR:g} points in {missed} of their cells."
    )


def _format_accuracy(result: StudyResult, condition: best_length.LengthCondition) -> str:
    return f"{best_length.estimate_accuracy(result, condition, overall=True).value:.0%}"


def describe_single_lengths(result: StudyResult) -> str:
    """Give the accuracy of each model that is trained on one length, and of the baseline of their gain."""
    conditions = (
        best_length.TREATED,
        best_length.CONTROL,
        best_length.SHORT_CONTROL,
        best_length.RANDOM_STEP,
    )
    if not result.has_models(*conditions):
        return ""
    best, longest, shortest, baseline = (_format_accuracy(result, condition) for condition in conditions)
    return (
        f"A mixed model scores {baseline} at a random length. Trained on one length, a model scores {best} for the "
        f"best, {longest} for the longest and {shortest} for the shortest "
        f"({result.describe_seeds(best_length.SHORT_CONTROL)})."
    )


def describe_large_model(result: StudyResult) -> str:
    """Give the small best-length model's accuracy, beside the large mixed model's at a free and a forced length."""
    treatments = (best_length.Treatment.MIXED, best_length.Treatment.FORCED_BEST_STEP)
    conditions = (best_length.TREATED, *(best_length.LengthCondition("large", item) for item in treatments))
    if not result.has_models(*conditions):
        return ""
    small, free, forced = (_format_accuracy(result, condition) for condition in conditions)
    return (
        f"The small model scores {small}. The large one scores {free} when it chooses its length, and {forced} "
        "when it is told its best one."
    )


def describe_specialist(result: StudyResult) -> str:
    """Give the accuracy and the example count on the longest chains, for the shared model and the specialist."""
    arms = (long_chains.Arm.MIXED, long_chains.Arm.EQUAL_EXAMPLES)
    if not result.has_models(*arms):
        return ""
    shared, specialist = (result.cells(arm).values[:, 0, 0].mean() for arm in arms)
    shared_count, specialist_count = long_chains.count_longest_examples(result.profile)
    return (
        f"On chains of {result.cells(arms[0]).lengths[0, 0]} steps, a model trained on all step sizes scores "
        f"{shared:.0%}, and one trained on step size 1 alone {specialist:.0%}. "
        f"The first saw only {shared_count / specialist_count:.0%} as many chains of that step size, so either "
        "sharing or less practice could explain the gap."
    )


def describe_correction_lengths(result: StudyResult) -> str:
    """Give N* at each difficulty, without and with self-correction."""
    clean, corrected = map(result.cells, (correction.CLEAN, correction.CORRECTED))
    before, after = (
        _format_numbers(peaks.estimate_fitted_length(outcomes).value) for outcomes in (clean, corrected)
    )
    difficulties = _format_numbers(clean.difficulties, "d")
    return f"Best lengths go from {before} steps to {after}, for {difficulties} additions."


def describe_extended_correction(result: StudyResult) -> str:
    """Give the best accuracy without and with self-correction, for the models that were trained longer."""
    if not result.has_models(*correction.EXTENDED_CONDITIONS):
        return ""
    clean, corrected = (
        correction.estimate_best_accuracy(result.cells(condition)).value
        for condition in correction.EXTENDED_CONDITIONS
    )
    return (
        f"The result depends on the training: with far more of it and shorter sums, the best accuracy is {clean:.0%} "
        f"without self-correction and {corrected:.0%} with it."
    )


def describe_final_lengths(result: StudyResult) -> str:
    """Give the lengths that the seeds choose most often after PPO, and their best lengths before it."""
    final, best = (
        _format_numbers(np.unique(lengths), "d", "or")
        for lengths in (rl.find_modal_lengths(result, rl.PPO), rl.find_best_lengths(result))
    )
    run = rl.create_run(result.profile, seed=0)
    settled, settled_unaided = (rl.find_settled_seeds(result, arm) for arm in (rl.PPO, rl.PPO_UNIFORM_RATE))
    return (
        f"On sums of {run.difficulty} additions, reward leads to chains of {final} steps, where the most accurate "
        f"length was {best}. Of {len(settled)} models, {settled.sum()} settle on their best length when the choice "
        f"of length has {run.control_token_lr_multiplier:g} times the learning rate of the other weights. With one "
        f"rate for all, as in the paper, {settled_unaided.sum()} do in our {run.tuning.updates} updates."
    )


def describe_assigned_steps(result: StudyResult) -> str:
    """Give the largest SmolLM2's accuracy with the fewest lines requested, the most, and as many lines of filler."""
    sources = (llms.SUM_DATASET, llms.FILLER_SOURCE, llms.LONG_SUM_DATASET)
    if not set(sources) <= set(result.samples["source"]):
        return ""
    model = result.samples["model"][-1]

    def get_accuracies(source: str) -> pl.Series:
        rows = result.select_samples(model).filter(source=source)
        return rows.group_by("requested_length").agg(pl.mean("correct")).sort("requested_length")["correct"]

    divided, filled, long_sum = map(get_accuracies, sources)
    return (
        f"On sums of six digits, {model} scores {divided[0]:.0%} in one step and {divided[-1]:.0%} "
        f"with one addition a step, the smallest possible. With as many lines of filler it scores {filled[-1]:.0%}. "
        f"On twelve digits it goes from {long_sum[0]:.0%} to {long_sum[-1]:.0%}."
    )


def describe_difficulty_correlation(result: StudyResult) -> str:
    """Give the range over models of the paper's correlation between a question's error rate and best length."""
    correlations = []
    for table in result.samples.partition_by("source", "model"):
        columns = (get_question_indices(table), table["length"].to_numpy(), table["correct"].to_numpy())
        if regression := paper.regress_on_difficulty(*columns):
            correlations.append(regression["r"])
    if not correlations:
        return ""
    return (
        f"By the paper's method, correlations of {min(correlations):.2f} to {max(correlations):.2f}. "
        "That method also finds one where length has no effect, so our tests use another."
    )
