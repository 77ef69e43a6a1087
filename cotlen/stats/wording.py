"""The text of a quantity in its unit, alone or in a sentence."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from cotlen.stats.estimates import Estimate


@dataclass(frozen=True)
class _Unit:
    convert: Callable[[float], float] = float
    suffix: str = ""
    null: float = 0.0  # the converted value under no effect
    bounds: tuple[float, float] = (-math.inf, math.inf)  # the values that it can take, before conversion


_FIELD_PATTERN = re.compile(r"\{(.*?)\}")
_MAX_DECIMALS = 4
_UNITS = {
    "": _Unit(),
    "points": _Unit(lambda fraction: 100 * fraction, " points", bounds=(-1, 1)),  # a difference of fractions
    "percent": _Unit(lambda fraction: 100 * fraction, "%", bounds=(0, 1)),
    "times": _Unit(suffix=" times", null=1),
    "doubling": _Unit(lambda exponent: 2**exponent, null=1),  # a power law's factor when its argument doubles
    "steps": _Unit(suffix=" steps"),
    "tokens": _Unit(suffix=" tokens"),
    "additions": _Unit(suffix=" additions"),
    "lines": _Unit(suffix=" lines"),
    "nats": _Unit(suffix=" nats"),
}


def _choose_decimals(value: float, limits: Sequence[float], null: float) -> int:
    """Return the fewest decimals that resolve the interval `limits`, and round neither limit to `null`."""
    width = limits[1] - limits[0] if limits else abs(value)
    for decimals in range(_MAX_DECIMALS):
        hides_side = any(limit != null and round(limit, decimals) == null for limit in limits)
        is_unit_value = decimals == 0 and abs(round(value)) == 1  # "1" could stand for 0.5 or for 1.5
        if (width == 0 or width * 10**decimals >= 5) and not hides_side and not is_unit_value:
            return decimals
    return _MAX_DECIMALS


def _format_converted(value: float, limits: Sequence[float], unit: _Unit, decimals: int) -> str:
    number, *limit_texts = (f"{x:z,.{decimals}f}" for x in (value, *limits))
    suffix = unit.suffix.removesuffix("s") if number.lstrip("-") == "1" else unit.suffix
    return f"{number}{suffix} [{', '.join(limit_texts)}]" if limits else f"{number}{suffix}"


def format_quantity(
    quantity: float | Estimate | Mapping[str, Any] | None, unit_name: str, decimals: int | None = None
) -> str:
    """Format `quantity` with its unit, and with its interval if it has one, as in "16 points [13, 19]".

    Args:
        quantity: A number, a scalar `Estimate`, a summary's entry with `estimate` and `interval`, or None if
            there is no estimate. A fraction is given as 0 to 1. An interval is clipped to the unit's range.
        unit_name: "percent" for a fraction, "points" for a difference of fractions, another key of
            `_UNITS` such as "steps", or "" for a pure number.
        decimals: The number of decimals. By default, the fewest that resolve the interval.
    """
    unit = _UNITS[unit_name]
    if isinstance(quantity, Mapping):
        quantity = Estimate.from_dict(quantity)
    value = quantity.value if isinstance(quantity, Estimate) else quantity
    if value is None or not math.isfinite(value):
        return "not estimable"
    value = unit.convert(float(value))
    limits = []
    if isinstance(quantity, Estimate) and quantity.has_width:
        limits = [unit.convert(float(limit)) for limit in quantity.clip_interval(*unit.bounds)[1:]]
    if decimals is None:
        decimals = _choose_decimals(value, limits, unit.null)
    text = _format_converted(value, limits, unit, decimals)
    return f"{text} (no interval)" if isinstance(quantity, Estimate) and not limits else text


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
    decimals = _choose_decimals(magnitude, limits, unit.null)
    if directions and interval and interval[0] < 0 < interval[1]:
        low, high = (f"{abs(unit.convert(limit)):,.{decimals}f}" for limit in interval)
        suffix += f" The interval runs from {low} {directions[1]} to {high} {directions[0]}."
        limits = []
    text = _format_converted(magnitude, limits, unit, decimals)
    if directions:
        text += f" {directions[sign < 0]}"
    return prefix + text + suffix


def join_words(words: Sequence[str], conjunction: str = "and") -> str:
    """Join `words` as in "a, b and c"."""
    *leading, last = words
    return f"{', '.join(leading)} {conjunction} {last}" if leading else last
