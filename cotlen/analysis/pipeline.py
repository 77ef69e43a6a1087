"""`cotlen.analyze`: from samples to a verdict on length and a recommended vote."""

import math
from functools import partial
from typing import Any

from cotlen.analysis import sentences
from cotlen.analysis.accuracy import compute_mean_tokens, estimate_accuracy_interval, estimate_pass_curve
from cotlen.analysis.advice import recommend_votes
from cotlen.analysis.comparison import compare_models
from cotlen.analysis.field_mappings import summarize_mappings
from cotlen.analysis.frontier.code import build_recommended_code
from cotlen.analysis.frontier.summary import compute_frontier, validate_limits
from cotlen.analysis.grades import resolve_regrade
from cotlen.analysis.groups import resolve_group_column, summarize_groups
from cotlen.analysis.provenance import compute_provenance
from cotlen.analysis.result import Analysis
from cotlen.analysis.schema import GroupedResults, ModelResult
from cotlen.analysis.verdict import decide_verdict
from cotlen.analysis.withholding import decide_unsuspected_budget, withhold_verdict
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
    model_count = samples.table["model"].n_unique()
    require(
        model_count <= MAX_MODELS,
        f"{model_count} models are past the limit of {MAX_MODELS}; check --model, or give --model-name",
    )
    tables = {name: table for (name,), table in samples.table.group_by("model", maintain_order=True)}
    require(
        baseline is None or baseline in tables,
        f"--baseline: there is no model {baseline!r}; the models are {', '.join(tables)}",
    )
    group_column = None if by is None else resolve_group_column(samples.table, by, reader_options)
    regrade = resolve_regrade(reader_options)
    decide = partial(decide_verdict, bin_width=bin_width, randomized=randomized, seed=seed, regrade=regrade)
    results = {name: decide(table) for name, table in tables.items()}
    for model in results.values():
        withhold_verdict(model, samples.suspicions, decide)
    graded_tables = {name: table for name, table in tables.items() if not results[name]["grading"]["failure"]}
    ungraded_models = [name for name in tables if name not in graded_tables]
    votes, overall_gains = recommend_votes(samples, ungraded_models, tolerance / 100, seed)
    models: list[ModelResult] = []
    for name, model in results.items():
        model["observed"]["verdict"] = sentences.describe_association(model)
        if model["requested"]:
            model["requested"]["verdict"] = sentences.describe_requested_verdict(model["requested"], model)
        table, is_graded = tables[name], name in graded_tables
        failed = samples.failed_requests.filter(model=name)
        budget, reason = None, None
        if is_graded:
            budget, reason = decide_unsuspected_budget(
                table, tolerance / 100, seed, failed, samples.suspicions
            )
        grouped: GroupedResults | None = None
        if by and group_column and is_graded:
            grouped = {
                "field": by,
                "groups": summarize_groups(table, failed, group_column, tolerance / 100, bin_width, seed),
            }
        models.append(
            {
                "model": name,
                "budget": budget,
                "budget_reason": reason,
                "verdict": sentences.describe_verdict(model),
                **model,
                "accuracy_interval": estimate_accuracy_interval(table) if is_graded else None,
                "pass_at_k": estimate_pass_curve(table) if is_graded else [],
                "mean_tokens": compute_mean_tokens(table),
                "by": grouped,
                "votes": votes[name],
                "vote_code": [],
            }
        )
        models[-1]["vote_code"] = build_recommended_code(models[-1], table)
    comparison = None if baseline in ungraded_models else compare_models(graded_tables, baseline)
    unpaired = comparison["unpaired"] if comparison else []
    frontier = compute_frontier(graded_tables, models, unpaired, max_cost, max_latency, seed)
    provenance = compute_provenance(
        [
            *(mapping.file for mapping in samples.mappings),
            *map(reader_options.get, ("gold_file", "tokenizer")),
        ]
    )
    notes = list(samples.notes)
    if randomized and not all(model["causal"] for model in models):
        notes.append(
            "--randomized does not apply to observed lengths. If a field holds assigned values, "
            "name it requested_length, budget or reasoning_effort."
        )
    if baseline in ungraded_models:
        notes.append(f"No models are compared, because grading failed for the baseline, {baseline}.")
    mappings = summarize_mappings(samples.mappings)
    return Analysis(
        models, overall_gains, notes, seed, samples.table, provenance, comparison, frontier, mappings
    )
