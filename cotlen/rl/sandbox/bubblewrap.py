"""Run a model's program under bubblewrap, and return the values of its calls as JSON data."""

import errno
import json
import os
import platform
import shutil
import struct
import subprocess
import sys
import sysconfig
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from cotlen.errors import require

# System calls that create a process, a thread or a socket, or allocate memory outside RLIMIT_AS:
# clone, fork, vfork, socket, socketpair, memfd_create, shmget, msgget, semget, mq_open, add_key.
_DENIED_SYSCALLS = {
    "x86_64": (0xC000003E, (56, 57, 58, 41, 53, 319, 29, 68, 64, 240, 248)),
    "aarch64": (0xC00000B7, (220, 198, 199, 279, 194, 186, 190, 180, 217)),
}
_FIRST_DENIED_SYSCALL = 424  # all higher numbers (clone3, io_uring) are denied too; Python needs none


@dataclass(frozen=True)
class Limits:
    seconds: int = 30  # CPU time for all of a problem's tests; the wall-clock timeout is three times this
    memory: int = 2**30
    output: int = 2**23


def _build_seccomp_filter() -> bytes:
    """Return the seccomp BPF program. RLIMIT_NPROC is not enforced in a sandbox that root started."""
    load, jump_if_equal, jump_if_at_least, return_value = 0x20, 0x15, 0x35, 0x06
    deny, allow = (return_value, 0, 0, 0x50000 | errno.ENOSYS), (return_value, 0, 0, 0x7FFF0000)
    architecture, calls = _DENIED_SYSCALLS[platform.machine()]
    program = [
        (load, 0, 0, 4),
        (jump_if_equal, 1, 0, architecture),
        deny,
        (load, 0, 0, 0),
        (jump_if_at_least, 0, 1, _FIRST_DENIED_SYSCALL),
        deny,
    ]
    for call in calls:
        program += [(jump_if_equal, 0, 1, call), deny]
    return b"".join(struct.pack("HBBI", *instruction) for instruction in [*program, allow])


@cache
def _build_command() -> list[str]:
    """Return the bwrap command, which mounts only system libraries and Python's standard library, read-only."""
    bwrap = shutil.which("bwrap")
    require(
        bwrap and platform.machine() in _DENIED_SYSCALLS,
        "programs are run only in a sandbox, which needs bubblewrap (bwrap) on Linux, x86-64 or Arm",
    )
    prefix, library = Path(sys.base_prefix), Path(sysconfig.get_path("stdlib"))
    sandbox_library = Path("/python") / library.relative_to(prefix)
    python = Path(sys.executable).resolve()
    mounts = {path: path for path in ("/lib", "/lib64", "/usr/lib", "/usr/lib64", "/dev/null")}
    mounts |= {
        "/python/lib": str(prefix / "lib"),
        str(sandbox_library): str(library),
        "/python/bin/python": str(python),
    }
    command = [
        str(bwrap),
        "--unshare-all",
        "--unshare-user",
        "--die-with-parent",
        "--new-session",
        "--clearenv",
    ]
    command += ["--uid", "65534", "--gid", "65534", "--cap-drop", "ALL", "--hostname", "sandbox"]
    for target, source in mounts.items():
        command += ["--dev-bind" if target == "/dev/null" else "--ro-bind-try", source, target]
    if (library / "site-packages").is_dir():
        command += [
            "--tmpfs",
            str(sandbox_library / "site-packages"),
            "--remount-ro",
            str(sandbox_library / "site-packages"),
        ]
    if (spec := find_spec("sortedcontainers")) and spec.origin:  # LeetCode provides it
        command += ["--ro-bind", str(Path(spec.origin).parent), "/packages/sortedcontainers"]
    return [*command, "--setenv", "LD_LIBRARY_PATH", "/python/lib", "--remount-ro", "/", "--chdir", "/"]


def run_program(
    prelude: str, program: str, calls: list[str], limits: Limits | None = None
) -> list[Any] | None:
    """Return the JSON value of each call, or None if the program fails or exceeds `limits`."""
    limits = limits or Limits()
    request = json.dumps({"prelude": prelude, "program": program, "calls": calls, **vars(limits)}).encode()
    runner = Path(__file__).with_name("runner.py").read_text(encoding="utf-8")
    with TemporaryFile() as filter_file, TemporaryFile() as output:
        filter_file.write(_build_seccomp_filter())
        filter_file.seek(0)
        try:
            process = subprocess.run(
                [
                    *_build_command(),
                    "--seccomp",
                    str(filter_file.fileno()),
                    "/python/bin/python",
                    "-I",
                    "-S",
                    "-c",
                    runner,
                ],
                input=request,
                stdout=output,
                stderr=subprocess.PIPE,
                pass_fds=[filter_file.fileno()],
                env={},
                timeout=3 * limits.seconds,
            )
        except subprocess.TimeoutExpired:
            return None
        # The runner closes standard error before the program starts, so any output there is from bwrap.
        require(
            not process.stderr,
            f"the sandbox cannot start: {os.fsdecode(process.stderr).strip().splitlines()[-1:]}",
        )
        output.seek(0)
        try:
            values = json.loads(output.read(limits.output))
        except (ValueError, RecursionError):
            return None
    return values if isinstance(values, list) else None
