"""The job that downloads a public dataset. Only the statistics computed from it are recorded."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from cotlen.data import downloads
from cotlen.jobs.base import Job, JobSpec
from cotlen.utils import machine
from cotlen.utils.paths import get_home_directory
from cotlen.utils.progress import ProgressCallback
from cotlen.utils.serialization import get_stored_name


@dataclass(frozen=True)
class DownloadJob(Job):
    """Download one source, and build its table from the downloaded file with `compute_table`."""

    model: str  # a name in `cotlen.data.downloads.SOURCES`
    compute_table: Callable[[Path], pl.DataFrame]
    credit: str

    @cached_property
    def spec(self) -> JobSpec:
        return JobSpec(
            model=self.model,
            run_key=downloads.SOURCES[self.model].digest[:16],
            evaluation_key=get_stored_name(self.compute_table),
        )

    def is_done(self) -> bool:
        return (get_home_directory() / "data" / f"{self.model}.parquet").exists()

    def execute(self, on_progress: ProgressCallback) -> None:
        downloads.fetch_dataset(self.model)

    def read_table(self) -> pl.DataFrame:
        return self.compute_table(downloads.fetch_dataset(self.model))

    def read_record(self) -> dict[str, Any]:
        source = downloads.SOURCES[self.model]
        settings = {"repository": source.repository, "commit": source.commit}
        provenance = {
            "hardware": machine.describe_hardware(),
            "versions": machine.get_versions(),
            "commit": machine.get_commit(),
        }
        return {"settings": settings, "credit": self.credit} | provenance
