"""The job scheduler: one worker per local core or GPU, or one Slurm job per run."""

import os
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread
from time import sleep

from loky import ProcessPoolExecutor, cpu_count

from cotlen.jobs.base import Job, ResourceType
from cotlen.jobs.cache import CachedJob
from cotlen.jobs.groups import SINGLE_THREAD_ENVIRONMENT, JobGroup, group_jobs
from cotlen.utils import machine
from cotlen.utils.paths import get_home_directory
from cotlen.utils.progress import show_progress

# loky restarts a worker whose memory grows, which happens whenever its next model is larger.
WORKER_ENVIRONMENT = {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e15"}


@dataclass(frozen=True)
class SchedulerConfig:
    """Where jobs execute, how many, and where their tables are cached."""

    slurm: Mapping[str, str] | None = None  # options for sbatch, which may be empty; None runs locally
    runs: int | None = None  # the maximum number of runs to execute
    parts: Path | None = None  # a directory that caches each job's table; a cached job is done
    seeds: int | None = None  # the maximum number of training seeds of each model

    def select_jobs(self, jobs: Sequence[Job]) -> list[Job]:
        """Return the `jobs` of each model's `seeds` lowest seeds, each in a `CachedJob` if `parts` is set."""
        model_seeds = defaultdict(set)
        for job in jobs:
            model_seeds[job.spec.model].add(job.spec.seed)
        jobs = [job for job in jobs if job.spec.seed in sorted(model_seeds[job.spec.model])[: self.seeds]]
        return [CachedJob(job.spec.model, job, self.parts.absolute()) if self.parts else job for job in jobs]


def run_jobs(jobs: Sequence[Job], description: str = "Working", config: SchedulerConfig | None = None) -> int:
    """Run the jobs in `jobs` that are not done, and return the number of runs that this took."""
    config = config or SchedulerConfig()
    groups = group_jobs(job for job in jobs if not job.is_done())[: config.runs]
    for group in groups:
        for job in group.jobs:
            job.validate()
    if not groups:
        return 0
    description = f"{description} ({len(groups)} runs)"
    if config.slurm is None:
        _run_locally(groups, description)
    else:
        from cotlen.jobs.slurm import submit_job_groups  # submitit is optional

        submit_job_groups(groups, config.slurm, description)
    return len(groups)


def get_worker_environments(resource_type: ResourceType) -> list[dict[str, str]]:
    """Return the environment variables of each worker that can run concurrently on `resource_type`."""
    if resource_type == "gpu":
        return [{"CUDA_VISIBLE_DEVICES": gpu} for gpu in machine.list_gpus()]
    return [SINGLE_THREAD_ENVIRONMENT] * cpu_count() if resource_type == "core" else [{}]


def _run_locally(groups: Sequence[JobGroup], description: str) -> None:
    for device in {group.spec.device for group in groups}:
        machine.require_device(device)
    with TemporaryDirectory() as progress_directory, show_progress(description) as update_progress:
        # Each worker writes its completed fraction to the group's progress file.
        progress_files = {Path(progress_directory, str(index)): group for index, group in enumerate(groups)}
        costs = {path: 1 + group.flops for path, group in progress_files.items()}
        for path in progress_files:
            path.touch()
        for resource_type in dict.fromkeys(group.spec.resource_type for group in groups):
            queue = deque(
                item for item in progress_files.items() if item[1].spec.resource_type == resource_type
            )
            for _ in _run_queue(queue, resource_type):
                completed_cost = sum(cost * float(path.read_text() or 0) for path, cost in costs.items())
                update_progress(completed_cost / sum(costs.values()))


def _run_queue(queue: deque[tuple[Path, JobGroup]], resource_type: ResourceType) -> Iterator[None]:
    """Submit each (progress file, group) to the next idle worker, yielding at least once a second."""
    common_environment = WORKER_ENVIRONMENT | {"COTLEN_HOME": str(get_home_directory())}
    pools = [
        ProcessPoolExecutor(1, env=common_environment | environment)
        for environment in get_worker_environments(resource_type)[: len(queue)]
    ]
    running: dict[Future[None], int] = {}  # the index of each future's pool
    try:
        while queue or running:
            for index in set(range(len(pools))) - set(running.values()):
                if queue:
                    running[pools[index].submit(_run_in_worker, *queue.popleft(), os.getpid())] = index
            for future in wait(running, 1.0, FIRST_COMPLETED).done:
                index = running.pop(future)
                future.result()
                if resource_type == "machine":  # vLLM frees its GPUs only when its process exits
                    pools[index].shutdown()
                    pools[index] = ProcessPoolExecutor(1, env=common_environment)
            yield
    finally:
        for pool in pools:
            pool.shutdown(kill_workers=True)


def _run_in_worker(progress_file: Path, group: JobGroup, parent_pid: int) -> None:
    def exit_with_parent() -> None:
        while os.name != "posix" or os.getppid() == parent_pid:
            sleep(0.5)
        os._exit(1)

    Thread(target=exit_with_parent, daemon=True).start()
    group.execute(lambda fraction: progress_file.write_text(str(fraction)))
