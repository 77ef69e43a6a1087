"""Responses joined with a separate file of gold answers."""

import json

import pytest

from cotlen import read_samples
from cotlen.errors import CotlenError

GOLD_ROWS = [
    {"id": 2, "question": "What is 2 + 2?", "answer": "4"},
    {"id": 1, "question": "What is 1 + 1?", "answer": "2"},
]


def write_json(path, value):
    path.write_text(json.dumps(value))
    return path


def build_batch_record(custom_id, *contents):
    choices = [
        {"message": {"role": "assistant", "content": text}, "finish_reason": "stop"} for text in contents
    ]
    response = {"status_code": 200, "body": {"model": "m", "choices": choices}}
    return {"id": f"batch_req_{custom_id}", "custom_id": custom_id, "response": response, "error": None}


def test_openai_batch_output_is_grouped_by_the_gold_files_questions(tmp_path):
    records = [
        {"id": "batch_req_0", "custom_id": "a-0", "response": None, "error": {"message": "expired"}},
        build_batch_record("a-1", "#### 4", "Add.\n#### 5"),
        build_batch_record("b-0", "#### 2"),
        build_batch_record("a-2", "So.\n#### 4"),
        build_batch_record("b-1")
        | {"response": {"status_code": 429, "body": {"error": {"message": "limit"}}}},
    ]
    path = write_json(tmp_path / "output.json", records)
    with pytest.raises(CotlenError, match="--gold-file"):
        read_samples(path)
    gold_file = tmp_path / "gold.csv"
    gold_file.write_text("custom_id,question,answer\na-0,A,4\na-1,A,4\na-2,A,4\nb-0,B,2\nb-1,B,2\n")
    samples = read_samples(tmp_path, gold_file=gold_file)
    assert samples.table.select("model", "question", "correct").rows() == [
        ("m", "A", True),
        ("m", "A", False),
        ("m", "B", True),
        ("m", "A", True),
    ]
    assert "2 of 6 requests failed" in " ".join(samples.notes)


@pytest.mark.parametrize(
    "keys",
    [
        [{"question_id": 1}, {"question_id": "2"}],
        [{"question": "What is  1 + 1? "}, {"question": "What is 2 + 2?"}],
        [{"prompt": "Solve.\nWhat is 1 + 1?\nBox it."}, {"prompt": "Solve.\nWhat is 2 + 2?\nBox it."}],
        [{"id": 2, "question": "What is 1 + 1?"}, {"id": 1, "question": "What is 2 + 2?"}],  # ids of rows
    ],
)
def test_rows_are_joined_by_id_or_question(tmp_path, keys):
    records = [key | {"response": "#### 2", "answer": "2"} for key in keys]
    table = read_samples(records, gold_file=write_json(tmp_path / "gold.json", GOLD_ROWS)).table
    assert table["correct"].to_list() == [True, False]


@pytest.mark.parametrize(
    "document", [{"1": 2, "2": 4}, {"data": GOLD_ROWS}, {"1": GOLD_ROWS[1], "2": GOLD_ROWS[0]}]
)
def test_the_gold_file_may_be_one_json_object(tmp_path, document):
    records = [{"id": n, "response": "#### 2"} for n in (1, 2)]
    table = read_samples(records, gold_file=write_json(tmp_path / "gold.json", document)).table
    assert table["correct"].to_list() == [True, False]


@pytest.mark.parametrize(
    ("key", "gold_rows", "message"),
    [
        ({"id": 3}, GOLD_ROWS, "row 1: no row of .* has the id or question '3'"),
        ({"id": 1, "question": "Why?"}, GOLD_ROWS, "has the id '1' but another question"),
        (
            {"id": 1},
            [*GOLD_ROWS, {"id": 1, "answer": "9"}],
            "'1' is ambiguous: .* gives '2' and .* gives '9'",
        ),
        ({"id": 3}, [*GOLD_ROWS, {"id": 3, "answer": ""}], "the gold answer of '3' is empty"),
        ({"id": 1}, [{"id": 1, "x": 2}], "no field holds the gold answer"),
    ],
)
def test_unmatched_and_ambiguous_rows_are_named(tmp_path, key, gold_rows, message):
    with pytest.raises(CotlenError, match=message):
        read_samples([key | {"response": "#### 2"}], gold_file=write_json(tmp_path / "gold.json", gold_rows))
