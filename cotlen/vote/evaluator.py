"""Paired evaluation of every registered vote on random draws of one model's samples."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from hashlib import blake2b

import numpy as np
import polars as pl

from cotlen.data.samples import get_question_indices
from cotlen.stats import paper
from cotlen.stats.bins import Array
from cotlen.vote import learned, rules
from cotlen.vote.ballots import Ballots, VoteOutcome
from cotlen.vote.learned import LengthWeights, TrainingExamples
from cotlen.vote.registry import VOTES

SELECTION_FOLD, TEST_FOLD = 0, 1
ANSWER_ID = pl.col("answer").rank("dense").cast(pl.Int64).fill_null(-1)

_BALLOT_SIZES = (1, 3, 5, 10, 20)
_MAX_BALLOT_SIZE = 64
_MAX_TRIAL_COUNT = 100  # of a randomized vote, over all draws
_DRAW_COUNTS = (20, 10, 5, 4, 2, 1)  # permutations of each question's samples; each divides _MAX_TRIAL_COUNT
# Limits on rows times draws, and on rows times trials. A large table needs fewer draws and trials.
_MAX_DRAWN_SAMPLES = 1_200_000
_MAX_TRIAL_SAMPLES = 20_000_000


def assign_fold(source: str, seed: int) -> int:
    """Return the fold of the question text or id `source`, which is the same for every model and file."""
    return blake2b(f"{seed}/{source}".encode(), digest_size=8).digest()[0] & 1


@dataclass(frozen=True)
class VoteScores:
    """The fields of `VoteOutcome`, averaged over draws: (ballot sizes, questions)."""

    accuracy: Array
    length_spent: Array
    selection_accuracy: Array


class VoteEvaluator:
    """The ballots of one model's `table`. Every vote gets the same ballots, so its results are paired.

    `total_row_count`, over all models, sets the number of draws and trials. `max_size` is the largest ballot
    size, by default the largest that 90% of the questions with several samples can fill.
    """

    def __init__(
        self, table: pl.DataFrame, total_row_count: int, seed: int, max_size: int | None = None
    ) -> None:
        self.total_row_count = total_row_count
        self.seed = seed
        question = get_question_indices(table)
        sample_counts = np.bincount(question)
        if max_size is None:
            votable_counts = sample_counts[sample_counts > 1] if sample_counts.max() > 1 else [2]
            max_size = min(_MAX_BALLOT_SIZE, int(np.quantile(votable_counts, 0.1, method="higher")))
        self.ballot_sizes = [size for size in _BALLOT_SIZES if size < max_size] + [max_size]
        self.is_included = sample_counts >= max_size  # (questions,)
        self.draw_count = next((n for n in _DRAW_COUNTS if n * total_row_count <= _MAX_DRAWN_SAMPLES), 1)
        total_trial_count = min(_MAX_TRIAL_COUNT, _MAX_TRIAL_SAMPLES // total_row_count)
        self.trials_per_draw = max(1, total_trial_count // self.draw_count)
        self.rng = np.random.default_rng(seed)

        starts = (sample_counts.cumsum() - sample_counts)[self.is_included]
        positions = starts[:, None] + np.arange(max_size)
        orders = (np.argsort(question + self.rng.random(len(question)) / 2) for _ in range(self.draw_count))
        row_indices = np.concatenate([order[positions] for order in orders])  # (draws * questions, max_size)

        def gather_column(expression: pl.Expr) -> Array:
            return table.select(expression).to_series().to_numpy()[row_indices]

        def gather_optional_column(name: str) -> Array | None:
            if name not in table or not table[name].count():
                return None
            return gather_column(pl.col(name).fill_null(pl.col(name).mean()))

        self.answers = gather_column(ANSWER_ID)
        self.lengths = gather_column(pl.col("length"))
        self.correct = gather_column(pl.col("correct"))
        self.truncated = (
            gather_column(pl.col("truncated").fill_null(False))
            if "truncated" in table
            else np.zeros_like(self.correct)
        )
        self.characters = gather_optional_column("characters")
        self.logprobs = gather_optional_column("logprob")
        sources = table["source_question"].gather(row_indices[: len(starts), 0])
        self.source_ids = sources.hash().to_numpy()  # (included questions,)
        self.fold = np.array([assign_fold(source, seed) for source in sources], dtype=int)
        self.median_length = float(np.median(table["length"].to_numpy()))
        self.group_width = paper.QUESTION_WIDTH * paper.compute_width_scale(table["length"].to_numpy())

    def _compute_features(self, answers: Array) -> Array:
        """Return the learned vote's features for `answers`, the ids of the first samples of every draw."""
        size = answers.shape[1]
        lengths = self.lengths[:, :size]
        characters = np.zeros_like(lengths) if self.characters is None else self.characters[:, :size]
        return learned.compute_features(answers, lengths, characters, self.median_length)

    def build_training_examples(self) -> tuple[list[TrainingExamples], list[TrainingExamples]]:
        """Return the examples of each fold, with one entry for each ballot size above 1."""
        folds: tuple[list[TrainingExamples], list[TrainingExamples]] = ([], [])
        ballot_weight = 1 / (self.draw_count * len(self.ballot_sizes[1:]))
        for size in self.ballot_sizes[1:]:
            answers = rules.rank_densely(self.answers[:, :size])
            features = self._compute_features(answers)
            for fold, examples in enumerate(folds):
                rows = np.tile(self.fold == fold, self.draw_count)
                correct = self.correct[rows, :size]
                examples.append(
                    TrainingExamples.from_ballots(answers[rows], features[rows], correct, ballot_weight)
                )
        return folds

    def build_ballots(self, size: int, fold_weights: Sequence[LengthWeights]) -> Ballots:
        """Return the first `size` samples of every draw. Without `fold_weights`, the learned vote does not apply."""
        answers = rules.rank_densely(self.answers[:, :size])
        return Ballots(
            answers=answers,
            lengths=self.lengths[:, :size],
            logprobs=None if self.logprobs is None else self.logprobs[:, :size],
            features=self._compute_features(answers) if fold_weights else None,
            correct=self.correct[:, :size],
            fold=np.tile(self.fold, self.draw_count),
            fold_weights=fold_weights,
            group_width=self.group_width,
            trial_count=self.trials_per_draw,
            rng=self.rng,
        )

    def apply_rules(
        self, size: int, fold_weights: Sequence[LengthWeights], names: Collection[str] = VOTES
    ) -> dict[str, VoteOutcome]:
        """Return the outcome of each applicable vote in `names` on the ballots of `size` samples."""
        ballots = self.build_ballots(size, fold_weights)
        return {name: outcome for name in names if (outcome := VOTES[name].apply(ballots))}

    def score_votes(
        self, fold_weights: Sequence[LengthWeights], names: Collection[str] = VOTES
    ) -> dict[str, VoteScores]:
        """Return the scores of `names` at every ballot size. `fold_weights[i]` was fitted on fold `i`."""
        means = defaultdict(list)
        for size in self.ballot_sizes:
            for name, outcome in self.apply_rules(size, fold_weights, names).items():
                selection = (
                    outcome.correct if outcome.selection_correct is None else outcome.selection_correct
                )
                arrays = (outcome.correct, outcome.length_spent, selection)
                means[name].append([values.reshape(self.draw_count, -1).mean(0) for values in arrays])
        return {name: VoteScores(*np.stack(by_size, axis=1)) for name, by_size in means.items()}
