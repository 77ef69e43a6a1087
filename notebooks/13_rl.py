# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
#   studies: [rl]
# ---

# %% [markdown]
# # Finding the best length by reinforcement learning (Section 3.2, Figure 4)
#
# So far we have found the {term}`best length` by trying every length. Can a model find it by itself? The paper
# takes a model that was trained on every length, lets it choose, and rewards it for a right final answer and for
# nothing else. Its choices collapse onto the most accurate length. But in that experiment the chains only ever got
# shorter, so perhaps {term}`reinforcement learning` (RL) just shortens them.
#
# **In this chapter** you will learn how a reward for the answer alone can change the length, and how to tell
# *choosing* better from *practising*.
#
# **The answer.** RL moves the length to the peak from either side, and most runs settle on the very best length; but
# in our short runs that needs a faster learning rate for the choice of length, which the paper does not use.
#
# The page reads a {term}`recorded table` in a few seconds. Computing the table takes about 30 minutes on two cores.

# %% tags=["parameters"]
profile = None  # None reads the recorded table; "smoke", "laptop", "gpu" or "paper" computes the study

# %% tags=["remove-input"]
import numpy as np
import polars as pl
import torch

from cotlen import results
from cotlen.book import display_figure, display_markdown, display_table, summaries
from cotlen.plots import (
    create_figure,
    get_ordered_styles,
    plot_length_fractions,
    plot_reference_line,
    plot_with_interval,
    set_log_ticks,
)
from cotlen.rl import compute_group_advantages
from cotlen.stats import format_quantity
from cotlen.studies import conditions, rl

# %% [markdown]
# ## The idea
#
# In RL the model is called the {term}`policy`. It answers the same question several times, sampling its tokens at
# random, and each attempt is a {term}`rollout`. A rollout's {term}`reward` is 1 if its final answer is right, and 0
# if not. Its {term}`advantage` says how much better it did than expected. Training then makes *every* token of a
# rollout more likely if the advantage is positive, and less likely if it is negative.
#
# The first of those tokens is the {term}`control token`, which sets the step size. So a step size that tends to
# give right answers is reinforced, although the reward never mentions length.
#
# We use two algorithms, which differ in what "expected" means. {term}`GRPO` compares a rollout with the others for
# the same question, as in the example of four below: it subtracts their mean reward, and divides by their standard
# deviation. {term}`PPO`, which the paper uses, compares it with a learnt prediction. {doc}`21_policy_update` shows
# the code of both.

# %%
rewards = torch.tensor([0.0, 1.0, 1.0, 0.0])
display_table(
    {"Steps": n, "Reward": int(r), "Advantage": float(a)}
    for n, r, a in zip([2, 5, 6, 18], rewards, compute_group_advantages(rewards, 4), strict=True)
)

# %% [markdown]
# The two middle lengths were right here, so both become more likely.
#
# (paper-figure-4)=
# ## The lengths move (Figure 4)
#
# Each {term}`seed` starts from its own 2-layer model, trained on all step sizes as in
# {doc}`the scaling chapter <04_scaling>`. It samples at {term}`temperature` 1, so at first it picks each step size
# about equally often. We define its best length as the one that was most accurate at that temperature *before* RL.

# %% tags=["remove-input"]
result = results.load("rl", profile)
run = rl.create_run(result.profile, seed=0)
N = rl.get_chain_lengths(result)


# %% tags=["remove-input"]
def plot_arms(arms):
    """Plot the fraction of each length during training, and below it A(N) before and after."""
    fig, axes = create_figure(2, 2, height=2.9, sharey=True)
    distinct_lengths = sorted(set(N))
    for arm, top, bottom in zip(arms, *axes, strict=True):
        plot_length_fractions(top, result.select_samples(arm), run.difficulty)
        flow, _ = rl.fit_bandit(result, arm)
        for length, style_kwargs in zip(
            distinct_lengths, get_ordered_styles(len(distinct_lengths)), strict=True
        ):
            top.plot(flow[:, length == N].sum(axis=1), "--", color=style_kwargs["color"], linewidth=0.9)
        top.set_title(arm.label)
        for policy, style_kwargs in (
            (arm.initial_policy, {"color": "0.45", "marker": "s", "label": "Before"}),
            (arm, {"color": "C3", "label": "After"}),
        ):
            outcomes = result.cells(rl.Evaluation(policy, conditions.StepChoice.FORCED))
            plot_with_interval(
                bottom,
                N[outcomes.is_canonical_step[0]],
                *outcomes.estimate_statistic()[0][outcomes.is_canonical_step[0]].clip_interval(),
                **style_kwargs,
            )
        bottom.axhline(
            rl.estimate_accuracy(result, arm).value,
            color="C3",
            linestyle="-.",
            linewidth=1,
            label="After, at its own choice",
        )
        plot_reference_line(bottom, 0.1, "Chance")
        set_log_ticks(bottom, distinct_lengths)
        bottom.set(xlabel="Forced length $N$ (steps)", ylabel="Accuracy $A(N)$")
    axes[1, 1].legend(frameon=False, fontsize="small")
    for ax in axes[:, 1]:
        ax.set_ylabel("")
    fig.legend(
        *axes[0, 0].get_legend_handles_labels(),
        loc="outside upper center",
        ncols=7,
        frameon=False,
        fontsize="small",
    )
    return fig


method = (
    "Top panels: the share of chains of each length (up) as training goes on (across). Dashed lines are the theory's prediction. "
    "Bottom panels: accuracy (up) when we force each length (across), before and after RL. The dash-dotted line is the accuracy after RL when each seed chooses its own length. "
    f"Means of {len(result.get_seeds(rl.PPO))} seeds at T = {run.difficulty}, with 95% "
    f"intervals over seeds, and in the lower panels over questions too. {result.origin}"
)
display_figure(
    plot_arms([rl.PPO, rl.GRPO]),
    caption=f"From a mixed start, the share of each seed's best length goes from {format_quantity(rl.estimate_best_length_fraction(result, rl.MIXED_START), 'percent', 0)} to "
    f"{format_quantity(rl.estimate_best_length_fraction(result, rl.PPO), 'percent', 0)} under PPO and {format_quantity(rl.estimate_best_length_fraction(result, rl.GRPO), 'percent', 0)} under GRPO. {method}",
    alt="The share of each chain length through PPO and GRPO, above accuracy at each forced length before and after.",
)

# %% [markdown]
# The bands are wide where the seeds settle on different lengths. The dashed lines come from
# {doc}`the paper's theory of this process <25_bandit>`, which assumes that each length has a fixed probability of
# earning the reward, and predicts how the shares move. We give it each seed's measured accuracies and initial shares,
# and adjust only its speed to match the data. The lower panels show where it is too simple: the accuracy $A(N)$ of
# each length does not stay fixed during RL.
#
# ## From too long, and from too short
#
# If RL merely shortens chains, a policy that starts too short will stay there. So we prepare two more starting
# points. A brief extra training makes each model prefer its longest chains, or its shortest, while its predictions
# for every token but the control token are held close to what they were. Then PPO runs as before.

# %% tags=["remove-input"]
log_length_changes = {arm: rl.compute_log_length_change(result, arm) for arm in rl.ARMS}
display_figure(
    plot_arms([rl.PPO_FROM_LONG, rl.PPO_FROM_SHORT]),
    caption=f"The typical (geometric mean) chain becomes {format_quantity(2 ** -log_length_changes[rl.PPO_FROM_LONG].mean(), 'times', 1)} shorter from the long start, and "
    f"{format_quantity(2 ** log_length_changes[rl.PPO_FROM_SHORT].mean(), 'times', 2)} longer from the short one. {method}",
    alt="The share of each chain length through PPO from a long and a short start, above accuracy before and after.",
)

# %% [markdown]
# ## With one learning rate
#
# The runs above have a help that the paper's does not. The vectors that represent the control tokens have 50 times
# the {term}`learning rate` of the other weights, so the choice of length can change quickly while the arithmetic
# changes slowly. (In a trial run, a high rate for all weights destroyed the arithmetic.) What is left without that
# help? Here is PPO again, beside the same run with the low rate for every weight.

# %% tags=["remove-input"]
uniform_fractions = [
    format_quantity(rl.estimate_best_length_fraction(result, policy), "percent", 0)
    for policy in (rl.MIXED_START, rl.PPO_UNIFORM_RATE)
]
display_figure(
    plot_arms([rl.PPO, rl.PPO_UNIFORM_RATE]),
    caption=f"With one learning rate, the share of each seed's best length goes from {uniform_fractions[0]} to {uniform_fractions[1]}. {method}",
    alt="The share of each chain length through PPO with and without a faster rate for the control tokens.",
)

# %% [markdown]
# ## Choosing better, or practising?
#
# Reward can rise for two reasons: the policy picks better step sizes, or it gets better at those that it picks. Let
# $\pi_t$ be the share of chains with step size $t$, and $A_t$ their accuracy, so that the mean reward is
# $\sum_t \pi_t A_t$. Write $\pi'_t$ and $A'_t$ for their values after RL. Then the gain splits exactly into two
# parts:
#
# $$
# \begin{aligned}
# \text{choice} &= \sum_t (\pi'_t - \pi_t) \, A_t, \\
# \text{practice} &= \sum_t \pi'_t \, (A'_t - A_t).
# \end{aligned}
# $$
#
# *Choice* is what the new shares would have gained at the old accuracies. *Practice* is the rest.
#
# The first table gives each run's accuracy before and after RL, and these two parts of the gain. Its "After" is the
# dash-dotted line of the figures, which can lie above the whole red curve. On that line each seed uses the step size that it chose and practised, while the curve
# forces one step size on all seeds, including those that settled on another. The second table says
# where the runs ended: the share of chains at each seed's *own* best length (which can exceed every curve of the top panels, since seeds differ in it), and the number of seeds that *settle* on it, which
# means that over half of their chains have it. For the other seeds it gives the accuracy that they lose: that of the best
# length minus that of the lengths that they choose, both measured before RL.

# %% tags=["remove-input"]
best_lengths = rl.find_best_lengths(result)
display_table(
    {
        "Run": arm.label,
        "Accuracy before": format_quantity(rl.estimate_accuracy(result, arm.initial_policy), "percent", 0),
        "After": format_quantity(rl.estimate_accuracy(result, arm), "percent", 0),
        **{
            name: format_quantity(gain, "points", 1)
            for name, gain in zip(["Choice", "Practice"], rl.decompose_gain(result, arm), strict=True)
        },
    }
    for arm in rl.ARMS
)
display_table(
    {
        "Run": arm.label,
        "Final share of the best length": format_quantity(
            rl.estimate_best_length_fraction(result, arm), "percent", 0
        ),
        "Seeds that settle on it": f"{is_best.sum()} of {len(is_best)}",
        "Accuracy lost by the rest": f"{format_quantity(losses.mean(), 'points', 1)}, at worst {format_quantity(losses.max(), 'points', 1)}"
        if len(losses)
        else "",
    }
    for arm in rl.ARMS
    for is_best in [rl.find_settled_seeds(result, arm)]
    for losses in [rl.compute_accuracy_losses(result, arm)[~is_best]]
)
display_markdown(
    f"The best lengths before RL were {', '.join(map(str, best_lengths))}, seed by seed. Several step sizes can share a length, so one that has "
    "more of them starts with a larger share. Choice and practice are measured with the step size set by us, and the accuracies before and after with the model choosing it, so the parts add up to the gain only up to noise."
)

# %% [markdown]
# ## The verdicts

# %% tags=["remove-input"]
summaries.display_study_findings(result)
display_markdown(
    "The first card averages the loss over all seeds, so it is smaller than that of the seeds in the table's last column. "
    f"For comparison, the choices of the policy before RL lose {format_quantity(rl.compute_accuracy_losses(result, rl.MIXED_START).mean(), 'points', 1)} on average. "
    f"Each run had {run.tuning.updates} updates of {run.tuning.response_count} chains, and took about "
    f"{result.average_run_metric(rl.PPO, 'cpu_seconds'):.0f} CPU seconds."
)

# %% [markdown]
# We count the claim that RL finds the best length as reproduced if the chosen lengths lose at most 5
# {term}`points <percentage point>` against the best one. That is weaker than asking for the very best length, and
# the table above says how often that happens. In a pilot with other models we tested the share of chains at the best
# length, and found that it could take hundreds of seeds to decide. Neighbouring lengths are nearly tied, and a length that gets
# ahead by luck is then practised more, which keeps it ahead. So each seed's share is near 0 or near 1, even when
# little accuracy is at stake.
#
# The paper uses a 6-layer model at $T = 24$, with the RL library verl, and gives no other setting. Our loop
# computes verl's advantages and losses. Besides the faster rate for control tokens, it differs in one way: PPO's
# prediction of the reward is made from the vectors that the policy itself computes, not by a second model.
# {doc}`The manual <../book/manual/rl>` shows how to run verl itself.
#
# ## Takeaways
#
# - A reward for the final answer is enough to change the length, because the length changes the chance of that
#   answer.
# - RL does not only shorten. From a start that is too short, it lengthens. Both results use a faster learning rate for
#   the choice of length. With one rate, the shares of the lengths hardly move in our short runs.
# - RL improves whatever it samples most, so an early leader can become the best length even if it was not before.
#
# ## Exercises

# %% [markdown]
# :::{exercise}
# :nonumber:
# One chain of a group of $n$ is right. Write `compute_single_success_advantage(n)`: its advantage under GRPO, which divides by
# the sample standard deviation.
# :::


# %% tags=["hide-cell"]
def compute_single_success_advantage(n):
    return (n - 1) / np.sqrt(n)


# %%
assert not np.isclose(compute_single_success_advantage(8), np.sqrt(7)), (
    "Divide the squared deviations by n - 1, not by n."
)
assert np.isclose(
    compute_single_success_advantage(8), compute_group_advantages(torch.eye(8)[0], 8)[0], atol=1e-4
), "The mean is 1/n, and so is the variance."

# %% [markdown]
# :::{dropdown} Answer
# The mean reward is $1/n$, and the sample variance is $1/n$ too. So the advantage is
# $(1 - 1/n)\sqrt{n} = (n - 1)/\sqrt{n}$. The rarer a success, the harder it is reinforced.
# :::

# %% [markdown]
# :::{exercise}
# :nonumber:
# An `arm` is one way of running RL, such as `rl.PPO`. `result.select_samples(arm)` returns its history, a Polars data
# frame with the columns `update` and `reward`. Write `compute_mean_reward(arm, first, last)`: the mean reward from
# update `first` up to, but excluding, update `last`. When does most of the gain come?
# :::


# %% tags=["hide-cell"]
def compute_mean_reward(arm, first, last):
    return (
        result.select_samples(arm).filter(pl.col("update").is_between(first, last, "left"))["reward"].mean()
    )


# %%
assert np.isclose(
    compute_mean_reward(rl.PPO, 0, 1), result.select_samples(rl.PPO).filter(update=0)["reward"].mean()
), "Updates count from 0, and `last` is left out."
quarters = np.linspace(0, run.tuning.updates, 5)
print(
    [round(compute_mean_reward(rl.PPO, first, first + quarters[1]) or np.nan, 2) for first in quarters[:-1]]
)

# %% [markdown]
# :::{dropdown} Answer
# The four numbers are the mean reward in each quarter of training. Compare their rises with the first figure. While
# the shares of the lengths are still moving, choice and practice both add to the reward. Once one length has won,
# only practice is left.
# :::
