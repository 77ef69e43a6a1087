"""The votes that `cotlen analyze` compares.

To add one, write a function from `Ballots` to `VoteOutcome`, usually `ballots.score_winners(sample_indices)`,
and append a line to `VOTES`. It then appears in the curves, the recommendation, the JSON and the report.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from cotlen.vote import learned, online, parallel, rules
from cotlen.vote.ballots import Ballots, VoteOutcome

KEPT_GROUP_COUNT = 3
ADAPTIVE_CONFIDENCE = 0.95
_CHUNK_SAMPLE_COUNT = 100_000  # bounds the memory of the filtered votes


@dataclass(frozen=True)
class Vote:
    label: str  # the name in text and legends
    apply: Callable[[Ballots], VoteOutcome | None]  # returns None if the table lacks an input
    is_control: bool = False  # a control is never the challenger


def apply_majority(ballots: Ballots) -> VoteOutcome:
    return ballots.score_winners(ballots.majority_winners)


def apply_entropy_filter(ballots: Ballots, shuffle: bool = False) -> VoteOutcome:
    """Apply Algorithm 1. With `shuffle`, average it over random groups of the same sizes."""
    answers, groups = ballots.answers, ballots.length_groups
    correct = ballots.grade_winners(ballots.majority_winners).astype(float)
    # The filter equals majority on a ballot with one distinct answer, or with no group to discard.
    filtered_rows = np.flatnonzero((answers.max(1) > 0) & (groups.max(1) >= KEPT_GROUP_COUNT))
    chunk_count = 1 + len(filtered_rows) * answers.shape[1] // _CHUNK_SAMPLE_COUNT
    for rows in np.array_split(filtered_rows, chunk_count):
        trials = []
        for _ in range(ballots.trial_count if shuffle else 1):
            trial_groups = rules.shuffle_groups(groups[rows], ballots.rng) if shuffle else groups[rows]
            winners = rules.vote_entropy_filtered(answers[rows], trial_groups, KEPT_GROUP_COUNT)
            trials.append(ballots.grade_winners(winners, rows))
        correct[rows] = np.mean(trials, 0)
    return VoteOutcome(correct, ballots.total_length)


def apply_shortest(ballots: Ballots, m: int) -> VoteOutcome:
    return ballots.score_winners(*rules.vote_shortest(ballots.answers, ballots.lengths, m))


def apply_adaptive_consistency(ballots: Ballots) -> VoteOutcome:
    winners, read_count = rules.vote_adaptive(ballots.answers, ADAPTIVE_CONFIDENCE)
    length_spent = ballots.lengths.cumsum(1)[np.arange(len(winners)), read_count - 1]
    return ballots.score_winners(winners, length_spent, latency=length_spent)


def apply_confidence_weights(ballots: Ballots) -> VoteOutcome | None:
    if ballots.logprobs is None:
        return None
    return ballots.score_winners(rules.vote_by_confidence(ballots.answers, ballots.logprobs))


def apply_length_weights(ballots: Ballots) -> VoteOutcome | None:
    """Apply the learned vote, scoring each fold with the weights that were fitted on the other."""
    if ballots.features is None:
        return None
    with_fold_0_weights, with_fold_1_weights = (
        ballots.grade_winners(learned.select_answers(ballots.answers, ballots.features, weights))
        for weights in ballots.fold_weights
    )
    correct = np.where(ballots.fold == 1, with_fold_0_weights, with_fold_1_weights)
    return VoteOutcome(correct, ballots.total_length, selection_correct=with_fold_0_weights)


def apply_online_vote(ballots: Ballots) -> VoteOutcome:
    winners, length_spent = online.vote_online(ballots.answers, ballots.lengths)
    return ballots.score_winners(winners, length_spent, latency=length_spent)


def apply_parallel_vote(ballots: Ballots) -> VoteOutcome:
    started = slice(parallel.SAMPLE_COUNT)
    return ballots.score_winners(
        *parallel.vote_parallel(ballots.answers[:, started], ballots.lengths[:, started])
    )


VOTES = {  # by the name in the JSON
    "majority": Vote("majority", apply_majority, is_control=True),
    "length_filtered": Vote("length-filtered", apply_entropy_filter),
    "random_filtered": Vote("random-filtered", partial(apply_entropy_filter, shuffle=True), is_control=True),
    "shortest_1": Vote("shortest-1", partial(apply_shortest, m=1)),
    "shortest_3": Vote("shortest-3", partial(apply_shortest, m=3)),
    "adaptive_consistency": Vote("adaptive consistency", apply_adaptive_consistency),
    "confidence_weighted": Vote("confidence-weighted", apply_confidence_weights),
    "length_weighted": Vote("length-weighted", apply_length_weights),
    "online": Vote("online", apply_online_vote),
    "parallel": Vote("parallel", apply_parallel_vote),
}
