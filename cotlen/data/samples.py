"""Build the sample table, which every statistic, vote and figure reads, from any source."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cotlen.data.lengths import load_token_counter
from cotlen.data.readers import checks, read_batches
from cotlen.data.readers.extra_columns import ExtraColumns
from cotlen.data.readers.fields import FieldError, Fields
from cotlen.data.readers.hidden_thinking import mark_missing_lengths, measure_hidden_thinking
from cotlen.data.readers.identity import identify_questions, name_models
from cotlen.data.readers.mapping import FieldMapping
from cotlen.data.readers.measure import add_missing_columns, measure_batch
from cotlen.data.readers.sample_keys import ASSIGNED, MODEL_QUESTION, select_populated
from cotlen.data.readers.sample_keys import QUESTION as QUESTION
from cotlen.data.readers.settings import DECODING, assign_settings
from cotlen.data.readers.truncation import mark_truncation
from cotlen.errors import CotlenError, require
from cotlen.grading import KINDS
from cotlen.grading.forms import compare_answers, get_form, prefetch_form

COLUMNS = ("model", "dataset", "question", "sample", "length", "unit", "answer", "correct")
OPTIONAL = (
    *("seed", "difficulty", "requested_length", "finish_reason", "logprob", "steps", "characters"),
    *("source_question", "truncated", "oversized", "timed_out", "our_correct", "file_correct"),
    *("setting", "budget", "reasoning_effort", "tokens", "length_unknown", "forced"),
)


@dataclass(frozen=True)
class Samples:
    table: pl.DataFrame
    notes: list[str]  # messages about skipped input and suspect rows
    # One row per failed request: `model`, `dataset`, `question`, and the assigned columns that `table` has.
    failed_requests: pl.DataFrame
    mappings: list[FieldMapping]  # one per file
    suspicions: list[checks.Suspicion]


def get_question_indices(table: pl.DataFrame) -> NDArray[np.int64]:
    """Return the zero-based index of each row's question, independent of the row order of `table`."""
    return table.select(pl.struct(QUESTION).rank("dense").cast(pl.Int64) - 1).to_series().to_numpy()


def read_samples(
    source: Any,
    *,
    model_name: str | None = None,
    kind: str | None = None,
    tokenizer: str | Path | None = None,
    regrade: bool | None = None,
    drop_empty: bool | None = None,
    drop_duplicates: bool = False,
    assume_truncated: bool | None = None,
    **names: str | None,
) -> Samples:
    """Read, measure and grade responses, and return the sample table with its notes.

    The table has one row per sample. Scalar fields that have no role are kept under their own names.

    Args:
        source: Files, directories, a Polars or pandas DataFrame, or a list of records.
        model_name: One model name for all rows.
        kind: "math" or "choice". By default it is inferred from each gold answer.
        tokenizer: The path of a ``tokenizer.json``, to measure lengths in tokens.
        regrade: Whether cotlen's grades replace those that the file states. By default they do only if
            ``gold`` is given.
        drop_empty: Whether empty responses and error messages are failed requests or incorrect samples.
        drop_duplicates: Whether equal responses to one question count once, even without sample numbers.
        assume_truncated: Whether responses that seem to stop at a token limit are truncated or complete.
        **names: The field for a role, where the default names do not match. The roles are ``question``,
            ``response``, ``reasoning``, ``gold``, ``correct``, ``answer``, ``model``, ``dataset``, ``length``,
            ``difficulty``, ``budget``, ``tokens``, ``truncated``, ``sample``, ``setting`` and ``records``.
            ``gold_file`` is the path of a separate file of gold answers.
    """
    require(kind in (None, *KINDS), f"kind must be 'math' or 'choice', not {kind!r}")
    unknown = sorted(names.keys() - vars(Fields()).keys())
    require(
        not unknown, f"unknown option {', '.join(unknown)}; fields are named by {', '.join(vars(Fields()))}"
    )
    fields = Fields(**names)
    require(not (model_name and fields.model), "--model and --model-name contradict each other; give one")
    require(not tokenizer or fields.length in (None, "tokens"), "--tokenizer goes only with --length tokens")
    if isinstance(source, Iterator):  # a suggestion is tested by reading `source` again
        source = list(source)
    notes: list[str] = []
    try:
        table, extra_columns, mappings = _measure_source(source, fields, kind, tokenizer, drop_empty, notes)
    except FieldError as error:
        if error.suggested and not _is_readable(source, replace(fields, **error.suggested), kind, tokenizer):
            error.suggested = {}
        raise
    checks.note_failures(table, notes)
    table = table.filter(pl.any_horizontal(pl.col("id", "text", "row_id").is_not_null()))
    if "file" in (fields.setting or "").split(","):
        table = table.with_columns(pl.col("file").alias(DECODING + "file"))
    table = assign_settings(identify_questions(name_models(table, model_name, notes), notes), notes)
    failed_requests = table.select(*MODEL_QUESTION, *ASSIGNED).filter(table["failed"])
    table = checks.resolve_duplicates(table.filter(~pl.col("failed")), drop_duplicates, notes)
    table = _grade_table(mark_truncation(table, assume_truncated, notes), _choose_grader(regrade, fields))
    table = mark_missing_lengths(measure_hidden_thinking(table, fields.length, notes), notes)

    extras = extra_columns.take_rows(table["input_index"])
    samples = _select_sample_columns(table).hstack(extras)
    failed_requests = failed_requests.drop(name for name in ASSIGNED if name not in samples)
    suspicions = list(checks.find_suspected_failures(samples, failed_requests, table["may_have_failed"]))
    notes += [f"{suspicion.message}." for suspicion in suspicions]
    if not fields.setting:
        factors = [table["file"].cast(pl.String), *extras]
        suspicions += checks.find_suspected_settings(samples, failed_requests, factors)
    return Samples(samples, list(dict.fromkeys(notes)), failed_requests, mappings, suspicions)


def _choose_grader(regrade: bool | None, fields: Fields) -> str | None:
    """Return "cotlen" or "file" if the options say whose grades count, and None if they do not."""
    if regrade is not None:
        return "cotlen" if regrade else "file"
    return "cotlen" if fields.gold else "file" if fields.correct else None


def _measure_source(
    source: Any,
    fields: Fields,
    kind: str | None,
    tokenizer: str | Path | None,
    drop_empty: bool | None,
    notes: list[str],
) -> tuple[pl.DataFrame, ExtraColumns, list[FieldMapping]]:
    count_tokens = load_token_counter(tokenizer) if tokenizer else None
    frames = []
    mappings = {}
    extra_columns = ExtraColumns([*COLUMNS, *OPTIONAL], notes)
    prefetched: set[str] = set()
    for label, batch in read_batches(source, fields, notes, bool(tokenizer)):
        frame = measure_batch(batch, kind, count_tokens, drop_empty)
        extra_columns.add_batch(batch)
        mappings[batch.mapping.file] = batch.mapping
        for name in select_populated(frame, "answer", "gold"):
            for answer in set(frame[name].drop_nulls().unique()) - prefetched:
                prefetch_form(answer)  # other processes work on these while the rest is read
                prefetched.add(answer)
        file_name = pl.lit(batch.mapping.file, pl.Categorical)
        frames.append(frame.with_columns(file=file_name, label=pl.lit(label, pl.Categorical)))
    require(frames, "there are no samples: every list of samples is empty")
    for mapping in mappings.values():
        if unused_paths := mapping.list_group("unused"):
            notes.append(
                f"No role was found for {', '.join(map(repr, unused_paths))}. "
                "To use such a field, name it with --budget, --tokens or --truncated."
            )
    table = pl.concat(frames, how="diagonal", rechunk=False).with_row_index("input_index")
    return add_missing_columns(table), extra_columns, list(mappings.values())


def _is_readable(source: Any, fields: Fields, kind: str | None, tokenizer: str | Path | None) -> bool:
    """Whether `source` is read with `fields`, and some of its responses are then correct."""
    try:
        table = _measure_source(source, fields, kind, tokenizer, None, [])[0]
        return _grade_table(identify_questions(name_models(table, None, []), []), None)["correct"].any()
    except CotlenError:
        return False


def _select_sample_columns(table: pl.DataFrame) -> pl.DataFrame:
    is_step_count = (pl.col("unit") == "steps") & pl.col("length_unknown").ne_missing(True)
    table = table.with_columns(
        *(pl.col(flag).fill_null(False) for flag in select_populated(table, "length_unknown", "forced")),
        sample=pl.int_range(pl.len()).over(MODEL_QUESTION),
        steps=pl.coalesce("steps", pl.when(is_step_count).then("length")),
    )
    if (seeds := table["seed"].cast(pl.Int64, strict=False)).count() == table["seed"].count():
        table = table.with_columns(seeds)
    return table.select(*COLUMNS, *select_populated(table, *OPTIONAL))


def _grade_table(table: pl.DataFrame, grader: str | None) -> pl.DataFrame:
    pairs = table.select("answer", "gold").drop_nulls().unique()
    pairs = pairs.with_columns(
        same=pl.Series([compare_answers(*pair) for pair in pairs.iter_rows()], dtype=pl.Boolean)
    )
    table = table.join(pairs, on=["answer", "gold"], how="left", maintain_order="left")
    # Equal answers all get their shortest spelling, which is what votes compare.
    spellings: dict[str, str] = {}
    answers = sorted(table["answer"].drop_nulls().unique(), key=lambda answer: (len(answer), answer))
    shortest = {answer: spellings.setdefault(get_form(answer).key, answer) for answer in answers}
    has_gold = pl.col("gold").is_not_null()
    our_correct = pl.when(has_gold).then(pl.col("same").fill_null(False))
    uses_file_grade = pl.col("is_grade_stated") if grader is None else pl.lit(grader == "file")
    return table.with_columns(
        pl.col("answer").replace(shortest),
        our_correct=our_correct,
        correct=pl.coalesce(pl.when(uses_file_grade).then("file_correct"), our_correct, "file_correct"),
        timed_out=has_gold & pl.col("answer").is_not_null() & pl.col("same").is_null(),
    )
