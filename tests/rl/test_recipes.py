from pathlib import Path

import pytest

from cotlen.errors import CotlenError
from cotlen.rl.recipes import RecipeOptions, apply_options
from cotlen.rl.settings import LlmRun, PolicyOptimizationConfig, TaskRun


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"recipe": "leetcode", "engine": "embedded"}, "verl only"),
        ({"recipe": "leetcode", "rate": 1e-3}, "Table 7"),
        ({"recipe": "leetcode", "seed": 1}, "Table 7"),
        ({"recipe": "llm", "engine": "verl"}, "embedded only"),
        ({"recipe": "llm", "start": "long"}, "--start goes with"),
        ({"test_file": Path("problems.jsonl")}, "go with leetcode"),
        ({"model": "a-model"}, "--model goes with"),
        ({"gpus": 1}, "go with --engine verl"),
        ({"engine": "verl", "gpus": 0}, "--gpus must be 1 or more"),
    ],
)
def test_incompatible_options_are_rejected(options, message):
    with pytest.raises(CotlenError, match=message):
        RecipeOptions(**options)


def test_options_override_only_the_settings_that_they_name():
    options = RecipeOptions(algorithm="grpo", start="short", rate=0.5)
    actual = apply_options(TaskRun(tuning=PolicyOptimizationConfig(updates=7)), options)
    assert actual == TaskRun(tuning=PolicyOptimizationConfig("grpo", 7, learning_rate=0.5), start="short")
    assert apply_options(LlmRun(), RecipeOptions("llm", model="a-model")) == LlmRun("a-model")


def test_the_default_gpu_count_depends_on_the_recipe():
    options = [RecipeOptions(engine="verl"), RecipeOptions("leetcode"), RecipeOptions("leetcode", gpus=2)]
    assert [option.gpu_count for option in options] == [1, 8, 2]
