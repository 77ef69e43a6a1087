"""Recognise the unit of measurement that ends an answer, so that 3 m does not equal 3 cm."""

import re
from functools import lru_cache

# Each entry lists the spellings of one unit, without the plural "s".
_SPELLINGS = (
    "mm millimeter millimetre, cm centimeter centimetre, m meter metre, km kilometer kilometre, "
    "in inch inche, ft foot feet, yd yard, mi mile, mg milligram, g gram, kg kilogram, lb pound, oz ounce, "
    "ml milliliter millilitre, l liter litre, gal gallon, ms millisecond, s sec second, min minute, "
    "h hr hour, day, week, month, year, dollar, cent, degree, rad radian, j joule, kj kilojoule, "
    "w watt, kw kilowatt, hz hertz, khz, mhz, pa pascal, kpa, v volt, kv, ev, kev, mph, km/h kph kmph, m/s, ft/s"
)
_UNITS = {name: entry.split()[0] for entry in _SPELLINGS.split(",") for name in entry.split()}
_MARKUP = re.compile(r"\\(?:text\w*|mathrm|mbox)|\\[,;:! ()\[\]]|[{}$*~]")
_TRAILING_UNIT = re.compile(r"[\d)] *+(square |sq\.? |cubic )?([a-z]+(?:/[a-z]+)?) *+(\^ *[23]|[²³])?[. ]*$")
_POWERS = {"s": "2", "c": "3", "²": "2", "³": "3"}


@lru_cache(maxsize=1 << 16)
def get_unit(answer: str) -> str | None:
    """Return the symbol and power of the known unit that ends `answer`, such as "cm2", or None."""
    if re.search(r"(?:°|\\circ\}?)\$?$", answer):
        return "degree"
    match = _TRAILING_UNIT.search(_MARKUP.sub(" ", answer).replace("\\pi", "1").lower())
    if match is None:
        return None
    prefix, name, exponent = match.groups()
    symbol = _UNITS.get(name) or _UNITS.get(name.removesuffix("s"))
    power = prefix[0] if prefix else exponent[-1] if exponent else ""
    return symbol and symbol + _POWERS.get(power, power)


def remove_unit(text: str) -> str:
    """Remove the known unit that ends the clean formula `text`. A single letter is a variable, and stays."""
    formula, _, word = text.rpartition(" ")
    is_unit = formula and word[:2].isalpha() and word[1:] and (get_unit(f"1 {word}") or word == "units")
    return formula.removesuffix(" square").removesuffix(" cubic") if is_unit else text
