# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
#   studies: [scaling]
# ---

# %% [markdown]
# (paper-section-1)=
# # Can a model think for too long? (the paper's Section 1)
#
# A language model is a program that writes text by predicting, again and again, what comes next. Ask one a hard
# question, and it does better if it writes out its working before it answers. That working is called a
# {term}`chain of thought`. If some working helps, it is tempting to think that more always helps more. Does it?
#
# **In this chapter** you will learn why there should be a best number of steps, see it in small models that we trained, and
# read those models' own mistakes. You need only basic probability.
#
# **The answer.** The paper says no: with too few steps each one is too hard, and with too many the small errors add up, so
# accuracy is highest somewhere in between.
#
# The page runs in a few seconds, from stored results.

# %% tags=["parameters", "remove-input"]
profile = None  # None reads the recorded table; "smoke", "laptop", "gpu" or "paper" computes the study

# %% tags=["remove-input"]
import numpy as np
import polars as pl
from IPython.display import HTML

from cotlen import results
from cotlen.book import display_figure, display_markdown, display_table, render_chain_viewer
from cotlen.plots import plot_accuracy_by_difficulty
from cotlen.stats import format_quantity
from cotlen.studies import scaling

# %% [markdown]
# ## What the paper claims
#
# This book is a companion to *When More is Less: Understanding Chain-of-Thought Length in LLMs* {cite:p}`paper`. An
# {term}`LLM` is a large language model, the kind behind a chatbot. The paper makes three main claims:
#
# 1. As a chain of thought gets longer, accuracy first rises and then falls. A curve of that shape, ∩, is called an {term}`inverted U`.
# 2. The {term}`best length`, at the top of that curve, is longer for harder questions.
# 3. The best length is shorter for stronger models, such as larger ones.
#
# It supports them with small models trained on arithmetic, with real LLMs, and with a mathematical model of errors. The book has a
# part for each, and you do not need to have read the paper.
#
# ## One sum, three ways
#
# To study length alone, we need a question that can be solved in few steps or in many. A long sum will do. Here is
# $3 + 5 + 6 + 8 + 1 + 7 + 4$. We keep only the last digit of every result, which is called adding {term}`mod 10`, so that $8 + 6 = 14$
# counts as 4.
#
# | Six steps | Three steps | One step |
# |---|---|---|
# | 3+5=8 | 3+5+6=4 | 3+5+…+4=4 |
# | 8+6=4 | 4+8+1=3 | |
# | 4+8=2 | 3+7+4=4 | |
# | 2+1=3 | | |
# | 3+7=0 | | |
# | 0+4=4 | | |
#
# Read each column downwards. Each line is a {term}`step`, which starts from the result of the step before, and all three chains reach the same answer. Three quantities describe them:
#
# - The {term}`difficulty` $T$ is the number of additions in the question. Here $T = 6$.
# - The {term}`step size` $t$ is the number of additions in one step: 1, 2 or 6.
# - The {term}`length` $N$ is the number of steps: 6, 3 or 1. It is $T/t$, rounded up.
#
# A step has two jobs. It must *copy* the right numbers from the question and from the last result, and it must *add* them. Large
# steps make the adding hard. Small steps make it easy, but each further step is another chance to lose your place.
#
# ## The trade-off in numbers
#
# Let us invent some probabilities for a sum of 12 additions. Suppose that a step is copied correctly 97% of the time, whatever
# its size. Suppose that its $t$ additions are then done correctly with probability $1 - (t/13)^3$, which is nearly 1 for $t = 1$ and
# only 21% for $t = 12$. A chain succeeds if all of its steps do. If they fail independently, we multiply their
# probabilities. The function below does that, and the table gives its result at each length that divides 12.


# %%
def compute_chain_probability(steps, additions=12):
    step_size = additions / steps
    step_probability = 0.97 * (1 - (step_size / 13) ** 3)
    return step_probability**steps


# %% tags=["remove-input"]
probabilities = {steps: compute_chain_probability(steps) for steps in (1, 2, 3, 4, 6, 12)}
display_table(
    {
        "Steps": steps,
        "Step size": 12 // steps,
        "One step is right": format_quantity(probability ** (1 / steps), "percent", 0),
        "All steps are right": format_quantity(probability, "percent", 0),
    }
    for steps, probability in probabilities.items()
)
display_markdown(
    "Read down the table. A single step gets steadily more reliable, but never better than 97%, and more and more of them must "
    f"succeed. The last column therefore peaks, near {max(probabilities, key=probabilities.get)} steps. That is the paper's whole idea."
)

# %% [markdown]
# ## The same experiment on trained models
#
# Those probabilities were made up. Does a real model behave this way? We use small language models of the
# {term}`GPT-2` design. Each is a *neural network*: a function with many adjustable numbers, its {term}`weights`,
# arranged in a stack of stages called {term}`layers <layer>`. To *train* one, we show it right chains of every step
# size, and adjust its weights until it predicts them well. Then we give it new sums, tell it which step size to use,
# and count how often the final answer is right. That fraction is the *accuracy*.
#
# Training involves chance, so we train several models that differ only in their {term}`seed`, the number that starts
# the random number generator, and average over them. We include any run that *stalls*, which means that it ends
# without having learnt most of the additions. Each pair of a difficulty and a step size is one {term}`cell` of the
# experiment, and all the cells together are its {term}`grid`.
#
# Training them all takes a while, so this page reads their results from a {term}`recorded table`. Each caption names the
# {term}`profile`, which is the size of the experiment: `laptop` means that it ran on two CPU cores.

# %% tags=["remove-input"]
result = results.load("scaling", profile)
setup = scaling.SETUPS[result.profile]
size = setup.base.size
outcomes = result.cells(size)
finding = next(finding for finding in result.findings() if finding.id == "u-arithmetic")
conclusion = {
    "reproduced": "Our small models show that rise and fall.",
    "not reproduced": "Our small models do not show that rise and fall.",
    "inconclusive": "Our small models do not settle whether accuracy rises and falls.",
}[finding.verdict]

# %% tags=["remove-input", "front"]
best_indices = outcomes.find_best_step_indices()
best_lengths = outcomes.lengths[np.arange(len(outcomes.lengths)), best_indices]
display_figure(
    plot_accuracy_by_difficulty(outcomes),
    caption="Accuracy, the share of right answers, against the number of steps in the chain, on a "
    "logarithmic scale. Each curve is for sums of T additions, and a ring marks its highest point. Shading shows the "
    "uncertainty, and the dotted line is blind guessing. The peak is at "
    f"{best_lengths[0]} steps on the easiest sums and {best_lengths[-1]} on the hardest. The models are GPT-2s of "
    f"{size.layers} layers, and a seed is one training run with its own random start. {result.describe_method(size)}",
    alt="Accuracy against the number of steps, one curve for each difficulty, with each curve's peak ringed.",
)

# %% tags=["remove-input", "front"]
shortest, best, longest = (
    f"{format_quantity(outcomes.values[:, -1, index].mean(), 'percent', 0)} with {format_quantity(outcomes.lengths[-1, index], 'steps', 0)}"
    for index in (outcomes.end_step_indices[-1, 0], best_indices[-1], 0)
)
display_markdown(
    f"{conclusion} On sums of {outcomes.difficulties[-1]} additions, accuracy is {shortest}, {best}, and {longest}. "
    "{doc}`The scaling chapter </notebooks/04_scaling>` studies this figure in depth, and how its peak moves."
)

# %% [markdown]
# ## See it go wrong
#
# The viewer below shows chains that the models wrote. They use {term}`Polish notation`, in which each `+` comes *before* the two
# things that it adds, so that no brackets are needed:
#
# | The model writes | It means |
# |---|---|
# | `+ 6 8 = 4` | 6 + 8 = 14, which is 4 mod 10 |
# | `+ + 2 1 3 = 6` | (2 + 1) + 3 = 6 |
# | `+ 5 + 4 6 = 5` | 5 + (4 + 6) = 15, which is 5 mod 10 |
#
# To check a step, add the digits before its `=` and keep the last digit. The viewer prints their total beside it. A chain starts at
# the innermost addition of the question, just after its last `+`, and works outwards. The rule is to find the last `+`, replace it and the
# two digits after it by their sum, and repeat. So `+ 5 + + 2 1 3` becomes `+ 5 + 3 3`, then `+ 5 6`, then `1`. At step size 1 the model writes that
# as `+ 2 1 = 3`, `+ 3 3 = 6` and `+ 5 6 = 1`. A step of size 2 does two of those additions at once: `+ + 2 1 3 = 6`. {doc}`The next chapter <02_task>` goes through this slowly.
#
# Pick a question, then select a step size to unfold its chain. The first wrong step has a red frame. Later steps are not marked, and may be wrong too. These are the first questions
# of the test, and were not chosen for their results. Look for the two kinds of error: a *wrong sum*, and a step that is *miscopied*.
# Which kind do you find at large step sizes, and which at small ones?

# %% tags=["remove-input"]
viewer_samples = result.select_samples(size, setup.hard_difficulties).filter(
    pl.col("seed").is_in(setup.seeds[:3])
)
HTML(render_chain_viewer(viewer_samples, setup.base.task))

# %% [markdown]
# ## How this book judges a claim
#
# We do not take the paper's claims on trust. For each one we measure a number, such as how far the peak of the curve stands above its
# ends. We also compute a 95% {term}`confidence interval`: the range of values that the data cannot rule out. Code then turns that
# interval into a {term}`verdict`:
#
# - **Reproduced**: the effect is there, and may be large enough to matter.
# - **Not reproduced**: any effect is too small to matter, or goes the opposite way.
# - **Inconclusive**: we cannot tell. The interval may be too wide, or the experiment unable to show the effect. A model that is
#   right at every length, for example, has no peak to find.
#
# A test that is chosen after seeing the data can be made to say almost anything. So we fixed our tests on trial runs, before training the
# models that we report, and we keep every seed. There are two exceptions, for which we had already seen the data: the
# tests of how hard a model finds the copying and the adding in a step (the paper's Appendix H.2), and the tests on
# other people's data. We later added checks for unusable experiments, such as one whose model is always right, and
# they can only make a verdict inconclusive. {doc}`The scorecard <31_scorecard>` gives the exact rule and every result.
#
# Our models are far smaller than the paper's, and a result on a tiny model says nothing certain about an LLM. Every verdict therefore
# names the models that it rests on.
#
# ## Takeaways
#
# - The same question can be solved in a few large steps or in many small ones.
# - Smaller steps are easier, but every step is a chance to make an error. Together, these two forces can give accuracy a peak.
# - We write $T$ for the difficulty, $t$ for the step size, $N$ for the length and $N^*$ for the best length.
# - {doc}`The next chapter <02_task>` builds the task and trains one of these models, which you can then run in
#   {doc}`the playground <03_playground>`. {doc}`The glossary <../book/glossary>` defines every term.
#
# ## Exercises
#
# :::{exercise}
# :nonumber:
# Return to the invented sum of 12 additions, and replace the 97% by any `copy_probability`. Write `find_best_length(copy_probability)`,
# which returns the number of steps, from 1 to 12, at which the whole chain is most likely to be right. As in
# `compute_chain_probability`, the step size need not be a whole number. What happens when copying never fails? What
# happens when it is poor? (The `assert` lines under an exercise check your function.)
# :::


# %% tags=["hide-cell"]
def find_best_length(copy_probability):
    return max(range(1, 13), key=lambda n: (copy_probability * (1 - (12 / n / 13) ** 3)) ** n)


# %%
assert find_best_length(1.0) == 12, "With perfect copying nothing punishes length: try every n from 1 to 12."
assert find_best_length(0.8) < find_best_length(0.97), "The chance of copying applies once in every step."

# %% [markdown]
# :::{dropdown} Answer
# With perfect copying a further step costs nothing and makes the adding easier, so the longest chain is best and the curve only rises. The
# worse the copying, the more each step costs, and the shorter the best chain. The falling side of the curve needs some error that
# does not vanish as steps get smaller.
# :::
#
# :::{exercise}
# :nonumber:
# A wrong chain still ends in one of ten digits, and may be lucky. Write `compute_accuracy_with_guessing(p)`: the accuracy of the final answer, if
# the whole chain is right with probability `p` and a wrong chain ends in a random digit.
# :::


# %% tags=["hide-cell"]
def compute_accuracy_with_guessing(p):
    return p + (1 - p) / 10


# %%
assert np.isclose(compute_accuracy_with_guessing(0), 0.1), (
    "A chain that is always wrong still scores one in ten."
)
assert np.isclose(compute_accuracy_with_guessing(1), 1), "Only the wrong chains can be lucky."

# %% [markdown]
# :::{dropdown} Answer
# The accuracy is $p + (1 - p)/10$: all the right chains, plus a tenth of the wrong ones. Even a model that gets no chain right
# scores 10%. This is {term}`chance accuracy`, the dotted line in the figure.
# :::
