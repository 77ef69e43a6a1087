"""Responses from an engine that continues token ids: each request becomes a prompt and a program."""

import json
import logging
from collections.abc import Sequence

from cotlen.errors import CotlenError, require
from cotlen.sampling.engines.chat_tokenizer import ChatTokenizer
from cotlen.sampling.engines.protocol import (
    Failure,
    Outcomes,
    Program,
    Request,
    Response,
    TokenCallback,
    TokenEngine,
    ignore_tokens,
)
from cotlen.sampling.forcing.budgets import sample_budgets
from cotlen.sampling.forcing.steps import sample_steps
from cotlen.sampling.forcing.trace import Trace
from cotlen.sampling.plan import Sampling
from cotlen.sampling.thinking_format import ThinkingFormat, derive_thinking_format

_logger = logging.getLogger(__name__)


class TokenGenerator:
    unapplied_settings: frozenset[str] = frozenset()

    def __init__(self, engine: TokenEngine, sampling: Sampling) -> None:
        self.engine = engine
        self.sampling = sampling
        self.chat = ChatTokenizer(engine.tokenizer, sampling.request_fields)
        self.chat.require_distinct_efforts(sampling.reasoning_efforts)
        self.thinking_formats: dict[str, ThinkingFormat | None] = {}

    def generate_responses(
        self, requests: Sequence[Request], on_tokens: TokenCallback = ignore_tokens
    ) -> Outcomes:
        prompts = {}
        encoded_prompts: dict[str, tuple[int, ...]] = {}
        for index, request in enumerate(requests):
            key = json.dumps([request.messages, request.reasoning_effort])
            try:
                prompts[index] = encoded_prompts[key] = encoded_prompts.get(key) or self._encode_prompt(
                    request
                )
            except CotlenError as error:
                yield index, Failure(str(error))
        longest_count = max(map(len, encoded_prompts.values()), default=0)
        if longest_count + self.sampling.decoding.max_tokens > self.engine.context_length:
            _logger.warning(
                "The context of %d tokens can end a response before max_tokens=%d.",
                self.engine.context_length,
                self.sampling.decoding.max_tokens,
            )
        order = sorted(prompts, key=prompts.__getitem__)  # neighbours share the longest prefixes
        programs = (self._sample_request(requests[i], prompts[i], is_first=i == order[0]) for i in order)
        for position, outcome in self.engine.run_programs(programs, on_tokens):
            yield order[position], outcome

    def _encode_prompt(self, request: Request) -> tuple[int, ...]:
        tokens = self.chat.encode_prompt(request)
        require(
            len(tokens) < self.engine.context_length,
            f"a prompt of {len(tokens):,} tokens fills the model's context of {self.engine.context_length:,}",
        )
        return tokens

    def _sample_request(
        self, request: Request, prompt: tuple[int, ...], is_first: bool
    ) -> Program[list[Response]]:
        trace = Trace(self.chat, prompt, request.seed, self.engine.context_length)
        if self.sampling.continues_prefixes:
            trace.thinking_format = self._get_thinking_format(request)
            if is_first and not trace.thinking_format:  # refuse unknown thinking now, not after a whole trace
                yield from trace.probe_thinking_format()
        if request.forced_steps:
            return (yield from sample_steps(trace, request.forced_steps, self.sampling))
        return (yield from sample_budgets(trace, self.sampling))

    def _get_thinking_format(self, request: Request) -> ThinkingFormat | None:
        if self.sampling.end_of_thinking:
            return ThinkingFormat("", self.sampling.end_of_thinking)
        key = json.dumps([request.messages[:-1], request.reasoning_effort])  # either can turn thinking off
        if key not in self.thinking_formats:
            self.thinking_formats[key] = derive_thinking_format(self.chat, request)
        return self.thinking_formats[key]
