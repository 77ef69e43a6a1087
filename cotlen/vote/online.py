"""A sequential vote that limits each sample's length and decides when to stop sampling.

Within a question, long responses are the less accurate and the more costly. So a vote weighs 1 / length, and after
two finished samples each sample is abandoned at a multiple of their mean length. Sampling stops when one answer leads
by `STOPPING_LEAD` votes of mean weight, or by more than there are samples left, or after `MAX_SAMPLES`.
The constants were chosen on Qwen3's responses to AIME 24.
"""

import numpy as np

from cotlen.stats.bins import Array
from cotlen.vote import rules

STOPPING_LEAD = 3
MAX_SAMPLES = 15
LENGTH_LIMIT_FACTOR = 1.2
_UNLIMITED_SAMPLE_COUNT = 2


class OnlineVoteState:
    """The state of the vote on a batch of ballots, which receive one sample at a time.

    Answer ids must lie below `answer_count`, and -1 is no answer.
    """

    def __init__(self, ballot_count: int, answer_count: int, max_samples: int = MAX_SAMPLES) -> None:
        self.max_samples = max_samples
        self.sample_count = 0
        self.is_active = np.ones(ballot_count, bool)
        self.length_spent = np.zeros(ballot_count)
        self.finished_count = np.zeros(ballot_count)
        self.finished_length = np.zeros(ballot_count)
        self.vote_count = np.zeros(ballot_count)
        # By answer id. The last column absorbs id -1, and never receives a vote.
        self.votes = np.zeros((ballot_count, answer_count + 1))
        self.first_sample = np.full(self.votes.shape, max_samples)

    def get_length_limits(self) -> Array:
        """Return the length at which each ballot's next sample is abandoned."""
        mean_length = self.finished_length / np.maximum(self.finished_count, 1)
        return np.where(
            self.finished_count < _UNLIMITED_SAMPLE_COUNT, np.inf, LENGTH_LIMIT_FACTOR * mean_length
        )

    def add_samples(self, answers: Array, lengths: Array) -> None:
        """Give each active ballot one sample, whose `lengths` are those it would have without a limit."""
        limits = self.get_length_limits()
        is_finished = self.is_active & (lengths <= limits)
        self.length_spent += np.where(self.is_active, np.minimum(lengths, limits), 0)
        self.finished_count += is_finished
        self.finished_length += np.where(is_finished, lengths, 0)
        rows = np.flatnonzero(is_finished & (answers >= 0))
        cells = rows, answers[rows]
        self.votes[cells] += 1 / np.where(lengths[rows] > 0, lengths[rows], 1)
        self.vote_count[rows] += 1
        self.first_sample[cells] = np.minimum(self.first_sample[cells], self.sample_count)
        self.sample_count += 1
        runner_up, leader = np.partition(self.votes, -2, axis=1)[:, -2:].T
        remaining = self.max_samples - self.sample_count
        total_weight = self.votes.sum(axis=1)
        lead = ((leader - runner_up) * self.vote_count / np.where(total_weight > 0, total_weight, 1)).round(9)
        self.is_active &= (lead < STOPPING_LEAD) & (lead <= remaining) & (remaining > 0)

    def get_winners(self) -> Array:
        """Return the index of a sample with each ballot's winning answer, or -1. A tie goes to the first seen."""
        is_leader = self.votes == self.votes.max(axis=1, keepdims=True)
        winners = np.where(is_leader, self.first_sample, self.max_samples).min(axis=1)
        return np.where(self.votes.any(axis=1), winners, -1)


def vote_online(answers: Array, lengths: Array) -> tuple[Array, Array]:
    """Replay the vote on stored (ballots, samples). Return the winning sample indices and the length spent."""
    answers = rules.rank_densely(answers[:, :MAX_SAMPLES])
    state = OnlineVoteState(len(answers), answers.shape[1], max_samples=answers.shape[1])
    for index in range(answers.shape[1]):
        state.add_samples(answers[:, index], lengths[:, index])
    return state.get_winners(), state.length_spent
