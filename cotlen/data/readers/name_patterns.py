"""The words that suggest a field's role, where its name is not a default one."""

import re
from functools import lru_cache
from typing import Any

from cotlen.data.readers.fields import find_default_fields, get_role_names, normalize_name

_RESPONSE = "response|completion|output|generation|generated|reply|content|prediction|predicted|pred|resp"
_THINKING = "reasoning|thinking|thought|think"
_QUESTION = "question|problem|prompt|query|input|instruction"
_GOLD = "gold|golden|truth|gtruth|groundtruth|gt|target|expected"
_TOKEN = "token|tok|ntok"
_LIMIT = "max|maximum|limit|cap"
_JUDGE = "judge|judgement|judgment|feedback|critique|grader|verifier"
# Text that the model under evaluation did not write.
_REFERENCE = f"{_GOLD}|{_JUDGE}|reference|ref|correct|true|system|context|passage|option|choice|error|note"
_REFERENCE += "|comment|description|path|file|dir|check|test"
_OTHER_SOURCE = f"{_JUDGE}|{_GOLD}|{_QUESTION}|reference|doc|context|cache|cached"
_STATISTIC = "avg|mean|per|sec|second|time|ratio|rate|fraction|pct|usd|cost|id|logprob|entropy"
_NOT_GOLD = f"{_RESPONSE}|{_TOKEN}|model|extracted|parsed|best|llm|id|idx|index|num|type|length|language|step"
_NOT_COUNT = f"{_OTHER_SOURCE}|{_STATISTIC}|{_LIMIT}|budget"
_NOT_LIMIT = f"{_OTHER_SOURCE}|{_STATISTIC}|used|spent|remaining|left|hit|reached|model|seq|message"

# Each role's patterns, in decreasing priority. A pattern lists words that a name must have, one from each
# entry; "!" marks words that it must not have.
NAME_PATTERNS: dict[str, list[tuple[str, ...]]] = {
    "text": [
        (words, f"!{_RESPONSE}|{_REFERENCE}|answer|solution") for words in ("question|problem", _QUESTION)
    ],
    "id": [(f"{_QUESTION}|example|sample|instance", "id|uid|uuid|idx|index|num|number")],
    "response": [
        (words, f"!{_REFERENCE}|{_QUESTION}|{_THINKING}")
        for words in (_RESPONSE, "solution|answer|text|trace|cot|result")
    ],
    "reasoning": [(_THINKING, f"!{_REFERENCE}|{_QUESTION}")],
    "gold": [(words, f"!{_NOT_GOLD}") for words in (_GOLD, "answer|ans|label|reference|ref|solution|key")],
    "score": [("correct|correctness|score|acc|accuracy|reward|passed|solved|grade|match", "!num|n|format")],
    "tokens": [
        (_TOKEN, f"{_RESPONSE}|out|gen|new", f"!{_NOT_COUNT}|{_THINKING}"),
        (_TOKEN, f"!{_NOT_COUNT}|{_THINKING}|total|answer|trace|cot|first|eos|pad"),
    ],
    "reasoning_tokens": [(_TOKEN, f"{_THINKING}|trace|cot", f"!{_NOT_COUNT}")],
    "budget": [("budget", f"!{_NOT_LIMIT}"), (_LIMIT, _THINKING, f"!{_NOT_LIMIT}")],
    "max_tokens": [(_LIMIT, f"{_TOKEN}|{_RESPONSE}|new|gen", f"!{_NOT_LIMIT}|{_THINKING}")],
    "truncated": [
        ("truncated|truncation|trunc|capped|cut|cutoff|clipped|unfinished", f"!{_OTHER_SOURCE}|not"),
        ("hit|reached|exceeded|exhausted|at|over|stopped", f"{_LIMIT}|length|budget", "!rate|time|not|no"),
    ],
}
# A field with one of these words is reported if it gets no role.
_REPORTED_PATTERN = (
    f"{_TOKEN}|len|length|budget|cap|limit|finished|incomplete|eos",
    f"!{_OTHER_SOURCE}",
)

_SAMPLE_NAMES = get_role_names("response", "reasoning", "length")
_PROSE = re.compile(
    r"\S\s*\n\s*\S|(?:\b[^\W\d_]{2,}\b[^\\\n]{1,20}?){3}\b[^\W\d_]{2,}|</think>|(?i:answer is)"
)


@lru_cache(maxsize=4096)
def matches_pattern(name: str, pattern: tuple[str, ...]) -> bool:
    """Whether the words of `name`, with or without a plural s, fit `pattern`."""
    words = {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)}
    words |= {word.removesuffix("s") for word in words}
    return all(words.isdisjoint(entry.lstrip("!").split("|")) == entry.startswith("!") for entry in pattern)


def suggests_role(name: str, role: str) -> bool:
    return any(matches_pattern(name, pattern) for pattern in NAME_PATTERNS[role])


def suggests_token_field(name: str) -> bool:
    """Whether `name` could be that of a budget, a token count or a truncation flag."""
    return matches_pattern(name, _REPORTED_PATTERN) or suggests_role(name, "truncated")


def suggests_completion(name: str) -> bool:
    """Whether `name` is that of a flag which is false, and not true, for a truncated response."""
    return matches_pattern(name, ("finished|complete|completed|eos", "!not|no")) and not suggests_role(
        name, "truncated"
    )


def is_reference(name: str) -> bool:
    return matches_pattern(name, (_REFERENCE,))


def is_prose(value: Any) -> bool:
    """Whether `value` has several lines or a sentence, unlike a bare answer or a name."""
    if isinstance(value, list):
        return any(map(is_prose, value))
    if not isinstance(value, str):
        return False
    text = value[:2000].strip()
    return _PROSE.search(text) is not None and len(text.split(maxsplit=1)) > 1


def has_response(record: dict[str, Any]) -> bool:
    """Whether a field of `record` has the name and the value of a response."""
    return any(
        (suggests_role(name, "response") and is_prose(value))
        or (matches_pattern(name, ("response", f"!{_REFERENCE}")) and isinstance(value, str | None))
        for name, value in record.items()
    )


def is_sample(record: dict[str, Any]) -> bool:
    return not _SAMPLE_NAMES.isdisjoint(map(normalize_name, record)) or has_response(record)


def holds_samples(value: Any) -> bool:
    return isinstance(value, list) and any(isinstance(row, dict) and is_sample(row) for row in value)


def find_question_field(record: dict[str, Any]) -> str | None:
    names = list(record)
    matches = find_default_fields("id", names) or find_default_fields("text", names)
    matches = matches or [name for name in names if suggests_role(name, "text") and is_prose(record[name])]
    return next(iter(matches), None)
