"""Job groups, the unit that both the local scheduler and Slurm execute."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from cotlen.jobs.base import Job, JobSpec
from cotlen.utils.progress import ProgressCallback, ignore_progress

# The environment of a process whose resource type is "core".
SINGLE_THREAD_ENVIRONMENT = dict.fromkeys(
    ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"], "1"
)


@dataclass(frozen=True)
class JobGroup:
    """The jobs that share one run. They execute in order in one process."""

    jobs: tuple[Job, ...]

    @property
    def spec(self) -> JobSpec:
        """The spec of the first job, whose run key and resources apply to the whole group."""
        return self.jobs[0].spec

    @property
    def flops(self) -> float:
        """The estimated FLOPs of the shared run and of all its evaluations."""
        return self.spec.run_flops + sum(job.spec.evaluation_flops for job in self.jobs)

    def execute(self, on_progress: ProgressCallback = ignore_progress) -> None:
        """Execute every job. Only the first reports progress, because it includes the run."""
        for index, job in enumerate(self.jobs):
            job.execute(on_progress if index == 0 else ignore_progress)
        on_progress(1.0)


def group_jobs(jobs: Iterable[Job]) -> list[JobGroup]:
    """Group `jobs` by run key, drop duplicates, and sort the groups by decreasing FLOPs."""
    jobs_by_run: dict[str, dict[str, Job]] = defaultdict(dict)
    for job in jobs:
        jobs_by_run[job.spec.run_key].setdefault(job.spec.evaluation_key, job)
    groups = [JobGroup(tuple(run_jobs.values())) for run_jobs in jobs_by_run.values()]
    return sorted(groups, key=lambda group: -group.flops)
