"""Files written by commits 79edaf3 and 06d9146 open, resume, and have the layout that current code writes."""

import json
import math
from contextlib import suppress
from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM

from cotlen import read_samples, results, store
from cotlen.jobs.cache import CachedJob
from cotlen.jobs.rl import RlJob
from cotlen.jobs.training import TrainJob
from cotlen.rl import jobs as rl_jobs
from cotlen.sampling import sample
from cotlen.training.settings import PAPER_RECIPE

RUN_KEYS = {"79edaf3": "0fc1af81c9880bde", "06d9146": "cc8171a3590bd21f"}
GRID_LENGTHS = {
    "79edaf3": [2, 4, 4, 4, 4, 3, 3, 5, 3, 3, 2, 2, 2, 2, 4, 3, 5, 3, 3, 3],
    "06d9146": [0, 0, 5, 0, 5, 0, 0, 0, 0, 5, 5, 5, 5, 5, 5, 5, 5, 5, 5, 5],
}
RL_REWARDS = {"79edaf3": [0.1875, 0.0, 0.0625, 0.0], "06d9146": [0.0625, 0.0, 0.0625, 0.0]}
parametrize_commit = pytest.mark.parametrize("commit", RUN_KEYS)


def assert_weights_close(directory, expected_path, tolerance):
    """Bound the mean difference: rounding on another processor moves a few weights much further than the rest."""
    actual, expected = load_file(directory / "model.safetensors"), load_file(expected_path)
    assert actual.keys() == expected.keys()
    differences = torch.cat([(actual[name] - expected[name]).flatten() for name in expected])
    assert differences.abs().mean() < tolerance


@pytest.mark.filterwarnings("ignore::cotlen.training.stalls.StallWarning")
@parametrize_commit
def test_a_finished_run_opens_without_training(commit, stored_run, stored_grid, empty_store):
    directory = empty_store / "runs" / RUN_KEYS[commit]
    assert store.find_run(RUN_KEYS[commit][:6]) == (directory, stored_run)
    assert store.train(stored_run, pytest.fail) == directory
    assert store.results(stored_run, stored_grid, pytest.fail)["length"].to_list() == GRID_LENGTHS[commit]
    tokens = torch.arange(12)[None]
    expected = AutoModelForCausalLM.from_pretrained(directory)(tokens).logits
    torch.testing.assert_close(store.model(stored_run).logits(tokens), expected, rtol=0, atol=1e-4)


@parametrize_commit
def test_an_unfinished_run_resumes(stored_run, fixture_directory):
    progress = []
    directory = store.train(replace(stored_run, seed=1), progress.append)
    assert progress == [1.0]
    assert [row["step"] for row in store.describe_run(directory)["history"]] == [50, 100, 110]
    assert_weights_close(directory, fixture_directory / "expected/resumed_run.safetensors", 2e-4)


@parametrize_commit
def test_a_finished_rl_run_opens_without_training(commit, stored_rl_run, stored_grid):
    history = rl_jobs.history(rl_jobs.learn(stored_rl_run, pytest.fail))
    assert history["reward"].to_list() == history["accuracy"].to_list() == RL_REWARDS[commit]
    job = RlJob("tiny", stored_rl_run, stored_grid)
    job.execute(pytest.fail)
    assert len(job.read_table()) == len(GRID_LENGTHS[commit])
    assert job.read_record()["settings"]["tuning"]["group"] == 4


@parametrize_commit
def test_an_unfinished_rl_run_resumes(stored_rl_run, fixture_directory):
    progress = []
    directory = rl_jobs.learn(replace(stored_rl_run, difficulty=3), progress.append)
    assert progress == [1.0]
    assert rl_jobs.history(directory)["update"].to_list() == [0, 1, 2, 3]
    assert_weights_close(directory, fixture_directory / "expected/resumed_rl_run.safetensors", 1e-4)


@parametrize_commit
def test_a_file_of_responses_opens_and_resumes(stored_sample_job, tiny_llm, tmp_path, monkeypatch):
    job = stored_sample_job
    assert job.is_done() and len(job.read_table()) == 4 and job.read_record()["replies_timed"] == 4
    original = job.file.read_bytes()
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tiny-llm").symlink_to(tiny_llm)
    assert sample(replace(job.sampling, samples=3), job.file, job.machinery) == 2
    assert job.file.read_bytes().startswith(original)
    assert len(read_samples(job.file).table) == 6


@pytest.mark.parametrize("commit", ["06d9146"])
def test_a_sweep_of_budgets_opens_and_resumes_with_its_system_prompt(
    fixture_directory, stored_sample_job, tiny_llm, tmp_path, monkeypatch
):
    path = fixture_directory / "budgets.jsonl"
    original = path.read_bytes()
    assert read_samples(path).table["budget"].to_list() == [2, 4, math.inf] * 4
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tiny-llm").symlink_to(tiny_llm)
    system = json.loads(original.splitlines()[0])["settings"]["system"]
    sampling = replace(stored_sample_job.sampling, samples=3, system=system, budgets=(2, 4), answer_tokens=2)
    sample(sampling, path, stored_sample_job.machinery)
    assert path.read_bytes().startswith(original)
    assert len(read_samples(path).table) == 18


@parametrize_commit
def test_a_cached_table_opens_with_an_empty_store(
    commit, stored_run, stored_grid, fixture_directory, monkeypatch
):
    monkeypatch.setenv("COTLEN_HOME", str(fixture_directory / "empty"))
    cached_job = CachedJob(
        "renamed", TrainJob("renamed", stored_run, stored_grid), fixture_directory / "parts"
    )
    assert cached_job.is_done()
    assert cached_job.read_table().select("model", "length").rows() == [
        ("renamed", n) for n in GRID_LENGTHS[commit]
    ]
    assert cached_job.read_record()["commit"].startswith(commit)


@parametrize_commit
def test_a_recorded_table_opens_and_matches_the_current_metadata(commit, stored_run, stored_grid):
    result = results.read_recorded("scaling", "laptop")
    assert result.samples["length"].to_list() == GRID_LENGTHS[commit]
    record = json.loads(json.dumps(TrainJob("tiny", stored_run, stored_grid).read_record()))
    record |= {"model": "tiny", "key": RUN_KEYS[commit], "grid_key": "1471ee03f21cccfb", "seed": 0}
    assert all(leaf in list_leaves(record) for leaf in list_leaves(result.runs[0]))


def list_leaves(value, prefix=""):
    """The (path, value) pairs of the leaves of nested dicts."""
    if not isinstance(value, dict):
        return [(prefix, value)]
    return [leaf for name, item in value.items() for leaf in list_leaves(item, f"{prefix}/{name}")]


class Interrupt(Exception):
    pass


def raise_interrupt(fraction):
    raise Interrupt


@pytest.mark.parametrize("kind", ["run", "rl"])
def test_new_files_use_the_stored_names(kind, stored_run, stored_rl_run, empty_store, tmp_path, monkeypatch):
    train, run, checkpoint_key = {
        "run": (store.train, stored_run, "5d7a51b7ce743b49"),
        "rl": (rl_jobs.learn, stored_rl_run, "71a97bdb1040ec34"),
    }[kind]
    old_directory = train(run)
    monkeypatch.setenv("COTLEN_HOME", str(tmp_path / "new"))
    monkeypatch.setattr(store, "CHECKPOINT_INTERVAL_SECONDS", 0)
    with suppress(Interrupt):
        train(run, raise_interrupt)
    new_state = load_file(tmp_path / "new" / "work" / f"{old_directory.name}.safetensors")
    assert new_state.keys() == load_file(empty_store / "work" / f"{checkpoint_key}.safetensors").keys()
    old, new = store.describe_run(old_directory), store.describe_run(train(run))
    assert old.keys() <= new.keys()
    assert all(leaf in list_leaves(new["settings"]) for leaf in list_leaves(old["settings"]))


@pytest.mark.parametrize(
    ("recipe", "tokens", "losses"),
    [
        (None, [7464, 15616, 17156], [2.31347, 2.82234, 1.96299, 2.3994, 1.74024, 2.36326]),
        (
            replace(PAPER_RECIPE, steps=110, batch_size=8, learning_rate=3e-3, dropout=0.0),
            [12976, 25728, 28104],
            [2.77686, 2.85503, 2.38955, 2.89804, 2.29501, 2.91392],
        ),
    ],
    ids=["soap", "adamw"],
)
def test_training_gives_the_losses_of_the_release(recipe, tokens, losses, stored_run, tmp_path, monkeypatch):
    """Processors round differently, and SOAP's eigenbases amplify that, so the losses have a tolerance."""
    monkeypatch.setenv("COTLEN_HOME", str(tmp_path / "new"))
    history = store.describe_run(store.train(replace(stored_run, recipe=recipe or stored_run.recipe)))[
        "history"
    ]
    assert [row["tokens"] for row in history] == tokens
    actual = [row[name] for row in history for name in ("subquestion_loss", "subanswer_loss")]
    assert actual == pytest.approx(losses, abs=1e-3 if recipe else 0.02)
