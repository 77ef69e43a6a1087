"""Parse clock times and calendar dates, which look like arithmetic but are not."""

import re

_TIME = re.compile(r"(\d{1,2})(?::([0-5]\d)(?::([0-5]\d))?)? ?(?:([ap])\.? ?m|o'clock)?", re.I | re.ASCII)
_NUMERIC_DATE = re.compile(r"([12]\d{3}|\d\d?(?=.*\d{4}))([-/.])(\d\d?)\2([12]\d{3}|\d\d?)", re.ASCII)
_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:end]: month for month, name in enumerate(_MONTH_NAMES.split(), 1) for end in (3, 4, None)}


def parse_time(text: str) -> str | None:
    """Return the time in `text` as "HH:MM" or "HH:MM:SS" on the 24-hour clock, or None."""
    text = {"noon": "12 pm", "midnight": "12 am"}.get(text.lower(), text)
    match = _TIME.fullmatch(text)
    if match is None or text.isdigit():
        return None
    hour = int(match[1])
    if match[4] and hour <= 12:
        hour = hour % 12 + (12 if match[4] in "pP" else 0)
    return f"{hour:02}:{match[2] or '00'}:{match[3] or '00'}".removesuffix(":00")


def parse_date(text: str) -> str | None:
    """Return the date in `text` as "YYYY-MM-DD", or "MM-DD" if it has no year, or None.

    "04/08/2030" has the month first, and "04.08.2030" and "13/08/2030" have the day first.
    """
    if numeric := _NUMERIC_DATE.fullmatch(text):
        first, second, third = map(int, numeric.group(1, 3, 4))
        year, month, day = (first, second, third) if first > 31 else (third, first, second)
        if first <= 31 and (numeric[2] == "." or month > 12):
            month, day = day, month
        return f"{year}-{month:02}-{day:02}"
    tokens = [token.strip(",.") for token in text.lower().split() if token not in ("the", "of")]
    months = [_MONTHS[token] for token in tokens if token in _MONTHS]
    numbers = sorted(int(token) for token in tokens if token.isdecimal())
    if len(months) != 1 or len(numbers) not in (1, 2) or len(tokens) != len(numbers) + 1 or numbers[0] > 31:
        return None
    return "-".join([*map(str, numbers[1:]), f"{months[0]:02}-{numbers[0]:02}"])
