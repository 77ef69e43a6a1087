"""How a model opens and closes its thinking, derived from its own chat template."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from cotlen.errors import CotlenError
from cotlen.sampling.engines.chat_tokenizer import ChatTokenizer
from cotlen.sampling.engines.protocol import Request
from cotlen.sampling.sequences import count_common_prefix

_QUESTION, _THINKING, _ANSWER = "QuestionSentinel", "ThinkingSentinel", "AnswerSentinel"
_TOOL_CALLS = [{"id": "call00001", "type": "function", "function": {"name": "f", "arguments": {}}}]
_WHITESPACE = " \t\r\n"


@dataclass(frozen=True)
class ThinkingFormat:
    opening: str  # what a response writes before its thinking; empty if the prompt has opened it
    closing: str  # all that stands between the thinking and the final text
    stripped: str = ""  # the characters that the template removes from the end of the thinking

    @property
    def marker(self) -> str:
        return self.closing.strip()

    def is_opened_by(self, response: str) -> bool:
        """Whether `response` starts in thinking. It may end inside the opening."""
        return self.opening.startswith(response) or response.lstrip().startswith(self.opening.strip())

    def remove_closing(self, response: str, is_truncated: bool) -> str:
        """Return `response` up to its closing text. A truncated one can end in a part of the marker."""
        thinking, marker, _ = response.partition(self.marker)
        if not marker and is_truncated:
            parts = (self.marker[:length] for length in range(len(self.marker), 0, -1))
            marker = next(filter(response.endswith, parts), "")
            thinking = response.removesuffix(marker)
        return thinking.removesuffix(self.closing.partition(self.marker)[0]) if marker else thinking

    def close_thinking(self, response: str) -> str:
        """Return `response`, which is still thinking, as the template renders it before the final text."""
        opening = response[: count_common_prefix(response, self.opening)]
        if opening == response:
            return self.opening + self.closing
        return opening + response[len(opening) :].rstrip(self.stripped) + self.closing


def derive_thinking_format(chat: ChatTokenizer, request: Request) -> ThinkingFormat | None:
    """Return the format for responses to `request`. None if the template shows none, or the prompt closes it."""
    renderer = _TurnRenderer(chat, request)
    prompt = renderer.render_turn(None)
    thinking_format = _derive_from_turn(renderer) or _derive_from_tags(renderer)
    if not thinking_format or thinking_format.marker in prompt:
        return None
    if thinking_format.opening.startswith(prompt):
        return replace(thinking_format, opening=thinking_format.opening.removeprefix(prompt))
    return replace(
        thinking_format, opening=""
    )  # the prompt opens it in other words than an earlier turn does


class _TurnRenderer:
    """Renders what follows the question of `request`, which is replaced by a sentinel."""

    def __init__(self, chat: ChatTokenizer, request: Request) -> None:
        self.chat = chat
        self.messages = [*request.messages[:-1], {"role": "user", "content": _QUESTION}]
        self.effort = request.reasoning_effort

    def render_turn(self, message: dict[str, Any] | None, **arguments: Any) -> str:
        """Return the assistant's turn with `message`, or its prompt for None. Empty if the template refuses it."""
        turn = [{"role": "assistant", **message}] if message else []
        with suppress(CotlenError):
            text = self.chat.render_messages(
                self.messages + turn, self.effort, is_prompt=not turn, **arguments
            )
            return text.rpartition(_QUESTION)[2]
        return ""


def _build_field_message(thinking: str) -> dict[str, Any]:
    return {"content": _ANSWER, **dict.fromkeys(("reasoning_content", "reasoning", "thinking"), thinking)}


def _build_block_message(thinking: str) -> dict[str, Any]:
    return {"content": [{"type": "thinking", "thinking": thinking}, {"type": "text", "text": _ANSWER}]}


def _build_tool_message(thinking: str) -> dict[str, Any]:
    return _build_field_message(thinking) | {"tool_calls": _TOOL_CALLS}


def _derive_from_turn(renderer: _TurnRenderer) -> ThinkingFormat | None:
    """Read the format off a turn with thinking. Its `opening` starts at the end of the question."""
    for build_message in (_build_field_message, _build_block_message, _build_tool_message):
        rendered = renderer.render_turn(build_message(_THINKING))
        opening, _, rest = rendered.partition(_THINKING)
        closing = rest.partition(_ANSWER)[0]
        if build_message is _build_tool_message:  # Gemma 4 keeps thinking only before a tool call
            call_length = count_common_prefix(rest[::-1], renderer.render_turn(build_message(""))[::-1])
            closing = rest[: len(rest) - call_length]
        is_raw_list = "type" in opening  # a template that knows no blocks prints our keys
        if closing.strip() and not is_raw_list:
            stripped = (
                c for c in _WHITESPACE if renderer.render_turn(build_message(_THINKING + c)) == rendered
            )
            return ThinkingFormat(opening, closing, "".join(stripped))
    return None


def _derive_from_tags(renderer: _TurnRenderer) -> ThinkingFormat | None:
    """For a template that drops past thinking, but names `</think>` or writes an empty block."""
    prompt = renderer.render_turn(None)
    if "</think>" not in renderer.chat.tokenizer.get_chat_template():
        return None
    empty_turn = renderer.render_turn(None, enable_thinking=False)
    before, tag, after = prompt.partition("<think>")
    if tag:
        padding = after[:1] if after[:1].isspace() else ""
    else:
        padding = "".join(re.findall(r"<think>(\s?)", empty_turn)[:1])
    separator = empty_turn.partition("</think>")[2] or 2 * padding  # DeepSeek-R1 writes a blank line there
    return ThinkingFormat(f"{before}<think>{padding}", f"{padding}</think>{separator}", padding)
