"""A computed verdict for each of the ten statements, checked as printed and then as corrected.

The docstring of each check states the claim that it tests.
"""

from itertools import product

import numpy as np
from scipy.integrate import quad

from cotlen.stats.verdicts import Fault, Finding
from cotlen.theory.bandit import run_gradient_ascent
from cotlen.theory.chain import accuracy, compute_chain_accuracy, compute_log_accuracy
from cotlen.theory.domain import Array, Values
from cotlen.theory.general_errors import EXPONENTIAL, LINEAR, POWER, compute_general_error_bound
from cotlen.theory.optimum import best_step_size, optimal_length
from cotlen.theory.printed import compute_printed_length, compute_slope_at_test_point
from cotlen.theory.random_errors import (
    compute_beta_moment_bound,
    compute_holder_bound,
    compute_random_error_bound,
)
from cotlen.theory.reference import (
    COUPLINGS,
    find_maximum,
    search_optimal_length,
    simulate_chains,
    simulate_random_errors,
)

_SEED = 0
_MAX_Z_SCORE = 4  # the tolerance of a simulation, in standard errors
_DIFFICULTY_RATIOS = np.linspace(0.001, 0.9, 900)  # the values of T/C that Section 4 allows
# The category and cause of each known failure of a printed statement.
_FAULTS: dict[str, tuple[Fault, str]] = {
    "thm-4.2": ("misprint", "a bracket is misplaced, and the paper's proof reaches the correct formula"),
    "cor-4.4": ("tie", "it holds as printed unless several lengths are exactly tied for best"),
    "thm-i.3": ("substantive error", "the lower bound fails when N* is below 2"),
    "cor-i.4": ("ambiguity", "one symbol names N* and its lower bound, and the statement holds of the bound"),
    "cor-i.5": ("ambiguity", "one symbol names N* and its lower bound, and the statement holds of the bound"),
    "thm-i.6": ("substantive error", "the inequality holds, but the bound need not rise and then fall"),
}


def _build_finding(
    claim_id: str, *, printed: Values, corrected: Values = False, measure: str, estimate: Values, scale: str
) -> Finding:
    """Return the verdict. `printed` and `corrected` say, for each test case, whether that form of the claim held."""
    if np.all(printed):
        return Finding(claim_id, "reproduced", measure, float(estimate), scale=scale)
    if not np.all(corrected):
        return Finding(claim_id, "not reproduced", measure, float(estimate), scale=scale)
    fault, reason = _FAULTS[claim_id]
    return Finding(claim_id, "corrected", measure, float(estimate), scale=scale, reason=reason, fault=fault)


def _compute_z_score(samples: Array, expected: float) -> float:
    """Return the mean of `samples` minus `expected`, in standard errors."""
    return (samples.mean() - expected) / (samples.std(ddof=1) / np.sqrt(samples.size))


def check_proposition_4_1() -> Finding:
    """Simulated chains are error-free as often as Equation 1 says."""
    rng = np.random.default_rng(_SEED)
    z_scores = []
    for N, (sigma, E) in product((1, 2, 3, 6, 12), ((0.01, 0.2), (0.04, 0.05))):
        is_error_free = simulate_chains(N, T=12, sigma=sigma, E=E, chain_count=20_000, rng=rng)
        z_scores.append(
            abs(_compute_z_score(is_error_free, compute_chain_accuracy(N, T=12, sigma=sigma, E=E)))
        )
    return _build_finding(
        "prop-4.1",
        printed=np.array(z_scores) < _MAX_Z_SCORE,
        measure="largest gap to simulation, in standard errors",
        estimate=max(z_scores),
        scale=f"token-level Monte Carlo, {len(z_scores)} settings",
    )


def check_theorem_4_2() -> Finding:
    """The formula names the length that a search of Equation 2 finds. Corrected, e divides the bracket."""

    def search_length(M: float, T: float) -> float:
        return find_maximum(lambda N: compute_log_accuracy(N, M=M, T=T, C=80), 1.001 * T / M, 100 * T / M)

    M, T = np.meshgrid([2.0, 6.0, 12.0], [4.0, 24.0, 72.0])
    optimum = np.vectorize(search_length)(M, T)
    printed, corrected = (
        np.abs(form(M=M, T=T, C=80) / optimum - 1) for form in (compute_printed_length, optimal_length)
    )
    return _build_finding(
        "thm-4.2",
        printed=printed < 1e-6,
        corrected=corrected < 1e-6,
        measure="share of settings where the printed formula has no real value",
        estimate=np.iscomplex(compute_printed_length(M=M, T=T, C=80)).mean(),
        scale=f"search of Equation 2, {optimum.size} settings",
    )


def check_corollary_4_3() -> Finding:
    """While T/C <= 0.9, N* and t* rise with T, and N* falls with M."""
    M = np.geomspace(0.5, 64, 15)[:, None]
    T = 80 * _DIFFICULTY_RATIOS
    length = optimal_length(M=M, T=T, C=80)  # (M, T)
    step_size = best_step_size(M=M, T=T, C=80)
    differences = np.concatenate(
        [np.diff(length, axis=1), np.diff(step_size, axis=1), -np.diff(length, axis=0)], None
    )
    return _build_finding(
        "cor-4.3",
        printed=differences > 0,
        measure="share of grid moves in the stated direction",
        estimate=np.mean(differences > 0),
        scale=f"grid of {length.size:,} settings with T/C <= 0.9",
    )


def check_corollary_4_4() -> Finding:
    """Ascent ends on one best length. Corrected, it ends on the best lengths, which may share the policy."""
    M, T, C = np.array([(2, 1, 9), (4, 3, 80), (3, 2, 12), (8, 1, 10)]).T[..., None]  # the first has a tie
    rewards = accuracy([1, 2, 4, 8], M=M, T=T, C=C)  # (bandits, arms)
    final_policy = run_gradient_ascent(rewards, step=2, updates=3000)[-1]
    best_arm_weights = np.where(
        np.isclose(rewards, rewards.max(axis=1, keepdims=True), rtol=1e-12), final_policy, 0
    )
    return _build_finding(
        "cor-4.4",
        printed=best_arm_weights.max(axis=1) > 0.99,
        corrected=best_arm_weights.sum(axis=1) > 0.99,
        measure="least final weight on a single best length",
        estimate=best_arm_weights.max(axis=1).min(),
        scale=f"exact gradient ascent, {len(rewards)} bandits, one with a tie",
    )


def check_theorem_i_3() -> Finding:
    """Long chains fail, and a maximum past N = 1 is at least N_LB. Corrected, the maximum must be past 2."""
    cases = [(LINEAR, 65, 64), (LINEAR, 8, 6), *product((POWER, EXPONENTIAL), (1, 2), (10, 40))]
    rows = [
        (
            search_optimal_length(law, M=M, T=T, sigma=sigma),
            compute_general_error_bound(M=M, T=T, sigma=sigma, law=law),
            compute_chain_accuracy(1e5, T=T, sigma=sigma, E=law.error(1e5, M, T)),
        )
        for (law, M, T), sigma in product(cases, (0.002, 0.02, 0.3, 0.8))
    ]
    optimum, bound, long_chain_accuracy = np.array(rows).T
    holds = (optimum >= bound) & (long_chain_accuracy < 1e-12)
    return _build_finding(
        "thm-i.3",
        printed=holds[optimum > 1],
        corrected=holds[optimum >= 2],
        measure="largest ratio of the lower bound to N*",
        estimate=(bound / optimum)[optimum > 1].max(),
        scale=f"search under three error laws, {len(rows)} settings",
    )


def _check_scaling(claim_id: str, path: list[tuple[float, ...]], direction: int) -> Finding:
    """Along a `path` of (M, T, sigma), N* changes with the sign `direction`. Corrected, N_LB does."""
    optimum, bound = (
        np.array(
            [[find(law=law, M=M, T=T, sigma=sigma) for M, T, sigma in path] for law in (POWER, EXPONENTIAL)]
        )
        for find in (search_optimal_length, compute_general_error_bound)
    )
    violations = -direction * np.diff(optimum)
    return _build_finding(
        claim_id,
        printed=violations < 1e-5,
        corrected=direction * np.diff(bound) > 0,
        measure="largest move of N* the wrong way, in steps",
        estimate=violations.max(),
        scale=f"search under two error laws, {optimum.size} settings",
    )


def check_corollary_i_4() -> Finding:
    """A stronger model has a shorter best chain, whatever the law."""
    return _check_scaling("cor-i.4", [(M, 10, 0.01) for M in (1, 2, 3, 4)], -1)


def check_corollary_i_5() -> Finding:
    """A harder task has a longer best chain, whatever the law."""
    return _check_scaling("cor-i.5", [(1, T, T / 80) for T in (5, 10, 20, 40)], +1)


def check_theorem_i_6() -> Finding:
    """The bound holds, and rises and then falls. Corrected, it holds, and a tighter one tends to 0."""
    rng = np.random.default_rng(_SEED)
    bounded = []
    corrected = []
    has_interior_peak = []
    for M, T, C in ((4, 3, 80), (6, 8, 80), (6, 24, 80), (1, 40, 80), (1, 1, 2)):
        N = T // M + np.unique(np.geomspace(1, 1e6, 200).astype(int))
        bound = compute_random_error_bound(N, M=M, T=T, C=C)
        holder_bound = compute_holder_bound(N, M=M, T=T, C=C)
        has_interior_peak.append(0 < bound.argmax() < N.size - 1)
        corrected.append((holder_bound <= bound).all() and holder_bound[-1] < 0.01 * holder_bound.max())
        for i, coupling in product((0, 3), COUPLINGS):
            draws = simulate_random_errors(N[i], M=M, T=T, C=C, coupling=coupling, chain_count=1000, rng=rng)
            bounded.append(_compute_z_score(draws, bound[i]) < _MAX_Z_SCORE)
            corrected.append(_compute_z_score(draws, holder_bound[i]) < _MAX_Z_SCORE)
    return _build_finding(
        "thm-i.6",
        printed=bounded + has_interior_peak,
        corrected=bounded + corrected,
        measure="share of settings where the bound rises, then falls",
        estimate=np.mean(has_interior_peak),
        scale=f"Monte Carlo under three couplings, {len(has_interior_peak)} settings",
    )


def check_lemma_j_1() -> Finding:
    """log A is already falling at the test point, while T/C <= 0.9."""
    slope = compute_slope_at_test_point(M=[[1], [6], [40]], T=80 * _DIFFICULTY_RATIOS, C=80)
    return _build_finding(
        "lemma-j.1",
        printed=slope < 0,
        measure="largest F(x0), which must be negative",
        estimate=slope.max(),
        scale=f"grid of {slope.size:,} settings with T/C <= 0.9",
    )


def check_lemma_j_2() -> Finding:
    """Each integer moment of 1 - x, found by quadrature, is at most the bound."""

    def integrate_beta_density(a: float, b: float) -> float:
        return quad(lambda _: 1.0, 0, 1, weight="alg", wvar=(a - 1, b - 1))[0]

    shapes = (0.5, 1, 3, 12)
    cases = list(product((1, 2, 3, 8, 20), shapes, shapes))
    ratios = np.array(
        [
            integrate_beta_density(a, b + n)
            / integrate_beta_density(a, b)
            / compute_beta_moment_bound(n, a=a, b=b)
            for n, a, b in cases
        ]
    )
    return _build_finding(
        "lemma-j.2",
        printed=ratios < 1 + 1e-9,
        measure="largest ratio of the moment to its bound",
        estimate=ratios.max(),
        scale=f"quadrature, {len(cases)} settings",
    )


def check_statements() -> list[Finding]:
    """Return the scorecard's rows for Section 4 and Appendices I and J, in the paper's order."""
    checks = (
        check_proposition_4_1,
        check_theorem_4_2,
        check_corollary_4_3,
        check_corollary_4_4,
        check_theorem_i_3,
        check_corollary_i_4,
        check_corollary_i_5,
        check_theorem_i_6,
        check_lemma_j_1,
        check_lemma_j_2,
    )
    return [check() for check in checks]
