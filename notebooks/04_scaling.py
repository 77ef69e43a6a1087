# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
#   studies: [scaling]
# ---

# %% [markdown]
# (paper-section-3-2)=
# # The inverted U, and how its peak moves (Section 3.2, Figures 1a, 3a and 3b)
#
# {doc}`One trained model <02_task>` was most accurate with chains of middle length. Was that luck? And if the peak
# is real, what decides where it lies? We test the introduction's three claims, and a fourth
# about the step size. Accuracy is an {term}`inverted U` in the
# {term}`length` $N$ of the chain. The {term}`best length` $N^*$ grows with the {term}`difficulty` $T$. So does the
# best {term}`step size` $t^*$. And $N^*$ falls as the model gets larger.
#
# **In this chapter** you will learn how to test for a peak without being fooled by noise, how to locate it, and how
# to measure its movement with a power law.
#
# **The answer.** In our small models the peak is real, and harder sums need both more steps and larger ones, as the
# paper says. On model size it depends on how we train: larger models do best with *longer* chains under our default
# recipe, and with shorter ones under another.
#
# The page reads a {term}`recorded table` in a few seconds. Computing the table takes about 75 minutes on two cores.

# %% tags=["parameters"]
profile = None  # None reads the recorded table; "smoke", "laptop", "gpu" or "paper" computes the study

# %% tags=["remove-input"]
import numpy as np
import polars as pl

from cotlen import peaks, results
from cotlen.book import display_figure, display_markdown, display_table, summaries
from cotlen.claims import CLAIMS
from cotlen.plots import (
    assign_series_styles,
    create_figure,
    plot_accuracy_by_difficulty,
    plot_accuracy_by_model,
    plot_against_difficulty,
)
from cotlen.stats import Estimate, format_quantity
from cotlen.studies import recipes, scaling

# %% [markdown]
# ## A peak is easy to find
#
# Before we look at any model, here is a trap. Suppose that ten lengths are all *equally* good, with a true accuracy
# of 60%, and that we test each on 100 questions, as the paper does. Each measured accuracy is then 60% plus noise.
# If we pick the highest of the ten and report it, we have picked the luckiest noise.
#
# The code below simulates this 10,000 times. Its array holds two independent tests of the ten lengths in each
# simulation. The first test picks the best length. The table gives that length's mean accuracy in the first test, and
# in the second, which stands for new questions.

# %%
null_accuracies = np.random.default_rng(0).binomial(100, 0.6, size=(2, 10_000, 10)) / 100
best_indices = null_accuracies[0].argmax(axis=1)
in_sample, held_out = null_accuracies[:, np.arange(10_000), best_indices].mean(axis=1)
accuracies = {"True accuracy": 0.6, "The best, on the same questions": in_sample, "On new ones": held_out}
display_table([{name: format_quantity(accuracy, "percent", 0) for name, accuracy in accuracies.items()}])

# %% [markdown]
# The "best" length looks about 7 {term}`points <percentage point>` better than it is, and its lead vanishes on new
# questions. So we split our test questions in two. One half picks the best length between the two extremes, and the
# other half scores it. To count as an inverted U, that length must beat *both* the shortest chain and the longest.
# Its lead over each, a difference of two accuracies, is called a {term}`margin`. We give accuracies in percent, and
# their differences in points: from 60% to 65% is 5 points. Two numbers in brackets after a result are the ends of its 95%
# {term}`confidence interval`.
#
# (paper-figure-1a)=
# ## The inverted U (Figure 1a)
#
# Our model is a {term}`GPT-2` with 2 {term}`layers <layer>`, which represents each token by 64 numbers. We write its
# size as 2x64. It is trained on sums of 1 to 20 additions, with chains of every step size from 1 to 10.
#
# Training is random, so we train many such models, each from its own {term}`seed`. We then test each one on a
# {term}`grid`: five difficulties at each of the ten step sizes. In each {term}`cell` of the grid we supply the
# {term}`control token`, so the length is ours to set, and we count how often the final answer is right.
#
# The difficulties are 8, 10, 15, 16 and 18, and the gap has a reason. A step holds at most 10 additions, so $T = 10$
# can be done in one hard step, but $T = 12$ needs at least two, and two steps of 6 are easy. Its curve would have no
# rising side to show. So we test difficulties whose shortest chain needs a step of at least 8 additions.
#
# Several step sizes can give the same length. At $T = 18$, the sizes 6, 7 and 8 all take three steps. The plots
# against length use the smallest of them, whose steps are the most even: 6 + 6 + 6 additions, where size 8 gives 8 +
# 8 + 2.

# %% tags=["remove-input"]
result = results.load("scaling", profile)
setup = scaling.SETUPS[result.profile]
base_model = str(setup.base.size)
outcomes = result.cells(base_model)
margins = peaks.estimate_peak_margins(outcomes)

# %% tags=["remove-input"]
display_figure(
    plot_accuracy_by_difficulty(outcomes),
    caption="Accuracy (up) against the number of steps (across, on a log scale), with a curve for each difficulty T. "
    "Bands are 95% intervals, rings mark the most accurate length, and the dotted line is guessing. "
    f"On the questions that did not pick it, and averaged over difficulties, the peak beats the shortest chain by {format_quantity(margins[0], 'points', 0)} "
    f"and the longest by {format_quantity(margins[1], 'points', 0)}. {result.describe_method(base_model)}",
    alt="Accuracy against the number of steps, one curve for each difficulty, with chance drawn at 10%.",
)
held_out_peak, best_lengths = peaks.estimate_held_out_peak(outcomes), peaks.estimate_fitted_length(outcomes)
display_markdown(
    "Read each curve from left to right. On the harder sums it starts low, because a few large steps are hard to add up. It rises to a peak, "
    "and then falls, because every further step is another chance to miscopy. The table gives the accuracy at three points "
    "of each curve: the shortest chain, the best length between the extremes (the peak), and the longest chain. It uses only the "
    "half of the questions that scores the peak, so it differs slightly from the figure."
)
display_table(
    {
        "$T$": T,
        **{
            name: format_quantity(held_out_peak[i, j], "percent", 0)
            for j, name in enumerate(["Shortest", "Peak", "Longest"])
        },
        "$N^*$": format_quantity(best_lengths[i], "steps", 1),
    }
    for i, T in enumerate(outcomes.difficulties)
)
seed_accuracies = outcomes.values.mean(axis=(1, 2, 3))
display_markdown(
    "The last column locates the peak. The top of a curve is nearly flat, so its single highest point jumps about from "
    "seed to seed. We therefore fit a parabola to each seed's curve, with most weight near the top, and take the length "
    "at which the parabola is highest. That is why $N^*$ need not be a whole number.\n\n"
    f"Seeds matter: averaged over the grid, the {len(seed_accuracies)} models score from {format_quantity(seed_accuracies.min(), 'percent', 0)} to "
    f"{format_quantity(seed_accuracies.max(), 'percent', 0)}. A run can also *stall*, which means that it ends without having learnt most of the additions. "
    f"{result.count_stalled_runs(base_model) or 'None'} of these did. Every seed is kept in every result."
)

# %% tags=["remove-input"]
for larger_result in results.read_with_larger_profiles(result)[1:]:
    name = str(scaling.SETUPS[larger_result.profile].base.size)
    display_figure(
        plot_accuracy_by_difficulty(larger_result.cells(name)),
        caption=f"The same axes and marks for the {name} model, on the paper's task. {larger_result.describe_method(name)}",
        alt="Accuracy against the number of steps at the paper's size, one curve for each difficulty.",
    )

# %% [markdown]
# (paper-figure-3a)=
# ## Harder sums (Figure 3a)
#
# Suppose that a sum gets twice as long. The model could take twice as many steps of the same size, or the same
# number of steps of twice the size, or some of each. A *power law* describes all three with one number, the
# exponent $k$:
#
# $$N^* \propto T^k.$$
#
# The sign $\propto$ means "is proportional to", so doubling $T$ multiplies $N^*$ by $2^k$. Since $t = T/N$, the best
# step size then grows like $T^{1-k}$. If $k = 1$, only the number of steps grows. If $k = 0$, only their size does.
# The paper says that both grow, so its two claims together say that $0 < k < 1$. Taking logarithms gives
# $\log N^* = k \log T + \text{constant}$, a straight line. So we estimate $k$ as the slope of the line that best fits
# $\log N^*$ against $\log T$.
#
# The invented example of the introduction has $k = 1$, because a step's chance of failing there depends only on its
# size. If a step is right with probability $p(t)$, the chain is right with probability $p(t)^{T/t} = (p(t)^{1/t})^T$.
# So the $t$ that maximises $p(t)^{1/t}$ is the best at every $T$. For the best step size to grow, each step must become less reliable as the question gets longer. The paper
# assumes just that: copying from a longer question is harder, which makes every extra step cost more.
#
# Here are the same accuracies, now plotted against the step size.

# %% tags=["remove-input"]
display_figure(
    plot_accuracy_by_difficulty(outcomes, "step"),
    caption="Accuracy (up) against the additions in one step (across), with a curve for each difficulty T. Bands are 95% "
    "intervals, and rings mark the most accurate step size. Long chains are now on the left. The best length grows like T to the power "
    f"k = {format_quantity(peaks.estimate_length_exponent(outcomes, fitted=True), '')}. {result.describe_method(base_model)}",
    alt="Accuracy against operators a step, one curve for each difficulty, with each peak ringed.",
)

# %% tags=["remove-input"]
fitted_step_sizes = outcomes.difficulties / best_lengths.value
ringed_step_sizes = outcomes.step_sizes[outcomes.values.mean(axis=(0, 3)).argmax(axis=1)]
display_markdown(
    f"The rings are at $t$ = {', '.join(map(str, ringed_step_sizes))}, from the easiest sums to the hardest. They are a poor guide, because "
    "the tops are flat, and because the last step of a chain is often smaller than $t$: at $T = 8$, size 5 means steps of 5 and 3. "
    "So we define the best step size as the *mean* number of additions in a step of the best chain, $t^* = T/N^*$. It goes from "
    f"{fitted_step_sizes[0]:.1f} to {fitted_step_sizes[-1]:.1f} additions. If we skip the parabola and take each seed's most accurate length, $k$ is "
    f"{format_quantity(peaks.estimate_length_exponent(outcomes), '')}.\n\n"
    "The paper's own evidence on the step size is mixed: it rises in its Figure 3a, but stays near 4 in its Table 1, which would mean "
    "$k = 1$. We test the claim of Figure 3a."
)

# %% [markdown]
# (paper-figure-3b)=
# ## Larger models (Figure 3b)
#
# A stronger model can do more additions in one step. The paper argues that it therefore needs fewer steps. But
# there is a force in the other direction: a stronger model also *copies* better, which makes each extra step less
# risky. Which one wins is a matter for experiment.
#
# A model can grow in *depth*, its number of layers, or in *width*, the count of numbers that represent a token. The
# paper says that its models differ only in depth, but its code grows the width too. So we make both comparisons.
# All models get the same number of training examples. We use the three harder difficulties, because easy sums leave
# a large model near the {term}`ceiling` of 100%, where no peak can show.
#
# The first figure gives each model's accuracy, and the second its best length, with a panel for each comparison. The
# table then gives each model's number of {term}`weights` (its *parameters*), its training time, and how many seeds
# were trained. It also shows *how* each model is stronger, by its two kinds of error on these difficulties: the share of
# first steps with a wrong sum, and the share of tokens that it miscopies.

# %% tags=["remove-input"]
size_series = {"Depth and width": setup.model_sizes, "Depth alone": setup.depths}
models = {
    str(size): result.cells(str(size), setup.hard_difficulties)
    for sizes in reversed(size_series.values())
    for size in sizes
}

# %% tags=["remove-input"]
display_figure(
    plot_accuracy_by_model(models),
    caption="Accuracy (up) against the number of steps (across), with a panel for each difficulty and a curve for each model "
    "size, written as layers x width. Bands are 95% intervals, and rings mark the most accurate length. From the smallest model to the largest, "
    f"mean accuracy on these difficulties goes from {format_quantity(models[str(setup.model_sizes[0])].values.mean(), 'percent', 0)} to {format_quantity(models[str(setup.model_sizes[-1])].values.mean(), 'percent', 0)}. {result.describe_method(*models)}",
    alt="Accuracy against the number of steps for each model size, a panel for each difficulty.",
)
fig, axes = create_figure(2, sharey=True)
for ax, (title, sizes) in zip(axes, size_series.items(), strict=True):
    lengths = {str(size): peaks.estimate_fitted_length(models[str(size)]) for size in sizes}
    plot_against_difficulty(
        ax,
        np.array(setup.hard_difficulties),
        lengths,
        "Best length $N^*$ (steps)",
        1,
        np.array(setup.hard_difficulties),
        assign_series_styles(models),
    )
    ax.set(title=title, ylim=(0, None))
    ax.label_outer()
extreme_lengths = [
    format_quantity(peaks.estimate_fitted_length(result.cells(size))[-1], "steps", 1)
    for size in (setup.model_sizes[0], setup.model_sizes[-1])
]
display_figure(
    fig,
    caption="The fitted best length (up) against difficulty (across), with a curve for each model size and its 95% interval. "
    "If larger models preferred shorter chains, their curves would lie lower. A fitted peak can move where the rings above do not, "
    "because it also depends on how fast each side of the curve falls. "
    f"At T = {setup.hard_difficulties[-1]} it is {extreme_lengths[0]} for the smallest model and {extreme_lengths[1]} "
    f"for the largest. {result.describe_method(*models)}",
    alt="Best length against difficulty for each model, for both series of sizes.",
)
timed_result = result.select_seeds(setup.seeds)  # some other seeds were trained on a slower processor
display_table(
    {
        "Model": name,
        "Parameters": f"{result.average_run_metric(name, 'parameters'):,.0f}",
        "CPU seconds to train": f"{timed_result.average_run_metric(name, 'cpu_seconds'):.0f}",
        "Wrong sums": format_quantity(scaling.estimate_adding_error(result, name), "percent", 1),
        "Miscopied tokens": format_quantity(scaling.estimate_copying_error(result, name), "percent", 2),
        "Seeds": result.describe_seeds(name),
    }
    for name in models
)

# %% [markdown]
# ## The verdicts
#
# Before these models were tested, each claim was given a test and a {term}`smallest effect`, the least result that
# would matter: 2 points for the height of the peak, 0.1 for an exponent, and a ratio of 1.11 between the best lengths
# of two models.
#
# A first set of models served as a *pilot*, and is not in these results. We used it to choose the difficulties, and
# to measure how much seeds differ. From that we chose the number of seeds, aiming to detect an exponent of 0.1 nine
# times out of ten. That chance is the test's *power*. We fell short: all seeds use the same test questions, so more
# seeds do not reduce the noise from those questions. We could therefore have missed an exponent as small as 0.1, but
# the exponent that we measured is several times that. The larger models have fewer seeds, so we can detect only a
# large difference between two models.
#
# The claim about size has a premise: that the larger model adds better. So it gets a verdict only if the interval of
# the fall in wrong sums lies above zero and reaches 2 points. We added that check after seeing these runs. More seeds
# could narrow that interval, and so could still establish the premise.
#
# A verdict must also survive a change of training *recipe*, the settings by which a model learns. So we trained some seeds
# again with {doc}`a more basic recipe <../book/manual/training>`, and an effect counts only if it has the same sign under both.
#
# Each card below puts the paper's result beside our measurement and its {term}`verdict`. An inverted U needs both
# margins to be positive, so we report the weaker one: the margin over the more accurate end of the curve, which tables call the *closer end*.

# %% tags=["remove-input"]
claim_ids = [claim.id for claim in CLAIMS if claim.chapter == "04_scaling"]
summaries.display_study_findings(result, claims=claim_ids)

# %% tags=["remove-input"]
if result.has_models(recipes.BasicRecipe(base_model)):
    models_by_recipe = {"Default": base_model, "Basic": recipes.BasicRecipe(base_model)}
    display_table(
        {
            "Recipe": recipe,
            "Peak minus the closer end": format_quantity(
                scaling.estimate_peak_margin(result, model), "points"
            ),
            "Exponent $k$": f"k = {format_quantity(scaling.estimate_length_exponent(result, model), '')}",
            "Seeds": result.describe_seeds(model),
        }
        for recipe, model in models_by_recipe.items()
    )
    display_markdown(
        "The table sets the two recipes side by side. Both difficulty laws hold where $k$ lies between 0 and 1. "
        "For model size, open the two further tests on its card, which differ in the recipe. "
        "{doc}`A later chapter <11_stronger_models>` explains why they can disagree."
    )

# %% [markdown]
# ### Would other seeds agree?
#
# A simple check on all these intervals is to run the analysis twice, on the odd seeds and on the even ones. The two
# halves share no model, so an effect that is real should point the same way in both. "No effect" is 0 for a margin or
# a slope (which is an exponent here), and 1 for a ratio.

# %% tags=["remove-input"]
if len(setup.seeds) == 1:
    display_markdown("This profile trains one seed, so there are no halves to compare.")
else:
    units = {"u-arithmetic": "points", "length-falls-with-size": "times"}  # an exponent has none
    odd_findings, even_findings = (half.findings() for half in result.split_seeds())
    display_table(
        {
            "Quantity": odd.measure.replace("*", r"\*"),
            **{
                name: format_quantity(
                    half.interval and Estimate(half.estimate, *half.interval), units.get(half.id, "")
                )
                for name, half in (("Odd seeds", odd), ("Even seeds", even))
            },
        }
        for odd, even in zip(odd_findings, even_findings, strict=True)
        if odd.id in claim_ids
    )

# %% [markdown]
# ### How our setting differs from the paper's
#
# Our models are far smaller than the paper's, which have 5 to 9 layers, and they are trained for far less time. The
# table lists the settings. *Heads* are the parts of a layer that look back at earlier tokens, by {term}`attention`.
# The {term}`optimiser` is the rule that adjusts the weights in each update, and
# {doc}`the chapter on the model <19_model>` explains it. The last row says whether the spaces between symbols count
# as tokens, which makes each text about twice as long.

# %% tags=["remove-input"]
summaries.display_differences(scaling.SETUPS, result.profile)

# %% [markdown]
# ## Takeaways
#
# - A peak that is picked and scored on the same questions is partly noise. Pick it on one half, and score it on the
#   other.
# - Both ends of the curve are bad, for different reasons: short chains fail at adding, and long chains at copying,
#   as the counts of errors in {doc}`the playground <03_playground>` show.
# - The peak is broad. That it exists is much more certain than where exactly it lies, and one seed cannot locate it.
# - A larger model can get better at adding and at copying, and these two move the best length in opposite directions.
#   {doc}`11_stronger_models` improves each alone.
# - This chapter does not say *why* copying fails. {doc}`09_checks` and {doc}`10_long_chains` look for the cause.
#
# ## Exercises
#
# :::{exercise}
# :nonumber:
# A chain is *exact* if every one of its tokens is right. This page's recorded table is in `result`, and
# `result.cells(model, column="correct")` returns, for the model of that name, whether each final answer was right.
# Another column is named `"exact"`. Write `select_exact_outcomes(model)`, which scores exact chains and not final
# answers. Does the peak survive?
# :::


# %% tags=["hide-cell"]
def select_exact_outcomes(model):
    return result.cells(model, column="exact")


# %%
exact_outcomes = select_exact_outcomes(base_model)
assert (exact_outcomes.values <= outcomes.values).all(), (
    "An exact chain has the right answer, so it cannot score more."
)
assert exact_outcomes.values.mean() < outcomes.values.mean(), "Use the column 'exact', not 'correct'."
display_markdown(
    f"For exact chains the peak beats the closer end by {format_quantity(peaks.estimate_smaller_margin(exact_outcomes), 'points')}."
)

# %% [markdown]
# :::{dropdown} Answer
# The margin above says whether it does. Exact chains are rarer than right answers, for two reasons. A chain that
# has gone wrong still ends on the right digit about one time in ten. And some miscopies are harmless, since
# swapping two digits does not change their sum.
# :::

# %% [markdown]
# :::{exercise}
# :nonumber:
# `result.select_samples(base_model, [T])` returns a Polars data frame of our main model's chains at difficulty `T`.
# It has one row a chain, and the columns `seed`, `step_size` and `correct`. (If Polars is new to you, `.to_dicts()`
# turns it into a list of dictionaries.) Write `find_best_step_sizes(T)`, which returns a list with the most accurate
# step size of each seed. Do the seeds agree?
# :::


# %% tags=["hide-cell"]
def find_best_step_sizes(T):
    means = result.select_samples(base_model, [T]).group_by("seed", "step_size").agg(pl.col("correct").mean())
    return means.sort("correct", "step_size").group_by("seed").last().sort("seed")["step_size"].to_list()


# %%
best_step_sizes = find_best_step_sizes(setup.hard_difficulties[-1])
assert len(best_step_sizes) == len(result.get_seeds(base_model)), (
    "Average over questions, but not over seeds."
)
print(best_step_sizes)

# %% [markdown]
# :::{dropdown} Answer
# Only roughly. They differ because neighbouring step sizes are nearly tied and each seed has its own strengths. That
# is why the chapter averages over seeds, and fits a curve.
# :::
