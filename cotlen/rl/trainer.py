"""The PPO, GRPO and Dr. GRPO trainer, for any `Policy`."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest
from time import perf_counter, process_time

import numpy as np
import torch
from torch import Tensor

from cotlen.errors import require
from cotlen.rl import objectives
from cotlen.rl.objectives import compute_masked_mean
from cotlen.rl.policy import Policy, Rollouts, Scores
from cotlen.rl.settings import OPTIMIZATION_METRICS, PolicyOptimizationConfig
from cotlen.training.moments import get_adam_state, load_adam_state


@dataclass(frozen=True)
class _Targets:
    """The constants of one update's loss. Tensors are (responses, tokens)."""

    reference_logprobs: Tensor
    advantages: Tensor
    old_scores: Scores | None  # None if the update is one GRPO step, where old and new scores are equal
    returns: Tensor | None  # None without a value head


class RLTrainer:
    """Trains `policy`. `state_dict` holds everything needed to resume in another process."""

    def __init__(self, policy: Policy, tuning: PolicyOptimizationConfig, seed: int) -> None:
        self.policy = policy
        self.tuning = tuning
        self.seed = seed
        # The saved state holds the history by position, so new columns must be appended.
        self.columns = (
            *("update", "seconds", "cpu_seconds", "reward", "tokens"),
            *policy.metric_names,
            *OPTIMIZATION_METRICS,
            "accuracy",
        )
        self.history: list[dict[str, float]] = []  # one record per update
        self.parameters = list(policy.trainable_parameters.values())
        self.optimizer = torch.optim.AdamW(
            self.parameters, tuning.learning_rate, tuning.betas, weight_decay=tuning.weight_decay, fused=True
        )

    def iterate_training(self) -> Iterator[float]:
        """Run the remaining updates, yielding the completed fraction after each."""
        tuning = self.tuning
        for index in range(len(self.history), tuning.updates):
            previous = self.history[-1] if self.history else {"seconds": 0.0, "cpu_seconds": 0.0}
            wall_start = perf_counter()
            cpu_start = process_time()
            rng = np.random.default_rng([self.seed, index, 1])
            batch, rollout_metrics = self.policy.sample_rollouts(rng, tuning.questions, tuning.group_size)
            optimization_metrics = self.update_policy(batch, rng)
            self.history.append(
                {
                    "update": index,
                    "seconds": previous["seconds"] + perf_counter() - wall_start,
                    "cpu_seconds": previous["cpu_seconds"] + process_time() - cpu_start,
                    "reward": batch.rewards.mean().item(),
                    "tokens": batch.mask.sum(1).mean().item(),
                    **dict(zip(self.policy.metric_names, rollout_metrics, strict=True)),
                    **optimization_metrics,
                    "accuracy": batch.accuracy,
                }
            )
            yield (index + 1) / tuning.updates

    def update_policy(self, batch: Rollouts, rng: np.random.Generator) -> dict[str, float]:
        """Take one gradient step per minibatch, and return the mean of each metric over the steps."""
        targets = self._compute_targets(batch)
        permutation = torch.from_numpy(rng.permutation(len(batch.rewards))).to(batch.rewards.device)
        step_metrics = []
        for rows in permutation.chunk(self.tuning.minibatches):
            metrics = self._compute_losses(batch.select_rows(rows), targets, rows)
            metrics["gradient_norm"] = self._take_gradient_step(metrics["loss"])
            step_metrics.append(torch.stack([metrics[name].detach() for name in OPTIMIZATION_METRICS]))
        return dict(zip(OPTIMIZATION_METRICS, torch.stack(step_metrics).mean(0).tolist(), strict=True))

    @torch.no_grad()
    def _compute_targets(self, batch: Rollouts) -> _Targets:
        tuning = self.tuning
        reference_logprobs = self.policy.compute_reference_logprobs(batch)
        needs_old_scores = tuning.minibatches > 1 or tuning.algorithm == "ppo"
        old_scores = self.policy.compute_scores(batch) if needs_old_scores else None
        returns = None
        if old_scores and old_scores.values is not None:
            advantages, returns = objectives.compute_gae(
                batch.rewards, old_scores.values, batch.mask, tuning.gamma, tuning.gae_lambda
            )
        elif tuning.algorithm == "dr-grpo":
            advantages = (
                objectives.center_group_rewards(batch.rewards, tuning.group_size)[:, None] * batch.mask
            )
        else:
            advantages = (
                objectives.compute_group_advantages(batch.rewards, tuning.group_size)[:, None] * batch.mask
            )
        return _Targets(reference_logprobs, advantages, old_scores, returns)

    def _compute_losses(self, minibatch: Rollouts, targets: _Targets, rows: Tensor) -> dict[str, Tensor]:
        """Return `loss`, its four weighted terms and the diagnostics. `rows` indexes `minibatch` in `targets`."""
        tuning = self.tuning
        mask = minibatch.mask
        old_scores = targets.old_scores
        scores = self.policy.compute_scores(minibatch)
        old_logprobs = old_scores.logprobs[rows] if old_scores else scores.logprobs.detach()
        policy_loss, clip_fraction = objectives.compute_policy_loss(
            scores.logprobs,
            old_logprobs,
            targets.advantages[rows],
            mask,
            tuning.clip_epsilon,
            tuning.dual_clip,
        )
        kl = compute_masked_mean(
            objectives.estimate_kl(scores.logprobs, targets.reference_logprobs[rows]), mask
        )
        kl_loss = tuning.kl_coefficient * kl
        entropy_loss = value_loss = torch.zeros_like(policy_loss)
        if tuning.entropy_coefficient:
            entropy_loss = -tuning.entropy_coefficient * compute_masked_mean(scores.compute_entropy(), mask)
        if tuning.algorithm == "dr-grpo":  # as in verl, every term has the same divisor
            scale = objectives.compute_token_fraction(mask, self.policy.max_tokens)
            policy_loss, kl_loss, entropy_loss = (
                scale * term for term in (policy_loss, kl_loss, entropy_loss)
            )
        if targets.returns is not None:
            assert old_scores and old_scores.values is not None and scores.values is not None
            value_loss = tuning.value_loss_coefficient * objectives.compute_value_loss(
                scores.values, old_scores.values[rows], targets.returns[rows], mask, tuning.value_clip
            )
        return {
            "loss": policy_loss + kl_loss + entropy_loss + value_loss,
            "policy_loss": policy_loss,
            "kl_loss": kl_loss,
            "entropy_loss": entropy_loss,
            "value_loss": value_loss,
            "kl": kl,
            "clip_fraction": clip_fraction,
        }

    def _take_gradient_step(self, loss: Tensor) -> Tensor:
        """Step the optimizer on `loss`, and return the gradient norm before clipping."""
        self.optimizer.zero_grad()
        loss.backward()
        gradient_norm = torch.nn.utils.clip_grad_norm_(self.parameters, self.tuning.max_gradient_norm)
        require(
            gradient_norm.isfinite(),
            f"RL diverged: the gradient is not finite. Use a learning rate below {self.tuning.learning_rate}",
        )
        # A multiplier can differ between rows of one tensor, which parameter groups cannot express.
        parameters = self.policy.trainable_parameters
        previous = {name: parameters[name].detach().clone() for name in self.policy.lr_multipliers}
        self.optimizer.step()
        for name, multiplier in self.policy.lr_multipliers.items():
            parameters[name].data.copy_(previous[name].lerp(parameters[name].detach(), multiplier))
        return gradient_norm

    def state_dict(self) -> dict[str, Tensor]:
        rows = [[record[name] for name in self.columns] for record in self.history]
        weights = {name: parameter.detach() for name, parameter in self.policy.trainable_parameters.items()}
        return {"history": torch.tensor(rows, dtype=torch.float64)} | weights | get_adam_state(self.optimizer)

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        """Load what `state_dict` returned. History columns that the saved state lacks become NaN."""
        self.history = [
            dict(zip_longest(self.columns, row, fillvalue=math.nan))  # type: ignore[arg-type]
            for row in state["history"].tolist()
        ]
        for name, parameter in self.policy.trainable_parameters.items():
            parameter.data.copy_(state[name])
        load_adam_state(self.optimizer, state)
