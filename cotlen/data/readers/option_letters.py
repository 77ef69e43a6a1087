"""Convert gold answers that are option indices or option texts, where the responses give letters."""

from string import ascii_uppercase

from cotlen.data.readers import values
from cotlen.data.readers.batch import Batch
from cotlen.errors import require
from cotlen.grading import read_answer
from cotlen.grading.choices import parse_option

_SAMPLE_SIZE = 200
_LETTERS_BY_INDEX = {str(index): letter for index, letter in enumerate(ascii_uppercase)}


def detect_gold_encoding(batch: Batch) -> str | None:
    """Return "option text" or "option index" if the gold answers are such and the responses give letters."""
    if (
        not (batch.has_role("gold") and batch.has_role("response"))
        or batch.mapping.origins.get("predicted") == "flag"
    ):
        return None
    golds = batch.read_column("gold", values.parse_text)
    distinct = set(filter(None, golds))
    if all(map(_is_letter, distinct)):
        return None
    has_option_texts = 10 * _match_option_texts(batch).count(None) <= len(golds)
    if not (has_option_texts or distinct <= set("0123456789")):
        return None
    responses = batch.read_column("response", values.parse_response)[:_SAMPLE_SIZE]
    if sum(_is_letter(read_answer(text, None).answer) for _, text in responses) <= max(2, len(responses) / 2):
        return None
    if has_option_texts:
        return "option text"
    is_zero_based = "0" in distinct and len(distinct) > 1
    require(
        is_zero_based or batch.has_role("correct") or batch.has_role("score"),
        f"{batch.mapping.file}: the gold answers are option numbers but the responses give letters, and A could "
        "be 0 or 1: write the gold answers as letters, or use the file's grades with --correct",
    )
    return "option index" if is_zero_based else None


def convert_golds_to_letters(batch: Batch, golds: list[str | None]) -> list[str | None]:
    """Return `golds` as letters, according to the mapping's `gold_encoding`."""
    if batch.mapping.gold_encoding is None:
        return golds
    is_text = batch.mapping.gold_encoding == "option text"
    letters = _match_option_texts(batch) if is_text else [_LETTERS_BY_INDEX.get(gold or "") for gold in golds]
    return [letter or gold for letter, gold in zip(letters, golds, strict=True)]


def _is_letter(answer: str | None) -> bool:
    return (parse_option(answer or "") or "").isalpha()


def _match_option_texts(batch: Batch) -> list[str | None]:
    """Return the letter of the option that equals each gold answer, or None where there is none."""
    option_lists = batch.read_column("options", lambda options: options)
    return [
        dict(zip(map(values.parse_text, options), ascii_uppercase, strict=False)).get(gold)
        if isinstance(options, list)
        else None
        for gold, options in zip(batch.read_column("gold", values.parse_text), option_lists, strict=True)
    ]
