"""Grade a response: extract its final answer, then compare that with the gold answer."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Literal

from cotlen.errors import require
from cotlen.grading.choices import parse_leading_option, parse_option
from cotlen.grading.comparison import compare_answers
from cotlen.grading.extract import extract
from cotlen.grading.forms import get_canonical_key, normalize, prefetch_form
from cotlen.grading.markers import Extracted
from cotlen.grading.spelling import MAX_CHARACTERS, MAX_DEPTH, is_within_limits, parse_number

__all__ = ["Extracted", "extract", "extract_answer", "get_canonical_key", "grade", "grade_all"]

KINDS = ("math", "choice")

_GOLD_PREFIX = re.compile(r"(?:^|\n)(?:#{1,4} *(?=[-$.\d\\])|(?<=\n)A: *|A: *(?=[-$\d]))([^\n]+)$")
# An option with its text, as in "C. Unknown", but not a name such as "E. coli" or "J. K. Rowling".
_LABELED_OPTION = re.compile(r"\(?([A-J])(?:\) |\. (?![a-z]+$|[A-Z]\.))(?![-+*/=^<>] )\S")


def extract_answer(response: str | None, kind: Literal["math", "choice"] = "math") -> str | None:
    r"""Return the final answer of a response in canonical spelling, or None if it has none.

    This is what the functions of ``cotlen.vote`` take: ``0.5`` and ``\frac{2}{4}`` both give ``1/2``.

    Args:
        response: The model's text, with or without its thinking.
        kind: "math" for a number, formula or word, or "choice" for an option from A to Z or 1 to 9.
    """
    _validate_arguments([response], kind)
    answer = extract(response or "", kind).answer
    return answer if answer is None or kind == "choice" else normalize(answer) or None


def _validate_arguments(responses: Sequence[str | None], kind: str) -> None:
    require(kind in KINDS, f"kind must be 'math' or 'choice', not {kind!r}")
    for response_type in set(map(type, responses)):
        is_valid = issubclass(response_type, str | None)
        require(is_valid, f"response must be a string or None, not {response_type.__name__}")


def grade(response: str | None, gold: Any, kind: Literal["math", "choice"] = "math") -> bool:
    r"""Return whether the final answer of a response equals the gold answer.

    A missing answer and a timeout of the comparison both give False.

    Args:
        response: The model's text, with or without its thinking.
        gold: A value, a formula, or a worked solution that ends in ``\boxed{18}`` or ``#### 18``.
        kind: "math" for a number, formula or word, or "choice" for an option from A to Z or 1 to 9.
    """
    return grade_all([response], [gold], kind)[0]


def grade_all(
    responses: Sequence[str | None], golds: Sequence[Any], kind: Literal["math", "choice"] = "math"
) -> list[bool]:
    """Apply `grade` to each pair of `responses` and `golds` of one `kind`, with parallel SymPy workers."""
    _validate_arguments(responses, kind)
    require(len(responses) == len(golds), f"got {len(responses)} responses but {len(golds)} gold answers")
    pairs = []
    for response, gold in zip(responses, golds, strict=True):
        require(gold is not None, "the gold answer is missing")
        expected = parse_gold_answer(str(gold), kind)
        answer = read_answer(response or "", "choice" if kind == "choice" else infer_kind(expected)).answer
        pairs.append((answer, expected))
    for answer, expected in dict.fromkeys(pairs):
        if answer is not None and answer != expected:
            prefetch_form(answer)
            prefetch_form(expected)
    return [answer is not None and bool(compare_answers(answer, expected)) for answer, expected in pairs]


@lru_cache(maxsize=1 << 14)
def parse_gold_answer(gold: str, kind: str | None = None) -> str:
    """The answer in a gold field, which may hold a whole solution that ends in a box, "#### 18" or "A: 18"."""
    gold = gold.strip()
    if any(marker in gold for marker in ("\\boxed", "\\fbox", "####", "nswer")):
        gold = extract(gold, kind or "math").answer or gold
    if prefixed := _GOLD_PREFIX.search(gold):
        is_option_text = kind == "choice" and gold.startswith("A:")
        gold = gold if is_option_text else prefixed[1].strip()
    require(gold, "the gold answer is empty")
    require(
        is_within_limits(gold),
        f"the gold answer is past the limit of {MAX_CHARACTERS:,} characters and {MAX_DEPTH} nested brackets",
    )
    if kind == "choice":
        option = parse_leading_option(gold)
        require(
            option,
            f"a choice's gold answer is a letter from A to Z or a digit from 1 to 9, not {gold[:40]!r}",
        )
        return str(option)
    labeled = _LABELED_OPTION.match(gold)
    return labeled[1] if labeled else gold


@lru_cache(maxsize=1 << 14)
def infer_kind(gold: str) -> str:
    """Return "letter" if `gold` is an option letter, and otherwise "math"."""
    return "letter" if (parse_option(gold) or "").isalpha() else "math"


def read_answer(response: str, kind: str | None) -> Extracted:
    """`extract`, with two more kinds: "letter" may be a choice or a variable, and None is unknown."""
    if kind in KINDS:
        return extract(response, str(kind))
    choice = extract(response, "choice")
    if kind == "letter" and (choice.answer or "\\boxed" not in response):
        return choice
    math = extract(response, "math")
    if kind is None and choice.answer and choice.answer.isalpha() and not parse_number(math.answer or ""):
        return choice
    return math
