"""Read the answer of a response that has no box and no cue, from its closing or opening sentence."""

import re
from functools import lru_cache

from cotlen.grading.sentences import (
    get_asserted_value,
    get_bold_value,
    get_bold_word,
    has_prose,
    is_bare_value,
)
from cotlen.grading.spelling import MAX_CHARACTERS

LIST_ITEM = re.compile(r"[\s*#]{0,9}(?:\d{1,2}[.)]\**[ \t]+[^\s\d]|\d{1,2}[.)] \d|Step \d)")
_SENTENCE_BOUNDARY = re.compile(
    r"(?<=[.!?])(?<!\b[A-Z]\.)(?<!\b[MD][rs]\.)(?<!Mrs\.) +(?=[A-Z*(]|\$?\d[\d,.]{0,20}$)|(?<=[。！])"
)
_CONNECTIVE = re.compile(
    r"[\W_]{0,6}(?:(?:so|therefore|thus|hence|consequently|finally|altogether|overall|"
    r"in (?:total|all|conclusion|summary)"
    r"|(?:this|that) (?:means|gives|makes|leaves)|as a result|conclusion|(?:final |the )?(?:total|result)|it follows)\b"
    r"|所以|因此|综上|故)",
    re.IGNORECASE,
)
# Sentences that follow a conclusion without changing it.
_POSTSCRIPT = re.compile(
    r"[\W_]*$|[\W_]{0,6}(?:(?:I )?hope|let me know|feel free|please let|would you like|do you want|is there anything"
    r"|if you(?:'d| would| have| need| want)|note\b|check:|verification:"
    r"|(?:let me|let's|to) (?:verify|check|confirm)\b.*[✓✔✅]\W*$"
    r"|(?:this|that) (?:checks out|matches|confirms)"
    r"|done\b|good luck|thank)|[*_]{0,2}\([^()]*\)[*_.]*$",
    re.IGNORECASE,
)
# Sentences that plan, assume, doubt or give up: their numbers belong to the working.
_WORKING = re.compile(
    r"^[\W_]{0,6}(?:first(?:ly)?|second(?:ly)?,|next|wait|but|however|hmm+"
    r"|so far|step \d|given|we (?:know|are given)|recall"
    r"|(?:now|then),? (?:we|I|for)|(?:now,? |then,? )?(?:add|subtract|multiply|divide|compute|calculate|try|check))\b"
    r"|\b(?:let(?:'s| us| me)?|suppose|assume|maybe|perhaps|might|unsure|not (?:sure|enough)|unknown"
    r"|(?:we|I) (?:\w+ )?(?:need|must|should|want|have to|will|can(?:not|'t)|could not|do not|don't)"
    r"|cannot be|impossible|insufficient|more information|the (?:problem|question) (?:says|states|gives))\b|\?",
    re.IGNORECASE,
)
_TERMINATED = re.compile(r"(?:(?<!\.\.)[.!。！]|\*\*)[*\"')\s]*$")
_INCOMPLETE = re.compile(
    r"(?:[-+*/×=,:;(…]|\.\.|\b(?:the|an?|of|to|and|or|is|are|by|so|then|that|which|with|for|in|we|gives|plus|minus|times))\s*$"
)
_LEAD_IN = re.compile(r"(?:\bis|\bare|:)\**$")
_DISPLAY_MATH = re.compile(r"(?:\\\[|\$\$)\s*+((?:[^$\\]|\\[^\[\]])++)(?:\\\]|\$\$)")
_SOLVED_VARIABLE = re.compile(r"\\\([a-z] ?= ?-?\d+(?:\.\d+)?\.?\\\)\.?")  # display math such as x = 12
# Display math whose result is in bold or has a unit, unlike a line of the working.
_DISPLAYED_RESULT = re.compile(
    r"\\\(.*= ?((?:\\\$)?\\(?:math|text)bf\{[^{}=]+\}(?: ?\\text\{[^{}]+\})?"
    r"|(?:\\\$)?[\d,.]+ ?\\text\{[^{}]+\}) ?\.?\\\)\.?"
)
_LIST_NUMBER = re.compile(r"\s*\d{1,2}[.)] +")
YES_OR_NO = re.compile(r"[*_]{0,2}(Yes|No)[*_]{0,2}(?:[,.!\r\n]| [-–—] )")
_MAX_SENTENCES = 4  # sentences searched, counted from the end


@lru_cache(maxsize=1)  # several rules read one response in turn
def get_closing_sentences(text: str) -> tuple[str, ...]:
    """Return the sentences of the last lines of `text`, last first, without trailing postscripts."""
    tail = text[-MAX_CHARACTERS:]
    if "\\[" in tail or "$$" in tail:
        tail = _DISPLAY_MATH.sub(lambda match: rf"\({' '.join(match[1].split())}\)", tail)
    sentences: list[str] = []
    for line in reversed(tail.splitlines()):
        if sentences or not _POSTSCRIPT.match(line.strip()):
            parts = [line] if LIST_ITEM.match(line) else _SENTENCE_BOUNDARY.split(line)
            for part in map(str.strip, reversed(parts)):
                if part and (sentences or not _POSTSCRIPT.match(part)):
                    sentences.append(part)
        if len(sentences) >= _MAX_SENTENCES:
            break
    return tuple(sentences[:_MAX_SENTENCES])


@lru_cache(maxsize=_MAX_SENTENCES)
def is_working(sentence: str) -> bool:
    """Whether `sentence` is an intermediate step: a plan, an assumption or a doubt."""
    return _WORKING.search(sentence) is not None


def find_marked_conclusion(text: str) -> str | None:
    """Return the value of a closing sentence that a connective, bold type or its own line marks as the result."""
    sentences = get_closing_sentences(text)
    for index, sentence in enumerate(sentences):
        if is_working(sentence) or LIST_ITEM.match(sentence) or _INCOMPLETE.search(sentence.rstrip("*")):
            return None
        previous = sentences[index + 1] if index + 1 < len(sentences) else ""
        if is_bare_value(sentence) and not sentence.startswith("- "):
            is_introduced = _CONNECTIVE.match(previous) and _LEAD_IN.search(previous)
            is_solved = index == 0 and _SOLVED_VARIABLE.fullmatch(sentence)
            if is_introduced or is_solved or ("=" not in sentence and not previous.endswith("=")):
                return None if is_working(previous) and _LEAD_IN.search(previous) else sentence
        is_calculation = "=" in sentence and not has_prose(sentence)
        if is_calculation and _CONNECTIVE.match(previous) and _LEAD_IN.search(previous):
            return get_asserted_value(sentence)
        if "**" in sentence and (value := get_bold_value(sentence)):
            return value
        if connective := _CONNECTIVE.match(sentence):
            if polarity := YES_OR_NO.match(sentence[connective.end() :].lstrip(":,* ")):
                return polarity[1]
            if value := get_bold_word(sentence) or get_asserted_value(sentence):
                return value
        if not _TERMINATED.search(sentence) or re.search(r"\d", sentence):
            return None
    return None


def find_conclusion(text: str) -> str | None:
    """Return the value of a marked conclusion, a leading result, or a complete closing sentence."""
    if value := find_marked_conclusion(text):
        return value
    first_line, _, remainder = text[:MAX_CHARACTERS].partition("\n")
    opening = _SENTENCE_BOUNDARY.split(first_line.strip(), maxsplit=1)[0]
    sentences = get_closing_sentences(text)
    if not sentences or is_working(sentences[0]):
        return None
    if not LIST_ITEM.match(first_line) and not is_working(opening):
        if is_bare_value(opening) and "=" not in opening and not remainder.partition("\n")[0].strip():
            return opening
        is_statement = _TERMINATED.search(opening) and not opening.startswith("#")
        if is_statement and "**" in opening and (value := get_bold_value(opening)):
            return value
    closing = sentences[0]
    if displayed := _DISPLAYED_RESULT.fullmatch(closing):
        return displayed[1]
    if (number := _LIST_NUMBER.match(closing)) and _CONNECTIVE.match(closing, number.end()):
        closing = closing[number.end() :]  # the last item of a list can state the result
    is_sentence = _TERMINATED.search(closing) and has_prose(closing) and not LIST_ITEM.match(closing)
    if is_sentence and (value := get_bold_word(closing) or get_asserted_value(closing)):
        return value
    polarity = YES_OR_NO.match(text)
    return polarity and polarity[1]
