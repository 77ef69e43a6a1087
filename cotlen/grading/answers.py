"""Parse an extracted answer or a gold answer into a typed value, without symbolic algebra."""

import re
from functools import lru_cache
from typing import Literal, NamedTuple

from cotlen.grading.datetimes import parse_date, parse_time
from cotlen.grading.spelling import clean_answer, is_enclosed, parse_number, split_top_level
from cotlen.grading.units import get_unit, remove_unit


class Answer(NamedTuple):
    type: Literal["number", "expression", "set", "sequence", "time", "date", "text"]
    text: str  # the value, without its name and qualifier
    key: str = ""  # the canonical value; empty for an expression or a collection
    entries: tuple["Answer", ...] = ()
    brackets: str = ""  # "()", "[)", "{}", or a matrix's row count; empty for a bare list
    name: str = ""  # "x" in "x = 3"
    unit: str | None = None
    qualifier: str = ""  # "for all t" in "g(t) = 4 for all t"


_TEXT = re.compile(
    r"^(?:[^\W\d_]{4,}|(?i:yes|no|odd)|[^\W\d_]{2,}(?:[ '_-][^\W\d_]{2,})+|[A-Za-z]|\([A-Ja-j]\)|)$"
    r"|(?<![\\a-zA-Z{])[a-zA-Z]{5}"
    # Letter order matters in capitals and in a short word, but not in a product such as "xyz".
    r"|^(?:[A-Z](?: ?[A-Z])+|[A-Z](?: ?->? ?[A-Z]){2,}|(?![a-e]{3})(?=.?.?[aeiou])[A-Za-z][a-z]{2})$"
    # Digit groups, as in "1:2:3", "05/19", "10-20" or "14:00 UTC", are not arithmetic.
    r"|^(?:\d+([-/:.])\d+(?:\1\d+)+|\d+(?: \d+)+|0\d+/\d+|\d+/0\d+|\d+ ?- ?\d+)$|\d:\d\d.*[a-zA-Z:+-]|\d{4}-\d\d-\d"
)
VARIABLE = re.compile(r"\\[a-zA-Z]+|[a-zA-Z]{3,}|([a-df-hj-zA-Z])")  # e and i are constants
_NUMERAL = re.compile(r"\(?(-?\d[\dA-Fa-f.]*)\)?(?:_\{? ?| \(?base )(\d+) ?[})]?")
_LABEL = re.compile(
    r"(?i:only|approximately|about|exactly) |\\approx "
    r"|(?P<name>[A-Za-z][A-Za-z' ]{2,})(?::| is| are) (?=\W*\d|\\|[b-z]\W)"
    r"|(?P<variable>\\?[a-zA-Z]+) ?\\(?:in|approx)(?![a-z]) ?"
)
# A qualifier is outside braces. With an exception or a second case, it is part of the value.
_QUALIFIER = re.compile(
    r"(?<=[^,( ])(?:[, ]+\(?|\()(?=for (?:all|any|every|each|some|integer|real|constant|[a-z]\b)|whe(?:re|n) |with "
    r"|at [a-z(]\W|\\forall|[a-z] ?\\in ?(?:\\mathbb|[NZR]\b)|(?<!^. )\\approx|(?<=\()[a-z] ?(?:\\[gln]e|[<>]))"
    r"(?![^{]*\}|.*(?:\b(?:or|otherwise|else|except|not|but|if)\b|[,;] -?\d+(?: [a-z]|$)|(?:[,;]|and)[^,;]*=))"
)
_SET_BUILDER = re.compile(
    r"\\?\{ ?\\?[a-zA-Z]+ ?(?:\\in ?(?:R|\\mathbb\{R\}) ?)?(?:\||:|\\mid) ?((?:(?!\\in\b)[^|])*?) ?\\?\}"
)
_INEQUALITY = re.compile(r"[<>]|\\[lgn]e(?![a-zA-Z])")
_NON_VARIABLE = re.compile(  # a command, a word, the sign in "3 x 4", an argument or a subscript
    r"(?<=[a-zA-Z'}])\([^()]*\)|_\{[^{}]*\}|_\w|\^\{-1\}|\\[a-zA-Z]+|[^\W\d_]{3,}|(?<=\d) ?x ?(?=\d)"
)
_OPERATOR_NAME = re.compile(r"\\(?:sum|prod|lim|int|max|min|det|binom|angle|partial)|[|,]|\{d[\^a-z]")
_MATRIX = re.compile(r"\\begin\{([pbB]?matrix)\}((?:(?!\\begin).)*)\\end\{\1\}")
_ENCLOSED = re.compile(r"\\?([(\[{])(.*?)\\?([)\]}])")
_MAX_PLUS_MINUS_COUNT = 3  # each "±" doubles the number of entries


@lru_cache(maxsize=1 << 16)
def parse_answer(answer: str) -> Answer:
    """Return the type and the parts of `answer`."""
    if answer.isascii() and answer.isdigit():  # the common case
        return Answer("number", answer, answer.lstrip("0") or "0")
    text, *qualifier = _QUALIFIER.split(clean_answer(answer), maxsplit=1)
    return parse_value(text)._replace(qualifier="".join(qualifier), unit=get_unit(answer))


def parse_value(text: str) -> Answer:
    """Parse the clean `text`, which may be a list and may name its values."""
    if key := not text.isdigit() and (parse_time(text) or parse_date(text)):
        return Answer("time" if ":" in key else "date", text, key)
    if number := parse_number(text):
        return Answer("number", text, number, unit=get_unit(text))
    if numeral := _NUMERAL.fullmatch(text):
        return Answer("number", text, f"{numeral[1].upper()}_{{{numeral[2]}}}")
    if builder := _SET_BUILDER.fullmatch(text):
        return parse_value(builder[1])._replace(name="")
    if _INEQUALITY.search(text) and not _TEXT.search(text):
        unknowns = set(VARIABLE.findall(text.replace(" or ", " "))) - {""}
        return Answer("expression", text, name=unknowns.pop() if len(unknowns) == 1 else "")
    parts, separators = split_top_level(text)
    if len(parts) > 1 or (len(_expand_plus_minus(text)) > 1 and not text.startswith("\\{")):
        return _parse_list(text, parts, "{}" if "or" in separators else "")
    if label := _LABEL.match(text):
        value = parse_value(text[label.end() :])
        return value._replace(name=label["name"] or label["variable"] or value.name)
    *sides, result = split_top_level(text, at_equals=True)[0]
    if sides and result and not (len(sides) == 1 and _is_constraint(sides[0], result)):
        return _name_value(sides[0], parse_value(result))
    if collection := _parse_collection(text):
        return collection
    if (formula := remove_unit(text)) != text and not _TEXT.search(formula):
        return parse_value(formula)._replace(unit=get_unit(text))
    return Answer("text", text, format_text_key(text)) if _TEXT.search(text) else Answer("expression", text)


def format_text_key(text: str) -> str:
    """Return the key of `text` as words, which ignores letter case, spacing and a leading "the"."""
    text = text[1] if len(text) == 3 and text[0] == "(" else text.replace(" - ", "-")
    words = text.casefold().removeprefix("the ").split()
    return repr((" " if any(map(str.isdigit, words)) else "").join(words).replace("_", ""))


def _is_constraint(left: str, right: str) -> bool:
    """Whether `left` = `right` is an equation such as "x^2+y^2=25", whose right side is not the answer.

    The left side of "f(2)=5", "AB=5" or "m+n=5" names the requested quantity, so these are not constraints.
    """
    symbols = set(_NON_VARIABLE.sub("", left))
    if _OPERATOR_NAME.search(left) or not any(map(str.isalpha, symbols)):
        return left[:1].isdigit() and any(map(str.isalpha, _NON_VARIABLE.sub("", right)))
    is_linear = symbols & set("-+*/") and (symbols & set("xyz") or right == "0")
    return bool(is_linear or symbols & set("0123456789^"))


def _name_value(name: str, value: Answer) -> Answer:
    """Attach `name` to `value`, unless it is a calculation. A tuple of names is distributed."""
    names = split_top_level(name[1:-1])[0] if name.startswith("(") else []
    if len(names) > 1 and len(names) == len(value.entries):
        return value._replace(entries=tuple(map(_name_value, names, value.entries)))
    is_name = name.removeprefix(r"\frac").removeprefix(r"\sqrt").lstrip("\\")[:1].isalpha()
    return value._replace(name=name) if is_name else value


def _parse_collection(text: str) -> Answer | None:
    if matrix := _MATRIX.fullmatch(text):
        rows = [row.split("&") for row in matrix[2].split("\\\\") if row.strip()]
        entries = tuple(parse_value(entry.strip()) for row in rows for entry in row)
        return Answer("sequence", text, "", entries, str(len(rows))) if len({*map(len, rows)}) == 1 else None
    enclosed = _ENCLOSED.fullmatch(text)
    if enclosed is None or not is_enclosed(text):
        return None
    parts, brackets = split_top_level(enclosed[2])[0], enclosed[1] + enclosed[3]
    if brackets == "{}":
        return _parse_list(text, parts, brackets)
    return Answer("sequence", text, "", tuple(map(parse_value, parts)), brackets) if len(parts) > 1 else None


def _expand_plus_minus(text: str) -> list[str]:
    if not 0 < text.count(r"\pm") <= _MAX_PLUS_MINUS_COUNT or r"\mp" in text:
        return [text]
    return [entry for sign in "+-" for entry in _expand_plus_minus(text.replace(r"\pm", sign, 1))]


def _parse_list(text: str, parts: list[str], brackets: str) -> Answer:
    """Parse a list of solutions, which is a set, or a list whose order is part of the answer."""
    entries = tuple(parse_value(entry) for part in parts for entry in _expand_plus_minus(part))
    unknowns = {entry.name.partition("_")[0] for entry in entries}
    if len(unknowns) == 1 and all(unknowns):
        brackets = "{}"  # the solutions for one unknown, as in "x_1 = 3, x_2 = 1"
    # Solutions are distinct, unnamed and usually sorted, so unsorted natural numbers are a permutation.
    naturals = [int(entry.key) for entry in entries if entry.key.isdigit() and not entry.name]
    is_sequence = not brackets and (
        any(entry.type in ("text", "time", "date") for entry in entries)
        or all(len(unknown) == 1 for unknown in unknowns)
        or len({entry.key or entry.text for entry in entries}) < len(entries)
        or (len(naturals) == len(entries) and sorted(naturals) not in (naturals, naturals[::-1]))
    )
    collection = Answer("sequence" if is_sequence else "set", text, "", entries, brackets)
    return collection if len(entries) > 1 else entries[0]
