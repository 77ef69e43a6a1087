"""The effect on accuracy of what the experimenter assigned: a budget, a reasoning effort or a requested length."""

import math
from collections.abc import Sequence

import numpy as np
import polars as pl

from cotlen.analysis.shape import (
    FALLING_SHAPES,
    Observations,
    build_unknown_shape,
    estimate_shape,
    get_column,
    list_varying_columns,
    select_falling_part,
)
from cotlen.data.samples import QUESTION
from cotlen.stats.bins import Array, Bins
from cotlen.stats.schema import AssignedEffect, Compliance, ShapeResult

ASSIGNED_COLUMNS = ("budget", "reasoning_effort", "requested_length")  # in order of precedence
_EFFORT_ORDER = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
# Pairs of shapes, with and without truncated responses, that differ only by the fall that truncation adds.
_COMPATIBLE_SHAPES = {("inverted_u", "rising"), ("falling", "none"), ("uneven", "none")}


def varies_within(table: pl.DataFrame, column: str, *keys: str) -> bool:
    """Whether `column` has several values among the rows of one question that share `keys`."""
    level_count = pl.col(column).drop_nulls().n_unique().over(*QUESTION, *keys)
    return bool(table.select((level_count > 1).any()).item())


def find_assigned_column(table: pl.DataFrame) -> str | None:
    """Return the assigned column with several values, preferring one that varies within a question."""
    columns = [name for name in ASSIGNED_COLUMNS if name in table and table[name].drop_nulls().n_unique() > 1]
    return max(columns, key=lambda name: varies_within(table, name), default=None)


def _list_stratifying_columns(table: pl.DataFrame, column: str) -> list[str]:
    """Return the setting and the other assigned columns, except those that only restate `column`."""
    others = list_varying_columns(table, (name for name in ASSIGNED_COLUMNS if name != column))
    return ["setting", *(name for name in others if varies_within(table, column, name))]


def list_levels(table: pl.DataFrame, column: str) -> list[float] | list[str]:
    """Return the distinct values in ascending order. Unknown effort names are ordered by mean length."""
    if column == "budget":
        return table[column].unique().sort().to_list()
    levels = table.group_by(column).agg(pl.mean("length")).sort("length", column)[column]
    if all(level.lower() in _EFFORT_ORDER for level in levels):
        return sorted(levels, key=lambda level: _EFFORT_ORDER.index(level.lower()))
    numbers = levels.cast(pl.Float64, strict=False)
    return (levels if numbers.has_nulls() else levels.gather(numbers.arg_sort())).to_list()


def _replace_ranks(result: ShapeResult, bins: Bins, levels: list[float] | list[str]) -> None:
    """Replace each rank in `result` by its level: a label, and a number where the level is a finite one."""

    def get_level(rank: float | None) -> float | str:
        assert rank is not None
        return levels[int(rank)]

    def get_value(rank: float | None) -> float | None:
        level = get_level(rank)
        return None if isinstance(level, str) or math.isinf(level) else level

    def get_label(rank: float | None) -> str:
        level = get_level(rank)
        return level if isinstance(level, str) else "unlimited" if math.isinf(level) else f"{level:,.12g}"

    def format_range(ranks: Sequence[float | None]) -> str:
        return " to ".join(dict.fromkeys(map(get_label, ranks)))

    for row in result["curve"]:
        row["label"] = format_range(row["bin"])
        row["length"] = get_value(row["length"])
        row["bin"] = list(map(get_value, row["bin"]))
    if result["shape"] == "unknown":
        return
    if result["inverted_u"]["p_value"] is not None:
        result["inverted_u"]["break"] = get_value(result["inverted_u"]["break"])
    groups = result["by_difficulty"]["groups"] if result["by_difficulty"] else []
    for best in (result["best_length"], *(group["best_length"] for group in groups)):
        assert best["interval"] is not None
        best["curve_index"] = int(bins.find_indices(best["estimate"]))
        best["curve_interval"] = bins.find_indices(best["interval"]).tolist()
        best["label"] = get_label(best["estimate"])
        best["interval_label"] = format_range(best["interval"])
        best["estimate"] = get_value(best["estimate"])
        best["interval"] = list(map(get_value, best["interval"]))
        best["bin"] = list(map(get_value, best["bin"]))


def _discount_truncation(
    data: Observations, bins: Bins, result: ShapeResult, rng: np.random.Generator
) -> tuple[ShapeResult, bool]:
    """Return `result`, unless its fall comes from an output limit that truncates more at higher values.

    Counting truncated responses as wrong creates a fall. Excluding them selects short responses, which can
    create a rise. Only what both analyses show is reported. The second value says whether the returned
    result excludes truncated responses.
    """
    if result["shape"] not in (*FALLING_SHAPES, "uneven") or not data.truncated.any():
        return result, False
    falling_part = select_falling_part(data, bins, result)
    truncation_slope = falling_part.fit_slope(falling_part.truncated.astype(float))
    if truncation_slope is None or truncation_slope["interval"][0] <= 0:
        return result, False
    finished = estimate_shape(data, bins, rng, ~data.truncated)
    if finished["shape"] in FALLING_SHAPES:
        return result, False
    if (result["shape"], finished["shape"]) in _COMPATIBLE_SHAPES:
        return finished, True
    unknown = build_unknown_shape(
        "the higher values are truncated more often, and the shape depends on whether truncated responses "
        "count as wrong or are excluded; sample again with a higher token limit"
    )
    return {**result, **unknown}, False


def _measure_compliance(data: Observations, length: Array, column: str) -> Compliance:
    slope = data.fit_slope(length)
    compliance: Compliance = {"slope": slope, "moves_length": slope is not None and slope["interval"][0] > 0}
    if column != "requested_length":
        return compliance
    error = abs(length - data.length)
    return {**compliance, "exact": float((error == 0).mean()), "mean_absolute_error": float(error.mean())}


def estimate_assigned_effect(
    table: pl.DataFrame, column: str, rng: np.random.Generator, discount_truncation: bool = False
) -> AssignedEffect:
    """Run the within-question tests against `column`, on every sample that has a value there (intention to treat).

    Budgets and efforts are tested by rank, since they include "unlimited" and names.
    """
    table = table.drop_nulls(column)
    levels = None if column == "requested_length" else list_levels(table, column)
    if levels is None:
        assigned = get_column(table, column)
    else:
        assigned = table[column].replace_strict(levels, range(len(levels))).cast(pl.Float64).to_numpy()
    data = Observations.from_table(table, assigned, _list_stratifying_columns(table, column))
    bins = Bins.fit(assigned)
    length = get_column(table, "length")
    compliance = _measure_compliance(data, length, column)
    reason = None
    if compliance["slope"] is None:
        reason = f"{column} does not vary within a question under one sampling setting"
    elif discount_truncation and column != "budget" and data.truncated.mean() > 0.5:
        reason = "most responses were truncated; sample again with a higher token limit"
    result = estimate_shape(data, bins, rng, reason=reason)
    excludes_truncated = False
    if discount_truncation:
        result, excludes_truncated = _discount_truncation(data, bins, result, rng)
    bin_index = bins.find_indices(assigned)
    for index, row in enumerate(result["curve"]):
        row["mean_length"] = float(length[bin_index == index].mean())
    if levels is not None:
        _replace_ranks(result, bins, levels)
    return {
        "samples": table.height,
        "obedience": compliance,
        **result,
        "excludes_truncated": excludes_truncated,
    }
