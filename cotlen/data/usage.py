"""Count the output tokens in a provider's usage record, hidden reasoning included."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

# The keys of each count, in lower case and without underscores.
USAGE_KEYS = {
    "output": "completiontokens outputtokens candidatestokencount evalcount tokenspredicted",
    "reasoning": "reasoningtokens thinkingtokens thoughtstokencount",
    "prompt": "prompttokens inputtokens prompttokencount",
    "total": "totaltokens totaltokencount",
    # Input that the total includes and the prompt count may not. OpenAI's `cached_tokens` is in the prompt.
    "other_input": "inputtokenscacheread inputtokenscachewrite cachereadinputtokens cachewriteinputtokens "
    "cachecreationinputtokens tooluseprompttokencount",
    "details": "completiontokensdetails outputtokensdetails",
}
_KINDS = {key: kind for kind, keys in USAGE_KEYS.items() for key in keys.split()}


@lru_cache(maxsize=1024)
def get_usage_kind(key: str) -> str | None:
    """Return the key of `USAGE_KEYS` that lists `key`, or None."""
    return _KINDS.get(str(key).replace("_", "").lower())


def read_token_counts(usage: Mapping[str, Any]) -> dict[str, int]:
    """Return the counts that `usage` states, under the keys of `USAGE_KEYS`."""
    counts: dict[str, int] = {}
    for key, value in usage.items():
        kind = get_usage_kind(key)
        if kind == "details" and isinstance(value, Mapping):
            counts = read_token_counts(value) | counts
        elif kind and isinstance(value, int | float) and 0 <= value < 2**63:
            counts[kind] = int(value) + (counts.get(kind, 0) if kind == "other_input" else 0)
    return counts


def count_output_tokens(usage: Mapping[str, Any], is_reasoning_separate: bool | None = None) -> int | None:
    """Return the number of generated tokens, reasoning included, or None if `usage` does not state it.

    OpenAI and Anthropic include reasoning in their output count. xAI and Gemini do not, and Gemini's compatible
    endpoint shows it only in the total. So whatever the total holds beyond the input and the output is added.
    Without a total, reasoning is added if it has Gemini's key or `is_reasoning_separate`. By default, that is
    where it exceeds the output count.
    """
    counts = read_token_counts(usage)
    output, reasoning = counts.get("output"), counts.get("reasoning", 0)
    is_gemini = "thoughtsTokenCount" in usage or "thoughts_token_count" in usage
    if output is None:
        if not (is_gemini and reasoning):
            return None
        output = 0  # Gemini omits the count of a response that ends inside its thinking
    if "prompt" not in counts or counts.get("total", 0) < max(1, counts["prompt"] + output):
        is_separate = reasoning > output if is_reasoning_separate is None else is_reasoning_separate
        return output + reasoning if is_gemini or is_separate or not output else output
    surplus = counts["total"] - counts["prompt"] - output
    other_input = counts.get("other_input", 0)
    is_reasoning = surplus == reasoning and (surplus != other_input or reasoning > output)
    if not is_reasoning and other_input <= surplus:
        surplus -= other_input
    return output + (min(surplus, reasoning) if reasoning else surplus)
