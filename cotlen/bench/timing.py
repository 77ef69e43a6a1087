"""Measure time and memory, and compare the candidate (cotlen) with a baseline in the same run."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from statistics import median
from threading import Event
from time import perf_counter
from typing import Any

import psutil


@dataclass(frozen=True)
class BenchmarkResult:
    name: str
    baseline: str
    ratio: float  # above 1, the candidate is faster
    target: float | None = None
    spread: tuple[float, float] | None = None  # the least and greatest ratio over the repeats
    lower_bound: bool = False  # the baseline was stopped before it finished
    detail: str = ""  # sizes and absolute figures
    interface: str = "function"  # or "command" or "notebook", which include the startup time
    scale: int = 1  # multiple of the default size
    peak_mb: int | None = None  # of the candidate, over all its processes


def measure_seconds(function: Callable[[], object]) -> float:
    """Return the wall time of one call to `function`."""
    start = perf_counter()
    function()
    return perf_counter() - start


def measure_peak_memory[T](function: Callable[[], T], include_self: bool = True) -> tuple[T, int]:
    """Return `function()` and the peak resident MiB of new child processes, or of the whole tree if `include_self`."""
    process = psutil.Process()
    finished = Event()
    excluded = set() if include_self else {process, *process.children(recursive=True)}

    def poll_memory() -> int:
        peak_bytes = 0
        while True:
            with suppress(psutil.Error):
                peak_bytes = max(
                    peak_bytes,
                    sum(p.memory_info().rss for p in {process, *process.children(recursive=True)} - excluded),
                )
            if finished.wait(0.1):
                return peak_bytes // 2**20

    with ThreadPoolExecutor(1) as pool:
        peak = pool.submit(poll_memory)
        try:
            result = function()
        finally:
            finished.set()
    return result, peak.result()


def summarize_rates(
    name: str, baseline: str, rates: list[tuple[float, float]], unit: str, **fields: Any
) -> BenchmarkResult:
    """Summarize `rates`, which holds one (candidate, baseline) pair per repeat."""
    ratios = [candidate_rate / baseline_rate for candidate_rate, baseline_rate in rates]
    candidate_median, baseline_median = (median(column) for column in zip(*rates, strict=True))
    detail = f"{candidate_median:,.1f} against {baseline_median:,.1f} {unit} a second"
    return BenchmarkResult(
        name, baseline, median(ratios), spread=(min(ratios), max(ratios)), detail=detail, **fields
    )


def compare_rates(
    name: str,
    baseline: str,
    measure_candidate_rate: Callable[[], float],
    measure_baseline_rate: Callable[[], float],
    *,
    target: float,
    unit: str,
    repeats: int,
) -> BenchmarkResult:
    """Alternate two measurements, each of which returns its rate in `unit` a second."""
    rates = []
    peak = 0
    for _ in range(repeats):
        candidate_rate, peak_mb = measure_peak_memory(measure_candidate_rate)
        rates.append((candidate_rate, measure_baseline_rate()))
        peak = max(peak, peak_mb)
    return summarize_rates(name, baseline, rates, unit, target=target, peak_mb=peak)
