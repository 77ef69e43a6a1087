"""The conditions under which each response was sampled: settings, and assigned budgets."""

import math
from functools import cache
from hashlib import blake2b
from typing import Any
from unicodedata import normalize

import polars as pl

from cotlen.data.readers import values
from cotlen.data.readers.batch import Batch
from cotlen.data.readers.sample_keys import (
    ASSIGNED,
    MODEL_QUESTION,
    has_values,
    select_populated,
    varies_within,
)

# Prefixes of the internal columns that hold one field of the input each.
DECODING, PROMPT, SUBJECT = "decoding:", "prompt:", "subject:"

_MAX_PROMPT_VARIANTS = 64


@cache
def _format_text_level(text: str) -> str:
    try:
        (number,) = values.remove_digit_grouping([normalize("NFKC", text)], is_count=False)
        return f"{float(number):.7g}"  # 0.6, "0.60", "0,6" and float32's 0.6 are one level
    except ValueError:
        text = " ".join(text.split())
        return text if len(text) <= 64 else "#" + blake2b(text.encode(), digest_size=4).hexdigest()


def _format_level(value: Any) -> str | None:
    text = values.parse_text(value)
    return text and _format_text_level(text)


def _parse_effort(value: Any) -> str | None:
    return (values.parse_text(value) or "").lower() or None


def read_settings(batch: Batch) -> dict[str, list[Any]]:
    """The columns of `batch` that describe how each sample was requested."""
    mapping = batch.mapping
    columns = {
        DECODING + role: batch.read_column(role, _format_level) for role in ("temperature", "top_p", "top_k")
    }
    columns |= {role: batch.read_column(role) for role in ("max_tokens", "budget")}
    columns["reasoning_effort"] = batch.read_column("reasoning_effort", _parse_effort)
    for path, group in reversed(mapping.groups.items()):  # a top-level field overrides a nested one
        if (prefix := f"{group}:") in (DECODING, PROMPT, SUBJECT):
            levels = list(map(_format_level, batch.records.get_column(path)))
            columns[prefix + path.rpartition(".")[2].lower()] = batch.repeat_per_sample(levels)
    return columns


def list_columns(table: pl.DataFrame, prefix: str) -> list[str]:
    """The internal columns of one kind, in alphabetical order."""
    return sorted(column for column in table.columns if column.startswith(prefix))


def assign_settings(table: pl.DataFrame, notes: list[str]) -> pl.DataFrame:
    """Fill `setting` for the models whose settings vary, and `budget` for those that were assigned limits."""
    for column in select_populated(table, "budget", "max_tokens"):  # a null among limits is no limit
        has_limits = pl.col(column).count().over("model") > 0
        table = table.with_columns(pl.when(has_limits).then(pl.col(column).fill_null(math.inf)))
    assigned = select_populated(table, *ASSIGNED)
    keys = [*MODEL_QUESTION, *assigned]
    successful = table.filter(~pl.col("failed"))

    def find_models(condition: pl.Expr) -> list[str]:
        return successful.filter(condition)["model"].unique().to_list()

    # For each column, the models whose `setting` includes it.
    models = {
        column: find_models(pl.col(column).n_unique().over("model") > 1)
        for column in list_columns(table, DECODING)
    }
    if has_values(table, "max_tokens"):
        # A limit that follows from the other settings or from the assignment is not assigned itself.
        limit_varies = varies_within("max_tokens", [*keys, *models])
        budgeted = find_models(limit_varies & pl.col("budget").is_null())
        is_budgeted = pl.col("model").is_in(budgeted)
        table = table.with_columns(budget=pl.when(is_budgeted).then("max_tokens").otherwise("budget"))
        keys = list(dict.fromkeys([*keys, "budget"]))
        models["max_tokens"] = find_models(varies_within("max_tokens", ["model", *assigned]) & ~is_budgeted)
    # A prompt that varies only with the assigned length is the assignment, and not a setting.
    for column in list_columns(table, PROMPT):
        is_variant = pl.col(column).n_unique().over("model") <= _MAX_PROMPT_VARIANTS
        models[column] = find_models((pl.col(column).n_unique().over(keys) > 1) & is_variant)

    components = {column: names for column, names in models.items() if names}
    if not components:
        return table
    names = ", ".join(column.rpartition(":")[2] for column in components)
    notes.append(f"The sampling settings vary ({names}), so samples are compared only within one setting.")
    labels: list[pl.Expr] = [
        pl.when(pl.col("model").is_in(names)).then(_label_component(column))
        for column, names in components.items()
    ]
    return table.with_columns(setting=join_labels(labels))


def _label_component(column: str) -> pl.Expr:
    level = pl.col(column).cast(pl.String).fill_null("unrecorded")
    name = column.rpartition(":")[2]
    return level if name == "setting" else pl.lit(f"{name}=") + level.str.strip_suffix(".0")


def join_labels(labels: list[pl.Expr]) -> pl.Expr:
    return pl.concat_str(labels, separator=", ", ignore_nulls=True).replace("", None)
