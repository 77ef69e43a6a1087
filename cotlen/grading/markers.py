"""Locate the explicit answer markers of a response: boxes and cues such as "the answer is"."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from cotlen.grading.spelling import MAX_CHARACTERS

MAX_CANDIDATES = 50  # boxes or cues that are tried, counted from the end of the response


class Extracted(NamedTuple):
    answer: str | None = None
    unfinished: bool = False  # the response stops inside its thinking or its last box
    oversized: bool = False  # the answer exceeds the limits of `is_within_limits`


NO_ANSWER = Extracted()

# The group `flat` matches content with at most one level of braces, which needs no depth counting.
_BOX = re.compile(
    r"\\(?:boxed|fbox|framebox)(?:\s{0,9}\{(?:(?P<flat>(?:[^{}\\]{1,50}+|\\.|\{[^{}\\]{0,50}+\}){0,19}+)\})?"
    r"| {1,9}(?P<digits>\d(?:[\d,]*\d)?(?:\.\d+)?(?:/\d+)?))"
)
_BRACE = re.compile(r"\\.|[{}]", re.DOTALL)
_BOX_SEPARATOR = re.compile(
    r"(?:[\s$]|\\[()]|\\q?quad)*(?:,|,? ?(?:and|or)|\\text\{ ?(?:and|or) ?\})(?:[\s$]|\\[()]|\\q?quad)*"
)
_CUE = re.compile(
    r"""nswer(?:\((?=["'\d])|>|[*_"' }]{0,6}(?:[:=：]|(?<= )[-–—] |(?=\r?\n))"""
    r"""|s?(?: (?:to|for) [\w ]{1,30}?| here| choice| option)?[*_]{0,3} """
    r"""(?:is|are|(?:would|must|should|will|seems to|appears to|has to) be|remains)\b[*_ ]{0,4}:?)"""
    r"[\s*_]{0,200}",
    re.IGNORECASE,
)
_TRANSLATED_CUE = re.compile(
    r"(?:答案(?:应该?|就)?(?:[是为為选]|\*{0,2}[:：])|答[:：]|答えは|정답은|답은|Ответ\*{0,2}:|ответ\*{0,2}:"
    r"|Antwort(?: lautet| ist|\*{0,2}:)|éponse(?: finale)?(?: est|\*{0,2} ?:)"
    r"|espuesta(?: final| correcta)?(?: es|\*{0,2}:)|esposta(?: final)?(?: é|\*{0,2}:))[:：\s*_]{0,20}"
)


def find_cues(text: str) -> Iterator[int]:
    """Yield the index after each answer cue, from the last to the first; English cues come before others."""
    end = len(text)
    if "W" in text:
        text = text.replace("NSWER", "nswer")
    for _ in range(MAX_CANDIDATES):
        end = text.rfind("nswer", 0, end)  # much faster than a regex scan
        if end < 0:
            break
        if (cue := _CUE.match(text, end)) and text[end - 2] != "/":
            yield cue.end()
    tail_index = max(0, len(text) - MAX_CHARACTERS)
    if not text.isascii() or "Antwort" in text or "espuesta" in text or "esposta" in text:
        indices = [cue.end() for cue in _TRANSLATED_CUE.finditer(text, tail_index)]
        yield from reversed(indices[-MAX_CANDIDATES:])


def _find_box(text: str, end: int) -> tuple[int, int, Extracted] | None:
    """Return the start index, end index and content of the last non-empty box that starts before `end`."""
    for _ in range(MAX_CANDIDATES):
        start = text.rfind("box", 0, end)
        if start < 0:
            return None
        end = start
        start = text.rfind("\\", max(0, start - len("\\frame")), start)
        box = _BOX.match(text, start) if start >= 0 else None
        if box is None:
            continue
        if box.lastgroup:
            if content := box[box.lastgroup].strip():
                return start, box.end(), Extracted(content)
            continue
        depth = 1
        for brace in _BRACE.finditer(text, box.end(), box.end() + MAX_CHARACTERS + 1):
            depth += (brace[0] == "{") - (brace[0] == "}")
            if depth == 0:
                return start, brace.end(), Extracted(text[box.end() : brace.start()].strip() or None)
        oversized = len(text) - box.end() > MAX_CHARACTERS
        return start, len(text), Extracted(unfinished=not oversized, oversized=oversized)
    return None


def find_last_boxes(text: str, end: int) -> tuple[int, int, Extracted] | None:
    """Like `_find_box`, but boxes joined by a comma, "and" or "or" form one list."""
    last = _find_box(text, end)
    if last is None or last[2].answer is None:
        return last
    start, end, extracted = last
    if text.rfind("box", max(0, start - MAX_CHARACTERS), start) < 0:
        return last
    entries = [str(extracted.answer)]
    for _ in range(MAX_CANDIDATES):
        previous = _find_box(text, start)
        if previous is None or previous[2].answer is None or start - previous[1] > 100:
            break
        if not _BOX_SEPARATOR.fullmatch(text[previous[1] : start]):
            break
        start = previous[0]
        if previous[2].answer not in entries:
            entries.insert(0, previous[2].answer)
    return start, end, Extracted(", ".join(entries))
