"""Length penalties and user-defined rewards, from their formulas to both policies and the command."""

import json
from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

from cotlen.cli import app
from cotlen.errors import CotlenError
from cotlen.rl.llm_policy import LlmPolicy
from cotlen.rl.settings import LlmRun, PolicyOptimizationConfig, TaskRun
from cotlen.rl.shaping import Response, RewardConfig, build_reward_function
from cotlen.rl.task_policy import TaskPolicy
from cotlen.rl.verl import job as verl_job

WORD_COUNT_SOURCE = "def count_words(response):\n    return len(response.text.split())\n"


@pytest.mark.parametrize(
    ("config", "token_count", "expected"),
    [
        (RewardConfig(), 25, (1, 0)),
        (RewardConfig("linear", 0.4), 25, (0.9, -0.1)),
        (RewardConfig("correct-only", 0.4), 25, (0.9, 0)),
        (RewardConfig("overlong", 0.4, 80), 79, (1, 0)),
        (RewardConfig("overlong", 0.4, 80), 85, (0.9, -0.1)),
        (RewardConfig("target", 0.4, 50), 25, (0.9, -0.1)),
        (RewardConfig("target", 0.4, 50), 75, (0.9, -0.1)),
        (RewardConfig("cosine", 0.4), 100 / 3, (0.9, -0.3)),  # cos(pi / 3) is 1/2
        (RewardConfig("linear", 0.4, None, WORD_COUNT_SOURCE, "count_words"), 25, (2.9, 2.9)),
    ],
)
def test_the_reward_of_a_right_and_a_wrong_response(config, token_count, expected):
    compute_reward = build_reward_function(config, 100)
    rewards = [
        compute_reward(Response("a b c", is_correct, token_count, 100)) for is_correct in (True, False)
    ]
    assert rewards == pytest.approx(expected)


@pytest.mark.parametrize(
    ("options", "source", "message"),
    [
        ("--penalty linear", "", "penalty_strength above 0"),
        ("--penalty-strength 0.1", "", "given together"),
        ("--penalty linear --penalty-strength nan", "", "above 0"),
        ("--penalty overlong --penalty-strength 1", "", "penalty_tokens is required"),
        ("--penalty linear --penalty-strength 1 --penalty-tokens 5", "", "unused"),
        ("--penalty target --penalty-strength 1 --penalty-tokens 500", "", "below the response limit"),
        ("--reward reward.py", "", "FILE.py:NAME"),
        ("--reward missing.py:f", "", "does not exist"),
        ("--reward reward.py:f", "g = 1", "no function f"),
        ("--reward reward.py:f", "def f(:", "SyntaxError"),
    ],
)
def test_an_invalid_reward_is_refused_before_training(
    options, source, message, tmp_path, monkeypatch, empty_store
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "reward.py").write_text(source)
    with pytest.raises(CotlenError, match=message):
        CliRunner().invoke(app, f"rl --profile smoke {options}", catch_exceptions=False)
    assert not empty_store.exists()


@pytest.mark.parametrize("value", ["None", "float('nan')", "'1'"])
def test_a_reward_must_be_a_finite_number(value):
    config = RewardConfig(function_source=f"f = lambda response: {value}", function_name="f")
    with pytest.raises(CotlenError, match="finite number"):
        build_reward_function(config, 10)(Response("", True, 1, 10))


def test_the_key_follows_the_reward_and_not_the_location_of_its_file(tmp_path):
    sources = {"a": WORD_COUNT_SOURCE, "b": "\ufeff" + WORD_COUNT_SOURCE.replace("\n", "\r\n")}
    sources["c"] = WORD_COUNT_SOURCE.replace("return", "return -")
    configs = []
    for name, source in sources.items():
        (tmp_path / f"{name}.py").write_bytes(source.encode())
        configs.append(RewardConfig().with_function(f"{tmp_path / name}.py:count_words"))
    configs += [RewardConfig(), RewardConfig("linear", 0.1), RewardConfig("linear", 0.2)]
    first, *others = (LlmRun(tuning=PolicyOptimizationConfig("grpo", reward=item)).key for item in configs)
    assert first == others[0] and len(set(others)) == len(others)


@pytest.mark.parametrize("kind", ["task", "llm"])
def test_a_policy_gives_the_reward_function_each_response(kind, tiny_run, tiny_model, tiny_llm):
    source = "f = lambda response: 100 * response.is_correct + len(response.text.split())"
    tuning = PolicyOptimizationConfig("grpo", reward=RewardConfig("linear", 0.5, None, source, "f"))
    if kind == "task":
        policy = TaskPolicy(TaskRun(tiny_run, 3, tuning), deepcopy(tiny_model))
        silent_tokens = [tiny_run.task.ids[token] for token in ("<END>", "<PAD>", " ")]
        max_tokens = 32 - 8  # the prompt is 7 tokens and <GO>
    else:
        policy = LlmPolicy(LlmRun(tiny_llm, max_tokens=8, layers=1, tuning=tuning))
        policy.questions = [replace(question, gold="3") for question in policy.questions]
        silent_tokens = [0]
        max_tokens = 8
    batch, _ = policy.sample_rollouts(np.random.default_rng(0), 8, 8)
    token_counts = batch.mask.sum(1)
    word_counts = token_counts - torch.isin(batch.responses, torch.tensor(silent_tokens)).sum(1)
    correct = (batch.rewards + 0.5 * token_counts / max_tokens - word_counts) / 100
    assert correct.tolist() == pytest.approx(correct.round().tolist(), abs=1e-6)
    assert 0 < correct.mean() < 1 and batch.accuracy == pytest.approx(correct.mean().item(), abs=1e-6)


def test_the_command_reports_accuracy_beside_the_reward_and_writes_both_into_a_verl_job(tmp_path):
    (tmp_path / "reward.py").write_text("def f(response):\n    return -response.token_count\n")
    arguments = [
        "rl",
        "--profile",
        "smoke",
        "--algorithm",
        "dr-grpo",
        "--reward",
        f"{tmp_path / 'reward.py'}:f",
    ]
    for row in json.loads(CliRunner().invoke(app, [*arguments, "--json"], catch_exceptions=False).stdout):
        assert row["reward"] == -row["tokens"] and 0 <= row["accuracy"] <= 1

    def write_job(*options):
        result = CliRunner().invoke(app, [*arguments, "--engine", "verl", "--dry-run", *options])
        return tmp_path / result.stdout.strip()

    directory = write_job("--penalty", "linear", "--penalty-strength", "0.5")
    assert verl_job.read_reward(directory) == RewardConfig("linear", 0.5).with_function(arguments[-1])
    assert "algorithm.norm_adv_by_std_in_grpo=false" in verl_job.read_overrides(directory)
    assert write_job() != directory
