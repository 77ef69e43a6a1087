"""A pool of math-verify processes, each of which ends itself at the time limit.

They are plain subprocesses, which need neither a main guard, nor signals, nor the main thread.
"""

import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import Future
from functools import lru_cache
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Lock, Thread
from typing import Any

TIMEOUT_SECONDS = 5.0  # seconds for one formula
TIMED_OUT = "timed out"
_IDLE_TIMEOUT_SECONDS = 60.0  # seconds after which an idle worker exits
_WORKER_VARIABLE = "COTLEN_GRADING_WORKER"
_DEPENDENCIES = ("math_verify", "latex2sympy2_extended", "antlr4", "sympy", "mpmath")
# A worker's import path is the standard library, then the dependencies' directories, then site-packages.
_BOOTSTRAP = (
    "import runpy, site, sys; del sys.argv[0]; sys.path += sys.argv[2:]; site.main(); "
    "runpy.run_path(sys.argv[0], run_name='__main__')"
)


def _find_dependency_directories() -> list[str]:
    """Return the entries of `sys.path` that hold a package in `_DEPENDENCIES`.

    Other entries can hold the caller's script, which a worker would rerun if it has a module's name.
    """
    return [
        os.path.abspath(entry)
        for entry in sys.path
        if any(os.path.isfile(Path(entry, package, "__init__.py")) for package in _DEPENDENCIES)
    ]


def get_worker_environment() -> dict[str, str]:
    """Return this process's environment without PYTHONPATH, and with the variable that marks a worker."""
    return {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | {
        _WORKER_VARIABLE: "1"
    }


class Checker:
    def __init__(self, timeout: float = TIMEOUT_SECONDS) -> None:
        self._timeout = timeout
        self._requests: SimpleQueue[tuple[tuple[str, ...], Future[Any]]] = SimpleQueue()
        self.submit = lru_cache(maxsize=1 << 16)(self._enqueue)
        for _ in range(min(4, os.cpu_count() or 1)):
            Thread(target=self._serve_requests, daemon=True).start()

    def _enqueue(self, *request: str) -> Future[Any]:
        """Return a future for the worker's result of `request`, which is `TIMED_OUT` after a timeout."""
        future: Future[Any] = Future()
        self._requests.put((request, future))
        return future

    def _serve_requests(self) -> None:
        while True:
            request, future = self._requests.get()
            try:
                with self._start_worker() as process:
                    while self._exchange_request(process, request, future):
                        request, future = self._requests.get(timeout=_IDLE_TIMEOUT_SECONDS)
            except Empty:
                pass
            except Exception as error:
                self.submit.cache_clear()
                if not future.done():
                    future.set_exception(error)

    def _start_worker(self) -> subprocess.Popen[str]:
        if _WORKER_VARIABLE in os.environ:
            raise OSError(f"a grading worker cannot start workers, and {_WORKER_VARIABLE} is set")
        script = str(Path(__file__).with_name("worker.py"))
        command = [sys.executable, "-P", "-S", "-c", _BOOTSTRAP, script, str(self._timeout)]
        command += _find_dependency_directories()
        process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
            env=get_worker_environment(),
            process_group=0,  # an interrupt meant for a notebook's cell must not reach it
        )
        assert process.stdout
        if process.stdout.readline() != "ready\n":
            process.communicate()
            raise OSError(f"math-verify did not start. To see why, run: {shlex.join(command)}")
        return process

    @staticmethod
    def _exchange_request(
        process: subprocess.Popen[str], request: tuple[str, ...], future: Future[Any]
    ) -> bool:
        """Send `request`, set the result of `future`, and return whether `process` is still running."""
        assert process.stdin and process.stdout
        print(json.dumps(request), file=process.stdin, flush=True)
        line = process.stdout.readline()
        future.set_result(json.loads(line) if line else TIMED_OUT)
        return bool(line)


_checkers: dict[int, Checker] = {}
_lock = Lock()


def submit_request(*request: str) -> Future[Any]:
    """Submit `request` to this process's pool. A forked child has none of its parent's threads, so it gets its own."""
    pid = os.getpid()
    if pid not in _checkers:
        with _lock:
            if pid not in _checkers:
                _checkers[pid] = Checker()
    return _checkers[pid].submit(*request)
