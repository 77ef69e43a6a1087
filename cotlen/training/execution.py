"""Choose precision, compilation and the attention kernel from what a device supports."""

from dataclasses import dataclass

import torch

from cotlen.model.devices import DeviceDescription, select_dtype
from cotlen.training.settings import Run

_MAX_FLASH_HEAD_SIZE = 256


@dataclass(frozen=True)
class ExecutionMode:
    """How the forward and backward passes run. The default is plain float32."""

    dtype: torch.dtype = torch.float32  # of autocast; float16 also scales the loss
    compile_layers: bool = False
    use_cuda_graph: bool = False  # with variable-length flash attention


def select_execution_mode(run: Run, device: DeviceDescription) -> ExecutionMode:
    """The fastest mode that `device` supports for `run`. Triton and flash attention need capability 8.0."""
    is_ampere_or_later = device.compute_capability >= (8, 0)
    head_size = run.size.width // run.size.heads
    fits_flash_attention = head_size % 8 == 0 and head_size <= _MAX_FLASH_HEAD_SIZE and not run.recipe.dropout
    return ExecutionMode(
        dtype=select_dtype(device),
        compile_layers=is_ampere_or_later and device.has_triton,
        use_cuda_graph=is_ampere_or_later and device.has_flash_attention and fits_flash_attention,
    )
