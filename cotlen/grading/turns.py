"""Find where a response ends: at an end-of-turn token, or where it runs on into an invented question."""

import re
from itertools import islice
from unicodedata import normalize

from cotlen.grading.thinking import find_markers, split_at_markers

_END_TOKEN = re.compile(
    r"<(?:[|｜](?:endoftext|im_end|eo[tm](?:_id)?|eos|end[_▁]?of[_▁]?(?:text|sentence|turn(?:_token)?)"
    r"|return|user|role_end|end_response|end_of_solution)[|｜]|/s|(?:seed:)?eos|end_of_turn|turn\||pad"
    r"|special_\d{1,3}|extra_id_\d{1,3})>|<\|close\|>(?:response|message)",
    re.IGNORECASE,
)
_SQUARE_END_TOKEN = re.compile(r"\[(?:END FINAL RESPONSE\]|\|endofturn\|\]|EOS\]|INST\]|e~\[)")
_ECHOED_PROMPT = re.compile(r"(?:<[|｜]?[\w▁]{1,20}[|｜]?>\s?){1,3}?(?:system|user|<[|｜][Uu]ser[|｜]>)")
_ASSISTANT_HEADER = re.compile(r">(?:assistant|model)\b|<[|｜][Aa]ssistant[|｜]>")
_SPECIAL_TOKEN = re.compile(
    r"<\|open\|>\w+|<[|｜][\w▁]{1,30}[|｜]>|</?(?:s|bos|[Oo]utput|response|solution)>"
)
_TERMINAL_CODE = re.compile(r"\x1b\[[\d;?]{0,20}[A-Za-z]|\x00")  # in output captured from a command line
# A full-width letter, a no-break space, or a fraction in superscript and subscript digits.
_COMPATIBILITY_FORM = re.compile("[Ａ-Ｚ\u00a0\u202f⁰¹²³⁴-⁹](?:(?<![⁰¹²³⁴-⁹])|[⁰¹²³⁴-⁹]{0,9}⁄[₀-₉]+)")
_CALCULATOR_ANNOTATION = re.compile(r"<<[^<>\n]{1,80}>>")  # GSM8K's, as in "<<2*3=6>>6"
_BOX_TOKENS = re.compile(r"<\|begin_of_box\|>(?:\\boxed\{([^<]*)\}|((?:[^<]|<(?!\|))*+))<\|end_of_box\|>")

QUESTION_HEADER = re.compile(
    r"\n(?=[QPHUETINu问题#*\[ ])[#*\[ ]{0,6}+(?:(?:(?:New |Next )?(?:Question|Problem)|QUESTION|PROBLEM|Q|Exercise"
    r"|Human|User|USER|Instruction|问题|题目)(?: ?#?\d{1,3})?\*{0,2}(?:[:：\]]|(?=\r?\n))"
    r"|The following are multiple choice questions|user\r?\n)"
)
# A header on the line of the sentence before it. A lowercase letter after it continues the solution.
_INLINE_HEADER = re.compile(
    r"(?:Q(?<=[.!\d}$)*] Q)(?:uestion|UESTION)?|P(?<=[.!\d}$)*] P)roblem|H(?<=[.!\d}$)*] H)uman)"
    r"(?: ?#?\d{1,3})?: (?![a-z])"
)
# Base models append these to the last sentence with no space, or ask a question below GSM8K's answer line.
_UNSPACED_HEADER = re.compile(r"(?<=[.}$])(?:Human: |You are an? (?:AI|helpful) assistant)")
_QUESTION_AFTER_HASH_ANSWER = re.compile(r"#### [-$\d,.]{1,20}(?=(\s{1,4})[A-Z][^\n]{20,900}\?\s)")
_MAX_HEADERS = 8  # question headers that are tried as the end of the response


def find_question_headers(text: str) -> list[int]:
    """Return the start indices of the first question headers in `text`, in increasing order."""
    # The substring tests are much faster than the scans that they avoid.
    patterns = [QUESTION_HEADER] if QUESTION_HEADER.search(text) else []
    if ":" in text and ("Q" in text or "Problem" in text or "Human" in text):
        patterns.append(_INLINE_HEADER)
    if "Human: " in text or "You are a" in text:
        patterns.append(_UNSPACED_HEADER)
    if "#### " in text:
        patterns.append(_QUESTION_AFTER_HASH_ANSWER)
    if not patterns:
        return []
    headers = (header for pattern in patterns for header in islice(pattern.finditer(text), _MAX_HEADERS))
    return sorted(header.start(header.lastindex or 0) for header in headers)[:_MAX_HEADERS]


def get_final_text(response: str) -> str | None:
    """Return the text between the thinking and the end of the turn, or None if the thinking is unclosed."""
    if "\x1b" in response or "\0" in response:
        response = _TERMINAL_CODE.sub("", response)
    has_angle_bracket = "<" in response
    if has_angle_bracket:
        if _ECHOED_PROMPT.match(response) and (header := _ASSISTANT_HEADER.search(response)):
            response = response[header.end() :]
        for token in _END_TOKEN.finditer(response):
            if token.start():
                response = response[: token.start()]
                break
    text = response
    if markers := find_markers(response):
        _, text, opened, closed = split_at_markers(response, markers)
        if opened and not closed:
            return None
    if "[" in text and (end := _SQUARE_END_TOKEN.search(text)):
        text = text[: end.start()]
    if has_angle_bracket:
        text = text.partition("<|end|>")[0]  # not in `_END_TOKEN`: it also ends harmony's analysis channel
        if "<|begin_of_box|>" in text:
            text = _BOX_TOKENS.sub(r"\\boxed{\1\2}", text).replace("<|begin_of_box|>", "\\boxed{")
        text = _SPECIAL_TOKEN.sub("", text).replace("final>", "answer>")
        if "<<" in text:
            text = _CALCULATOR_ANNOTATION.sub("", text)
    if not text.isascii():
        text = _COMPATIBILITY_FORM.sub(lambda match: normalize("NFKC", match[0]), text)
        text = text.replace("⁄", "/").replace("∕", "/")
    return text
