"""Build the sample table, which every statistic, vote and figure reads, from any source."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cotlen.data.lengths import load_token_counter
from cotlen.data.readers import read_batches
from cotlen.data.readers.duplicates import drop_duplicates
from cotlen.data.readers.extra_columns import ExtraColumns
from cotlen.data.readers.failures import note_failures
from cotlen.data.readers.fields import Fields
from cotlen.data.readers.hidden_thinking import measure_hidden_thinking
from cotlen.data.readers.identity import identify_questions, name_models
from cotlen.data.readers.measure import SCHEMA, measure_batch
from cotlen.data.readers.sample_keys import ASSIGNED, MODEL_QUESTION
from cotlen.data.readers.sample_keys import QUESTION as QUESTION
from cotlen.data.readers.settings import assign_settings, stratify_files
from cotlen.data.readers.truncation import mark_length_limits, mark_open_thinking
from cotlen.errors import require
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
    notes: list[str]  # messages about skipped input and inferred roles
    # One row per failed request: `model`, `dataset`, `question`, and the assigned columns that `table` has.
    failed_requests: pl.DataFrame


def get_question_indices(table: pl.DataFrame) -> NDArray[np.int64]:
    """Return the zero-based index of each row's question, independent of the row order of `table`."""
    return table.select(pl.struct(QUESTION).rank("dense").cast(pl.Int64) - 1).to_series().to_numpy()


def read_samples(
    source: Any,
    *,
    model_name: str | None = None,
    kind: str | None = None,
    tokenizer: str | Path | None = None,
    **names: str | None,
) -> Samples:
    """Read, measure and grade responses, and return the sample table with its notes.

    The table has one row per sample. Scalar fields that have no role are kept under their own names.

    Args:
        source: Files, directories, a Polars or pandas DataFrame, or a list of records.
        model_name: One model name for all rows.
        kind: "math" or "choice". By default it is inferred from each gold answer.
        tokenizer: The path of a ``tokenizer.json``, to measure lengths in tokens.
        **names: The field for a role, where the default names do not match. The roles are ``question``,
            ``response``, ``reasoning``, ``gold``, ``correct``, ``answer``, ``model``, ``dataset``, ``length``,
            ``difficulty`` and ``records``. ``gold_file`` is the path of a separate file of gold answers.
    """
    require(kind in (None, *KINDS), f"kind must be 'math' or 'choice', not {kind!r}")
    unknown = sorted(names.keys() - vars(Fields()).keys())
    require(
        not unknown, f"unknown option {', '.join(unknown)}; fields are named by {', '.join(vars(Fields()))}"
    )
    fields = Fields(**names)
    require(not (model_name and fields.model), "--model and --model-name contradict each other; give one")
    require(not tokenizer or fields.length in (None, "tokens"), "--tokenizer goes only with --length tokens")
    count_tokens = load_token_counter(tokenizer) if tokenizer else None
    notes: list[str] = []
    frames = []
    extra_columns = ExtraColumns([*COLUMNS, *OPTIONAL], notes)
    prefetched = {None}
    for label, batch in read_batches(source, fields, notes):
        frame = measure_batch(batch, kind, count_tokens, notes)
        extra_columns.add_batch(batch)
        for answer in {*frame["answer"].unique(), *frame["gold"].unique()} - prefetched:
            prefetch_form(answer)  # other processes work on these while the rest is read
            prefetched.add(answer)
        file_columns = {"file": batch.name, "label": label}
        frames.append(
            frame.with_columns(
                **{name: pl.lit(value, pl.Categorical) for name, value in file_columns.items()}
            )
        )
    require(frames, "there are no samples: every list of samples is empty")
    table = pl.concat(frames, how="diagonal", rechunk=False).with_row_index("input_index")
    frames.clear()
    table = table.with_columns(
        pl.lit(None, dtype).alias(name) for name, dtype in SCHEMA.items() if name not in table.columns
    )
    note_failures(table, notes)
    # Failed requests stay until the design is known, because it is recognized by its equal sample counts.
    table = table.filter(pl.any_horizontal(pl.col("id", "text", "row_id").is_not_null()))
    table = identify_questions(name_models(table, model_name, notes), notes)
    table = assign_settings(table, notes)
    failed_requests = table.select(*MODEL_QUESTION, *ASSIGNED).filter(table["failed"])
    table = table.filter(~pl.col("failed"))
    table = mark_open_thinking(drop_duplicates(table, notes), notes)
    table = _grade_table(table, trust_file=bool(fields.correct and not fields.gold))
    table = measure_hidden_thinking(mark_length_limits(table, notes), fields.length, notes)
    table = stratify_files(table, notes)
    is_step_count = (pl.col("unit") == "steps") & pl.col("length_unknown").is_null()
    table = table.with_columns(
        sample=pl.int_range(pl.len()).over("model", *QUESTION),
        steps=pl.coalesce("steps", pl.when(is_step_count).then("length")),
    )
    for flag in ("length_unknown", "forced"):
        if table[flag].count():
            table = table.with_columns(pl.col(flag).fill_null(False))
    if (seeds := table["seed"].cast(pl.Int64, strict=False)).count() == table["seed"].count():
        table = table.with_columns(seeds)
    populated = [name for name in OPTIONAL if table[name].null_count() < table.height]
    extras = extra_columns.take_rows(table["input_index"])
    table = table.select(*COLUMNS, *populated).hstack(extras)
    failed_requests = failed_requests.drop(name for name in ASSIGNED if name not in table)
    return Samples(table, list(dict.fromkeys(notes)), failed_requests)


def _grade_table(table: pl.DataFrame, trust_file: bool) -> pl.DataFrame:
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
    return table.with_columns(
        pl.col("answer").replace(shortest),
        our_correct=our_correct,
        correct=pl.col("file_correct") if trust_file else pl.coalesce(our_correct, "file_correct"),
        timed_out=has_gold & pl.col("answer").is_not_null() & pl.col("same").is_null(),
    )
