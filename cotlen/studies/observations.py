"""What a study measured, in the units that the paper reports. The scorecard shows it beside the paper's value."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from cotlen import peaks
from cotlen.data.samples import get_question_indices
from cotlen.stats import paper
from cotlen.stats.wording import join_words
from cotlen.studies import correction, llms, rl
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
    """Give the geometric mean of N* over the hard difficulties, for each model size in `result`."""
    setup = SETUPS[result.profile]
    sizes = [size for size in setup.model_sizes if result.has_models(size)]
    if len(sizes) < 2:
        return ""
    lengths = (
        2 ** peaks.estimate_mean_log_length(result.cells(size, setup.hard_difficulties), fitted=True).value
        for size in sizes
    )
    layers = _format_numbers((size.layers for size in sizes), "d")
    return f"Best lengths of {_format_numbers(lengths)} steps on the harder sums, for {layers} layers."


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
    settled, settled_unaided = (rl.find_settled_seeds(result, arm) for arm in (rl.PPO, rl.PPO_UNIFORM_RATE))
    return (
        f"PPO favours {final} steps, and the most accurate length before it is {best}. "
        f"Of {len(settled)} seeds, {settled.sum()} settle on their best length, and {settled_unaided.sum()} do "
        "without the faster learning rate that we give to the choice of length."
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
