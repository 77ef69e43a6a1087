"""The claims about LLMs, on reasoning models whose answers were forced at assigned token budgets."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from cotlen.data.samples import QUESTION
from cotlen.jobs.download import DownloadJob
from cotlen.stats.estimates import Estimate, Floats, estimate_mean
from cotlen.stats.verdicts import Evidence, Finding, evaluate_claim
from cotlen.studies import response_claims
from cotlen.studies.base import ACCURACY_GAIN, BEST_LENGTH_RATIO, Study, StudyResult
from cotlen.studies.profiles import Profile
from cotlen.studies.reasoning_tables import (
    aggregate_final_answers,
    aggregate_forced_answers,
    aggregate_probes,
)

_CHAPTER = "18_reasoning_models"
_CAVEAT = "a forced stop is not the paper's finer decomposition"
INVERTED_U = replace(
    response_claims.INVERTED_U,
    chapter=_CHAPTER,
    measure=f"accuracy at the best budget minus that with none ({_CAVEAT})",
    wording="Accuracy at the best limit on thinking is {:points:above:below} that with no limit.",
)
LARGER_PEAK_EARLIER = replace(
    response_claims.LARGER_PEAK_EARLIER,
    chapter=_CHAPTER,
    measure=f"the budget that gives 90% of the best accuracy, 0.6B over 8B ({_CAVEAT})",
    wording="To reach 90% of its best accuracy, the smallest model needs {:times} the thinking of the "
    "largest. This stops thinking early, where the paper changes the size of steps.",
)
HARDER_PEAK_LATER = replace(
    response_claims.HARDER_PEAK_LATER,
    chapter=_CHAPTER,
    measure=f"the budget that gives 90% of the best accuracy, harder half over easier ({_CAVEAT})",
    wording="To reach 90% of their best accuracy, harder questions need {:times} the thinking of easier ones. "
    "This stops thinking early, where the paper changes the size of steps.",
)

QWEN3_MODELS = ("Qwen3-0.6B", "Qwen3-1.7B", "Qwen3-4B", "Qwen3-8B")
DESIGN_DATASETS = ("aime24",)  # on which the online vote's constants were chosen
HELD_OUT_DATASETS = ("aime25", "hmmt25")
_SATURATION_FRACTION = 0.9
_RESAMPLE_COUNT = 1000
_CREDIT = (
    "Computed by cotlen from the answers published in zhengkid/AutoTTS and jkomiyama/BoInf-code-publish."
)


def build_jobs(profile: Profile) -> list[DownloadJob]:
    return [
        DownloadJob("autotts", aggregate_forced_answers, _CREDIT),
        DownloadJob("autotts-probes", aggregate_probes, _CREDIT),
        DownloadJob("boinf", aggregate_final_answers, _CREDIT),
    ]


def _bootstrap_questions(statistic: Callable[[Floats], float], values: Floats) -> Estimate:
    """Return `statistic(values)` with a percentile interval over the first axis of `values`."""
    draws = np.random.default_rng(0).integers(len(values), size=(_RESAMPLE_COUNT, len(values)))
    low, high = np.quantile([statistic(values[indices]) for indices in draws], [0.025, 0.975])
    return Estimate(statistic(values), float(low), float(high))


def estimate_online_vote(result: StudyResult, datasets: Sequence[str]) -> tuple[Estimate, Estimate]:
    """Return the online vote's gain over a majority of 64, and its fraction of that majority's tokens.

    Both are means over the models, with intervals over the questions of `datasets`.
    """
    rows = result.samples.filter(pl.col("dataset").is_in(datasets), kind="online").sort(*QUESTION, "model")
    columns = rows.select("tokens", "majority_tokens", gain=pl.col("accuracy") - pl.col("majority_accuracy"))
    values = columns.to_numpy().reshape(rows.n_unique(QUESTION), rows["model"].n_unique(), 3)
    gain = _bootstrap_questions(lambda sample: float(sample[..., 2].mean()), values)
    fraction = _bootstrap_questions(
        lambda sample: float(np.mean(sample[..., 0].sum(0) / sample[..., 1].sum(0))), values
    )
    return gain, fraction


def compute_saturation_budget(curve: Floats, budgets: Floats) -> float:
    """Return the budget at which `curve` first reaches 90% of its maximum, interpolated in log tokens."""
    is_finite = np.isfinite(budgets)
    running_best = np.maximum.accumulate(curve)[is_finite]
    return float(
        np.exp(np.interp(_SATURATION_FRACTION * curve.max(), running_best, np.log(budgets[is_finite])))
    )


def evaluate_claims(result: StudyResult) -> list[Finding]:
    rows = result.samples.filter(kind="question").sort(*QUESTION, "model", "budget")
    budgets = rows["budget"].unique().sort().to_numpy()
    accuracy = (
        rows["accuracy"].to_numpy().reshape(-1, len(QWEN3_MODELS), len(budgets))
    )  # the first axis is questions
    evidence = Evidence("Qwen3 0.6B to 8B (AIME and HMMT, forced budgets)", result.profile, ())
    # The largest finite budget stops under a tenth of the traces, so it is an edge too.
    has_edge_peak = (accuracy.mean(axis=0).argmax(axis=1) >= len(budgets) - 2).any()
    # Nothing is longer than no budget, so a peak there counts against the U. It leaves the laws no peak to compare.
    limitations = [response_claims.PEAK_AT_EDGE if has_edge_peak else None]

    def compare_sizes(sample: Floats) -> float:
        small, large = (compute_saturation_budget(sample[:, index].mean(0), budgets) for index in (0, -1))
        return small / large

    def compare_difficulties(sample: Floats) -> float:
        # Each model's questions are ranked by the other models' accuracy, so that its own noise selects nothing.
        others = sample[..., -1].sum(axis=1, keepdims=True) - sample[..., -1]
        ranked = np.take_along_axis(sample, others.argsort(axis=0, kind="stable")[..., None], axis=0)
        hard, easy = (
            compute_saturation_budget(half.mean((0, 1)), budgets) for half in np.array_split(ranked, 2)
        )
        return hard / easy

    mean_curves = accuracy.mean(axis=1)
    best_interior = 1 + mean_curves.mean(axis=0)[1:-1].argmax()
    tests = [
        (INVERTED_U, estimate_mean(mean_curves[:, best_interior] - mean_curves[:, -1]), ACCURACY_GAIN),
        (LARGER_PEAK_EARLIER, _bootstrap_questions(compare_sizes, accuracy), BEST_LENGTH_RATIO),
        (HARDER_PEAK_LATER, _bootstrap_questions(compare_difficulties, accuracy), BEST_LENGTH_RATIO),
    ]
    return [
        evaluate_claim(
            claim.id, claim.measure, effect, criterion, evidence, () if claim is INVERTED_U else limitations
        )
        for claim, effect, criterion in tests
    ]


STUDY = Study(
    build_jobs, evaluate_claims, claims=(INVERTED_U, LARGER_PEAK_EARLIER, HARDER_PEAK_LATER), downloads="data"
)
