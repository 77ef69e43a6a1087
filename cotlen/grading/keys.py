"""Compute the key that equal answers share. It depends on no other answer, so its equality is transitive."""

import re
from collections.abc import Callable
from itertools import batched

from cotlen.grading import checker
from cotlen.grading.answers import Answer

_SPACE = re.compile(r"(\\[a-zA-Z]+ (?=[a-zA-Z])|\d (?=\d)| (?:or|and) |, (?=\d{3}))| ")


def remove_spaces(text: str) -> str:
    """Remove the spaces of `text` that separate no tokens."""
    return _SPACE.sub(r"\1", text)


def evaluate_formula(text: str, operation: str = "key") -> str:
    """Return a worker's result for `text`, or `text` if it does not parse. Raises TimeoutError."""
    result = checker.submit_request(operation, remove_spaces(text)).result()
    if result == checker.TIMED_OUT:
        raise TimeoutError(text)
    return result or remove_spaces(text)


def compute_key(answer: Answer) -> str:
    """Return the key of `answer`. Raises TimeoutError."""
    if answer.entries:
        return format_collection(answer, compute_key)
    is_formula = answer.type == "expression" or answer.text == "i"  # the imaginary unit
    return evaluate_formula(answer.text) if is_formula else answer.key


def format_collection(answer: Answer, format_entry: Callable[[Answer], str]) -> str:
    """Return the LaTeX of the collection `answer`, with sorted entries where their order means nothing."""
    entries, names = list(map(format_entry, answer.entries)), [entry.name for entry in answer.entries]
    if answer.brackets != "{}" and len(set(names) - {""}) == len(names):
        return ", ".join(sorted(map("{} = {}".format, names, entries)))
    if answer.type == "set":
        return r"\{" + ", ".join(sorted(entries)) + r"\}"
    if answer.brackets.isdigit():
        rows = batched(entries, len(entries) // int(answer.brackets))
        return r"\begin{pmatrix}" + r" \\ ".join(map(" & ".join, rows)) + r"\end{pmatrix}"
    return (answer.brackets[:1] or "(") + ", ".join(entries) + (answer.brackets[1:] or ")")
