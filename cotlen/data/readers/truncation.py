"""Find truncated responses that no finish reason reports."""

import numpy as np
import polars as pl

from cotlen.data.readers.sample_keys import ASSIGNED, QUESTION, has_values, select_populated

_MIN_QUESTION_COUNT = 3  # with fewer, one repeated response could form the peak
_MIN_RESPONSE_COUNT = 5
_MIN_DISTINCT_LENGTHS = 7
_NEIGHBOR_COUNT = 4
_TOKEN_TOLERANCE = 0.002  # counts of re-tokenized text differ slightly from the limit


def mark_open_thinking(table: pl.DataFrame, notes: list[str]) -> pl.DataFrame:
    """Remove the answers of responses that end inside thinking which the chat template opened."""
    is_closed = pl.col("closed") & ~pl.col("opened")
    if not table.select(is_closed.any()).item():
        return table
    is_unmarked = ~(pl.col("closed") | pl.col("opened") | pl.col("has_thinking"))
    looks_complete = is_unmarked & ~pl.col("truncated") & ~pl.col("ends_abruptly")
    # One stray closing marker is no evidence of a template.
    has_template = (4 * is_closed.sum() >= looks_complete.sum()).over("model") & is_closed.any().over("model")
    # Where a hybrid model ran with thinking off, responses are complete, unmarked and shorter.
    run = ["model", "file", *select_populated(table, "setting", *ASSIGNED)]
    closed_length = pl.col("characters").filter(is_closed).median().over("model")
    is_thinking_off = (looks_complete.mean().over(run) > 0.5) & (
        (pl.col("characters").filter(looks_complete).median().over(run) < closed_length)
        | (pl.col("stopped").filter(looks_complete).mean().over(run) > 0.5)
    )
    is_open = has_template & is_unmarked & ~pl.col("stopped") & ~is_thinking_off
    table = table.with_columns(is_open=is_open.fill_null(False))
    if count := table["is_open"].sum():
        notes.append(
            f"{count:,} responses lack the marker that closes the model's thinking, "
            "so they count as truncated and have no answer."
        )
    return table.with_columns(
        answer=pl.when(~pl.col("is_open")).then("answer"),
        oversized=pl.col("oversized") & ~pl.col("is_open"),
        truncated=pl.col("truncated") | pl.col("is_open"),
    )


def mark_length_limits(table: pl.DataFrame, notes: list[str]) -> pl.DataFrame:
    """Set `truncated` where many responses share the maximal length and no finish reason says "stop"."""
    is_undecided = ~(pl.col("stopped") | pl.col("truncated"))
    # Lengths accumulate at an assigned budget or a requested length by design.
    is_free = pl.col("budget").is_infinite().fill_null(True)
    is_free &= pl.col("requested_length").ne_missing(pl.col("length"))
    if not table.select((is_undecided & is_free).any()).item():
        return table
    keys = list(
        dict.fromkeys(["model", *select_populated(table, "max_tokens", "setting"), "file", "dataset"])
    )
    measures = select_populated(table, "tokens", "length", "steps", "words", "characters")
    rows = table.select(
        *keys,
        *measures,
        *select_populated(table, "requested_length", "ends_abruptly"),
        "unit",
        "correct",
        index=pl.int_range(pl.len()),
        question=pl.struct(QUESTION).hash(),
        is_answered=pl.col("answer").is_not_null(),
        is_undecided=is_undecided,
        is_free=is_free,
    ).filter("is_free")
    is_limited = np.zeros(table.height, dtype=bool)
    # A limit can apply to a whole model, or to one of its settings, files or datasets.
    group_count = 0
    for key_count in range(1, len(keys) + 1):
        groups = rows.partition_by(keys[:key_count]) if rows.n_unique(keys[:key_count]) > group_count else []
        group_count = max(group_count, len(groups))
        for group in groups:
            if group.height >= 4 * _MIN_RESPONSE_COUNT and group["is_undecided"].any():
                is_limited[_find_limited_rows(group, measures).filter("is_undecided")["index"]] = True
    if is_limited.any():
        notes.append(
            f"{is_limited.sum():,} responses stop at a maximal length, so they count as truncated "
            "although no finish reason says so."
        )
    return table.with_columns(truncated=pl.col("truncated") | pl.Series(is_limited))


def _find_limited_rows(rows: pl.DataFrame, measures: list[str]) -> pl.DataFrame:
    has_request = has_values(rows, "requested_length")
    for measure in measures:
        is_tokens = measure == "tokens" or (measure == "length" and rows["unit"][0] == "tokens")
        is_repeated = measure == "length" and rows["unit"][0] in measures and not is_tokens
        if rows[measure].null_count() == rows.height or is_repeated or (has_request and not is_tokens):
            continue
        peak = _find_terminal_peak(rows, measure, is_tokens)
        if not peak.is_empty():
            return peak
    if has_values(rows, "ends_abruptly"):
        return _find_abrupt_band(rows)
    return rows.clear()


def _find_terminal_peak(rows: pl.DataFrame, measure: str, is_tokens: bool) -> pl.DataFrame:
    """The rows at the maximum of `measure`, if they far outnumber those at each of the next lower values."""
    length = pl.col(measure)
    maximum = rows.select(length.max()).item()
    width = float(int(_TOKEN_TOLERANCE * maximum)) if is_tokens else 0
    peak = rows.filter(length >= maximum - width)
    if peak.height < _MIN_RESPONSE_COUNT or peak["question"].n_unique() < _MIN_QUESTION_COUNT:
        return rows.clear()
    below = rows.filter(length < maximum - width)
    bins = below.group_by(((maximum - length) // (width + 1) if width else -length).alias("bin")).agg(
        pl.len(), pl.col("correct").sum(), pl.col("is_answered").sum()
    )
    if bins.height < _MIN_DISTINCT_LENGTHS - 1:
        return rows.clear()
    neighbors = bins.sort("bin").head(_NEIGHBOR_COUNT)
    neighbor_count = int(neighbors["len"].sum())
    expected = max(neighbor_count / _NEIGHBOR_COUNT, neighbors["len"][0])
    # The square root stabilizes a Poisson count's standard deviation at 1/2.
    is_peak = peak.height >= 1.5 * expected and np.sqrt(peak.height) - np.sqrt(expected) >= 1.7
    if is_tokens:
        is_isolated = expected <= 1.5 and peak.height >= 5 * expected
        return peak if is_peak or is_isolated else rows.clear()

    # Other units have natural peaks too, so the outcomes must also drop at the maximum.
    def drops_at_peak(column: str, ratio: float) -> bool:
        return int(peak[column].sum()) / peak.height < ratio * int(neighbors[column].sum()) / neighbor_count

    is_mostly_answered = neighbors["is_answered"].sum() >= 0.9 * neighbor_count
    is_limit = is_peak and (drops_at_peak("correct", 0.75) or drops_at_peak("is_answered", 0.75))
    return peak if is_limit or (is_mostly_answered and drops_at_peak("is_answered", 0.5)) else rows.clear()


def _find_abrupt_band(rows: pl.DataFrame) -> pl.DataFrame:
    """The long responses that end mid-sentence. A token limit spreads them over a band of character counts."""
    characters = pl.col("characters")
    is_long = characters >= 0.7 * characters.quantile(0.99)
    is_abrupt = pl.col("ends_abruptly")
    for is_cut in (is_abrupt, is_abrupt & ~pl.col("is_answered")):
        cut = rows.filter(is_long & is_cut)
        long_rate, short_rate = rows.select(
            long=is_cut.filter(is_long).mean(), short=is_cut.filter(~is_long).mean()
        ).row(0)
        is_numerous = cut.height >= _MIN_RESPONSE_COUNT and cut["question"].n_unique() >= _MIN_QUESTION_COUNT
        if is_numerous and short_rate is not None and long_rate >= max(0.3, 8 * short_rate):
            return rows.filter(
                (characters >= 0.7 * cut.select(characters.median()).item())
                & (is_cut | ~pl.col("is_answered"))
            )
    return rows.clear()
