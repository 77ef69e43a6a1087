"""The reward of one response: its correctness or a user's function, minus a length penalty.

The embedded trainer and the verl job both call `build_reward_function`. verl scores each response alone, so a
reward cannot depend on the other responses of its group. This module does not import torch.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Real
from pathlib import Path
from typing import Any, Literal

from cotlen.errors import CotlenError, require

Penalty = Literal["linear", "correct-only", "overlong", "target", "cosine"]


@dataclass(frozen=True)
class Response:
    """The argument of a reward function.

    Attributes:
        text: The response, without its prompt or its end token.
        is_correct: Whether its final answer is right.
        token_count: Its length, with the end token.
        max_tokens: The limit on that length.
    """

    text: str
    is_correct: bool
    token_count: int
    max_tokens: int


type RewardFunction = Callable[[Response], float]

# The cost in [0, 1] of a response, from its length and `penalty_tokens` as fractions of `max_tokens`.
_COSTS: dict[Penalty, Callable[[bool, float, float], float]] = {
    "linear": lambda is_correct, length, threshold: length,
    "correct-only": lambda is_correct, length, threshold: length if is_correct else 0.0,
    "overlong": lambda is_correct, length, threshold: max(0.0, length - threshold) / (1 - threshold),
    "target": lambda is_correct, length, threshold: abs(length - threshold),
    "cosine": lambda is_correct, length, threshold: (
        math.sin(math.pi / 2 * (length if is_correct else 1 - length)) ** 2
    ),
}
_THRESHOLD_PENALTIES = ("overlong", "target")


@dataclass(frozen=True)
class RewardConfig:
    """The reward of a response. By default it is 1 for a right final answer, and otherwise 0.

    Attributes:
        penalty: The length penalty, if any.
        penalty_strength: The coefficient of the penalty's cost, which lies between 0 and 1.
        penalty_tokens: The length at which "overlong" starts, or at which "target" aims.
        function_source: Python source that defines a function to replace the reward of 0 or 1. It is part of the
            run's key, so an edited function makes a new run. `with_function` reads it from a file.
        function_name: The name of that function, which takes a `Response` and returns a number.
    """

    penalty: Penalty | None = None
    penalty_strength: float = 0.0
    penalty_tokens: int | None = None
    function_source: str | None = None
    function_name: str | None = None

    def __post_init__(self) -> None:
        require(
            self.penalty is None or self.penalty in _COSTS,
            f"penalty must be one of {', '.join(_COSTS)}, got {self.penalty!r}",
        )
        require(
            0 < self.penalty_strength < math.inf if self.penalty else self.penalty_strength == 0,
            "a penalty and a penalty_strength above 0 must be given together, "
            f"got {self.penalty} and {self.penalty_strength}",
        )
        require(
            (self.penalty_tokens is not None) == (self.penalty in _THRESHOLD_PENALTIES),
            f"penalty_tokens is required by the {' and '.join(_THRESHOLD_PENALTIES)} penalties, and unused by others",
        )
        require(
            (self.function_source is None) == (self.function_name is None),
            "function_source and function_name must be given together",
        )

    def with_function(self, reference: str) -> "RewardConfig":
        """Return a copy with the function that `reference` names, as in "rewards.py:compute_reward"."""
        path, _, name = reference.rpartition(":")
        require(
            path and name.isidentifier(), f"a reward function is given as FILE.py:NAME, got {reference!r}"
        )
        require(Path(path).is_file(), f"the reward function's file {path} does not exist")
        config = replace(self, function_source=Path(path).read_text("utf-8-sig"), function_name=name)
        _load_function(config)  # fails before a base model is trained
        return config


def _load_function(config: RewardConfig) -> RewardFunction:
    if config.function_source is None or config.function_name is None:
        return lambda response: float(response.is_correct)
    namespace: dict[str, Any] = {"__name__": __name__}
    try:
        exec(compile(config.function_source, "<reward function>", "exec"), namespace)
    except Exception as error:
        raise CotlenError(
            f"the reward function's file failed with {type(error).__name__}: {error}"
        ) from error
    function = namespace.get(config.function_name)
    require(callable(function), f"the reward function's file defines no function {config.function_name}")
    return namespace[config.function_name]


def build_reward_function(config: RewardConfig, max_tokens: int) -> RewardFunction:
    """Return the reward that `config` describes, for responses of up to `max_tokens` tokens."""
    threshold = config.penalty_tokens or 0
    require(
        0 <= threshold < max_tokens,
        f"penalty_tokens must be 0 or more and below the response limit of {max_tokens}, got {threshold}",
    )
    compute_base_reward = _load_function(config)

    def compute_reward(response: Response) -> float:
        reward = compute_base_reward(response)
        require(
            isinstance(reward, Real) and math.isfinite(reward),
            f"the reward function {config.function_name} must return a finite number, got {reward!r}",
        )
        if config.penalty is None:
            return float(reward)
        cost = _COSTS[config.penalty](
            response.is_correct, response.token_count / max_tokens, threshold / max_tokens
        )
        return float(reward) - config.penalty_strength * cost

    return compute_reward
