"""Roles from the request and response objects of model APIs, which several harnesses embed."""

from collections.abc import Callable, Iterator
from typing import Any

from cotlen.data.readers import values
from cotlen.data.readers.fields import get_first, get_nested_value, get_role_names, normalize_name
from cotlen.data.readers.files import LocatedRecord
from cotlen.data.readers.formats.base import Record
from cotlen.data.usage import read_token_counts

_SETTING_ROLES = ("temperature", "top_p", "top_k", "max_tokens", "budget", "reasoning_effort")
_SETTING_KEYS = {name: f"@{role}" for role in _SETTING_ROLES for name in get_role_names(role)}
_SETTING_KEYS["reasoningtokens"] = "@budget"  # in Inspect's config
_SETTING_CONTAINERS = {
    "thinking",
    "reasoning",
    "extrabody",
    "generationconfig",
    "thinkingconfig",
    "outputconfig",
}


def read_settings(*configs: Any) -> Record:
    """Return the sampling settings in `configs`, where an earlier config overrides a later one."""
    settings: Record = {}
    for config in reversed(configs):
        for key, value in config.items() if isinstance(config, dict) else ():
            name = normalize_name(key)
            if name in _SETTING_CONTAINERS:
                nested = read_settings(value)
                if name == "reasoning" and "@max_tokens" in nested:  # OpenRouter's name for the budget
                    nested["@budget"] = nested.pop("@max_tokens")
                settings |= nested
            elif name in _SETTING_KEYS and value is not None:
                settings[_SETTING_KEYS[name]] = value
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
    return {"@response": "", "@error": read_error(error), "@finish_reason": "error"}


def _select_reader(value: Any) -> Callable[[Record], list[Record]] | None:
    """Return the function that lists the roles of each choice of `value`, or None if it is no API response."""
    if not isinstance(value, dict):
        return None
    choices = value.get("choices")
    if isinstance(choices, list) and choices and isinstance(choices[0], dict):
        return _read_choices if "message" in choices[0] or "finish_reason" in choices[0] else None
    if isinstance(value.get("output"), list) and value.get("object", "response") == "response":
        return _read_output_items
    if isinstance(value.get("content"), list) and value.keys() >= {"role", "stop_reason"}:
        return _read_anthropic_message
    candidates = value.get("candidates")
    if isinstance(candidates, list) and candidates and isinstance(candidates[0], dict):
        is_gemini = isinstance(candidates[0].get("content"), dict) or "finishReason" in candidates[0]
        return _read_gemini_candidates if is_gemini else None
    return None


def is_completion(value: Any) -> bool:
    """Whether `value` is a whole response of OpenAI's, Anthropic's or Gemini's API."""
    reader = _select_reader(value)
    return reader is not None and (reader is not _read_output_items or "object" in value)


def read_completion(completion: Any) -> Iterator[LocatedRecord]:
    """Yield the roles of each choice in an API response, or in Inspect's or evalscope's `ModelOutput`."""
    reader = _select_reader(completion)
    error = get_nested_value(completion, "error")
    if error or reader is None:
        yield "", build_failure(error)
        return
    choices = reader(completion)
    usage = get_first(completion, "usage", "usageMetadata", "usage_metadata")
    if len(choices) == 1:
        yield "", choices[0] | {"@usage": usage}
        return
    has_reasoning = isinstance(usage, dict) and read_token_counts(usage).get("reasoning")
    for number, roles in enumerate(choices, 1):  # `usage` is the sum over all choices
        if has_reasoning and not values.parse_response(roles["@response"])[0]:
            roles["@thinking_stripped"] = True
        yield f", choice {number}", roles


def _read_choices(completion: Record) -> list[Record]:
    choices = []
    for choice in completion["choices"]:
        content = get_nested_value(choice, "message.content")
        parts = content if isinstance(content, list) else []
        choices.append(
            {
                "@response": get_first(choice, "message", "text") or "",
                "@finish_reason": get_first(choice, "finish_reason", "stop_reason"),
                "@thinking_stripped": any(get_nested_value(part, "redacted") for part in parts) or None,
            }
        )
    return choices


def _read_output_items(completion: Record) -> list[Record]:
    """OpenAI's Responses API."""
    items = [item for item in completion["output"] if item.get("type") == "reasoning"]
    thoughts = [
        values.parse_response(item.get("content") or item.get("summary") or None)[1] for item in items
    ]
    messages = [item for item in completion["output"] if item.get("role") == "assistant"]
    texts = [values.parse_response(item.get("content") or None)[1] for item in messages]
    is_encrypted = any(item.get("encrypted_content") and not item.get("content") for item in items)
    is_hidden = (bool(items) and not any(thoughts)) or is_encrypted
    has_no_reasoning = get_nested_value(completion, "usage.output_tokens_details.reasoning_tokens") == 0
    reasons = {"completed": "stop", "failed": "error", "cancelled": "error"}
    roles = {
        "@response": {"content": "\n".join(texts), "reasoning_content": "\n".join(filter(None, thoughts))},
        "@finish_reason": get_nested_value(completion, "incomplete_details.reason")
        or reasons.get(completion.get("status", "")),
        "@thinking_stripped": (is_hidden and not has_no_reasoning) or None,
    }
    return [roles]


def _read_anthropic_message(message: Record) -> list[Record]:
    """A thinking block holds only a summary."""
    has_thinking = any("thinking" in block["type"] for block in message["content"])
    roles = {"@response": message["content"] or "", "@finish_reason": message["stop_reason"]}
    return [roles | {"@thinking_stripped": has_thinking or None}]


def _read_gemini_candidates(completion: Record) -> list[Record]:
    """A part marked `thought` holds only a summary."""
    choices = []
    for candidate in completion["candidates"]:
        parts = get_nested_value(candidate, "content.parts") or []
        thinking = "".join(part.get("text") or "" for part in parts if part.get("thought"))
        text = "".join(part.get("text") or "" for part in parts if not part.get("thought"))
        choices.append(
            {
                "@response": {"content": text, "reasoning_content": thinking},
                "@finish_reason": get_first(candidate, "finishReason", "finish_reason"),
                "@thinking_stripped": bool(thinking) or None,
            }
        )
    return choices
