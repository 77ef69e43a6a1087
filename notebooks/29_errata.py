# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Errata: the ten formal statements (Section 4, Appendices I and J)
#
# The paper makes ten formal statements: propositions, theorems, corollaries and lemmas. The last chapters derived
# them one by one. This page gathers the results for a reader who wants to cite or build on them. Which can be used as
# printed?
#
# **In this chapter** you will learn what is wrong with each faulty statement and how to repair it. Each entry gives a
# *counterexample*, a case that meets the statement's conditions and breaks its conclusion, which the page executes.
# It then gives the corrected statement and a short proof.
#
# **The answer.** The paper's main line stands, since in its linear model a {term}`best length` exists, moves as it
# says and is found by gradient ascent, but several statements need a correction.
#
# One formula is misprinted, and one corollary overlooks exact ties. Two more are ambiguous, because one symbol names
# both the optimum and its bound. Only Theorems I.3 and I.6, both in the appendix, claim something substantive that is
# false. We read a scanned text of one revision of arXiv 2502.07266, so an error in a formula may belong to that copy.
# The page runs in a few seconds on one core.

# %% tags=["parameters"]
runs = 400  # of sampled REINFORCE
seed = 0

# %% tags=["remove-input"]
from fractions import Fraction
from itertools import product

import numpy as np

from cotlen import theory
from cotlen.book import display_markdown, summaries
from cotlen.theory import check_statements, printed, reference

# %% [markdown]
# ## Notation
#
# | Symbol | Meaning |
# |---|---|
# | $T$ | The {term}`difficulty`: the operators in a question |
# | $N$, $N^*$ | The {term}`length` of a chain in steps, and the best length |
# | $M$ | The reasoning boundary: the most operators that the model can handle in one step |
# | $C$ | The greatest difficulty in training |
# | $\sigma$ | The probability of miscopying a {term}`token`; $T/C$ in the linear model |
# | $E$ | The probability of a wrong {term}`sub-answer`; $T/(NM)$ in the linear model |
# | $A(N)$ | The probability of a flawless chain |
#
# A triple such as (6, 24, 80) gives the values of $(M, T, C)$.
#
# ## The verdicts
#
# Each statement is tested numerically as it is printed. If that test fails and the repaired statement passes, the
# {term}`verdict` is *corrected*. These are the theory's rows on {doc}`the scorecard <31_scorecard>`. Each title links
# to its full derivation.

# %% tags=["remove-input"]
summaries.display_findings(check_statements(), linked=True)

# %% [markdown]
# ## Statements that need a correction
#
# ### Theorem 4.2: a misplaced bracket
#
# The theorem gives the best length in terms of $Z = W_{-1}(y)$, the solution of $Z e^Z = y$ with $Z \le -1$. This is
# the lower branch of the Lambert function. The statement has $y = -(1 - T/(Ce))$. For every $T < C$ that is below
# $-1/e$, where the equation has no real solution.

# %%
case = {"M": 6, "T": 24, "C": 80}
printed_length = printed.compute_printed_length(**case)
searched_length = reference.find_maximum(lambda n: theory.compute_log_accuracy(n, **case), 4.01, 100)
assert printed_length.imag != 0 and np.isclose(searched_length, theory.optimal_length(**case))

# %% tags=["remove-input"]
display_markdown(
    f"At (6, 24, 80) it gives ${printed_length.real:.3f} {printed_length.imag:+.3f}i$. The curve peaks at {searched_length:.6f}."
)

# %% [markdown]
# **Corrected.** The argument is $y = -(1 - T/C)/e$, which is what the paper's own proof arrives at.
#
# **Proof.** With $v = T/(NM - T)$, the slope of $\log A$ is
#
# $$v - \log(1 + v) + \log(1 - T/C).$$
#
# It falls with $N$, and at its zero, $Z = -(1 + v)$ satisfies $Z e^Z = y$ and $Z < -1$. See the
# {doc}`derivation <23_optimal_length>`.
#
# ### Corollary 4.4: ties, and a proof about another equation
#
# The corollary treats each length as an *arm* of a slot machine, which pays a {term}`reward` with probability $A(N)$.
# A {term}`policy` chooses among the arms, and gradient ascent raises its mean reward $J$. The proof says that the
# policy ends up always choosing one length, even if several are best. It also treats ascent as the *replicator
# equation*, under which the best arm's probability never falls. Both claims fail.

# %%
tied_rewards = [Fraction(8, 9) ** (2 + n) * (1 - Fraction(1, 2 * n)) ** n for n in (1, 2, 4)]
final_policy = theory.integrate_gradient_flow(tied_rewards, 1e6)[0]
rewards = [0.9, 0.8, 0.1]
start = [0.05, 0.475, 0.475]
best_arm = theory.integrate_gradient_flow(rewards, np.geomspace(1, 1e4, 200), start=start)[:, 0]
assert tied_rewards[0] == tied_rewards[1] and final_policy.max() < 0.51 and best_arm.min() < start[0]

# %% tags=["remove-input"]
display_markdown(
    f"At (2, 1, 9), $A(1) = A(2) = {tied_rewards[0]}$, and an even policy over 1, 2 and 4 steps ends at "
    f"{final_policy.round(3).tolist()}. With rewards {rewards} from {start}, the best arm sinks to "
    f"{best_arm.min():.3f} before it wins."
)

# %% [markdown]
# The proof mentions REINFORCE, which estimates the gradient from one sampled reward, but it uses the exact gradient.
# With sampled rewards and a large learning rate, a run can sit on a worse arm for a long time.

# %%
rng = np.random.default_rng(seed)
final_policies = theory.run_reinforce(np.tile(rewards, (runs, 1)), step=2, updates=1000, rng=rng)[-1]
suboptimal_count = (final_policies[:, 1:].max(axis=1) > 0.99).sum()
assert suboptimal_count > 0

# %% tags=["remove-input"]
display_markdown(
    f"From an even start with learning rate 2, {suboptimal_count} of {runs} runs put over 99% on a worse arm after 1,000 updates."
)

# %% [markdown]
# **Corrected.** With the exact gradient and a learning rate below 4, the total probability of the best lengths tends
# to 1. The policy ends on a single length if the best length is unique.
#
# **Proof.** The curvature of $J$ is at most $1/2$, so $J$ climbs to a limit. If that were below the best reward, the
# best arm's logit (its score before the softmax) would be bounded, so its probabilities would have a finite sum over
# all updates. The same would follow for every arm worse than the limit. All logits would then be bounded, which keeps
# the best arm's probability away from zero: a contradiction. The {doc}`derivation <25_bandit>` has each step.
#
# ### Theorem I.3: the bound needs two steps
#
# For any falling, convex error $E(N)$, the theorem says that a best length above 1 is at least $N_{LB}$, the length
# at which a step first succeeds with probability $e^{-2}$. Its proof bounds $-N E'/(1 - E)$ by 2 for all $N \ge 1$.
# It also concludes that a peak past one step forces $\sigma < 1 - e^{-2}$, without which $N_{LB}$ does not exist. The
# linear error with $T < M$ meets every assumption and breaks both conclusions.

# %%
peak = theory.optimal_length(M=65, T=64, C=80)
bound = theory.compute_general_error_bound(M=65, T=64, sigma=0.8)
integer_length = theory.best_integer_length(M=65, T=64, C=80)
high_error_peak = theory.optimal_length(M=73, T=72, C=80)
assert 1 < peak < integer_length < bound and high_error_peak > 1 and 1 - np.exp(-2) < 72 / 80

# %% tags=["remove-input"]
display_markdown(
    f"At (65, 64, 80), $N^* = {peak:.3f}$ and the best whole length is {integer_length}, but the lower bound is "
    f"{bound:.3f}. At (73, 72, 80), $N^* = {high_error_peak:.3f}$ although $\\sigma = 0.9 > {1 - np.exp(-2):.3f}$."
)

# %% [markdown]
# **Corrected.** Both conclusions hold if the real optimum $N^*$ is at least 2.
#
# **Proof.** A convex curve ends flatter than its chord, and $E(1) < 1$, so
#
# $$
# \begin{aligned}
# -E'(N) &\le \frac{E(1) - E(N)}{N - 1} \\
# &< \frac{1 - E(N)}{N - 1}.
# \end{aligned}
# $$
#
# At a peak the slope of $\log A$ is zero, which then gives
#
# $$(1 - \sigma)(1 - E) > e^{-N^*/(N^* - 1)}.$$
#
# The right side is at least $e^{-2}$ when $N^* \ge 2$. See the {doc}`derivation <26_general_errors>`.
#
# ### Assumption I.1: the linear model is left out
#
# The assumption wants $E < 1$ for a chain of one step. The linear error has $E(1) = T/M$, so it is excluded whenever
# the task is beyond the model's boundary, which is when a chain is needed most. Nor can the condition simply be
# dropped, as this case shows.

# %%
peak = theory.optimal_length(M=2, T=56, C=80)
bound = theory.compute_general_error_bound(M=2, T=56, sigma=0.7)
assert 2 < peak < bound

# %% tags=["remove-input"]
display_markdown(
    f"At (2, 56, 80), $E(1) = {56 / 2:g}$. "
    f"The peak is at {peak:.1f}, far above 2, yet the bound is {bound:.1f}."
)

# %% [markdown]
# **Corrected.** Ask for the assumption only on $N > N_0$, where $E(N_0) \le 1$. The bound then holds if
# $N^* \ge 2 N_0$. The linear law has $N_0 = T/M$.
#
# **Proof.** Draw the chord of the last proof from $N_0$. The constant becomes $N^*/(N^* - N_0)$.
#
# ### Corollaries I.4 and I.5: true of the bound, not of the optimum
#
# The paper writes $N(M, T)$ both for the best length and for its lower bound $N_{LB}$, and offers these corollaries
# as the general form of the scaling laws. Those laws say that a stronger model wants a shorter chain, and a harder
# task a longer one. Read as claims about the optimum, they fail for $E = T/((T + M) N^M)$, which meets every
# assumption.

# %%
weak_model_length, strong_model_length = (
    reference.search_optimal_length(theory.POWER, M=m, T=10, sigma=0.01) for m in (1, 2)
)
easy_task_length, hard_task_length = (
    reference.search_optimal_length(theory.POWER, M=1, T=t, sigma=t / 80) for t in (5, 40)
)
assert strong_model_length > weak_model_length and hard_task_length < easy_task_length

# %% tags=["remove-input"]
display_markdown(
    f"With $T = 10$ and $\\sigma = 0.01$, $N^*$ rises from {weak_model_length:.2f} at $M = 1$ to {strong_model_length:.2f} at $M = 2$. "
    f"With $M = 1$ and $\\sigma = T/80$, it falls from {easy_task_length:.2f} at $T = 5$ to {hard_task_length:.2f} at $T = 40$."
)

# %% [markdown]
# **Corrected.** The bound $N_{LB}$ falls with $M$ and rises with $T$. The paper's proviso that $\sigma$ should not
# dominate is not needed for this.
#
# **Proof.** $N_{LB}$ is where the falling curve $E(N)$ meets the level $1 - e^{-2}/(1 - \sigma)$. Raising $M$ lowers
# the curve, so they meet sooner. Raising $T$ lifts the curve and lowers the level, and both make them meet later.
#
# ### Theorem I.6: the bound need not rise and then fall
#
# The theorem lets each step draw its error rates at random, and gives an upper bound $\hat A(N)$ on the expected
# accuracy. The inequality is right. The statement also says that $\hat A$ rises and then falls, which the proof does
# not address.

# %%
offsets = np.arange(1, 2001)
falling = theory.compute_random_error_bound(40 + offsets, M=1, T=40, C=80)
rising = theory.compute_random_error_bound(1 + offsets, M=1, T=1, C=2)
asymptote = theory.compute_random_error_bound(1e12, M=1, T=1, C=2)
assert (np.diff(falling) < 0).all() and (np.diff(rising) > 0).all()
assert np.isclose(asymptote, np.exp(-1 / 2 - 1 / 3))

# %% tags=["remove-input"]
display_markdown(
    f"Over the first {offsets.size:,} allowed lengths, $\\hat A$ only falls at (1, 40, 80). "
    f"At (1, 1, 2) it only rises, from {rising[0]:.3f} towards {asymptote:.3f}."
)

# %% [markdown]
# **Corrected.** $\hat A$ is an upper bound that tends to $\exp(-T/2 - T/(M + 2))$. The expected accuracy itself tends
# to 0, so a best length exists.
#
# **Proof.** The limit is $(1 - c/N)^N \to e^{-c}$, once for each factor. By Hölder's inequality the expected accuracy
# is at most $(\mathbb{E}(1 - \sigma_1)^{2N})^{1/2}$, which tends to 0 by dominated convergence. See the
# {doc}`derivation <27_random_errors>`.
#
# ## Statements that hold, and where they stop
#
# ### Proposition 4.1 and Equation 2
#
# The proposition holds for the chance of a flawless chain, with $\alpha = (1 - \sigma)^{2T}$: the sub-questions have
# $N(2T/N + 1)$ tokens in all. Its $\sigma$ is an error for each token (Equation 7), although Section 4 calls it the
# sub-question error. Equation 2 needs $N > T/M$, and it has no rising part over whole lengths if one step is already
# enough.

# %%
invalid_accuracy = ((1 - 8 / 80) * (1 - 8 / (2 * 1))) ** 2
assert invalid_accuracy > 1 and (np.diff(theory.accuracy(np.arange(1, 50), M=100, T=2, C=80)) < 0).all()

# %% tags=["remove-input"]
display_markdown(
    f"At (1, 8, 80) and $N = 2$, Equation 2 gives $A/\\alpha = {invalid_accuracy:.2f}$. At (100, 2, 80), "
    f"$N^* = {theory.optimal_length(M=100, T=2, C=80):.2f}$ and accuracy only falls from $N = 1$."
)

# %% [markdown]
# ### Using Theorem 4.2
#
# Two traps await anyone who evaluates the corrected formula: a library's Lambert function can lose all its accuracy,
# and rounding $N^*$ can give the wrong whole length. Neither is a fault of the paper.

# %%
extreme_case = {"M": 6, "T": 24, "C": 1e10}
assert np.isclose(
    theory.optimal_length(**extreme_case), reference.compute_precise_length(**extreme_case), rtol=1e-12
)
assert theory.accuracy(27, M=2, T=30, C=80) > theory.accuracy(26, M=2, T=30, C=80)

# %% tags=["remove-input"]
display_markdown(
    f"- At $(6, 24, 10^{{10}})$, SciPy's `lambertw` gives {printed.compute_lambert_length(**extreme_case):,.2f}. "
    f"The optimum is {theory.optimal_length(**extreme_case):,.2f}. "
    "Solve $v - \\log(1 + v) = -\\log(1 - T/C)$ instead.\n"
    f"- At (2, 30, 80), $N^* = {theory.optimal_length(M=2, T=30, C=80):.2f}$ but the best whole length is "
    f"{theory.best_integer_length(M=2, T=30, C=80)}. Compare both neighbours: $\\log A$ is concave."
)

# %% [markdown]
# ### Corollary 4.3 and Lemma J.1
#
# The corollary gives the scaling laws of the linear model, and the lemma is the key step in showing that $N^*$ grows
# with $T$. Both hold for $T/C \le 0.9$, a condition that Section 4 states before the corollary and not in it. Some
# such condition is needed. With $u^2 = T/(C - T)$, the slope of $\log A$ at the lemma's test point is
#
# $$u - \log(1 + u) - \log(1 + u^2).$$
#
# It falls from 0, turns once and then crosses 0, and $N^*$ grows with $T$ only up to that crossing. The
# {doc}`derivation <24_scaling_laws>` has the proof.

# %%
critical_ratio = reference.find_maximum(lambda t: theory.optimal_length(M=1, T=t, C=1), 0.5, 0.9999)
before, after = theory.optimal_length(M=1, T=[77, 79], C=80)
assert after < before and printed.compute_slope_at_test_point(M=1, T=79, C=80) > 0

# %% tags=["remove-input"]
display_markdown(
    f"The crossing is at $T/C = {critical_ratio:.5f}$, or $u = {np.sqrt(critical_ratio / (1 - critical_ratio)):.4f}$. "
    f"$N^*$ is {before:.1f} at (1, 77, 80) and {after:.1f} at (1, 79, 80)."
)

# %% [markdown]
# ### Lemma J.2
#
# The lemma bounds the *moment* of order $n$, the mean of $(1 - x)^n$, where the error rate $x$ has a Beta
# distribution. It gives no range for $n$, and its proof covers whole $n \ge 1$, which is all that the paper uses. It
# holds for every real $n \ge 1$ and fails below. The log of the moment is strictly convex in $n$, so its mean slope
# on $[0, n]$ is at most that on $[n - 1, n]$ exactly when $n \ge 1$.

# %%
moment = theory.compute_beta_moment(0.5, a=1, b=1)
formula = (1 - 1 / (1 + 1 + 0.5 - 1)) ** 0.5
assert moment > formula

# %% tags=["remove-input"]
display_markdown(
    f"For a uniform rate and $n = 1/2$, the moment is {moment:.3f} and the formula gives {formula:.3f}."
)

# %% [markdown]
# ## Errors that change no result
#
# These matter only if you are following the paper's proofs line by line, and they use its symbols.
#
# - **Appendix J.3** says that $dN^*/dT$ and $F_T$ have opposite signs. They have the same sign, which the proof goes
#   on to use.
# - **Appendix J.3** has $F_x < 0$ for all $x > 0$. It should be for $x > T/M$, where $F$ is defined.
# - **Lemma J.1** has $T/C < 0.9$. Section 4 needs $T/C \le 0.9$, which is also true.
# - **Equations 19 and 20** have $\ln(1 - \sigma(1 - E))$ for $\ln((1 - \sigma)(1 - E))$.
# - **Appendix J.6** has $V = \mathrm{KL}(\pi, e_1)$, which is infinite. It should be
#   $\mathrm{KL}(e_1, \pi) = -\ln \pi_1$.
#
# **Appendix C.1.** In {doc}`the triangle task <05_triangle>`, a chain finds the largest sum on a path down a triangle
# of numbers. The paper's worked step over two rows tries two of the four paths from each entry: those through the
# left child. Its answer is right for the example, but not once one entry is changed. A step over $t$ rows must take
# the best of all $2^t$ paths.


# %%
def compute_max_path_sum(rows, paths):
    return max(sum(row[i] for row, i in zip(rows, np.cumsum([0, *path]), strict=True)) for path in paths)


all_paths = list(product((0, 1), repeat=3))  # 0 goes to the left child
printed_paths = [path for path in all_paths if path[1] == 0]
example, changed = ([[7], [3, 8], [8, 1, corner], [2, 7, 4, 4]] for corner in (0, 9))
assert compute_max_path_sum(example, printed_paths) == compute_max_path_sum(example, all_paths)
assert compute_max_path_sum(changed, printed_paths) < compute_max_path_sum(changed, all_paths)

# %% tags=["remove-input"]
display_markdown(
    f"The example gives {compute_max_path_sum(example, all_paths)} either way. With its 0 changed to 9, the printed paths "
    f"give {compute_max_path_sum(changed, printed_paths)} and the true maximum is {compute_max_path_sum(changed, all_paths)}."
)

# %% [markdown]
# **Appendix E.** The looped model's size is given as 4 MB. That matches a count of parameters in millions, not of
# bytes. One GPT-2 block has four linear layers with biases, and two layer norms.

# %%
width = 64 * 9
layers = [(width, 3 * width), (width, width), (width, 4 * width), (4 * width, width)]
parameter_count = sum((inputs + 1) * outputs for inputs, outputs in layers) + 2 * 2 * width
assert round(parameter_count / 1e6) == 4

# %% tags=["remove-input"]
display_markdown(
    f"At width {width} that is {parameter_count:,} parameters, or {4 * parameter_count / 1e6:.0f} MB in single precision."
)

# %% [markdown]
# ## Takeaways
#
# - The results of Section 4 can be used: move one bracket in Theorem 4.2, keep $T/C \le 0.9$ for Corollary 4.3, and
#   allow for ties in Corollary 4.4.
# - The appendix generalises less than it appears to. That very long chains fail is true for all its error laws. The
#   scaling laws and the {term}`inverted U` do not follow from its assumptions.
# - A statement about a bound is not a statement about the quantity that it bounds. Corollaries I.4 and I.5 and
#   Theorem I.6 all need that distinction.
#
# ## Exercises
#
# :::{exercise}
# :nonumber:
# The tie at (2, 1, 9) is one of many. Write `compute_tie_sigma(n, min_length)`: the token error at which $n$ and
# $n + 1$ steps are equally accurate in the linear model, where `min_length` is $T/M$.
# :::


# %% tags=["hide-cell"]
def compute_tie_sigma(n, min_length):
    return 1 - (1 - min_length / n) ** n / (1 - min_length / (n + 1)) ** (n + 1)


# %%
assert not np.isclose(compute_tie_sigma(1, 0.5), 8 / 9), (
    "That is 1 - sigma, the probability of a correct token."
)
pair = theory.accuracy([5, 6], M=4, T=8, C=8 / compute_tie_sigma(5, 2))
assert np.isclose(*pair, atol=0), "Alpha cancels, and the longer chain has just one more token."

# %% [markdown]
# :::{dropdown} Answer
# Set $A(n) = A(n + 1)$. The longer chain has one more token, so all the factors of $1 - \sigma$ cancel but one. That
# one equals the probability of $n$ right sub-answers in the shorter chain, divided by that of $n + 1$ in the longer.
# There is such a $\sigma$ for every $n > T/M$: a tie occurs wherever the best whole length changes.
# :::
#
# :::{exercise}
# :nonumber:
# In the linear model, whether Theorem I.3's bound holds depends on $\sigma$ alone. Let $v = E/(1 - E)$ at the best
# length. Show that $(1 - \sigma)(1 - E) = e^{-v}$ there, and set `max_sigma` to the largest $\sigma$ at which the
# bound holds.
# :::

# %% tags=["hide-cell"]
max_sigma = 1 - 3 * np.exp(-2)  # v = 2 in 1 - sigma = (1 + v) exp(-v)

# %%
assert max_sigma < 0.86, "1 - 1/e^2 is where the bound has no value. It fails earlier."
peak = theory.optimal_length(M=2, T=56, C=56 / max_sigma)
bound_ratio = theory.compute_general_error_bound(M=2, T=56, sigma=max_sigma) / peak
assert np.isclose(bound_ratio, 1), "The bound equals N* when v = 2: put that into the equation for v."

# %% [markdown]
# :::{dropdown} Answer
# At the peak $1 - \sigma = (1 + v)\,e^{-v}$, and $1 - E = 1/(1 + v)$, so their product is $e^{-v}$. The bound says
# that this product is at least $e^{-2}$, which means $v \le 2$. At $v = 2$ the token error is $1 - 3e^{-2}$, about
# 0.59.
# :::
