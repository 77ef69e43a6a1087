# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Playground: run the model yourself (Section 3.2, Figure 1a)
#
# What does it look like when a {term}`chain of thought` goes wrong? This page holds the {term}`GPT-2` that
# {doc}`the previous chapter <02_task>` trained, and runs it in your browser. Nothing is sent anywhere, and no answer
# is stored in advance: the model writes every chain when you ask for it.
#
# **In this chapter** you will learn to tell a copying error from an addition error, see what one wrong step does to
# the rest of a chain, and measure accuracy at every chain length yourself.
#
# **The answer.** A chain fails either by adding wrongly or by copying wrongly, and the number of steps sets how much
# it is exposed to each.
#
# One chain appears at once, and the experiment takes seconds on a laptop. Run as a notebook, the page first trains
# the model, in a minute or two, unless the previous chapter has stored it.

# %% tags=["parameters"]
seed = 0  # another seed trains another model
profile = None  # "smoke" trains a useless toy in a second, to test the code

# %% [markdown]
# ## How to read a chain
#
# Every sum here is {term}`mod 10`: only the last digit is kept, so $7 + 8$ is 5. You type a sum in the ordinary way,
# such as `3+4+8`. The model needs brackets that fix the order of the additions, so the page keeps any that you type,
# and supplies the rest from the middle outwards: `1+2+3+4+5` becomes `(1+((2+3)+4))+5`. It rewrites the sum in
# {term}`Polish notation`, with each `+` before the two things that it adds: `3+4+8` is `+ + 3 4 8`. Then it appends `<GO>`, which ends the question, and a
# {term}`control token` such as `<2>`. That sets the {term}`step size`, the number of additions in each {term}`step`.
#
# A step such as `+ 7 8 = 5` has two halves, and the page checks them separately.
#
# - **Copying.** Is the {term}`sub-question`, before the `=`, the right one? It must hold the next digits of the
#   question, in their order, and the result that the previous step wrote.
# - **Addition.** Is the {term}`sub-answer`, after the `=`, the sum of the digits that this step wrote?
#
# Each check takes what came before as given. So an error is marked once, where it happens, and the steps after it
# can be flawless and still lead to a wrong final answer.
#
# ## The playground
#
# The first panel solves one sum at the step size that you choose, and checks each step. The second solves many test
# questions at every step size, and plots the fraction of right answers.

# %% tags=["remove-input"]
from dataclasses import replace

import numpy as np
import polars as pl
from IPython.display import HTML

from cotlen import store
from cotlen.book import display_markdown, display_table, render_playground, show_progress
from cotlen.decode import generate
from cotlen.stats import format_quantity
from cotlen.studies import SETUPS
from cotlen.tasks import build_reference_chains, get_held_out_questions

setup = SETUPS["smoke" if profile == "smoke" else "laptop"]
run = replace(setup.base, seed=seed)
task = run.task
with show_progress("Training") as progress:
    store.train(run, progress)
model = store.model(run)

# %% tags=["remove-input"]
HTML(render_playground(model, task, setup.difficulties))

# %% [markdown]
# ## Things to try
#
# 1. **Change the length.** Press *Random question*, which picks a test question that training never showed. Solve it
#    at the smallest step size, at a middle one and at the largest. Which check fails first, if any does?
# 2. **Inject an error.** Press *Edit* on an early step, change the digit after the `=`, and press *Continue from
#    here*. Does the model notice, or does it carry your digit forward?
# 3. **Repair an error.** Find a chain that goes wrong, and correct its first wrong step. Is that enough? You can write a
#    step as `7+2+9=8`, and the page puts it into Polish notation.
# 4. **Set your own sub-question.** Edit a step, and stop after the `=`. The model supplies the sub-answer.
# 5. **Watch the curve form.** In the second panel, run the questions. The dots jump about at first, and settle as
#    their {term}`confidence intervals <confidence interval>` shrink. Then lower the {term}`difficulty`, the number of
#    additions in a question, and run again.
#
# ## The brackets matter
#
# Brackets do not change a sum, but they change how hard it is to copy. Training puts each further digit on the left or
# on the right at random, so the model has hardly ever seen a long sum that is added from left to right. The table gives
# its accuracy on the digits of 100 test questions, with three choices of brackets. Type `(((((((1+2)+3)+4)+5)+6)+7)+8)+9`
# to try the last one.


# %% tags=["remove-input"]
def group_from_middle(digits):
    if len(digits) < 3:
        return ["+"] * (len(digits) - 1) + digits
    return ["+", "+", digits[0], *group_from_middle(digits[1:-1]), digits[-1]]


addition_count = min(12, task.max_difficulty)
test_questions = [task.text(row).split() for row in get_held_out_questions(task, addition_count, count=100)]
digit_lists = [[token for token in question if token != "+"] for question in test_questions]
groupings = {
    "Random, as in the experiment": test_questions,
    "From the middle, as for a typed sum": map(group_from_middle, digit_lists),
    "From left to right": (["+"] * addition_count + digits for digits in digit_lists),
}
endings = [f"{sum(map(int, digits)) % 10} <END>" for digits in digit_lists]
rows = []
for name, token_lists in groupings.items():
    grouped_questions = np.vstack([task.tokens(" ".join(tokens)) for tokens in token_lists])
    row = {f"Brackets, for {addition_count} additions": name}
    for step_size in (1, 3, task.max_step):
        chains = map(task.text, generate(model, task, grouped_questions, step_size))
        accuracy = np.mean([chain.endswith(ending) for chain, ending in zip(chains, endings, strict=True)])
        row[f"Step size {step_size}"] = format_quantity(accuracy, "percent", 0)
    rows.append(row)
display_table(rows)

# %% [markdown]
# ## What the experiment shows
#
# The second panel repeats the paper's main experiment in miniature. The questions stay the same, and only the
# {term}`length` of the chain changes. The model uses {term}`greedy decoding`, always writing its most probable
# {term}`token`, so nothing is left to chance. Here is the same experiment in Python, at the greatest difficulty.
# `store.results` returns a table with one row a chain, whose column `correct` says whether the final answer is right.
# The last line counts those right answers at each step size.

# %%
difficulty = max(setup.difficulties)
samples = store.results(run, setup.build_grid(difficulties=(difficulty,), questions=100))
counts = samples.group_by("step_size").agg(pl.col("correct").sum()).sort("step_size")

# %% tags=["remove-input"]
correct_counts = dict(counts.rows())
best_step_size = max(correct_counts, key=correct_counts.get)
display_markdown(
    f"Of 100 questions with {difficulty} additions, the model gets {correct_counts[task.max_step]} right with its largest steps "
    f"(size {task.max_step}), and {correct_counts[1]} with its smallest (size 1). The most is {correct_counts[best_step_size]}, at "
    f"step size {best_step_size}. Your browser should find the same counts, unless rounding tips a near tie between two tokens."
    + (" At smoke size this is no evidence." if profile == "smoke" else "")
)

# %% [markdown]
# A curve that is highest in the middle is the paper's {term}`inverted U`. To see where one comes from, compare the
# last two columns of the panel's table, which sort the faulty chains by the kind of their first error. Large steps
# ask for long sums in one go, which invites addition errors. Small steps make each sum easy, but the model must find
# its place in the question many times over, which invites copying errors.
#
# This is one model and 100 questions. Each dot is uncertain by up to ten
# {term}`percentage points <percentage point>`, and a model trained from another {term}`seed` has another curve.
# {doc}`The next chapter <04_scaling>` tests the shape on many models.
#
# ## Takeaways
#
# - A step can fail in two ways: it copies the wrong sub-question, or it adds its digits wrongly.
# - Each step builds on what the previous one wrote, so a single error can spoil the final answer.
# - A right final answer does not prove a right chain. Errors can be harmless, or can cancel.
# - The effect of length shows only over many questions, each solved at every step size.
#
# ## Exercises
#
# :::{exercise}
# :nonumber:
# Write the page's addition check. `is_addition_correct(step)` takes a step such as `"+ + 3 4 8 = 5"`, and returns
# whether its sub-answer is the sum mod 10 of the digits before the `=`.
# :::


# %% tags=["hide-cell"]
def is_addition_correct(step):
    subquestion, subanswer = step.split("=")
    return sum(int(token) for token in subquestion.split() if token != "+") % 10 == int(subanswer)


# %%
assert is_addition_correct("+ 7 8 = 5"), "Sums are mod 10: compare only the last digit."
questions = get_held_out_questions(task, difficulty, count=100)
for subquestions, subanswers in task.steps(questions[:5], 3):
    for subquestion, (subanswer,) in zip(subquestions, subanswers, strict=True):
        for digit in range(10):
            step = f"{task.text(subquestion)} = {digit}"
            assert is_addition_correct(step) == (digit == subanswer), f"Check your result for {step}."

# %% [markdown]
# :::{dropdown} Answer
# The order of additions does not change a sum, so the check can ignore the `+` signs and add up the digits. It never
# looks at the question. That is why a step can pass this check with the wrong digits, and why copying needs a check
# of its own.
# :::
#
# :::{exercise}
# :nonumber:
# How often is a right answer reached by a wrong chain? The check above stored 100 test questions in `questions`.
# Write `count_flawless_chains(step_size)`: the number of them for which the model's chain equals the right chain in
# every token. `generate(model, task, questions, step_size)` gives the model's chains, and
# `build_reference_chains(task, questions, step_size).tokens` the right ones. `task.text` turns a row of either into a
# string.
# :::


# %% tags=["hide-cell"]
def count_flawless_chains(step_size):
    chains = generate(model, task, questions, step_size)
    expected_chains = build_reference_chains(task, questions, step_size).tokens
    return sum(
        task.text(chain) == task.text(expected)
        for chain, expected in zip(chains, expected_chains, strict=True)
    )


# %%
rows = []
for step_size in (1, task.max_step):
    cell = samples.filter(step_size=step_size)
    flawless_count = count_flawless_chains(step_size)
    assert abs(flawless_count - cell["exact"].sum()) <= 1, "Compare whole chains, not only final answers."
    rows.append(
        {"Step size": step_size, "Right answers": cell["correct"].sum(), "Flawless chains": flawless_count}
    )
display_table(rows)

# %% [markdown]
# :::{dropdown} Answer
# Every flawless chain has the right answer, so the gap between the table's last two columns counts the right answers
# from wrong chains. There are only ten possible answers, so a chain that has lost its way can still end on the right
# one by luck. And some errors are harmless: two digits copied in the wrong order have the same sum.
# :::
