"""The budget curve of one model, and the recommended budget overall and by difficulty."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from cotlen.analysis.accuracy import get_token_counts
from cotlen.analysis.assigned import varies_within
from cotlen.analysis.budget.decision import MIN_EFFECT, LevelSelector
from cotlen.analysis.budget.levels import choose_levels, measure_levels
from cotlen.analysis.shape import get_column
from cotlen.data.samples import QUESTION
from cotlen.errors import require
from cotlen.stats.bins import MIN_QUESTIONS
from cotlen.stats.budget_schema import BudgetBasis, BudgetSummary, DifficultyDecision, LevelEstimate

MAX_LEVELS = 256
TRADEOFF_TOLERANCES = (0.01, 0.02, 0.05)
_MAX_CELLS_PER_ROW = 10  # bounds the memory of the (levels, questions) arrays
_MAX_DIFFICULTY_LEVELS = 6
_MIN_TAIL_SAVING = 0.05  # of a cap that is confirmed only against the file's own limit
_BUDGET_MARGIN = 0.1  # a token count within this fraction of a budget has reached it


class BudgetChoice(NamedTuple):
    column: str | None  # that of the assigned levels; None for hard caps
    rows: pl.DataFrame
    build_selector: Callable[[pl.DataFrame], LevelSelector]  # for a subset of `rows`
    selector: LevelSelector
    level: int
    within_limit: bool


def estimate_budget(
    table: pl.DataFrame, tolerance: float = 0.01, seed: int = 0, failed: pl.DataFrame | None = None
) -> BudgetSummary | None:
    """Return the summary of `decide_budget`, or None if there is none."""
    return decide_budget(table, tolerance, seed, failed)[0]


def choose_budget(table: pl.DataFrame, tolerance: float, failed: pl.DataFrame | None) -> BudgetChoice | str:
    """Return the level to recommend, or the reason for none. The arguments are those of `decide_budget`."""
    require(0 <= tolerance < 1, f"tolerance must be a fraction in [0, 1), got {tolerance}")
    column, tokens = _find_level_column(table), get_token_counts(table)
    if column is None and tokens is None:
        return (
            "it needs each response's token count. Add a field named tokens, or count them from the text "
            "with --tokenizer tokenizer.json"
        )
    rows = _prepare_rows(table, column, tokens)
    levels = choose_levels(_add_failed_requests(rows, failed, column), column)
    if len(levels) > MAX_LEVELS:
        return f"{column} has over {MAX_LEVELS} values. Round them to fewer"
    unshared = f"too few questions have every value of {column}. Sample the same values, or pass --by dataset"
    if column and len(levels) * rows.n_unique(QUESTION) > _MAX_CELLS_PER_ROW * rows.height:
        return unshared

    def build_selector(subset: pl.DataFrame) -> LevelSelector:
        is_whole = subset.height == rows.height
        requests = failed if failed is None or is_whole else select_failed_requests(failed, rows, subset)
        outcomes = measure_levels(_add_failed_requests(subset, requests, column), column, levels)
        return LevelSelector(levels, outcomes, tolerance, column is not None, tokens is not None)

    selector = build_selector(rows)
    if not selector.outcomes.is_complete.any():
        return unshared
    if column and not selector.has_effect.any():
        return (
            f"no value of {column} changes the mean length by {MIN_EFFECT:.0%}, or the accuracy by "
            f"{100 * MIN_EFFECT:g} points. Check that the server applies it"
        )
    selected = selector.select_level()
    if column is None and selected == len(levels) - 1 and rows["censored"].any():
        # A runaway response ends at the file's limit. Against that limit, its outcome is known.
        level = build_selector(rows.with_columns(censored=False)).select_level()
        if (selector.get_saved_fraction(level) or 0) >= _MIN_TAIL_SAVING:
            return BudgetChoice(column, rows, build_selector, selector, level, within_limit=True)
    return BudgetChoice(column, rows, build_selector, selector, selected, within_limit=False)


def decide_budget(
    table: pl.DataFrame, tolerance: float, seed: int, failed: pl.DataFrame | None
) -> tuple[BudgetSummary | None, str | None]:
    """Compute accuracy against the token budget, and recommend the smallest budget that keeps it.

    Args:
        table: One model's rows of the sample table.
        tolerance: The accuracy that the recommended budget may lose against the best, as a fraction.
        seed: The seed of the split that estimates difficulty where the table has none.
        failed: The model's failed requests, with their questions and assigned levels.

    Returns:
        The summary and None, or None and the reason why there is no summary.
    """
    choice = choose_budget(table, tolerance, failed)
    if isinstance(choice, str):
        return None, choice
    column, rows, build_selector, selector, selected, within_limit = choice
    levels = selector.levels
    by_difficulty: list[DifficultyDecision] = []
    for name, group_rows in _split_by_difficulty(rows, column, seed):
        group = build_selector(group_rows)
        if group.outcomes.is_complete.any():  # too few questions are no reason for a higher budget
            by_difficulty.append({"name": name, **group.build_decision(min(group.select_level(), selected))})

    basis = _get_basis(table, column)
    is_cap = basis == "hard_cap" or (basis == "assigned" and _is_output_limit(rows))

    def estimate_lowest(is_eligible: np.ndarray, points: float) -> LevelEstimate | None:
        level = int(is_eligible.argmax())
        setting = _build_setting(levels[level], is_cap)
        return selector.estimate_level(level, points, setting) if is_eligible.any() else None

    indices = np.arange(len(levels))
    next_lower = indices[~selector.is_confirmed & (indices < selected)].max(initial=-1)
    losses = selector.outcomes.compute_dataset_losses().max(axis=0).round(9)
    tradeoffs = (estimate_lowest(selector.has_effect & (losses <= t), t) for t in TRADEOFF_TOLERANCES)
    top_rows = rows.filter(pl.col(column) == levels[-1]) if column else rows
    return {
        "basis": basis,
        "tolerance": tolerance,
        **selector.build_decision(selected),
        "dataset_count": len(selector.outcomes.datasets),
        "curve_questions": int(selector.outcomes.is_complete.sum()),
        "truncated": int(top_rows["truncated"].sum()) / top_rows.height,
        "missing": selector.outcomes.missing_fraction,
        "within_limit": within_limit,
        "next_lower": estimate_lowest(indices == next_lower, tolerance),
        "tradeoffs": list(filter(None, tradeoffs)),
        "setting": _build_setting(levels[selected], is_cap),
        "curve": [selector.build_point(level) for level in range(len(levels))],
        "by_difficulty": by_difficulty,
    }, None


def _find_level_column(table: pl.DataFrame) -> str | None:
    """Return the assigned column that varies within a question, or None for hard caps."""
    columns = ("budget", "reasoning_effort")
    return next((name for name in columns if name in table and varies_within(table, name)), None)


def _get_basis(table: pl.DataFrame, column: str | None) -> BudgetBasis:
    if column == "budget":
        return "forced" if (get_column(table, "forced") == 1).any() else "assigned"
    return "reasoning_effort" if column else "hard_cap"


def _prepare_rows(table: pl.DataFrame, column: str | None, tokens: pl.Series | None) -> pl.DataFrame:
    """Return the input of `measure_levels`, whose `length` is in tokens if there are `tokens`."""
    keys = [name for name in (*QUESTION, "difficulty", column) if name and name in table]
    censored = pl.col("truncated")
    if column == "budget":  # truncation by a lower budget itself is that budget's outcome
        is_early = tokens is not None and pl.col("length") < (1 - _BUDGET_MARGIN) * pl.col("budget")
        censored &= ((pl.col("budget") == pl.max("budget")) | is_early).fill_null(False)
    rows = table.select(
        *keys,
        "correct",
        length=(table["length"] if tokens is None else tokens).cast(pl.Float64),
        truncated=get_column(table, "truncated") == 1,
        failed=False,
    ).with_columns(censored=censored)
    return rows.drop_nulls(column) if column else rows


def select_failed_requests(failed: pl.DataFrame, table: pl.DataFrame, subset: pl.DataFrame) -> pl.DataFrame:
    """Return the rows of `failed` that can belong to `subset` of `table`.

    A question with no response has no known group, so it counts in every group of its dataset.
    """
    if failed.is_empty():
        return failed
    others = table.select(QUESTION).unique().join(subset, on=QUESTION, how="anti")
    return failed.join(others, on=QUESTION, how="anti").join(subset, on="dataset", how="semi")


def _add_failed_requests(rows: pl.DataFrame, failed: pl.DataFrame | None, column: str | None) -> pl.DataFrame:
    if failed is None:
        return rows
    requests = failed.select(*QUESTION, correct=False, censored=False, failed=True)
    if column:  # a request at an unknown level is counted as a missing row
        requests = requests.with_columns(failed[column]).drop_nulls(column)
    return pl.concat([rows, requests], how="diagonal_relaxed")


def _is_output_limit(rows: pl.DataFrame) -> bool:
    """Whether the assigned budgets truncate whole responses, as opposed to ending their thinking."""
    is_exceeded = pl.col("length") > (1 + _BUDGET_MARGIN) * pl.col("budget")
    return rows.select((pl.col("truncated") & ~pl.col("censored")).any() & ~is_exceeded.any()).item()


def _build_setting(level: float | str, is_cap: bool) -> dict[str, Any] | None:
    """Return the fields of a chat completion request that apply `level`, for each server."""
    if isinstance(level, str):
        return {server: {"reasoning_effort": level} for server in ("vllm", "llama_cpp")}
    if math.isinf(level):
        return None
    fields = {"vllm": "thinking_token_budget", "llama_cpp": "thinking_budget_tokens"}
    return {server: {"max_tokens" if is_cap else field: int(level)} for server, field in fields.items()}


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
