"""Training, validation and test questions, kept apart by a hash of the question itself."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

from cotlen.errors import CotlenError
from cotlen.tasks.task import Task, Tokens

Split = Literal["train", "validation", "test"]

_DECILE_RANGES = {"test": (0, 1), "validation": (1, 2), "train": (2, 10)}
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_MAX_ATTEMPTS = 30


def is_in_split(questions: Tokens, split: Split) -> NDArray[np.bool_]:
    """Return a mask of the `questions` in `split`. It depends only on each question's tokens."""
    powers = np.full(questions.shape[1], _HASH_MULTIPLIER).cumprod()  # wraps at 2**64
    hashes = (questions + 1).astype(np.uint64) @ powers
    hashes = (hashes ^ (hashes >> np.uint64(31))) * _HASH_MULTIPLIER
    decile = (hashes >> np.uint64(32)) % np.uint64(10)
    low, high = _DECILE_RANGES[split]
    return (low <= decile) & (decile < high)


def sample_training_questions(task: Task, rng: np.random.Generator, difficulty: int, count: int) -> Tokens:
    """Random questions from outside the validation and test splits."""
    accepted = []
    for _ in range(_MAX_ATTEMPTS):
        candidates = task.questions(rng, difficulty, count + count // 2 + 8)
        accepted.append(candidates[is_in_split(candidates, "train")])
        if sum(map(len, accepted)) >= count:
            return np.concatenate(accepted)[:count]
    raise CotlenError(f"difficulty {difficulty} has too few questions to keep some for training")


def get_held_out_questions(task: Task, difficulty: int, count: int, split: Split = "test") -> Tokens:
    """Return `count` distinct questions of `split`. They are deterministic, and a larger `count` extends them."""
    rng = np.random.default_rng([difficulty, *_DECILE_RANGES[split]])
    accepted: dict[bytes, Tokens] = {}
    for _ in range(_MAX_ATTEMPTS + count // 100):
        candidates = task.questions(rng, difficulty, 4096)
        accepted.update(
            (question.tobytes(), question) for question in candidates[is_in_split(candidates, split)]
        )
        if len(accepted) >= count:
            return np.stack(list(accepted.values())[:count])
    raise CotlenError(
        f"difficulty {difficulty} has only {len(accepted)} {split} questions; {count} were requested"
    )
