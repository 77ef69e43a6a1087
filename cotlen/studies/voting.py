"""Votes among the chains of our own GPT-2s, whose true accuracy at each length is known (Section 5.2)."""

from dataclasses import replace

import numpy as np
import polars as pl

from cotlen.jobs.training import TrainJob
from cotlen.stats.estimates import Estimate, Floats, GridOutcomes
from cotlen.stats.verdicts import Finding
from cotlen.studies import setups
from cotlen.studies.base import VOTE_GAIN, Study, StudyResult
from cotlen.studies.conditions import StepChoice
from cotlen.studies.profiles import Profile
from cotlen.studies.setups import Setup
from cotlen.studies.validity import check_ceiling, check_grid_chance
from cotlen.studies.vote_claims import FILTERED_VOTE_WINS, KEPT_GROUPS, VOTE_MEASURE, check_filtering
from cotlen.vote import rules

CHAINS_PER_QUESTION = 30
SAMPLE_COUNTS = (3, 5, 10, 30)  # chains per vote; each divides CHAINS_PER_QUESTION
GROUP_WIDTH = 2  # D in Algorithm 1

# The pilot's gain was -0.016 (SD 0.02), and 12 seeds put the interval under `VOTE_GAIN` with over 90% power.
SETUPS: dict[Profile, Setup] = setups.SETUPS | {
    "laptop": replace(setups.SETUPS["laptop"], seeds=tuple(range(101, 113)))
}


def build_jobs(profile: Profile) -> list[TrainJob]:
    """The model chooses its own step size at temperature 1, which spreads the lengths as its training data did."""
    setup = SETUPS[profile]
    forced_grid = setup.build_grid(difficulties=setup.difficulties[-1:], temperature=1.0)
    free_grid = replace(
        forced_grid, step_sizes=(), questions=min(setup.question_count, 200), samples=CHAINS_PER_QUESTION
    )
    return setup.build_jobs(StepChoice.FREE, free_grid) + setup.build_jobs(StepChoice.FORCED, forced_grid)


def build_sample_table(result: StudyResult) -> pl.DataFrame:
    """Return the free chains as a sample table for `compare_votes`, with each seed as its own `dataset`."""
    return result.select_samples(StepChoice.FREE).select(
        "model",
        "sample",
        "correct",
        dataset=pl.col("seed").cast(pl.String),
        question=pl.col("question").cast(pl.String),
        source_question=pl.col("question").cast(pl.String),
        length=pl.col("length").cast(pl.Float64),
        answer=pl.col("answer").cast(pl.String),
    )


def _score_winners(correct: np.ndarray, winners: np.ndarray) -> Floats:
    """Return 1 for each vote that a correct chain wins and 0 for the others: (questions, votes per question).

    `correct` is (votes, chains). `winners` (votes,) has the index of each winning chain, or -1 for none.
    """
    is_correct = correct[np.arange(len(winners)), winners] & (winners >= 0)
    return is_correct.reshape(-1, CHAINS_PER_QUESTION // correct.shape[1]).astype(np.float64)


def _score_votes(result: StudyResult) -> pl.DataFrame:
    """Return each question's `majority` accuracy and Algorithm 1's `gain` over it, averaged over `SAMPLE_COUNTS`."""
    rows = result.select_samples(StepChoice.FREE).sort("seed", "question", "sample")
    gains = []
    majority_accuracies = []
    for sample_count in SAMPLE_COUNTS:
        answers = rows["answer"].fill_null(-1).to_numpy().reshape(-1, sample_count)
        lengths = rows["length"].fill_null(0).to_numpy().reshape(-1, sample_count)
        correct = rows["correct"].fill_null(False).to_numpy().reshape(-1, sample_count)
        answer_ids = rules.rank_densely(answers.astype(np.int64))
        groups = rules.group_by_length(answer_ids, lengths, GROUP_WIDTH)
        filtered = _score_winners(correct, rules.vote_entropy_filtered(answer_ids, groups, KEPT_GROUPS))
        majority = _score_winners(correct, rules.vote_majority(answer_ids))
        gains.append((filtered - majority).mean(axis=1))
        majority_accuracies.append(majority.mean(axis=1))
    return rows.filter(sample=0).with_columns(
        gain=np.mean(gains, axis=0), majority=np.mean(majority_accuracies, axis=0)
    )


def estimate_filtered_gain(result: StudyResult) -> Estimate:
    """Estimate the accuracy of Algorithm 1 minus that of majority vote, averaged over `SAMPLE_COUNTS`."""
    return GridOutcomes.from_samples(_score_votes(result), "gain").estimate_statistic(
        lambda means: means[..., 0, 0]
    )


def evaluate_claims(result: StudyResult) -> list[Finding]:
    limitations = [
        check_grid_chance("the model", result.cells(StepChoice.FORCED)),
        check_ceiling("majority vote", _score_votes(result)["majority"].to_numpy().mean()),
        check_filtering([(build_sample_table(result), GROUP_WIDTH)]),
    ]
    gain = estimate_filtered_gain(result)
    return [
        result.evaluate_claim(
            FILTERED_VOTE_WINS.id, VOTE_MEASURE, gain, VOTE_GAIN, [StepChoice.FREE], limitations
        )
    ]


STUDY = Study(build_jobs, evaluate_claims, claims=(FILTERED_VOTE_WINS,))
