"""Read the value that one sentence asserts. A sentence with several unmarked values has none."""

import re

from cotlen.grading.spelling import MAX_CHARACTERS, VULGAR_FRACTIONS, clean_answer, parse_number
from cotlen.grading.units import get_unit

MATH_SPAN = re.compile(
    r"\$\$([^$]+)\$\$|(?<!\\)\$((?:[^$\\]|\\.)++)\$(?!\d)|\\\(((?:[^\\]|\\[^()])++)\\\)|\\\[((?:[^\\]|\\\\|\\[^\[\]])++)\\\]",
    re.DOTALL,
)
WORD = re.compile(
    r"(?<![\\a-zA-Z])(?!sqrt|sin\b|cos\b|tan\b|log\b|frac\b)[^\W\d_]{3}|\b(?:is|in|no|or|of|it|It|So)\b|[A-Z]&[A-Z]s|[\u3040-\ud7a3]"
)
_TEXT_COMMAND = re.compile(r"\\(?:text\w*|math\w+|mbox|begin|end|operatorname)\s*\{[^{}]*\}")
_NUMBER = re.compile(
    rf"(?<![a-zA-Z\d_.^])[-−]?(?:\d++π|\d*+√\d++|\d*+[{VULGAR_FRACTIONS}])(?:/\d++)?(?![a-zA-Z])"
    r"|(?<![a-zA-Z\d_.^])[-−]?(?:\\?[$€£])?(?:\d+ (?=\d+/\d))?(?:\d+(?:(?:,|\{,\}|\\?,\\!)\d{3})*(?:\.\d+)?|\.\d+)"
    r"(?:[/:]\d++)*+(?: ?[APap]\.?[Mm]\b)?(?:\\?%| (?:[mb]|tr)illion\b|(?:st|nd|rd|th|[cmk]?m|k?g|m[lL])\b)?+"
    r"(?![a-zA-Z\d_])"
)
# The text between two numbers of one value: a list, a range, a calculation or "2 hours 30 minutes".
_JOINER = re.compile(
    r"(?:,|,? and|,? or|[和或]) ?(?:[a-z] = )?| to | ?(?:[-–+*×x/÷]|\\times|\\cdot) ?"
    r"| (?:hours?|minutes?|feet|foot),? (?:and )?"
)
# The text around a number that is negated or is an operand, with "@" for the number.
_NOT_ASSERTED = re.compile(
    r"(?:(?:\b(?:not|cannot|never|between|than)|n't)(?: (?:be|equal|to|exactly|just|simply))*[\s*]*"
    r"|[√{/]|sqrt\(|\w ?[+×÷] ?|\w [-*x] )@"
    r"|@(?:[\^√π!²³⁰-⁹¹\\]| ?[*×+/] ?[\d(]|\**,? (?:which )?(?:is|was) (?:wrong|incorrect|not))"
)
_BOLD = re.compile(r"\*\*([^*\n]+)\*\*")
_BOLD_WORD = re.compile(r"\b(?:is|are|be|of|an?|the|'s) \*\*([a-zA-Z][\w-]*)(?:\*\*\.?|\.\*\*)$")
# A parenthesis, a conversion as in "2 hours, or 120 minutes", or an opening condition as in "After 3 days,".
_ASIDE = re.compile(
    r"(?<=[\w*$%.]) \((?=[^()]*[a-zA-Z=]{2}|[^()]*=)[^()\\]*\)|(?<=[a-z]), or \$?[\d,.]+ [a-z]+"
    r"|^(?i:(?:\w+,? )?(?:after|if|since|when|with|at|in|for|out of|to) )[^=]*?, (?=\D.*\d)"
)
_VARIABLE = re.compile(r"\W*(?:[a-zA-Z]{1,4}|\\(?!pi)[a-z]+(?: [A-Z]+)?)(?:_\{?\w+\}?)?(?:\(\w+\))?\W*")
_COPULA = re.compile(r"(?:\b(?:is|are|was|were|be|equals?)|[:是为])(?: about| approximately| still)? *$")
_CLAUSE_BOUNDARY = re.compile(r"\b(?:and|but|while|whereas|or|so|if|when)\b|[,;] |，")
_EQUALS = ("=", "≈", "total of")
_PREPOSITIONS = {"for", "of", "in", "over", "per", "after", "with", "on", "at"}


def has_prose(text: str) -> bool:
    """Whether `text` has words outside LaTeX text commands."""
    return WORD.search(_TEXT_COMMAND.sub("", text) if "\\" in text else text) is not None


def _find_values(sentence: str) -> list[tuple[int, int]]:
    """Return the start and end index of each value that `sentence` does not negate."""
    matches: list[re.Match[str]] = []
    index = 0
    for span in MATH_SPAN.finditer(sentence) if "$" in sentence or "\\" in sentence else ():
        if not has_prose(span[0]):  # otherwise the delimiters are currency signs
            matches += _NUMBER.finditer(sentence, index, span.start())
            matches += [] if _VARIABLE.fullmatch(span[0]) else [span]
            index = span.end()
    values: list[tuple[int, int]] = []
    for match in [*matches, *_NUMBER.finditer(sentence, index)]:
        is_joined = values and _JOINER.fullmatch(sentence, values[-1][1], match.start())
        values.append((values.pop()[0] if is_joined else match.start(), match.end()))
    contexts = (f"{sentence[:start][-30:]}@{sentence[end : end + 30]}" for start, end in values)
    return [span for span, context in zip(values, contexts, strict=True) if not _NOT_ASSERTED.search(context)]


def get_bold_value(sentence: str) -> str | None:
    """Return the value of the only bold span that has one, or the bold word in "the fastest is **Evelyn**."."""
    if "**" not in sentence:
        return None
    spans = [span for span in _BOLD.findall(sentence) if not span.endswith(":") and _NUMBER.search(span)]
    if len(spans) == 1:
        return get_asserted_value(spans[0], is_stated=True) if has_prose(spans[0]) else spans[0]
    word = _BOLD_WORD.search(sentence[-100:])
    return word and word[1]


def get_asserted_value(sentence: str, working: str = "", is_stated: bool = False) -> str | None:
    """Return the only value of `sentence`, or the one that is marked.

    A value is marked by bold type, "=", the "is" of a single clause, or being the last result of the `working`.
    If `is_stated`, the sentence follows an answer cue, which marks the 7 in "7 bags of 3 oranges".
    """
    if bold := get_bold_value(sentence):
        return bold
    sentence = _ASIDE.sub("", sentence)
    spans = _find_values(sentence)
    results = [span for span in spans if sentence[: span[0]].rstrip().endswith(_EQUALS)]
    marked = spans if len(spans) == 1 else results[-1:]
    if len(spans) > 1 and not marked and not _CLAUSE_BOUNDARY.search(sentence, spans[0][1], spans[-1][0]):
        is_leading = is_stated and spans[0][0] == 0 and not _PREPOSITIONS.isdisjoint(sentence.split()[1:4])
        complements = [span for span in spans if _COPULA.search(sentence[: span[0]][-30:])]
        marked = spans[:1] if is_leading else complements
    if not marked and "=" in working and (result := _NUMBER.search(working.rpartition("=")[2][:30])):
        last_result = clean_answer(result[0])
        marked = [span for span in spans if clean_answer(sentence[slice(*span)]) == last_result][-1:]
    if len(marked) != 1:
        _, copula, formula = sentence.rpartition(" is ")  # as in "the sum is 3 + 4i"
        is_formula = copula and not spans and _NUMBER.search(formula) and not has_prose(formula)
        return formula if is_formula else None
    start, end = marked[0]
    with_unit = sentence[start:end] + " ".join(sentence[end:].split(" ")[:2]).rstrip(".,")
    has_unit = sentence.startswith(" ", end) and get_unit(with_unit) not in (None, "in")
    return with_unit if has_unit else sentence[start:end]


def is_bare_value(text: str) -> bool:
    """Whether `text` is one number, with an optional unit, or one delimited formula."""
    span = len(text) <= MAX_CHARACTERS and MATH_SPAN.fullmatch(text.strip("*. "))
    if span and not has_prose(span[0]):
        return bool(clean_answer(text))
    return len(text) < 200 and parse_number(clean_answer(text)) is not None
