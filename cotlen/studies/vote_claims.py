"""The test of Length-Filtered Vote against majority vote, for any table of responses with a `source` column."""

from collections.abc import Iterable

import polars as pl

from cotlen.data.samples import QUESTION
from cotlen.stats.claims import Claim
from cotlen.stats.estimates import Estimate
from cotlen.stats.verdicts import Finding, evaluate_claim
from cotlen.studies.base import VOTE_GAIN, StudyResult
from cotlen.studies.response_claims import build_evidence, compute_chance_accuracy
from cotlen.studies.validity import check_ceiling, check_chance
from cotlen.vote.curves import measure_vote_gain

FILTERED_VOTE_WINS = Claim(
    "filtered-vote-wins",
    source="Figures 5c, 5d",
    statement="A vote that filters responses by length beats a majority vote",
    paper="It scores above majority vote for LLaMA3-8B and Qwen2.5-7B on GPQA. The text gives no number.",
    chapter="16_voting",
    short="Does filtering responses by length improve a majority vote?",
    wording="It scores {:points:above:below} majority vote.",
    is_headline=True,
)

VOTE_MEASURE = "accuracy over majority vote, averaged over sample counts"
KEPT_GROUPS = 3  # K in Algorithm 1


def check_filtering(tables: Iterable[tuple[pl.DataFrame, float]]) -> str | None:
    """Check that the filter can discard samples. `tables` pairs each model's samples with its group width.

    On a question with at most `KEPT_GROUPS` length groups, Algorithm 1 is majority vote compared with itself.
    """
    group_counts = [
        table.drop_nulls("answer").group_by(*QUESTION).agg((pl.col("length") // width).n_unique())["length"]
        for table, width in tables
    ]
    unfiltered = pl.concat(group_counts).to_numpy() <= KEPT_GROUPS
    if unfiltered.size and unfiltered.mean() <= 0.5:
        return None
    return (
        f"{unfiltered.sum()} of {unfiltered.size} sample sets have at most {KEPT_GROUPS} length groups, "
        "where the filter discards nothing and the two votes are the same"
    )


def evaluate_votes(result: StudyResult) -> list[Finding]:
    """Return one row for each source, pooled over its models."""
    rows = []
    for table in result.samples.partition_by("source"):
        vote = measure_vote_gain(table, "length_filtered")
        limitations = []
        if vote:
            limitations = [
                check_chance("majority vote", vote.majority_accuracy, compute_chance_accuracy(table)),
                check_ceiling("majority vote", vote.majority_accuracy),
                check_filtering(
                    (table.filter(model=name), width) for name, width in vote.group_widths.items()
                ),
            ]
        evidence = build_evidence(
            result, table["source"][0], table["model"].unique(maintain_order=True).to_list()
        )
        gain = Estimate.from_dict(vote.held_out_gain if vote else None)
        rows.append(
            evaluate_claim(FILTERED_VOTE_WINS.id, VOTE_MEASURE, gain, VOTE_GAIN, evidence, limitations)
        )
    return rows
