"""Plan, run, record and load studies.

A study has up to two phases of jobs. `plan_jobs` decides which jobs are known so far, and `_run_phases` runs them.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import polars as pl

from cotlen.errors import require
from cotlen.jobs.base import Job
from cotlen.jobs.scheduler import SchedulerConfig, group_jobs, run_jobs
from cotlen.studies import get_study
from cotlen.studies.base import (
    RECORDED_DIRECTORY,
    StudyResult,
    get_job_identity,
    get_table_path,
    read_job_samples,
)
from cotlen.studies.profiles import PROFILES, Profile, parse_profile
from cotlen.utils import machine
from cotlen.utils.stored_files import read_table, read_table_metadata, write_table

__all__ = ["compute_study", "load", "read_with_larger_profiles"]

FORMAT_VERSION = 1
_PHASE_COUNT = 2


@dataclass(frozen=True)
class JobPlan:
    """A study's jobs, given the current state of its first phase."""

    ready: list[Job]  # the first phase, followed by the second if the first is done
    blocked: list[Job] = field(default_factory=list)  # the second phase, while the first is not done
    has_placeholders: bool = False  # whether `blocked` only approximates the second phase's settings

    @property
    def jobs(self) -> list[Job]:
        return self.ready + self.blocked


def _read_samples_if_done(jobs: Sequence[Job]) -> pl.DataFrame | None:
    return read_job_samples(jobs) if all(job.is_done() for job in jobs) else None


def plan_jobs(
    study: str,
    profile: Profile,
    jobs: Sequence[Job] = (),
    parts: Path | None = None,
    read_samples: Callable[[Sequence[Job]], pl.DataFrame | None] = _read_samples_if_done,
    seeds: int | None = None,
) -> JobPlan:
    """Build the jobs of both phases of a study, without running any.

    Args:
        study: The study's name.
        profile: The profile that sets the size of the jobs.
        jobs: Jobs that replace the study's own first phase.
        parts: A directory that caches each job's table.
        read_samples: Returns the samples of the first phase's jobs, or None if they are unavailable.
        seeds: Keep only the jobs of this many seeds of each model, the lowest. None keeps all.
    """
    definition = get_study(study)
    select_jobs = SchedulerConfig(parts=parts, seeds=seeds).select_jobs
    first_phase = select_jobs(jobs or definition.build_jobs(profile))
    if definition.build_dependent_jobs is None:
        return JobPlan(first_phase)
    samples = read_samples(first_phase)
    if samples is not None:
        return JobPlan(first_phase + select_jobs(definition.build_dependent_jobs(profile, samples)))
    if definition.build_placeholder_jobs is None:
        return JobPlan(first_phase, select_jobs(definition.build_dependent_jobs(profile, pl.DataFrame())))
    return JobPlan(
        first_phase, select_jobs(definition.build_placeholder_jobs(profile)), has_placeholders=True
    )


def plan_runs(studies: Sequence[str], profile: Profile, seeds: int | None = None) -> list[dict[str, Any]]:
    """Return a row with the cost and status of each distinct run of `studies` at `profile`, by decreasing FLOPs.

    A run that several studies share is listed under the first.
    """
    jobs: list[Job] = []
    study_by_run_key: dict[str, str] = {}
    placeholder_keys: set[str] = set()
    for study in studies:
        plan = plan_jobs(study, profile, seeds=seeds)
        jobs += plan.jobs
        for job in plan.jobs:
            study_by_run_key.setdefault(job.spec.run_key, study)
        if plan.has_placeholders:
            placeholder_keys.update(job.spec.run_key for job in plan.blocked)

    rows = []
    for group in group_jobs(jobs):
        spec = group.jobs[0].spec
        rows.append(
            {
                "study": study_by_run_key[spec.run_key],
                "model": spec.model,
                "seed": spec.seed,
                "device": spec.device,
                "teraflops": group.flops / 1e12,
                "done": spec.run_key not in placeholder_keys and all(job.is_done() for job in group.jobs),
            }
        )
    return rows


def _run_phases(
    studies: Sequence[str],
    profile: Profile,
    config: SchedulerConfig,
    description: str,
    first_phase: Sequence[Job] = (),
) -> list[Job]:
    """Run the ready jobs of `studies` phase by phase, up to `config.runs` runs. Return the last jobs planned."""
    for _ in range(_PHASE_COUNT):
        jobs = [
            job
            for study in studies
            for job in plan_jobs(study, profile, first_phase, config.parts, seeds=config.seeds).ready
        ]
        run_count = run_jobs(jobs, description, config)
        if not all(job.is_done() for job in jobs):
            break
        if config.runs is not None:
            config = replace(config, runs=config.runs - run_count)
    return jobs


def run_studies(studies: Sequence[str], profile: Profile, config: SchedulerConfig | None = None) -> bool:
    """Run the unfinished jobs of several studies in one queue, and return whether all are now done.

    Args:
        studies: The studies' names.
        profile: The profile that sets the size of the jobs.
        config: The scheduler's configuration. By default every job runs, on this machine.
    """
    jobs = _run_phases(studies, profile, config or SchedulerConfig(), "Working")
    return all(job.is_done() for job in jobs)


def compute_study(
    study: str,
    profile: Profile,
    jobs: Sequence[Job] = (),
    parts: Path | None = None,
    seeds: int | None = None,
) -> StudyResult:
    """Run a study's unfinished jobs, and return its result.

    Args:
        study: The study's name.
        profile: The profile that sets the size of the jobs.
        jobs: Jobs that replace the study's own first phase.
        parts: A directory that caches each job's table. A job that is cached there does not run.
        seeds: Run only this many seeds of each model, the lowest. None runs all of the study's seeds.
    """
    finished_jobs = _run_phases([study], profile, SchedulerConfig(parts=parts, seeds=seeds), study, jobs)
    return StudyResult.from_jobs(study, profile, finished_jobs)


def record_result(result: StudyResult, directory: Path | None = None) -> Path:
    """Write a result as one Parquet file with its provenance in the metadata, and return the file's path.

    Args:
        result: The result to write. Its profile must not be `smoke`.
        directory: The output directory. By default it is that of the package's recorded tables.
    """
    require(result.profile != "smoke", "smoke results are no evidence, and are not recorded")
    metadata = {"format": FORMAT_VERSION, "commit": machine.get_commit(), "runs": result.runs}
    path = get_table_path(directory or RECORDED_DIRECTORY, result.study, result.profile)
    write_table(path, result.samples, metadata, compression_level=15, row_group_size=2**21)
    return path


def list_recorded_profiles(study: str) -> list[Profile]:
    """Return the profiles at which `study` has a recorded table."""
    return [profile for profile in PROFILES if get_table_path(RECORDED_DIRECTORY, study, profile).exists()]


def read_recorded(study: str, profile: Profile) -> StudyResult:
    """Read the table that was recorded for `study` at `profile`."""
    get_study(study)  # rejects an unknown name
    require(profile in list_recorded_profiles(study), f"the {study} study has no recorded {profile} table")
    path = get_table_path(RECORDED_DIRECTORY, study, profile)
    remedy = f"reinstall cotlen, or run `cotlen run {study} --profile {profile} --record`"
    metadata = read_table_metadata(path, remedy, ["runs"])
    result = StudyResult(study, profile, read_table(path, remedy), metadata["runs"], recorded=True)
    return replace(result, outdated=_is_outdated(result))


def _is_outdated(result: StudyResult) -> bool:
    """Return whether the study's current settings give other jobs than those in `result.runs`."""
    recorded = [{key: run[key] for key in ("model", "key", "grid_key")} for run in result.runs]

    def get_recorded_samples(first_phase: Sequence[Job]) -> pl.DataFrame | None:
        is_current = recorded[: len(first_phase)] == list(map(get_job_identity, first_phase))
        return result.samples if is_current else None

    plan = plan_jobs(result.study, result.profile, read_samples=get_recorded_samples)
    current = list(map(get_job_identity, plan.ready))
    if result.profile in ("gpu", "paper"):  # these tables may hold a subset of the study's runs
        return any(identity not in current for identity in recorded)
    return recorded != current


def read_with_larger_profiles(result: StudyResult) -> list[StudyResult]:
    """Return `result`, followed, if it is a recorded one, by the study's recorded `gpu` and `paper` results."""
    if not result.recorded:
        return [result]
    profiles = [profile for profile in list_recorded_profiles(result.study) if profile != "laptop"]
    return [result, *(read_recorded(result.study, profile) for profile in profiles)]


def load(study: str, profile: str | None = None, recompute: bool = False) -> StudyResult:
    """Read a study's recorded result, or compute it.

    Args:
        study: The study's name, such as "scaling".
        profile: The profile at which to compute the study. None reads the recorded `laptop` table.
        recompute: Compute the study even without a `profile`. A study that downloads models or data is computed
            only if this is true.
    """
    if recompute or (profile and get_study(study).downloads == "nothing"):
        return compute_study(study, parse_profile(profile or "laptop"))
    return read_recorded(study, "laptop")
