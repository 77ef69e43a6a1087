"""Extract the answer to a free-response question."""

import re

from cotlen.grading.conclusions import LIST_ITEM, YES_OR_NO, find_marked_conclusion
from cotlen.grading.markers import NO_ANSWER, Extracted, find_cues, find_last_boxes
from cotlen.grading.sentences import MATH_SPAN, WORD, get_asserted_value, has_prose, is_bare_value
from cotlen.grading.spelling import MAX_CHARACTERS, clean_answer, parse_number

_QUOTED = re.compile(r'"((?:[^"\\\n]|\\.)*+)"|\'([^\'\n]*)\'')
_QUOTED_INTEGER = re.compile(r'"\$?(\d{1,99})"')
_SENTENCE_END = re.compile(
    r"[\r\n。；]|\.(?<!\.\.)(?<! \.)(?<!\b[MD][rs]\.)(?<!\bMrs\.)\**(?:\s|$)| \.(?! ?\.)(?<!\. \.)(?:\s|$)"
    r"|;\s|!\s(?=[A-Z])|</answer>|,? (?:because|since|which|so)\b|, as\b"
    r"| as (?!(?:many|much|old|long)\b)|\.(?=Human:|You are )",
    re.IGNORECASE,
)
_NO_VALUE = re.compile(
    r"\b(?:not|cannot|or|between|than|correct|right|wrong|incorrect|unknown|unclear|follows|below|above|let|step)\b"
    r"|n't|^as$|:$",
    re.IGNORECASE,
)
_OPTION_NUMBER = re.compile(r"(?:option|choice) ?#?\(?(\d)\b(?!\)? (?:or|and)\b)", re.IGNORECASE)
_BOLD_KEYWORD = re.compile(r"\*\*([a-zA-Z]+)\*\*[:,]")  # as in "the answer is **proved**: ..."
_ALPHANUMERIC = re.compile(r"[^\W_]|[∞∅]")
_HASH_MARKER = re.compile(r"####[ \t]*+([^\r\n]+)")
_LAST_LINE_MARKER = re.compile(r"A:(?<![^\n]A:) ?([^\n]++)\s*+$")
_PARTICIPLE = re.compile(r"(?:[a-z]+ly )?(?:[a-z]+ed|found|given|shown|consistent|correct|valid|in|an?) ")
_CHECK = re.compile(r"\b(?:check|verif|confirm|test)\w* (?:the|our|my|this) answer\W*$")
_HYPOTHETICAL = re.compile(r"\b(?:if|whether|suppose|assume) (?:the|our|my) answer \w+\W*$")


def extract_value(text: str) -> Extracted:
    """Return the answer that `text` marks with a box, "####" or a cue, or that is the whole of `text`."""
    if "\\" in text and (boxed := find_last_boxes(text, len(text))):
        _, end, extracted = boxed
        if len(text) - end < len("answer:1"):
            return extracted
        # Only a bare number overrides a box: "the answer is in lowest terms" withdraws nothing.
        for index in find_cues(text[end:]):
            if _is_answer_cue(text, end + index) and parse_number(
                clean_answer(sentence := _get_sentence(text, end + index))
            ):
                return Extracted(sentence)
        return extracted
    if "#" in text and (value := _find_hash_answer(text)):
        return Extracted(value)
    if "A:" in text[-40:] and (marker := _LAST_LINE_MARKER.search(text[-41:])) and is_bare_value(marker[1]):
        return Extracted(marker[1].strip())
    words = described = None
    for index in find_cues(text):
        if integer := _QUOTED_INTEGER.match(text, index):  # the common case needs no sentence analysis
            return Extracted(integer[1])
        if not _is_answer_cue(text, index):
            continue
        sentence = _get_sentence(text, index)
        value = _get_stated_value(sentence)
        if value and text[index - 3 : index] == "is " and _PARTICIPLE.match(sentence):
            described = described or value  # "the answer is based on 3 cases" overrides no earlier statement
        elif value:
            # A response that opens with "Answer:" can continue with its working.
            opens_working = index < 20 and "=" in text[index:] and not is_bare_value(sentence)
            return Extracted((opens_working and find_marked_conclusion(text)) or value)
        if words is None and (
            keyword := YES_OR_NO.match(text, index) or _BOLD_KEYWORD.match(text, index - 2)
        ):
            words = keyword[1]
        is_short = len(sentence.split()) <= 3 and _ALPHANUMERIC.search(sentence)
        if words is None and is_short and not _NO_VALUE.search(sentence):
            words = sentence
    if described or words:
        return Extracted((described and find_marked_conclusion(text)) or described or words)
    text = text.strip()
    if text and len(text) <= MAX_CHARACTERS and "\n" not in text:
        is_value = is_bare_value(text) or not WORD.search(text) or re.fullmatch(r"\**[a-zA-Z]+\**\.?", text)
        if is_value:
            return Extracted(text)
    return NO_ANSWER


def _is_answer_cue(text: str, index: int) -> bool:
    """Whether the cue that ends at `index` introduces an answer, and not a list of steps or a hypothesis."""
    prefix = text[max(0, index - 40) : index]
    if "\n" in prefix[-6:] and (LIST_ITEM.match(text, index) or text.startswith("- ", index)):
        is_heading = re.search(r"(?:^|\n|[Ff]inal )[#* ]*[Aa]nswer\W*$", prefix)
        is_only_bullet = text[index] == "-" and "\n" not in text[index : index + MAX_CHARACTERS].strip()
        return bool(is_heading) and is_only_bullet
    return prefix.endswith('": ') or not (_CHECK if ":" in prefix[-4:] else _HYPOTHETICAL).search(
        prefix.lower()
    )


def _find_hash_answer(text: str) -> str | None:
    """Return the number after GSM8K's last "####", unless that line is a Markdown heading."""
    index = text.rfind("####")
    marker = _HASH_MARKER.match(text, index) if index >= 0 else None
    if marker is None or len(marker[1]) > 200:
        return None
    line = marker[1].strip()
    if LIST_ITEM.match(line) and (text[marker.end() :].strip() or not line.endswith((".", "!"))):
        return None
    if not has_prose(line) and not re.search(r"\d", line):
        return None
    is_last_line = not text[marker.end() :].strip()
    if is_bare_value(line) and (is_last_line or not re.search(r" [A-Z]", line)):
        return line
    sentence = _get_sentence(line, 0)
    return sentence if not has_prose(sentence) and (is_last_line or is_bare_value(sentence)) else None


def _get_sentence(text: str, index: int) -> str:
    window = text[index : index + MAX_CHARACTERS + 1]
    if quoted := _QUOTED.match(window):
        return quoted[quoted.lastindex or 1].replace('\\"', "").replace("\\\\", "\\")  # undo JSON's escapes
    formula = MATH_SPAN.match(window)
    is_formula = formula and not (window[0] == "$" and has_prose(formula[0]))
    end = _SENTENCE_END.search(window, formula.end() if formula and is_formula else 0)
    sentence = window[: end.start() if end else None].strip()
    if text[index - 3 : index] == '": ':  # an unquoted JSON value
        return (
            sentence.removesuffix("}").partition(', "')[0].rstrip(", ") if "{" not in sentence else sentence
        )
    is_enclosed = sentence.endswith(")") and (text[index - 1] == "(" or not re.search(r"[(\[]", sentence))
    return sentence[:-1] if is_enclosed else sentence


def _get_stated_value(sentence: str) -> str | None:
    """Return the value of the `sentence` after a cue: all of it, or the value that its prose asserts."""
    if len(sentence) > MAX_CHARACTERS:
        return sentence if not WORD.search(sentence) else None
    if not has_prose(sentence):
        return sentence if _ALPHANUMERIC.search(sentence) else None
    cleaned = clean_answer(sentence)
    if parse_number(cleaned):
        return sentence
    if option := _OPTION_NUMBER.match(cleaned):
        return option[1]
    if value := get_asserted_value(sentence):
        return value
    return sentence if re.search(r"\d", sentence) and not WORD.match(cleaned) else None
