# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# (paper-appendix-d)=
# # Can the paper's statistics be trusted? (the paper's Appendix D)
#
# An *estimator* is a recipe that turns data into a number, such as "the accuracy of the best length minus that of the longest". Before we trust one on real
# data, we can try it on data whose truth we know. What do the paper's estimators report when length has no effect at all?
#
# **In this chapter** you will learn three ways in which an effect of length can appear from nothing, how to avoid each, and how to check a statistical test by simulation.
#
# **The answer.** They report large effects where there are none, so the paper's tables alone cannot show that an {term}`LLM` has a {term}`best length`.
#
# The page takes about 10 seconds.

# %% tags=["parameters"]
runs = 200  # simulated data sets
seed = 1

# %% tags=["remove-input"]
import numpy as np
import polars as pl
from scipy.stats import binomtest

from cotlen import read_samples, results
from cotlen.analysis import summarize_model
from cotlen.book import display_figure, display_markdown, display_table
from cotlen.data import get_question_indices
from cotlen.plots import plot_estimates, plot_length_curves
from cotlen.stats import Estimate, calibration, format_quantity, is_significant, paper
from cotlen.studies import public, response_claims

# %% [markdown]
# ## Three traps
#
# ### Pooling easy and hard questions
#
# Take two questions, with 20 {term}`responses <response>` each. The easy one is answered in 3 or 4 lines, and is right 90% of the time at both lengths. The hard one is answered
# in 11 or 12 lines, and is right 30% of the time at both. So length changes nothing. The paper *pools* the responses of all questions, and sorts them into bins of five lines.

# %%
length = np.repeat([3, 4, 11, 12], 10)
correct = np.concatenate([np.arange(10) < correct_count for correct_count in (9, 9, 3, 3)])
pooled = paper.estimate_pooled_accuracy(length, correct)

# %% tags=["remove-input"]
display_table(
    {"Lines": f"{row['length']:.0f} to {row['length'] + 4:.0f}", "Accuracy": f"{row['accuracy']:.0%}"}
    for row in pooled["bins"]
)

# %% [markdown]
# The short responses look far better than the long ones, only because they belong to the easy question. Difficulty is a {term}`confounder`. The cure is to compare responses
# *within* a question.
#
# ### Picking the winner and scoring it on the same data
#
# Now let length be unrelated to everything. Ten bins hold 20 responses each, and every response is right with probability 0.5. We pick the best bin and subtract the last one,
# as the paper does, and average that gap over many such data sets.

# %%
rng = np.random.default_rng(seed)
accuracy, fresh_accuracy = rng.binomial(20, 0.5, size=(2, 10_000, 10)) / 20  # (data sets, bins)
best_bin = accuracy.argmax(axis=1)
data_sets = np.arange(len(accuracy))

for name, scores in (("the same responses", accuracy), ("fresh responses", fresh_accuracy)):
    gap = scores[data_sets, best_bin] - scores[:, -1]
    print(f"Best minus longest, scored on {name}: {format_quantity(gap.mean(), 'points', 0)}")

# %% [markdown]
# One of ten bins is bound to be lucky, and the first gap measures only that luck. It can never be negative. Luck does not repeat, so the cure is to pick the bin on one half of the
# data and score it on the other. We call that the *held-out gap*.
#
# ### Breaking ties towards short lengths
#
# The paper also finds a best length for each single question. With only a few responses in each bin, many bins tie at 100%, and some rule must choose among them. Our implementation of the paper's
# method takes the shortest. On an easy question the very first bin is usually right, and wins. On a hard question the first perfect bin tends to come later. So hard questions seem to need
# longer responses. The second exercise works this out. The cure is to estimate the best length for a large group of questions at once.
#
# ## Testing the estimators on noise
#
# We now put the traps together. We simulate 200 questions with 30 responses each, where harder questions get longer responses and length does nothing. For comparison, we also simulate
# a data set with a true peak at 9 lines, whose lengths are {term}`assigned <assigned length>` at random.

# %% tags=["remove-input"]
simulated_summaries = [
    summarize_model(read_samples(calibration.simulate(name, seed)).table, None, False, 0)
    for name in ("no effect", "round peak at 9")
]
null_summary = simulated_summaries[0]
display_figure(
    plot_length_curves(simulated_summaries),
    caption="Accuracy against length in simulated data, with no effect of length (left) and with a true peak at 9 lines (right). Grey squares pool all "
    "responses, as the paper does, and blue circles compare them within questions. On the left, pooled accuracy goes from "
    f"{format_quantity(null_summary['curve'][0]['pooled']['estimate'], 'percent', 0)} to {format_quantity(null_summary['curve'][-1]['pooled']['estimate'], 'percent', 0)}, while the held-out gap "
    f"within questions is {format_quantity(null_summary['held_out_gap'], 'points')}. Simulated by us with seed {seed}, and the bands are 95% intervals over questions.",
    alt="Accuracy against length in simulated data with no effect and with a true peak, pooled and within questions.",
)

# %% [markdown]
# One data set could be a fluke, so we repeat the simulation many times. A statistical test *at the 5% level* promises to report an effect in at most 5% of the data sets that have
# none. Such a report is a *false positive*, and we can simply count them. "Our" tests are those of `cotlen analyze`, which use the three cures, and
# {doc}`the manual <../book/manual/methods>` defines them.

# %%
null_rates = calibration.calibrate("no effect", runs, seed)
peak_rates = calibration.calibrate("round peak at 9", runs, seed)


# %% tags=["remove-input"]
def format_rate(fraction):
    low, high = binomtest(round(fraction * runs), runs).proportion_ci(method="wilson")
    return format_quantity(Estimate(fraction, low, high), "percent", 0)


tests = {
    "The paper's: harder questions have a longer best length": "paper_difficulty",
    "Ours: the effect of length changes with difficulty": "by_difficulty",
    "Ours: the best length beats the longest": "held_out_gap",
    "Ours: accuracy rises and then falls": "inverted_u",
}
display_table(
    {"Test": name, "False positives [95% interval]": format_rate(null_rates[key])}
    for name, key in tests.items()
)
display_markdown(
    f"The paper gives no test for its gap between the best and the longest length. With no effect, that gap is typically {format_quantity(null_rates['paper_gap'], 'points', 0)}. That is more than a grey curve falls, because the paper's last bin holds only the very longest responses.\n\n"
    "A test that never reported anything would have no false positives either, so we must also check that ours can find a real effect. Our test for a rise and fall "
    f"finds the true peak in {format_rate(peak_rates['inverted_u'])} of {runs} data sets."
)

# %% [markdown]
# ## The same estimators on real responses
#
# Real data have further traps. A limit on {term}`tokens <token>` cuts off the longest responses, which then count as wrong. A higher {term}`temperature` can make responses both longer and worse. Our
# estimators therefore leave out responses that were cut off, and compare only responses that were sampled with the same settings.
#
# Here are both kinds of gap, for the models of {doc}`the last chapter <14_llms>`.

# %% tags=["remove-input"]
published, sampled = results.load("public"), results.load("llms")
model_summaries = response_claims.summarize_models(
    published, public.ONE_EXAM
) + response_claims.summarize_models(sampled, sampled.samples["source"][0])
gaps = {
    model["model"]: {
        "The paper's": {"estimate": model["paper"]["pooled"]["gap"]},
        "Within questions, held out": model["held_out_gap"],
    }
    for model in model_summaries
}
paper_median, within_question_median = (
    np.median([row[kind]["estimate"] for row in gaps.values() if row[kind]])
    for kind in next(iter(gaps.values()))
)
display_figure(
    plot_estimates(gaps, "Accuracy in the best bin minus the longest (points)"),
    caption="How far the best length scores above the longest, with a row for each model. Grey squares are the paper's estimator, and blue circles are ours, with "
    f"95% intervals over about 100 questions. The median gap is {format_quantity(paper_median, 'points', 0)} by the paper's estimator and {format_quantity(within_question_median, 'points', 0)} by ours. "
    "Every gap is an association with observed length. That includes SmolLM2's, which here uses the lines written and not the "
    f"lines requested. {published.origin} SmolLM2: {sampled.origin}",
    alt="For each model, the gap between the best and the longest length by the paper's estimator and by ours.",
)


def format_significant_count(select_test):
    return f"{sum(is_significant(select_test(model)) for model in model_summaries)} of {len(model_summaries)}"


display_markdown(
    f"Our gap is clearly above zero for {format_significant_count(lambda m: m['held_out_gap'])} models, and our test finds a rise and fall for "
    f"{format_significant_count(lambda m: m['inverted_u'])}. The paper's test links the best length to difficulty for "
    f"{format_significant_count(lambda m: m['paper']['difficulty'])}, and ours finds that difficulty matters for {format_significant_count(lambda m: m['by_difficulty'])}."
)

# %% [markdown]
# The two gaps also differ in their last bin. The paper's may hold a single response, so that its accuracy is either 0% or 100%, while ours holds at least 10.
#
# Even our estimators, on {term}`observed lengths <observed length>`, give only an association. They do not say what would happen if we *made* the model write less.
#
# ## Takeaways
#
# - Pooling questions, scoring a winner on the data that chose it, and breaking ties can each produce an effect from nothing.
# - Any estimator can be checked by running it on simulated data with no effect, and then on data with a known one.
# - None of this shows that Qwen2.5 has *no* best length, only that these estimators cannot tell. The size of a false gap depends on how strongly length follows difficulty, which we set high.
# - The experiments on arithmetic avoid the confounder, because they ask every question at every length.
#
# ## Exercises
#
# :::{exercise}
# :nonumber:
# We can remove any effect of length from real data, by shuffling the lengths among the responses to each question. Write `shuffle_lengths(rows, rng)`, which does that to the column `length` of a
# Polars table, within each value of the column `question`. How much of the paper's gap is left?
# :::


# %% tags=["hide-cell"]
def shuffle_lengths(rows, rng):
    keyed_rows = rows.with_columns(draw=rng.random(len(rows)))
    return keyed_rows.with_columns(pl.col("length").sort_by("draw").over("question"))


# %%
rows = published.samples.filter(model="gpt-35-turbo", source=public.ONE_EXAM)
shuffled_rows = shuffle_lengths(rows, np.random.default_rng(seed))
assert not shuffled_rows["length"].equals(rows["length"]), "The order of the lengths is unchanged."
assert np.allclose(*(np.bincount(get_question_indices(t), t["length"]) for t in (rows, shuffled_rows))), (
    "Each question must keep its own lengths."
)
for name, table in (("Before", rows), ("After", shuffled_rows)):
    gap = paper.estimate_pooled_accuracy(table["length"].to_numpy(), table["correct"].to_numpy())["gap"]
    print(f"{name} shuffling, the paper's gap is {format_quantity(gap, 'points', 0)}.")

# %% [markdown]
# :::{dropdown} Answer
# After shuffling, a response's length says nothing about whether it is right, once we know its question. So all of the gap that is left comes from the first two traps: hard questions still have the long
# responses, and the best bin is still picked and scored on the same data. Try other seeds. The gap can jump, because the last bin holds so few responses.
# :::
#
# :::{exercise}
# :nonumber:
# A question has one response in each of many bins, and each is right with probability $p$. With ties going to the shortest, its best length is the first bin that is right. Write
# `compute_expected_first_success(p)`: the expected number of that bin, counting from 1. Why does this alone make hard questions peak later?
# :::


# %% tags=["hide-cell"]
def compute_expected_first_success(p):
    return 1 / p


# %%
draws = np.random.default_rng(seed).random((20_000, 100)) < 0.25
assert np.isclose(compute_expected_first_success(0.25), draws.argmax(axis=1).mean() + 1, rtol=0.05), (
    "The distribution is geometric, and the first bin is number 1."
)

# %% [markdown]
# :::{dropdown} Answer
# The wait for a first success has the geometric distribution, whose mean is $1/p$. An easy question with $p = 0.9$ has its "best length" near bin 1, and a hard one with $p = 0.1$ near bin 10. The
# best length rises with difficulty, although every length is equally good for both questions.
# :::
