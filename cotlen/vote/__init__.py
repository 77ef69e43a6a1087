"""Votes over the sampled answers to one question.

Equal answers vote together whatever their spelling, and missing ones (None, NaN, blank) do not vote. A tie
goes to the answer seen first among the samples that vote. The winner comes back as it was first spelled, or as
None if no sample has an answer. `cotlen.vote.curves` compares all of these on a whole sample table.
"""

from collections.abc import Callable, Iterable
from numbers import Integral
from typing import Any

import numpy as np

from cotlen.data.readers.values import parse_text
from cotlen.errors import CotlenError, require, require_positive_integers
from cotlen.grading import get_canonical_key
from cotlen.stats.bins import Array
from cotlen.vote import learned, rules
from cotlen.vote.curves import compare_votes
from cotlen.vote.learned import LengthWeights
from cotlen.vote.live import ParallelVoteResult, parallel_vote
from cotlen.vote.online import MAX_SAMPLES, OnlineVoteState
from cotlen.vote.registry import VOTES
from cotlen.vote.replay import evaluate_online_vote

__all__ = [
    "VOTES",
    "LengthWeights",
    "ParallelVoteResult",
    "adaptive_consistency",
    "compare_votes",
    "confidence_weighted",
    "evaluate_online_vote",
    "length_filtered",
    "length_weighted",
    "majority",
    "online_vote",
    "parallel_vote",
    "random_filtered",
    "shortest",
]


class _Ballot:
    """One question's answers, as a batch of one ballot for `cotlen.vote.rules`."""

    def __init__(self, answers: Iterable[Any]) -> None:
        require(not isinstance(answers, str), "answers must be a list with one answer a sample")
        self.answers = list(answers)
        id_by_key: dict[str, int] = {}
        answer_ids = [
            -1 if text is None else id_by_key.setdefault(get_canonical_key(text), len(id_by_key))
            for text in map(parse_text, self.answers)
        ]
        self.answer_ids = np.array([answer_ids or [-1]])

    def parse_numbers(self, values: Iterable[float], name: str, minimum: float = 0) -> Array:
        try:
            row = np.array(list(values), dtype=float)
        except (TypeError, ValueError):
            raise CotlenError(f"{name} must be numbers") from None
        require(row.shape == (len(self.answers),), f"got {len(self.answers)} answers but {row.size} {name}")
        require(
            (np.isfinite(row) & (row >= minimum)).all(),
            f"{name} must be finite and not negative" if minimum == 0 else f"{name} must be finite",
        )
        return row[None] if row.size else np.zeros((1, 1))

    def get_answer(self, index: Any) -> Any:
        """Return the first spelling of the answer of sample `index`, or None if `index` is -1."""
        if index < 0:
            return None
        return self.answers[int((self.answer_ids[0] == self.answer_ids[0, index]).argmax())]


def _group_by_length(ballot: _Ballot, lengths: Iterable[float], width: float) -> Array:
    require(width > 0, f"width must be positive, not {width!r}")
    return rules.group_by_length(ballot.answer_ids, ballot.parse_numbers(lengths, "lengths"), width)


def majority(answers: Iterable[Any]) -> Any:
    """Return the most frequent of `answers`, which has one answer per sample."""
    ballot = _Ballot(answers)
    return ballot.get_answer(rules.vote_majority(ballot.answer_ids)[0])


def length_filtered(answers: Iterable[Any], lengths: Iterable[float], width: float = 2, keep: int = 3) -> Any:
    """Return the winner of Algorithm 1: a majority over the `keep` length groups of least entropy.

    `answers` and `lengths` have one value per sample, and a sample's group is `length // width`.
    Empty groups are skipped, a group of one has entropy 0, and equal entropies go to the shorter group.
    """
    require_positive_integers(keep=keep)
    ballot = _Ballot(answers)
    return ballot.get_answer(
        rules.vote_entropy_filtered(ballot.answer_ids, _group_by_length(ballot, lengths, width), keep)[0]
    )


def random_filtered(
    answers: Iterable[Any],
    lengths: Iterable[float],
    width: float = 2,
    keep: int = 3,
    trials: int = 100,
    seed: int = 0,
) -> list[Any]:
    """Return each trial's winner of the paper's control: `length_filtered` on random groups of the same sizes.

    `answers`, `lengths`, `width` and `keep` are as in `length_filtered`. `seed` sets the `trials` shuffles.
    """
    require_positive_integers(keep=keep, trials=trials)
    ballot = _Ballot(answers)
    groups = rules.shuffle_groups(
        _group_by_length(ballot, lengths, width).repeat(trials, 0), np.random.default_rng(seed)
    )
    return [
        ballot.get_answer(winner)
        for winner in rules.vote_entropy_filtered(ballot.answer_ids.repeat(trials, 0), groups, keep)
    ]


def shortest(answers: Iterable[Any], lengths: Iterable[float], m: int = 3) -> Any:
    """Return the winner of shortest-m of k (arXiv 2505.17813).

    It is the majority of the `m` `answers` with the smallest `lengths`. A tie goes to the shortest.
    """
    require_positive_integers(m=m)
    ballot = _Ballot(answers)
    return ballot.get_answer(
        rules.vote_shortest(ballot.answer_ids, ballot.parse_numbers(lengths, "lengths"), m)[0][0]
    )


def adaptive_consistency(answers: Iterable[Any], confidence: float = 0.95) -> tuple[Any, int]:
    """Return the winner of Adaptive-Consistency, and the number of samples that it read.

    It reads `answers` in order until the leader beats the runner-up with posterior probability `confidence`.
    """
    require(0.5 < confidence <= 1, f"confidence must be above 0.5 and at most 1, not {confidence!r}")
    ballot = _Ballot(answers)
    winner, read_count = rules.vote_adaptive(ballot.answer_ids, confidence)
    return ballot.get_answer(winner[0]), min(int(read_count[0]), len(ballot.answers))


def confidence_weighted(answers: Iterable[Any], logprobs: Iterable[float]) -> Any:
    """Return the winner of `answers` weighted by exp(`logprobs`), each sample's mean token log-probability."""
    ballot = _Ballot(answers)
    return ballot.get_answer(
        rules.vote_by_confidence(ballot.answer_ids, ballot.parse_numbers(logprobs, "logprobs", -np.inf))[0]
    )


def length_weighted(
    answers: Iterable[Any],
    lengths: Iterable[float],
    weights: LengthWeights,
    characters: Iterable[float] | None = None,
) -> Any:
    """Return the winner of the learned vote over `answers` and their `lengths`.

    `cotlen analyze --json` gives the arguments of `weights` as `votes.weights`. `characters` holds each
    response's character count, and is required unless `weights.characters` is 0.
    """
    require(
        characters is not None or not weights.characters, "these weights need each response's `characters`"
    )
    ballot = _Ballot(answers)
    row = ballot.parse_numbers(lengths, "lengths")
    character_counts = (
        np.zeros_like(row) if characters is None else ballot.parse_numbers(characters, "characters")
    )
    features = learned.compute_features(ballot.answer_ids, row, character_counts, weights.centre)
    return ballot.get_answer(learned.select_answers(ballot.answer_ids, features, weights)[0])


def online_vote(generate: Callable[[int | None], tuple[Any, int]]) -> tuple[Any, int]:
    """Sample one question until the answer is clear, abandoning responses that run long.

    A vote weighs 1 / tokens. After two finished responses, each is limited to 1.2 times their mean length.
    Sampling stops at a lead of 3 votes of mean weight, at a lead above the responses left, or after 15 responses.

    Args:
        generate: Samples one response within the given token limit, which is None for no limit. It returns the
            extracted answer, or None if the response has none or was cut off, and the tokens generated.

    Returns:
        The winning answer, or None if no response has one, and the tokens generated in all.
    """
    state = OnlineVoteState(1, MAX_SAMPLES)
    answers: list[Any] = []
    total_tokens = 0
    while state.is_active[0]:
        length_limit = state.get_length_limits()[0]
        max_tokens = max(1, int(length_limit)) if np.isfinite(length_limit) else None
        answer, token_count = generate(max_tokens)
        require(
            isinstance(token_count, Integral) and token_count >= 0,
            f"generate must return a token count of 0 or more, got {token_count!r}",
        )
        answers.append(answer)
        total_tokens += int(token_count)
        ballot = _Ballot(answers)
        answer_id = ballot.answer_ids[:, -1]
        is_cut_off = answer_id[0] < 0 and token_count == max_tokens
        state.add_samples(answer_id, np.array([np.inf if is_cut_off else token_count]))
    return ballot.get_answer(state.get_winners()[0]), total_tokens
