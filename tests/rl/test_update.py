"""One update of a tabular policy, compared with a plain implementation of the loss and of AdamW."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch

from cotlen.errors import CotlenError
from cotlen.rl.policy import Rollouts, build_scores
from cotlen.rl.settings import (
    OPTIMIZATION_METRICS,
    InitialBiasConfig,
    LlmRun,
    PolicyOptimizationConfig,
    TaskRun,
)
from cotlen.rl.trainer import RLTrainer

RESPONSES = torch.tensor([[0, 1, 2], [1, -1, -1], [2, 2, -1], [0, 0, 1]])
REWARDS = torch.tensor([1.0, 0.0, 0.0, 1.0])
TOKENS = [(row, index) for row in range(4) for index in range(3) if RESPONSES[row, index] >= 0]
# Every coefficient differs from its default, and the learning rate is large enough to reach each clip.
TUNING = PolicyOptimizationConfig(
    updates=3,
    questions=2,
    group_size=2,
    minibatches=2,
    learning_rate=0.3,
    clip_epsilon=0.1,
    kl_coefficient=0.3,
    entropy_coefficient=0.2,
    gamma=0.9,
    gae_lambda=0.8,
    betas=(0.7, 0.8),
    weight_decay=0.05,
    max_gradient_norm=0.4,
    dual_clip=1.05,
    value_loss_coefficient=0.6,
    value_clip=0.15,
)


class TabularPolicy:
    """One row of logits and one value per position. It always samples `RESPONSES`."""

    metric_names = ()
    max_tokens = 5

    def __init__(self, has_values):
        generator = torch.Generator().manual_seed(0)
        self.reference_logits, logits = torch.randn(2, 3, 3, generator=generator)
        self.trainable_parameters = {"logits": logits.clone().requires_grad_()}
        self.lr_multipliers = {"logits": torch.tensor([[1.0], [2.0], [0.5]])}
        if has_values:
            self.trainable_parameters["values"] = torch.rand(3, generator=generator).requires_grad_()

    def sample_rollouts(self, rng, question_count, group_size):
        return Rollouts(torch.zeros(4, 1, dtype=torch.long), RESPONSES, REWARDS), []

    def compute_scores(self, batch):
        positions = (batch.responses >= 0).nonzero()[:, 1]
        values = self.trainable_parameters.get("values")
        logits = self.trainable_parameters["logits"][positions]
        return build_scores(logits, batch, None if values is None else values[positions])

    def compute_reference_logprobs(self, batch):
        return build_scores(self.reference_logits[(batch.responses >= 0).nonzero()[:, 1]], batch).logprobs


def compute_expected_targets(tuning, values):
    """Return the advantage and the return of each (row, position)."""
    if values is None:  # each group has the rewards 0 and 1, whose sample standard deviation is sqrt(1/2)
        divisor = 1 if tuning.algorithm == "dr-grpo" else math.sqrt(0.5)
        return {token: (REWARDS[token[0]] - 0.5) / divisor for token in TOKENS}, None
    advantages = {}
    for row, index in reversed(TOKENS):
        is_last = (row, index + 1) not in TOKENS
        td_error = (REWARDS[row] if is_last else tuning.gamma * values[index + 1]) - values[index]
        advantages[row, index] = td_error + tuning.gamma * tuning.gae_lambda * advantages.get(
            (row, index + 1), 0
        )
    std, mean = torch.std_mean(torch.stack(list(advantages.values())))
    returns = {token: advantage + values[token[1]] for token, advantage in advantages.items()}
    return {token: (advantage - mean) / std for token, advantage in advantages.items()}, returns


def compute_expected_token_metrics(tuning, policy, old_parameters, token):
    _, index = token
    advantages, returns = compute_expected_targets(tuning, old_parameters.get("values"))
    advantage = advantages[token]
    probabilities = policy.trainable_parameters["logits"][index].softmax(0)
    probability = probabilities[RESPONSES[token]]
    ratio = probability / old_parameters["logits"][index].softmax(0)[RESPONSES[token]]
    reference_ratio = policy.reference_logits[index].softmax(0)[RESPONSES[token]] / probability
    bounds = (None, 1 + tuning.clip_epsilon) if advantage > 0 else (1 - tuning.clip_epsilon, tuning.dual_clip)
    kl = (reference_ratio - reference_ratio.log() - 1).clamp(max=10)
    terms = {
        "policy_loss": -advantage * ratio.clamp(*bounds),
        "kl_loss": tuning.kl_coefficient * kl,
        "entropy_loss": tuning.entropy_coefficient * (probabilities * probabilities.log()).sum(),
        "value_loss": torch.tensor(0.0),
    }
    if returns:
        value = policy.trainable_parameters["values"][index]
        old_value = old_parameters["values"][index]
        clipped = old_value + (value - old_value).clamp(-tuning.value_clip, tuning.value_clip)
        squared_error = max((value - returns[token]) ** 2, (clipped - returns[token]) ** 2)
        terms["value_loss"] = tuning.value_loss_coefficient * squared_error / 2
    is_clipped = ratio > 1 + tuning.clip_epsilon if advantage > 0 else ratio < 1 - tuning.clip_epsilon
    return terms | {"loss": sum(terms.values()), "kl": kl, "clip_fraction": is_clipped.float()}


def train_reference(tuning, policy, seed):
    """Train `policy` one token at a time with a handwritten AdamW, and return each update's metrics."""
    parameters = policy.trainable_parameters
    exp_avg = dict.fromkeys(parameters, 0.0)
    exp_avg_sq = dict.fromkeys(parameters, 0.0)
    beta1, beta2 = tuning.betas
    step = 0
    history = []
    for update in range(tuning.updates):
        old_parameters = {name: parameter.detach().clone() for name, parameter in parameters.items()}
        history.append(dict.fromkeys(OPTIMIZATION_METRICS, 0.0))
        for rows in np.split(np.random.default_rng([seed, update, 1]).permutation(4), tuning.minibatches):
            tokens = [token for token in TOKENS if token[0] in rows]
            records = [compute_expected_token_metrics(tuning, policy, old_parameters, t) for t in tokens]
            metrics = {name: sum(record[name] for record in records) / len(tokens) for name in records[0]}
            if tuning.algorithm == "dr-grpo":
                for name in ("loss", "policy_loss", "kl_loss", "entropy_loss"):
                    metrics[name] = sum(record[name] for record in records) / (len(rows) * policy.max_tokens)
            gradients = torch.autograd.grad(metrics["loss"], list(parameters.values()))
            metrics["gradient_norm"] = torch.cat([gradient.flatten() for gradient in gradients]).norm()
            scale = min(1, tuning.max_gradient_norm / metrics["gradient_norm"])
            step += 1
            for (name, parameter), gradient in zip(parameters.items(), gradients, strict=True):
                exp_avg[name] = beta1 * exp_avg[name] + (1 - beta1) * scale * gradient
                exp_avg_sq[name] = beta2 * exp_avg_sq[name] + (1 - beta2) * (scale * gradient) ** 2
                denominator = (exp_avg_sq[name] / (1 - beta2**step)).sqrt() + 1e-8
                direction = (
                    exp_avg[name] / (1 - beta1**step) / denominator + tuning.weight_decay * parameter.data
                )
                parameter.data -= tuning.learning_rate * policy.lr_multipliers.get(name, 1) * direction
            for name, value in metrics.items():
                history[-1][name] += value.item() / tuning.minibatches
    return history


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("minibatches", [1, 2, 4])
@pytest.mark.parametrize("algorithm", ["ppo", "grpo", "dr-grpo"])
def test_weights_and_logged_metrics_match_a_plain_implementation(algorithm, minibatches, seed):
    tuning = replace(TUNING, algorithm=algorithm, minibatches=minibatches)
    policy = TabularPolicy(has_values=algorithm == "ppo")
    trainer = RLTrainer(policy, tuning, seed)
    list(trainer.iterate_training())
    expected_policy = TabularPolicy(has_values=algorithm == "ppo")
    for record, expected in zip(trainer.history, train_reference(tuning, expected_policy, seed), strict=True):
        assert {name: record[name] for name in expected} == pytest.approx(expected, abs=2e-4)
        assert (record["reward"], record["tokens"]) == (0.5, 9 / 4)
    torch.testing.assert_close(
        policy.trainable_parameters, expected_policy.trainable_parameters, atol=2e-4, rtol=0
    )


def test_a_non_finite_gradient_stops_training():
    policy = TabularPolicy(has_values=True)
    policy.trainable_parameters["values"].data[0] = math.nan
    with pytest.raises(CotlenError, match="diverged"):
        list(RLTrainer(policy, TUNING, 0).iterate_training())


def test_a_state_saved_without_optimization_metrics_resumes_to_the_same_weights():
    uninterrupted, interrupted, resumed = (RLTrainer(TabularPolicy(True), TUNING, 0) for _ in range(3))
    list(uninterrupted.iterate_training())
    next(interrupted.iterate_training())
    state = interrupted.state_dict()
    resumed.load_state_dict(state | {"history": state["history"][:, :5]})
    list(resumed.iterate_training())
    torch.testing.assert_close(resumed.parameters, uninterrupted.parameters, atol=0, rtol=0)
    assert math.isnan(resumed.history[0]["kl"]) and resumed.history[0]["reward"] == 0.5
    assert resumed.history[2]["kl"] == uninterrupted.history[2]["kl"]


def test_default_settings_keep_their_released_keys():
    assert LlmRun().key == "98906a6feb2b8bda"


def test_each_hyperparameter_changes_the_key():
    names = [
        "betas",
        "weight_decay",
        "max_gradient_norm",
        "dual_clip",
        "value_loss_coefficient",
        "value_clip",
    ]
    tunings = [PolicyOptimizationConfig(**{name: getattr(TUNING, name)}) for name in names]
    runs = [
        TaskRun(tuning=tuning)
        for tuning in (
            PolicyOptimizationConfig(),
            PolicyOptimizationConfig(value_head_lr_multiplier=1),
            *tunings,
        )
    ]
    runs += [TaskRun(control_token_lr_multiplier=1), TaskRun(bias=InitialBiasConfig(steps=1))]
    assert len({run.key for run in runs}) == len(runs)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("betas", (0.9, 1.0)),
        ("betas", (0.9,)),
        ("weight_decay", -1),
        ("max_gradient_norm", 0),
        ("dual_clip", 1),
        ("value_loss_coefficient", math.nan),
        ("value_clip", 0),
        ("value_head_lr_multiplier", math.inf),
    ],
)
def test_an_invalid_hyperparameter_is_named(name, value):
    with pytest.raises(CotlenError, match=name):
        PolicyOptimizationConfig(**{name: value})
