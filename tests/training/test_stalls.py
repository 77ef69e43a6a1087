"""A run that ends on a loss plateau says so."""

import math
import warnings

import pytest
from typer.testing import CliRunner

from cotlen import store
from cotlen.cli import app
from cotlen.studies.setups import SETUPS
from cotlen.training import stalls
from cotlen.training.settings import Lessons, Run
from cotlen.training.stalls import has_stalled


@pytest.mark.parametrize(
    ("lessons", "loss", "expected"),
    [
        (Lessons(), math.log(10), True),  # guessing
        (Lessons(), 0.9, True),  # about the loss of a model that learns only t = 1 and t = 2
        (Lessons(), 0.3, False),
        (Lessons(error_rate=0.5), 0.3 + 0.5 * math.log(2), False),  # half the answers have probability 1/2
        (Lessons(error_rate=0.5, train_on_errors=False), 0.3 + 0.5 * math.log(2), True),
    ],
)
def test_a_stall_is_a_loss_far_above_the_attainable_one(lessons, loss, expected):
    assert has_stalled(Run(lessons=lessons), loss) == expected


def test_each_command_warns_of_a_stall():
    for command in ("train --profile smoke", "evaluate --questions 4", "rl --profile smoke"):
        result = CliRunner().invoke(app, command)
        assert result.exit_code == 0 and "stalled. Its final sub-answer loss" in result.stderr, command


def test_the_results_of_a_run_warn_only_if_it_stalled(monkeypatch):
    setup = SETUPS["smoke"]
    grid = setup.build_grid(difficulties=(5,), step_sizes=(1,))
    with pytest.warns(stalls.StallWarning, match=stalls.STALL_MESSAGE_PREFIX):
        store.results(setup.base, grid)
    monkeypatch.setattr(stalls, "STALL_LOSS_FRACTION", 2.0)
    with warnings.catch_warnings(action="error"):
        store.results(setup.base, grid)
