"""The items of `cotlen gpu`, most valuable first. Each leaves one JSON file, and its runs' tables in `parts/`."""

import json
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any

import polars as pl

from cotlen import doctor, results, store
from cotlen.errors import require
from cotlen.studies import STUDIES
from cotlen.studies.base import StudyResult
from cotlen.studies.profiles import Profile
from cotlen.studies.scaling import CONVERGED_ACCURACY
from cotlen.studies.setups import SETUPS
from cotlen.utils import machine
from cotlen.utils.files import write_atomically
from cotlen.utils.serialization import serialize

PILOT_SEED = 100  # no study reports it


def check_fast_path(directory: Path, profile: Profile) -> Any:
    check = doctor.check_fast_path(SETUPS[profile].base)
    require(check["ready"], f"the fast path differs from the plain one: {check['detail']}")
    return check


def run_benchmark(part: str, directory: Path, profile: Profile) -> Any:
    from cotlen import bench

    is_smoke = profile == "smoke"
    config = bench.BenchmarkConfig(
        is_smoke, repeats=1 if is_smoke else 3, scales=(1,), interfaces=("function",)
    )
    return serialize(bench.run_benchmarks([part], config))


def run_pilot(directory: Path, profile: Profile) -> Any:
    """Train the base model on a pilot seed, and test it on validation questions."""
    setup = SETUPS[profile]
    run = replace(setup.base, seed=PILOT_SEED)
    samples = store.results(
        run, setup.build_grid(split="validation", questions=min(setup.question_count, 200))
    )
    cells = samples.group_by("difficulty", "step_size", maintain_order=True).agg(accuracy=pl.mean("correct"))
    return {
        "converged": bool(cells["accuracy"].to_numpy().mean() > CONVERGED_ACCURACY),
        "cells": cells.to_dicts(),
        "history": store.describe_run(store.get_run_directory(run))["history"],
    }


def compute_figure_1a(profile: Profile, parts: Path | None) -> StudyResult:
    """Run the scaling study's base model alone. `parts` is a directory that caches each run's table."""
    setup = SETUPS[profile]
    return results.compute_study("scaling", profile, setup.build_jobs(setup.base.size), parts)


def execute_figure_1a(directory: Path, profile: Profile) -> Any:
    """Execute the notebook of Figure 1a with papermill, which trains and tests its models."""
    import jupytext
    import papermill

    from cotlen.book.paths import get_source_directory

    notebook_path = directory / f"figure-1a-{profile}.ipynb"
    jupytext.write(
        jupytext.read(get_source_directory() / "notebooks" / "gpu" / "figure_1a.py"), notebook_path
    )
    parameters = {"profile": profile, "parts": str(directory / "parts")}
    papermill.execute_notebook(notebook_path, notebook_path, parameters, progress_bar=False)
    return _record(compute_figure_1a(profile, directory / "parts"), directory)


def run_paper_recipe(directory: Path, profile: Profile) -> Any:
    result = compute_figure_1a("smoke" if profile == "smoke" else "paper", directory / "parts")
    return _record(result, directory)


def run_study(study: str, directory: Path, profile: Profile) -> Any:
    return _record(results.compute_study(study, profile, parts=directory / "parts"), directory)


def _record(result: StudyResult, directory: Path) -> Any:
    """Write the result's table to `directory`/recorded, unless it is a rehearsal, and return its findings."""
    if result.profile != "smoke":
        results.record_result(result, directory / "recorded")
    return serialize(result.findings())


ITEMS: dict[str, Callable[[Path, Profile], Any]] = {
    "fast-path": check_fast_path,
    "training-benchmark": partial(run_benchmark, "training"),
    "pilot": run_pilot,
    "figure-1a": execute_figure_1a,  # records part of the scaling study, which the next item completes
    "scaling": partial(run_study, "scaling"),
    "rl": partial(run_study, "rl"),
    "paper-recipe": run_paper_recipe,
    **{study: partial(run_study, study) for study in STUDIES if study not in ("scaling", "rl")},
    **{f"{part}-benchmark": partial(run_benchmark, part) for part in ("evaluation", "rl", "learning")},
}


def get_result_path(name: str, directory: Path, profile: Profile) -> Path:
    return directory / f"{name}-{profile}.json"


def run_item(name: str, directory: Path, profile: Profile) -> None:
    """Run one item, and write its result with its provenance. The file marks the item as done."""
    start = perf_counter()
    result = ITEMS[name](directory, profile)
    document = {"seconds": perf_counter() - start, **machine.get_provenance(SETUPS[profile].base.device)}
    with write_atomically(get_result_path(name, directory, profile)) as temporary_path:
        temporary_path.write_text(json.dumps(document | {"result": result}, indent=1))
