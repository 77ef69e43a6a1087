"""Which of one model's statistics make its verdict: an assigned effect, an observed association, or neither."""

from typing import cast

import numpy as np
import polars as pl

from cotlen.analysis.assigned import ASSIGNED_COLUMNS, estimate_assigned_effect, find_assigned_column
from cotlen.analysis.grades import explain_grading_failure
from cotlen.analysis.schema import ModelVerdict
from cotlen.analysis.shape import build_unknown_shape
from cotlen.analysis.summary import summarize_model
from cotlen.stats.schema import ShapeResult


def _extract_shape_result(result: ShapeResult) -> ShapeResult:
    """Return a shallow copy of `result` without the keys that its subtype adds."""
    keys = (*build_unknown_shape(""), "informative_questions", "curve")
    return cast(ShapeResult, {key: value for key, value in result.items() if key in keys})


def decide_verdict(
    table: pl.DataFrame,
    bin_width: float | None = None,
    randomized: bool = False,
    seed: int = 0,
    regrade: bool | None = None,
) -> ModelVerdict:
    """Return `summarize_model(table, ...)` with the tests of the verdict at the top level.

    "basis" names the assigned column that they are against, or is "observed". The tests against observed
    length are always under "observed" too. `regrade` says whose grades the caller chose, if any.
    """
    model = summarize_model(table, bin_width, randomized, seed)
    column = find_assigned_column(table)
    observed = _extract_shape_result(model)
    effects = {
        name: estimate_assigned_effect(table, name, np.random.default_rng(seed), discount_truncation=True)
        for name in ASSIGNED_COLUMNS
        if name == column or (name == "requested_length" and model["requested"])
    }
    assigned = effects[column] if column else None
    model["requested"] = effects.get("requested_length")

    grading = model["grading"]
    if regrade is False:
        grading["by"] = "file"
    grading["failure"] = explain_grading_failure(table, column, regrade)
    if grading["failure"]:
        for result in (observed, *effects.values()):
            result.update({**build_unknown_shape(f"grading failed, as {grading['failure']}")})
        model["failures"]["explain_fall"] = None

    return {
        **model,
        **_extract_shape_result(assigned or observed),
        "basis": column or "observed",
        "causal": column is not None,
        "observed": observed,
        "assigned": assigned,
    }
