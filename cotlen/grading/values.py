"""Extract the answer to a free-response question."""

import re

from cotlen.grading.answers import parse_answer
from cotlen.grading.conclusions import LIST_ITEM, YES_OR_NO, find_marked_conclusion, is_working
from cotlen.grading.markers import NO_ANSWER, Extracted, find_cues, find_last_boxes
from cotlen.grading.sentences import MATH_SPAN, WORD, get_asserted_value, has_prose, is_bare_value
from cotlen.grading.spelling import MAX_CHARACTERS, clean_answer, is_within_limits, parse_number

_QUOTED = re.compile(r'"((?:[^"\\\n]|\\.)*+)"|\'([^\'\n]*)\'')
_QUOTED_INTEGER = re.compile(r'"\$?(\d{1,99})"')
_SENTENCE_END = re.compile(
    r"[\r\n。；]|\.(?<!\.\.)(?<! \.)(?<!\b[MD][rs]\.)(?<!\bMrs\.)\**(?:\s|$)| \.(?! ?\.)(?<!\. \.)(?:\s|$)"
    r"|;\s|!\s(?=[A-Z])|</answer>|,? (?:because|since|which|so)\b|, as\b"
    r"| as (?!(?:many|much|old|long)\b)|\.(?=Human:|You are )",
    re.IGNORECASE,
)
_NO_VALUE = re.compile(
    r"\b(?:not|cannot|or|between|than|correct|right|wrong|incorrect|unclear|follows|below|above|let|step)\b"
    r"|n't|^as$|:$",
    re.IGNORECASE,
)
_KEYWORD = re.compile(r"\*\*([a-zA-Z]+)\*\*[:,]")  # as in "the answer is **proved**: ..."
_LIST_LABEL = re.compile(r"(?!(?:So|Thus|Therefore|Hence|not)\b)[^\W\d]+(?: [^\W\d]+)?")
_ALPHANUMERIC = re.compile(r"[^\W_]|[∞∅]")
_LAST_LINE_MARKER = re.compile(r"A:(?<![^\n]A:) ?([^\n]++)\s*+$")
_PARTICIPLE = re.compile(r"(?:[a-z]+ly )?(?:[a-z]+ed|found|given|shown|consistent|correct|valid|in|an?) ")
_HYPOTHETICAL = re.compile(
    r"\b(?:(?:if|whether|suppose|assume) \w+ answer \w+[^\w:]*|(?:check|verif|confirm|test)\w* \w+ answer\W*:\W*)$"
)


def extract_value(text: str) -> Extracted:
    """Return the answer that `text` marks with a box, "####" or a cue, or that is the whole of `text`."""
    if "\\" in text and (boxed := find_last_boxes(text, len(text))):
        _, end, extracted = boxed
        # Only a bare number overrides a box: "the answer is in lowest terms" withdraws nothing.
        for index in find_cues(text[end:]) if len(text) - end >= len("answer:1") else ():
            sentence = _get_sentence(text, end + index)
            if _is_answer_cue(text, end + index) and parse_number(clean_answer(sentence)):
                return Extracted(sentence)
        return extracted
    if "####" in text and (value := _find_hash_answer(text)):
        return Extracted(value)
    if "A:" in text[-40:] and (marker := _LAST_LINE_MARKER.search(text[-41:])) and is_bare_value(marker[1]):
        return Extracted(marker[1].strip())
    fallback = None
    for index in find_cues(text):
        if integer := _QUOTED_INTEGER.match(text, index):  # the common case needs no sentence analysis
            return Extracted(integer[1])
        if not _is_answer_cue(text, index):
            continue
        sentence = _get_sentence(text, index)
        if text[index - 3 : index] == "is " and _PARTICIPLE.match(sentence) and len(sentence.split()) > 2:
            # "The answer is based on 3 cases" overrides no earlier statement.
            fallback = fallback or find_marked_conclusion(text) or get_asserted_value(sentence)
        elif value := _get_stated_value(sentence, text[:index]):
            # A response that opens with "Answer:" can continue with its working.
            opens_working = index < 20 and "=" in text[index:] and not is_bare_value(sentence)
            return Extracted((opens_working and find_marked_conclusion(text)) or value)
        elif keyword := YES_OR_NO.match(text, index) or _KEYWORD.match(text, index - 2):
            fallback = fallback or keyword[1]
        elif _is_closing_statement(text, index, sentence):
            return Extracted(sentence)
        elif len(sentence.split()) <= 3 and _ALPHANUMERIC.search(sentence) and not _NO_VALUE.search(sentence):
            fallback = fallback or sentence
    text = text.strip()
    is_line = 0 < len(text) <= MAX_CHARACTERS and "\n" not in text
    is_value = is_line and (is_bare_value(text) or not WORD.search(text) or text.strip("*.").isalpha())
    return Extracted(fallback or text) if fallback or is_value else NO_ANSWER


def _is_closing_statement(text: str, index: int, sentence: str) -> bool:
    """Whether the words `sentence` at `index` end `text` as its answer, as in "Final answer: Salt and Pepper"."""
    cue = text[max(0, index - 20) : index].rstrip("*_ \r\n")
    remainder = text[index + len(sentence) :].replace("</answer>", "")
    if _ALPHANUMERIC.search(remainder) or sentence.endswith(":") or not has_prose(sentence):
        return False
    is_title = (cue.endswith("Answer:") or sentence[0].isupper()) and not any(map(str.isdigit, sentence))
    return cue.lower().endswith(("is:", "final answer:")) or (is_title and not is_working(sentence))


def _is_answer_cue(text: str, index: int) -> bool:
    """Whether the cue that ends at `index` introduces an answer, and not a list of steps or a hypothesis."""
    prefix = text[max(0, index - 40) : index]
    if "\n" in prefix[-6:] and (LIST_ITEM.match(text, index) or text.startswith("- ", index)):
        is_heading = prefix.rstrip("*:\r\n ").endswith(("Answer", "inal answer"))
        return is_heading and text[index] == "-" and "\n" not in text[index : index + MAX_CHARACTERS].strip()
    return prefix.endswith('": ') or not _HYPOTHETICAL.search(prefix.lower())


def _find_hash_answer(text: str) -> str | None:
    """Return the number after GSM8K's last "####", unless that line is a Markdown heading."""
    line, _, remainder = text.rpartition("####")[2].partition("\n")
    line, is_last_line = line.strip(), not remainder.strip()
    if len(line) > 200 or (LIST_ITEM.match(line) and not (is_last_line and line.endswith((".", "!")))):
        return None
    if is_bare_value(line) and (is_last_line or line.islower() or not has_prose(line)):
        return line
    sentence = _get_sentence(line, 0)
    is_value = is_bare_value(sentence) or (is_last_line and any(map(str.isdigit, sentence)))
    return sentence if is_value and not has_prose(sentence) else None


def _get_sentence(text: str, index: int) -> str:
    window = text[index : index + MAX_CHARACTERS + 1]
    if quoted := _QUOTED.match(window):
        return quoted[quoted.lastindex or 1].replace('\\"', "").replace("\\\\", "\\")  # undo JSON's escapes
    formula = MATH_SPAN.match(window)
    is_formula = formula and not (window[0] == "$" and has_prose(formula[0]))
    end = _SENTENCE_END.search(window, formula.end() if formula and is_formula else 0)
    sentence = window[: end.start() if end else None].strip()
    if text[index - 3 : index] == '": ' and "{" not in sentence:  # an unquoted JSON value
        return sentence.removesuffix("}").partition(', "')[0].rstrip(", ")
    is_enclosed = sentence.endswith(")") and (text[index - 1] == "(" or not re.search(r"[(\[]", sentence))
    return sentence[:-1] if is_enclosed else sentence


def _get_stated_value(sentence: str, working: str) -> str | None:
    """Return the value of the `sentence` after a cue: all of it, or the value that its prose asserts."""
    if not has_prose(sentence):
        return sentence if _ALPHANUMERIC.search(sentence) else None
    if not is_within_limits(sentence):
        return None
    answer = parse_answer(sentence)
    labels = [entry.text for entry in answer.entries if has_prose(entry.text)]
    is_list = answer.entries and all(map(_LIST_LABEL.fullmatch, labels))  # as in "next day, 01:15"
    if is_list or (answer.type in ("number", "date", "time") and not answer.name):
        return sentence
    is_formula = any(map(str.isdigit, sentence)) and not WORD.match(answer.text) and not answer.name
    return get_asserted_value(sentence, working, is_stated=True) or (sentence if is_formula else None)
