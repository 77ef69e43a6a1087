"""A left-padded batch on the model's own cache, for models with recurrent layers or attention of their own."""

from collections.abc import Sequence
from inspect import signature
from typing import Any

import torch
from torch import Tensor
from transformers import DynamicCache

from cotlen.sampling.engines.paged_batch import Row


class PaddedBatch:
    """Such a cache cannot be cut or joined, so a row that is new or was cut waits until the running rows end."""

    cache: Any
    mask: Tensor  # (rows, positions)

    def __init__(self, model: Any, max_positions: int | None) -> None:
        self.model = model
        self.max_positions = max_positions
        # transformers has renamed this argument, and silently ignores an unknown name.
        self.cache_argument = "cache" if "cache" in signature(model.forward).parameters else "past_key_values"
        self.cached_rows: list[Row | None] = []  # in the order of the cache; None once a row has left

    def has_capacity(self, rows: Sequence[Row]) -> bool:
        """Whether another row may join `rows`, if each reaches its `max_length`."""
        return not self.max_positions or sum(row.max_length for row in rows) < self.max_positions

    def crop_row(self, row: Row, length: int) -> None:
        self.cached_rows = [None if cached is row else cached for cached in self.cached_rows]

    def compute_logits[AnyRow: Row](self, rows: Sequence[AnyRow]) -> tuple[list[AnyRow], Tensor]:
        """Run one forward pass, and return the rows that it advanced with their next-token logits."""
        device = self.model.device
        indices = {row: index for index, row in enumerate(self.cached_rows)}
        if running := [row for row in rows if row in indices]:
            if len(running) < len(self.cached_rows):
                kept_indices = torch.tensor([indices[row] for row in running], device=device)
                self.cache.reorder_cache(kept_indices)
                self.mask = self.mask[kept_indices]
            tokens = torch.tensor([row.tokens[-1:] for row in running], device=device)
            self.mask = torch.cat([self.mask, torch.ones_like(tokens)], 1)
        else:
            running = list(rows)
            width = max(len(row.tokens) for row in rows)
            tokens = torch.tensor(
                [[-1] * (width - len(row.tokens)) + row.tokens for row in rows], device=device
            )
            self.cache = DynamicCache(config=self.model.config.get_text_config())
            self.mask = (tokens >= 0).long()
        self.cached_rows = [*running]
        positions = (self.mask.cumsum(1)[:, -tokens.shape[1] :] - 1).clamp(min=0)
        inputs = {"attention_mask": self.mask, "position_ids": positions, self.cache_argument: self.cache}
        return running, self.model(tokens.clamp(min=0), **inputs, use_cache=True, logits_to_keep=1).logits[
            :, -1
        ]
