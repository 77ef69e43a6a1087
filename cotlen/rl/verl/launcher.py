"""Run verl's trainer on a private Ray instance that listens only on the loopback interface.

Usage: python -m cotlen.rl.verl.launcher HYDRA_OVERRIDE...
"""

import json
import os
import secrets
import subprocess
import sys
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from time import time_ns

import loky

from cotlen.errors import CotlenError, require
from cotlen.utils import machine

# Ray waits for these reservations with no timeout.
_TRANSFER_QUEUE_CPUS = 9  # one controller and eight storage units
_CPUS_PER_GPU = 3

_LOOPBACK_ENVIRONMENT = {
    # Despite its name, this applies on Linux too: it makes the node address loopback. Ray's servers, verl's
    # rollout servers and TransferQueue all bind to the node address. Passing `_node_ip_address="127.0.0.1"`
    # would not work, because Ray replaces that value with the external address.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "NCCL_SOCKET_IFNAME": "lo",
}
_NO_TELEMETRY_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_UPDATE_DOWNLOAD_COUNTS": "0",
}
# Inherited variables that would select another cluster, weaken authentication or override the workers' environment.
_REMOVED_PREFIXES = ("RAY_ADDRESS", "RAY_REDIS_", "RAY_AUTH_", "RAY_JOB_CONFIG_", "RAY_RUNTIME_ENV_HOOK")


def build_environment(inherited: Mapping[str, str], rendezvous_directory: Path) -> dict[str, str]:
    """Return the trainer's environment. The isolation settings override those in `inherited`."""
    return {
        **{name: value for name, value in inherited.items() if not name.startswith(_REMOVED_PREFIXES)},
        **_LOOPBACK_ENVIRONMENT,
        **_NO_TELEMETRY_ENVIRONMENT,
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        # torch.distributed's default TCP store listens on every interface, whatever MASTER_ADDR is.
        "DIST_INIT_METHOD": f"file://{rendezvous_directory / 'store'}",
    }


def build_trainer_command(overrides: Sequence[str]) -> list[str]:
    """Return the trainer's command line. Ray's settings come last, so they take precedence over `overrides`."""
    return [
        *(sys.executable, "-m", "verl.trainer.main_ppo"),
        *overrides,
        "++ray_kwargs.ray_init.address=local",  # starts a new instance even if a cluster is running
        "++ray_kwargs.ray_init.include_dashboard=false",
        f"++ray_kwargs.ray_init.num_cpus={loky.cpu_count()}",  # the count that `require_resources` checks
    ]


def require_resources(gpu_count: int) -> None:
    """Raise `CotlenError` unless this machine has the CPUs, packages and GPUs for a job on `gpu_count` GPUs."""
    required_cpus = _TRANSFER_QUEUE_CPUS + _CPUS_PER_GPU * gpu_count
    require(
        loky.cpu_count() >= required_cpus,
        f"a verl job with --gpus {gpu_count} needs {required_cpus} CPUs ({_TRANSFER_QUEUE_CPUS} for TransferQueue "
        f"and {_CPUS_PER_GPU} per GPU), but {loky.cpu_count()} are available. --dry-run works without them",
    )
    for package in ("verl", "vllm", "transfer_queue"):
        require(
            find_spec(package), f"a verl job needs {package}; see environment.yml. --dry-run works without it"
        )
    available_gpus = len(machine.list_gpus())
    require(
        available_gpus >= gpu_count,
        f"a verl job with --gpus {gpu_count} needs that many CUDA devices, but torch finds {available_gpus}",
    )


def run_trainer(overrides: Sequence[str]) -> None:
    """Run the job that `overrides` describe. Its metrics file is written beside its checkpoint directory."""
    settings = dict(override.partition("=")[::2] for override in overrides)
    require_resources(int(settings["trainer.n_gpus_per_node"]))
    directory = Path(json.loads(settings["trainer.default_local_dir"])).parent
    with TemporaryDirectory(prefix="cotlen-verl-") as rendezvous_directory:
        environment = build_environment(os.environ, Path(rendezvous_directory))
        # verl truncates this file, so each launch gets a new one.
        environment["VERL_FILE_LOGGER_PATH"] = str(directory / f"metrics-{time_ns()}.jsonl")
        exit_code = subprocess.run(
            build_trainer_command(overrides), cwd=directory, env=environment
        ).returncode
    require(exit_code == 0, f"verl exited with status {exit_code}; run the same command to resume")


if __name__ == "__main__":
    try:
        run_trainer(sys.argv[1:])
    except CotlenError as error:
        sys.exit(str(error))
