# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
#   studies: [correction]
# ---

# %% [markdown]
# # Self-correction and the best length (Section 3.2, Table 1)
#
# A model that can notice and repair its own mistakes can afford harder steps, and so should need fewer of them. The
# paper tests this by training on chains in which 30% of the steps are first answered wrongly and then redone. Its
# Table 1 finds that the {term}`best length` roughly halves, and it credits the model's skill at repair.
#
# **In this chapter** you will learn how such training data are made, how a {term}`control` can find the real cause
# of an effect, and how to measure repair directly.
#
# **The answer.** Our best length shrinks a little, from two or three steps to two, but not because of repair. Long chains break:
# repeated steps make a small model lose its place in the question, whether or not they hold an error.
#
# The page reads a {term}`recorded table` in a few seconds. Computing the table takes about 35 minutes on two cores.

# %% tags=["parameters"]
profile = None  # None reads the recorded table; "smoke", "laptop", "gpu" or "paper" computes the study

# %% tags=["remove-input"]
import numpy as np
import polars as pl

from cotlen import peaks, results
from cotlen.book import display_figure, display_markdown, display_table, format_chain, summaries
from cotlen.plots import plot_accuracy_by_model
from cotlen.stats import format_quantity
from cotlen.studies import correction
from cotlen.tasks import Arithmetic, build_reference_chains

# %% [markdown]
# ## The data
#
# With probability $p$, a step appears twice: first with a wrong {term}`sub-answer`, and then with the right one. We
# call the wrong one an *error*. The pair counts as one step. In this chain, whose sums are {term}`mod 10`, the second
# step has an error: $3 + 3$ is not 8. (`error_offsets` gives the amount that each step's error adds to its sub-answer, where
# 0 means no error.)

# %%
task = Arithmetic()
example = task.tokens("+ 4 + + 2 1 3")
chains = build_reference_chains(task, example, 1, error_offsets=np.array([[0, 2, 0]]))
print(format_chain(task.text(chains.tokens[0])))

# %% [markdown]
# Nothing marks the error. To predict whether a step will be repeated, the model must check the sum that it has just
# read.
#
# These data differ from clean chains in two ways. They contain errors, and they contain *repeated steps*. Either
# could move the best length, so we train a {term}`GPT-2` on each of four kinds of data, always with $p = 0.3$ and
# the same number of examples:
#
# | Data | What a chosen step looks like | What it tests |
# |---|---|---|
# | Clean | `+ 3 3 = 6` | The baseline |
# | Errors | `+ 3 3 = 8` `+ 3 3 = 6` | The paper's data |
# | Repeats without errors | `+ 3 3 = 6` `+ 3 3 = 6` | Repetition alone, with nothing to repair |
# | Errors with a retry token | `+ 3 3 = 8` `<RETRY>` `+ 3 3 = 6` | Errors that are easy to count afterwards |
#
# The retry token follows {cite:t}`ye2024mistakes`. The model must still check the sum, to know when to write it.
#
# (paper-table-1)=
# ## Length and accuracy
#
# Errors make the task much harder to learn, so these models have three layers, and their sums are shorter than in
# {doc}`the scaling chapter <04_scaling>`. The figure shows every step size, so long chains are on the left. The table under it takes
# each seed's most accurate step size, and gives the accuracy and the length $N^*$ there. Lengths are averaged over seeds and
# difficulties by their {term}`geometric mean`, the average that suits ratios.

# %% tags=["remove-input"]
result = results.load("correction", profile)
CLEAN, CORRECTED, MARKED = correction.CLEAN, correction.CORRECTED, correction.MARKED
models = {condition.description: result.cells(condition) for condition in correction.CONDITIONS}


# %% tags=["remove-input"]
def format_best_length(outcomes):
    return format_quantity(peaks.estimate_log_length_at_best_step(outcomes).transform(np.exp2), "steps", 1)


display_figure(
    plot_accuracy_by_model(models, "step"),
    caption="Accuracy (up) against the additions in one step (across), with a panel for each difficulty T and a curve for each kind of "
    "training data. Bands are 95% intervals, and rings mark the most accurate step size. On the longest chains of the harder sums, accuracy is "
    + ", ".join(
        f"{format_quantity(outcomes.values[:, -1, 0].mean(), 'percent', 0)} for {name}"
        for name, outcomes in models.items()
    )
    + f". {result.describe_method(*correction.CONDITIONS)}",
    alt="Accuracy against the step size for four kinds of training data, a panel for each difficulty.",
)
display_table(
    {
        "Data": name.capitalize(),
        "Best accuracy": format_quantity(correction.estimate_best_accuracy(outcomes), "percent", 0),
        "Best length $N^*$": format_best_length(outcomes),
    }
    for name, outcomes in models.items()
)
clean, corrected, repeated = (
    models[condition.description] for condition in (CLEAN, CORRECTED, correction.REPEATED)
)
ratio, control_ratio = (
    (
        peaks.estimate_log_length_at_best_step(clean) - peaks.estimate_log_length_at_best_step(outcomes)
    ).transform(np.exp2)
    for outcomes in (corrected, repeated)
)
fitted_ratio = (
    peaks.estimate_mean_log_length(clean, fitted=True)
    - peaks.estimate_mean_log_length(corrected, fitted=True)
).transform(np.exp2)
accuracies = corrected.values[:, 0].mean(axis=(0, 2))
best_index = accuracies.argmax()
even_index = (corrected.lengths[0] == corrected.lengths[0, best_index]).argmax()
display_markdown(
    f"**The clean model's best length is {format_quantity(ratio, 'times')} that of the model with errors,** and {format_quantity(control_ratio, 'times')} "
    "that of the model with repeats alone.\n\n"
    f"The fitted curve of the scaling chapter would give {format_quantity(fitted_ratio, 'times')} for the errors. It represents each length by its smallest "
    "step size, and that misleads here, because these models do best with a large first step and a small second one. "
    f"At $T$ = {corrected.difficulties[0]}, step sizes {corrected.step_sizes[even_index]} and {corrected.step_sizes[best_index]} give the same length, but the model with errors scores "
    f"{format_quantity(accuracies[even_index], 'percent', 0)} with one and {format_quantity(accuracies[best_index], 'percent', 0)} with the other."
)

# %% [markdown]
# The paper's own values, at $T$ = 16, 24, 32 and 40, are $N^*$ = 4, 5, 8 and 10 without self-correction, and 2, 2,
# 3 and 5 with it. It gives no accuracies. Our figure shows why they are needed: the best length can shrink because
# short chains got better, or because long chains got worse.
#
# Now compare the curves in pairs. If repair moved the peak, then repeats without errors, which teach no repair,
# should look like the clean model. And the retry token, which teaches the same repair, should look like the errors.
# If *repetition* moved it, the pairs should be the other way round.
#
# ## Why would repetition hurt?
#
# A model must know which number of the question to copy next. In a clean chain its position in the text tells it:
# at step size 1, five tokens have passed for each addition done. Repeats break that rule. With $p = 0.3$ an
# addition takes 1.3 steps on average, and the model must tell the repeats from the new steps to count its progress.
# A retry token makes that easy.
#
# This explanation makes a prediction. A model that cannot count repeats can still keep to the *average* pace of its
# training data. So in a test, where it has no errors to redo, it should write about 1.3 steps for each addition, and
# end too late. The table counts the steps that each model writes beyond those that are needed, on the longest
# chains.

# %% tags=["remove-input"]
step_count = models[CLEAN.description].lengths[-1, 0]
display_table(
    {
        "Data": condition.description.capitalize(),
        f"Beyond the {step_count} steps needed": format_quantity(
            correction.estimate_extra_steps(result, condition), "steps", 1
        ),
    }
    for condition in correction.CONDITIONS
)
display_markdown(
    f"The average pace would give {correction.ERROR_RATE * step_count:.1f} extra steps. (The table's intervals cover seeds and questions. "
    "A count that never varies has none.)"
)

# %% [markdown]
# ## Does the model repair?
#
# With {term}`greedy decoding` a model seldom makes the errors that it was trained on, since the right digit is still
# the most probable one. So we inject an error for it. We write the right chain up to its middle step, put a wrong
# digit there, and let the model go on. The table has four measures, each averaged over step
# sizes:
#
# - The model *notices* the injected error if it writes the same sub-question again.
# - It *repairs* the error if it then gives the right sub-answer.
# - It raises a *false alarm* if it writes the sub-question again when we leave the right digit there. A model that
#   repeats at random notices errors too, so noticing means nothing unless false alarms are rarer.
# - The last column is the share of its own chains, with nothing injected, that contain a repair.
#
# The last two rows belong to the next section.


# %% tags=["remove-input"]
def format_rate(model, column):
    estimate = result.cells(model, column=column).estimate_statistic(lambda means: means.mean(axis=(-2, -1)))
    return format_quantity(estimate, "percent", 0)


extended_conditions = [
    condition for condition in correction.EXTENDED_CONDITIONS if result.has_models(condition)
]
display_table(
    {
        "Data": condition.description.capitalize(),
        "Notices": format_rate(condition.with_injected_error(), "noticed"),
        "Repairs": format_rate(condition.with_injected_error(), "repaired"),
        "False alarms": format_rate(condition.with_injected_error(), "false_alarm"),
        "Own chains with a repair": format_rate(condition, pl.col("repairs") > 0),
    }
    for condition in [*correction.CONDITIONS, *extended_conditions]
)

# %% [markdown]
# We can also test the paper's explanation directly. If repairs are what moved the peak, then marking every chain
# that contains a repair as wrong should move the peak back.

# %% tags=["remove-input"]
without_repairs = result.cells(CORRECTED, column=pl.col("correct") & (pl.col("repairs") == 0))
clean_length, corrected_length, unrepaired_length, marked_length = map(
    format_best_length,
    (models[CLEAN.description], models[CORRECTED.description], without_repairs, models[MARKED.description]),
)
display_markdown(
    f"The best length is {clean_length} for clean data, {corrected_length} with errors, and {unrepaired_length} with errors "
    f"when repaired chains count as wrong. With the retry token it is {marked_length}."
)

# %% [markdown]
# ## Can the paper's data be learnt at all?
#
# The failure above might be a matter of too little training. So we shorten the sums further, train for much longer,
# and give a clean model the same budget.

# %% tags=["remove-input"]
if extended_conditions:
    extended_models = {condition.description: result.cells(condition) for condition in extended_conditions}
    extended_run, base_run = (
        setups[result.profile].base for setups in (correction.EXTENDED_SETUPS, correction.SETUPS)
    )
    clean_accuracy, corrected_accuracy = (
        format_quantity(outcomes.estimate_statistic()[-1, 0], "percent", 0)
        for outcomes in extended_models.values()
    )
    display_figure(
        plot_accuracy_by_model(extended_models, "step"),
        caption=f"The same axes and marks, after {extended_run.recipe.steps:,} updates in place of {base_run.recipe.steps:,}, on sums of up to "
        f"{extended_run.task.max_difficulty} additions. On the longest chains, accuracy is {corrected_accuracy} with errors and {clean_accuracy} "
        f"without. {result.describe_method(*extended_conditions)}",
        alt="Accuracy against the step size after longer training on shorter sums, with and without errors.",
    )
    for name, outcomes in extended_models.items():
        lowest_accuracies = outcomes.values.mean(axis=-1).min(axis=(1, 2))
        if failure_count := (lowest_accuracies < 0.5).sum():
            display_markdown(
                f"A wide band marks a seed that differs. Of the {len(lowest_accuracies)} models labelled *{name}*, {failure_count} scored "
                f"as little as {format_quantity(lowest_accuracies.min(), 'percent', 0)} in one cell. We keep every seed."
            )
else:
    display_markdown("This profile trains for long already, and has no such runs.")

# %% [markdown]
# So the data can be learnt, at a high price. But by then nearly every length is at the {term}`ceiling` of 100%, where no
# best length can be located. We found no setting for two CPU cores at which the model with errors has learnt long
# chains and the clean one still has a peak.

# %% [markdown]
# ## The verdicts
#
# The paper makes two claims: that the best length gets shorter, and that accuracy does not suffer. For the second,
# a drop in accuracy of up to 5 {term}`points <percentage point>` counts as none. Both tests compare the clean and the
# error-trained models of the first figure. The test of length was fixed before these runs, and fits a curve to one step size for each length.
# As we saw, that overstates the shortening. Its verdict is inconclusive by either measure, because the control shortens as much.

# %% tags=["remove-input"]
summaries.display_study_findings(result)

# %% [markdown]
# The paper's model is much larger and is trained for much longer, so its peak may have moved for the reason that it
# gives. Without accuracies or a control, its table cannot tell.
# The table compares our settings with the paper's, as in {doc}`the scaling chapter <04_scaling>`.

# %% tags=["remove-input"]
summaries.display_differences(correction.SETUPS, result.profile)

# %% [markdown]
# ## Takeaways
#
# - A shorter best length is no evidence of a better model. It can equally mean that long chains have broken.
# - To test whether a model has a skill, create the situation that needs it. Here that means injecting an error.
# - Errors in the training data change more than one thing. They also make the position of each step unpredictable, and
#   a control with repeats alone separates the two.
# - Count false alarms beside detections.
#
# ## Exercises
#
# :::{exercise}
# :nonumber:
# A greedy model writes no errors. Write `compute_clean_fraction(p, steps)`: the share of training chains with that
# many steps that have no error either.
# :::


# %% tags=["hide-cell"]
def compute_clean_fraction(p, steps):
    return (1 - p) ** steps


# %%
assert np.isclose(compute_clean_fraction(0.3, 12), 0.0138, atol=1e-4), (
    "Every one of the steps must be free of an error."
)

# %% [markdown]
# :::{dropdown} Answer
# It is $(1 - p)^N$, which is 1.4% for 12 steps at $p = 0.3$. So a long chain without errors, which is what the model
# writes in a test, is something that it has hardly ever seen in training.
# :::

# %% [markdown]
# :::{exercise}
# :nonumber:
# Suppose that a step of $t$ additions is copied rightly with probability 0.98, and added wrongly with probability
# `e * t**2`. The model repairs a share `r` of its wrong sums. Write `find_best_length(e, r)`: the number of steps
# $N$, from 3 to 24, at which a chain for 24 additions is most likely to be right. Take $t = 24/N$, without rounding.
# :::


# %% tags=["hide-cell"]
def find_best_length(e, r):
    return max(range(3, 25), key=lambda n: (0.98 * (1 - (1 - r) * e * (24 / n) ** 2)) ** n)


# %%
assert find_best_length(0.005, 0.8) < find_best_length(0.005, 0), (
    "Real repair makes large steps safer, so chains get shorter."
)

# %% [markdown]
# :::{dropdown} Answer
# With repair, the best length is shorter. Repair removes errors of adding, which are the reason to take small
# steps, and leaves errors of copying, which are the reason to take few. So the paper's explanation is sound in
# principle.
# :::
