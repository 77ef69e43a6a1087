# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # The PPO and GRPO update (behind Figures 2c and 4)
#
# In {doc}`the chapter on reinforcement learning <13_rl>`, a model is told only whether its final answer was right,
# and its choice of chain length changes. Nobody shows it a better chain, and "right or wrong" has no derivative. So
# how does one number at the end of a chain become a change to the weights?
#
# **In this chapter** you will learn the policy gradient, the two ways in which PPO and GRPO judge a chain, and the
# clipping that keeps an update small. You will read the code that the package runs, watch one real update, and write
# three pieces of it yourself.
#
# **The answer.** Sample several chains, then raise the probability of every token in those that did better than
# expected, and lower it in the others, but only a little at a time.
#
# The page runs in a few seconds. It uses the model of {doc}`the chapter on the task <02_task>`, and first trains it
# if it is not stored yet.

# %% tags=["parameters"]
seed = 0
profile = None  # "smoke" uses a useless toy model, to test the code

# %% tags=["remove-input"]
from dataclasses import replace

import numpy as np
import torch

from cotlen import store
from cotlen.book import checks, display_figure, display_markdown, display_source, display_table
from cotlen.plots import create_figure, get_ordered_styles
from cotlen.rl import (
    PolicyOptimizationConfig,
    RLTrainer,
    TaskPolicy,
    TaskRun,
    compute_gae,
    compute_group_advantages,
    compute_policy_loss,
)
from cotlen.studies import SETUPS

setup = SETUPS["smoke" if profile == "smoke" else "laptop"]

# %% [markdown]
# ## Learning from a reward
#
# {term}`Reinforcement learning <reinforcement learning>` (RL) has its own names for familiar things. The model is the
# {term}`policy`, written $\pi$. One chain that it samples is a {term}`rollout`, which the code calls a *response*.
# The {term}`reward` $R$ of a rollout is 1 if its final answer is right and 0 if not. We want weights $\theta$ that
# make the mean reward as large as possible:
#
# $$J(\theta) = \sum_y \pi(y)\, R(y),$$
#
# where $y$ runs over all possible chains, and $\pi(y)$ is the probability that the model writes $y$.
#
# The reward does not depend on the weights. Only the probabilities do. Since $\nabla \pi = \pi \nabla \log \pi$, the
# gradient of $J$ is
#
# $$\nabla J = \sum_y \pi(y)\, R(y)\, \nabla \log \pi(y).$$
#
# This is the *policy gradient*. The sum has far too many terms to compute, but it is an average over $\pi$, so we can
# estimate it by sampling a few rollouts. And $\log \pi(y)$ is the sum of the log-probabilities of the chain's tokens,
# which {doc}`ordinary training <19_model>` already differentiates. So RL is ordinary training on the model's own
# chains, with each chain weighted by its reward.
#
# ### Better than expected
#
# We may subtract any *baseline* $b$ from the reward, provided that it does not depend on the chain. The average
# gradient stays the same, because the probabilities always sum to 1, so $\sum_y b\, \nabla \pi(y) = 0$. But a good
# baseline makes the estimate much less noisy. The difference $R - b$ is called the {term}`advantage`. In this chapter
# it is written $A$, which elsewhere in the book means accuracy.
#
# Take a policy with only two chains, each of probability $1/2$. The first is always right, and the second always
# wrong. Let $\theta$ be the first chain's *logit*, the score from which a softmax computes its probability. Then
# $\nabla \log \pi$ is $+1/2$ for the first chain and $-1/2$ for the second. One sampled rollout gives these estimates
# of the gradient:
#
# | Sampled chain | With $b = 0$ | With $b = 1/2$ |
# |---|---|---|
# | The right one | $1 \cdot \frac12 = \frac12$ | $\frac12 \cdot \frac12 = \frac14$ |
# | The wrong one | $0$ | $(-\frac12)(-\frac12) = \frac14$ |
#
# Both columns average $1/4$, the true gradient, but the second has no noise at all. The main difference between PPO
# and GRPO is where the baseline comes from.
#
# ## GRPO: compare with the other attempts
#
# {term}`GRPO` (group relative policy optimization) samples a *group* of rollouts for the same question, and uses the
# group's mean reward as the baseline. It also divides by the group's standard deviation, so that every group's
# advantages have the same scale.

# %% tags=["remove-input"]
display_source("cotlen.rl.objectives.compute_group_advantages")

# %% [markdown]
# `rewards` is one flat tensor, in which each question's rollouts are neighbours. `view` reshapes it to one row for
# each question.
#
# Try two questions with four rollouts each. The first has rewards 1, 0, 0, 0. Their mean is $1/4$, and their sample
# standard deviation is $\sqrt{(9/16 + 3/16)/3} = 1/2$. So the right rollout should get $(1 - 1/4)/(1/2) = 1.5$, and
# each wrong one $-0.5$. The second question is answered rightly every time.

# %%
rewards = torch.tensor([1.0, 0, 0, 0, 1, 1, 1, 1])
print(compute_group_advantages(rewards, group_size=4).view(2, 4))

# %% [markdown]
# The second group's advantages are all zero, and the `1e-6` in the code is what saves us from dividing 0 by 0. GRPO
# learns nothing from a question that the model always gets right, or always wrong.
#
# Every token of a rollout receives the same advantage. That includes its first, the {term}`control token`, which sets
# the {term}`step size`. This is how a reward that never mentions length can teach length: if chains that begin with
# `<4>` are right more often than the others, `<4>` becomes more probable.
#
# ## PPO: compare with a prediction
#
# {term}`PPO` (proximal policy optimization) learns its baseline. A small extra output of the network, the *value
# head*, predicts the final reward before each token is written. Call that prediction $V_i$ at token $i$. If the
# prediction rises after a token, the token was good news. This change is the *temporal-difference (TD) error*:
#
# $$\delta_i = r_i + \gamma V_{i+1} - V_i.$$
#
# Here $r_i$ is the reward at the last token and 0 at all the others, and $V$ is 0 after the chain has ended. The
# *discount* $\gamma$ makes a later reward count less; we use $\gamma = 1$.
#
# A token may also deserve credit for news that comes later. *Generalized advantage estimation* (GAE) adds the later
# TD errors, each reduced by a further factor $\gamma\lambda$:
#
# $$A_i = \delta_i + \gamma\lambda\, A_{i+1}.$$
#
# With $\lambda = 0$ we trust the value head completely. With $\lambda = \gamma = 1$, the package's default, the
# intermediate predictions cancel and leave $A_i = R - V_i$.

# %% tags=["remove-input"]
display_source("cotlen.rl.objectives.compute_gae")

# %% [markdown]
# Rollouts differ in length, so they are padded into a rectangle, and `mask` is 1 on real tokens and 0 on padding.
# `mask - next_mask` is therefore 1 only at each rollout's last token, where the reward goes. The matrix `discounts`
# holds the powers of $\gamma\lambda$, so one matrix product does the whole recursion. The last lines *whiten* the
# advantages, which means shifting and scaling them to mean 0 and variance 1 over the batch. The second result,
# advantage plus value, is the target that the value head is trained to predict.
#
# Take a rollout of three tokens that ends with a wrong answer. Before each token, the value head predicted 0.5, 0.8
# and 0.2. The TD errors are $0.8 - 0.5 = 0.3$, then $0.2 - 0.8 = -0.6$, and last $0 - 0.2 = -0.2$. We subtract the
# values from the second result to see the advantages before whitening.

# %%
values = torch.tensor([[0.5, 0.8, 0.2]])
reward, mask = torch.zeros(1), torch.ones(1, 3)
for gae_lambda in (0.0, 1.0):
    _, targets = compute_gae(reward, values, mask, 1.0, gae_lambda)
    print(f"lambda = {gae_lambda}:", (targets - values)[0])

# %% [markdown]
# At $\lambda = 0$ these are the TD errors: the first token is praised, and the second takes most of the blame. At
# $\lambda = 1$ each is the reward, 0, minus that token's prediction.
#
# ## The clipped objective
#
# Sampling is slow, so both methods take several gradient steps on one batch of rollouts. After the first step, the
# policy is no longer the one that sampled them. The *probability ratio* of a token measures how far it has moved:
#
# $$\rho = \frac{\pi_\text{new}(\text{token})}{\pi_\text{old}(\text{token})}.$$
#
# We could maximise the mean of $\rho A$. At $\rho = 1$ its gradient is exactly the policy gradient. But it would go
# on rewarding ever larger changes, on the evidence of a few noisy samples. So both methods maximise this instead:
#
# $$\min\big(\rho A,\ \operatorname{clip}(\rho, 1 - \epsilon, 1 + \epsilon)\, A\big).$$
#
# The function $\operatorname{clip}$ holds $\rho$ within $\epsilon$ of 1, and the usual $\epsilon$ is 0.2. Optimizers
# minimise, so the code negates the objective, which turns the minimum into a maximum.

# %% tags=["remove-input"]
display_source("cotlen.rl.objectives.compute_policy_loss")

# %% [markdown]
# The line with `dual_clip` is one more safeguard. It limits the loss of a bad token whose probability has grown
# several times over, so that one such token cannot dominate the batch. To see the shape of the objective, we call
# this function on a single token, at many ratios.


# %%
def compute_objective(ratio, advantage):
    one = torch.ones(1, 1)
    loss, _ = compute_policy_loss(
        (ratio * one).log(), 0 * one, advantage * one, one, clip_epsilon=0.2, dual_clip=3.0
    )
    return -loss.item()


# %% tags=["remove-input"]
ratios = np.linspace(0.4, 1.6, 61)
fig, ax = create_figure()
ax.axvspan(0.8, 1.2, color="0.92")
for advantage, style_kwargs in zip((1, -1), get_ordered_styles(2), strict=True):
    ax.plot(ratios, advantage * ratios, ":", color=style_kwargs["color"])
    objective = [compute_objective(ratio, advantage) for ratio in ratios]
    ax.plot(ratios, objective, markevery=10, markersize=5, label=f"Advantage {advantage:+}", **style_kwargs)
ax.set(xlabel="Probability ratio (new policy / old policy)", ylabel="Objective of one token")
ax.legend(frameon=False, loc="center left")
display_figure(
    fig,
    caption="The objective of one token (vertical) against its probability ratio (horizontal), for a good token and a bad one. Solid curves are the package's "
    "clipped objective, dotted lines are the objective without clipping, and the grey band holds the ratios within 0.2 of 1. Where a curve is flat, the token gives no gradient.",
    alt="For a positive advantage the objective rises until the ratio is 1.2 and is then flat. For a negative one it is flat until 0.8 and then falls.",
)

# %% [markdown]
# A good token stops being pushed once it is 20% more probable than it was, and a bad token once it is 20% less
# probable. The clipping is one-sided: a token that has moved the *wrong* way still has a gradient that pulls it back.
#
# ## The whole update
#
# Clipping limits each update, but many updates can still carry the model far from where it began, and damage what it
# knew. So the loss has a small penalty for the *KL divergence*, a measure of how much two probability distributions
# differ, between the policy and a frozen copy of the initial model, the *reference*. It is estimated at each sampled
# token as $x - \log x - 1$, where $x$ is the reference's probability over the policy's. That is 0 when the two agree,
# and positive otherwise.

# %% tags=["remove-input"]
display_source("cotlen.rl.objectives.estimate_kl")

# %% [markdown]
# Now we can read one update. It first computes everything that stays fixed while the weights change: the old
# log-probabilities, the reference's, and the advantages. The `if` in this method is where PPO and GRPO part. Its
# middle branch is *Dr. GRPO*, a variant that does not divide by the standard deviation.

# %% tags=["remove-input"]
display_source("cotlen.rl.trainer.RLTrainer._compute_targets")

# %% [markdown]
# It then shuffles the rollouts into a few *minibatches*, and takes one gradient step on each. `_compute_losses` adds
# up the clipped loss, the KL penalty and, for PPO, the squared error of the value head. An optional bonus for
# randomness (entropy) is off by default.

# %% tags=["remove-input"]
display_source("cotlen.rl.trainer.RLTrainer.update_policy")

# %% [markdown]
# ## One real update
#
# We take the trained model, sample 8 rollouts for each of 16 hard questions, and let the model choose its own step
# sizes. Then we apply one GRPO update, and record each rollout's log-probability before and after.

# %%
config = PolicyOptimizationConfig("grpo", questions=16, group_size=8)
run = TaskRun(replace(setup.base, seed=seed), setup.difficulties[-1], config)
policy = TaskPolicy(run, store.model(run.base))
rng = np.random.default_rng(seed)
batch, _ = policy.sample_rollouts(rng, config.questions, config.group_size)

before = policy.compute_scores(batch).logprobs.detach().sum(1)
RLTrainer(policy, config, seed).update_policy(batch, rng)
after = policy.compute_scores(batch).logprobs.detach().sum(1)

# %% [markdown]
# Here is the group whose rewards vary most. The last column is the change in the probability of the whole rollout.

# %% tags=["remove-input"]
advantages = compute_group_advantages(batch.rewards, config.group_size)
changes = (after - before).expm1()
group_index = int(batch.rewards.view(-1, config.group_size).std(1).argmax())
display_table(
    (
        {
            "First token": f"`{run.base.task.vocabulary[batch.responses[row, 0]]}`",
            "Reward": int(batch.rewards[row]),
            "Advantage": float(advantages[row]),
            "Change in probability": f"{changes[row]:+.1%}",
        }
        for row in range(group_index * config.group_size, (group_index + 1) * config.group_size)
    ),
    digits=2,
)
display_markdown(
    f"Over the whole batch, the probability of the {int((advantages > 0).sum())} rollouts with a positive advantage changed by "
    f"{changes[advantages > 0].mean():+.1%} on average, and that of the {int((advantages < 0).sum())} with a negative advantage by "
    f"{changes[advantages < 0].mean():+.1%}."
)

# %% [markdown]
# A single row can move against its advantage. All the rollouts share one set of weights, and a right and a wrong
# rollout may begin with the same control token, so each also feels the push on the others. Learning is the sum of
# many such small, noisy updates.
#
# One detail is ours and not part of either method. In so small a model, a learning rate high enough to change the
# choice of length would destroy the arithmetic. So the embeddings of the control tokens get a higher learning rate
# than the other weights. {doc}`The manual <../book/manual/rl>` lists the settings.
#
# ## Takeaways
#
# - The policy gradient trains a model on its own samples, with each weighted by its advantage: how much better it did
#   than a baseline.
# - GRPO's baseline is the mean reward of other attempts at the same question. PPO's is a learnt prediction, which
#   gives each token its own advantage.
# - Clipping removes the incentive to move a token's probability far in one update, and the KL penalty discourages
#   drift over many.
# - Nothing here refers to length. Length changes only because some lengths earn the reward more often.
#
# ## Exercises
#
# Each check runs your function and the package's on the same inputs. If they differ, it shows a case and names the
# likely mistake.
#
# :::{exercise}
# :nonumber:
# Write `standardize_rewards(rewards, group_size)`, which returns GRPO's advantages as a flat tensor. Use a loop over
# the groups, and do not look back at the listing. Which single rollout can get a larger advantage: a rare success, or
# a common one?
# :::


# %% tags=["hide-cell"]
def standardize_rewards(rewards, group_size):
    advantages = []
    for group in rewards.split(group_size):
        advantages.append((group - group.mean()) / (group.std() + 1e-6))
    return torch.cat(advantages)


# %%
checks.check_group_advantages(standardize_rewards)

# %% [markdown]
# :::{dropdown} Answer
# A rare success. In a group of four, a lone right rollout gets $+1.5$, whereas each of three right ones gets $+0.5$.
# A group's advantages always sum to zero, so the few that differ from the rest carry the most weight.
# :::
#
# :::{exercise}
# :nonumber:
# Write `compute_token_advantages(reward, values, gamma, gae_lambda)` for one rollout, where `reward` is a number and
# `values` has one prediction for each token. Return the advantages in token order, without whitening. In which
# direction must your loop run?
# :::


# %% tags=["hide-cell"]
def compute_token_advantages(reward, values, gamma, gae_lambda):
    advantages = torch.zeros_like(values)
    next_value = next_advantage = 0.0
    for index in reversed(range(len(values))):
        token_reward = reward if index == len(values) - 1 else 0.0
        td_error = token_reward + gamma * next_value - values[index]
        advantages[index] = td_error + gamma * gae_lambda * next_advantage
        next_value, next_advantage = values[index], advantages[index]
    return advantages


# %%
checks.check_token_advantages(compute_token_advantages)

# %% [markdown]
# :::{dropdown} Answer
# Backwards, because each token's advantage needs that of the next. After the last token, both the value and the
# advantage are 0. The package's matrix product is this same recursion, written out so that it needs no Python loop.
# :::
#
# :::{exercise}
# :nonumber:
# Write `compute_clipped_loss(logprobs, old_logprobs, advantages, mask, clip_epsilon)`. The first four are tensors of
# shape (rollouts, tokens). Return minus the mean of the clipped objective over all real tokens, and leave out the
# dual clip. What is the objective of a token with $A = -1$ and $\rho = 1.5$, and why is it not clipped?
# :::


# %% tags=["hide-cell"]
def compute_clipped_loss(logprobs, old_logprobs, advantages, mask, clip_epsilon):
    ratio = (logprobs - old_logprobs).exp()
    clipped_ratio = ratio.clamp(1 - clip_epsilon, 1 + clip_epsilon)
    objective = torch.minimum(ratio * advantages, clipped_ratio * advantages)
    return -(objective * mask).sum() / mask.sum()


# %%
checks.check_clipped_loss(compute_clipped_loss)

# %% [markdown]
# :::{dropdown} Answer
# With $\epsilon = 0.2$ it is $\min(-1.5, -1.2) = -1.5$. A bad token has become more probable, which is a mistake that
# we want to undo. The minimum keeps the unclipped term, and with it the gradient. Clipping alone would give a
# constant, $-1.2$, and leave the mistake in place.
# :::
