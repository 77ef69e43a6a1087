"""Compare an answer with the gold answer, by the rule of the gold answer's type."""

import re
from contextlib import suppress
from fractions import Fraction
from functools import lru_cache, partial

from cotlen.grading.answers import VARIABLE, Answer, format_text_key, parse_answer, parse_value
from cotlen.grading.keys import compute_key, evaluate_formula

_CONDITION = re.compile(r"(?<![\d.])\d+(?![\d.])|[<>]|\\[lgn]e\b|odd|even|prime|positive|negative")
_ROUNDED_DECIMAL = re.compile(r"-?(?=[0.]*+(?:\d\.?){3})\d*\.(\d+)(?: ?%| (?!\w+illion)[a-z].*)?")
_MAX_EXACT_DENOMINATOR = 16  # a decimal such as 0.375 or 12.5 is exact


@lru_cache(maxsize=1 << 16)
def compare_answers(answer: str, gold: str) -> bool | None:
    """Whether `answer` equals `gold`. None means a timeout."""
    if (answer + gold).isascii() and answer.isdigit() and gold.isdigit():  # the common case
        return answer.lstrip("0") == gold.lstrip("0")
    with suppress(TimeoutError):
        return answer == gold or _compare_values(parse_answer(answer), parse_answer(gold))
    return None


def _compare_values(answer: Answer, gold: Answer) -> bool:
    if answer.unit and gold.unit and answer.unit != gold.unit:
        return False
    if answer.qualifier and gold.qualifier:
        conditions = [set(_CONDITION.findall(side.qualifier)) for side in (answer, gold)]
        if all(conditions) and conditions[0] != conditions[1]:
            return False
    if "number" not in (answer.type, gold.type):
        answer = _rename_bound_variables(answer, gold)
    if _are_equations(answer, gold):
        equations = _format_equation(answer), _format_equation(gold)
        return all("=" in text for text in equations) and len({*map(evaluate_formula, equations)}) == 1
    if gold.entries and answer.entries:
        return _compare_collections(answer, gold)
    if _compute_readings(answer, gold) & _compute_readings(gold, answer):
        return True
    return gold.type == "number" and _compare_numbers(answer, gold)


def _compute_readings(value: Answer, other: Answer) -> set[str]:
    """Return the key of `value`, and the keys of its other meanings that the type of `other` allows."""
    keys = {compute_key(value)}
    if value.qualifier.startswith(r"\approx") and not other.qualifier:
        keys.add(parse_value(value.qualifier.rstrip(")")).key or value.qualifier)
    if value.type == "number" and "_" in value.key and "_" not in other.key:
        keys.add(compute_key(parse_value(value.key.partition("_")[0].lower())))  # the question names the base
    elif other.type == "text":
        keys.add(format_text_key(value.text))
    elif value.type == other.type == "time" and (value.text[-1].isdigit() or other.text[-1].isdigit()):
        keys.add("clock " + value.text.lower().rstrip(" .apm"))  # one side can omit "pm", as it can a unit
    elif value.type == "time" and other.type in ("number", "expression"):
        keys.add(value.text.replace(":", "/"))  # matches only if it is a ratio in lowest terms, such as 9:16
    elif other.type == "expression" and value.type == "number" and value.unit == "degree":
        keys.add(evaluate_formula(rf"\frac{{{value.key}}}{{180}}\pi"))
    elif other.type == "expression" and (value.unit or (value.type == "text" and len(value.text) <= 3)):
        keys.add(evaluate_formula(value.text))  # a letter, or the unit in "72 m^2", can be a variable
    return keys


def _compare_numbers(answer: Answer, gold: Answer) -> bool:
    """Whether `answer` equals `gold` as a percentage, or rounds to it if `gold` is a rounded decimal."""
    percent_exponent = answer.text.endswith("%") - gold.text.endswith("%")
    decimal = _ROUNDED_DECIMAL.fullmatch(gold.text)
    if percent_exponent or decimal:
        with suppress(ValueError):  # a key that is no real number
            value, expected = Fraction(compute_key(answer)), Fraction(gold.key)
            error = min(abs(value - expected), abs(value / Fraction(100) ** percent_exponent - expected))
            if decimal and expected.denominator > _MAX_EXACT_DENOMINATOR:
                return error <= Fraction(1, 2 * 10 ** len(decimal[1]))
            return error == 0
    return False


def _normalize_name(name: str) -> str:
    name = name.lower().translate(str.maketrans("", "", " {}\\")).removesuffix("_min").removesuffix("_max")
    return "y" if name == "f(x)" else name


def _are_equations(answer: Answer, gold: Answer) -> bool:
    """Whether one side is an equation, or the two name different unknowns. A word can describe a symbol."""
    sides = answer, gold
    if any(side.type == "expression" and "=" in side.text and " or " not in side.text for side in sides):
        return True
    is_word = {len(side.name) > 2 and side.name[:3].isalpha() for side in sides}
    return len({_normalize_name(side.name) for side in sides} - {""}) == 2 and len(is_word) == 1


def _format_equation(value: Answer) -> str:
    """Return `value` with its name. A bare expression in x is a value of y."""
    name = value.name or ("y" if "x" in value.text and "=" not in value.text else "")
    return f"{name}={value.text}" if name and name not in VARIABLE.findall(value.text) else value.text


def _rename_bound_variables(answer: Answer, gold: Answer) -> Answer:
    """Give `answer` the letters of `gold` for function arguments and arbitrary constants."""
    arguments = [side.name.partition("(")[2] for side in (answer, gold)]
    bound = set(VARIABLE.findall(" ".join([*arguments, answer.qualifier, gold.qualifier])))
    bound |= {"c", "C"} if any(arguments) else set()  # the constant of a family of functions
    bound |= {"k"} if r"k\pi" in (answer.text + gold.text).replace(" ", "") else set()
    letters = VARIABLE.findall(f"{arguments[0]} {answer.text}")
    gold_letters = VARIABLE.findall(f"{arguments[1]} {gold.text}")
    old = dict.fromkeys(letter for letter in letters if letter and letter not in gold_letters)
    new = dict.fromkeys(letter for letter in gold_letters if letter and letter not in letters)
    renames = {pair[0]: pair[1] for pair in zip(old, new, strict=False) if bound.intersection(pair)}
    rename = partial(VARIABLE.sub, lambda match: renames.get(match[0], match[0]))
    return parse_value(rename(answer.text))._replace(name=rename(answer.name)) if renames else answer


def _compare_collections(answer: Answer, gold: Answer) -> bool:
    entries, brackets = list(answer.entries), {answer.brackets, gold.brackets}
    # A tuple, a bare list and a vector are one sequence, but square brackets around two entries are an interval.
    vectors = brackets & {"1", str(len(entries))}
    sequences = {"", "()", "[]"} if vectors or len(entries) > 2 else {"", "()"}
    are_sequences = len(vectors) < 2 and brackets - vectors <= sequences
    is_compatible = len(brackets) == 1 or brackets == {"", "{}"} or are_sequences
    if len(entries) != len(gold.entries) or not is_compatible:
        return False
    names, gold_names = ({_normalize_name(entry.name) for entry in side.entries} for side in (answer, gold))
    is_set = answer.type == gold.type == "set" or ("{}" in brackets and len(set(entries)) == len(entries))
    if is_set or (all(names) and names == gold_names):
        for expected in gold.entries:
            match = next((entry for entry in entries if _compare_values(entry, expected)), None)
            if match is None:
                return False
            entries.remove(match)
        return True
    if names <= set("xyz") or names <= set("abc"):
        entries.sort(key=lambda entry: entry.name)
    return all(map(_compare_values, entries, gold.entries))
