# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Do reasoning models overthink? (beyond the paper's Figure 1c)
#
# A {term}`reasoning model` writes thousands of {term}`tokens <token>` of thinking before it answers. Its longest {term}`responses <response>` are often wrong, which looks like the falling side of the paper's
# {term}`inverted U`. Its user can cap the thinking with a {term}`reasoning budget`. Would a smaller budget make the model more accurate?
#
# **In this chapter** you will learn why "long responses are worse" does not imply "shorter would be better", how to choose a budget from data, and what else saves tokens and time.
#
# **The answer.** Not for the models that we examine: their long responses are more often wrong, yet stopping them early does not raise their accuracy. They seldom find the right answer and then abandon it. The larger
# saving comes from stopping a vote early, and on new models that cost some accuracy.
#
# The page reads a {term}`recorded table` in a few seconds. Computing that from public data takes a few minutes.

# %% tags=["parameters", "remove-input"]
recompute = False  # download both sources and compute the table again

# %% tags=["remove-input"]
import numpy as np
import polars as pl

from cotlen import results
from cotlen.book import display_figure, display_markdown, display_table, summaries
from cotlen.plots import (
    assign_series_styles,
    create_figure,
    plot_reference_line,
    plot_with_interval,
    set_log_ticks,
    set_percent_ticks,
)
from cotlen.stats import Estimate, format_quantity
from cotlen.studies import reasoning, reasoning_probes
from cotlen.studies import reasoning_policies as policies

result = results.load("reasoning", recompute=recompute)


def format_column(row, name, unit):
    """Format the estimate `name` of `row` and its interval."""
    return format_quantity(Estimate(row[name], row[f"{name}_low"], row[f"{name}_high"]), unit, 1)


# %% [markdown]
# ## Observing a length is not setting it
#
# Patients who stay longer in hospital do worse, but sending everyone home early would not cure them. Responses can behave in the same way.
#
# Imagine a model whose first idea works half of the time, and then solves the question in 2,000 tokens. Otherwise it searches for 10,000 tokens, and the search succeeds half of the time. Here are four typical responses.

# %%
tokens = np.array([2000, 2000, 10_000, 10_000])
correct = np.array([True, True, True, False])

is_short = tokens <= 2000
print(f"Short responses: {correct[is_short].mean():.0%} right")
print(f"Long responses: {correct[~is_short].mean():.0%} right")
print(f"All, with no limit: {correct.mean():.0%} right")
print(f"All, stopped at 2,000 tokens: {(correct & is_short).mean():.0%} right")

# %% [markdown]
# By {term}`observed length`, short is better. But a limit does not turn a long response into a short successful one. It only throws away the successes of the search, so by {term}`assigned length`, short is worse.
# The trouble causes the length, and not the other way round.
#
# ## Both curves for one model family
#
# The authors of [AutoTTS](https://github.com/zhengkid/AutoTTS) sampled four sizes of the reasoning model Qwen3, 128 times on each of 90 problems from mathematics contests (AIME 24, AIME 25 and HMMT 25). Every 500 tokens they also
# *forced an answer*: in a copy of the response, they ended the thinking and made the model answer at once.
#
# So the same responses give us both curves. We can sort them by the length that they happened to have. We can also score all of them at any budget that we choose.

# %% tags=["remove-input"]
fig, (left, right) = create_figure(2, sharey=True)
for model, style in assign_series_styles(reasoning.QWEN3_MODELS).items():
    observed = result.samples.filter(kind="observed", model=model)
    forced = result.samples.filter(kind="forced", model=model).drop_nulls("budget")
    for ax, rows, column in ((left, observed, "tokens"), (right, forced, "budget")):
        plot_with_interval(
            ax, rows[column] / 1000, *rows.select("value", "low", "high"), 0.08, label=model, **style
        )
for ax in (left, right):
    set_log_ticks(ax, [1, 2, 4, 8, 16, 32])
left.set(xlabel="Observed length (1,000 tokens)", ylabel="Accuracy", ylim=(0, 1), title="Length observed")
right.set(xlabel="Budget (1,000 tokens)", title="Length assigned")
set_percent_ticks(left)
right.legend(frameon=False, loc="upper left")
display_figure(
    fig,
    caption="Accuracy against the length that a response happened to have (left), and against a budget imposed on every response (right), with a curve for each size of Qwen3. "
    "On the left, which compares responses to the same question, longer ones are less often right. On the right, a larger budget gives higher "
    "accuracy. A few percent of the responses hit the source's own token limit, which deepens the fall at the greatest lengths. "
    f"Bands are 95% intervals over 90 questions. {result.origin}",
    alt="Two panels for four Qwen3 models: accuracy falls with observed length, and rises with the forced budget.",
)

# %% [markdown]
# The panels slope in opposite directions, just as in the invented example. Someone who saw only the left one would cut the budget, and lose accuracy.
#
# ## Choosing a budget
#
# A budget does not make these models more accurate, but it might make them cheaper. `cotlen analyze` {doc}`recommends the smallest budget <../book/manual/budget>` that is shown to lose at most 1
# {term}`percentage point` of accuracy.
#
# The table applies that rule to Qwen3, and to a second source, [BoInf](https://github.com/jkomiyama/BoInf-code-publish), which has eleven models on AIME 24 and 25. That source has token counts but no forced answers. So there
# a budget is a *hard cap*: a response that exceeds it counts as wrong.

# %% tags=["remove-input"]
unlimited = result.samples.filter(pl.col("kind").is_in(["forced", "hard_cap"]), pl.col("budget").is_null())
display_table(
    {
        "Model": row["model"],
        "At the budget": {"forced": "forced answer", "hard_cap": "hard cap"}[row["kind"]],
        "Accuracy with no cap": format_quantity(
            Estimate(row["value"], row["low"], row["high"]), "percent", 0
        ),
        "Mean tokens": f"{row['tokens']:,.0f}",
        "Recommended budget": row["recommended"],
    }
    for row in unlimited.iter_rows(named=True)
)
display_markdown(
    f"The rule confirms a saving for {(unlimited['tokens_saved'] > 0).sum()} of the {unlimited.height} rows. A recommendation of “no cap” means that so few questions cannot show any lower budget to be safe. "
    "Each source also had a token limit of its own. Token counts are as published, and the two sources differ widely on Qwen3-4B's."
)

# %% [markdown]
# To get this table for your own model, {doc}`sample it <../book/manual/sampling>` at several budgets, and analyse the file. At this size it needs a GPU.
#
# ```sh
# cotlen sample --model Qwen/Qwen3-0.6B --dataset math500 --samples 2 --temperature 0.6 --budgets 512,2048,4096 --out sweep.jsonl
# cotlen analyze sweep.jsonl
# ```
#
# ## Do models talk themselves out of the answer?
#
# A popular account of overthinking says that a model often finds the right answer, doubts it, and moves on to a wrong one. If so, some rule for stopping early should *gain* accuracy. The forced answers let us look: we say that a
# response *passes through* an answer if any of its forced answers equals it.
#
# First, how much is there to gain? Imagine an *oracle* that knows the right answer, and stops a response as soon as it passes through it. No real rule for stopping at these points can do better.
#
# Second, passing through an answer is not the same as finding it. A long response gives dozens of forced answers, many of them guesses, so it passes through many plausible values. We need a {term}`control`: an answer that is
# plausible, but that nobody would say the model had "found". We take each question's commonest *wrong* final answer. Among the responses that end on neither, we count how many passed through each.

# %% tags=["remove-input"]
abandoned = result.samples.filter(kind="abandoned")
display_table(
    {
        "Model": row["model"] or "Mean",
        "The oracle's gain": format_column(row, "oracle_gain", "points"),
        "Passed through the right answer": format_column(row, "gold", "percent"),
        "Passed through the control": format_column(row, "control", "percent"),
    }
    for row in abandoned.iter_rows(named=True)
)
mean = abandoned.row(by_predicate=pl.col("model").is_null(), named=True)
display_markdown(
    f"It happens, but not often: {mean['wrong_with_gold']:.0%} of the wrong responses passed through the right answer, and the oracle gains {format_quantity(mean['oracle_gain'], 'points', 1)}, "
    f"or {format_quantity(abandoned['oracle_gain'].max(), 'points', 1)} for the model that gains most. A response is far more likely to have abandoned the control. "
    "That comparison favours the control on hard questions, where the model hardly ever reaches the right answer. On the questions where more responses end on the right answer than on the control, "
    f"the two figures are {mean['solved_gold']:.0%} and {mean['solved_control']:.0%}, a difference of {format_column(mean, 'solved_excess', 'points')}. "
    "Intervals are 95%, over 90 questions, and answers are compared as strings."
)

# %% [markdown]
# So for these models, changing one's mind mostly means leaving a wrong answer. An answer that the model held for under 500 tokens can escape this test, and so can one that it wrote down but would not have given when forced.
#
# ## One frontier for tokens and time
#
# A budget is one *policy* for spending tokens on a question. Here are others, each of which we can replay on the stored responses.
#
# Early exit
# : Force an answer every 500 tokens, and stop the response once several in a row agree.
#
# Majority
# : Sample several responses at once, and take a {term}`majority vote`.
#
# Adaptive consistency
# : Sample them one at a time, until one answer is clearly ahead {cite:p}`aggarwal2023`.
#
# Shortest-first
# : Start several at once, let the first three to finish vote, and cancel the rest {cite:p}`hassid2025`.
#
# Our parallel vote
# : Start 12 at once, and count the answers as they arrive. Cancel the rest when one answer leads by 2, or when 7 have answered.
#
# Our online vote
# : The serial rule of {doc}`the voting chapter <16_voting>`.
#
# A policy has two costs. The *tokens* are all that it generates, in cancelled responses too, and they set the bill. The *latency* is the number of tokens that must be generated one after another, and it sets the wait. A majority
# waits for its longest response, while a serial rule waits for the sum of its responses. A policy is on the *frontier* if every cheaper one is less accurate.

# %% tags=["remove-input"]
design = result.samples.filter(kind="design_policy")
means = design.filter(pl.col("model").is_null())
family_labels = {
    "budget": "Budget",
    "early exit": "Early exit",
    "majority": "Majority",
    "adaptive consistency": "Adaptive consistency",
    "shortest-3": "Shortest-first",
    "online": "Our online vote",
    "parallel": "Our parallel vote",
}
fig, axes = create_figure(2, height=4, sharey=True)
for ax, cost in zip(axes, ("token_fraction", "latency_fraction"), strict=True):
    plot_reference_line(ax, policies.select_policy(means, policies.BASELINE)["accuracy"][0], "Majority of 64")
    for family, style in assign_series_styles(family_labels).items():
        rows = means.filter(pl.col("accuracy") > 0.2, family=family)
        size = 8 if rows.height == 1 else 3.5
        ax.plot(
            100 * rows[cost], rows["accuracy"], label=family_labels[family], markersize=size, lw=1, **style
        )
set_log_ticks(axes[0], [1, 3, 10, 30, 100])
set_log_ticks(axes[1], [30, 100, 300, 1000])
axes[0].set(xlabel="Tokens (% of a majority of 64)", ylabel="Accuracy")
axes[1].set(xlabel="Latency (% of a majority of 64)")
set_percent_ticks(axes[0])
axes[1].legend(frameon=False, loc="lower right")
display_figure(
    fig,
    caption="Accuracy against tokens (left) and against latency (right), as means over four sizes of Qwen3 on 90 questions. Along a line, the budget, the number of agreeing answers or the number of responses grows. "
    "Budgets and early exit trade accuracy for tokens along nearly the same curve. Votes that favour short responses come close to a majority of 64 on about a seventh of its tokens, "
    f"and only the parallel ones are also faster. A forced answer is charged {reasoning_probes.PROBE_TOKENS} tokens, and votes are averaged over 400 random orders. Policies below 20% are not shown. "
    f"Both of our rules were tuned on these models, which flatters them. {result.origin}",
    alt="Two panels of accuracy against cost for seven kinds of policy. The parallel vote is near the top of both at a low cost, and the serial votes are far to the right in latency.",
)

# %% [markdown]
# ## Does the parallel vote hold on other models?
#
# We chose the rule's three constants on the responses above, so its place in that figure proves little. We then fixed the rule, and scored it once on BoInf's eleven models, whose AIME responses no vote had been tuned on. The models
# are new, but AIME 24 and 25 are two of the same three contests.
#
# Our target was to come within 0.5 points of a majority of 64, on at most 15% of its tokens and 45% of its latency. For comparison, the table has shortest-first voting with one, three or five voters, each with the number of
# responses that brings its tokens nearest to ours.

# %% tags=["remove-input"]
held_out = result.samples.filter(kind="held_out_policy")
compared = {
    "Our parallel vote": policies.PARALLEL_VOTE,
    **{
        f"{name.capitalize()} of {size}": (name, size)
        for name, size in policies.find_equal_cost_policies(held_out)
    },
    "Majority of 9": ("majority", 9),
    "Our online vote": ("online", 15),
    "Adaptive consistency, up to 32": ("adaptive consistency", 32),
}
scores = {}
for label, policy in compared.items():
    rows = policies.select_policy(held_out, policy)
    scores[label] = (
        rows.row(by_predicate=pl.col("model").is_null(), named=True),
        rows.drop_nulls("model").sort("gain").row(0, named=True),
    )
display_table(
    {
        "Policy": label,
        "Gain over a majority of 64": format_column(mean, "gain", "points"),
        "On its worst model": format_quantity(worst["gain"], "points", 1),
        "Tokens": f"{mean['token_fraction']:.1%}",
        "Latency": f"{mean['latency_fraction']:.0%}",
    }
    for label, (mean, worst) in scores.items()
)
mean, worst = scores["Our parallel vote"]
by_model = policies.select_policy(held_out, policies.PARALLEL_VOTE).drop_nulls("model")
tuned = policies.select_policy(means, policies.PARALLEL_VOTE).row(0, named=True)
missed = policies.list_missed_targets(mean)
display_markdown(
    (
        f"**The parallel vote misses the target for {' and '.join(missed)}.**"
        if missed
        else "**The parallel vote meets the target.**"
    )
    + f" Its gain is {format_quantity(mean['gain'], 'points', 1)} here, against {format_column(tuned, 'gain', 'points')} where it was tuned. "
    f"It is within a point of the majority for {(by_model['gain'] >= -0.01).sum()} of the {by_model.height} models, and loses most on {worst['model']}. "
    f"On single models its tokens reach {by_model['token_fraction'].max():.1%} and its latency {by_model['latency_fraction'].max():.0%}. "
    "Intervals are 95%, over 60 questions."
)

# %% [markdown]
# At equal tokens, it is about as accurate as a plain majority or as shortest-first voting with five voters, and faster than both. Adaptive consistency keeps more accuracy, for more tokens and a far longer wait.
#
# Why does ours lose on some models? On a few questions, their quickest responses all give the same wrong answer, and only the slower ones get it right. A vote that stops at the first agreement never hears those. So replay a policy on
# your own model's responses before you use it: {doc}`the manual <../book/manual/deploy>` shows how to get this frontier from a log, and the code that runs the policy.
#
# ## The verdicts
#
# Back to the paper's claims. Accuracy is highest with no budget, and nothing is longer than that, so the {term}`verdict` on the inverted U is "not reproduced". There is then no peak whose
# position we could compare between models or questions, so the other two are inconclusive. In its place we report the budget
# at which a curve reaches 90% of its best accuracy.

# %% tags=["remove-input"]
summaries.display_findings(result.findings())

# %% [markdown]
# This does not refute the paper. Its short and long chains are both *complete* solutions, cut into coarser or finer {term}`steps <step>`. A forced stop leaves a solution unfinished, and no budget can make a response longer than the
# model chose.
#
# Two cautions apply. The smallest model solves few questions, so its curve describes easier ones than the largest model's does. And we had seen these curves before we fixed the tests,
# and before we decided that a curve which rises to no budget counts against the U.
#
# ## Takeaways
#
# - A reasoning model's long responses are more often wrong, but a difficult attempt can cause both the length and the error.
# - Only an assigned budget shows what a limit would do. Here, less thinking does not give more accuracy.
# - Use a budget to save tokens, and choose it from measured accuracy at each budget.
# - These models seldom abandon a right answer, so even a perfect rule for stopping gains little accuracy.
# - Cancelling a vote's slow responses saves both tokens and time, but loses accuracy on a model whose quick responses share a mistake.
#
# ## Exercises
#
# :::{exercise}
# :nonumber:
# Write `apply_hard_cap(tokens, correct, cap)`. It returns the accuracy and the mean number of tokens, when every response that exceeds `cap` is stopped there and counts as wrong. Can a hard cap ever raise accuracy?
# :::


# %% tags=["hide-cell"]
def apply_hard_cap(tokens, correct, cap):
    return (correct & (tokens <= cap)).mean(), np.minimum(tokens, cap).mean()


# %%
assert apply_hard_cap(tokens, correct, 4000)[0] == 0.5, "A stopped response is wrong; do not drop it."
assert apply_hard_cap(tokens, correct, 4000)[1] == 3000, "A stopped response still costs the cap."

# %% [markdown]
# :::{dropdown} Answer
# No. A hard cap can turn a right response into a wrong one, and never the reverse. It seems to help only if the stopped responses are dropped from the count, which brings back the misleading left panel. A forced answer could
# help, if the model would otherwise talk itself out of a right answer.
# :::
#
# :::{exercise}
# :nonumber:
# Does a budget help on *some* questions? The rows of `result.samples` whose `kind` is `"question"` give the `accuracy` of each `model` on each `dataset` and `question`, at each `budget`. No limit is a `budget` of `np.inf`. Write
# `count_helped_questions(model, budget)`: the number of questions with a higher accuracy at `budget` than with no limit. Would the same questions gain again on new responses?
# :::


# %% tags=["hide-cell"]
def count_helped_questions(model, budget):
    rows = result.samples.filter(kind="question", model=model).sort("dataset", "question")
    return (rows.filter(budget=budget)["accuracy"] > rows.filter(budget=np.inf)["accuracy"]).sum()


# %%
assert count_helped_questions("Qwen3-8B", np.inf) == 0, "Count strict gains only."
helped_count = count_helped_questions("Qwen3-8B", 16_000)
assert 0 < helped_count < 90, "Compare the same question at both budgets."
print(f"A budget of 16,000 tokens helps on {helped_count} of 90 questions.")

# %% [markdown]
# :::{dropdown} Answer
# Not all of them. Each accuracy comes from a limited number of responses, so some questions gain by luck, and picking the ones that gained selects that luck. This is the second trap of
# {doc}`the chapter on the paper's statistics <15_is_the_u_real>`. To confirm a gain, pick the questions on half of the responses and score them on the other half.
# :::
