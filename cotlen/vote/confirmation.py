"""Bound each vote's loss against majority, with truncated, failed and missing samples counted against it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from cotlen.data.samples import QUESTION
from cotlen.stats.bins import Array
from cotlen.stats.selection import (
    bound_loss,
    confirm_in_sequence,
    estimate_required_questions,
    infer_planned_counts,
)
from cotlen.vote import rules
from cotlen.vote.evaluator import TEST_FOLD, VoteEvaluator
from cotlen.vote.learned import LengthWeights
from cotlen.vote.registry import VOTES
from cotlen.vote.schema import VoteBound

_SAFEST_VOTE = "adaptive_consistency"  # it does not read lengths, and departs from majority least


def bound_votes(
    table: pl.DataFrame,
    failed: pl.DataFrame | None,
    evaluator: VoteEvaluator,
    fold_weights: Sequence[LengthWeights],
    tolerance: float,
) -> dict[str, VoteBound]:
    """Return the bound of each vote that is not a control, at the largest ballot size of `evaluator`.

    `table` and `failed` are one model's samples and failed requests. A question that cannot fill a ballot
    has the largest possible loss. A fitted vote is bounded on the test fold alone.
    """
    size = evaluator.ballot_sizes[-1]
    table, questions = _add_missing_samples(table, failed)
    evaluator = VoteEvaluator(table, evaluator.total_row_count, evaluator.seed, size)
    ballots = evaluator.build_ballots(size, fold_weights)
    is_right = ballots.correct | evaluator.truncated
    best_case = replace(ballots, answers=np.where(is_right, size, ballots.answers), correct=is_right)
    # Without unknown outcomes, the reference is majority itself, whose ties and grades can differ by spelling.
    reference = np.where(
        evaluator.truncated.any(axis=1),
        best_case.grade_winners(rules.vote_majority(best_case.answers)),
        ballots.grade_winners(ballots.majority_winners),
    )
    questions = questions.with_columns(index=pl.struct("dataset", "source").rank("dense"))
    source_index = questions["index"].to_numpy()
    first_sources = questions.group_by("dataset").agg(pl.min("index"))["index"].sort().to_numpy()
    loss_arrays: dict[str, list[Array]] = {}
    for name in sorted(VOTES, key=lambda name: name != _SAFEST_VOTE):
        if VOTES[name].is_control or not (outcome := VOTES[name].apply(ballots)):
            continue
        losses, is_scored = np.ones(questions.height), np.ones(questions.height, bool)
        differences = reference.astype(float) - outcome.correct
        losses[evaluator.is_included] = differences.reshape(evaluator.draw_count, -1).mean(axis=0)
        if outcome.selection_correct is not None:
            is_scored[evaluator.is_included] = evaluator.fold == TEST_FOLD
        # The settings of one source question are one observation. A dataset with none has the largest loss.
        sources, index = np.unique(source_index[is_scored], return_inverse=True)
        source_losses = np.bincount(index, losses[is_scored]) / np.bincount(index)
        parts = np.split(source_losses, np.searchsorted(sources, first_sources[1:]))
        loss_arrays[name] = [part if len(part) else np.ones(1) for part in parts]
    tests = confirm_in_sequence(list(loss_arrays.values()), tolerance)
    return {
        name: {
            "confirmed": is_confirmed,
            "loss_bound": bound_loss(arrays, alpha),
            "worst_case_loss": max(float(losses.mean()) for losses in arrays),
            "questions_needed": estimate_required_questions(arrays, tolerance, alpha),
        }
        for (name, arrays), (is_confirmed, alpha) in zip(loss_arrays.items(), tests, strict=True)
    }


def _add_missing_samples(
    table: pl.DataFrame, failed: pl.DataFrame | None
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return `table` with a truncated sample for each failed or missing row, and one row for each question."""
    names = (
        *QUESTION,
        "source_question",
        "answer",
        "length",
        "correct",
        "truncated",
        "characters",
        "logprob",
    )
    table = table.select(pl.selectors.by_name(names, require_all=False))
    unknown = {"correct": pl.lit(False), "truncated": pl.lit(True), "length": pl.lit(table["length"].max())}
    if failed is not None:
        table = pl.concat([table, failed.select(*QUESTION, **unknown)], how="diagonal_relaxed")
    source = pl.col("source_question")
    table = table.with_columns(pl.coalesce(source, source.min().over(QUESTION), pl.col("question")))
    questions = table.group_by(QUESTION).agg(pl.len(), source=source.first()).sort(QUESTION)
    counts = questions["len"].to_numpy().astype(int)
    planned_counts = infer_planned_counts(counts, np.flatnonzero(questions["dataset"].is_first_distinct()))
    # With half of its samples unknown, the reference already wins a question, so more would only cost memory.
    indices = np.repeat(np.arange(len(counts)), np.minimum(planned_counts - counts, counts))
    missing = questions[indices].select(*QUESTION, source_question="source", **unknown)
    return pl.concat([table, missing], how="diagonal_relaxed"), questions
