import json
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest
from filelock import FileLock
from typer.testing import CliRunner

import cotlen
from cotlen.cli import app
from cotlen.errors import CotlenError
from cotlen.jobs.sampling import SampleJob
from cotlen.sampling import Machinery, Sampling, sample
from cotlen.sampling.engines.protocol import Decoding
from cotlen.sampling.output import prepare_default_output
from cotlen.sampling.plan import Example, plan_requests, read_examples
from cotlen.sampling.questions import Question

LOCAL = Machinery("transformers")


@pytest.fixture
def sampling(tiny_llm):
    return Sampling(tiny_llm, "sum-2", questions=3, samples=4, decoding=Decoding(max_tokens=12))


@pytest.fixture
def output_path(tmp_path):
    return tmp_path / "responses.jsonl"


def read_rows(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8-sig").splitlines() if line]


def test_analyze_reads_what_is_sampled_with_no_flags(sampling, output_path):
    assert sample(sampling, output_path, LOCAL) == 12
    for row in read_rows(output_path):
        assert f"in {row['requested_length']} steps" in row["prompt"][0]["content"]
        assert row["logprob"] < 0 and row["finish_reason"] == (
            "length" if len(row["response"].split()) == 12 else "stop"
        )
    (model,) = cotlen.analyze(output_path).models
    assert (model["questions"], model["samples"], model["requested"]["samples"]) == (3, 12, 12)
    assert cotlen.read_samples(output_path, length="tokens").table["length"].to_list() == [
        row["tokens"] for row in read_rows(output_path)
    ]


@pytest.mark.parametrize("partial_byte_count", [0, 1, 5, 40, -1])
def test_a_rerun_after_a_kill_adds_only_what_is_missing(sampling, output_path, partial_byte_count):
    sample(sampling, output_path, LOCAL)
    lines = output_path.read_bytes().splitlines(keepends=True)
    complete_lines = b"".join(lines[:5])
    output_path.write_bytes(complete_lines + lines[5][:partial_byte_count])
    assert sample(sampling, output_path, LOCAL) == (6 if partial_byte_count == -1 else 7)
    assert output_path.read_bytes().startswith(complete_lines)
    assert (
        len({(row["question_id"], row["sample"]) for row in read_rows(output_path)})
        == len(read_rows(output_path))
        == 12
    )


def test_more_samples_and_questions_add_to_a_file_that_an_editor_has_saved(sampling, output_path):
    sample(sampling, output_path, LOCAL)
    output_path.write_bytes(b"\xef\xbb\xbf" + output_path.read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert sample(replace(sampling, questions=4, samples=5), output_path, LOCAL) == 8
    assert sample(sampling, output_path, LOCAL) == 0
    assert len(read_rows(output_path)) == 20


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"decoding": Decoding(0.5, max_tokens=12)}, "temperature 1.2, not 0.5"),
        ({"system": "Be brief."}, "system"),
        ({"seed": 1}, "seed"),
        ({"model": "other"}, "model"),
        ({"dataset": "sum-3"}, "dataset"),
        ({"steps": (3, 4)}, "steps"),
    ],
)
def test_changed_settings_never_reach_an_old_file(sampling, output_path, change, message):
    sample(sampling, output_path, LOCAL)
    original_bytes = output_path.read_bytes()
    with pytest.raises(CotlenError, match=message):
        sample(replace(sampling, samples=5, **change), output_path, LOCAL)
    assert output_path.read_bytes() == original_bytes


def test_an_edited_question_and_a_prompt_over_the_context_lose_nothing(sampling, output_path, tmp_path):
    questions = tmp_path / "mine.csv"
    sampling = replace(sampling, dataset=str(questions), questions=None)
    questions.write_text("question,answer\n1 + 1,2\n")
    sample(sampling, output_path, LOCAL)
    original_bytes = output_path.read_bytes()
    for text, message in (
        ("1 + 2,3", "question 1 has changed"),
        ("1 + 1,2\n" + "1 " * 200 + ",2", "context of 160"),
    ):
        questions.write_text(f"question,answer\n{text}\n")
        with pytest.raises(CotlenError, match=message):
            sample(sampling, output_path, LOCAL)
    assert output_path.read_bytes() == original_bytes


@pytest.mark.parametrize("content", ["my notes", '{"question": "mine"}\n', '{"cotlen": 1, "mod\n{}\n'])
def test_a_foreign_file_is_not_modified(sampling, output_path, content):
    output_path.write_text(content)
    with pytest.raises(CotlenError, match="line 1 is not a response"):
        sample(sampling, output_path, LOCAL)
    assert output_path.read_text() == content


def test_a_second_writer_is_rejected(sampling, output_path):
    with (
        FileLock(output_path.with_name(".responses.jsonl.lock")),
        pytest.raises(CotlenError, match="another process"),
    ):
        sample(sampling, output_path, LOCAL)


def test_requests_are_even_over_lengths_and_a_questions_text_stays_text():
    plan = plan_requests(Sampling("m", "d", samples=2600), [Question("1", r"Is {steps} \1 {}?", "1")])
    counts = Counter(item.requested_length for item in plan)
    assert sorted(counts) == list(range(3, 16)) and min(counts.values()) > 155
    assert plan[0].request.messages[1]["content"] == r"Is {steps} \1 {}?"
    assert len({item.request.seed for item in plan}) == 2600
    assert plan_requests(Sampling("m", "d", system=""), [Question("1", "q", "1")])[0].requested_length is None


def test_a_sample_sees_only_the_examples_of_its_length(tmp_path):
    (tmp_path / "e.csv").write_bytes(
        b'\xef\xbb\xbfSteps;Question;Response\r\n1;q;one\r\n2;q;"two\r\nlines"\r\n'
    )
    examples = read_examples(tmp_path / "e.csv")
    assert examples == (Example(1, "q", "one"), Example(2, "q", "two\nlines"))
    for item in plan_requests(
        Sampling("m", "d", steps=(1, 2), examples=examples), [Question("1", "ask", "1")]
    ):
        assert [m["content"] for m in item.request.messages[1:]] == [
            "q",
            examples[item.requested_length - 1].response,
            "ask",
        ]


def test_greedy_copies_are_rejected():
    with pytest.raises(CotlenError, match="all alike"):
        Sampling("m", "d", decoding=Decoding(0))


def test_a_prompt_over_the_context_does_not_block_later_questions(sampling, output_path, tmp_path):
    (tmp_path / "mine.csv").write_text("question,answer\n" + "1 " * 200 + ",2\n1 + 1,2\n")
    with pytest.raises(CotlenError, match=r"4 of 8 requests failed: question 1 .*context of 160"):
        sample(replace(sampling, dataset=str(tmp_path / "mine.csv"), questions=None), output_path, LOCAL)
    assert [row["question_id"] for row in read_rows(output_path)] == ["2"] * 4


@pytest.mark.parametrize("finish_reason", ["aborted", "insufficient_system_resource", "content_filter"])
def test_stored_interrupted_rows_are_replaced(sampling, output_path, finish_reason):
    sample(sampling, output_path, LOCAL)
    lines = output_path.read_text().splitlines()
    for index in (2, 11):
        lines[index] = json.dumps(json.loads(lines[index]) | {"finish_reason": finish_reason})
    output_path.write_text("\n".join(lines))
    output_path.chmod(0o600)
    assert sample(sampling, output_path, LOCAL) == 2
    assert output_path.read_text().splitlines()[:10] == lines[:2] + lines[3:11]
    assert (
        len({(row["question_id"], row["sample"]) for row in read_rows(output_path)})
        == len(read_rows(output_path))
        == 12
    )
    assert {row["finish_reason"] for row in read_rows(output_path)} <= {"stop", "length"}
    assert output_path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    "damage", [{"cotlen": "1"}, {"settings": None}, {"sample": [0]}, {"prompt": None}, {"response": 3}]
)
def test_a_damaged_row_is_named_with_a_remedy_that_works(sampling, output_path, damage):
    sample(sampling, output_path, LOCAL)
    lines = output_path.read_text().splitlines(keepends=True)
    output_path.write_text("".join([lines[0], json.dumps(json.loads(lines[1]) | damage) + "\n", *lines[2:]]))
    with pytest.raises(CotlenError, match=r"responses\.jsonl, line 2 .*delete that line"):
        sample(sampling, output_path, LOCAL)
    output_path.write_text("".join([lines[0], *lines[2:]]))
    assert sample(sampling, output_path, LOCAL) == 1


@pytest.mark.parametrize("suffix", [".json", ".jsonl"])
def test_a_truncated_store_file_is_named_with_a_remedy_that_works(sampling, suffix):
    job = SampleJob("tiny", sampling, LOCAL)
    job.execute(lambda _: None)
    path = job.file.with_suffix(suffix)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(CotlenError, match=f"{path.name} is damaged.*delete"):
        job.read_table()
    job.file.with_suffix(".json").unlink()
    job.execute(lambda _: None)
    assert len(job.read_table()) == 12
    job.file.unlink()
    assert not job.is_done()


def test_gated_text_stays_out_of_the_current_directory(tiny_llm, tmp_path, empty_store, monkeypatch):
    options = {f"Incorrect Answer {number}": "1" for number in (1, 2, 3)}
    (tmp_path / "copy.jsonl").write_text(
        json.dumps({"Question": "Invented?", "Correct Answer": "2", **options})
    )
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    command = [
        "sample",
        "--model",
        tiny_llm,
        "--samples",
        "1",
        "--max-tokens",
        "2",
        "--engine",
        "transformers",
    ]
    result = CliRunner().invoke(app, [*command, "--dataset", "GPQA", "--file", str(tmp_path / "copy.jsonl")])
    path = Path(result.stdout.strip())
    assert path.parent == empty_store / "gated" and "Invented?" in path.read_text()
    assert path.parent.stat().st_mode & 0o077 == 0 and (path.parent / ".gitignore").read_text() == "*\n"
    assert not any(Path().iterdir())
    assert prepare_default_output("org/m", "data/gpqa_diamond.csv").parent == path.parent
    assert prepare_default_output("org/m", "sum-2") == Path("m-sum-2.jsonl")
