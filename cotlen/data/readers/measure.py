"""Reduce a batch of responses to the columns that the analysis needs, so that their text can be freed."""

from collections.abc import Callable
from hashlib import blake2b
from operator import add
from typing import Any

import polars as pl

from cotlen.data.lengths import COUNTERS, exceeds_text
from cotlen.data.readers import values
from cotlen.data.readers.answers import read_answer_columns
from cotlen.data.readers.batch import Batch
from cotlen.data.readers.fields import format_field_list, get_leaf_name
from cotlen.data.readers.mapping import QUESTION_ROLES
from cotlen.data.readers.outcomes import classify_outcomes, is_placeholder, read_outcome_columns
from cotlen.data.readers.settings import read_settings
from cotlen.data.usage import count_output_tokens, read_token_counts
from cotlen.grading.thinking import split_thinking

_SENTENCE_ENDINGS = frozenset(".!?$}])>*`\"'。！？”")
_MAX_ESTIMATE_RATIO = (
    1.25  # an estimated count of reasoning tokens can exceed the output count that includes it
)
_BATCH_COLUMNS = ("finish_class", "error_class", "unfinished", "is_empty", "is_placeholder")

SCHEMA: dict[str, Any] = {
    **dict.fromkeys(["model", "dataset", "id", "row_id", "text", "source", "location"], pl.String),
    **dict.fromkeys(["unit", "answer", "gold", "finish_reason", "seed", "sample_number"], pl.String),
    **dict.fromkeys(["setting", "reasoning_effort", "finish_class", "error_class"], pl.String),
    **dict.fromkeys(["length", "steps", "characters", "difficulty", "logprob"], pl.Float64),
    **dict.fromkeys(["tokens", "reasoning_tokens", "requested_length", "budget", "max_tokens"], pl.Float64),
    **dict.fromkeys(["digest", "position"], pl.Int64),  # the hash of the text, and its index in a list
    **dict.fromkeys(["file_correct", "is_grade_stated", "truncated", "unfinished", "oversized"], pl.Boolean),
    **dict.fromkeys(["opened", "closed", "has_thinking", "hidden", "ends_abruptly"], pl.Boolean),
    **dict.fromkeys(["is_empty", "is_placeholder", "is_prompt", "length_unknown", "forced"], pl.Boolean),
    "is_text_length": pl.Boolean,
}


def add_missing_columns(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.with_columns(
        pl.lit(None, dtype).alias(name) for name, dtype in SCHEMA.items() if name not in frame
    )


def measure_batch(
    batch: Batch, kind: str | None, count_tokens: Callable[[str], int] | None, drop_empty: bool | None
) -> pl.DataFrame:
    """Return one row per sample, with the populated columns of `SCHEMA`. Answers are not yet compared."""
    columns = _read_identifiers(batch) | read_outcome_columns(batch) | read_settings(batch)
    columns |= _read_token_counts(batch, columns["model"])
    columns |= {role: batch.read_column(role) for role in ("seed", "requested_length", "length_unknown")}
    columns |= {role: batch.read_column(role, is_optional=True) for role in ("logprob", "difficulty")}
    parts, final_texts = [], None
    if batch.has_role("response") or batch.has_role("reasoning"):
        thinking_texts, responses = _read_texts(batch)
        final_texts = responses
        if any(
            thinking_texts
        ):  # a server's parser can leave the whole of a finished response in the thinking
            rows = zip(thinking_texts, responses, columns["finish_class"], strict=True)
            final_texts = [
                thinking if finish == "stopped" and not x.strip() else x for thinking, x, finish in rows
            ]
        features, responses = _inspect_texts(batch, thinking_texts, responses, columns)
        columns |= features
        parts = [thinking_texts, responses] if any(thinking_texts) else [responses]
    columns |= _measure_lengths(batch, parts, count_tokens, columns) | read_answer_columns(
        batch, final_texts, kind
    )
    frame = pl.DataFrame(
        pl.Series(name, column, dtype=SCHEMA.get(name, pl.Categorical), strict=False)
        for name, column in columns.items()
        if column.count(None) < len(column)
    )
    frame = classify_outcomes(add_missing_columns(frame), drop_empty).drop(_BATCH_COLUMNS)
    _require_values(batch, frame.filter(~pl.col("failed")))
    # Columns without values are omitted, because they would take memory in every batch.
    return frame.select(column.name for column in frame if column.count())


def _require_values(batch: Batch, samples: pl.DataFrame) -> None:
    question_role = next(filter(batch.has_role, QUESTION_ROLES), "id")
    required = {
        "the question": [question_role],
        "the gold answer" if batch.has_role("gold") else "the grade": ["gold", "file_correct"],
        "the unit": ["unit"],
    }
    if batch.has_role("model"):
        required["the model"] = ["model"]
    for description, names in required.items():
        locations = samples.filter(pl.all_horizontal(pl.col(names).is_null()))["location"]
        if len(locations):
            raise batch.build_error(locations[0], f"{description} is missing")


def _parse_identifier(value: Any) -> str | None:
    """Return an id unchanged, and a text of more than 64 characters as its digest."""
    text = values.parse_text(value)
    if text and text.endswith(".0") and text[:-2].isdigit():  # as a spreadsheet may write a whole number
        return text[:-2]
    if text is None or len(text) <= 64:
        return text
    return "#" + blake2b(text.replace("\r\n", "\n").encode(), digest_size=8).hexdigest()


def _read_identifiers(batch: Batch) -> dict[str, Any]:
    columns = {
        role: batch.read_column(role, _parse_identifier) for role in (*QUESTION_ROLES, "sample_number")
    }
    columns |= {role: batch.read_column(role) for role in ("model", "dataset", "source")}
    if not any(map(batch.has_role, QUESTION_ROLES)):  # a record with a list of samples is a question
        columns["id"] = [f"{batch.mapping.file}, {location}" for location in batch.locations]
    if batch.has_role("source_dataset") and batch.has_role("source_id"):
        pairs = zip(batch.read_column("source_dataset"), batch.read_column("source_id"), strict=True)
        columns["source"] = [f"{dataset}/{id}" if id else None for dataset, id in pairs]
    if batch.sample_counts:
        columns["position"] = [index for count in batch.sample_counts for index in range(count)]
    is_prompt = get_leaf_name(batch.mapping.fields.get("text", "")) in ("prompt", "input", "query")
    return columns | {"is_prompt": [is_prompt] * len(batch.locations), "location": batch.locations}


def _read_token_counts(batch: Batch, models: list[str | None]) -> dict[str, Any]:
    """Return `tokens`, which includes the reasoning, and `reasoning_tokens`."""
    mapping = batch.mapping
    if batch.has_role("usage"):
        usages = [usage or {} for usage in batch.read_column("usage")]
    else:
        tokens, reasoning_tokens = batch.read_column("tokens"), batch.read_column("reasoning_tokens")
        if not (
            batch.has_role("tokens") and (batch.has_role("reasoning_tokens") or mapping.list_group("usage"))
        ):
            return {"tokens": tokens, "reasoning_tokens": reasoning_tokens}
        is_gemini = get_leaf_name(mapping.fields.get("reasoning_tokens", "")) == "thoughtstokencount"
        counts = {
            "output_tokens": tokens,
            "thoughtsTokenCount" if is_gemini else "reasoning_tokens": reasoning_tokens,
        }
        for path in mapping.list_group("usage"):
            batch.set_role("input_tokens", batch.records.get_column(path))
            counts[get_leaf_name(path)] = batch.read_column("input_tokens", is_optional=True)
        usages = [dict(zip(counts, row, strict=True)) for row in zip(*counts.values(), strict=True)]
    stated = list(map(read_token_counts, usages))
    # Without totals, one row can show that a model's reasoning is counted separately in all of its rows.
    separate_models = {
        model
        for model, row in zip(models, stated, strict=True)
        if row.get("reasoning", 0) > _MAX_ESTIMATE_RATIO * (row.get("output") or float("inf"))
    }
    return {
        "tokens": [
            count_output_tokens(usage, x in separate_models) for usage, x in zip(usages, models, strict=True)
        ],
        "reasoning_tokens": [row.get("reasoning") for row in stated],
    }


def _read_texts(batch: Batch) -> tuple[list[str], list[str]]:
    """Return the separately stored thinking and the responses. Thinking that has no response counts as one."""
    role = "response" if batch.has_role("response") else "reasoning"
    path = batch.mapping.fields[role]
    if path in batch.records.keys and not batch.has_role(
        "error"
    ):  # a failed request may have no response field
        for location, row in zip(batch.records.locations, batch.records.rows, strict=True):
            if path not in row:
                raise batch.build_error(location, f"the record has no {path}. {format_field_list(row)}")
    responses = batch.records.get_column(path)
    thinking_texts = [""] * len(responses)
    if set(map(type, responses)) != {str}:  # plain strings need no parsing
        pairs = batch.read_column(role, values.parse_response)
        thinking_texts, responses = map(list, zip(*pairs, strict=True))
    if role == "response" and batch.has_role("reasoning"):
        separate = batch.read_column("reasoning", values.parse_response)
        thinking_texts = [
            text or embedded for (_, text), embedded in zip(separate, thinking_texts, strict=True)
        ]
    thinking_texts = [  # some servers give the thinking in both fields
        "" if thinking and thinking.strip() in response and split_thinking(response).closed else thinking
        for thinking, response in zip(thinking_texts, responses, strict=True)
    ]
    return thinking_texts, responses


def _inspect_texts(
    batch: Batch, thinking_texts: list[str], responses: list[str], counts: dict[str, Any]
) -> tuple[dict[str, Any], list[str]]:
    """What the checks need to know of each text, and the responses without a leading opening marker."""
    inline, _, opened, closed = map(list, zip(*map(split_thinking, responses), strict=True))
    hidden = [bool(is_stripped) for is_stripped in batch.read_column("thinking_stripped")]
    summaries = batch.read_column("reasoning_summary", bool)
    if any(summaries) or any(counts["tokens"]) or any(counts["reasoning_tokens"]):
        for index, reasoning_tokens in enumerate(counts["reasoning_tokens"]):
            thinking = thinking_texts[index] or inline[index]
            hidden[index] |= (
                exceeds_text(counts["tokens"][index], thinking_texts[index] + responses[index])
                or exceeds_text(reasoning_tokens, thinking)
                or (not thinking and bool(reasoning_tokens or summaries[index]))
            )
    if any(opened):  # the length must not depend on whether the chat template supplied the marker
        responses = [
            response[max(0, response.find(thinking.lstrip()[:16], 0, 80)) :] if is_opened else response
            for response, thinking, is_opened in zip(responses, inline, opened, strict=True)
        ]
    texts = list(map(str.strip, map(add, thinking_texts, responses)))
    features = {
        "digest": [hash(text.replace("\r\n", "\n") if "\r" in text else text) for text in texts],
        "ends_abruptly": [text[-1:] not in _SENTENCE_ENDINGS for text in texts],
        "has_thinking": [bool(text) and not text.isspace() for text in thinking_texts],
        "is_empty": [not text or text.isspace() for text in responses],
        "is_placeholder": list(map(is_placeholder, texts)),
    }
    return features | {"opened": opened, "closed": closed, "hidden": hidden}, responses


def _measure_lengths(
    batch: Batch, parts: list[list[str]], count_tokens: Callable[[str], int] | None, counts: dict[str, Any]
) -> dict[str, Any]:
    """Return the length columns. `parts` holds the responses, and any separate thinking before them."""

    def count_units(counter: Callable[[str], int]) -> list[int]:
        part_counts = [map(counter, part) for part in parts]
        return list(map(add, *part_counts) if len(parts) == 2 else part_counts[0])

    columns: dict[str, Any] = {
        name: count_units(COUNTERS[name]) if parts else batch.read_column(name, is_optional=True)
        for name in ("steps", "characters")
    }
    unit = batch.mapping.unit
    is_text_length = False
    if count_tokens and parts:
        unit, is_text_length = "tokens", True
        lengths = count_units(lambda text: count_tokens(text.encode(errors="replace").decode()))
    elif batch.has_role("length"):
        lengths = batch.read_column("length")
    elif unit == "tokens":
        lengths = counts[
            "tokens" if any(counts["tokens"]) or not any(counts["reasoning_tokens"]) else "reasoning_tokens"
        ]
    else:
        is_text_length = True
        lengths = columns.get(str(unit)) or count_units(COUNTERS[str(unit)])
    units = [unit] * len(lengths) if unit else batch.read_column("unit")
    return columns | {"length": lengths, "unit": units, "is_text_length": [is_text_length] * len(lengths)}
