"""The input and the output of a vote in `cotlen.vote.registry`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cotlen.stats.bins import Array
from cotlen.vote import rules
from cotlen.vote.learned import LengthWeights


@dataclass(frozen=True)
class VoteOutcome:
    """One value per ballot in each array."""

    correct: Array  # the probability that the winning answer is correct
    length_spent: Array
    # For a fitted vote, `correct` under parameters that do not depend on the test fold. It selects the challenger.
    selection_correct: Array | None = None
    latency: Array | None = None  # the length generated in sequence; None for that of the longest sample


@dataclass(frozen=True)
class Ballots:
    """A batch of ballots. A ballot is one random draw of a question's samples."""

    answers: Array  # (ballots, samples) answer ids from 0, or -1 for no answer
    lengths: Array  # (ballots, samples)
    logprobs: Array | None  # (ballots, samples); None if the table has none
    correct: Array  # (ballots, samples); for scoring only
    group_width: float
    trial_count: int  # repetitions of a randomized vote
    rng: np.random.Generator
    # The inputs of the learned vote:
    features: Array | None = None  # (ballots, samples, 4) from `learned.compute_features`
    fold: Array | None = None  # (ballots,) from `assign_fold`
    fold_weights: Sequence[LengthWeights] = ()  # fitted on fold 0 and on fold 1

    def grade_winners(self, winners: Array, rows: Array | None = None) -> Array:
        """Return whether each sample index in `winners` is correct, for the ballots in `rows` (default: all)."""
        rows = np.arange(len(winners)) if rows is None else rows
        return self.correct[rows, winners] & (winners >= 0)

    def score_winners(
        self, winners: Array, length_spent: Array | None = None, latency: Array | None = None
    ) -> VoteOutcome:
        """Return the outcome of one sample index per ballot. `length_spent` defaults to that of all samples."""
        spent = self.total_length if length_spent is None else length_spent
        return VoteOutcome(self.grade_winners(winners), spent, latency=latency)

    @cached_property
    def total_length(self) -> Array:
        return self.lengths.sum(1)

    @cached_property
    def majority_winners(self) -> Array:
        return rules.vote_majority(self.answers)

    @cached_property
    def length_groups(self) -> Array:
        return rules.group_by_length(self.answers, self.lengths, self.group_width)
