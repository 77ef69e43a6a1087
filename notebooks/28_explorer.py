# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Explore the error model (Equation 2, Corollary 4.3)
#
# A formula is easier to believe once you have moved it. This page draws the accuracy of
# {doc}`the paper's linear model <23_optimal_length>` against the {term}`length` of the chain, with a slider for each
# of its three parameters. What does each one do to the peak?
#
# **In this chapter** you will learn to predict how the {term}`best length` and the width of its peak respond to the
# model and the task.
#
# **The answer.** A stronger model moves the peak to shorter chains, while a harder task or safer copying moves it to
# longer ones, except for the very hardest tasks.
#
# The curves are computed in a few seconds when the page is built, so the sliders work without Python or a network.
#
# ## The sliders
#
# - $M$ is the model's strength: the most operators that it can handle in one {term}`step`.
# - $T$ is the {term}`difficulty`: the number of operators in the question.
# - $C$ is the greatest difficulty in training. A {term}`token` is miscopied with probability $T/C$, so a larger $C$
#   makes copying safer.

# %% tags=["parameters"]
boundaries = [1, 2, 3, 4, 5, 6, 8, 10, 12]  # M
operators = [4, 8, 16, 24, 32, 40, 48, 56, 64, 72, 76, 79]  # T
limits = [80, 100, 150, 200, 400, 800]  # C
start = [6, 24, 80]

# %% tags=["remove-input"]
import numpy as np
from IPython.display import HTML

from cotlen import theory
from cotlen.theory import render_explorer

HTML(render_explorer(M=boundaries, T=operators, C=limits, start=start))

# %% [markdown]
# The horizontal axis is the number of steps $N$, on a log scale. The dashed curve is the probability of a flawless
# chain,
#
# $$
# \begin{aligned}
# A(N) = {} & \left(1 - \frac{T}{C}\right)^{2T + N} \\
# & \times \left(1 - \frac{T}{NM}\right)^N.
# \end{aligned}
# $$
#
# The first factor is the probability of copying all $2T + N$ tokens rightly, and the second that of getting all $N$
# {term}`sub-answers <sub-answer>` right. The curve is divided by its own peak, because the peak's height changes by
# many orders of magnitude. The faint dotted curve stays at the starting position for comparison. Like the paper, we
# allow a step to hold a fraction of an operator, so the best {term}`step size` $t^*$ can be below 1.
#
# ## What to try
#
# Predict each result before you move the slider.
#
# - **Double $M$.** The best length halves, and each step holds twice as many operators.
# - **Raise $T$.** The peak moves right and narrows, so a wrong length costs more. At $C = 80$ it turns back on the
#   last stop, past the range in which the {doc}`scaling laws <24_scaling_laws>` hold.
# - **Raise $C$.** Tokens become safer, so extra steps are cheap, and the peak moves right and widens.
# - **Watch the peak accuracy.** It is tiny unless $C$ is far above $T$, because each of the $2T + N$ tokens fails
#   with probability $T/C$.
#
# ## Takeaways
#
# - The best length balances two costs. $M$ sets the cost of a large step, and $T/C$ the cost of an extra one.
# - Choosing the right length matters most on hard tasks, where the peak is narrow.
# - The model's shape is more believable than its height. A network that solves such tasks must have a much smaller
#   token error than $T/C$, if $C$ is the greatest difficulty in training.
#   {doc}`A later chapter <30_theory_on_models>` measures the real errors.
#
# ## Exercises
#
# :::{exercise}
# :nonumber:
# Is it worse to take half the best number of steps, or twice as many? Write
# `compute_relative_accuracy(ratio, M, T, C)`: the fraction of the peak accuracy that is left at `ratio` times the
# best length. Use `theory.accuracy(N, M=M, T=T, C=C)` and `theory.optimal_length(M=M, T=T, C=C)`.
# :::


# %% tags=["hide-cell"]
def compute_relative_accuracy(ratio, M, T, C):
    optimum = theory.optimal_length(M=M, T=T, C=C)
    return theory.accuracy(ratio * optimum, M=M, T=T, C=C) / theory.accuracy(optimum, M=M, T=T, C=C)


# %%
assert np.isclose(compute_relative_accuracy(1, 6, 8, 80), 1), (
    "Divide by the accuracy at the real optimum, not the whole one."
)
assert compute_relative_accuracy(0.5, 6, 8, 80) < compute_relative_accuracy(2, 6, 8, 80) < 1, (
    "Scale N*, not T. Too short should cost more here."
)

# %% [markdown]
# :::{dropdown} Answer
# At the check's setting, half as many is worse. Halving the length doubles the step size and pushes it towards the
# boundary $M$, where accuracy drops to zero. Doubling the length only adds tokens, each at a fixed price.
# :::
#
# :::{exercise}
# :nonumber:
# Write `compute_limit(size, M, T)`: the $C$ at which the best step holds `size` operators. Compare your answer with
# the sliders. Start from the condition for the peak,
#
# $$v - \log(1 + v) = -\log(1 - T/C),$$
#
# where $v$ is the odds of a wrong sub-answer.
# :::


# %% tags=["hide-cell"]
def compute_limit(size, M, T):
    v = size / (M - size)
    return T / (1 - (1 + v) * np.exp(-v))


# %%
size = theory.best_step_size(M=6, T=24, C=compute_limit(2, 6, 24))
assert np.isclose(size, 2), "v is the odds E/(1 - E) of a wrong answer, where E = size/M."

# %% [markdown]
# :::{dropdown} Answer
# A step of size $t$ has the error $E = t/M$, so its odds are $v = t/(M - t)$. Exponentiating the condition gives
# $1 - T/C = (1 + v)\,e^{-v}$, which we solve for $C$. Smaller best steps need a larger $C$: many steps pay only if
# copying is safe.
# :::
