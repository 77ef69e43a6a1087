"""A batch whose rows share one pool of keys and values, so that rows join and leave at any step.

A forward pass takes the new tokens of all rows as one packed sequence, with no padding. A row's cache is a list
of slots in the pool. Rows with a common prefix refer to the same slots.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from tempfile import TemporaryFile
from typing import IO, Any

import numpy as np
import torch
from torch import Tensor
from transformers import AttentionInterface

from cotlen.sampling.engines.paged_attention import PagedStep, Span, build_groups, compute_paged_attention
from cotlen.sampling.sequences import count_common_prefix

_IMPLEMENTATION_NAME = "cotlen_paged"
_PAGED_LAYER_TYPES = {"full_attention", "sliding_attention"}
_MAX_PREFILL_TOKENS = {"cpu": 256, "cuda": 8192}  # in one step, which bounds the activations


@dataclass(eq=False)
class Row:
    tokens: list[int]
    max_length: int = 0  # the most that `tokens` can grow to
    slots: list[int] = field(default_factory=list)  # of the leading tokens whose keys and values are cached


def supports_paging(model: Any) -> bool:
    """Whether attention is the only layer of `model` that mixes positions, and can be replaced."""
    layer_types = getattr(model.config.get_text_config(), "layer_types", None) or ()
    return (
        model.is_backend_compatible()
        and model.config._attn_implementation == "sdpa"
        and not getattr(model, "_is_stateful", False)
        and set(layer_types) <= _PAGED_LAYER_TYPES
    )


class PagedBatch:
    """When the `slot_count` slots run out, the pool grows if `can_grow`, or else the newest rows wait on disk."""

    def __init__(self, model: Any, slot_count: int, cache_dtype: torch.dtype, can_grow: bool) -> None:
        AttentionInterface.register(_IMPLEMENTATION_NAME, compute_paged_attention)
        self.model = model
        self.cache_dtype = cache_dtype
        self.can_grow = can_grow
        self.reference_counts = np.zeros(slot_count, np.int32)
        self.free_slots = list(reversed(range(slot_count)))  # a stack, so untouched memory stays unallocated
        self.pools: list[list[Tensor]] = []
        self.swap_files: dict[Row, IO[bytes]] = {}

    def has_capacity(self, rows: Sequence[Row]) -> bool:
        """Whether another row may join `rows`. Half of the pool is kept for their growth."""
        uncached_count = sum(len(row.tokens) - len(row.slots) for row in rows)
        return self.can_grow or len(self.free_slots) - uncached_count > len(self.reference_counts) // 2

    def crop_row(self, row: Row, length: int) -> None:
        """Keep only the first `length` cached positions of `row`."""
        slots = np.array(row.slots[length:], np.intp)
        del row.slots[length:]
        self.reference_counts[slots] -= 1
        self.free_slots += slots[self.reference_counts[slots] == 0].tolist()

    def compute_logits[AnyRow: Row](self, rows: Sequence[AnyRow]) -> tuple[list[AnyRow], Tensor]:
        """Run one forward pass. Return the rows whose tokens are now all cached, and their next-token logits."""
        tokens: list[int] = []
        positions: list[int] = []
        new_slots = []
        spans = []
        last_indices = {}
        for row, new_count in self._schedule_rows(rows):
            new_positions = range(len(row.slots) - new_count, len(row.slots))
            tokens += row.tokens[new_positions.start : new_positions.stop]
            positions += new_positions
            new_slots += row.slots[-new_count:]
            spans.append(Span(row.slots, new_count, len(tokens)))
            if len(row.slots) == len(row.tokens):
                last_indices[row] = len(tokens) - 1
        device = self.model.device
        step = PagedStep(
            build_groups(spans, device),
            torch.tensor(new_slots, device=device),
            self._iterate_pools(),
            len(self.reference_counts),
            self.cache_dtype,
        )
        self.model.config._attn_implementation = _IMPLEMENTATION_NAME
        try:
            logits = self.model(
                torch.tensor([tokens], device=device),
                position_ids=torch.tensor([positions], device=device),
                use_cache=False,
                logits_to_keep=torch.tensor([*last_indices.values()] or [0], device=device),
                paged_step=step,
            ).logits[0]
        finally:
            self.model.config._attn_implementation = "sdpa"
        return list(last_indices), logits[: len(last_indices)]

    def _schedule_rows[AnyRow: Row](self, rows: Sequence[AnyRow]) -> Iterator[tuple[AnyRow, int]]:
        """Yield the rows of this step, oldest first, each with the number of new tokens that it has slots for."""
        prefill_budget = _MAX_PREFILL_TOKENS[self.model.device.type]
        for index, row in enumerate(rows):
            if len(row.tokens) - len(row.slots) > 1:
                if not prefill_budget:
                    continue
                if (
                    index and row not in self.swap_files
                ):  # prompts are sorted, so the previous shares the most
                    self._share_prefix(rows[index - 1], row)
            if not self._reserve_slots(rows, index):
                return
            if row in self.swap_files:
                self._swap_in(row)
            new_count = len(row.tokens) - len(row.slots)
            if new_count > 1:
                new_count = min(new_count, prefill_budget)
                prefill_budget -= new_count
            self._allocate_slots(row, new_count)
            yield row, new_count

    def _share_prefix(self, source: Row, row: Row) -> None:
        """The slots may be filled in this same step, since each layer stores all its keys before it attends."""
        shared_slots = source.slots[len(row.slots) : count_common_prefix(source.tokens, row.tokens[:-1])]
        self.reference_counts[shared_slots] += 1
        row.slots += shared_slots

    def _reserve_slots(self, rows: Sequence[Row], index: int) -> bool:
        """Make room for all tokens of `rows[index]`, at the cost of newer rows. The oldest row always fits."""
        required_count = len(rows[index].tokens) - len(rows[index].slots)
        newest_index = len(rows) - 1
        while len(self.free_slots) < required_count:
            if not self.can_grow and newest_index > index:
                self._swap_out(rows[newest_index])
                newest_index -= 1
            elif self.can_grow or not index:
                self._double_pools()
            else:
                return False
        return True

    def _double_pools(self) -> None:
        old_count = len(self.reference_counts)
        self.reference_counts = np.pad(self.reference_counts, (0, old_count))
        self.free_slots[:0] = reversed(range(old_count, 2 * old_count))
        for pools in self.pools:
            for pool in pools:
                pool.resize_(2 * old_count, *pool.shape[1:])

    def _allocate_slots(self, row: Row, count: int) -> None:
        slots = [self.free_slots.pop() for _ in range(count)]
        self.reference_counts[slots] = 1
        row.slots += slots

    def _swap_out(self, row: Row) -> None:
        """Move the cache of `row` to a temporary file. Computing it again would cost as much as generating it."""
        if row.slots:
            self.swap_files[row] = TemporaryFile()  # noqa: SIM115, since `_swap_in` closes it
            torch.save([pool[row.slots] for pools in self.pools for pool in pools], self.swap_files[row])
            self.crop_row(row, 0)

    def _swap_in(self, row: Row) -> None:
        with self.swap_files.pop(row) as file:
            file.seek(0)
            saved_states = torch.load(file)
        self._allocate_slots(row, len(saved_states[0]))
        for pool, states in zip((pool for pools in self.pools for pool in pools), saved_states, strict=True):
            pool[row.slots] = states

    def _iterate_pools(self) -> Iterator[list[Tensor]]:
        yield from self.pools
        while True:  # the first pass finds the layers and their shapes
            self.pools.append([])
            yield self.pools[-1]
