# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # The arithmetic task, and a first model (Section 3.1, Appendix B)
#
# Does a longer {term}`chain of thought` help or hurt? To find out, we must ask a model *the same question* several
# times, and make it answer in few steps on one occasion and in many on another. Ordinary maths problems do not come
# with solutions of every length. So the paper invents a task that does, and trains small models on it.
#
# **In this chapter** you will learn how to read that task's questions and chains, how one symbol sets the length of a
# chain, and how to train a model on the task and measure its accuracy at every length.
#
# **The answer.** A long sum can be worked through in steps of any size, so we can fix the question, change only the
# number of steps, and see what that alone does to accuracy.
#
# The page trains a model, which takes a minute or two on one CPU core. The model is then stored, so a second run
# takes seconds.

# %% tags=["parameters"]
seed = 0  # another seed trains another model
profile = None  # "smoke" trains a useless toy in a second, to test the code

# %% tags=["remove-input"]
from dataclasses import replace

import numpy as np
import polars as pl

from cotlen import store
from cotlen.book import display_figure, display_markdown, display_table, format_chain, show_progress
from cotlen.decode import generate
from cotlen.plots import create_figure, plot_accuracy_by_difficulty, plot_reference_line
from cotlen.stats import GridOutcomes, format_quantity
from cotlen.studies import SETUPS
from cotlen.tasks import build_reference_chains, get_held_out_questions, is_in_split

setup = SETUPS["smoke" if profile == "smoke" else "laptop"]
task = setup.base.task

# %% [markdown]
# (paper-section-3-1)=
# (paper-appendix-b)=
# ## The questions
#
# ### Sums mod 10
#
# A question is a sum of digits, and every addition is {term}`mod 10`: we keep only the last digit of the result. So
# $6 + 8$ is 4 here, not 14, and $4 + 6$ is 0. This keeps every answer to a single digit, however long the sum is. It
# also means that a blind guess is right one time in ten, which we call {term}`chance accuracy`.
#
# (paper-figure-6)=
# (paper-appendix-b-1)=
# ### A fixed order of work
#
# Brackets fix the order of the additions. The paper's example is
#
# $$5 + (4 + ((2 + 1) + 3)).$$
#
# Its Figure 6 draws this as a tree, in which each `+` adds the two things below it:
#
# ```text
#     +
#    / \
#   5   +
#      / \
#     4   +
#        / \
#       +   3
#      / \
#     2   1
# ```
#
# Every `+` has a plain digit on at least one side. So there is only one place to start, the deepest `+`, and only one
# way to go on, upwards. Working mod 10, we get $2 + 1 = 3$, then $3 + 3 = 6$, then $4 + 6 = 0$, and last $5 + 0 = 5$.
# The answer is 5.
#
# The number of additions is the question's {term}`difficulty`, written $T$. The paper calls each `+` an *operator*.
# The example has $T = 4$ operators, and $T + 1 = 5$ digits.
#
# ### Polish notation
#
# The model never sees brackets. Questions are written in {term}`Polish notation`, which puts each operator *before*
# the two things that it adds: $2 + 1$ becomes `+ 2 1`. Either of the two can be a sum itself, written in the same
# way. Here is the example, built from the inside out:
#
# | With brackets | In Polish notation |
# |---|---|
# | $2 + 1$ | `+ 2 1` |
# | $(2 + 1) + 3$ | `+ + 2 1 3` |
# | $4 + ((2 + 1) + 3)$ | `+ 4 + + 2 1 3` |
# | $5 + (4 + ((2 + 1) + 3))$ | `+ 5 + 4 + + 2 1 3` |
#
# To read such a line, find the last `+`. It is the deepest, and it adds the two digits that follow it. Replace those
# three symbols by their sum, and repeat. To check only the final answer there is a shortcut: add up all the digits,
# and keep the last digit of the total. Here $5 + 4 + 2 + 1 + 3 = 15$, which gives 5.
#
# Each digit and each `+` is one {term}`token`, the unit in which the model reads and writes.
#
# ## The chains
#
# A chain solves a question in {term}`steps <step>`, and each step does the same number of additions. That number is
# the {term}`step size`, written $t$. A step has two halves:
#
# - the {term}`sub-question` copies out the $t$ deepest additions that are left, with the previous step's result in
#   place of the part that is already done;
# - the {term}`sub-answer`, after `=`, is the value of that sub-question.
#
# This page's code uses three objects that it has already made: `task` builds questions, `setup` holds the settings,
# and `store` trains models and keeps them.
#
# The function `build_reference_chains` writes the right chain for any question and step size. It works on token
# numbers: `task.tokens` turns text into an array of them, with one row a question, and `task.text` turns a row back
# into text. Here is the example at $t = 1$.

# %%
example = task.tokens("+ 5 + 4 + + 2 1 3")


def print_reference_chain(step_size):
    tokens = build_reference_chains(task, example, step_size).tokens[0]
    print(format_chain(task.text(tokens)))


print_reference_chain(1)

# %% [markdown]
# The first line is the question. `<GO>` marks its end, and `<1>` is a {term}`control token`, which announces the step
# size. The next four lines are the four additions that we did by hand. `<END>` closes the chain, and the digit just
# before it is the *final answer*. The line breaks are only for us: the model sees one unbroken row of tokens.
#
# At $t = 2$ the same question takes two steps. The first computes $(2 + 1) + 3 = 6$, and the second
# $5 + (4 + 6) = 5$.

# %%
print_reference_chain(2)

# %% [markdown]
# When $t$ does not divide $T$, the last step does what is left over. At $t = 3$ that is one addition.

# %%
print_reference_chain(3)

# %% [markdown]
# The number of steps is the chain's {term}`length`, $N = \lceil T/t \rceil$, which is $T/t$ rounded up. Large steps
# make a short chain, and small steps a long one. The question and its answer stay the same.
#
# Each extreme has its own danger. With large steps, each sub-answer is a long sum that the model must do at once,
# with nothing written down. With small steps the sums are easy, but the model must find its place in the question
# again and again, and one miscopied digit can spoil all that follows. (A spoilt chain can still end on the right
# digit, by luck.)
#
# (paper-appendix-b-2)=
# ### Why only additions, and only such trees?
#
# In a general expression such as $1 \times 2 + 3 \times 4$, the two deepest operators are in separate branches, so
# they do not form one sub-question. A tree with a single deepest path can be cut after any number of operators. And
# with additions alone, the work in a step depends only on how many digits it has. That makes $t$ a fair measure of
# how hard a step is.
#
# (paper-appendix-h-1)=
# ## Training a model
#
# ### Questions that training never sees
#
# A test means nothing if the model has memorised its questions. We generate fresh questions all through training, so
# we need a rule that keeps some aside. A *hash*, a fixed scrambling of a question's tokens into a number, assigns
# each possible question to one of three *splits*: training, validation (for tuning our settings) or test. The same
# question always lands in the same split. The code below draws 10,000 random questions, and shows the fraction in
# each split.

# %%
questions = task.questions(np.random.default_rng(seed), difficulty=3, count=10_000)
splits = ("train", "validation", "test")
display_table(
    [{split: format_quantity(is_in_split(questions, split).mean(), "percent", 0) for split in splits}]
)

# %% [markdown]
# ### Learning from right chains
#
# The model is a tiny {term}`GPT-2`, a neural network that predicts the next token from the tokens before it. It
# starts untrained, and has never read any text. Its output is a probability for every possible next token, computed
# by a stack of {term}`layers <layer>` from many adjustable numbers, its {term}`weights`. In each *training step*, or
# *update*, it is shown a *batch*: a set of right chains, with random $T$ and $t$. Its weights are then adjusted to
# make those chains more probable. So one model learns every step size.
#
# A `Run` holds all the settings of one training run. One is the {term}`seed`, the number that fixes its random
# choices. `setup.base` is the book's default `Run`, and `replace`, from Python's `dataclasses`, copies it with one
# setting changed. `store.train` trains the run, unless the result is already on disk.

# %%
run = replace(setup.base, seed=seed)
with show_progress("Training") as progress:
    run_directory = store.train(run, progress)

# %% tags=["remove-input"]
record = store.describe_run(run_directory)
history = pl.DataFrame(record["history"])
model = store.model(run)
display_markdown(
    f"This model has {run.size.layers} layers, and holds each token as a vector of {run.size.width} numbers, its *width*. We call "
    f"that size {run.size}. It has {sum(parameter.numel() for parameter in model.parameters()):,} weights, and trained for "
    f"{run.recipe.steps:,} steps of {run.recipe.batch_size} chains, with $T$ up to {task.max_difficulty} and $t$ up to {task.max_step}. "
    "The paper's models are far larger: 5 to 9 layers, trained for 25,000 steps of 256 chains, with $T$ up to 80."
)

# %% [markdown]
# Progress is measured by the {term}`loss`: minus the natural logarithm of the probability that the model gave to the
# right token. Its unit is called the *nat*. A model that is sure and right has loss 0, and one that guesses among ten
# digits has $\ln 10 \approx 2.3$. We follow the two halves of a step separately, because copying and adding are
# different skills.

# %% tags=["remove-input"]
fig, ax = create_figure()
ax.plot(history["step"], history["subanswer_loss"], label="Sub-answers (adding)")
ax.plot(history["step"], history["subquestion_loss"], "-.", label="Sub-questions (copying)")
plot_reference_line(ax, np.log(10), "Guessing a digit, ln 10")
ax.set(xlabel="Training step", ylabel="Loss (nats a token)", yscale="log")
ax.legend(frameon=False)
origin = f"Our data: one {run.size} model, seed {seed}, trained on one core of {record['hardware']}."
origin += " At smoke size this is no evidence." * (profile == "smoke")
display_figure(
    fig,
    caption="The mean loss of a token (vertical, log scale; lower is better) as training goes on (horizontal). The solid curve is for "
    "sub-answers, the dash-dotted curve for sub-questions, and the dotted line is a random guess. After "
    f"{run.recipe.steps:,} training steps the two losses are {format_quantity(history['subanswer_loss'][-1], 'nats', 3)} and "
    f"{format_quantity(history['subquestion_loss'][-1], 'nats', 3)}. The examples get harder over the first {run.recipe.curriculum:.0%} of the "
    f"training steps, so a loss can rise there although the model is improving. {origin}",
    alt="Sub-answer and sub-question losses against training step, with the loss of a random digit marked.",
)

# %% [markdown]
# A model can stay stuck at the dotted line for a very long time. The reason is that a sum mod 10 gives no partial
# credit: if you know all the digits but one, every answer is still equally likely. So our training follows a
# {term}`curriculum`. It starts with tiny sums, and brings in longer ones gradually. We also give the model a head
# start that the paper does not: the vectors that represent the digits do not start wholly at random, but include a
# pattern that repeats every 10, like the numbers on a dial. That makes sums mod 10 easier to learn.
# {doc}`The chapter on the model <19_model>` opens up the network and its training step.
#
# ## The model's own chains
#
# Now the model works alone. We give it a test question, `<GO>` and a control token, and it writes the rest by
# {term}`greedy decoding`: it always takes the token that it finds most probable. Because *we* choose the control
# token, we choose the length. Below, `get_held_out_questions` returns the first test question of one difficulty, and
# `generate` has the model solve it at a small, a medium and a large step size.

# %%
question = get_held_out_questions(task, setup.hard_difficulties[0], count=1)
chains = {t: generate(model, task, question, t)[0] for t in (1, 3, task.max_step)}

# %% tags=["remove-input"]
for step_size, tokens in chains.items():
    lines, expected_lines = (
        format_chain(task.text(row)).splitlines()
        for row in (tokens, build_reference_chains(task, question, step_size).tokens[0])
    )
    pairs = enumerate(zip(lines, expected_lines, strict=False))
    error_index = next((index for index, (line, expected) in pairs if line != expected), None)
    if error_index is None:
        outcome = "every step is right"
    else:
        outcome = f"step {error_index - 1} is the first error, and should be `{expected_lines[error_index]}`"
    display_markdown("\n".join([f"**Step size {step_size}**: {outcome}.\n", "```text", *lines, "```"]))

# %% [markdown]
# ## Accuracy at every length
#
# One question proves nothing, so we test many. A {term}`cell` is one difficulty at one step size, and a {term}`grid`
# is all the cells of an experiment. `build_hard_grid` makes a grid of the harder test difficulties. `store.results`
# has the model solve the same test questions at every step size, and returns a table with one row a chain. (It is a
# *data frame* of the Polars library, which we import as `pl`.) `GridOutcomes` arranges those rows by cell, for the
# figure. *Accuracy* is the fraction of chains whose final answer is right, however they got there.

# %%
grid = setup.build_hard_grid()
samples = store.results(run, grid)
outcomes = GridOutcomes.from_samples(samples)

# %% tags=["remove-input"]
display_figure(
    plot_accuracy_by_difficulty(outcomes),
    caption="Accuracy of the final answer (vertical) against the number of steps in the chain (horizontal, log scale), with one curve for "
    "each difficulty T. A few large steps are on the left, and many small steps on the right. A ring marks each curve's highest point, "
    f"and the dotted line is guessing. Bands are 95% confidence intervals over the {grid.questions} test questions of a cell. {origin}",
    alt="Accuracy against the number of steps for the model trained on this page, a curve for each difficulty.",
)
indices = outcomes.end_step_indices[-1, 0], outcomes.find_best_step_indices()[-1], 0
shortest, best, longest = (
    f"{outcomes.values[:, -1, index].mean():.0%} at $N = {outcomes.lengths[-1, index]}$ (step size {outcomes.step_sizes[index]})"
    for index in indices
)
display_markdown(
    f"Follow the curve of the hardest questions, $T = {max(grid.difficulties)}$. It starts from {shortest}, is highest with {best}, "
    f"and ends on {longest}. Where several step sizes give the same number of steps, the figure shows only the smallest of them.\n\n"
    f"Over the whole grid, {samples['correct'].mean():.0%} of final answers are right, and {samples['exact'].mean():.0%} of "
    "chains are right in every token. Any gap between the two comes from lucky guesses and from harmless errors, such as copying two digits in the wrong order."
)

# %% [markdown]
# A curve that rises and then falls is what the paper calls an {term}`inverted U`, and its peak is the
# {term}`best length`.
#
# Do not trust this figure too far. Its bands are {term}`confidence intervals <confidence interval>` over questions:
# they show how much a curve could move if we tested *this* model on other questions. Another seed gives another
# model, whose curves may lie well outside them. {doc}`The scaling chapter <04_scaling>` tests the shape on many seeds.
# First, you can {doc}`run this model in your browser <03_playground>`.
#
# ## Takeaways
#
# - A question is a sum of $T + 1$ digits mod 10, written in Polish notation.
# - A chain solves it in $N = \lceil T/t \rceil$ steps. Each step copies out $t$ additions and gives their value.
# - The control token sets $t$. By supplying it, we change a chain's length while the question and the model stay the
#   same.
# - A short chain risks a wrong sum, and a long chain has more occasions to miscopy. Accuracy at each length measures
#   the balance.
# - One trained model is one draw. A claim about such models needs several seeds.
#
# ## Exercises
#
# :::{exercise}
# :nonumber:
# Write `evaluate_polish(text)`, which returns the value mod 10 of a question such as `"+ + 9 8 7"`. Do not use the
# shortcut. Read the tokens from right to left with a stack: push each digit, and at each `+` pop two values and push
# their sum.
# :::


# %% tags=["hide-cell"]
def evaluate_polish(text):
    stack = []
    for token in reversed(text.split()):
        stack.append((stack.pop() + stack.pop()) % 10 if token == "+" else int(token))
    return stack.pop()


# %%
assert evaluate_polish("+ 6 8") != 14, "Sums are mod 10: keep only the last digit."
for tokens in task.questions(np.random.default_rng(seed), difficulty=6, count=20):
    expected_answer = build_reference_chains(task, tokens[None], 1).tokens[0, -2]
    assert evaluate_polish(task.text(tokens)) == expected_answer, (
        f"{task.text(tokens)} is {expected_answer}. Return an int, and push each sum back on the stack."
    )

# %% [markdown]
# :::{dropdown} Answer
# Read from the right, both arguments of an operator are already on the stack when we reach it. For `+ + 9 8 7` we
# push 7, 8 and 9. The first `+` that we meet replaces 9 and 8 by 7, and the second replaces 7 and 7 by 4. This is why
# the notation needs no brackets.
# :::
#
# :::{exercise}
# :nonumber:
# Does a chain with twice the steps have twice the tokens? Write `count_chain_tokens(T, t)`: the number of tokens in a
# right chain after its control token, `<END>` included.
# :::


# %% tags=["hide-cell"]
def count_chain_tokens(T, t):
    step_count = -(-T // t)  # T / t, rounded up
    return 2 * T + 3 * step_count + 1


# %%
for step_size in (1, 2, 3):
    chain = build_reference_chains(task, example, step_size)
    expected_count = chain.tokens.shape[1] - chain.prompt_length - 1
    assert count_chain_tokens(4, step_size) == expected_count, (
        "A sub-question of k operators has 2k + 1 tokens, and the last one may be short. Add = and the sub-answer."
    )

# %% [markdown]
# :::{dropdown} Answer
# No. A step of $k$ additions has $k$ operators, $k + 1$ digits, `=` and a sub-answer, which is $2k + 3$ tokens. The
# $k$ of all the steps add up to $T$, so with `<END>` the chain has $2T + 3N + 1$ tokens. Each addition is copied once
# whatever the step size, and one more step costs only three more tokens.
# :::
#
# :::{exercise}
# :nonumber:
# Let the model pick its own step size. At a temperature of 1 it draws each token at random, with the probability that
# it gives to that token, and at 0 it decodes greedily. Write `sample_free_chains(temperature)`, which returns the
# table of its chains at that {term}`temperature`, on 100 questions of each difficulty. A grid's `questions` is that
# count, so start from `replace(grid, questions=100, temperature=temperature)`.
# With `step_sizes=()`, no control token is supplied, so the model
# writes its own. Pass the new grid to `store.results`, as above. Do you expect the model to prefer its best step
# size?
# :::


# %% tags=["hide-cell"]
def sample_free_chains(temperature):
    return store.results(run, replace(grid, step_sizes=(), questions=100, temperature=temperature))


# %%
free_samples = sample_free_chains(1.0)
assert free_samples["requested_length"].is_null().all(), (
    "Pass step_sizes=() so that no control token is forced."
)
assert free_samples["step_size"].n_unique() > 1, "Sample: a greedy model may always pick the same size."
counts = free_samples["step_size"].drop_nulls().value_counts().sort("step_size")
display_table({"Step size": size, "Chains": count} for size, count in counts.rows())

# %% [markdown]
# :::{dropdown} Answer
# It has no reason to. Training showed it every step size about equally often, and always with a right chain. Nothing
# told it which sizes it is good at, so it imitates that mixture. To prefer the best length, it needs feedback on its
# own answers, which is the subject of {doc}`the chapter on reinforcement learning <13_rl>`.
#
# The table omits any chain that has no valid control token.
# :::
