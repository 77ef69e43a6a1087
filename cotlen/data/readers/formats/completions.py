"""Roles from the request and response objects of model APIs, which several harnesses embed."""

from collections.abc import Iterator
from typing import Any

from cotlen.data.readers import values
from cotlen.data.readers.fields import get_first, get_nested_value
from cotlen.data.readers.files import LocatedRecord
from cotlen.data.readers.formats.base import Record

_SETTING_PATHS = {
    "@temperature": ("temperature",),
    "@top_p": ("top_p",),
    "@top_k": ("top_k",),
    "@max_tokens": (
        "max_tokens",
        "max_completion_tokens",
        "max_output_tokens",
        "max_gen_toks",
        "max_new_tokens",
    ),
    "@budget": ("reasoning_tokens", "thinking_budget", "thinking.budget_tokens"),
    "@reasoning_effort": ("reasoning_effort", "reasoning.effort"),
}


def read_settings(*configs: Any) -> Record:
    """Return the sampling settings in `configs`, where an earlier config overrides a later one."""
    settings: Record = {}
    for role, paths in _SETTING_PATHS.items():
        for config in configs:
            if (value := get_first(config, *paths)) is not None:
                settings.setdefault(role, value)
    return settings


def read_prompt(prompt: Any) -> str | None:
    """Return `prompt` if it is text, or the last user message if it is a conversation."""
    if not isinstance(prompt, list):
        return values.parse_text(prompt)
    for message in reversed(prompt):
        if isinstance(message, dict) and str(message.get("role")).lower() in ("user", "human"):
            content = get_first(message, "content", "prompt")
            return values.parse_response(content)[1] or None
    return str(prompt) if prompt else None


def read_error(error: Any) -> str | None:
    return str(get_nested_value(error, "message") or error) if error else None


def build_failure(error: Any) -> Record:
    """Return the roles of a request that produced no response."""
    return {"@response": "", "@error": read_error(error) or "the request returned no response"}


def is_completion(value: Any) -> bool:
    """Whether `value` is a response of the Completions, Chat Completions or Responses API."""
    if not isinstance(value, dict):
        return False
    choices = value.get("choices")
    if isinstance(choices, list) and choices and isinstance(choices[0], dict):
        return "message" in choices[0] or choices[0].keys() >= {"text", "finish_reason"}
    return value.get("object") == "response" and isinstance(value.get("output"), list)


def read_completion(completion: Any) -> Iterator[LocatedRecord]:
    """Yield the roles of each choice in an API response, or in Inspect's or evalscope's `ModelOutput`."""
    if get_nested_value(completion, "choices"):
        yield from _read_choices(completion)
    elif isinstance(get_nested_value(completion, "output"), list):
        yield "", _read_output_items(completion)
    else:
        yield "", build_failure(get_nested_value(completion, "error"))


def _read_usage(usage: Any) -> Record:
    tokens = get_first(usage, "completion_tokens", "output_tokens")
    reasoning_tokens = get_first(
        usage,
        "reasoning_tokens",
        "completion_tokens_details.reasoning_tokens",
        "output_tokens_details.reasoning_tokens",
    )
    if tokens is not None and reasoning_tokens:
        # Some providers count reasoning tokens in the total but not in the output.
        prompt_tokens = get_first(usage, "prompt_tokens", "input_tokens") or 0
        if (
            reasoning_tokens > tokens
            or usage.get("total_tokens") == prompt_tokens + tokens + reasoning_tokens
        ):
            tokens += reasoning_tokens
    return {"@tokens": tokens, "@reasoning_tokens": reasoning_tokens}


def _read_choices(completion: Record) -> Iterator[LocatedRecord]:
    choices = completion["choices"]
    usage = _read_usage(completion.get("usage"))
    for number, choice in enumerate(choices, 1):
        message = get_first(choice, "message", "text") or ""
        content = get_nested_value(message, "content")
        is_redacted = isinstance(content, list) and any(
            get_nested_value(part, "redacted") for part in content
        )
        is_hidden = bool(usage["@reasoning_tokens"]) and not values.parse_response(message)[0]
        roles = {
            "@response": message,
            "@finish_reason": get_first(choice, "finish_reason", "stop_reason"),
            "@error": read_error(completion.get("error")),
            "@thinking_stripped": is_redacted or is_hidden or None,
        }
        if len(choices) == 1:
            yield "", roles | usage
        else:  # `usage` is the sum over all choices
            yield f", choice {number}", roles | dict.fromkeys(usage)


def _read_output_items(completion: Record) -> Record:
    thoughts, texts = [], []
    for item in completion["output"]:
        if item.get("type") == "reasoning":
            thoughts.append(values.parse_response(item.get("content") or item.get("summary") or None)[1])
        elif item.get("role") == "assistant":
            texts.append(values.parse_response(item.get("content") or None)[1])
    usage = _read_usage(completion.get("usage"))
    has_encrypted_reasoning = any(
        item.get("encrypted_content") and not item.get("content") for item in completion["output"]
    )
    is_hidden = (bool(thoughts) and not any(thoughts)) or has_encrypted_reasoning
    status = completion.get("status")
    has_failed = status in ("failed", "cancelled")
    return usage | {
        "@response": {"content": "\n".join(texts), "reasoning_content": "\n".join(filter(None, thoughts))},
        "@finish_reason": get_nested_value(completion, "incomplete_details.reason")
        or ("stop" if status == "completed" else None),
        "@error": read_error(completion.get("error")) or (status if has_failed else None),
        "@thinking_stripped": (is_hidden and usage["@reasoning_tokens"] != 0) or None,
    }
