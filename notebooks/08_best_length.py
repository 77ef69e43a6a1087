# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
#   studies: [best_length]
# ---

# %% [markdown]
# (paper-section-5)=
# (paper-section-5-1)=
# # Training on chains of the best length (Section 5.1, Figures 5a and 5b)
#
# If one {term}`length` is best, should we train on chains of that length alone? The paper tries it. Left to choose
# its own length, a 6-layer model trained that way beats a 9-layer model trained on a mixture of lengths.
#
# **In this chapter** you will learn how two {term}`controls <control>` split such a gain into its causes.
#
# **The answer.** We see the paper's gain. Training on the longest chains alone gives most of it too, but training on the shortest
# alone fails, so the length must be one that the model can learn, and need not be the best. Our small model beats the larger one only while
# that one chooses its own length.
#
# The page reads a {term}`recorded table` in a few seconds. Computing the table takes about 55 minutes on two cores.

# %% tags=["parameters"]
profile = None  # None reads the recorded table; "smoke", "laptop", "gpu" or "paper" computes the study

# %% tags=["remove-input"]
import numpy as np
import polars as pl

from cotlen import results
from cotlen.book import display_figure, display_markdown, display_table, summaries
from cotlen.plots import (
    assign_series_styles,
    create_figure,
    plot_against_difficulty,
    plot_reference_line,
    set_percent_ticks,
)
from cotlen.stats import format_quantity
from cotlen.studies import best_length

# %% [markdown]
# ## Three reasons to win
#
# Call a model *mixed* if it was trained on every {term}`step size` equally often. Why might a model trained only on
# the best length beat it?
#
# 1. **It chooses better.** The mixed model has never been told which step size is good. Suppose that its accuracies
# at three sizes are 30%, 90% and 30%. Choosing at random, it scores 50%. If we simply tell it the best size, it
# scores 90%, with no further training.
# 2. **It practises one thing.** A model trained on one size spends all its examples there, whichever size that is.
# 3. **The best length teaches more.** This is the paper's explanation.
#
# Each of the first two gets a control. For the first, we test the mixed model when it is **told the best $t$**. For
# the second, we train a model on one *wrong* length. There are two ways to be wrong, so one model sees the **longest
# only** ($t = 1$), and another the **shortest only** (the largest $t$).
#
# The sums are those of {doc}`the scaling chapter <04_scaling>`, on which a wrong length costs accuracy in both
# directions. We chose them, and the number of seeds, from four pilot seeds that are not in these results. A smaller
# trial on sums of up to 40 additions decided nothing, because its three seeds differed too much.
#
# ## Choosing the lengths
#
# We must not choose the best length with the questions that will judge it. So each mixed model is first tried on
# separate {term}`validation questions`, which neither training nor the final test uses. As in the scaling chapter, we
# fit a curve to find $N^*$, and take the step size $T/N^*$, rounded. The table gives the median over the
# {term}`seeds <seed>`, and the range. For a difficulty between two of the table's, we take a step size between theirs.
# A new model, with the same size and seed, is then trained on those step
# sizes alone.
#
# During its {term}`curriculum`, the first 30% of training, each single-length model also sees steps smaller than its
# own. Without them, many never learn to add.

# %% tags=["remove-input"]
result = results.load("best_length", profile)
setup = best_length.SETUPS[result.profile]
LengthCondition, Treatment = best_length.LengthCondition, best_length.Treatment
chosen_step_sizes = {
    scale: np.array(
        [list(best_length.find_best_step_sizes(rows.filter(seed=seed)).values()) for seed in setup.seeds]
    )
    for scale in best_length.SCALES
    for rows in [result.select_samples(LengthCondition(scale, Treatment.VALIDATION))]
}
display_table(
    {"Model": scale}
    | {
        f"$t$ at $T$ = {T}": f"{np.median(sizes):g} ({sizes.min()} to {sizes.max()})"
        for T, sizes in zip(setup.difficulties, step_sizes.T, strict=True)
    }
    for scale, step_sizes in chosen_step_sizes.items()
)

# %% [markdown]
# (paper-figure-5a)=
# (paper-figure-5b)=
# ## The comparison
#
# All models see the same number of examples. Unless it is told, a model chooses its own step size, by writing its
# most probable {term}`control token`. The table under the figure gives each model's mean accuracy on the harder
# difficulties, then the cost of its training: the examples and the tokens that it read (M is a million), and the
# time.

# %% tags=["remove-input"]
small_mixed, large_mixed = (LengthCondition(scale, Treatment.MIXED) for scale in best_length.SCALES)
small_best, large_best = (LengthCondition(scale, Treatment.BEST_LENGTH) for scale in best_length.SCALES)
small_forced, large_forced = (
    LengthCondition(scale, Treatment.FORCED_BEST_STEP) for scale in best_length.SCALES
)
panels = {
    "The paper's comparison": [
        condition
        for condition in (small_mixed, small_best, large_mixed, large_best)
        if result.has_models(condition)
    ],
    "The controls": [small_forced, best_length.CONTROL, best_length.SHORT_CONTROL, small_best],
}
overall = {
    condition: best_length.estimate_accuracy(result, condition, overall=True)
    for conditions in [*panels.values(), [large_forced]]
    for condition in conditions
}

# %% tags=["remove-input"]
styles = assign_series_styles(condition.label for conditions in panels.values() for condition in conditions)
fig, axes = create_figure(2, height=4.8, sharey=True)
for ax, (title, conditions) in zip(axes, panels.items(), strict=True):
    plot_reference_line(ax, 0.1, "Chance")
    estimates = {
        condition.label: best_length.estimate_accuracy(result, condition) for condition in conditions
    }
    plot_against_difficulty(ax, np.array(setup.difficulties), estimates, "Accuracy", 0, 1, styles)
    ax.set(title=title, ylim=(0, 1.05))
    set_percent_ticks(ax)
    ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.2), frameon=False, fontsize="small")
    ax.label_outer()
display_figure(
    fig,
    caption="Accuracy (up) against difficulty (across), with a curve for each model and its 95% interval. The left panel is the "
    "paper's comparison, and the right one has our controls. In layers x width, "
    f"small is {setup.base.size} and large is {setup.large_size}. Averaged over the {len(setup.hard_difficulties)} hardest difficulties, the small best-length model "
    f"scores {format_quantity(overall[small_best], 'percent', 0)} and the large mixed one {format_quantity(overall[large_mixed], 'percent', 0)}. "
    + result.describe_method(*overall),
    alt="Accuracy against difficulty for models trained on mixed, best and wrong lengths.",
)
display_table(
    {
        "Model": condition.label,
        f"Accuracy at $T \\ge$ {setup.hard_difficulties[0]}": format_quantity(estimate, "percent", 0),
        "Examples": f"{result.average_run_metric(condition, 'examples'):,.0f}",
        "Tokens": f"{result.average_run_metric(condition, 'tokens') / 1e6:.2f} M",
        "CPU seconds": f"{result.average_run_metric(condition, 'cpu_seconds'):.0f}",
    }
    for condition, estimate in overall.items()
)

# %% [markdown]
# ## The verdicts
#
# The paper's two comparisons count only if training on the longest chains alone does not give the same effect, or half of it. A
# third test asks about the cause directly. Its baseline is the small mixed model told a random step size, which is
# steadier than the model's own choice. Of the gain over that baseline, what share is left once we subtract the gain
# from the longest chains alone? If the best length is the cause, the share should be over half.

# %% tags=["remove-input"]
summaries.display_study_findings(result)
random_accuracy = best_length.estimate_accuracy(result, best_length.RANDOM_STEP, overall=True)
display_markdown(
    f"The controls split the gain. Told a random step size, the small mixed model scores {format_quantity(random_accuracy, 'percent', 0)}, and told its "
    f"best one, {format_quantity(overall[small_forced], 'percent', 0)}. Trained on that size alone, it scores {format_quantity(overall[small_best], 'percent', 0)}. "
    f"Trained on the longest chains alone it scores {format_quantity(overall[best_length.CONTROL], 'percent', 0)}, and on the shortest alone "
    f"{format_quantity(overall[best_length.SHORT_CONTROL], 'percent', 0)}."
)
best_error, control_error, random_error = (
    1 - estimate.value for estimate in (overall[small_best], overall[best_length.CONTROL], random_accuracy)
)
if 0 < best_error < random_error:
    display_markdown(
        "The best length's share also depends on the scale, because points are harder to gain near 100%. On the logarithm of the error rate, "
        f"these mean accuracies give it a share of {np.log(control_error / best_error) / np.log(random_error / best_error):.0%}."
    )
control_gain = overall[best_length.CONTROL] - overall[large_mixed]
small_gain = overall[small_best] - overall[large_mixed]
display_markdown(
    f"**Read the small model's win with care.** It leads the large one by {format_quantity(small_gain, 'points')}, and the small model trained on the longest "
    f"chains alone leads it by {format_quantity(control_gain, 'points')}. The verdict would be inconclusive if the second lead were half of the first, or "
    "had an interval above 0, so another set of seeds could change it. And the large model loses mainly by choosing its lengths badly: told its "
    f"best step size, it scores {format_quantity(overall[large_forced], 'percent', 0)}."
)
if stall_count := result.count_stalled_runs(best_length.SHORT_CONTROL):
    display_markdown(
        f"Of the models trained on the shortest chains, {stall_count} *stalled*: they never learnt to add that many numbers at once. "
        "So our two single-length controls disagree, and the verdict on the cause rests on the longest chains alone."
    )

# %% [markdown]
# A mixed model gives all control tokens nearly the same probability, so its choice among them is close to
# arbitrary. That is why its interval over seeds is so wide. The paper gives its own accuracies only as a figure. The
# table compares our settings with the paper's, as in {doc}`the scaling chapter <04_scaling>`.

# %% tags=["remove-input"]
summaries.display_differences(best_length.SETUPS, result.profile)

# %% [markdown]
# ## Takeaways
#
# - A mixed model that chooses its own length is a weak baseline. Telling it a good length is free, and helps.
# - Training on a single length helps even when that length is a poor one for the mixed model, unless its steps are too
#   large to learn.
# - The best length adds more, though less than half of the gain in accuracy over a mixed model.
# - So a best length belongs to a model *and its training data*, not to the task alone. {doc}`10_long_chains`
#   follows this up.
#
# ## Exercises
#
# :::{exercise}
# :nonumber:
# Write `compute_step_fractions(model)`: the share of a model's chains at each step size, as a table with the
# columns `step_size` and `proportion`. `result.select_samples(model)` returns a Polars data frame with one row for
# each chain, and a column `step_size`. The check uses the small mixed model.
# :::


# %% tags=["hide-cell"]
def compute_step_fractions(model):
    return result.select_samples(model)["step_size"].value_counts(normalize=True).sort("step_size")


# %%
assert np.isclose(compute_step_fractions(small_mixed)["proportion"].sum(), 1), "Return fractions, not counts."
display_table(
    {"Step size": step_size, "Share of chains": format_quantity(fraction, "percent", 0)}
    for step_size, fraction in compute_step_fractions(small_mixed).select("step_size", "proportion").rows()
)

# %% [markdown]
# :::{dropdown} Answer
# The shares are uneven, although training gave every size the same weight. Greedy decoding turns a tiny lead in
# probability into a choice that is made every time, and nothing ties that lead to accuracy.
# :::

# %% [markdown]
# :::{exercise}
# :nonumber:
# Change the protocol. Write `compute_random_step_accuracy(scale)`: a mixed model's validation accuracy if it drew its
# step size at random. `scale` is `"small"` or `"large"`.
# `result.select_samples(LengthCondition(scale, Treatment.VALIDATION))` has one row for each validation chain, with
# the columns `step_size` and `correct`.
# :::


# %% tags=["hide-cell"]
def compute_random_step_accuracy(scale):
    return result.select_samples(LengthCondition(scale, Treatment.VALIDATION))["correct"].mean()


# %%
step_accuracies = (
    result.select_samples(LengthCondition("small", Treatment.VALIDATION))
    .group_by("step_size")
    .agg(pl.col("correct").mean())["correct"]
)
assert np.isclose(compute_random_step_accuracy("small"), step_accuracies.mean()), (
    "Every step size weighs the same."
)

# %% [markdown]
# :::{dropdown} Answer
# It is the plain mean over the step sizes, because the validation table has equally many chains of each. This is a
# fairer picture of the mixed model than its greedy choice, which depends on the luck of the seed.
# :::
