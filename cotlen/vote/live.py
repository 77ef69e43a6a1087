"""The parallel vote on a running model. `cotlen.vote.parallel` holds its rule."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from cotlen.data.readers.values import parse_text
from cotlen.errors import CotlenError, require, require_positive_integers
from cotlen.grading import get_canonical_key, read_answer
from cotlen.grading.forms import normalize
from cotlen.vote.parallel import MAX_ANSWERS, SAMPLE_COUNT, STOPPING_LEAD, decide_votes

# An interrupted response arrives early and may end in an intermediate result, so it must not vote.
_INTERRUPTION_REASONS = (None, "", "abort", "error", "content_filter")


@dataclass(frozen=True)
class ParallelVoteResult:
    """The result of ``parallel_vote``.

    Attributes:
        answer: The winning answer, or None if no response has one.
        response: The text of the first response with that answer, or None.
        answers: The answer of each response that was counted, in order of completion. None is no answer.
        errors: The exception of each request that failed before the decision.
    """

    answer: Any
    response: str | None
    answers: list[Any]
    errors: list[Exception]


async def _stream_response(client: Any, request: dict[str, Any], index: int) -> str:
    """Return the content of sample `index`. Cancellation closes the stream, which stops the server's generation."""
    if request.get("seed") is not None:  # equal seeds would give equal samples
        request = request | {"seed": request["seed"] + index}
    parts = []
    finish_reason = None
    async with await client.chat.completions.create(**request, stream=True) as stream:
        async for chunk in stream:
            for choice in chunk.choices or ():
                parts.append(choice.delta and choice.delta.content)
                finish_reason = choice.finish_reason or finish_reason
    require(
        finish_reason not in _INTERRUPTION_REASONS, f"the stream ended with finish_reason {finish_reason!r}"
    )
    return "".join(filter(None, parts))


def _create_sampler(source: Any, request: dict[str, Any]) -> Callable[[int], Awaitable[str]]:
    """Return a function from a sample's index to its response."""
    if not hasattr(source, "chat"):
        require(callable(source), "source must be an asynchronous OpenAI client or a coroutine function")
        return lambda _: source(**request)
    require(
        inspect.iscoroutinefunction(inspect.unwrap(source.chat.completions.create)),
        "a synchronous client cannot cancel its requests; pass an openai.AsyncOpenAI",
    )
    require(
        not {"n", "stream"} & request.keys(), "the vote sets n and stream itself; pass samples instead of n"
    )
    return partial(_stream_response, source, request)


def _extract_any_answer(response: str) -> str | None:
    """Return an option's letter, or else the answer in the spelling of `extract_answer`."""
    answer = read_answer(response, None).answer
    return answer if answer is None or len(answer) == 1 else normalize(answer) or None


def _read_vote(response: str, extract: Callable[[str], Any] | None) -> tuple[Any, str | None]:
    """Return the answer of `response`, and the key that equal answers share."""
    require(isinstance(response, str), f"source must return a response's text, not {type(response).__name__}")
    answer = (extract or _extract_any_answer)(response)
    text = parse_text(answer)
    return answer, None if text is None else get_canonical_key(text)


async def parallel_vote(
    source: Any,
    /,
    *,
    samples: int = SAMPLE_COUNT,
    lead: int = STOPPING_LEAD,
    max_answers: int = MAX_ANSWERS,
    extract: Callable[[str], Any] | None = None,
    **request: Any,
) -> ParallelVoteResult:
    """Start several samples of one question together, and cancel the rest once the answer is clear.

    A tie goes to the answer that arrived first. A failed request or a response without an answer does not vote.

    Args:
        source: An ``openai.AsyncOpenAI`` client, or a coroutine function that returns one response's text.
        samples: The number of requests to start.
        lead: Stop when one answer has this many more votes than any other.
        max_answers: Stop at this many answers, whatever the lead.
        extract: Returns the answer in a response, or None. By default cotlen's grader finds it.
        **request: The arguments of ``client.chat.completions.create``, or of the coroutine function.
            A client's samples get consecutive seeds from ``seed``.

    Raises:
        CotlenError: If every request fails, or an argument is invalid.
    """
    require_positive_integers(samples=samples, lead=lead, max_answers=max_answers)
    generate = _create_sampler(source, request)
    responses: list[str] = []
    answers: list[Any] = []
    answer_ids: list[int] = []
    errors: list[Exception] = []
    id_by_key: dict[str, int] = {}
    winner = -1
    tasks: list[asyncio.Future[str]] = []
    try:
        for index in range(samples):
            pending = generate(index)
            require(
                inspect.isawaitable(pending), "source must be a coroutine function, defined with async def"
            )
            tasks.append(asyncio.ensure_future(pending))
        for completion in asyncio.as_completed(tasks):
            try:
                responses.append(await completion)
            except Exception as error:
                errors.append(error)
                continue
            # Algebra can take seconds, during which the event loop must serve other requests.
            answer, key = await asyncio.to_thread(_read_vote, responses[-1], extract)
            answers.append(answer)
            answer_ids.append(-1 if key is None else id_by_key.setdefault(key, len(id_by_key)))
            (winner,), (stop_index,) = decide_votes(np.array([answer_ids]), lead, max_answers)
            if stop_index >= 0:
                break
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    if not responses:
        raise CotlenError(f"all {samples} requests failed, the first with {errors[0]!r}") from errors[0]
    if winner < 0:
        return ParallelVoteResult(None, None, answers, errors)
    return ParallelVoteResult(answers[winner], responses[winner], answers, errors)
