"""Recognize the checkpoints of a training run among the models, by a step number in their names."""

import re
from collections.abc import Sequence

import polars as pl

from cotlen.analysis.schema import ModelResult

_STEP = re.compile(
    r"(?<![a-z])(?:step|checkpoint|ckpt|iter|iteration|epoch|update)s?[-_= ]?(\d{1,15}(?:\.\d+)?)(k?)", re.I
)


def tabulate_checkpoints(models: Sequence[ModelResult]) -> pl.DataFrame:
    """Return a row for each graded model whose name differs from another's only in the step."""
    models = [model for model in models if not model["grading"]["failure"]]
    has_tokens = all(model["mean_tokens"] is not None for model in models)
    rows = []
    for model in models:
        name = model["model"]
        if matches := list(_STEP.finditer(name)):
            low, high = model["accuracy_interval"] or (model["accuracy"], model["accuracy"])
            match = matches[-1]
            rows.append(
                {
                    "run": f"{name[: match.start(1)]}*{name[match.end() :]}",
                    "model": name,
                    "step": float(match[1]) * (1000 if match[2] else 1),
                    "accuracy": model["accuracy"],
                    "accuracy_low": low,
                    "accuracy_high": high,
                    "mean_length": model["mean_tokens"] if has_tokens else model["mean_length"],
                    "unit": "tokens" if has_tokens else model["unit"],
                }
            )
    return pl.DataFrame(rows).filter(pl.len().over("run") > 1).sort("run", "step") if rows else pl.DataFrame()
