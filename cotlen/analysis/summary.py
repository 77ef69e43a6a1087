"""Every statistic of one model's samples, as plain data."""

from typing import cast

import numpy as np
import polars as pl

from cotlen.analysis.assigned import estimate_assigned_effect
from cotlen.analysis.grades import summarize_grading
from cotlen.analysis.observed import estimate_association
from cotlen.analysis.shape import get_column
from cotlen.data.samples import get_question_indices
from cotlen.stats import paper
from cotlen.stats.schema import DatasetSummary, ModelSummary


def summarize_model(
    table: pl.DataFrame, bin_width: float | None, randomized: bool, seed: int
) -> ModelSummary:
    """Summarize `table`, which holds one model's rows of a table from `read_samples`.

    The top-level tests are against observed length, and those under "requested" against `requested_length`.
    `bin_width` and `seed` are as in `cotlen.analyze`, and `randomized` is only recorded.
    `cotlen.analysis.verdict` decides which tests make the verdict.
    """
    rng = np.random.default_rng(seed)
    question = get_question_indices(table)
    length, correct, steps, requested = (
        get_column(table, name) for name in ("length", "correct", "steps", "requested_length")
    )
    association, failures = estimate_association(table, bin_width, rng)
    has_requests = not np.isnan(requested).all()
    scale = paper.compute_width_scale(length)
    datasets = table.group_by("dataset", maintain_order=True).agg(
        questions=pl.n_unique("question"),
        samples=pl.len(),
        accuracy=pl.mean("correct"),
        mean_length=pl.mean("length"),
    )
    return {
        "model": table["model"][0],
        "questions": int(question.max()) + 1,
        "samples": table.height,
        "unit": table["unit"][0],
        "mean_length": float(length.mean()),
        "mean_steps": None if np.isnan(steps).any() else float(steps.mean()),
        "correct": int(correct.sum()),
        "accuracy": float(correct.mean()),
        "causal": bool((requested == length).all()),
        "randomized": randomized,
        **association,
        "grading": summarize_grading(table),
        "failures": failures,
        "requested": estimate_assigned_effect(table, "requested_length", rng) if has_requests else None,
        "paper": {
            "pooled": paper.estimate_pooled_accuracy(
                length, correct, bin_width or paper.POOLED_WIDTH * scale
            ),
            "difficulty": paper.regress_on_difficulty(
                question, length, correct, paper.QUESTION_WIDTH * scale
            ),
        },
        "datasets": cast(list[DatasetSummary], datasets.to_dicts()),
    }
