"""Beyond the paper: the best length under Equation 2, if the reward pays `cost` for each step.

A chain of N steps has a constant plus 3N tokens, so a penalty that is linear in tokens is linear in N. The
optimum has no closed form. SymPy derives its condition, and a root finder solves it.
"""

from collections.abc import Callable
from functools import cache
from typing import Literal

import numpy as np
import sympy as sp
from numpy.typing import ArrayLike
from scipy.optimize import brentq

from cotlen.errors import require
from cotlen.theory.chain import accuracy
from cotlen.theory.domain import (
    Values,
    broadcast_arguments,
    require_condition,
    require_finite,
    require_positive,
    unwrap_scalar,
)
from cotlen.theory.optimum import optimal_length

StepPenalty = Literal["linear", "correct-only"]

_SYMBOLS = sp.symbols("N M T C c", positive=True)
_BRACKET_COUNT = 1024
_MIN_ACCURACY = 1e-100  # the root finder multiplies slopes, which must not underflow
_MARGIN = 1e-9  # relative; keeps the search off T/M, where the slope's formula is undefined


def derive_expected_reward(penalty: StepPenalty) -> sp.Expr:
    """Return the mean reward of N steps, if every chain ("linear") or each right one pays c for a step."""
    require(penalty in ("linear", "correct-only"), f"penalty must be linear or correct-only, got {penalty!r}")
    N, M, T, C, c = _SYMBOLS
    accuracy = (1 - T / C) ** (2 * T + N) * (1 - T / (N * M)) ** N  # Equation 2
    return accuracy - c * N if penalty == "linear" else accuracy * (1 - c * N)


def derive_reward_slope(penalty: StepPenalty) -> sp.Expr:
    """Return the derivative in N of `derive_expected_reward`, which is 0 at an interior optimum."""
    return sp.diff(derive_expected_reward(penalty), _SYMBOLS[0])


@cache
def _compile_objective(penalty: StepPenalty) -> tuple[Callable[..., Values], ...]:
    return tuple(
        sp.lambdify(_SYMBOLS, derive(penalty)) for derive in (derive_expected_reward, derive_reward_slope)
    )


def _solve_optimum(
    penalty: StepPenalty, unpenalized_length: float, M: float, T: float, C: float, cost: float
) -> float:
    compute_reward, compute_slope = _compile_objective(penalty)
    parameters = (M, T, C, cost)
    shortest = max(1.0, T / M)
    if unpenalized_length <= shortest:
        return shortest
    # A penalty never lengthens the optimum, so the search ends just beyond the unpenalized one.
    margin = _MARGIN * shortest
    lengths = shortest + np.geomspace(margin, unpenalized_length - shortest + margin, _BRACKET_COUNT)
    is_rising = compute_slope(lengths, *parameters) > 0
    peak_indices = np.flatnonzero(is_rising[:-1] & ~is_rising[1:])
    peaks = [brentq(compute_slope, lengths[index], lengths[index + 1], parameters) for index in peak_indices]
    # The linear penalty's reward is not concave, so a peak can be worse than the shortest chain.
    best = max([lengths[0], *peaks], key=lambda length: compute_reward(length, *parameters))
    return shortest if best == lengths[0] else best


def compute_penalized_length(
    *, M: ArrayLike, T: ArrayLike, C: ArrayLike, cost: ArrayLike, penalty: StepPenalty = "linear"
) -> Values:
    """Return the real-valued number of steps, at least 1, with the highest mean reward under a length penalty.

    Under the linear penalty it falls smoothly as `cost` grows, and can then jump to T/M. At that length no chain
    is right: the accuracy on offer is no longer worth its steps.

    Args:
        M: The model's reasoning boundary, in operators. Must be positive.
        T: The number of operators in the task, with 0 < T < C.
        C: The largest number of operators in training.
        cost: The reward that one step costs, where a right answer earns 1. Must be 0 or more.
        penalty: "linear" charges every chain, and "correct-only" only those that are right.

    Returns:
        A Python float for scalar arguments, and otherwise an array of their broadcast shape.
    """
    M, T, C = require_positive(M=M, T=T, C=C)
    M, T, C, cost = broadcast_arguments(M=M, T=T, C=C, cost=require_finite("cost", cost))
    require_condition(cost >= 0, "cost >= 0", cost=cost)
    unpenalized_length = optimal_length(M=M, T=T, C=C)
    is_representable = accuracy(unpenalized_length, M=M, T=T, C=C) > _MIN_ACCURACY
    require_condition(np.asarray(is_representable), f"a best accuracy above {_MIN_ACCURACY}", M=M, T=T, C=C)
    solve = np.vectorize(_solve_optimum, otypes=[float], excluded={0})
    return unwrap_scalar(solve(penalty, unpenalized_length, M, T, C, cost))
