"""The budget curve of one model, and the recommended budget overall and by difficulty."""

import math
from collections.abc import Iterator

import numpy as np
import polars as pl

from cotlen.analysis.accuracy import get_token_counts
from cotlen.analysis.budget.levels import find_basis, get_level_column, measure_levels
from cotlen.data.samples import QUESTION
from cotlen.errors import require
from cotlen.stats.bins import MIN_QUESTIONS
from cotlen.stats.budget_schema import BudgetDecision, BudgetPoint, BudgetSummary
from cotlen.stats.estimates import Estimate
from cotlen.stats.selection import bound_losses, estimate_mean, select_level

_MAX_DIFFICULTY_LEVELS = 6


def estimate_budget(table: pl.DataFrame, tolerance: float = 0.01, seed: int = 0) -> BudgetSummary | None:
    """Compute accuracy against the token budget, and recommend the smallest budget that keeps it.

    Args:
        table: One model's rows of the sample table.
        tolerance: The accuracy that the recommended budget may lose against the best, as a fraction.
        seed: The seed of the split that estimates difficulty where the table has none.

    Returns:
        The summary, or None if the table has neither token counts nor assigned budgets or efforts.
    """
    require(0 <= tolerance < 1, f"tolerance must be a fraction in [0, 1), got {tolerance}")
    basis = find_basis(table)
    if basis is None:
        return None
    column = get_level_column(basis)
    names = {*QUESTION, "correct", "length", "truncated", "difficulty", column} & set(table.columns)
    table = table.select(*names, token_count=pl.lit(get_token_counts(table), pl.Float64)).drop_nulls(
        column or "token_count"
    )
    curve, decision = _decide_budget(table, column, tolerance)
    highest = table.filter(pl.col(column) == pl.max(column)) if column == "budget" else table
    return {
        "basis": basis,
        "tolerance": tolerance,
        **decision,
        "truncated": int(highest["truncated"].sum()) / highest.height if "truncated" in table else 0.0,
        "curve": curve,
        "by_difficulty": [
            {"name": name, **_decide_budget(rows, column, tolerance)[1]}
            for name, rows in _split_by_difficulty(table, column, seed)
        ],
    }


def _decide_budget(
    table: pl.DataFrame, column: str | None, tolerance: float
) -> tuple[list[BudgetPoint], BudgetDecision]:
    outcomes = measure_levels(table, column)
    accuracy = outcomes.accuracy
    highest = len(accuracy) - 1
    # No hard cap can beat no cap. An assigned level must be within the tolerance of every other.
    references = [highest] if column is None else range(len(accuracy))
    bounds = np.max([bound_losses(accuracy, reference, outcomes.budgets) for reference in references], axis=0)
    mean_accuracy = np.nanmean(accuracy, axis=1)
    best = highest - int(mean_accuracy[::-1].argmax())
    curve: list[BudgetPoint] = []
    for level, label in enumerate(outcomes.labels):
        loss = estimate_mean(accuracy[best] - accuracy[level])
        curve.append(
            {
                "budget": _get_finite(outcomes.budgets[level]),
                "label": label,
                "accuracy": float(mean_accuracy[level]),
                "interval": _clip_interval(estimate_mean(accuracy[level]), 0),
                "loss": float(loss.value) if loss else None,
                "loss_interval": _clip_interval(loss, 0 if column is None else -1),
                "loss_bound": _get_finite(bounds[level]),
                "mean_tokens": _get_finite(outcomes.mean_tokens[level]),
            }
        )
    selected = select_level(accuracy, bounds, tolerance)
    saved = _get_finite(outcomes.mean_tokens[highest] - outcomes.mean_tokens[selected])
    return curve, {
        "questions": accuracy.shape[1],
        "recommended": curve[selected]["budget"],
        "recommended_label": curve[selected]["label"],
        "confirmed": bool(bounds[selected] <= tolerance),
        "loss": curve[selected]["loss"],
        "loss_bound": curve[selected]["loss_bound"],
        "tokens_saved": saved and saved / float(outcomes.mean_tokens[highest]),
        "mean_tokens_saved": saved,
    }


def _get_finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def _clip_interval(estimate: Estimate | None, minimum: float) -> list[float] | None:
    return np.clip(estimate.interval, minimum, 1).tolist() if estimate else None


def _split_by_difficulty(
    table: pl.DataFrame, column: str | None, seed: int
) -> Iterator[tuple[str, pl.DataFrame]]:
    """Yield the name and rows of each difficulty group with enough questions, if there are several groups.

    Without a `difficulty` column, a random half of each question's samples gives its error rate, and only the
    other half is yielded: grouping by the same outcomes would bias each group's losses.
    """
    difficulty = pl.col("difficulty")
    level_count = table["difficulty"].drop_nulls().n_unique() if "difficulty" in table else 0
    if level_count < 2:
        # The n-th sample of a question goes to one half at every level, since a sweep's rows share their trace.
        cell = [*QUESTION, column] if column else QUESTION
        key = pl.struct(*QUESTION, index=pl.int_range(pl.len()).over(cell)).hash(seed)
        table = table.with_columns(split_key=key)
        table = table.with_columns(is_grouping=pl.col("split_key").rank("ordinal").over(cell) % 2 == 0)
        error_rate = 1 - pl.col("correct").filter("is_grouping").mean().over(QUESTION)
        table = table.with_columns(difficulty=error_rate).filter(~pl.col("is_grouping"))
    if 2 <= level_count <= _MAX_DIFFICULTY_LEVELS:
        group_name = pl.format("level {}", difficulty.cast(pl.String).str.strip_suffix(".0"))
    else:
        quantile = difficulty.rank() / difficulty.count()
        harder = pl.when(quantile <= 2 / 3).then(pl.lit("middle")).otherwise(pl.lit("hardest"))
        group_name = pl.when(quantile <= 1 / 3).then(pl.lit("easiest")).otherwise(harder)
    table = table.drop_nulls("difficulty").with_columns(group_name=group_name)
    groups = table.sort("difficulty").partition_by("group_name", as_dict=True)
    if len(groups) > 1:
        for (name,), rows in groups.items():
            if rows.n_unique(QUESTION) >= MIN_QUESTIONS:
                yield str(name), rows
