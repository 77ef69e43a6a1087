"""Real instruction models under the paper's protocol (Section 2; Appendices C.2, D and F)."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle

import polars as pl

from cotlen.jobs.sampling import SampleJob
from cotlen.sampling import Machinery, Sampling
from cotlen.sampling.engines.protocol import Decoding
from cotlen.sampling.generated import format_sum_question
from cotlen.sampling.plan import Example
from cotlen.sampling.questions import load_questions
from cotlen.stats.verdicts import Finding
from cotlen.studies import response_claims
from cotlen.studies.base import Study, StudyResult
from cotlen.studies.profiles import Profile

SMOLLM_PARAMETER_COUNTS = {"135M": 135e6, "360M": 362e6, "1.7B": 1.71e9}
QWEN_PARAMETER_COUNTS = {"1.5B": 1.5e9, "7B": 7.6e9, "32B": 32.8e9, "72B": 72.7e9}
QWEN_GPU_COUNTS = {"1.5B": 1, "7B": 1, "32B": 2, "72B": 4}  # of 80 GB each
SAMPLES_PER_QUESTION = {"mmlu-stem": 60, "math500": 30, "winogrande": 60}
TRIANGLE_DEPTHS = (6, 8, 10)

# In pilots, the 360M model was near chance on seven terms at most step sizes, and skipped terms with two examples.
SUM_DATASET = "sum-6"
STEP_SIZES = (5, 3, 2, 1)  # additions a line
EXAMPLE_TERMS = ((3, 8, 2, 6, 4, 9), (7, 1, 9, 4, 2, 5), (5, 6, 1, 8, 7, 3), (9, 4, 7, 1, 3, 6))
FILLER_SOURCE = f"{SUM_DATASET} with filler"
FILLER_LINE = "Let me think."
# Only the largest model is far enough above chance on six terms to be tested on twelve.
LONG_SUM_DATASET = "sum-12"
LONG_SUM_STEP_SIZES = (11, 4, 2, 1)
_SUM_LINE = re.compile(r"^(\d+(?: \+ \d+)+) = (\d+)", re.MULTILINE)


def build_example(terms: Sequence[int], step_size: int, filler_count: int = 0) -> Example:
    """Return the sum of `terms`, worked at `step_size` additions a line after `filler_count` lines of filler."""
    lines = [FILLER_LINE] * filler_count
    total = terms[0]
    for start in range(1, len(terms), step_size):
        operands = [total, *terms[start : start + step_size]]
        total = sum(operands)
        lines.append(f"{' + '.join(map(str, operands))} = {total}")
    lines.append(f"The answer is {total}.")
    return Example(len(lines), format_sum_question(terms), "\n".join(lines))


def build_smollm_job(size: str, has_filler: bool = False) -> SampleJob:
    """Assign each response a step size, or with `has_filler` one step and as many lines of filler.

    Models this small ignore a zero-shot length request and seldom state an answer, so the prompt is few-shot.
    """
    examples = [build_example(terms, step_size) for step_size in STEP_SIZES for terms in EXAMPLE_TERMS]
    if has_filler:
        examples = [
            build_example(terms, max(STEP_SIZES), example.steps - 2)
            for terms, example in zip(cycle(EXAMPLE_TERMS), examples)
        ]
    is_largest = size == "1.7B"  # a response takes five CPU seconds
    sample_count = 4 if is_largest else 6
    sampling = Sampling(
        f"HuggingFaceTB/SmolLM2-{size}-Instruct",
        SUM_DATASET,
        questions=40 if is_largest else 56,
        samples=sample_count // 2 if has_filler else sample_count,
        steps=tuple(sorted({example.steps for example in examples})),
        system="Add the numbers.",
        examples=tuple(examples),
        decoding=Decoding(0.3, 0.95, 96),
        seed=2,
    )
    engine_config = Machinery("transformers", batch=32 if is_largest else 128)
    source = FILLER_SOURCE if has_filler else None
    return SampleJob(f"SmolLM2-{size}", sampling, engine_config, SMOLLM_PARAMETER_COUNTS[size], 40, source)


def diagnose_sum_response(question: str, response: str) -> tuple[bool, bool]:
    """Return whether `response` has a wrong sum, and whether it adds other terms than those of `question`.

    The first operand of each line after the first is the running total, and is not a term.
    """
    lines = [
        (list(map(int, operands.split(" + "))), int(total)) for operands, total in _SUM_LINE.findall(response)
    ]
    terms = [term for index, (operands, _) in enumerate(lines) for term in operands[min(index, 1) :]]
    has_wrong_sum = any(sum(operands) != total for operands, total in lines)
    return has_wrong_sum, sorted(terms) != sorted(map(int, re.findall(r"\d+", question)))


def get_sum_questions(sampling: Sampling) -> dict[str, str]:
    """Map each id in the `question` column of the responses to `sampling` to the question's text."""
    questions = load_questions(sampling.dataset, None, sampling.seed, sampling.questions)
    return {question.id: question.text for question in questions}


def build_qwen_job(
    size: str, dataset: str, sample_count: int, question_count: int | None = None
) -> SampleJob:
    """Sample the Qwen2.5 model of `size` with vLLM. A `question_count` of None takes the whole `dataset`."""
    model = f"Qwen2.5-{size}"
    sampling = Sampling(
        f"Qwen/{model}-Instruct", dataset, questions=question_count, samples=sample_count, seed=1
    )
    engine_config = Machinery("vllm", tensor_parallel=QWEN_GPU_COUNTS[size])
    return SampleJob(model, sampling, engine_config, QWEN_PARAMETER_COUNTS[size])


def build_long_sum_job() -> SampleJob:
    """Apply the protocol of `build_smollm_job` to twelve terms. Each example joins two of `EXAMPLE_TERMS`."""
    job = build_smollm_job("1.7B")
    examples = tuple(
        build_example(EXAMPLE_TERMS[index - 1] + terms, step_size)
        for step_size in LONG_SUM_STEP_SIZES
        for index, terms in enumerate(EXAMPLE_TERMS)
    )
    sampling = replace(
        job.sampling,
        dataset=LONG_SUM_DATASET,
        steps=tuple(sorted({example.steps for example in examples})),
        examples=examples,
        decoding=replace(job.sampling.decoding, max_tokens=192),
    )
    return replace(job, sampling=sampling)


def build_smollm_jobs(has_filler: bool = False) -> list[SampleJob]:
    return [build_smollm_job(size, has_filler) for size in SMOLLM_PARAMETER_COUNTS]


def build_jobs(profile: Profile) -> list[SampleJob]:
    """Within a dataset, the jobs are ordered by model size."""
    if profile == "smoke":
        job = build_smollm_job("135M")
        return [replace(job, sampling=replace(job.sampling, questions=2, samples=3))]
    if profile == "laptop":
        return [*build_smollm_jobs(), *build_smollm_jobs(has_filler=True), build_long_sum_job()]
    sizes = list(QWEN_PARAMETER_COUNTS) if profile == "paper" else ["1.5B", "7B"]
    question_count = None if profile == "paper" else 160
    jobs = []
    for dataset, sample_count in SAMPLES_PER_QUESTION.items():
        jobs += [build_qwen_job(size, dataset, sample_count, question_count) for size in sizes]
    for depth in TRIANGLE_DEPTHS:
        jobs += [
            build_qwen_job(size, f"triangle-{depth}", sample_count=10, question_count=100)
            for size in sizes[1:]
        ]
    return jobs


def build_custom_jobs(
    models: Sequence[str], dataset: str, question_count: int, sample_count: int
) -> list[SampleJob]:
    """Return jobs that apply the paper's protocol to any models, with whichever engine is installed.

    Args:
        models: Hugging Face names or local paths, from the smallest model to the largest.
        dataset: The dataset's name.
        question_count: The number of questions.
        sample_count: The number of responses per question.
    """
    settings = (
        Sampling(model, dataset, questions=question_count, samples=sample_count, seed=1) for model in models
    )
    return [SampleJob(sampling.model.rpartition("/")[2], sampling) for sampling in settings]


def evaluate_claims(result: StudyResult) -> list[Finding]:
    """The filler arm is a control for the chapter, and gets no row."""
    # The worked examples run from one step to one addition a step. A bare request has no such ends.
    has_closed_ends = all(run["settings"]["examples"] for run in result.runs)
    findings = []
    for source in result.samples.filter(pl.col("source") != FILLER_SOURCE)["source"].unique(
        maintain_order=True
    ):
        curves = response_claims.measure_curves(result, source, has_closed_ends)
        findings += response_claims.evaluate_lengths(result, source, curves)
        if len(curves) > 1:
            findings.append(response_claims.evaluate_size(result, source, curves[0], curves[-1]))
    return findings


def describe_assigned_steps(result: StudyResult) -> str:
    """Give the largest SmolLM2's accuracy with the fewest lines requested, the most, and as many lines of filler."""
    sources = (SUM_DATASET, FILLER_SOURCE, LONG_SUM_DATASET)
    if not set(sources) <= set(result.samples["source"]):
        return ""
    model = result.samples["model"][-1]

    def get_accuracies(source: str) -> pl.Series:
        rows = result.select_samples(model).filter(source=source)
        return rows.group_by("requested_length").agg(pl.mean("correct")).sort("requested_length")["correct"]

    divided, filled, long_sum = map(get_accuracies, sources)
    return (
        f"On sums of six digits, {model} scores {divided[0]:.0%} in one step and {divided[-1]:.0%} "
        f"with one addition a step, the smallest possible. With as many lines of filler it scores {filled[-1]:.0%}. "
        f"On twelve digits it goes from {long_sum[0]:.0%} to {long_sum[-1]:.0%}."
    )


STUDY = Study(
    build_jobs,
    evaluate_claims,
    claims=response_claims.ASSIGNED_CLAIMS,
    observers={response_claims.INVERTED_U: describe_assigned_steps},
    downloads="models",
    paper_models="Qwen2.5 1.5B to 72B",
)
