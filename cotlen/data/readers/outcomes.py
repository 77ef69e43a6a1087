"""Whether each request stopped, was truncated or failed, from what its row states."""

import re
from typing import Any

import polars as pl

from cotlen.data.readers import name_patterns, values
from cotlen.data.readers.batch import Batch
from cotlen.data.readers.fields import normalize_name

_TRUNCATION_REASONS = {"length", "maxtokens", "modellength", "maxlength", "maxoutputtokens", "maxnewtokens"}
_TRUNCATION_REASONS |= {"maxcompletiontokens", "tokenlimit", "limit", "truncated", "incomplete"}
_TRUNCATION_REASONS |= {"modelcontextwindowexceeded"}
_FAILURE_REASON = re.compile(
    r"error|abort|cancel|fail|timeout|timedout|exception|interrupt|filter|safety|recitation|block"
    r"|prohibited|refusal|guardrail|insufficient|ratelimit"
)
_ERROR_STATUSES = {"error", "apierror", "exception", "timeout", "ratelimited"}
_NO_ERROR_WORDS = values.NULL_WORDS | {"false", "0", "0.0", "no", "ok", "success", "{}", "[]"}
# An `error` field may also hold a grader's message, such as "AssertionError".
_REQUEST_ERROR = re.compile(
    r"^(?:true|4(?:0\d|13|22|29)|5(?:0[0-4]|2\d))$|\bcode\W+[45]\d\d\b|time.?out|timed out|rate.?limit|connect"
    r"|overloaded|unavailable|gateway|\bapi|http|server|request|quota|cancel|expired"
)
_ERROR_RESPONSE = re.compile(
    r"(?i)error|exception|traceback|failed|time.?out|timed out|rate.?limit|no.response"
)
_MIN_TRUNCATED_TOKENS = 16  # an empty response that consumed this many tokens ran out of them while thinking


def _parse_finish_reason(value: Any) -> str | None:
    """SGLang writes a finish reason as an object with a `type`."""
    return values.parse_text(value.get("type") if isinstance(value, dict) else value)


def _classify_finish_reason(reason: str | None) -> str | None:
    name = normalize_name(reason or "").rpartition("finishreason.")[2]
    if name in values.NULL_WORDS or name in ("unknown", "other"):
        return None
    if name in _TRUNCATION_REASONS:
        return "truncated"
    return "failed" if _FAILURE_REASON.search(name) else "stopped"


def _classify_error(value: Any) -> str | None:
    """Return "request" for the error of a request, "other" for any other message, or None."""
    if isinstance(value, dict):
        value = value if any(value.values()) else None
    text = (values.parse_text(value) or "").lower()
    return None if text in _NO_ERROR_WORDS else "request" if _REQUEST_ERROR.search(text) else "other"


def is_placeholder(response: str) -> bool:
    """Whether `response` resembles a serialized null or an error message."""
    if "\n" in response.strip():
        return response.startswith("Traceback")
    return response.strip().lower() in values.NULL_WORDS or bool(_ERROR_RESPONSE.search(response, 0, 30))


def read_outcome_columns(batch: Batch) -> dict[str, list[Any]]:
    reasons = batch.read_column("finish_reason", _parse_finish_reason)
    classes = {reason: _classify_finish_reason(reason) for reason in set(reasons)}
    errors = batch.read_column("error", _classify_error)
    if batch.has_role("status"):
        statuses = batch.read_column("status", lambda value: normalize_name(str(value)) in _ERROR_STATUSES)
        errors = ["request" if is_error else error for is_error, error in zip(statuses, errors, strict=True)]
    truncated = batch.read_column("truncated")
    if name_patterns.suggests_completion(batch.mapping.fields.get("truncated", "")):
        truncated = [None if is_finished is None else not is_finished for is_finished in truncated]
    return {
        "finish_reason": reasons,
        "finish_class": [classes[reason] for reason in reasons],
        "error_class": errors,
        "truncated": truncated,
        "forced": batch.read_column("forced"),
    }


def classify_outcomes(frame: pl.DataFrame, drop_empty: bool | None) -> pl.DataFrame:
    """Set `stopped`, `truncated`, `failed` and `may_have_failed`.

    A row without output is a failed request only if it states no grade and no finish reason. Otherwise it is a
    sample. `may_have_failed` marks the samples that resemble failures, which `drop_empty` settles either way.
    """
    finish, error = pl.col("finish_class").fill_null(""), pl.col("error_class").fill_null("")
    is_forced = pl.col("forced").fill_null(False)  # the budget ended the thinking, and the answer follows
    is_graded = pl.col("file_correct").is_not_null()
    is_correct = pl.col("file_correct").fill_null(False)
    is_empty = pl.col("is_empty").fill_null(pl.col("length").is_null())
    has_thinking = pl.col("has_thinking").fill_null(False)
    has_no_output = is_empty & ~has_thinking
    is_stated_truncated = pl.col("truncated").fill_null(False) | (finish == "truncated")
    is_stopped = (finish == "stopped") | pl.col("truncated").eq_missing(False) | is_forced
    token_count = pl.max_horizontal("tokens", "reasoning_tokens")
    ran_out = (is_empty & (has_thinking | (token_count >= _MIN_TRUNCATED_TOKENS))).fill_null(False)
    ran_out |= (pl.col("tokens") == pl.col("max_tokens")).fill_null(False)
    frame = frame.with_columns(
        stopped=is_stopped,
        truncated=(is_stated_truncated | pl.col("unfinished") | (ran_out & ~is_stopped)) & ~is_forced,
    )
    has_ended = (finish == "stopped") | pl.col("truncated") | is_forced
    # Beside a whole response and its grade, an error such as "timeout" is the grader's.
    is_whole = is_graded & (pl.col("steps") > 1).fill_null(False) & pl.col("is_empty").eq_missing(False)
    has_failed = (finish == "failed") | ((error == "request") & ~is_whole)
    has_failed |= (error != "") & has_no_output & (finish != "stopped")
    if drop_empty is not False:
        has_failed |= has_no_output & ~is_graded & ~has_ended
    has_no_length = pl.col("length").eq_missing(0) & pl.col("budget").ne_missing(0)
    is_suspect = (has_no_output | has_no_length | (error == "request")) & pl.col("answer").is_null()
    is_suspect |= pl.col("is_placeholder").fill_null(False) & (pl.col("answer") != pl.col("gold")).fill_null(
        True
    )
    is_suspect &= ~has_ended & ~is_correct
    failed = (has_failed & ~is_correct) | (is_suspect & bool(drop_empty))
    return frame.with_columns(failed=failed, may_have_failed=is_suspect & ~failed & (drop_empty is None))
