# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
#   studies: [long_chains]
# ---

# %% [markdown]
# # Why long chains fail (beyond the paper)
#
# The paper's account of the falling side of the {term}`inverted U` is simple. Every step has a small, fixed chance
# of going wrong, the steps fail independently, and so many steps fail more often than few. But *why* does a step as
# easy as $6 + 8$ go wrong at all? And is its chance really fixed?
#
# **In this chapter** you will learn which tokens go wrong in a long chain, what the model is looking at when they
# do, and how to test two further suspects: shared training, and errors that breed errors.
#
# **The answer.** Long chains fail at copying and not at adding. A model trained on long chains alone fails far less,
# though still more than on middle ones. It has both more capacity for them and more practice, and we have not separated the two.
#
# The page reads a {term}`recorded table`, and reuses the model of {doc}`the task chapter <02_task>`. It takes a few
# seconds, or a minute more if that model must be trained. Computing the table takes about 40 minutes on two cores.

# %% tags=["parameters"]
profile = None  # None reads the recorded table; "smoke", "laptop", "gpu" or "paper" computes the study

# %% tags=["remove-input"]
import numpy as np
import polars as pl

from cotlen import results, store
from cotlen.book import display_figure, display_markdown, display_table, format_chain, summaries
from cotlen.plots import create_figure, get_ordered_styles, plot_accuracy_by_model, set_percent_ticks
from cotlen.stats import format_quantity
from cotlen.studies import SETUPS, long_chains
from cotlen.tasks import get_held_out_questions
from cotlen.training import build_corrupted_chains, measure_copy_attention

result = results.load("long_chains", profile)
Arm = long_chains.Arm
difficulty = long_chains.SETUPS[result.profile].difficulties[0]

# %% [markdown]
# ## Copying, or adding?
#
# A step has two halves. Its {term}`sub-question` copies numbers from the question, and its {term}`sub-answer` adds
# them. To see which half fails, we use {term}`teacher forcing`: we show the model the right chain, and ask at each
# token whether it would have written that token. Then one error cannot cause another, and we can count each kind. The
# table gives the share of steps with each kind of error, for models that were trained on all step sizes.


# %% tags=["remove-input"]
def estimate_step_error_rate(column):
    has_error = pl.col(column).list.eval(pl.element() > 0).list.mean()
    return result.cells(Arm.MIXED, column=has_error).estimate_statistic()[0]


mixed = result.cells(Arm.MIXED)
copy_errors, sum_errors = map(estimate_step_error_rate, ("subquestion_errors", "subanswer_errors"))
display_table(
    {
        "Step size": step_size,
        "Steps": mixed.lengths[0, index],
        "Share of steps miscopied": format_quantity(copy_errors[index], "percent", 1),
        "Share added wrongly": format_quantity(sum_errors[index], "percent", 1),
    }
    for index, step_size in enumerate(mixed.step_sizes)
)
display_markdown(
    f"These are sums of {difficulty} additions. In the longest chains, {copy_errors.value[0]:.1%} of steps are miscopied, and "
    f"{sum_errors.value[0]:.1%} are added wrongly. A chain needs all of its {mixed.lengths[0, 0]} steps, and if they fail independently, only "
    f"{((1 - copy_errors.value[0]) * (1 - sum_errors.value[0])) ** mixed.lengths[0, 0]:.0%} of chains have no error. We count "
    f"{result.cells(Arm.MIXED, column='exact').values[:, 0, 0].mean():.0%}. With the chains that reach the right digit despite an error, accuracy is "
    f"{mixed.values[:, 0, 0].mean():.0%}. {result.describe_method(Arm.MIXED)}"
)

# %% [markdown]
# ## Losing its place
#
# To copy a number, a transformer uses *attention*: at each position it spreads a total weight of 1 over the earlier
# tokens, and reads mostly from those with a high weight. Each layer does this several times in parallel, in
# separate *heads*. ({doc}`19_model` shows the code.)
#
# We know which token of the question each step ought to copy. Call it the *source*. So we can look at the last
# layer's attention at the moment of copying, and ask which token of the question has the most weight. We average
# the heads, and count a head more if it usually attends to the source.
#
# `measure_copy_attention` does this for 200 long test questions, at step size 1. It returns a Polars data frame with
# one row for each copied number. The columns include the `step` of the chain, and whether the copy was `correct`.

# %%
run = SETUPS["smoke" if profile == "smoke" else "laptop"].base
questions = get_held_out_questions(run.task, run.task.max_difficulty * 9 // 10, 200)
copies = measure_copy_attention(store.model(run), run.task, questions, step=1)

# %% tags=["remove-input"]
offsets = np.arange(-6, 7)
fig, ax = create_figure()
groups = {"Copied rightly": copies.filter("correct"), "Miscopied": copies.filter(~pl.col("correct"))}
for (name, rows), style_kwargs in zip(groups.items(), get_ordered_styles(2), strict=True):
    ax.plot(
        offsets, [(rows["offset"] == offset).mean() or 0 for offset in offsets], label=name, **style_kwargs
    )
ax.set(xlabel="Most attended token, counted from the source", ylabel="Share of copies", ylim=(0, 1))
set_percent_ticks(ax)
ax.legend(frameon=False)
right, wrong = groups.values()
display_figure(
    fig,
    caption="Where the model looks when it copies a number. Across is the position of the most attended token of the question, "
    "where 0 is the source and 1 the token after it. Up is the share of copies. "
    f"The curves cover {len(right):,} right copies and {len(wrong):,} wrong ones, from {len(questions)} test questions at step "
    f"size 1. They describe one model (seed {run.seed}), computed for this page, and have no intervals.",
    alt="The position of the most attended token relative to the source, for right and for wrong copies.",
)
display_markdown(
    f"When the copy is right, the source is the most attended token {(right['offset'] == 0).mean() or 0:.0%} of the time. When it is "
    f"wrong, that falls to {(wrong['offset'] == 0).mean():.0%}. And in {wrong['is_attended_token'].mean():.0%} of the wrong copies, the "
    "token that the model writes is the very one that it attends to most. A blind guess would match about one time in ten. "
    "So a part of the errors are faithful copies from the wrong place, and this one layer does not explain the rest."
)

# %% [markdown]
# Why is the place hard to find? Nothing in the question marks which numbers are already used. The model must work
# that out from how far the chain has come, and the rule differs for each {term}`step size`: at $t = 1$ it moves on
# by one addition every 5 tokens, and at $t = 5$ by five additions every 13 tokens. One small model has to learn ten
# such rules. That suggests an experiment.
#
# ## One model for each step size
#
# We train *specialists*: models of the same size, each on a single step size. (Only during the {term}`curriculum`,
# the first 30% of training, does a specialist also see smaller steps.) If long chains fail because of their length,
# the specialist for $t = 1$ should still do worse than the specialist for a middle size. If they fail because one
# model divides its weights and its examples among ten step sizes, it should not.
#
# A fair comparison needs equal training, and there are two meanings of "equal". With equal *examples*, the
# long-chain specialist reads more tokens, since its examples are longer. With equal *tokens*, it gets fewer
# examples and fewer updates. We try both. The table under the figure gives differences in accuracy between three
# lengths: the shortest, a middle one and the longest.

# %% tags=["remove-input"]
arms = (Arm.MIXED, *long_chains.SPECIALIST_ARMS)
labels = ("Shared", "Equal examples", "Equal tokens")
display_figure(
    plot_accuracy_by_model(dict(zip(labels, map(result.cells, arms), strict=True))),
    caption="Accuracy (up) against the number of steps (across), with 95% intervals. Rings mark the most accurate length. On the "
    f"two curves of specialists, each mark is a different model. {result.describe_method(*arms)}",
    alt="Accuracy at three lengths, for one shared model and for specialists trained on equal examples or equal tokens.",
)
margins = {arm: long_chains.estimate_margins(result, arm) for arm in arms}
display_table(
    {
        "Training": arm.value.capitalize(),
        "Accuracy of the longest chain": format_quantity(
            result.cells(arm).estimate_statistic()[0, 0], "percent", 0
        ),
        "Middle minus longest": format_quantity(margin[0], "points"),
        "Middle minus shortest": format_quantity(margin[1], "points"),
    }
    for arm, margin in margins.items()
)
shared, alone = (format_quantity(result.cells(arm).values[:, 0, 0].mean(), "percent", 0) for arm in arms[:2])
shared_count, specialist_count = long_chains.count_longest_examples(result.profile)
display_markdown(
    f"On the longest chains the shared model scores {shared}, and a specialist with the same number of examples {alone}. "
    f"**That gap has two possible causes.** The specialist has one rule to learn, but it also saw {specialist_count:,} chains of step size 1, where "
    f"the shared model saw about {round(shared_count, -2):,}. To separate sharing from practice, a shared model would have to see as many.\n\n"
    "The third column is the *fall* from the peak to the longest chain. Whatever fall is left for the specialists cannot be "
    "blamed on either cause. The last column is the rise to the peak, and an inverted U needs both."
)
stalled_runs = [run for run in result.runs if run["stalled"] and run["model"] in long_chains.SPECIALIST_ARMS]
if stalled_runs:
    stalled_sizes = sorted({run["grid"]["step_sizes"][0] for run in stalled_runs})
    display_markdown(
        f"**Do not read the rise as a limit of the model.** {len(stalled_runs)} specialists, at step size "
        f"{' or '.join(map(str, stalled_sizes))}, *stalled*: they never learnt to add that many numbers. The shared model did learn it, "
        "perhaps because the smaller steps serve it as stepping stones. So sharing can help one length and harm another."
    )

# %% [markdown]
# ## Do errors breed errors?
#
# Large language models have been found to make more mistakes after they have seen their own earlier ones, an effect
# called *self-conditioning* {cite:p}`sinha2025illusion`. If that happened here, the steps would not be independent,
# and long chains would be worse than the theory says.
#
# To test it, we make every sub-answer in the first half of a chain wrong. Each later step carries the wrong total
# forward, as a model would. Here is a small example, in which $2 + 1$ is given as 7 and $7 + 3$ as 2. (`errors` gives
# the amount that is added to each step's sub-answer.) Sums are {term}`mod 10`.

# %%
example = run.task.tokens("+ 5 + 4 + + 2 1 3")
corrupted = build_corrupted_chains(run.task, example, 1, errors=np.array([[4, 2, 0, 0]]))
print(format_chain(run.task.text(corrupted[0])))

# %% [markdown]
# The last two steps are *flawless*: given the total that they inherit, they copy and add correctly. With teacher
# forcing, we measure how often the model would write a flawless second half. We do that twice for each question,
# after a clean first half and after a corrupted one. Pairing the two removes much of the noise.
# The table gives the share of flawless second halves after a clean first half, and how much that share changes after
# a corrupted one. Self-conditioning would make the change negative.

# %% tags=["remove-input"]
clean = result.cells(Arm.CORRUPTED, column="correct_without_errors").estimate_statistic()[0]
effects = long_chains.estimate_error_effects(result)
display_table(
    {
        "Step size": step_size,
        "Flawless after a clean half": format_quantity(clean[index], "percent", 0),
        "Change after a corrupted half": format_quantity(effects[index], "points", 1),
    }
    for index, step_size in enumerate(mixed.step_sizes)
)
display_markdown(result.describe_method(Arm.CORRUPTED))

# %% [markdown]
# ## The verdicts
#
# We test two claims: that long chains fail even for a specialist, and that an earlier error does not make a later one
# more likely. Both are assumptions of the paper's theory, which the paper does not test. For the first, the fall must
# be at least 2 {term}`points <percentage point>`. For the second, a change of up to 2 points in either direction
# counts as none. Seeds 1 to 4 were the pilot that set the number of seeds, except at equal tokens, where they are the
# test itself.

# %% tags=["remove-input"]
summaries.display_study_findings(result)

# %% [markdown]
# These models never saw an error in training. A language model has read a great deal of text in which one mistake
# predicts another, so the second verdict need not carry over to it.
#
# ## Takeaways
#
# - In a long chain the additions are easy. What fails is copying the next number from the question.
# - The chance that a step fails is not a constant of the task. It depends on the mixture that the model was trained
#   on.
# - "Equal training" can mean equal examples, equal tokens, or equal examples *of the kind that is tested*. A comparison
#   that holds one of them fixed leaves the others free.
# - To test whether one error causes another, inject the first. Errors that merely occur together may share a cause.
#
# ## Exercises
#
# :::{exercise}
# :nonumber:
# Does the model lose its place more often as the chain goes on? Write `compute_miscopy_rates(copies)`: a table with
# each `step` and its `rate` of wrong copies, in order of step.
# :::


# %% tags=["hide-cell"]
def compute_miscopy_rates(copies):
    return copies.group_by("step").agg(rate=1 - pl.col("correct").mean()).sort("step")


# %%
rates = compute_miscopy_rates(copies)
assert rates["step"].is_sorted(), "Sort the table by step."
assert np.isclose(rates["rate"].mean(), 1 - copies["correct"].mean()), (
    "Count the wrong copies, not the right ones."
)
print(*(format_quantity(rate, "percent", 0) for rate in rates["rate"]))

# %% [markdown]
# :::{dropdown} Answer
# The theory assumes one rate for all steps, which would make this list flat. The first step has a landmark, the
# last `+` of the question. Later steps have to count from it, or from the ends of the question.
# :::
#
# :::{exercise}
# :nonumber:
# A training example with $T$ additions and $N$ steps has $4T + 3N + 4$ tokens, and $T$ is uniform on 1 to 20. Write
# `compute_mean_tokens(step_size)`. At equal tokens, how many examples does the specialist for $t = 1$ get, for each
# one that the specialist for $t = 9$ gets?
# :::


# %% tags=["hide-cell"]
def compute_mean_tokens(step_size):
    return np.mean([4 * T + 3 * np.ceil(T / step_size) + 4 for T in range(1, 21)])


# %%
assert np.isclose(compute_mean_tokens(1), 77.5), "At t = 1, N equals T, whose mean is 10.5."
assert np.isclose(compute_mean_tokens(9), 50.95), "N is T / t rounded up."

# %% [markdown]
# :::{dropdown} Answer
# The means are 77.5 and about 51 tokens, so it gets two examples for every three. Long chains cost more to train
# on, as well as to write.
# :::
