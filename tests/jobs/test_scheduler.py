import json
import os
import subprocess
import sys
import time
from dataclasses import replace

import pytest
import torch
from filelock import FileLock

from cotlen import store
from cotlen.errors import CotlenError
from cotlen.jobs.groups import group_jobs
from cotlen.jobs.scheduler import SchedulerConfig, run_jobs
from cotlen.jobs.training import TrainJob
from cotlen.studies.setups import SETUPS
from cotlen.training.settings import Size

SETUP = SETUPS["smoke"]
LONG_RUN_SCRIPT = """
from dataclasses import replace
from cotlen.jobs.scheduler import run_jobs
from cotlen.studies.setups import SETUPS
setup = replace(SETUPS["smoke"], seeds=(1,))
run_jobs(setup.build_jobs("endless", recipe=replace(setup.base.recipe, steps=20_000)))
"""


def test_a_run_in_a_worker_equals_one_in_this_process(tmp_path, monkeypatch):
    run_jobs([TrainJob("a", SETUP.base, SETUP.build_grid())])
    worker_results = store.results(SETUP.base, SETUP.build_grid())
    monkeypatch.setenv("COTLEN_HOME", str(tmp_path / "other"))
    assert store.results(SETUP.base, SETUP.build_grid()).equals(worker_results)


def test_a_workers_error_reaches_the_caller():
    with pytest.raises(CotlenError, match="diverged"):
        run_jobs(
            [
                TrainJob(
                    "a",
                    replace(SETUP.base, recipe=replace(SETUP.base.recipe, learning_rate=1e30)),
                    SETUP.build_grid(),
                )
            ]
        )


def test_workers_stop_when_their_parent_is_killed(empty_store):
    parent = subprocess.Popen([sys.executable, "-c", LONG_RUN_SCRIPT], stderr=subprocess.DEVNULL)
    while not (locks := list(empty_store.glob("work/*.lock"))) and parent.poll() is None:
        time.sleep(0.1)
    time.sleep(0.5)
    parent.kill()
    parent.wait()
    with FileLock(locks[0], timeout=60):
        assert store.list_run_directories() == []


def run_probe_jobs(directory, resource_type, job_count, config=None):
    """Run `job_count` jobs that train nothing, and return the environment of each one's worker process."""

    class ProbeJob(TrainJob):
        @property
        def spec(self):
            return replace(TrainJob(self.model, self.run, self.grid).spec, resource_type=resource_type)

        def execute(self, on_progress):
            names = ["CUDA_VISIBLE_DEVICES", "OMP_NUM_THREADS", "POLARS_MAX_THREADS", "COTLEN_HOME"]
            observed = {name: os.environ.get(name) for name in names} | {"pid": os.getpid()}
            (directory / f"{self.run.seed}.json").write_text(json.dumps(observed))

    run_jobs(
        [ProbeJob("a", replace(SETUP.base, seed=seed), SETUP.build_grid()) for seed in range(job_count)],
        "Probing",
        config,
    )
    return [json.loads(path.read_text()) for path in sorted(directory.glob("*.json"))]


def test_each_gpu_gets_a_process_that_sees_only_it(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    workers = {(job["pid"], job["CUDA_VISIBLE_DEVICES"]) for job in run_probe_jobs(tmp_path, "gpu", 3)}
    assert sorted(device for _, device in workers) == ["3", "5"]


def test_a_cpu_worker_has_one_thread_and_the_absolute_store_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COTLEN_HOME", "relative")
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    [job] = run_probe_jobs(tmp_path, "core", 2, SchedulerConfig(runs=1))
    assert (job["OMP_NUM_THREADS"], job["POLARS_MAX_THREADS"]) == ("1", "1")
    assert job["COTLEN_HOME"] == str(tmp_path / "relative")


def test_each_whole_machine_job_gets_a_new_process(tmp_path):
    assert len({job["pid"] for job in run_probe_jobs(tmp_path, "machine", 2)}) == 2


def test_jobs_are_grouped_by_run_without_duplicates_and_the_costliest_is_first():
    small = TrainJob("small", SETUP.base, SETUP.build_grid())
    second_grid = replace(small, grid=SETUP.build_grid(questions=3))
    large = TrainJob("large", replace(SETUP.base, size=Size(2, 32, 2)), SETUP.build_grid())
    groups = group_jobs([small, large, replace(small, model="duplicate"), second_grid])
    assert [group.jobs for group in groups] == [(large,), (small, second_grid)]


def test_an_invalid_grid_is_rejected_before_any_training(empty_store):
    with pytest.raises(CotlenError, match="context"):
        run_jobs([TrainJob("a", SETUP.base, SETUP.build_grid(difficulties=(40,)))])
    assert not empty_store.exists()
