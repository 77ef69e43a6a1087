"""Separate the thinking of a response from its final text, for the markers of all common model families."""

import re
from typing import NamedTuple


class ThinkingSplit(NamedTuple):
    thinking: str  # the text before the last closing marker, without markers
    final: str  # the text after the last closing marker; empty if the response stops inside its thinking
    opened: bool  # the response has an opening marker; False if the chat template supplied it
    closed: bool  # the response has a closing marker, and no opening marker follows it


_TAG_NAME = r"(?:\w{1,12}[:_])?(?:think|thinking|thoughts?|reason(?:ing)?|analysis|scratchpad)"
# Each pattern starts with a literal character, which lets `re` skip the text between markers.
_ANGLE_MARKER = re.compile(
    rf"<(?:(?P<opening>{_TAG_NAME}>|\|(?:(?:begin|start)_(?:of_)?th(?:ought|inking|ink)|think|inner_prefix)\|>"
    r"|\|channel\|>(?:analysis|commentary)(?:<\|message\|>)?|\|channel>(?:thought)?|\|im_start\|>think\b"
    r"|unused94>(?:thought)?|\|open\|>think<\|sep\|>)"
    rf"|/{_TAG_NAME}>|\|(?:end_(?:of_)?th(?:ought|inking|ink)|/think|inner_suffix|content)\|>"
    r"|\|channel\|>final(?:[^\n]{0,40}?<\|message\|>)?|channel\|>|\|im_start\|>answer\b|unused95>"
    r"|\|close\|>think<\|sep\|>)",
    re.IGNORECASE,
)
_SQUARE_MARKER = re.compile(r"\[(?:(?P<opening>THINK|unused16)|/THINK|unused17|BEGIN FINAL RESPONSE)\]")
_TRIANGLE_MARKER = re.compile(r"◁(?:(?P<opening>think)|/think)▷")
_HARMONY_SEPARATOR = re.compile(r"<\|end\|>|<\|(?:start|begin)\|>assistant")

# Markers in plain words: harmony decoded without its special tokens, Granite, Apriel and Ollama.
_TEXT_OPENING = re.compile(
    r"\s{0,4}(?:(?:assistant)?analysis(?=[A-Z\d\\$\"(*]|[^\x00-\x7f])"
    r"|Here(?: is|'s) my thought process:|Here are my reasoning steps:(?=\n)|Thinking\.\.\.(?=\r?\n))"
)
_TEXT_CLOSING = re.compile(r"Here(?: is|'s) my response:|\.\.\.done thinking\.")
_HARMONY_CLOSING = "assistantfinal"

_Marker = tuple[int, int, bool]  # start index, end index, whether it is an opening marker


def find_markers(response: str) -> list[_Marker]:
    """Return the thinking markers of `response`, in no particular order."""
    matches: list[re.Match[str]] = []
    if "<" in response:
        matches += _ANGLE_MARKER.finditer(response)
    if "[" in response:
        matches += _SQUARE_MARKER.finditer(response)
    if "◁" in response:
        matches += _TRIANGLE_MARKER.finditer(response)
    markers = [(*match.span(), bool(match["opening"])) for match in matches] if matches else []
    if _HARMONY_CLOSING in response:
        index = response.rfind(_HARMONY_CLOSING)
        markers.append((index, index + len(_HARMONY_CLOSING), False))
        if response.startswith("analysis"):
            return [(0, len("analysis"), True), *markers]
    if opening := _TEXT_OPENING.match(response):
        if closing := _TEXT_CLOSING.search(response):
            markers.append((*closing.span(), False))
        # An English sentence is a marker only if a closing marker confirms it.
        if markers or opening[0].endswith("analysis"):
            markers.append((*opening.span(), True))
    return markers


def split_thinking(response: str) -> ThinkingSplit:
    """Split `response` at its thinking markers. With no marker, `final` is the whole response."""
    markers = find_markers(response)
    return split_at_markers(response, markers) if markers else ThinkingSplit("", response, False, False)


def split_at_markers(response: str, markers: list[_Marker]) -> ThinkingSplit:
    """Split `response` at `markers`, a non-empty result of `find_markers`."""
    markers = sorted(markers)
    start, end, is_open = markers[-1]
    if is_open and (index := response.find("<answer>", end)) >= 0 and "think" not in response[start:end]:
        # Models that are prompted to use <reasoning> and <answer> tags often omit </reasoning>.
        markers.append((index, index, False))
        is_open = False
    segments = []
    index = 0
    for start, end, _ in markers:
        segments.append(response[index:start])
        index = end
    final = "" if is_open else response[index:]
    thinking = "".join(segments) + (response[index:] if is_open else "")
    opened = any(is_opening for _, _, is_opening in markers)
    if "<|" in thinking:
        thinking = _HARMONY_SEPARATOR.sub("", thinking)
    if not opened and not thinking.strip() and "<|channel|>final" in response:
        return ThinkingSplit("", final, False, False)  # the model skipped the analysis channel
    return ThinkingSplit(thinking, final, opened, not is_open)
