"""The exception for user errors, and the checks that raise it."""

import math
from numbers import Integral

__all__ = ["CotlenError"]


class CotlenError(ValueError):
    """Invalid input or settings. The command prints its one-line message with no traceback."""


def require(condition: object, message: str) -> None:
    """Raise `CotlenError(message)` unless `condition` is true."""
    if not condition:
        raise CotlenError(message)


def require_positive_fields(settings: object, *names: str) -> None:
    """Raise `CotlenError` unless each attribute of `settings` in `names` is finite and above 0."""
    for name in names:
        value = getattr(settings, name)
        require(0 < value < math.inf, f"{name} must be above 0, got {value}")


def require_positive_integers(**settings: int) -> None:
    """Raise `CotlenError` unless each value of `settings` is an integer of 1 or more."""
    for name, value in settings.items():
        require(
            isinstance(value, Integral) and value >= 1, f"{name} must be a whole number from 1, not {value!r}"
        )
