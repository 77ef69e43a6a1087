"""Read the gold answers and grades of a batch, and extract the model's answers."""

from typing import Any

from cotlen.data.readers import values
from cotlen.data.readers.columns import Batch
from cotlen.data.readers.fields import FieldError, get_role_names, normalize_name
from cotlen.data.readers.option_letters import convert_golds_to_letters
from cotlen.grading import Extracted, infer_kind, parse_gold_answer, read_answer
from cotlen.grading.choices import parse_option
from cotlen.grading.spelling import is_within_limits


def _is_answer_field_gold(batch: Batch, has_text: bool, row_columns: dict[str, Any]) -> bool:
    """Whether a field named `answer` holds the gold answer, as opposed to the model's."""
    if not batch.has_role("answer") or batch.has_role("gold"):
        return False
    if not has_text:
        return batch.has_role("predicted")
    if batch.has_role("predicted") or not batch.has_role("correct"):
        return True
    # A gold answer never changes within a question, and one answer of a model is not both right and wrong.
    questions = list(zip(*(row_columns[key] for key in ("model", "dataset", "id", "text")), strict=True))
    if not (batch.has_role("id") or batch.has_role("text")):
        questions = list(
            zip(row_columns["model"], row_columns["dataset"], row_columns["row_id"], strict=True)
        )
    answers = set(zip(questions, batch.read_column("answer"), strict=True))
    if len(answers) > len(set(questions)):
        return False
    graded = set(zip(questions, batch.read_column("correct", values.parse_boolean), strict=True))
    if len(graded) > len(answers):
        return True
    message = "answer could be the gold answer or the model's: say --gold answer or --answer answer"
    raise FieldError(f"{batch.name}: {message}", {"gold": "answer"})


def read_answer_columns(
    batch: Batch,
    response_texts: list[str] | None,
    thinking_texts: list[str] | None,
    kind: str | None,
    row_columns: dict[str, Any],
    notes: list[str],
) -> dict[str, Any]:
    """Return the columns `answer`, `truncated`, `oversized`, `gold` and `file_correct` of `batch`."""
    if batch.file_state.get("is_answer_gold") is None and batch.has_role("answer"):
        batch.file_state["is_answer_gold"] = _is_answer_field_gold(
            batch, response_texts is not None, row_columns
        )
    gold_role = "answer" if batch.file_state.get("is_answer_gold") else "gold"
    answer_role = "predicted" if batch.has_role("predicted") or gold_role == "answer" else "answer"
    kind = kind or batch.records[0].get("@kind")

    def read_gold(value: Any) -> str | None:
        text = values.parse_gold(value)
        return text and parse_gold_answer(text, kind)

    uses_file_grades = "correct" in batch.user_fields and "gold" not in batch.user_fields
    golds = (
        batch.read_optional_column(gold_role, read_gold, notes)
        if uses_file_grades
        else batch.read_column(gold_role, read_gold)
    )
    if batch.has_role("correct"):
        is_reward = normalize_name(str(batch.get_field("correct"))) in get_role_names("score")
        grades = batch.read_column("correct", values.parse_score if is_reward else values.parse_boolean)
    elif batch.has_role(gold_role):
        grades = batch.read_optional_column("score", values.parse_score, notes)
    elif batch.has_role("score"):
        grades = batch.read_column("score", values.parse_score)
    else:
        raise batch.build_missing_field_error("the gold answer or a grade", "--gold or --correct")
    if uses_file_grades:
        batch.require_values(grades, str(batch.get_field("correct")), row_columns["failed"])
    elif None in golds:
        gold_or_grade = [grade if gold is None else gold for gold, grade in zip(golds, grades, strict=True)]
        description = "the gold answer" if batch.has_role(gold_role) else "the grade"
        batch.require_values(gold_or_grade, description, row_columns["failed"])

    if (texts := response_texts or thinking_texts) and not (
        uses_file_grades or "answer" in batch.user_fields
    ):
        golds = convert_golds_to_letters(batch, gold_role, golds, texts, notes)
    kinds = [kind or (gold and infer_kind(gold)) for gold in golds]
    if "answer" in batch.user_fields or (response_texts is None and batch.has_role(answer_role)):
        extracted = list(map(_parse_stored_answer, batch.read_column(answer_role), kinds))
    elif texts:
        extracted = list(map(read_answer, texts, kinds))
    elif any(
        grade is None and not is_failed
        for grade, is_failed in zip(grades, row_columns["failed"], strict=True)
    ):
        raise batch.build_missing_field_error("the response or the model's answer", "--response or --answer")
    else:
        extracted, golds = [Extracted()] * len(golds), [None] * len(golds)
    answers, unfinished, oversized = zip(*extracted, strict=True)
    columns = {
        "answer": [a if a is None or a.isascii() else values.parse_text(a) for a in answers],
        "truncated": unfinished,
        "oversized": oversized,
    }
    return columns | {"gold": golds, "file_correct": grades}


def _parse_stored_answer(answer: str | None, kind: str | None) -> Extracted:
    if answer is None:
        return Extracted()
    if not is_within_limits(answer):
        return Extracted(oversized=True)
    return Extracted(answer if kind == "math" else parse_option(answer) or answer)
