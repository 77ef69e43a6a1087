"""Every vote on a whole sample table: accuracy against samples and length spent, and a recommendation."""

import math
from collections import defaultdict
from dataclasses import asdict, dataclass, replace
from statistics import fmean

import numpy as np
import polars as pl
from scipy.linalg import norm

from cotlen.data.samples import QUESTION, get_question_indices
from cotlen.stats.bins import MIN_QUESTIONS, Array, summarize_estimate
from cotlen.stats.schema import EstimateSummary
from cotlen.vote import learned, rules
from cotlen.vote.confirmation import bound_votes
from cotlen.vote.evaluator import ANSWER_ID, SELECTION_FOLD, TEST_FOLD, VoteEvaluator, VoteScores
from cotlen.vote.learned import LengthWeights
from cotlen.vote.registry import VOTES
from cotlen.vote.schema import CheaperVote, MajoritySummary, VoteComparison, VotePoint

_MIN_SAVED_FRACTION = 0.1


def compare_votes(
    table: pl.DataFrame, seed: int = 0, tolerance: float = 0.01, failed: pl.DataFrame | None = None
) -> tuple[dict[str, VoteComparison], dict[str, EstimateSummary]]:
    """Return each model's comparison of the votes, and each vote's held-out gain over all models.

    `table` and `failed` are the `table` and `failed_requests` of `read_samples`. `seed` sets the folds and the
    draws of samples. A vote is recommended only if it is confirmed to lose at most `tolerance`, a fraction.
    """
    comparisons: dict[str, VoteComparison] = {}
    evaluators = {}
    for (model,), samples in table.group_by("model", maintain_order=True):
        reason = _explain_unvotable_table(samples)
        comparisons[model] = {"recommended": "majority", "reason": reason, "curves": {}, "held_out": {}}
        if reason is None:
            comparisons[model]["majority"] = _summarize_majority(samples)
            evaluators[model] = VoteEvaluator(samples, table.height, seed)

    test_gains = defaultdict(list)  # by vote: each model's (gains, source ids)
    for model, fold_weights in _fit_fold_weights(evaluators).items():
        evaluator, comparison = evaluators[model], comparisons[model]
        scores = evaluator.score_votes(fold_weights)
        comparison["questions"] = int(evaluator.is_included.sum())
        comparison["questions_with_fewer_samples"] = int((~evaluator.is_included).sum())
        comparison["draws"] = evaluator.draw_count
        comparison["random_trials"] = evaluator.draw_count * evaluator.trials_per_draw
        comparison["group_width"] = evaluator.group_width
        comparison["curves"] = {
            name: _build_curve(evaluator, scores[name], scores["majority"]) for name in scores
        }
        if not _can_hold_out(evaluator):
            comparison["reason"] = f"a held-out comparison needs {MIN_QUESTIONS} questions in each half"
        else:
            requests = None if failed is None else failed.filter(model=model)
            comparison["tolerance"] = tolerance
            comparison["bounds"] = bound_votes(
                table.filter(model=model), requests, evaluator, fold_weights, tolerance
            )
            _add_recommendation(comparison, evaluator, scores)
        comparison["weights"] = asdict(fold_weights[SELECTION_FOLD])
        for name in comparison["held_out"]:
            test_gains[name].append(_select_test_gains(evaluator, scores, name))
    return comparisons, {name: _pool_gains(by_model) for name, by_model in test_gains.items()}


@dataclass(frozen=True)
class VoteGain:
    """One vote against majority, over the models of a table that can be voted on."""

    held_out_gain: EstimateSummary | None  # as in `compare_votes`; None if no model has enough questions
    majority_accuracy: float  # the mean over models and sample counts above 1
    group_widths: dict[str, float]  # by model


def measure_vote_gain(table: pl.DataFrame, name: str, seed: int = 0) -> VoteGain | None:
    """Score only majority and the vote `name`, which must be neither fitted nor randomized, on `table`.

    The ballots are those of `compare_votes`. Returns None if no model's samples can be voted on.
    """
    test_gains, majority_accuracies, group_widths = [], [], {}
    for (model,), samples in table.group_by("model", maintain_order=True):
        if _explain_unvotable_table(samples):
            continue
        evaluator = VoteEvaluator(samples, table.height, seed)
        scores = evaluator.score_votes(fold_weights=(), names=("majority", name))
        majority_accuracies += scores["majority"].accuracy[1:].mean(axis=1).tolist()
        group_widths[model] = evaluator.group_width
        if _can_hold_out(evaluator):
            test_gains.append(_select_test_gains(evaluator, scores, name))
    if not group_widths:
        return None
    return VoteGain(_pool_gains(test_gains) if test_gains else None, fmean(majority_accuracies), group_widths)


def _can_hold_out(evaluator: VoteEvaluator) -> bool:
    return all(len(set(evaluator.source_ids[evaluator.fold == fold])) >= MIN_QUESTIONS for fold in (0, 1))


def _select_test_gains(
    evaluator: VoteEvaluator, scores: dict[str, VoteScores], name: str
) -> tuple[Array, Array]:
    """Return the gains of the vote `name` on the test fold's questions, and their source ids."""
    is_test = evaluator.fold == TEST_FOLD
    return _compute_gains(scores[name].accuracy, scores["majority"])[is_test], evaluator.source_ids[is_test]


def _pool_gains(test_gains: list[tuple[Array, Array]]) -> EstimateSummary:
    return _estimate_mean(*map(np.concatenate, zip(*test_gains, strict=True)))


def _explain_unvotable_table(table: pl.DataFrame) -> str | None:
    if not table["answer"].count():
        return "the samples have no answers to vote on"
    if table.filter("correct")["answer"].null_count() > 0.2 * int(table["correct"].sum()):
        return "no answer was found in over a fifth of the correct responses; name its field with --answer"
    if table.select(QUESTION).is_unique().all():
        return "each question has one sample"
    return None


def _summarize_majority(table: pl.DataFrame) -> MajoritySummary:
    """Apply majority vote to all samples of each question, in the order of `table`."""
    question = get_question_indices(table)
    sample_counts = np.bincount(question)
    order = np.argsort(question, kind="stable")
    starts = sample_counts.cumsum() - sample_counts
    answer_ids = table.select(ANSWER_ID).to_series().to_numpy()
    correct = table["correct"].to_numpy()
    correct_count = tie_count = 0
    for size in np.unique(sample_counts):
        row_indices = order[starts[sample_counts == size, None] + np.arange(size)]  # (questions, size)
        answers = rules.rank_densely(answer_ids[row_indices])
        winners = rules.vote_majority(answers)
        correct_count += int((correct[row_indices[np.arange(len(winners)), winners]] & (winners >= 0)).sum())
        vote_counts = rules.sum_by_label(answers, answers >= 0)
        max_count = vote_counts.max(1, keepdims=True)
        # A sole winner has exactly `max_count` samples with that vote count.
        is_tie = (max_count > 0) & ((vote_counts == max_count).sum(1, keepdims=True) > max_count)
        tie_count += int(is_tie.sum())
    return {"correct": correct_count, "accuracy": correct_count / len(sample_counts), "ties": tie_count}


def _fit_fold_weights(evaluators: dict[str, VoteEvaluator]) -> dict[str, list[LengthWeights]]:
    """Fit the learned vote on each fold: first over all models, then per model with that fit as the prior."""
    examples = {model: evaluator.build_training_examples() for model, evaluator in evaluators.items()}
    fold_weights = defaultdict(list)
    for fold in (SELECTION_FOLD, TEST_FOLD):
        pooled_examples = [batch for folds in examples.values() for batch in folds[fold]]
        pooled = learned.fit_weights(pooled_examples, LengthWeights(), learned.POOLED_L2_PENALTY)
        for model, evaluator in evaluators.items():
            prior = replace(pooled, centre=evaluator.median_length)
            weights = learned.fit_weights(examples[model][fold], prior, learned.MODEL_L2_PENALTY)
            if evaluator.characters is None:
                weights = replace(weights, characters=0.0)
            fold_weights[model].append(weights)
    return fold_weights


def _estimate_mean(values: Array, source_ids: Array) -> EstimateSummary:
    """Return the mean of `values`, with its error clustered by `source_ids`."""
    residual_sums = np.bincount(np.unique(source_ids, return_inverse=True)[1], values - values.mean())
    cluster_count = len(residual_sums)
    standard_error = norm(residual_sums) * np.sqrt(cluster_count / max(cluster_count - 1, 1)) / len(values)
    return summarize_estimate(values.mean(), standard_error, cluster_count)


def _compute_gains(accuracy: Array, majority: VoteScores) -> Array:
    """Return each question's gain over majority, averaged over the ballot sizes above 1."""
    return (accuracy - majority.accuracy)[1:].mean(0)


def _build_curve(evaluator: VoteEvaluator, scores: VoteScores, majority: VoteScores) -> list[VotePoint]:
    source_ids = evaluator.source_ids
    return [
        {
            "samples": size,
            "length_spent": float(scores.length_spent[index].mean()),
            "accuracy": _estimate_mean(scores.accuracy[index], source_ids),
            "gain": _estimate_mean(scores.accuracy[index] - majority.accuracy[index], source_ids),
            "length_saved": _estimate_mean(
                majority.length_spent[index] - scores.length_spent[index], source_ids
            ),
        }
        for index, size in enumerate(evaluator.ballot_sizes)
    ]


def _list_cheaper_votes(comparison: VoteComparison) -> list[CheaperVote]:
    """Return the votes that save `_MIN_SAVED_FRACTION` of majority's length at the largest sample count."""
    points = {name: curve[-1] for name, curve in comparison["curves"].items()}
    majority_length = points["majority"]["length_spent"]
    return [
        {"name": name, "samples": point["samples"], "gain": point["gain"], "length_saved": saved}
        for name, point in points.items()
        if majority_length and (saved := 1 - point["length_spent"] / majority_length) >= _MIN_SAVED_FRACTION
    ]


def _add_recommendation(
    comparison: VoteComparison, evaluator: VoteEvaluator, scores: dict[str, VoteScores]
) -> None:
    """Choose a challenger on the selection fold, and recommend it if it beats majority on the test fold.

    Otherwise recommend the cheapest vote, or else majority. Only a vote that its bound confirms is recommended.
    """
    is_selection, is_test = evaluator.fold == SELECTION_FOLD, evaluator.fold == TEST_FOLD
    majority = scores["majority"]
    held_out = {
        name: _estimate_mean(*_select_test_gains(evaluator, scores, name))
        for name in scores
        if name != "majority"
    }
    challenger = max(
        (name for name in held_out if not VOTES[name].is_control),
        key=lambda name: _compute_gains(scores[name].selection_accuracy, majority)[is_selection].mean(),
    )
    bounds = comparison["bounds"]
    candidates = [vote for vote in _list_cheaper_votes(comparison) if vote["name"] in bounds]
    confirmed = [vote for vote in candidates if bounds[vote["name"]]["confirmed"]]
    cheaper = comparison["cheaper"] = max(confirmed, key=lambda vote: vote["length_saved"], default=None)
    comparison["cheaper_estimate"] = min(
        (vote for vote in candidates if not cheaper and vote["gain"]["estimate"] >= -comparison["tolerance"]),
        key=lambda vote: bounds[vote["name"]]["questions_needed"] or math.inf,
        default=None,
    )
    if held_out[challenger]["interval"][0] > 0 and bounds[challenger]["confirmed"]:
        comparison["recommended"] = challenger
    elif cheaper:
        comparison["recommended"] = cheaper["name"]
    comparison["challenger"] = challenger
    comparison["held_out"] = held_out
    comparison["held_out_questions"] = int(is_test.sum())
