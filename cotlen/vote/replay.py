"""Replay votes on random draws of stored samples, for each question's accuracy, length spent and latency."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from cotlen.data.samples import QUESTION, get_question_indices
from cotlen.errors import require
from cotlen.stats import paper
from cotlen.stats.bins import Array
from cotlen.vote import learned, rules
from cotlen.vote.ballots import Ballots, VoteOutcome
from cotlen.vote.online import MAX_SAMPLES
from cotlen.vote.registry import apply_majority, apply_online_vote

BASELINE_SAMPLE_COUNT = 64
STUDY_DRAW_COUNT = 400
_CHUNK_SAMPLE_COUNT = 500_000  # bounds the memory of one batch of draws

SizedVote = tuple[Callable[[Ballots], VoteOutcome | None], int]  # a vote's function, and its ballot size


@dataclass(frozen=True)
class ReplayScores:
    """Means over draws: (votes, questions) in the order of `get_question_indices`. NaN if an input is missing."""

    accuracy: Array
    length_spent: Array
    latency: Array


def compute_group_width(table: pl.DataFrame) -> float:
    """Return the width of the length-filtered vote's groups, scaled to the lengths of `table`."""
    return paper.QUESTION_WIDTH * paper.compute_width_scale(table["length"].to_numpy())


def _draw_row_indices(
    question: Array, size: int, draw_count: int, rng: np.random.Generator
) -> Iterator[Array]:
    """Yield chunks of (draws * questions, size) row indices. They are -1 past a question's last sample."""
    sample_counts = np.bincount(question)
    is_present = np.arange(size) < sample_counts[:, None]
    positions = np.where(is_present, (sample_counts.cumsum() - sample_counts)[:, None] + np.arange(size), 0)
    chunk_draw_count = max(1, _CHUNK_SAMPLE_COUNT // positions.size)
    for start in range(0, draw_count, chunk_draw_count):
        orders = (
            np.argsort(question + rng.random(len(question)) / 2)
            for _ in range(min(chunk_draw_count, draw_count - start))
        )
        yield np.concatenate([np.where(is_present, order[positions], -1) for order in orders])


def replay_votes(
    table: pl.DataFrame,
    votes: Sequence[SizedVote],
    draw_count: int,
    seed: int,
    weights: learned.LengthWeights | None = None,
) -> ReplayScores:
    """Score each of `votes` on the same `draw_count` random orders of each question's samples in `table`.

    A question with fewer samples than a vote's ballot size gives the vote all that it has. The learned vote needs
    `weights`.
    """

    def get_padded_column(expression: pl.Expr, padding: float) -> Array:
        return np.append(table.select(expression).to_series().to_numpy(), padding)

    answers = get_padded_column(pl.col("answer").rank("dense").cast(pl.Int64).fill_null(-1), -1)
    lengths = get_padded_column(pl.col("length"), 0)
    correct = get_padded_column(pl.col("correct"), False)
    logprobs = None
    if "logprob" in table and table["logprob"].count():
        logprobs = get_padded_column(pl.col("logprob").fill_null(pl.mean("logprob")), 0)
    characters = (
        get_padded_column(pl.col("characters").fill_null(strategy="mean").fill_null(0), 0)
        if "characters" in table
        else 0 * lengths
    )
    question = get_question_indices(table)
    group_width = compute_group_width(table)
    rng = np.random.default_rng(seed)
    sizes = {size for _, size in votes}
    totals = np.zeros((3, len(votes), question.max() + 1))
    for row_indices in _draw_row_indices(question, max(sizes), draw_count, rng):
        for size in sorted(sizes):
            rows = row_indices[:, :size]
            ballots = Ballots(
                answers=rules.rank_densely(answers[rows]),
                lengths=lengths[rows],
                logprobs=None if logprobs is None else logprobs[rows],
                correct=correct[rows],
                group_width=group_width,
                trial_count=1,
                rng=rng,
            )
            if weights:
                features = learned.compute_features(
                    ballots.answers, ballots.lengths, characters[rows], weights.centre
                )
                ballots = replace(ballots, features=features, fold_weights=(weights, weights))
            for index, (apply_vote, vote_size) in enumerate(votes):
                if vote_size == size and (outcome := apply_vote(ballots)):
                    latency = ballots.lengths.max(1) if outcome.latency is None else outcome.latency
                    values = np.array([outcome.correct, outcome.length_spent, latency])
                    totals[:, index] += values.reshape(3, -1, totals.shape[2]).sum(1)
                elif vote_size == size:
                    totals[:, index] = np.nan
    return ReplayScores(*totals / draw_count)


def evaluate_online_vote(table: pl.DataFrame, seed: int = 0) -> pl.DataFrame:
    """Compare `online_vote` with a majority of 64, on 400 random orders of each question's samples.

    Args:
        table: A sample table whose lengths are tokens, with no budget. A question with fewer than 64 samples
            gives the majority all that it has.
        seed: The seed of the orders.

    Returns:
        One row per model, dataset and question, with `samples`, the vote's mean `accuracy` and `tokens`, and
        `majority_accuracy` and `majority_tokens`.
    """
    require(
        set(table["unit"]) == {"tokens"}, "the lengths of table must be tokens: read it with length='tokens'"
    )
    votes: list[SizedVote] = [(apply_online_vote, MAX_SAMPLES), (apply_majority, BASELINE_SAMPLE_COUNT)]
    frames = []
    for samples in table.partition_by("model"):
        scores = replay_votes(samples, votes, STUDY_DRAW_COUNT, seed)
        questions = samples.group_by("model", *QUESTION).agg(samples=pl.len().cast(pl.Int64)).sort(QUESTION)
        frames.append(
            questions.with_columns(
                accuracy=scores.accuracy[0],
                tokens=scores.length_spent[0],
                majority_accuracy=scores.accuracy[1],
                majority_tokens=scores.length_spent[1],
            )
        )
    return pl.concat(frames)
