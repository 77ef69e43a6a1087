"""A damaged store file raises an error with its path and a remedy, and no file is changed."""

import json
import random
import shutil
from dataclasses import replace

import polars as pl
import pytest
import torch
from safetensors.torch import load_file, save_file

from cotlen import results, store
from cotlen.errors import CotlenError
from cotlen.jobs.cache import CachedJob
from cotlen.jobs.rl import RlJob
from cotlen.jobs.training import TrainJob
from cotlen.rl import jobs as rl_jobs
from cotlen.utils.paths import get_home_directory
from cotlen.utils.stored_files import (
    DamagedFileError,
    read_json,
    read_table,
    read_tensors,
    write_table,
    write_tensors,
)

MODEL_FILES = ["run.json", "model.safetensors", "config.json", "tokenizer.json", "tokenizer_config.json"]
CORRUPTIONS = {
    "empty": lambda content: b"",
    "truncated": lambda content: content[: len(content) // 2],
    "last bytes lost": lambda content: content[:-3],
    "random": lambda content: random.Random(0).randbytes(len(content)),
    "zeros": lambda content: bytes(len(content)),
    "JSON list": lambda content: b"[]",
    "JSON object": lambda content: b"{}",
}


def damage_file(path, corruption):
    if corruption == "missing":
        path.unlink()
    else:
        path.write_bytes(CORRUPTIONS[corruption](path.read_bytes()))


def assert_reported(path, remedy, *calls):
    def read_files():
        files = [*get_home_directory().rglob("*"), *path.parent.iterdir()]
        return {file: file.read_bytes() for file in files if file.is_file() and file.suffix != ".lock"}

    original_files = read_files()
    for call in calls:
        with pytest.raises(DamagedFileError) as exc_info:
            call()
        message = str(exc_info.value)
        assert message.startswith(f"{path} is ") and remedy in message and "\n" not in message
    assert read_files() == original_files


@pytest.mark.parametrize("corruption", [*CORRUPTIONS, "missing"])
@pytest.mark.parametrize("name", MODEL_FILES)
def test_a_damaged_run_file_is_reported(name, corruption, stored_run, stored_grid):
    directory = store.get_run_directory(stored_run)
    damage_file(directory / name, corruption)
    assert_reported(
        directory / name,
        "train again",
        lambda: store.train(stored_run),
        lambda: store.model(stored_run),
        lambda: store.results(stored_run, stored_grid),
        lambda: store.find_run(directory.name[:6]),
        TrainJob("tiny", stored_run, stored_grid).read_record,
    )


@pytest.mark.parametrize("corruption", ["missing", "empty"])
def test_a_run_without_weights_is_not_finished(corruption, stored_run, stored_grid):
    job = TrainJob("tiny", stored_run, stored_grid)
    directory = store.get_run_directory(stored_run)
    assert job.is_done()
    damage_file(directory / "model.safetensors", corruption)
    assert not job.is_done()


@pytest.mark.parametrize("keep_directory", [False, True])
def test_a_run_trains_again_once_its_files_are_moved_away(keep_directory, stored_run, tmp_path):
    directory = store.get_run_directory(stored_run)
    shutil.move(directory, tmp_path / "moved")
    if keep_directory:
        directory.mkdir()
    assert store.train(stored_run) == directory and store.has_finished_run(directory)


@pytest.mark.parametrize(
    "edit",
    [
        lambda description: description.update(format="1"),
        lambda description: description.update(history=[]),
        lambda description: description.update(settings=None),
        lambda description: description.pop("hardware"),
        lambda description: description["settings"]["recipe"].pop("steps"),
        lambda description: description["settings"]["size"].update(width="8"),
        lambda description: description["settings"]["size"].update(heads=4),
    ],
)
def test_a_description_with_invalid_content_is_reported(edit, stored_run):
    path = store.get_run_directory(stored_run) / "run.json"
    description = json.loads(path.read_text())
    edit(description)
    path.write_text(json.dumps(description))
    assert_reported(path, "train again", lambda: store.find_run(str(path.parent)))


@pytest.mark.parametrize("tensor", [torch.full((8,), torch.nan), torch.zeros(9)])
def test_invalid_weights_without_a_checksum_are_reported(tensor, stored_run):
    path = store.get_run_directory(stored_run) / "model.safetensors"
    weights = {name: weight.clone() for name, weight in load_file(path).items()}
    save_file(weights | {"transformer.ln_f.bias": tensor}, path)
    assert_reported(path, "train again", lambda: store.model(stored_run))


def test_one_changed_bit_in_new_weights_is_reported(stored_run):
    run = replace(stored_run, seed=1)
    path = store.train(run) / "model.safetensors"
    content = bytearray(path.read_bytes())
    content[-4] ^= 1
    path.write_bytes(content)
    assert_reported(path, "train again", lambda: store.model(run))


@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_a_damaged_grid_is_reported_and_evaluated_again_once_deleted(corruption, stored_run, stored_grid):
    path = store.get_grid_path(stored_run, stored_grid)
    job = TrainJob("tiny", stored_run, stored_grid)
    damage_file(path, corruption)
    assert_reported(path, "delete it", lambda: store.results(stored_run, stored_grid), job.read_table)
    path.unlink()
    assert len(store.results(stored_run, stored_grid)) == 20


@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_a_damaged_saved_state_is_reported(corruption, stored_run, stored_rl_run, empty_store):
    run, rl_run = replace(stored_run, seed=1), replace(stored_rl_run, difficulty=3)
    for key, resume in [
        ("5d7a51b7ce743b49", lambda: store.train(run)),
        ("71a97bdb1040ec34", lambda: rl_jobs.learn(rl_run)),
    ]:
        path = empty_store / "work" / f"{key}.safetensors"
        damage_file(path, corruption)
        assert_reported(path, "delete it to restart", resume)


def test_a_saved_state_that_lacks_tensors_is_reported(stored_run, empty_store):
    path = empty_store / "work" / "5d7a51b7ce743b49.safetensors"
    save_file({"history": torch.zeros(1, 6)}, path)
    assert_reported(path, "delete it to restart", lambda: store.train(replace(stored_run, seed=1)))


@pytest.mark.parametrize("corruption", ["empty", "truncated", "random", "missing"])
@pytest.mark.parametrize("name", [*MODEL_FILES, "history.parquet"])
def test_a_damaged_rl_file_is_reported(name, corruption, stored_rl_run):
    path = rl_jobs.get_run_directory(stored_rl_run) / name
    damage_file(path, corruption)
    assert_reported(
        path, "train again", RlJob("tiny", stored_rl_run).read_record, lambda: rl_jobs.learn(stored_rl_run)
    )


@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_a_damaged_recorded_table_is_reported(corruption, fixture_directory):
    path = fixture_directory / "recorded" / "scaling-laptop.parquet"
    damage_file(path, corruption)
    assert_reported(path, "--record", lambda: results.read_recorded("scaling", "laptop"))


def test_an_rl_run_is_rejected_as_a_supervised_run(stored_rl_run):
    with pytest.raises(CotlenError, match="is an RL run"):
        store.find_run(str(rl_jobs.get_run_directory(stored_rl_run)))


@pytest.mark.parametrize("corruption", [*CORRUPTIONS, "another table"])
def test_a_damaged_cached_table_is_reported(corruption, stored_run, stored_grid, fixture_directory):
    cached_job = CachedJob("tiny", TrainJob("tiny", stored_run, stored_grid), fixture_directory / "parts")
    if corruption in CORRUPTIONS:
        damage_file(cached_job.file, corruption)
    else:
        pl.DataFrame({"x": [1]}).write_parquet(cached_job.file)
    assert_reported(cached_job.file, "delete it", cached_job.read_table, cached_job.read_record)


@pytest.mark.parametrize("file_type", ["table", "tensors"])
def test_no_changed_byte_in_a_new_file_changes_what_is_read(file_type, tmp_path):
    path = tmp_path / "file"
    values = [float(value) for value in range(50)]
    if file_type == "table":
        write_table(path, pl.DataFrame({"x": values}), {"seed": 1})
    else:
        write_tensors(path, {"x": torch.tensor(values)})
    read = read_table if file_type == "table" else read_tensors
    assert list(map(float, read(path, "")["x"])) == values
    original = path.read_bytes()
    report_count = 0
    for index in range(len(original)):
        path.write_bytes(original[:index] + bytes([original[index] ^ 1]) + original[index + 1 :])
        try:
            assert list(map(float, read(path, "")["x"])) == values
        except DamagedFileError:
            report_count += 1
    assert report_count >= len(original) - len("cotlen-sha256:")


def test_an_operating_system_error_is_not_reported_as_damage(tmp_path):
    with pytest.raises(IsADirectoryError):
        read_json(tmp_path, "delete it")
