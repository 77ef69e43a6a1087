import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from cotlen.rl import objectives


def make_tensors(seed, response_count=8, token_count=7):
    torch.manual_seed(seed)
    mask = (torch.arange(token_count) < torch.randint(1, token_count + 1, (response_count, 1))).float()
    return mask, torch.randint(2, (response_count,)).float(), *torch.randn(3, response_count, token_count)


@given(st.integers(0, 999), st.sampled_from([1.0, 0.9]), st.sampled_from([1.0, 0.8]))
def test_returns_follow_the_textbook_recursion(seed, gamma, gae_lambda):
    mask, rewards, values, *_ = make_tensors(seed)
    advantages, returns = objectives.compute_gae(rewards, values, mask, gamma, gae_lambda)
    for row, length in enumerate(mask.sum(1).int().tolist()):
        expected = rewards[row]
        for token in reversed(range(length)):
            assert returns[row, token].item() == pytest.approx(expected.item(), abs=1e-5)
            expected = gamma * (gae_lambda * expected + (1 - gae_lambda) * values[row, token])
    assert advantages[mask > 0].std().item() == pytest.approx(1, abs=1e-4)


def test_equal_rewards_within_a_group_give_zero_advantages():
    advantages = objectives.compute_group_advantages(torch.tensor([1.0, 1, 1, 0]), 2)
    assert advantages.tolist() == pytest.approx([0, 0, 0.5**0.5, -(0.5**0.5)], abs=1e-5)


def test_a_token_outside_the_clip_range_gets_no_gradient():
    logprobs = torch.tensor([[1.1, 1.3, 0.7]]).log().requires_grad_()
    loss, clip_fraction = objectives.compute_policy_loss(
        logprobs, torch.zeros(1, 3), torch.tensor([[1.0, 1, -1]]), torch.ones(1, 3), 0.2, 3.0
    )
    loss.backward()
    assert clip_fraction.item() == pytest.approx(2 / 3)
    assert logprobs.grad[0].tolist() == pytest.approx([-1.1 / 3, 0, 0])


@pytest.mark.slow
@pytest.mark.verl
@pytest.mark.parametrize(("seed", "gamma", "gae_lambda"), [(0, 1.0, 1.0), (1, 0.97, 0.9), (2, 1.0, 0.5)])
def test_advantages_and_losses_match_verl(seed, gamma, gae_lambda):
    from verl.trainer.ppo import core_algos
    from verl.workers.config import ActorConfig

    mask, rewards, values, new, old = make_tensors(seed)
    token_rewards = torch.zeros_like(mask).scatter(1, mask.sum(1, keepdim=True).long() - 1, rewards[:, None])
    advantages, returns = objectives.compute_gae(rewards, values, mask, gamma, gae_lambda)
    verl_gae = core_algos.compute_gae_advantage_return(token_rewards, values, mask, gamma, gae_lambda)
    torch.testing.assert_close((advantages * mask, returns * mask), (verl_gae[0] * mask, verl_gae[1] * mask))
    grouped = core_algos.compute_grpo_outcome_advantage(token_rewards, mask, np.arange(8) // 4)[0]
    torch.testing.assert_close(objectives.compute_group_advantages(rewards, 4)[:, None] * mask, grouped)

    new.requires_grad_()
    config = ActorConfig(strategy="fsdp", rollout_n=4, use_dynamic_bsz=True)
    loss, clip_fraction = objectives.compute_policy_loss(new, old, advantages, mask, 0.2, 3.0)
    verl_loss, verl_metrics = core_algos.compute_policy_loss_vanilla(
        old, new, advantages, mask, config=config
    )
    assert clip_fraction.item() == pytest.approx(float(verl_metrics["actor/pg_clipfrac"]))
    pairs = [
        (loss, verl_loss),
        (
            objectives.compute_value_loss(new, values, returns, mask, 0.5),
            core_algos.compute_value_loss(new, returns, values, mask, 0.5)[0],
        ),
        (objectives.estimate_kl(new, old), core_algos.kl_penalty(new, old, "low_var_kl")),
    ]
    for actual, expected in pairs:
        torch.testing.assert_close(actual, expected)
        torch.testing.assert_close(
            torch.autograd.grad(actual.sum(), new), torch.autograd.grad(expected.sum(), new)
        )
