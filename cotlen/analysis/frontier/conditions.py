"""Split the samples into conditions (a model under one setting, budget and effort) that share their questions."""

import math
from collections.abc import Mapping

import numpy as np
import polars as pl
from scipy import sparse

from cotlen.analysis.accuracy import get_token_counts
from cotlen.analysis.assigned import ASSIGNED_COLUMNS
from cotlen.analysis.shape import list_varying_columns
from cotlen.data.samples import QUESTION

MIN_COVERAGE = 0.9  # the fraction of the frontier's questions that a condition must have
_CONDITION_COLUMNS = ("setting", *ASSIGNED_COLUMNS)


def _describe_value(column: str, value: object) -> str | None:
    if value is None or value == math.inf:
        return None
    text = f"{value:,.12g}" if isinstance(value, int | float) else str(value)
    return text if column == "setting" else f"{column.replace('_', ' ')} {text}"


def count_conditions(table: pl.DataFrame) -> int:
    return table.n_unique(["model", *list_varying_columns(table, _CONDITION_COLUMNS)])


def split_conditions(table: pl.DataFrame) -> dict[str | None, pl.DataFrame]:
    """Return one model's rows by the text of their condition, with `length` in tokens. It needs token counts."""
    names = (*QUESTION, "source_question", "answer", "correct", "logprob", "characters", *_CONDITION_COLUMNS)
    varying = list_varying_columns(table, _CONDITION_COLUMNS)
    tokens = pl.lit(get_token_counts(table))
    table = table.select("model", pl.selectors.by_name(names, require_all=False), length=tokens)
    groups: dict[str | None, list[pl.DataFrame]] = {}
    for key, rows in table.group_by("model", *varying, maintain_order=True):
        label = ", ".join(filter(None, map(_describe_value, varying, key[1:]))) or None
        if rows["length"].count():
            groups.setdefault(label, []).append(
                rows.with_columns(pl.col("length").fill_null(strategy="mean"))
            )
    return {label: pl.concat(frames) for label, frames in groups.items()}


def _find_shared_keys(keys: list[pl.Series]) -> tuple[pl.Series, np.ndarray]:
    """Return the entry of `keys` whose size times the entries that cover it is largest, and a mask of those."""
    keys = [values.unique() for values in keys]
    sizes = np.array([len(values) for values in keys])
    columns = pl.concat(keys).rank("dense").to_numpy()
    membership = sparse.csr_array((np.ones(len(columns)), (np.repeat(np.arange(len(keys)), sizes), columns)))
    is_covered = (membership @ membership.T).toarray() >= MIN_COVERAGE * sizes[:, None]
    best = (sizes * is_covered.sum(axis=1)).argmax()
    return keys[best], is_covered[best]


def align_conditions[Key](
    conditions: Mapping[Key, pl.DataFrame],
) -> tuple[pl.Series, dict[Key, pl.DataFrame]]:
    """Return the sorted keys of the shared questions, and the rows of those for each condition that covers them.

    The key replaces `question`. It is the source's text, which survives reordering, unless the ids match more
    conditions, as they do under different prompt templates.
    """
    candidates = [
        (
            expression,
            *_find_shared_keys([rows.select(expression).to_series() for rows in conditions.values()]),
        )
        for expression in (pl.col("source_question").cast(pl.String), pl.concat_str(QUESTION, separator="/"))
    ]
    expression, keys, is_included = max(candidates, key=lambda candidate: candidate[2].sum())
    return keys.sort(), {
        name: rows.with_columns(question=expression, dataset=pl.lit("")).filter(
            pl.col("question").is_in(keys.implode())
        )
        for (name, rows), has_questions in zip(conditions.items(), is_included, strict=True)
        if has_questions
    }
