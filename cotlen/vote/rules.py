"""The voting rules, on many ballots at once.

A ballot is a row of `answers`: answer ids from 0, with -1 for none. Each rule
returns, for each row, the index of a sample that has the winning answer, or -1 if no sample has an answer.
"""

import numpy as np
from scipy.special import betainc

from cotlen.stats.bins import Array


def rank_densely(values: Array) -> Array:
    """Return each row's values renumbered from 0 in ascending order. Negative values become -1."""
    order = np.argsort(values, axis=1)
    ordered = np.take_along_axis(values, order, 1)
    ranks = np.empty(values.shape, dtype=np.int64)
    np.put_along_axis(ranks, order, (np.diff(ordered.clip(-1), axis=1, prepend=-1) > 0).cumsum(1) - 1, 1)
    return ranks


def _flatten_labels(labels: Array) -> tuple[Array, int]:
    """Return a flat index for each (row, label), and the stride between rows. Label -1 has offset 0."""
    width = int(labels.max(initial=0)) + 2
    return labels + 1 + width * np.arange(len(labels))[:, None], width


def sum_by_label(labels: Array, weights: Array) -> Array:
    """Return, for each sample, the total weight of the samples in its row that share its label."""
    flat_labels, _ = _flatten_labels(labels)
    return np.bincount(flat_labels.ravel(), weights.ravel())[flat_labels]


def find_first_maximum(scores: Array, can_win: Array) -> Array:
    """Return the index of the top score where `can_win`, or -1. Scores equal to 12 decimals tie, and the first wins."""
    return np.where(can_win.any(1), np.where(can_win, scores.round(12), -np.inf).argmax(1), -1)


def vote_weighted(answers: Array, weights: Array) -> Array:
    can_win = (answers >= 0) & (weights > 0)
    return find_first_maximum(sum_by_label(answers, weights), can_win)


def vote_majority(answers: Array) -> Array:
    return vote_weighted(answers, answers >= 0)


def group_by_length(answers: Array, lengths: Array, width: float) -> Array:
    return rank_densely(np.where(answers >= 0, lengths // width, -1))


def vote_entropy_filtered(answers: Array, groups: Array, keep: int) -> Array:
    """Apply Algorithm 1: a majority over the `keep` groups of least entropy. A tie goes to the lower group."""
    flat_labels, width = _flatten_labels(groups)
    flat_answers = flat_labels * (int(answers.max(initial=0)) + 1) + answers.clip(0)
    log_table = np.log(np.arange(answers.shape[1] + 1).clip(1))
    group_size = np.bincount(flat_labels.ravel(), minlength=width * len(flat_labels))
    # H = log n - (1/n) * the sum, over the group's samples, of the log of the count of the sample's answer.
    log_count_sum = np.bincount(
        flat_labels.ravel(),
        log_table[np.bincount(flat_answers.ravel())[flat_answers.ravel()]],
        len(group_size),
    )
    entropy = (
        np.where(group_size > 0, log_table[group_size] - log_count_sum / group_size.clip(1), np.inf)
        .round(12)
        .reshape(-1, width)
    )
    entropy[:, 0] = np.inf  # the samples with no answer
    is_kept = np.zeros(entropy.shape, dtype=bool)
    np.put_along_axis(is_kept, np.argsort(entropy, axis=1, kind="stable")[:, :keep], True, 1)
    return vote_weighted(answers, is_kept.ravel()[flat_labels])


def shuffle_groups(groups: Array, rng: np.random.Generator) -> Array:
    """Return `groups` permuted within each row. Samples without an answer keep group -1."""
    unanswered = groups < 0
    shuffled = np.take_along_axis(groups, np.argsort(rng.random(groups.shape) + unanswered, axis=1), 1)
    result = np.full_like(groups, -1)
    result[~unanswered] = shuffled[shuffled >= 0]
    return result


def vote_shortest(answers: Array, lengths: Array, m: int) -> tuple[Array, Array, Array]:
    """Return the majority of the `m` shortest answers, with ties to the shortest, the length spent and the latency.

    Samples are decoded in parallel, and all stop when the m-th answer is complete.
    """
    finish_time = np.where(answers >= 0, lengths, np.inf)
    order = np.argsort(finish_time, axis=1, kind="stable")[:, :m]
    winners = vote_majority(np.take_along_axis(answers, order, 1))
    generated = np.minimum(lengths, np.take_along_axis(finish_time, order[:, -1:], 1))
    return (
        np.where(winners < 0, -1, order[np.arange(len(order)), winners]),
        generated.sum(1),
        generated.max(1),
    )


def count_leading_votes(answers: Array) -> tuple[Array, Array]:
    """Return the votes of the leading answer and of the runner-up after each sample, both (ballots, samples)."""
    flat_labels, width = _flatten_labels(answers)
    vote_counts = np.zeros(width * len(answers), dtype=np.int64)
    counts = np.empty(answers.shape, dtype=np.int64)  # the votes so far for each sample's own answer
    for column in range(answers.shape[1]):
        vote_counts[flat_labels[:, column]] += answers[:, column] >= 0
        counts[:, column] = vote_counts[flat_labels[:, column]]
    leader = np.maximum.accumulate(counts, axis=1)
    # A sample that does not raise the maximum belongs to an answer that is behind or level.
    is_new_maximum = np.diff(leader, axis=1, prepend=0) > 0
    return leader, np.maximum.accumulate(np.where(is_new_maximum, 0, counts), axis=1)


def vote_adaptive(answers: Array, confidence: float) -> tuple[Array, Array]:
    """Return the winners of Adaptive-Consistency's Beta rule, and the number of samples read.

    It stops once the leader is more probable than the runner-up with posterior probability `confidence`.
    """
    leader, runner_up = count_leading_votes(answers)
    read_count = np.zeros(len(answers), dtype=np.int64)
    rows = np.arange(len(answers))  # the undecided ballots
    for column in range(answers.shape[1]):
        read_count[rows] += 1
        rows = rows[betainc(runner_up[rows, column] + 1, leader[rows, column] + 1, 0.5) < confidence]
    return vote_weighted(answers, np.arange(answers.shape[1]) < read_count[:, None]), read_count


def vote_by_confidence(answers: Array, logprobs: Array) -> Array:
    """Weight each sample by exp(logprob), relative to the row's maximum to avoid underflow."""
    logprobs = np.where(answers >= 0, logprobs, -1e300)
    return vote_weighted(answers, np.exp(logprobs - logprobs.max(1, keepdims=True)))
