"""Paired differences between each model and a baseline, on the questions that they share."""

import math
from collections.abc import Mapping

import polars as pl

from cotlen.analysis.accuracy import get_token_counts
from cotlen.analysis.assigned import ASSIGNED_COLUMNS
from cotlen.analysis.ordering import get_natural_key
from cotlen.analysis.shape import get_column, list_varying_columns
from cotlen.data.samples import QUESTION
from cotlen.stats.accuracy import estimate_mean_difference
from cotlen.stats.schema import Comparison, ModelDifference

# Models that share ids are on different benchmarks if their correct answers differ on more than this fraction.
MAX_ANSWER_CONFLICT_FRACTION = 0.5
_MIN_ANSWER_CONFLICTS = 3


def _get_lengths(table: pl.DataFrame, unit: str) -> pl.Series | None:
    if unit == "tokens":
        return get_token_counts(table)
    is_known = table["unit"][0] == unit and not (get_column(table, "length_unknown") == 1).any()
    return table["length"] if is_known else None


def _aggregate_cells(table: pl.DataFrame, unit: str, levels: list[str]) -> pl.DataFrame:
    """Return the mean accuracy and length in `unit` of each question at each combination of `levels`."""
    return (
        table.with_columns(length=pl.lit(_get_lengths(table, unit)).cast(pl.Float64))
        .group_by(*QUESTION, *levels)
        .agg(
            pl.mean("correct", "length"),
            source=pl.first("source_question").cast(pl.String),
            answer=pl.col("answer").filter("correct").cast(pl.String).min(),
        )
        .with_columns(id=pl.struct(QUESTION).struct.json_encode())
        .sort("id", *levels)
    )


def _pair_cells(cells: pl.DataFrame, baseline: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """Join the two models on `keys`, with one row for each value of the first key."""
    left, right = (
        frame.group_by(keys, maintain_order=True).agg(pl.mean("correct", "length"), pl.min("answer"))
        for frame in (cells, baseline)
    )
    pairs = left.join(right, on=keys, suffix="_baseline", nulls_equal=True, maintain_order="left")
    return pairs.group_by(keys[0], maintain_order=True).agg(
        pl.mean("correct", "correct_baseline", "length", "length_baseline"),
        is_conflict=pl.min("answer") != pl.min("answer_baseline"),
    )


def _estimate_difference(
    name: str, cells: pl.DataFrame, baseline: pl.DataFrame, levels: list[str]
) -> ModelDifference | None:
    # The text identifies a question in a reordered file, and the id does so under another prompt template.
    source_count, id_count = (
        cells.select(key).unique().join(baseline, on=key, how="semi").height for key in ("source", "id")
    )
    key = "source" if 2 * source_count >= id_count else "id"
    pairs = _pair_cells(cells, baseline, [key, *levels])
    conflicts = pairs["is_conflict"]
    if conflicts.sum() >= _MIN_ANSWER_CONFLICTS and conflicts.sum() > (
        MAX_ANSWER_CONFLICT_FRACTION * conflicts.count()
    ):
        return None
    accuracy, baseline_accuracy = get_column(pairs, "correct"), get_column(pairs, "correct_baseline")
    difference = estimate_mean_difference(accuracy - baseline_accuracy, limit=1)
    if difference is None:
        return None
    measured = pairs.drop_nulls(["length", "length_baseline"])
    length, baseline_length = get_column(measured, "length"), get_column(measured, "length_baseline")
    length_difference = estimate_mean_difference(length - baseline_length)
    return {
        "model": name,
        "questions": pairs.height,
        "matched_on": levels,
        "differs_in": [
            column
            for column in ASSIGNED_COLUMNS
            if column in cells and column not in levels and cells[column][0] != baseline[column][0]
        ],
        "accuracy": float(accuracy.mean()),
        "baseline_accuracy": float(baseline_accuracy.mean()),
        "accuracy_difference": difference,
        "mean_length": float(length.mean()) if length_difference else None,
        "baseline_mean_length": float(baseline_length.mean()) if length_difference else None,
        "length_difference": length_difference,
    }


def _find_default_baseline(tables: Mapping[str, pl.DataFrame]) -> str:
    """Return the first model of `tables` that has a question in common with another, or else the first."""
    questions = pl.concat(
        table.select("model", *QUESTION, "source_question").unique() for table in tables.values()
    )
    model_count = pl.col("model").n_unique()
    is_shared = (model_count.over(QUESTION) > 1) | (model_count.over("source_question") > 1)
    candidates = set(questions.filter(is_shared)["model"])
    return max(tables, key=candidates.__contains__)


def compare_models(tables: Mapping[str, pl.DataFrame], baseline: str | None = None) -> Comparison | None:
    """Compare each model of `tables` with `baseline`, by default the first in natural order.

    Each shared question has equal weight. Where a model has several budgets, efforts or requested lengths, only
    the values that both models have are compared. No budget means unlimited. Return None for under two models.
    """
    if len(tables) < 2:
        return None
    tables = {name: tables[name] for name in sorted(tables, key=get_natural_key)}
    all_levels = [column for column in ASSIGNED_COLUMNS if column in next(iter(tables.values()))]
    if "budget" in all_levels:
        tables = {
            name: rows.with_columns(pl.col("budget").fill_null(math.inf)) for name, rows in tables.items()
        }
    baseline = baseline or _find_default_baseline(tables)
    has_tokens = all(get_token_counts(table) is not None for table in tables.values())
    unit = "tokens" if has_tokens else tables[baseline]["unit"][0]
    varying = {name: list_varying_columns(table, ASSIGNED_COLUMNS) for name, table in tables.items()}
    cells = {name: _aggregate_cells(table, unit, all_levels) for name, table in tables.items()}
    differences = {
        name: _estimate_difference(
            name,
            cells[name],
            cells[baseline],
            [column for column in all_levels if column in varying[name] + varying[baseline]],
        )
        for name in tables
        if name != baseline
    }
    return {
        "baseline": baseline,
        "unit": unit,
        "differences": [difference for difference in differences.values() if difference],
        "unpaired": [name for name, difference in differences.items() if difference is None],
    }
