# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # General error laws (Appendix I.1, Theorem I.3)
#
# So far the theory has assumed that a step's error grows in exact proportion to its size. No real model is so tidy.
# The paper's Appendix I.1 keeps only the general shape of the error, and argues that its conclusions carry over. How
# much really does?
#
# **In this chapter** you will learn how convexity gives a lower bound on the {term}`best length` (Theorem I.3), which
# extra condition that bound needs, and why a law about a bound (Corollaries I.4 and I.5) is not a law about the thing
# that it bounds.
#
# **The answer.** Very long chains still fail, and the lower bound holds if the best length is at least 2, but the
# scaling laws carry over only to the bound and not to the best length itself.
#
# The page runs in a few seconds on one core.

# %% tags=["parameters"]
settings = 300  # drawn at random for the numerical check
seed = 0

# %% tags=["remove-input"]
import numpy as np
import sympy as sp

from cotlen import theory
from cotlen.book import display_figure, display_markdown
from cotlen.plots import create_figure, get_ordered_styles
from cotlen.theory import assert_agrees, assert_identical, format_equation, reference

# %% [markdown]
# (paper-appendix-i)=
# (paper-appendix-i-1)=
# (paper-assumption-i-1)=
# (paper-assumption-i-2)=
# ## The assumptions
#
# As in {doc}`the linear model <23_optimal_length>`, a model of strength $M$ solves a question of {term}`difficulty`
# $T$ in $N$ {term}`steps <step>`. It miscopies a {term}`token` with probability $\sigma$, and gets a
# {term}`sub-answer` wrong with probability $E$. Up to a constant factor, its accuracy is
#
# $$A(N) = \big((1 - \sigma)(1 - E)\big)^N.$$
#
# An *error law* is a formula for $E(N, M, T)$. The paper's Assumptions I.1 and I.2 allow any law with these
# properties:
#
# - For a single step, $E$ is below 1.
# - As $N$ grows, $E$ falls to 0, and is *convex*: its curve flattens out, so that each further split helps less.
# - $E$ falls with $M$ and rises with $T$, and $\sigma$ rises with $T$.
#
# The idea of the theorem is that a convex error cannot still be falling fast at $N$ unless it has already fallen a
# long way. So if steps mostly fail at $N$, one more step costs more than it can save, and $N$ is no peak. "Mostly"
# turns out to mean that a step succeeds less than once in $e^2 \approx 7.4$ tries.
#
# For a small case, take $E = 0.9/N$ and $\sigma = 0.8$. A step then succeeds with probability $0.2\,(1 - 0.9/N)$.

# %%
small_case = {"M": 10, "T": 9, "sigma": 0.8}

# %% tags=["remove-input"]
display_markdown(
    f"That reaches $e^{{-2}} = {np.exp(-2):.3f}$ at $N = {theory.compute_general_error_bound(**small_case):.2f}$, which "
    f"is the paper's lower bound. Yet accuracy peaks at $N = {reference.search_optimal_length(theory.LINEAR, **small_case):.2f}$, "
    "so the argument needs some care near $N = 1$."
)

# %% [markdown]
# (paper-theorem-i-3)=
# (paper-appendix-j-4)=
# ## The bound (Theorem I.3)
#
# :::{prf:theorem} the paper's I.3, corrected
# :label: statement-i-3
# :nonumber:
# Under these assumptions, with $0 < \sigma < 1$, accuracy tends to 0 as $N$ grows. If it has a maximum at a real
# $N^* \ge 2$, then $\sigma < 1 - e^{-2}$ and
#
# $$E(N^*) < 1 - \frac{1}{e^2 (1 - \sigma)}.$$
#
# So $N^*$ exceeds the lower bound $N_{LB}$, the length at which $E$ falls to that level.
# :::
#
# The correction is the condition $N^* \ge 2$, where the paper asks only for $N^* > 1$.
#
# The first claim is quick: whatever $E$ is, $A(N) \le (1 - \sigma)^N$, and that tends to 0. For the second, we
# differentiate $\log A$ with $E$ left as an unknown function, writing $p = 1 - \sigma$.

# %%
N, M, T, p, cost = sp.symbols("N M T p c", positive=True)
assert sp.limit((p**N).subs(p, sp.exp(-cost)), N, sp.oo) == 0  # any p below 1 is exp(-c)

E = sp.Function("E")(N)
slope = sp.diff(N * sp.log(p * (1 - E)), N)
gain = sp.simplify(slope - sp.log(p * (1 - E)))

# %% tags=["remove-input"]
display_markdown(
    f"The slope is ${sp.latex(sp.log(p * (1 - E)))}$, the cost of one more step, plus the gain from easier steps:\n\n"
    + format_equation(gain)
)

# %% [markdown]
# We must limit that gain without knowing $E$. A *chord* is the straight line between two points of a curve. A convex
# curve ends flatter than its chord, so $E'(N)$ is at least the slope of the chord from $1$ to $N$. Call the
# difference $s \ge 0$. To let SymPy reason about signs, write $E(1) = 1 - r$, $E(N) = 1 - q$ and $N = 1 + h$, with
# $r, q, h > 0$. It then shows that the slope of $\log A$ lies below a ceiling that has no derivative in it.

# %%
q, r, h = sp.symbols("q r h", positive=True)
s = sp.Symbol("s", nonnegative=True)
convex = slope.subs(E.diff(N), (r - q) / h + s).subs(E, 1 - q)

upper_bound = sp.log(p * q) + N / (N - 1)
slack = sp.factor((upper_bound - convex).subs(N, 1 + h))
assert slack.is_positive

# %% tags=["remove-input"]
display_markdown(
    f"The ceiling is\n\n{format_equation(upper_bound)}\n\nand it exceeds the slope by\n\n{format_equation(slack)}"
)

# %% [markdown]
# At a maximum the slope is zero, so the ceiling is positive there:
#
# $$pq > e^{-N^*/(N^* - 1)}.$$
#
# (If $E$ has a corner at the maximum, use the slope from the left, which is not negative.) The paper replaces
# $N/(N - 1)$ by 2, and this is the step that needs care. SymPy says for which $N$ it is allowed, and solves
# $pq = e^{-2}$ for the error.

# %%
valid_lengths = sp.solve_univariate_inequality(N / (N - 1) <= 2, N, False, sp.Interval.open(1, sp.oo))
assert valid_lengths == sp.Interval(2, sp.oo)

(level,) = sp.solve(sp.Eq(p * (1 - E), sp.exp(-2)), E)

# %% tags=["remove-input"]
display_markdown(
    f"$N/(N - 1) \\le 2$ for $N \\in {sp.latex(valid_lengths)}$, and there $E(N^*) < {sp.latex(level)}$."
)

# %% [markdown]
# An error is positive, so that level must be too, which gives $\sigma < 1 - e^{-2}$. That proves the theorem.
#
# ### Checking it on three laws
#
# The package has three error laws, in which the error falls like $1/N$, like a power of $N$, and exponentially. For
# each, we solve for the $N$ at which the error reaches the level, and compare it with the package's
# `compute_general_error_bound`.

# %%
laws = {
    "Linear": (theory.LINEAR, T / (N * M)),
    "Power": (theory.POWER, T / ((T + M) * N**M)),
    "Exponential": (theory.EXPONENTIAL, T / (T + M) * sp.exp(-(N - 1) * M / T)),
}
y, sigma = sp.symbols("y sigma", positive=True)
grid = {"M": np.array([[1], [3]]), "T": np.array([5, 20, 60]), "sigma": np.array([0.01, 0.3, 0.8])}
for law, error in laws.values():
    (inverse,) = sp.solve(sp.expand_log(sp.log(error)) - sp.log(y), N)
    bound = inverse.subs(y, level).subs(p, 1 - sigma)
    assert_agrees(bound, theory.compute_general_error_bound(law=law, **grid), **grid)

# %% tags=["remove-input"]
display_markdown(
    "\n\n".join(format_equation(rf"E_\text{{{name.lower()}}}", error) for name, (_, error) in laws.items())
)

# %% [markdown]
# For an independent check, draw settings at random and search each accuracy curve for its peak. Every peak at 2 or
# more must lie above its bound. The linear law meets the assumptions only for $T < M$, so its settings are drawn that
# way.

# %%
rng = np.random.default_rng(seed)
results = {name: [] for name in laws}
for name in rng.choice(list(laws), settings):
    law = laws[name][0]
    m = rng.uniform(1, 4)
    t = m * (rng.uniform(0.7, 1) if name == "Linear" else 10 ** rng.uniform(0, 2))
    case = {"M": m, "T": t, "sigma": rng.choice([10 ** rng.uniform(-3, -1), rng.uniform(0.1, 0.85)])}
    optimum = reference.search_optimal_length(law, **case)
    bound = theory.compute_general_error_bound(law=law, **case)
    assert optimum < 2 or optimum > bound
    if optimum > 1:
        results[name].append((optimum, bound))

# %% tags=["remove-input"]
fig, ax = create_figure()
ax.axvspan(1, 2, color="0.92", label="$1 < N^* < 2$")
for (name, pairs), style_kwargs in zip(results.items(), get_ordered_styles(3), strict=True):
    ax.plot(
        *np.reshape(pairs, (-1, 2)).T, linestyle="", markersize=3.5, alpha=0.8, label=name, **style_kwargs
    )
ax.plot([1, 20], [1, 20], "--", color="0.3", label="Bound equals $N^*$")
ax.set(xlabel="Best length $N^*$ (steps)", ylabel="Bound $N_{LB}$ (steps)", xscale="log", yscale="log")
ax.set_ylim(bottom=0.3)
fig.legend(frameon=False, loc="outside right upper")
peaks, bounds = np.concatenate([np.reshape(pairs, (-1, 2)) for pairs in results.values()]).T
display_figure(
    fig,
    caption="The paper's lower bound (vertical) against the true best length (horizontal), both on log scales. Each marker is one random setting, and its "
    "shape gives the error law. A valid bound lies below the dashed diagonal, and the grey strip holds best lengths between 1 and 2. "
    f"Of {settings} random settings, {peaks.size} peak past one step. The printed bound fails in "
    f"{(bounds > peaks).sum()} of them, all with a peak below 2. Bounds below 0.3 are not drawn.",
    alt="Bound against best length. Points rise above the diagonal only in the strip from 1 to 2 steps.",
)

# %% [markdown]
# (paper-corollary-i-4)=
# (paper-corollary-i-5)=
# ## The scaling laws (Corollaries I.4 and I.5)
#
# :::{prf:corollary} the paper's I.4 and I.5, corrected
# :label: statement-i-4
# :nonumber:
# The bound $N_{LB}$ falls as $M$ grows and rises as $T$ grows. The best length $N^*$ need do neither.
# :::
#
# The paper writes $N(M, T)$ both for the optimum and for the bound, and presents these corollaries as the general
# form of {doc}`its scaling laws <24_scaling_laws>`: stronger models want shorter chains, and harder tasks longer
# ones.
#
# For the bound they are true. A stronger model reaches any level of error sooner. A harder task reaches it later, and
# also lowers the level. To prove it, we differentiate the equation that sets $E$ equal to the level. A subscript
# marks a partial derivative, so $E_N$ is $\partial E/\partial N$. SymPy is told only the sign that the assumptions
# give to each.

# %%
E = sp.Function("E")(N, M, T)
E_N, E_M = sp.symbols("E_N E_M", negative=True)
E_T, sigma_T = sp.symbols("E_T sigma_T", positive=True)
signs = {E.diff(N): E_N, E.diff(M): E_M, E.diff(T): E_T}

gap = E - level
dN_dM = (-gap.diff(M) / gap.diff(N)).subs(signs)
dN_dT = sp.factor((-(gap.diff(T) - sigma_T * gap.diff(p)) / gap.diff(N)).subs(signs))  # dp/dT = -sigma_T
assert dN_dM.is_negative and dN_dT.is_positive

# %% tags=["remove-input"]
display_markdown(
    format_equation(r"\frac{dN_{LB}}{dM}", dN_dM) + "\n\n" + format_equation(r"\frac{dN_{LB}}{dT}", dN_dT)
)

# %% [markdown]
# The first is negative and the second positive, as claimed. But a floor can sink while what stands above it rises.
# The peak moves to the right if raising $M$ raises the slope of $\log A$ there. So its direction is the sign of
# $\partial^2 \log A/\partial N \partial M$, which SymPy computes next.

# %%
E_NM = sp.Symbol("E_NM", real=True)
mixed_partial = sp.diff(N * sp.log(p * (1 - E)), N, M).subs(E.diff(N, M), E_NM).subs(signs).subs(E, 1 - q)
assert_identical(mixed_partial, -(E_M + N * E_NM) / q - N * E_N * E_M / q**2)

# %% tags=["remove-input"]
display_markdown(format_equation(sp.expand(mixed_partial)))

# %% [markdown]
# This contains $E_{NM}$, the derivative of $E$ with respect to both $N$ and $M$, about which the assumptions say
# nothing. So we should look for a counterexample.
#
# ### A counterexample
#
# The power law breaks both corollaries. First, SymPy confirms that it meets every assumption for $N \ge 1$. We divide
# each derivative by the error, which is positive, to make its sign easier to prove.

# %%
power = laws["Power"][1]
assert sp.factor(1 - power.subs(N, 1)).is_positive and sp.limit(power, N, sp.oo) == 0
for variables, sign in [((N,), -1), ((N, N), 1), ((M,), -1), ((T,), 1)]:
    assert sp.factor(sp.simplify(sign * power.diff(*variables) / power).subs(N, 1 + s)).is_positive

# %% [markdown]
# Then search for its peak as the model grows, with $T = 10$ and $\sigma = 0.01$, and as the task grows, with $M = 1$
# and $\sigma = T/80$.

# %%
sweeps = {
    "M": [{"M": m, "T": 10, "sigma": 0.01} for m in np.arange(1, 3.1, 0.125)],
    "T": [{"M": 1, "T": t, "sigma": t / 80} for t in range(5, 41, 5)],
}
optimum = {
    k: np.array([reference.search_optimal_length(theory.POWER, **case) for case in cases])
    for k, cases in sweeps.items()
}
lower_bounds = {
    k: [theory.compute_general_error_bound(law=theory.POWER, **case) for case in cases]
    for k, cases in sweeps.items()
}
assert (np.diff(lower_bounds["M"]) < 0).all() and (np.diff(lower_bounds["T"]) > 0).all()
assert optimum["M"][8] > optimum["M"][0] and optimum["T"][-1] < optimum["T"][0]

# %% tags=["remove-input"]
fig, axes = create_figure(columns=2)
for ax, (key, cases), name in zip(axes, sweeps.items(), ("Boundary $M$", "Difficulty $T$"), strict=True):
    x_values = [case[key] for case in cases]
    ax.plot(
        x_values,
        optimum[key],
        markersize=4,
        linewidth=1,
        label="Best length $N^*$",
        **get_ordered_styles(3)[1],
    )
    ax.plot(x_values, lower_bounds[key], "--", color="0.3", label="Bound $N_{LB}$")
    ax.set(xlabel=f"{name} (operators)", ylabel="Length (steps)", ylim=(0, None))
axes[1].legend(frameon=False)
display_figure(
    fig,
    caption="Length (vertical) against the model's strength M (left) and the difficulty T (right). Markers are the best length, found by "
    "numerical search, and dashed curves are the lower bound. "
    f"Under the power law, going from M = 1 to 2 lengthens the best chain from {optimum['M'][0]:.2f} to "
    f"{optimum['M'][8]:.2f} steps. Going from T = 5 to 40 shortens it from {optimum['T'][0]:.2f} to "
    f"{optimum['T'][-1]:.2f}. The bound moves as the corollaries say.",
    alt="Left: the best length first rises with M while the bound falls. Right: it falls with T while the "
    "bound rises.",
)

# %% [markdown]
# ## Takeaways
#
# - Under any of these error laws, very long chains fail, because every step carries the risk $\sigma$.
# - The lower bound of Theorem I.3 needs $N^* \ge 2$. Where it applies, it is usually far below the peak.
# - The bound obeys the scaling laws, but the best length need not. Monotonicity and convexity are not enough, so
#   whether the laws hold for a real model depends on {doc}`its measured errors <30_theory_on_models>`.
#
# ## Exercises
#
# :::{exercise}
# :nonumber:
# Before we replaced anything by 2, the proof gave a condition that holds at every peak past one step. Write
# `compute_min_step_success(N)`: the value that $(1 - \sigma)(1 - E)$ must exceed at a peak at $N$. How does it
# explain the small case at the top of this page?
# :::


# %% tags=["hide-cell"]
def compute_min_step_success(N):
    return np.exp(-N / (N - 1))


# %%
peak = reference.search_optimal_length(theory.LINEAR, **small_case)
assert compute_min_step_success(peak) < 0.2 * (1 - 0.9 / peak), (
    "Keep N/(N - 1): it exceeds 2 when N is below 2."
)
assert np.isclose(compute_min_step_success(2), np.exp(-2)), (
    "At N = 2 it must give the paper's constant, 1/e^2."
)

# %% [markdown]
# :::{dropdown} Answer
# It is $e^{-N/(N - 1)}$. That equals the paper's $e^{-2}$ at $N = 2$, and is larger beyond. But as $N$ falls towards
# 1 it tends to 0, so a peak just past one step is possible even when steps almost always fail. The small case has
# such a peak.
# :::
#
# :::{exercise}
# :nonumber:
# When $T \ge M$, the linear error $T/(NM)$ is a probability only from $N_0 = T/M$ on. Repeat the proof with the chord
# drawn from $N_0$. Write `compute_min_valid_optimum(M, T)`: the least $N^*$ for which the proof then gives the bound.
# :::


# %% tags=["hide-cell"]
def compute_min_valid_optimum(M, T):
    """The bound on the slope has N/(N - N0), which is at most 2 from N = 2 N0."""
    return 2 * T / M


# %%
assert theory.optimal_length(M=2, T=56, C=80) < compute_min_valid_optimum(2, 56), (
    "The bound fails here, with N* near 39."
)
assert compute_min_valid_optimum(6, 24) == 8, "Solve N/(N - N0) <= 2 for N."

# %% [markdown]
# :::{dropdown} Answer
# The chord now spans $N - N_0$, so the ceiling has $N/(N - N_0)$ in place of $N/(N - 1)$. That is at most 2 when
# $N \ge 2 N_0$, which is $2T/M$. In words, the best steps must be at most half the size of the reasoning boundary.
# :::
