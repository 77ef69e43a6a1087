import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

from cotlen.theory import (
    compute_policy_gradient,
    integrate_gradient_flow,
    run_gradient_ascent,
    run_reinforce,
    solve_replicator,
)

REWARDS = np.array([0.9, 0.8, 0.1])
START = np.array([0.05, 0.475, 0.475])


def test_gradient_matches_finite_differences():
    perturbed_logits = np.log(START) + 1e-6 * np.array([np.eye(3), -np.eye(3)])
    up, down = softmax(perturbed_logits, axis=-1) @ REWARDS
    np.testing.assert_allclose(compute_policy_gradient(REWARDS, START), (up - down) / 2e-6, rtol=1e-6)


def test_gradient_keeps_its_precision_near_a_deterministic_policy():
    np.testing.assert_allclose(compute_policy_gradient([0.9, 0.4], [1, 1e-30]), [5e-31, -5e-31], rtol=1e-12)


def test_one_update_from_the_uniform_policy_by_hand():
    # The gradient is (1/4, -1/4), so a step of 2 opens a gap of 1 between the logits.
    policies = run_gradient_ascent([1, 0], step=2, updates=1)
    np.testing.assert_allclose(policies, [[0.5, 0.5], [np.e / (1 + np.e), 1 / (1 + np.e)]], rtol=1e-14)


def test_flow_follows_the_closed_form_for_two_arms():
    gaps = np.array([0, 0.1, 1, 5, 20])  # the gap d between the logits reaches d + sinh d = (A_1 - A_2) t
    policies = integrate_gradient_flow([0.7, 0.2], (gaps + np.sinh(gaps)) / 0.5)
    np.testing.assert_allclose(policies[:, 1], 1 / (1 + np.exp(gaps)), rtol=1e-10)


def test_small_steps_follow_the_flow():
    final_policy = run_gradient_ascent(REWARDS, step=0.01, updates=500, start=START)[-1]
    np.testing.assert_allclose(final_policy, integrate_gradient_flow(REWARDS, 5, start=START)[0], rtol=2e-3)


def test_best_arm_loses_probability_under_the_flow_but_never_under_the_replicator():
    times = np.geomspace(1, 1e5, 200)
    flow = integrate_gradient_flow(REWARDS, times, start=START)[:, 0]
    assert flow.min() == pytest.approx(0.014, abs=5e-4)
    assert flow[-1] > 0.999
    assert (np.diff(solve_replicator(REWARDS, times, start=START)[:, 0]) >= 0).all()


def test_replicator_solves_equation_28():
    before, current, after = solve_replicator(REWARDS, [2 - 1e-5, 2, 2 + 1e-5], start=START)
    np.testing.assert_allclose((after - before) / 2e-5, current * (REWARDS - current @ REWARDS), rtol=1e-7)


def test_tied_arms_share_the_policy():
    np.testing.assert_allclose(integrate_gradient_flow([0.6, 0.6, 0.1], 1e5)[0], [0.5, 0.5, 0], atol=1e-4)


@given(rewards=st.lists(st.floats(0, 1), min_size=1, max_size=6), step=st.floats(0.01, 3.99))
def test_expected_reward_never_decreases_with_a_step_below_four(rewards, step):
    policies = run_gradient_ascent(rewards, step=step, updates=30)
    assert (np.diff(policies @ rewards) > -1e-15).all()
    np.testing.assert_allclose(policies.sum(axis=1), 1)


def test_a_batch_of_bandits_matches_each_alone():
    batch = np.array([REWARDS, REWARDS[::-1]])
    for run in (
        lambda rewards: run_gradient_ascent(rewards, step=1, updates=5, start=START),
        lambda rewards: integrate_gradient_flow(rewards, [0, 3], start=START),
        lambda rewards: solve_replicator(rewards, [0, 3], start=START),
    ):
        np.testing.assert_allclose(run(batch), np.stack([run(row) for row in batch], axis=1), rtol=1e-10)


def test_a_sampled_update_is_the_gradient_on_average():
    batched_rewards = np.tile(REWARDS, (100_000, 1))
    before, after = np.log(
        run_reinforce(batched_rewards, step=1, updates=1, start=START, rng=np.random.default_rng(0))
    )
    mean_update = (after - before).mean(axis=0)
    np.testing.assert_allclose(
        mean_update - mean_update.mean(), compute_policy_gradient(REWARDS, START), atol=4e-3
    )
