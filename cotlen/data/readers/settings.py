"""The conditions under which each response was sampled: settings, and assigned budgets."""

import math
from functools import cache
from hashlib import blake2b
from typing import Any

import polars as pl

from cotlen.data.readers import values
from cotlen.data.readers.columns import Batch
from cotlen.data.readers.fields import KNOWN_FIELD_NAMES, normalize_name
from cotlen.data.readers.sample_keys import (
    ASSIGNED,
    MODEL_QUESTION,
    has_values,
    is_balanced,
    select_populated,
    varies_within,
)

# Prefixes of the internal columns that hold one field of the input each.
DECODING, PROMPT, FACTOR = "decoding:", "prompt:", "factor:"

_DECODING_ROLES = ("temperature", "top_p", "top_k")
_DECODING_FIELDS = {"minp", "repetitionpenalty", "presencepenalty", "frequencypenalty", "setting"}
_PROMPT_FIELDS = {"system", "systemprompt", "systemmessage", "promptvariant", "promptname", "promptstyle"}
_PROMPT_FIELDS |= {"prompttype", "prompttemplate", "template", "numfewshot", "nshot", "nshots", "shots"}
_UNLIMITED_WORDS = {"none", "null", "inf", "+inf", "infinity", "unlimited", "nolimit", "full", "auto"}
_UNLIMITED_WORDS |= {"dynamic", "default", "max", "∞"}
_OUTCOME_CONTAINERS = ("usage", "usagemetadata", "metainfo")
_MAX_LEVEL_COUNT = 64
_MAX_FACTOR_COUNT = 12
_MIN_FACTOR_CELL_SIZE = 4
_FILE_GAP_Z = 3.3  # two-sided p = 0.001


def _parse_budget(value: Any) -> float | None:
    """A token limit, where an unlimited one is +inf."""
    if value == math.inf or (isinstance(value, str) and normalize_name(value) in _UNLIMITED_WORDS):
        return math.inf
    limit = values.parse_number(value)
    return math.inf if limit is not None and limit < 0 else limit


@cache
def _format_text_level(text: str) -> str:
    try:
        return f"{float(text):.7g}"  # 0.6, "0.60" and float32's 0.6 are one level
    except ValueError:
        text = " ".join(text.split())
        return text if len(text) <= 64 else "#" + blake2b(text.encode(), digest_size=4).hexdigest()


def _format_level(value: Any) -> str | None:
    text = values.parse_text(value)
    return text and _format_text_level(text)


def _parse_effort(value: Any) -> str | None:
    return (values.parse_text(value) or "").lower() or None


def _list_fields(batch: Batch) -> dict[str, str]:
    """The path of each field by its normalized name, including those in a nested record of settings."""
    paths = {
        normalize_name(key): f"{container}.{key}"
        for container, keys in reversed(batch.nested_keys.items())
        if container in batch.field_names and normalize_name(container) not in _OUTCOME_CONTAINERS
        for key in keys
    }
    return paths | {normalize_name(field): field for field in batch.field_names}


def read_settings(batch: Batch, notes: list[str]) -> dict[str, list[Any]]:
    """The columns of `batch` that describe how each sample was requested. Call it after the other roles."""
    paths = _list_fields(batch)

    def read_levels(path: str) -> list[Any]:
        return batch.repeat_per_sample(list(map(_format_level, batch.get_raw_column(path))))

    columns = {
        DECODING + role: batch.read_optional_column(role, _format_level, notes) for role in _DECODING_ROLES
    }
    columns |= {
        role: batch.read_optional_column(role, _parse_budget, notes) for role in ("max_tokens", "budget")
    }
    columns["reasoning_effort"] = batch.read_optional_column("reasoning_effort", _parse_effort, notes)
    if batch.is_sample_table and "setting" in batch.field_names:  # it already covers the extra columns
        assigned = {role: columns[role] for role in ("budget", "reasoning_effort")}
        return assigned | {DECODING + "setting": read_levels("setting")}
    used_fields = {value for value in batch.file_state.values() if isinstance(value, str)}
    factor_count = 0
    for name, path in paths.items():
        if path in used_fields or name in KNOWN_FIELD_NAMES:
            continue
        if name in _DECODING_FIELDS | _PROMPT_FIELDS:
            prefix = DECODING if name in _DECODING_FIELDS else PROMPT
            columns[prefix + name] = read_levels(path)
        elif factor_count < _MAX_FACTOR_COUNT and _is_categorical(batch.get_raw_column(path)):
            columns[FACTOR + name] = read_levels(path)
            factor_count += 1
    return columns


def _is_categorical(column: list[Any]) -> bool:
    return set(map(type, column)) <= {str, int, float, bool} and len(set(column)) <= 4 * _MAX_LEVEL_COUNT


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
        is_variant = pl.col(column).n_unique().over("model") <= _MAX_LEVEL_COUNT
        models[column] = find_models((pl.col(column).n_unique().over(keys) > 1) & is_variant)
    for column in list_columns(table, FACTOR):
        if table[column].n_unique() > 1:
            cell_keys = [*keys, *(name for name in models if models[name])]
            models[column] = _find_factor_models(table, cell_keys, column)

    components = {column: names for column, names in models.items() if names}
    if not components:
        return table
    names = ", ".join(column.rpartition(":")[2] for column in components)
    notes.append(f"The sampling settings vary ({names}), so samples are compared only within one setting.")
    labels: list[pl.Expr] = [
        pl.when(pl.col("model").is_in(names)).then(_label_component(column))
        for column, names in components.items()
    ]
    return table.with_columns(setting=_join_labels(labels))


def _find_factor_models(table: pl.DataFrame, keys: list[str], column: str) -> list[str]:
    """The models for which an unrecognized field is a design factor, such as a checkpoint or a prompt."""
    rows = table.select(*dict.fromkeys([*keys, column, "length"])).filter(varies_within(column, keys))
    return [
        str(model)
        for (model,), group in rows.group_by("model")
        if is_balanced(group, keys, column, _MIN_FACTOR_CELL_SIZE)
        and group.select(varies_within("length", [*keys, column]).any()).item()
    ]


def _label_component(column: str) -> pl.Expr:
    level = pl.col(column).cast(pl.String).fill_null("unrecorded")
    name = column.rpartition(":")[2]
    return level if name == "setting" else pl.lit(f"{name}=") + level.str.strip_suffix(".0")


def _join_labels(labels: list[pl.Expr]) -> pl.Expr:
    return pl.concat_str(labels, separator=", ", ignore_nulls=True).replace("", None)


def stratify_files(table: pl.DataFrame, notes: list[str]) -> pl.DataFrame:
    """Extend `setting` where a model's files differ in length or accuracy on the same questions."""
    if table["file"].n_unique() < 2:
        return table
    keys = [*MODEL_QUESTION, *select_populated(table, "setting", *ASSIGNED)]
    shared = table.select(*keys, "file", "length", "correct").filter(varies_within("file", keys))
    measures = {"length": pl.col("length").rank().over(keys), "correct": pl.col("correct").cast(pl.Float64)}
    shared = shared.with_columns(**measures).with_columns(
        pl.col(name) - pl.col(name).mean().over(keys) for name in measures
    )
    # Centering on a mean of n rows removes 1/n of the variance.
    correction = pl.len().over(keys) / (pl.len().over(keys) - 1)
    shared = shared.with_columns(
        (pl.col(name) ** 2 * correction).mean().over("model").alias(f"{name}_variance") for name in measures
    )
    files = shared.group_by("model", "file").agg(pl.len(), pl.col("^(length|correct).*$").mean())
    for name in measures:  # single-linkage clusters of the files' means
        variance = pl.col(f"{name}_variance") * (1 / pl.col("len") + 1 / pl.col("len").shift())
        is_gap = (pl.col(name).diff() > _FILE_GAP_Z * variance.sqrt() + 1e-9).fill_null(False)
        files = files.sort(name).with_columns(is_gap.cum_sum().over("model").alias(f"{name}_cluster"))
    clusters = ["length_cluster", "correct_cluster"]
    files = files.filter(pl.struct(clusters).n_unique().over("model") > 1)
    if files.is_empty():
        return table
    stratum = pl.lit("files like ") + pl.col("file").cast(pl.String).min().over("model", *clusters)
    notes.append(
        "Files of one model differ in length or accuracy by more than chance, with no field to say why, "
        "so samples are compared only among files that agree."
    )
    strata = files.select("model", "file", stratum=stratum)
    table = table.join(strata, on=["model", "file"], how="left", maintain_order="left")
    return table.with_columns(setting=_join_labels([pl.col("setting"), pl.col("stratum")]))
