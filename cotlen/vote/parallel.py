"""The rule of the parallel vote, which the live vote and its replay on stored samples share.

The samples start together, so they finish in order of length, and a reasoning model's shorter responses are its more
accurate ones. The vote counts answers as they arrive. It stops at a lead of `STOPPING_LEAD` or at `MAX_ANSWERS`
answers, and cancels the running samples. The constants were chosen on AutoTTS's responses of Qwen3.
"""

import numpy as np

from cotlen.stats.bins import Array
from cotlen.vote import rules

SAMPLE_COUNT = 12
STOPPING_LEAD = 2
MAX_ANSWERS = 7


def decide_votes(
    answers: Array, lead: int = STOPPING_LEAD, max_answers: int = MAX_ANSWERS
) -> tuple[Array, Array]:
    """Apply the rule to `answers` (ballots, samples), whose columns are in order of completion.

    Returns:
        The index of a sample with each ballot's winning answer, or -1, and the index of the sample at which the
        vote stops, or -1 if it is undecided after the last. A tie goes to the answer that arrived first.
    """
    leader, runner_up = rules.count_leading_votes(answers)
    is_decided = (leader - runner_up >= lead) | ((answers >= 0).cumsum(1) >= max_answers)
    has_stopped = is_decided.any(1)
    stop_indices = np.where(has_stopped, is_decided.argmax(1), -1)
    is_counted = ~has_stopped[:, None] | (np.arange(answers.shape[1]) <= stop_indices[:, None])
    return rules.vote_weighted(answers, is_counted), stop_indices


def vote_parallel(
    answers: Array, lengths: Array, lead: int = STOPPING_LEAD, max_answers: int = MAX_ANSWERS
) -> tuple[Array, Array, Array]:
    """Replay the vote on stored (ballots, samples), which all start together and decode at one speed.

    Returns:
        The winning sample indices, the length generated with that of the cancelled samples, and the latency.
    """
    order = np.argsort(lengths, axis=1, kind="stable")
    winners, stop_indices = decide_votes(np.take_along_axis(answers, order, 1), lead, max_answers)
    rows = np.arange(len(order))
    latency = lengths[rows, order[rows, stop_indices]]  # an undecided vote waits for the last sample
    length_spent = np.minimum(lengths, latency[:, None]).sum(1)
    return np.where(winners < 0, -1, order[rows, winners]), length_spent, latency
