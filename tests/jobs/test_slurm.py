"""Submission to a mock executor, and to a real one-node Slurm in a network namespace with only loopback."""

import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import pytest
from submitit.core.utils import UncompletedJobError

import cotlen
from cotlen.errors import CotlenError
from cotlen.jobs import slurm
from cotlen.jobs.groups import JobGroup
from cotlen.jobs.training import TrainJob
from cotlen.studies.setups import SETUPS

SLURM_CONFIG = """
ClusterName=test
SlurmctldHost=node(127.0.0.1)
SlurmUser=root
AuthType=auth/none
CredType=cred/none
AuthInfo=cred_expire=5
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
MailProg=/bin/true
StateSaveLocation={0}
SlurmdSpoolDir={0}/spool
SlurmctldPidFile={0}/controller.pid
SlurmdPidFile={0}/node.pid
SlurmctldLogFile={0}/controller.log
SlurmdLogFile={0}/node.log
NodeName=node NodeAddr=127.0.0.1 CPUs=2
PartitionName=main Nodes=node Default=YES
"""
DRIVER_SCRIPT = """
import subprocess, threading, time
from dataclasses import replace
from cotlen.errors import CotlenError
from cotlen.studies.setups import SETUPS
from cotlen.jobs.scheduler import SchedulerConfig, run_jobs
from cotlen.utils.paths import get_home_directory

setup = SETUPS["smoke"]
jobs = replace(setup, seeds=(1,)).build_jobs("long", recipe=replace(setup.base.recipe, steps=2500))
jobs += setup.build_jobs("short")

def preempt_job():
    while not (checkpoints := list(get_home_directory().glob("work/*.safetensors"))):
        time.sleep(0.1)
    subprocess.run(["scancel", "--signal=USR2", f"--name=cotlen-{checkpoints[0].stem}"], check=True)

threading.Thread(target=preempt_job, daemon=True).start()
assert run_jobs(jobs, "Jobs", SchedulerConfig(slurm={"partition": "main", "time": "60"})) == 3
assert all(job.is_done() for job in jobs)
assert "Requeued job" in "".join(log.read_text() for log in get_home_directory().glob("slurm/*.out"))
try:
    run_jobs(replace(setup, seeds=(9,)).build_jobs("rejected"), "Jobs", SchedulerConfig(slurm={"partition": "none"}))
except CotlenError as error:
    print(error)
"""
FREQUENT_CHECKPOINT_SCRIPT = "from cotlen import store\nstore.CHECKPOINT_INTERVAL_SECONDS = 1\n"


@pytest.fixture
def executor(monkeypatch):
    executor = Mock()
    monkeypatch.setattr(slurm.submitit, "SlurmExecutor", lambda *args, **kwargs: executor)
    monkeypatch.setattr(shutil, "which", lambda name: name)
    monkeypatch.setattr(slurm, "sleep", lambda seconds: None)
    return executor


def create_group(device):
    setup = SETUPS["smoke"]
    return JobGroup((TrainJob("a", replace(setup.base, device=device), setup.build_grid()),))


def test_each_job_requests_its_resources_and_the_users_options(executor, monkeypatch):
    monkeypatch.setenv("COTLEN_HOME", "/shared/my store")
    slurm.submit_job_groups(
        [create_group("cpu"), create_group("cuda")], {"partition": "main", "time": "60"}, ""
    )
    cpu, cuda = (call.kwargs for call in executor.update_parameters.call_args_list)
    assert cpu["additional_parameters"] == {"cpus-per-task": 1, "partition": "main"}
    assert cuda["additional_parameters"] == {"cpus-per-task": 4, "gpus-per-node": 1, "partition": "main"}
    assert cpu["time"] == cuda["time"] == 60
    assert "export OMP_NUM_THREADS=1" in cpu["setup"]
    assert cuda["setup"] == ["export COTLEN_HOME='/shared/my store'"]


def test_a_failed_job_names_its_log_and_cancels_the_rest(executor):
    failed, running = Mock(job_id="7"), Mock()
    failed.result.side_effect = UncompletedJobError()
    failed.paths.stderr = "7.err"
    running.done.side_effect = [False, True]
    executor.submit.side_effect = [failed, running]
    with pytest.raises(CotlenError, match=r"job 7 failed; its log is 7\.err"):
        slurm.submit_job_groups([create_group("cpu")] * 2, {}, "")
    running.cancel.assert_called_once()


@pytest.mark.slow
@pytest.mark.skipif(
    not all(map(shutil.which, ["slurmctld", "slurmd", "sbatch", "bwrap", "ip"])) or os.geteuid(),
    reason="needs Slurm, bubblewrap and iproute2, as root",
)
def test_all_jobs_finish_on_slurm_although_a_job_is_preempted(tmp_path):
    (tmp_path / "slurm.conf").write_text(SLURM_CONFIG.format(tmp_path))
    (tmp_path / "driver.py").write_text(DRIVER_SCRIPT)
    (tmp_path / "sitecustomize.py").write_text(FREQUENT_CHECKPOINT_SCRIPT)
    sandbox_command = [
        "bwrap",
        "--dev-bind",
        "/",
        "/",
        "--proc",
        "/proc",
        "--unshare-net",
        "--unshare-pid",
        "--unshare-uts",
    ]
    sandbox_command += ["--hostname", "node", "--die-with-parent", "--cap-add", "ALL"]
    # Slurm resolves no address unless the machine has one besides 127.0.0.1.
    script = 'ip address add 127.0.0.2/8 dev lo && slurmctld && slurmd && "$0" driver.py'
    python_path = os.pathsep.join([str(tmp_path), str(Path(cotlen.__file__).parents[1])])
    env = os.environ | {"SLURM_CONF": str(tmp_path / "slurm.conf"), "PYTHONPATH": python_path}
    process = subprocess.run(
        [*sandbox_command, "sh", "-c", script, sys.executable],
        cwd=tmp_path,
        env=env,
        capture_output=True,
        text=True,
        timeout=400,
    )
    assert process.returncode == 0, process.stderr
    assert "sbatch rejected a job" in process.stdout and "partition" in process.stdout
