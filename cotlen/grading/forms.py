"""The canonical form of an answer: the key by which it votes, and one readable spelling."""

from contextlib import suppress

from cotlen.grading import checker
from cotlen.grading.answers import Answer, parse_answer
from cotlen.grading.comparison import compare_answers as compare_answers
from cotlen.grading.keys import compute_key, evaluate_formula, format_collection, remove_spaces
from cotlen.grading.spelling import clean_answer, is_within_limits, parse_number


def prefetch_form(answer: str) -> None:
    """Start parsing `answer` in the background, so that `get_form` need not wait for it."""
    pending = [parse_answer(answer)]
    for value in pending:
        pending += value.entries
        if value.type == "expression":
            checker.submit_request("key", remove_spaces(value.text))


def get_form(answer: str) -> Answer:
    """Return the parsed `answer` with its key, which is its text after a timeout."""
    parsed = parse_answer(answer)
    with suppress(TimeoutError):
        return parsed if parsed.type == "number" else parsed._replace(key=compute_key(parsed))
    return parsed._replace(key=remove_spaces(parsed.text))


def get_canonical_key(answer: str) -> str:
    """A key that equal answers share, whatever their spelling."""
    return get_form(answer).key if is_within_limits(answer) else answer


def normalize(answer: str) -> str:
    """Return a readable spelling of `answer` that has the same canonical form and that equal answers share."""
    with suppress(TimeoutError):
        spelling = _format_answer(parse_answer(answer))
        if get_canonical_key(spelling) == get_canonical_key(answer):
            return spelling
    return parse_answer(answer).text


def _format_answer(answer: Answer) -> str:
    if answer.entries:
        return format_collection(answer, _format_answer)
    if answer.type == "text":
        text = (answer.key[1] if len(answer.key) == 3 else answer.text).casefold()
        return text.upper() if text in [*"abcdefghj"] or parse_answer(text).type != "text" else text
    key = compute_key(answer)
    if answer.type != "expression" or parse_number(key) == key:
        return key
    spelling = clean_answer(evaluate_formula(answer.text, "normalize"))
    return _format_answer(parse_answer(spelling)) if parse_answer(spelling).entries else spelling
