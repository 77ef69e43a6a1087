"""The theory's quantities, measured from one model's teacher-forced errors on arithmetic."""

import numpy as np
import polars as pl

from cotlen.stats.estimates import Estimate, GridOutcomes

_QUESTION_ERRORS = pl.col("subquestion_errors")
_ANSWER_ERRORS = pl.col("subanswer_errors")


def estimate_sigma(rows: pl.DataFrame) -> GridOutcomes:
    """Return the error rate of a sub-question token (Equation 7). Each "=" and the <END> count among the tokens."""
    return GridOutcomes.from_samples(
        rows, _QUESTION_ERRORS.list.sum() / (2 * pl.col("difficulty") + 2 * pl.col("requested_length") + 1)
    )


def estimate_answer_error(rows: pl.DataFrame) -> GridOutcomes:
    """Return E(t), from each chain's first step, which always has min(t, T) operators."""
    return GridOutcomes.from_samples(rows, _ANSWER_ERRORS.list.first() > 0)


def estimate_boundary(rows: pl.DataFrame, threshold: float = 0.9) -> Estimate:
    """Return M: the largest step size whose sub-answer accuracy exceeds `threshold` at the highest difficulty."""
    outcomes = estimate_answer_error(rows).select_difficulties([-1])
    return outcomes.estimate_statistic(
        lambda errors: np.where(1 - errors[..., 0, :] > threshold, outcomes.step_sizes, 0.0).max(axis=-1)
    )


def compare_with_independence(rows: pl.DataFrame) -> pl.DataFrame:
    """Return each cell's fraction of `exact` chains, and its prediction under `independent` steps.

    Each step keeps its own measured error rates, so only independence is assumed. The column
    `correct_despite_error` is the fraction of chains that have an error and a correct final answer.
    """
    cell_keys = ["seed", "difficulty", "step_size"]
    steps = rows.select(*cell_keys, _QUESTION_ERRORS, _ANSWER_ERRORS, step=pl.int_ranges("requested_length"))
    by_step = steps.explode("subquestion_errors", "subanswer_errors", "step", empty_as_null=False).group_by(
        *cell_keys, "step"
    )
    by_cell = by_step.agg(
        step_accuracy=(_QUESTION_ERRORS == 0).mean() * (_ANSWER_ERRORS == 0).mean()
    ).group_by(cell_keys)
    is_correct_despite_error = pl.col("correct") & ~pl.col("exact")
    observed = rows.group_by(cell_keys).agg(
        pl.col("exact").mean(), correct_despite_error=is_correct_despite_error.mean()
    )
    joined = observed.join(by_cell.agg(independent=pl.col("step_accuracy").product()), on=cell_keys)
    return (
        joined.group_by(cell_keys[1:])
        .agg(pl.col("exact", "independent", "correct_despite_error").mean())
        .sort(cell_keys[1:])
    )


def estimate_log_loss_ratio(rows: pl.DataFrame, part: str) -> Estimate:
    """Return |log10| of the loss ratio between the extreme step sizes. `part` is "subquestion" or "subanswer"."""

    def compute_log_ratio(losses: np.ndarray) -> np.ndarray:
        return np.abs(np.log10(losses[..., 0].mean(axis=-1) / losses[..., -1].mean(axis=-1)))

    return GridOutcomes.from_samples(rows, f"{part}_loss").estimate_statistic(compute_log_ratio)
