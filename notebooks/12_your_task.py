# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Build your own task (beyond the paper)
#
# The paper finds a {term}`best length` on two tasks, {doc}`sums <02_task>` and {doc}`number triangles <05_triangle>`.
# Is that a peculiarity of those two? The way to find out is to invent a third. The package's trainer and decoder know
# nothing about arithmetic, so a new task takes one small class, and no change to the package.
#
# **In this chapter** you will learn what a task must provide, write one yourself, train a model on it, and test
# whether its accuracy peaks at a middle length. The chapter is one long exercise, so it is best done in the
# downloaded notebook.
#
# **The answer.** Any problem whose work can be cut into steps of a chosen size can be tested in the same way, but
# whether it has a peak must be measured.
#
# Training takes about half a minute a seed on one CPU core.

# %% tags=["parameters"]
seeds = [0]  # one model is trained for each seed; a verdict needs several
profile = None  # "smoke" trains a useless toy in a second, to test the code

# %% tags=["remove-input"]
from dataclasses import dataclass

import numpy as np

from cotlen import peaks
from cotlen.book import display_figure, display_markdown, format_chain
from cotlen.stats import format_quantity
from cotlen.studies import evaluate_task
from cotlen.tasks import Arithmetic, Task, build_reference_chains
from cotlen.training.settings import Recipe

# %% [markdown]
# ## What a task must provide
#
# A task has two jobs. It makes random questions of a given {term}`difficulty` $T$, and it solves them in
# {term}`steps <step>` of a given {term}`step size` $t$. In code it is a frozen dataclass that inherits from
# `cotlen.tasks.Task`, and defines four members.
#
# | Member | What it gives |
# |---|---|
# | `values` | A property: how many different numbers the task uses. With 5, they are 0 to 4. |
# | `symbols` | A property: a tuple of any other tokens that it needs, such as `("+",)`. |
# | `questions(rng, difficulty, count)` | `count` random questions of equal length. All randomness must come from the NumPy generator `rng`. |
# | `steps(questions, step)` | The solution at step size `step`: a list with one pair of arrays, (sub-question, sub-answer), for each step. The last sub-answer is the final answer, and must be one number. |
#
# These members handle {term}`tokens <token>` as integer ids, in NumPy arrays with one row for each question. The
# number $v$ has id $v$, so you can do arithmetic on the ids directly. A symbol's id is `self.ids[symbol]`.
#
# Let us see what the built-in task returns. Recall that its sums are {term}`mod 10`, so only the last digit is kept,
# and in {term}`Polish notation`, so `+ 2 1` means $2 + 1$. Here are two questions with three additions each. The id
# 10 stands for `+`.

# %%
arithmetic = Arithmetic()
questions = arithmetic.questions(np.random.default_rng(0), difficulty=3, count=2)
print(questions)

# %% [markdown]
# At step size 2 there are two steps. Each has a {term}`sub-question`, the part that is copied out, and a
# {term}`sub-answer`, its value. Both arrays have a row for each of our two questions. We print the first question's
# rows as text.

# %%
print("question:", arithmetic.text(questions[0]))
for subquestions, subanswers in arithmetic.steps(questions, step=2):
    print(arithmetic.text(subquestions[0]), "=", arithmetic.text(subanswers[0]))

# %% [markdown]
# That is all that a task does. The package adds the rest of a chain (`<GO>`, the {term}`control token`, each `=` and
# `<END>`), keeps test questions out of training, and grades the final answers.
#
# ## A new task: scattered sums
#
# A question is a row of numbers from 0 to 4, with dots scattered among them. The dots mean nothing. The answer is the
# sum of the numbers mod 5, which is the remainder after dividing by 5. A question of difficulty $T$ has $T + 1$
# numbers, so that it needs $T$ additions, and $T$ dots.
#
# A chain keeps a running total, which starts as the first number. Each step copies out the total and the next $t$
# numbers, and gives their sum as the new total. Here is a question with $T = 3$, solved at $t = 2$:
#
# ```text
# 3 . . 4 1 . 4
# <GO> <2>
# 3 4 1 = 3
# 3 4 = 2
# <END>
# ```
#
# In the first step $3 + 4 + 1 = 8$, which is 3 mod 5. Only one number is left for the second: $3 + 4 = 7$, which is 2
# mod 5.
#
# :::{exercise}
# :nonumber:
# Write this task as the class `Scattered`. Two hints: `rng.permuted(array, axis=1)` shuffles each row separately, and
# a sub-answer must have the shape (questions, 1), which `keepdims=True` preserves in a sum.
# :::


# %% tags=["hide-cell"]
@dataclass(frozen=True)
class Scattered(Task):
    @property
    def values(self):
        return 5

    @property
    def symbols(self):
        return (".",)

    def questions(self, rng, difficulty, count):
        numbers = rng.integers(self.values, size=(count, difficulty + 1))
        dots = np.full((count, difficulty), self.ids["."])
        return rng.permuted(np.hstack([numbers, dots]), axis=1)

    def steps(self, questions, step):
        numbers = questions[questions != self.ids["."]].reshape(len(questions), -1)
        total, steps = numbers[:, :1], []
        for start in range(1, numbers.shape[1], step):
            subquestion = np.hstack([total, numbers[:, start : start + step]])
            total = subquestion.sum(axis=1, keepdims=True) % self.values
            steps.append((subquestion, total))
        return steps


# %% [markdown]
# Every task takes the range of difficulties and the largest step size to train on. The check creates yours, and
# compares its chain with the one that we worked by hand.

# %%
task = Scattered(min_difficulty=1, max_difficulty=24, max_step=8)
example = task.tokens("3 . . 4 1 . 4")
chain_text = task.text(build_reference_chains(task, example, 2).tokens[0])
assert chain_text.endswith("<2> 3 4 1 = 3 3 4 = 2 <END>"), (
    f"Skip the dots and carry the total. You wrote:\n{format_chain(chain_text)}"
)
assert task.questions(np.random.default_rng(0), 3, 10).shape == (10, 7), (
    "A question has T + 1 numbers and T dots."
)
print(format_chain(chain_text))

# %% [markdown]
# :::{dropdown} Answer
# `questions` draws the numbers, appends the dots and shuffles each row. `steps` first removes the dots. Every row has
# the same count of numbers, so what is left is still a rectangular array. It then walks along the columns $t$ at a
# time, for all the questions at once. A slice that runs past the end is simply shorter, which takes care of a short
# last step.
# :::
#
# ## Train a model and measure its curve
#
# `evaluate_task` does the rest. It trains a model for each {term}`seed`, and tests it on a {term}`grid` of
# difficulties and step sizes. It keeps the models on disk, so adding a seed trains only the new one. If you change
# your class so that it writes different examples, it notices and trains new models.

# %%
step_count, question_count = (20, 12) if profile == "smoke" else (800, 300)
report = evaluate_task(
    task, seeds, difficulties=(15, 18, 21), question_count=question_count, recipe=Recipe(steps=step_count)
)

# %% tags=["remove-input"]
display_figure(
    report.plot_accuracy(),
    caption="Scattered sums: accuracy of the final answer (vertical) against the number of steps (horizontal, log scale), with one curve for "
    "each difficulty T. A ring marks each curve's highest point, the dotted line is blind guessing, and the title is the verdict. "
    f"Each model was trained for {step_count} steps. {report.method}",
    alt="Accuracy on scattered sums against the number of steps, a curve for each difficulty.",
)

# %% [markdown]
# ## Is there a peak?
#
# Every curve has a highest point, even one that is pure noise. An {term}`inverted U` needs more: a middle length must
# beat *both* the shortest chain and the longest, by more than luck would explain. `estimate_peak_margins` measures
# those two gaps. It picks the best middle length on one half of the questions and scores it on the other half, so
# that a length which was merely lucky gains nothing.

# %%
margins = peaks.estimate_peak_margins(report.outcomes)

# %% tags=["remove-input"]
display_markdown(
    f"Averaged over difficulties, the accuracy of the best middle length minus that of the shortest chain is {format_quantity(margins[0], 'points')}. "
    f"Against the longest chain the gap is {format_quantity(margins[1], 'points')}. The brackets hold 95% confidence intervals. "
    f"The report's {{term}}`verdict`, which `print(report)` shows, rests on the smaller gap:\n\n> {report}"
)

# %% [markdown]
# One seed never gives a verdict, because its curve may be that model's luck. Set `seeds = [0, 1, 2, 3, 4]` at the top
# to get one. The verdict is also inconclusive if a run *stalls*, which means that it ends without having learnt most of
# its steps. A stalled model may have no peak even where the task has one, so `report.stalled_seeds` lists such runs.

# %% [markdown]
# ## Takeaways
#
# - A task needs only a way to draw questions and a way to solve them at any step size. Training, decoding and grading
#   are shared.
# - A peak needs a cost on each side: large steps must be hard, and extra steps must carry a risk. A task without one
#   of them has its best length at an end of the range.
# - To claim a peak, show that a middle length beats both ends, on questions that were not used to choose it, and then
#   repeat with other seeds.
#
# ## One more exercise
#
# :::{exercise}
# :nonumber:
# Why are the dots there? Write `count_distinct_positions(questions)`: how many different positions the fifth number
# takes across the rows of `questions`. What would that count be without dots, and what would it mean for a model that
# has to copy the numbers?
# :::


# %% tags=["hide-cell"]
def count_distinct_positions(questions):
    numbers_so_far = (questions != task.ids["."]).cumsum(axis=1)
    return len(set((numbers_so_far == 5).argmax(axis=1)))


# %%
assert count_distinct_positions(task.questions(np.random.default_rng(0), 10, 2000)) > 8, (
    "Count numbers only, passing over the dots."
)
assert count_distinct_positions(np.zeros((3, 6), int)) == 1, (
    "With no dots, the fifth number is always at the same position."
)

# %% [markdown]
# :::{dropdown} Answer
# Without dots the count is 1: the fifth number is always the fifth token. A model could then copy by position alone,
# which is easy, so we would expect extra steps to cost little. With dots, it must count numbers to find its place at
# every step, and it can miscount. The dots are there to supply the risk that penalises a long chain.
# :::
