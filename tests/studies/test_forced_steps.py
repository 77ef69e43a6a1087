"""The study of forced steps, on simulated responses whose true curve is known."""

import json
import re
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from cotlen import results
from cotlen.sampling.questions import load_questions
from cotlen.studies import forced_steps
from cotlen.studies.base import StudyResult


def simulate_model(model, accuracies, rng, question_count=400, max_solved_level=5):
    """Return one response for each question and step count, with the mean `accuracies` by step count."""
    question, index = np.indices((question_count, len(accuracies))).reshape(2, -1)
    level = 1 + question % 5
    is_correct = (rng.random(len(index)) < np.array(accuracies)[index]) & (level <= max_solved_level)
    step_counts = np.array(forced_steps.STEP_COUNTS, float)[index]
    return pl.DataFrame(
        {
            "question": question.astype(str),
            "difficulty": level.astype(float),
            "requested_length": step_counts,
            "length": 2 * step_counts,
            "answer": np.where(is_correct, question, -1).astype(str),
            "correct": is_correct,
        }
    ).with_columns(
        model=pl.lit(model),
        dataset=pl.lit("math500"),
        unit=pl.lit("steps"),
        source=pl.lit(forced_steps.FORCED),
    )


def evaluate_tables(*tables):
    runs = [{"model": table["model"][0], "seed": 1} for table in tables]
    result = StudyResult("forced_steps", "laptop", pl.concat(tables), runs)
    return {finding.id: finding for finding in result.findings()}


@pytest.mark.parametrize(
    ("accuracies", "expected"),
    [
        ([0.2, 0.4, 0.6, 0.7, 0.6, 0.4], "reproduced"),
        ([0.1, 0.2, 0.3, 0.4, 0.5, 0.8], "inconclusive"),  # more steps could still show a fall
    ],
)
def test_the_inverted_u_follows_the_true_curve(accuracies, expected):
    findings = evaluate_tables(simulate_model("m", accuracies, np.random.default_rng(0)))
    assert findings["u-llms"].verdict == findings["best-beats-longest"].verdict == expected


def test_a_plateau_counts_against_the_inverted_u():
    table = simulate_model("m", [0.2, 0.5, 0.9, 0.9, 0.9, 0.9], np.random.default_rng(0), 8000)
    assert evaluate_tables(table)["u-llms"].verdict == "not reproduced"


def test_an_undecided_claim_names_the_questions_that_would_settle_it():
    table = simulate_model("m", [0.2, 0.4, 0.7, 0.7, 0.7, 0.6], np.random.default_rng(0), 100)
    finding = evaluate_tables(table)["best-beats-longest"]
    required_count = int(re.search(r"about ([\d,]+) questions", finding.reason)[1].replace(",", ""))
    margin = finding.estimate - finding.interval[0]
    assert required_count == pytest.approx(100 * (margin / finding.estimate) ** 2, abs=1)


def test_sizes_are_compared_where_the_smaller_model_is_above_chance():
    rng = np.random.default_rng(0)
    large = simulate_model("large", [0.3, 0.9, 0.6, 0.5, 0.4, 0.3], rng)
    small = simulate_model("small", [0.1, 0.1, 0.1, 0.2, 0.6, 0.1], rng, max_solved_level=1)
    finding = evaluate_tables(large, small)["larger-llms-peak-earlier"]
    assert (finding.verdict, finding.estimate) == ("reproduced", 16 - 2)


def test_every_arm_has_a_subset_of_the_main_arms_questions():
    jobs = forced_steps.build_jobs("laptop")
    main, *_ = jobs
    main_draws = {
        (job.sampling.seed, job.sampling.questions)
        for job in jobs
        if (job.model, job.source) == (main.model, main.source)
    }
    assert {(job.sampling.seed, job.sampling.questions) for job in jobs} == main_draws
    assert len({job.spec.run_key for job in jobs}) == len(jobs)


def test_the_table_has_each_response_and_no_question(tiny_llm, in_process_jobs, tmp_path):
    path = tmp_path / "math.jsonl"
    path.write_text(
        "".join(
            json.dumps({"problem": f"Add {n} and 1.", "answer": n + 1, "level": n}) + "\n" for n in (1, 2)
        )
    )
    (job,) = forced_steps.build_jobs("smoke")
    job = replace(job, sampling=replace(job.sampling, model=tiny_llm, dataset="math500", file=str(path)))
    table = results.compute_study("forced_steps", "smoke", [job]).samples
    assert sorted(table.select("question", "requested_length").rows()) == [
        ("1", 1),
        ("1", 2),
        ("2", 1),
        ("2", 2),
    ]
    assert all(
        chain.startswith(f"? 1 ? {count:g} ")  # "Step 1/N:", in a vocabulary of digits
        for chain, count in table.select("chain", "requested_length").rows()
    )
    assert not any(question.text in table.write_csv() for question in load_questions("math500", str(path)))
