"""Grouping keys of the sample table, and predicates on its columns."""

from collections.abc import Sequence

import polars as pl

QUESTION = ("dataset", "question")  # equal ids in different datasets are different questions
MODEL_QUESTION = ("model", *QUESTION)
ASSIGNED = ("requested_length", "budget", "reasoning_effort")


def has_values(table: pl.DataFrame, column: str) -> bool:
    """Whether `column` exists and has a non-null value."""
    return column in table.columns and table[column].null_count() < table.height


def select_populated(table: pl.DataFrame, *columns: str) -> list[str]:
    """The `columns` that have a non-null value."""
    return [column for column in columns if has_values(table, column)]


def varies_within(column: str, keys: Sequence[str]) -> pl.Expr:
    """Whether `column` has several non-null values among the rows that share `keys`."""
    return pl.col(column).drop_nulls().n_unique().over(keys) > 1


def is_balanced(table: pl.DataFrame, keys: Sequence[str], column: str, min_cell_size: int) -> bool:
    """Whether `column` splits groups of `keys` into cells of one size, as a design does and no outcome can."""
    cells = table.drop_nulls(column).group_by(*keys, column).len()
    sizes = cells.filter(pl.len().over(keys) > 1)["len"]
    if len(sizes) < 6:
        return False
    modal_size = sizes.mode().sort()[-1]
    return bool(modal_size >= min_cell_size and (sizes == modal_size).sum() >= 0.8 * len(sizes))
