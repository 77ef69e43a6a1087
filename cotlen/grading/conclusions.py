"""Read the answer of a response that has no box and no cue, from its closing or opening sentence."""

import re
from functools import lru_cache

from cotlen.grading.sentences import get_asserted_value, get_bold_value, has_prose, is_bare_value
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
    r"|I (?:\w+ )?(?:could|ran|tried|tested|checked|stopped|gave|managed)|ran out of (?:time|space|tokens)"
    r"|cannot be|impossible|insufficient|more information|the (?:problem|question) (?:says|states|gives))\b|\?",
    re.IGNORECASE,
)
_TERMINATED = re.compile(r"(?:(?<!\.\.)[.!。！]|\*\*)[*\"')\s]*$")
_INCOMPLETE = re.compile(
    r"(?:[-+*/×=,:;(…]|\.\.|\b(?:the|an?|of|to|and|or|is|are|by|so|then|that|which|with|for|in|we|gives|plus|minus|times))\s*$"
)
# Without a connective, a number in a remark on the attempt, or in a clause of time, is no result.
_REMARK = re.compile(
    r"\b(?:I|[Ww]e|[Mm]y|[Oo]ur)\b(?!.*(?:\b(?:is|get|got|obtain|find that)\b|=))"
    r"|\b(?:after|before|until) (?:\w+ ){0,2}\d+\D*$"
)
_DISPLAY_MATH = re.compile(r"(?:\\\[|\$\$)\s*+((?:[^$\\]|\\[^\[\]])++)(?:\\\]|\$\$)")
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
    for sentence, previous in zip(sentences, [*sentences[1:], ""], strict=False):
        if is_working(sentence) or LIST_ITEM.match(sentence) or _INCOMPLETE.search(sentence.rstrip("*")):
            return None
        is_lead_in = not _TERMINATED.search(previous)
        if is_bare_value(sentence) and "=" not in sentence and not sentence.startswith("- "):
            return None if previous.endswith("=") or (is_lead_in and is_working(previous)) else sentence
        if "=" in sentence and not has_prose(sentence):
            is_displayed = sentence.endswith("\\)") and not (is_lead_in and is_working(previous))
            if is_displayed or (is_lead_in and _CONNECTIVE.match(previous) and "=" not in previous):
                return get_asserted_value(sentence) or sentence
        if value := get_bold_value(sentence):
            return value
        if connective := _CONNECTIVE.match(sentence):
            polarity = YES_OR_NO.match(sentence[connective.end() :].lstrip(":,* "))
            if value := polarity[1] if polarity else get_asserted_value(sentence, text):
                return value
        if not _TERMINATED.search(sentence) or any(map(str.isdigit, sentence)):
            return None
    return None


def find_conclusion(text: str) -> str | None:
    """Return the value of a marked conclusion, a leading result, or a complete closing sentence."""
    sentences = get_closing_sentences(text)
    if (value := find_marked_conclusion(text)) or not sentences or is_working(sentences[0]):
        return value
    first_line, _, remainder = text[:MAX_CHARACTERS].partition("\n")
    opening = _SENTENCE_BOUNDARY.split(first_line.strip(), maxsplit=1)[0]
    if not LIST_ITEM.match(first_line) and not is_working(opening):
        if is_bare_value(opening) and "=" not in opening and not remainder.partition("\n")[0].strip():
            return opening
        if _TERMINATED.search(opening) and not opening.startswith("#") and (value := get_bold_value(opening)):
            return value
    closing = sentences[0]
    if LIST_ITEM.match(closing):  # the last item of a list can state the result
        closing = closing.partition(" ")[2] if _CONNECTIVE.match(closing.partition(" ")[2]) else ""
    is_statement = _TERMINATED.search(closing) and has_prose(closing) and not _REMARK.search(closing)
    if is_statement and (value := get_asserted_value(closing, text)):
        return value
    polarity = YES_OR_NO.match(text)
    return polarity and polarity[1]
