"""The batch output of OpenAI, Anthropic and Gemini, and other records that hold a whole API response."""

from collections.abc import Iterator
from typing import Any

from cotlen.data.readers.fields import get_first, get_nested_value, get_role_names, normalize_name
from cotlen.data.readers.files import LocatedRecord
from cotlen.data.readers.formats.base import Format, Record, Source
from cotlen.data.readers.formats.completions import (
    build_failure,
    is_completion,
    read_completion,
    read_settings,
)

_MODEL_NAMES = get_role_names("model")
_RESPONSE_NAMES = get_role_names("response")


def _is_batch_record(record: Record) -> bool:
    """Whether `record` is a line of OpenAI's or Anthropic's batch output, even one without a response."""
    is_failure = record.get("response", "") is None and "error" in record
    return "custom_id" in record and (is_failure or bool(get_first(record, "response.body", "result.type")))


def _find_completion(record: Record) -> Any:
    candidates = (get_first(record, "response.body", "result.message"), record, *record.values())
    return next(filter(is_completion, candidates), None)


def _get_model(completion: Any) -> Any:
    return get_first(completion, "model", "modelVersion", "model_version")


class ModelApi(Format):
    priority = 1  # harnesses embed the same objects

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        models = map(_get_model, map(_find_completion, source.head))
        self.default_model = next(filter(None, models), None)  # a failed request names no model

    @staticmethod
    def matches(record: Record, source: Source) -> bool:
        # A judge's API response may be stored beside the model's text.
        has_text = any(isinstance(record.get(name), str) for name in _RESPONSE_NAMES)
        return _is_batch_record(record) or (not has_text and _find_completion(record) is not None)

    def flatten(self, record: Record) -> Iterator[LocatedRecord]:
        completion = _find_completion(record)
        roles = read_settings(completion, record.get("request"))
        if not any(normalize_name(name) in _MODEL_NAMES for name in record):
            roles["@model"] = _get_model(completion) or self.default_model
        # `id` identifies the request. Gemini's batch output has `key`, and Vertex AI's repeats the prompt.
        roles["@row_id"] = get_first(record, "custom_id", "key")
        if contents := get_nested_value(record, "request.contents"):
            roles["@text"] = "\n".join(part.get("text") or "" for part in contents[-1]["parts"])
        if completion is None:
            error = get_first(record, "error", "response.body.error", "response.error", "result.error")
            yield "", record | roles | build_failure(error)
            return
        for suffix, choice in read_completion(completion):
            yield suffix, record | roles | choice
