"""Normalize the notation of an answer, as far as is possible without symbolic algebra."""

import re
from fractions import Fraction
from functools import lru_cache
from itertools import accumulate
from unicodedata import normalize

MAX_CHARACTERS = 1000
MAX_DEPTH = 20

_SYMBOLS = str.maketrans(
    {"−": "-", "–": "-", "×": r"\times ", "·": r"\cdot ", "π": r"\pi ", "∞": r"\infty ", "±": r"\pm "}
    | {"≤": r"\le ", "≥": r"\ge ", "∪": r"\cup ", "÷": "/", "⁄": "/", "≈": "=", "~": " "}
    | {symbol: r"\frac{" + normalize("NFKC", symbol).replace("⁄", "}{") + "}" for symbol in "½⅓⅔¼¾⅕⅖⅗⅘⅙⅚⅛⅜⅝⅞"}
    | dict(zip("０１２３４５６７８９（），．％", "0123456789(),.%", strict=True))
    | dict.fromkeys("°€£¥₹`。", "")
)
_SUPERSCRIPT = re.compile("[⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻ⁿ]+")
_SUBSCRIPT = re.compile("[₀-₉]+")
_SCRIPT_CHARACTERS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻ⁿ₀₁₂₃₄₅₆₇₈₉", "0123456789+-n0123456789")
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"\\\\", " \0 "),  # a matrix's row break, set aside so that its second half starts no command
        (r"(?<=[\w)])\*\*(?=[\w(])", "^"),
        (r"\\(?:left|right|[bB]igg?[lr]?|displaystyle)(?![a-zA-Z])|\\!\s*|\\?\$|\\[()\[\]]|\*\*", ""),
        (r"\\[,;: ]|\\q?quad", " "),
        (r"\^\s*(?:\\circ|\{\s*\\circ\s*\})|\\degree", ""),
        (
            r"(?<![\\a-zA-Z])(?=[dt]?frac\{|sqrt[{\[]|infty\b|(?:log|ln|sin|cos|tan)[(_])",
            r"\\",
        ),  # commands without a backslash
        (r"(?<![\\a-zA-Z])(?:oo|[iI]nf(?:inity)?)\b", r"\\infty"),
        (r"(?<=[)\]]) ?[Uu] ?(?=[(\[])", r" \\cup "),
        (r"\\[dtc]frac", r"\\frac"),
        (r"\\frac\s*(\w)", r"\\frac{\1}"),
        (r"(\\frac\{[^{}]*\})\s*(\w)", r"\1{\2}"),
        (r"(?:\\sqrt|√)\s*(\w)(?<![0-9])|\\sqrt\s*(\d)|√\s*(\d+)", r"\\sqrt{\1\2\3}"),
        (r"(?:\\sqrt|(?<![a-z])sqrt|√) ?\(((?:[^()]|\([^()]*\))*+)\)", r"\\sqrt{\1}"),
        (r"∛\s*(\d+)", r"\\sqrt[3]{\1}"),
        (r"(?<![\\a-zA-Z])exp\(([^()]*)\)", r"e^{\1}"),
        (r"(?<![\\a-zA-Z])pi\b", r"\\pi"),
        (r"\\(?:boxed|text(?:bf|it|rm|normal)?|math(?:rm|bf)|mbox)\s*\{([^{}]*)\}", r"\\text{\1}"),
        (
            r"(?<=[\d}])\s*\\text\{\s*(?![ie]\}|or\b|and\b|\w+illion|thousand|[ap]\.?m)"
            r"[a-zA-Z][a-zA-Z ./]*\}(?:\^\{?\d\}?)?\s*$",
            "",
        ),
        (r"\\text\{([^{}]*)\}", r"\1"),
        (r"^\s*\([A-E]\)\s+(?=-?[\d\\])", ""),  # an option label before its value, as in AMC solutions
        (r"\{,\}", ","),
        (r"(?<=\d)\^?\{?(?:st|nd|rd|th)\}?$", ""),
        (r"\\%|\s*\bpercent\b", "%"),
        (r"(?<=[\d}]),?\s*(?:or|and)\s+", ", "),
        (r"\s+", " "),
        ("\0", r"\\\\"),
    ]
]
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
    r"(?:/[a-z]+)?(?:\^\{?\d\}?)?| (?:m|g|L)(?:/s)?(?:\^\{?\d\}?)?|[cmk]m|kg|(?<=\d\d)g"
    r"| ?[\u4e00-\u4e06\u4e08-\u4ebe\u4ec0-\u9fff]{1,2})?",  # a Chinese unit, but not 万 or 亿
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
_NUMERAL = re.compile(r"\(?(-?\d[\dA-F.]*)\)?(?:_\{? ?| \(?base )(\d+) ?[})]?")
_BRACKET = re.compile(r"[(\[{]|([)\]}])")
_MATRIX = re.compile(r"\\begin\{([pbB]?matrix)\}(.*)\\end\{\1\}")
_ENCLOSED = re.compile(r"(\\\{|[(\[])(.*?)(\\\}|[)\]])")
_NAMED = re.compile(r"([a-zA-Z](?:_\{?\w+\}?)?|\\(?:theta|alpha|beta|lambda)) ?(?:=|\\in\b) ?")


def is_within_limits(answer: str) -> bool:
    """Whether `answer` is within `MAX_CHARACTERS` and `MAX_DEPTH` nested brackets."""
    if len(answer) <= MAX_DEPTH:
        return True
    return len(answer) <= MAX_CHARACTERS and max(_compute_bracket_depths(answer), default=0) <= MAX_DEPTH


def _compute_bracket_depths(text: str) -> list[int]:
    return list(accumulate(-1 if closing else 1 for closing in _BRACKET.findall(text)))


@lru_cache(maxsize=1 << 16)
def clean_answer(answer: str) -> str:
    """The answer without delimiters, sizing, emphasis, currency, degrees and a trailing unit."""
    if not answer.isascii():
        answer = _SUPERSCRIPT.sub(lambda match: f"^{{{match[0]}}}", answer)
        answer = _SUBSCRIPT.sub(lambda match: f"_{{{match[0]}}}", answer).translate(_SCRIPT_CHARACTERS)
    elif answer.isdigit():
        return answer
    answer = " ".join(answer.translate(_SYMBOLS).split())
    for pattern, replacement in _REWRITES:
        answer = pattern.sub(replacement, answer)
    return answer.strip(' *"').rstrip(". ")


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


def split_base(text: str) -> tuple[str, str | None]:
    """Split a numeral such as "101_2" into its digits and its base. Other text has the base None."""
    match = _NUMERAL.fullmatch(text)
    return (match[1], match[2]) if match else (text, None)


def split_assignment(text: str) -> tuple[str | None, str]:
    """Split "x = 3" into the unknown and its value. "x = 1, x = 2" has the value "1, 2"."""
    match = _NAMED.match(text)
    if match:
        value = text[match.end() :].replace(f", {match[0]}", ", ").replace(f",{match[0]}", ", ")
        if value and "=" not in value and not re.search(rf"(?<![\\a-zA-Z]){re.escape(match[1])}", value):
            return match[1], value
    return None, text


def split_collection(text: str) -> tuple[str, list[str], str] | None:
    """The opening mark, entries and closing mark of a tuple, interval, set, list or matrix."""
    if matrix := _MATRIX.fullmatch(text):
        rows = [row.split("&") for row in matrix[2].split("\\\\") if row.strip()]
        if "\\begin" in matrix[2] or len({len(row) for row in rows}) != 1:
            return None
        return f"matrix{len(rows)}[", [entry.strip() for row in rows for entry in row], "]"
    if "," not in text or "=" in text or r"\pm" in text or parse_number(text):
        return None
    opening, content, closing = r"\{", text, r"\}"
    if (enclosed := _ENCLOSED.fullmatch(text)) and min(_compute_bracket_depths(enclosed[2]), default=0) >= 0:
        opening, content, closing = enclosed.groups()
    entries: list[str] = []
    for fragment in content.split(","):
        if entries and (_compute_bracket_depths(entries[-1]) or [0])[-1] > 0:
            entries[-1] += "," + fragment
        else:
            entries.append(fragment)
    if len(entries) < 2:
        return None
    return opening.lstrip("\\"), [entry.strip() for entry in entries], closing.lstrip("\\")
