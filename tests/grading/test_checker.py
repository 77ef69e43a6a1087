"""Workers import no module of the caller, and never start workers."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import cotlen
from cotlen.grading import checker

REPOSITORY = str(Path(cotlen.__file__).parents[1])

# The depth guard ends a rerun before it imports cotlen, so a regression cannot fork without limit.
SCRIPT = """
import os
depth = int(os.environ.get("TEST_DEPTH", "0"))
with open(os.environ["TEST_LOG"], "a") as log:
    print(depth, file=log)
if depth:
    os._exit(1)
os.environ["TEST_DEPTH"] = "1"
import cotlen
print(cotlen.grade(r"\\boxed{x+x}", "2x"))
"""


@pytest.mark.parametrize(
    ("module_name", "python_path"),
    [("timeit", []), ("sympy", ["."]), ("gmpy2", [""]), ("math_verify", ["{directory}"])],
)
def test_a_script_named_like_a_worker_import_runs_once(tmp_path, module_name, python_path):
    script, log = tmp_path / f"{module_name}.py", tmp_path / "depths.txt"
    script.write_text(SCRIPT)
    entries = [entry.format(directory=tmp_path) for entry in python_path]
    environment = os.environ | {"TEST_LOG": str(log), "PYTHONPATH": os.pathsep.join([*entries, REPOSITORY])}
    result = subprocess.run(
        [sys.executable, script], cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=120
    )
    assert log.read_text() == "0\n"
    assert result.stdout == "True\n", result.stderr


def test_workers_find_dependencies_that_only_the_caller_has_on_its_path(tmp_path, monkeypatch):
    package = tmp_path / "math_verify"
    package.mkdir()
    (package / "__init__.py").write_text(
        "LatexExtractionConfig = dict\ndef parse(*args, **kwargs): return ['from the added directory']\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert checker.Checker().submit("key", "(x)").result() == "from the added directory"


def test_a_worker_cannot_start_workers(monkeypatch):
    for name, value in checker.get_worker_environment().items():
        monkeypatch.setenv(name, value)
    with pytest.raises(OSError, match="cannot start workers"):
        checker.Checker().submit("key", "x").result()
