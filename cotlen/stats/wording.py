"""Sentences about an estimate, from templates whose fields name its unit."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class _Unit:
    convert: Callable[[float], float] = float
    suffix: str = ""
    null: float = 0.0  # the converted value under no effect


_FIELD_PATTERN = re.compile(r"\{(.*?)\}")
_MAX_DECIMALS = 4
_UNITS = {
    "": _Unit(),
    "points": _Unit(lambda fraction: 100 * fraction, " points"),
    "percent": _Unit(lambda fraction: 100 * fraction, "%"),
    "times": _Unit(suffix=" times", null=1),
    "doubling": _Unit(lambda exponent: 2**exponent, null=1),  # a power law's factor when its argument doubles
    "steps": _Unit(suffix=" steps"),
    "tokens": _Unit(suffix=" tokens"),
}


def _choose_decimals(value: float, limits: Sequence[float], null: float) -> int:
    """Return the fewest decimals that resolve the interval `limits`, and round neither limit to `null`."""
    width = limits[1] - limits[0] if limits else abs(value)
    for decimals in range(_MAX_DECIMALS):
        hides_side = any(limit != null and round(limit, decimals) == null for limit in limits)
        is_singular = decimals == 0 and abs(round(value)) == 1  # the suffixes are plural
        if (width == 0 or width * 10**decimals >= 5) and not hides_side and not is_singular:
            return decimals
    return _MAX_DECIMALS


def format_sentence(template: str, value: float, interval: Sequence[float] | None) -> str:
    """Substitute `value` and its `interval` into the one field of `template`.

    The field is `{}` for a plain number, or `{:UNIT}` with a key of `_UNITS`. `{:UNIT:above:below}` gives the
    magnitude, followed by the first word if `value` is at least 0 and otherwise by the second. If such an
    `interval` spans 0, it follows in a sentence of its own, with a word for each limit.
    """
    prefix, spec, suffix = _FIELD_PATTERN.split(template)
    unit_name, *directions = spec.removeprefix(":").split(":")
    unit = _UNITS[unit_name]
    sign = -1 if directions and value < 0 else 1
    magnitude = sign * unit.convert(value)
    limits = sorted(sign * unit.convert(limit) for limit in interval or ())
    number_format = f"z.{_choose_decimals(magnitude, limits, unit.null)}f"
    text = f"{magnitude:{number_format}}{unit.suffix}"
    if directions and interval and interval[0] < 0 < interval[1]:
        low, high = (format(abs(unit.convert(limit)), number_format) for limit in interval)
        suffix += f" The interval runs from {low} {directions[1]} to {high} {directions[0]}."
    elif limits:
        text += f" [{limits[0]:{number_format}}, {limits[1]:{number_format}}]"
    if directions:
        text += f" {directions[sign < 0]}"
    return prefix + text + suffix


def join_words(words: Sequence[str], conjunction: str = "and") -> str:
    """Join `words` as in "a, b and c"."""
    *leading, last = words
    return f"{', '.join(leading)} {conjunction} {last}" if leading else last
