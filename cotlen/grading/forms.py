"""When two answers are the same: a canonical form for voting, and a comparison with the gold answer."""

import re
from collections.abc import Iterator
from fractions import Fraction
from functools import lru_cache
from itertools import batched
from typing import NamedTuple

from cotlen.grading import checker
from cotlen.grading.relations import convert_inequalities, is_constraint, remove_calculation
from cotlen.grading.spelling import (
    clean_answer,
    is_within_limits,
    parse_number,
    split_assignment,
    split_base,
    split_collection,
)
from cotlen.grading.units import get_unit

_WORDS = re.compile(r"[^\W\d_]{4,}|yes|no|odd|[^\W\d_]{2,}(?:[ '-][^\W\d_]{2,})+", re.IGNORECASE)
# Letter order matters in a sequence of capitals and in a short word, but not in a product such as "xyz".
_LETTER_SEQUENCE = re.compile(r"[A-Z]{2,3}|(?![a-e]{3})(?=.?.?[aeiou])[A-Za-z][a-z]{2}")
_PROSE = re.compile(r"(?<![\\a-zA-Z{])[a-zA-Z]{5}|\d:\d\d ?[ap]\.?m", re.IGNORECASE)
_LETTER = re.compile(r"\(([A-Ja-j])\)|([A-Za-z])")
_SPACE = re.compile(r"(\\[a-zA-Z]+ (?=[a-zA-Z])|\d (?=\d)|, (?=\d{3}))| ")


class Form(NamedTuple):
    key: str  # equal keys mean equal answers
    values: frozenset[str] | None  # where both sides have them, different values mean different answers
    is_equation: bool = False  # an equation, which may equal an answer that has only some of its values
    timed_out: bool = False


def _remove_spaces(text: str) -> str:
    return _SPACE.sub(r"\1", text)


def _get_literal_key(text: str) -> str | None:
    """The key of a number or of words, which need no algebra."""
    if exact := parse_number(text):
        return exact
    digits, base = split_base(text)
    if base:
        return f"{digits}_{{{base}}}"
    if _WORDS.fullmatch(text) or _LETTER_SEQUENCE.fullmatch(text) or _PROSE.search(text) or not text:
        return f"'{_remove_spaces(text).casefold()}'"
    return None


def _iterate_formulas(text: str) -> Iterator[str]:
    if parts := split_collection(text):
        for entry in parts[1]:
            yield from _iterate_formulas(entry)
    elif _get_literal_key(text) is None:
        yield _remove_spaces(text)


@lru_cache(maxsize=1 << 16)
def _split_name_and_value(answer: str) -> tuple[str | None, str]:
    text = remove_calculation(clean_answer(answer))
    return convert_inequalities(text, answer) or split_assignment(text)


def prefetch_form(answer: str) -> None:
    """Start parsing `answer` in the background, so that `get_form` need not wait for it."""
    value = _split_name_and_value(answer)[1]
    if not _LETTER.fullmatch(value):
        for formula in _iterate_formulas(value):
            checker.submit_request("form", formula)


def get_form(answer: str) -> Form:
    """The canonical form. It depends on no other answer, so the equality that it gives is transitive."""
    value = _split_name_and_value(answer)[1]
    if letter := _LETTER.fullmatch(value):
        name = (letter[1] or letter[2]).lower()
        return Form("0+1i" if name == "i" else f"'{name}'", None)  # the worker's key for the imaginary unit
    return _compute_form(value)


@lru_cache(maxsize=1 << 16)
def _compute_form(text: str) -> Form:
    if parts := split_collection(text):
        opening, entries, closing = parts
        forms = [_compute_form(entry) for entry in entries]
        keys = [entry.key for entry in forms]
        known_values = [entry.values for entry in forms if entry.values is not None]
        return Form(
            opening + ",".join(sorted(keys) if opening == "{" else keys) + closing,
            frozenset().union(*known_values) if len(known_values) == len(forms) else None,
            any(entry.is_equation for entry in forms),
            any(entry.timed_out for entry in forms),
        )
    if key := _get_literal_key(text):
        return Form(key, frozenset([key]))
    result = checker.submit_request("form", _remove_spaces(text)).result()
    if result is None or result == checker.TIMED_OUT:
        return Form(_remove_spaces(text), None, timed_out=result is not None)
    key, values, is_equation = result
    key = key or _remove_spaces(text)
    return Form(key, None if values is None else frozenset(values or [key]), is_equation)


def get_canonical_key(answer: str) -> str:
    """A key that equal answers share, whatever their spelling."""
    return get_form(answer).key if is_within_limits(answer) else answer


def normalize(answer: str) -> str:
    """Return a readable spelling of `answer` that has the same canonical form and that equal answers share."""
    value = _split_name_and_value(answer)[1]
    if letter := _LETTER.fullmatch(value):
        name = (letter[1] or letter[2]).lower()
        return name.upper() if name in "abcdefghj" else name
    spelling = _normalize_value(value)
    return spelling if get_canonical_key(spelling) == get_canonical_key(answer) else value


def _normalize_value(text: str) -> str:
    if parts := split_collection(text):
        opening, entries, closing = parts
        entries = list(map(_normalize_value, entries))
        if opening.startswith("matrix"):
            width = len(entries) // int(opening.removeprefix("matrix").removesuffix("["))
            rows = (" & ".join(row) for row in batched(entries, width))
            return r"\begin{pmatrix}" + r" \\ ".join(rows) + r"\end{pmatrix}"
        if opening == "{":
            return r"\{" + ", ".join(sorted(entries)) + r"\}"
        return opening + ", ".join(entries) + closing
    key = _compute_form(text).key
    if key.startswith("'"):
        return text.casefold() if _get_literal_key(text.casefold()) else text.upper()
    if _get_literal_key(text) or re.fullmatch(r"-?\d+(?:/\d+)?", key):
        return key
    spelling = checker.submit_request("normalize", _remove_spaces(text)).result()
    if spelling in (None, checker.TIMED_OUT):
        return text
    spelling = clean_answer(spelling)
    return _normalize_value(spelling) if split_collection(spelling) and spelling != text else spelling


def _are_provably_different(first: Form, second: Form) -> bool:
    """Whether two forms with different keys are sure to be different answers."""
    if first.key.endswith("==0") and second.key.endswith("==0"):
        return True
    if first.values is None or second.values is None:
        return False
    return (
        first.values.isdisjoint(second.values)
        if first.is_equation or second.is_equation
        else bool((first.values ^ second.values) - {"oo", "-oo"})
    )


def compare_answers(answer: str, gold: str) -> bool | None:
    """Whether the answer equals the gold one. None means a timeout."""
    name, value = _split_name_and_value(answer)
    gold_name, gold_value = _split_name_and_value(gold)
    names_differ = name and gold_name and name.lower() != gold_name.lower()
    digits, base = split_base(value)
    gold_digits, gold_base = split_base(gold_value)
    if base or gold_base:  # the question usually names the base, so one side can omit it
        return digits == gold_digits and (base == gold_base or not base or not gold_base)
    unit, gold_unit = get_unit(answer), get_unit(gold)
    if unit and gold_unit and unit != gold_unit:
        return False
    if (is_constraint(value) and "=" not in gold) or (is_constraint(gold_value) and "=" not in answer):
        return False
    exact, gold_exact = parse_number(value), parse_number(gold_value)
    if exact and gold_exact:
        percent_exponent = value.endswith("%") - gold_value.endswith("%")
        is_equal = exact == gold_exact or (
            percent_exponent and Fraction(exact) == Fraction(gold_exact) * Fraction(100) ** percent_exponent
        )
        return bool(is_equal and not names_differ)
    if names_differ or (name and "=" in gold_value) or (gold_name and "=" in value):
        # Here "y = 2x" is an equation, not a named value.
        value = clean_answer(answer)
        gold_value = clean_answer(gold)
    if value == gold_value:
        return True
    if _LETTER.fullmatch(value) and (_LETTER.fullmatch(gold_value) or _get_literal_key(gold_value)):
        return get_form(answer).key == get_form(gold).key
    answer_form, gold_form = _compute_form(value), _compute_form(gold_value)
    if answer_form.timed_out or gold_form.timed_out:
        return None
    if answer_form.key == gold_form.key or _are_provably_different(answer_form, gold_form):
        return answer_form.key == gold_form.key
    result = checker.submit_request("same", gold_value, value).result()
    return None if result == checker.TIMED_OUT else bool(result)
