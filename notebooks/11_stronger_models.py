# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
#   studies: [skills, scaling]
# ---

# %% [markdown]
# # When a stronger model wants shorter chains (beyond the paper)
#
# The paper says that the {term}`best length` falls as models get stronger. In {doc}`the scaling chapter <04_scaling>`
# our larger models followed that law under only one of two ways of training. But a model can be strong in two ways: it can *add* more numbers at once,
# and it can *copy* them from the question more reliably. A larger model may get either, or both.
#
# **In this chapter** you will learn what the theory predicts for each skill, how to improve one skill while holding
# the other, and why a result should be checked under a second way of training.
#
# **The answer.** Better adding shortens the best chain and better copying lengthens it, as the theory predicts, though our
# shifts are a fraction of a step, and the second is barely measurable under one of our two training recipes. A third layer can buy
# either skill, depending on the recipe, and the best length then moves in that skill's direction.
#
# The page reads {term}`recorded tables <recorded table>` in a few seconds. Computing them takes about two hours on two cores.

# %% tags=["parameters"]
profile = None  # None reads the recorded tables; "smoke", "laptop", "gpu" or "paper" computes the studies

# %% tags=["remove-input"]
import math

import numpy as np

from cotlen import peaks, results, theory
from cotlen.book import display_figure, display_markdown, display_table, summaries
from cotlen.plots import plot_accuracy_by_model
from cotlen.stats import format_quantity
from cotlen.studies import recipes, scaling, skills

Tuned = skills.Tuned

# %% [markdown]
# ## The prediction
#
# The paper's {doc}`error model <23_optimal_length>` has one number for each skill. $M$ is the most additions that the
# model can do in a step, and $C$ sets how rarely it miscopies. The paper lets only $M$ vary between models. Here is the
# best length $N^*$ of an invented model, and of two that are stronger by half in one skill.

# %%
strengths = {"As it is": (8, 200), "Better at adding": (12, 200), "Better at copying": (8, 300)}
display_table(
    {"Model": name, "$N^*$": format_quantity(theory.optimal_length(M=M, T=18, C=C), "steps", 1)}
    for name, (M, C) in strengths.items()
)

# %% [markdown]
# Better adding makes large steps safer, so the best chain gets shorter. Better copying makes each extra step cheaper, so
# it gets longer. We fixed these two signs, and the tests below, before the runs that we report.
#
# ## One skill at a time
#
# We take a trained model and *fine-tune* it: we train it for a sixth as long again, at a third of the
# {term}`learning rate`. To improve adding, the {term}`sub-answers <sub-answer>` are trained on the right digits, as usual. Every
# other token is trained on the *original model's own predictions*, mistakes included. That is called *distillation*, and it
# holds copying where it was. To improve copying, we swap the two. The model's size never changes.
#
# First we check that this did what we meant. The table gives the factor by which each kind of error changed, on the three
# harder difficulties. It compares each model with its own original, on the same questions. We did everything twice, with our
# default training recipe and with {doc}`a more basic one <../book/manual/training>`.

# %% tags=["remove-input"]
result = results.load("skills", profile)
variants = {"Default": lambda model: model}
if result.has_models(recipes.BasicRecipe(Tuned())):
    variants["Basic"] = recipes.BasicRecipe
tuned_models = {
    (recipe, skill): with_recipe(Tuned(skill))
    for recipe, with_recipe in variants.items()
    for skill in skills.SKILLS
}


def format_factor(log_change):
    return format_quantity(log_change.transform(math.exp2), "times", 2)


display_table(
    {
        "Recipe": recipe,
        "Fine-tuned on": skill,
        "Wrong sums": format_factor(skills.estimate_log_error_change(result, model, "adding")),
        "Miscopied tokens": format_factor(skills.estimate_log_error_change(result, model, "copying")),
    }
    for (recipe, skill), model in tuned_models.items()
)
display_markdown(result.describe_method(*tuned_models.values()))

# %% [markdown]
# In our recorded runs the hold is not perfect. The other skill gets slightly *worse*, and that pushes the best length in the
# predicted direction too. So a part of each shift below is due to the other skill. The verdicts allow for less than half as large
# a change, and fine-tuning on copying with the default recipe comes close to that limit.
#
# ## The peak moves both ways

# %% tags=["remove-input"]
curves = {"Original": Tuned(), "Better adding": Tuned("adding"), "Better copying": Tuned("copying")}
display_figure(
    plot_accuracy_by_model({name: result.cells(model) for name, model in curves.items()}),
    caption="Accuracy (up) against the number of steps (across), with a panel for each difficulty T, under the default recipe. Bands "
    "are 95% intervals, and rings mark the most accurate length. The bands overlap because seeds differ. The table below compares each "
    f"seed with itself, which is far more precise. {result.describe_method(*curves.values())}",
    alt="Accuracy against the number of steps, before fine-tuning and after fine-tuning on adding or on copying.",
)

# %% [markdown]
# The table gives the factor by which $N^*$ changed. As in the scaling chapter, $N^*$ is the top of a fitted parabola, so it can move
# while a ring stays where it was, as all the rings of our recorded runs do. The last two columns repeat the estimate on the odd {term}`seeds <seed>` and on the even ones,
# which share no model.

# %% tags=["remove-input"]
seed_sets = {"All seeds": result}
if len(result.get_seeds(Tuned())) > 1:
    seed_sets |= dict(zip(("Odd seeds", "Even seeds"), result.split_seeds(), strict=True))
changes = {
    key: {name: skills.estimate_log_length_change(subset, model) for name, subset in seed_sets.items()}
    for key, model in tuned_models.items()
}
display_table(
    {
        "Recipe": recipe,
        "Skill": skill,
        "Predicted": "below 1" if skills.PREDICTED_SIGNS[skill] < 0 else "above 1",
        **{name: format_factor(change) for name, change in estimates.items()},
    }
    for (recipe, skill), estimates in changes.items()
)
seed_signs = [
    np.sign(skills.estimate_log_length_change(result.select_seeds([seed]), model).value)
    == skills.PREDICTED_SIGNS[skill]
    for (_, skill), model in tuned_models.items()
    for seed in result.get_seeds(model)
]
adding_outcomes = result.cells(Tuned("adding"))
is_at_edge = np.isclose(
    [
        peaks.fit_best_lengths(result.select_seeds([seed]).cells(Tuned("adding")))
        for seed in result.get_seeds(Tuned())
    ],
    adding_outcomes.lengths.min(axis=1),
)
display_markdown(
    f"Taken one by one, {sum(seed_signs)} of the {len(seed_signs)} fine-tuned models moved in the predicted direction. "
    f"With better adding under the default recipe, {is_at_edge.sum()} of the {is_at_edge.size} fitted peaks (one for each seed and "
    "difficulty) lie at the shortest chain that we test. They can fall no further, so that shift may be understated."
)

# %% [markdown]
# ## The verdicts
#
# A claim needs a factor of 1.11 under the default recipe, and the same direction under the basic one. Its skill must have clearly
# improved, and the other skill must have changed by less than half as much, on a log scale. One other seed, with the default recipe,
# was the pilot. Only the direction is required of the basic recipe: on its own, its recorded shift for copying would be too small to count.

# %% tags=["remove-input"]
summaries.display_study_findings(result)

# %% [markdown]
# ## So what does a third layer buy?
#
# A deeper model should want shorter chains only if its extra layer goes into adding. That may depend on how it is
# trained, so we cross depth with the recipe, on the same seeds. The table describes each kind of model, on the harder difficulties.

# %% tags=["remove-input"]
setup = scaling.SETUPS[result.profile]
depth_result = results.load("scaling", profile).select_seeds(setup.paired_seeds or setup.seeds)
depths = (setup.depths[0], setup.depths[-1])


def select_outcomes(model):
    return depth_result.cells(model, setup.hard_difficulties)


display_table(
    {
        "Recipe, layers": f"{recipe}, {size.layers}",
        "Wrong sums": format_quantity(scaling.estimate_adding_error(depth_result, model), "percent", 0),
        "Miscopied tokens": format_quantity(
            scaling.estimate_copying_error(depth_result, model), "percent", 1
        ),
        "$N^*$": format_quantity(
            peaks.estimate_mean_log_length(select_outcomes(model), fitted=True).transform(math.exp2),
            "steps",
            1,
        ),
    }
    for recipe, with_recipe in variants.items()
    for size in depths
    for model in [with_recipe(size)]
)
depth_models = [with_recipe(size) for with_recipe in variants.values() for size in depths]
depth_changes = {
    recipe: peaks.estimate_log_length_difference(
        *(select_outcomes(with_recipe(size)) for size in reversed(depths))
    )
    for recipe, with_recipe in variants.items()
}
factors = " and by ".join(
    f"{format_factor(change)} with the {recipe.lower()} recipe" for recipe, change in depth_changes.items()
)
display_markdown(
    f"{depth_result.describe_method(*depth_models)}\n\nSeed by seed, more depth changes $N^*$ by {factors}. "
    "The paper's law needs a factor below 1."
)

# %% [markdown]
# In the recorded runs, the 2-layer model of the basic recipe is poor at adding. A third layer repairs that, and the best chain gets
# shorter, as in the paper. The default recipe already teaches 2 layers to add, so the third layer goes into copying, and the best
# chain gets longer. The two 3-layer models end up much alike: what differs is the weakness that they started from.
#
# That reading comes from the table, and is not a test. Six seeds are few, and the default recipe's interval only just excludes 1.
# The cards of {doc}`the scaling chapter <04_scaling>` use all the seeds that we have, and give the reciprocal, the small model's
# $N^*$ over the large one's. Since the sign depends on the recipe, they leave the size law inconclusive.
#
# ## Takeaways
#
# - "Stronger" is not one direction. Better adding shortens the best chain, and better copying lengthens it.
# - So a model's size alone does not tell you its best length. Measure which kind of error it makes.
# - To test one cause, change it and hold the others, and then check that they really held.
# - Comparing a model with its own original removes most of the noise from seeds.
#
# ## Exercises
#
# :::{exercise}
# :nonumber:
# A model with $M = 8$ and $C = 200$ improves its adding to $M = 9$. How good must its copying become for $N^*$ to
# stay where it was, at $T = 18$? Write `find_balancing_copying(M)`, which returns the smallest whole $C$ that does it. Use
# `theory.optimal_length(M=..., T=..., C=...)`.
# :::


# %% tags=["hide-cell"]
def find_balancing_copying(M):
    original_length = theory.optimal_length(M=8, T=18, C=200)
    return next(C for C in range(200, 10_000) if theory.optimal_length(M=M, T=18, C=C) >= original_length)


# %%
C = find_balancing_copying(9)
before, below, after = theory.optimal_length(M=np.array([8, 9, 9]), T=18, C=np.array([200, C - 1, C]))
assert below < before <= after, "Find the first C at which the best length is back."
print(C)

# %% [markdown]
# :::{dropdown} Answer
# It takes a larger relative gain in copying than in adding. $N^*$ is proportional to $1/M$, but grows only about as the square root of $C$. In
# the theory, equal gains in both skills therefore shorten the best chain.
# :::
#
# :::{exercise}
# :nonumber:
# How much did pairing help? `peaks.estimate_mean_log_length(result.cells(model), fitted=True)` estimates $\log_2 N^*$ for one
# kind of model, and subtracting two such estimates treats them as independent. Write `estimate_unpaired_change(skill)`, for
# `Tuned(skill)` minus `Tuned()`.
# :::


# %% tags=["hide-cell"]
def estimate_unpaired_change(skill):
    tuned, original = (
        peaks.estimate_mean_log_length(result.cells(model), fitted=True) for model in (Tuned(skill), Tuned())
    )
    return tuned - original


# %%
unpaired, paired = estimate_unpaired_change("adding"), changes["Default", "adding"]["All seeds"]
assert np.isclose(unpaired.value, paired.value), "Subtract the original from the fine-tuned model."
display_markdown(f"Unpaired, the factor is {format_factor(unpaired)}. Paired, it is {format_factor(paired)}.")

# %% [markdown]
# :::{dropdown} Answer
# The estimates are equal, and only the intervals differ. The unpaired one includes all the differences between seeds, although a
# fine-tuned model shares those with its original.
# :::
