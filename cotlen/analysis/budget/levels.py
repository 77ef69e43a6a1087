"""Each question's accuracy at each budget: computed for hard caps, or read from assigned levels."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from cotlen.analysis.assigned import list_levels
from cotlen.data.samples import get_question_indices
from cotlen.stats.bins import Array
from cotlen.stats.selection import infer_planned_counts

Levels = list[float] | list[str]  # budgets, which are infinite for no cap, or efforts; in ascending order
_ROUND_CAPS = np.unique(np.outer(10 ** np.arange(9), [1, 1.2, 1.6, 2, 2.4, 3.2, 4, 5, 6, 8]).round())
_LOWEST_CAP_QUANTILE = 0.01


@dataclass(frozen=True)
class LevelOutcomes:
    """The outcomes at each level. A truncated, failed or missing row has an unknown outcome."""

    accuracy: Array  # (levels, complete questions), as graded
    mean_lengths: Array  # (levels,) over the complete questions
    is_complete: Array  # (questions,) whether it has a response at every level
    min_accuracy: Array  # (levels, questions), if every unknown outcome is wrong
    max_accuracy: dict[int, Array]  # (questions,) if every one is right, for each level that can be the best
    missing_fraction: float
    datasets: list[str]
    dataset_starts: Array  # the index of each dataset's first question

    def iterate_losses(self, level: int, reference: int | None = None) -> Iterator[Array]:
        """Yield the worst-case losses of `level` in each dataset, against `reference` or each other level."""
        for other, max_accuracy in self.max_accuracy.items():
            if other != level and reference in (None, other):
                yield from np.split(max_accuracy - self.min_accuracy[level], self.dataset_starts[1:])

    def compute_dataset_losses(self) -> Array:
        """Return each level's loss as graded (datasets, levels). It is 0 without a complete question."""
        starts = (self.is_complete.cumsum() - self.is_complete)[self.dataset_starts]
        parts = np.split(self.accuracy, starts[1:], axis=1)
        accuracy = np.array([part.sum(axis=1) / max(part.shape[1], 1) for part in parts])
        return accuracy.max(axis=1, keepdims=True) - accuracy


def choose_levels(table: pl.DataFrame, column: str | None) -> Levels:
    """Return the values of `column`, or round hard caps within the range of lengths if it is None."""
    if column:
        return list_levels(table, column)
    tokens = table["length"].drop_nulls().to_numpy()
    is_in_range = (np.quantile(tokens, _LOWEST_CAP_QUANTILE) <= _ROUND_CAPS) & (tokens.max() > _ROUND_CAPS)
    return [*_ROUND_CAPS[is_in_range].tolist(), math.inf]


def measure_levels(table: pl.DataFrame, column: str | None, levels: Levels) -> LevelOutcomes:
    """Return the outcomes at the `levels` of `column`. If it is None, they are hard caps on `length`.

    A response that is longer than a hard cap is wrong, and costs the cap. `table` needs the Boolean columns
    `failed` and `censored`. The latter marks responses that a limit other than their level truncated.
    """
    cells = get_question_indices(table)
    shape = (len(levels) if column else 1, int(cells.max()) + 1)
    datasets = table.select("dataset", start=cells).group_by("dataset").min().sort("start")
    dataset_starts = datasets["start"].to_numpy()
    if column:
        cells = cells + shape[1] * table[column].replace_strict(levels, range(len(levels))).to_numpy()

    def sum_cells(values: Array) -> Array:
        return np.bincount(cells, values, math.prod(shape)).reshape(shape)

    correct, failed, censored, length = (
        table[name].to_numpy() for name in ("correct", "failed", "censored", "length")
    )
    is_known, has_length = ~(failed | censored), ~np.isnan(length)
    is_graded = ~failed if column else has_length
    graded_counts, length_counts = sum_cells(is_graded), sum_cells(has_length)
    is_complete = graded_counts.all(axis=0)
    planned_counts = infer_planned_counts(sum_cells(np.ones(len(cells))), dataset_starts)
    max_accuracy = 1 - sum_cells(is_known & ~correct) / planned_counts

    # A hard cap fills one row of each array, and the assigned levels fill all rows at once.
    accuracy = np.empty((len(levels), is_complete.sum()))
    min_accuracy = np.empty((len(levels), shape[1]), np.float32)
    mean_lengths = np.empty(len(levels))
    is_measured = is_complete & (length_counts > 0)
    for rows, cap in [(slice(None), math.inf)] if column else enumerate(levels):
        is_right = correct & is_graded & ~(length > cap)
        accuracy[rows] = sum_cells(is_right)[:, is_complete] / graded_counts[:, is_complete]
        min_accuracy[rows] = sum_cells(is_right & is_known) / planned_counts
        lengths = sum_cells(np.nan_to_num(np.minimum(length, cap))) / length_counts.clip(1)
        mean_lengths[rows] = ((lengths * is_measured).sum(axis=1) / is_measured.sum(axis=1).clip(1)).squeeze()
    return LevelOutcomes(
        accuracy,
        mean_lengths,
        is_complete,
        min_accuracy,
        dict(enumerate(max_accuracy, len(levels) - len(max_accuracy))),  # no hard cap can beat no cap
        float(1 - (sum_cells(~failed) / planned_counts).mean(axis=1).min()),
        datasets["dataset"].to_list(),
        dataset_starts,
    )
