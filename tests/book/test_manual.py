"""Every command and snippet in the README and the manual runs, at smoke size, unless its comment says what it needs."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("book/manual/*.md"))]
SKIPPED_PREFIXES = ("make ", "pip install ")  # .ci/run, the site's fixture and test_install.py run these
SMOKE_OPTIONS = {
    **dict.fromkeys(["train", "run", "rl"], "--profile smoke"),
    "evaluate": "--questions 4",
    "sample": "--questions 2 --samples 2 --max-tokens 4",
    "bench": "--quick",
    "book": "--profile smoke",
}


def find_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.fixture
def working_directory(tmp_path):
    """A directory with the files that the manual's commands name."""
    rows = [
        {"question": f"q{i % 3}", "response": "So.\n" * i + f"The answer is {i % 2}.", "gold": "1"}
        for i in range(9)
    ]
    (tmp_path / "runs").mkdir()
    pl.DataFrame(rows).write_ndjson(tmp_path / "samples.jsonl")
    pl.DataFrame(rows).with_row_index("tokens", 1).write_ndjson(tmp_path / "runs" / "a.jsonl")
    (tmp_path / "checkpoints").mkdir()
    for step in (250, 500):
        table = pl.DataFrame(rows).with_columns(subject=pl.lit("algebra"))
        table.write_ndjson(tmp_path / "checkpoints" / f"step-{step}.jsonl")
    results = [
        {"q": row["question"], "output": {"text": row["response"]}, "label": row["gold"]} for row in rows
    ]
    (tmp_path / "out.json").write_text(json.dumps({"results": results}))
    problem = {
        "query": "f?",
        "prompt": "",
        "entry_point": "f",
        "test": "def check(candidate):\n assert candidate() == 1",
    }
    (tmp_path / "problems.jsonl").write_text(json.dumps(problem))
    return tmp_path


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page in PAGES if find_code_blocks(page, "sh")], ids=lambda page: page.stem
)
def test_a_pages_commands_run_in_order(page, working_directory):
    (working_directory / "notebooks").symlink_to(ROOT / "notebooks")
    env = os.environ | {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "JUPYTER_PREFER_ENV_PATH": "1",
    }
    for line in "".join(find_code_blocks(page, "sh")).splitlines():
        if (
            "# needs " in line
            or line.startswith(SKIPPED_PREFIXES)
            or ("leetcode" in line and not shutil.which("bwrap"))
        ):
            continue
        arguments = shlex.split(line, comments=True)
        if arguments[0] == "cotlen" and "--profile" not in arguments:
            arguments += SMOKE_OPTIONS.get(arguments[1], "").split()
        process = subprocess.run(arguments, cwd=working_directory, env=env, capture_output=True, text=True)
        assert process.returncode == 0, f"{line}\n{process.stderr}"
        if arguments[1] == "bench" and "--json" in arguments:
            rows = json.loads(process.stdout)
            assert {row["interface"] for row in rows} == {"function", "command", "notebook"}
            assert all(row["ratio"] > 0 and row["baseline"] and row["peak_mb"] for row in rows)


@pytest.mark.slow
@pytest.mark.xdist_group("site")
@pytest.mark.parametrize(
    "page", [page for page in PAGES if find_code_blocks(page, "python")], ids=lambda page: page.stem
)
def test_a_pages_python_runs(page, working_directory, site, site_store):
    code = "\n".join(
        ["import polars; frame = polars.read_ndjson('samples.jsonl')", *find_code_blocks(page, "python")]
    )
    env = os.environ | {"COTLEN_HOME": str(site_store)}  # which holds the default model already
    process = subprocess.run(
        [sys.executable, "-c", code], cwd=working_directory, env=env, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
