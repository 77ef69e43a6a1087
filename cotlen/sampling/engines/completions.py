"""Parsing of a server's response. The SDK does not validate responses, so any field may be absent or null."""

import math
from collections import deque
from statistics import fmean
from typing import Any

from cotlen.data.usage import count_output_tokens
from cotlen.sampling.engines.protocol import LENGTH_REASONS, Completion


def get_field(value: Any, *path: str | int) -> Any:
    """Return the item at `path` in nested JSON, or None if there is none."""
    try:
        for key in path:
            value = value[key]
    except (LookupError, TypeError):
        return None
    return value


def parse_completion(body: Any) -> Completion | None:
    """Return the first choice of `body`, or None if it holds neither a message nor a text."""
    choice = get_field(body, "choices", 0)
    text = get_field(choice, "text")
    message = {"content": text} if isinstance(text, str) else get_field(choice, "message")
    if not message or not isinstance(message, dict) or choice.get("error") or body.get("error"):
        return None
    content = message.get("content")
    reasoning = message.get("reasoning_content") or message.get("reasoning")
    if isinstance(content, list):
        reasoning = reasoning or "".join(_join_text(get_field(part, "thinking")) for part in content)
    finish_reason = str(choice.get("finish_reason") or "").lower()
    usage = body.get("usage")
    return Completion(
        _join_text(content),
        count_output_tokens(usage) if isinstance(usage, dict) else None,
        "length" if finish_reason in LENGTH_REASONS else finish_reason or None,
        _compute_mean_logprob(get_field(choice, "logprobs", "content")),
        _join_text(reasoning) or None,
    )


def parse_token_ids(body: Any) -> list[int] | None:
    """Return the generated token ids of a text completion, where vLLM or llama.cpp puts them."""
    return get_field(body, "choices", 0, "token_ids") or get_field(body, "__verbose", "tokens")


def parse_token_logprobs(body: Any, tokens: list[int]) -> list[float | None]:
    """Return the log-probability of each of `tokens`, or None for one that `body` does not list."""
    listed = get_field(body, "choices", 0, "logprobs")
    if len(logprobs := get_field(listed, "token_logprobs") or ()) == len(tokens):
        return list(logprobs)
    # llama.cpp lists only the last token of a multi-byte character.
    entries = deque(get_field(listed, "content") or ())
    return [
        entries.popleft().get("logprob") if get_field(entries, 0, "id") == token else None for token in tokens
    ]


def _join_text(content: Any) -> str:
    """`content` is a string, null, or a list of parts with a `text` field."""
    if isinstance(content, list):
        return "".join(_join_text(get_field(part, "text")) for part in content)
    return content if isinstance(content, str) else ""


def _compute_mean_logprob(tokens: Any) -> float | None:
    """None unless every token has a finite value, since the mean of a subset is biased."""
    logprobs = [get_field(token, "logprob") for token in tokens] if isinstance(tokens, list) else []
    is_complete = all(isinstance(value, int | float) and math.isfinite(value) for value in logprobs)
    return fmean(logprobs) if logprobs and is_complete else None
