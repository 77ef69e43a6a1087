"""Time one feature through each of its interfaces, at each scale."""

import os
import shutil
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from cotlen.bench.timing import BenchmarkResult, measure_peak_memory, measure_seconds, summarize_rates
from cotlen.errors import require
from cotlen.utils.paths import get_home_directory


@dataclass(frozen=True)
class BenchmarkConfig:
    quick: bool = False  # tiny sizes, only to check that it runs
    repeats: int = 3
    scales: tuple[int, ...] = (1, 10)
    interfaces: tuple[str, ...] = ("function", "command", "notebook")
    model: str = "HuggingFaceTB/SmolLM2-135M-Instruct"  # the LLM of `sampling`, `budgets` and `precision`
    gguf: Path | None = None  # that model for llama.cpp, the peer of `sampling`
    file: Path | None = None  # a local copy of MATH500


@dataclass(frozen=True)
class BenchmarkCase:
    name: str
    baseline: str
    unit: str
    item_count: int
    candidate: Callable[[int], object]  # processes the given number of items
    measure_baseline_rate: Callable[[], float]  # the baseline's items per second, on a sample
    target: float  # the target speedup of the function at scale 1
    command: Callable[[int], list[object]] | None = None  # the CLI arguments for the given number of items
    cell: Callable[[int], str] | None = None  # the equivalent notebook cell
    imports: str = "pass"  # the baseline's imports, timed as its startup cost


def time_case(case: BenchmarkCase, config: BenchmarkConfig) -> list[BenchmarkResult]:
    """Time `case`. The baseline's time is extrapolated from its rate, plus startup for commands and notebooks."""
    supported = {
        "function": case.candidate,
        "command": case.command,
        "notebook": case.cell and find_spec("papermill"),
    }
    variants = [
        (interface, scale)
        for interface in config.interfaces
        if supported[interface]
        for scale in config.scales
    ]
    rates: dict[tuple[str, int], list[tuple[float, float]]] = defaultdict(list)
    peaks: dict[tuple[str, int], int] = defaultdict(int)
    startup_seconds = {
        interface: _time_subprocess(interface, case.imports, ["-c", case.imports])
        for interface in {interface for interface, _ in variants} - {"function"}
    }
    case.candidate(max(1, case.item_count // 4))  # warm up
    for _ in range(config.repeats):
        baseline_rate = case.measure_baseline_rate()
        for interface, scale in variants:
            item_count = case.item_count * scale
            if interface == "function":
                seconds, peak = measure_peak_memory(
                    partial(measure_seconds, partial(case.candidate, item_count))
                )
            else:
                assert case.cell and case.command
                arguments = ["-m", "cotlen", *map(str, case.command(item_count))]
                seconds, peak = measure_peak_memory(
                    partial(_time_subprocess, interface, case.cell(item_count), arguments), include_self=False
                )
            rates[interface, scale].append(
                (
                    item_count / seconds,
                    item_count / (item_count / baseline_rate + startup_seconds.get(interface, 0)),
                )
            )
            peaks[interface, scale] = max(peaks[interface, scale], peak)
    return [
        summarize_rates(
            f"{case.name}, {case.item_count * scale:,} {case.unit}",
            case.baseline,
            rates[interface, scale],
            case.unit,
            target=case.target if (interface, scale) == ("function", 1) else None,
            interface=interface,
            scale=scale,
            peak_mb=peaks[interface, scale],
        )
        for interface, scale in variants
    ]


def _time_subprocess(interface: str, cell: str, arguments: list[str]) -> float:
    """Time a notebook with `cell`, or Python with `arguments`, in a store that holds only the trained models."""
    with TemporaryDirectory() as directory:
        if (get_home_directory() / "runs").exists():
            shutil.copytree(get_home_directory() / "runs", Path(directory, "runs"))
        if interface == "notebook":
            import nbformat

            kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}}
            notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell)], metadata=kernel)
            nbformat.write(notebook, Path(directory, "bench.ipynb"))
            arguments = ["-m", "papermill", "bench.ipynb", "bench.ipynb"]
        env = os.environ | {"COTLEN_HOME": directory, "JUPYTER_PREFER_ENV_PATH": "1"}

        def run_process() -> None:
            process = subprocess.run(
                [sys.executable, *arguments], cwd=directory, env=env, capture_output=True, text=True
            )
            require(
                process.returncode == 0, f"a benchmark failed: {process.stderr.strip().splitlines()[-1:]}"
            )

        return measure_seconds(run_process)
