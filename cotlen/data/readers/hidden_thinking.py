"""Measure the models whose text lacks some of the tokens that they generated."""

import polars as pl

from cotlen.data.lengths import COUNTERS

_MIN_HIDDEN_FRACTION = 0.02
_MIN_COUNTED_FRACTION = 0.9


def measure_hidden_thinking(table: pl.DataFrame, length_option: str | None, notes: list[str]) -> pl.DataFrame:
    """Where a model's text is incomplete, take `length` from its token counts or set `length_unknown`."""
    # A harness that strips thinking at its closing marker leaves it only in the truncated responses.
    is_stripped = (
        (pl.col("opened").sum() >= 3) & ~pl.col("closed").any() & (pl.col("truncated").mean() <= 0.95)
    )
    is_incomplete = (pl.col("hidden").mean() >= _MIN_HIDDEN_FRACTION) | is_stripped
    tokens = pl.when(pl.col("tokens").count() > 0).then("tokens").otherwise("reasoning_tokens")
    table = table.with_columns(
        is_incomplete=is_incomplete.over("model").fill_null(False), counted=tokens.over("model")
    )
    models = table.filter(pl.col("is_incomplete") & pl.col("is_text_length")).group_by(
        "model", maintain_order=True
    )
    counted_models, unknown_models = [], []
    for model, fraction in models.agg(pl.col("counted").is_not_null().mean()).rows():
        cause = f"The text of {model} lacks some or all of its thinking"
        if length_option in COUNTERS or fraction < _MIN_COUNTED_FRACTION:
            remedy = "Omit --length to use" if fraction == 1 else "The analysis needs"
            notes.append(
                f"{cause}, so its length is unknown. {remedy} the token count of each response (--tokens)."
            )
            unknown_models.append(model)
        else:
            notes.append(f"{cause}, so its length is the file's token count.")
            counted_models.append(model)
    is_counted = pl.col("model").is_in(counted_models)
    return table.with_columns(
        *(pl.when(~pl.col("is_incomplete")).then(name).alias(name) for name in ("steps", "characters")),
        *(pl.when(is_counted).then("counted").otherwise(name).alias(name) for name in ("length", "tokens")),
        unit=pl.when(is_counted).then(pl.lit("tokens")).otherwise("unit"),
        length_unknown=pl.when(pl.col("model").is_in(unknown_models)).then(True).otherwise("length_unknown"),
    )


def mark_missing_lengths(table: pl.DataFrame, notes: list[str]) -> pl.DataFrame:
    """Keep the samples that have no length: set `length_unknown`, with the model's mean as `length`."""
    length = pl.col("length")
    if missing_count := table["length"].null_count():
        notes.append(
            f"{missing_count:,} samples have no length. They count toward accuracy, and in no test of length."
        )
    return table.with_columns(
        length.fill_null(length.mean().over("model")).fill_null(0),
        length_unknown=pl.when(length.is_null()).then(True).otherwise("length_unknown"),
    )
