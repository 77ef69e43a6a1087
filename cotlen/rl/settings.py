"""The settings of an RL run. This module does not import torch."""

import math
from dataclasses import dataclass, field
from typing import Literal, get_args

import numpy as np

from cotlen.errors import require, require_positive_fields
from cotlen.rl.shaping import RewardConfig
from cotlen.tasks.chains import build_prompts
from cotlen.training.keys import compute_run_key
from cotlen.training.settings import Grid, Run
from cotlen.utils.serialization import compute_digest, neutral, serialize_for_key, stored_as

VERSION = 1  # increment when a code change alters the weights that the same settings produce
Algorithm = Literal["ppo", "grpo", "dr-grpo"]
Start = Literal["mixed", "long", "short"]
# History columns, averaged over an update's gradient steps. `loss` is the sum of the four terms after it.
OPTIMIZATION_METRICS = (
    "loss",
    "policy_loss",
    "kl_loss",
    "entropy_loss",
    "value_loss",
    "kl",
    "clip_fraction",
    "gradient_norm",
)


def _require_betas(betas: tuple[float, float]) -> None:
    require(
        len(betas) == 2 and all(0 <= beta < 1 for beta in betas),
        f"betas must be two numbers in [0, 1), got {betas}",
    )


@dataclass(frozen=True)
class PolicyOptimizationConfig:
    """The hyperparameters of policy optimization.

    Attributes:
        algorithm: "ppo", "grpo" or "dr-grpo". The first two average the loss over tokens.
        updates: The number of policy updates.
        questions: The number of questions in an update.
        group_size: The number of responses to each question.
        minibatches: The number of gradient steps in an update.
        learning_rate: AdamW's learning rate.
        clip_epsilon: The probability ratio is clipped to 1 plus or minus this.
        kl_coefficient: The coefficient of the KL divergence from the initial policy.
        entropy_coefficient: The coefficient of the entropy bonus.
        gamma: PPO's discount factor.
        gae_lambda: The lambda of PPO's advantage estimator.
        betas: AdamW's decay rates.
        weight_decay: AdamW's weight decay.
        max_gradient_norm: The gradient is clipped to this norm.
        dual_clip: The upper bound on the probability ratio where the advantage is negative.
        value_loss_coefficient: The coefficient of PPO's value loss.
        value_clip: The value prediction is clipped to this distance from the old one.
        value_head_lr_multiplier: Multiplies the learning rate of PPO's value head.
        reward: The reward of a response.
    """

    algorithm: Algorithm = "ppo"
    updates: int = 100
    questions: int = 16
    group_size: int = stored_as("group", 8)
    minibatches: int = 2
    learning_rate: float = stored_as("rate", 2e-5)
    clip_epsilon: float = stored_as("clip", 0.2)
    kl_coefficient: float = stored_as("kl", 1e-3)
    entropy_coefficient: float = stored_as("entropy", 0.0)
    gamma: float = 1.0
    gae_lambda: float = stored_as("lam", 1.0)
    betas: tuple[float, float] = neutral((0.9, 0.98))
    weight_decay: float = neutral(0.0)
    max_gradient_norm: float = neutral(1.0)
    dual_clip: float = neutral(3.0)
    value_loss_coefficient: float = neutral(1.0)
    value_clip: float = neutral(0.5)
    value_head_lr_multiplier: float = neutral(100.0)
    reward: RewardConfig = neutral(RewardConfig())

    def __post_init__(self) -> None:
        require(
            self.algorithm in get_args(Algorithm),
            f"the algorithm must be ppo, grpo or dr-grpo, got {self.algorithm!r}",
        )
        require_positive_fields(
            self, "questions", "group_size", "minibatches", "learning_rate", "clip_epsilon"
        )
        require_positive_fields(self, "max_gradient_norm", "value_clip", "value_head_lr_multiplier")
        for name in (
            "updates",
            "kl_coefficient",
            "entropy_coefficient",
            "weight_decay",
            "value_loss_coefficient",
        ):
            value = getattr(self, name)
            require(0 <= value < math.inf, f"{name} must be 0 or more, got {value}")
        for name in ("gamma", "gae_lambda"):
            value = getattr(self, name)
            require(0 < value <= 1, f"{name} must be in (0, 1], got {value}")
        _require_betas(self.betas)
        require(1 < self.dual_clip < math.inf, f"dual_clip must be above 1, got {self.dual_clip}")
        require(
            self.response_count >= max(2, self.minibatches),
            f"questions * group_size must be at least 2 and at least minibatches={self.minibatches}, "
            f"got {self.response_count}",
        )
        require(
            self.group_size >= 2 or self.algorithm == "ppo",
            f"GRPO needs a group_size of 2 or more, got {self.group_size}",
        )

    @property
    def response_count(self) -> int:
        """The number of responses per update."""
        return self.questions * self.group_size


@dataclass(frozen=True)
class InitialBiasConfig:
    """The supervised fine-tuning that produces the `long` and `short` initial policies."""

    probability: float = 0.7  # the target mass on the preferred length; the rest is uniform over step sizes
    steps: int = 80
    warmup_steps: int = 10
    question_count: int = 2  # per step size and step
    learning_rate: float = 1e-3
    betas: tuple[float, float] = (0.9, 0.999)

    def __post_init__(self) -> None:
        require(0 <= self.probability <= 1, f"probability must be in [0, 1], got {self.probability}")
        require_positive_fields(self, "steps", "warmup_steps", "question_count", "learning_rate")
        _require_betas(self.betas)


@dataclass(frozen=True)
class TaskRun:
    """RL on one difficulty, from a GPT-2 that was trained on every step size.

    Attributes:
        base: The run that trains the initial policy.
        difficulty: The T of every question.
        tuning: The hyperparameters of policy optimization.
        control_token_lr_multiplier: Multiplies the learning rate of the control tokens' embeddings.
        start: "long" and "short" first bias the policy towards that chain length.
        bias: The settings of that fine-tuning.
    """

    base: Run = field(default_factory=Run)
    difficulty: int = 18
    tuning: PolicyOptimizationConfig = field(default_factory=PolicyOptimizationConfig)
    control_token_lr_multiplier: float = stored_as("choice_rate", 50.0)
    start: Start = "mixed"
    bias: InitialBiasConfig = neutral(InitialBiasConfig())

    def __post_init__(self) -> None:
        require(
            self.start in ("mixed", "long", "short"),
            f"the start must be mixed, long or short, got {self.start!r}",
        )
        require(
            0 <= self.control_token_lr_multiplier < math.inf,
            f"control_token_lr_multiplier must be 0 or more, got {self.control_token_lr_multiplier}",
        )
        Grid((self.difficulty,), self.base.task.step_sizes, 1).validate(self.base.task, self.base.context)

    @property
    def max_tokens(self) -> int:
        """The limit on a response's length: the positions that its prompt leaves free."""
        task = self.base.task
        question = task.questions(np.random.default_rng(0), self.difficulty, 1)
        return self.base.context - build_prompts(task, question).shape[1]

    @property
    def seed(self) -> int:
        return self.base.seed

    @property
    def key(self) -> str:
        identity = [
            compute_run_key(self.base),
            self.difficulty,
            serialize_for_key(self.tuning),
            self.control_token_lr_multiplier,
            self.start,
        ]
        custom_bias = [] if self.bias == InitialBiasConfig() else [serialize_for_key(self.bias)]
        return compute_digest([*identity, VERSION, *custom_bias])


@dataclass(frozen=True)
class LlmRun:
    """GRPO on an instruction model, whose prompt does not specify a response length."""

    model: str = "HuggingFaceTB/SmolLM2-135M-Instruct"
    dataset: str = "sum-2"
    pool: int = 81  # distinct questions
    max_tokens: int = 80
    layers: int = 6  # the number of final layers that are trained
    tuning: PolicyOptimizationConfig = PolicyOptimizationConfig(
        "grpo", 100, questions=2, group_size=8, minibatches=1, learning_rate=1e-4
    )
    seed: int = 0
    device: Literal["cpu", "cuda"] = "cpu"
    temperature: float = neutral(1.0)  # of the policy, in sampling and in the loss

    def __post_init__(self) -> None:
        require_positive_fields(self, "temperature")
        require(
            self.tuning.algorithm != "ppo",
            "the LLM policy has no value head, so it supports GRPO and Dr. GRPO only",
        )

    @property
    def key(self) -> str:
        return compute_digest([serialize_for_key(self), VERSION])
