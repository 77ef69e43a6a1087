"""vLLM in this process, on one GPU or several."""

import logging
import multiprocessing
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import batched
from typing import Any

from cotlen.errors import CotlenError
from cotlen.sampling.engines.in_process import (
    TEMPLATE_FIELD,
    TokenizerSession,
    describe_load_error,
    encode_requests,
)
from cotlen.sampling.engines.protocol import (
    GREEDY,
    Completion,
    Continuation,
    Decoding,
    Failure,
    Outcomes,
    Prefix,
    Request,
    RequestFields,
    SessionFunction,
    is_finished,
)

# No usage reports, and no probing of a public address to find this machine's own.
OFFLINE_ENVIRONMENT = {"VLLM_NO_USAGE_STATS": "1", "VLLM_DO_NOT_TRACK": "1", "VLLM_HOST_IP": "127.0.0.1"}
MAX_ATTEMPTS = 3
_FIT_CONTEXT_TO_CACHE = -1  # as `max_model_len`: the longest context that the KV cache can hold
_logger = logging.getLogger(__name__)


class VllmEngine:
    unapplied_settings: frozenset[str] = frozenset()

    def __init__(
        self, model: str, tensor_parallel: int, batch_size: int, fields: RequestFields | None = None
    ) -> None:
        os.environ.update(OFFLINE_ENVIRONMENT | dict(os.environ))
        from vllm import LLM

        # A spawned child restores its parent's start method, and "loky" is not registered there.
        if multiprocessing.get_start_method(allow_none=True) == "loky":
            multiprocessing.set_start_method("spawn", force=True)
        self.batch_size = batch_size
        self.fields = fields or {}
        try:
            self.llm = LLM(
                model,
                tensor_parallel_size=tensor_parallel,
                enable_prefix_caching=True,
                max_model_len=_FIT_CONTEXT_TO_CACHE,
            )
        except OSError as error:
            raise CotlenError(describe_load_error(model, error)) from None
        except (ValueError, RuntimeError) as error:
            raise CotlenError(f"vLLM could not start {model!r}: {' '.join(str(error).split())}") from None

    @property
    def tokenizer(self) -> Any:
        return self.llm.get_tokenizer()

    def generate_completions(self, requests: Sequence[Request], decoding: Decoding) -> Outcomes:
        prompts, failures = self._encode_requests(requests, decoding)
        yield from failures.items()
        for indices in batched(prompts, self.batch_size):  # a kill loses at most one batch
            outputs = self.generate_outputs([(prompts[i], requests[i].seed, decoding) for i in indices])
            for index, output in zip(indices, outputs, strict=True):
                yield index, output if isinstance(output, Failure) else _convert_output(output)

    def run_sessions[Result](
        self, requests: Sequence[Request], decoding: Decoding, function: SessionFunction[Result]
    ) -> Iterator[tuple[int, Result | Failure]]:
        prompts, failures = self._encode_requests(requests, decoding)
        yield from failures.items()
        for indices in batched(prompts, self.batch_size):
            yield from function(VllmSession(self, requests, {index: prompts[index] for index in indices}))

    def _encode_requests(
        self, requests: Sequence[Request], decoding: Decoding
    ) -> tuple[dict[int, tuple[int, ...]], dict[int, Failure]]:
        context_length = self.llm.model_config.max_model_len
        prompts, failures = encode_requests(self.tokenizer, requests, context_length, self.fields)
        if any(len(prompt) + decoding.max_tokens > context_length for prompt in prompts.values()):
            _logger.warning(
                "vLLM's context of %d tokens can end a response before max_tokens=%d.",
                context_length,
                decoding.max_tokens,
            )
        return prompts, failures

    def generate_outputs(self, inputs: Sequence[tuple[tuple[int, ...], int, Decoding]]) -> list[Any]:
        """Return a `CompletionOutput` or a `Failure` for each prompt, seed and decoding. Aborts are retried."""
        from vllm import SamplingParams

        fields = {name: value for name, value in self.fields.items() if name != TEMPLATE_FIELD}
        try:
            parameters = [
                SamplingParams(**vars(decoding), seed=seed, logprobs=0, **fields)
                for _, seed, decoding in inputs
            ]
        except (TypeError, ValueError) as error:
            raise CotlenError(f"vLLM rejects the sampling parameters: {error}") from None
        results: list[Any] = [None] * len(inputs)
        pending = list(range(len(inputs)))
        for _ in range(MAX_ATTEMPTS):
            if not pending:
                break
            outputs = self.llm.generate(
                [{"prompt_token_ids": list(inputs[i][0])} for i in pending],
                [parameters[i] for i in pending],
                use_tqdm=False,
            )
            for index, output in zip(pending, outputs, strict=True):
                (results[index],) = output.outputs
            pending = [i for i in pending if not is_finished(results[i].finish_reason)]
        for index in pending:
            results[index] = Failure(f"vLLM ended the response with {results[index].finish_reason!r}")
        return results


class VllmSession(TokenizerSession):
    """A `PrefixSession` whose prompts repeat a trace's token ids, so that they hit vLLM's prefix cache."""

    def __init__(
        self, engine: VllmEngine, requests: Sequence[Request], prompts: dict[int, tuple[int, ...]]
    ) -> None:
        tokenizer = engine.tokenizer
        super().__init__(
            tokenizer, requests, prompts, engine.llm.model_config.max_model_len, [tokenizer.eos_token_id]
        )
        self.engine = engine

    def extend_traces(
        self, prefixes: Sequence[Prefix[int]], decoding: Decoding
    ) -> list[Continuation[int] | Failure]:
        inputs = [
            (
                self.prompts[prefix.index] + prefix.tokens,
                prefix.seed,
                replace(decoding, max_tokens=prefix.max_tokens),
            )
            for prefix in prefixes
        ]
        outputs = self.engine.generate_outputs(inputs)
        return [output if isinstance(output, Failure) else self._convert_tokens(output) for output in outputs]

    def generate_answers(
        self, prefixes: Sequence[Prefix[int]], is_complete: Callable[[Sequence[int]], bool]
    ) -> list[Continuation[int] | Failure]:
        return self.extend_traces(prefixes, GREEDY)

    def _convert_tokens(self, output: Any) -> Continuation[int]:
        tokens = list(output.token_ids)
        if isinstance(output.stop_reason, int):  # a further EOS token of the model's generation config
            self.eos_token_ids.add(output.stop_reason)
        logprobs = [
            candidates[token].logprob for token, candidates in zip(tokens, output.logprobs, strict=True)
        ]
        return Continuation(tokens, logprobs, output.finish_reason == "stop")


def _convert_output(output: Any) -> Completion:
    token_count = len(output.token_ids)
    total = output.cumulative_logprob
    logprob = total / token_count if token_count and total is not None else None
    return Completion(output.text, token_count, output.finish_reason, logprob)
