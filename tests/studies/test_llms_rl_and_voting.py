"""The studies of LLMs, RL and votes have the correct jobs and statistics."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from cotlen import results, vote
from cotlen.studies import llm_voting, llms, rl, voting


def test_the_paper_profile_has_the_papers_models_and_sample_counts():
    jobs = llms.build_jobs("paper")
    counts = {(job.sampling.dataset, job.sampling.samples, job.sampling.questions) for job in jobs}
    assert counts >= {
        ("mmlu-stem", 60, None),
        ("math500", 30, None),
        *((f"triangle-{d}", 10, 100) for d in (6, 8, 10)),
    }
    assert {job.model for job in jobs} == {f"Qwen2.5-{size}B" for size in (1.5, 7, 32, 72)}
    assert {job.model for job in llms.build_jobs("gpu")} == {"Qwen2.5-1.5B", "Qwen2.5-7B"}
    assert {(job.sampling.decoding.temperature, job.sampling.steps) for job in jobs} == {
        (1.2, tuple(range(3, 16)))
    }
    assert [(job.model, job.sampling.dataset) for job in llm_voting.build_jobs("paper")] == [
        ("LLaMA3-8B", "gpqa"),
        ("Qwen2.5-7B", "gpqa"),
    ]
    assert rl.create_run("paper", 1).difficulty == 24


def test_custom_models_run_through_a_study(tiny_llm, in_process_jobs):
    result = results.compute_study("llms", "smoke", llms.build_custom_jobs([tiny_llm], "sum-2", 2, 3))
    assert len(result.samples) == 6 and {finding.verdict for finding in result.findings()} == {"inconclusive"}


@pytest.mark.parametrize("arm", [rl.PPO, rl.PPO_FROM_LONG], ids=str)
def test_the_two_gain_components_sum_to_the_gain_in_free_chains(rl_result, arm):
    gain = rl.estimate_accuracy(rl_result, arm) - rl.estimate_accuracy(rl_result, arm.initial_policy)
    assert sum(part.value for part in rl.decompose_gain(rl_result, arm)) == pytest.approx(
        gain.value, abs=0.05
    )


def test_the_filtered_gain_is_that_of_the_public_votes():
    result = results.read_recorded("voting", "laptop")
    subset = replace(result, samples=result.samples.filter(pl.col("question") < 6))
    gains = {sample_count: [] for sample_count in voting.SAMPLE_COUNTS}
    for question in subset.select_samples("free").sort("sample").partition_by("seed", "question"):
        for sample_count in voting.SAMPLE_COUNTS:
            for chains in question.iter_slices(sample_count):
                correct_answers = set(chains.filter("correct")["answer"])
                filtered = vote.length_filtered(chains["answer"], chains["length"])
                gains[sample_count].append(
                    (filtered in correct_answers) - (vote.majority(chains["answer"]) in correct_answers)
                )
    assert voting.estimate_filtered_gain(subset).value == pytest.approx(
        np.mean([np.mean(values) for values in gains.values()])
    )


def test_a_step_size_divides_the_same_sum_and_filler_only_adds_lines():
    assert llms.build_example((3, 8, 2, 6), 2).response == "3 + 8 + 2 = 13\n13 + 6 = 19\nThe answer is 19."
    divided, filled = (llms.build_smollm_job("135M", has_filler).sampling for has_filler in (False, True))
    assert divided.steps == filled.steps == (2, 3, 4, 6)
    for example, control in zip(divided.examples, filled.examples, strict=True):
        assert (example.question, example.steps) == (control.question, control.steps)
        assert example.response.count("=") == example.steps - 1
        assert control.response.count("=") == 1


@pytest.mark.parametrize(
    ("response", "expected"),
    [
        ("3 + 8 = 11\n11 + 2 + 6 = 19\nThe answer is 19.", (False, False)),
        ("3 + 8 = 12\n12 + 2 + 6 = 20", (True, False)),
        ("3 + 8 = 11\n11 + 6 = 17", (False, True)),
        ("3 + 8 + 2 + 2 = 16", (True, True)),
    ],
)
def test_a_wrong_sum_is_distinguished_from_a_skipped_term(response, expected):
    assert llms.diagnose_sum_response("What is 3 + 8 + 2 + 6?", response) == expected
