"""Upper bounds on the expected accuracy when each step draws its own error rates (Theorem I.6)."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaln

from cotlen.theory.domain import (
    Array,
    Values,
    require_chain_domain,
    require_condition,
    require_positive,
    unwrap_scalar,
)


def _compute_log_moment(n: Array, a: Array, b: Array) -> Array:
    return betaln(a, b + n) - betaln(a, b)


def _compute_log_moment_bound(n: Array, a: Array, b: Array) -> Array:
    return -n * np.log1p(a / (b + (n - 1)))


def compute_beta_moment(n: ArrayLike, *, a: ArrayLike, b: ArrayLike) -> Values:
    """Return the mean of (1 - x)^n for x ~ Beta(a, b). It loses precision once a + b + n exceeds about 1e5."""
    return unwrap_scalar(np.exp(_compute_log_moment(*require_positive(n=n, a=a, b=b))))


def compute_beta_moment_bound(n: ArrayLike, *, a: ArrayLike, b: ArrayLike) -> Values:
    """Return (1 - a/(a + b + n - 1))^n. By Lemma J.2 it is at least `compute_beta_moment` for every real n >= 1."""
    n, a, b = require_positive(n=n, a=a, b=b)
    require_condition(n >= 1, "n >= 1 for Lemma J.2", n=n)
    return unwrap_scalar(np.exp(_compute_log_moment_bound(n, a, b)))


def _compute_beta_parameters(N: ArrayLike, M: ArrayLike, T: ArrayLike, C: ArrayLike) -> tuple[Array, ...]:
    """Return the order 2N of the moments, the first Beta shape T, and the second shapes C - T and NM - T."""
    N, M, T, C, answer_probability = require_chain_domain(N, M, T, C)
    require_condition(N >= 1, "N >= 1 for Theorem I.6", N=N)
    with np.errstate(over="ignore"):
        order = 2 * N
        answer_shape = N * (M * answer_probability)
        require_condition(
            np.isfinite(order + answer_shape + (C - T)), "NM + 2N + C to fit in a double", N=N, M=M, C=C
        )
    return order, T, C - T, answer_shape


def compute_random_error_bound(N: ArrayLike, *, M: ArrayLike, T: ArrayLike, C: ArrayLike) -> Values:
    """Return the bound of Theorem I.6, valid however the steps' error rates depend on one another.

    As in the theorem, sigma applies once per step, so there is no factor alpha.
    """
    order, a, *second_shapes = _compute_beta_parameters(N, M, T, C)
    return unwrap_scalar(np.exp(sum(_compute_log_moment_bound(order, a, b) for b in second_shapes) / 2))


def compute_holder_bound(N: ArrayLike, *, M: ArrayLike, T: ArrayLike, C: ArrayLike) -> Values:
    """Return Equation 21 with exact moments instead of Lemma J.2. It is tighter, and tends to 0 as N grows.

    Like `compute_beta_moment`, it loses precision once its arguments exceed about 1e5.
    """
    order, a, *second_shapes = _compute_beta_parameters(N, M, T, C)
    return unwrap_scalar(np.exp(sum(_compute_log_moment(order, a, b) for b in second_shapes) / 2))
