"""The embedded engine: any causal model of transformers, decoded in batches on a CPU or a GPU.

It is faster than `generate` because a shared prefix is prefilled once, finished rows leave the batch,
the KV cache grows in place, and top-p sampling needs no sort.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from inspect import signature
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.utils import logging

from cotlen.errors import CotlenError, require
from cotlen.sampling.engines import attention
from cotlen.sampling.engines.in_process import (
    TokenizerSession,
    describe_load_error,
    encode_request,
    encode_requests,
)
from cotlen.sampling.engines.prefix_cache import PrefixCache, count_prefix_sharers, count_shared_tokens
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
)

_CACHE_BYTES = (
    6 * 2**30
)  # the KV cache budget of the default batch size, if every response reaches max_tokens
_PREFILL_TOKENS = 16_384


def load_model(name: str, device: str | None = None) -> tuple[Any, Any]:
    """Return the model `name` and its tokenizer, by default on a GPU if any. No pickle or remote code is loaded."""
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    device = device or ("cuda" if torch.cuda.is_available() else "cpu")
    try:
        tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        require(tokenizer.chat_template, "it has no chat template, so it is not an instruction model")
        model = AutoModelForCausalLM.from_pretrained(
            name, dtype=select_inference_dtype(device), use_safetensors=True, trust_remote_code=False
        )
    except (OSError, ValueError) as error:
        raise CotlenError(describe_load_error(name, error)) from None
    return model.to(device).eval(), tokenizer


def select_inference_dtype(device: str) -> torch.dtype:
    """Return bfloat16 if `device` supports it natively, and otherwise float32."""
    if device == "cuda":
        is_native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        is_native = torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if is_native else torch.float32


def sample_top_p(logits: Tensor, decoding: Decoding, rngs: Sequence[np.random.Generator]) -> Tensor:
    """Sample one token for each row of `logits`, with that row's generator in `rngs`.

    This is rejection sampling: a token is in the nucleus if the likelier tokens have a total mass below `top_p`.
    """
    if decoding.temperature == 0:
        return logits.argmax(-1)
    probabilities = (logits / decoding.temperature).softmax(-1)
    next_tokens = torch.empty(len(logits), dtype=torch.long, device=logits.device)
    rows = torch.arange(len(logits), device=logits.device)
    cumulative = probabilities.cumsum(-1)
    while len(rows):
        draws = cumulative.new_tensor([rngs[row].random(dtype=np.float32) for row in rows.tolist()])
        tokens = torch.searchsorted(cumulative, (1 - draws[:, None]) * cumulative[:, -1:])
        next_tokens[rows] = tokens[:, 0]
        if decoding.top_p == 1:
            break
        is_outside_nucleus = (
            torch.where(probabilities > probabilities.gather(1, tokens), probabilities, 0).sum(-1)
            >= decoding.top_p
        )
        rows, probabilities, cumulative = (
            rows[is_outside_nucleus],
            probabilities[is_outside_nucleus],
            cumulative[is_outside_nucleus],
        )
    return next_tokens


@dataclass(frozen=True)
class _Row:
    prompt: tuple[int, ...]
    seed: int
    max_tokens: int
    cache_key: int = 0
    cached_count: int = 0  # the tokens of `prompt` that the prefix cache holds


@dataclass(frozen=True)
class _BatchOptions:
    decoding: Decoding
    prefix_cache: PrefixCache
    stores_rows: bool = False  # whether finished rows enter `prefix_cache`
    is_complete: Callable[[Sequence[int]], bool] = lambda _: False


class LocalEngine:
    unapplied_settings: frozenset[str] = frozenset()

    def __init__(
        self, model: Any, tokenizer: Any, batch_size: int | None = None, fields: RequestFields | None = None
    ) -> None:
        self.fields = fields or {}
        self.model = model
        self.tokenizer = tokenizer
        self.batch_size = batch_size
        self.config = model.config.get_text_config()
        self.context_length = getattr(self.config, "max_position_embeddings", None) or 2**31
        eos_token_ids = model.generation_config.eos_token_id
        self.eos_token_ids = {
            *(eos_token_ids if isinstance(eos_token_ids, list) else [eos_token_ids]),
            tokenizer.eos_token_id,
        }
        # transformers has renamed this argument, and silently ignores an unknown name.
        self.cache_argument = "cache" if "cache" in signature(model.forward).parameters else "past_key_values"
        attention.register_attention(model)

    @staticmethod
    def load(name: str, batch_size: int | None = None, fields: RequestFields | None = None) -> "LocalEngine":
        return LocalEngine(*load_model(name), batch_size, fields)

    def encode(self, request: Request) -> tuple[int, ...]:
        return encode_request(self.tokenizer, request, self.context_length, self.fields)

    def generate_completions(self, requests: Sequence[Request], decoding: Decoding) -> Outcomes:
        prompts, failures = encode_requests(self.tokenizer, requests, self.context_length, self.fields)
        yield from failures.items()
        indices = list(prompts)
        seeds = [requests[index].seed for index in indices]
        for row, continuation in self.generate_continuations(list(prompts.values()), seeds, decoding):
            finish_reason = "stop" if continuation.ended else "length"
            token_count = len(continuation.tokens)
            yield (
                indices[row],
                Completion(self.decode_text(continuation), token_count, finish_reason, continuation.logprob),
            )

    def run_sessions[Result](
        self, requests: Sequence[Request], decoding: Decoding, function: SessionFunction[Result]
    ) -> Iterator[tuple[int, Result | Failure]]:
        prompts, failures = encode_requests(self.tokenizer, requests, self.context_length, self.fields)
        yield from failures.items()
        order = sorted(prompts, key=lambda i: (len(prompts[i]), prompts[i]), reverse=True)
        while order:
            length = len(prompts[order[0]])
            # The prefix cache holds a second copy of each row.
            batch_size = self.batch_size or self._estimate_batch_size(
                length, decoding.max_tokens, length, copies=2
            )
            indices, order = order[:batch_size], order[batch_size:]
            yield from function(LocalSession(self, requests, {index: prompts[index] for index in indices}))

    def decode_text(self, continuation: Continuation[int]) -> str:
        return self.tokenizer.decode(
            continuation.tokens[: -1 if continuation.ended else None], skip_special_tokens=True
        )

    def generate_continuations(
        self, prompts: Sequence[tuple[int, ...]], seeds: Sequence[int], decoding: Decoding
    ) -> Iterator[tuple[int, Continuation[int]]]:
        """Yield each prompt's index and continuation, in any order."""
        rows = [_Row(prompt, seed, decoding.max_tokens) for prompt, seed in zip(prompts, seeds, strict=True)]
        return self.decode_rows(rows, _BatchOptions(decoding, PrefixCache()))

    def decode_rows(
        self, rows: Sequence[_Row], options: _BatchOptions
    ) -> Iterator[tuple[int, Continuation[int]]]:
        """Yield each row's index and continuation. Longest-first batches minimise padding and reveal OOM early."""
        order = sorted(range(len(rows)), key=lambda i: (len(rows[i].prompt), rows[i].prompt), reverse=True)
        max_tokens = max((row.max_tokens for row in rows), default=0)
        uncached_count = max((len(row.prompt) - row.cached_count for row in rows), default=0)
        while order:
            length = len(rows[order[0]].prompt)
            batch_size = self.batch_size or self._estimate_batch_size(
                length,
                max_tokens,
                min(length, uncached_count),
                copies=2 if options.prefix_cache.states else 1,
            )
            if not rows[order[0]].cached_count:
                batch_size = count_prefix_sharers([rows[i].prompt for i in order[:batch_size]])
            indices, order = order[:batch_size], order[batch_size:]
            try:
                for row, continuation in self._decode_batch([rows[i] for i in indices], options):
                    yield indices[row], continuation
            except torch.OutOfMemoryError:
                raise CotlenError(
                    f"a batch of {len(indices)} does not fit in memory; lower --batch"
                ) from None

    def _estimate_batch_size(
        self, prompt_length: int, max_new_tokens: int, prefill_length: int, copies: int
    ) -> int:
        head_count = self.config.num_attention_heads
        kv_width = (
            (getattr(self.config, "num_key_value_heads", None) or head_count)
            * self.config.hidden_size
            // head_count
        )
        bytes_per_token = 2 * self.config.num_hidden_layers * kv_width * self.model.dtype.itemsize
        max_rows = _CACHE_BYTES // (
            copies * bytes_per_token * min(prompt_length + max_new_tokens, self.context_length)
        )
        return max(1, min(256, max_rows, 2 * _PREFILL_TOKENS // prefill_length))

    def _forward(self, cache: Any, tokens: Tensor, mask: Tensor) -> Tensor:
        """Append `tokens` to `cache`, and return the next-token logits. `mask` covers cached and new tokens."""
        positions = (mask.cumsum(1)[:, -tokens.shape[1] :] - 1).clamp(0, self.context_length - 1)
        inputs = {"attention_mask": mask, "position_ids": positions, self.cache_argument: cache}
        return self.model(tokens, **inputs, use_cache=True, logits_to_keep=1).logits[:, -1]

    def _prefill(self, cache: Any, prompts: list[tuple[int, ...]]) -> tuple[Tensor, Tensor]:
        """Fill `cache` with one row per prompt, and return the next-token logits and the attention mask."""
        device = self.model.device
        unique_prompts = {prompt: i for i, prompt in enumerate(dict.fromkeys(prompts))}
        # Padding follows the shared prefix, where a sliding window would count it, so other layer types share none.
        prefix_length = 0
        if attention.is_full_attention(cache) and len(unique_prompts) > 1:
            prefix_length = count_shared_tokens([prompt[:-1] for prompt in unique_prompts])
        width = max(map(len, unique_prompts))
        padded = torch.tensor(
            [p[:prefix_length] + (-1,) * (width - len(p)) + p[prefix_length:] for p in unique_prompts],
            device=device,
        )
        if prefix_length:
            self._forward(cache, padded[:1, :prefix_length], torch.ones_like(padded[:1, :prefix_length]))
            cache.reorder_cache(torch.zeros_like(padded[:, 0]))
        logits = self._forward(cache, padded[:, prefix_length:].clamp(min=0), (padded >= 0).long())
        prompt_indices = torch.tensor([unique_prompts[prompt] for prompt in prompts], device=device)
        cache.reorder_cache(prompt_indices)
        return logits[prompt_indices], (padded[prompt_indices] >= 0).long()

    def _resume(self, cache: Any, rows: list[_Row], prefix_cache: PrefixCache) -> tuple[Tensor, Tensor]:
        """Like `_prefill`, but compute only the tokens that `prefix_cache` lacks."""
        mask = prefix_cache.restore_rows(
            cache, [row.cache_key for row in rows], [row.cached_count for row in rows]
        )
        suffixes = [row.prompt[row.cached_count :] for row in rows]
        width = max(map(len, suffixes))
        padded = torch.tensor(
            [(-1,) * (width - len(suffix)) + suffix for suffix in suffixes], device=mask.device
        )
        mask = torch.cat([mask, (padded >= 0).long()], 1)
        return self._forward(cache, padded.clamp(min=0), mask), mask

    @torch.inference_mode()
    def _decode_batch(
        self, rows: list[_Row], options: _BatchOptions
    ) -> Iterator[tuple[int, Continuation[int]]]:
        device = self.model.device
        prompts = [row.prompt for row in rows]
        cache = attention.create_growing_cache(self.config)
        if all(row.cached_count for row in rows):
            logits, mask = self._resume(cache, rows, options.prefix_cache)
        else:
            logits, mask = self._prefill(cache, prompts)
        rngs = [np.random.default_rng(row.seed) for row in rows]
        generated: list[list[int]] = [[] for _ in prompts]
        token_logprobs: list[list[float]] = [[] for _ in prompts]
        finished_rows = set()
        active_rows = list(range(len(prompts)))  # the prompt in each row of the cache
        while True:
            next_tokens, logprobs = _sample_next_tokens(
                logits, options.decoding, [rngs[row] for row in active_rows]
            )
            steps = zip(active_rows, next_tokens.tolist(), logprobs.tolist(), strict=True)
            for cache_row, (row, token, logprob) in enumerate(steps):
                if row in finished_rows:
                    continue
                generated[row].append(token)
                token_logprobs[row].append(logprob)
                ended = token in self.eos_token_ids
                limit = min(rows[row].max_tokens, self.context_length - len(prompts[row]))
                if ended or len(generated[row]) == limit or options.is_complete(generated[row]):
                    finished_rows.add(row)
                    if options.stores_rows:
                        cached_tokens = (*prompts[row], *generated[row][:-1])
                        options.prefix_cache.store_row(
                            rows[row].cache_key, cached_tokens, cache, cache_row, mask[cache_row]
                        )
                    yield row, Continuation(generated[row], token_logprobs[row], ended)
            active_count = len(prompts) - len(finished_rows)
            if not active_count:
                return
            if active_count < 0.95 * len(
                active_rows
            ):  # compact the batch: the last rows replace finished ones
                movable_indices = (
                    i for i in range(active_count, len(active_rows)) if active_rows[i] not in finished_rows
                )
                kept_indices = [
                    next(movable_indices) if active_rows[i] in finished_rows else i
                    for i in range(active_count)
                ]
                indices = torch.tensor(kept_indices, device=device)
                cache.reorder_cache(indices)
                active_rows, next_tokens, mask = (
                    [active_rows[i] for i in kept_indices],
                    next_tokens[indices],
                    mask[indices],
                )
            mask = torch.cat([mask, mask.new_ones(len(mask), 1)], 1)
            logits = self._forward(cache, next_tokens[:, None], mask)


class LocalSession(TokenizerSession):
    """A `PrefixSession` that keeps the KV cache of each trace until the session ends."""

    def __init__(
        self, engine: LocalEngine, requests: Sequence[Request], prompts: dict[int, tuple[int, ...]]
    ) -> None:
        super().__init__(engine.tokenizer, requests, prompts, engine.context_length, engine.eos_token_ids)
        self.engine = engine
        self.prefix_cache = PrefixCache()

    def extend_traces(self, prefixes: Sequence[Prefix[int]], decoding: Decoding) -> list[Continuation[int]]:
        return self._continue_prefixes(prefixes, _BatchOptions(decoding, self.prefix_cache, stores_rows=True))

    def generate_answers(
        self, prefixes: Sequence[Prefix[int]], is_complete: Callable[[Sequence[int]], bool]
    ) -> list[Continuation[int]]:
        return self._continue_prefixes(
            prefixes, _BatchOptions(GREEDY, self.prefix_cache, is_complete=is_complete)
        )

    def _continue_prefixes(
        self, prefixes: Sequence[Prefix[int]], options: _BatchOptions
    ) -> list[Continuation[int]]:
        rows = []
        for prefix in prefixes:
            prompt = self.prompts[prefix.index] + prefix.tokens
            cached_count = self.prefix_cache.count_cached_tokens(prefix.index, prompt)
            rows.append(_Row(prompt, prefix.seed, prefix.max_tokens, prefix.index, cached_count))
        continuations = dict(self.engine.decode_rows(rows, options))
        return [continuations[i] for i in range(len(rows))]


def _sample_next_tokens(
    logits: Tensor, decoding: Decoding, rngs: list[np.random.Generator]
) -> tuple[Tensor, Tensor]:
    """Return sampled tokens and their log-probabilities. A CPU works in chunks of rows that fit its cache."""
    chunk_size = 4 if logits.is_cpu else len(logits)
    tokens = []
    logprobs = []
    for start in range(0, len(logits), chunk_size):
        chunk = logits[start : start + chunk_size].float().log_softmax(-1)
        tokens.append(sample_top_p(chunk, decoding, rngs[start : start + chunk_size]))
        logprobs.append(chunk.gather(1, tokens[-1][:, None])[:, 0])
    return torch.cat(tokens), torch.cat(logprobs)
