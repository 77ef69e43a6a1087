"""The source of one model's grades, and whether they can support a verdict."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from cotlen.analysis.shape import find_missing_answers, get_column
from cotlen.stats.schema import Grading

MAX_UNANSWERED_FRACTION = 0.5  # of the finished responses
MAX_DISAGREEMENT_FRACTION = 0.2  # of the finished responses that both cotlen and the file graded
MAX_LENIENT_DISAGREEMENT_FRACTION = 0.3  # the same, where cotlen only accepts more, as a wider extractor does
MAX_DISPUTED_FRACTION = 0.5  # of those that either graded correct; this detects failures at low accuracy
MIN_DISAGREEMENTS = 10
MIN_ALL_WRONG_COUNT = 100


def resolve_regrade(reader_options: Mapping[str, Any]) -> bool | None:
    """Return True if the options choose cotlen's grades over the file's, False for the reverse, or else None."""
    if (
        reader_options.get("regrade") is None
        and reader_options.get("correct")
        and not reader_options.get("gold")
    ):
        return False
    return reader_options.get("regrade")


def summarize_grading(table: pl.DataFrame) -> Grading:
    cotlen_grade, file_grade = get_column(table, "our_correct"), get_column(table, "file_correct")
    compared = ~np.isnan(cotlen_grade + file_grade)
    overridden = (cotlen_grade == 1 - get_column(table, "correct")).any()
    return {
        "by": "file" if overridden or np.isnan(cotlen_grade).all() else "cotlen",
        "compared": int(compared.sum()),
        "disagreements": int((cotlen_grade != file_grade)[compared].sum()),
        "only_cotlen_right": int((cotlen_grade > file_grade).sum()),
        "only_file_right": int((cotlen_grade < file_grade).sum()),
        "timeouts": int(np.nansum(get_column(table, "timed_out"))),
        "oversized": int(np.nansum(get_column(table, "oversized"))),
    }


def explain_grading_failure(
    table: pl.DataFrame, assigned_column: str | None, regrade: bool | None
) -> str | None:
    """Return why the grades in `table` are unusable and which flag helps, or None if they are usable.

    Truncated responses are no evidence against the grader. Neither are answers that are missing only at some
    values of `assigned_column`, such as a small budget. A `regrade` that is not None settles any disagreement.
    """
    if regrade is False:
        return None
    finished = table.with_columns(no_answer=find_missing_answers(table))
    finished = finished.filter(get_column(table, "truncated") != 1)
    if not regrade and (get_column(table, "file_correct") == get_column(table, "correct")).all():
        finished = finished.filter(~pl.col("no_answer"))  # the file's grades need no answer
    groups = finished.partition_by(assigned_column) if assigned_column else [finished]
    if all(group["no_answer"].sum() > MAX_UNANSWERED_FRACTION * group.height for group in groups) and groups:
        return (
            f"no answer was found in {finished['no_answer'].sum():,} of {finished.height:,} finished "
            "responses; name the extracted answers with --answer or the file's grades with --correct, "
            "or check --response and --kind"
        )
    grading = summarize_grading(finished)
    if finished.height >= MIN_ALL_WRONG_COUNT and not ("file_correct" in table or table["correct"].any()):
        return (
            f"none of {finished.height:,} finished responses matches its gold answer; "
            "check --gold, --response, --answer and --kind"
        )
    disagreements = grading["disagreements"]
    is_lenient = grading["only_cotlen_right"] >= 0.9 * disagreements
    max_fraction = MAX_LENIENT_DISAGREEMENT_FRACTION if is_lenient else MAX_DISAGREEMENT_FRACTION
    both_correct = (get_column(finished, "our_correct") + get_column(finished, "file_correct") == 2).sum()
    if (
        not regrade
        and disagreements >= MIN_DISAGREEMENTS
        and (
            disagreements > max_fraction * grading["compared"]
            or disagreements > MAX_DISPUTED_FRACTION * (disagreements + both_correct)
        )
    ):
        return (
            f"cotlen's grades and the file's disagree on {disagreements:,} of {grading['compared']:,} "
            "finished responses; keep the file's with --no-regrade (or --correct FIELD), use cotlen's with "
            "--regrade, or check --gold and --kind"
        )
    return None
