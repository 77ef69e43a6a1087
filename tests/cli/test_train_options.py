"""Each option of `cotlen train` and `cotlen evaluate` reaches its setting."""

from dataclasses import replace
from unittest.mock import Mock

import pytest

from cotlen import store
from cotlen.cli import app
from cotlen.studies.setups import SETUPS
from cotlen.studies.single_run import build_grid
from cotlen.tasks import Arithmetic
from cotlen.training.settings import PAPER_RECIPE, Grid, Size


@pytest.fixture
def parse_run(monkeypatch):
    def parse_options(options):
        train = Mock(side_effect=InterruptedError)
        monkeypatch.setattr(store, "train", train)
        with pytest.raises(InterruptedError):
            app(["train", *options.split()], standalone_mode=False)
        return train.call_args.args[0]

    return parse_options


def test_the_default_is_the_laptop_run(parse_run):
    assert parse_run("") == SETUPS["laptop"].base


def test_each_option_overrides_its_setting(parse_run):
    run = parse_run(
        "--min-difficulty 2 --max-difficulty 7 --max-step 3 --layers 5 --width 24 --heads 6 --loops 4 "
        "--context 900 --steps 11 --batch 13 --curriculum 0 --slip-rate 0.25 --seed 8 --device cuda"
    )
    assert (run.task.min_difficulty, run.task.max_difficulty, run.task.max_step) == (2, 7, 3)
    assert run.size == Size(layers=5, width=24, heads=6, loops=4, context=900)
    assert run.recipe == replace(
        SETUPS["laptop"].base.recipe, steps=11, batch_size=13, bucket_count=1, curriculum=0
    )
    assert (run.lessons.error_rate, run.seed, run.device) == (0.25, 8, "cuda")


def test_the_recipe_also_selects_the_token_format(parse_run):
    paper_run = parse_run("--recipe paper")
    assert (paper_run.recipe, paper_run.task.spaces) == (PAPER_RECIPE, True)
    fast_run = parse_run("--profile paper --recipe fast")
    assert (fast_run.recipe, fast_run.task.spaces) == (SETUPS["gpu"].base.recipe, False)


def test_the_default_grid_has_three_difficulties_and_every_step_size():
    assert build_grid(Arithmetic(1, 20, 3)) == Grid((12, 15, 18), (1, 2, 3), 300)
    assert build_grid(Arithmetic(16, 20, 3), step_sizes=()) == Grid((16, 18), (), 300)
