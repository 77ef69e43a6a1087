"""Find the final answer in a response. A number from the working is never taken for one."""

import re

from cotlen.grading.choices import extract_choice, find_unstated_choice
from cotlen.grading.conclusions import find_conclusion, find_marked_conclusion
from cotlen.grading.markers import NO_ANSWER, Extracted
from cotlen.grading.spelling import is_within_limits
from cotlen.grading.turns import QUESTION_HEADER, find_question_headers, get_final_text
from cotlen.grading.values import extract_value

_GIVEN_FACTS = re.compile(r"\b(?:[Gg]iven|[Ww]e know|[Ff]acts|[Ii]nformation)\b[^\n]{0,20}:")
_FIRST_PART = re.compile(r"(?:Q|Question|Problem|Exercise) ?#?1\b", re.IGNORECASE)
_CALCULATION = re.compile(r"\d ?[-+*/x×] ?\$?[\d.]{1,20} ?=")


def extract(response: str, kind: str) -> Extracted:
    """Return the answer of a "math" or "choice" response. Only the text after the thinking is read."""
    text = get_final_text(response)
    if text is None:
        return Extracted(unfinished=True)
    if header_indices := find_question_headers(text):
        text = _remove_run_on(text, header_indices, kind)
    extracted = extract_choice(text) if kind == "choice" else extract_value(text)
    if extracted is NO_ANSWER:
        extracted = Extracted(_find_unmarked(text, kind))
    if not extracted.answer:
        return NO_ANSWER if extracted.answer == "" else extracted  # "" means that two options were offered
    return extracted if is_within_limits(extracted.answer) else Extracted(oversized=True)


def _find_unmarked(text: str, kind: str) -> str | None:
    return find_unstated_choice(text.strip()) if kind == "choice" else find_conclusion(text.strip())


def _remove_run_on(text: str, header_indices: list[int], kind: str) -> str:
    """Cut `text` at the first question header that follows a finished solution.

    Any other header restates the question or introduces a subquestion.
    """
    for header_count, index in enumerate(header_indices):
        solution, remainder = text[:index], text[index:]
        if header_count or QUESTION_HEADER.match("\n" + solution[:40]):
            # A response that numbers its own parts from 1 continues with the next number.
            if any(map(str.isdigit, remainder[:20].partition(":")[0])) and _FIRST_PART.search(solution):
                continue
            if "final answer" in remainder.lower() and "final answer" not in solution.lower():
                continue
        if _is_finished(solution, remainder, kind):
            return solution
    return text


def _is_finished(solution: str, remainder: str, kind: str) -> bool:
    """Whether `solution` is a whole attempt, and not an introduction to the question in `remainder`."""
    if kind == "choice":
        if extract_choice(solution).answer is not None or _find_unmarked(solution, kind):
            return True
        return len(solution) > 200 and "\nOptions:" in remainder
    if extract_value(solution).answer or find_marked_conclusion(solution):
        return True
    if _GIVEN_FACTS.search(solution):
        return False
    if not remainder.startswith("\n"):  # on one line, a closing sentence alone may be a premise
        return bool(_CALCULATION.search(solution) and _find_unmarked(solution, kind))
    has_result = _CALCULATION.search(solution) or _find_unmarked(solution, kind)
    return solution.endswith(("\n", "\n\r")) and bool(has_result)
