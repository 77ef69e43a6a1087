"""Extract the option that a response to a multiple-choice question selects."""

import re
import string

from cotlen.grading.conclusions import get_closing_sentences, is_working
from cotlen.grading.markers import MAX_CANDIDATES, NO_ANSWER, Extracted, find_cues, find_last_boxes
from cotlen.grading.spelling import MAX_CHARACTERS

_OPENING = r"""(?:[\s*_"'`$(\[{（【]|\\[(\[]|\\(?:text|math)\w*\{){0,12}+"""
_CLOSING = r"""(?:[*_"'`$)\]}）】]|\\[)\]]){0,8}"""
_LABEL = (
    r"(?:[A-Za-j1-9]|(?<=\()[k-p](?=\)))(?![A-Za-z0-9])"
    r"(?!['’][a-z]|[.,]\d|\.[a-zA-Z]\.|-[A-Za-z]| ?[=^+]|_[\d{]|\([a-z\d]\))"
)
_CHOICE = re.compile(
    rf"{_OPENING}(?i:therefore,? |thus,? |clearly |likely )?"
    rf"(?i:(?:option|choice|letter|选项):?{_OPENING})?({_LABEL})({_CLOSING})"
)
_SECOND_CHOICE = re.compile(
    rf" ?(?i:,? ?(?:or|and)\b|[,/&、或和]){_OPENING}(?i:option |choice )?{_OPENING}({_LABEL})({_CLOSING})"
)
# The common spellings, which need no further checks.
_CLOSED_OPTION = re.compile(r'["(]([A-Z])(?:"\)(?! ?(?:or|and|,))|\)\.?$|\)\.\s)')
_REJECTED = re.compile(r" (?:is|was|would be) (?:wrong|incorrect|not)\b|[是为]?(?:错|不对|不正确)")
_NEXT_WORD = re.compile(r" (?!(?:because|since|as|is|or|and|which|with|for|if|given|based)\b)[a-z]")
_PREFERRED = re.compile(
    r"(?:correct|best|right|logical|appropriate|closest|final|my) (?:option|choice|statement|match)(?: here)?"
    r"[*_]{0,3}(?: is| would be|:)[*_]{0,3}:?"
    r'|"(?:choice|option|letter)":'
    r"|(?:故|应该?|所以|因此|本题|^)选择?|正确的?(?:选项)?是"
    r"|(?P<before>(?:option|choice) \(?\w\)?\** is (?:the )?(?:correct|best|right|most|answer)\b"
    r"|(?<![a-z])[a-z] ?(?:选?项)?是?(?:正确|对的))"
)
_PREFERRED_KEYWORDS = ("option", "choice", "statement", "match", "letter", "选", "正确", "对的")
_ASCII_LOWERCASE = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
# A letter in prose is an option only if it is delimited, ends a clause or is called correct.
_OPTION_IN_PROSE = re.compile(
    r"(?:(?<!\w)\((?=[A-Z]\)|[a-j]\)\.?$)|\*\*\(?(?=[A-Z][*).:])|\b(?:[Oo]ption|[Cc]hoice|[Ll]etter) [(*]*(?=[A-Z])"
    r"|(?:[a-z]|[a-z],) (?=[A-Z](?:[.,;)]|\s*$| (?:because|since|as|or|and)\b))"
    r"|(?<![\w-])(?=[A-Z] is (?:the )?(?:correct|right|best|answer)\b))([A-Za-j])(?![\w'’-])"
)
# The text before a letter that is rejected, or that is part of a name.
_NON_SELECTION = re.compile(
    r"(?:\b(?:not|never|neither|nor|than|except|unlike|eliminates?|rules? out|excludes?)|n't)"
    r"(?: (?!but)\w+){0,3}(?: \(?[a-j]\)?,?| or| and)* ?[(*]*$"
    r"|\b(?:vitamin|hepatitis|type|point|class|group|figure|table|phase|stage|factor|protein|complex|plan|part"
    r"|degrees?|set|matrix|vertex|compound|company|person|war|chromosome|influenza|cytochrome) $",
    re.IGNORECASE,
)
_SELECTING_WORD = re.compile(
    r"\b(?:correct|right|best|answer|closest|match\w*|"
    r"correspond\w*|choose|pick|select|go with|it is|therefore|thus|hence|so)\b",
    re.IGNORECASE,
)
_OPTION_LINE = re.compile(r"^[-*# ]{0,6}\(?([A-Z])[).:](?![a-zA-Z]\.)", re.MULTILINE)
# An option below a heading such as "Why this is the answer:" does not override an earlier statement.
_EXPLANATION_HEADING = re.compile(r"\b(?:why|how|behind|explanation)\b[^.,\n]*answer\W*$", re.IGNORECASE)
_BOLD_OPTION_AFTER_COPULA = re.compile(r" is:? \*\*\(?[A-Z][).:]")
_CAPITAL_LETTER = re.compile(r"[A-Z](?<!\w.)(?!\w)|\([a-j]\)")
_CLAUSE = re.compile(r"(?:(?! because| since)[^.\n]|\.(?=\S)){0,200}")


def parse_option(text: str) -> str | None:
    """Return the option that `text` names and nothing else, as "(b)" names B."""
    text = text.strip()
    match = _CHOICE.match(text)
    return match[1].upper() if match and text[match.end() :] in ("", ".", "。") else None


def parse_leading_option(text: str, index: int = 0) -> str | None:
    """Return the option that opens `text[index:]`: "" if two are offered, and None if there is none."""
    first = _CHOICE.match(text, index)
    if first is None or not _is_label(text, first):
        return None
    option = first[1].upper()
    second = _SECOND_CHOICE.match(text, first.end())
    if second and _is_label(text, second):
        return "" if second[1].upper() != option and second[1].isdigit() == option.isdigit() else option
    return option


def _is_label(text: str, match: re.Match[str]) -> bool:
    can_be_word = match[1] in "AaIi" or "K" <= match[1] <= "Z"  # as in "a gas" or "T cells"
    is_word = can_be_word and not match[2] and _NEXT_WORD.match(text, match.end())
    return not is_word and not _REJECTED.match(text, match.end())


def _find_option_in_prose(sentence: str) -> str | None:
    """Return the only option that `sentence` mentions without rejecting it."""
    if not _CAPITAL_LETTER.search(sentence):
        return None
    options = {
        parse_leading_option(sentence, match.start(1))
        for match in _OPTION_IN_PROSE.finditer(sentence)
        if not _NON_SELECTION.search(sentence[max(0, match.start(1) - 40) : match.start(1)])
    } - {None}
    return options.pop() if len(options) == 1 else None


def _read_option_after_cue(text: str, index: int) -> str | None:
    """Return the option that opens the clause at `index`, or else the only option in that clause."""
    option = parse_leading_option(text, index)
    if option is not None and not option.isdigit():
        return option
    clause = _CLAUSE.match(text, index)
    return (clause and _find_option_in_prose(clause[0])) or option


def extract_choice(text: str) -> Extracted:
    """Return the last option that `text` states after a cue or in a box, or its only content."""
    cue_index, answer, fallback = -1, None, None
    for index in find_cues(text):
        closed = _CLOSED_OPTION.match(text, index)
        answer = closed[1] if closed else _read_option_after_cue(text, index)
        if answer is None:
            continue
        if text[index - 1] == "\n" and _EXPLANATION_HEADING.search(text, max(0, index - 50), index):
            fallback, answer = fallback or answer, None
            continue
        cue_index = index
        break
    end = len(text)
    for _ in range(MAX_CANDIDATES if "\\" in text else 0):  # past boxed formulas, back to the cue
        boxed = find_last_boxes(text, end)
        if boxed is None or boxed[1] <= cue_index:
            break
        end, _, content = boxed
        if content.answer is None:
            return content
        in_box = parse_leading_option(content.answer)
        if in_box is not None and not (in_box.isdigit() and answer):
            return Extracted(in_box or None)
    if answer is not None:
        return Extracted(answer)
    answer = parse_option(text) if len(text) < 40 and fallback is None else fallback
    return NO_ANSWER if answer is None else Extracted(answer)


def find_unstated_choice(text: str) -> str | None:
    """Return an option that is called the best, stands alone on the last or first line, or closes `text`."""
    tail = text[-MAX_CHARACTERS:]
    lowercase = tail.translate(_ASCII_LOWERCASE)  # keeps the indices, and is faster than re.IGNORECASE
    has_keyword = any(keyword in lowercase for keyword in _PREFERRED_KEYWORDS)
    for match in reversed(list(_PREFERRED.finditer(lowercase)) if has_keyword else []):
        index = match.start() if match.lastgroup else match.end()
        if (answer := parse_leading_option(tail, index)) is not None:
            return answer
    first_line, last_line = text.partition("\n")[0], text.rpartition("\n")[2]
    if answer := parse_option(last_line) or parse_option(first_line):
        return answer
    sentences = get_closing_sentences(tail) if _CAPITAL_LETTER.search(tail[-250:]) else ()
    if sentences and _SELECTING_WORD.search(sentences[0]) and not _OPTION_LINE.match(last_line):
        is_complete = sentences[0].endswith((".", "*", ")", "!")) or sentences[0][-1].isupper()
        if is_complete and not is_working(sentences[0]) and (answer := _find_option_in_prose(sentences[0])):
            return answer
    opening = first_line[:MAX_CHARACTERS]
    is_opening_answer = _BOLD_OPTION_AFTER_COPULA.search(opening) and not is_working(opening)
    if is_opening_answer and (answer := _find_option_in_prose(opening)):
        return answer
    for line in (last_line, first_line):
        option = _OPTION_LINE.match(line)
        if option is None:
            continue
        if len(set(_OPTION_LINE.findall(text))) == 1 or (line.startswith("**") and text.count("\n**") == 1):
            is_assessment = line is not first_line and len(line) > 150
            return None if is_assessment else parse_leading_option(line, option.start(1))
    return None
