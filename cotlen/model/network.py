"""GPT-2 on a flat buffer of tokens. The caller supplies the attention function."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import lru_cache

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

from cotlen.model.config import Size

# Takes queries, keys and values as (tokens, 3, heads, head size) and the number of the layer pass.
# Returns (tokens, width).
Attention = Callable[[Tensor, int], Tensor]


class Block(nn.Module):
    """One layer, split around its attention so that both halves compile with a single free dimension."""

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.ln_1, self.ln_2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv = nn.Linear(width, 3 * width)
        self.out_proj = nn.Linear(width, width)
        self.up_proj = nn.Linear(width, 4 * width)
        self.down_proj = nn.Linear(4 * width, width)
        self.drop = nn.Dropout(dropout)

    def project(self, x: Tensor) -> Tensor:
        return self.qkv(self.ln_1(x))

    def forward(self, x: Tensor, attended: Tensor) -> Tensor:
        x = x + self.drop(self.out_proj(attended))
        return x + self.drop(self.down_proj(F.gelu(self.up_proj(self.ln_2(x)))))


@lru_cache(maxsize=1)
def _compile_block(width: int, dropout: float) -> tuple[Callable[..., Tensor], Callable[..., Tensor]]:
    """Compile `Block.project` and `Block.forward` once per `width` and `dropout`, for any token count."""
    torch.compiler.reset()  # avoids the recompilation limit after a few widths
    return torch.compile(Block.project, dynamic=True), torch.compile(Block.forward, dynamic=True)


def disable_cudnn_attention(device: torch.device) -> AbstractContextManager[object]:
    """Keep attention off cuDNN, which builds a new plan for every shape."""
    kernels = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
    return sdpa_kernel(kernels) if device.type == "cuda" else nullcontext()


class GPT(nn.Module):
    """Learned positions and tied embeddings. With `size.loops` above 1 the layers are applied repeatedly."""

    def __init__(self, size: Size, vocabulary_size: int, context: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.size = size
        self.context = context
        self.is_compiled = False  # whether training compiles the layers
        self.wte = nn.Embedding(vocabulary_size, size.width)
        self.wpe = nn.Embedding(context, size.width)
        self.drop = nn.Dropout(dropout)
        self.blocks = nn.ModuleList(Block(size.width, dropout) for _ in range(size.layers))
        self.ln_f = nn.LayerNorm(size.width)

    @property
    def unrolled_blocks(self) -> list[Block]:
        return [block for block in self.blocks if isinstance(block, Block)] * self.size.loops

    @property
    def device(self) -> torch.device:
        return self.wte.weight.device

    def forward(
        self, tokens: Tensor, positions: Tensor, attention: Attention, output_indices: Tensor | None = None
    ) -> Tensor:
        """Logits (tokens, vocabulary) for flat `tokens`, or only for those at `output_indices`."""
        return F.linear(
            self.compute_hidden_states(tokens, positions, attention, output_indices), self.wte.weight
        )

    def compute_hidden_states(
        self, tokens: Tensor, positions: Tensor, attention: Attention, output_indices: Tensor | None = None
    ) -> Tensor:
        x = self.drop(self.wte(tokens) + self.wpe(positions))
        passes = self.unrolled_blocks
        use_compiled = self.is_compiled and self.training
        project, forward_block = (
            _compile_block(self.size.width, self.drop.p) if use_compiled else (Block.project, Block.forward)
        )
        with disable_cudnn_attention(x.device):
            for i, block in enumerate(passes):
                attended = attention(project(block, x).view(len(x), 3, self.size.heads, -1), i)
                if output_indices is not None and i == len(passes) - 1:  # the other states are unused
                    x, attended = x.index_select(0, output_indices), attended.index_select(0, output_indices)
                x = forward_block(block, x, attended)
        return self.ln_f(x)

    def logits(self, tokens: Tensor) -> Tensor:
        """Logits (rows, length, vocabulary) for a rectangular batch (rows, length)."""
        rows, length = tokens.shape
        positions = torch.arange(length, device=tokens.device).repeat(rows)
        return self(tokens.flatten(), positions, create_grouped_attention([(rows, length)])).view(
            rows, length, -1
        )


def create_grouped_attention(buckets: Sequence[tuple[int, int]], dropout: float = 0.0) -> Attention:
    """Causal attention within each example of a buffer made of (examples, length) buckets."""

    def attend(qkv: Tensor, _: int) -> Tensor:
        outputs = []
        for shape, part in zip(buckets, qkv.split([rows * length for rows, length in buckets]), strict=True):
            q, k, v = (x.transpose(1, 2) for x in part.unflatten(0, shape).unbind(2))
            output = F.scaled_dot_product_attention(q, k, v, dropout_p=dropout, is_causal=True)
            outputs.append(output.transpose(1, 2).reshape(len(part), -1))
        return torch.cat(outputs)

    return attend
