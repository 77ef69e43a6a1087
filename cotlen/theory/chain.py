"""The probability that a chain of N steps has no error (Proposition 4.1 and Equation 2)."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import xlog1py

from cotlen.theory.domain import (
    Values,
    broadcast_arguments,
    require_chain_domain,
    require_positive,
    require_probability,
    unwrap_scalar,
)


def compute_chain_accuracy(N: ArrayLike, *, T: ArrayLike, sigma: ArrayLike, E: ArrayLike) -> Values:
    """Return Equation 1 for the error rates `sigma` of a sub-question token and `E` of a sub-answer.

    The sub-questions hold 2T + N tokens in total, so the paper's constant alpha is (1 - sigma)^(2T).
    """
    N, T = require_positive(N=N, T=T)
    N, T, sigma, E = broadcast_arguments(
        N=N, T=T, sigma=require_probability("sigma", sigma), E=require_probability("E", E)
    )
    return unwrap_scalar(np.exp(xlog1py(2 * T + N, -sigma) + xlog1py(N, -E)))


def compute_log_accuracy(N: ArrayLike, *, M: ArrayLike, T: ArrayLike, C: ArrayLike) -> Values:
    """Return the natural logarithm of `accuracy`, which stays finite where the accuracy underflows to 0."""
    N, M, T, C, answer_probability = require_chain_domain(N, M, T, C)
    # -log(1 - p) = log1p(p / (1 - p)), which is numerically stable as p approaches 0 or 1.
    token_loss = np.log1p(T / (C - T))
    answer_loss = np.log1p(T / N / M / answer_probability)
    with np.errstate(over="ignore"):
        return unwrap_scalar(-2 * (T * token_loss) - N * (token_loss + answer_loss))


def accuracy(N: ArrayLike, *, M: ArrayLike, T: ArrayLike, C: ArrayLike) -> Values:
    """Return A(N) of Equation 2, including the factor alpha, with sigma = T/C and E = T/(NM).

    Args:
        N: The number of steps, with N > T/M. It need not be an integer.
        M: The model's reasoning boundary, in operators. Must be positive.
        T: The number of operators in the task, with 0 < T < C.
        C: The largest number of operators in training.

    Returns:
        A Python float for scalar arguments, and otherwise an array of their broadcast shape.
    """
    return unwrap_scalar(np.exp(compute_log_accuracy(N, M=M, T=T, C=C)))
