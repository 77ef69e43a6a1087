"""Read the gold answers and grades of a batch, and extract the model's answers."""

from typing import Any

from cotlen.data.readers import values
from cotlen.data.readers.batch import Batch
from cotlen.data.readers.option_letters import convert_golds_to_letters
from cotlen.grading import Extracted, infer_kind, parse_gold_answer, read_answer
from cotlen.grading.choices import parse_option
from cotlen.grading.spelling import is_within_limits


def read_answer_columns(batch: Batch, texts: list[str] | None, kind: str | None) -> dict[str, Any]:
    """Return `answer`, `unfinished`, `oversized`, `gold`, `file_correct` and `is_grade_stated` for `texts`."""
    kind = kind or batch.records.rows[0].get("@kind")
    origins = batch.mapping.origins

    def read_gold(value: Any) -> str | None:
        text = values.parse_gold(value)
        return text and parse_gold_answer(text, kind)

    grade_role = "correct" if batch.has_role("correct") else "score"
    # A field that is only named `score` or `reward` may measure something else, so it never overrides a gold answer.
    is_grade_stated = (
        grade_role == "correct" or origins.get("score") == "format" or not batch.has_role("gold")
    )
    grades = batch.read_column(grade_role, is_optional=grade_role == "score" and batch.has_role("gold"))
    if grade_role == "score" and grades.count(None) > batch.read_column("score", values.parse_text).count(
        None
    ):
        is_grade_stated = False  # a shaped reward
    golds = batch.read_column("gold", read_gold, is_optional=is_grade_stated and batch.has_role(grade_role))
    golds = convert_golds_to_letters(batch, golds)
    kinds = [kind or (gold and infer_kind(gold)) for gold in golds]
    if origins.get("predicted") == "flag" or (batch.has_role("predicted") and not batch.has_role("response")):
        extracted = list(map(_parse_stored_answer, batch.read_column("predicted"), kinds))
    elif texts:
        extracted = list(map(read_answer, texts, kinds))
    else:
        extracted, golds = [Extracted()] * len(golds), [None] * len(golds)
    answers, unfinished, oversized = zip(*extracted, strict=True)
    return {
        "answer": [a if a is None or a.isascii() else values.parse_text(a) for a in answers],
        "unfinished": unfinished,
        "oversized": oversized,
        "gold": golds,
        "file_correct": grades,
        "is_grade_stated": [is_grade_stated] * len(grades),
    }


def _parse_stored_answer(answer: str | None, kind: str | None) -> Extracted:
    if answer is None:
        return Extracted()
    if not is_within_limits(answer):
        return Extracted(oversized=True)
    return Extracted(answer if kind == "math" else parse_option(answer) or answer)
