"""`cotlen.analyze`: from samples to a verdict on length and a recommended vote."""

import math
from functools import partial
from typing import Any

from cotlen.analysis.comparison import compare_models
from cotlen.analysis.field_mappings import summarize_mappings
from cotlen.analysis.frontier.summary import compute_frontier, validate_limits
from cotlen.analysis.grades import resolve_regrade
from cotlen.analysis.groups import resolve_group_column
from cotlen.analysis.models import ModelOptions, analyze_models, describe_model, split_graded_models
from cotlen.analysis.provenance import compute_provenance
from cotlen.analysis.result import Analysis
from cotlen.analysis.withholding import withhold_choice, withhold_conclusions
from cotlen.data.samples import read_samples
from cotlen.errors import require

MAX_MODELS = 200


def analyze(
    source: Any,
    *,
    tolerance: float = 1,
    max_cost: float | None = None,
    max_latency: float | None = None,
    by: str | None = None,
    baseline: str | None = None,
    bin_width: float | None = None,
    randomized: bool = False,
    seed: int = 0,
    **reader_options: Any,
) -> Analysis:
    """Grade sampled responses, and report the budget, the effect of length and the vote for each model.

    Args:
        source: Files, directories, a Polars or pandas DataFrame, or a list of records.
        tolerance: The accuracy that the recommended budget or vote may lose, in percentage points.
        max_cost: Choose the most accurate policy that generates at most this many tokens a question.
        max_latency: The same for the tokens that are generated in sequence. Both limits are on means.
        by: A field of ``source``. Each of its values gets its own accuracy, length, shape and budget.
        baseline: The model that the others are compared with. The default is the first in natural order.
        bin_width: The width of the length bins. By default the bins adapt to the data.
        randomized: Whether the budgets, efforts or requested lengths in ``source`` were assigned at random.
            It never makes an observed length causal.
        seed: The seed of the splits and draws.
        **reader_options: The options of ``cotlen.read_samples``, such as ``gold="label"`` or
            ``length="tokens"``.

    Returns:
        The ``Analysis``, which displays itself in a notebook.

    Raises:
        CotlenError: If ``source`` cannot be read, or an option is invalid.
    """
    require(0 <= tolerance < 100, f"the tolerance is in points, from 0 to below 100, not {tolerance}")
    require(bin_width is None or 0 < bin_width < math.inf, f"the bin width must be positive, not {bin_width}")
    require(isinstance(seed, int) and seed >= 0, f"the seed must be a whole number from 0, not {seed!r}")
    validate_limits(max_cost, max_latency)
    samples = read_samples(source, **reader_options)
    model_names = samples.table["model"].unique(maintain_order=True).to_list()
    require(
        len(model_names) <= MAX_MODELS,
        f"{len(model_names)} models are past the limit of {MAX_MODELS}; check --model, or give --model-name",
    )
    require(
        baseline is None or baseline in model_names,
        f"--baseline: there is no model {baseline!r}; the models are {', '.join(model_names)}",
    )
    group_column = None if by is None else resolve_group_column(samples.table, by, reader_options)
    options = ModelOptions(
        tolerance / 100, bin_width, randomized, seed, resolve_regrade(reader_options), by, group_column
    )
    results, overall_gains = analyze_models(samples.table, samples.failed_requests, options)
    for suspicion in samples.suspicions:
        other_results, _ = analyze_models(suspicion.table, suspicion.failed_requests, options)
        for name, other in other_results.items():
            withhold_conclusions(results[name], other, suspicion.message)
    models = list(results.values())
    graded_tables = split_graded_models(samples.table, results)
    for model in models:
        describe_model(model, graded_tables.get(model["model"]))
    has_failed_baseline = baseline is not None and baseline not in graded_tables
    comparison = None if has_failed_baseline else compare_models(graded_tables, baseline)
    find_frontier = partial(
        compute_frontier,
        models=models,
        unpaired=comparison["unpaired"] if comparison else [],
        max_cost=max_cost,
        max_latency=max_latency,
        seed=seed,
    )
    frontier = find_frontier(graded_tables)
    for suspicion in samples.suspicions:
        if frontier and frontier["choice"] and suspicion.changes_accuracy:
            other_tables = graded_tables | split_graded_models(suspicion.table, results)
            withhold_choice(frontier, find_frontier(other_tables), suspicion.message)
    provenance = compute_provenance(
        [
            *(mapping.file for mapping in samples.mappings),
            *map(reader_options.get, ("gold_file", "tokenizer")),
        ]
    )
    # The table of groups has no column for a reason.
    group_reasons = {group["reason"] for model in models if model["by"] for group in model["by"]["groups"]}
    messages = (
        f"{suspicion.message}." for suspicion in samples.suspicions if suspicion.message in group_reasons
    )
    notes = list(dict.fromkeys([*samples.notes, *messages]))
    if randomized and not all(model["causal"] for model in models):
        notes.append(
            "--randomized does not apply to observed lengths. If a field holds assigned values, "
            "name it requested_length, budget or reasoning_effort."
        )
    if has_failed_baseline:
        notes.append(f"No models are compared, because grading failed for the baseline, {baseline}.")
    mappings = summarize_mappings(samples.mappings)
    return Analysis(
        models, overall_gains, notes, seed, samples.table, provenance, comparison, frontier, mappings
    )
