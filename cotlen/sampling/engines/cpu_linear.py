"""Linear layers for decoding on a CPU, on the oneDNN operators that `torch.compile` itself emits.

Both kinds pack their weights once. `nn.Linear` packs them at every call, which halves its speed at 32 rows.
"""

import math
from functools import cache

import torch
from scipy.linalg import hadamard
from torch import Tensor, nn

_TYPICAL_ROW_COUNT = 32  # a hint for the packed layout; any number of rows runs
_MAX_ROTATION_SIZE = 128
_INT8_MAX = 127
_ZERO_POINT = 128  # of the unsigned activations
_QUANTIZATION_CHUNK_ROWS = 256
_POINTWISE_GEOMETRY = ([1, 1], [0, 0], [1, 1], 1)  # stride, padding, dilation and groups of a 1x1 convolution
_FLOAT_OUTPUT = (1.0, 0, torch.float32, "none", (), "")  # scale, zero point and dtype, with no fused operator


class _PackedLinear(nn.Module):
    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.weight = torch.empty(0)  # models read its dtype and device
        self.bias = None if linear.bias is None else linear.bias.detach().float()


class Float32Linear(_PackedLinear):
    def __init__(self, linear: nn.Linear) -> None:
        super().__init__(linear)
        weight = linear.weight.detach().float()
        self.packed_weight = torch.ops.mkldnn._reorder_linear_weight(weight, _TYPICAL_ROW_COUNT)

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(inputs, self.packed_weight, self.bias, "none", [], "")


class Int8Linear(_PackedLinear):
    """8-bit weights with a scale per output channel, times 8-bit activations with a scale per token.

    Both are first rotated by a block Hadamard matrix, which spreads outliers and leaves their product unchanged.
    The product is a 1x1 convolution, because oneDNN's 8-bit matrix product repacks the weights on AVX2.
    """

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__(linear)
        self.rotation = _build_rotation(math.gcd(linear.in_features, _MAX_ROTATION_SIZE))
        weights = torch.empty(linear.weight.shape, dtype=torch.int8)
        self.scales, sums = torch.empty(2, linear.out_features)
        for start in range(0, linear.out_features, _QUANTIZATION_CHUNK_ROWS):
            rows = slice(start, start + _QUANTIZATION_CHUNK_ROWS)
            rotated = self._rotate(linear.weight.detach()[rows].float())
            weights[rows], self.scales[rows], sums[rows] = quantize_weights(rotated)
        # oneDNN would recompute this correction for the zero point at every call.
        self.offsets = -_ZERO_POINT * sums * self.scales
        self.zero_points = torch.zeros(linear.out_features, dtype=torch.long)
        input_shape = [1, linear.in_features, 1, _TYPICAL_ROW_COUNT]
        self.packed_weight = torch.ops.onednn.qconv_prepack(
            weights[:, :, None, None], self.scales, 1.0, 0, *_POINTWISE_GEOMETRY, input_shape
        )

    def _rotate(self, rows: Tensor) -> Tensor:
        return (rows.reshape(-1, len(self.rotation)) @ self.rotation).view(-1, rows.shape[-1])

    def forward(self, inputs: Tensor) -> Tensor:
        rotated = self._rotate(inputs)  # (tokens, in features)
        token_scales = rotated.abs().amax(1, keepdim=True).clamp_(min=1e-30) / _INT8_MAX
        quantized = rotated.div_(token_scales).add_(_ZERO_POINT + 0.5).to(torch.uint8)  # the cast truncates
        image = quantized[None, None].permute(0, 3, 1, 2)  # (1, in features, 1, tokens), channels last
        weights = (self.packed_weight, self.scales, self.zero_points, self.offsets)
        product = torch.ops.onednn.qconv2d_pointwise(
            image, 1.0, 0, *weights, *_POINTWISE_GEOMETRY, *_FLOAT_OUTPUT
        )
        outputs = product[0, :, 0].T.mul_(token_scales)  # (tokens, out features)
        if self.bias is not None:
            outputs += self.bias
        return outputs.reshape(*inputs.shape[:-1], -1)


def quantize_weights(weights: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return `weights` (outputs, inputs) as int8, with each row's scale and the sum of its integers.

    AVX2 adds the products of two adjacent inputs in 16 bits, with saturation. The scale therefore bounds the sum
    of each pair of weights as well as each weight: 255 * 128 fits.
    """
    pair_sums = weights[:, :-1:2] + weights[:, 1::2]
    scales = torch.maximum(weights.abs().amax(1), pair_sums.abs().amax(1)).clamp(min=1e-30) / _INT8_MAX
    integers = (weights / scales[:, None]).round_()
    return integers.to(torch.int8), scales, integers.sum(1)


@cache
def _build_rotation(size: int) -> Tensor:
    return torch.from_numpy(hadamard(size) / math.sqrt(size)).float()
