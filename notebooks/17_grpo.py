# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Reinforcement learning on an LLM (the paper's Figure 2c)
#
# {term}`Reinforcement learning <reinforcement learning>` (RL) is often thought to make a model reason at greater length. The paper reports the opposite. When it trains Qwen2.5-7B-Instruct on coding problems, the model's
# {term}`responses <response>` get shorter as they get more accurate. Which way does RL move length, and why?
#
# **In this chapter** you will learn how a {term}`reward` that ignores length can still change it, and see what length does in training runs of real {term}`LLMs <LLM>`.
#
# **The answer.** It can go either way: a reward for right answers moves the model towards whichever lengths are more often right. Our own short runs raise the
# reward, and leave open whether length changes.
#
# The page reads {term}`recorded tables <recorded table>` in a few seconds. Computing them takes about 15 minutes on two cores.

# %% tags=["parameters", "remove-input"]
profile = None  # the size at which to compute a study: "smoke", "laptop", "gpu" or "paper"
recompute = False  # the studies of LLMs are slow, so they are read from recorded tables unless this is set

# %% tags=["remove-input"]
import numpy as np
import polars as pl

from cotlen import results
from cotlen.book import display_figure, display_markdown, display_table, summaries
from cotlen.plots import assign_series_styles, create_figure, plot_training_overview, plot_with_interval
from cotlen.stats import format_quantity
from cotlen.studies import grpo_logs, llm_rl

# %% [markdown]
# ## How a reward changes length
#
# The training method is {term}`GRPO`, which we met in {doc}`the chapter on RL <13_rl>`. {doc}`A later chapter <21_policy_update>` gives its code. One *update* has three stages.
#
# 1. Sample a group of responses to the same question. Each is a {term}`rollout`.
# 2. Give each a reward: 1 if its final answer is right, and 0 if not.
# 3. Make the responses that beat the group's mean reward more likely, and the others less likely. The difference from that mean is a response's {term}`advantage`.
#
# Nothing here mentions length. But take an invented group of four, in which the two short responses happen to be the right ones. We imitate an update by scaling each response's probability up or down with its advantage.

# %%
tokens = np.array([10, 20, 60, 70])
rewards = np.array([1, 1, 0, 0])

advantages = rewards - rewards.mean()
probabilities = np.exp(advantages) / np.exp(advantages).sum()
print(f"Mean length before the update: {tokens.mean():.0f} tokens")
print(f"Mean length after the update: {probabilities @ tokens:.0f} tokens")

# %% [markdown]
# The mean length falls, as a side effect of preferring right answers. Swap the rewards, and it would rise by as much.
#
# (paper-figure-2c)=
# ## A run in miniature
#
# We repeat the paper's experiment on a model 50 times smaller, SmolLM2-135M-Instruct. We ask it to add three one-digit numbers, with no hint about length, and take the last number that it writes as its answer. The task
# takes two additions, so some working can help, and every further {term}`token` is another chance to go wrong. We sample at {term}`temperature` 0.5, because at 1 the model is almost never right.

# %% tags=["remove-input"]
result = results.load("llm_rl", profile, recompute)
run = llm_rl.create_run(result.profile, seed=0)
for profile_result in results.read_with_larger_profiles(result):
    display_figure(
        plot_training_overview(profile_result.samples),
        caption="The mean reward, which is the fraction of right answers (left), and the mean length of a response (right), against the number of updates. "
        f"From the first fifth of training to the last, the share of right answers changes by {format_quantity(llm_rl.estimate_change(profile_result, 'reward'), 'points')} and length by "
        f"{format_quantity(llm_rl.estimate_change(profile_result, 'tokens'), 'tokens')}. Among responses that finished before the token limit, length changes by "
        f"{format_quantity(llm_rl.estimate_change(profile_result, 'finished_tokens'), 'tokens')}. Means of {profile_result.describe_seeds(llm_rl.MODEL_NAME)}, "
        f"and the bands are 95% intervals over seeds. {profile_result.origin}",
        alt="Reward and response length against the update, for GRPO on a small instruction model.",
    )
display_markdown(
    f"A run has {run.tuning.updates} updates, each on {run.tuning.questions} questions with {run.tuning.group_size} responses each, and it trains the model's last "
    f"{run.layers} layers. A response is cut off at {run.max_tokens} tokens and graded as it stands, so the limit itself pushes towards short responses. "
    f"{result.samples['truncated'].mean():.1%} of responses reached it. "
    "Our verdict uses only the responses that finished. The table shows each {term}`seed` in the first and the last fifth of training."
)
metrics = {
    "reward": ("Right answers", "percent"),
    "tokens": ("Length", "tokens"),
    "finished_tokens": ("Length, if finished", "tokens"),
    "truncated": ("Cut off", "percent"),
}
window = max(1, run.tuning.updates // 5)
update_windows = {
    f"first {window}": result.samples.filter(pl.col("update") < window),
    f"last {window}": result.samples.filter(pl.col("update") >= run.tuning.updates - window),
}
display_table(
    {
        "Seed": seed,
        "Updates": name,
        **{
            label: format_quantity(rows.filter(seed=seed)[column].mean(), unit, 0)
            for column, (label, unit) in metrics.items()
        },
    }
    for seed in result.get_seeds(llm_rl.MODEL_NAME)
    for name, rows in update_windows.items()
)

# %% [markdown]
# ## Runs on a task that needs reasoning
#
# Competition mathematics cannot be answered at once. Sebastian Raschka has published the logs of four GRPO runs on such problems, with Qwen3 0.6B and four variants of the training recipe {cite:p}`raschka`.

# %% tags=["remove-input"]
logs = results.load("grpo_logs", profile, recompute)
fig, axes = create_figure(2)
styles = assign_series_styles(logs.samples["model"])
for name, style_kwargs in styles.items():
    rows = logs.select_samples(name)
    for ax, column in zip(axes, ["reward", "length"], strict=True):
        y, half_width = rows[column], 2 * rows[f"{column}_se"]
        plot_with_interval(
            ax,
            rows["update"],
            y,
            y - half_width,
            y + half_width,
            bounds=(0, np.inf),
            label=name,
            **style_kwargs,
        )
axes[0].set(xlabel="Update", ylabel="Reward", ylim=(0, None))
axes[1].set(xlabel="Update", ylabel="Response length (tokens)", ylim=(0, None))
fig.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
longer_count, improved_count = (
    sum(logs.select_samples(name)[column][-1] > logs.select_samples(name)[column][0] for name in styles)
    for column in ("length", "reward")
)
display_figure(
    fig,
    caption="The mean reward (left) and the mean length of a response (right) against the number of updates, with a curve for each variant of the recipe. "
    f"Responses end longer than they began in {longer_count} of {len(styles)} runs, and the reward ends higher in {improved_count}. Each point is the mean of "
    f"{grpo_logs.WINDOW_SIZE} updates of one run, and its band is two standard errors over those updates. {logs.origin}",
    alt="Reward and response length against the update in four public GRPO runs.",
)

# %% [markdown]
# These are single runs, so they get no {term}`verdict`. Where length grows and reward does not, the reward cannot take the credit, and the recipe is a suspect. {cite:t}`liu2025` find that GRPO as first published makes *wrong* responses longer: it divides each response's {term}`loss` by its length, so a long
# wrong response is punished less for each token. We average over all the tokens of a batch instead, as does verl, the RL library that the paper names.
#
# ## The verdict
#
# We count a fall in length only if the reward rises too, since otherwise the run has not learnt from the reward.

# %% tags=["remove-input"]
summaries.display_study_findings(result)

# %% [markdown]
# (paper-appendix-g)=
# (paper-table-7)=
# ### The paper's own run
#
# Our run is very short and its task is tiny, so it says little about the {term}`best length` for hard problems. The paper's run uses about 2,000 LeetCode programming problems, with the
# settings of its Table 7. The command `cotlen rl leetcode` sets up that run, as {doc}`the manual <../book/manual/rl>` describes. We have not had the hardware to complete it.
#
# ## Takeaways
#
# - A reward for right answers has no view on length. Length moves when it goes together with being right.
# - So RL can shorten responses or lengthen them, depending on the task and on where the model starts.
# - A token limit, or the form of the loss, can move length too. Rule those out before you credit the reward.
#
# ## Exercises
#
# :::{exercise}
# :nonumber:
# Suppose that the responses of a group are equally likely, and that an update multiplies each one's probability by $e^{\eta r}$ and then rescales them to sum to 1. Here $r$ is the response's reward, and $\eta$ is the size of the
# update. Write `compute_length_derivative(tokens, rewards)`: the derivative of the mean length with respect to $\eta$, at $\eta = 0$.
# :::


# %% tags=["hide-cell"]
def compute_length_derivative(tokens, rewards):
    return np.mean(tokens * rewards) - tokens.mean() * rewards.mean()


# %%
length_change = np.average(tokens, weights=np.exp(1e-6 * rewards)) - tokens.mean()
assert np.isclose(compute_length_derivative(tokens, rewards), length_change / 1e-6, rtol=1e-3), (
    "The probabilities must still sum to 1: the result is a covariance."
)

# %% [markdown]
# :::{dropdown} Answer
# With lengths $\ell$, the new mean is $\sum \ell e^{\eta r} / \sum e^{\eta r}$. By the quotient rule, its derivative at 0 is the mean of $\ell r$ minus the product of the means of $\ell$ and $r$. That is the covariance of length and
# reward. Responses get longer exactly when the longer ones are more often right.
# :::
#
# :::{exercise}
# :nonumber:
# A group teaches nothing if all its rewards are equal, because every advantage is then 0. Write `compute_zero_advantage_probability(p, n)`: the probability of that for $n$ responses, each right with probability $p$.
# Which questions does GRPO learn most from?
# :::


# %% tags=["hide-cell"]
def compute_zero_advantage_probability(p, n):
    return p**n + (1 - p) ** n


# %%
assert np.isclose(compute_zero_advantage_probability(0.5, 2), 0.5), (
    "Count the groups that are all wrong, and those that are all right."
)

# %% [markdown]
# :::{dropdown} Answer
# All are right with probability $p^n$, and all are wrong with probability $(1 - p)^n$. The sum is smallest at $p = 1/2$, and nears 1 at both extremes. GRPO learns from questions that the model sometimes solves, and
# learns nothing from those that it always or never solves.
# :::
