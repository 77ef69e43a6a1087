# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
#   studies: [scaling]
# ---

# %% [markdown]
# # The theory against trained models (Section 4, Appendix H.2)
#
# {doc}`The paper's theory <23_optimal_length>` predicts accuracy from two error rates. One is $\sigma$, the chance
# of miscopying a token of a {term}`sub-question`. The other is $E$, the chance of a wrong {term}`sub-answer`. The
# paper assumes a formula for each, and never measures them. Are its formulas right?
#
# **In this chapter** you will learn how to measure both rates on the models of
# {doc}`the scaling chapter <04_scaling>`, and how to judge a theory by curves that it has not seen.
#
# **The answer.** Multiplying the steps' chances of success works well, but the two rates do not follow the paper's
# straight lines.
#
# The page takes about ten seconds, from a {term}`recorded table`.

# %% tags=["parameters"]
profile = None  # None reads the recorded table; "smoke", "laptop", "gpu" or "paper" computes the study
reliable = 0.9  # the paper's epsilon: how often a step must be right to lie within the boundary M

# %% tags=["remove-input"]
import numpy as np
import polars as pl
from matplotlib.ticker import PercentFormatter

from cotlen import results, theory
from cotlen.book import display_figure, display_markdown, display_table, summaries
from cotlen.claims import CLAIMS
from cotlen.plots import (
    create_figure,
    get_ordered_styles,
    plot_predicted_accuracy,
    plot_with_interval,
    set_percent_ticks,
)
from cotlen.stats import Estimate, format_quantity
from cotlen.studies import scaling
from cotlen.theory import laws, step_errors

# %% [markdown]
# ## The idea
#
# Show a model the right chain, and ask at each token whether it would have written that token. This is
# {term}`teacher forcing`. It gives the error rate of every step when all before it was right. If the theory holds,
# the steps' chances of success multiply.
#
# For example, suppose that one copied token in 200 is wrong, and one sub-answer in 20. Then a chain of 4 steps, for
# a sum of 12 additions, has this chance of containing no error:

# %%
round(theory.compute_chain_accuracy(4, T=12, sigma=1 / 200, E=1 / 20), 2)

# %% [markdown]
# ## The two error rates
#
# The theory assumes $\sigma = T/C$, where $T$ is the {term}`difficulty` and $C$ is a constant. So copying should
# get harder in proportion to the length of the question, and depend on neither the {term}`step size` $t$ nor the
# model. It also assumes $E = t/M$, where $M$ measures the model's ability. So doubling the step size should double
# the errors of adding.

# %% tags=["remove-input"]
result = results.load("scaling", profile)
setup = scaling.SETUPS[result.profile]
base_model = str(setup.base.size)
samples_by_model = {str(size): result.select_samples(size) for size in setup.model_sizes}
sigma = step_errors.estimate_sigma(samples_by_model[base_model])
sigmas = sigma.estimate_statistic()

# %% tags=["remove-input"]
fig, (left, right) = create_figure(2)
for i, style_kwargs in enumerate(get_ordered_styles(len(sigma.difficulties))):
    plot_with_interval(
        left,
        sigma.step_sizes,
        *sigmas[i].clip_interval(),
        label=f"$T$ = {sigma.difficulties[i]}",
        **style_kwargs,
    )
for (name, rows), style_kwargs in zip(
    samples_by_model.items(), get_ordered_styles(len(samples_by_model)), strict=True
):
    plot_with_interval(
        right,
        sigma.step_sizes,
        *step_errors.estimate_answer_error(rows).estimate_statistic()[-1].clip_interval(),
        label=name,
        **style_kwargs,
    )
left.set(xlabel="Step size $t$", ylabel=r"$\sigma$ (tokens miscopied)", title=f"Sub-questions, {base_model}")
right.set(
    xlabel="Step size $t$", ylabel="$E$ (sums wrong)", title=f"Sub-answers, $T$ = {sigma.difficulties[-1]}"
)
for ax in (left, right):
    set_percent_ticks(ax)
    ax.legend(frameon=False, fontsize="small")
display_figure(
    fig,
    caption="Error rates (up) against the step size (across), with 95% intervals. Left: miscopied tokens, with a curve for each "
    "difficulty. Right: wrong sub-answers, with a curve for each model size, written as layers x width. "
    f"The theory expects flat lines on the left, and straight lines through zero on the right. On the hardest "
    f"questions sigma goes from {format_quantity(sigmas[-1, 0], 'percent', 1)} at the smallest step to {format_quantity(sigmas[-1, -1], 'percent', 1)} at the "
    f"largest. {result.describe_method(*samples_by_model)}",
    alt="Left: sub-question error rate against step size for each difficulty. Right: sub-answer error rate for each model.",
)

# %% [markdown]
# The table puts a number on each assumption. Its $\sigma$ is a mean over the step sizes of the left panel. Its headers say what each ratio would be if the paper's formulas held.
# The last column is the paper's *reasoning boundary* $M$: the largest step size at which sub-answers are still
# right 90% of the time. It cannot exceed the largest size that we trained.

# %% tags=["remove-input"]
middle_step = len(sigma.step_sizes) // 2
table_rows = []
for name, rows in samples_by_model.items():
    by_difficulty = step_errors.estimate_sigma(rows).estimate_statistic(lambda rates: rates.mean(axis=-1))
    errors = step_errors.estimate_answer_error(rows).estimate_statistic().value[-1]
    sigma_ratio = by_difficulty.value[-1] / by_difficulty.value[0]
    boundary = step_errors.estimate_boundary(rows, reliable).clip_interval(0, sigma.step_sizes[-1])
    table_rows.append(
        {
            "Model": name,
            rf"$\sigma$ at $T$ = {sigma.difficulties[-1]}": format_quantity(by_difficulty[-1], "percent", 2),
            rf"$\sigma$, hardest over easiest (if linear, {sigma.difficulties[-1] / sigma.difficulties[0]:.1f})": format_quantity(
                sigma_ratio, "times", 1
            ),
            f"$E({2 * middle_step})/E({middle_step})$ (if linear, 2)": format_quantity(
                errors[2 * middle_step - 1] / errors[middle_step - 1], "times", 1
            ),
            "$M$": format_quantity(Estimate(*boundary), "additions", 1),
        }
    )
display_table(table_rows)

# %% [markdown]
# (paper-appendix-h-2)=
# ## The loss ratios of Appendix H.2
#
# The paper defends its formula for $\sigma$ with the {term}`loss`, which is small when a model is sure and right.
# Between $t = 1$ and $t = 12$, it reports, the loss on sub-questions changes about 3 times, and the loss on
# sub-answers about 10,000 times. And its smallest and largest models have almost the same loss on sub-questions.
#
# We test all three statements. The loss on sub-questions counts as flat in $t$ if it changes no more than the
# paper's own 3 times, and two models count as alike within a factor of 1.5. Losses are stored as the mean of each
# {term}`cell`, so these intervals cover {term}`seeds <seed>` only.


# %% tags=["remove-input"]
def format_loss_ratio(rows, part):
    log_ratio = step_errors.estimate_log_loss_ratio(rows, part)
    return format_quantity(Estimate(*(10**x for x in log_ratio.clip_interval(0, np.inf))), "times")


display_table(
    {
        "Model": name,
        "Sub-question loss ratio": format_loss_ratio(rows, "subquestion"),
        "Sub-answer loss ratio": format_loss_ratio(rows, "subanswer"),
        "Sub-question loss": format_quantity(rows["subquestion_loss"].mean(), "nats", 3),
    }
    for name in samples_by_model
    for rows in [result.select_samples(name, setup.hard_difficulties)]
)
summaries.display_study_findings(
    result, claims=[claim.id for claim in CLAIMS if claim.chapter == "30_theory_on_models"]
)

# %% [markdown]
# ## Are the steps independent?
#
# A chain is *exact* if all its tokens are right. Give every step its own measured chance of success, and multiply.
# If steps fail independently, as coin tosses do, the product equals the share of exact chains.

# %% tags=["remove-input"]
checks = {name: step_errors.compare_with_independence(rows) for name, rows in samples_by_model.items()}

# %% tags=["remove-input"]
fig, (left, right) = create_figure(2)
for (name, check), style_kwargs in zip(checks.items(), get_ordered_styles(len(checks)), strict=True):
    left.scatter(check["independent"], check["exact"], s=14, label=name, **style_kwargs)
    guess_rates = (
        check.group_by("step_size")
        .agg(guess_rate=pl.col("correct_despite_error").sum() / (1 - pl.col("exact")).sum())
        .sort("step_size")
    )
    right.plot(guess_rates["step_size"], guess_rates["guess_rate"], markersize=4, **style_kwargs)
left.plot([0, 1], [0, 1], "--", color="0.45", label="Independent steps")
right.axhline(laws.CHANCE_ACCURACY, linestyle="--", color="0.45")
left.set(xlabel="Product over steps", ylabel="Share of exact chains")
right.set(xlabel="Step size $t$", ylabel="Right answers among inexact chains", ylim=(0, None))
left.legend(frameon=False, fontsize="small")
for ax in (left, right):
    set_percent_ticks(ax)
left.xaxis.set_major_formatter(PercentFormatter(1))
excess = checks[base_model]["exact"] - checks[base_model]["independent"]
display_figure(
    fig,
    caption="Left: the measured share of exact chains (up) against the share that independent steps predict (across). Right: how "
    "often a chain with an error still ends on the right answer, by step size. "
    f"Each point on the left is one difficulty and step size, averaged over seeds. For the {base_model} model exact chains exceed the product "
    f"by {format_quantity(excess.mean(), 'points', 1)} on average and {format_quantity(excess.max(), 'points', 1)} at most. The dashed line on the right is pure luck, 10%. {result.origin}",
    alt="Left: exact chains against the product of step rates, around the diagonal. Right: lucky answers by step size.",
)

# %% [markdown]
# A point above the diagonal means that errors cluster: some questions are hard at several steps, which leaves more
# chains with no error at all. On the right, a value above 10% means that many errors are harmless. A sub-question
# with two digits swapped has the same sum.
#
# ## Predicting curves
#
# A formula with enough free numbers can match any curve. The real test is to predict curves that played no part in
# the fit. So we fit each candidate formula, or *law*, to the first, third and fifth difficulty, and *hold out* the
# other two.
#
# Each model gets its own parameters. The fit matches accuracy and $E$ together, and assumes that a chain with an
# error is still right one time in ten. The paper's law has two parameters, $C$ and $M$. Its rivals have four: they
# let $E$ grow as a power of $t$, and differ in how the risk of miscopying grows. We choose the rival that fits best
# *before* looking at the held-out difficulties. In the table of best step sizes below, each length is represented by its smallest
# step size, which need not be the highest mark in the figure.

# %% tags=["remove-input"]
fitting_difficulties, held_out_difficulties = setup.difficulties[::2], setup.difficulties[1::2]
fitting_samples = {name: result.select_samples(name, fitting_difficulties) for name in samples_by_model}
errors = {
    law.name: laws.compute_fitting_error(law, list(fitting_samples.values()))
    for law in (laws.LINEAR, *laws.CANDIDATES)
}
selected_law = min(laws.CANDIDATES, key=lambda law: errors[law.name])

# %% tags=["remove-input"]
display_table(
    {
        "Law": law.name,
        "Chance of no error": f"${law.formula}$",
        "Mean error when fitting": format_quantity(errors[law.name], "points", 1),
    }
    for law in (laws.LINEAR, *laws.CANDIDATES)
)
display_markdown(
    f"The chosen law is **{selected_law.name}**. Only it and the paper's law meet the held-out difficulties, $T$ = {', '.join(map(str, held_out_difficulties))}."
)

# %% tags=["remove-input"]
compared_laws = (laws.LINEAR, selected_law)
fits = {
    (law.name, name): law.fit(fitting_samples[name]) for law in compared_laws for name in samples_by_model
}
scores = {
    law.name: pl.concat(
        laws.score_law(
            law, fits[law.name, name], result.select_samples(name, held_out_difficulties)
        ).with_columns(model=pl.lit(name))
        for name in samples_by_model
    )
    for law in compared_laws
}

# %% tags=["remove-input"]
held_out = {name: result.cells(name, held_out_difficulties) for name in samples_by_model}
predictions = {
    law.name.capitalize(): {
        name: law.predict_accuracy(fits[law.name, name], outcomes) for name, outcomes in held_out.items()
    }
    for law in reversed(compared_laws)
}
fig = plot_predicted_accuracy(held_out, predictions)
linear_scores, selected_scores = (scores[law.name] for law in compared_laws)
display_figure(
    fig,
    caption="Accuracy (up) against the step size (across) at the held-out difficulties, with a panel for each model. Marks with 95% "
    "intervals are measurements, dotted lines the paper's law, and dashed lines the chosen law. "
    f"The paper's law misses accuracy by {format_quantity(linear_scores['error'].mean(), 'points', 1)} on average, and the "
    f"chosen law by {format_quantity(selected_scores['error'].mean(), 'points', 1)}. {result.describe_method(*samples_by_model)}",
    alt="Measured accuracy against step size at the held-out difficulties, with both laws' predictions, for each model.",
)
display_table(
    {
        "Model": selected_row["model"],
        "$T$": selected_row["difficulty"],
        "Best $t$ ($N^*$)": f"{selected_row['measured_step']} ({selected_row['measured_length']})",
        "Paper's law": f"{linear_row['predicted_step']} ({linear_row['predicted_length']})",
        "Its error": format_quantity(linear_row["error"], "points", 1),
        "Chosen law": f"{selected_row['predicted_step']} ({selected_row['predicted_length']})",
        "Its error ": format_quantity(selected_row["error"], "points", 1),
    }
    for linear_row, selected_row in zip(linear_scores.to_dicts(), selected_scores.to_dicts(), strict=True)
)
display_table(
    (
        {
            "Model": name,
            **{
                f"${p}$": float(v)
                for p, v in zip(selected_law.initial_parameters, fits[selected_law.name, name], strict=True)
            },
        }
        for name in samples_by_model
    ),
    1,
)

# %% [markdown]
# ## How well do the laws predict?


# %% tags=["remove-input"]
def count_within_one_step(score):
    return int(((score["predicted_step"] - score["measured_step"]).abs() <= 1).sum())


display_markdown(
    f"We aimed to predict accuracy within 5 points on average, and the best step size within 1. The chosen law's error is "
    f"{format_quantity(selected_scores['error'].mean(), 'points', 1)}, and its best step size is within 1 in {count_within_one_step(selected_scores)} of {len(selected_scores)} cases. For the paper's "
    f"law the figures are {format_quantity(linear_scores['error'].mean(), 'points', 1)} and {count_within_one_step(linear_scores)} of {len(linear_scores)}."
)
mean_sigmas = sigmas.value.mean(axis=1)
display_markdown(
    f"Of the assumptions, on the {base_model} model: multiplying the steps' own rates misses the share of exact chains, in either direction, by "
    f"{format_quantity(excess.abs().mean(), 'points', 1)} on average (independence says 0). On the hardest questions $\\sigma$ is "
    f"{sigmas.value[-1, 0] / sigmas.value[-1, -1]:.1f} times as large at the smallest step as at the largest (the theory says 1), "
    f"and it grows {mean_sigmas[-1] / mean_sigmas[0]:.1f} times as $T$ grows {sigma.difficulties[-1] / sigma.difficulties[0]:.1f} times. "
    f"$E$ rises like $t$ to the power {fits[selected_law.name, base_model][1]:.1f} (the theory says 1)."
)

# %% [markdown]
# The paper's law has a limit that no fit can remove. With $E = t/M$, the $T/t$ sub-answers of a chain carry a total
# risk of about $T/M$, however the sum is cut up. So large steps cost little until $t$ nears $M$. A steep fall at
# short lengths needs an $E$ that curves upwards. Note also that our held-out difficulties lie between the fitted
# ones, so they do not test extrapolation.
#
# ## Takeaways
#
# - Teacher forcing measures each step alone, which turns the theory's assumptions into things that we can check.
# - The theory's structure, a product over steps, is more useful than its particular formulas.
# - Judge a law by data that it was not fitted to, and choose it before you look at those data.
#
# ## Exercises
#
# :::{exercise}
# :nonumber:
# Show that limit. Write `compute_all_correct_probability(N, T, M)`: the chance that all $N$ sub-answers are right
# when $E = T/(NM)$. What does it tend to as $N$ grows?
# :::


# %% tags=["hide-cell"]
def compute_all_correct_probability(N, T, M):
    return (1 - T / (N * M)) ** N


# %%
assert np.isclose(compute_all_correct_probability(10**6, 12, 24), np.exp(-0.5)), (
    "Each of the N steps has T / N operators."
)

# %% [markdown]
# :::{dropdown} Answer
# It is $(1 - T/(NM))^N$, which rises towards $e^{-T/M}$ and never to 1. Under the paper's law, even infinitely many
# tiny steps cannot make the adding safe.
# :::

# %% [markdown]
# :::{exercise}
# :nonumber:
# Change the experiment so that the law must extrapolate. Write `split_by_difficulty(model)`: that model's rows to fit on, and
# its rows at the hardest difficulty to score on.
# :::


# %% tags=["hide-cell"]
def split_by_difficulty(model):
    return result.select_samples(model, setup.difficulties[:-1]), result.select_samples(
        model, setup.difficulties[-1:]
    )


# %%
easier, hardest = split_by_difficulty(base_model)
assert easier["difficulty"].max() < hardest["difficulty"].min(), (
    "Leave the hardest difficulty out of the fit."
)
error = laws.score_law(selected_law, selected_law.fit(easier), hardest)["error"].item()
display_markdown(
    f"The error is {format_quantity(error, 'points', 1)}. The law was chosen with this difficulty in view, so that figure flatters it."
)

# %% [markdown]
# :::{dropdown} Answer
# Compare this error with the one on the held-out difficulties above. Predicting beyond the data is usually harder
# than predicting between them, because a slightly wrong exponent matters more the further it is carried.
# :::
