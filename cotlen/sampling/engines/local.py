"""The embedded engine: any causal model of transformers, decoded in a continuous batch on a CPU or a GPU."""

from collections.abc import Iterable, Iterator
from functools import cache
from itertools import starmap
from typing import Any

import numpy as np
import torch

from cotlen.errors import CotlenError
from cotlen.sampling.engines.chat_tokenizer import load_tokenizer
from cotlen.sampling.engines.loading import load_inference_model
from cotlen.sampling.engines.padded_batch import PaddedBatch
from cotlen.sampling.engines.paged_batch import PagedBatch, Row, supports_paging
from cotlen.sampling.engines.protocol import (
    Continuation,
    Precision,
    Prefix,
    Program,
    ProgramRun,
    TokenCallback,
    ignore_tokens,
)
from cotlen.sampling.engines.token_sampling import sample_next_tokens
from cotlen.sampling.sequences import count_common_prefix

_DEFAULT_BATCH_SIZES = {"cpu": 64, "cuda": 256}  # a CPU gains nothing from more rows
_CACHE_ELEMENTS = {"cpu": 2**30, "cuda": 3 * 2**30}  # of the default KV cache: 2 and 6 GiB in 16 bits
_MAX_DEFAULT_SLOTS = 2**17


class _ProgramRow[Result](Row):
    def __init__(self, run: ProgramRun[Result]) -> None:
        super().__init__([])
        self.run = run
        self.start_prefix()

    def start_prefix(self) -> None:
        self.tokens = list(self.run.prefix.tokens)
        self.max_length = len(self.tokens) + self.run.prefix.decoding.max_tokens
        self.logprobs: list[float | None] = []
        self.rng = np.random.default_rng(self.run.prefix.seed)


class LocalEngine:
    """Runs `batch_size` programs at once, or by default as many as fit a KV cache of bounded size."""

    def __init__(
        self,
        model: Any,
        tokenizer: Any,
        batch_size: int | None = None,
        cache_dtype: torch.dtype | None = None,
    ) -> None:
        self.model = model
        self.tokenizer = tokenizer
        self.batch_size = batch_size
        self.cache_dtype = cache_dtype or model.dtype
        self.config = model.config.get_text_config()
        self.context_length = getattr(self.config, "max_position_embeddings", None) or 2**31
        eos_token_ids = model.generation_config.eos_token_id
        self.eos_token_ids = {
            *(eos_token_ids if isinstance(eos_token_ids, list) else [eos_token_ids]),
            tokenizer.eos_token_id,
        }
        self._decode_token = cache(tokenizer.decode)

    @staticmethod
    def load(name: str, batch_size: int | None = None, precision: Precision | None = None) -> "LocalEngine":
        tokenizer = load_tokenizer(name)
        cache_dtype = torch.float16 if precision == "int8" else None
        return LocalEngine(load_inference_model(name, precision), tokenizer, batch_size, cache_dtype)

    @torch.inference_mode()
    def run_programs[Result](
        self, programs: Iterable[Program[Result]], on_tokens: TokenCallback = ignore_tokens
    ) -> Iterator[tuple[int, Result]]:
        batch = self.create_batch()
        batch_size = self.batch_size or _DEFAULT_BATCH_SIZES[self.model.device.type]
        pending = starmap(ProgramRun, enumerate(programs))
        rows: list[_ProgramRow[Result]] = []
        while True:
            while len(rows) < batch_size and batch.has_capacity(rows) and (run := next(pending, None)):
                rows.append(_ProgramRow(run))
            if not rows:
                return
            try:
                ready_rows, logits = batch.compute_logits(rows)
            except torch.OutOfMemoryError:
                raise CotlenError(f"a batch of {len(rows)} does not fit in memory; lower --batch") from None
            tokens, logprobs = sample_next_tokens(
                logits, [row.run.prefix.decoding for row in ready_rows], [row.rng for row in ready_rows]
            )
            on_tokens(len(tokens))
            for row, token, logprob in zip(ready_rows, tokens, logprobs, strict=True):
                row.tokens.append(token)
                row.logprobs.append(logprob)
                if not (continuation := self._get_finished_continuation(row)):
                    continue
                if row.run.resume(continuation):
                    batch.crop_row(row, count_common_prefix(row.tokens, row.run.prefix.tokens[:-1]))
                    row.start_prefix()
                else:
                    batch.crop_row(row, 0)
                    rows.remove(row)
                    yield row.run.index, row.run.result

    def continue_prefixes(
        self, prefixes: Iterable[Prefix], on_tokens: TokenCallback = ignore_tokens
    ) -> list[Continuation]:
        def continue_prefix(prefix: Prefix) -> Program[Continuation]:
            return (yield prefix)

        continuations = dict(self.run_programs(map(continue_prefix, prefixes), on_tokens))
        return [continuations[index] for index in range(len(continuations))]

    def create_batch(self) -> PagedBatch | PaddedBatch:
        config = self.config
        head_size = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
        key_head_count = getattr(config, "num_key_value_heads", None) or config.num_attention_heads
        token_elements = 2 * config.num_hidden_layers * key_head_count * head_size
        slot_count = min(_CACHE_ELEMENTS[self.model.device.type] // token_elements, _MAX_DEFAULT_SLOTS)
        if not supports_paging(self.model):
            return PaddedBatch(self.model, None if self.batch_size else slot_count)
        return PagedBatch(self.model, slot_count, self.cache_dtype, can_grow=bool(self.batch_size))

    def _get_finished_continuation(self, row: _ProgramRow[Any]) -> Continuation | None:
        prefix = row.run.prefix
        ended = row.tokens[-1] in self.eos_token_ids
        is_stopped = prefix.stop and prefix.stop in self._decode_token(row.tokens[-1])
        if ended or is_stopped or len(row.tokens) == row.max_length:
            return Continuation(row.tokens[len(prefix.tokens) :], row.logprobs, ended)
        return None
