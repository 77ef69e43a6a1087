# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # How the best length scales (Corollary 4.3, Lemma J.1)
#
# Should a harder question get a longer chain? Should a stronger model? The paper's Corollary 4.3 answers both from
# the formula for the {term}`best length`, and calls the answers *scaling laws*. Its proof rests on Lemma J.1, whose
# last step it leaves to the reader.
#
# **In this chapter** you will learn how to tell which way a maximum moves without solving for it, prove the three
# laws and the lemma, and find exactly where they stop being true.
#
# **The answer.** In the linear model a harder task wants more steps and also larger ones, and a stronger model wants
# fewer, except that the number of steps falls again for the very hardest tasks.
#
# The page runs in a few seconds on one core.

# %% tags=["parameters"]
boundaries = [3, 6, 12]  # M
limit = 80  # C

# %% tags=["remove-input"]
import numpy as np
import sympy as sp

from cotlen import theory
from cotlen.book import display_figure, display_markdown, display_table
from cotlen.plots import create_figure, get_ordered_styles, plot_reference_line
from cotlen.theory import assert_agrees, assert_identical, format_equation, printed, reference

# %% [markdown]
# ## The idea
#
# {doc}`The last chapter <23_optimal_length>` set up the linear model. A question has {term}`difficulty` $T$, and a
# chain solves it in $N$ steps. A token is miscopied with probability $T/C$, where $C$ is the greatest difficulty in
# training. A sub-answer is wrong with probability $E = T/(NM)$, where the reasoning boundary $M$ measures the model's
# strength. Accuracy $A$ peaks at a length $N^*$, and the best {term}`step size` is $t^* = T/N^*$.
#
# A harder task pulls both ways. It has more operators to share out, which asks for more steps. It also makes each
# token riskier, which asks for fewer. Compare the first two rows below: when $T$ doubles, the chain grows by less
# than double, so the steps grow too. Then compare the last two: when $M$ doubles, the chain exactly halves.

# %%
cases = [{"M": m, "T": t, "C": limit} for m, t in [(6, 12), (6, 24), (12, 24)]]

# %% tags=["remove-input"]
display_table(
    [
        {**case, "$N^*$": theory.optimal_length(**case), "$t^*$": theory.best_step_size(**case)}
        for case in cases
    ],
    2,
)

# %% [markdown]
# (paper-corollary-4-3)=
# (paper-appendix-j-3)=
# ## Three laws (Corollary 4.3)
#
# :::{prf:corollary} the paper's 4.3
# :label: statement-4-3
# :nonumber:
# In the linear model, with $T/C \le 0.9$:
#
# 1. the best length $N^*$ grows with $T$;
# 2. the best step size $t^* = M(1 + 1/Z)$ grows with $T$;
# 3. $N^*$ shrinks as $M$ grows.
# :::
#
# Here $Z$ is the value of the Lambert function in Theorem 4.2.
#
# ### The second and third laws
#
# These two are quick. We found that at the optimum, the odds $v = E/(1 - E)$ of a wrong sub-answer satisfy
#
# $$v - \log(1 + v) = -\log(1 - T/C).$$
#
# This equation has no $M$ in it. So every model works best at the same error rate, and a stronger one reaches that
# rate with larger steps: $t^* = ME = Mv/(1 + v)$. To see how $v$ moves with $T$, we differentiate both sides of the
# equation, which is called *implicit differentiation* and is what `sp.idiff` does.

# %%
N, M, T, C, v = sp.symbols("N M T C v", positive=True)
optimality_condition = v - sp.log(1 + v) + sp.log(1 - T / C)
step_size = M * v / (1 + v)

dt_dT = sp.factor(sp.diff(step_size, v) * sp.idiff(optimality_condition, v, T))
dN_dM = sp.diff(T / step_size, M)
assert sp.factor(dt_dT * (C - T)).is_positive and dN_dM.is_negative

# %% tags=["remove-input"]
display_markdown(
    format_equation(r"\frac{dt^*}{dT}", dt_dT) + "\n\n" + format_equation(r"\frac{dN^*}{dM}", dN_dM)
)

# %% [markdown]
# For every $T < C$ the first derivative is positive and the second negative, which proves both laws. As a check, with
# $v = -1 - Z$ this step size must equal both the corollary's formula and the package's.

# %%
Z = sp.LambertW(-(1 - T / C) / sp.E, -1)
assert_identical(step_size.subs(v, -1 - Z), M * (1 + 1 / Z))

grid = {"M": np.array(boundaries)[:, None], "T": limit * np.linspace(0.01, 0.99, 8), "C": limit}
assert_agrees(step_size.subs(v, -1 - Z), theory.best_step_size(**grid), **grid)

# %% [markdown]
# ### The first law
#
# This is the hard one, because $N^* = T/t^*$ is a ratio of two things that both grow. Let $F$ be the slope of
# $\log A$ with respect to $N$, so that $F = 0$ at $N^*$. Picture $F$ as a falling curve that crosses zero there. If
# raising $T$ lifts the curve at that point, the crossing moves to the right. So $dN^*/dT$ has the sign of
# $\partial F/\partial T$ at $N^*$. We compute that derivative, and the length $x_0$ at which it is zero.

# %%
F = sp.diff(N * sp.log((1 - T / C) * (1 - T / (N * M))), N)
dF_dT = T / (M * N - T) ** 2 - 1 / (C - T)
assert_identical(sp.diff(F, T), dF_dT)

test_point = (T + sp.sqrt(T * (C - T))) / M
assert_identical(dF_dT.subs(N, test_point), 0)

# %% tags=["remove-input"]
display_markdown(
    format_equation(r"\frac{\partial F}{\partial T}", dF_dT) + "\n\n" + format_equation("x_0", test_point)
)

# %% [markdown]
# The derivative is positive for lengths below $x_0$, which the paper calls the *test point*, and negative above it.
# So $N^*$ grows with $T$ exactly when $N^* < x_0$. And the peak lies to the left of $x_0$ exactly when the curve is
# already going down at $x_0$. That is what the lemma says.
#
# (paper-lemma-j-1)=
# (paper-appendix-j-7)=
# ## The test point (Lemma J.1)
#
# :::{prf:lemma} the paper's J.1
# :label: statement-j-1
# :nonumber:
# If $0 < T/C \le 0.9$, then $F(x_0) < 0$.
# :::
#
# When we put $x_0$ into $F$, the three parameters collapse into one, $u = \sqrt{T/(C - T)}$. The condition
# $T/C \le 0.9$ becomes $u \le 3$, and $F(x_0)$ becomes a function $f(u)$.

# %%
u = sp.Symbol("u", positive=True)
at_test_point = F.subs(N, test_point).subs(C, T + T / u**2)
f = sp.expand_log(sp.factor(sp.simplify(at_test_point), deep=True))
assert f.free_symbols == {u}
assert_agrees(f.subs(u, sp.sqrt(T / (C - T))), printed.compute_slope_at_test_point(**grid)[0], **grid)

# %% tags=["remove-input"]
display_markdown(format_equation("f(u)", f))

# %% [markdown]
# The paper stops here and calls the rest easy. The idea is that $f$ starts at zero, falls, and turns upwards only
# once. If a function of that shape is negative at some point, it is negative all the way there. So we need its
# derivative, its turning point, and its value at $u = 3$.

# %%
df_du = sp.factor(sp.diff(f, u))
(turning_point,) = sp.solve(df_du, u)  # the only positive zero
assert f.subs(u, 0) == 0
assert df_du.subs(u, 1) < 0 < df_du.subs(u, 3)

endpoint_value = sp.logcombine(f.subs(u, 3))
assert endpoint_value == 3 - sp.log(40) and endpoint_value.is_negative

# %% tags=["remove-input"]
display_markdown(
    "\n\n".join(
        [
            format_equation("f'(u)", df_du),
            format_equation(r"u_\text{turn}", turning_point),
            format_equation("f(3)", endpoint_value),
        ]
    )
)

# %% [markdown]
# :::{prf:proof}
# On $(0, 1 + \sqrt2]$ the function falls from $f(0) = 0$, so it is negative. On $[1 + \sqrt2, 3]$ it rises, so it is
# at most $f(3) = 3 - \log 40$. That is negative because $e^3 < 3^3 < 40$.
# :::
#
# This also completes the first law. After its turn $f$ rises for ever, so it crosses zero once, and there both the
# lemma and the law end.

# %%
root = float(sp.nsolve(f, u, (3, 10), solver="anderson"))
critical_ratio = root**2 / (1 + root**2)

# %% tags=["remove-input"]
display_markdown(f"The crossing is at $u = {root:.4f}$, which is $T/C = {critical_ratio:.5f}$.")

# %% tags=["remove-input"]
u_values = np.linspace(0.01, 6, 200)
fig, ax = create_figure(height=3)
ax.axvspan(0, 3, color="0.92", label=r"The lemma's range, $T/C \leq 0.9$")
ax.plot(
    u_values,
    printed.compute_slope_at_test_point(M=1, T=u_values**2, C=1 + u_values**2),
    "--",
    color="0.2",
    label="$f(u)$",
)
ax.plot(root, 0, linestyle="", label=f"Zero, at $u = {root:.2f}$", **get_ordered_styles(3)[1])
plot_reference_line(ax, 0, "")
ax.set(xlabel=r"$u = \sqrt{T/(C - T)}$", ylabel="Slope of log $A$ at the test point", xlim=(0, 6))
ax.legend(frameon=False, loc="upper left")
display_figure(
    fig,
    caption="The slope of log accuracy at the test point (vertical) against u, which grows with the difficulty (horizontal). The dashed curve is f, "
    "the grey area is the lemma's range, and the marker is where f crosses zero. The lemma holds with room to spare: f stays negative well past u = 3.",
    alt="A curve dips below zero, turns near u = 2.4 and crosses zero just after u = 5.",
)

# %% [markdown]
# ## A check without calculus
#
# A proof can hide an error, so we also search each accuracy curve numerically for its peak. The peaks must obey all
# three laws up to $T/C = 0.9$. And the difficulty that has the longest best chain of all must be the crossing that we
# just found.


# %%
def search_length(m, t):
    return reference.find_maximum(
        lambda n: theory.compute_log_accuracy(n, M=m, T=t, C=limit), 1.0001 * t / m, 100 * t / m
    )


difficulties = limit * np.linspace(0.1, 0.9, 9)
searched_lengths = np.array(
    [[search_length(m, t) for t in difficulties] for m in sorted(boundaries)]
)  # (M, T)
assert (np.diff(searched_lengths, axis=1) > 0).all() and (
    np.diff(difficulties / searched_lengths, axis=1) > 0
).all()
assert (np.diff(searched_lengths, axis=0) < 0).all()

critical_difficulty = reference.find_maximum(
    lambda t: theory.optimal_length(M=1, T=t, C=limit), 0.5 * limit, 0.9999 * limit
)
assert np.isclose(critical_difficulty / limit, critical_ratio, rtol=1e-6)

# %% tags=["remove-input"]
dense_difficulties = limit * (1 - np.geomspace(0.995, 1e-5, 900))
fig, (left, right) = create_figure(columns=2)
for m, lengths, style_kwargs in zip(
    sorted(boundaries), searched_lengths, get_ordered_styles(len(boundaries)), strict=True
):
    curve = theory.optimal_length(M=m, T=dense_difficulties, C=limit)
    for ax, line, markers in [
        (left, curve, lengths),
        (right, dense_difficulties / curve, difficulties / lengths),
    ]:
        ax.plot(dense_difficulties / limit, line, "--", color=style_kwargs["color"])
        ax.plot(difficulties / limit, markers, linestyle="", markersize=4, label=f"$M = {m}$", **style_kwargs)
left.axvline(critical_ratio, color="0.45", linestyle=":")
left.set(xlabel="Difficulty $T/C$", ylabel="Best length $N^*$ (steps)")
right.set(xlabel="Difficulty $T/C$", ylabel="Best step size $t^*$ (operators)")
left.legend(frameon=False)
display_figure(
    fig,
    caption=f"The best length (left) and the best step size (right) against the difficulty, as a fraction of C = {limit}. Each colour is a model "
    "of a different strength M. Dashed curves are the formula, and markers are our numerical search. "
    f"The best length turns down at the dotted line, T/C = {critical_ratio:.3f}; the step size never does.",
    alt="Best length and best step size both rise with difficulty. Larger M gives fewer and larger steps.",
)

# %% [markdown]
# ## Takeaways
#
# - Corollary 4.3 and Lemma J.1 hold in the paper's range, $T/C \le 0.9$.
# - The second and third laws hold for every $T < C$. The best length is exactly proportional to $1/M$.
# - The first law fails for the very hardest tasks. There a token is so likely to be wrong that the best chain saves
#   tokens by pushing its steps up against the boundary $M$.
# - The laws belong to the linear model, and to lengths that may be fractions.
#   {doc}`Other error laws <26_general_errors>` can break them. {doc}`The chapter on scaling <04_scaling>` tests them
#   on trained models.
#
# ## Exercises
#
# :::{exercise}
# :nonumber:
# You have measured a model's best length, and want to infer its strength. Write `compute_boundary(length, T, C)`: the
# $M$ at which the best real length is `length`. One call to `theory.optimal_length` is enough.
# :::


# %% tags=["hide-cell"]
def compute_boundary(length, T, C):
    return theory.optimal_length(M=1, T=T, C=C) / length


# %%
length = theory.optimal_length(M=compute_boundary(5, 24, 80), T=24, C=80)
assert np.isclose(length, 5), "N* is proportional to 1/M. It is not T/M: the best steps are smaller than M."

# %% [markdown]
# :::{dropdown} Answer
# Since $N^*$ is proportional to $1/M$, compute it for $M = 1$ and divide by the measured length. The tempting answer,
# $T/N^*$, is the best step size. That is always below $M$, because a step at the boundary is certain to fail.
# :::
#
# :::{exercise}
# :nonumber:
# Does the second law survive when a chain must have a whole number of steps? Write `compute_step_size(M, T, C)`: the
# operators in each step of the best whole chain. Follow it from $T = 1$ to $72$.
# :::


# %% tags=["hide-cell"]
def compute_step_size(M, T, C):
    """A rising sawtooth: it drops whenever the chain gains a step."""
    return T / theory.best_integer_length(M=M, T=T, C=C)


# %%
assert compute_step_size(2, 30, 80) == 30 / 27, "Divide T by best_integer_length; rounding N* gives 26 here."
step_sizes = [compute_step_size(6, t, 80) for t in range(1, 73)]
assert (np.diff(step_sizes) < 0).any(), "Keep the quotient as a real number: it should drop now and then."

# %% [markdown]
# :::{dropdown} Answer
# Only as a trend. While the best whole length stays the same, the step size $T/N$ grows with $T$. When the chain
# gains a step, it drops. The result is a rising sawtooth, so one dip between neighbouring difficulties in an
# experiment does not refute the law.
# :::
