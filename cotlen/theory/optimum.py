"""The length that maximises Equation 2 (Theorem 4.2), as a real number and as an integer.

Everything is written in v = E/(1 - E), the odds of a wrong sub-answer. The optimum solves
v - log(1 + v) = -log(1 - T/C), and the theorem's Z is -(1 + v). The Lambert function itself is avoided:
its argument -(1 - T/C)/e has already lost the digits of a small T/C.
"""

import numpy as np
from numpy.polynomial.polynomial import polyval
from numpy.typing import ArrayLike

from cotlen.theory.domain import (
    Array,
    Values,
    compute_answer_probability,
    require_condition,
    require_positive,
    require_trained_difficulty,
    unwrap_scalar,
)

_ATANH_TAIL = 1 / np.arange(3, 19, 2)  # (atanh(s) - s) / s^3, as a series in s^2
_MIN_NORMAL = np.finfo(float).tiny
_TIE_TOLERANCE = 1e-14  # relative; a smaller difference between gain and cost is rounding error


def _compute_log1p_gap(v: Array) -> Array:
    """Return v - log(1 + v). Small v uses log(1 + v) = 2 atanh(v / (2 + v)) to avoid cancellation."""
    s = v / (2 + v)
    square = s * s
    return np.where(v < 0.25, s * (v - 2 * square * polyval(square, _ATANH_TAIL)), v - np.log1p(v))


def _solve_optimum(M: Array, T: Array, C: Array) -> tuple[Array, Array]:
    """Return the cost -log(1 - T/C) of one more sub-question token, and N*."""
    require_trained_difficulty(T, C)
    cost = np.log1p(T / (C - T))
    require_condition(cost >= _MIN_NORMAL, f"T/C >= {_MIN_NORMAL:.1e}, the smallest normal double", T=T, C=C)
    v = cost + np.log1p(np.sqrt(2 * cost) + 2 * cost / 3)  # within 1% for every cost
    for _ in range(3):  # each Newton step doubles the correct digits
        v = v - (_compute_log1p_gap(v) - cost) * (1 + 1 / v)
    with np.errstate(over="ignore"):
        min_length = T / M
        length = min_length * (1 + 1 / v)
    require_condition(
        (min_length >= _MIN_NORMAL) & np.isfinite(length), "T/M and N* to fit in a double", M=M, T=T, C=C
    )
    return cost, length


def optimal_length(*, M: ArrayLike, T: ArrayLike, C: ArrayLike) -> Values:
    """Return N*, the real-valued number of steps with the highest accuracy (Theorem 4.2).

    Args:
        M: The model's reasoning boundary, in operators. Must be positive.
        T: The number of operators in the task, with 0 < T < C.
        C: The largest number of operators in training.

    Returns:
        A Python float for scalar arguments, and otherwise an array of their broadcast shape.
    """
    return unwrap_scalar(_solve_optimum(*require_positive(M=M, T=T, C=C))[1])


def best_step_size(*, M: ArrayLike, T: ArrayLike, C: ArrayLike) -> Values:
    """Return t* = T/N*, the number of operators per step at the optimal length (Corollary 4.3).

    Args:
        M: The model's reasoning boundary, in operators. Must be positive.
        T: The number of operators in the task, with 0 < T < C.
        C: The largest number of operators in training.

    Returns:
        A Python float for scalar arguments, and otherwise an array of their broadcast shape.
    """
    M, T, C = require_positive(M=M, T=T, C=C)
    return unwrap_scalar(T / _solve_optimum(M, T, C)[1])


def _compute_step_gain(n: Array, min_length: Array, gap: Array) -> Array:
    """Return the increase of N log(1 - E) from `n` steps to n + 1. `gap` is n - T/M, and must be positive."""
    a = min_length / (gap + 1)
    b = min_length / gap / (n + 1)
    # The forms are equal, since n b - a = a b. The first cancels for small b and the second for large b.
    return np.where(
        b > 1, n * np.log1p(b) - np.log1p(a), _compute_log1p_gap(a) + a * b - n * _compute_log1p_gap(b)
    )


def best_integer_length(*, M: ArrayLike, T: ArrayLike, C: ArrayLike) -> Values:
    """Return the integer number of steps above T/M with the highest accuracy. A tie goes to the shorter chain.

    log A is concave, so the result is one of the two neighbours of N*, though not always the nearer.
    Above about 1e13 steps doubles cannot distinguish the two, and the result has the precision of N*.

    Args:
        M: The model's reasoning boundary, in operators. Must be positive.
        T: The number of operators in the task, with 0 < T < C.
        C: The largest number of operators in training.

    Returns:
        A Python int for scalar arguments, and otherwise an array of their broadcast shape.
    """
    M, T, C = require_positive(M=M, T=T, C=C)
    cost, length = _solve_optimum(M, T, C)
    floor_length = np.maximum(np.floor(length), 1)
    gap = floor_length * compute_answer_probability(floor_length, M, T)
    is_feasible = gap > 0
    with np.errstate(over="ignore", invalid="ignore"):  # only where `floor_length` is infeasible
        is_longer_better = _compute_step_gain(
            floor_length, T / M, np.where(is_feasible, gap, floor_length)
        ) > cost * (1 + _TIE_TOLERANCE)
    best = np.where(is_longer_better | ~is_feasible, floor_length + 1, floor_length)
    return unwrap_scalar(best.astype(np.int64) if (best < 2.0**63).all() else np.frompyfunc(int, 1, 1)(best))
