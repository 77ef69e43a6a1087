"""Simulated response logs with a known shape and one confound each, analysed through `read_samples`.

Run `python -m cotlen.analysis.confounds [RUNS [SEED]]` for the table in the manual.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from scipy.special import expit

from cotlen.analysis.verdict import decide_verdict
from cotlen.data.samples import read_samples
from cotlen.stats.calibration import print_rates
from cotlen.stats.schema import Shape

QUESTION_COUNT = 50  # per run
SAMPLE_COUNT = 8  # per question
STEP_LIMIT = 14
_RUNS_PER_READ = 100

_STEPS = pl.col("steps")
_TRUNCATED = _STEPS > STEP_LIMIT
_LEVEL = pl.col("sample") % 4  # the index of the assigned value


@dataclass(frozen=True)
class Confound:
    """`build_log` turns the latent table of `_draw_latent` into the records that a user would have."""

    build_log: Callable[[pl.DataFrame], pl.DataFrame]
    true_shape: Shape = "none"


def _draw_latent(rng: np.random.Generator, model: str) -> pl.DataFrame:
    """Draw one run. Hard questions get longer responses, and `probability` does not depend on `steps`."""
    question = np.repeat(np.arange(QUESTION_COUNT), SAMPLE_COUNT)
    difficulty = rng.standard_normal(QUESTION_COUNT)[question]
    row_count = len(question)
    return pl.DataFrame(
        {
            "model": model,
            "question_id": question,
            "sample": np.arange(row_count) % SAMPLE_COUNT,
            "steps": rng.integers(4, 16, row_count) + (difficulty * 1.5).round().clip(-2, 3).astype(int),
            "probability": 0.3 + 0.4 * expit(-1.5 * difficulty),
            "grade_draw": rng.random(row_count),
            "fault_draw": rng.random(row_count),
        }
    )


def _render_log(latent: pl.DataFrame, truncate: bool = False, **columns: pl.Expr) -> pl.DataFrame:
    """Write each response as `steps` lines that end in a boxed answer, or cut it at `STEP_LIMIT` lines."""
    nonce = (pl.col("fault_draw") * 1e9).cast(pl.Int64).cast(pl.String)  # makes each response's text unique

    def render_lines(line_count: pl.Expr) -> pl.Expr:
        return pl.format("Attempt {}", nonce) + pl.lit("\nwork").repeat_by(line_count - 1).list.join("")

    is_correct = pl.col("grade_draw") < pl.col("probability")
    answer = pl.when(is_correct).then(pl.lit("\n\\boxed{7}")).otherwise(pl.lit("\n\\boxed{8}"))
    response = render_lines(_STEPS - 1) + answer
    if truncate:
        response = pl.when(_TRUNCATED).then(render_lines(_STEPS.clip(2, STEP_LIMIT))).otherwise(response)
    return latent.select("model", "question_id", "sample", response=response, gold=pl.lit("7"), **columns)


def _add_effect(latent: pl.DataFrame, effect: pl.Expr) -> pl.DataFrame:
    return latent.with_columns(probability=pl.col("probability") + effect)


def _truncate_with_reason(latent: pl.DataFrame, **columns: pl.Expr) -> pl.DataFrame:
    finish_reason = pl.when(_TRUNCATED).then(pl.lit("length")).otherwise(pl.lit("stop"))
    return _render_log(latent, truncate=True, finish_reason=finish_reason, **columns)


def _fail_requests(latent: pl.DataFrame) -> pl.DataFrame:
    log = _render_log(latent, succeeded=pl.col("fault_draw") > 0.1)
    return log.with_columns(response=pl.when("succeeded").then("response")).drop("succeeded")


def _duplicate_rows(latent: pl.DataFrame) -> pl.DataFrame:
    return pl.concat([_render_log(latent)] * 2)


def _collide_ids(latent: pl.DataFrame) -> pl.DataFrame:
    """Ids restart in a second subject, whose questions are harder and get longer responses."""
    subject = pl.col("question_id") // (QUESTION_COUNT // 2)
    latent = _add_effect(latent, -0.25 * subject).with_columns(steps=_STEPS + 5 * subject)
    log = _render_log(latent, subject=subject, question=pl.format("Problem {}?", "question_id"))
    return log.with_columns(pl.col("question_id") % (QUESTION_COUNT // 2))


def _mix_settings(latent: pl.DataFrame) -> pl.DataFrame:
    """The higher of two temperatures lowers accuracy and lengthens responses."""
    setting_index = pl.col("sample") % 2
    latent = _add_effect(latent, -0.25 * setting_index).with_columns(steps=_STEPS + 5 * setting_index)
    return _render_log(latent, temperature=0.6 + 0.8 * setting_index)


def _hide_thinking(latent: pl.DataFrame) -> pl.DataFrame:
    """Only the final text is visible. It is longer when wrong, and the token count is unrelated to the grade."""
    visible_steps = 2 + (3 * pl.col("fault_draw") + 2 * pl.col("grade_draw")).cast(pl.Int64)
    latent = latent.with_columns(tokens=100 * _STEPS + (100 * pl.col("fault_draw")).cast(pl.Int64))
    return _render_log(
        latent.with_columns(steps=visible_steps),
        completion_tokens=pl.col("tokens"),
        reasoning_tokens=pl.col("tokens") - 5 * _STEPS,
    )


def _lengthen_wrong_responses(latent: pl.DataFrame) -> pl.DataFrame:
    """Wrong responses run longer, and so do those of a higher assigned level, which has no effect."""
    is_wrong = (pl.col("grade_draw") >= pl.col("probability")).cast(pl.Int64)
    return latent.with_columns(steps=(_STEPS // 2 + 3 * is_wrong + 2 * _LEVEL).clip(2))


def _repeat_responses(latent: pl.DataFrame) -> pl.DataFrame:
    """60% of the samples repeat one of the question's first two responses, the first four times as often."""
    repeated_index = pl.when(pl.col("fault_draw") < 0.48).then(0).when(pl.col("fault_draw") < 0.6).then(1)
    source_index = repeated_index.otherwise("sample")
    draws = pl.col("steps", "grade_draw", "fault_draw").gather(source_index).over("model", "question_id")
    return _render_log(latent.with_columns(draws))


def _repeat_and_copy_rows(latent: pl.DataFrame) -> pl.DataFrame:
    """Copies of 30% of the rows are shuffled in, and no sample number tells them from repeated responses."""
    log = _repeat_responses(latent).drop("sample")
    copies = log.filter(latent["fault_draw"] * 1000 % 1 < 0.3)  # later digits are an independent draw
    return pl.concat([log, copies]).sample(fraction=1, shuffle=True, seed=0)


def _vary_slopes(latent: pl.DataFrame) -> pl.DataFrame:
    """Accuracy rises or falls by 8 points a step, with a random sign for each question."""
    keys = ("model", "question_id")
    sign = (pl.col("fault_draw").first().over(keys) - 0.5).sign()
    return _render_log(_add_effect(latent, 0.08 * sign * (_STEPS - _STEPS.mean().over(keys))))


CONFOUNDS = {
    "truncation": Confound(_truncate_with_reason),
    "truncation, no finish reason": Confound(lambda latent: _render_log(latent, truncate=True)),
    "rising, truncated": Confound(
        lambda latent: _truncate_with_reason(_add_effect(latent, 0.035 * (_STEPS - 10))), "rising"
    ),
    "failed requests": Confound(_fail_requests),
    "duplicate rows": Confound(_duplicate_rows),
    "colliding ids": Confound(_collide_ids),
    "mixed settings": Confound(_mix_settings),
    "hidden thinking": Confound(_hide_thinking),
    "observed falling, budget null": Confound(
        lambda latent: _render_log(_lengthen_wrong_responses(latent), budget=1000 * (1 + _LEVEL))
    ),
    "request null, truncated": Confound(
        lambda latent: _truncate_with_reason(
            _lengthen_wrong_responses(latent), requested_length=4 + 2 * _LEVEL
        )
    ),
    "repeated responses": Confound(_repeat_responses),
    "repeated responses, copied rows": Confound(_repeat_and_copy_rows),
    "slopes with zero mean": Confound(_vary_slopes),
}


def simulate_log(confound: str, seed: int = 0, run_indices: range = range(1)) -> pl.DataFrame:
    """Return the records of one of `CONFOUNDS`, with each run as a separate model."""
    stream = list(CONFOUNDS).index(confound)
    runs = [
        _draw_latent(np.random.default_rng([seed, stream, index]), f"run {index}") for index in run_indices
    ]
    return CONFOUNDS[confound].build_log(pl.concat(runs))


def calibrate_confound(confound: str, runs: int = 1000, seed: int = 0) -> dict[str, float]:
    """Return the fractions of runs whose `shape` is true, and is false: another direction, or a peak."""
    shapes = []
    with TemporaryDirectory() as directory:
        path = Path(directory, "samples.jsonl")
        for start in range(0, runs, _RUNS_PER_READ):
            simulate_log(confound, seed, range(start, min(start + _RUNS_PER_READ, runs))).write_ndjson(path)
            shapes += [decide_verdict(run)["shape"] for run in read_samples(path).table.partition_by("model")]
    true_shape = CONFOUNDS[confound].true_shape
    return {
        "false_verdict": sum(shape not in (true_shape, "none", "unknown") for shape in shapes) / runs,
        "true_verdict": shapes.count(true_shape) / runs,
    }


def main(runs: int = 1000, seed: int = 0) -> None:
    for confound in CONFOUNDS:
        print_rates(confound, calibrate_confound(confound, runs, seed), runs)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
