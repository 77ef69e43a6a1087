"""Parse one cell as text, a number, a boolean or a response."""

import math
import re
from typing import Any

from cotlen.errors import CotlenError

_NULL_NUMBERS = {"nan", "na", "n/a", "null", "none"}
_MAX_LENGTH = 1e30  # allows FLOPs as the unit, while powers of a length stay finite
_ONE_ITEM_LIST = re.compile(r"""\s*\[(['"])((?:(?!\1).)*)\1\]\s*""")
_BOOLEAN_VALUES: dict[Any, bool] = {
    **dict.fromkeys([1, "1", "1.0", "true", "t", "yes", "y", "correct"], True),
    **dict.fromkeys([0, "0", "0.0", "false", "f", "no", "n", "incorrect", "wrong"], False),
    **{"c": True, "i": False, "p": False},  # Inspect's correct, incorrect and partly correct
}


def is_missing(value: Any) -> bool:
    return value is None or value != value or (isinstance(value, str) and not value.strip())


def parse_text(value: Any) -> str | None:
    """Return a name, id or answer as a string. 7, 7.0 and "7" give the same result."""
    if isinstance(value, str):
        value = value.strip()
        # Half of a surrogate pair is valid in JSON, but cannot be stored or printed.
        return (value if value.isascii() else value.encode(errors="replace").decode()) or None
    if isinstance(value, list) and len(value) == 1:
        return parse_text(value[0])
    if is_missing(value):
        return None
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def parse_gold(value: Any) -> str | None:
    if isinstance(value, str) and (match := _ONE_ITEM_LIST.fullmatch(value)):
        # A table cell holds the `repr` or the JSON of a list, in which backslashes are doubled.
        value = match[2].replace("\\\\", "\\")
    if isinstance(value, dict) or (isinstance(value, list) and len(value) > 1):
        raise CotlenError(f"is {str(value)[:40]}, but must be one answer")
    return parse_text(value)


def parse_number(value: Any) -> float | None:
    if is_missing(value) or (isinstance(value, str) and value.strip().lower() in _NULL_NUMBERS):
        return None
    try:
        if math.isfinite(result := float(value)):
            return result
    except (TypeError, ValueError, OverflowError):
        pass
    raise CotlenError(f"is {str(value)[:40]!r}, but must be a number")


def parse_length(value: Any) -> float:
    result = parse_number(value)
    if result is None or not 0 <= result <= _MAX_LENGTH:
        raise CotlenError(
            f"is {'empty' if result is None else value}, but a length is a number from 0 to {_MAX_LENGTH:g}"
        )
    return result


def parse_difficulty(value: Any) -> float | None:
    """A difficulty: a number, MATH's "Level 3", or easy, medium or hard."""
    if isinstance(value, str):
        word = re.sub(r"^level\s*\??", "", value.strip().lower())
        return parse_number({"easy": 1, "medium": 2, "hard": 3}.get(word, word))
    return parse_number(value)


def parse_boolean(value: Any) -> bool | None:
    if is_missing(value):
        return None
    key = value.strip().lower() if isinstance(value, str) else value
    if isinstance(key, list | dict) or key not in _BOOLEAN_VALUES:
        raise CotlenError(f"is {str(value)[:40]!r}, but must be true or false (or 1 or 0)")
    return _BOOLEAN_VALUES[key]


def parse_score(value: Any) -> bool | None:
    """Parse a reward as a grade: 1 is correct, and 0 or -1 is incorrect."""
    return False if value in (-1, "-1", "-1.0") else parse_boolean(value)


def is_single_response(value: list[Any]) -> bool:
    """Whether `value` is one conversation or the parts of one message, and not several responses."""
    return bool(value) and all(isinstance(x, dict) and ("role" in x or "type" in x) for x in value)


def parse_response(value: Any) -> tuple[str, str]:
    """Return the thinking and the visible text of a string, a chat message, its parts or a conversation."""
    if isinstance(value, str):
        return "", value
    if is_missing(value):
        return "", ""
    if isinstance(value, int | float):
        return "", parse_text(value) or ""
    if isinstance(value, list) and is_single_response(value):
        if "role" in value[0]:
            return parse_response(
                next((turn for turn in reversed(value) if turn.get("role") == "assistant"), None)
            )
        thinking_texts, texts = zip(*map(parse_response, value), strict=True)
        return "\n".join(filter(None, thinking_texts)), "\n".join(filter(None, texts))
    if isinstance(value, dict) and value.keys() & {"content", "text", "type"}:
        if value.get("redacted"):  # its reasoning is ciphertext
            return str(value.get("summary") or ""), ""
        embedded_thinking, visible = parse_response(value.get("content") or value.get("text"))
        separate_thinking = value.get("reasoning_content") or value.get("reasoning") or value.get("thinking")
        return str(separate_thinking or embedded_thinking), visible
    raise CotlenError(f"is {str(value)[:40]}, but must be text or a chat message")
