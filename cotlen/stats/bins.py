"""Samples counted by question and length bin, and the within-question fit that the estimators share."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components

from cotlen.errors import require
from cotlen.stats.estimates import compute_t_interval
from cotlen.stats.schema import EstimateSummary

Array = NDArray[Any]

ALPHA = 0.05
MIN_QUESTIONS = 10  # informative questions that a test requires
_MIN_BIN_SAMPLES = 10
_MAX_QUANTILE_BINS = 16
_MAX_EXACT_BINS = 24
_MAX_FIXED_WIDTH_BINS = 100


def is_significant(test: Mapping[str, Any] | None) -> bool:
    """Return whether `test` is valid and has a p-value below `ALPHA`."""
    return test is not None and test["p_value"] is not None and test["p_value"] < ALPHA


def summarize_estimate(value: Any, standard_error: Any, question_count: int) -> EstimateSummary:
    """Return `value` with its 95% t interval over `question_count` questions."""
    low, high = compute_t_interval(value, standard_error, question_count - 1)
    return {"estimate": float(value), "se": float(standard_error), "interval": [float(low), float(high)]}


@dataclass(frozen=True)
class Bins:
    """Ranges of length, as the minimum, median and maximum length observed in each."""

    low: Array
    middle: Array
    high: Array

    @classmethod
    def fit(cls, length: Array, width: float | None = None) -> "Bins":
        """Return bins of `width`; by default one per distinct length if those are few, else of equal count."""
        sorted_lengths = np.sort(length)
        starts = np.flatnonzero(
            np.diff(sorted_lengths if width is None else sorted_lengths // width, prepend=-1)
        )
        min_size = _MIN_BIN_SAMPLES
        if width is not None:
            require(
                len(starts) <= _MAX_FIXED_WIDTH_BINS,
                f"a bin width of {width:g} gives over {_MAX_FIXED_WIDTH_BINS} bins; widen it",
            )
        elif len(starts) > _MAX_EXACT_BINS:
            min_size = max(4 * _MIN_BIN_SAMPLES, len(sorted_lengths) // _MAX_QUANTILE_BINS)
        min_size = max(1, min(min_size, len(sorted_lengths) // 4))
        bin_starts = [0]
        while (next_start := np.searchsorted(starts, bin_starts[-1] + min_size)) < len(starts):
            if (
                len(sorted_lengths) - starts[next_start] < min_size / 2
            ):  # merge a small remainder into the last bin
                break
            bin_starts.append(int(starts[next_start]))
        first, last = np.array(bin_starts), np.array([*bin_starts[1:], len(sorted_lengths)]) - 1
        return cls(sorted_lengths[first], sorted_lengths[(first + last) // 2], sorted_lengths[last])

    def __len__(self) -> int:
        return len(self.low)

    def find_indices(self, length: Any) -> Array:
        """Return the bin index of each length. A length outside all bins gets the bin below it, or the first."""
        return (np.searchsorted(self.low, length, side="right") - 1).clip(0)


@dataclass(frozen=True)
class BinnedCounts:
    """Counts for the fixed-effects model: accuracy = a stratum's intercept + a curve over bins.

    A stratum is a question under one sampling setting. Errors are clustered by question.
    """

    bins: Bins
    count: Array  # (strata, bins)
    correct_count: Array  # (strata, bins)
    cluster: Array | None = None  # (strata,) question indices; None if each stratum is a question

    @classmethod
    def from_samples(
        cls, bins: Bins, question: Array, length: Array, correct: Array, cluster: Array | None = None
    ) -> "BinnedCounts":
        """Count samples. If `cluster` gives each sample's question, `question` gives its stratum."""
        shape = (int(question.max(initial=-1)) + 1, len(bins))
        cell = question * len(bins) + bins.find_indices(length)
        count, correct_count = (
            np.bincount(cell, weights, shape[0] * shape[1]).reshape(shape) for weights in (None, correct)
        )
        if cluster is None:
            return cls(bins, count.astype(float), correct_count)
        stratum_cluster = np.zeros(shape[0], dtype=int)
        stratum_cluster[question] = cluster
        return cls(bins, count.astype(float), correct_count, stratum_cluster)

    def select_strata(self, strata: Any) -> "BinnedCounts":
        cluster = None if self.cluster is None else self.cluster[strata]
        return BinnedCounts(self.bins, self.count[strata], self.correct_count[strata], cluster)

    @cached_property
    def question_index(self) -> Array:
        """Each stratum's question, numbered densely from 0."""
        if self.cluster is None:
            return np.arange(len(self.count))
        return np.unique(self.cluster, return_inverse=True)[1]

    def sum_by_question(self, values: Array) -> Array:
        """Sum `values` (strata, ...) over the strata of each question."""
        if self.cluster is None:
            return values
        totals = np.zeros((self.question_index.max(initial=-1) + 1, *values.shape[1:]))
        np.add.at(totals, self.question_index, values)
        return totals

    @cached_property
    def informative_question_count(self) -> int:
        return int(np.count_nonzero(self.sum_by_question(self.is_informative)))

    @cached_property
    def stratum_size(self) -> Array:
        return np.maximum(self.count.sum(1), 1)

    @cached_property
    def accuracy(self) -> Array:
        return self.correct_count.sum(1) / self.stratum_size

    @cached_property
    def is_informative(self) -> Array:
        """A mask of the strata with both correct and incorrect samples, in more than one bin."""
        return (self.accuracy > 0) & (self.accuracy < 1) & ((self.count > 0).sum(1) > 1)

    @cached_property
    def excess_correct(self) -> Array:
        """Each cell's correct count minus its expectation at the stratum's accuracy. Its null mean is 0."""
        return self.correct_count - self.count * self.accuracy[:, None]

    @cached_property
    def information(self) -> Array:
        return np.diag(self.count.sum(0)) - (self.count.T / self.stratum_size) @ self.count  # (bins, bins)

    @cached_property
    def inverse_information(self) -> Array:
        return np.linalg.pinv(self.information, 1e-10, hermitian=True)

    @cached_property
    def is_connected(self) -> Array:
        """A mask of the comparable bins: the largest component of the graph of bins that share a stratum."""
        _, component = connected_components(self.information < -1e-9, directed=False)
        return component == np.bincount(component, self.information.diagonal()).argmax()

    @cached_property
    def curve(self) -> Array:
        """The least-squares effect of each bin, up to a constant."""
        return self.inverse_information @ self.excess_correct.sum(0)

    def predict_excess(self, curve: Array) -> Array:
        """Return the `excess_correct` that `curve` predicts."""
        return self.count * (curve - (self.count @ curve / self.stratum_size)[:, None])
