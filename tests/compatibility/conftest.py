"""The settings that produced `fixtures/`, and a writable copy of it."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from cotlen import results
from cotlen.jobs.sampling import SampleJob
from cotlen.rl.settings import PolicyOptimizationConfig, TaskRun
from cotlen.sampling import Machinery, Sampling
from cotlen.sampling.engines.protocol import Decoding
from cotlen.tasks import Arithmetic
from cotlen.training.settings import BASIC_RECIPE, Grid, Lessons, Recipe, Run, Size


@pytest.fixture
def commit():
    """The commit that wrote the files. A test parametrizes it to read those of 06d9146."""
    return "79edaf3"


@pytest.fixture
def fixture_directory(commit, tmp_path, monkeypatch, empty_store):
    """A copy of the files of `commit`, whose store and recorded tables replace the real ones."""
    source = Path(__file__).parent / "fixtures" / ("" if commit == "79edaf3" else commit)
    directory = shutil.copytree(source, tmp_path / "fixtures")
    (directory / "store").rename(empty_store)
    monkeypatch.setattr(results, "RECORDED_DIRECTORY", directory / "recorded")
    return directory


@pytest.fixture
def stored_run(commit, fixture_directory):
    recipe, lessons = (
        (BASIC_RECIPE, Lessons(error_rate=0.1)) if commit == "79edaf3" else (Recipe(), Lessons())
    )
    recipe = replace(recipe, steps=110, batch_size=8, bucket_count=2, warmup_steps=10)
    return Run(Arithmetic(1, 4, 2), Size(1, 8, 2), recipe, lessons)


@pytest.fixture
def stored_grid():
    return Grid((2, 3), (1, 2), 5)


@pytest.fixture
def stored_rl_run(stored_run):
    return TaskRun(
        stored_run, 2, PolicyOptimizationConfig(updates=4, questions=4, group_size=4, learning_rate=1e-3)
    )


@pytest.fixture
def stored_sample_job(fixture_directory):
    sampling = Sampling("tiny-llm", "sum-2", questions=2, samples=2, decoding=Decoding(1.0, 1.0, 12))
    return SampleJob("tiny", sampling, Machinery("transformers"))
