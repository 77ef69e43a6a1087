"""The model and task that the benchmarks time."""

from dataclasses import replace

from cotlen.studies.profiles import Profile
from cotlen.studies.setups import SETUPS
from cotlen.training.settings import Run
from cotlen.utils import machine

SEED = 20  # nothing was tuned on it


def select_profile(quick: bool) -> Profile:
    return "smoke" if quick else "gpu" if machine.list_gpus() else "laptop"


def get_benchmark_run(quick: bool) -> Run:
    """Return the base run of this machine's profile."""
    return replace(SETUPS[select_profile(quick)].base, seed=SEED)


def build_notebook_cell(quick: bool, *lines: str) -> str:
    """Return notebook code that defines `run` as the benchmark run and then executes `lines`."""
    imports = [
        "from dataclasses import replace",
        "from cotlen import store",
        "from cotlen.bench.sizes import get_benchmark_run",
    ]
    return "\n".join([*imports, f"run = get_benchmark_run({quick})", *lines])
