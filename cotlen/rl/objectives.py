"""Advantages and losses. Tensors are (responses, tokens), and `mask` is 1 on response tokens and 0 on padding."""

import torch
from torch import Tensor

from cotlen.errors import require

_MAX_LOG_RATIO = 20  # keeps exp() finite
_MAX_TOKEN_KL = 10


def compute_masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    return (values * mask).sum() / mask.sum()


def compute_gae(
    rewards: Tensor, values: Tensor, mask: Tensor, gamma: float, gae_lambda: float
) -> tuple[Tensor, Tensor]:
    """Return PPO's advantages, whitened over the batch, and the value targets.

    `rewards` (responses,) are assigned to the last token of each response.
    """
    next_mask = torch.nn.functional.pad(mask[:, 1:], (0, 1))
    token_rewards = rewards[:, None] * (mask - next_mask)
    td_errors = (token_rewards + gamma * values.roll(-1, 1) * next_mask - values) * mask
    positions = torch.arange(mask.shape[1], device=mask.device)
    discounts = ((gamma * gae_lambda) ** (positions[:, None] - positions).clamp(min=0)).tril()
    advantages = td_errors @ discounts
    centered = advantages - compute_masked_mean(advantages, mask)
    variance = (centered**2 * mask).sum() / (mask.sum() - 1)
    return centered * torch.rsqrt(variance + 1e-8), advantages + values


def compute_group_advantages(rewards: Tensor, group_size: int) -> Tensor:
    """Return GRPO's advantages (responses,): `rewards` standardised within consecutive groups of `group_size`."""
    require(group_size >= 2, f"GRPO needs a group size of 2 or more, got {group_size}")
    rewards = rewards.view(-1, group_size)
    return ((rewards - rewards.mean(1, keepdim=True)) / (rewards.std(1, keepdim=True) + 1e-6)).flatten()


def center_group_rewards(rewards: Tensor, group_size: int) -> Tensor:
    """Return Dr. GRPO's advantages (responses,): `rewards` minus the mean of their group, without rescaling."""
    rewards = rewards.view(-1, group_size)
    return (rewards - rewards.mean(1, keepdim=True)).flatten()


def compute_token_fraction(mask: Tensor, max_tokens: int) -> Tensor:
    """Return the factor that turns a mean over tokens into Dr. GRPO's sum over `max_tokens` per response.

    That divisor is constant, so a token's weight does not depend on the lengths that were sampled.
    """
    return mask.sum() / (len(mask) * max_tokens)


def compute_policy_loss(
    logprobs: Tensor,
    old_logprobs: Tensor,
    advantages: Tensor,
    mask: Tensor,
    clip_epsilon: float,
    dual_clip: float,
) -> tuple[Tensor, Tensor]:
    """Return the clipped surrogate loss, and the fraction of tokens whose gradient `clip_epsilon` removes.

    `dual_clip` caps the probability ratio of tokens with a negative advantage.
    """
    ratio = (logprobs - old_logprobs).clamp(-_MAX_LOG_RATIO, _MAX_LOG_RATIO).exp()
    unclipped = -advantages * ratio
    clipped = -advantages * ratio.clamp(1 - clip_epsilon, 1 + clip_epsilon)
    losses = torch.maximum(unclipped, clipped)
    losses = torch.where(advantages < 0, losses.minimum(-advantages * dual_clip), losses)
    return compute_masked_mean(losses, mask), compute_masked_mean((clipped > unclipped).float(), mask)


def compute_value_loss(
    values: Tensor, old_values: Tensor, returns: Tensor, mask: Tensor, value_clip: float
) -> Tensor:
    """Return half the squared error, taking the larger of the unclipped and the clipped prediction's."""
    clipped = values.clamp(old_values - value_clip, old_values + value_clip)
    return 0.5 * compute_masked_mean(torch.maximum((values - returns) ** 2, (clipped - returns) ** 2), mask)


def estimate_kl(logprobs: Tensor, reference_logprobs: Tensor) -> Tensor:
    """Return the non-negative k3 estimate of KL(policy || reference) at each token."""
    log_ratio = (reference_logprobs - logprobs).clamp(-_MAX_LOG_RATIO, _MAX_LOG_RATIO)
    return (log_ratio.exp() - log_ratio - 1).clamp(-_MAX_TOKEN_KL, _MAX_TOKEN_KL)
