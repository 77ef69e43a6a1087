"""Keys computed by cotlen 0.1.0 (79edaf3). A changed key orphans every stored run that has it."""

from dataclasses import dataclass
from functools import partial

import pytest

from cotlen.jobs.sampling import SampleJob
from cotlen.rl.settings import LlmRun, PolicyOptimizationConfig, TaskRun
from cotlen.sampling import Machinery, Sampling
from cotlen.sampling.engines.protocol import Decoding
from cotlen.sampling.plan import Example
from cotlen.studies import get_study
from cotlen.tasks import Arithmetic, Triangle
from cotlen.training.keys import compute_grid_key, compute_run_key
from cotlen.training.settings import BASIC_RECIPE, PAPER_RECIPE, Grid, Lessons, Run, Size

BasicRun = partial(Run, recipe=BASIC_RECIPE)


@dataclass(frozen=True)
class CustomTask(Arithmetic):
    """A user's task. Its field names and values are spelled like cotlen's, and must be stored as they are."""

    rate: float = 2.0
    start: str = "sinusoidal"
    offsets: tuple[float, ...] = (1.0, 0.5)


@pytest.mark.parametrize(
    ("run", "expected"),
    [
        (BasicRun(), "b8225ef01486b5ae"),
        (BasicRun(Triangle()), "5879f5fbc5469855"),
        (Run(recipe=PAPER_RECIPE, device="cuda"), "ae43d0f4503b1362"),
        (BasicRun(size=Size(2, 32, 2, 3, 512), seed=7, parents=("abc",)), "4fe615d4ffb3d5d1"),
        (BasicRun(Arithmetic(1, 4, 2), lessons=Lessons((1, 1, 2, 2), 0.2, False, True)), "84890ae48cfb98e8"),
        (BasicRun(CustomTask(1, 4, 2)), "3ca53b8e27730d6f"),
    ],
)
def test_run_keys_are_unchanged(run, expected):
    assert compute_run_key(run) == expected


@pytest.mark.parametrize(
    ("grid", "expected"),
    [
        (Grid((6, 9), (1, 2)), "c48dfb001309e7c4"),
        (Grid((6,), (), 50, "test", 1.0, 4, 3), "863b94579e0e96c8"),
        (Grid((6,), (2,), inject_error=True), "e821991ca2620ddb"),
    ],
)
def test_grid_keys_are_unchanged(grid, expected):
    assert compute_grid_key(grid) == expected


def test_rl_keys_are_unchanged():
    tuning = PolicyOptimizationConfig("grpo", 5, 4, 2, 1, 1e-4, 0.1, 0.0, 0.01, 0.9, 0.8)
    assert TaskRun(BasicRun()).key == "3c51df854b8be315"
    assert TaskRun(BasicRun(), 12, tuning, 10.0, "long").key == "7f1788186db78738"
    assert LlmRun().key == "98906a6feb2b8bda"


def get_keys(job):
    return job.spec.run_key, job.spec.evaluation_key


def test_sampling_keys_are_unchanged():
    assert get_keys(SampleJob("m", Sampling("org/model", "gsm8k"), Machinery("vllm"))) == (
        "0f0fa815420733f7",
        "replies",
    )
    sampling = Sampling(
        "org/model",
        "sum-3",
        questions=5,
        samples=2,
        steps=(2,),
        examples=(Example(2, "1 + 1?", "1 + 1 = 2\nSo 2."),),
        decoding=Decoding(1.0, 1.0, 96),
        seed=1,
    )
    assert get_keys(SampleJob("m", sampling, Machinery("transformers"))) == ("d4b269b1d93c54a9", "replies")


@pytest.mark.parametrize(
    ("study", "expected"),
    [("public", ("8acb9dda9e2a61f2", "graded")), ("grpo_logs", ("ef3a0c928ff8d770", "windows"))],
)
def test_download_keys_are_unchanged(study, expected):
    assert [get_keys(job) for job in get_study(study).build_jobs("laptop")] == [expected]
