"""Normalize the notation of an answer, as far as is possible without symbolic algebra."""

import re
from collections.abc import Iterator
from fractions import Fraction
from functools import lru_cache
from unicodedata import normalize

MAX_CHARACTERS = 1000
MAX_DEPTH = 20
VULGAR_FRACTIONS = "½⅓⅔¼¾⅕⅖⅗⅘⅙⅚⅛⅜⅝⅞"

_COMMAND_NAMES = (
    "times cdot infty pm le le ge ge ne approx cup in forall emptyset mathbb{R} mathbb{Z} "
    "alpha beta gamma delta theta lambda mu pi rho sigma tau phi omega"
)
_SYMBOLS = str.maketrans(
    dict(zip("×·∞±≤⩽≥⩾≠≈∪∈∀∅ℝℤαβγδθλμπρστφω", map(r"\{} ".format, _COMMAND_NAMES.split()), strict=True))
    | {"–": "-", "÷": "/", "⁄": "/", "~": " ", "或": " or ", "且": " and ", "、": ","}
    | {"\f": r"\f"}  # an unescaped "\frac" in JSON starts with a form feed
    | {symbol: r"\frac{" + normalize("NFKC", symbol).replace("⁄", "}{") + "}" for symbol in VULGAR_FRACTIONS}
    | dict.fromkeys("°€£¥₹`。", "")
)
_SCRIPT = re.compile("([⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻ⁿ]+)|[₀-₉]+")
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"(?<=[\w)])\*\*(?=[\w(])", "^"),
        (r"<sup>([^<]*)</sup>", r"^{\1}"),
        (r"\\(?:left|right|[bB]igg?[lr]?|middle|displaystyle)(?![a-zA-Z])|\\!\s*|\\?\$|\\[()\[\]]|\*\*", ""),
        (r"\\[,;: ]|\\q?quad", " "),
        (r"\^\s*(?:\\circ|\{\s*\\circ\s*\})|\\degree", ""),
        (r"(?<![\\a-zA-Z])(?=[dt]?frac\{|sqrt[{\[]|infty\b|pi\b|(?:log|ln|sin|cos|tan)[(_])", r"\\"),
        (r"\\(le|ge|ne)q(?:slant)?(?![a-zA-Z])", r"\\\1"),
        (r"(?<![\\a-zA-Z])(?:oo|[iI]nf(?:inity)?)\b", r"\\infty"),
        (r"(?<=[)\]]) ?[Uu] ?(?=[(\[])", r" \\cup "),
        (r"\\[dtc]frac", r"\\frac"),
        (r"\\frac\s*(\w)", r"\\frac{\1}"),
        (r"(\\frac\{[^{}]*\})\s*(\w)", r"\1{\2}"),
        (r"(?:\\sqrt|√)\s*(\w)(?<![0-9])|\\sqrt\s*(\d)|√\s*(\d+)", r"\\sqrt{\1\2\3}"),
        (r"(?:\\sqrt|(?<![a-z])sqrt|√) ?\(((?:[^()]|\([^()]*\))*+)\)", r"\\sqrt{\1}"),
        (r"∛\s*(\d+)", r"\\sqrt[3]{\1}"),
        (r"(?<![\\a-zA-Z])exp\(([^()]*)\)", r"e^{\1}"),
        (r"\\(?:boxed|text(?:bf|it|rm|normal)?|math(?:rm|bf)|mbox)\s*\{([^{}]*)\}", r"\\text{\1}"),
        (r"\\text\{(sin|cos|tan|log|ln)\}", r"\\\1 "),
        (
            r"(?<=[\d}])\s*\\text\{\s*(?![ie]\}|or\b|and\b|\w+illion|thousand|[ap]\.?m)"
            r"[a-zA-Z][a-zA-Z ./]*\}(?:\^\{?\d\}?)?\s*$",
            "",
        ),
        (r"\\text\{([^{}]*)\}", r"\1"),
        (r"^\s*\([A-E]\)\s+(?=-?[\d\\])", ""),  # an option label before its value, as in AMC solutions
        (r"(?<=\d)\^?(\{)?(?:st|nd|rd|th)\b(?(1)\})", ""),
        (r"\\%|\s*\bpercent\b", "%"),
    ]
]
_SYNONYMS = (
    {"{,}": ",", "{:}": ":", r"\lbrace": r"\{", r"\rbrace": r"\}", r"\langle": "(", r"\rangle": ")"}
    | {"<=": r"\le ", ">=": r"\ge ", r"\lt": "<", r"\gt": ">", r"\lor": " or ", r"\vee": " or "}
    | {"all real numbers": r"\mathbb{R}", r"\varnothing": r"\emptyset", r"\backslash": r"\setminus"}
)
_DECIMAL = r"(?:[1-9]\d{0,2}(?:[, ]\d{3})+|\d+)(?:\.\d*)?|\.\d+"
_SIGNED = rf"[-+]?(?:{_DECIMAL})"
_NOT_A_UNIT = (
    r"(?!(?:not|and|plus|minus|times|over)\b(?! ?$)|\w*illion|thousand|hundred|dozen|squared|cubed|factorial"
    r"|[ap]\.?m\b|sin\b|cos\b|tan\b|log\b|ln|[xyz]+\b)"
)
_NUMBER = re.compile(
    rf"(?P<sign>[-+]?) ?(?:(?P<whole>\d+)(?: ?(?=\\frac)| (?=\d+/)))?"
    rf"(?:\\frac ?\{{ ?(?P<top>{_SIGNED}) ?\}} ?\{{ ?(?P<bottom>{_SIGNED}) ?\}}"
    rf"|(?P<value>{_DECIMAL})(?: ?/ ?(?P<divisor>{_SIGNED})"
    rf"|(?:[eE]| ?\\(?:times|cdot) ?10\^\{{?)(?P<power>[-+]?\d{{1,3}})\}}?)?)"
    r"(?: ?(?P<scale>thousand|million|billion|trillion))?"
    rf"(?: ?%|(?: {_NOT_A_UNIT}(?:[a-zA-Z]{{3,}}|[cmk]m|[km]g|m[lL]|ft|in|lb|oz|sq)){{1,2}}"
    r"(?:/[a-z]+)?(?:\^\{?\d\}?)?|(?<=\d) (?:[mgshLJNVW]|m/s)(?:\^\{?\d\}?)?|[cmk]m|kg|(?<=\d\d)g"
    r"|/[a-z]{3,}| ?[\u4e00-\u4e06\u4e08-\u4ebe\u4ec0-\u9fff]{1,2})?",  # a Chinese unit, but not 万 or 亿
    re.ASCII,
)
_SCALE_EXPONENTS = {None: 0, "thousand": 3, "million": 6, "billion": 9, "trillion": 12}
_NUMBER_NAMES = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen"
)
_TENS_NAMES = "twenty thirty forty fifty sixty seventy eighty ninety"
_NUMBER_WORDS = {name: str(value) for value, name in enumerate(_NUMBER_NAMES.split())}
_NUMBER_WORDS |= {
    tens_name + suffix: str(10 * tens + units)
    for tens, tens_name in enumerate(_TENS_NAMES.split(), 2)
    for units, units_name in enumerate(_NUMBER_NAMES.split()[:10])
    for suffix in ((f"-{units_name}", f" {units_name}") if units else ("",))
}
_REPEATING = re.compile(r"(-?)(\d*)\.(\d*)\\overline\{(\d+)\}", re.ASCII)
_THOUSANDS_SEPARATOR = re.compile(r"(?<=\d),\d{3}(?!\d)")
_TOKEN = re.compile(r"([(\[{])|([)\]}])|(,? ?\b(?:or|and) |[,;] ?|=)")


def is_within_limits(answer: str) -> bool:
    """Whether `answer` is within `MAX_CHARACTERS` and `MAX_DEPTH` nested brackets."""
    if len(answer) <= MAX_DEPTH:
        return True
    return len(answer) <= MAX_CHARACTERS and all(depth <= MAX_DEPTH for _, depth in _iterate_tokens(answer))


def _iterate_tokens(text: str) -> Iterator[tuple[re.Match[str], int]]:
    """Yield each bracket and separator of `text`, with the bracket depth after it."""
    depth = 0
    for token in _TOKEN.finditer(text):
        depth += bool(token[1]) - bool(token[2])
        yield token, depth


def is_enclosed(text: str) -> bool:
    """Whether the first bracket of `text` stays open until its end."""
    return all(depth > 0 or token.end() == len(text) for token, depth in _iterate_tokens(text))


def split_top_level(text: str, at_equals: bool = False) -> tuple[list[str], list[str]]:
    """Split `text` outside brackets, at list separators or else at "=". Return the parts and the separators."""
    tokens = [token for token, depth in _iterate_tokens(text) if token[3] and not depth]
    tokens = [token for token in tokens if (token[3] == "=") == at_equals]
    delimiters = [token for token in tokens if not _THOUSANDS_SEPARATOR.match(text, token.start())]
    if " " in text and all(token[0] != "," for token in delimiters):
        tokens = delimiters  # "1,000, 2,000" has two entries, and "2 * 500 = 1,000" has one
    starts = [0, *(token.end() for token in tokens)]
    ends = [*(token.start() for token in tokens), len(text)]
    parts = [text[start:end].strip().rstrip(".") for start, end in zip(starts, ends, strict=True)]
    return parts, [token[0].strip(", ") for token in tokens]


@lru_cache(maxsize=1 << 16)
def clean_answer(answer: str) -> str:
    """The answer without delimiters, sizing, emphasis, currency, degrees and a trailing unit."""
    if answer.isascii() and answer.isdigit():
        return answer
    answer = _SCRIPT.sub(lambda match: ("^{%s}" if match[1] else "_{%s}") % match[0], answer)
    answer = " ".join(normalize("NFKC", answer.translate(_SYMBOLS)).replace("−", "-").split())
    # A matrix's row break is set aside, so that its second half starts no command. Elsewhere it is an escape.
    answer = answer.replace("\\\\", " \0 " if "\\begin" in answer and "\\\\begin" not in answer else "\\")
    for pattern, replacement in _REWRITES:
        answer = pattern.sub(replacement, answer)
    for spelling, replacement in _SYNONYMS.items():
        answer = answer.replace(spelling, replacement)
    return " ".join(answer.replace("\0", r"\\").split()).strip(' *"').rstrip(". ")


@lru_cache(maxsize=1 << 16)
def parse_number(text: str) -> str | None:
    """A clean answer's exact value, such as "3/8", if it is a plain number. A percent sign is ignored."""
    if text.isascii() and text.isdigit():
        return text.lstrip("0") or "0"
    if repeating := _REPEATING.fullmatch(text):
        sign, whole, fixed, period = repeating.groups()
        period_denominator = (10 ** len(period) - 1) * 10 ** len(fixed)
        return str(
            int(sign + "1") * (Fraction(f"0{whole}.{fixed}0") + Fraction(int(period), period_denominator))
        )
    match = _NUMBER.fullmatch(text)
    if match is None:
        return _NUMBER_WORDS.get(text.lower())
    numerator, denominator = (
        Fraction(digits.replace(",", "").replace(" ", ""))
        for digits in (match["top"] or match["value"], match["bottom"] or match["divisor"] or "1")
    )
    if denominator == 0:
        return None
    value = int(match["whole"] or 0) + numerator / denominator * Fraction(10) ** int(match["power"] or 0)
    value *= 10 ** _SCALE_EXPONENTS[match["scale"]]
    return str(-value if match["sign"] == "-" else value)
