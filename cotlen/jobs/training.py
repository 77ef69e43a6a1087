"""The job that trains one GPT-2 and evaluates it on one grid."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl

from cotlen import store
from cotlen.jobs.base import Job, JobSpec, ResourceType, add_job_columns
from cotlen.training.keys import compute_grid_key, compute_run_key
from cotlen.training.settings import Grid, Run
from cotlen.training.stalls import has_stalled
from cotlen.utils.progress import ProgressCallback
from cotlen.utils.serialization import serialize, serialize_for_key

_TRAINING_PROGRESS_FRACTION = 0.9  # the rest of a job's progress is its evaluation


def estimate_chain_flops(run: Run) -> float:
    """Estimate the FLOPs of one forward pass over a chain of half the maximum length: 2 per weight and token."""
    return 2 * 12 * run.size.layers * run.size.loops * run.size.width**2 * run.max_chain_length / 2


def estimate_grid_flops(run: Run, grid: Grid) -> float:
    """Estimate the FLOPs of evaluating `run` on `grid`."""
    chain_count = len(grid.difficulties) * max(1, len(grid.step_sizes)) * grid.questions * grid.samples
    return 1.5 * chain_count * estimate_chain_flops(run)


def get_resource_type(run: Run) -> ResourceType:
    if run.is_single_threaded:
        return "core"
    return "gpu" if run.device == "cuda" else "machine"


@dataclass(frozen=True)
class TrainJob(Job):
    """Train `run`, and evaluate it on `grid`."""

    model: str
    run: Run
    grid: Grid

    @cached_property
    def spec(self) -> JobSpec:
        return JobSpec(
            model=self.model,
            seed=self.run.seed,
            run_key=compute_run_key(self.run),
            evaluation_key=compute_grid_key(self.grid),
            resource_type=get_resource_type(self.run),
            device=self.run.device,
            run_flops=3 * self.example_count * estimate_chain_flops(self.run),
            evaluation_flops=estimate_grid_flops(self.run, self.grid),
        )

    @property
    def example_count(self) -> int:
        return self.run.recipe.steps * self.run.recipe.batch_size

    def is_done(self) -> bool:
        path = store.get_grid_path(self.run, self.grid)
        return path.exists() and store.has_run_files(path.parents[1])

    def validate(self) -> None:
        self.grid.validate(self.run.task, self.run.context)

    def execute(self, on_progress: ProgressCallback) -> None:
        directory = store.train(
            self.run, lambda fraction: on_progress(_TRAINING_PROGRESS_FRACTION * fraction)
        )
        store.evaluate_stored_run(directory, self.run, self.grid)  # `read_record` reports a stall

    def read_table(self) -> pl.DataFrame:
        return add_job_columns(store.read_grid_table(store.get_grid_path(self.run, self.grid)), self.spec)

    def read_record(self) -> dict[str, Any]:
        description = store.describe_run(store.get_run_directory(self.run))
        return {
            "settings": serialize(self.run),
            "grid": serialize_for_key(self.grid),
            "examples": self.example_count,
            **{key: description[key] for key in ("parameters", "hardware", "versions", "commit")},
            **description["history"][-1],
            "stalled": has_stalled(self.run, description["history"][-1]["subanswer_loss"]),
        }
