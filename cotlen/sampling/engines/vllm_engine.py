"""vLLM in this process, on one GPU or several."""

import multiprocessing
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice, starmap
from typing import Any

from cotlen.errors import CotlenError
from cotlen.sampling.engines.chat_tokenizer import describe_load_error
from cotlen.sampling.engines.protocol import (
    TEMPLATE_FIELD,
    Continuation,
    Failure,
    Program,
    ProgramRun,
    RequestFields,
    TokenCallback,
    ignore_tokens,
    is_finished,
)

# No usage reports, and no probing of a public address to find this machine's own.
OFFLINE_ENVIRONMENT = {"VLLM_NO_USAGE_STATS": "1", "VLLM_DO_NOT_TRACK": "1", "VLLM_HOST_IP": "127.0.0.1"}
MAX_ATTEMPTS = 3
_FIT_CONTEXT_TO_CACHE = -1  # as `max_model_len`: the longest context that the KV cache can hold


class VllmEngine:
    def __init__(
        self, model: str, tensor_parallel: int, batch_size: int, fields: RequestFields | None = None
    ) -> None:
        os.environ.update(OFFLINE_ENVIRONMENT | dict(os.environ))
        from vllm import LLM
        from vllm.exceptions import VLLMError

        # A spawned child restores its parent's start method, and "loky" is not registered there.
        if multiprocessing.get_start_method(allow_none=True) == "loky":
            multiprocessing.set_start_method("spawn", force=True)
        self.batch_size = batch_size
        self.fields = {name: value for name, value in (fields or {}).items() if name != TEMPLATE_FIELD}
        try:
            self.llm = LLM(
                model,
                tensor_parallel_size=tensor_parallel,
                enable_prefix_caching=True,
                max_model_len=_FIT_CONTEXT_TO_CACHE,
            )
        except OSError as error:
            raise CotlenError(describe_load_error(model, error)) from None
        except (ValueError, RuntimeError, VLLMError) as error:
            raise CotlenError(f"vLLM could not start {model!r}: {' '.join(str(error).split())}") from None
        self.tokenizer = self.llm.get_tokenizer()
        self.context_length = self.llm.model_config.max_model_len

    def run_programs[Result](
        self, programs: Iterable[Program[Result]], on_tokens: TokenCallback = ignore_tokens
    ) -> Iterator[tuple[int, Result | Failure]]:
        """Step vLLM's engine, which `LLM.generate` would run until its slowest request ends. Aborts are retried."""
        pending = starmap(ProgramRun, enumerate(programs))
        running: dict[str, ProgramRun[Result]] = {}
        abort_counts: Counter[int] = Counter()
        while True:
            for run in islice(pending, self.batch_size - len(running)):
                running[self._submit_prefix(run)] = run
            if not running:
                return
            for output in self.llm.llm_engine.step():
                run = running.pop(output.request_id)
                (completion,) = output.outputs
                on_tokens(len(completion.token_ids))
                if not is_finished(completion.finish_reason):
                    abort_counts[run.index] += 1
                    if abort_counts[run.index] == MAX_ATTEMPTS:
                        yield run.index, Failure(f"vLLM ended the response with {completion.finish_reason!r}")
                        continue
                elif not run.resume(_convert_completion(completion)):
                    yield run.index, run.result
                    continue
                running[self._submit_prefix(run)] = run

    def _submit_prefix(self, run: ProgramRun[Any]) -> str:
        """Return the id of the new request. Its prompt repeats earlier token ids, and so hits the prefix cache."""
        from vllm import SamplingParams
        from vllm.exceptions import VLLMError
        from vllm.sampling_params import RequestOutputKind

        prefix = run.prefix
        request_id = str(next(self.llm.request_counter))
        try:
            parameters = SamplingParams(
                **vars(prefix.decoding),
                **self.fields | ({"stop": [prefix.stop]} if prefix.stop else {}),
                seed=prefix.seed,
                logprobs=0,
                flat_logprobs=True,  # a dictionary for each token takes about 390 bytes
                output_kind=RequestOutputKind.FINAL_ONLY,
            )
            prompt = {"type": "token", "prompt_token_ids": list(prefix.tokens)}
            self.llm.llm_engine.add_request(request_id, prompt, parameters)
        except (TypeError, ValueError, VLLMError) as error:
            raise CotlenError(f"vLLM rejects the sampling parameters: {error}") from None
        return request_id


def _convert_completion(completion: Any) -> Continuation:
    tokens = list(completion.token_ids)
    logprobs = [completion.logprobs[index][token].logprob for index, token in enumerate(tokens)]
    ended = completion.finish_reason == "stop" and not isinstance(completion.stop_reason, str)
    return Continuation(tokens, logprobs, ended)
