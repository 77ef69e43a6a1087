"""Decide which model and which question each row belongs to."""

import polars as pl

from cotlen.data.readers.sample_keys import (
    ASSIGNED,
    MODEL_QUESTION,
    QUESTION,
    has_values,
    select_populated,
    varies_within,
)
from cotlen.data.readers.settings import PROMPT, SUBJECT, list_columns
from cotlen.errors import CotlenError
from cotlen.grading.forms import get_form


def name_models(table: pl.DataFrame, model_name: str | None, notes: list[str]) -> pl.DataFrame:
    """Fill `model` from `model_name`, or from the file's label where no field names it."""
    if model_name:
        table = table.with_columns(model=pl.lit(model_name))
    if table["model"].null_count():  # a failed request that names no model has that of the row before it
        model = pl.col("model")
        table = table.with_columns(model.fill_null(model.forward_fill().backward_fill().over("file")))
    if table.filter(pl.col("model").is_null())["label"].n_unique() > 1:
        notes.append("Files that name no model count as one model each. To pool them, give --model-name.")
    table = table.with_columns(pl.col("model").fill_null(pl.col("label").cast(pl.String)))
    if conflict := _describe_conflict(table, ["model"], "unit"):
        raise CotlenError(f"{conflict}: one model's lengths must share a unit; choose one with --length")
    return table


def _describe_conflict(table: pl.DataFrame, keys: list[str], column: str) -> str | None:
    """Describe the first two rows that agree on `keys` but not on `column`."""
    rows = table.select(*dict.fromkeys([*keys, column, "file", "location"])).drop_nulls(column)
    rows = rows.filter(pl.struct(*keys, column).is_first_distinct())
    rows = rows.filter(pl.struct(keys).is_duplicated())
    if rows.is_empty():
        return None
    first, second = rows.join(rows.head(1), on=keys, how="semi", nulls_equal=True).head(2).to_dicts()
    value_labels = [f" ({str(row[column])[:40]!r})" if column != "text" else "" for row in (first, second)]
    labels = [
        f"{row['file']}, {row['location']}{label}"
        for row, label in zip((first, second), value_labels, strict=True)
    ]
    return f"{' and '.join(labels)} differ in {column}"


def identify_questions(table: pl.DataFrame, notes: list[str]) -> pl.DataFrame:
    """Set `dataset`, `question` and `source_question`, which group the samples of one question."""
    text = pl.col("text")
    golds = {gold: get_form(gold).key for gold in table["gold"].drop_nulls().unique()}
    table = table.with_columns(gold_form=pl.col("gold").replace(golds), is_split=False)
    # A bare `id` may number questions, rows or samples. It names the question if it fits the texts.
    rows_with_id_and_text = table.filter(
        pl.col("id").is_null() & pl.col("row_id").is_not_null() & pl.col("text").is_not_null()
    )
    scope = ["file", "model", "dataset"]
    by_id = not _describe_conflict(rows_with_id_and_text, [*scope, "row_id"], "text") and (
        rows_with_id_and_text.select(*scope, "row_id").is_duplicated().any()
        or _describe_conflict(rows_with_id_and_text, [*scope, "text"], "gold_form")
    )
    table = table.with_columns(question=pl.coalesce("id", *(("row_id", text) if by_id else (text, "row_id"))))

    for column in select_populated(table, *list_columns(table, SUBJECT), "source"):  # ids may restart in each
        if table.select(varies_within(column, MODEL_QUESTION).any()).item():
            table = _extend_question(table, pl.lit(True), pl.col(column))
    table = _split_by_text(table, ["file", *MODEL_QUESTION])

    # From here on a text counts only if it tells questions apart, unlike a varying or a shared prompt.
    is_text_identifying = table.group_by(scope).agg(
        is_text_identifying=(pl.struct("question", "text").n_unique() == pl.n_unique("question"))
        & (2 * text.n_unique() > pl.n_unique("question"))
    )
    table = table.join(is_text_identifying, on=scope, nulls_equal=True, maintain_order="left")
    table = table.with_columns(text=pl.when("is_text_identifying").then(text), full_text=text)

    unnamed = table.filter(pl.col("dataset").is_null())
    dataset = pl.lit("")
    per_file = unnamed.unique(["model", "question", "file"], keep="first", maintain_order=True)
    if per_file.select("model", "question").is_duplicated().any():
        # Prompts that differ while the gold answers agree are variants of one question.
        is_variant = pl.col("is_prompt") & pl.col("gold_form").is_not_null()
        per_file = per_file.with_columns(text=pl.when(~is_variant).then(text))
        if any(
            _describe_conflict(per_file, ["model", "question"], column) for column in ("text", "gold_form")
        ):
            dataset = pl.col("label").cast(pl.String)
            notes.append("The files give different questions the same id, so each file is its own dataset.")
        else:
            notes.append("No dataset is named, so equal ids in different files are taken for one question.")
    table = table.with_columns(pl.col("dataset").fill_null(dataset))
    if table["file"].n_unique() > 1:
        table = _split_by_text(table.with_columns(text="full_text"), list(MODEL_QUESTION))
        table = table.with_columns(text=pl.when("is_text_identifying").then(text))
    if table["is_split"].any():
        notes.append("Different questions share an id, so they are distinguished by subject or text.")
    if _describe_conflict(table, ["model", *QUESTION], "gold_form"):
        canonical_golds = table.with_columns(pl.col("gold").first().over("gold_form"))
        raise CotlenError(
            f"{_describe_conflict(canonical_golds, ['model', *QUESTION], 'gold')} for one question: "
            "check --gold, or tell the questions apart with --question or --dataset"
        )
    source = pl.coalesce("source", text, pl.format("{}/{}", *QUESTION))
    return table.with_columns(source_question=source)


def _extend_question(table: pl.DataFrame, condition: pl.Expr, suffix: pl.Expr) -> pl.DataFrame:
    """Append `suffix` to the id of each row that meets `condition`."""
    condition &= suffix.is_not_null()
    extended = pl.format("{} ({})", "question", suffix.cast(pl.String))
    return table.with_columns(
        question=pl.when(condition).then(extended).otherwise("question"),
        is_split=pl.col("is_split") | condition,
    )


def _split_by_text(table: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """Separate the questions that share an id and differ in text, and number the variants of a prompt."""
    if not has_values(table, "text"):
        return table
    arm = [*keys, *select_populated(table, *ASSIGNED, "max_tokens")]  # a prompt may state the assigned length
    table = table.with_columns(text_varies=varies_within("text", arm))
    if not table["text_varies"].any():
        return table
    text_varies, is_prompt = pl.col("text_varies"), pl.col("is_prompt")
    # A prompt that is different in every row, as with random few-shot examples, identifies nothing.
    is_repeated = (pl.len().over(*arm, "text") > 1).filter(text_varies).mean().over("model") > 0.5
    gold_varies = varies_within("gold_form", keys).any().over("model")
    table = table.with_columns(is_repeated=is_repeated.fill_null(False), gold_varies=gold_varies)
    has_gold = pl.col("gold_form").is_not_null()
    is_collision = ~is_prompt | pl.col("gold_varies") | (pl.col("is_repeated") & ~has_gold)
    is_variant = text_varies & ~is_collision & pl.col("is_repeated")
    if table.select(is_variant.any()).item():
        table = table.with_columns(first_row=pl.int_range(pl.len()))
        table = table.with_columns(pl.col("first_row").min().over(*arm, "text"))
        variant = pl.when(is_variant).then(pl.col("first_row").rank("dense").over(arm))
        table = table.with_columns(variant.cast(pl.String).alias(PROMPT + "prompt"))
    return _extend_question(table, (text_varies & is_collision).any().over(QUESTION), pl.col("text"))
