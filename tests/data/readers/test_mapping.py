"""One-off layouts, whose roles are inferred. `layouts/` holds invented files, and `layouts.json` their counts."""

import json
from pathlib import Path

import pytest

from cotlen import read_samples
from cotlen.errors import CotlenError

LAYOUT_DIRECTORY = Path(__file__).with_name("layouts")
EXPECTED_COUNTS = json.loads(LAYOUT_DIRECTORY.with_suffix(".json").read_text())


def count_samples(source):
    table = read_samples(source).table
    return {
        "questions": table.select("dataset", "question").n_unique(),
        "samples": table.height,
        "correct": table["correct"].sum(),
        "models": table["model"].n_unique(),
    }


def build_rows(question="question", response="response", gold="gold", **extra):
    """Return eight questions with one response each, of which those with an even index are correct."""
    return [
        {
            question: f"What is {n} and ten?",
            response: f"Add ten.\nThe answer is {n + 10 + n % 2}.",
            gold: n + 10,
        }
        | {name: value(n) for name, value in extra.items()}
        for n in range(8)
    ]


@pytest.mark.parametrize("name", EXPECTED_COUNTS)
def test_layouts_need_no_flags(name):
    assert count_samples(LAYOUT_DIRECTORY / name) == EXPECTED_COUNTS[name]


@pytest.mark.parametrize(
    ("rows", "inferred_field"),
    [
        (build_rows(response="prediction", tokens=lambda n: 9), "prediction"),
        (build_rows(response="answer"), "answer"),
        (build_rows(response="llmOutput", judge_output=lambda n: "It is wrong.\nSorry."), "llmOutput"),
        (build_rows(question="problem_statement"), "problem_statement"),
        (build_rows(gold="label"), "label"),
    ],
)
def test_a_role_with_one_candidate_is_inferred_and_shown(rows, inferred_field):
    samples = read_samples(rows)
    assert samples.table.select("length", "correct").rows() == [(2, True), (2, False)] * 4
    (mapping,) = samples.mappings
    assert [mapping.fields[role] for role, origin in mapping.origins.items() if origin == "pattern"] == [
        inferred_field
    ]


@pytest.mark.parametrize(
    "rows",
    [
        build_rows(response="solution", gold="answer"),  # a benchmark's own file has no responses
        build_rows(response="output_a", output_b=lambda n: "Guess.\nThe answer is 1."),
        build_rows(gold="label", solution_key=lambda n: n),
        build_rows(gold="latency", rank=lambda n: n),
        [row | {"gold": None, "latency": 0.5} for row in build_rows()],  # no response would be correct
        [{"step": n, "loss": 1 / n, "tokens_per_sec": 90 + n, "reward_avg": 0.5} for n in (1, 2)],
    ],
)
def test_an_uncertain_role_is_neither_guessed_nor_suggested(rows):
    with pytest.raises(CotlenError, match="Fields found: ") as error:
        read_samples(rows)
    assert "Try" not in str(error.value)


def test_the_only_possible_field_is_suggested():
    with pytest.raises(CotlenError, match=r"Try adding: response='r'$"):
        read_samples(build_rows(response="r"))


def test_a_graders_message_is_not_the_response():
    messages = [None, "The name is not defined in this scope."]
    rows = [
        {"task_id": n, "passed": not n % 2, "why_not": messages[n % 2], "total_new_tokens": 90}
        for n in range(8)
    ]
    assert read_samples(rows).table.select("length", "correct").rows() == [(90, True), (90, False)] * 4


@pytest.mark.parametrize(
    ("column", "name"),
    [
        *(("budget", name) for name in ("thinking_budget_tokens", "reasoning_budget_tokens", "think_budget")),
        *(("budget", name) for name in ("maxReasoningTokens", "extra_body.thinking_token_budget")),
        ("budget", "call.thinking.budget_tokens"),
        *(("tokens", name) for name in ("gen_tokens", "numOutputTokens", "stats.tokens_generated")),
        *(("truncated", name) for name in ("hit_limit", "hit_max_tokens", "cappedOutput", "length_exceeded")),
    ],
)
def test_budgets_token_counts_and_truncation_flags_are_found(column, name):
    expected = [False, True] * 4 if column == "truncated" else [16, 32] * 4
    rows = build_rows()
    for row, value in zip(rows, expected, strict=True):
        for key in reversed(name.split(".")):
            value = {key: value}
        row |= value
    assert read_samples(rows).table[column].to_list() == expected


def test_a_field_that_resembles_a_count_is_reported_until_a_flag_names_it():
    rows = build_rows(out_tokens=lambda n: 9, gen_tokens=lambda n: 10)
    samples = read_samples(rows)
    assert "tokens" not in samples.table and "'out_tokens', 'gen_tokens'" in samples.notes[0]
    assert set(read_samples(rows, tokens="gen_tokens").table["tokens"]) == {10}


def test_two_budgets_are_ambiguous_until_a_flag_chooses():
    rows = build_rows(soft_budget=lambda n: n, hard_budget=lambda n: 2 * n)
    with pytest.raises(CotlenError, match="choose one with --budget"):
        read_samples(rows)
    assert read_samples(rows, budget="hard_budget").table["budget"].max() == 14
    assert "budget" not in read_samples(rows, budget="none").table


def test_a_field_that_first_appears_in_a_later_batch_is_read(monkeypatch):
    monkeypatch.setattr("cotlen.data.readers._BATCH_RECORDS", 2)
    rows = build_rows()
    rows[-2:] = [rows[-2] | {"think_budget": 64}, rows[-1] | {"error": "timeout"}]
    assert read_samples(rows).table["budget"].to_list() == [float("inf")] * 6 + [64]


def test_short_predictions_and_comments_are_not_responses():
    rows = [
        {"id": n, "steps": 7, "prediction": n % 2, "gold": 0, "remark": "It ran on an old node."}
        for n in (0, 1)
    ]
    assert read_samples(rows).table.select("length", "correct").rows() == [(7, True), (7, False)]


@pytest.mark.parametrize("first_response", [float("nan"), 42, None])
def test_the_first_record_does_not_decide_a_role(first_response):
    rows = [{"question": "first", "response": first_response, "gold": 1}, *build_rows()]
    assert count_samples(rows)["correct"] == 4


def test_rows_are_found_when_the_first_one_failed():
    rows = [{"question": "q", "gold": 1, "attempts": [{"error": "timeout"}, {"response": "#### 1"}]}]
    assert count_samples(rows)["correct"] == 1


def test_a_list_of_steps_does_not_replace_the_response():
    rows = build_rows(trace=lambda n: [{"text": "One."}, {"text": "Two."}])
    assert count_samples(rows) == {"questions": 8, "samples": 8, "correct": 4, "models": 1}


@pytest.mark.parametrize(("outer_keys", "model_count"), [(["small", "large"], 2), (["seed_0", "seed_1"], 1)])
def test_json_keys_are_read_as_questions_models_and_seeds(tmp_path, outer_keys, model_count):
    document = {key: {f"q{n}": row for n, row in enumerate(build_rows())} for key in outer_keys}
    (tmp_path / "run.json").write_text(json.dumps(document))
    assert count_samples(tmp_path) == {"questions": 8, "samples": 16, "correct": 8, "models": model_count}


def test_only_files_that_differ_in_a_seed_share_a_model(tmp_path):
    for name in ("a_seed1", "a_seed2", "b_seed1", "layers2", "layers3"):
        (tmp_path / f"{name}.json").write_text(json.dumps(build_rows()))
    counts = read_samples(tmp_path).table["model"].value_counts()
    assert dict(counts.rows()) == {"a": 16, "b_seed1": 8, "layers2": 8, "layers3": 8}
