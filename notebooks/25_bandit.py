# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Why reward finds the best length (Corollary 4.4)
#
# In {term}`reinforcement learning`, a model is rewarded for a right final answer, and is told nothing about how long
# its chain should be. The paper's Corollary 4.4 says that it will still end up always choosing the
# {term}`best length`. Why should it?
#
# **In this chapter** you will learn what a bandit problem is, derive the gradient of its reward, and prove that
# following the gradient finds the best length. You will also see that the paper's proof studies a different equation,
# and what the theorem does not promise.
#
# **The answer.** Exact gradient ascent does settle on the best length, unless two lengths tie, but it can move away
# from that length for a long time first.
#
# The page runs in a few seconds on one core.

# %% tags=["parameters"]
lengths = [2, 3, 5, 8, 12]  # the arms
boundary = 4  # M
operators = 6  # T
limit = 80  # C
runs = 400  # of sampled REINFORCE, for each learning rate
seed = 0

# %% tags=["remove-input"]
import numpy as np
import sympy as sp

from cotlen import theory
from cotlen.book import display_figure, display_markdown, display_table
from cotlen.plots import create_figure, get_ordered_styles
from cotlen.theory import assert_agrees, assert_identical

# %% [markdown]
# ## Choosing a length is a bandit problem
#
# A *bandit* is a slot machine with several levers, called *arms*. Each arm pays out with its own probability, and the
# player must learn which is best by trying them. Here each {term}`length` $N_i$ is an arm. Pulling it means writing a
# chain of that length, which earns a {term}`reward` of 1 with probability $A_i = A(N_i)$,
# {doc}`the accuracy at that length <23_optimal_length>`, and otherwise 0.
#
# The {term}`policy` gives a probability $\pi_i$ to each arm. It keeps one adjustable number $\theta_i$ for each,
# called a *logit*, and turns the logits into probabilities with the *softmax* function:
#
# $$\pi_i = \frac{e^{\theta_i}}{\sum_j e^{\theta_j}}.$$
#
# The policy's expected reward is $J = \sum_i \pi_i A_i$. *Gradient ascent* repeatedly adds $\eta \nabla J$ to the
# logits, where the *learning rate* $\eta$ sets the size of an update. (The paper calls $\eta$ the step size, and so
# does the argument `step` below. It has nothing to do with the steps of a chain.)
#
# We will see that ascent raises the logits of the arms that pay more than $J$. That raises $J$, so fewer arms beat
# it, until only the best is left. For example, with two arms that pay 1 and 0, an even policy has $J = 1/2$ and the
# gradient $(1/4, -1/4)$. One update with $\eta = 2$ puts the logits 1 apart.

# %%
_, updated_policy = theory.run_gradient_ascent([1, 0], step=2, updates=1)

# %% tags=["remove-input"]
display_markdown(f"The better arm's share goes from 0.5 to $e/(1 + e) = {updated_policy[0]:.3f}$.")

# %% [markdown]
# (paper-corollary-4-4)=
# (paper-appendix-j-6)=
# ## Convergence (Corollary 4.4)
#
# :::{prf:corollary} the paper's 4.4, corrected
# :label: statement-4-4
# :nonumber:
# Run $\theta \leftarrow \theta + \eta \nabla J$ with the exact gradient, from any logits, with $0 < \eta < 4$. Then
# the total probability of the best lengths tends to 1. If one length alone is best, the policy tends to choosing it
# always.
# :::
#
# The proof needs the first and second derivatives of $J$. The first is
#
# $$\frac{\partial J}{\partial\theta_i} = \pi_i (A_i - J).$$
#
# SymPy confirms it below for three arms, and checks it against the package's gradient. Nothing in the argument
# depends on the number of arms.

# %%
theta, A, d = (sp.Matrix(sp.symbols(f"{name}_1:4", real=True)) for name in ("theta", "A", "d"))
pi = theta.applyfunc(sp.exp) / sum(theta.applyfunc(sp.exp))
J = pi.dot(A)
gradient = sp.Matrix([J.diff(logit) for logit in theta])

rewards = np.array([0.9, 0.8, 0.1])
start = np.array([0.05, 0.475, 0.475])
point = dict(zip(map(str, [*theta, *A]), [*np.log(start), *rewards], strict=True))
for i, computed in enumerate(theory.compute_policy_gradient(rewards, start)):
    assert_identical(gradient[i], pi[i] * (A[i] - J))
    assert_agrees(gradient[i], computed, **point)
assert_identical(sum(gradient), 0)

# %% [markdown]
# So a logit rises if its arm is better than the policy's average, and it moves faster the more often that arm is
# chosen. The components of the gradient add up to zero, so the logits keep their sum.
#
# The second derivative, or *curvature*, tells us how large an update can be without overshooting. Along a direction
# $d$ in which the logits might move, it is
#
# $$\sum_i \pi_i (A_i - J)(d_i - \bar d)^2,$$
#
# where $\bar d = \sum_i \pi_i d_i$. To confirm this, SymPy checks the derivative of the softmax, and then applies it
# twice.

# %%
free_probabilities = sp.symbols("pi_1:3", positive=True)
policy = sp.Matrix([*free_probabilities, 1 - sum(free_probabilities)])
for i in range(3):
    assert_identical(sp.Matrix([pi[i]]).jacobian(theta).dot(d), pi[i] * (d[i] - pi.dot(d)))


def differentiate_along(direction, value):
    """Return the derivative of `value`, a function of the policy, as the logits move in `direction`."""
    return sum(
        value.diff(p) * p * (direction[i] - policy.dot(direction)) for i, p in enumerate(free_probabilities)
    )


reward = policy.dot(A)
second_derivative = sum(policy[i] * (A[i] - reward) * (d[i] - policy.dot(d)) ** 2 for i in range(3))
assert sp.expand(differentiate_along(d, differentiate_along(d, reward)) - second_derivative) == 0

# %% [markdown]
# The proof shows first that $J$ climbs to a limit. It then supposes that the limit is less than the best arm's
# reward, and deduces both that the best arm's probability fades away and that it cannot.
#
# :::{prf:proof}
# **$J$ never falls.** Since $|A_i - J| \le 1$, the size of the curvature is at most the variance of $d$ under $\pi$.
# That variance is at most $(\max d - \min d)^2/4$, which is at most $\|d\|^2/2$. So by Taylor's theorem an update
# gains at least
#
# $$\eta (1 - \eta/4) \|\nabla J\|^2 \ge 0.$$
#
# As $J$ cannot exceed 1, it climbs to a limit $J_\infty$.
#
# Suppose that $J_\infty < A_1$, where arm 1 is a best arm. Call an arm *low* if $A_i < J_\infty$. From some update
# on, $J$ is above every low arm's reward, so the logits of the low arms only fall. All other logits only rise.
#
# **Arm 1 fades.** Write the inequality $J \le J_\infty$ in terms of the logits, and drop the arms that are neither
# arm 1 nor low. This gives
#
# $$
# \begin{aligned}
# &e^{\theta_1} (A_1 - J_\infty) \\
# &\quad \le \sum_{i \text{ low}} e^{\theta_i} (J_\infty - A_i).
# \end{aligned}
# $$
#
# The right side is bounded, so $\theta_1$ is too. Each update adds at least $\eta\,\pi_1 (A_1 - J_\infty)$ to
# $\theta_1$, so $\pi_1$ has a finite sum over all updates.
#
# **Arm 1 cannot fade.** For a low arm, $\pi_i/\pi_1$ eventually only falls, so $\pi_i$ has a finite sum too, and
# $\theta_i$ falls by a finite amount. Now every logit is bounded below. Their sum is constant, so every logit is
# bounded above as well, and $\pi_1$ stays away from zero. Its sum cannot be finite.
#
# The contradiction gives $J_\infty = A_1$, which leaves no probability for any worse arm.
# :::
#
# For a numerical check, we run ascent on accuracies from the paper's Equation 2. The reward must rise at every
# update, and the policy must end on the most accurate length.

# %%
accuracies = theory.accuracy(lengths, M=boundary, T=operators, C=limit)
policies = theory.run_gradient_ascent(accuracies, step=3, updates=5000)
assert (np.diff(policies @ accuracies) > 0).all()
assert policies[-1].argmax() == accuracies.argmax()

# %% tags=["remove-input"]
fig, ax = create_figure()
for n, a, trajectory, style_kwargs in zip(
    lengths, accuracies, policies[1:].T, get_ordered_styles(len(lengths)), strict=True
):
    label = f"$N = {n}$, $A = {a:.3f}$"
    ax.plot(
        np.arange(1, len(policies)),
        trajectory,
        "--",
        markevery=0.12,
        markersize=5,
        label=label,
        **style_kwargs,
    )
ax.set(xlabel="Updates", ylabel="Probability of the length", xscale="log", ylim=(-0.02, 1.02))
ax.legend(frameon=False)
display_figure(
    fig,
    caption="The probability that the policy gives to each length (vertical) as the updates go on (horizontal, log scale). The legend gives each curve's "
    f"length N and accuracy A. Exact ascent at M = {boundary}, T = {operators}, C = {limit} ends with "
    f"{policies[-1].max():.1%} of the policy on the most accurate length.",
    alt="The lengths start equally likely. The most accurate one rises towards 1 and the others fall to 0.",
)

# %% [markdown]
# ## Ascent is not the replicator equation
#
# The paper's proof takes another route. With a tiny learning rate, the updates blend into a smooth motion, described
# by a differential equation. A dot marks a rate of change, and time is the learning rate times the number of updates.
# The paper arrives at
#
# $$\dot\pi_i = \pi_i (A_i - J).$$
#
# This is the *replicator equation* of evolutionary biology, in which a species grows if it is fitter than average.
# Under it, the best arm can only grow. But the right side is the gradient, so it is the velocity of the *logit*, not
# of the probability. Passing it through the softmax gives
#
# $$
# \begin{aligned}
# \dot\pi_i = {} & \pi_i^2 (A_i - J) \\
# & - \pi_i \sum_j \pi_j^2 (A_j - J).
# \end{aligned}
# $$
#
# SymPy confirms this. We evaluate both equations for a policy in which the best arm is rare and a good rival is
# common.

# %%
velocity = policy.multiply_elementwise(A - reward * sp.ones(3, 1))
ascent = differentiate_along(velocity, policy[0])
assert sp.expand(ascent - policy[0] * (velocity[0] - policy.dot(velocity))) == 0

state = dict(zip([*free_probabilities, *A], [*start[:2], *rewards], strict=True))
claimed, actual = (float(rate.subs(state)) for rate in (velocity[0], ascent))

# %% tags=["remove-input"]
display_markdown(
    f"With $A = {tuple(rewards.tolist())}$ and $\\pi = {tuple(start.tolist())}$, the replicator has "
    f"$\\dot\\pi_1 = {claimed:.4f}$ and ascent has $\\dot\\pi_1 = {actual:.4f}$."
)

# %% [markdown]
# The two rates differ, but both are positive, so at first the best arm gains. Later the rival, whose logit moves
# faster because it is chosen more, pushes it down. The next cell follows the motion to time 5, and checks that
# SymPy's rate is negative there and matches the package's numerical solution.

# %%
before, current, after = theory.integrate_gradient_flow(rewards, [4.999, 5, 5.001], start=start)
best_arm_derivative = float(
    ascent.subs({**state, free_probabilities[0]: current[0], free_probabilities[1]: current[1]})
)
assert best_arm_derivative < 0 and np.isclose(best_arm_derivative, (after[0] - before[0]) / 0.002, rtol=1e-6)

times = np.geomspace(0.1, 1e4, 300)
flow = theory.integrate_gradient_flow(rewards, times, start=start)[:, 0]
replicator_flow = theory.solve_replicator(rewards, times, start=start)[:, 0]

# %% tags=["remove-input"]
fig, ax = create_figure()
trajectories = {"Replicator (the paper's proof)": replicator_flow, "Gradient ascent": flow}
for (label, trajectory), style_kwargs in zip(trajectories.items(), get_ordered_styles(2), strict=True):
    ax.plot(times, trajectory, "--", markevery=25, markersize=5, label=label, **style_kwargs)
ax.set(
    xlabel="Time (learning rate × updates)", ylabel="Probability of the best arm", xscale="log", yscale="log"
)
ax.set_yticks([0.01, 0.03, 0.1, 0.3, 1], ["0.01", "0.03", "0.1", "0.3", "1"])
ax.legend(frameon=False, loc="lower left")
slowdown = times[np.argmax(flow > 0.5)] / times[np.argmax(replicator_flow > 0.5)]
display_figure(
    fig,
    caption="The probability of the best arm (vertical) over time (horizontal), both on log scales. One curve follows the replicator equation "
    "and the other gradient ascent, from the same start. "
    f"Under ascent the best arm sinks from {start[0]} to {flow.min():.3f}, and needs about "
    f"{slowdown:.0f} times as long as the replicator to reach one half.",
    alt="The replicator curve rises steadily. The ascent curve dips for a long time and then jumps to 1.",
)

# %% [markdown]
# ## Ties and samples
#
# The paper says that the policy always becomes *deterministic*, with all its probability on one length. But two
# lengths can tie exactly in the paper's own model: at $M = 2$, $T = 1$, $C = 9$, one step is as accurate as two. Tied
# arms that start level get the same gradient for ever, so they stay level.

# %%
tied_rewards = [sp.Rational(8, 9) ** (2 + n) * (1 - sp.Rational(1, 2 * n)) ** n for n in (1, 2, 4)]
assert tied_rewards[0] == tied_rewards[1] > tied_rewards[2]
final_policy = theory.integrate_gradient_flow([float(a) for a in tied_rewards], 1e6)[0]
assert np.allclose(final_policy, [0.5, 0.5, 0], atol=1e-4)

# %% tags=["remove-input"]
display_markdown(
    f"$A(1) = A(2) = {tied_rewards[0]}$. An even policy over 1, 2 and 4 steps ends at {final_policy.round(3).tolist()}."
)

# %% [markdown]
# Real training does not know the exact gradient. It pulls one arm, sees one reward, and estimates the gradient from
# that. The simplest such method is called *REINFORCE*: after a reward of 1, make the chosen arm more probable. With a
# large learning rate, a few lucky rewards can make a worse arm so probable that the best is hardly tried again.
# Below, three arms that pay 0.9, 0.8 and 0.1 start level, and we count the runs that end up on a worse arm.

# %%
rows = []
for step in (0.1, 0.5, 2.0):
    rng = np.random.default_rng(seed)
    final_policies = theory.run_reinforce(np.tile(rewards, (runs, 1)), step=step, updates=1000, rng=rng)[-1]
    suboptimal_count = (final_policies[:, 1:].max(axis=1) > 0.99).sum()
    rows.append(
        {"Learning rate": step, "Runs": runs, "Over 99% on a worse arm after 1,000 updates": suboptimal_count}
    )

# %% tags=["remove-input"]
display_table(rows, 1)

# %% [markdown]
# ## Takeaways
#
# - Choosing a length is a bandit problem, whose arms pay their accuracies. Exact gradient ascent gathers on the best
#   length, at any learning rate below 4.
# - The paper's conclusion holds when one length alone is best. Its proof does not, because ascent is not the
#   replicator equation.
# - There is no promise of speed: a best length that starts out rare can lose ground for a long time.
# - The corollary says nothing about a finite run on sampled rewards. It also holds each $A_i$ fixed, whereas
#   {doc}`training a real model <13_rl>` changes its accuracy as well as its choice of length.
#
# ## Exercises
#
# :::{exercise}
# :nonumber:
# Write `estimate_gradient(policy, arm, reward)`: the REINFORCE estimate, which is `reward` times the gradient of
# $\log \pi_\text{arm}$ with respect to the logits. `policy` is an array of probabilities. Show that on average the
# estimate equals the exact gradient.
# :::


# %% tags=["hide-cell"]
def estimate_gradient(policy, arm, reward):
    return reward * (np.eye(len(policy))[arm] - policy)


# %%
assert np.isclose(estimate_gradient(start, 0, 1).sum(), 0), "The other logits move too: subtract the policy."
mean = sum(start[arm] * rewards[arm] * estimate_gradient(start, arm, 1) for arm in range(3))
assert np.allclose(mean, theory.compute_policy_gradient(rewards, start)), "Differentiate log pi, not pi."

# %% [markdown]
# :::{dropdown} Answer
# The derivative of $\log \pi_a$ with respect to $\theta_i$ is $1 - \pi_i$ for the chosen arm, and $-\pi_i$ for each
# other arm. Arm $a$ is chosen and rewarded with probability $\pi_a A_a$. Averaging over the arms gives
# $\pi_i A_i - \pi_i J$, which is the exact gradient. So the estimate is unbiased, and the failures above come from
# its noise.
# :::
#
# :::{exercise}
# :nonumber:
# Two arms start level, and their rewards differ by $\Delta$, the `advantage`. Show that the gap $g$ between their
# logits obeys $\dot g = \Delta/(1 + \cosh g)$. Write `compute_hitting_time(probability, advantage)`: the time at
# which the better arm reaches that probability.
# :::


# %% tags=["hide-cell"]
def compute_hitting_time(probability, advantage):
    gap = np.log(probability / (1 - probability))
    return (gap + np.sinh(gap)) / advantage


# %%
time = compute_hitting_time(0.9, 0.5)
assert not np.isclose(time, np.log(9) / 0.5), "That is the replicator's time: ascent slows as the gap opens."
assert np.isclose(theory.integrate_gradient_flow([0.7, 0.2], time)[0, 0], 0.9), (
    "Integrate (1 + cosh g) dg from g = 0."
)

# %% [markdown]
# :::{dropdown} Answer
# The two logits move in opposite directions, each at the speed $\pi_1 \pi_2 \Delta$, and
# $2 \pi_1 \pi_2 = 1/(1 + \cosh g)$. Integrating from $g = 0$ gives the time $(g + \sinh g)/\Delta$, where
# $g = \log(\pi_1/\pi_2)$. The replicator would need only $g/\Delta$. So under ascent, reaching 99.9% takes about nine
# times as long as reaching 99%.
# :::
