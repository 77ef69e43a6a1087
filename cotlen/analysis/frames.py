"""An analysis as flat Polars tables, for `Analysis.to_frame`."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import polars as pl

from cotlen.analysis.checkpoints import tabulate_checkpoints
from cotlen.analysis.ordering import sort_models
from cotlen.analysis.schema import AnalysisResult, ModelResult
from cotlen.errors import require

Record = Mapping[str, Any]

_MODEL_KEYS = (
    *("model", "questions", "samples", "accuracy", "accuracy_interval"),
    *("mean_length", "unit", "mean_tokens", "basis", "shape"),
)
_ESTIMATE_KEYS = (
    *("pooled", "within", "complete", "accuracy_difference", "length_difference"),
    *("gain", "length_saved"),
)


def _flatten_record(record: Record) -> dict[str, Any]:
    """Keep the scalars of `record`, and give each estimate `x` the columns `x`, `x_low` and `x_high`."""
    row = {}
    for key, value in record.items():
        if key in _ESTIMATE_KEYS or (isinstance(value, dict) and "estimate" in value):
            row[key] = value and value["estimate"]
            row[f"{key}_low"], row[f"{key}_high"] = (value and value["interval"]) or (None, None)
        elif key.endswith("interval"):
            # A bare "interval" belongs to the record's main value.
            prefix = key.removesuffix("interval") or ("accuracy_" if "accuracy" in record else "estimate_")
            row[f"{prefix}low"], row[f"{prefix}high"] = value or (None, None)
        elif not isinstance(value, list | dict):
            row[key] = value
    return row


def _summarize_budget(budget: Record | None) -> dict[str, Any]:
    """Return the decision's columns. `budget_label` tells "no cap" and efforts apart from no decision."""
    columns = {
        "budget": "recommended",
        "budget_label": "recommended_label",
        "budget_basis": "basis",
        "budget_confirmed": "confirmed",
        "budget_accuracy": "accuracy",
        "tokens_saved": "tokens_saved",
    }
    return {column: budget[key] if budget else None for column, key in columns.items()}


def _list_groups(model: ModelResult) -> list[Record]:
    groups = model["by"]["groups"] if model["by"] else []
    return [{**group, **_summarize_budget(group["budget"])} for group in groups]


def _summarize_model(model: ModelResult) -> Record:
    record: Record = model
    row = {key: record[key] for key in _MODEL_KEYS} | {"vote": model["votes"]["recommended"]}
    row |= _summarize_budget(model["budget"])
    return row | {"accuracy": None} if model["grading"]["failure"] else row


def _list_vote_points(model: ModelResult) -> list[Record]:
    return [{"vote": name, **point} for name, curve in model["votes"]["curves"].items() for point in curve]


def _list_difficulty_points(model: ModelResult) -> list[Record]:
    result = model["paper"]["difficulty"]
    return [*pl.DataFrame(dict(result["points"])).to_dicts()] if result else []


_MODEL_RECORDS: dict[str, Callable[[ModelResult], Iterable[Record]]] = {
    "budget": lambda model: model["budget"]["curve"] if model["budget"] else [],
    "length": lambda model: model["observed"]["curve"],
    "assigned": lambda model: model["assigned"]["curve"] if model["assigned"] else [],
    "votes": _list_vote_points,
    "pass_at_k": lambda model: model["pass_at_k"],
    "by": _list_groups,
    "paper_bins": lambda model: model["paper"]["pooled"]["bins"],
    "paper_difficulty": _list_difficulty_points,
}
FRAME_KINDS = ("models", "comparison", "frontier", "checkpoints", *_MODEL_RECORDS)


def build_frame(analysis: AnalysisResult, kind: str) -> pl.DataFrame:
    """Return the table of `analysis` that `kind`, one of `FRAME_KINDS`, names."""
    require(kind in FRAME_KINDS, f"kind must be one of {', '.join(FRAME_KINDS)}, not {kind!r}")
    records: list[Record] = []
    if kind == "models":
        records = [_summarize_model(model) for model in sort_models(analysis["models"])]
    elif kind == "frontier":
        records = list(analysis["frontier"]["policies"]) if analysis["frontier"] else []
    elif kind == "checkpoints":
        records = list(tabulate_checkpoints(analysis["models"]).to_dicts())
    elif kind != "comparison":
        models = [model for model in sort_models(analysis["models"]) if not model["grading"]["failure"]]
        records = [
            {"model": model["model"], **row} for model in models for row in _MODEL_RECORDS[kind](model)
        ]
    elif comparison := analysis["comparison"]:
        shared = {"baseline": comparison["baseline"], "unit": comparison["unit"]}
        records = [{**row, **shared} for row in comparison["differences"]]
    require(records, f"this analysis has no {kind!r} table")
    return pl.DataFrame([_flatten_record(record) for record in records], infer_schema_length=None)
