# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
#   studies: [triangle]
# ---

# %% [markdown]
# # A second task: number triangles (Appendix C, Figure 1b)
#
# The {term}`inverted U` might be a quirk of adding digits. To rule that out, the paper repeats its experiment on a
# different kind of problem, and reports the same shape.
#
# **In this chapter** you will learn how an algorithm for a path puzzle becomes a chain of thought with an adjustable
# {term}`step size`, why "chance" is far above 10% on this task, and why the paper's argument allows a curve that
# only rises.
#
# **The answer.** We cannot settle it: on triangles that our small model can solve the longest chain is the best, and
# on taller ones it solves almost none exactly, at any length.
#
# The page reads a {term}`recorded table` in a few seconds. Computing the table takes about 17 minutes on two cores.

# %% tags=["parameters"]
profile = None  # None reads the recorded table; "smoke", "laptop", "gpu" or "paper" computes the study

# %% tags=["remove-input"]
import numpy as np

from cotlen import peaks, results
from cotlen.book import display_figure, display_markdown, display_table, summaries
from cotlen.plots import get_ordered_styles, plot_accuracy_by_difficulty
from cotlen.stats import format_quantity
from cotlen.studies import triangle, validity
from cotlen.tasks import DigitTriangle, Triangle, build_reference_chains

# %% [markdown]
# (paper-appendix-c)=
# (paper-appendix-c-1)=
# ## The task
#
# Start at the top of a triangle of numbers, and walk to its base. Each move goes to one of the two numbers just
# below. What is the largest total that you can collect? Here is the paper's example, whose answer is
# $7 + 3 + 8 + 7 = 25$.
#
# ```text
#       7
#     3   8
#   8   1   0
# 2   7   4   4
# ```
#
# Trying every path is slow, because their number doubles with each row. *Dynamic programming* works upwards
# instead. The best total from any place is its own number, plus the larger of the best totals from the two places
# below it. From the 8 in the third row, that is $8 + \max(2, 7) = 15$. The whole third row becomes `15 8 4`, the
# second becomes `18 16`, and the top becomes `25`.
#
# The {term}`difficulty` $T$ is the number of rows. A step moves up $t$ rows at once and writes only the best totals
# of the row that it reaches. The base needs no work, so a chain has $(T - 1)/t$ steps, rounded up. `Triangle(high=9)`
# is the task with numbers from 0 to 9, and the code prints its right chains for $t$ = 1, 2 and 3. A `/` separates the
# rows of the question, and each step starts with `=`. As in the arithmetic task, `<GO>` ends the question, a
# {term}`control token` such as `<1>` gives $t$, and the number before `<END>` is the final answer.

# %%
example_task = Triangle(high=9)
example = example_task.tokens("7 / 3 8 / 8 1 0 / 2 7 4 4")
for step in (1, 2, 3):
    chain = example_task.text(build_reference_chains(example_task, example, step).tokens[0])
    print(chain.replace(" =", "\n="), end="\n\n")

# %% [markdown]
# Unlike a step of arithmetic, these steps copy out no {term}`sub-question`. They go straight to the result.
#
# So far each number has been one {term}`token`. The authors' code writes numbers digit by digit, as language models
# often do, and our experiment follows it. Here is the first chain again, with a space between tokens. In the steps, a
# comma separates numbers, so `1 5 , 8 , 4` is 15, 8, 4. The question needs no commas, since each of its numbers is one digit.

# %%
digit_task = DigitTriangle(high=9)
spelled_chain = build_reference_chains(digit_task, digit_task.tokens("7 / 3 8 / 8 1 0 / 2 7 4 4"), 1)
print(digit_task.text(spelled_chain.tokens[0]).replace(" =", "\n="))

# %% [markdown]
# This can make a step harder, because the model must find two numbers in the row before. While every total has one
# digit, each number has a fixed position. Once totals reach 10, its position depends on how many digits the earlier
# numbers have. That may be one reason why tall triangles are hard for our model; we have not tested it.
#
# (paper-figure-1b)=
# ## The experiment
#
# We train a {term}`GPT-2` on chains of every step size, and test it at each one, just as for sums.
#
# The paper's text suggests numbers from 1 to 99, but its code fills the triangle with 0s and 1s, and so do we. Some
# path then collects a 1 in most rows, so the answer is usually a little below the number of rows. A model that
# ignores the question and always gives the commonest answer already scores well. That score is the
# {term}`chance accuracy` to beat.
#
# The table under the figure gives that score as "Guessing". Its other columns are the model's accuracy with the
# shortest chain, with the best *interior* length (one that is neither the shortest nor the longest), and with the
# longest chain. The last is the share of the longest chains that are *exact*, with every token right. Brackets hold
# 95% {term}`confidence intervals <confidence interval>`. As in the scaling chapter, the three accuracies use only the
# half of the questions that did not choose the peak, so they differ slightly from the figure.

# %% tags=["remove-input"]
result = results.load("triangle", profile)
model = str(triangle.SETUPS[result.profile].base.size)
outcomes, chance_accuracies = result.cells(model), triangle.SETUPS[result.profile].compute_chance_accuracies()
heights = triangle.SETUPS[result.profile].hard_difficulties
margins = peaks.estimate_peak_margins(result.cells(model, heights))

# %% tags=["remove-input"]
fig = plot_accuracy_by_difficulty(outcomes, chance=None)
for level, style_kwargs in zip(chance_accuracies, get_ordered_styles(len(chance_accuracies)), strict=True):
    fig.axes[0].axhline(level, color=style_kwargs["color"], linestyle=":")
display_figure(
    fig,
    caption="Accuracy (up) against the number of steps (across), with a curve for each number of rows T. Bands are 95% intervals, "
    "and rings mark the most accurate length. The dotted lines show the score of always giving the commonest "
    f"answer. From {heights[0]} rows up, on the questions that did not pick it, accuracy at the best interior length, minus that of the shortest chain, is {format_quantity(margins[0], 'points', 1)}, and minus that of the longest, "
    f"{format_quantity(margins[1], 'points', 1)}. {result.describe_method(model)}",
    alt="Accuracy on triangles against the number of steps, a curve for each height, above the level of guessing.",
)
held_out_peak = peaks.estimate_held_out_peak(outcomes)
exact_fractions = result.cells(model, column="exact").estimate_statistic()
display_table(
    {
        "Rows": T,
        "Guessing": format_quantity(chance_accuracies[i], "percent", 0),
        **{
            name: format_quantity(held_out_peak[i, j], "percent", 0)
            for j, name in enumerate(["Shortest", "Best interior", "Longest"])
        },
        "Exact": format_quantity(exact_fractions[i, 0], "percent", 0),
    }
    for i, T in enumerate(outcomes.difficulties)
)

# %% [markdown]
# ## The verdict
#
# The test is that of {doc}`the scaling chapter <04_scaling>`: the best interior length must beat both the shortest
# chain and the longest. A negative {term}`margin` means that one of them did better. The verdict uses only the two
# tallest heights, because in a pilot run on another seed the peak lay inside the tested lengths only there.
#
# On the lower triangles there is no inverted U: the longest chain, of one row a step, is the most accurate. The
# paper's argument allows that. If small steps fail far less often than larger ones, the smallest step stays the best
# despite their number. A peak can appear on taller triangles, if even a one-row step becomes unreliable as the rows get
# longer. Testing that needs a model that can still solve them.

# %% tags=["remove-input"]
summaries.display_study_findings(result)
if validity.check_exact_chains("the model", result.cells(model, heights, column="exact")):
    display_markdown(
        f"**Read this with the last column of the table.** From {heights[0]} rows up, at most {format_quantity(exact_fractions.value[-len(heights) :].max(), 'percent', 0)} of chains are "
        "exact at any length. The answers still beat guessing, because most errors are in intermediate totals that the best path does not use, and a rough estimate "
        "of the answer is often right. So the model has not mastered these heights, and a flat curve there is no evidence against the paper. "
        f"We therefore call the test inconclusive unless over {validity.MIN_EXACT_FRACTION:.0%} of chains are exact at one of those two heights. We added this rule after seeing "
        "these runs. Without it the verdict is the same, because the interval is too wide."
    )

# %% [markdown]
# The table compares our settings with the paper's, as in the scaling chapter. Separately, `profile = "paper"` runs our code
# with the authors' model, heights and digits. That run differs from their code in three ways. It draws fresh triangles, where they reuse a
# fixed set. It separates numbers by a comma and starts each step with `=`, where they use a space and a line break.
# And it trains step size 4, which their code tests but, as published, leaves out of the training data.

# %% tags=["remove-input"]
summaries.display_differences(triangle.SETUPS, result.profile)

# %% [markdown]
# ## Takeaways
#
# - Any computation with intermediate results can be written as a chain whose step size we choose.
# - Compare accuracy with the best blind guess, which can be far above one in ten.
# - A right answer need not come from a right chain. Count exact chains before you credit a model with an algorithm.
# - Where small steps are reliable enough, the longest chain is the best. That does not show what happens on harder problems.
#
# ## Exercises
#
# :::{exercise}
# :nonumber:
# Write `compute_max_path_sum(rows)` by recursion over all paths, with no table of best totals. `rows` is a list of
# lists, from the top down.
# :::


# %% tags=["hide-cell"]
def compute_max_path_sum(rows, column=0):
    return rows[0][column] + (
        max(compute_max_path_sum(rows[1:], column + offset) for offset in (0, 1)) if rows[1:] else 0
    )


# %%
answer = compute_max_path_sum([[7], [3, 8], [8, 1, 0], [2, 7, 4, 4]])
assert answer == build_reference_chains(example_task, example, 1).tokens[0, -2], (
    "Taking the larger neighbour greedily is not enough."
)

# %% [markdown]
# :::{dropdown} Answer
# The answer is 25. Always moving to the larger neighbour gives only $7 + 8 + 1 + 7 = 23$. The recursion visits
# $2^{T-1}$ paths, where the dynamic programme does one addition for each number.
# :::

# %% [markdown]
# :::{exercise}
# :nonumber:
# Change the task. Write `compute_modal_answer_fraction(high)`: how often the commonest answer is right for triangles
# of 8 rows, with numbers from 0 to `high`. With `task = Triangle(high=high)`,
# `task.questions(np.random.default_rng(0), 8, 5000)` draws 5,000 such questions. Their answers are
# `build_reference_chains(task, questions, 1).tokens[:, -2]`, the last token before each `<END>`.
# :::


# %% tags=["hide-cell"]
def compute_modal_answer_fraction(high):
    task = Triangle(high=high)
    answers = build_reference_chains(task, task.questions(np.random.default_rng(0), 8, 5000), 1).tokens[:, -2]
    return np.bincount(answers).max() / len(answers)


# %%
assert compute_modal_answer_fraction(99) < 0.02 < 0.3 < compute_modal_answer_fraction(1), (
    "Count the final answers: the token before <END>."
)

# %% [markdown]
# :::{dropdown} Answer
# With 0s and 1s the commonest answer is right over 30% of the time, and with numbers up to 99 under 2%. So an
# accuracy of 40% would be impressive on one version of the task, and nearly worthless on the other.
# :::
