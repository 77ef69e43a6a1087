"""Comparing sequences of tokens or characters."""

from collections.abc import Sequence


def count_common_prefix(first: Sequence[object], second: Sequence[object]) -> int:
    differences = (i for i, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differences, min(len(first), len(second)))
