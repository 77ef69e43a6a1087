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
