"""`cotlen analyze --by FIELD`: accuracy, length, shape and budget for each value of a field."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from cotlen.analysis.accuracy import compute_mean_tokens, estimate_accuracy_interval
from cotlen.analysis.assigned import estimate_assigned_effect, find_assigned_column
from cotlen.analysis.budget.summary import estimate_budget, select_failed_requests
from cotlen.analysis.observed import estimate_association
from cotlen.analysis.ordering import get_natural_key
from cotlen.analysis.schema import GroupResult
from cotlen.analysis.shape import get_column
from cotlen.data.readers.fields import DEFAULT_FIELD_NAMES, get_role_names, normalize_name
from cotlen.data.samples import QUESTION
from cotlen.errors import require
from cotlen.stats.schema import ShapeResult

MAX_GROUP_VALUES = 200
MAX_GROUPS = 2000  # over all models
# The roles whose column in the sample table has another name.
_ROLE_COLUMNS = {"id": "question", "predicted": "answer", "sample_number": "sample"}


def resolve_group_column(table: pl.DataFrame, field: str, reader_options: Mapping[str, Any]) -> str:
    """Return the column of `table` that holds the source's `field`, which may have been renamed to its role."""
    columns = [name for name in table.columns if name != "dataset" or (table[name] != "").any()]
    key = normalize_name(field)
    candidates = [
        field,
        *(role for role, name in reader_options.items() if isinstance(name, str) and name == field),
        *(name for name in columns if normalize_name(name) == key),
        *(name for name in columns if normalize_name(name.rpartition(".")[2]) == key),
        *(_ROLE_COLUMNS.get(role, role) for role in DEFAULT_FIELD_NAMES if key in get_role_names(role)),
    ]
    matches = [name for name in candidates if name in columns]
    require(
        matches,
        f"--by: the sample table has no field {field!r}; it keeps numbers and short texts, "
        f"and has {', '.join(columns)}",
    )
    column = matches[0]
    value_count, group_count = table[column].n_unique(), table.n_unique(list({"model", column}))
    require(
        value_count <= MAX_GROUP_VALUES and group_count <= MAX_GROUPS,
        f"--by: {field!r} has {value_count:,} values ({group_count:,} groups over all models), "
        f"past the limit of {MAX_GROUP_VALUES} ({MAX_GROUPS:,}); bin it into a new field",
    )
    return column


def _format_value(value: object) -> str | None:
    if isinstance(value, float):
        return "unlimited" if value == math.inf else str(value).removesuffix(".0")
    return None if value is None else str(value)


def _partition_table(table: pl.DataFrame, column: str) -> list[tuple[str | None, pl.DataFrame]]:
    """Return each value of `column` as text with its rows, in ascending order and with null last."""
    groups = {key[0]: rows for key, rows in table.partition_by(column, as_dict=True).items()}
    values: list[Any] = [value for value in groups if value is not None]
    values.sort(key=lambda value: get_natural_key(value) if isinstance(value, str) else value)
    if column == "reasoning_effort":  # named levels have no alphabetical order
        values.sort(key=lambda value: get_column(groups[value], "length").mean())
    return [(_format_value(value), groups[value]) for value in (*values, None) if value in groups]


def _summarize_group(
    value: str | None,
    table: pl.DataFrame,
    failed: pl.DataFrame,
    tolerance: float,
    bin_width: float | None,
    seed: int,
) -> GroupResult:
    rng = np.random.default_rng(seed)
    column = find_assigned_column(table)
    result: ShapeResult
    if column:
        result = estimate_assigned_effect(table, column, rng, discount_truncation=True)
    else:
        result, _ = estimate_association(table, bin_width, rng)
    return {
        "value": value,
        "questions": table.n_unique(QUESTION),
        "samples": table.height,
        "accuracy": float(get_column(table, "correct").mean()),
        "accuracy_interval": estimate_accuracy_interval(table),
        "mean_length": float(get_column(table, "length").mean()),
        "mean_tokens": compute_mean_tokens(table),
        "basis": column or "observed",
        "shape": result["shape"],
        "reason": result["reason"],
        "budget": estimate_budget(table, tolerance, seed, failed),
    }


def summarize_groups(
    table: pl.DataFrame,
    failed: pl.DataFrame,
    column: str,
    tolerance: float,
    bin_width: float | None,
    seed: int,
) -> list[GroupResult]:
    """Summarize one model's `table` for each value of `column`. `tolerance` is a fraction, not points."""
    groups = []
    for value, rows in _partition_table(table, column):
        requests = select_failed_requests(failed, table, rows)
        if column in failed:
            requests = requests.join(rows, on=column, how="semi", nulls_equal=True)
        groups.append(_summarize_group(value, rows, requests, tolerance, bin_width, seed))
    return groups
