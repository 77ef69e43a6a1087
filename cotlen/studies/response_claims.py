"""The tests of the paper's claims about the length of LLM responses, for any table with a `source` column.

A table with `requested_length` is tested against that assigned length. Any other gives only associations.

Models of one source answer the same questions, so their errors may be correlated. A mean over models therefore
takes the mean of their interval limits, which is valid under any dependence.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from cotlen.analysis.summary import summarize_model
from cotlen.data.samples import QUESTION, get_question_indices
from cotlen.stats import within_question
from cotlen.stats.bins import MIN_QUESTIONS, BinnedCounts, Bins, is_significant
from cotlen.stats.claims import Claim
from cotlen.stats.estimates import Estimate, estimate_minimum
from cotlen.stats.verdicts import CONTROL_FRACTION, Criterion, Evidence, Finding, evaluate_claim
from cotlen.studies.base import ACCURACY_GAIN, StudyResult
from cotlen.studies.peak_claims import PEAK_MARGIN_WORDING
from cotlen.studies.validity import check_ceiling, check_chance

INVERTED_U = Claim(
    "u-llms",
    source="Figure 1c",
    statement="For LLMs, accuracy rises and then falls as responses get longer",
    paper="Reported for Qwen2.5 models of 1.5 to 72 billion weights. The figure compares only the best length "
    "with the longest.",
    chapter="14_llms",
    short="Do real language models show the same rise and fall?",
    wording=PEAK_MARGIN_WORDING,
    is_headline=True,
)
BEST_BEATS_LONGEST = Claim(
    "best-beats-longest",
    source="Figure 1c; Tables 3, 5",
    statement="For LLMs, the best length beats the longest",
    paper="The best length scores 20 to 73 points above the longest on MATH500, and 5 to 8 on WinoGrande.",
    chapter="14_llms",
    short="Does an LLM's best length beat its longest?",
    wording="The best length scores {:points:above:below} the longest.",
)
SHORTER_BEATS_LONGEST = replace(  # the same claim, on a curve with closed ends
    BEST_BEATS_LONGEST,
    measure="held-out accuracy of the best shorter length minus the longest, by assigned length",
    wording="The best of the shorter lengths scores {:points:above:below} the longest.",
)
LARGER_PEAK_EARLIER = Claim(
    "larger-llms-peak-earlier",
    source="Figure 2a; Tables 2, 3, 5",
    statement="Larger LLMs do best with shorter responses",
    paper="Best lengths of 11, 10, 3 and 4 steps for Qwen2.5 1.5B, 7B, 32B and 72B, so the smallest model's "
    "is 7 steps longer.",
    chapter="14_llms",
    short="Do larger LLMs do best with shorter responses?",
    wording="The smaller model's best length is {:steps:longer:shorter}.",
)
HARDER_PEAK_LATER = Claim(
    "harder-questions-peak-later",
    source="Figures 2b, 7; Tables 2, 4, 6",
    statement="For LLMs, harder questions need longer responses",
    paper="Correlations of 0.20 to 0.43 between a question's error rate and its best length.",
    chapter="14_llms",
    short="Do LLMs need longer responses for harder questions?",
    wording="The best length of the hardest questions is {:steps:longer:shorter} than that of the easiest.",
)
CLAIMS = (INVERTED_U, BEST_BEATS_LONGEST, LARGER_PEAK_EARLIER, HARDER_PEAK_LATER)
ASSIGNED_CLAIMS = (*CLAIMS, SHORTER_BEATS_LONGEST)

PEAK_SHIFT = Criterion(1.0)  # the smallest difference in N* that counts

MIN_BIN_SAMPLES = 30
PEAK_AT_EDGE = "the peak is at the edge of the grid"
ASSOCIATION_ONLY = "the lengths were observed and not assigned, so this is only an association"

Summary = Mapping[str, Any]


@dataclass(frozen=True)
class LengthCurve:
    """One model's accuracy against the assigned length, or against the observed length if none was assigned."""

    model: str
    question_count: int
    is_assigned: bool
    tests: Summary  # the part of the model's summary that is computed against that length
    # Whether no length lies beyond the grid, as with one operation a step. A peak at an end is then a result.
    has_closed_ends: bool
    # The held-out accuracy of the best bin minus that of an end. A closed end is not compared with itself.
    rise: Estimate | None
    fall: Estimate | None
    chance_accuracy: float
    longest_truncated_fraction: float

    @property
    def peak_edge(self) -> str | None:
        """The edge of the grid at which accuracy peaks: "shortest", "longest" or None."""
        return self.tests["best_length"].get("edge")

    @property
    def open_peak_edge(self) -> str | None:
        """`peak_edge`, if the grid could be extended beyond it."""
        return None if self.has_closed_ends else self.peak_edge

    def get_accuracies(self) -> list[float]:
        return [row["pooled"]["estimate"] for row in self.tests["curve"] if row["pooled"]]

    def get_group_peaks(self) -> dict[str, Summary]:
        """Return the `best_length` entry of each third of the questions by difficulty."""
        groups = (self.tests.get("by_difficulty") or {}).get("groups", [])
        return {group["name"]: group["best_length"] for group in groups}

    def locate_peak(self, best_length: Summary | None) -> Estimate | None:
        """Return N* with its limits moved halfway to the adjacent bins, which is the grid's resolution."""
        peak = Estimate.from_dict(best_length)
        if peak is None:
            return None
        limits = [limit for row in self.tests["curve"] for limit in row["bin"]]
        below = max((limit for limit in limits if limit < peak.low), default=peak.low)
        above = min((limit for limit in limits if limit > peak.high), default=peak.high)
        return Estimate(peak.value, (below + peak.low) / 2, (peak.high + above) / 2)


def summarize_models(result: StudyResult, source: str) -> list[Summary]:
    """Return the `cotlen analyze` summary of each model whose samples come from `source`."""
    tables = result.samples.filter(source=source).partition_by("model")
    return [summarize_model(table, None, False, 0) for table in tables]


def measure_curves(result: StudyResult, source: str, has_closed_ends: bool = False) -> list[LengthCurve]:
    """Return the curve of each model whose samples come from `source`."""
    tables = result.samples.filter(source=source).partition_by("model")
    return [measure_curve(table, has_closed_ends) for table in tables]


def measure_curve(table: pl.DataFrame, has_closed_ends: bool) -> LengthCurve:
    summary = summarize_model(table, None, False, 0)
    is_assigned = summary["requested"] is not None
    column = "requested_length" if is_assigned else "length"
    table = table.drop_nulls(column)
    length = table[column].to_numpy()
    binned = BinnedCounts.from_samples(
        Bins.fit(length), get_question_indices(table), length, table["correct"].to_numpy()
    )
    tests = summary["requested"] or summary

    def estimate_margin(counts: BinnedCounts) -> Estimate | None:
        gap = within_question.estimate_held_out_gap(counts, np.random.default_rng(0), has_closed_ends)
        return Estimate.from_dict(gap)

    rise, fall = None, Estimate.from_dict(tests["held_out_gap"])
    if binned.is_informative.sum() >= MIN_QUESTIONS:
        rise = estimate_margin(
            BinnedCounts(binned.bins, binned.count[:, ::-1], binned.correct_count[:, ::-1])
        )
        fall = estimate_margin(binned) if has_closed_ends else fall
    longest = table.filter(pl.col(column) >= binned.bins.low[-1])
    truncated_count = int(longest["truncated"].sum()) if "truncated" in table else 0
    chance = compute_chance_accuracy(table)
    return LengthCurve(
        summary["model"],
        summary["questions"],
        is_assigned,
        tests,
        has_closed_ends,
        rise,
        fall,
        chance,
        truncated_count / longest.height,
    )


def compute_chance_accuracy(table: pl.DataFrame) -> float:
    """Return the accuracy of always giving the most frequent correct answer."""
    solved_questions = table.filter("correct").drop_nulls("answer").unique(QUESTION, keep="first")
    counts = solved_questions.group_by("answer").len()["len"].to_numpy()
    return float(counts.max(initial=0) / table.n_unique(QUESTION))


def build_evidence(result: StudyResult, source: str, models: Sequence[str]) -> Evidence:
    return Evidence(f"{', '.join(models)} ({source})", result.profile, result.get_seeds(*models))


def _build_curve_evidence(result: StudyResult, source: str, curves: Sequence[LengthCurve]) -> Evidence:
    evidence = build_evidence(result, source, [curve.model for curve in curves])
    return replace(evidence, question_count=min(curve.question_count for curve in curves))


def _average_effects(effects: Sequence[Estimate | None]) -> Estimate | None:
    """Average the values and the limits of `effects`. Return None if any of them is None."""
    rows = [(effect.value, effect.low, effect.high) for effect in effects if effect]
    return Estimate(*np.mean(rows, axis=0).tolist()) if len(rows) == len(effects) else None


def _subtract_effects(first: Estimate | None, second: Estimate | None) -> Estimate | None:
    """Subtract with interval arithmetic, which needs no independence. Return None if either is None."""
    if first is None or second is None:
        return None
    return Estimate(first.value - second.value, first.low - second.high, first.high - second.low)


def _check_models(
    curves: Sequence[LengthCurve], fails: Callable[[LengthCurve], object], reason: str
) -> str | None:
    """Return `reason` if `fails` is true of any model, naming the models unless it is true of all."""
    names = [curve.model for curve in curves if fails(curve)]
    if len(names) in (0, len(curves)):
        return reason if names else None
    return f"{reason} for {names[0] if len(names) == 1 else f'{len(names)} of {len(curves)} models'}"


def _check_design(curves: Sequence[LengthCurve]) -> list[str | None]:
    """Run the checks that every claim about length needs."""
    return [
        _check_models(curves, lambda curve: not curve.is_assigned, ASSOCIATION_ONLY),
        _check_models(
            curves,
            lambda curve: curve.is_assigned and not curve.tests["obedience"]["moves_length"],
            "the requested length does not change the length written",
        ),
        _check_models(
            curves,
            lambda curve: min(row["samples"] for row in curve.tests["curve"]) < MIN_BIN_SAMPLES,
            f"a bin has fewer than {MIN_BIN_SAMPLES} responses",
        ),
        _check_models(
            curves,
            lambda curve: (
                curve.fall and curve.longest_truncated_fraction >= CONTROL_FRACTION * curve.fall.value > 0
            ),
            "truncated responses can account for the fall at the longest length",
        ),
        *(check_chance(curve.model, max(curve.get_accuracies()), curve.chance_accuracy) for curve in curves),
    ]


def _check_room_for_peak(curves: Sequence[LengthCurve]) -> list[str | None]:
    """Run the checks for a claim that needs a peak between the shortest and the longest length."""
    end_accuracies = {
        curve.model: max(curve.get_accuracies()[0], curve.get_accuracies()[-1]) for curve in curves
    }
    return [
        *_check_design(curves),
        *(check_ceiling(model, accuracy) for model, accuracy in end_accuracies.items()),
    ]


def _evaluate_inverted_u(curves: Sequence[LengthCurve], evidence: Evidence, variable: str) -> Finding:
    rise = _average_effects([curve.rise for curve in curves])
    fall = _average_effects([curve.fall for curve in curves])
    smaller_margin = rise and fall and estimate_minimum(rise, fall)
    limitations = [
        *_check_room_for_peak(curves),
        _check_models(curves, lambda curve: curve.open_peak_edge, PEAK_AT_EDGE),
    ]
    if (
        smaller_margin
        and smaller_margin.low > 0
        and 2 * sum(is_significant(curve.tests["inverted_u"]) for curve in curves) < len(curves)
    ):
        limitations.append("the two-lines test finds a U in fewer than half of the models")
    has_constant_margin = any(margin and margin.low == margin.high for margin in (rise, fall))
    if smaller_margin and has_constant_margin and all(curve.open_peak_edge for curve in curves):
        smaller_margin = None
        limitations.append("a bin is compared with itself")
    measure = f"held-out accuracy of the best length minus the closer end, {variable}"
    return evaluate_claim(INVERTED_U.id, measure, smaller_margin, ACCURACY_GAIN, evidence, limitations)


def _evaluate_fall(curves: Sequence[LengthCurve], evidence: Evidence, variable: str) -> Finding:
    limitations = [
        *_check_design(curves),
        *(check_ceiling(curve.model, curve.get_accuracies()[-1]) for curve in curves),
        _check_models(
            curves, lambda curve: curve.open_peak_edge == "longest", "the longest bin is compared with itself"
        ),
    ]
    fall = _average_effects([curve.fall for curve in curves])
    measure = f"held-out accuracy of the best length minus the longest, {variable}"
    if all(curve.has_closed_ends for curve in curves):
        measure = SHORTER_BEATS_LONGEST.measure
    return evaluate_claim(BEST_BEATS_LONGEST.id, measure, fall, ACCURACY_GAIN, evidence, limitations)


def _evaluate_difficulty(curves: Sequence[LengthCurve], evidence: Evidence, variable: str) -> Finding:
    def subtract_peaks(curve: LengthCurve) -> Estimate | None:
        peaks = curve.get_group_peaks()
        return _subtract_effects(
            curve.locate_peak(peaks.get("hardest")), curve.locate_peak(peaks.get("easiest"))
        )

    def has_edge_peak(curve: LengthCurve) -> bool:
        return any(peak["edge"] for name, peak in curve.get_group_peaks().items() if name != "middle")

    limitations = [
        *_check_design(curves),
        _check_models(curves, has_edge_peak, "a peak is at the edge of the grid"),
    ]
    shift = _average_effects([subtract_peaks(curve) for curve in curves])
    measure = f"N* of the hardest third of the questions minus the easiest, {variable}"
    return evaluate_claim(HARDER_PEAK_LATER.id, measure, shift, PEAK_SHIFT, evidence, limitations)


def _describe_variable(curves: Sequence[LengthCurve]) -> str:
    return (
        "by length requested at random"
        if all(curve.is_assigned for curve in curves)
        else "by observed length"
    )


def evaluate_lengths(result: StudyResult, source: str, curves: Sequence[LengthCurve]) -> list[Finding]:
    """Return the rows on the inverted U, the best length against the longest, and difficulty."""
    evidence = _build_curve_evidence(result, source, curves)
    tests = (_evaluate_inverted_u, _evaluate_fall, _evaluate_difficulty)
    return [evaluate(curves, evidence, _describe_variable(curves)) for evaluate in tests]


def evaluate_size(result: StudyResult, source: str, small: LengthCurve, large: LengthCurve) -> Finding:
    """Return the row on whether `large` peaks at a shorter length than `small`."""
    curves = [small, large]
    small_peak, large_peak = (curve.locate_peak(curve.tests["best_length"]) for curve in curves)
    limitations = [
        *_check_room_for_peak(curves),
        _check_models(curves, lambda curve: curve.peak_edge, PEAK_AT_EDGE),
    ]
    if small_peak and not small.peak_edge and small_peak.value <= small.tests["curve"][1]["bin"][1]:
        limitations.append("any peak before the smaller model's would be at the edge of the grid")
    evidence = _build_curve_evidence(result, source, curves)
    measure = f"N* of the smaller model minus the larger, {_describe_variable(curves)}"
    shift = _subtract_effects(small_peak, large_peak)
    return evaluate_claim(LARGER_PEAK_EARLIER.id, measure, shift, PEAK_SHIFT, evidence, limitations)
