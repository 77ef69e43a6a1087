"""Measure the models whose text lacks some of the tokens that they generated."""

import polars as pl

from cotlen.data.lengths import COUNTERS, estimate_max_tokens

_MIN_HIDDEN_FRACTION = 0.02
_MIN_COUNTED_FRACTION = 0.9
_SPECIAL_TOKEN_ALLOWANCE = 16


def exceeds_text(token_count: float | None, text: str) -> bool:
    """Whether `token_count` is more than any common tokenizer gives for `text`."""
    if token_count is None or token_count <= _SPECIAL_TOKEN_ALLOWANCE + len(text) / 2:
        return False
    return token_count > _SPECIAL_TOKEN_ALLOWANCE + estimate_max_tokens(text)


def _find_incomplete_models(table: pl.DataFrame) -> list[str]:
    is_complete = ~pl.col("truncated")
    # A harness that strips thinking at its closing marker leaves it only in the truncated responses.
    is_unclosed = pl.col("opened") & ~pl.col("closed")
    is_stripped = (is_unclosed.sum() >= 3) & ~pl.col("closed").any() & (is_complete.mean() >= 0.05)
    # If the chat template opened the thinking, only the gap in length shows it.
    is_cut = pl.col("truncated") | pl.col("answer").is_null()
    characters = pl.col("characters")
    has_length_gap = (
        (is_cut.sum() >= 5)
        & (pl.col("steps").filter(~is_cut).quantile(0.9) <= 1)
        & (characters.filter(is_cut).quantile(0.25) > 10 * characters.filter(~is_cut).quantile(0.99))
    )
    is_hidden = pl.col("hidden").mean() >= _MIN_HIDDEN_FRACTION
    models = table.group_by("model", maintain_order=True).agg(
        is_incomplete=is_hidden | is_stripped | has_length_gap
    )
    return models.filter("is_incomplete")["model"].to_list()


def measure_hidden_thinking(table: pl.DataFrame, length_option: str | None, notes: list[str]) -> pl.DataFrame:
    """Where a model's text is incomplete, take `length` from its token counts or set `length_unknown`."""
    for model in _find_incomplete_models(table):
        is_model = pl.col("model") == model
        rows = table.filter(is_model)
        table = table.with_columns(
            pl.when(~is_model).then(name).alias(name) for name in ("steps", "characters")
        )
        if not rows["is_text_length"].any():
            continue
        tokens, reasoning_tokens = pl.col("tokens"), pl.col("reasoning_tokens")
        if rows.select((tokens < reasoning_tokens).any()).item():  # this provider counts the two separately
            tokens = tokens + reasoning_tokens.fill_null(0)
        elif rows["tokens"].null_count() == rows.height:
            tokens = reasoning_tokens
        missing_count = rows.select(tokens.null_count()).item()
        cause = f"The text of {model} lacks some or all of its thinking"
        if length_option in COUNTERS or missing_count > (1 - _MIN_COUNTED_FRACTION) * rows.height:
            remedy = "Omit --length to use" if missing_count == 0 else "The analysis needs"
            notes.append(f"{cause}, so its length is unknown. {remedy} the token count of each response.")
            table = table.with_columns(
                length_unknown=pl.when(is_model).then(True).otherwise("length_unknown")
            )
            continue
        dropped = (
            f" {missing_count:,} responses have no token count and are left out." if missing_count else ""
        )
        notes.append(f"{cause}, so its length is the file's token count.{dropped}")
        table = table.with_columns(
            length=pl.when(is_model).then(tokens).otherwise("length"),
            tokens=pl.when(is_model).then(tokens).otherwise("tokens"),
            unit=pl.when(is_model).then(pl.lit("tokens")).otherwise("unit"),
        ).drop_nulls("length")
    return table
