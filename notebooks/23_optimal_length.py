# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # A formula for the best length (Section 4, Theorem 4.2)
#
# The experiments measure how accuracy changes with the {term}`length` of a {term}`chain of thought`. They do not say
# *why* it should rise and then fall. Section 4 of the paper offers an explanation: small steps are easy, but every
# step is one more chance of an error. Is that enough to produce a peak, and where would the peak be?
#
# **In this chapter** you will learn the paper's model of errors, derive its formula for accuracy (Proposition 4.1),
# and solve it for the {term}`best length` (Theorem 4.2). You need independent events and one-variable calculus.
# SymPy, a library for symbolic algebra, does the manipulations, and we check each result by another method. The
# checks are `assert` statements, which print nothing when they pass, and would stop this page from being built if
# they failed.
#
# **The answer.** In this model accuracy has exactly one peak, and there is a closed formula for its position, which
# the paper prints with one bracket misplaced.
#
# The page runs in a few seconds on one core.

# %% tags=["parameters"]
boundary = 6  # M
operators = 8  # T
limit = 80  # C
chains = 100_000  # simulated for each length
seed = 0

# %% tags=["remove-input"]
import numpy as np
import sympy as sp

from cotlen import theory
from cotlen.book import display_figure, display_markdown, display_table
from cotlen.plots import create_figure, get_ordered_styles, set_log_ticks
from cotlen.theory import assert_agrees, assert_identical, format_equation, printed, reference

# %% [markdown]
# (paper-section-4)=
# ## A model of errors
#
# Recall {doc}`the arithmetic task <02_task>`. A question has $T$ operators (additions), and a chain solves it in $N$
# {term}`steps <step>` of $t = T/N$ operators each. A step first copies out a {term}`sub-question`, which has $t$
# operators and $t + 1$ digits, so $2t + 1$ {term}`tokens <token>`. It then gives a {term}`sub-answer`. The model of
# errors says that each half can go wrong:
#
# | Symbol | Meaning |
# |---|---|
# | $\sigma$ | The probability of miscopying one token of a sub-question. It is larger for a harder question. |
# | $E$ | The probability of a wrong sub-answer to a rightly copied sub-question. It is larger for a larger step. |
# | $A(N)$ | The probability that a chain of $N$ steps is *flawless*, with no error of either kind. The paper calls it the accuracy. |
#
# Try it on a question with two operators. In one step, the model copies five tokens and gives one hard answer. In two
# steps, it copies three tokens twice and gives two easy answers. Say that a token is right 9 times in 10, a hard
# answer half the time, and an easy answer 3 times in 4. Everything must be right, so we multiply the probabilities.
# The second step only just pays:

# %% tags=["remove-input"]
display_markdown(
    f"One step: $0.9^5 \\cdot 0.5 = {0.9**5 * 0.5:.4f}$. "
    f"Two steps: $0.9^6 \\cdot 0.75^2 = {0.9**6 * 0.75**2:.4f}$."
)

# %% [markdown]
# (paper-proposition-4-1)=
# (paper-equation-1)=
# (paper-appendix-j-1)=
# ## Accuracy is a product over steps (Proposition 4.1)
#
# :::{prf:proposition} the paper's 4.1
# :label: statement-4-1
# :nonumber:
# Suppose that, while a chain is still right, every token fails with probability $\sigma$ and every sub-answer with
# probability $E$. Then a chain of $N$ steps is right throughout with probability
#
# $$A(N) = \alpha\,\big((1-\sigma)(1-E)\big)^N,$$
#
# where $\alpha$ does not depend on $N$.
# :::
#
# Write $p = 1 - \sigma$ and $q = 1 - E$ for the probabilities of success. One step succeeds with probability
# $p^{2t + 1} q$, and the chain needs $N$ successes in a row. We ask SymPy for that product, and for what is left
# after dividing it by $(pq)^N$.

# %%
p, q, M, T, C = sp.symbols("p q M T C", positive=True)
i, steps = sp.symbols("i N", positive=True, integer=True)

chain = sp.product(p ** (2 * T / steps + 1) * q, (i, 1, steps))
alpha = sp.simplify(chain / (p * q) ** steps)
assert not alpha.has(steps)

# %% tags=["remove-input"]
display_markdown(format_equation("A(N)", chain) + "\n\n" + format_equation(r"\alpha", alpha))

# %% [markdown]
# The constant $\alpha = p^{2T}$ is the price of copying the question, which every chain pays whatever its length.
# Each step then adds one more token, the previous result, and one more answer.
#
# (paper-equation-2)=
# ### The linear model (Equation 2)
#
# To find a peak, we must say how the errors depend on the task and on the model. The paper makes the simplest choice,
# with two new constants:
#
# - $M$ is the model's *reasoning boundary*, the most operators that it can handle in one step. A stronger model has a
#   larger $M$. The sub-answer error grows in proportion to the {term}`step size`, and reaches 1 at the boundary:
#   $E = t/M = T/(NM)$.
# - $C$ is the greatest {term}`difficulty` that the model met in training. The token error grows in proportion to the
#   difficulty: $\sigma = T/C$.
#
# These are probabilities only if $T < C$ and $N > T/M$. From here on we let $N$ be any real number, so that we can
# differentiate. The next cell substitutes both errors, and `assert_agrees` checks the result numerically against the
# package's `accuracy`.

# %%
N = sp.Symbol("N", positive=True)
linear = {p: 1 - T / C, q: 1 - T / (N * M)}
A = (alpha * (p * q) ** N).subs(linear)

setting = {"M": boundary, "T": operators, "C": limit}
lengths = np.arange(operators // boundary + 1, operators + 1)
predicted = theory.accuracy(lengths, **setting)
assert_agrees(A, predicted, N=lengths, **setting)

# %% tags=["remove-input"]
display_markdown(format_equation("A(N)", sp.Symbol("alpha") * ((p * q) ** N).subs(linear)))

# %% [markdown]
# The length $N$ now pulls both ways. It raises the power of each factor, which lowers accuracy, but it also moves
# $1 - T/(NM)$ towards 1.
#
# For a check that uses no formula, we simulate many chains, tossing a biased coin for each token and each answer. The
# fraction of flawless chains must be within four standard errors of the prediction.

# %%
rng = np.random.default_rng(seed)
simulation_kwargs = {"T": operators, "sigma": operators / limit, "chain_count": chains, "rng": rng}
simulated = np.array(
    [reference.simulate_chains(n, E=operators / (n * boundary), **simulation_kwargs).mean() for n in lengths]
)
standard_error = np.sqrt(predicted * (1 - predicted) / chains)
assert (np.abs(simulated - predicted) < 4 * standard_error).all()

# %% tags=["remove-input"]
optimal_length = theory.optimal_length(**setting)
dense_lengths = np.linspace(1.001 * operators / boundary, operators + 2, 200)
fig, ax = create_figure()
ax.plot(dense_lengths, theory.accuracy(dense_lengths, **setting), "--", color="0.3", label="Equation 2")
ax.errorbar(
    lengths, simulated, 1.96 * standard_error, linestyle="", label="Simulated", **get_ordered_styles(3)[1]
)
ax.axvline(optimal_length, color="0.45", linestyle=":", label=f"$N^* = {optimal_length:.2f}$")
ax.set(xlabel="Chain length $N$ (steps)", ylabel="Probability of a flawless chain", ylim=(0, None))
ax.legend(frameon=False, loc="lower right")
display_figure(
    fig,
    caption="The probability of a flawless chain (vertical) against its number of steps (horizontal). The dashed curve is Equation 2, "
    "the markers are our simulation, and the dotted line is the best length, derived below. "
    f"The simulation follows the formula at M = {boundary}, T = {operators}, C = {limit}. "
    f"Each marker is {chains:,} chains, with a 95% binomial interval.",
    alt="Accuracy rises steeply with chain length, peaks and falls slowly. The markers lie on the curve.",
)

# %% [markdown]
# (paper-theorem-4-2)=
# (paper-appendix-j-2)=
# ## The best length (Theorem 4.2)
#
# The curve is an {term}`inverted U`. To say where its peak is, we need one special function. The equation $w e^w = y$
# cannot be solved for $w$ with logarithms, so its solution has a name: the *Lambert function* $W(y)$. For
# $-1/e < y < 0$ there are two real solutions, one on each side of $-1$. The lower one is written $W_{-1}(y)$. For
# $y < -1/e$ there is none.
#
# :::{prf:theorem} the paper's 4.2, corrected
# :label: statement-4-2
# :nonumber:
# For $0 < T < C$, Equation 2 has exactly one maximum on $N > T/M$, at
#
# $$N^* = \frac{T Z}{M (Z + 1)},$$
#
# where
#
# $$Z = W_{-1}\!\left(-\frac{1 - T/C}{e}\right).$$
# :::
#
# The proof has three parts.
#
# ### There is at most one peak
#
# One more step costs one more token, always at the same price. It also makes the answers easier, but by less each
# time. The best length is where the two balance. Logarithms turn the product into a sum without moving its peak, so
# we study the slope $F = d \log A/dN$. (Throughout, $\log$ is the natural logarithm.) Here is the derivative of that
# slope.

# %%
F = sp.diff(N * sp.log(p * q).subs(linear), N)
curvature = sp.factor(sp.diff(F, N))
assert_identical(curvature, -(T**2) / (N * (M * N - T) ** 2))

# %% tags=["remove-input"]
display_markdown(format_equation(r"\frac{\partial F}{\partial N}", curvature))

# %% [markdown]
# It is negative for every $N$. So the slope always falls, which is to say that $\log A$ is *concave*, and a zero of
# $F$ must be the only maximum.
#
# ### There is a peak
#
# The slope is simplest in terms of $v = E/(1 - E)$, the *odds* of a wrong sub-answer. As $N$ runs from $T/M$ to
# infinity, $v$ falls from infinity to 0, and takes each positive value once. We rewrite both $N$ and $F$ with it.

# %%
v = sp.Symbol("v", positive=True)
(length_of_v,) = sp.solve(sp.Eq(v, ((1 - q) / q).subs(linear)), N)
slope = sp.expand_log(sp.factor(F.subs(N, length_of_v).subs(C, T / (1 - p)), deep=True))
assert slope.subs(v, 0) == sp.log(p) and sp.limit(slope, v, sp.oo) == sp.oo

# %% tags=["remove-input"]
display_markdown(format_equation("N", length_of_v) + "\n\n" + format_equation("F", slope))

# %% [markdown]
# At $v = 0$, for very long chains, the slope is $\log p$, which is negative. As $v$ grows, for very short chains, the
# slope grows without limit. So it is zero somewhere in between, where
#
# $$v - \log(1 + v) = -\log p.$$
#
# ### Where the peak is
#
# Exponentiating this condition gives $(1 + v)\,e^{-v} = p$, which is close to the form $w e^w$. Put $Z = -(1 + v)$,
# and it becomes $Z e^Z = -p/e$. That is the equation of the Lambert function, and $v > 0$ means $Z < -1$, the lower
# solution. `assert_identical` makes SymPy prove the identity behind this, $Z e^Z = -(p/e)\,e^{-F}$. We then write $N$
# in terms of $Z$.

# %%
Z = sp.Symbol("Z")
assert_identical((Z * sp.exp(Z)).subs(Z, -(1 + v)), -p / sp.E * sp.exp(-slope))

length_of_Z = sp.factor(length_of_v.subs(v, -1 - Z))
optimum = length_of_Z.subs(Z, sp.LambertW(-linear[p] / sp.E, -1))

# %% tags=["remove-input"]
display_markdown(format_equation("N^*", length_of_Z))

# %% [markdown]
# That proves the theorem. We check it twice. The derived formula, evaluated with 60 digits, must equal the package's
# `optimal_length`, from the easiest tasks to the hardest. And a numerical search of the curve, which uses no
# calculus, must find the same peak.

# %%
ratios = np.array([1e-15, 1e-8, 0.01, 0.3, 0.9, 1 - 1e-8, 1 - 1e-15])
edge_cases = {"M": boundary, "T": ratios * limit, "C": limit}
assert_agrees(optimum, theory.optimal_length(**edge_cases), **edge_cases)

searched_length = reference.find_maximum(
    lambda n: theory.compute_log_accuracy(n, **setting), dense_lengths[0], 100 * optimal_length
)
assert np.isclose(searched_length, optimal_length, rtol=1e-6)
printed_length = printed.compute_printed_length(**setting)

# %% tags=["remove-input"]
display_markdown(
    f"The formula gives $N^* = {optimal_length:.6f}$ and the search {searched_length:.6f}. The paper's statement puts $e$ "
    f"inside the bracket, as $-(1 - T/(Ce))$, and so gives ${printed_length.real:.3f} {printed_length.imag:+.3f}i$, "
    "a complex number. Its proof has the right argument."
)

# %% [markdown]
# ## Computing it
#
# The formula is exact, but a computer evaluates it badly. For a small $T/C$, the argument of $W_{-1}$ lies next to
# $-1/e$, where the two solutions meet and a tiny change of the argument moves them a lot. And a computer keeps only
# about 16 digits, so most digits of $T/C$ are lost in forming $1 - T/C$. The package avoids both problems. It solves
# the condition on $v$ directly by Newton's method, and returns $N^* = (T/M)(1 + 1/v)$.

# %% tags=["remove-input"]
difficulties = limit * np.geomspace(1e-15, 0.9, 46)
expected = np.array(
    [reference.compute_precise_length(M=boundary, T=difficulty, C=limit) for difficulty in difficulties]
)
solvers = {"SciPy's lambertw": printed.compute_lambert_length, "optimal_length": theory.optimal_length}
errors = {
    name: np.abs(solver(M=boundary, T=difficulties, C=limit) / expected - 1)
    for name, solver in solvers.items()
}
assert errors["optimal_length"].max() < 1e-14

fig, ax = create_figure()
for (name, relative_error), style_kwargs in zip(errors.items(), get_ordered_styles(2), strict=True):
    ax.plot(
        difficulties / limit,
        np.maximum(relative_error, 1e-16),
        label=name,
        markersize=4,
        linewidth=1,
        **style_kwargs,
    )
set_log_ticks(ax, [1e-15, 1e-12, 1e-9, 1e-6, 1e-3, 1])
ax.set(xlabel="Token error $T/C$", ylabel="Relative error of $N^*$", yscale="log")
ax.legend(frameon=False)
display_figure(
    fig,
    caption="The relative error of the computed best length (vertical; lower is better) against the token error T/C (horizontal), both on log scales. "
    "One curve evaluates the theorem's formula with SciPy, and the other is the package. "
    "Compared with arithmetic of 40 digits or more, the package is never off by more than "
    f"{errors['optimal_length'].max():.0e}. Errors below 1e-16 are drawn at 1e-16.",
    alt="The error of SciPy's Lambert function grows as T/C shrinks. The package's stays at rounding level.",
)

# %% [markdown]
# A real chain has a whole number of steps. Because $\log A$ is concave, the best is one of the two whole numbers
# around $N^*$. It need not be the nearer one, because the curve falls more slowly than it rises: see the second row
# below. `best_integer_length` compares both, and we check it by trying every length.

# %%
rows = []
for m, t in [(6, 24), (2, 30), (65, 64), (100, 2)]:
    case = {"M": m, "T": t, "C": 80}
    brute_force_length = max(
        range(1, 60), key=lambda n, case=case: reference.compute_precise_log_accuracy(n, **case)
    )
    integer_length = theory.best_integer_length(**case)
    assert integer_length == brute_force_length
    rows.append({**case, "$N^*$": theory.optimal_length(**case), "Best whole $N$": integer_length})

# %% tags=["remove-input"]
display_table(rows)

# %% [markdown]
# ## Takeaways
#
# - The linear model's inverted U comes from two opposed effects: smaller steps are easier, and each extra step
#   carries a fixed risk.
# - Proposition 4.1 holds, with $\alpha = (1 - \sigma)^{2T}$. Theorem 4.2 holds once one bracket is moved.
# - To compute $N^*$, solve for the odds $v$. To get a whole length, compare both neighbours, and do not round.
# - These are statements about a model of errors. A trained network's errors need not be linear, or alike at every
#   step. And $A$ counts only flawless chains, whereas a flawed chain can still end on the right answer by luck.
#
# The {doc}`next chapter <24_scaling_laws>` asks how $N^*$ moves with the task and the model, and the
# {doc}`explorer <28_explorer>` lets you move it.
#
# ## Exercises
#
# :::{exercise}
# :nonumber:
# Suppose that a flawed chain ends on one of ten digits at random. Write `compute_accuracy_with_guessing(flawless)`:
# the probability of a right final answer, given the probability of a flawless chain. Does luck move the best length?
# :::


# %% tags=["hide-cell"]
def compute_accuracy_with_guessing(flawless):
    """This rises with `flawless`, so the peak stays where it is."""
    return flawless + (1 - flawless) / 10


# %%
assert np.isclose(compute_accuracy_with_guessing(0), 0.1), (
    "A chain that always has an error is still correct one time in ten."
)
assert np.isclose(compute_accuracy_with_guessing(0.5), 0.55), (
    "Only the flawed chains guess: weight 1/10 by 1 - flawless."
)

# %% [markdown]
# :::{dropdown} Answer
# No. The accuracy is $A + (1 - A)/10$, which is $0.1 + 0.9 A$. That rises whenever $A$ does, so luck lifts and
# flattens the curve but leaves its peak where it was.
# :::
#
# :::{exercise}
# :nonumber:
# For a small $T/C$, expand both sides of
#
# $$v - \log(1 + v) = -\log(1 - T/C)$$
#
# to their leading terms. Write `approximate_optimal_length(M, T, C)`: the value that $N^*$ then approaches.
# :::


# %% tags=["hide-cell"]
def approximate_optimal_length(M, T, C):
    """v^2/2 = T/C, and N* is nearly T/(M v)."""
    return np.sqrt(T * C / 2) / M


# %%
ratio = approximate_optimal_length(6, 24, 1e12) / theory.optimal_length(M=6, T=24, C=1e12)
assert not np.isclose(ratio, np.sqrt(2), rtol=1e-3), "The left side starts with v^2/2: keep the half."
assert np.isclose(ratio, 1, rtol=1e-3), "The first-order terms in v cancel: go to second order."

# %% [markdown]
# :::{dropdown} Answer
# The left side starts with $v^2/2$ and the right with $T/C$, so $v \approx \sqrt{2T/C}$. For a small $v$, the length
# $(T/M)(1 + 1/v)$ is nearly $T/(Mv)$, which gives $N^* \approx \sqrt{TC/2}\,/M$. A task four times as hard then wants
# twice as many steps, each twice as large.
# :::
