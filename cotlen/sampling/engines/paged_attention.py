"""Attention for a packed sequence of new tokens, whose rows keep their keys and values in slots of one pool."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

_MAX_GROUP_POSITIONS = {"cpu": 1024, "cuda": 2**18}  # on a CPU, a group's keys and values fit its cache
_MIN_GROUP_FILL = 0.75  # the shortest row of a group over the longest


class Span(NamedTuple):
    """One row's part of a forward pass."""

    slots: list[int]  # of all its positions, the new ones last
    new_count: int
    end_index: int  # of its new tokens in the packed sequence


@dataclass(frozen=True)
class AttentionGroup:
    """Rows with equally many new tokens and similar lengths, which attend in one call."""

    query_indices: Tensor  # (rows, new tokens), into the packed sequence
    slots: Tensor  # (rows, positions), right-padded
    distances: Tensor  # (rows, 1, new tokens, positions): the query's position minus the key's


@dataclass(frozen=True)
class PagedStep:
    groups: list[AttentionGroup]
    new_slots: Tensor
    layer_pools: Iterator[list[Tensor]]  # each layer's keys and values: (slots, key heads, head size)
    slot_count: int
    cache_dtype: torch.dtype


def build_groups(spans: Sequence[Span], device: torch.device) -> list[AttentionGroup]:
    order = sorted(spans, key=lambda span: (span.new_count, len(span.slots)), reverse=True)
    groups = []
    for new_count, equal_spans in groupby(order, lambda span: span.new_count):
        offsets = np.arange(-new_count, 0)
        for members in _split_by_length(list(equal_spans), _MAX_GROUP_POSITIONS[device.type]):
            width = len(members[0].slots)
            query_indices = np.array([[span.end_index] for span in members]) + offsets
            slots = np.array([span.slots + span.slots[:1] * (width - len(span.slots)) for span in members])
            positions = np.array([[len(span.slots)] for span in members]) + offsets
            distances = positions[:, None, :, None] - np.arange(width)
            tensors = (torch.as_tensor(array, device=device) for array in (query_indices, slots, distances))
            groups.append(AttentionGroup(*tensors))
    return groups


def _split_by_length(spans: list[Span], max_positions: int) -> Iterator[list[Span]]:
    """Partition `spans`, which are in order of falling length, into groups with little padding."""
    members = spans[:1]
    for span in spans[1:]:
        width = len(members[0].slots)
        if len(span.slots) < _MIN_GROUP_FILL * width or (len(members) + 1) * width > max_positions:
            yield members
            members = []
        members.append(span)
    yield members


def compute_paged_attention(
    module: torch.nn.Module,
    query: Tensor,  # (1, heads, tokens, head size)
    key: Tensor,  # (1, key heads, tokens, head size)
    value: Tensor,
    attention_mask: None,
    *,
    paged_step: PagedStep,
    scaling: float | None = None,
    sliding_window: int | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    """Store `key` and `value` in the layer's pools, and attend within each row."""
    pools = next(paged_step.layer_pools)
    new_states = [states[0].transpose(0, 1).to(paged_step.cache_dtype) for states in (key, value)]
    if not pools:
        pools += [states.new_empty(paged_step.slot_count, *states.shape[1:]) for states in new_states]
    for pool, states in zip(pools, new_states, strict=True):
        pool.index_copy_(0, paged_step.new_slots, states)
    queries = query[0].transpose(0, 1)  # (tokens, heads, head size)
    outputs = query.new_empty(*queries.shape[:2], value.shape[3])
    for group in paged_step.groups:
        keys, values = (_gather_states(pool, group.slots).to(query.dtype) for pool in pools)
        mask = group.distances >= 0
        if sliding_window:
            mask &= group.distances < sliding_window
        outputs[group.query_indices] = _attend(queries[group.query_indices], keys, values, mask, scaling)
    return outputs[None], None


def _gather_states(pool: Tensor, slots: Tensor) -> Tensor:
    """Return (rows, key heads, positions, head size)."""
    return pool.index_select(0, slots.flatten()).unflatten(0, slots.shape).transpose(1, 2)


def _attend(queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor, scale: float | None) -> Tensor:
    """`queries` and the result are (rows, new tokens, heads, head size)."""
    if queries.shape[1] > 1:
        return scaled_dot_product_attention(
            queries.transpose(1, 2), keys, values, mask, scale=scale, enable_gqa=True
        ).transpose(1, 2)
    # The heads that share a key head act as positions, so that its keys are read once.
    folded = queries[:, 0].unflatten(1, (keys.shape[1], -1))
    return scaled_dot_product_attention(folded, keys, values, mask, scale=scale).flatten(1, 2)[:, None]
