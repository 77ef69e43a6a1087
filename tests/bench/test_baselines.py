"""Each baseline does the work that it is timed for. Otherwise its speedup would be meaningless."""

import itertools
import random
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import cotlen
from cotlen import store
from cotlen.bench import analysis, baseline, grading, learning, llama_cpp, precision, theory, timing, training
from cotlen.bench.cases import BenchmarkCase, BenchmarkConfig, time_case
from cotlen.bench.data import build_baseline_example
from cotlen.bench.rl import BaselinePolicy
from cotlen.bench.sampling import generate_baseline_responses
from cotlen.model.checkpoint import save_checkpoint
from cotlen.rl.settings import TaskRun
from cotlen.rl.task_policy import TaskPolicy
from cotlen.sampling import Sampling
from cotlen.sampling.engines.protocol import Decoding
from cotlen.tasks import Arithmetic
from cotlen.tasks.chains import build_reference_chains
from cotlen.tasks.splits import get_held_out_questions
from cotlen.theory import best_integer_length, optimal_length
from cotlen.training.evaluation import evaluate_grid
from cotlen.training.settings import Grid


@pytest.fixture
def stored_run(tiny_run, tiny_model, tmp_path, monkeypatch):
    """`tiny_run`, served by the store without training it again."""
    save_checkpoint(tiny_model, tiny_run.task, tmp_path)
    monkeypatch.setattr(store, "train", lambda _: tmp_path)
    monkeypatch.setattr(store, "model", lambda _: tiny_model)
    return tiny_run


def test_the_data_baseline_builds_reference_chains_of_every_step_size():
    rng = random.Random(0)
    task = Arithmetic()
    step_sizes = set()
    for _ in range(100):
        tokens = build_baseline_example(task, rng)
        go_index = tokens.index(task.ids["<GO>"])
        step_size = int(task.vocabulary[tokens[go_index + 1]].strip("<>"))
        step_sizes.add(step_size)
        assert (
            build_reference_chains(task, np.array([tokens[:go_index]]), step_size).tokens[0].tolist()
            == tokens
        )
    assert step_sizes == set(task.step_sizes)


def test_the_statistics_baseline_bootstraps_and_permutes_the_curve():
    # Five responses of length 0 are correct in every second question, whose mean is then 0.2.
    lengths = np.tile([0] * 5 + [1] * 20, 20)
    correct = (lengths == 0) & (np.arange(500) // 25 % 2 == 0)
    table = pl.DataFrame({"length": lengths, "correct": correct})
    bootstrapped, permuted = map(np.array, analysis.compute_baseline_statistics(table))
    assert len(bootstrapped) == len(permuted) == 1000
    assert bootstrapped.mean(0) == pytest.approx([0.4, -0.1], abs=0.01)
    assert bootstrapped[:, 0].std() == pytest.approx(0.4 / 20**0.5, rel=0.1)
    assert permuted.mean(0) == pytest.approx([0, 0], abs=0.01)


def test_the_voting_baseline_filters_by_length_and_shuffles_its_controls():
    # A is the majority, but only in the mixed length groups. The three unanimous groups vote B.
    answers = list("A" * 13 + "CDEFGH" + "B" * 6)
    lengths = [0] * 19 + [2, 2, 4, 4, 6, 6]
    winners = analysis.compute_baseline_votes(
        pl.DataFrame({"question": 0, "answer": answers, "length": lengths})
    )
    assert np.shape(winners) == (120, 7)
    full_samples = np.array(winners[5::6])
    assert full_samples[:, :2].tolist() == [["A", "B"]] * 20
    assert (full_samples[:, 2:] == "A").mean() > 0.5


def test_the_grading_baseline_accepts_only_equivalent_answers():
    responses = [r"So $\boxed{\frac{2}{4}}$.", r"So $\boxed{3}$."]
    assert grading.grade_with_math_verify(responses, ["0.5", "4"]) == [True, False]


def test_the_theory_baselines_find_the_same_optima():
    for M, T, C in [(4, 24, 100), (1.5, 70, 90), (9, 40, 4000)]:
        assert theory.compute_baseline_length(M, T, C) == pytest.approx(optimal_length(M=M, T=T, C=C))
        assert theory.compute_baseline_integer_length(M, T, C) == best_integer_length(M=M, T=T, C=C)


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


def test_the_rl_baseline_samples_and_scores_like_the_candidate(stored_run, tiny_model):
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
    expected = candidate.compute_scores(rollouts).logprobs
    logprobs = policy.compute_scores(rollouts).logprobs
    assert logprobs.requires_grad
    torch.testing.assert_close(logprobs, expected, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(policy.compute_reference_logprobs(rollouts), expected, atol=1e-4, rtol=1e-4)


def test_the_sampling_baseline_draws_every_sample_up_to_max_tokens(tiny_llm):
    sampling = Sampling(tiny_llm, "sum-3", samples=8, decoding=Decoding(max_tokens=5))
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_pretrained(tiny_llm)
    outputs = generate_baseline_responses(model, torch.tensor([[3, 4]]), sampling)
    assert outputs.shape == (8, 7) and len(outputs.unique(dim=0)) > 1


def test_both_sides_of_the_llama_cpp_benchmark_decode_the_same_number_of_tokens(
    tiny_llm, tmp_path, monkeypatch
):
    program = tmp_path / llama_cpp.PROGRAM
    program.write_text(f"""#!/bin/sh\necho "$@" > {tmp_path}/arguments\necho '{{"speed_tg": 5, "t": 96}}'""")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(
        llama_cpp, "perf_counter", itertools.count().__next__
    )  # a second for each forward pass
    decoding, whole = llama_cpp.compare_with_llama_cpp(BenchmarkConfig(repeats=1, model=tiny_llm), program)
    assert "-npp 4 -ntg 12 -npl 32" in (tmp_path / "arguments").read_text()
    assert (decoding.ratio, whole.ratio) == pytest.approx((32 / 5, 96 / 13))


def test_the_agreement_of_precisions_is_measured_on_the_top_token_of_each_position(tiny_llm):
    problem = {"problem": "1 2", "solution": "3 4 5 6 7 8 9 1 2"}
    tokens = AutoTokenizer.from_pretrained(tiny_llm).encode(f"Problem: 1 2 Solution: {problem['solution']}")
    logits = AutoModelForCausalLM.from_pretrained(tiny_llm)(torch.tensor([tokens])).logits[0]
    assert precision.predict_top_tokens(tiny_llm, "float32", [problem]) == [
        logits[-10:-1].argmax(-1).tolist()
    ]


def test_the_matmul_baseline_performs_the_flops_that_it_reports(tiny_run, monkeypatch):
    from torch.utils.flop_counter import FlopCounterMode

    def count_flops(function):
        with FlopCounterMode(display=False) as counter:
            function()
        return counter.get_total_flops()

    monkeypatch.setattr(training, "measure_seconds", count_flops)  # a clock that ticks once per FLOP
    assert training.measure_matmul_flops(tiny_run) == 1


def test_the_speedup_is_the_candidate_rate_over_the_baseline_rate(monkeypatch):
    assert timing.compare_rates("name", "baseline", lambda: 6.0, lambda: 2.0).ratio == 3
    monkeypatch.setattr("cotlen.bench.cases.measure_seconds", lambda _: 2.0)
    case = BenchmarkCase("name", "baseline", "items", 40, lambda _: None, lambda: 5.0)
    assert [result.ratio for result in time_case(case, BenchmarkConfig(interfaces=("function",)))] == [4, 40]


def test_the_large_file_has_responses_of_800_characters(tmp_path):
    grading.write_responses(tmp_path / "responses.jsonl", 500)
    table = cotlen.read_samples(tmp_path / "responses.jsonl").table
    assert table.height == 500 and table["characters"].mean() >= 800
    assert table["correct"].mean() == pytest.approx(0.6, abs=0.06)
