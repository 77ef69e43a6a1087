import errno
import json
import os
import signal
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import pytest

from cotlen import store
from cotlen.errors import CotlenError
from cotlen.tasks import Arithmetic
from cotlen.training import keys, trainer
from cotlen.training.keys import compute_run_key
from cotlen.training.settings import Grid, Lessons, Recipe, Run, Size
from cotlen.utils.files import write_atomically
from cotlen.utils.serialization import neutral

RUN = Run(Arithmetic(1, 4, 2), Size(1, 16, 2), Recipe(steps=110, batch_size=4, bucket_count=2))
TRAIN_SCRIPT = f"""
import os, sys
from cotlen import store
from cotlen.tasks import Arithmetic
from cotlen.training.settings import *
store.CHECKPOINT_INTERVAL_SECONDS = 0
def on_progress(fraction):
    print(fraction, flush=True)
    if sys.argv[1:] and fraction > 0.5:
        os.kill(os.getpid(), 9)
store.train({RUN!r}, on_progress)
"""


def train_and_read_weights(run=RUN, on_progress=lambda _: None):
    return (store.train(run, on_progress) / "model.safetensors").read_bytes()


@pytest.fixture
def expected_weights(tmp_path):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("COTLEN_HOME", str(tmp_path / "elsewhere"))
        return train_and_read_weights()


def test_nothing_is_trained_or_evaluated_twice(monkeypatch):
    grid = Grid((3,), (1,), 5)
    first = store.results(RUN, grid)
    monkeypatch.delattr(trainer, "Trainer")
    monkeypatch.delattr("cotlen.training.evaluation.evaluate_grid")
    assert store.results(RUN, grid).equals(first)


def test_a_killed_run_resumes_to_the_same_weights(expected_weights, empty_store):
    assert (
        subprocess.run([sys.executable, "-c", TRAIN_SCRIPT, "kill"], capture_output=True).returncode
        == -signal.SIGKILL
    )
    assert store.list_run_directories() == []
    progress = []
    assert train_and_read_weights(on_progress=progress.append) == expected_weights
    assert progress == [1.0]  # only the last block was left
    assert not list(empty_store.glob("work/*.safetensors"))


def test_two_processes_train_a_run_only_once(expected_weights):
    processes = [
        subprocess.Popen([sys.executable, "-c", TRAIN_SCRIPT], stdout=subprocess.PIPE, text=True)
        for _ in range(2)
    ]
    assert sorted(len(process.communicate()[0].split()) for process in processes) == [0, 3]
    assert [process.returncode for process in processes] == [0, 0]
    assert train_and_read_weights() == expected_weights


@pytest.mark.parametrize("failing_write", [2, 4])  # a saved state, and the finished model
def test_a_full_disk_keeps_the_last_checkpoint(expected_weights, empty_store, failing_write):
    write_bytes = Path.write_bytes
    write_numbers = iter(range(1, 9))

    def write_until_full(path, content):
        if next(write_numbers) == failing_write:
            write_bytes(path, content[:100])
            raise OSError(errno.ENOSPC, "No space left on device")
        return write_bytes(path, content)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(store, "CHECKPOINT_INTERVAL_SECONDS", 0)
        patch.setattr(Path, "write_bytes", write_until_full)
        store.train(RUN)
    assert store.list_run_directories() == list(empty_store.rglob("*.draft")) == []
    progress = []
    assert train_and_read_weights(on_progress=progress.append) == expected_weights
    assert len(progress) == 4 - failing_write


def test_a_run_is_found_by_a_prefix_of_its_key_with_its_settings():
    run = replace(RUN, lessons=Lessons(step_sizes=(1, 1, 2, 2)), parents=("abc",))
    directory = store.train(run)
    assert store.find_run(directory.name[:5]) == store.find_run(str(directory)) == (directory, run)
    assert {file.suffix for file in directory.iterdir()} == {".json", ".safetensors"}
    with pytest.raises(CotlenError, match="no run 'zz'"):
        store.find_run("zz")


def test_a_later_format_is_rejected(tmp_path):
    (tmp_path / "run.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(CotlenError, match="later cotlen"):
        store.find_run(str(tmp_path))


def test_every_setting_that_affects_the_weights_changes_the_key(monkeypatch):
    changes = [{"seed": 1}, {"device": "cuda"}, {"parents": ("a",)}, {"size": replace(RUN.size, loops=2)}]
    changes += [{"recipe": replace(RUN.recipe, learning_rate=1e-3)}, {"lessons": Lessons(error_rate=0.1)}, {}]
    run_keys = {compute_run_key(replace(RUN, **change)) for change in changes}
    monkeypatch.setitem(keys.VERSIONS, "soap", 99)
    run_keys.add(compute_run_key(RUN))
    original_steps = Arithmetic.steps
    monkeypatch.setattr(
        Arithmetic, "steps", lambda *args: [(q, (a + 1) % 10) for q, a in original_steps(*args)]
    )
    run_keys.add(compute_run_key(RUN))
    assert len(run_keys) == len(changes) + 2


def test_a_users_task_gets_a_new_key_when_a_variable_that_it_reads_changes():
    offset = 0

    @dataclass(frozen=True)
    class Shifted(Arithmetic):
        def steps(self, questions, step):
            return [(question, (answer + offset) % 10) for question, answer in super().steps(questions, step)]

    run = replace(RUN, task=Shifted(1, 4, 2))
    original_key = compute_run_key(run)
    offset = 1
    assert compute_run_key(run) != original_key


def test_a_new_setting_at_its_neutral_value_changes_no_key():
    @dataclass(frozen=True)
    class ExtendedRecipe(Recipe):
        noise: float = neutral(0.0)

    extended = ExtendedRecipe(**vars(RUN.recipe))
    assert (
        compute_run_key(replace(RUN, recipe=extended))
        == compute_run_key(RUN)
        != compute_run_key(replace(RUN, recipe=replace(extended, noise=1)))
    )


def test_a_failed_write_keeps_the_previous_file_and_names_it(tmp_path):
    path = tmp_path / "report.html"
    path.write_text("previous")
    with pytest.raises(OSError, match="No space") as exc_info, write_atomically(path) as temporary_path:
        temporary_path.write_text("ne")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert exc_info.value.filename == str(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["previous"]


def test_a_replaced_file_keeps_its_permissions_and_links(tmp_path):
    path, link = tmp_path / "report.html", tmp_path / "latest.html"
    path.write_text("previous")
    path.chmod(0o600)
    link.symlink_to(path)
    with write_atomically(link) as temporary_path:
        temporary_path.write_text("new")
    assert link.is_symlink() and path.read_text() == "new" and path.stat().st_mode & 0o777 == 0o600


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    path = tmp_path / "pipe"
    os.mkfifo(path)
    reader = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    with write_atomically(path) as output_path:
        output_path.write_text("new")
    assert path.is_fifo() and os.read(reader, 10) == b"new"
    os.close(reader)


def test_training_removes_the_temporary_files_of_killed_writers(empty_store):
    run = replace(RUN, recipe=replace(RUN.recipe, steps=1))
    (empty_store / "runs" / f".{compute_run_key(run)}.0.draft").mkdir(parents=True)
    (empty_store / "work" / f".{compute_run_key(run)}.safetensors.0.draft").mkdir(parents=True)
    store.train(run)
    assert list(empty_store.rglob("*.draft")) == []
