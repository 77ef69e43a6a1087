"""The accuracy interval, pass@k and token counts of one model's rows of the sample table."""

import polars as pl

from cotlen.analysis.assigned import ASSIGNED_COLUMNS
from cotlen.analysis.shape import get_column, list_varying_columns
from cotlen.data.samples import QUESTION, get_question_indices
from cotlen.stats.accuracy import estimate_pass_at_k, estimate_proportion_interval
from cotlen.stats.schema import PassAtK

MIN_TOKEN_COVERAGE = 0.9  # the fraction of samples that must have a token count


def _count_correct(table: pl.DataFrame, *columns: str) -> pl.DataFrame:
    keys = [*QUESTION, *columns]
    return table.group_by(keys).agg(correct=pl.sum("correct"), samples=pl.len()).sort(keys)


def estimate_accuracy_interval(table: pl.DataFrame) -> list[float] | None:
    """Return the 95% interval, over questions, of the fraction of correct samples."""
    counts = _count_correct(table)
    return estimate_proportion_interval(get_column(counts, "correct"), get_column(counts, "samples"))


def estimate_pass_curve(table: pl.DataFrame) -> list[PassAtK]:
    """Return pass@k. The k samples share their assigned values, since budgets can be prefixes of one trace."""
    counts = _count_correct(table, *list_varying_columns(table, ASSIGNED_COLUMNS))
    return estimate_pass_at_k(
        get_question_indices(counts), get_column(counts, "correct"), get_column(counts, "samples")
    )


def get_token_counts(table: pl.DataFrame) -> pl.Series | None:
    """Return each sample's token count, or None if under `MIN_TOKEN_COVERAGE` of the samples have one."""
    tokens = table["length"] if table["unit"][0] == "tokens" else table.get_column("tokens", default=None)
    if table["unit"][0] == "tokens" and "length_unknown" in table:
        tokens = table["length"].set(table["length_unknown"], None)
    if tokens is None or tokens.count() < MIN_TOKEN_COVERAGE * table.height:
        return None
    return tokens.cast(pl.Float64)


def compute_mean_tokens(table: pl.DataFrame) -> float | None:
    tokens = get_token_counts(table)
    return None if tokens is None else float(tokens.drop_nulls().to_numpy().mean())
