"""Run a batch's forward and backward passes as one CUDA graph, which removes the kernel launch overhead.

A graph needs fixed shapes. Each batch is therefore padded to buffers that never shrink, and variable-length
flash attention receives the offsets of its examples.
"""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.attention.varlen import varlen_attn

from cotlen.model.network import Attention
from cotlen.training.batches import Batch

_GROWTH_FACTOR = 1.02
_SIZE_MULTIPLE = 128


def pad_batch(batch: Batch, token_count: int, target_count: int, context: int) -> list[NDArray[np.int32]]:
    """The batch's inputs and targets padded to these sizes, and the cumulative lengths of its examples.

    Padding tokens form extra examples of at most `context` tokens, whose loss weight is zero.
    """
    example_counts, lengths = zip(*batch.buckets, strict=True)
    padding_lengths = [context] * (token_count // context + 1)
    offsets = np.cumsum([0, *np.repeat(lengths, example_counts), *padding_lengths])
    return [
        np.pad(batch.inputs, ((0, 0), (0, token_count - batch.inputs.shape[1]))),
        np.pad(batch.scored, ((0, 0), (0, target_count - batch.scored.shape[1]))),
        offsets.clip(max=token_count).astype(np.int32),
    ]


class CudaGraphRunner:
    """Captures a function of one batch, and captures it again whenever a batch outgrows the buffers."""

    def __init__(self, context: int) -> None:
        self.context = context
        self.capacity = np.zeros(2, int)  # tokens and targets
        self.stream = torch.cuda.Stream()
        self.buffers: list[Tensor] = []
        self.graph: torch.cuda.CUDAGraph | None = None

    def __call__(self, function: Callable[[Tensor, Tensor, Attention], None], batch: Batch) -> None:
        """Run `function`, which must be the same at each call, on `batch`."""
        required = np.array([batch.inputs.shape[1], batch.scored.shape[1]])
        must_grow = (required > self.capacity).any()
        if must_grow:
            rounded = np.ceil(_GROWTH_FACTOR * required / _SIZE_MULTIPLE).astype(int) * _SIZE_MULTIPLE
            self.capacity = np.maximum(self.capacity, rounded)
        arrays = pad_batch(batch, self.capacity[0], self.capacity[1], self.context)
        if must_grow:
            self.graph = None
            self.buffers = [torch.from_numpy(array).cuda() for array in arrays]
            self.stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self.stream):  # not captured, since a new shape may trigger compilation
                function(self.buffers[0], self.buffers[1], self._attend)
            torch.cuda.current_stream().wait_stream(self.stream)
            return
        for buffer, array in zip(self.buffers, arrays, strict=True):
            buffer.copy_(torch.from_numpy(array).pin_memory(), non_blocking=True)
        if self.graph is None:
            self.graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self.graph, stream=self.stream):
                function(self.buffers[0], self.buffers[1], self._attend)
        self.graph.replay()

    def _attend(self, qkv: Tensor, _: int) -> Tensor:
        queries, keys, values = qkv.unbind(1)
        offsets = self.buffers[2]
        output = varlen_attn(
            queries, keys, values, offsets, offsets, self.context, self.context, window_size=(-1, 0)
        )
        assert isinstance(output, Tensor)
        return output.flatten(1)
