"""Speed against targets and peers. Each benchmark runs in a new process, with a temporary run store."""

from collections.abc import Sequence
from importlib import import_module
from tempfile import TemporaryDirectory

from loky import ProcessPoolExecutor

from cotlen.bench.cases import BenchmarkConfig
from cotlen.bench.timing import BenchmarkResult
from cotlen.errors import require
from cotlen.jobs.scheduler import SINGLE_THREAD_ENVIRONMENT, WORKER_ENVIRONMENT
from cotlen.sampling.machinery import SPIN_LIMITS
from cotlen.utils.progress import show_progress

BENCHMARKS = ("training", "evaluation", "rl", "budgets", "learning", "recipe", "grading")
OPTIONAL_BENCHMARKS = ("sampling", "precision")  # on request only: they need llama.cpp or a dataset
_MULTITHREADED_BENCHMARKS = ("grading", "sampling", "precision")


def run_benchmarks(names: Sequence[str], config: BenchmarkConfig) -> list[BenchmarkResult]:
    """Return the results of the benchmarks in `names`, or of all if it is empty."""
    choices = BENCHMARKS + OPTIONAL_BENCHMARKS
    for name in names:
        require(name in choices, f"unknown benchmark {name!r}; choose from {', '.join(choices)}")
    require(config.repeats >= 1, f"repeats must be 1 or more, got {config.repeats}")
    results = []
    if not names:
        names = (*BENCHMARKS, "sampling") if config.gguf else BENCHMARKS
    with TemporaryDirectory() as home, show_progress("Benchmarks") as report_progress:
        for completed_count, name in enumerate(names, 1):
            env = (
                WORKER_ENVIRONMENT
                | {"COTLEN_HOME": home}
                | (SPIN_LIMITS if name in _MULTITHREADED_BENCHMARKS else SINGLE_THREAD_ENVIRONMENT)
            )
            with ProcessPoolExecutor(1, env=env) as pool:
                results += pool.submit(_run_named_benchmark, name, config).result()
            report_progress(completed_count / len(names))
    return results


def _run_named_benchmark(name: str, config: BenchmarkConfig) -> list[BenchmarkResult]:
    return import_module(f"cotlen.bench.{name}").run_benchmark(config)
