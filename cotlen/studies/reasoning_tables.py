"""Aggregates of two public sources of reasoning models' answers. The column `kind` names each row's table."""

from pathlib import Path

import polars as pl

from cotlen.analysis.budget import estimate_budget
from cotlen.analysis.summary import summarize_model
from cotlen.data.samples import QUESTION, read_samples
from cotlen.stats.estimates import Estimate
from cotlen.stats.schema import EstimateSummary
from cotlen.studies.reasoning_policies import compare_with_baseline, score_votes
from cotlen.studies.reasoning_probes import estimate_abandoned_answers, score_early_exits
from cotlen.vote import compare_votes, evaluate_online_vote


def _flatten_estimate(summary: EstimateSummary | None) -> dict[str, float]:
    estimate = Estimate.from_dict(summary)
    return {"value": estimate.value, "low": estimate.low, "high": estimate.high} if estimate else {}


def _tabulate_budgets(samples: pl.DataFrame, kind: str) -> pl.DataFrame:
    """Return each model's budget curve, with the recommended budget on every row."""
    rows = []
    for (model,), table in samples.group_by("model", maintain_order=True):
        summary = estimate_budget(table)
        assert summary is not None
        decision = {"recommended": summary["recommended_label"], "tokens_saved": summary["tokens_saved"]}
        for point in summary["curve"]:
            low, high = point["interval"] or (None, None)
            measures = {"value": point["accuracy"], "low": low, "high": high, "tokens": point["mean_tokens"]}
            rows.append({"kind": kind, "model": model, "budget": point["budget"], **measures, **decision})
    return pl.DataFrame(rows, infer_schema_length=None)


def _tabulate_observed_lengths(samples: pl.DataFrame) -> pl.DataFrame:
    """Return each model's within-question accuracy by observed length."""
    return pl.DataFrame(
        {"kind": "observed", "model": model, "tokens": point["length"], **_flatten_estimate(point["within"])}
        for (model,), table in samples.group_by("model", maintain_order=True)
        for point in summarize_model(table, bin_width=None, randomized=False, seed=0)["curve"]
        if point["within"]
    )


def aggregate_forced_answers(path: Path) -> pl.DataFrame:
    """Aggregate the downloaded AutoTTS file at `path`."""
    samples = read_samples(path).table
    unlimited = samples.filter(pl.col("budget").is_infinite()).drop("budget", "forced")
    by_question = samples.group_by("model", *QUESTION, "budget", maintain_order=True).agg(
        accuracy=pl.mean("correct")
    )
    vote_gains = compare_votes(unlimited)[1]
    tables = [
        by_question.with_columns(kind=pl.lit("question")),
        _tabulate_budgets(samples, "forced"),
        _tabulate_observed_lengths(unlimited),
        evaluate_online_vote(unlimited).with_columns(kind=pl.lit("online")),
        pl.DataFrame(
            {"kind": "vote", "vote": name, **_flatten_estimate(gain)} for name, gain in vote_gains.items()
        ),
    ]
    return pl.concat(tables, how="diagonal_relaxed")


def aggregate_probes(path: Path) -> pl.DataFrame:
    """Aggregate the downloaded AutoTTS probes at `path`: every policy, and the abandoned answers."""
    traces = pl.read_parquet(path)
    vote_scores = score_votes(read_samples(traces.drop("probes")).table)
    traces = traces.with_columns(question=pl.col("question_id").cast(pl.String))
    scores = pl.concat([vote_scores, score_early_exits(traces)], how="diagonal_relaxed")
    tables = [
        compare_with_baseline(scores).with_columns(kind=pl.lit("design_policy")),
        estimate_abandoned_answers(traces).with_columns(kind=pl.lit("abandoned")),
    ]
    return pl.concat(tables, how="diagonal_relaxed")


def aggregate_final_answers(path: Path) -> pl.DataFrame:
    """Aggregate the downloaded BoInf file at `path`: hard caps and votes on AIME, and the online vote on MATH500."""
    samples = read_samples(path).table
    is_math500 = pl.col("dataset") == "math500"
    aime = samples.filter(~is_math500)
    tables = [
        _tabulate_budgets(aime, "hard_cap"),
        compare_with_baseline(score_votes(aime)).with_columns(kind=pl.lit("held_out_policy")),
        evaluate_online_vote(samples.filter(is_math500)).with_columns(kind=pl.lit("online")),
    ]
    return pl.concat(tables, how="diagonal_relaxed")
