"""Reduce a batch of responses to the columns that the analysis needs, so that their text can be freed."""

from collections.abc import Callable
from hashlib import blake2b
from operator import add, or_
from typing import Any

import polars as pl

from cotlen.data.lengths import COUNTERS
from cotlen.data.readers import values
from cotlen.data.readers.answers import read_answer_columns
from cotlen.data.readers.columns import Batch
from cotlen.data.readers.failures import (
    classify_finish_reason,
    is_error_status,
    is_placeholder,
    is_request_error,
    parse_finish_reason,
)
from cotlen.data.readers.fields import get_role_names, normalize_name
from cotlen.data.readers.hidden_thinking import exceeds_text
from cotlen.data.readers.settings import read_settings
from cotlen.grading.thinking import split_thinking

_MIN_TRUNCATED_TOKENS = 16  # an empty response that consumed this many tokens ran out of them while thinking
_SENTENCE_ENDINGS = frozenset(".!?$}])>*`\"'。！？”")
_SUMMARY_FIELDS = {"reasoningsummary", "thinkingsummary", "thoughtsummary"}

SCHEMA: dict[str, Any] = {
    **dict.fromkeys(["model", "dataset", "id", "row_id", "text", "source", "location"], pl.String),
    **dict.fromkeys(["unit", "answer", "gold", "finish_reason", "seed", "sample_number"], pl.String),
    **dict.fromkeys(["setting", "reasoning_effort"], pl.String),
    **dict.fromkeys(["length", "steps", "words", "characters", "difficulty", "logprob"], pl.Float64),
    **dict.fromkeys(["tokens", "reasoning_tokens", "requested_length", "budget", "max_tokens"], pl.Float64),
    **dict.fromkeys(["digest", "position"], pl.Int64),  # the hash of the text, and its index in a list
    **dict.fromkeys(["file_correct", "truncated", "oversized", "failed", "stopped"], pl.Boolean),
    **dict.fromkeys(["opened", "closed", "has_thinking", "hidden", "ends_abruptly"], pl.Boolean),
    **dict.fromkeys(["is_prompt", "is_text_length", "length_unknown", "forced"], pl.Boolean),
}


def measure_batch(
    batch: Batch, kind: str | None, count_tokens: Callable[[str], int] | None, notes: list[str]
) -> pl.DataFrame:
    """Return one row per sample, with the populated columns of `SCHEMA`. Answers are not yet compared."""
    thinking_texts, response_texts = _read_texts(batch)
    columns = _read_status(batch, thinking_texts, response_texts, notes)
    failed = columns["failed"]
    if not all(failed):  # otherwise the records may lack every other field
        columns |= _read_identifiers(batch, failed)
        texts = list(filter(None, (thinking_texts, response_texts)))
        if texts:
            features, texts[-1] = _inspect_texts(batch, thinking_texts, response_texts, columns, notes)
            columns |= features
        columns |= _measure_lengths(batch, texts, count_tokens, failed, notes)
        answers = read_answer_columns(batch, response_texts, thinking_texts, kind, columns, notes)
        columns |= answers | {"truncated": list(map(or_, answers["truncated"], columns["truncated"]))}
        columns["seed"] = batch.read_column("seed")
        columns["sample_number"] = batch.read_optional_column("sample_number", _parse_identifier, notes)
        if batch.sample_counts:
            columns["position"] = [index for count in batch.sample_counts for index in range(count)]
        columns["requested_length"] = batch.read_column("requested_length", _parse_optional_length)
        columns["logprob"] = batch.read_optional_column("logprob", values.parse_number, notes)
        columns["difficulty"] = batch.read_optional_column("difficulty", values.parse_difficulty, notes)
        if (
            "length_unknown" in batch.field_names and batch.sample_counts is None
        ):  # a sample table that is read again
            columns["length_unknown"] = [
                values.parse_boolean(x) or None for x in batch.get_raw_column("length_unknown")
            ]
        columns |= read_settings(batch, notes)
    # Columns without values are omitted, because they would take memory in every batch.
    frame = pl.DataFrame(
        pl.Series(name, column, dtype=SCHEMA.get(name, pl.Categorical), strict=False)
        for name, column in ({"answer": [None] * len(failed), "gold": [None] * len(failed)} | columns).items()
        if name in ("answer", "gold") or column.count(None) < len(column)
    )
    if "tokens" in frame.columns and "max_tokens" in frame.columns:
        is_at_limit = (pl.col("tokens") == pl.col("max_tokens")).fill_null(False) & ~pl.col("stopped")
        frame = frame.with_columns(truncated=pl.col("truncated") | is_at_limit)
    if "forced" in frame.columns:  # the budget ended the thinking, and the answer follows
        frame = frame.with_columns(truncated=pl.col("truncated") & pl.col("forced").ne_missing(True))
    return frame


def _read_token_counts(batch: Batch, role: str, notes: list[str]) -> list[float | None]:
    counts = batch.read_optional_column(role, _parse_optional_length, notes)
    field = batch.get_field(role) if batch.sample_counts and counts.count(None) < len(counts) else None
    if field and batch.sample_counts:  # one count for a list of responses is their total
        pairs = zip(batch.get_raw_column(field), batch.sample_counts, strict=True)
        if any(count > 1 and isinstance(value, int | float | str) for value, count in pairs):
            return [None] * len(counts)
    return counts


def _read_status(
    batch: Batch, thinking_texts: list[str] | None, response_texts: list[str] | None, notes: list[str]
) -> dict[str, Any]:
    """Whether each request stopped, was truncated or failed, and how many tokens it used."""
    reasons = batch.read_column("finish_reason", parse_finish_reason)
    classes = {reason: classify_finish_reason(reason) for reason in set(reasons)}
    flags = batch.read_optional_column("truncated", values.parse_boolean, notes)
    tokens, reasoning_tokens = (_read_token_counts(batch, x, notes) for x in ("tokens", "reasoning_tokens"))
    truncated = [bool(flag) or classes[x] == "truncated" for x, flag in zip(reasons, flags, strict=True)]
    stopped = [flag is False or classes[x] == "stopped" for x, flag in zip(reasons, flags, strict=True)]
    forced = batch.read_optional_column("forced", values.parse_boolean, notes)
    if any(forced):
        stopped = list(map(or_, stopped, map(bool, forced)))
    errors = batch.read_optional_column("error", is_request_error, notes)
    failed = [bool(error) or classes[x] == "failed" for x, error in zip(reasons, errors, strict=True)]
    if texts := response_texts or thinking_texts:
        if "status" in batch.field_names:  # beside a whole response, a status is a grader's
            for index, status in enumerate(batch.repeat_per_sample(batch.get_raw_column("status"))):
                failed[index] |= is_error_status(status) and "\n" not in texts[index]
        empty_indices = [index for index, text in enumerate(texts) if is_placeholder(text)]
        golds = (
            batch.read_optional_column("gold", lambda value: str(value).strip().lower(), [])
            if empty_indices
            else []
        )
        for index in empty_indices:
            text = texts[index].strip().lower()
            if text and text == golds[index]:  # "None" can be the answer
                continue
            has_thinking = bool(response_texts and thinking_texts and thinking_texts[index].strip())
            token_count = max(tokens[index] or 0, reasoning_tokens[index] or 0)
            if not stopped[index] and (has_thinking or (not text and token_count >= _MIN_TRUNCATED_TOKENS)):
                truncated[index] = True
            failed[index] |= not (truncated[index] or has_thinking or forced[index])
    elif batch.has_role("length"):
        lengths = batch.read_column("length", _parse_optional_length)
        is_token_count = normalize_name(str(batch.get_field("length")).lstrip("@")) in get_role_names(
            "tokens"
        )
        grades = batch.read_optional_column("correct", values.parse_score, []) if 0 in lengths else []
        for index, length in enumerate(lengths):
            is_empty = length == 0 and is_token_count and not batch.has_role("budget") and not grades[index]
            failed[index] |= length is None or (is_empty and not truncated[index])
    return {
        "location": batch.locations,
        "finish_reason": reasons,
        "tokens": tokens,
        "reasoning_tokens": reasoning_tokens,
        "truncated": truncated,
        "stopped": stopped,
        "forced": forced,
        "failed": failed,
    }


def _inspect_texts(
    batch: Batch,
    thinking_texts: list[str] | None,
    response_texts: list[str] | None,
    status: dict[str, Any],
    notes: list[str],
) -> tuple[dict[str, Any], list[str]]:
    """What later stages need to know of each text, and the responses without a leading opening marker."""
    responses = response_texts or thinking_texts or []
    separate = thinking_texts if response_texts and thinking_texts else [""] * len(responses)
    stripped = batch.read_optional_column("thinking_stripped", values.parse_boolean, notes)
    has_summary = any(
        normalize_name(name) in _SUMMARY_FIELDS and any(batch.get_raw_column(name))
        for name in batch.field_names
    )
    inline, _, opened, closed = map(list, zip(*map(split_thinking, responses), strict=True))
    hidden = [False] * len(responses)
    if has_summary or any(stripped) or any(status["tokens"]) or any(status["reasoning_tokens"]):
        for index, reasoning_tokens in enumerate(status["reasoning_tokens"]):
            thinking = separate[index] or inline[index]
            hidden[index] = (
                exceeds_text(status["tokens"][index], separate[index] + responses[index])
                or exceeds_text(reasoning_tokens, thinking)
                or (not thinking and bool(reasoning_tokens or stripped[index] or has_summary))
            )
    if any(opened):  # the length must not depend on whether the chat template supplied the marker
        responses = [
            response[max(0, response.find(thinking.lstrip()[:16], 0, 80)) :] if is_opened else response
            for response, thinking, is_opened in zip(responses, inline, opened, strict=True)
        ]
    texts = list(map(str.strip, map(add, separate, responses)))
    features = {
        "digest": [hash(text.replace("\r\n", "\n") if "\r" in text else text) for text in texts],
        "ends_abruptly": [text[-1:] not in _SENTENCE_ENDINGS for text in texts],
        "has_thinking": list(map(bool, separate)),
    }
    return features | {"opened": opened, "closed": closed, "hidden": hidden}, responses


def _parse_optional_length(value: Any) -> float | None:
    return None if values.parse_number(value) is None else values.parse_length(value)


def _parse_identifier(value: Any) -> str | None:
    """Return an id unchanged, and a text of more than 64 characters as its digest."""
    text = values.parse_text(value)
    if text and text.endswith(".0") and text[:-2].isdigit():  # as a spreadsheet may write a whole number
        return text[:-2]
    return (
        text if text is None or len(text) <= 64 else "#" + blake2b(text.encode(), digest_size=8).hexdigest()
    )


def _read_identifiers(batch: Batch, failed: list[bool]) -> dict[str, Any]:
    is_prompt = "question" not in batch.user_fields and normalize_name(batch.get_field("text") or "") in (
        "prompt",
        "input",
        "query",
    )
    columns: dict[str, Any] = {"is_prompt": [is_prompt] * len(failed)}
    for role in ("id", "text", "row_id"):
        is_overridden = role != "id" and "question" in batch.user_fields
        columns[role] = (
            [None] * len(batch.locations) if is_overridden else batch.read_column(role, _parse_identifier)
        )
    if identifying_role := next((role for role in ("id", "text", "row_id") if batch.has_role(role)), None):
        batch.require_values(columns[identifying_role], "the question", failed)
    elif batch.sample_counts is None:
        raise batch.build_missing_field_error("the question", "--question")
    else:  # a record with a list of samples is a question
        columns["id"] = [f"{batch.name}, {location}" for location in batch.locations]
    for role in ("model", "dataset", "source"):
        columns[role] = batch.read_column(role)
    if batch.has_role("model"):
        batch.require_values(columns["model"], "the model", failed)
        if None in columns["model"]:  # a failed request without a model belongs to no question
            for role in ("id", "text", "row_id"):
                columns[role] = [
                    model and x for model, x in zip(columns["model"], columns[role], strict=True)
                ]
    if batch.has_role("source_dataset") and batch.has_role("source_id"):
        pairs = zip(batch.read_column("source_dataset"), batch.read_column("source_id"), strict=True)
        columns["source"] = [f"{dataset}/{id}" if id else None for dataset, id in pairs]
    return columns


def _read_texts(batch: Batch) -> tuple[list[str] | None, list[str] | None]:
    """Return the separately stored thinking and the responses. Either is None if the file has none."""
    thinking_texts = response_texts = None
    if batch.has_role("response"):
        if not batch.has_role("error"):  # the record of a failed request may have no response field
            batch.require_field("response")
        response_texts = batch.read_column("response", lambda value: value)
        if set(map(type, response_texts)) != {str}:
            embedded_thinking, response_texts = map(
                list, zip(*batch.read_column("response", values.parse_response), strict=True)
            )
            thinking_texts = embedded_thinking if any(embedded_thinking) else None
    if batch.has_role("reasoning"):
        separate_thinking = [text for _, text in batch.read_column("reasoning", values.parse_response)]
        thinking_texts = (
            [
                separate or embedded
                for separate, embedded in zip(separate_thinking, thinking_texts, strict=True)
            ]
            if thinking_texts
            else separate_thinking
        )
    if thinking_texts and response_texts:  # some servers give the thinking in both fields
        thinking_texts = [
            "" if thinking and thinking.strip() in response and split_thinking(response).closed else thinking
            for thinking, response in zip(thinking_texts, response_texts, strict=True)
        ]
    return thinking_texts, response_texts


def _measure_lengths(
    batch: Batch,
    texts: list[list[str]],
    count_tokens: Callable[[str], int] | None,
    failed: list[bool],
    notes: list[str],
) -> dict[str, Any]:
    """Return the length columns. `texts` holds the thinking, the responses, or both."""

    def count_units(counter: Callable[[str], int]) -> list[int]:
        counts = [map(counter, part) for part in texts]
        return list(map(add, *counts) if len(counts) == 2 else counts[0])

    columns: dict[str, Any] = {
        name: count_units(COUNTERS[name])
        if texts
        else batch.read_optional_column(name, values.parse_number, notes)
        for name in ("steps", "characters")
    }
    if texts:  # a cheap count of words, used only to detect a limit
        columns["words"] = count_units(lambda text: text.count(" ") + text.count("\n"))
    unit = batch.user_fields.get("length")
    is_text_length = [True] * len(failed)
    if unit is None and texts and not (batch.has_role("unit") and "length" in batch.field_names):
        unit = "steps"  # unless this is a sample table, which states its own unit
    if count_tokens and texts:
        unit, lengths = (
            "tokens",
            count_units(lambda text: count_tokens(text.encode(errors="replace").decode())),
        )
    elif unit in COUNTERS and texts:
        lengths = columns[unit] = count_units(COUNTERS[unit]) if unit == "words" else columns[unit]
    elif batch.has_role("length"):
        lengths, unit = (
            batch.read_column("length", _parse_optional_length),
            str(batch.get_field("length")).lstrip("@"),
        )
        batch.require_values(lengths, unit, failed)
        is_text_length = [False] * len(failed)
        if normalize_name(unit) == "length" and batch.has_role("unit"):
            units = batch.read_column("unit")
            batch.require_values(units, "the unit", failed)
            return columns | {"length": lengths, "unit": units}
        unit = next(
            (
                standard_unit
                for standard_unit in ("tokens", "steps")
                if normalize_name(unit) in get_role_names(standard_unit)
            ),
            unit,
        )
    elif unit == "tokens":
        raise batch.build_missing_field_error(
            "a token count", "--length FIELD, or count with --tokenizer tokenizer.json"
        )
    else:
        raise batch.build_missing_field_error("the response or its length", "--response or --length")
    return columns | {"length": lengths, "unit": [unit] * len(lengths), "is_text_length": is_text_length}
