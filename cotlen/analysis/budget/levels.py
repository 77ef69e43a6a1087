"""Each question's accuracy at each budget: computed for hard caps, or read from assigned levels."""

import math
from dataclasses import dataclass

import numpy as np
import polars as pl

from cotlen.analysis.accuracy import get_token_counts
from cotlen.analysis.assigned import list_levels
from cotlen.data.samples import QUESTION, get_question_indices
from cotlen.stats.budget_schema import BudgetBasis
from cotlen.stats.selection import Floats

MAX_LEVELS = 128
_ROUND_CAPS = np.unique(np.outer(10 ** np.arange(9), [1, 1.2, 1.6, 2, 2.4, 3.2, 4, 5, 6, 8]).round())
_LOWEST_CAP_QUANTILE = 0.01


@dataclass(frozen=True)
class LevelOutcomes:
    """The outcomes at each level, from the lowest to the highest."""

    budgets: Floats  # in tokens: infinite for no cap, NaN for an effort level
    labels: list[str]
    accuracy: Floats  # (levels, questions); NaN where a question lacks the level
    mean_tokens: Floats  # NaN without token counts


def find_basis(table: pl.DataFrame) -> BudgetBasis | None:
    """Return the best basis that `table` supports. Assigned levels count only if they vary within a question."""
    for column in ("budget", "reasoning_effort"):
        if (
            column in table
            and table.select((pl.col(column).drop_nulls().n_unique().over(QUESTION) > 1).any()).item()
        ):
            if table[column].n_unique() > MAX_LEVELS:
                return None
            if column == "reasoning_effort":
                return "reasoning_effort"
            return "forced" if "forced" in table and table["forced"].any() else "assigned"
    return None if get_token_counts(table) is None else "hard_cap"


def get_level_column(basis: BudgetBasis) -> str | None:
    """Return the column that holds the assigned level, or None for hard caps."""
    return {"hard_cap": None, "reasoning_effort": "reasoning_effort"}.get(basis, "budget")


def measure_levels(table: pl.DataFrame, column: str | None) -> LevelOutcomes:
    """Return the outcomes at the levels in `column`, or at round hard caps if it is None.

    `table` needs the column `token_count`, and no null in `column`.
    """
    questions = get_question_indices(table)
    correct = table["correct"].to_numpy()
    tokens = table["token_count"].to_numpy()
    if column is None:
        return _apply_hard_caps(questions, correct, tokens)
    levels = list_levels(table, column)
    level_indices = table[column].replace_strict(levels, range(len(levels)), return_dtype=pl.Int64).to_numpy()
    shape = (len(levels), int(questions.max()) + 1)
    cells = level_indices * shape[1] + questions

    def average_cells(values: Floats) -> Floats:
        is_known = ~np.isnan(values)
        totals = np.bincount(cells[is_known], values[is_known], math.prod(shape))
        counts = np.bincount(cells[is_known], minlength=math.prod(shape))
        return (totals / np.where(counts, counts, np.nan)).reshape(shape)

    budgets = np.array([np.nan if isinstance(level, str) else level for level in levels])
    labels = [level if isinstance(level, str) else _format_budget(level) for level in levels]
    mean_tokens = np.ma.masked_invalid(average_cells(tokens)).mean(axis=1).filled(np.nan)
    return LevelOutcomes(budgets, labels, average_cells(correct.astype(float)), mean_tokens)


def _apply_hard_caps(questions: np.ndarray, correct: np.ndarray, tokens: Floats) -> LevelOutcomes:
    """A response that is longer than the cap is wrong, and costs the cap."""
    is_in_range = (np.quantile(tokens, _LOWEST_CAP_QUANTILE) <= _ROUND_CAPS) & (tokens.max() > _ROUND_CAPS)
    caps = np.append(_ROUND_CAPS[is_in_range], np.inf)
    sample_counts = np.bincount(questions)
    accuracy = np.empty((len(caps), len(sample_counts)))
    for level, cap in enumerate(caps):
        accuracy[level] = np.bincount(questions, correct & (tokens <= cap)) / sample_counts
    weights = 1 / (sample_counts[questions] * len(sample_counts))
    mean_tokens = np.array([weights @ np.minimum(tokens, cap) for cap in caps])
    return LevelOutcomes(caps, list(map(_format_budget, caps)), accuracy, mean_tokens)


def _format_budget(budget: float) -> str:
    return "no cap" if math.isinf(budget) else f"{budget:,.12g}"
