"""Slow reference implementations: search, simulation and arbitrary precision, to check the fast formulas."""

from collections.abc import Callable

import mpmath
import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import betaincinv

from cotlen.errors import require
from cotlen.theory.domain import Values
from cotlen.theory.general_errors import ErrorLaw

COUPLINGS = ("independent", "shared", "together")


def find_maximum(objective: Callable[[Values], Values], low: float, high: float) -> float:
    """Return the maximiser of `objective` on [`low`, `high`] to about seven digits, by grid and Brent's method."""
    grid = np.geomspace(low, high, 2001)
    best_index = int(np.argmax(objective(grid)))
    bracket = grid[max(best_index - 1, 0)], grid[min(best_index + 1, grid.size - 1)]
    result = minimize_scalar(lambda x: -objective(x), bounds=bracket, options={"xatol": 1e-10 * bracket[0]})
    return float(max(grid[best_index], result.x, key=objective))


def search_optimal_length(law: ErrorLaw, *, M: float, T: float, sigma: float) -> float:
    """Return the real N >= 1 with the highest accuracy under a law that meets Assumption I.1."""
    require(0 < sigma < 1, f"the theory needs 0 < sigma < 1, got sigma={sigma}")
    require(0 < law.error(1.0, M, T) < 1, f"Assumption I.1 needs 0 < E(1, M, T) < 1, got M={M}, T={T}")

    def compute_objective(N: Values) -> Values:
        return N * (np.log1p(-sigma) + np.log1p(-law.error(N, M, T)))

    # Past this length the sub-question errors alone cost more than the whole one-step chain does.
    return find_maximum(compute_objective, 1.0, 1 + compute_objective(1.0) / np.log1p(-sigma))


def _get_working_precision(*ratios: float) -> int:
    """Return the number of decimal digits that leaves 40 after cancellation in 1 - ratio and its differences."""
    return 40 + 3 * int(sum(abs(mpmath.log10(ratio)) for ratio in ratios))


def compute_precise_length(*, M: float, T: float, C: float) -> float:
    """Return N* from mpmath's Lambert function, to full double precision."""
    with mpmath.workdps(_get_working_precision(T / C)):
        Z = mpmath.lambertw(-(1 - mpmath.mpf(T) / C) / mpmath.e, -1).real
        return float(T * Z / (M * (Z + 1)))


def compute_precise_log_accuracy(N: float, *, M: float, T: float, C: float) -> mpmath.mpf:
    """Return log A(N) with enough digits to rank neighbouring lengths, and minus infinity if N <= T/M."""
    with mpmath.workdps(_get_working_precision(T / C, T / M, N)):
        n = mpmath.mpf(N)
        t = mpmath.mpf(T)
        return (2 * t + n) * mpmath.log(1 - t / C) + n * mpmath.log(max(1 - t / (n * M), 0))


def simulate_chains(
    N: int, *, T: int, sigma: float, E: float, chain_count: int, rng: np.random.Generator
) -> Values:
    """Return whether each of `chain_count` chains is error-free, with one draw per token and per sub-answer."""
    is_error_free = np.ones(chain_count, dtype=bool)
    for operators in np.array_split(np.arange(T), N):
        is_token_correct = rng.random((2 * len(operators) + 1, chain_count)) >= sigma
        is_error_free &= is_token_correct.all(axis=0) & (rng.random(chain_count) >= E)
    return is_error_free


def simulate_random_errors(
    N: int, *, M: float, T: float, C: float, coupling: str, chain_count: int, rng: np.random.Generator
) -> Values:
    """Return each chain's product of (1 - e_i)(1 - sigma_i), under the Beta rates of Theorem I.6.

    The rates are drawn independently at each step ("independent"), once for the chain ("shared"), or once and
    at the same quantile for both kinds of error ("together").
    """
    require(coupling in COUPLINGS, f"coupling must be one of {COUPLINGS}, got {coupling!r}")
    if coupling == "together":
        quantile = rng.random(chain_count)
        sigma, error = (betaincinv(T, b, quantile) for b in (C - T, N * M - T))
        return ((1 - sigma) * (1 - error)) ** N
    draw_count = N if coupling == "independent" else 1
    sigma, error = (rng.beta(T, b, (draw_count, chain_count)) for b in (C - T, N * M - T))
    return ((1 - sigma) * (1 - error)).prod(axis=0) ** (N // draw_count)
