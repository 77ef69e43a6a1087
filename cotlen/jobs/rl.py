"""The job that runs RL, or evaluates the final policy."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from cotlen import store
from cotlen.jobs.base import Job, JobSpec, ResourceType, add_job_columns
from cotlen.jobs.training import estimate_chain_flops, estimate_grid_flops, get_resource_type
from cotlen.rl.jobs import get_run_directory, learn
from cotlen.rl.settings import LlmRun, TaskRun
from cotlen.training.keys import compute_grid_key
from cotlen.training.settings import Grid
from cotlen.utils.progress import ProgressCallback
from cotlen.utils.run_directory import format_remedy
from cotlen.utils.serialization import serialize_for_key
from cotlen.utils.stored_files import read_table

_LLM_PARAMETER_COUNT = 135e6  # SmolLM2-135M, the default policy


@dataclass(frozen=True)
class RlJob(Job):
    """An RL run. Its table is the training history or, with `grid`, the evaluation of the final policy."""

    model: str
    run: TaskRun | LlmRun
    grid: Grid | None = None

    @cached_property
    def spec(self) -> JobSpec:
        run = self.run
        response_count = run.tuning.updates * run.tuning.response_count
        if isinstance(run, TaskRun):
            device = run.base.device
            resource_type: ResourceType = get_resource_type(run.base)
            run_flops = 9 * response_count * estimate_chain_flops(run.base)
            evaluation_flops = estimate_grid_flops(run.base, self.grid) if self.grid else 0.0
        else:
            device = run.device
            resource_type = "gpu" if device == "cuda" else "core"
            run_flops = 4 * 2 * _LLM_PARAMETER_COUNT * run.max_tokens * response_count
            evaluation_flops = 0.0
        return JobSpec(
            model=self.model,
            seed=run.seed,
            run_key=run.key,
            evaluation_key=compute_grid_key(self.grid) if self.grid else "history",
            resource_type=resource_type,
            device=device,
            run_flops=run_flops,
            evaluation_flops=evaluation_flops,
        )

    @property
    def file(self) -> Path:
        relative_path = f"grids/{self.spec.evaluation_key}.parquet" if self.grid else "history.parquet"
        return get_run_directory(self.run) / relative_path

    def is_done(self) -> bool:
        return self.file.exists()

    def execute(self, on_progress: ProgressCallback) -> None:
        directory = learn(self.run, on_progress)
        if self.grid and isinstance(self.run, TaskRun):
            store.evaluate_stored_run(directory, self.run.base, self.grid)

    def read_table(self) -> pl.DataFrame:
        remedy = format_remedy(get_run_directory(self.run))
        table = store.read_grid_table(self.file) if self.grid else read_table(self.file, remedy)
        return add_job_columns(table.with_columns(pl.col(pl.Float64).cast(pl.Float32)), self.spec)

    def read_record(self) -> dict[str, Any]:
        description = store.describe_run(get_run_directory(self.run))
        settings = description["settings"].pop("base", {}) | description["settings"]
        return {**description, "settings": settings, "grid": serialize_for_key(self.grid)}
