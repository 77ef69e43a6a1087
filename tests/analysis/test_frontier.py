import asyncio
import json
from hashlib import sha256
from importlib.metadata import version
from types import SimpleNamespace

import numpy as np
import openai
import polars as pl
import pytest
from typer.testing import CliRunner

import cotlen
from cotlen.analysis.frontier import code
from cotlen.cli import app
from cotlen.errors import CotlenError
from cotlen.vote.evaluator import TEST_FOLD, assign_fold


def build_rows(model, is_right, tokens, questions=range(60), **columns):
    """Return one sample for each entry of `tokens` and each question. `is_right` maps both to the grade."""
    return [
        {
            "model": model,
            "question": f"q{question}",
            "sample": sample,
            "gold": "1",
            "tokens": count,
            **columns,
        }
        | {"answer": "1" if is_right(question, count) else "2"}
        for question in questions
        for sample, count in enumerate(tokens)
    ]


def find_point(frontier, **fields):
    (point,) = [point for point in frontier["policies"] if fields.items() <= point.items()]
    return point["accuracy"], point["tokens"], point["latency"]


@pytest.fixture(scope="module")
def short_is_right():
    rows = build_rows("m", lambda _, tokens: tokens <= 200, [100, 200, 900, 900, 900])
    return cotlen.analyze(rows, max_cost=600)


def test_each_policy_has_the_accuracy_tokens_and_latency_of_hand_arithmetic(short_is_right):
    frontier = short_is_right.frontier
    assert find_point(frontier, vote=None, cap=None) == (0.4, 600, 600)
    assert find_point(frontier, cap=120) == (0.2, 116, 116)
    assert find_point(frontier, vote="majority", samples=5) == (0, 3000, 900)
    assert find_point(frontier, vote="parallel", samples=5) == (1, 900, 200)
    assert find_point(frontier, vote="length_weighted", samples=5) == (1, 3000, 900)
    assert find_point(frontier, vote="adaptive_consistency", samples=3)[1:] == pytest.approx(
        (1800, 1800), rel=0.05
    )
    efficient = [point for point in frontier["policies"] if point["efficient"]]
    assert [(point["accuracy"], point["tokens"]) for point in efficient] == [(0.2, 100), (0.4, 180), (1, 500)]
    assert (frontier["choice"]["vote"], frontier["choice"]["samples"]) == ("shortest_1", 5)


def test_the_policy_is_chosen_on_one_half_and_scored_on_the_other():
    def is_test(question, _=None):
        return assign_fold(f"q{question}", 0) == TEST_FOLD

    rows = build_rows("lucky", lambda question, _: not is_test(question), [100]) + build_rows(
        "other", is_test, [100]
    )
    choice = cotlen.analyze(rows, max_cost=100).frontier["choice"]
    assert (choice["model"], choice["accuracy"]) == ("lucky", 0)
    assert choice["test_questions"] == sum(map(is_test, range(60)))


@pytest.mark.parametrize(
    ("limits", "expected"),
    [
        ({"max_cost": 999}, 100),
        ({"max_cost": 1000}, 1000),
        ({"max_latency": 999}, 100),
        ({"max_cost": 99}, None),
    ],
)
def test_the_choice_respects_the_limits(limits, expected):
    rows = [
        row
        for budget in (100, 1000)
        for row in build_rows("m", lambda q, tokens: tokens > 100 or q % 2, [budget], budget=budget)
    ]
    frontier = cotlen.analyze(rows, **limits).frontier
    assert (frontier["choice"] and frontier["choice"]["budget"]) == expected
    assert (frontier["reason"] is None) == bool(expected)
    if expected:
        assert f"'thinking_budget_tokens': {expected}" in frontier["choice"]["code"][2]


def test_a_missing_question_is_wrong_and_a_model_on_other_questions_is_left_out():
    def is_right(*_):
        return True

    rows = build_rows("a", is_right, [10]) + build_rows("b", is_right, [10])
    rows += build_rows("c", is_right, [10], range(57)) + build_rows("d", is_right, [10], range(20))
    frontier = cotlen.analyze(rows).frontier
    assert (frontier["questions"], frontier["excluded"]) == (60, ["d"])
    assert find_point(frontier, model="c") == (0.95, 10, 10)


@pytest.mark.parametrize(("limit", "message"), [(100, "token counts"), (0, "positive"), (np.nan, "positive")])
def test_an_unusable_limit_is_refused(limit, message):
    with pytest.raises(CotlenError, match=message):
        cotlen.analyze([{"question": "q", "response": "So 1.", "gold": "1"}], max_cost=limit)


@pytest.mark.parametrize("vote", code._TEMPLATES)
def test_the_printed_code_runs_its_policy(vote, short_is_right, monkeypatch):
    requests = []

    class Stream:
        async def __aenter__(self):
            return self

        async def __aexit__(self, *_):
            pass

        async def __aiter__(self):
            yield create()

    def create(**request):
        requests.extend([request] if request else [])
        message = SimpleNamespace(content=r"\boxed{7}")
        logprobs = SimpleNamespace(content=[SimpleNamespace(logprob=-1.0)])
        choice = SimpleNamespace(message=message, delta=message, finish_reason="stop", logprobs=logprobs)
        return SimpleNamespace(choices=[choice], usage=SimpleNamespace(completion_tokens=10))

    async def create_asynchronously(**request):
        await asyncio.sleep(0)
        response = create(**request)
        return Stream() if request.get("stream") else response

    for name, function in {"OpenAI": create, "AsyncOpenAI": create_asynchronously}.items():
        client = SimpleNamespace(chat=SimpleNamespace(completions=SimpleNamespace(create=function)))
        monkeypatch.setattr(openai, name, lambda client=client, **_: client)
    name = 'it\'s "m"\n{x}'
    policy = {
        "condition": None,
        "budget": None,
        "reasoning_effort": "low",
        "cap": None,
        "vote": vote,
        "samples": 5,
    }
    lines = code.build_policy_code(policy, short_is_right.models[0] | {"model": name}, short_is_right.samples)
    variables = {"messages": []}
    exec("\n".join(lines), variables)
    assert variables["answer"] == "7"
    assert len(requests) == {None: 1, "online": 3, "adaptive_consistency": 4}.get(vote, 5)
    assert {(request["model"], request["reasoning_effort"]) for request in requests} == {(name, "low")}


def test_checkpoints_are_ordered_by_step_within_their_run():
    names = ["a/step-1k", "a/step-200", "b/global_step_5/hf", "b/global_step_10/hf", "c/step-3", "qwen-7b"]
    rows = [row for name in names for row in build_rows(name, lambda *_: True, [len(name)], range(2))]
    table = cotlen.analyze(rows).to_frame("checkpoints")
    assert table.select("step", "mean_length").rows() == [(200, 10), (1000, 9), (5, 18), (10, 19)]


def test_the_command_exports_figures_with_their_data_and_the_inputs_digest(tmp_path):
    source, directory, report = tmp_path / "log.jsonl", tmp_path / "figures", tmp_path / "report.html"
    names = ["=../step-1", "=../step-2"]
    rows = [row for name in names for row in build_rows(name, lambda question, _: question % 2, [100])]
    pl.DataFrame(rows).write_ndjson(source)
    arguments = [
        "analyze",
        str(source),
        "--figures",
        str(directory),
        "--max-cost",
        "100",
        "--report",
        str(report),
    ]
    output = CliRunner().invoke(app, arguments, catch_exceptions=False).output
    assert "request = dict(model='=../step-1'" in output

    digest = sha256(source.read_bytes()).hexdigest()
    manifest = json.loads((directory / "cotlen-figures.json").read_text())
    assert (manifest["version"], manifest["inputs"]) == (
        version("cotlen"),
        [{"path": str(source), "sha256": digest}],
    )
    assert all(
        text in report.read_text() for text in (digest, version("cotlen"), "Checkpoints", "Best within")
    )
    assert {"frontier", "checkpoints", "comparison", "2-..-step-2-budget"} <= manifest["figures"].keys()
    for stem in manifest["figures"]:
        content = (directory / f"{stem}.pdf").read_bytes()
        assert b"/FontFile2" in content and b"/Type3" not in content
        assert set(pl.read_csv(directory / f"{stem}.csv")["model"]) <= {"'" + name for name in names}


def test_an_export_does_not_replace_a_users_files(short_is_right, tmp_path):
    (tmp_path / "budget.csv").write_text("mine")
    with pytest.raises(CotlenError, match="did not export"):
        short_is_right.save_figures(tmp_path)
    assert (tmp_path / "budget.csv").read_text() == "mine"
