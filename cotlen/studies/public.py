"""The claims about LLMs, on the responses that Renze and Guven published. Their lengths were not controlled."""

from pathlib import Path

import polars as pl

from cotlen.data.downloads import MIXED_EXAM
from cotlen.data.samples import read_samples
from cotlen.jobs.download import DownloadJob
from cotlen.stats.verdicts import Finding
from cotlen.studies import response_claims
from cotlen.studies.base import Study, StudyResult
from cotlen.studies.profiles import Profile
from cotlen.studies.vote_claims import evaluate_votes
from cotlen.utils.serialization import stored_name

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
    credit = "Replies published by Renze and Guven (2024), measured and graded by cotlen."
    return [DownloadJob("renze-guven", grade_responses, credit)]


def evaluate_claims(result: StudyResult) -> list[Finding]:
    curves = {source: response_claims.measure_curves(result, source) for source in (ONE_EXAM, TEN_EXAMS)}
    rows = [
        row for source in curves for row in response_claims.evaluate_lengths(result, source, curves[source])
    ]
    by_model = {curve.model: curve for curve in curves[ONE_EXAM]}
    size_row = response_claims.evaluate_size(result, ONE_EXAM, by_model[SMALL_MODEL], by_model[LARGE_MODEL])
    return [*rows, size_row, *evaluate_votes(result)]


STUDY = Study(build_jobs, evaluate_claims)
