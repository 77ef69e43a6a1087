"""Each policy's accuracy, tokens and latency against a majority of 64, on reasoning models' stored answers."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from cotlen.data.samples import QUESTION
from cotlen.vote import parallel, registry
from cotlen.vote.online import MAX_SAMPLES
from cotlen.vote.replay import BASELINE_SAMPLE_COUNT, STUDY_DRAW_COUNT, SizedVote, replay_votes

Policy = tuple[str, int]  # a family, and its sample count, token budget or probe count

BASELINE: Policy = ("majority", BASELINE_SAMPLE_COUNT)
PARALLEL_VOTE: Policy = ("parallel", parallel.SAMPLE_COUNT)
# The parallel vote's target, for the mean over models on BoInf's AIME responses.
MIN_GAIN = -0.005
MAX_TOKEN_FRACTION = 0.15
MAX_LATENCY_FRACTION = 0.45

SHORTEST_FAMILIES = {f"shortest-{m}": m for m in (1, 3, 5)}
_SHORTEST_SIZES = (6, 8, 10, 11, 12, 13, 14, 15, 16, 18, 20, 24, 32)
_VOTES: dict[Policy, SizedVote] = {
    **{("majority", size): (registry.apply_majority, size) for size in (1, 3, 5, 9, 16, 32, 64)},
    **{
        ("adaptive consistency", size): (registry.apply_adaptive_consistency, size)
        for size in (8, 16, 32, 64)
    },
    **{
        (family, size): (partial(registry.apply_shortest, m=m), size)
        for family, m in SHORTEST_FAMILIES.items()
        for size in _SHORTEST_SIZES
    },
    ("online", MAX_SAMPLES): (registry.apply_online_vote, MAX_SAMPLES),
    PARALLEL_VOTE: (registry.apply_parallel_vote, parallel.SAMPLE_COUNT),
}
_RESAMPLE_COUNT = 2000


def score_votes(samples: pl.DataFrame) -> pl.DataFrame:
    """Return `accuracy`, `tokens` and `latency` by `model`, question, `family` and `setting` for `samples`."""
    frames = []
    for table in samples.partition_by("model"):
        scores = replay_votes(table, list(_VOTES.values()), STUDY_DRAW_COUNT, seed=0)
        questions = table.select("model", *QUESTION).unique().sort(QUESTION)
        frames += [
            questions.with_columns(
                family=pl.lit(family),
                setting=pl.lit(setting, pl.Int64),
                accuracy=scores.accuracy[index],
                tokens=scores.length_spent[index],
                latency=scores.latency[index],
            )
            for index, (family, setting) in enumerate(_VOTES)
        ]
    return pl.concat(frames)


def bootstrap_ratios(rows: pl.DataFrame, ratios: Mapping[str, tuple[pl.Expr, pl.Expr]]) -> pl.DataFrame:
    """Return each of `ratios`, a sum over a sum, for each model of `rows` and as a mean with a null `model`.

    `rows` has one row per model and question. A ratio `x` gets the columns `x`, `x_low` and `x_high`, from a
    bootstrap that resamples the same questions for every model.
    """
    rows = rows.with_columns(question_index=pl.struct(QUESTION).rank("dense") - 1)
    question_count = rows["question_index"].n_unique()
    resampled = np.random.default_rng(0).multinomial(
        question_count, np.full(question_count, 1 / question_count), _RESAMPLE_COUNT
    )
    weights = np.vstack([np.ones(question_count), resampled])  # the first row gives the estimate
    tables = rows.partition_by("model")
    columns: dict[str, Any] = {"model": pl.Series([*(table["model"][0] for table in tables), None])}
    for name, (numerator, denominator) in ratios.items():
        by_model = []
        for table in tables:
            terms = table.with_columns(top=numerator, bottom=denominator).select("top", "bottom").to_numpy()
            by_model.append(np.divide(*(weights[:, table["question_index"]] @ terms).T))
        values = np.array([*by_model, np.mean(by_model, axis=0)])
        low, high = np.quantile(values[:, 1:], [0.025, 0.975], axis=1)
        columns |= {name: values[:, 0], f"{name}_low": low, f"{name}_high": high}
    return pl.DataFrame(columns)


def compare_with_baseline(scores: pl.DataFrame) -> pl.DataFrame:
    """Return each policy's accuracy, gain, and fractions of the baseline's tokens and latency.

    `scores` has the columns of `score_votes`.
    """
    family, setting = BASELINE
    paired = scores.join(
        scores.filter(family=family, setting=setting),
        on=["model", *QUESTION],
        suffix="_baseline",
        maintain_order="left",
    )
    ratios = {
        "accuracy": (pl.col("accuracy"), pl.lit(1.0)),
        "gain": (pl.col("accuracy") - pl.col("accuracy_baseline"), pl.lit(1.0)),
        "token_fraction": (pl.col("tokens"), pl.col("tokens_baseline")),
        "latency_fraction": (pl.col("latency"), pl.col("latency_baseline")),
    }
    return pl.concat(
        bootstrap_ratios(rows, ratios).with_columns(family=pl.lit(family), setting=pl.lit(setting))
        for (family, setting), rows in paired.group_by("family", "setting", maintain_order=True)
    )


def select_policy(table: pl.DataFrame, policy: Policy) -> pl.DataFrame:
    return table.filter(family=policy[0], setting=policy[1])


def find_equal_cost_policies(table: pl.DataFrame) -> list[Policy]:
    """Return, for each shortest-first family in `table`, the policy whose tokens are nearest the parallel vote's."""
    means = table.filter(pl.col("model").is_null())
    distance = (pl.col("token_fraction") - select_policy(means, PARALLEL_VOTE)["token_fraction"][0]).abs()
    return [
        (family, means.filter(family=family).sort(distance)["setting"][0]) for family in SHORTEST_FAMILIES
    ]


def list_missed_targets(row: Mapping[str, float]) -> list[str]:
    """Return the parts of the target that `row` of `compare_with_baseline` misses."""
    is_met = {
        "accuracy": row["gain"] >= MIN_GAIN,
        "tokens": row["token_fraction"] <= MAX_TOKEN_FRACTION,
        "latency": row["latency_fraction"] <= MAX_LATENCY_FRACTION,
    }
    return [name for name in is_met if not is_met[name]]
