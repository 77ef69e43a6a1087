"""The paper's estimators (Appendix D), faults included: they find effects where there are none."""

import math
from typing import cast

import numpy as np
import polars as pl
from scipy.special import stdtr

from cotlen.stats.bins import Array
from cotlen.stats.estimates import compute_t_interval
from cotlen.stats.schema import PaperBin, PaperDifficulty, PaperPooled

# Bin widths of Appendix D.2.
POOLED_WIDTH = 5
QUESTION_WIDTH = 2


def compute_width_scale(length: Array) -> float:
    """Return the multiplier of the bin widths: 1 for chains of 1 to 100 steps, else 1, 2 or 5 times 10^k."""
    upper_length = float(np.quantile(length, 0.95))
    minimum_scale = upper_length / (20 * POOLED_WIDTH)
    if minimum_scale == 0 or 1 <= upper_length <= 20 * POOLED_WIDTH:
        return 1.0
    magnitude = 10.0 ** math.floor(math.log10(minimum_scale))
    return next(m * magnitude for m in (1, 2, 5, 10) if m * magnitude >= minimum_scale)


def _count_bins(length: Array, correct: Array, width: float, **keys: Array) -> pl.DataFrame:
    table = pl.DataFrame({"length": length // width * width, "correct": correct, **keys})
    counts = table.group_by(*keys, "length").agg(
        samples=pl.len(), correct=pl.col("correct").sum().cast(pl.Int64)
    )
    return counts.with_columns(accuracy=pl.col("correct") / pl.col("samples")).sort(*keys, "length")


def estimate_pooled_accuracy(length: Array, correct: Array, width: float = POOLED_WIDTH) -> PaperPooled:
    """Return the mean of `correct` by `length // width`, and the best bin's gap to the longest.

    A tie goes to the shorter bin.
    """
    bins = cast(list[PaperBin], _count_bins(length, correct, width).to_dicts())
    best = max(bins, key=lambda row: row["accuracy"])
    longest = bins[-1]
    gap = best["accuracy"] - longest["accuracy"]
    return {"bin_width": width, "bins": bins, "best": best, "longest": longest, "gap": gap}


def regress_on_difficulty(
    question: Array, length: Array, correct: Array, width: float = QUESTION_WIDTH
) -> PaperDifficulty | None:
    """Regress each question's best length on its error rate, with Pearson's r and the line's 95% t band."""
    questions = (
        _count_bins(length, correct, width, question=question)
        .group_by("question", maintain_order=True)
        .agg(
            best=pl.col("length").get(pl.col("accuracy").arg_max()),
            question_accuracy=pl.sum("correct") / pl.sum("samples"),
        )
        .filter(pl.col("question_accuracy").is_between(0.01, 0.99))
    )
    x = 1 - questions["question_accuracy"].to_numpy()
    y = questions["best"].to_numpy()
    n = questions.height
    if n < 3 or np.ptp(x) == 0 or np.ptp(y) == 0:
        return None
    points, question_counts = np.unique(np.stack([x, y], 1), axis=0, return_counts=True)
    y = y / width  # in bins, so that squares neither overflow nor underflow
    slope, intercept = np.polyfit(x, y, 1)
    residual_sd = np.sqrt(((y - intercept - slope * x) ** 2).sum() / (n - 2))
    grid = np.linspace(x.min(), x.max(), 21)
    line = intercept + slope * grid
    _, residual_half_width = compute_t_interval(0, residual_sd, n - 2)
    leverage = (1 + (grid - x.mean()) ** 2 / x.var()) / n
    half_width = residual_half_width * np.sqrt(leverage)
    return {
        "bin_width": width,
        "questions": n,
        "r": float(np.corrcoef(x, y)[0, 1]),
        "p_value": float(2 * stdtr(n - 2, -abs(slope) * np.sqrt(n * x.var()) / max(residual_sd, 1e-100))),
        "slope": float(slope * width),
        "intercept": float(intercept * width),
        "band": {
            "difficulty": grid.tolist(),
            "low": ((line - half_width) * width).tolist(),
            "high": ((line + half_width) * width).tolist(),
        },
        "points": {
            "difficulty": points[:, 0].tolist(),
            "best_length": points[:, 1].tolist(),
            "questions": question_counts.tolist(),
        },
    }
