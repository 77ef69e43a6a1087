"""Formulas taken literally from the paper, for the checks and the errata. `optimum` has the stable ones."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import lambertw

from cotlen.theory.domain import Values, require_positive, require_trained_difficulty, unwrap_scalar


def _compute_length(argument: Values, M: Values, T: Values) -> Values:
    Z = lambertw(argument, -1)
    return T * Z / (M * (Z + 1))


def compute_printed_length(*, M: ArrayLike, T: ArrayLike, C: ArrayLike) -> Values:
    """Return N* as the statement of Theorem 4.2 prints it, with e inside the bracket. The result is complex."""
    M, T, C = require_positive(M=M, T=T, C=C)
    return unwrap_scalar(_compute_length(-(1 - T / (C * np.e)), M, T))


def compute_lambert_length(*, M: ArrayLike, T: ArrayLike, C: ArrayLike) -> Values:
    """Return N* as the proof of Theorem 4.2 gives it, by SciPy's Lambert function. It fails for tiny T/C."""
    M, T, C = require_positive(M=M, T=T, C=C)
    return unwrap_scalar(_compute_length(-(1 - T / C) / np.e, M, T).real)


def compute_slope_at_test_point(*, M: ArrayLike, T: ArrayLike, C: ArrayLike) -> Values:
    """Return F(x0) of Lemma J.1: the slope of log A at the length x0 = (sqrt(T (C - T)) + T)/M."""
    M, T, C = require_positive(M=M, T=T, C=C)
    require_trained_difficulty(T, C)
    error = T / (M * ((np.sqrt(T * (C - T)) + T) / M))
    return unwrap_scalar(np.log1p(-error) + error / (1 - error) + np.log1p(-T / C))
