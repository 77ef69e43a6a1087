from dataclasses import replace

import pytest
import torch

from cotlen.model.devices import DeviceDescription, describe_device
from cotlen.training.execution import ExecutionMode, select_execution_mode
from cotlen.training.settings import PAPER_RECIPE, Run, Size

RUN = Run(size=Size(6, 384, 6), device="cuda")
H100 = DeviceDescription((9, 0), has_triton=True, has_flash_attention=True)


@pytest.mark.parametrize(
    ("device", "expected"),
    [
        pytest.param(H100, ExecutionMode(torch.bfloat16, True, True), id="H100"),
        pytest.param(replace(H100, compute_capability=(7, 5)), ExecutionMode(torch.float16), id="T4"),
        pytest.param(replace(H100, compute_capability=(6, 1)), ExecutionMode(), id="GTX 1080"),
        pytest.param(DeviceDescription((8, 9)), ExecutionMode(torch.bfloat16), id="RTX 4090 on Windows"),
        pytest.param(
            replace(H100, has_triton=False), ExecutionMode(torch.bfloat16, False, True), id="no gcc"
        ),
        pytest.param(describe_device("cpu"), ExecutionMode(), id="CPU"),
    ],
)
def test_the_mode_uses_only_what_the_device_supports(device, expected):
    assert select_execution_mode(RUN, device) == expected


@pytest.mark.parametrize(
    "changes", [{"recipe": PAPER_RECIPE}, {"size": Size(2, 60, 5)}, {"size": Size(1, 512, 1)}]
)
def test_dropout_and_unsupported_head_sizes_disable_the_cuda_graph(changes):
    assert select_execution_mode(replace(RUN, **changes), H100) == ExecutionMode(torch.bfloat16, True, False)
