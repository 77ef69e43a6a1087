# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
#   studies: [budget, positions]
# ---

# %% [markdown]
# # Training budget and rare positions (beyond the paper)
#
# The paper explains the falling side of the {term}`inverted U` by errors that add up over many steps. There are two
# duller explanations, which it does not test. The model may simply be undertrained. And long chains reach late
# positions in the text, which training rarely visits.
#
# **In this chapter** you will learn how to test each of them by changing one thing in training, and how to fit one
# law to the effects of difficulty, model size and training.
#
# **The answer.** More training moves the U to harder sums and does not remove it, and long chains still fail when every
# position is trained alike.
#
# The page reads {term}`recorded tables <recorded table>` in a few seconds. Computing them takes about an hour on
# two cores.

# %% tags=["parameters"]
profile = None  # None reads the recorded table; "smoke", "laptop", "gpu" or "paper" computes the study

# %% tags=["remove-input"]
from dataclasses import replace

import numpy as np

from cotlen import peaks, results
from cotlen.book import display_figure, display_markdown, display_table, summaries
from cotlen.plots import create_figure, plot_accuracy_by_model, plot_predicted_accuracy
from cotlen.stats import format_quantity
from cotlen.studies import budget, positions
from cotlen.training import build_block
from cotlen.training.settings import Lessons

# %% [markdown]
# ## More training
#
# With enough training, a model can get every length right on a fixed set of sums, and at that {term}`ceiling` no U can
# show. So the question is whether the U is still there on *harder* sums. We raise the largest {term}`difficulty` to
# 40 and the largest {term}`step size` to 14, and train the 2-layer model for three numbers of updates. We call that
# number its *training budget*. The {term}`curriculum` stretches to fit, and so does the schedule of the
# {term}`learning rate`, which sets how far each update moves the weights.
#
# The table under the figure gives each model's mean accuracy, the peak's {term}`margins <margin>` in accuracy over
# the shortest chain and the longest, and the {term}`best length` $N^*$ on the hardest sums, fitted as in
# {doc}`the scaling chapter <04_scaling>`. As there, the margins are scored on the half of the questions
# that did not pick the peak, and averaged over difficulties. On a curve that is flat on its left side, the fit puts $N^*$ at the shortest
# chain, although the ring lies further right. The last two rows are larger models, for the next section.

# %% tags=["remove-input"]
budget_result = results.load("budget", profile)
budgets = budget.list_budgets(budget_result.profile)
conditions = budget.list_conditions(budget_result.profile)
models = {condition.label: budget_result.cells(condition) for condition in conditions}

# %% tags=["remove-input"]
largest_budget_margins = peaks.estimate_peak_margins(models[budgets[-1].label])
display_figure(
    plot_accuracy_by_model({f"{item.update_count:,} updates": models[item.label] for item in budgets}),
    caption="Accuracy (up) against the number of steps (across), with a panel for each difficulty T and a curve for each amount of "
    "training. Bands are 95% intervals, and rings mark the most accurate length. "
    f"After the most training, the peak beats the shortest chain by {format_quantity(largest_budget_margins[0], 'points')} and the longest by "
    f"{format_quantity(largest_budget_margins[1], 'points')}. {budget_result.describe_method(*models)}",
    alt="Accuracy against the number of steps at three training budgets, a panel for each difficulty.",
)
display_table(
    {
        "Model": name,
        "Accuracy over the grid": format_quantity(
            outcomes.estimate_statistic(lambda means: means.mean(axis=(-2, -1))), "percent", 0
        ),
        "Peak minus shortest": format_quantity(margins[0], "points"),
        "Peak minus longest": format_quantity(margins[1], "points"),
        f"$N^*$ at $T$ = {outcomes.difficulties[-1]}": format_quantity(
            peaks.estimate_fitted_length(outcomes)[-1], "steps", 1
        ),
    }
    for name, outcomes in models.items()
    for margins in [peaks.estimate_peak_margins(outcomes)]
)

# %% [markdown]
# ## One law for difficulty, size and training
#
# Can we predict a model's curves before we train it? We need a formula for accuracy.
# {doc}`A later chapter <30_theory_on_models>` compares several on other models, and we take its best. For a sum of
# $T$ additions, done in $N$ steps of sizes $t_1, \dots, t_N$, the chance of no error is
#
# $$\exp\left(-(TN/C)^d - \sum_i (t_i/M)^b\right).$$
#
# The first term is the risk of miscopying, which grows with the difficulty and with the number of steps. The second
# is the risk of adding wrongly, which grows with the size of each step. So $C$ measures how well a model copies,
# and $M$ how many additions it can do at once. A chain with an error is still right one time in ten.
#
# We let $C$ and $M$ each be a power law in the model's number of {term}`weights` and in its training budget, and
# keep the exponents $b$ and $d$ the same for all models. That makes eight numbers. We fit them to three models: the
# smallest and the largest budget, and the deeper model. The middle budget and the largest model are *held out*,
# which means that the fit never sees them. We fixed this plan before seeing any of their results.

# %% tags=["remove-input"]
law = budget.fit_resource_law(budget_result)
held_out = [condition for condition in conditions if condition.is_held_out]
predictions = {item.label: budget.predict_accuracy(budget_result, law, item) for item in held_out}
cell_errors = {item: budget.compute_prediction_errors(budget_result, law, item) for item in conditions}
display_figure(
    plot_predicted_accuracy({label: models[label] for label in predictions}, {"Predicted": predictions}),
    caption="Accuracy (up) against the step size (across), for the held-out budget (left) and the held-out size (right). Marks with 95% "
    f"intervals are measurements, and dashed lines are the law's predictions. {budget_result.describe_method(*held_out)}",
    alt="Measured and predicted accuracy against step size, for a held-out training budget and a held-out model size.",
)
scores = {condition: budget.score_resource_law(budget_result, law, condition) for condition in conditions}
display_table(
    {
        "Model": condition.label,
        "Use": "Held out" if condition.is_held_out else "Fitted",
        "Mean error in accuracy": format_quantity(score["error"].mean(), "points", 1),
        "Largest": format_quantity(cell_errors[condition].max(), "points", 1),
        "Best step size, at each $T$": ", ".join(map(str, score["measured_step"])),
        "Predicted": ", ".join(map(str, score["predicted_step"])),
    }
    for condition, score in scores.items()
)
outcome_sentences = []
for name, condition in zip(("budget", "size"), held_out, strict=True):
    score = scores[condition]
    error = score["error"].mean()
    close_count = (
        (score["measured_step"] - score["predicted_step"]).abs() <= budget.MAX_STEP_SIZE_ERROR
    ).sum()
    accuracies = models[condition.label].values.mean(axis=(0, 3))
    accuracy_losses = [
        accuracy[row["measured_step"] - 1] - accuracy[row["predicted_step"] - 1]
        for accuracy, row in zip(accuracies, score.iter_rows(named=True), strict=True)
    ]
    outcome_sentences.append(
        f"For the held-out {name}, the mean error is {format_quantity(error, 'points', 1)}, which {'meets' if error <= budget.MAX_ACCURACY_ERROR else 'misses'} that aim, "
        f"but single cells are off by up to {format_quantity(cell_errors[condition].max(), 'points', 1)}, and {(cell_errors[condition] > budget.MAX_ACCURACY_ERROR).mean():.0%} of them miss it. "
        f"The step size is close enough at {close_count} of {len(score)} difficulties. The predicted step size scores at most "
        f"{format_quantity(max(accuracy_losses), 'points', 1)} below the best."
    )
display_markdown(
    f"We aimed to predict accuracy within {format_quantity(budget.MAX_ACCURACY_ERROR, 'points')} on average, and the best step size within {budget.MAX_STEP_SIZE_ERROR}.\n\n"
    + "\n\n".join(outcome_sentences)
)

# %% [markdown]
# As in the scaling chapter, each length is represented by its smallest step size. So the table's best step size need not be the highest mark in the figure, and a miss by one length can be a
# miss by several step sizes. The tops of the curves are flat, which makes the best step size much harder to predict
# than the accuracy, and also less important.
#
# What does the law say about the best length? The table doubles one thing at a time, starting from the middle
# budget and the middle difficulty, and gives the factor by which each quantity changes. These are fitted values
# without intervals. Only two model sizes and two budgets enter the fit, so read them as directions and not as
# constants.

# %% tags=["remove-input"]
counts = np.array(budget.get_resources(budget_result, budgets[1]))
difficulty = float(np.median(models[budgets[1].label].difficulties))
changes = {
    "The difficulty": (counts, 2 * difficulty),
    "The weights": (counts * (2, 1), difficulty),
    "The training budget": (counts * (1, 2), difficulty),
}
display_table(
    {
        "Doubling": name,
        "$M$ (adding)": format_quantity(factors[0], "times", 2),
        "$C$ (copying)": format_quantity(factors[2], "times", 2),
        "$N^*$": format_quantity(
            law.predict_best_length(*change) / law.predict_best_length(counts, difficulty), "times", 2
        ),
    }
    for name, change in changes.items()
    for factors in [law.get_parameters(change[0]) / law.get_parameters(counts)]
)

# %% [markdown]
# A larger $M$ makes large steps safer, and shortens the best chain. A larger $C$ makes extra steps safer, and
# lengthens it. The paper's theory lets only $M$ depend on the model, which is why it predicts that stronger models
# always prefer shorter chains.

# %% [markdown]
# ## Rare positions
#
# A {term}`transformer` does not know by itself in which order its tokens come. {term}`GPT-2` learns one vector for
# each position (first token, second token, and so on) and adds it to the vector that represents the token itself. A
# position's vector is trained only when an example is long enough to reach it, and only the longest chains of the
# hardest sums reach the last ones. Long chains might fail just because they run into badly trained vectors.
#
# To remove that cause, we give each training example a random *offset*: its first token gets a random position, and
# the numbering wraps round at the end. Then all positions are trained alike, as the figure confirms.

# %% tags=["remove-input"]
position_result = results.load("positions", profile)
run = positions.SETUPS[position_result.profile].base


def compute_position_fractions(shift_positions):
    """Return the fraction of scored tokens at each position, over one block of batches."""
    run_without_curriculum = replace(
        run, recipe=replace(run.recipe, curriculum=0.0), lessons=Lessons(shift_positions=shift_positions)
    )
    scored_positions = np.concatenate(
        [batch.inputs[1, batch.scored[0]] for batch in build_block(run_without_curriculum, 0)]
    )
    return np.bincount(scored_positions, minlength=run.context) / len(scored_positions)


# %% tags=["remove-input"]
fig, ax = create_figure(height=2.8)
ax.plot(100 * compute_position_fractions(False), label="Fixed positions")
ax.plot(100 * compute_position_fractions(True), "-.", label="Random offsets")
ax.set(xlabel="Position", ylabel="Share of trained tokens (%)")
ax.legend(frameon=False)
display_figure(
    fig,
    caption="The share of all trained tokens (up) that fall at each position in the text (across), without and with random offsets, "
    f"counted over a sample of our training batches for T up to {run.task.max_difficulty}.",
    alt="Share of trained tokens by position: a hump with a thin tail for fixed positions, and flat with random offsets.",
)

# %% [markdown]
# If rare positions were the whole cause, the longest chains would now do as well as the peak.

# %% tags=["remove-input"]
position_models = {condition.value: position_result.cells(condition) for condition in positions.Positions}
fixed_margin, shifted_margin = (
    peaks.estimate_peak_margins(outcomes)[1] for outcomes in position_models.values()
)

# %% tags=["remove-input"]
display_figure(
    plot_accuracy_by_model(position_models),
    caption="Accuracy (up) against the number of steps (across), with a panel for each difficulty T and a curve for each way of "
    "numbering positions. Bands are 95% intervals, and rings mark the most accurate length. "
    f"The model is {run.size}. Averaged over difficulties, the best middle length beats the longest chain by {format_quantity(fixed_margin, 'points')} with fixed positions and by "
    f"{format_quantity(shifted_margin, 'points')} with random offsets. {position_result.describe_method(*position_models)}",
    alt="Accuracy against the number of steps with fixed positions and with random offsets.",
)

# %% [markdown]
# ## The verdicts

# %% tags=["remove-input"]
summaries.display_study_findings(budget_result, position_result)
if position_result.findings()[0].verdict == "reproduced":
    display_markdown(
        "Long chains can fail where every position is trained alike, so rare positions are not needed for the fall."
    )
else:
    display_markdown(
        "The check with random offsets does not show that long chains fail once their positions are well trained."
    )

# %% [markdown]
# Offsets also make long chains harder, since a position no longer tells the model how far it has come. This
# check therefore uses a deeper model on smaller sums. It cannot say how
# much of the fall in {doc}`the scaling chapter <04_scaling>` is due to rare positions. The table compares the
# settings of this check with the paper's.

# %% tags=["remove-input"]
summaries.display_differences(positions.SETUPS, position_result.profile)

# %% [markdown]
# ## Takeaways
#
# - The U needs a model that is imperfect at both ends. More training raises the whole curve, and harder sums lower it
#   again.
# - A best length is a statement about a task, a model size *and* an amount of training.
# - Test a fitted law on a model that the fit has not seen.
# - A control can break what it was meant to measure. Random offsets remove the rare positions, but also make
#   long chains harder.
#
# ## Exercises
#
# :::{exercise}
# :nonumber:
# Training draws $T$ from 1 to 20 and $t$ from 1 to 10, with every pair equally likely, and an example with $N$ steps
# has $4T + 3N + 4$ tokens. Write `compute_fraction_longer_than(position)`: the share of examples with more tokens
# than that.
# :::


# %% tags=["hide-cell"]
def compute_fraction_longer_than(position):
    return np.mean([4 * T + 3 * -(-T // t) + 4 > position for T in range(1, 21) for t in range(1, 11)])


# %%
assert compute_fraction_longer_than(140) == 1 / 200, (
    "Only T = 20 at t = 1 gets that far. N is T / t rounded up."
)

# %% [markdown]
# :::{dropdown} Answer
# Only one of the 200 combinations is longer than 140 tokens: $T = 20$ at $t = 1$, with 144. So the last positions
# are trained 200 times less often than the first ones.
# :::

# %% [markdown]
# :::{exercise}
# :nonumber:
# A chain is *exact* if all its tokens are right. Suppose that every step fails with the same probability.
# Write `predict_exact_fraction(accuracy, steps, target_steps)`: the share of exact
# chains of `target_steps` steps, given that the share is `accuracy` for chains of `steps` steps.
# :::


# %% tags=["hide-cell"]
def predict_exact_fraction(accuracy, steps, target_steps):
    return accuracy ** (target_steps / steps)


# %%
assert np.isclose(predict_exact_fraction(0.9, 6, 12), 0.81), (
    "Probabilities multiply: twice the steps squares the fraction."
)

# %% [markdown]
# :::{dropdown} Answer
# If 90% of 6-step chains are exact, one step succeeds with probability $0.9^{1/6}$, and 12 steps with
# $0.9^2 = 0.81$. A fall much steeper than this would mean that late steps are harder than early ones.
# :::
