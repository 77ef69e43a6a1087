"""Checks of the measured table. None of them drops or regrades a row on a guess."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from cotlen.data.readers.sample_keys import ASSIGNED, MODEL_QUESTION, select_populated
from cotlen.data.readers.settings import join_labels
from cotlen.errors import require

_MIN_CELL_SIZE = 4
_MAX_FACTOR_LEVELS = 64
_MAX_FACTOR_COUNT = 12


@dataclass(frozen=True)
class Suspicion:
    """Another way to read one model's rows. A conclusion that differs between the two readings is withheld."""

    message: str  # the cause, and the flags that settle it
    table: pl.DataFrame  # the model's sample table under the other reading
    failed_requests: pl.DataFrame  # under that reading
    changes_accuracy: bool


def _locate_first_row(rows: pl.DataFrame) -> str:
    return f"{rows['file'][0]}, {rows['location'][0]}"


def note_failures(table: pl.DataFrame, notes: list[str]) -> None:
    """Count the rows marked `failed` in a note. Raise `CotlenError` if there is no other row."""
    failed = table.select("file", "location").filter(table["failed"])
    if failed.is_empty():
        return
    causes = "an error, a finish reason that reports a failure, or an empty response with no grade"
    require(
        failed.height < table.height,
        f"there are no samples: all {table.height:,} requests failed ({causes}): {_locate_first_row(failed)}",
    )
    notes.append(
        f"{failed.height:,} of {table.height:,} requests failed ({causes}) and are not counted as samples. "
        f"The first is {_locate_first_row(failed)}."
    )


def resolve_duplicates(table: pl.DataFrame, drop_duplicates: bool, notes: list[str]) -> pl.DataFrame:
    """Count once the rows that state the same sample, and report or drop the other equal rows.

    Equal text alone proves nothing, because some models repeat most responses word for word. Rows that are kept
    create no effect, since every test takes the question as its unit.
    """
    keys = [
        *MODEL_QUESTION,
        *select_populated(table, "setting", *ASSIGNED, "sample_number", "seed", "position"),
    ]
    content = select_populated(table, "digest", "length", "tokens", "answer", "file_correct")
    rows = table.select("model", slot=pl.struct(keys).hash(), content=pl.struct(*keys, *content).hash())
    is_repeat = ~rows["content"].is_first_distinct()
    if not is_repeat.any():
        return table
    # Independent runs reuse each other's numbers, but then some number has two different responses.
    has_unique_numbers = rows.select(
        (pl.n_unique("slot") == pl.n_unique("content")).over("model")
    ).to_series()
    is_copy = (
        is_repeat
        if drop_duplicates
        else is_repeat & has_unique_numbers & table["sample_number"].is_not_null()
    )
    if is_copy.any():
        notes.append(
            f"{is_copy.sum():,} of {table.height:,} rows are duplicates of other rows and count once. "
            f"The first is {_locate_first_row(table.filter(is_copy))}."
        )
    # Without text, equal lengths and grades are common.
    is_kept = is_repeat & ~is_copy & (table["digest"].is_not_null() | rows["content"].is_duplicated().all())
    if is_kept.any():
        notes.append(
            f"{is_kept.sum():,} of {table.height:,} rows repeat an earlier response to their question, and count "
            "as samples. If they were saved twice, pass --drop-duplicates."
        )
    return table.filter(~is_copy)


def find_suspected_failures(
    table: pl.DataFrame, failed: pl.DataFrame, is_suspect: pl.Series
) -> Iterator[Suspicion]:
    """Yield a suspicion for each model that has samples in the mask `is_suspect`."""
    for model, count in table["model"].filter(is_suspect).value_counts().sort("model").rows():
        message = (
            f"{count:,} responses of {model} are empty or resemble an error message, and count as incorrect. "
            "Pass --drop-empty if those requests failed, or --keep-empty if not"
        )
        is_model = table["model"] == model
        all_failed = pl.concat([failed, table.filter(is_model & is_suspect).select(failed.columns)])
        yield Suspicion(message, table.filter(is_model & ~is_suspect), all_failed, changes_accuracy=True)


def find_suspected_settings(
    table: pl.DataFrame, failed: pl.DataFrame, columns: list[pl.Series]
) -> Iterator[Suspicion]:
    """Yield a suspicion where one of `columns` splits a model's questions into groups of one size.

    An experimental design does that, as with several checkpoints or prompts, and no outcome can.
    """
    keys = [*MODEL_QUESTION, *select_populated(table, "setting", *ASSIGNED)]
    strata = table.select("model", stratum=pl.struct(keys).hash())
    size = pl.col("len")
    is_balanced = (size >= _MIN_CELL_SIZE) & (size == size.median())
    for column in [column for column in columns if 1 < column.n_unique() <= _MAX_FACTOR_LEVELS][
        :_MAX_FACTOR_COUNT
    ]:
        cells = strata.with_columns(level=column).group_by("model", "stratum", "level").len()
        groups = cells.filter(pl.len().over("stratum") > 1).group_by("model")
        models = groups.agg(is_factor=(pl.len() >= 6) & (is_balanced.mean() >= 0.8))
        label = pl.lit(f"{column.name}=") + pl.lit(column.cast(pl.String).fill_null(""))
        setting = join_labels([pl.col("setting"), label] if "setting" in table else [label])
        for model in models.filter("is_factor")["model"].sort():
            message = (
                f"{column.name!r} splits the samples of {model} into equal groups, like a sampling setting. "
                f"Pass --setting {shlex.quote(column.name)} to compare samples within its values, "
                "or --setting none to pool them"
            )
            rows = table.with_columns(setting=setting).filter(pl.col("model") == model)
            yield Suspicion(message, rows, failed, changes_accuracy=False)
