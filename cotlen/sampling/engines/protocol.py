"""The interface that every engine implements, and the types that cross it."""

import math
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from cotlen.errors import require

# Servers spell these differently. Any other finish reason means that generation was interrupted.
STOP_REASONS = frozenset({"stop", "eos", "eos_token", "end_turn", "stop_sequence", "complete", "completed"})
LENGTH_REASONS = frozenset({"length", "max_tokens", "max_output_tokens", "model_length"})

TEMPLATE_FIELD = "chat_template_kwargs"
NATIVE_BUDGET_FIELDS = ("thinking_token_budget", "thinking_budget_tokens")  # vLLM's and llama.cpp's

Messages = list[dict[str, str]]
Precision = Literal["float32", "bfloat16", "int8"]
RequestFields = Mapping[str, Any]  # engine parameters other than those of `Decoding`
TokenCallback = Callable[[int], object]  # takes the number of tokens generated since its last call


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
    forced_steps: int | None = None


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


@dataclass(frozen=True)
class Response:
    """One row of a file of responses."""

    completion: Completion
    budget: int | None = None  # None is unlimited
    forced: bool | None = (
        False  # None where a server applied the budget, and does not say whether it was reached
    )


Outcomes = Iterator[tuple[int, list[Response] | Failure]]  # by the index of the request, in any order


@dataclass(frozen=True)
class Prefix:
    """A prompt with the start of its response, to be continued for at most `decoding.max_tokens` tokens."""

    tokens: tuple[int, ...]
    seed: int
    decoding: Decoding
    stop: str | None = None  # a character; the engine may stop after the first token that holds it


@dataclass(frozen=True)
class Continuation:
    tokens: list[int]  # including the EOS token
    logprobs: list[float | None]  # of each token, before temperature; None where a server omits it
    ended: bool  # whether the last token is the EOS token

    @property
    def text_tokens(self) -> list[int]:
        return self.tokens[:-1] if self.ended else self.tokens


# One sample's logic. It yields a prefix, receives its continuation, and so on until it returns its result.
type Program[Result] = Generator[Prefix, Continuation, Result]


class ProgramRun[Result]:
    """A started program, with either the prefix that it is waiting on or its result."""

    result: Result

    def __init__(self, index: int, program: Program[Result]) -> None:
        self.index = index
        self.program = program
        self.prefix = next(program)

    def resume(self, continuation: Continuation) -> bool:
        """Send `continuation` to the program, and return whether it waits on another prefix."""
        try:
            self.prefix = self.program.send(continuation)
        except StopIteration as stop:
            self.result = stop.value
            return False
        return True


class TokenEngine(Protocol):
    """An engine that continues token ids."""

    tokenizer: Any
    context_length: int

    def run_programs[Result](
        self, programs: Iterable[Program[Result]], on_tokens: TokenCallback = ...
    ) -> Iterator[tuple[int, Result | Failure]]:
        """Yield each program's index and result as it finishes. Raise `CotlenError` if none can be served."""


def ignore_tokens(token_count: int) -> None:
    """The default `TokenCallback`."""


def is_finished(finish_reason: object) -> bool:
    """Whether the model ended its response or reached the token limit."""
    return str(finish_reason).lower() in STOP_REASONS | LENGTH_REASONS
