"""Each question's accuracy, tokens and latency under every policy of one condition."""

import math
from collections.abc import Iterator

import numpy as np
import polars as pl

from cotlen.analysis.budget.levels import choose_levels
from cotlen.data.samples import get_question_indices
from cotlen.stats.bins import Array
from cotlen.vote import online, parallel
from cotlen.vote.learned import LengthWeights
from cotlen.vote.registry import VOTES
from cotlen.vote.replay import replay_votes

_BALLOT_SIZES = (3, 5, 8, 12, 16, 32, 64)
_MIN_FILLED_FRACTION = 0.9  # of the questions, for a ballot size to be replayed


def iterate_single_samples(rows: pl.DataFrame, with_caps: bool) -> Iterator[tuple[float | None, Array]]:
    """Yield each hard cap, or None for none, with the (3, questions) scores of one sample under it."""
    question = get_question_indices(rows)
    sample_counts = np.bincount(question)
    correct, tokens = rows["correct"].to_numpy(), rows["length"].to_numpy()
    for cap in map(float, choose_levels(rows, None) if with_caps else [math.inf]):
        accuracy = np.bincount(question, correct & (tokens <= cap)) / sample_counts
        spent = np.bincount(question, np.minimum(tokens, cap)) / sample_counts
        yield cap if math.isfinite(cap) else None, np.array([accuracy, spent, spent])


def _list_ballot_sizes(vote: str, max_size: int) -> list[int]:
    if vote == "online":  # `online_vote` has no parameter for its sample limit
        return [online.MAX_SAMPLES] if max_size >= online.MAX_SAMPLES else []
    max_size = min(max_size, parallel.SAMPLE_COUNT if vote == "parallel" else _BALLOT_SIZES[-1])
    return [size for size in sorted({*_BALLOT_SIZES, max_size}) if 1 < size <= max_size]


def iterate_votes(
    rows: pl.DataFrame, draw_count: int, seed: int, weights: LengthWeights | None
) -> Iterator[tuple[str, int, Array]]:
    """Yield the name, ballot size and (3, questions) scores of each vote. The learned one needs `weights`."""
    sample_counts = np.bincount(get_question_indices(rows))
    max_size = int(np.quantile(sample_counts, 1 - _MIN_FILLED_FRACTION, method="higher"))
    votes = [
        (name, size)
        for name, vote in VOTES.items()
        if name == "majority" or not vote.is_control
        for size in _list_ballot_sizes(name, max_size)
    ]
    if not votes:
        return
    scores = replay_votes(
        rows, [(VOTES[name].apply, size) for name, size in votes], draw_count, seed, weights
    )
    for index, (name, size) in enumerate(votes):
        if not np.isnan(scores.accuracy[index]).any():
            yield (
                name,
                size,
                np.array([scores.accuracy[index], scores.length_spent[index], scores.latency[index]]),
            )
