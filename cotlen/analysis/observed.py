"""The association of accuracy with observed length, and what failed responses contribute to it."""

from dataclasses import replace
from typing import Literal

import numpy as np
import polars as pl

from cotlen.analysis.shape import (
    FALLING_SHAPES,
    Observations,
    estimate_shape,
    find_missing_answers,
    get_column,
    list_varying_columns,
    select_falling_part,
)
from cotlen.stats.bins import Array, Bins
from cotlen.stats.schema import EstimateSummary, Failures, ShapeResult

# Columns that shift both length and accuracy, so observed lengths are compared only where they are equal.
SETTING_COLUMNS = ("setting", "budget", "reasoning_effort")
# A result that appears only after combining settings needs a p-value below this.
COMBINED_ALPHA = 0.01
_NO_EFFECT_SHAPES = ("none", "unknown")


def estimate_association(
    table: pl.DataFrame, bin_width: float | None, rng: np.random.Generator
) -> tuple[ShapeResult, Failures]:
    """Return the shape against observed length, and the `failures` entry, for one model's samples.

    A truncated response has neither a final length nor a final answer, so the tests exclude it whatever its
    grade. They also exclude responses whose length is unknown, or was set by their budget.
    """
    data = Observations.from_table(table, get_column(table, "length"), SETTING_COLUMNS)
    length_unknown = get_column(table, "length_unknown") == 1
    tokens = data.length if table["unit"][0] == "tokens" else get_column(table, "tokens")
    reached_budget = (tokens >= get_column(table, "budget")) | (get_column(table, "forced") == 1)
    included = ~(data.truncated | length_unknown | reached_budget)
    reason = None
    if length_unknown.mean() > 0.5:
        reason = (
            f"the thinking of {length_unknown.sum():,} of {table.height:,} responses is hidden or stripped, "
            "and no token count was found; name one with --length FIELD, or the thinking with --reasoning"
        )
    elif data.truncated.mean() > 0.5:
        reason = "most responses were truncated; sample again with a higher token limit"
    elif not included.any():
        reason = "every response is truncated, reached its budget or has hidden thinking"
    bins = Bins.fit(data.length[included] if included.any() else data.length, bin_width)
    result = estimate_shape(data, bins, rng, included, reason)
    if columns := list_varying_columns(table, SETTING_COLUMNS):
        setting_index = table.select(pl.struct(columns).rank("dense")).to_series().to_numpy()
        result = _require_replication(result, data.select_rows(included), setting_index[included], bins, rng)
    failures: Failures = {
        "no_answer": int(find_missing_answers(table).sum()),
        "unanswered": int(data.unanswered.sum()),
        "truncated": int(data.truncated.sum()),
        "length_unknown": int(length_unknown.sum()),
        "explain_fall": None,
    }
    if result["shape"] == "unknown":
        return result, failures
    data = data.select_rows(~(length_unknown | reached_budget))
    unfiltered = result
    if data.truncated.any():
        bins = Bins.fit(data.length)
        unfiltered = estimate_shape(data, bins, rng.spawn(1)[0])
    if unfiltered["shape"] in FALLING_SHAPES:
        _attribute_fall(failures, select_falling_part(data, bins, unfiltered), bins)
    return result, failures


def _require_replication(
    result: ShapeResult, data: Observations, setting_index: Array, bins: Bins, rng: np.random.Generator
) -> ShapeResult:
    """Return `result` with the shape "none" if it is marginal and no setting shows an effect on its own."""
    if result["shape"] in _NO_EFFECT_SHAPES:
        return result
    p_values = (result["length_effect"]["p_value"], result["inverted_u"]["p_value"])
    p_value = min(value for value in p_values if value is not None)
    if p_value < COMBINED_ALPHA:
        return result
    for index in np.unique(setting_index):
        setting_result = estimate_shape(data.select_rows(setting_index == index), bins, rng.spawn(1)[0])
        if setting_result["shape"] not in _NO_EFFECT_SHAPES:
            return result
    reason = (
        f"no sampling setting shows an association on its own, and their combined p = {p_value:.3f} "
        f"is not below {COMBINED_ALPHA}"
    )
    return {**result, "shape": "none", "reason": reason}


def _attribute_fall(failures: Failures, data: Observations, bins: Bins) -> None:
    """Record in `failures` the slope of `data` with and without its unanswered and truncated responses."""
    data = replace(data, length=bins.middle[bins.find_indices(data.length)])
    complete = data.select_rows(~(data.truncated | data.unanswered))
    slope = data.fit_slope(data.correct)
    complete_slope = complete.fit_slope(complete.correct)
    failures["explain_fall"] = _classify_attribution(slope, complete_slope)
    failures["fall"] = slope
    failures["fall_without_them"] = complete_slope


def _classify_attribution(
    slope: EstimateSummary | None, complete_slope: EstimateSummary | None
) -> Literal["yes", "partly", "no"] | None:
    if slope is None or slope["estimate"] >= 0:
        return None
    if complete_slope is None:  # almost no complete response lies past the peak
        return "yes"
    remaining_fraction = complete_slope["estimate"] / slope["estimate"]
    if remaining_fraction > 0.75:
        return "no"
    return "yes" if remaining_fraction < 0.5 and complete_slope["interval"][1] >= 0 else "partly"
