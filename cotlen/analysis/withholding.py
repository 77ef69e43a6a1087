"""Withhold a conclusion that would change if one of the reader's suspicions were true."""

from collections.abc import Callable

import polars as pl

from cotlen.analysis.budget import decide_budget
from cotlen.analysis.schema import ModelVerdict
from cotlen.analysis.shape import build_unknown_shape
from cotlen.data.readers.checks import Suspicion
from cotlen.stats.budget_schema import BudgetSummary
from cotlen.stats.schema import ShapeTests


def withhold_verdict(
    model: ModelVerdict, suspicions: list[Suspicion], decide: Callable[[pl.DataFrame], ModelVerdict]
) -> None:
    """Make each shape of `model` "unknown" if `decide` finds another under one of its `suspicions`."""
    for suspicion in suspicions:
        if suspicion.model != model["model"] or model["shape"] == "unknown" or suspicion.table.is_empty():
            continue
        other = decide(suspicion.table)
        pairs: list[tuple[ShapeTests | None, ShapeTests | None]] = [
            (model, other),
            (model["observed"], other["observed"]),
            (model["assigned"], other["assigned"]),
            (model["requested"], other["requested"]),
        ]
        for result, other_result in pairs:
            # Where the other reading has too little data, "none" stands: it claims no effect.
            shapes = (result["shape"], other_result["shape"]) if result and other_result else ("unknown",)
            if result and shapes[0] not in ("unknown", shapes[-1]) and shapes != ("none", "unknown"):
                result.update({**build_unknown_shape(suspicion.message)})


def decide_unsuspected_budget(
    table: pl.DataFrame, tolerance: float, seed: int, failed: pl.DataFrame, suspicions: list[Suspicion]
) -> tuple[BudgetSummary | None, str | None]:
    """Return `decide_budget`, or None and the reason if suspected failures would change its recommendation."""
    budget, reason = decide_budget(table, tolerance, seed, failed)
    for suspicion in suspicions:
        if (
            budget
            and suspicion.model == table["model"][0]
            and suspicion.failed_rows.height
            and suspicion.table.height
        ):
            all_failed = pl.concat([failed, suspicion.failed_rows.select(failed.columns)])
            other = decide_budget(suspicion.table, tolerance, seed, all_failed)[0]
            if other is None or other["recommended_label"] != budget["recommended_label"]:
                return None, suspicion.message
    return budget, reason
