"""Job execution on a Slurm cluster, through submitit. The store must be on a shared file system."""

import shutil
from collections.abc import Mapping, Sequence
from shlex import quote
from time import sleep
from typing import Any

import submitit
from submitit.core.utils import FailedJobError, UncompletedJobError

from cotlen.errors import CotlenError, require
from cotlen.jobs.base import JobSpec
from cotlen.jobs.groups import SINGLE_THREAD_ENVIRONMENT, JobGroup
from cotlen.utils.paths import get_home_directory
from cotlen.utils.progress import show_progress

DEFAULT_TIMEOUT_MINUTES = 240  # a job that times out or is pre-empted is requeued, and resumes
_MULTITHREADED_CPU_COUNT = 4


class _RequeueableJob(submitit.helpers.Checkpointable):
    """All state is in the store, so a requeued job only has to be called again."""

    def __init__(self, group: JobGroup) -> None:
        self.group = group

    def __call__(self) -> None:
        self.group.execute()


def submit_job_groups(groups: Sequence[JobGroup], options: Mapping[str, str], description: str) -> None:
    """Submit one Slurm job per group and wait for all. A failure or an interrupt cancels the rest."""
    require(shutil.which("sbatch"), "--slurm needs sbatch on the PATH")
    extra_options = dict(options)
    minutes = extra_options.pop("time", str(DEFAULT_TIMEOUT_MINUTES))
    require(minutes.isdecimal(), f"--sbatch time takes whole minutes, got {minutes!r}")
    executor = submitit.SlurmExecutor(get_home_directory() / "slurm", max_num_timeout=100)
    jobs = []
    try:
        for group in groups:
            executor.update_parameters(**_build_parameters(group.spec, int(minutes), extra_options))
            jobs.append(executor.submit(_RequeueableJob(group)))
        job_count = len(jobs)
        with show_progress(description) as update_progress:
            while jobs:
                sleep(1)
                for job in [job for job in jobs if job.done()]:
                    _require_success(job)
                    jobs.remove(job)
                update_progress(1 - len(jobs) / job_count)
    except FailedJobError as error:
        raise CotlenError(f"sbatch rejected a job: {str(error).strip().splitlines()[0]}") from None
    finally:
        for job in jobs:
            job.cancel(check=False)


def _build_parameters(
    spec: JobSpec, timeout_minutes: int, extra_options: Mapping[str, str]
) -> dict[str, Any]:
    """Return submitit's parameters for `spec`. The sbatch options in `extra_options` take precedence."""
    environment = {"COTLEN_HOME": str(get_home_directory())}
    resources = {"cpus-per-task": _MULTITHREADED_CPU_COUNT}
    if spec.resource_type == "core":
        environment |= SINGLE_THREAD_ENVIRONMENT
        resources["cpus-per-task"] = 1
    if spec.device == "cuda":
        resources["gpus-per-node"] = spec.gpu_count
    return {
        "job_name": f"cotlen-{spec.run_key}",
        "time": timeout_minutes,
        "setup": [f"export {name}={quote(value)}" for name, value in environment.items()],
        "additional_parameters": {**resources, **extra_options},
    }


def _require_success(job: submitit.Job) -> None:
    try:
        job.result()
    except UncompletedJobError:
        raise CotlenError(f"Slurm job {job.job_id} failed; its log is {job.paths.stderr}") from None
