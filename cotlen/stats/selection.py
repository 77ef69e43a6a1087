"""Confirm that a budget, an effort or a vote loses at most a tolerance, with no assumption on the losses.

A loss is one question's accuracy under a reference minus that under the candidate, so it is at most 1. A
candidate has one array of losses for each dataset and reference, and is confirmed only if all of them pass.
That is an intersection-union test, which needs no correction for their number.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import brentq

from cotlen.stats.bins import ALPHA

Floats = NDArray[np.floating]
# Each strategy's bet, as a fraction of its capital. Large bets suit rare losses, and small ones noisy losses.
_BET_FRACTIONS = np.array([1, 1, 1, 0.9, 0.7, 0.5, 0.3, 0.15, 0.07, 0.03])[:, None]
_KEPT_FRACTIONS = (1 - _BET_FRACTIONS).clip(1e-300)  # positive, so that a total loss has a finite logarithm
_FIRST_SHARE = 0.75
_MAX_MEAN = 1 - 1e-9
_QUESTION_COUNTS = np.outer(10 ** np.arange(5), np.arange(10, 100)).ravel()  # two significant digits
_PLANNED_COUNT_QUANTILE = 0.9  # below 1, so that a few repeated questions do not set the planned count


def _compute_log_capital(mean: float, losses: Floats, counts: NDArray[np.integer]) -> Floats:
    """Return each strategy's log capital after betting against `mean` on `counts` copies of `losses`."""
    return np.log(_KEPT_FRACTIONS + _BET_FRACTIONS / (1 - mean) * (1 - losses)) @ counts


def _compute_evidence(log_capital: Floats, alpha: float) -> Any:
    """Return the log of `alpha` times the mean capital over the last axis. It is positive on rejection."""
    return np.logaddexp.reduce(log_capital, axis=-1) + np.log(alpha / len(_BET_FRACTIONS))


def bound_loss(loss_arrays: Iterable[Floats], alpha: float = ALPHA) -> float:
    """Return an upper bound in 0..1, with error rate `alpha`, on the largest true mean of `loss_arrays`.

    This is the betting bound for a bounded mean (arXiv 2010.09686), with a mixture of constant
    bets so that the order of the questions does not matter. If the true mean is at least m, the expected
    capital of a bet against m is at most 1, so by Markov's inequality it reaches 1 / `alpha` that rarely.
    """

    def compute_evidence(mean: float, losses: Floats, counts: NDArray[np.integer]) -> float:
        return float(_compute_evidence(_compute_log_capital(mean, losses, counts), alpha))

    bound = 0.0
    for losses in loss_arrays:
        histogram = np.unique(losses, return_counts=True)
        if compute_evidence(bound, *histogram) < 0:
            if compute_evidence(_MAX_MEAN, *histogram) < 0:
                return 1.0
            bound = brentq(compute_evidence, bound, _MAX_MEAN, tuple(histogram), xtol=1e-6)
    return bound


def split_alpha(candidate_count: int) -> list[float]:
    """Return each candidate's own share of the 5% error rate. The first has the largest."""
    first_share = _FIRST_SHARE * ALPHA
    return [first_share, *((ALPHA - first_share) / (candidate_count - 1) for _ in range(candidate_count - 1))]


def is_loss_within(loss_arrays: Iterable[Floats], tolerance: float, alpha: float) -> bool:
    """Return whether `bound_loss` is at most `tolerance`, without solving for it."""
    capitals = (_compute_log_capital(tolerance, *np.unique(x, return_counts=True)) for x in loss_arrays)
    return all(_compute_evidence(log_capital, alpha) >= 0 for log_capital in capitals)


def confirm_in_sequence(
    candidates: Sequence[Iterable[Floats]], tolerance: float
) -> Iterator[tuple[bool, float]]:
    """Yield whether each candidate is confirmed, and its error rate. Any error has probability at most 5%.

    This is the fallback procedure: a candidate that is confirmed passes its error rate on to the next. The
    order must not depend on the outcomes, and should start with the safest.
    """
    alpha, is_confirmed = 0.0, False
    for loss_arrays, share in zip(candidates, split_alpha(len(candidates)), strict=True):
        alpha = alpha + share if is_confirmed else share
        is_confirmed = is_loss_within(loss_arrays, tolerance, alpha)
        yield is_confirmed, alpha


def estimate_required_questions(loss_arrays: Iterable[Floats], tolerance: float, alpha: float) -> int | None:
    """Return how many questions bring `bound_loss` within `tolerance`, if they repeat the observed losses.

    None means a million or more, or never.
    """
    is_enough = np.ones(len(_QUESTION_COUNTS), bool)
    for losses in loss_arrays:
        growth = _compute_log_capital(tolerance, *np.unique(losses, return_counts=True)) / len(losses)
        is_enough &= _compute_evidence(np.outer(_QUESTION_COUNTS, growth), alpha) >= 0
    return int(_QUESTION_COUNTS[is_enough][0]) if is_enough.any() else None


def infer_planned_counts(row_counts: Floats, dataset_starts: NDArray[np.integer]) -> Floats:
    """Return how many rows each question should have. The shortfall of `row_counts` is missing rows.

    The last axis runs over questions, whose datasets begin at `dataset_starts`.
    """
    planned_counts = [
        np.maximum(counts, np.quantile(counts, _PLANNED_COUNT_QUANTILE, -1, method="higher", keepdims=True))
        for counts in np.split(row_counts, dataset_starts[1:], axis=-1)
    ]
    return np.concatenate(planned_counts, axis=-1).clip(1)
