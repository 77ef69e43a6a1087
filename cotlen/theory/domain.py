"""Validation of the theory's arguments as float arrays, and conversion of results back to scalars."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cotlen.errors import CotlenError, require

Array = NDArray[np.float64]
Values = Any  # a Python scalar if every argument was a scalar, and otherwise an array


def require_condition(condition: NDArray[np.bool_], rule: str, **arguments: Array) -> None:
    """Raise `CotlenError` unless `condition` holds everywhere, naming `rule` and the first violating `arguments`."""
    if not condition.all():
        first_index = np.unravel_index(np.argmin(condition), condition.shape)
        point = (f"{k}={np.broadcast_to(v, condition.shape)[first_index]:.15g}" for k, v in arguments.items())
        raise CotlenError(f"the theory needs {rule}, got {', '.join(point)}")


def require_finite(name: str, value: ArrayLike) -> Array:
    """Return `value` as an array of finite doubles. `name` identifies it in error messages."""
    try:
        raw_array = np.asarray(value)
        is_real = raw_array.dtype.kind in "iufO"  # "O" holds fractions and very large integers
        array = raw_array.astype(float) if is_real else None
    except (TypeError, ValueError, OverflowError):
        array = None
    if array is None:
        raise CotlenError(f"{name} must be a real number or an array of them, got {type(value).__name__}")
    require_condition(np.isfinite(array), f"a finite {name}", **{name: array})
    return array


def broadcast_arguments(**arrays: Array) -> tuple[Array, ...]:
    """Return `arrays` broadcast to their common shape, in argument order."""
    try:
        return np.broadcast_arrays(*arrays.values())
    except ValueError:
        shapes = ", ".join(f"{name} {array.shape}" for name, array in arrays.items())
        raise CotlenError(f"the shapes must broadcast together, got {shapes}") from None


def require_positive(**values: ArrayLike) -> tuple[Array, ...]:
    """Return `values` as finite, positive arrays of their common shape, in argument order."""
    arrays = {name: require_finite(name, value) for name, value in values.items()}
    for name, array in arrays.items():
        require_condition(array > 0, f"{name} > 0", **{name: array})
    return broadcast_arguments(**arrays)


def require_probability(name: str, value: ArrayLike) -> Array:
    """Return `value` as an array in [0, 1]."""
    array = require_finite(name, value)
    require_condition((array >= 0) & (array <= 1), f"0 <= {name} <= 1", **{name: array})
    return array


def require_count(name: str, value: int) -> int:
    """Return `value`, which must be a positive integer."""
    is_positive_integer = isinstance(value, int | np.integer) and value >= 1
    require(is_positive_integer, f"{name} must be an integer of at least 1, got {value!r}")
    return value


def require_trained_difficulty(T: Array, C: Array) -> None:
    """Require that the sub-question error rate T/C is below 1."""
    require_condition(T < C, "T < C", T=T, C=C)


def compute_answer_probability(N: Array, M: Array, T: Array) -> Array:
    """Return 1 - T/(NM) at full precision, even where NM and T almost cancel. It is negative if NM < T."""
    n, n_exponent = np.frexp(N)  # a product of mantissas cannot overflow
    m, m_exponent = np.frexp(M)
    # Dekker's product: halves of 26 bits multiply exactly, which recovers the rounding error of n * m.
    n_high, m_high = (np.round(x * 2.0**26) / 2.0**26 for x in (n, m))
    n_low = n - n_high
    m_low = m - m_high
    product = n * m
    rounding_error = n_high * m_high - product + n_high * m_low + n_low * m_high + n_low * m_low
    with np.errstate(over="ignore"):
        return (product - np.ldexp(T, -n_exponent - m_exponent) + rounding_error) / product


def require_chain_domain(N: ArrayLike, M: ArrayLike, T: ArrayLike, C: ArrayLike) -> tuple[Array, ...]:
    """Return N, M, T and C, validated for Equation 2, followed by 1 - T/(NM)."""
    N, M, T, C = require_positive(N=N, M=M, T=T, C=C)
    require_trained_difficulty(T, C)
    answer_probability = compute_answer_probability(N, M, T)
    require_condition(answer_probability > 0, "N > T/M (fewer than M operators a step)", N=N, T=T, M=M)
    return N, M, T, C, answer_probability


def unwrap_scalar(result: ArrayLike) -> Values:
    """Return `result` as a Python scalar if it has no dimensions, and otherwise as an array."""
    array = np.asarray(result)
    return array.item() if array.ndim == 0 else array
