"""Public logs of GRPO on Qwen3 0.6B, for comparison with Figure 2c."""

from pathlib import Path

import polars as pl

from cotlen.jobs.download import DownloadJob
from cotlen.stats.verdicts import Finding
from cotlen.studies.base import Study, StudyResult
from cotlen.studies.profiles import Profile
from cotlen.utils.serialization import stored_name

WINDOW_SIZE = 50  # updates


@stored_name("windows")
def aggregate_windows(path: Path) -> pl.DataFrame:
    """Return each run's mean reward and length per `WINDOW_SIZE` updates, with their standard errors."""
    metrics = pl.col("reward", "length")
    return (
        pl.read_parquet(path)
        .group_by("model", window=(pl.col("update") - 1) // WINDOW_SIZE, maintain_order=True)
        .agg(pl.mean("update"), metrics.mean(), (metrics.std() / pl.len().sqrt()).name.suffix("_se"))
    )


def build_jobs(profile: Profile) -> list[DownloadJob]:
    credit = "Computed from logs published by Sebastian Raschka (Apache 2.0)."
    return [DownloadJob("grpo-logs", aggregate_windows, credit)]


def evaluate_claims(result: StudyResult) -> list[Finding]:
    """Return no rows: these are single runs of different recipes, whose trend was known before any test was fixed."""
    return []


STUDY = Study(build_jobs, evaluate_claims, downloads="data")
