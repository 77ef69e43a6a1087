"""The interface between the RL trainer and a model: sampled rollouts, and their per-token scores."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from torch import Tensor


@dataclass(frozen=True)
class Rollouts:
    prompts: Tensor  # (responses, prompt length), left-padded with -1
    responses: Tensor  # (responses, tokens), right-padded with -1
    rewards: Tensor  # (responses,)
    accuracy: float = math.nan  # the fraction of right final answers; a subset of the rows has none

    @property
    def mask(self) -> Tensor:
        return (self.responses >= 0).float()

    def select_rows(self, rows: Tensor) -> "Rollouts":
        return Rollouts(self.prompts[rows], self.responses[rows], self.rewards[rows])


@dataclass(frozen=True)
class Scores:
    """Tensors of shape (responses, tokens), with 0 on padding."""

    logprobs: Tensor
    compute_entropy: Callable[[], Tensor]  # lazy, because it is expensive over a large vocabulary
    values: Tensor | None = None


class Policy(Protocol):
    metric_names: tuple[str, ...]  # of the metrics that `sample_rollouts` returns
    max_tokens: int  # the limit on a response's length
    trainable_parameters: dict[str, Tensor]
    lr_multipliers: dict[str, Tensor]  # by parameter name, broadcast against the parameter; 1 if absent

    def sample_rollouts(
        self, rng: np.random.Generator, question_count: int, group_size: int
    ) -> tuple[Rollouts, list[float]]:
        """Sample `group_size` consecutive responses to each question, and return them with their metrics."""

    def compute_scores(self, batch: Rollouts) -> Scores:
        """Score the response tokens under the current parameters."""

    def compute_reference_logprobs(self, batch: Rollouts) -> Tensor:
        """Return the log-probabilities of the response tokens under the initial parameters."""


def build_scores(logits: Tensor, batch: Rollouts, values: Tensor | None = None) -> Scores:
    """Build padded scores from the `logits` (tokens, vocabulary) of all response tokens, in row-major order."""
    is_response = batch.responses >= 0

    def pad_rows(packed: Tensor) -> Tensor:
        return packed.new_zeros(is_response.shape).masked_scatter(is_response, packed)

    logprobs = logits.log_softmax(-1, dtype=torch.float32)
    return Scores(
        pad_rows(logprobs.gather(1, batch.responses[is_response][:, None])[:, 0]),
        lambda: pad_rows(-(logprobs.exp() * logprobs).sum(-1)),
        None if values is None else pad_rows(values),
    )
