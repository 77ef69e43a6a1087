"""Logs of model APIs. `cases/` holds invented files, and `cases.json` their model-labelled counts."""

import json
from pathlib import Path

import pytest

from cotlen import analyze, read_samples
from cotlen.errors import CotlenError

CASE_DIRECTORY = Path(__file__).with_name("cases")
EXPECTED_COUNTS = json.loads(CASE_DIRECTORY.with_suffix(".json").read_text())
REFUSALS = {
    "no-header.csv": "needs a header row",
    "no-question.json": "no field holds the question",
    "lists-keyed-by-condition.json": r"predictions\.0 and predictions\.1: choose one list with --records",
}


@pytest.mark.parametrize("name", sorted(EXPECTED_COUNTS.keys() - REFUSALS.keys()))
def test_a_log_gives_its_counts(name):
    analysis = analyze(CASE_DIRECTORY / name)
    (model,) = analysis.models
    budget = model["budget"] or {"basis": None, "curve": []}
    actual = model | {
        "models": 1,
        "truncated": analysis.samples["truncated"].sum(),
        "budget_basis": budget["basis"],
    }
    # That key is about the budget curve, and not about reading.
    expected = {
        key: value for key, value in EXPECTED_COUNTS[name].items() if key != "equal_accuracy_at_each_budget"
    }
    assert {key: actual[key] for key in expected} == expected


@pytest.mark.parametrize("name", REFUSALS)
def test_an_ambiguous_log_is_refused_with_its_cause(name):
    with pytest.raises(CotlenError, match=REFUSALS[name]) as error:
        read_samples(CASE_DIRECTORY / name)
    assert "Try" not in str(error.value)


@pytest.mark.parametrize("text", [{}, {"reasoning_content": "Think it over. " * 400}])
def test_separate_reasoning_tokens_are_added_in_every_row(text):
    counts = [{"completion_tokens": 70, "reasoning_tokens": count} for count in (1600, 50)]
    rows = [{"id": 1, "gold": 4, "response": "#### 4"} | text | count for count in counts]
    assert read_samples(rows).table["tokens"].to_list() == [1670, 120]


@pytest.mark.parametrize("total", [{}, {"prompt_tokens": "20", "total_tokens": "1,020"}])
def test_an_estimate_of_reasoning_tokens_is_not_added(total):
    row = {"id": 1, "correct": True, "completion_tokens": 1000, "reasoning_tokens": 1040} | total
    assert read_samples([row]).table["length"].to_list() == [1000]


def test_cached_input_is_not_reasoning():
    usage = {"input_tokens": 20, "output_tokens": 1040, "total_tokens": 2084}
    usage |= {"reasoning_tokens": 1024, "input_tokens_cache_read": 1024}
    rows = [{"id": 1, "correct": True} | fields for fields in (usage, {"usage": usage})]
    assert [read_samples([row]).table["length"][0] for row in rows] == [1040, 1040]


def build_anthropic_records():
    def build_record(custom_id, text, stop_reason):
        content = [{"type": "thinking", "thinking": "A summary. " * 300}, {"type": "text", "text": text}]
        message = {"type": "message", "role": "assistant", "model": "m", "content": content}
        message |= {"stop_reason": stop_reason, "usage": {"input_tokens": 9, "output_tokens": 900}}
        return {"custom_id": custom_id, "result": {"type": "succeeded", "message": message}}

    failure = {"custom_id": "b", "result": {"type": "expired"}}
    return [failure, build_record("a", "#### 4", "end_turn"), build_record("b", "", "max_tokens")]


def build_gemini_records():
    def build_record(key, parts, finish_reason, usage):
        candidate = {"content": {"parts": parts, "role": "model"}, "finishReason": finish_reason}
        return {
            "key": key,
            "response": {"candidates": [candidate], "usageMetadata": usage, "modelVersion": "m"},
        }

    return [
        {"key": "b", "error": {"code": 13, "message": "Internal error"}},
        build_record(
            "a", [{"text": "#### 4"}], "STOP", {"candidatesTokenCount": 5, "thoughtsTokenCount": 895}
        ),
        build_record("b", [], "MAX_TOKENS", {"thoughtsTokenCount": 900}),
    ]


@pytest.mark.parametrize("records", [build_anthropic_records(), build_gemini_records()])
def test_batch_output_is_measured_by_its_usage(tmp_path, records):
    (tmp_path / "gold.csv").write_text("id,answer\na,4\nb,5\n")
    samples = read_samples(records, gold_file=tmp_path / "gold.csv")
    assert samples.table.select("model", "length", "unit", "correct", "truncated").rows() == [
        ("m", 900, "tokens", True, False),
        ("m", 900, "tokens", False, True),
    ]
    assert samples.failed_requests["question"].to_list() == ["b"]


def test_vertex_batch_output_states_its_prompt_and_budget():
    request = {
        "contents": [{"role": "user", "parts": [{"text": "What is 2 + 2?"}]}],
        "generationConfig": {"thinkingConfig": {"thinkingBudget": 1024}},
    }
    record = {"status": "", "gold": 4, "request": request, "response": build_gemini_records()[1]["response"]}
    assert read_samples([record]).table.select("question", "budget").rows() == [("What is 2 + 2?", 1024)]
