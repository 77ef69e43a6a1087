"""`shrunken.py` patches the package by name, so a rename must fail here and not only in the slow tests."""

import subprocess
import sys
from pathlib import Path

SCRIPT = """
import shrunken
from cotlen import store
from cotlen.rl.settings import PolicyOptimizationConfig, TaskRun
from cotlen.training.settings import Grid, Run

assert (PolicyOptimizationConfig().updates, TaskRun().bias.steps) == (2, 1)
run = Run()
assert (run.size.width, run.recipe.steps) == (8, 2)
table = store.results(run, Grid((8,), (2,)))
assert len(table) == 2
assert table["chain"].drop_nulls().str.ends_with("<2> 1 1 <END>").all()
assert table["chain"].count() > 0
"""


def test_patches_shrink_training_and_decoding():
    command = [sys.executable, "-c", f"import sys; sys.path.append({str(Path(__file__).parent)!r})\n{SCRIPT}"]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
