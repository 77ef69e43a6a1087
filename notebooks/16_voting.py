# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
#   studies: [voting]
# ---

# %% [markdown]
# (paper-section-5-2)=
# # Voting by length (the paper's Section 5.2, Figures 5c and 5d)
#
# A cheap way to make a model more accurate is to sample several {term}`responses <response>` to a question, and return the most common final answer. That is a {term}`majority vote`. If some lengths are
# more reliable than others, should only those lengths vote? The paper proposes such a rule, Length-Filtered Vote, and reports that it beats a plain majority on GPQA, an exam of graduate-level science.
#
# **In this chapter** you will learn how that rule works, when it helps and when it hurts, and how it compares with other votes on three kinds of model.
#
# **The answer.** On the published responses of nine {term}`LLMs <LLM>` it gains too little over a plain majority to matter, and on our own GPT-2s it does worse than a majority. We have not run the paper's own models.
#
# The page reads {term}`recorded tables <recorded table>` in about 15 seconds.

# %% tags=["parameters", "remove-input"]
profile = None  # the size at which to compute a study: "smoke", "laptop", "gpu" or "paper"
recompute = False  # the studies of LLMs are slow, so they are read from recorded tables unless this is set

# %% tags=["remove-input"]
import numpy as np

from cotlen import results, vote
from cotlen.book import display_figure, display_markdown, display_table, summaries
from cotlen.plots import (
    create_figure,
    plot_reference_line,
    plot_vote_gains,
    plot_with_interval,
    set_log_ticks,
    set_percent_ticks,
)
from cotlen.stats import format_quantity
from cotlen.studies import public, reasoning, voting
from cotlen.vote import VOTES, compare_votes

PAPER_VOTES = ("length_filtered", "random_filtered")

# %% [markdown]
# (paper-algorithm-1)=
# ## The rule
#
# When we vote, we do not know the right answer, so we cannot measure which lengths are accurate. The paper uses agreement as a stand-in: if the responses of one length all give the same answer, that
# length is probably reliable. Its Algorithm 1 has four stages.
#
# 1. Sort the responses into groups by {term}`length`, two lengths to a group: 4 and 5 steps, 6 and 7 steps, and so on.
# 2. Measure the disagreement in each group by its *entropy*, $H = -\sum_a p_a \log p_a$, where $p_a$ is the fraction of the group that gives answer $a$. It is 0 if all agree, and grows as the answers scatter.
# 3. Keep the three groups of lowest entropy.
# 4. Take a majority vote among the responses in those groups.
#
# {doc}`A later chapter <22_vote>` builds this rule in code. Here we ask whether it works.
#
# ### When it helps
#
# Here are 15 responses to a question whose right answer is A. The shorter ones agree. The long ones scatter around a common mistake, B, and there are enough of them to win a plain vote.

# %%
reliable_band = {4: "AA", 6: "AA", 8: "AA", 12: "BBBBC", 14: "BBBD"}  # the answers at each length


def flatten_responses(answers_by_length):
    answers = [answer for group in answers_by_length.values() for answer in group]
    lengths = [length for length, group in answers_by_length.items() for _ in group]
    return answers, lengths


answers, lengths = flatten_responses(reliable_band)
print("Majority:", vote.majority(answers))
print("Length-filtered:", vote.length_filtered(answers, lengths))

# %% [markdown]
# The first three groups have entropy 0, so only they vote, and the filter recovers the right answer.
#
# ### When it hurts
#
# Now six responses have a common length and mostly say A. Three odd ones each have a length to themselves.

# %%
lone_responses = {4: "AAAAAC", 10: "B", 14: "B", 20: "D"}

answers, lengths = flatten_responses(lone_responses)
print("Majority:", vote.majority(answers))
print("Length-filtered:", vote.length_filtered(answers, lengths))

# %% [markdown]
# A group of one always agrees with itself. So the three lone responses are kept, and the six good ones are thrown away. Which of these two cases is more common is a question for data.
#
# (paper-figure-5c)=
# (paper-figure-5d)=
# ## On the responses of LLMs
#
# We use the published responses of {doc}`the chapter on LLMs <14_llms>`. For each question we draw a few of its responses at random, and let every rule vote on the *same* draw. A rule's *gain* is its accuracy minus
# that of the majority vote, in {term}`percentage points <percentage point>`.
#
# Like the paper, we include a {term}`control`, the *random-filtered* vote. It follows the same four stages, but fills the groups at random. If length matters, the real filter should beat it.

# %% tags=["remove-input"]
published = results.load("public", profile, recompute)
sampled = results.load("llm_voting", profile, recompute)
llm_comparisons, llm_gains = compare_votes(published.samples.filter(source=public.ONE_EXAM))
display_figure(
    plot_vote_gains(llm_comparisons, PAPER_VOTES),
    caption="Each vote's gain over a majority vote against the number of responses that vote, with a panel for each model. A curve above the black line beats the majority. "
    f"Over all nine models and all numbers of responses, Length-Filtered Vote gains {format_quantity(llm_gains['length_filtered'], 'points', 1)}, "
    f"on the held-out half of the questions. Bands are 95% intervals over about 100 questions. {published.origin}",
    alt="Each vote's gain over majority against the number of samples, a panel for each of nine models.",
)
for profile_result in results.read_with_larger_profiles(sampled):
    comparisons, gains = compare_votes(profile_result.samples)
    if voted := {name: model for name, model in comparisons.items() if model["curves"]}:
        display_figure(
            plot_vote_gains(voted, PAPER_VOTES),
            caption=f"The same gain against the number of responses, for the models that we sampled on the {profile_result.samples['source'][0]} questions with lengths "
            f"requested at random. Length-Filtered Vote gains {format_quantity(gains.get('length_filtered'), 'points', 1)}. Where a question's responses fall into at most three groups, the filter discards nothing, and the gain is exactly zero. "
            f"Bands are 95% intervals over {profile_result.samples['question'].n_unique()} questions. {profile_result.origin}",
            alt="Each vote's gain over majority against the number of samples, for the models that we sampled.",
        )

# %% [markdown]
# ## On a model whose best length we know
#
# Perhaps those LLMs simply have no reliable band of lengths for the filter to find. Our {term}`GPT-2` models allow a cleaner test, because we can measure their accuracy at every length. When we sample
# them at {term}`temperature` 1 and supply no {term}`control token`, they pick a {term}`step size` at random, so their chains vary in length. The first figure shows what the filter has to discover, and the second how well it does.

# %% tags=["remove-input"]
gpt2_result = results.load("voting", profile)
gpt2_comparisons, gpt2_gains = compare_votes(voting.build_sample_table(gpt2_result))
outcomes = gpt2_result.cells("forced")
is_shown = outcomes.is_canonical_step[0]
accuracy = outcomes.estimate_statistic()[0]
fig, ax = create_figure(height=2.8)
plot_with_interval(ax, outcomes.lengths[0][is_shown], *accuracy[is_shown].clip_interval(), label="One chain")
plot_reference_line(ax, 0.1, "Chance")
set_log_ticks(ax, sorted(set(outcomes.lengths[0])))
ax.set(xlabel="Chain length $N$ (steps)", ylabel="Accuracy", ylim=(0, 1))
set_percent_ticks(ax)
ax.legend(frameon=False)
display_figure(
    fig,
    caption=f"The accuracy of a single chain against the length that we assign to it, on sums of {outcomes.difficulties[0]} additions at temperature 1. The dotted line is blind guessing. "
    f"Accuracy runs from {accuracy.value.min():.0%} to {accuracy.value.max():.0%}, depending on the length. {gpt2_result.describe_method('forced')}",
    alt="The GPT-2's true accuracy at each forced length, at temperature 1.",
)
if gpt2_comparisons["free"]["curves"]:
    display_figure(
        plot_vote_gains({"GPT-2": gpt2_comparisons["free"]}, PAPER_VOTES),
        caption="Each vote's gain over a majority vote against the number of chains that vote, when the GPT-2 picks its own lengths. "
        f"Averaged over the numbers of chains, Length-Filtered Vote gains {format_quantity(voting.estimate_filtered_gain(gpt2_result), 'points', 1)}, with an interval over seeds and questions. The bands are "
        f"95% intervals over {gpt2_result.select_samples('free')['question'].n_unique()} questions, with {len(gpt2_result.get_seeds('free'))} seeds pooled. {gpt2_result.origin}",
        alt="Each vote's gain over majority against the number of samples, for the GPT-2.",
    )

# %% [markdown]
# ## Other ways to vote
#
# The paper's rule is one of several. {doc}`The manual <../book/manual/methods>` defines each exactly.
#
# Shortest-1 and shortest-3
# : Only the shortest response votes, or only the shortest three {cite:p}`hassid2025`.
#
# Adaptive consistency
# : Responses are drawn one at a time until one answer is clearly ahead {cite:p}`aggarwal2023`. It aims to save work, not to gain accuracy.
#
# Length-weighted
# : Our own rule. It learns from *other* questions, whose answers are known, how much to trust each length.
#
# Online
# : Also ours. It favours short responses and stops early, as the next section explains.
#
# The table gives each rule's gain over a majority vote, averaged over the numbers of responses, with its 95% {term}`confidence interval`. The last column is for four sizes of Qwen3, a {term}`reasoning model` that writes very long responses, on
# competition mathematics. Every gain is scored on the half of the questions that no rule learnt from, so the GPT-2's differs from the one in the caption above, which uses all of them.

# %% tags=["remove-input"]
reasoning_result = results.load("reasoning", recompute=recompute)
qwen_gains = {
    row["vote"]: {"estimate": row["value"], "interval": (row["low"], row["high"])}
    for row in reasoning_result.samples.filter(kind="vote").iter_rows(named=True)
}
display_table(
    {
        "Vote": VOTES[name].label,
        "Nine LLMs": format_quantity(gain, "points", 1),
        "Our GPT-2": format_quantity(gpt2_gains.get(name), "points", 1),
        "Qwen3": format_quantity(qwen_gains.get(name), "points", 1),
    }
    for name, gain in llm_gains.items()
)

# %% [markdown]
# Compare the columns. A rule that always prefers short responses does well only for a model whose short responses are its good ones.
#
# ## Saving tokens with an online vote
#
# Votes are costly. A majority of 64 Qwen3 responses takes about a million {term}`tokens <token>` for one question. Our online vote, `cotlen.vote.online_vote`, draws responses one at a time. It gives each a weight of one
# over its number of tokens, abandons any that runs long, and stops once one answer has a clear lead.
#
# Our target was to come within 0.5 points of the majority of 64, on at most 15% of its tokens, counting the abandoned ones. For comparison, [AutoTTS](https://github.com/zhengkid/AutoTTS), the source of these
# responses, reports 30.5% for its own method. We chose the rule's constants on one mathematics contest, AIME 24, and then scored it once on other data. We had tried parts of the rule on the second row's contests before, so the
# third row is the cleanest test.

# %% tags=["remove-input"]
dataset_groups = {
    "Qwen3, AIME 24 (used for design)": reasoning.DESIGN_DATASETS,
    "Qwen3, AIME 25 and HMMT 25": reasoning.HELD_OUT_DATASETS,
    "Seven models, MATH500": ("math500",),
}
scores = {
    name: reasoning.estimate_online_vote(reasoning_result, group) for name, group in dataset_groups.items()
}
display_table(
    {
        "Data": name,
        "Gain over a majority of 64": format_quantity(gain, "points", 2),
        "Tokens, as a share of that majority's": format_quantity(fraction, "percent", 1),
        "Target": "met" if gain.value >= -0.005 and fraction.value <= 0.15 else "missed",
    }
    for name, (gain, fraction) in scores.items()
)
display_markdown(
    f"These are means over models and 400 random orders of the responses, with 95% intervals over questions. {reasoning_result.origin}"
)

# %% [markdown]
# This rule is meant for models whose long responses are the less accurate. Check that first with `cotlen analyze`, since it loses accuracy where the short ones are wrong.
#
# ## The verdicts
#
# A gain of under 1 point would not count.

# %% tags=["remove-input"]
summaries.display_study_findings(published, sampled, gpt2_result, claims=["filtered-vote-wins"])

# %% [markdown]
# The paper's models, LLaMA3-8B and Qwen2.5-7B, write longer and more varied responses than those scored here, so its result may still hold for them.
#
# ## Takeaways
#
# - Length-Filtered Vote keeps the three groups of lengths whose answers agree most, and takes a majority among them.
# - It pays only if agreement shows which lengths are reliable. In a small group agreement is mostly luck, and a group that shares a mistake agrees too.
# - With three groups or fewer nothing is filtered, so responses of so few lengths cannot test the rule.
# - A rule that learns the reliable lengths across many questions does not depend on one question's few responses.
#
# ## Exercises
#
# :::{exercise}
# :nonumber:
# How much does agreement prove? Each response is right with probability $p$, and otherwise gives one of $k$ wrong answers at random. Write `compute_agreement_probability(p, k)`: the probability that a
# group of two responses has entropy 0.
# :::


# %% tags=["hide-cell"]
def compute_agreement_probability(p, k):
    return p**2 + (1 - p) ** 2 / k


# %%
assert np.isclose(compute_agreement_probability(0, 4), 0.25), "Two wrong answers can agree too."
assert np.isclose(compute_agreement_probability(0.5, 1), 0.5), "Add the chance that both are right."

# %% [markdown]
# :::{dropdown} Answer
# Both are right with probability $p^2$. Both are wrong with probability $(1 - p)^2$, and they then match one time in $k$. On a four-way multiple-choice question, with $k = 3$, a pair that is *always* wrong still agrees a third of
# the time. Agreement in a small group is weak evidence.
# :::
#
# :::{exercise}
# :nonumber:
# Repair the rule. Write `vote_without_singletons(answers, lengths)`. It drops each response that is alone in its group, where the group is `length // 2`, and passes the rest to `vote.length_filtered`. If
# all responses are alone, it keeps them all.
# :::


# %% tags=["hide-cell"]
def vote_without_singletons(answers, lengths):
    groups = [length // 2 for length in lengths]
    kept = [i for i, group in enumerate(groups) if groups.count(group) > 1] or range(len(groups))
    return vote.length_filtered([answers[i] for i in kept], [lengths[i] for i in kept])


# %%
for case in (reliable_band, lone_responses):
    assert vote_without_singletons(*flatten_responses(case)) == "A", (
        "Drop the groups of one, and still filter the rest."
    )
assert vote_without_singletons("AAB", [2, 4, 6]) == "A", (
    "If every group has one sample, nobody is left to vote."
)

# %% [markdown]
# :::{dropdown} Answer
# The repaired rule gets both examples right, since the lone responses can no longer push out the large group. The flaw is only reduced: by the first exercise, a group of two often agrees by luck, and
# still ranks above a group of twenty with one dissenter.
# :::
