import json
import math
from dataclasses import replace
from hashlib import sha256

import pytest

import cotlen
from cotlen.data import downloads, reasoning_sources
from cotlen.errors import CotlenError

FILES = {  # invented, in the source's layout
    "data/exams/quiz.jsonl": b'{"id": 1, "source": "s", "source_id": 7, "answer": "B"}\n',
    "data/responses/a model - quiz.csv": b"Model Name,Exam Name,Temperature,Problem ID,Response ID,Text\n"
    b'm,quiz,0.5,1,0,"Hmm.\nAnswer: B"\nm,quiz,0.5,1,1,Answer: C\nm,quiz,0.5,1,2,\n',
}


@pytest.fixture
def clone_directory(tmp_path, monkeypatch):
    for name, content in FILES.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_bytes(content)
    digest = sha256(b"".join(FILES.values())).hexdigest()
    source = replace(downloads.SOURCES["renze-guven"], paths=tuple(FILES), digest=digest)
    monkeypatch.setitem(downloads.SOURCES, "renze-guven", source)
    return tmp_path


def test_fetched_responses_are_joined_to_their_gold_answers(clone_directory):
    table = cotlen.read_samples(downloads.fetch_dataset("renze-guven", str(clone_directory))).table
    assert table.select("length", "correct", "source_question").rows() == [
        (2, True, "s/7"),
        (1, False, "s/7"),
    ]


def test_changed_or_missing_files_are_refused_and_nothing_is_kept(clone_directory, empty_store):
    (clone_directory / "data/exams/quiz.jsonl").write_text("{}")
    with pytest.raises(CotlenError, match="not those of commit b00cfb65"):
        downloads.fetch_dataset("renze-guven", str(clone_directory))
    with pytest.raises(CotlenError, match="cannot get data/exams"):
        downloads.fetch_dataset("renze-guven", str(clone_directory / "nowhere"))
    assert not empty_store.exists()


def test_a_damaged_download_is_named_with_the_remedy(clone_directory):
    path = downloads.fetch_dataset("renze-guven", str(clone_directory))
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(CotlenError, match=r"renze-guven\.parquet is damaged; delete it"):
        downloads.fetch_dataset("renze-guven", str(clone_directory))


def test_a_trace_is_forced_only_at_budgets_that_it_exceeds():
    question = {"gold_answer": "7", "probe_freq": 500, "each_branch": [[["1", "ERR", "3", "4"], 2300, "7"]]}
    files = {"root/Qwen3-0.6B/quiz.json": json.dumps([question]).encode()}
    rows = (
        reasoning_sources.convert_forced_answers(files).select("budget", "answer", "tokens", "forced").rows()
    )
    assert rows[:3] == [(1000, None, 1000, True), (2000, "4", 2000, True), (4000, "7", 2300, False)]
    assert rows[-1] == (math.inf, "7", 2300, False)
    assert reasoning_sources.convert_unlimited_answers(files).rows() == [
        ("Qwen3-0.6B", "quiz", 0, 0, "7", "7", 2300)
    ]


def test_entries_without_tokens_are_dropped():
    question = {"problem_num": 3, "gold_answer": 7, "all_answers": [[None, 0], ["7", 90], [None, 50]]}
    files = {"root/analysis_quiz_m-0.5B.jsonl": json.dumps(question).encode()}
    assert reasoning_sources.convert_final_answers(files).rows() == [
        ("m-0.5B", "quiz", 3, 1, "7", "7", 90),
        ("m-0.5B", "quiz", 3, 2, "7", None, 50),
    ]
