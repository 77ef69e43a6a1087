"""The claims about LLMs on MATH500, where every question is answered in each of several forced step counts.

A seed draws its own questions, so a study can be split by seed across machines, and a question may recur. Each
further arm uses the first seeds, and so a subset of the same questions.
"""

from dataclasses import replace

import polars as pl

from cotlen.jobs.sampling import SampleJob
from cotlen.sampling import Machinery, Sampling
from cotlen.stats.verdicts import Finding
from cotlen.studies import llms, response_claims
from cotlen.studies.base import Study, StudyResult
from cotlen.studies.profiles import Profile
from cotlen.studies.validity import check_chance

STEP_COUNTS = (1, 2, 4, 8, 16, 32)
FORCED = "MATH500, forced steps"
REQUESTED = "MATH500, the paper's request"
# The controls, which get no row: for sampling noise, and for the 8-bit weights.
LOW_TEMPERATURE = "MATH500, forced steps at temperature 0.6"
FULL_PRECISION = "MATH500, forced steps in float32"

# On a CPU, 272 questions give the fall an interval of 6 points each way, if a paired difference varies by 0.5.
_CPU_QUESTIONS_PER_SEED = 8
_CPU_SEED_COUNT = 34
_REQUESTED_SAMPLE_COUNT = 16
_TOKENS_PER_STEP = 30


def _build_forced_job(
    model: str, parameter_count: float, machinery: Machinery, question_count: int | None
) -> SampleJob:
    sampling = Sampling(
        model,
        "math500",
        questions=question_count,
        samples=1,
        forced_steps=STEP_COUNTS,
        request_fields={"chat_template_kwargs": {"enable_thinking": False}},
    )
    typical_token_count = _TOKENS_PER_STEP * sum(STEP_COUNTS) // len(STEP_COUNTS)
    label = model.rpartition("/")[2].removesuffix("-Instruct")
    return SampleJob(
        label, sampling, machinery, parameter_count, typical_token_count, FORCED, keeps_text=True
    )


def _repeat_job(job: SampleJob, seed_count: int) -> list[SampleJob]:
    return [replace(job, sampling=replace(job.sampling, seed=seed)) for seed in range(1, seed_count + 1)]


def _request_steps(job: SampleJob) -> SampleJob:
    """Return `job` under the authors' protocol: a request for 3 to 15 steps, with many samples."""
    sampling = replace(job.sampling, forced_steps=(), samples=_REQUESTED_SAMPLE_COUNT)
    return replace(job, sampling=sampling, source=REQUESTED)


def _lower_temperature(job: SampleJob) -> SampleJob:
    decoding = replace(job.sampling.decoding, temperature=0.6)
    sampling = replace(job.sampling, forced_steps=(8, 32), decoding=decoding)
    return replace(job, sampling=sampling, source=LOW_TEMPERATURE)


def build_jobs(profile: Profile) -> list[SampleJob]:
    """The forced jobs come first, from the largest model to the smallest."""
    int8 = Machinery("transformers", precision="int8")
    if profile == "smoke":
        job = _build_forced_job("HuggingFaceTB/SmolLM2-135M-Instruct", 135e6, Machinery("transformers"), 2)
        return [
            replace(job, sampling=replace(job.sampling, dataset="sum-3", forced_steps=(1, 2), step_tokens=8))
        ]
    if profile == "laptop":
        large = _build_forced_job("HuggingFaceTB/SmolLM3-3B", 3.08e9, int8, _CPU_QUESTIONS_PER_SEED)
        small = _build_forced_job(
            "HuggingFaceTB/SmolLM2-1.7B-Instruct", 1.71e9, int8, _CPU_QUESTIONS_PER_SEED
        )
        full_precision = replace(
            large,
            sampling=replace(large.sampling, forced_steps=(8,)),
            machinery=replace(int8, precision="float32"),
            source=FULL_PRECISION,
        )
        return [
            *_repeat_job(large, _CPU_SEED_COUNT),
            *_repeat_job(small, _CPU_SEED_COUNT // 2),
            *_repeat_job(_request_steps(large), 3),
            *_repeat_job(_lower_temperature(large), 8),
            *_repeat_job(full_precision, 6),
        ]
    sizes = list(llms.QWEN_PARAMETER_COUNTS) if profile == "paper" else ["1.5B", "7B"]
    qwen_jobs = [llms.build_qwen_job(size, "math500", sample_count=1) for size in reversed(sizes)]
    jobs = [
        _build_forced_job(job.sampling.model, job.parameter_count, job.machinery, question_count=None)
        for job in qwen_jobs
    ]
    arms = [*jobs, _request_steps(jobs[0]), _lower_temperature(jobs[0])]
    return [seeded for job in arms for seeded in _repeat_job(job, 1)]


def _measure_forced_curve(table: pl.DataFrame) -> response_claims.LengthCurve:
    """No response has under one step. Nor would more steps tell anything, unless accuracy still rises at the last."""
    curve = response_claims.measure_curve(table, has_closed_ends=True)
    return replace(curve, has_closed_ends=not (curve.fall and curve.fall.high < 0))


def _select_levels_above_chance(table: pl.DataFrame) -> pl.Series:
    """Return the difficulty levels at which some step count of `table` passes `check_chance`."""
    chance = response_claims.compute_chance_accuracy(table)
    cells = table.group_by("difficulty", "requested_length").agg(pl.mean("correct"))
    best_accuracies = cells.group_by("difficulty").agg(pl.max("correct")).rows()
    return pl.Series(
        [level for level, best in best_accuracies if not check_chance("", best, chance)], dtype=pl.Float64
    )


def evaluate_claims(result: StudyResult) -> list[Finding]:
    """Test the largest model, and compare it with the smallest on the levels where that one is above chance."""
    large, *others = result.samples.filter(source=FORCED).partition_by("model")
    findings = response_claims.evaluate_lengths(result, FORCED, [_measure_forced_curve(large)])
    if others:
        small = others[-1]
        shared = small.filter(pl.col("difficulty").is_in(_select_levels_above_chance(small).implode()))
        shared = shared if shared.height else small  # which then fails the check for chance
        curves = map(_measure_forced_curve, (shared, large.join(shared, on="question", how="semi")))
        findings.append(response_claims.evaluate_size(result, FORCED, *curves))
    if requested := response_claims.measure_curves(result, REQUESTED):
        findings += response_claims.evaluate_lengths(result, REQUESTED, requested)
    return findings


STUDY = Study(
    build_jobs,
    evaluate_claims,
    claims=response_claims.ASSIGNED_CLAIMS,
    downloads="models",
    paper_models="Qwen2.5 1.5B to 72B, with forced steps",
)
