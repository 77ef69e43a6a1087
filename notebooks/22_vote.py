# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # How a vote is counted (behind Section 5.2)
#
# A model that samples its chains can give different answers to the same question. A cheap way to be right more often
# is to ask several times and take the most common answer. The paper's Algorithm 1 refines this by letting only chains
# of certain lengths vote. {doc}`The chapter on voting <16_voting>` tests whether that helps. Here we ask how such
# votes work, and when they can help at all.
#
# **In this chapter** you will learn why a majority beats a single sample, how the package counts thousands of votes
# at once, and how entropy picks the lengths to trust. You will then write both votes yourself.
#
# **The answer.** A vote gives each sample a weight and returns the answer with the largest total, so it removes a
# model's random errors but not its systematic ones.
#
# The page runs in a few seconds, and needs no model.

# %% tags=["parameters"]
ballots = 300  # simulated votes for each point of the figure
seed = 0

# %% tags=["remove-input"]
from collections import Counter

import numpy as np
from scipy.stats import binomtest

from cotlen import vote
from cotlen.book import checks, display_figure, display_source, display_table
from cotlen.plots import (
    create_figure,
    get_ordered_styles,
    plot_with_interval,
    set_log_ticks,
    set_percent_ticks,
)

# %% [markdown]
# ## Why a majority helps
#
# A *sample* is one chain that the model generates at a {term}`temperature` above 0, so that it is random. A *ballot*
# is the list of final answers from several samples for one question. The {term}`majority vote` returns the most
# frequent answer on the ballot. Despite the name, the winner does not need more than half.
#
# Suppose that each sample is right with probability 0.6, independently, and otherwise gives one particular wrong
# answer. A vote of three is right if all three are right, or exactly two are:
#
# $$0.6^3 + 3 \cdot 0.6^2 \cdot 0.4 = 0.648.$$
#
# That is better than 0.6. With more samples, each answer's share of the ballot approaches its probability, so the
# vote settles on the model's *most probable* answer. Whether that is good depends on the wrong answers. We simulate
# three questions, for each of which the right answer is A.

# %%
questions = {
    "60% right, one wrong answer": [0.6, 0.4],
    "40% right, six wrong answers": [0.4] + [0.1] * 6,
    "40% right, one wrong answer": [0.4, 0.6],
}
rng = np.random.default_rng(seed)


def count_wins(probabilities, sample_count):
    answers = list("ABCDEFG")[: len(probabilities)]
    draws = rng.choice(answers, (ballots, sample_count), p=probabilities)
    return sum(vote.majority(ballot) == "A" for ballot in draws.tolist())


# %% tags=["remove-input"]
sample_counts = [1, 3, 7, 15, 31, 63]
fig, ax = create_figure()
for (label, probabilities), style_kwargs in zip(questions.items(), get_ordered_styles(3), strict=True):
    win_counts = np.array([count_wins(probabilities, count) for count in sample_counts])
    low, high = np.transpose([binomtest(wins, ballots).proportion_ci(method="wilson") for wins in win_counts])
    plot_with_interval(ax, sample_counts, win_counts / ballots, low, high, label=label, **style_kwargs)
set_log_ticks(ax, sample_counts)
ax.set(xlabel="Samples in the vote", ylabel="Accuracy of the vote", ylim=(0, 1.03))
set_percent_ticks(ax)
fig.legend(frameon=False, loc="outside lower center")
display_figure(
    fig,
    caption="How often a majority vote is right (vertical) against its number of samples (horizontal, log scale), with a curve for each of three invented questions. More samples help "
    f"when the right answer is the most probable one, and hurt when it is not. Each marker is {ballots} simulated ballots, and bands are 95% Wilson intervals.",
    alt="Two curves rise towards 1 as the vote grows. The third, where one wrong answer is the most probable, falls towards 0.",
)

# %% [markdown]
# The last two questions are equally hard for a single sample. When the errors scatter, 40% is enough to win. When
# they all agree, voting makes the model reliably wrong.
#
# ## Counting the votes
#
# Real ballots are untidy. One answer can be spelled in several ways, a chain can stop before it gives an answer, and
# two answers can tie. The package's rules are that equal answers vote together, a missing answer does not vote, and a
# tie goes to the answer seen first. Below, `0.5` and `1/2` together tie with `3`, and win because they came first.

# %%
vote.majority(["0.5", "3", None, "1/2", None, "3", None])

# %% [markdown]
# To compare voting rules we need millions of ballots, so the counting is done on arrays. Each distinct answer first
# gets an integer id, with $-1$ for a missing one. The ballot above becomes `[0, 1, -1, 0, -1, 1, -1]`, and many
# ballots make the rows of a matrix. The majority vote is then a special case of a *weighted* vote, in which every
# sample with an answer has weight 1.

# %% tags=["remove-input"]
display_source("cotlen.vote.rules.vote_majority", "cotlen.vote.rules.vote_weighted")

# %% [markdown]
# `vote_weighted` does two things. `sum_by_label` gives each sample a score: the total weight of all the samples that
# agree with it. `find_first_maximum` then picks the first sample with the top score, which is the rule for ties. So
# the result is the index of a winning *sample*, from which we can look up both its answer and whether it is right.

# %% tags=["remove-input"]
display_source("cotlen.vote.rules.sum_by_label", "cotlen.vote.rules.find_first_maximum")

# %% [markdown]
# The work is done by `np.bincount`, which adds up the weights of each id. Indexing its result by the ids hands each
# sample its own answer's total. (`_flatten_labels` shifts each row's ids into a range of their own, so that one call
# counts every ballot.) Here is the same trick on one ballot, whose answers are A, B, B, C, B.

# %%
answer_ids = np.array([0, 1, 1, 2, 1])
totals = np.bincount(answer_ids, weights=np.ones(5))
print("total of each answer:", totals)
print("score of each sample:", totals[answer_ids])
print("first winning sample:", totals[answer_ids].argmax())

# %% [markdown]
# ## Filtering by length
#
# If accuracy peaks at some {term}`best length`, chains near that length deserve more trust. But for a new question we
# do not know the right answer, so we cannot measure where the peak is. The paper's idea is to use *agreement* in
# place of accuracy: right chains agree with each other, while wrong ones tend to scatter.
#
# Disagreement is measured by *entropy*. If the distinct answers in a group have shares $p_1, p_2, \ldots$, its
# entropy is
#
# $$H = -\sum_a p_a \ln p_a.$$
#
# A unanimous group has $H = 0$. An even split between two answers has $\ln 2 \approx 0.69$, and between three,
# $\ln 3 \approx 1.10$. The Length-Filtered Vote has three stages:
#
# 1. Sort the samples into groups by {term}`length`. Each group covers `width` consecutive lengths.
# 2. Keep the `keep` groups with the lowest entropy.
# 3. Take a majority vote among the samples of those groups.
#
# The paper uses a width of 2 and keeps 3 groups. Here is a ballot small enough to count by eye. The right answer is
# A.

# %%
answers = list("BCAAAAAABBBBBCD")
lengths = [2, 3, 4, 5, 5, 6, 6, 7, 7, 8, 8, 8, 9, 9, 9]

# %% tags=["remove-input"]
rows = []
for group_index in sorted({length // 2 for length in lengths}):
    group = [answer for answer, length in zip(answers, lengths, strict=True) if length // 2 == group_index]
    shares = np.array(list(Counter(group).values())) / len(group)
    rows.append(
        {
            "Lengths": f"{2 * group_index} and {2 * group_index + 1}",
            "Answers": " ".join(group),
            "Entropy": float(shares @ np.log(1 / shares)),
        }
    )
display_table(rows, digits=2)

# %% [markdown]
# Over the whole ballot A and B tie with six votes each, and B wins because it came first. The two groups of lowest
# entropy are the middle ones, and there A wins by six votes to one.

# %%
print("majority:", vote.majority(answers))
print("filtered:", vote.length_filtered(answers, lengths, width=2, keep=2))

# %% [markdown]
# Here is the package's version. Its last line shows that this vote too is a weighted one, with weight 1 in the kept
# groups and 0 elsewhere.

# %% tags=["remove-input"]
display_source("cotlen.vote.rules.vote_entropy_filtered")

# %% [markdown]
# The rest computes the entropy of every group of every ballot without a loop. In a group of $n$ samples, an answer
# that occurs $c$ times has $p = c/n$. Putting that into the definition gives
#
# $$H = \ln n - \frac{1}{n} \sum_\text{samples} \ln c,$$
#
# where $c$ counts the samples of the group that share this sample's answer. That is a sum over samples, which
# `np.bincount` can do. For the group A A A B it is $\ln 4 - \frac34 \ln 3 \approx 0.56$, as in the table. An empty
# group gets an infinite entropy so that it comes last, and the stable sort gives equal entropies to the shorter
# group.
#
# ### A flaw to watch for
#
# A group with one sample is always unanimous. It has entropy 0, the best possible, although it is the weakest
# possible evidence. Add one stray sample to our ballot, with the answer D and a length of 1. It ties with the group A
# A A, and ranks first because it is shorter. If we keep only one group, it decides the vote alone.

# %%
vote.length_filtered(["D", *answers], [1, *lengths], width=2, keep=1)

# %% [markdown]
# ## Other votes
#
# Most other rules are again a choice of weights. The package has these, and {doc}`the chapter on voting <16_voting>`
# compares them on real responses.
#
# | Function in `cotlen.vote` | The weight of a sample |
# |---|---|
# | `shortest` | 1 for the few shortest samples, and 0 for the rest |
# | `confidence_weighted` | The geometric mean of the probabilities that the model gave to its tokens |
# | `adaptive_consistency` | 1, but sampling stops as soon as one answer is clearly ahead |
# | `online_vote` | 1 over its number of tokens; long samples are abandoned, and sampling stops at a clear lead |
#
# ## Takeaways
#
# - A large vote returns the model's most probable answer. It helps when errors scatter, and hurts when they agree.
# - The votes here share one mechanism: add up a weight for each answer, and take the largest total.
# - The Length-Filtered Vote uses low entropy as a sign of a reliable length. Small groups have low entropy by luck,
#   and the rule does not allow for that.
#
# ## Exercises
#
# Each check runs your function and the package's on the same ballots. If they differ, it shows a ballot and names the
# likely mistake.
#
# :::{exercise}
# :nonumber:
# Write `find_majority(answers)` in plain Python. Each answer is a letter, or `None` if the sample has no answer. A
# tie goes to the answer seen first, and a ballot with no answer gives `None`. Why should `None` not vote?
# :::


# %% tags=["hide-cell"]
def find_majority(answers):
    counts = Counter(answer for answer in answers if answer is not None)
    return max(counts, key=counts.get, default=None)


# %%
checks.check_majority_vote(find_majority)

# %% [markdown]
# :::{dropdown} Answer
# A missing answer can never be right. If it could vote, a few chains that were cut off would all agree with each
# other, and could outvote the right answer. The rule for ties needs no extra code: a `Counter` keeps its keys in the
# order of first appearance, and `max` returns the first of equal maxima.
# :::
#
# :::{exercise}
# :nonumber:
# Write `find_filtered_majority(answers, lengths, width, keep)`, the Length-Filtered Vote. Every sample has an answer,
# and its group is `length // width`. Among groups of equal entropy, prefer the shorter. A tie between answers goes to
# the one that comes first among the kept samples, in their original order. When is this vote certain to equal the
# plain majority?
# :::


# %% tags=["hide-cell"]
def find_filtered_majority(answers, lengths, width, keep):
    groups = {}
    for answer, length in zip(answers, lengths, strict=True):
        groups.setdefault(length // width, []).append(answer)

    def compute_entropy(index):
        shares = np.array(list(Counter(groups[index]).values())) / len(groups[index])
        return round(-(shares * np.log(shares)).sum(), 12)  # rounded, so that equal entropies tie

    kept = sorted(sorted(groups), key=compute_entropy)[:keep]
    voters = [answer for answer, length in zip(answers, lengths, strict=True) if length // width in kept]
    return find_majority(voters)


# %%
checks.check_length_filtered_vote(find_filtered_majority)

# %% [markdown]
# :::{dropdown} Answer
# When there are at most `keep` groups, since nothing is then discarded, and when all the samples agree. With the
# paper's settings, the filter can matter only for a question whose samples fall into at least four groups.
# :::
