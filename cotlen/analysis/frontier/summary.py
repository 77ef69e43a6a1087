"""Score every policy on the same questions, and choose one on half of them."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from cotlen.analysis.accuracy import get_token_counts
from cotlen.analysis.frontier import code, policies
from cotlen.analysis.frontier.conditions import align_conditions, count_conditions, split_conditions
from cotlen.analysis.schema import ModelResult
from cotlen.errors import require
from cotlen.stats.accuracy import estimate_proportion_interval
from cotlen.stats.bins import MIN_QUESTIONS, Array
from cotlen.vote.evaluator import TEST_FOLD, assign_fold
from cotlen.vote.frontier_schema import Frontier, FrontierPoint, Policy, PolicyScore
from cotlen.vote.learned import LengthWeights

MAX_CONDITIONS = 500
# Pairs of the most draws and the most rows times draws. A file gets the largest draw count that either allows.
_DRAW_LIMITS = ((100, 100_000), (10, 2_000_000))


@dataclass(frozen=True)
class _Candidate:
    policy: Policy
    rows: pl.DataFrame  # of its condition
    overall: PolicyScore
    selection: PolicyScore | None  # None if a half has too few questions
    test: PolicyScore | None


def validate_limits(max_cost: float | None, max_latency: float | None) -> None:
    for name, limit in {"max_cost": max_cost, "max_latency": max_latency}.items():
        require(limit is None or 0 < limit < math.inf, f"{name} must be a positive token count, not {limit}")


def _summarize_scores(scores: Array) -> PolicyScore:
    accuracy, tokens, latency = scores.mean(axis=1).round(9).tolist()
    interval = estimate_proportion_interval(scores[0], np.ones(scores.shape[1]))
    return {"accuracy": accuracy, "accuracy_interval": interval, "tokens": tokens, "latency": latency}


def _iterate_policies(
    model: ModelResult, label: str | None, rows: pl.DataFrame, draw_count: int, seed: int
) -> Iterator[tuple[Policy, Array]]:
    first_row = rows.row(0, named=True)
    budget = None if first_row.get("budget") == math.inf else first_row.get("budget")
    single: Policy = {
        "model": model["model"],
        "condition": label,
        "budget": budget,
        "reasoning_effort": first_row.get("reasoning_effort"),
        "cap": None,
        "vote": None,
        "samples": 1,
    }
    for cap, scores in policies.iterate_single_samples(rows, with_caps=budget is None):
        condition = ", ".join(filter(None, [label, f"cap {cap:,.0f}" if cap else None])) or None
        yield {**single, "condition": condition, "cap": cap}, scores
    if model["votes"]["curves"]:  # otherwise the answers are missing or unreliable
        # The weights were fitted in the model's unit, on the selection fold of the source questions.
        has_weights = model["unit"] == "tokens" and rows["question"].equals(rows["source_question"])
        weights = LengthWeights(**model["votes"]["weights"]) if has_weights else None
        for vote, size, scores in policies.iterate_votes(rows, draw_count, seed, weights):
            yield {**single, "vote": vote, "samples": size}, scores


def _list_points(candidates: Sequence[_Candidate], chosen: _Candidate | None) -> list[FrontierPoint]:
    points: list[FrontierPoint] = []
    best_accuracy = -1.0
    for candidate in sorted(
        candidates,
        key=lambda item: (item.overall["tokens"], -item.overall["accuracy"], item.overall["latency"]),
    ):
        accuracy = candidate.overall["accuracy"]
        points.append(
            {
                **candidate.policy,
                **candidate.overall,
                "efficient": accuracy > best_accuracy,
                "chosen": candidate is chosen,
            }
        )
        best_accuracy = max(best_accuracy, accuracy)
    return points


def _choose_candidate(
    candidates: Sequence[_Candidate], max_cost: float, max_latency: float
) -> _Candidate | None:
    """Return the candidate within the limits that is most accurate on the selection fold, or the cheapest of those.

    The limits apply to all questions, since a cost reveals no grade.
    """
    ranked = [
        ((-candidate.selection["accuracy"], cost["tokens"], cost["latency"], index), candidate)
        for index, candidate in enumerate(candidates)
        if candidate.selection
        and (cost := candidate.overall)["tokens"] <= max_cost
        and cost["latency"] <= max_latency
    ]
    return min(ranked)[1] if ranked else None


def compute_frontier(
    tables: Mapping[str, pl.DataFrame],
    models: Sequence[ModelResult],
    unpaired: Sequence[str],
    max_cost: float | None,
    max_latency: float | None,
    seed: int,
) -> Frontier | None:
    """Return the frontier, or None without token counts or with over `MAX_CONDITIONS` conditions.

    Args:
        tables: The rows of each model whose grading succeeded.
        models: The results of all models.
        unpaired: The models whose questions are not the baseline's, even if their ids are.
        max_cost: The most tokens that the chosen policy may generate for a question, on average.
        max_latency: The most sequential tokens that it may take, on average. Without limits, none is chosen.
        seed: The seed of the folds and of the draws of samples.

    Raises:
        CotlenError: If a limit is given and there is no frontier.
    """
    has_limit = max_cost is not None or max_latency is not None
    names = [name for name in tables if name not in unpaired and get_token_counts(tables[name]) is not None]
    if not 0 < sum(count_conditions(tables[name]) for name in names) <= MAX_CONDITIONS:
        require(names or not has_limit, "choosing a policy needs grades and token counts; try --tokenizer")
        require(
            not has_limit, f"choosing a policy needs at most {MAX_CONDITIONS} models, settings and budgets"
        )
        return None
    conditions = {
        (name, label): rows for name in names for label, rows in split_conditions(tables[name]).items()
    }
    keys, aligned = align_conditions(conditions)
    is_test = np.array([assign_fold(key, seed) == TEST_FOLD for key in keys])
    can_choose = min(is_test.sum(), (~is_test).sum()) >= MIN_QUESTIONS
    row_count = sum(rows.height for rows in aligned.values())
    draw_count = max(1, *(min(most, limit // row_count) for most, limit in _DRAW_LIMITS))
    model_by_name = {model["model"]: model for model in models}

    candidates = []
    for (name, label), rows in aligned.items():
        is_present = keys.is_in(rows["question"].implode()).to_numpy()
        for policy, present_scores in _iterate_policies(model_by_name[name], label, rows, draw_count, seed):
            # A question that the condition lacks counts as wrong, at the mean cost.
            scores = np.tile([[0], *present_scores[1:].mean(axis=1, keepdims=True)], len(keys))
            scores[:, is_present] = present_scores
            halves = (
                _summarize_scores(scores[:, mask]) if has_limit and can_choose else None
                for mask in (~is_test, is_test)
            )
            candidates.append(_Candidate(policy, rows, _summarize_scores(scores), *halves))

    chosen = _choose_candidate(candidates, max_cost or math.inf, max_latency or math.inf)
    frontier: Frontier = {
        "questions": len(keys),
        "excluded": [name for name in tables if name not in names]
        + [", ".join(filter(None, key)) for key in conditions if key not in aligned],
        "policies": _list_points(candidates, chosen),
        "max_cost": max_cost,
        "max_latency": max_latency,
        "choice": None,
        "reason": None,
    }
    if chosen and chosen.test:
        frontier["choice"] = {
            **chosen.policy,
            **chosen.overall,
            "accuracy": chosen.test["accuracy"],
            "accuracy_interval": chosen.test["accuracy_interval"],
            "selection_questions": int((~is_test).sum()),
            "test_questions": int(is_test.sum()),
            "code": code.build_policy_code(chosen.policy, model_by_name[chosen.policy["model"]], chosen.rows),
        }
    elif has_limit:
        too_few = f"a held-out score needs {MIN_QUESTIONS} questions in each half"
        frontier["reason"] = "every policy exceeds the limit" if can_choose else too_few
    return frontier
