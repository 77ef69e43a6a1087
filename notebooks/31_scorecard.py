# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
#   studies: [scaling, triangle, loops, correction, best_length, budget, positions, long_chains, skills, rl, voting]
# ---

# %% [markdown]
# # The scorecard (every claim of the paper)
#
# Which of the paper's claims held when we tested them? This page sets our result beside the paper's for each
# one, and gives it a {term}`verdict`.
#
# **In this chapter** you will learn how a measurement becomes a verdict, why "inconclusive" is not the same as
# "not reproduced", and where each claim stands.
#
# **The answer.** It differs from claim to claim, and the list below gives each verdict, computed from the data
# when this page runs.
#
# The page takes about 20 seconds, from {term}`recorded tables <recorded table>`. The command `cotlen claims` prints
# the same results.

# %% tags=["parameters", "remove-input"]
profile = None  # None reads the recorded tables; a profile's name computes the controlled study

# %% tags=["remove-input"]
from scipy.special import stdtrit

from cotlen import claims, results
from cotlen.book import display_figure, display_markdown, summaries
from cotlen.plots import create_figure
from cotlen.stats import Criterion, decide_verdict
from cotlen.studies import STUDIES

rows = claims.scorecard(profile)
theorem_rows = [row for row in rows if not row["profile"] and not row["command"]]
experiment_rows = [row for row in rows if row["profile"] or row["command"]]

# %% tags=["remove-cell", "paper-map"]
summaries.export_part_verdicts(rows)

# %% tags=["remove-cell", "front-summary"]
summaries.display_headlines(rows)

# %% tags=["remove-cell", "front"]
display_markdown(
    f"We also derived {{doc}}`the theory </notebooks/29_errata>` again. {summaries.describe_theory(theorem_rows)}"
)

# %% [markdown]
# ## At a glance
#
# Each line is one experimental claim, put as a question to which the paper answers yes. Select it to see the
# evidence. A claim has one verdict for each kind of model that we tested it on: our own {term}`GPT-2s <GPT-2>`, chat {term}`LLMs <LLM>`, and
# {term}`reasoning models <reasoning model>`. A test that was not run, or could not have shown the effect, does not count towards
# that verdict. If the remaining tests disagree, it is inconclusive.

# %% tags=["remove-input"]
summaries.display_overview(experiment_rows)

# %% [markdown]
# ## How a result becomes a verdict
#
# Every experiment here estimates one number, such as a gain in accuracy. Chance enters it twice: through the test
# questions that were drawn, and through the {term}`seed` from which a model was trained. So each estimate comes with a 95%
# {term}`confidence interval`, which is printed in brackets. A gain in accuracy is given in
# {term}`percentage points <percentage point>`.
#
# Each claim also has a {term}`smallest effect`: the least result that would matter. For a gain in accuracy it is 2
# points. The verdict depends on where the interval lies, relative to zero and to that smallest effect.

# %% tags=["remove-input"]
examples = [(3, 9), (0.5, 3), (-1.5, 1), (0.3, 1.5), (-2, 7)]
criterion = Criterion(smallest=2)
markers = {"reproduced": ("C2", "o"), "not reproduced": ("C3", "X"), "inconclusive": ("0.4", "s")}
verdicts = [decide_verdict(low, high, criterion) for low, high in examples]
fig, ax = create_figure(height=2.6)
for index, ((low, high), verdict) in enumerate(zip(examples, verdicts, strict=True)):
    color, marker = markers[verdict]
    ax.errorbar((low + high) / 2, index, xerr=(high - low) / 2, color=color, marker=marker, capsize=4)
ax.axvline(0, color="0.2", linewidth=1, label="No effect")
ax.axvline(criterion.smallest, color="0.2", linestyle="--", linewidth=1, label="Smallest effect")
ax.set(xlabel="Gain in accuracy (points)", yticks=range(len(examples)), yticklabels=verdicts)
ax.invert_yaxis()
fig.legend(loc="outside upper center", ncols=2, frameon=False)
display_figure(
    fig,
    caption="Five invented results. Each mark is an estimate of a gain in accuracy, its bar is the 95% interval, and "
    "the label at the left is its verdict. The fourth gain is real but too small to matter. The fifth may be large or "
    "absent, so it decides nothing.",
    alt="Five intervals against lines at zero and at the smallest effect, each labelled with its verdict.",
)

# %% [markdown]
# reproduced
# : The interval lies above "no effect" (zero for a difference, 1 for a ratio), and reaches the smallest effect. For a
#   theorem: it holds as printed.
#
# not reproduced
# : The whole interval lies below the smallest effect. We looked, and an effect worth having is not there.
#
# inconclusive
# : Neither is true, or the experiment could not have shown the effect. We do not know.
#
# corrected
# : The theorem fails as printed, and holds after a change, which its entry gives.
#
# not run
# : The test needs models or hardware that we have not had. It is listed under its claim, with its command.
#
# A claim that two things are *alike* is judged in the same way, with limits on both sides: it is reproduced if the interval
# lies within the limits that its chapter gives.
#
# ### Experiments that could not have shown the effect
#
# A narrow interval is worthless if the experiment was unable to answer the question. So a test is also inconclusive,
# whatever its interval, in these cases:
#
# - The model is at {term}`chance accuracy` or at the {term}`ceiling`, where every length scores alike.
# - Hardly any chain is right in every step, so the model estimates its answers and has not learnt the method.
# - Accuracy is highest at the shortest or the longest length that we tried, "the edge of the {term}`grid`". The true peak
#   may then lie outside it. For the inverted U, an end beyond which no chain exists is a result, and not an edge.
# - A {term}`control` shows the effect too, so something else causes it.
# - Only one seed was trained, so we cannot tell the effect from that seed's luck.
# - The lengths were {term}`observed <observed length>` and not {term}`assigned <assigned length>`, so length may be a
#   symptom of failure and not its cause.
# - A group of responses is tiny, or is compared with itself.
#
# ## The experiments
#
# Each entry names the models that it rests on, and says nothing certain about others. "2-layer, 64-wide" is a
# {term}`GPT-2` with two layers that represents each token by 64 numbers. Under each verdict stand the tests that it
# rests on, and the others are folded away. A "best length" is picked on some questions and scored on others, so it can score below
# another length. Select a claim to read its chapter.

# %% tags=["remove-input"]
summaries.display_scorecard(experiment_rows)
display_markdown(
    " ".join(sorted({results.load(study, profile).origin for study in STUDIES}))
    + " The results on LLMs always come from recorded tables."
)

# %% [markdown]
# ## The theorems
#
# We test each formal statement by computing both of its sides in many settings: first as the paper prints it, and then, if
# that fails, in a corrected form. One failing setting refutes a statement. Passing all of them is not a proof, so the
# theory chapters also derive each one. The symbols are explained in {doc}`23_optimal_length`.

# %% tags=["remove-input"]
summaries.display_scorecard(theorem_rows)

# %% [markdown]
# (paper-section-7)=
# ## Takeaways

# %% tags=["remove-input"]
display_markdown(
    f"- {summaries.describe_experiments(experiment_rows)}\n"
    f"- {summaries.describe_theory(theorem_rows)}\n"
    "- *Not reproduced* is evidence against a claim, on the models named. *Inconclusive* is no evidence either way.\n"
    "- Our models are far smaller than the paper's, so no verdict here settles what a model of 72 billion weights does."
)

# %% [markdown]
# ## Exercises
#
# :::{exercise}
# :nonumber:
# How many seeds does an experiment need? Suppose that a true effect is 0.05, and that its standard deviation over seeds is
# $s = 0.04$. With $n$ seeds, the 95% interval reaches $t_{n-1} \, s / \sqrt{n}$ to each side of the mean, where $t_{n-1}$ is
# `stdtrit(n - 1, 0.975)`, a quantile of Student's t distribution. Write `find_min_seed_count(effect, standard_deviation)`: the fewest
# seeds at which an interval centred on the effect lies above zero.
# :::


# %% tags=["hide-cell"]
def find_min_seed_count(effect, standard_deviation):
    return next(n for n in range(2, 10_000) if stdtrit(n - 1, 0.975) * standard_deviation / n**0.5 < effect)


# %%
assert find_min_seed_count(0.05, 0.04) != 3, (
    "1.96 is for a known standard deviation. Use `stdtrit`, with n - 1 degrees of freedom."
)
assert find_min_seed_count(0.05, 0.04) == 5, (
    "The standard error is the standard deviation over the square root of n."
)

# %% [markdown]
# :::{dropdown} Answer
# Five. With three seeds the multiplier $t_2$ is 4.3, more than twice the familiar 1.96, because three runs say little about
# their own spread. The interval then reaches 0.10 to each side, and a real effect of 0.05 comes out inconclusive.
# :::
#
# :::{exercise}
# :nonumber:
# Our rule accepts an interval that only *reaches* the smallest effect. Make it stricter. Write
# `decide_strict_verdict(row, threshold)`, which reads `row["interval"]`. It returns `"reproduced"` if the whole interval lies above
# `threshold`, `"not reproduced"` if it lies below, and `"inconclusive"` otherwise. Which of the five invented results changes?
# :::


# %% tags=["hide-cell"]
def decide_strict_verdict(row, threshold):
    low, high = row["interval"]
    return decide_verdict(low, high, Criterion(smallest=threshold, null=threshold))


# %%
assert decide_strict_verdict({"interval": (0.01, 0.2)}, 0.1) == "inconclusive", (
    "An interval that contains `threshold` decides nothing."
)
assert decide_strict_verdict({"interval": (0.01, 0.05)}, 0.1) == "not reproduced", (
    "A real but small effect fails."
)

# %% [markdown]
# :::{dropdown} Answer
# The second, from 0.5 to 3 points, becomes inconclusive. It shows that there is an effect, and leaves open whether that effect
# is as large as 2 points. The strict rule makes "reproduced" a stronger statement, and needs more seeds to reach it.
# :::
