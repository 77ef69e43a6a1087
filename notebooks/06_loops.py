# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
#   studies: [loops]
# ---

# %% [markdown]
# # Looped transformers: more computation in each step (Appendix E, Figure 3c)
#
# A {term}`transformer` with more {term}`layers <layer>` differs in two ways: it does more computation for each token,
# and it has more {term}`weights`. A *looped* transformer separates the two. It has a single layer, and applies that
# layer several times over. The paper's Figure 3c says that extra loops help most when the steps are hard.
#
# **In this chapter** you will learn what looping changes and what it leaves alone, and how to test whether a gap
# between two models *widens*.
#
# **The answer.** Three loops beat two at every {term}`step size`, and by most on the largest steps, as the paper says.
# But the lead is not a steady climb: it is smallest at a middle step size, where both models do best.
#
# The page reads a {term}`recorded table` in a few seconds. Computing the table takes about 8 minutes on two cores.

# %% tags=["parameters"]
profile = None  # None reads the recorded table; "smoke", "laptop", "gpu" or "paper" computes the study

# %% tags=["remove-input"]
from dataclasses import replace

import numpy as np

from cotlen import results
from cotlen.book import display_figure, display_table, summaries
from cotlen.model import GPT
from cotlen.plots import create_figure, plot_accuracy_by_model, plot_with_interval
from cotlen.stats import format_quantity
from cotlen.studies import loops

# %% [markdown]
# (paper-appendix-e)=
# ## One layer, many passes
#
# An ordinary {term}`GPT-2` passes each token's vector through layer 1, then layer 2, and so on. A looped one feeds
# the output of its only layer back in as the input. Nine loops cost as much time as nine layers, but have only the
# *parameters*, or trainable weights, of one.
#
# We can check that on the paper's two models, which have one layer of width 576. Appendix E gives their size as "4
# MB". The code below builds each model, and adds up the sizes of its layer's arrays of weights (`numel` is an array's
# number of elements). It shows that the 4 counts millions of parameters, and not megabytes.


# %%
def count_layer_parameters(size):
    return sum(p.numel() for p in GPT(size, vocabulary_size=1, context=1).blocks.parameters())


display_table(
    {"The paper's model": str(size), "Parameters": f"{count_layer_parameters(size):,}"}
    for size in loops.list_model_sizes("paper")
)

# %% [markdown]
# (paper-figure-3c)=
# ## The experiment
#
# The paper compares 6 loops with 9. We keep that ratio at a smaller size, with 2 loops and 3. Both models train on
# the same number of sums, and are tested at every step size. A step of size $t$ must do $t$ additions at once, so
# larger steps are harder.

# %% tags=["remove-input"]
result = results.load("loops", profile)
models = {str(size): result.cells(str(size)) for size in loops.list_model_sizes(result.profile)}
fewer_loops, more_loops = models.values()
gap = more_loops.estimate_statistic(lambda means: means.mean(axis=-2)) - fewer_loops.estimate_statistic(
    lambda means: means.mean(axis=-2)
)

# %% tags=["remove-input"]
display_figure(
    plot_accuracy_by_model(models, "step"),
    caption="Accuracy (up) against the additions in one step (across), with a panel for each difficulty T and a curve for each "
    "model. Bands are 95% intervals, and rings mark the most accurate step size. "
    f"Over the grid, accuracy is {format_quantity(fewer_loops.values.mean(), 'percent', 0)} with few loops and {format_quantity(more_loops.values.mean(), 'percent', 0)} with many. {result.describe_method(*models)}",
    alt="Accuracy against operators a step for two looped models, a panel for each difficulty.",
)
fig, ax = create_figure()
plot_with_interval(
    ax, fewer_loops.step_sizes, *(100 * x for x in (gap.value, *gap.interval)), bounds=(-100, 100)
)
ax.axhline(0, color="0.45", linewidth=0.8)
ax.set(xlabel="Step size $t$ (operators a step)", ylabel="Lead of more loops (points)")
display_figure(
    fig,
    caption="The accuracy of the model with more loops minus that of the other (up), against the additions in one step (across), "
    "with its 95% interval. The paper predicts a line that rises. "
    f"The gap, averaged over difficulties, is {format_quantity(gap[0], 'points')} at the smallest step and "
    f"{format_quantity(gap[-1], 'points')} at the largest. It is least at step size {fewer_loops.step_sizes[gap.value.argmin()]}. {result.describe_method(*models)}",
    alt="The gap in accuracy between the two looped models against the step size.",
)

# %% [markdown]
# ## The verdict
#
# The claim is not that more loops help, but that they help *more* as steps get harder. So we fit a straight line to
# the gap in the second figure, and test whether its slope is positive. The {term}`smallest effect` is half a
# {term}`point <percentage point>` for each further addition.

# %% tags=["remove-input"]
summaries.display_study_findings(result)

# %% [markdown]
# Two cautions apply. Where both models are near the {term}`ceiling`, no gap can show, so a widening gap may only
# mean that there is more room for one. And the model with more loops takes longer to train on the same examples, so
# this is not a comparison at equal cost. The table compares our settings with the paper's, as in
# {doc}`the scaling chapter <04_scaling>`.

# %% tags=["remove-input"]
summaries.display_differences(loops.SETUPS, result.profile)

# %% [markdown]
# ## Takeaways
#
# - Looping buys computation for each token without adding parameters.
# - A chain of thought buys computation too, by adding tokens. The paper's point is that one can stand in for the
#   other.
# - "Helps more when..." is a claim about a slope. Test the slope, and not the gap at each end separately.
#
# ## Exercises
#
# :::{exercise}
# :nonumber:
# Write `compute_parameter_count(width)` for one layer. Its {term}`attention` has four matrices, each mapping `width`
# numbers to `width` numbers. Its *feed-forward block* has one matrix that maps `width` numbers to `4 * width`, and
# one that maps them back. Each matrix also has a *bias*, one added parameter for each output. Last come two *layer
# norms*, which rescale a vector. Each has two parameters for each of the `width` numbers.
# :::


# %% tags=["hide-cell"]
def compute_parameter_count(width):
    return 12 * width**2 + 13 * width


# %%
small_size = replace(loops.list_model_sizes("paper")[0], width=36)
assert compute_parameter_count(36) == count_layer_parameters(small_size), (
    "Biases add 9 widths, and each norm adds 2."
)

# %% [markdown]
# :::{dropdown} Answer
# For width $w$, attention has $4w^2$ weights and the feed-forward block $8w^2$. The biases add $4w + 4w + w$, and
# the norms $4w$. That is $12w^2 + 13w$, whatever the number of loops.
# :::

# %% [markdown]
# :::{exercise}
# :nonumber:
# A gap in accuracy must be small near 100%, but a ratio of error rates need not be. Write `compute_error_ratios()`:
# for each step size, the error rate (1 minus accuracy) with few loops, divided by that with many.
# `fewer_loops.values` and `more_loops.values` are NumPy arrays with 1 for a right answer and 0 for a wrong one. Their
# axes are seed, difficulty, step size and question.
# :::


# %% tags=["hide-cell"]
def compute_error_ratios():
    return (1 - fewer_loops.values.mean(axis=(0, 1, 3))) / (1 - more_loops.values.mean(axis=(0, 1, 3)))


# %%
assert ((compute_error_ratios() > 1) == (gap.value > 0)).all(), (
    "Divide error rates, not accuracies; few loops go on top."
)
print(np.round(compute_error_ratios(), 1))

# %% [markdown]
# :::{dropdown} Answer
# A ratio above 1 means that the extra loop removes errors. If the ratio stays level while the gap in accuracy
# widens, then the loop removes the same *share* of errors at every step size, and hard steps merely have more
# errors to remove.
# :::
