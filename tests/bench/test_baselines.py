"""Each baseline does the work that it is timed for. Otherwise its speedup would be meaningless."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import cotlen
from cotlen import store
from cotlen.bench import baseline, grading, learning, precision, sampling, timing
from cotlen.bench.cases import BenchmarkCase, BenchmarkConfig, time_case
from cotlen.bench.rl import BaselinePolicy
from cotlen.model.checkpoint import save_checkpoint
from cotlen.rl.settings import TaskRun
from cotlen.rl.task_policy import TaskPolicy
from cotlen.tasks.chains import build_reference_chains
from cotlen.tasks.splits import get_held_out_questions
from cotlen.training.evaluation import evaluate_grid
from cotlen.training.settings import Grid


@pytest.fixture
def stored_run(tiny_run, tiny_model, tmp_path, monkeypatch):
    """`tiny_run`, served by the store without training it again."""
    save_checkpoint(tiny_model, tiny_run.task, tmp_path)
    monkeypatch.setattr(store, "train", lambda _: tmp_path)
    monkeypatch.setattr(store, "model", lambda _: tiny_model)
    return tiny_run


def test_the_grading_baseline_accepts_only_equivalent_answers():
    responses = [r"So $\boxed{\frac{2}{4}}$.", r"So $\boxed{3}$."]
    assert grading.grade_with_math_verify(responses, ["0.5", "4"]) == [True, False]


def test_the_training_baseline_learns_to_predict_the_next_token(tiny_run):
    run = replace(tiny_run, size=replace(tiny_run.size, context=None))
    trainer = baseline.BaselineTrainer(run, learning_rate=1e-2, batch_size=16)
    for _ in range(30):
        trainer.step()
    task = trainer.run.task
    chains = build_reference_chains(task, get_held_out_questions(task, 2, 20), 1)
    labels = torch.from_numpy(np.where(chains.roles > 0, chains.tokens, -100))
    assert trainer.seconds > 0
    assert trainer.model.eval()(torch.from_numpy(chains.tokens), labels=labels).loss < 2  # 2.9 at chance


@pytest.mark.parametrize(("target_accuracy", "expected_seconds"), [(0.5, 4), (1.0, 6)])
def test_the_learning_baseline_stops_at_the_target_or_the_time_limit(
    tiny_run, monkeypatch, target_accuracy, expected_seconds
):
    trainer = baseline.BaselineTrainer(replace(tiny_run, size=replace(tiny_run.size, context=None)))
    monkeypatch.setattr(trainer, "step", lambda _: setattr(trainer, "seconds", trainer.seconds + 1))
    monkeypatch.setattr(learning, "grade_generated_chains", lambda *_: [trainer.seconds / 8])
    result = learning._train_to_accuracy(trainer, Grid((2,), (1,), 4), target_accuracy, 6, False, 3)
    assert result[:2] == (expected_seconds, expected_seconds / 8)


def test_the_evaluation_baseline_gives_the_same_grades(stored_run, tiny_model):
    task = stored_run.task
    expected = evaluate_grid(tiny_model, task, Grid((2,), (1,), 40))["correct"].to_list()
    model = baseline.load_baseline_model(stored_run)
    assert set(expected) == {True, False}
    assert (
        baseline.grade_generated_chains(model, task, get_held_out_questions(task, 2, 40), 1).tolist()
        == expected
    )


def test_the_rl_baseline_samples_like_the_candidate(stored_run, tiny_model):
    run = TaskRun(stored_run, difficulty=2)
    policy = BaselinePolicy(run)
    candidate = TaskPolicy(run, tiny_model)
    torch.manual_seed(0)
    rollouts, fractions = policy.sample_rollouts(np.random.default_rng(0), 1, 200)
    expected_rollouts, expected_fractions = candidate.sample_rollouts(np.random.default_rng(0), 1, 200)
    assert fractions == pytest.approx(expected_fractions, abs=0.15)
    assert (rollouts.responses >= 0).sum() == pytest.approx(
        int((expected_rollouts.responses >= 0).sum()), rel=0.1
    )


def test_both_sides_of_the_llama_cpp_benchmark_decode_the_same_number_of_tokens(
    tiny_llm, tmp_path, monkeypatch
):
    program = tmp_path / sampling.PROGRAM
    program.write_text(f"""#!/bin/sh\necho "$@" > {tmp_path}/arguments\necho '{{"speed_tg": 5, "t": 96}}'""")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(
        sampling, "perf_counter", itertools.count().__next__
    )  # a second for each forward pass
    decoding, whole = sampling.run_benchmark(BenchmarkConfig(repeats=1, model=tiny_llm, gguf=program))
    assert "-npp 4 -ntg 12 -npl 32" in (tmp_path / "arguments").read_text()
    assert (decoding.ratio, whole.ratio) == pytest.approx((32 / 5, 96 / 13))


def test_the_agreement_of_precisions_is_measured_on_the_top_token_of_each_position(tiny_llm):
    problem = {"problem": "1 2", "solution": "3 4 5 6 7 8 9 1 2"}
    tokens = AutoTokenizer.from_pretrained(tiny_llm).encode(f"Problem: 1 2 Solution: {problem['solution']}")
    logits = AutoModelForCausalLM.from_pretrained(tiny_llm)(torch.tensor([tokens])).logits[0]
    assert precision.predict_top_tokens(tiny_llm, "float32", [problem]) == [
        logits[-10:-1].argmax(-1).tolist()
    ]


def test_the_speedup_is_the_candidate_rate_over_the_baseline_rate(monkeypatch):
    assert (
        timing.compare_rates(
            "name", "baseline", lambda: 6.0, lambda: 2.0, target=3, unit="items", repeats=3
        ).ratio
        == 3
    )
    monkeypatch.setattr("cotlen.bench.cases.measure_seconds", lambda _: 2.0)
    case = BenchmarkCase("name", "baseline", "items", 40, lambda _: None, lambda: 5.0, target=3)
    assert [result.ratio for result in time_case(case, BenchmarkConfig(interfaces=("function",)))] == [4, 40]


def test_the_large_file_has_responses_of_800_characters(tmp_path):
    grading.write_responses(tmp_path / "responses.jsonl", 500)
    table = cotlen.read_samples(tmp_path / "responses.jsonl").table
    assert table.height == 500 and table["characters"].mean() >= 800
    assert table["correct"].mean() == pytest.approx(0.6, abs=0.06)
