"""The natural order of model names and field values."""

import re

from cotlen.analysis.schema import ModelResult

_NUMBER = re.compile(r"(\d+(?:\.\d+)?(?:e-\d+)?)([kmb](?![a-z]))?")
_MULTIPLIERS = {None: 1, "k": 1e3, "m": 1e6, "b": 1e9}


def get_natural_key(name: str) -> tuple[list[tuple[str, float]], str]:
    """Return a sort key that compares numbers by value: step-900 before step-1k, and 360M before 1.7B."""
    parts = _NUMBER.split(name.lower())  # text, number, suffix, text, ...
    numbers = [
        float(number) * _MULTIPLIERS[suffix] for number, suffix in zip(parts[1::3], parts[2::3], strict=True)
    ]
    return list(zip(parts[::3], [*numbers, -1], strict=True)), name


def sort_models(models: list[ModelResult]) -> list[ModelResult]:
    """Return `models` in the order of display. The JSON keeps the order of the source."""
    return sorted(models, key=lambda model: get_natural_key(model["model"]))
