"""Length selection as a bandit: a softmax policy whose reward is each length's accuracy (Corollary 4.4).

`rewards` and the initial policy `start` are (..., arms) and broadcast together; `start` is uniform by default.
`step` is the learning rate. Each of the dynamics returns its policies, (time points, ..., arms).
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy.integrate import solve_ivp
from scipy.special import softmax

from cotlen.errors import require
from cotlen.theory.domain import (
    Array,
    broadcast_arguments,
    require_condition,
    require_count,
    require_finite,
    require_positive,
    require_probability,
)


def _validate_bandit(rewards: ArrayLike, name: str, policy: ArrayLike | None) -> tuple[Array, ...]:
    """Return `rewards` and `policy`, validated and broadcast. `name` identifies `policy` in error messages."""
    rewards = require_probability("rewards", rewards)
    require(rewards.ndim and rewards.shape[-1], f"rewards must be (..., arms >= 1), got {rewards.shape}")
    policy = (
        np.full(rewards.shape, 1 / rewards.shape[-1]) if policy is None else require_probability(name, policy)
    )
    rewards, policy = broadcast_arguments(rewards=rewards, **{name: policy})
    total = policy.sum(axis=-1)
    require_condition(np.abs(total - 1) < 1e-6, f"{name} to sum to 1 over the arms", sum=total)
    return rewards, policy


def _prepare_rewards_and_logits(rewards: ArrayLike, start: ArrayLike | None) -> tuple[Array, Array]:
    rewards, start = _validate_bandit(rewards, "start", start)
    require_condition(start > 0, "start > 0 on every arm, as a softmax is", start=start)
    return rewards, np.log(start)


def _validate_times(times: ArrayLike) -> Array:
    times = np.atleast_1d(require_finite("times", times))
    is_increasing = times.ndim == 1 and times.size and times[0] >= 0 and (np.diff(times) > 0).all()
    require(
        is_increasing, f"times must be one increasing list that starts at 0 or later, got {times.tolist()}"
    )
    return times


def _compute_gradient(rewards: Array, policy: Array) -> Array:
    regret = rewards.max(axis=-1, keepdims=True) - rewards  # avoids cancellation in A_i - J near the optimum
    return policy * ((policy * regret).sum(axis=-1, keepdims=True) - regret)


def _run_updates(
    logits: Array, compute_direction: Callable[[Array], Array], step: float, updates: int
) -> Array:
    (learning_rate,) = require_positive(step=step)
    require(learning_rate.ndim == 0, f"step must be a scalar, got shape {learning_rate.shape}")
    policies = [softmax(logits, axis=-1)]
    for _ in range(require_count("updates", updates)):
        logits = logits + learning_rate * compute_direction(policies[-1])
        policies.append(softmax(logits, axis=-1))
    return np.stack(policies)


def compute_policy_gradient(rewards: ArrayLike, policy: ArrayLike) -> Array:
    """Return the gradient pi_i (A_i - J) of the expected reward J with respect to the logits (Equation 27)."""
    return _compute_gradient(*_validate_bandit(rewards, "policy", policy))


def run_gradient_ascent(
    rewards: ArrayLike, *, step: float, updates: int, start: ArrayLike | None = None
) -> Array:
    """Return the initial policy and the policy after each of `updates` exact-gradient updates (Equation 26).

    With `step` below 4, J never decreases and the policy concentrates on the best arms.
    """
    rewards, logits = _prepare_rewards_and_logits(rewards, start)
    return _run_updates(logits, lambda policy: _compute_gradient(rewards, policy), step, updates)


def run_reinforce(
    rewards: ArrayLike, *, step: float, updates: int, rng: np.random.Generator, start: ArrayLike | None = None
) -> Array:
    """Like `run_gradient_ascent`, but each update uses one arm and its binary reward, sampled with `rng`."""
    rewards, logits = _prepare_rewards_and_logits(rewards, start)

    def estimate_gradient(policy: Array) -> Array:
        action = rng.multinomial(1, policy)  # one-hot, (..., arms)
        reward = rng.binomial(1, (action * rewards).sum(axis=-1, keepdims=True))
        return reward * (action - policy)

    return _run_updates(logits, estimate_gradient, step, updates)


def integrate_gradient_flow(rewards: ArrayLike, times: ArrayLike, *, start: ArrayLike | None = None) -> Array:
    """Return the policy at each of `times` (step x updates) in the small-step limit of `run_gradient_ascent`."""
    rewards, logits = _prepare_rewards_and_logits(rewards, start)
    times = _validate_times(times)

    def compute_derivative(_: float, flat_logits: Array) -> Array:
        return _compute_gradient(rewards, softmax(flat_logits.reshape(logits.shape), axis=-1)).ravel()

    time_span = (0, max(times[-1], 1))
    solution = solve_ivp(
        compute_derivative, time_span, logits.ravel(), method="DOP853", t_eval=times, rtol=1e-13, atol=1e-13
    )
    require(
        solution.success,
        f"the gradient flow could not be integrated to time {times[-1]:g}: {solution.message}",
    )
    return softmax(solution.y.T.reshape(len(times), *logits.shape), axis=-1)


def solve_replicator(rewards: ArrayLike, times: ArrayLike, *, start: ArrayLike | None = None) -> Array:
    """Return the solution of Equation 28 at `times`. The paper's proof analyses it instead of the gradient flow."""
    rewards, logits = _prepare_rewards_and_logits(rewards, start)
    negative_regret = rewards - rewards.max(axis=-1, keepdims=True)
    return softmax(logits + np.multiply.outer(_validate_times(times), negative_regret), axis=-1)
