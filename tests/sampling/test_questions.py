import itertools
import json
import sys
from collections import Counter
from types import SimpleNamespace

import pytest

from cotlen import grade
from cotlen.errors import CotlenError
from cotlen.sampling.questions import Question, load_questions

EXPECTED_QUESTIONS = [Question("1", "What is 1 + 1?", "2"), Question("2", "Half of\none?", "1/2")]


def build_gpqa_rows(count):
    """Return invented rows with GPQA's column names."""
    wrong = {f"Incorrect Answer {i}": f"wrong {i}" for i in (1, 2, 3)}
    return [{"Question": f"Invented {n}?", "Correct Answer": "right\n", **wrong} for n in range(count)]


@pytest.mark.parametrize(
    ("name", "file", "count", "first_gold"),
    [
        ("math500", "math500/test.jsonl", 500, r"\left( 3, \frac{\pi}{2} \right)"),
        ("mmlu-stem", "mmlu-stem/test.jsonl.gz", 3018, "C"),
        ("winogrande", "winogrande/train_xs.jsonl", 160, "B"),
    ],
)
def test_benchmarks_load_whole(shared_data, name, file, count, first_gold):
    questions = load_questions(name, str(shared_data / file))
    assert (len(questions), questions[0].gold) == (count, first_gold)
    subset, superset = (load_questions(name, str(shared_data / file), 3, n) for n in (10, 20))
    assert set(subset) < set(superset) and subset != questions[:10]


def test_gpqa_options_are_shuffled_by_the_seed_and_keep_their_answer(monkeypatch):
    requests = []
    hub = SimpleNamespace(
        load_dataset=lambda *names, split: requests.append((*names, split)) or build_gpqa_rows(200)
    )
    monkeypatch.setitem(sys.modules, "datasets", hub)
    questions = load_questions("gpqa")
    assert requests == [("Idavidrein/gpqa", "gpqa_main", "train")]
    assert all(f"({question.gold}) right\n" in question.text for question in questions)
    assert min(Counter(question.gold for question in questions)[letter] for letter in "ABCD") > 30
    assert questions == load_questions("gpqa") != load_questions("gpqa", seed=1)


def test_gpqa_without_access_says_how_to_get_it(monkeypatch):
    def raise_gated_error(*_, split):
        raise FileNotFoundError("gated")

    monkeypatch.setitem(sys.modules, "datasets", SimpleNamespace(load_dataset=raise_gated_error))
    with pytest.raises(CotlenError, match="hf auth login"):
        load_questions("gpqa")


def test_a_triangles_answer_is_its_best_path():
    for question in load_questions("triangle-6", count=10):
        rows = [list(map(int, line.split())) for line in question.text.splitlines()[1:]]
        paths = (itertools.accumulate((0, *turns)) for turns in itertools.product((0, 1), repeat=5))
        expected = max(sum(row[i] for row, i in zip(rows, path, strict=True)) for path in paths)
        assert grade(rf"\boxed{{{expected}}}", question.gold)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("q.csv", 'question,answer\nWhat is 1 + 1?,2\n"Half of\none?",1/2\n'),
        ("q.CSV", '\ufeffMy quiz;\r\nProblem;GOLD\r\nWhat is 1 + 1?;2\r\n;\r\n"Half of\r\none?";1/2\r\n'),
        ("q.tsv", 'id\tquestion\tanswer\n1.0\t What is 1 + 1? \t2\n2.0\t"Half of\none?"\t1/2\n'),
        (
            "q.json",
            json.dumps(
                [{"prompt": q.text, "target": 2 if q.id == "1" else q.gold} for q in EXPECTED_QUESTIONS]
            ),
        ),
    ],
)
def test_custom_questions_read_the_same_however_they_are_saved(tmp_path, name, content):
    (tmp_path / name).write_bytes(content.encode())
    assert load_questions(str(tmp_path / name)) == EXPECTED_QUESTIONS


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([{"question": "q"}], "line 1: a question needs .*Fields found: question"),
        ([{"id": 1, "question": q, "answer": 1} for q in "ab"], "line 2: the id '1' occurs twice"),
        ([{"question": "q", "choices": ["x", "y"], "answer": 1}], "must be a letter"),
        ([{"question": "q", "choices": ["x", "y"], "answer": "C"}], "not one of the 2"),
        ([{"question": "q", "answer": " "}], "empty"),
        ([[1]], "named fields"),
        ([], "no questions"),
    ],
)
def test_a_invalid_question_is_named(tmp_path, rows, message):
    (tmp_path / "q.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    with pytest.raises(CotlenError, match=message):
        load_questions(str(tmp_path / "q.jsonl"))


@pytest.mark.parametrize(
    ("name", "count", "message"), [("math", 1, "unknown dataset"), ("sum-2", 82, "only 81")]
)
def test_an_impossible_dataset_is_rejected(name, count, message):
    with pytest.raises(CotlenError, match=message):
        load_questions(name, count=count)


@pytest.mark.parametrize(
    ("name", "source", "row", "gold"),
    [
        ("aime24", ("HuggingFaceH4/aime_2024", "default", "train"), {"problem": "Q?", "answer": "025"}, "25"),
        ("aime25", ("MathArena/aime_2025", "default", "train"), {"problem": "Q?", "answer": 70}, "70"),
        (
            "gsm8k",
            ("openai/gsm8k", "main", "test"),
            {"question": "Q?", "answer": "2 * 600\n#### 1,200"},
            "1200",
        ),
    ],
)
def test_aime_and_gsm8k_have_plain_numbers_as_answers(name, source, row, gold, monkeypatch, tmp_path):
    hub = SimpleNamespace(load_dataset=lambda *names, split: {source: [row]}[*names, split])
    monkeypatch.setitem(sys.modules, "datasets", hub)
    assert load_questions(name) == [Question("1", "Q?", gold)]
    (tmp_path / "copy.jsonl").write_text(json.dumps(row | {"answer": "unknown"}))
    with pytest.raises(CotlenError, match=r"copy\.jsonl.* answer"):
        load_questions(name, str(tmp_path / "copy.jsonl"))
