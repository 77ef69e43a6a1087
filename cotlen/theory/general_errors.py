"""Sub-answer errors other than the linear one, and the lower bound on N* of Theorem I.3."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from cotlen.theory.domain import Values, require_condition, require_positive, unwrap_scalar

# 1 - 1/e^2 as the sum of two doubles, so that subtracting a nearby sigma loses no precision.
_SIGMA_LIMIT = 0.8646647167633873
_SIGMA_LIMIT_REMAINDER = 1.042381423288669e-17


@dataclass(frozen=True)
class ErrorLaw:
    """A sub-answer error rate `error(N, M, T)` that decreases with N, and its inverse in N."""

    error: Callable[[Values, Values, Values], Values]
    inverse: Callable[[Values, Values, Values], Values]  # of (level, M, T)


# Section 4's law. It meets Assumption I.1 only if T < M; the two below it always do.
LINEAR = ErrorLaw(
    error=lambda N, M, T: T / M / N,
    inverse=lambda level, M, T: T / M / level,
)
POWER = ErrorLaw(
    error=lambda N, M, T: T / (T + M) * N ** (-1.0 * M),
    inverse=lambda level, M, T: (T / (T + M) / level) ** (1 / M),
)
EXPONENTIAL = ErrorLaw(
    error=lambda N, M, T: T / (T + M) * np.exp(-(N - 1) * M / T),
    inverse=lambda level, M, T: 1 + T / M * np.log(T / (T + M) / level),
)


def compute_general_error_bound(
    *, M: ArrayLike, T: ArrayLike, sigma: ArrayLike, law: ErrorLaw = LINEAR
) -> Values:
    """Return N_LB of Equation 6: the length at which the error rate of `law` is 1 - 1/(e^2 (1 - sigma)).

    It is a lower bound on N* if `law` meets Assumption I.1 and N* >= 2. Otherwise it can exceed N*.
    A value below 1 is vacuous.
    """
    M, T, sigma = require_positive(M=M, T=T, sigma=sigma)
    margin = _SIGMA_LIMIT - sigma + _SIGMA_LIMIT_REMAINDER
    require_condition(margin > 0, "sigma < 1 - 1/e^2 = 0.8647 for Equation 6", sigma=sigma)
    with np.errstate(over="ignore"):
        bound = law.inverse(margin / (1 - sigma), M, T)
    require_condition(np.isfinite(bound), "N_LB to fit in a double", M=M, T=T, sigma=sigma)
    return unwrap_scalar(bound)
