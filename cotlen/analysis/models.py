"""The results of each model in a sample table: its verdict, budget, groups and vote."""

from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from cotlen.analysis import sentences
from cotlen.analysis.accuracy import compute_mean_tokens, estimate_accuracy_interval, estimate_pass_curve
from cotlen.analysis.advice import recommend_votes
from cotlen.analysis.budget import decide_budget
from cotlen.analysis.frontier.code import build_recommended_code
from cotlen.analysis.groups import summarize_groups
from cotlen.analysis.schema import GroupedResults, ModelResult
from cotlen.analysis.verdict import decide_verdict
from cotlen.stats.schema import EstimateSummary


@dataclass(frozen=True)
class ModelOptions:
    """The arguments of `analyze` that apply to each model, with `tolerance` as a fraction."""

    tolerance: float
    bin_width: float | None
    randomized: bool
    seed: int
    regrade: bool | None
    by: str | None
    group_column: str | None  # the column of the field `by`


def _analyze_model(table: pl.DataFrame, failed: pl.DataFrame, options: ModelOptions) -> ModelResult:
    """Return the results of one model, without a comparison of votes and without the text of `describe_model`."""
    verdict = decide_verdict(table, options.bin_width, options.randomized, options.seed, options.regrade)
    is_graded = not verdict["grading"]["failure"]
    budget, reason = (
        decide_budget(table, options.tolerance, options.seed, failed) if is_graded else (None, None)
    )
    grouped: GroupedResults | None = None
    if options.by and options.group_column and is_graded:
        groups = summarize_groups(
            table, failed, options.group_column, options.tolerance, options.bin_width, options.seed
        )
        grouped = {"field": options.by, "groups": groups}
    return {
        "model": table["model"][0],
        "budget": budget,
        "budget_reason": reason,
        "verdict": "",
        **verdict,
        "accuracy_interval": estimate_accuracy_interval(table) if is_graded else None,
        "pass_at_k": estimate_pass_curve(table) if is_graded else [],
        "mean_tokens": compute_mean_tokens(table),
        "by": grouped,
        "votes": {"recommended": None, "reason": "grading failed", "curves": {}, "held_out": {}},
        "vote_code": [],
    }


def analyze_models(
    table: pl.DataFrame, failed: pl.DataFrame, options: ModelOptions
) -> tuple[dict[str, ModelResult], dict[str, EstimateSummary]]:
    """Return the results of each model in `table`, and each vote's held-out gain over all of them."""
    results = {
        name: _analyze_model(rows, failed.filter(model=name), options)
        for (name,), rows in table.group_by("model", maintain_order=True)
    }
    votes, overall_gains = recommend_votes(
        select_graded_rows(table, results), failed, options.tolerance, options.seed
    )
    for name, comparison in votes.items():
        results[name]["votes"] = comparison
    return results, overall_gains


def select_graded_rows(table: pl.DataFrame, results: Mapping[str, ModelResult]) -> pl.DataFrame:
    names = [name for name, model in results.items() if not model["grading"]["failure"]]
    return table.filter(pl.col("model").is_in(names))


def split_graded_models(table: pl.DataFrame, results: Mapping[str, ModelResult]) -> dict[str, pl.DataFrame]:
    return {
        name: rows
        for (name,), rows in select_graded_rows(table, results).group_by("model", maintain_order=True)
    }


def describe_model(model: ModelResult, graded_rows: pl.DataFrame | None) -> None:
    """Fill the sentences and the code of `model`, whose conclusions are final."""
    model["observed"]["verdict"] = sentences.describe_association(model)
    if model["requested"]:
        model["requested"]["verdict"] = sentences.describe_requested_verdict(model["requested"], model)
    model["verdict"] = sentences.describe_verdict(model)
    if graded_rows is not None:
        model["vote_code"] = build_recommended_code(model, graded_rows)
