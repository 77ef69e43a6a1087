"""A server's completions endpoint, which continues our token ids and applies no chat template of its own."""

import sys
from collections.abc import Iterable, Iterator
from typing import Any

from cotlen.errors import CotlenError, require
from cotlen.sampling.engines.chat_tokenizer import ChatTokenizer
from cotlen.sampling.engines.client import RequestError, ServerClient
from cotlen.sampling.engines.completions import parse_token_ids, parse_token_logprobs
from cotlen.sampling.engines.concurrency import map_concurrently
from cotlen.sampling.engines.protocol import (
    Completion,
    Continuation,
    Decoding,
    Failure,
    Prefix,
    Program,
    ProgramRun,
    TokenCallback,
    ignore_tokens,
)

# The first asks vLLM for the generated token ids, and the other two ask llama.cpp.
_TOKEN_ID_FIELDS = {"return_token_ids": True, "return_tokens": True, "verbose": True}
_PROBE_TEXT = "Once upon a time, in a lighthouse far from any town, there"
_PROBE_DECODING = Decoding(0.0, 1.0, 8)


class TokenServerEngine:
    context_length = sys.maxsize  # the server enforces its own

    def __init__(self, client: ServerClient, tokenizer: Any, concurrency: int) -> None:
        self.client = client
        self.tokenizer = tokenizer
        self.chat = ChatTokenizer(tokenizer)
        self.concurrency = concurrency
        try:
            completion, tokens = self._send_probe()
        except RequestError as error:
            raise CotlenError(f"{error}; forcing needs a completions endpoint that takes token ids") from None
        require(
            tokens,
            f"{client.url} does not return the token ids that it generates; forcing needs llama.cpp or vLLM",
        )
        require(
            tokenizer.decode(tokens, skip_special_tokens=True).split() == completion.response.split(),
            f"{client.url} has another vocabulary than {tokenizer.name_or_path!r}; pass its model's --tokenizer",
        )

    def run_programs[Result](
        self, programs: Iterable[Program[Result]], on_tokens: TokenCallback = ignore_tokens
    ) -> Iterator[tuple[int, Result | Failure]]:
        def run_program(program: Program[Result]) -> Result | Failure:
            """Its requests go one after another, so that the server can reuse its cache."""
            run = ProgramRun(0, program)
            try:
                while True:
                    continuation = self._fetch_continuation(run.prefix)
                    on_tokens(len(continuation.tokens))
                    if not run.resume(continuation):
                        return run.result
            except RequestError as error:
                self._send_probe()  # raises if the fault is the server's, and not this request's
                return Failure(str(error))

        return map_concurrently(run_program, programs, self.concurrency)

    def _send_probe(self) -> tuple[Completion, list[int] | None]:
        completion, body = self._post_prefix(
            Prefix((*self.chat.encode_text(_PROBE_TEXT),), 0, _PROBE_DECODING)
        )
        return completion, parse_token_ids(body)

    def _post_prefix(self, prefix: Prefix) -> tuple[Completion, Any]:
        parameters = {"prompt": prefix.tokens, "seed": prefix.seed, "logprobs": 1, **vars(prefix.decoding)}
        stop = {"stop": [prefix.stop]} if prefix.stop else {}
        return self.client.fetch_text_completion(parameters | stop | _TOKEN_ID_FIELDS)

    def _fetch_continuation(self, prefix: Prefix) -> Continuation:
        completion, body = self._post_prefix(prefix)
        if not (tokens := parse_token_ids(body)):
            raise RequestError(f"{self.client.url} sent no token ids")
        is_stopped = prefix.stop and prefix.stop in self.chat.decode_tokens(tokens)
        ended = completion.finish_reason != "length" and not is_stopped
        return Continuation(tokens, parse_token_logprobs(body, tokens), ended)
