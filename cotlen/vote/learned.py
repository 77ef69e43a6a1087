"""A vote that weights answers by length, with weights fitted on other questions."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace

import numpy as np
from scipy.special import softmax

from cotlen.stats.bins import Array
from cotlen.vote.rules import find_first_maximum, sum_by_label

# Ridge penalties: of the fit over all models toward majority, and of each model's fit toward that one.
POOLED_L2_PENALTY = 1.0
MODEL_L2_PENALTY = 5.0


@dataclass(frozen=True)
class LengthWeights:
    """An answer scores `votes * log(its votes)` plus the mean over its samples of

    `length * u + bend * u**2 + characters * log(1 + characters)`,
    where `u = log((1 + length) / (1 + centre))`.
    The defaults are majority vote.
    """

    votes: float = 1.0
    length: float = 0.0
    bend: float = 0.0
    characters: float = 0.0
    centre: float = 0.0

    @property
    def vector(self) -> Array:
        return np.array(astuple(self)[:4])


def compute_features(answers: Array, lengths: Array, characters: Array, centre: float) -> Array:
    """Return the features of each sample's answer, in the order of `LengthWeights`: (ballots, samples, 4)."""
    vote_counts = sum_by_label(answers, np.ones(answers.shape))
    u = np.log1p(lengths) - np.log1p(centre)
    feature_means = (sum_by_label(answers, value) / vote_counts for value in (u, u * u, np.log1p(characters)))
    return np.stack([np.log(vote_counts), *feature_means], axis=-1)


def select_answers(answers: Array, features: Array, weights: LengthWeights) -> Array:
    """Return the index of a sample with each ballot's top-scoring answer, or -1."""
    return find_first_maximum(features @ weights.vector, answers >= 0)


@dataclass(frozen=True)
class TrainingExamples:
    """The ballots that hold both a correct and an incorrect answer."""

    features: Array  # (ballots, answers, 4)
    is_correct: Array  # (ballots, answers)
    is_present: Array  # (ballots, answers)
    weight: float  # of one ballot, such that a question's ballots sum to 1

    @classmethod
    def from_ballots(
        cls, answers: Array, features: Array, correct: Array, weight: float
    ) -> "TrainingExamples":
        # Answer ids are dense, so they index the columns. Each entry is one sample with that answer, or -1.
        rows, columns = np.nonzero(answers >= 0)
        sample_index = np.full((len(answers), int(answers.max(initial=0)) + 1), -1)
        sample_index[rows, answers[rows, columns]] = columns
        is_present = sample_index >= 0
        is_correct = np.take_along_axis(correct, sample_index, 1) & is_present
        informative_rows = np.flatnonzero(is_correct.any(1) & (is_present & ~is_correct).any(1))
        return cls(
            features[informative_rows[:, None], sample_index[informative_rows]],
            is_correct[informative_rows],
            is_present[informative_rows],
            weight,
        )


def fit_weights(
    examples: Sequence[TrainingExamples], prior: LengthWeights, l2_penalty: float
) -> LengthWeights:
    """Fit a conditional logit over each ballot's answers by Newton's method, with a ridge around `prior`."""
    vector = prior.vector
    for _ in range(50):
        gradient = -l2_penalty * (vector - prior.vector)
        hessian = l2_penalty * np.eye(len(vector))
        for batch in examples:
            probability = softmax(np.where(batch.is_present, batch.features @ vector, -np.inf), axis=1)
            mean = np.einsum("ba,baf->bf", probability, batch.features)
            centered = (batch.features - mean[:, None]).reshape(-1, len(vector))
            target = batch.is_correct / batch.is_correct.sum(1, keepdims=True)
            gradient += batch.weight * target.ravel() @ centered
            hessian += batch.weight * (centered.T * probability.ravel()) @ centered
        step = np.linalg.solve(hessian, gradient)
        vector = vector + step / max(1.0, float(np.abs(step).max()))  # damped to at most 1 per weight
        if np.abs(step).max() < 1e-3:
            break
    return replace(
        prior,
        votes=float(vector[0]),
        length=float(vector[1]),
        bend=float(vector[2]),
        characters=float(vector[3]),
    )
