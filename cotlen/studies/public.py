"""The claims about LLMs, on the responses that Renze and Guven published. Their lengths were not controlled."""

from pathlib import Path

import polars as pl

from cotlen.data.downloads import MIXED_EXAM
from cotlen.data.samples import get_question_indices, read_samples
from cotlen.jobs.download import DownloadJob
from cotlen.stats import paper
from cotlen.stats.verdicts import Finding
from cotlen.stats.wording import format_sentence
from cotlen.studies import response_claims
from cotlen.studies.base import RECORDED_DIRECTORY, Study, StudyResult, get_table_path
from cotlen.studies.profiles import Profile
from cotlen.studies.vote_claims import FILTERED_VOTE_WINS, evaluate_votes
from cotlen.utils.serialization import stored_name
from cotlen.utils.stored_files import read_table

# The values of the `source` column.
ONE_EXAM = "one mixed exam"
TEN_EXAMS = "ten exams"

SMALL_MODEL = "llama-2-7b-chat"
LARGE_MODEL = "llama-2-70b-chat"


@stored_name("graded")
def grade_responses(path: Path) -> pl.DataFrame:
    """Read and grade the downloaded responses at `path`, and add the `source` column."""
    source = pl.when(pl.col("dataset") == MIXED_EXAM).then(pl.lit(ONE_EXAM)).otherwise(pl.lit(TEN_EXAMS))
    return read_samples(path, kind="choice").table.with_columns(source=source)


def build_jobs(profile: Profile) -> list[DownloadJob]:
    credit = "Responses published by Renze and Guven (2024), measured and graded by cotlen."
    return [DownloadJob("renze-guven", grade_responses, credit)]


def evaluate_claims(result: StudyResult) -> list[Finding]:
    curves = {source: response_claims.measure_curves(result, source) for source in (ONE_EXAM, TEN_EXAMS)}
    rows = [
        row for source in curves for row in response_claims.evaluate_lengths(result, source, curves[source])
    ]
    by_model = {curve.model: curve for curve in curves[ONE_EXAM]}
    size_row = response_claims.evaluate_size(result, ONE_EXAM, by_model[SMALL_MODEL], by_model[LARGE_MODEL])
    return [*rows, size_row, *evaluate_votes(result)]


def describe_difficulty_correlation(result: StudyResult) -> str:
    """Give the range over models of the paper's correlation between a question's error rate and best length."""
    correlations = []
    for table in result.samples.partition_by("source", "model"):
        columns = (get_question_indices(table), table["length"].to_numpy(), table["correct"].to_numpy())
        if regression := paper.regress_on_difficulty(*columns):
            correlations.append(regression["r"])
    if not correlations:
        return ""
    return (
        f"By the paper's method, correlations of {min(correlations):.2f} to {max(correlations):.2f}. "
        "That method also finds one where length has no effect, so our tests use another."
    )


def describe_reasoning_vote(_: StudyResult) -> str:
    """Give Length-Filtered Vote's gain on Qwen3, from the recorded table of the reasoning study."""
    table = read_table(get_table_path(RECORDED_DIRECTORY, "reasoning", "laptop"), "reinstall cotlen")
    gains = table.filter(kind="vote", vote="length_filtered").select("value", "low", "high")
    value, *interval = gains.row(0)
    template = (
        "On Qwen3 reasoning models, which have no test below, its gain over majority vote is {:points}."
    )
    return format_sentence(template, value, interval)


STUDY = Study(
    build_jobs,
    evaluate_claims,
    claims=(*response_claims.CLAIMS, FILTERED_VOTE_WINS),
    observers={
        response_claims.HARDER_PEAK_LATER: describe_difficulty_correlation,
        FILTERED_VOTE_WINS: describe_reasoning_vote,
    },
    downloads="data",
)
