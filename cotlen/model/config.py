"""The architecture of a model. This module does not import torch."""

from dataclasses import dataclass

from cotlen.errors import require, require_positive_fields
from cotlen.utils.serialization import neutral


@dataclass(frozen=True)
class Size:
    """The shape of a GPT-2.

    Attributes:
        layers: The number of transformer blocks.
        width: The embedding dimension.
        heads: Attention heads per block.
        loops: Passes through the blocks, with shared weights (Appendix E).
        context: The number of positions. None fits the task's longest chain.
    """

    layers: int = 2
    width: int = 64
    heads: int = 4
    loops: int = neutral(1)
    context: int | None = neutral(None)

    def __post_init__(self) -> None:
        require_positive_fields(self, "layers", "width", "heads", "loops")
        require(self.width % self.heads == 0, f"width {self.width} is not a multiple of {self.heads} heads")

    def __str__(self) -> str:
        return f"{self.layers}x{self.width}" + (f", {self.loops} loops" if self.loops > 1 else "")
