"""The interface of a study's jobs, each of which writes one table to the store."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import polars as pl

from cotlen.utils.progress import ProgressCallback

ResourceType = Literal["core", "gpu", "machine"]  # one CPU thread, one GPU, or the whole machine


@dataclass(frozen=True, kw_only=True)
class JobSpec:
    """A job's identity, resources and estimated cost, which are known before it executes."""

    model: str  # the value of the `model` column in the job's table
    seed: int = 0
    run_key: str  # jobs with the same run key execute in one process
    evaluation_key: str  # distinguishes the tables of one run
    resource_type: ResourceType = "core"
    device: str = "cpu"
    gpu_count: int = 1  # applies only if `device` is "cuda"
    run_flops: float = 0.0
    evaluation_flops: float = 0.0


class Job(ABC):
    """A unit of work with a stored result: a supervised run, an RL run, LLM sampling or a download."""

    @cached_property
    @abstractmethod
    def spec(self) -> JobSpec:
        """The job's specification. Subclasses cache it too, because computing a key is slow."""

    @abstractmethod
    def is_done(self) -> bool:
        """Return whether the result is stored, so that `execute` is unnecessary."""

    def validate(self) -> None:  # noqa: B027
        """Raise `CotlenError` for invalid settings. The scheduler calls it before any job starts."""

    @abstractmethod
    def execute(self, on_progress: ProgressCallback) -> None:
        """Compute and store the result, passing the completed fraction to `on_progress`."""

    @abstractmethod
    def read_table(self) -> pl.DataFrame:
        """Return the job's rows of the study's table."""

    @abstractmethod
    def read_record(self) -> dict[str, Any]:
        """Return the job's `settings`, `hardware`, `versions` and `commit`, and any other metadata."""


def add_job_columns(table: pl.DataFrame, spec: JobSpec) -> pl.DataFrame:
    """Return `table` with the `model` and `seed` of `spec` as its first two columns."""
    return table.select(
        pl.lit(spec.model).alias("model"), pl.lit(spec.seed).alias("seed"), pl.exclude("model", "seed")
    )
