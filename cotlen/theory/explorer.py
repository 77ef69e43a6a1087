"""A static page with sliders for M, T and C. Every curve is precomputed here."""

import json
from collections.abc import Sequence
from importlib.resources import files
from itertools import product
from typing import Any

import numpy as np

from cotlen.errors import require
from cotlen.theory.chain import compute_log_accuracy
from cotlen.theory.optimum import best_integer_length, best_step_size, optimal_length

_MAX_LENGTH = 512  # the upper limit of the logarithmic x axis, in steps
_VIEWBOX_SIZE = 1000  # the side of the SVG viewBox in explorer.html
_POINTS_PER_SIDE = 24  # of a curve's peak


def _compute_x(N: Any) -> Any:
    return _VIEWBOX_SIZE * np.log(N) / np.log(_MAX_LENGTH)


def _build_view(M: float, T: float, C: float) -> dict[str, Any]:
    """Return the curve and markers of one slider setting, in viewBox units, and its formatted values."""
    setting = {"M": M, "T": T, "C": C}
    optimum = optimal_length(**setting)
    integer_optimum = best_integer_length(**setting)
    require(
        1 <= optimum < _MAX_LENGTH,
        f"the explorer needs 1 <= N* < {_MAX_LENGTH}, got {optimum:g} at {setting}",
    )
    peak_log_accuracy = compute_log_accuracy(optimum, **setting)

    def compute_y(N: Any) -> Any:
        return _VIEWBOX_SIZE * np.exp(compute_log_accuracy(N, **setting) - peak_log_accuracy)

    # Peaks differ greatly in width, so each curve is sampled only where it is visibly above zero.
    grid = np.union1d(np.geomspace(max(1, T / M * (1 + 1e-9)), _MAX_LENGTH, 400), optimum)
    visible_indices = np.flatnonzero(compute_y(grid) >= 0.5)
    low, high = grid.take([visible_indices[0] - 1, visible_indices[-1] + 1], mode="clip")
    N = np.union1d(
        np.geomspace(low, optimum, _POINTS_PER_SIDE), np.geomspace(optimum, high, _POINTS_PER_SIDE)
    )
    return {
        "curve": " ".join(f"{x:.0f},{y:.0f}" for x, y in zip(_compute_x(N), compute_y(N), strict=True)),
        "peak": round(_compute_x(optimum), 1),
        "dot": [round(_compute_x(integer_optimum), 1), round(compute_y(integer_optimum), 1)],
        "figures": {
            "length": f"{optimum:.2f}",
            "whole": str(integer_optimum),
            "step": f"{best_step_size(**setting):.2f}",
            "accuracy": f"{np.exp(peak_log_accuracy):.2g}",
        },
    }


def render_explorer(
    *, M: Sequence[float], T: Sequence[float], C: Sequence[float], start: Sequence[float]
) -> str:
    """Return self-contained HTML. `M`, `T` and `C` are each slider's values, and `start` is the initial (M, T, C)."""
    slider_values = {"M": list(M), "T": list(T), "C": list(C)}
    is_selectable = len(start) == 3 and all(
        x in values for x, values in zip(start, slider_values.values(), strict=True)
    )
    require(is_selectable, f"start must be an (M, T, C) that the sliders can reach, got {start}")
    data = {
        "stops": slider_values,
        "start": dict(zip(slider_values, start, strict=True)),
        "ticks": [[2**k, _compute_x(2**k)] for k in range(_MAX_LENGTH.bit_length())],
        "views": [_build_view(*setting) for setting in product(M, T, C)],
    }
    template = files("cotlen.theory").joinpath("explorer.html").read_text(encoding="utf-8")
    return template.replace("@DATA@", json.dumps(data, separators=(",", ":"), default=float))
