"""The shape of accuracy against one variable, observed or assigned, compared within strata."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
import polars as pl

from cotlen.data.samples import QUESTION, get_question_indices
from cotlen.stats import within_question
from cotlen.stats.bins import MIN_QUESTIONS, Array, BinnedCounts, Bins, is_significant
from cotlen.stats.schema import (
    CurvePoint,
    DifficultyEffect,
    EstimateSummary,
    InvertedU,
    LengthEffect,
    Shape,
    ShapeResult,
    ShapeTests,
)

FALLING_SHAPES = ("inverted_u", "falling")


def get_column(table: pl.DataFrame, name: str) -> Array:
    """Return a column as floats, with NaN where it is null or absent."""
    return table[name].cast(pl.Float64).to_numpy() if name in table else np.full(table.height, np.nan)


def list_varying_columns(table: pl.DataFrame, names: Iterable[str]) -> list[str]:
    return [name for name in names if name in table and table[name].n_unique() > 1]


def find_missing_answers(table: pl.DataFrame) -> Array:
    """Return a mask of the samples without an answer. It is all false for a table of grades alone."""
    has_answers = table["answer"].count() > 0 or ("our_correct" in table and table["our_correct"].count() > 0)
    return table["answer"].is_null().to_numpy() & has_answers


@dataclass(frozen=True)
class Observations:
    """One model's samples as arrays of equal length."""

    question: Array
    stratum: Array  # samples are compared only within a stratum; strata are nested in questions
    length: Array  # the explanatory variable: an observed length, or an assigned value or its rank
    correct: Array
    truncated: Array
    unanswered: Array  # finished without an answer, and graded wrong
    difficulty: Array  # NaN where the table has none

    @classmethod
    def from_table(cls, table: pl.DataFrame, length: Array, stratify_by: Iterable[str]) -> Self:
        question = stratum = get_question_indices(table)
        if columns := list_varying_columns(table, stratify_by):
            rank = pl.struct(*QUESTION, *columns).rank("dense").cast(pl.Int64) - 1
            stratum = table.select(rank).to_series().to_numpy()
        correct = get_column(table, "correct")
        truncated = get_column(table, "truncated") == 1
        unanswered = find_missing_answers(table) & ~truncated & (correct == 0)
        return cls(question, stratum, length, correct, truncated, unanswered, get_column(table, "difficulty"))

    def select_rows(self, mask: Array) -> Self:
        return type(self)(*(getattr(self, field.name)[mask] for field in fields(self)))

    def count_by_bin(self, bins: Bins) -> BinnedCounts:
        cluster = None if np.array_equal(self.stratum, self.question) else self.question
        return BinnedCounts.from_samples(bins, self.stratum, self.length, self.correct, cluster)

    def fit_slope(self, outcome: Array) -> EstimateSummary | None:
        """Return the within-stratum slope of `outcome` on `length`, with errors clustered by question."""
        return within_question.fit_slope(self.stratum, self.length, outcome, self.question)


def build_unknown_shape(reason: str) -> ShapeTests:
    """Return the entries that replace those of `estimate_shape` when no test is valid."""
    return {
        "shape": "unknown",
        "reason": reason,
        "best_length": {"estimate": None, "interval": None},
        "length_effect": {"p_value": None, "slope": None},
        "inverted_u": {"p_value": None},
        "held_out_gap": None,
        "by_difficulty": None,
    }


def _explain_insufficient_data(counts: BinnedCounts) -> str | None:
    if counts.stratum_size.max(initial=0) == 1:
        if counts.cluster is not None:
            return "each question has one sample per setting, so length is confounded with the setting"
        return "each question has one sample, so length is confounded with difficulty"
    if counts.informative_question_count < MIN_QUESTIONS:
        return (
            f"only {counts.informative_question_count} question(s) have both right and wrong samples in "
            f"different length bins{'' if counts.cluster is None else ' under one setting'}, "
            f"and {MIN_QUESTIONS} are needed"
        )
    return None


def _classify_shape(effect: LengthEffect, inverted_u: InvertedU) -> Shape:
    if is_significant(inverted_u):
        return "inverted_u"
    if not is_significant(effect) or effect["slope"] is None:
        return "none"
    low, high = effect["slope"]["interval"]
    return "rising" if low > 0 else "falling" if high < 0 else "uneven"


def _estimate_difficulty_effect(
    data: Observations, counts: BinnedCounts, rng: np.random.Generator
) -> DifficultyEffect | None:
    difficulty = np.bincount(data.stratum, data.difficulty) / counts.stratum_size
    has_field = not np.isnan(data.difficulty).all()
    if not has_field:
        correct_count, sample_count = (
            counts.sum_by_question(v.sum(1)) for v in (counts.correct_count, counts.count)
        )
        difficulty = (1 - correct_count / np.maximum(sample_count, 1))[counts.question_index]
    result = within_question.estimate_difficulty_effect(counts, difficulty, rng)
    if result:
        result["measure"] = "field" if has_field else "error rate"
    return result


def _build_curve(data: Observations, counts: BinnedCounts, is_testable: bool) -> list[CurvePoint]:
    """Return one row per bin. `counts` holds the tested samples, and `data` also the excluded ones."""
    bins = counts.bins
    missing: list[EstimateSummary | None] = [None] * len(bins)
    complete_counts = data.select_rows(~(data.truncated | data.unanswered)).count_by_bin(bins)
    if not is_testable:
        complete = within_question.estimate_pooled_curve(complete_counts)
    else:
        has_comparisons = np.trace(complete_counts.information) > 1e-9
        complete = within_question.estimate_within_curve(complete_counts) if has_comparisons else missing
    pooled = within_question.estimate_pooled_curve(counts)
    within = within_question.estimate_within_curve(counts) if is_testable else missing
    bin_index = bins.find_indices(data.length)
    return [
        {
            "length": float(bins.middle[index]),
            "bin": [float(bins.low[index]), float(bins.high[index])],
            "samples": int(counts.count[:, index].sum()),
            "pooled": pooled[index],
            "within": within[index],
            "complete": complete[index],
            "unanswered": int(data.unanswered[bin_index == index].sum()),
            "truncated": int(data.truncated[bin_index == index].sum()),
        }
        for index in range(len(bins))
    ]


def _run_tests(data: Observations, counts: BinnedCounts, rng: np.random.Generator) -> ShapeTests:
    slope = data.fit_slope(data.correct)
    if slope is None:
        return build_unknown_shape("outliers dwarf the differences in length within questions")
    effect: LengthEffect = {"p_value": within_question.compute_length_p_value(counts), "slope": slope}
    inverted_u = within_question.run_two_lines_test(counts, rng)
    return {
        "shape": _classify_shape(effect, inverted_u),
        "reason": None,
        "best_length": within_question.estimate_best_length(counts, rng),
        "length_effect": effect,
        "inverted_u": inverted_u,
        "held_out_gap": within_question.estimate_held_out_gap(counts, rng),
        "by_difficulty": _estimate_difficulty_effect(data, counts, rng),
    }


def estimate_shape(
    data: Observations,
    bins: Bins,
    rng: np.random.Generator,
    included: Array | None = None,
    reason: str | None = None,
) -> ShapeResult:
    """Run the within-question tests on the `included` samples (default: all), and classify the curve.

    A `reason` says why no test is valid, and makes the shape "unknown".
    """
    tested = data if included is None else data.select_rows(included)
    counts = tested.count_by_bin(bins)
    reason = reason or _explain_insufficient_data(counts)
    curve = _build_curve(data, counts, is_testable=reason is None)
    tests = build_unknown_shape(reason) if reason else _run_tests(tested, counts, rng)
    return {**tests, "informative_questions": counts.informative_question_count, "curve": curve}


def select_falling_part(data: Observations, bins: Bins, result: ShapeTests) -> Observations:
    """Return the samples from the break of an inverted U on, or all samples for any other shape."""
    if result["shape"] != "inverted_u":
        return data
    return data.select_rows(
        bins.find_indices(data.length) >= bins.find_indices(result["inverted_u"]["break"])
    )
