"""Devices, and the provenance of a result: hardware, library versions and commit."""

import os
import platform
import re
import subprocess
from importlib.metadata import version
from pathlib import Path
from typing import Any

from cotlen.errors import require


def require_device(device: str) -> None:
    """Raise `CotlenError` if `device` is unavailable on this machine."""
    require(device != "cuda" or list_gpus(), "device is 'cuda', but torch finds no CUDA device")


def list_gpus() -> list[str]:
    """Return the GPUs that this process may use, as CUDA_VISIBLE_DEVICES names them."""
    import torch

    gpu_count = torch.cuda.device_count()
    visible_devices = os.environ.get("CUDA_VISIBLE_DEVICES")
    return (
        visible_devices.split(",")[:gpu_count]
        if visible_devices
        else [str(index) for index in range(gpu_count)]
    )


def get_provenance(device: str = "cpu", *libraries: str) -> dict[str, Any]:
    """Return the hardware of `device`, the versions of torch and `libraries`, and the commit."""
    return {
        "hardware": describe_hardware(device),
        "versions": get_versions("torch", *libraries),
        "commit": get_commit(),
    }


def describe_hardware(device: str = "cpu") -> str:
    """Return the model name of the GPU or CPU that `device` selects."""
    if device == "cuda":
        import torch

        return torch.cuda.get_device_name()
    cpu_info = Path("/proc/cpuinfo")
    model_match = re.search(r"model name\s*: (.+)", cpu_info.read_text()) if cpu_info.exists() else None
    return f"{model_match[1] if model_match else platform.machine()} ({os.cpu_count()} cores)"


def get_versions(*libraries: str) -> dict[str, str]:
    """Return the versions of Python, cotlen, NumPy and `libraries`."""
    return {"python": platform.python_version()} | {
        name: version(name) for name in ("cotlen", "numpy", *libraries)
    }


def get_commit() -> str | None:
    """Return the commit of cotlen's clone, with "+changes" if the package is modified, or None without a clone."""
    package = Path(__file__).parents[1]
    if not (package.parent / ".git").exists():
        return None

    def run_git(*arguments: str) -> str:
        return subprocess.run(["git", *arguments], cwd=package, capture_output=True, text=True).stdout.strip()

    changes = run_git("status", "--porcelain", "--untracked-files=no", "--", ".", ":!recorded")
    return run_git("rev-parse", "--short=12", "HEAD") + ("+changes" if changes else "")
