"""The forward pass of `GPT` for inference: with a key-value cache, and with in-place updates.

It repeats `GPT.forward`, and a test holds their logits equal. Calling that instead makes decoding on a CPU 14% to 19%
slower, and sharing only `Block` 7%, since each of the many small steps pays for its module calls and allocations.
"""

from copy import deepcopy
from math import ceil

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cotlen.decode.cache import KVCache
from cotlen.model.devices import describe_device, select_dtype
from cotlen.model.network import GPT, disable_cudnn_attention

_KEY_ALIGNMENT = 8  # positions; the float32 lanes of AVX2
_MAX_TABULATED_VOCABULARY_SIZE = 256  # bounds the memory of `Decoder.qkv_table`


def cast_for_decoding(model: GPT) -> GPT:
    """Return `model`, or a 16-bit copy if its device has tensor cores."""
    dtype = select_dtype(describe_device(model.device))
    return model if dtype in (torch.float32, model.wte.weight.dtype) else deepcopy(model).to(dtype).eval()


class Decoder:
    """A snapshot of `model` for decoding. It must be rebuilt after the weights change."""

    @torch.inference_mode()
    def __init__(self, model: GPT) -> None:
        self.model = model = cast_for_decoding(model)
        self.context = model.context
        self.blocks = model.unrolled_blocks
        # The first layer's queries, keys and values depend only on the position and the token.
        self.qkv_table = None
        if len(model.wte.weight) <= _MAX_TABULATED_VOCABULARY_SIZE:
            self.qkv_table = (
                self.blocks[0].project(model.wpe.weight[:, None] + model.wte.weight).flatten(0, 1)
            )
            self.table_offsets = torch.arange(model.context, device=model.device) * len(model.wte.weight)

    @torch.inference_mode()
    def forward(self, cache: KVCache, tokens: Tensor, start: int, *, cache_only: bool = False) -> Tensor:
        """Feed `tokens` (rows, n) at positions `start` onwards, and return logits (rows, n, vocabulary).

        With `cache_only`, the pass ends once the last keys and values are stored, and the result is empty.
        """
        model = self.model
        rows, count = tokens.shape
        stop = start + count
        x = F.embedding(tokens, model.wte.weight).add_(model.wpe.weight[start:stop]).flatten(0, 1)
        for i, (block, memory) in enumerate(zip(self.blocks, cache.memory.unbind(), strict=True)):
            if i == 0 and self.qkv_table is not None:
                qkv = F.embedding(tokens + self.table_offsets[start:stop], self.qkv_table)
            else:
                qkv = _normalize_and_project(x, block.ln_1, block.qkv)
            qkv = qkv.view(rows, count, 3, model.size.heads, -1).permute(2, 0, 3, 1, 4)
            memory.narrow(3, start, count).copy_(qkv[1:])
            if cache_only and i == len(self.blocks) - 1:
                return x.new_empty(0)
            _add_projection(x, block.out_proj, _attend(qkv[0], memory, start).reshape_as(x))
            _add_projection(x, block.down_proj, F.gelu(_normalize_and_project(x, block.ln_2, block.up_proj)))
        return F.linear(model.ln_f(x), model.wte.weight).view(rows, count, -1)


def _normalize_and_project(x: Tensor, norm: nn.LayerNorm, projection: nn.Linear) -> Tensor:
    normalized = torch.layer_norm(x, norm.normalized_shape, norm.weight, norm.bias, norm.eps)
    return F.linear(normalized, projection.weight, projection.bias)


def _add_projection(x: Tensor, projection: nn.Linear, inputs: Tensor) -> None:
    x.add_(projection.bias).addmm_(inputs, projection.weight.t())


def _attend(queries: Tensor, memory: Tensor, start: int) -> Tensor:
    """Return the causal attention of `queries` (rows, heads, n, head size) from position `start`.

    `memory` holds the keys and values of one layer pass: (2, rows, heads, context, head size).
    The elements of the result are in the order (rows, n, heads, head size).
    """
    count, size = queries.shape[2:]
    if count == 1 and queries.is_cpu:  # twice as fast as the fused kernel
        keys, values = memory.narrow(3, 0, start + 1).flatten(1, 2).unbind()
        scores = torch.bmm((queries * size**-0.5).reshape(-1, 1, size), keys.mT)
        return torch.bmm(scores.softmax(-1), values)
    if count == 1:
        (keys, values), mask = memory[..., : start + 1, :].unbind(), None
    else:  # masked padding is cheaper than a softmax over a partly filled SIMD vector
        keys, values = memory[..., : ceil((start + count) / _KEY_ALIGNMENT) * _KEY_ALIGNMENT, :].unbind()
        mask = queries.new_full((count, keys.shape[2]), -torch.inf).triu_(start + 1)
    with disable_cudnn_attention(queries.device):
        return F.scaled_dot_product_attention(queries, keys, values, mask).transpose(1, 2)
