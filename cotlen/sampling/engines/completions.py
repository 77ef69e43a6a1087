"""Parsing of a chat completion. The SDK does not validate responses, so any field may be absent or null."""

import math
import re
from statistics import fmean
from typing import Any

from cotlen.sampling.engines.protocol import LENGTH_REASONS, Completion, Continuation

_MAX_UNLISTED_TOKENS = 4  # the EOS token, or the bytes of a last character that is incomplete
_EOS_PATTERN = re.compile(rb"<\S+>")  # vLLM lists the text of the EOS token, such as <|im_end|>


def get_field(value: Any, *path: str | int) -> Any:
    """Return the item at `path` in nested JSON, or None if there is none."""
    try:
        for key in path:
            value = value[key]
    except (LookupError, TypeError):
        return None
    return value


def parse_completion(body: Any) -> Completion | None:
    """Return the first choice of `body`, or None if it holds no message."""
    choice = get_field(body, "choices", 0)
    message = get_field(choice, "message")
    if not message or not isinstance(message, dict) or choice.get("error") or body.get("error"):
        return None
    content = message.get("content")
    reasoning = message.get("reasoning_content") or message.get("reasoning")
    if isinstance(content, list):
        reasoning = reasoning or "".join(_join_text(get_field(part, "thinking")) for part in content)
    finish_reason = str(choice.get("finish_reason") or "").lower()
    token_count = get_field(body, "usage", "completion_tokens")
    return Completion(
        _join_text(content),
        token_count if isinstance(token_count, int) else None,
        "length" if finish_reason in LENGTH_REASONS else finish_reason or None,
        _compute_mean_logprob(get_field(choice, "logprobs", "content")),
        _join_text(reasoning) or None,
    )


def parse_tokens(body: Any, completion: Completion) -> Continuation[bytes] | None:
    """Return the bytes of each generated token, or None if `logprobs` does not account for all of them."""
    entries = get_field(body, "choices", 0, "logprobs", "content")
    if not entries or not isinstance(entries, list):
        return None
    try:
        tokens = [bytes(entry.get("bytes") or entry["token"].encode()) for entry in entries]
        logprobs = [float(entry["logprob"]) for entry in entries]
    except (AttributeError, KeyError, TypeError, ValueError):
        return None
    ended = completion.finish_reason != "length"
    if ended and _EOS_PATTERN.fullmatch(tokens[-1]):
        tokens[-1] = b""
    # llama.cpp lists the tokens of one multi-byte character as one entry. Empty tokens restore the count.
    unlisted_count = (completion.tokens or len(tokens)) - len(tokens)
    slots = [i for i, token in enumerate(tokens) if not token.isascii() for _ in token[1:]]
    if unlisted_count > len(slots) + _MAX_UNLISTED_TOKENS:
        return None
    merged_count = max(0, min(unlisted_count, len(slots)))
    indices = [slots[i * len(slots) // merged_count] for i in range(merged_count)]
    for index in reversed(indices + [len(tokens)] * (unlisted_count - merged_count)):
        tokens.insert(index, b"")
        logprobs.insert(index, 0.0)
    return Continuation(tokens, logprobs, ended)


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
