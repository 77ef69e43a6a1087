"""A response under construction: sampled tokens, inserted text, and a forced answer."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean

from cotlen.errors import require
from cotlen.grading.thinking import find_markers
from cotlen.sampling.engines.chat_tokenizer import ChatTokenizer
from cotlen.sampling.engines.protocol import GREEDY, Completion, Decoding, Prefix, Program
from cotlen.sampling.sequences import count_common_prefix
from cotlen.sampling.thinking_format import ThinkingFormat

_SEED_STRIDE = 1_000_003  # between the seeds of a trace's successive continuations
_MARKER_TOKENS = 6  # enough for any opening marker


@dataclass
class Trace:
    chat: ChatTokenizer
    prompt: tuple[int, ...]
    seed: int
    context_length: int
    thinking_format: ThinkingFormat | None = None
    tokens: list[int] = field(default_factory=list)  # without the EOS token
    logprobs: list[float | None] = field(default_factory=list)  # with it; None for an inserted token
    ended: bool = False

    @property
    def text(self) -> str:
        return self.chat.decode_tokens(self.tokens)

    @property
    def free_context(self) -> int:
        return self.context_length - len(self.prompt) - len(self.tokens)

    def copy_prefix(self, token_count: int) -> "Trace":
        return replace(
            self, tokens=self.tokens[:token_count], logprobs=self.logprobs[:token_count], ended=False
        )

    def copy_with_text(self, text: str) -> "Trace":
        """Return a trace of `text`, with this trace's own tokens for the start that both share."""
        old_text = self.text
        shared_count = count_common_prefix(old_text, text)
        tokens = self.chat.append_text(self.tokens, text[shared_count:], len(old_text) - shared_count)
        kept_count = count_common_prefix(self.tokens, tokens)
        logprobs = self.logprobs[:kept_count] + [None] * (len(tokens) - kept_count)
        return replace(self, tokens=tokens, logprobs=logprobs, ended=False)

    def extend(self, decoding: Decoding, max_tokens: int, stop: str | None = None) -> Program[None]:
        """Sample up to `max_tokens` more tokens, and none after the first that holds the character `stop`."""
        decoding = replace(decoding, max_tokens=min(max_tokens, self.free_context))
        continuation = yield Prefix((*self.prompt, *self.tokens), self.seed, decoding, stop)
        self.seed = (self.seed + _SEED_STRIDE) % 2**31
        tokens = continuation.text_tokens
        stop_counts = (
            i for i, token in enumerate(tokens, 1) if stop and stop in self.chat.decode_tokens([token])
        )
        stop_count = next(stop_counts, None)
        self.tokens += tokens[:stop_count]
        self.logprobs += continuation.logprobs[:stop_count]
        self.ended = continuation.ended and not stop_count

    def find_thinking_format(self) -> ThinkingFormat | None:
        """Return the format of the thinking in which the response starts, if any. Refuse an unknown one."""
        if self.thinking_format and self.thinking_format.is_opened_by(self.text):
            return self.thinking_format
        prompt_end = self.chat.decode_tokens(self.prompt[-_MARKER_TOKENS:]).rstrip()
        text = prompt_end + self.chat.decode_tokens(self.tokens[:_MARKER_TOKENS]).lstrip()
        for start, end, is_opening in find_markers(text):
            require(
                not (is_opening and start <= len(prompt_end) <= end),
                f"the model opens its thinking with {text[start:end]!r}, but its chat template does not show what "
                "ends it; pass that text as --end-of-thinking",
            )
        return None

    def probe_thinking_format(self) -> Program[ThinkingFormat | None]:
        """Return `find_thinking_format()` for the start of the greedy response."""
        probe = self.copy_prefix(0)
        yield from probe.extend(GREEDY, _MARKER_TOKENS)
        return probe.find_thinking_format()

    def force_answer(self, text: str, cue: str, max_tokens: int) -> Program[Completion | None]:
        """Return `text`, `cue` and a greedy answer, or None if the context has no room for one.

        The completion counts this trace's tokens and the answer's. What was written between them is input.
        """
        forced = self.copy_with_text(text + cue)
        start = len(forced.tokens)
        end = start + min(max_tokens, forced.free_context)
        if end <= start:
            return None
        is_closed = False
        while not (is_closed or forced.ended or len(forced.tokens) >= end):
            yield from forced.extend(GREEDY, end - len(forced.tokens), "}" if "{" in cue else None)
            is_closed = is_answer_complete(cue, self.chat.decode_tokens(forced.tokens[start:]))
        logprobs = self.logprobs[: len(self.tokens)] + forced.logprobs[start:]
        return _build_completion(forced.text, logprobs, is_closed or forced.ended)

    def build_completion(self) -> Completion:
        return _build_completion(self.text, self.logprobs, self.ended)


def is_answer_complete(cue: str, answer: str) -> bool:
    """Whether `answer` closes the braces that `cue` leaves open. False if `cue` opens none."""
    depth = cue.count("{") - cue.count("}")
    if depth <= 0:
        return False
    for character in answer.replace("\\\\", "").replace("\\{", "").replace("\\}", ""):
        depth += {"{": 1, "}": -1}.get(character, 0)
        if not depth:
            return True
    return False


def _build_completion(text: str, logprobs: Sequence[float | None], ended: bool) -> Completion:
    sampled_logprobs = [logprob for logprob in logprobs if logprob is not None]
    mean_logprob = fmean(sampled_logprobs) if sampled_logprobs else None
    return Completion(text, len(logprobs), "stop" if ended else "length", mean_logprob)
