"""Fields without a role stay in the sample table, and `forced` marks the rows of a budget sweep."""

import json

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from cotlen import read_samples


def make_rows(row_count=6, **columns):
    return [
        {"question_id": index, "response": f"Work {index}.\n\\boxed{{7}}", "gold": 7}
        | {name: values[index % len(values)] for name, values in columns.items()}
        for index in range(row_count)
    ]


def write_jsonl(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


@pytest.mark.parametrize("suffix", ["jsonl", "csv", "parquet"])
def test_types_are_equal_in_every_file_format(tmp_path, suffix):
    columns = {
        "Topic": ["a", None],
        "rank": [3, None],
        "cost": [0.5, 2.0],
        "ok": [True, None],
        "zip": ["007"],
    }
    frame = pl.DataFrame(make_rows(**columns))
    path = tmp_path / f"run.{suffix}"
    getattr(frame, f"write_{suffix.replace('jsonl', 'ndjson')}")(path)
    assert_frame_equal(read_samples(path).table.select(list(columns)), frame.select(list(columns)))


def test_mixed_and_missing_values(tmp_path):
    first = make_rows(2, mixed=[1, "x"], number=[1], huge=[2**70], tag=["\ud83d", float("nan")])
    second = make_rows(2, mixed=[True], number=[0.5], late=["y"])
    table = read_samples(
        [write_jsonl(tmp_path / "a.jsonl", first), write_jsonl(tmp_path / "b.jsonl", second)]
    ).table
    assert table.select("mixed", "number", "huge", "tag", "late").to_dict(as_series=False) == {
        "mixed": ["1", "x", "true", "true"],
        "number": [1.0, 1.0, 0.5, 0.5],
        "huge": [str(2**70)] * 2 + [None] * 2,
        "tag": ["?", None, None, None],
        "late": [None, None, "y", "y"],
    }


def test_long_texts_containers_and_reserved_names_are_omitted():
    rows = make_rows(
        notes=["short", "x" * 201], tags=[[1, 2]], timed_out=["maybe"], Steps=[99], file=["a.txt"]
    )
    table = read_samples(rows).table
    assert set(table.columns) - set(read_samples(make_rows()).table.columns) == {"file"}
    assert (table["file"][0], table["steps"][0], table["timed_out"][0]) == ("a.txt", 2, False)


def test_values_stay_aligned_when_failed_and_duplicate_rows_are_dropped():
    rows = make_rows(40, tag=range(40))
    rows[3]["response"] = None
    copies = [row | {"tag": -1} for row in rows]
    table = read_samples(rows + copies, drop_duplicates=True).table
    assert table["tag"].to_list() == [index for index in range(40) if index != 3]


def test_lists_are_distributed_over_samples():
    record = {
        "id": 1,
        "responses": ["A: 1", "A: 2"],
        "gold": 1,
        "latency": [5, 6],
        "metadata": {"topic": "a"},
    }
    assert read_samples([record]).table.select("latency", "metadata.topic").rows() == [(5, "a"), (6, "a")]


def test_wide_rows_keep_the_narrow_fields():
    samples = read_samples(make_rows(rank=[1], **{f"note_{index}": ["x" * 150] for index in range(5)}))
    assert samples.table.columns[-3:] == ["rank", "note_0", "note_1"]
    assert any("400 bytes" in note for note in samples.notes)


def test_extra_columns_take_no_role_when_the_table_is_read_again():
    rows = make_rows(label=["x", "y"], comment=["It looks fine to me.\nWe checked all of the steps twice."])
    table = read_samples(rows).table
    columns = ["question", "length", "answer", "correct", "label", "comment"]
    assert_frame_equal(read_samples(table).table.select(columns), table.select(columns))


def test_budget_sweep_has_no_duplicates_and_no_truncation():
    rows = []
    for question in range(30):
        for sample in range(4):
            token_count = 50 + 10 * question + sample
            for budget in (0, 100, 200, 400, None):
                forced = budget is not None and token_count > budget
                rows.append(
                    {"question_id": question, "sample": sample, "gold": 7, "budget": budget, "forced": forced}
                    | {"response": "" if budget == 0 else f"Work {sample}.\n\\boxed{{7}}"}
                    | {"tokens": budget if forced else token_count, "max_tokens": budget}
                    | {"finish_reason": "length" if forced else "stop"}
                )
    table = read_samples(rows).table
    assert table["forced"].to_list() == [row["forced"] for row in rows]
    assert not table["truncated"].any()
