"""Plain tables, as people save them."""

import csv
import gzip
import io
import json

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cotlen import count_steps, read_samples
from cotlen.errors import CotlenError

ROWS = [
    {"question": "q1", "response": "Add; then, halve.\n\nThe answer is 4.", "gold": "4"},
    {"question": "q1", "response": 'Say "é".\nAgain.\n\\boxed{5}', "gold": "4"},
    {"question": "q2", "response": "No idea at all.", "gold": "1/2"},
    {"question": "q2", "response": "\\boxed{0.5}", "gold": "1/2"},
]
EXPECTED = [("q1", 2, "4", True), ("q1", 3, "5", False), ("q2", 1, None, False), ("q2", 1, "0.5", True)]


def read_rows(source, **options):
    return read_samples(source, **options).table.select("question", "length", "answer", "correct").rows()


def format_csv(rows, delimiter=","):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), delimiter=delimiter, lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def format_jsonl(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def write_file(directory, name, content):
    data = content.encode() if isinstance(content, str) else content
    (directory / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
    return directory / name


def encode_parquet(rows):
    data = io.BytesIO()
    pl.DataFrame(rows).write_parquet(data)
    return data.getvalue()


LIST_ROWS = [
    {"question": row["question"], "gold": row["gold"], "responses": [row["response"], other["response"]]}
    for row, other in (ROWS[:2], ROWS[2:])
]
FILES = {
    "plain.jsonl": format_jsonl(ROWS),
    "windows.JSONL": "\ufeff" + format_jsonl(ROWS).replace("\n", "\r\n\r\n"),
    "zipped.jsonl.gz": format_jsonl(ROWS),
    "list.json": json.dumps(ROWS, indent=2),
    "array.jsonl": json.dumps(ROWS),
    "indented-array.jsonl.gz": "\ufeff\n" + json.dumps(ROWS, indent=2),
    "indented-objects.jsonl": "\n".join(json.dumps(row, indent=2) for row in ROWS),
    "lines.json": format_jsonl(ROWS),
    "wrapped.json.gz": json.dumps({"id": "run-1", "results": ROWS}),
    "lists.jsonl": format_jsonl(LIST_ROWS),
    "objects.json": json.dumps(
        [{**q, "responses": [{"id": i, "text": r} for i, r in enumerate(q["responses"])]} for q in LIST_ROWS]
    ),
    "chat.jsonl": format_jsonl(
        {
            **row,
            "response": [
                {"role": "user", "content": "a\nb"},
                {"role": "assistant", "content": row["response"]},
            ],
        }
        for row in ROWS
    ),
    "plain.csv": format_csv(ROWS),
    "lists.csv": format_csv([{**q, "responses": json.dumps(q["responses"])} for q in LIST_ROWS]),
    "excel.csv": "\ufeff" + (format_csv(ROWS, ";") + ";;\n\n").replace("\n", "\r\n"),
    "titled.csv": "Results, March\n\n"
    + format_csv(ROWS).replace("question,response,gold", "Question, RESPONSE ,Gold"),
    "tabs.tsv.gz": format_csv(ROWS, "\t"),
    "table[1].parquet": encode_parquet(ROWS),
    "lists.parquet.gz": encode_parquet(LIST_ROWS),
}


@pytest.mark.parametrize("name", FILES)
def test_every_file_format_gives_the_same_samples(tmp_path, name):
    assert read_rows(write_file(tmp_path, name, FILES[name])) == EXPECTED


def test_frames_and_records_give_the_same_samples():
    assert read_rows(pl.DataFrame(ROWS)) == read_rows(pl.LazyFrame(LIST_ROWS)) == read_rows(ROWS) == EXPECTED


def test_a_pandas_frame_gives_the_same_samples():
    pandas = pytest.importorskip("pandas")
    assert (
        read_rows(pandas.DataFrame(ROWS).set_index("question"))
        == read_rows(pandas.DataFrame(LIST_ROWS))
        == EXPECTED
    )


def test_the_sample_table_reads_back_as_itself():
    table = read_samples([{**row, "requested_length": 3, "logprob": -0.5} for row in ROWS]).table
    reread = read_samples(table).table
    compared_columns = [name for name in table.columns if name not in ("our_correct", "oversized")]
    assert reread.select(compared_columns).equals(table.select(compared_columns))


@given(
    st.lists(st.text(st.characters(codec="utf-8"), max_size=30).map("So {}".format), min_size=1, max_size=4)
)
def test_any_response_round_trips_in_each_format(tmp_path_factory, responses):
    directory = tmp_path_factory.mktemp("any")
    rows = [{"question": n, "response": response, "correct": 1} for n, response in enumerate(responses)]
    text = io.StringIO()
    csv.writer(text).writerows([rows[0].keys(), *(row.values() for row in rows)])
    for name, content in [("a.csv", text.getvalue()), ("a.json", json.dumps(rows, ensure_ascii=False))]:
        assert read_samples(write_file(directory, name, content)).table["length"].to_list() == list(
            map(count_steps, responses)
        )


def test_a_json_list_longer_than_the_buffer_keeps_its_line_numbers(tmp_path):
    rows = [{"question": n, "response": "x" * 1_500_000, "correct": n < 5 or "?"} for n in range(6)]
    with pytest.raises(CotlenError, match=r"line 27: correct is '\?'"):
        read_samples(write_file(tmp_path, "big.json", json.dumps(rows, indent=1)))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", format_jsonl(ROWS) + "\n{oops\n", "a.jsonl, line 6: not valid JSON"),
        ("a.jsonl", format_jsonl(ROWS) + "7\n", "line 5: a record must be an object"),
        (
            "a.jsonl",
            format_jsonl([*ROWS, {"question": "q3", "gold": 1}]),
            "line 5: the record has no response",
        ),
        ("a.jsonl", format_jsonl([*ROWS, {"response": "x", "gold": 1}]), "line 5: the question is missing"),
        (
            "a.jsonl",
            format_jsonl([*ROWS, {"question": 3, "response": "x"}]),
            "line 5: the gold answer is missing",
        ),
        (
            "a.jsonl",
            format_jsonl([*ROWS, {**ROWS[0], "gold": "9"}]),
            "line 1 .'4'. and .*line 5 .'9'. differ in gold",
        ),
        (
            "a.jsonl",
            format_jsonl([{**LIST_ROWS[0], "correct": [True]}]),
            "line 1: correct must list 2 values",
        ),
        ("a.jsonl", format_jsonl([{**LIST_ROWS[0], "correct": True}]), "line 1: correct must list 2 values"),
        ("a.jsonl", format_jsonl([{**ROWS[0], "output": "other"}]), "response and output could each be"),
        ("a.jsonl", format_jsonl([{**ROWS[0], "gold": "1" * 2000}]), "line 1: gold is past the limit"),
        ("a.jsonl", '{"q": 1, "r": "x"}', "name it with --question.* Fields found: q, r"),
        ("a.jsonl", '{"id": 1, "response": "x", "score": 0.7}', "score is '0.7', but must be true or false"),
        ("a.jsonl", '{"id": 1, "length": -2, "correct": 1}', "line 1: length is -2"),
        ("a.jsonl", '{"id": 1, "steps": 2, "tokens": 9, "correct": 1}', "choose one with --length"),
        (
            "a.jsonl",
            format_jsonl({"id": n, "response": "Answer: B", "gold": 1} for n in range(4)),
            "option numbers",
        ),
        ("a.jsonl", "[" * 100_000, "nested too deeply"),
        ("a.jsonl", "\n", "holds no records"),
        ("a.json", json.dumps(ROWS, indent=1)[:-2], "cut short"),
        ("a.json", json.dumps(ROWS, indent=1).replace('"q2"', "q2"), "line 13: not valid JSON"),
        ("a.json", json.dumps({"train": ROWS, "test": ROWS}), "choose one with --records"),
        ("a.csv", format_csv(ROWS) + "q3,x\n", "line 10: broken CSV row"),
        ("a.csv", format_csv(ROWS) + 'q3,"x,1\n', "line 10: broken CSV row"),
        ("a.csv", "id;response;gold\n1;x;0,5\n", "line 2: .*write a decimal with a point"),
        ("a.csv", "id,tokens,correct,budget\n1,9,1,16\n2,9,1,16\n3,9,1,#REF!\n", "line 4: budget is '#REF!'"),
        ("a.csv", "id,gold,gold\n", "more than once"),
        ("a.csv", format_csv(ROWS).encode("utf-16"), "not UTF-8"),
        ("a.parquet", encode_parquet(ROWS)[:-20], "damaged or cut short"),
        ("a.eval", "PK", "damaged or cut short"),
        ("a.xlsx", "PK", "must end in"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "bytes",
)
def test_an_invalid_file_reports_its_location_and_cause(tmp_path, name, content, message):
    with pytest.raises(CotlenError, match=message):
        read_samples(write_file(tmp_path, name, content))


def test_flags_name_the_fields(tmp_path):
    rows = [
        {"q": row["question"], "out": {"text": row["response"]}, "key": row["gold"], "who": "m"}
        for row in ROWS
    ]
    path = write_file(tmp_path, "a.json", json.dumps({"run": {"rows": rows}}))
    names = {"records": "run.rows", "question": "q", "response": "out.text", "gold": "key"}
    assert read_rows(path, **names) == EXPECTED
    assert set(read_samples(path, model="who", **names).table["model"]) == {"m"}
    with pytest.raises(CotlenError, match=r"--model names 'whom'.*Fields found: q, out, key, who"):
        read_samples(path, model="whom", **names)


def test_boolean_spellings_are_parsed(tmp_path):
    cells = ["TRUE", "1", "yes", "True", "1.0", "FALSE", "0", " no"]
    path = write_file(
        tmp_path, "a.csv", format_csv([{"id": 1, "length": 3, "correct": cell} for cell in cells])
    )
    assert read_samples(path).table["correct"].to_list() == [True] * 5 + [False] * 3


def test_a_stated_grade_wins_unless_a_flag_says_otherwise():
    rows = [{**row, "correct": True} for row in ROWS]
    assert read_samples(rows).table["correct"].all()
    assert read_rows(rows, regrade=True) == read_rows(rows, gold="gold", correct="correct") == EXPECTED
    rewards = [{**row, "reward": 1} for row in ROWS]  # which may measure something else
    assert read_rows(rewards) == EXPECTED
    assert read_samples(rewards, regrade=False).table["correct"].all()


@pytest.mark.parametrize(
    ("delimiter", "separator"), [(",", ","), (";", "."), (";", ","), ("\t", "\u202f"), (";", "'")]
)
@pytest.mark.parametrize("summary", [[], ["Total"], ["Grand total:", "Average"]])
def test_a_spreadsheet_gives_the_clean_result(tmp_path, delimiter, separator, summary):
    counts = [(1, 1000, 950), (1, 16000, 12500), (2, 1000, 1000), (2, 16000, 3040)]
    rows = [
        {
            "id": index,
            "budget": f"{budget:,}".replace(",", separator),
            "tokens": f"{tokens:,}".replace(",", separator),
            "correct": 1,
        }
        for index, budget, tokens in [*counts, *((label, 34000, 17490) for label in summary)]
    ]
    table = read_samples(write_file(tmp_path, "a.csv", format_csv(rows, delimiter))).table
    assert table.select(pl.col("question").cast(int), "budget", "length").rows() == counts


@pytest.mark.parametrize(
    ("field", "cells", "expected"),
    [
        ("tokens", ["512.000", "7.000"], [512, 7]),
        ("length", ["1.250", "3"], [1.25, 3]),
        ("length", ["1,250", "0,5"], [1.25, 0.5]),
    ],
)
def test_decimals_are_not_thousands(field, cells, expected):
    assert (
        read_samples([{"id": 1, field: x, "correct": 1} for x in cells]).table["length"].to_list() == expected
    )


def test_a_method_named_mean_is_not_a_summary_row(tmp_path):
    content = "model,id,tokens,correct\nmean,1,9,1\nvote,1,8,1\nmean,2,7,0\nmean,3,7,0\n"
    assert read_samples(write_file(tmp_path, "a.csv", content)).table.height == 4


def test_a_field_named_answer_may_be_the_gold_answer_or_the_models():
    grades = [row[3] for row in EXPECTED]
    golds = [{"question": r["question"], "response": r["response"], "answer": r["gold"]} for r in ROWS]
    assert (
        read_rows(golds)
        == read_rows([r | {"correct": c} for r, c in zip(golds, grades, strict=True)])
        == EXPECTED
    )
    predicted_rows = [r | {"answer": e[2], "correct": e[3]} for r, e in zip(golds, EXPECTED, strict=True)]
    assert read_rows(predicted_rows) == EXPECTED


def test_thinking_counts_toward_length_and_is_not_graded():
    rows = [
        {"response": "<think>a\nb \\boxed{1}\n</think>Answer: 2"},
        {"reasoning_content": "a\nb \\boxed{1}", "response": "Answer: 2"},
        {"reasoning_content": "a\nb", "response": "<think>a\nb\n</think>Answer: 2"},
        {"response": {"content": "Answer: 2", "reasoning_content": "a\nb"}},
        {"reasoning_content": "a\nb\n\\boxed{2}", "response": None, "finish_reason": "length"},
    ]
    table = read_samples([row | {"id": 1, "gold": 2} for row in rows]).table
    assert table["length"].to_list() == [3] * 5
    assert table["correct"].to_list() == (~table["truncated"]).to_list() == [True] * 4 + [False]


def test_other_units_of_length(tmp_path):
    rows = [{"id": 1, "response": "a b\nc, d", "correct": 1, "usage": {"completion_tokens": 9}, "ms": 2.5}]
    for length, value in [("words", 4), ("characters", 8), ("tokens", 9), ("ms", 2.5)]:
        assert read_samples(rows, length=length).table.select("length", "unit", "steps").row(0) == (
            value,
            length,
            2,
        )
    tokenizers = pytest.importorskip("tokenizers")
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel({"?": 0}, "?"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    assert read_samples(rows, tokenizer=tmp_path / "tokenizer.json").table["length"][0] == 5


def test_a_table_with_no_text_needs_only_lengths_and_grades():
    rows = [{"id": 1, "samples": 30, "steps": 4, "n_tokens": 90, "correct": 1}]
    assert read_samples(rows, length="tokens").table.select("length", "unit", "steps").row(0) == (
        90,
        "tokens",
        4,
    )
    assert read_samples([{"steps": [4, 6], "correct": [1, 0]}]).table["length"].to_list() == [4, 6]


def test_a_prompt_that_varies_or_is_shared_does_not_name_the_source_question():
    for prompt in (lambda model, n: f"{model} {n}", lambda model, n: "Solve it."):
        rows = [
            {"model": m, "qid": n % 3, "prompt": prompt(m, n), "length": 1, "correct": 1}
            for m in "ab"
            for n in range(6)
        ]
        table = read_samples(rows).table
        assert (
            table["source_question"].n_unique() == table.select("question", "source_question").n_unique() == 3
        )


def count_questions(source, **options):
    return read_samples(source, **options).table.select("model", "dataset", "question").n_unique()


def test_questions_are_identified_by_id_text_and_gold(tmp_path):
    def rows(ids, texts, golds=(1, 1, 1, 1)):
        return [
            {"id": i, "problem": t, "response": "x", "gold": g}
            for i, t, g in zip(ids, texts, golds, strict=True)
        ]

    assert count_questions(rows([1, 2, 3, 4], "aabb")) == 2  # the id numbers rows
    assert count_questions(rows([0, 1, 0, 1], "aabb")) == 2  # the id numbers samples
    assert count_questions(rows([1, 1, 2, 2], "aaaa")) == 2  # the id numbers questions
    assert count_questions(rows([1, 2, 3, 4], "aabc", [1, 2, 3, 4])) == 4  # one text, two questions
    assert count_questions([row | {"dataset": name} for name in "xy" for row in ROWS]) == 4

    one = write_file(tmp_path, "one.jsonl", format_jsonl(ROWS))
    more = write_file(tmp_path, "more.jsonl", format_jsonl(ROWS))
    other = write_file(tmp_path, "other.jsonl", format_jsonl(row | {"gold": 7} for row in ROWS))
    assert set(read_samples([one, more]).table["model"]) == {"one", "more"}
    assert count_questions([one, more], model_name="m") == 2
    assert count_questions([one, other], model_name="m") == 4


def test_skipped_input_is_noted(tmp_path):
    path = write_file(tmp_path, "a.jsonl", format_jsonl([*LIST_ROWS, {**LIST_ROWS[0], "responses": []}]))
    write_file(tmp_path, "notes.txt", "")
    samples = read_samples([tmp_path, path])
    assert samples.table.height == 4
    for cause in ("notes.txt", "named twice", "line 3: the list of samples is empty"):
        assert cause in " ".join(samples.notes)
