"""The interface that every engine implements, and the types that cross it."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from cotlen.errors import require

# Servers spell these differently. Any other finish reason means that generation was interrupted.
STOP_REASONS = frozenset({"stop", "eos", "eos_token", "end_turn", "stop_sequence", "complete", "completed"})
LENGTH_REASONS = frozenset({"length", "max_tokens", "max_output_tokens", "model_length"})

Messages = list[dict[str, str]]


@dataclass(frozen=True)
class Decoding:
    """Decoding settings. The defaults are those of the authors' code.

    Args:
        temperature: The softmax temperature. 0 decodes greedily.
        top_p: The probability mass of the nucleus, in (0, 1].
        max_tokens: The maximum number of new tokens in a response.
    """

    temperature: float = 1.2
    top_p: float = 0.95
    max_tokens: int = 8192

    def __post_init__(self) -> None:
        require(0 <= self.temperature < math.inf, f"temperature must be 0 or more, got {self.temperature}")
        require(0 < self.top_p <= 1, f"top_p must be above 0 and at most 1, got {self.top_p}")
        require(self.max_tokens >= 1, f"max_tokens must be 1 or more, got {self.max_tokens}")


GREEDY = Decoding(temperature=0.0, top_p=1.0)


@dataclass(frozen=True)
class Request:
    messages: Messages
    seed: int
    reasoning_effort: str | None = None


@dataclass(frozen=True)
class Completion:
    response: str
    tokens: int | None
    finish_reason: str | None
    logprob: float | None = None  # the mean over tokens, before temperature
    reasoning_content: str | None = None


@dataclass(frozen=True)
class Failure:
    """The outcome of a request that was rejected or repeatedly interrupted."""

    cause: str


Outcomes = Iterator[tuple[int, Completion | Failure]]


@dataclass(frozen=True)
class Prefix[Token]:
    """The start of a response to the request at `index`, to be continued for at most `max_tokens` tokens."""

    index: int
    tokens: tuple[Token, ...]
    seed: int
    max_tokens: int


@dataclass(frozen=True)
class Continuation[Token]:
    tokens: list[Token]  # including the EOS token
    logprobs: list[float]  # of each token, before temperature
    ended: bool

    @property
    def logprob(self) -> float:
        return sum(self.logprobs) / len(self.logprobs)


class PrefixSession[Token](Protocol):
    """A batch of requests whose responses can be cut at any token and continued."""

    requests: dict[int, Request]

    def get_free_context(self, index: int) -> int:
        """Return the number of tokens that fit in the context after the prompt."""

    def get_prompt_opening(self, index: int) -> str:
        """Return the thinking marker with which the chat template ends the prompt, or an empty string."""

    def encode_text(self, text: str) -> list[Token]: ...

    def decode_tokens(self, tokens: Sequence[Token]) -> str:
        """Return the text of `tokens`, with any thinking markers and without the EOS token."""

    def extend_traces(
        self, prefixes: Sequence[Prefix[Token]], decoding: Decoding
    ) -> Sequence[Continuation[Token] | Failure]:
        """Sample a continuation of each prefix. Later prefixes will start with its tokens."""

    def generate_answers(
        self, prefixes: Sequence[Prefix[Token]], is_complete: Callable[[Sequence[Token]], bool]
    ) -> Sequence[Continuation[Token] | Failure]:
        """Continue each prefix greedily. The engine may stop once `is_complete` holds for the new tokens."""


type SessionFunction[Result] = Callable[[PrefixSession[Any]], Iterator[tuple[int, Result]]]
RequestFields = Mapping[str, Any]  # engine parameters other than those of `Decoding`


class Engine(Protocol):
    unapplied_settings: frozenset[str]  # fields of `Decoding` that the engine rejects or ignores

    def generate_completions(self, requests: Sequence[Request], decoding: Decoding) -> Outcomes:
        """Yield each request's index and outcome, in any order. Raise `CotlenError` if none can be served."""

    def run_sessions[Result](
        self, requests: Sequence[Request], decoding: Decoding, function: SessionFunction[Result]
    ) -> Iterator[tuple[int, Result | Failure]]:
        """Partition `requests` into sessions, and yield the indices and results of `function` on each."""


def is_finished(finish_reason: object) -> bool:
    """Whether the model ended its response or reached the token limit."""
    return str(finish_reason).lower() in STOP_REASONS | LENGTH_REASONS
