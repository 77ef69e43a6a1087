"""Job results cached as small files outside the store, so that a study can be split across machines."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from cotlen.jobs.base import Job, JobSpec, add_job_columns
from cotlen.utils.progress import ProgressCallback
from cotlen.utils.stored_files import read_table, read_table_metadata, write_table

_REMEDY = "copy this part again, or delete it to recompute it"


@dataclass(frozen=True)
class CachedJob(Job):
    """A wrapper that is done once the table of `job` is in `directory`. It needs no weights after that."""

    model: str
    job: Job
    directory: Path

    @cached_property
    def spec(self) -> JobSpec:
        return replace(self.job.spec, model=self.model)

    @property
    def file(self) -> Path:
        return self.directory / f"{self.spec.run_key}-{self.spec.evaluation_key}.parquet"

    def is_done(self) -> bool:
        return self.file.exists()

    def validate(self) -> None:
        self.job.validate()

    def execute(self, on_progress: ProgressCallback) -> None:
        if not self.job.is_done():
            self.job.execute(on_progress)
        write_table(self.file, self.job.read_table(), self.job.read_record())

    def read_table(self) -> pl.DataFrame:
        table = read_table(self.file, _REMEDY, ["model"])
        # Studies share runs under different model names. A table of several models keeps its own names.
        return add_job_columns(table, self.spec) if table["model"].n_unique() == 1 else table

    def read_record(self) -> dict[str, Any]:
        return read_table_metadata(self.file, _REMEDY, ["settings", "hardware"])
