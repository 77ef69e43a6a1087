"""Read the value that one sentence asserts. A sentence with several equally plausible values has none."""

import re

from cotlen.grading.spelling import MAX_CHARACTERS, clean_answer, parse_number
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
    r"(?<![a-zA-Z\d_.^])[-−]?(?:\d++π|\d*+√\d++)(?:/\d++)?(?![a-zA-Z])"
    r"|(?<![a-zA-Z\d_.^])[-−]?(?:\\?[$€£])?(?:\d+ (?=\d+/\d))?(?:\d+(?:(?:,|\{,\}|\\?,\\!)\d{3})*(?:\.\d+)?|\.\d+)"
    r"(?:/\d+|:\d+(?: ?[APap]\.?[Mm]\b)?)?(?:\\?%| (?:[mb]|tr)illion\b|(?:st|nd|rd|th|[cmk]?m|k?g|m[lL])\b)?+"
    r"(?![a-zA-Z\d_])"
)
_ADJACENT_OPERATOR = re.compile(r"[\^√π!²³⁰-⁹¹]| ?[*×+/] ?[\d(]|\\")
_BOLD = re.compile(r"\*\*([^*\n]+)\*\*")
# Notation that makes a span one formula, tuple or interval, and not a number with a unit.
_FORMULA_NOTATION = re.compile(r"[√π∞²³^]|\w [-+−] \w|^[(\[].*,.*[)\]]$")
_SOLUTION_LIST = re.compile(r"([a-z]) = -?[\d./]+(?:(?:,|,? and|,? or) \1 = -?[\d./]+)+")
_BOLD_WORD = re.compile(r"\b(?:is|are|be|of|an?|the|'s) \*\*([a-zA-Z][\w-]*)(?:\*\*\.?|\.\*\*)$")
_COMPOUND_QUANTITY = re.compile(
    r" (?:hours?|minutes?|feet|foot),? (?:and )?\d+ (?:minutes?|seconds?|inch(?:es)?)\b"
)
_PARENTHESIS = re.compile(r"(?<=[\w*$%.]) \((?=[^()]*[a-zA-Z=]{2}|[^()]*=)[^()\\]*\)")
_VARIABLE = re.compile(r"\W*(?:[a-zA-Z]{1,4}|\\[a-z]+(?: [A-Z]+)?)(?:_\{?\w+\}?)?(?:\(\w+\))?\W*")
_COPULA = re.compile(
    r"(?:\b(?:is|are|was|were|be|equals?|equal to|(?:total|sum|profit|average) of|(?:comes?|amounts?) to)|[:是为])"
    r"(?: (?:about|approximately|exactly|only|therefore|thus|then|now|still))?[\s*]*$"
)
# The text before or after a value that modifies the assertion, as in "after 3 days" or "a 5-mile trip".
_MODIFIER_PREFIX = re.compile(
    r"\b(?:after|in|for|over|per|with|from|at|on|during|within|of|each|every|all|the|these|those|his|her|their"
    r"|to \w+|among|across|by|into|when|if|than|first|last|next|past|remaining|other|day|week|year|step|an?|\w+ing) $",
    re.IGNORECASE,
)
_MODIFIER_SUFFIX = re.compile(r"-[a-zA-Z]| \w+ (?:ago|from now|later)\b")
_NEGATION = re.compile(
    r"(?:\b(?:not|cannot|never|between|(?:more|less|greater|fewer|larger|smaller) than)|n't)"
    r"(?: (?:be|equal|to|exactly|just|simply))*[\s*]*$",
    re.IGNORECASE,
)
_REJECTION = re.compile(r"\**,? (?:is|was|which is) (?:wrong|incorrect|not (?:correct|right|the))")
_ALTERNATIVE = re.compile(
    r"\**(?: [a-z]+|,)?[* ]*(?:\bor(?: maybe| perhaps| possibly)?|或者?)[* ]*|\**(?: to |[-–])\**"
)
_CONJUNCTION = re.compile(r"\**(?:,|,? and| ?和) ?\**")
_ARTICLE = re.compile(r"\b(?:an?|the) $", re.IGNORECASE)
_COORDINATOR = re.compile(r"\b(?:and|but|while|whereas|or)\b|[,;] |，")
_FRONTED_CLAUSE = re.compile(
    r"(?:\w+,? )?(?:after|if|since|because|when|with|given|at|in|for|out of|to|by) .*?, (?!\d)", re.IGNORECASE
)
_RESULT_CLAUSE = re.compile(r".*, (?:so|which means|for a total of|giving|leaving) ")
_CONVERSION = re.compile(r"(?<=[a-z]), or \$?[\d,.]+ [a-z]+")  # as in "2 hours, or 120 minutes"
_OPERATOR = re.compile(r"(?: [a-z]+){0,2} ?(?:[-+*×x/÷]|\\times|\\cdot) ?")


def has_prose(text: str) -> bool:
    """Whether `text` has words outside LaTeX text commands."""
    return WORD.search(_TEXT_COMMAND.sub("", text) if "\\" in text else text) is not None


def _find_values(sentence: str) -> list[re.Match[str]]:
    """Return the formulas and numbers of `sentence` in order, without formulas that only name a variable."""
    values: list[re.Match[str]] = []
    index = 0
    for span in MATH_SPAN.finditer(sentence) if "$" in sentence or "\\" in sentence else ():
        if not has_prose(span[0]):  # otherwise the delimiters are currency signs
            values += _NUMBER.finditer(sentence, index, span.start())
            if not _VARIABLE.fullmatch(span[0]) or "\\pi" in span[0]:
                values.append(span)
            index = span.end()
    return values + list(_NUMBER.finditer(sentence, index))


def get_bold_value(sentence: str) -> str | None:
    """Return the value in bold, if exactly one bold span of `sentence` has one."""
    spans = [span for span in _BOLD.findall(sentence) if not span.endswith(":") and _find_values(span)]
    if len(spans) != 1:
        return None
    span = spans[0].strip().rstrip(".")
    is_formula = "=" not in span and _FORMULA_NOTATION.search(span) and not has_prose(span)
    return span if is_formula or _SOLUTION_LIST.fullmatch(span) else get_asserted_value(spans[0])


def get_bold_word(sentence: str) -> str | None:
    """Return the word in bold that ends `sentence` as its complement, as in "the fastest is **Evelyn**."."""
    match = _BOLD_WORD.search(sentence[-100:])
    return match and match[1]


def get_asserted_value(sentence: str) -> str | None:
    """Return the number or formula that `sentence` asserts, or a comma-separated list of alternatives."""
    if len(sentence) > MAX_CHARACTERS:
        return None
    if (clause := _RESULT_CLAUSE.match(sentence)) and re.search(r"\d", sentence[clause.end() :]):
        sentence = sentence[clause.end() :]
    if "(" in sentence:
        sentence = _PARENTHESIS.sub("", sentence)
    if ", or " in sentence:
        sentence = _CONVERSION.sub("", sentence)
    values = _find_values(sentence)
    if not values:
        return None
    ends = [0, *(value.end() for value in values)]
    gaps = [sentence[end : value.start()][-60:] for end, value in zip(ends, values, strict=False)]
    candidates = [
        index
        for index, value in enumerate(values)
        if not _NEGATION.search(gaps[index]) and not _REJECTION.match(sentence, value.end())
    ]
    index = _select_value(sentence, values, gaps, candidates)
    if index is None:
        return None
    first = last = index
    while first and _is_list_separator(gaps[first], values[first - 1]):
        first -= 1
    while last + 1 < len(values) and _is_list_separator(gaps[last + 1], values[last]):
        last += 1
    if first < last:
        separator = " or " if "or" in gaps[last] else ", "
        return separator.join(value[0] for value in values[first : last + 1]) if first in candidates else None
    value = values[index]
    is_operand = (index and _OPERATOR.fullmatch(gaps[index])) or gaps[index].endswith(
        ("√", "sqrt(", "{", "/")
    )
    if value.re is _NUMBER and (is_operand or _ADJACENT_OPERATOR.match(sentence, value.end())):
        return _get_formula_around(sentence, value)
    if compound := _COMPOUND_QUANTITY.match(sentence, value.end()):  # "2 hours 30 minutes" is not 2
        return value[0] + compound[0]
    unit = re.match(r" [a-z]+(?![\w'’&])(?<! in)", sentence[value.end() :])
    return value[0] + unit[0] if unit and get_unit(value[0] + unit[0]) else value[0]


def _is_list_separator(gap: str, previous: re.Match[str]) -> bool:
    if _ALTERNATIVE.fullmatch(gap):
        return True
    prefix = previous.string[: previous.start()][-30:]
    return bool(_CONJUNCTION.fullmatch(gap)) and not _MODIFIER_PREFIX.search(prefix)


def _get_formula_around(sentence: str, value: re.Match[str]) -> str | None:
    """Return the undelimited formula that contains `value`, if it ends the sentence after a copula."""
    prefix, copula, formula = sentence.rpartition(" is ")
    return formula if copula and len(prefix) < value.start() and not has_prose(formula) else None


def _select_value(
    sentence: str, values: list[re.Match[str]], gaps: list[str], candidates: list[int]
) -> int | None:
    if len(candidates) <= 1:
        return candidates[0] if candidates else None
    bold_spans = [span for span in _BOLD.finditer(sentence) if not span[1].endswith(":")]
    in_bold = [i for i in candidates if any(s.start() < values[i].start() < s.end() for s in bold_spans)]
    if len(in_bold) == 1:
        return in_bold[0]
    if results := [index for index in candidates if gaps[index].rstrip(" *").endswith(("=", "≈"))]:
        return results[-1]
    candidates = in_bold or candidates
    if not gaps[0].strip("* ") and candidates[0] == 0:
        return 0
    if fronted := _FRONTED_CLAUSE.match(sentence):
        candidates = [index for index in candidates if values[index].start() >= fronted.end()] or candidates
    complements = [index for index in candidates if _COPULA.search(gaps[index])]
    if len(complements) == 1 or (
        complements and not re.search(r"\b(?:and|while|but)\b", sentence[values[complements[0]].end() :])
    ):
        is_conditional = re.search(r"\b(?:when|if)\b", gaps[complements[-1]])
        return complements[0 if is_conditional else -1]
    candidates = [index for index in candidates if not _MODIFIER_SUFFIX.match(sentence, values[index].end())]
    arguments = [index for index in candidates if not _MODIFIER_PREFIX.search(gaps[index])]
    arguments = arguments or [index for index in candidates if not _ARTICLE.search(gaps[index])]
    arguments = [i for i in arguments if i == arguments[0] or not _is_list_separator(gaps[i], values[i - 1])]
    if not arguments:
        return None
    # The main clause precedes its subordinate clauses, but coordinated clauses have equal rank.
    between = sentence[values[arguments[0]].end() : values[arguments[-1]].start()]
    if _COORDINATOR.search(between):
        return None
    is_subject = re.fullmatch(r"(?:So|Therefore|Thus|Hence),? ", gaps[arguments[0]])
    return arguments[1] if is_subject and len(arguments) > 1 else arguments[0]


def is_bare_value(text: str) -> bool:
    """Whether `text` is one number, with an optional unit, or one delimited formula."""
    if len(text) > MAX_CHARACTERS:
        return False
    span = MATH_SPAN.fullmatch(text.strip("*. "))
    if span and not has_prose(span[0]):
        return bool(clean_answer(text))
    return len(text) < 200 and parse_number(clean_answer(text)) is not None
