import json
import subprocess
import sys
from pathlib import Path

import jupytext
import psutil
import pytest
from filelock import FileLock

from cotlen.errors import CotlenError
from cotlen.gpu import runner
from cotlen.gpu.items import ITEMS, get_result_path
from cotlen.studies import STUDIES

SUCCEED = "result.write_text('{}')"
CRASH = "print('out of memory', flush=True); os._exit(1)"
HANG = (
    "child = subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(60)']);"
    "print(child.pid, flush=True); child.wait()"
)


@pytest.fixture
def run_scripts(tmp_path, monkeypatch):
    """Run items that are replaced by the given scripts, and return each item's outcome."""

    def run(scripts, timeout_seconds=60):
        def build_command(name, directory, profile):
            prelude = "import os, pathlib, subprocess, sys; result = pathlib.Path(sys.argv[1]); "
            return [sys.executable, "-c", prelude + scripts[name], get_result_path(name, directory, profile)]

        monkeypatch.setattr(runner, "_build_command", build_command)
        outcomes = runner.run_missing_items(tmp_path, timeout_seconds, "smoke", list(scripts))
        return {outcome.item: outcome for outcome in outcomes}

    return run


def test_items_start_with_the_most_valuable_and_cover_every_study():
    assert list(ITEMS)[:6] == ["fast-path", "training-benchmark", "pilot", "figure-1a", "scaling", "rl"]
    assert set(STUDIES) < set(ITEMS)


def test_a_failed_item_does_not_stop_the_next_and_only_it_is_rerun(run_scripts):
    first = run_scripts({"rl": SUCCEED, "pilot": CRASH})
    assert [(name, outcome.status) for name, outcome in first.items()] == [
        ("pilot", "failed"),
        ("rl", "done"),
    ]
    assert "out of memory" in first["pilot"].path.read_text()
    second = run_scripts({"pilot": SUCCEED, "rl": CRASH})
    assert [outcome.status for outcome in second.values()] == ["done", "done earlier"]


def test_the_time_limit_kills_an_item_with_its_children_and_keeps_finished_results(run_scripts):
    run_scripts({"fast-path": SUCCEED})
    outcomes = run_scripts({"fast-path": CRASH, "pilot": HANG, "rl": SUCCEED}, timeout_seconds=3)
    assert [outcome.status for outcome in outcomes.values()] == ["done earlier", "timed out", "not started"]
    child_id = int(outcomes["pilot"].path.read_text())
    assert not psutil.pid_exists(child_id) or psutil.Process(child_id).status() == psutil.STATUS_ZOMBIE


@pytest.mark.parametrize(
    ("arguments", "message"),
    [((0, "smoke"), "above 0"), ((60, "laptop"), "gpu or smoke"), ((60, "smoke", ["plot"]), "unknown item")],
)
def test_invalid_arguments_are_refused_before_anything_is_written(tmp_path, arguments, message):
    with pytest.raises(CotlenError, match=message):
        list(runner.run_missing_items(tmp_path / "results", *arguments))
    assert not (tmp_path / "results").exists()


def test_a_second_runner_on_one_directory_is_refused(tmp_path, run_scripts):
    with FileLock(tmp_path / "logs" / "runner.lock"), pytest.raises(CotlenError, match="another"):
        run_scripts({"pilot": SUCCEED})


@pytest.mark.slow
def test_the_colab_notebook_runs_the_items_and_archives_their_results(tmp_path):
    source = Path(__file__).parents[2] / "notebooks" / "gpu" / "colab.py"
    jupytext.write(jupytext.read(source), tmp_path / "colab.ipynb")
    items = ["fast-path", "training-benchmark", "pilot", "figure-1a", "rl", "paper-recipe"]
    parameters = json.dumps({"profile": "smoke", "items": items, "results": str(tmp_path / "results")})
    command = [sys.executable, "-m", "papermill", "colab.ipynb", "colab.ipynb", "-y", parameters]
    subprocess.run(command, cwd=tmp_path, check=True)
    documents = {
        name: json.loads(get_result_path(name, tmp_path / "results", "smoke").read_text()) for name in items
    }
    assert "u-arithmetic" in [finding["id"] for finding in documents["figure-1a"]["result"]]
    assert "<figure" in (tmp_path / "results" / "figure-1a-smoke.ipynb").read_text()
    assert (tmp_path / "results.zip").stat().st_size > 10_000
