"""The launcher's environment and checks. The trainer process is mocked, so Ray is never started."""

import json
import runpy
import shlex
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from cotlen import store
from cotlen.errors import CotlenError
from cotlen.rl.recipes import RecipeOptions, prepare_verl_job
from cotlen.rl.settings import TaskRun
from cotlen.rl.verl import job as verl_job
from cotlen.rl.verl import launcher

UNSAFE_ENVIRONMENT = {
    "RAY_ADDRESS": "auto",
    "RAY_AUTH_MODE": "disabled",
    "RAY_AUTH_TOKEN": "shared",
    "RAY_AUTH_SKIP_METRICS": "1",
    "RAY_JOB_CONFIG_JSON_ENV_VAR": "{}",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1",
    "RAY_USAGE_STATS_ENABLED": "1",
    "VLLM_HOST_IP": "0.0.0.0",
    "VLLM_NO_USAGE_STATS": "0",
    "GLOO_SOCKET_IFNAME": "eth0",
    "NCCL_SOCKET_IFNAME": "eth0",
    "DIST_INIT_METHOD": "env://",
}


@pytest.fixture
def run_process(monkeypatch):
    """Describe a machine with 15 CPUs, 2 GPUs and all packages, and return the mock of `subprocess.run`."""
    mock = Mock(return_value=SimpleNamespace(returncode=0))
    monkeypatch.setattr("subprocess.run", mock)
    monkeypatch.setattr("loky.cpu_count", lambda: 15)
    monkeypatch.setattr("cotlen.utils.machine.list_gpus", lambda: ["0", "1"])
    monkeypatch.setattr(launcher, "find_spec", lambda name: name != "flash_attn")
    return mock


@pytest.fixture
def job_directory(tmp_path):
    directory = tmp_path / "a job, with = signs"
    directory.mkdir()
    checkpoints = json.dumps(str(directory / "checkpoints"))
    overrides = ["trainer.n_gpus_per_node=2", f"trainer.default_local_dir={checkpoints}"]
    (directory / "overrides.json").write_text(json.dumps(overrides))
    return directory


def test_a_launch_is_isolated_whatever_the_inherited_environment(run_process, job_directory, monkeypatch):
    for name, value in (UNSAFE_ENVIRONMENT | {"HF_HOME": "models"}).items():
        monkeypatch.setenv(name, value)
    verl_job.launch_job(job_directory)
    verl_job.launch_job(job_directory)
    first, second = (call.kwargs["env"] for call in run_process.call_args_list)
    assert [name for name, value in UNSAFE_ENVIRONMENT.items() if first.get(name) == value] == []
    expected = {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_AUTH_MODE": "token",
        "RAY_USAGE_STATS_ENABLED": "0",
        "VLLM_HOST_IP": "127.0.0.1",
        "GLOO_SOCKET_IFNAME": "lo",
        "NCCL_SOCKET_IFNAME": "lo",
        "HF_HOME": "models",
    }
    assert {name: first[name] for name in expected} == expected
    for name in ("RAY_AUTH_TOKEN", "DIST_INIT_METHOD", "VERL_FILE_LOGGER_PATH"):
        assert first[name] != second[name]
    assert len(first["RAY_AUTH_TOKEN"]) == 64 and first["DIST_INIT_METHOD"].startswith("file:///")
    assert Path(first["VERL_FILE_LOGGER_PATH"]).parent == job_directory
    assert run_process.call_args.args[0][-3:] == [
        "++ray_kwargs.ray_init.address=local",
        "++ray_kwargs.ray_init.include_dashboard=false",
        "++ray_kwargs.ray_init.num_cpus=15",
    ]


def test_the_printed_command_is_isolated_too(run_process, job_directory, monkeypatch):
    _, flag, module, *arguments = shlex.split(verl_job.format_command(job_directory))
    assert (flag, module) == ("-m", launcher.__name__)
    monkeypatch.setattr(sys, "argv", [module, *arguments])
    monkeypatch.setattr("importlib.util.find_spec", launcher.find_spec)
    runpy.run_path(launcher.__file__, run_name="__main__")
    assert run_process.call_args.kwargs["env"]["RAY_AUTH_MODE"] == "token"


@pytest.mark.parametrize(
    ("target", "replacement", "message"),
    [
        ("loky.cpu_count", lambda: 14, "needs 15 CPUs.* 14 are available"),
        ("cotlen.utils.machine.list_gpus", lambda: ["0"], "torch finds 1"),
        (f"{launcher.__name__}.find_spec", lambda name: name != "vllm", "needs vllm"),
    ],
)
def test_a_machine_without_the_resources_is_refused_before_any_work(
    run_process, job_directory, monkeypatch, target, replacement, message
):
    monkeypatch.setattr(target, replacement)
    monkeypatch.setattr(store, "train", Mock(side_effect=AssertionError("the base model was trained")))
    with pytest.raises(CotlenError, match=message):
        verl_job.launch_job(job_directory)
    with pytest.raises(CotlenError, match=message):
        prepare_verl_job(TaskRun(), RecipeOptions(engine="verl", gpus=2))
    run_process.assert_not_called()


def test_a_failed_trainer_reports_its_exit_status(run_process, job_directory):
    run_process.return_value.returncode = 3
    with pytest.raises(CotlenError, match="status 3"):
        verl_job.launch_job(job_directory)
