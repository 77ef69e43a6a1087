# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Random error rates (Appendix I.2, Theorem I.6)
#
# So far every step of a chain has had the same error rates. Real steps are not equally hard, and their troubles go
# together: a question that makes one step hard tends to make the next hard too. The paper's Theorem I.6 lets each
# step draw its error rates at random. Is there still a {term}`best length`?
#
# **In this chapter** you will learn how to bound the mean of a product of dependent random numbers, prove the paper's
# bound and the lemma behind it (Lemma J.2), and see that the bound need not have the shape that the paper claims. You
# need to know what the expectation of a random variable is.
#
# **The answer.** Yes, very long chains still fail and some finite length is best, but we need a tighter bound to show
# it, because the paper's need not have a peak at all.
#
# The page runs in a few seconds on one core.

# %% tags=["parameters"]
boundary = 4  # M
operators = 3  # T
limit = 20  # C
chains = 10_000  # simulated for each length and kind of dependence
seed = 0

# %% tags=["remove-input"]
import mpmath
import numpy as np
import sympy as sp

from cotlen import theory
from cotlen.book import display_figure, display_markdown
from cotlen.plots import (
    create_figure,
    get_ordered_styles,
    plot_reference_line,
    plot_with_interval,
    set_log_ticks,
)
from cotlen.theory import assert_agrees, assert_identical, format_equation, reference

# %% [markdown]
# (paper-appendix-i-2)=
# ## The idea
#
# Let two steps each have an error rate that is drawn uniformly from $[0, 1]$. If the two rates are independent, both
# steps succeed with probability $1/2 \cdot 1/2$. If they share one rate $x$, the probability is the mean of
# $(1 - x)^2$, which is $1/3$. Sharing helps, because the lucky chains are lucky throughout.
#
# So the mean error rate no longer determines accuracy. We also need the means of the powers $(1 - x)^n$. The mean of
# an $n$-th power is called the *moment* of order $n$.

# %% tags=["remove-input"]
display_markdown(
    f"Independent rates give 0.25, a shared rate gives {theory.compute_beta_moment(2, a=1, b=1):.3f}, "
    f"and the lemma below promises at most {theory.compute_beta_moment_bound(2, a=1, b=1):.3f}."
)

# %% [markdown]
# (paper-lemma-j-2)=
# ## The moments (Lemma J.2)
#
# The usual model for a random probability is the *Beta distribution*. $\mathrm{Beta}(a, b)$ has a density on $[0, 1]$
# proportional to $x^{a - 1} (1 - x)^{b - 1}$, and its mean is $a/(a + b)$. The uniform distribution is
# $\mathrm{Beta}(1, 1)$. We write $\mathbb{E}$ for an expectation, and $m(n) = \mathbb{E}\,(1 - x)^n$ for the moments.
#
# :::{prf:lemma} the paper's J.2, for real orders
# :label: statement-j-2
# :nonumber:
# If $x \sim \mathrm{Beta}(a, b)$ and $n \ge 1$, then
#
# $$m(n) \le \left(1 - \frac{a}{a + b + n - 1}\right)^n.$$
# :::
#
# The integral of $x^{a - 1} (1 - x)^{b - 1}$ is called the Beta function, $B(a, b)$. Multiplying by $(1 - x)^n$ only
# raises $b$ by $n$, so $m(n) = B(a, b + n)/B(a, b)$. SymPy finds the factor by which each further power multiplies
# the moment, and shows that this factor grows with $n$.

# %%
a, b, n = sp.symbols("a b n", positive=True)
moment = (sp.beta(a, b + n) / sp.beta(a, b)).rewrite(sp.gamma)
factor = sp.gammasimp(moment / moment.subs(n, n - 1))
factor_derivative = sp.factor(factor.diff(n))
assert factor_derivative.subs(n, 1 + sp.Dummy(nonnegative=True)).is_positive

# %% tags=["remove-input"]
ratio_latex = r"\frac{m(n)}{m(n - 1)}"
display_markdown(
    format_equation(ratio_latex, factor)
    + "\n\n"
    + "Its derivative with respect to $n$ is positive:\n\n"
    + format_equation(factor_derivative)
)

# %% [markdown]
# We will twice use *Hölder's inequality*. It says that the mean of a product of non-negative random numbers, however
# they depend on each other, is at most a product of their separate moments. For $k$ factors, each contributes its
# moment of order $k$, to the power $1/k$. A version with unequal powers shows that the logarithm of a moment is a
# convex function of its order.
#
# :::{prf:proof}
# For whole $n$, which is the paper's case, $m(n)$ is a product of $n$ such factors, and the last is the largest. For
# real $n \ge 1$, note that $\log m$ is convex, by Hölder's inequality, and is 0 at 0. Its mean slope on $[0, n]$ is
# therefore at most its mean slope on $[n - 1, n]$:
#
# $$\frac{\log m(n)}{n} \le \log \frac{m(n)}{m(n - 1)}.$$
#
# Either way, $m(n)$ is at most the last factor to the power $n$, which is the bound.
# :::
#
# Both sides of the lemma must equal the package's functions. We also integrate the density of $\mathrm{Beta}(2, 3)$
# numerically, which checks the moment without any Beta function.

# %%
assert_identical(factor, 1 - a / (a + b + n - 1))
orders = np.array([1, 1.5, 2, 3, 4.5, 6])
assert_agrees(moment, theory.compute_beta_moment(orders, a=2, b=3), n=orders, a=2, b=3)
assert_agrees(factor**n, theory.compute_beta_moment_bound(orders, a=2, b=3), n=orders, a=2, b=3)

integrated = [float(mpmath.quad(lambda x, k=k: 12 * x * (1 - x) ** (2 + k), [0, 1])) for k in orders]
assert np.allclose(integrated, theory.compute_beta_moment(orders, a=2, b=3), rtol=1e-9)
assert (integrated <= theory.compute_beta_moment_bound(orders, a=2, b=3) + 1e-12).all()

# %% tags=["remove-input"]
dense_grid = np.linspace(0.02, 6, 200)
fig, ax = create_figure(height=3)
ax.axvspan(0, 1, color="0.92", label="$n < 1$")
ax.plot(
    dense_grid,
    sp.lambdify(n, (factor**n).subs({a: 2, b: 3}))(dense_grid),
    "--",
    color="0.2",
    label="The bound",
)
ax.plot(
    dense_grid,
    theory.compute_beta_moment(dense_grid, a=2, b=3),
    ":",
    color=get_ordered_styles(3)[1]["color"],
    label="The moment",
)
ax.plot(orders, integrated, linestyle="", label="By integration", **get_ordered_styles(3)[1])
ax.set(xlabel="Order $n$", ylabel="Mean of $(1 - x)^n$", xlim=(0, 6.2), ylim=(0, 1))
ax.legend(frameon=False)
display_figure(
    fig,
    caption="The moment of 1 - x for Beta(2, 3) (vertical) against its order n (horizontal). The dotted curve is the exact moment, the markers are numerical "
    "integration, and the dashed curve is the lemma's bound. The bound is exact at n = 1 and loosens as n grows. In the grey area, below 1, it fails.",
    alt="Two falling curves cross at order 1. After that the bound stays above the moment.",
)

# %% [markdown]
# (paper-theorem-i-6)=
# (paper-appendix-j-5)=
# ## The bound (Theorem I.6)
#
# As in {doc}`the linear model <23_optimal_length>`, a chain has $N$ {term}`steps <step>`, $T$ is the
# {term}`difficulty`, $M$ is the model's reasoning boundary, and $C$ is the greatest difficulty in training. Step $i$
# now has its own probability $\sigma_i$ of a wrong {term}`sub-question`, and its own probability $e_i$ of a wrong
# {term}`sub-answer`. Their distributions are chosen so that their means are those of the linear model, $T/C$ and
# $T/(NM)$.
#
# :::{prf:theorem} the paper's I.6, corrected
# :label: statement-i-6
# :nonumber:
# Let $N > T/M$ be whole. Let the steps have the rates
#
# $$
# \begin{aligned}
# \sigma_i &\sim \mathrm{Beta}(T, C - T), \\
# e_i &\sim \mathrm{Beta}(T, NM - T),
# \end{aligned}
# $$
#
# with any dependence among them. Then the expected accuracy satisfies
#
# $$
# \begin{aligned}
# &\mathbb{E} \prod_{i=1}^N (1 - \sigma_i)(1 - e_i) \\
# &\quad \le H(N) \le \hat A(N),
# \end{aligned}
# $$
#
# where
#
# $$
# \begin{aligned}
# H(N)^2 = {} & \mathbb{E}(1 - \sigma_1)^{2N} \\
# & \times \mathbb{E}(1 - e_1)^{2N},
# \end{aligned}
# $$
#
# and the paper's bound $\hat A(N)$ is
#
# $$
# \begin{aligned}
# & \left(1 - \frac{T}{C + 2N - 1}\right)^N \\
# & \times \left(1 - \frac{T}{NM + 2N - 1}\right)^N.
# \end{aligned}
# $$
#
# As $N$ grows, $H$ tends to 0, so the expected accuracy has a best length. $\hat A$ tends to a positive limit and
# need not have a peak.
# :::
#
# The product has $2N$ factors. Hölder's inequality bounds its mean by the product of their moments of order $2N$,
# each to the power $1/(2N)$, and that is $H$. Putting the lemma in place of each moment gives $\hat A$. In this
# theorem $\sigma_i$ applies once a step, not once a token, so there is no constant $\alpha$ in front.
#
# The next cell checks the two means, builds both bounds from the lemma, and compares them with the theorem and with
# the package.

# %%
N, M, T, C = sp.symbols("N M T C", positive=True)
question, answer = {a: T, b: C - T}, {a: T, b: N * M - T}
assert_identical((1 - factor.subs(n, 1)).subs(question), T / C)
assert_identical((1 - factor.subs(n, 1)).subs(answer), T / (N * M))

H = sp.sqrt(moment.subs(question) * moment.subs(answer)).subs(n, 2 * N)
per_step = (factor.subs(question) * factor.subs(answer)).subs(n, 2 * N)
assert_identical(per_step, (1 - T / (C + 2 * N - 1)) * (1 - T / (N * M + 2 * N - 1)))

setting = {"M": boundary, "T": operators, "C": limit}
lengths = operators // boundary + np.array([1, 2, 3, 5, 8, 12, 20, 32])
assert_agrees(H, theory.compute_holder_bound(lengths, **setting), N=lengths, **setting)
assert_agrees(per_step**N, theory.compute_random_error_bound(lengths, **setting), N=lengths, **setting)

# %% [markdown]
# To test the inequality, we simulate three kinds of dependence. The rates can be drawn afresh at every step, or one
# pair can serve the whole chain, or one random number can set both rates of every step, so that all are high or low
# together. No simulated mean may exceed $H$ by more than noise.

# %%
rng = np.random.default_rng(seed)
results = {}
for coupling in reference.COUPLINGS:
    draws = np.array(
        [
            reference.simulate_random_errors(k, coupling=coupling, chain_count=chains, rng=rng, **setting)
            for k in lengths
        ]
    )
    mean = draws.mean(axis=1)
    standard_error = draws.std(axis=1) / np.sqrt(chains)
    assert (mean < theory.compute_holder_bound(lengths, **setting) + 4 * standard_error).all()
    results[coupling] = mean, mean - 1.96 * standard_error, mean + 1.96 * standard_error

# %% tags=["remove-input"]
dense_grid = np.geomspace(lengths[0], lengths[-1], 100)
fig, ax = create_figure()
ax.plot(
    dense_grid, theory.compute_random_error_bound(dense_grid, **setting), "--", color="0.2", label=r"$\hat A$"
)
ax.plot(dense_grid, theory.compute_holder_bound(dense_grid, **setting), "-.", color="0.5", label="$H$")
for (coupling, result), style_kwargs in zip(results.items(), get_ordered_styles(3), strict=True):
    plot_with_interval(ax, lengths, *result, label=coupling.capitalize(), **style_kwargs)
set_log_ticks(ax, lengths)
ax.set(xlabel="Chain length $N$ (steps)", ylabel="Expected accuracy", ylim=(0, None))
fig.legend(frameon=False, loc="outside right upper")
display_figure(
    fig,
    caption="Expected accuracy (vertical) against the number of steps (horizontal, log scale). The dashed curve is the paper's bound, the dash-dotted curve is "
    "the tighter bound H, and the three marked curves are the three kinds of dependence. "
    f"Both bounds hold at M = {boundary}, T = {operators}, C = {limit}. "
    "Accuracy is closest to H when the rates move together. "
    f"Each marker is {chains:,} of our simulated chains, with a 95% interval.",
    alt="Three simulated accuracy curves rise and fall below two bounds. The paper's bound is the highest.",
)

# %% [markdown]
# ## The shape of the bound
#
# The paper asserts that $\hat A$ rises and then falls, and gives no proof. To see what it does for long chains, we
# expand its logarithm in powers of $h = 1/N$:
#
# $$\log \hat A = c_0 + \frac{c_1}{N} + O(N^{-2}).$$
#
# If $c_0$ is finite, $\hat A$ levels off above zero. The sign of $c_1$ then says whether it arrives from above or
# from below.

# %%
h = sp.Symbol("h", positive=True)
log_step = sum(sp.log(sp.cancel(factor.subs(n, 2 * N).subs(r).subs(N, 1 / h))) for r in (question, answer))
assert log_step.subs(h, 0) == 0
log_limit, first_order_term = (sp.apart(log_step.diff(h, k).subs(h, 0) / sp.factorial(k), M) for k in (1, 2))
assert_agrees(sp.exp(log_limit), theory.compute_random_error_bound(1e14, **setting), **setting)

# %% tags=["remove-input"]
lines = r" \\ & {} + ".join(sp.latex(term) for term in sp.Add.make_args(first_order_term))
lines = lines.replace("+ -", "-")
display_markdown(
    format_equation("c_0", log_limit)
    + "\n\n"
    + format_equation(rf"\begin{{aligned}} c_1 = {{}} & {lines} \end{{aligned}}")
)

# %% [markdown]
# So the limit is positive, and $c_1$ can have either sign. In fact three shapes occur: a hump, a steady fall and a
# steady rise. Here is one setting of $(M, T, C)$ for each.

# %%
curves = {}
for m, t, c in [(4, 3, 20), (1, 40, 80), (1, 1, 2)]:
    chain_lengths = t // m + np.unique(np.geomspace(1, 5000, 300).astype(int))
    limit_value = float(sp.exp(log_limit).subs({M: m, T: t}))
    curves[m, t, c] = (
        chain_lengths,
        theory.compute_random_error_bound(chain_lengths, M=m, T=t, C=c) / limit_value,
    )

peaked_differences, falling_differences, rising_differences = (
    np.diff(values) for _, values in curves.values()
)
assert (
    peaked_differences[0] > 0 > peaked_differences[-1]
    and (falling_differences < 0).all()
    and (rising_differences > 0).all()
)

# %% tags=["remove-input"]
fig, axes = create_figure(columns=3, height=2.8)
for ax, (case, (chain_lengths, values)) in zip(axes, curves.items(), strict=True):
    ax.plot(chain_lengths, values, "--", color="0.2")
    plot_reference_line(ax, 1, "The limit")
    ax.set(xlabel="Chain length $N$ (steps)", xscale="log", yscale="log" if values.max() > 10 else "linear")
    ax.set_title(f"$(M, T, C) = {case}$", fontsize=10)
axes[0].set(ylabel=r"$\hat A$ over its limit")
display_figure(
    fig,
    caption="The paper's bound divided by its limit (vertical) against the number of steps (horizontal, log scale), with one panel for each setting. "
    "The dashed curve is the bound at whole lengths, and the dotted line is its limit. Only the first has a hump.",
    alt="Three panels: the bound rises and falls, only falls, and only rises. Each levels off at 1.",
)

# %% [markdown]
# ### Long chains still fail
#
# The positive limit comes from the lemma, which is loose at high orders, and not from the chains. So we go back to
# $H$. Its square is at most the moment of $1 - \sigma_1$, because the other moment is at most 1. For a whole $T$ that
# moment simplifies to $T$ factors, each of which vanishes like $1/n$.

# %%
decay = sp.factor(sp.expand_func(moment.subs(a, operators)))
assert sp.degree(sp.denom(decay), n) == operators and not sp.numer(decay).has(n)
assert_agrees(decay, theory.compute_beta_moment(1000, a=operators, b=3), n=1000, b=3)

# %% tags=["remove-input"]
display_markdown(f"With $T = {operators}$ and $b = C - T$:\n\n" + format_equation("m(n)", decay))

# %% [markdown]
# So $H$ falls at least as fast as $N^{-T/2}$. For any other $T$ it still tends to 0: the power $(1 - \sigma_1)^{2N}$
# stays below 1 and tends to 0, and the dominated convergence theorem says that its mean then does too. The expected
# accuracy is positive and tends to 0, and such a sequence has a largest term. That proves the theorem.
#
# ## Takeaways
#
# - Lemma J.2 and the inequality of Theorem I.6 hold.
# - The claim about the bound's shape does not. And an upper bound with a hump would not show that accuracy has one.
# - The conclusion that matters survives: under any dependence, very long chains fail and some finite length is best.
#   That length may be the shortest one allowed.
# - With shared rates, accuracy declines like a power of $N$, far more gently than the exponential decline of Equation 2.
#
# ## Exercises
#
# :::{exercise}
# :nonumber:
# Write `compute_shared_rate_accuracy(N, M, T, C)`: the exact expected accuracy when one $\sigma$ and one $e$, drawn
# independently, serve the whole chain. `theory.compute_beta_moment(n, a=a, b=b)` gives $m(n)$.
# :::


# %% tags=["hide-cell"]
def compute_shared_rate_accuracy(N, M, T, C):
    return theory.compute_beta_moment(N, a=T, b=C - T) * theory.compute_beta_moment(N, a=T, b=N * M - T)


# %%
value = compute_shared_rate_accuracy(2, 1, 1, 2)  # both rates are uniform
assert not np.isclose(value, 1 / 16), "Take the mean of the power, not the power of the mean."
assert np.isclose(value, 1 / 9), "Each rate appears N times, so the moments are of order N, not 2N."

# %% [markdown]
# :::{dropdown} Answer
# Given the two rates, the chain succeeds with probability $(1 - \sigma)^N (1 - e)^N$. They are independent, so the
# mean is the product of two moments of order $N$. For two steps with uniform rates that is $1/3 \cdot 1/3$, where
# fresh rates at each step would give $1/16$.
# :::
#
# :::{exercise}
# :nonumber:
# Write `compute_moment_lower_bound(n, a, b)`: a lower bound on $m(n)$ for $n \ge 1$ that is exact at $n = 1$. What
# does it say about shared rates against independent ones?
# :::


# %% tags=["hide-cell"]
def compute_moment_lower_bound(n, a, b):
    """The first factor is the smallest, so sharing a rate never lowers the expected accuracy."""
    return (b / (a + b)) ** n


# %%
assert np.isclose(compute_moment_lower_bound(1, 2, 3), 0.6), "The mean of 1 - x is b/(a + b), not a/(a + b)."
assert 0 < compute_moment_lower_bound(4, 2, 3) <= theory.compute_beta_moment(4, a=2, b=3), (
    "Use the smallest factor n times."
)

# %% [markdown]
# :::{dropdown} Answer
# The first factor, $b/(a + b)$, is the smallest, so $m(n)$ is at least its $n$-th power. (For real $n$, this is
# Jensen's inequality.) That power is the accuracy with independent rates. So sharing a rate between the steps never
# lowers the expected accuracy.
# :::
