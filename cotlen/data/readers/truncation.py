"""Find the truncated responses among those whose rows do not say how they ended."""

import polars as pl

from cotlen.data.readers.sample_keys import ASSIGNED, QUESTION, select_populated

_MIN_QUESTION_COUNT = 3  # with fewer, one repeated response could form a peak
_MIN_RESPONSE_COUNT = 5
_MIN_DISTINCT_LENGTHS = 7
_TOKEN_TOLERANCE = 0.002  # counts of re-tokenized text differ slightly from the limit


def mark_truncation(table: pl.DataFrame, assume_truncated: bool | None, notes: list[str]) -> pl.DataFrame:
    """Extend `truncated` to the responses that show a token limit, unless `assume_truncated` is False.

    A response that is truncated inside its thinking has no answer. That changes its grade, so it applies only
    where the row states the truncation, or `assume_truncated` is True.
    """
    run = ["model", *select_populated(table, "setting", *ASSIGNED)]
    # The chat template opened the thinking where responses close it without opening it.
    has_template = (pl.col("closed") & ~pl.col("opened")).mean().over(*run, "file") >= 0.1
    is_unmarked = ~(pl.col("closed") | pl.col("opened") | pl.col("has_thinking"))
    table = table.with_columns(is_in_thinking=(has_template & is_unmarked).fill_null(False))
    is_undecided = ~(pl.col("stopped") | pl.col("truncated"))
    is_inferred = pl.Series([False]).new_from_index(0, table.height)
    if assume_truncated is not False and table.select(is_undecided.any()).item():
        is_inferred = table["is_in_thinking"]
        # A limit can apply to a whole model, or to one of its settings or datasets.
        partitions = {table.n_unique(keys): keys for keys in ([*run, "dataset"], ["model"])}
        for keys in partitions.values():
            is_inferred = is_inferred | _find_limited_rows(table, keys)
        is_inferred &= table.select(is_undecided).to_series()
    if is_inferred.any() and assume_truncated is None:
        note = (
            f"{is_inferred.sum():,} responses stop at a maximal length or inside their thinking, so they count "
            "as truncated although no finish reason says so. If they are complete, pass --assume-complete."
        )
        if answered_count := (is_inferred & table["is_in_thinking"] & table["answer"].is_not_null()).sum():
            note += f" --assume-truncated also discards the {answered_count:,} answers inside such thinking."
        notes.append(note)
    has_no_answer = pl.col("is_in_thinking") & (
        pl.col("truncated") | (pl.lit(is_inferred) & bool(assume_truncated))
    )
    return table.with_columns(
        answer=pl.when(~has_no_answer).then("answer"),
        oversized=pl.col("oversized") & ~has_no_answer,
        truncated=pl.col("truncated") | pl.lit(is_inferred),
    )


def _find_limited_rows(table: pl.DataFrame, keys: list[str]) -> pl.Series:
    """Return a mask of the rows that stop at a limit of their group of `keys`."""
    # Lengths accumulate at an assigned budget or a requested length by design.
    is_free = pl.col("budget").is_infinite().fill_null(True)
    is_free &= pl.col("requested_length").ne_missing(pl.col("length"))
    rows = table.select(
        "ends_abruptly",
        group=pl.struct(keys).hash(),
        question=pl.struct(QUESTION).hash(),
        tokens=pl.when(is_free).then(
            pl.coalesce("tokens", pl.when(pl.col("unit") == "tokens").then("length"))
        ),
        characters=pl.when(is_free & pl.col("ends_abruptly").is_not_null()).then("characters"),
        is_unanswered=pl.col("answer").is_null(),
    )
    return _find_token_peak(rows) | _find_abrupt_band(rows)


def _is_numerous(mask: pl.Expr) -> pl.Expr:
    has_questions = pl.col("question").filter(mask).n_unique() >= _MIN_QUESTION_COUNT
    return ((mask.sum() >= _MIN_RESPONSE_COUNT) & has_questions).over("group")


def _find_token_peak(rows: pl.DataFrame) -> pl.Series:
    """The rows at the maximal token count, if they far outnumber those at each of the next lower counts."""
    tokens = pl.col("tokens")
    maximum = tokens.max().over("group")
    rows = rows.with_columns(bin=(maximum - tokens) // ((_TOKEN_TOLERANCE * maximum).floor() + 1))
    rows = rows.with_columns(
        size=pl.len().over("group", "bin"), rank=pl.col("bin").rank("dense").over("group")
    )
    is_maximal = pl.col("rank") == 1
    expected = pl.col("size").filter(pl.col("rank").is_between(2, 5)).mean().over("group")
    is_peak = (pl.col("size") >= 4 * expected) & (pl.col("rank").max().over("group") >= _MIN_DISTINCT_LENGTHS)
    return rows.select((is_maximal & is_peak & _is_numerous(is_maximal)).fill_null(False)).to_series()


def _find_abrupt_band(rows: pl.DataFrame) -> pl.Series:
    """The long responses that end mid-sentence. A token limit spreads them over a band of character counts."""
    characters, is_long = pl.col("characters"), pl.col("is_long")
    rows = rows.with_columns(is_long=characters >= 0.7 * characters.quantile(0.99).over("group"))
    is_limited = pl.lit(False)
    is_abrupt = pl.col("ends_abruptly")
    for is_cut, min_rate in ((is_abrupt, 0.3), (is_abrupt & pl.col("is_unanswered"), 0.1)):
        long_rate, short_rate = (is_cut.filter(mask).mean().over("group") for mask in (is_long, ~is_long))
        has_band = _is_numerous(is_long & is_cut) & (long_rate >= min_rate) & (long_rate >= 8 * short_rate)
        is_in_band = characters >= 0.7 * characters.filter(is_long & is_cut).median().over("group")
        is_limited |= (has_band & is_in_band & (is_cut | pl.col("is_unanswered"))).fill_null(False)
    return rows.select(is_limited).to_series()
