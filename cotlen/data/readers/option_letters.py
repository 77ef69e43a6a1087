"""Convert gold answers that are option indices or option texts, where the responses give letters."""

from collections.abc import Callable
from string import ascii_uppercase

from cotlen.data.readers import values
from cotlen.data.readers.columns import Batch
from cotlen.data.readers.fields import normalize_name
from cotlen.grading import read_answer
from cotlen.grading.choices import parse_option

_OPTION_FIELDS = ("choices", "options")
_SAMPLE_SIZE = 200


def convert_golds_to_letters(
    batch: Batch, gold_role: str, golds: list[str | None], texts: list[str], notes: list[str]
) -> list[str | None]:
    """Return `golds` as letters if `texts` select options by letter, and otherwise unchanged."""
    if "convert_gold" not in batch.file_state:
        batch.file_state["convert_gold"] = _select_conversion(batch, gold_role, golds, texts)
    convert = batch.file_state["convert_gold"]
    if convert is None:
        return golds
    notes.append("The responses give letters, so each gold answer is read as the letter of its option.")
    return [letter or gold for letter, gold in zip(convert(batch, gold_role), golds, strict=True)]


def _select_conversion(
    batch: Batch, gold_role: str, golds: list[str | None], texts: list[str]
) -> Callable[[Batch, str], list[str | None]] | None:
    distinct = set(filter(None, golds))
    if not distinct or all((parse_option(gold) or "").isalpha() for gold in distinct):
        return None
    has_option_texts = 10 * _match_option_texts(batch, gold_role).count(None) <= len(golds)
    is_index = all(len(gold) == 1 and gold in "0123456789" for gold in distinct)
    if not (has_option_texts or is_index) or not _are_letters(texts[:_SAMPLE_SIZE]):
        return None
    if has_option_texts:
        return _match_option_texts
    if "0" in distinct and len(distinct) > 1:
        return _convert_zero_based_indices
    raise batch.build_error(
        "the gold answers are option numbers but the responses give letters, and A could be 0 or 1: "
        "write the gold answers as letters, or use the file's grades with --correct"
    )


def _are_letters(texts: list[str]) -> bool:
    answers = (read_answer(text, None).answer or "" for text in texts)
    return sum((parse_option(answer) or "").isalpha() for answer in answers) > max(2, len(texts) / 2)


def _convert_zero_based_indices(batch: Batch, gold_role: str) -> list[str | None]:
    letters = {str(index): letter for index, letter in enumerate(ascii_uppercase)}
    return [letters.get(gold) for gold in batch.read_column(gold_role, values.parse_gold)]


def _match_option_texts(batch: Batch, gold_role: str) -> list[str | None]:
    """Return the letter of the option that equals each gold answer, or None where there is none."""
    field = next((name for name in batch.field_names if normalize_name(name) in _OPTION_FIELDS), None)
    if field is None:
        return [None] * len(batch.locations)
    option_lists = batch.repeat_per_sample(batch.get_raw_column(field))
    return [
        dict(zip(map(values.parse_text, options), ascii_uppercase, strict=False)).get(gold)
        if isinstance(options, list)
        else None
        for gold, options in zip(batch.read_column(gold_role, values.parse_gold), option_lists, strict=True)
    ]
