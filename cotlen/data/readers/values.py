"""Parse one cell as text, a number, a boolean or a response."""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from cotlen.data.readers.fields import normalize_name
from cotlen.data.usage import read_token_counts
from cotlen.errors import CotlenError

NULL_WORDS = {"", "nan", "na", "n/a", "#n/a", "<na>", "null", "none", "-"}
_UNLIMITED_WORDS = {"none", "null", "inf", "+inf", "infinity", "unlimited", "nolimit", "full", "auto"}
_UNLIMITED_WORDS |= {"dynamic", "default", "max", "∞"}
_GROUPED_NUMBER = re.compile(r"[1-9]\d{0,2}([,'’\s])\d{3}(?:\1\d{3})*(?:\.\d+)?")
_DECIMAL_COMMA = re.compile(r"-?\d[\d.\s]*,\d+")
_POINT_GROUPED_COUNT = re.compile(r"[1-9]\d{0,2}(?:\.\d{3})+")
_MESSAGE_KEYS = {"content", "text", "type", "role"}
_MAX_LENGTH = 1e30  # allows FLOPs as the unit, while powers of a length stay finite
_ONE_ITEM_LIST = re.compile(r"""\s*\[(['"])((?:(?!\1).)+)\1\]\s*""")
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
    if is_missing(value) or (isinstance(value, str) and value.strip().lower() in NULL_WORDS):
        return None
    try:
        if math.isfinite(result := float(value)):
            return result
    except (TypeError, ValueError, OverflowError):
        pass
    raise CotlenError(f"is {str(value)[:40]!r}, but must be a number")


def remove_digit_grouping(cells: list[Any], is_count: bool) -> list[Any]:
    """Rewrite a column of numbers as a spreadsheet formats them, such as "1,000" or "0,5", for `float`.

    The whole column decides what a separator means. With `is_count`, "1.000" is a thousand, unless the column
    could have been printed with three decimals.
    """
    texts = {cell: cell.strip() for cell in {cell for cell in cells if isinstance(cell, str)}}
    numbers = [text for text in texts.values() if text[:1].isdigit() or text[1:2].isdigit()]
    dotted = [text for text in numbers if "." in text]
    has_decimal_comma = any(_DECIMAL_COMMA.fullmatch(x) and not _GROUPED_NUMBER.fullmatch(x) for x in numbers)
    is_point_grouped = is_count and dotted and all(map(_POINT_GROUPED_COUNT.fullmatch, dotted))
    if is_point_grouped and len(dotted) == len(numbers):
        is_point_grouped = all(text.index(".") < 3 for text in dotted)
    for cell, text in texts.items():
        if has_decimal_comma and _DECIMAL_COMMA.fullmatch(text):
            texts[cell] = re.sub(r"[.\s]", "", text).replace(",", ".")
        elif is_point_grouped and _POINT_GROUPED_COUNT.fullmatch(text):
            texts[cell] = text.replace(".", "")
        elif match := _GROUPED_NUMBER.fullmatch(text):
            texts[cell] = text.replace(match[1], "")
    return [texts[cell] if isinstance(cell, str) else cell for cell in cells] if texts else cells


def parse_length(value: Any) -> float | None:
    result = parse_number(value)
    if isinstance(value, bool) or (result is not None and not 0 <= result <= _MAX_LENGTH):
        raise CotlenError(f"is {value}, but a length is a number from 0 to {_MAX_LENGTH:g}")
    return result


def parse_limit(value: Any) -> float | None:
    """A limit in tokens, where an unlimited one is +inf."""
    if value == math.inf or (isinstance(value, str) and normalize_name(value) in _UNLIMITED_WORDS):
        return math.inf
    return math.inf if (parse_number(value) or 0) < 0 else parse_length(value)


def parse_usage(value: Any) -> dict[str, Any] | None:
    if value and not (isinstance(value, dict) and read_token_counts(value).keys() & {"output", "reasoning"}):
        raise CotlenError(f"is {str(value)[:40]}, which has no count of output tokens")
    return value or None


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


def is_sample_list(value: Any) -> bool:
    return isinstance(value, list) and not is_single_response(value)


def is_list_text(value: Any) -> bool:
    """Whether `value` is a table cell that holds a list of strings."""
    return isinstance(value, str) and value.startswith(('["', "['"))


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
    if isinstance(value, dict) and value.keys() & _MESSAGE_KEYS:
        if value.get("redacted"):  # its reasoning is ciphertext
            return str(value.get("summary") or ""), ""
        embedded_thinking, visible = parse_response(value.get("content") or value.get("text"))
        separate_thinking = value.get("reasoning_content") or value.get("reasoning") or value.get("thinking")
        return str(separate_thinking or embedded_thinking), visible
    raise CotlenError(f"is {str(value)[:40]}, but must be text or a chat message")


# The parser of each role whose values are not text.
PARSERS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(["length", "steps", "characters", "requested_length"], parse_length),
    **dict.fromkeys(["tokens", "reasoning_tokens", "input_tokens"], parse_length),
    **dict.fromkeys(["budget", "max_tokens"], parse_limit),
    **dict.fromkeys(["truncated", "forced", "thinking_stripped", "length_unknown"], parse_boolean),
    **dict.fromkeys(["correct", "score"], parse_score),
    "usage": parse_usage,
    "logprob": parse_number,
    "difficulty": parse_difficulty,
}


def normalize_cells(role: str, cells: list[Any]) -> list[Any]:
    """Prepare a column of `role` for its parser."""
    if PARSERS.get(role) not in (parse_length, parse_limit, parse_number):
        return cells
    return remove_digit_grouping(cells, is_count=role not in ("length", "logprob"))


def fits_role(role: str, cells: list[Any], allows_lists: bool) -> bool:
    """Whether most of `cells` are valid for `role`. A reward is a grade only if all of them are."""
    if role == "response":  # a count may be named "samples"
        return not all(isinstance(cell, int | float) or str(cell).isdigit() for cell in cells) or (
            len(set(map(str, cells))) > 1 and isinstance(cells[0], str)
        )
    if role == "reasoning":  # a request's object of that name holds settings
        return not all(isinstance(cell, dict) and cell.keys().isdisjoint(_MESSAGE_KEYS) for cell in cells)
    if role not in PARSERS:
        return True
    items = [item for cell in cells for item in (cell if allows_lists and isinstance(cell, list) else [cell])]
    valid_count = 0
    for item in normalize_cells(role, items):
        with suppress(CotlenError):
            PARSERS[role](item)
            valid_count += 1
    return valid_count > (len(items) - 1 if role == "score" else len(items) / 2) and bool(items)
