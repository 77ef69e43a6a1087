"""What a device supports, and the floating-point type that follows from it."""

import os
import shutil
from dataclasses import dataclass
from importlib.util import find_spec

import torch


@dataclass(frozen=True)
class DeviceDescription:
    """The properties of a device that decide how a model runs on it. The default describes a CPU."""

    compute_capability: tuple[int, int] = (0, 0)
    has_triton: bool = False  # Triton and the C compiler that it needs
    has_flash_attention: bool = False  # whether torch was built with it


def describe_device(device: str | torch.device) -> DeviceDescription:
    if torch.device(device).type != "cuda":
        return DeviceDescription()
    has_c_compiler = bool(os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang"))
    return DeviceDescription(
        compute_capability=torch.cuda.get_device_capability(device),
        has_triton=has_c_compiler and find_spec("triton") is not None,
        has_flash_attention=torch.backends.cuda.is_flash_attention_available(),
    )


def select_dtype(device: DeviceDescription) -> torch.dtype:
    """The 16-bit type that the device's tensor cores multiply natively, or float32 if it has none."""
    if device.compute_capability >= (8, 0):
        return torch.bfloat16
    return torch.float16 if device.compute_capability >= (7, 0) else torch.float32
