import json
import os
import re
import socket
import subprocess
import sys
import threading
import time
from collections import Counter
from dataclasses import replace
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

import cotlen
from cotlen.errors import CotlenError
from cotlen.sampling import Machinery, Sampling, sample
from cotlen.sampling.engines import client
from cotlen.sampling.engines.completions import parse_completion, parse_tokens
from cotlen.sampling.engines.model_names import is_same_model
from cotlen.sampling.engines.protocol import Decoding
from cotlen.sampling.questions import load_questions

SAMPLING = Sampling("tiny", "sum-2", questions=3, samples=4)


def build_completion(text, model="tiny", **message):
    logprobs = {"content": [{"token": "a", "logprob": -1.0}, {"token": "b", "logprob": -2.0}]}
    choice = {
        "message": {"role": "assistant", "content": text, **message},
        "finish_reason": "stop",
        "logprobs": logprobs,
    }
    return 200, {"model": model, "choices": [choice], "usage": {"completion_tokens": 2}}


@pytest.fixture
def sample_from_mock(tmp_path, monkeypatch):
    """Sample from a mock on loopback that answers with `answer(body, headers)`, and return the rows stored."""

    monkeypatch.setattr(client, "INTERRUPTION_DELAYS", (0, 0, 0))

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            status, payload = self.server.answer(
                json.loads(self.rfile.read(int(self.headers["Content-Length"]))), self.headers
            )
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Retry-After-Ms", "1")
            self.end_headers()
            self.wfile.write(json.dumps(payload).encode())

        def log_message(self, *_):
            pass

    def run(answer, **settings):
        mock.answer = answer
        sample(
            replace(SAMPLING, **settings),
            tmp_path / "out.jsonl",
            Machinery(server=f"http://127.0.0.1:{mock.server_port}/v1", batch=3),
        )
        return read_stored_rows(tmp_path)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as mock:
        threading.Thread(target=mock.serve_forever, args=(0.01,), daemon=True).start()
        yield run
        mock.shutdown()


def read_stored_rows(directory):
    file = directory / "out.jsonl"
    return [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []


def find_free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.mark.parametrize("field", ["reasoning", "reasoning_content"])
def test_a_server_that_ignores_n_gives_every_sample_with_its_reasoning(sample_from_mock, field):
    rows = sample_from_mock(lambda body, _: build_completion(str(body["seed"]), **{field: "Hmm."}))
    assert len({row["response"] for row in rows}) == 12
    assert {(row["reasoning_content"], row["tokens"], row["logprob"]) for row in rows} == {("Hmm.", 2, -1.5)}


def test_a_server_that_is_greedy_by_default_gets_do_sample(sample_from_mock):
    rows = sample_from_mock(
        lambda body, _: build_completion(str(body["seed"]) if "generation_config" in body else "same")
    )
    assert len({row["response"] for row in rows}) == 12


@pytest.mark.parametrize("rejects", [False, True])
def test_a_server_that_stays_greedy_stores_nothing(sample_from_mock, tmp_path, rejects):
    with pytest.raises(CotlenError, match="ignores the temperature"):
        sample_from_mock(
            lambda body, _: (422, {}) if rejects and "generation_config" in body else build_completion("same")
        )
    assert read_stored_rows(tmp_path) == []


def test_a_server_without_log_probabilities_still_serves(sample_from_mock):
    assert (
        len(
            sample_from_mock(
                lambda body, _: (400, {}) if "logprobs" in body else build_completion(str(body["seed"]))
            )
        )
        == 12
    )


def test_429_and_503_are_retried_and_concurrency_is_bounded(sample_from_mock):
    attempts = {}
    active = set()
    concurrency_levels = []

    def answer(body, _):
        seed = body["seed"]
        attempts[seed] = attempts.get(seed, 0) + 1
        active.add(seed)
        time.sleep(0.02)
        concurrency_levels.append(len(active))
        active.discard(seed)
        return {1: (429, {}), 2: (503, {})}.get(attempts[seed]) or build_completion(str(seed))

    assert len(sample_from_mock(answer)) == 12
    assert max(concurrency_levels) in (2, 3) and set(attempts.values()) == {3}


def test_a_failure_midway_keeps_every_response_given_and_a_rerun_finishes(sample_from_mock, tmp_path):
    served_seeds = []

    def fail_after_five(body, _):
        if body["max_tokens"] > 24:
            if len(served_seeds) >= 5:
                return 400, {"error": {"message": "over the\ncontext"}}
            served_seeds.append(body["seed"])
        return build_completion(str(body["seed"]))

    with pytest.raises(CotlenError, match=r"answered 400: .*over the.*context"):
        sample_from_mock(fail_after_five)
    assert {row["seed"] for row in read_stored_rows(tmp_path)} == set(served_seeds)
    assert len(sample_from_mock(lambda body, _: build_completion(str(body["seed"])))) == 12


def test_another_model_than_the_one_named_is_rejected(sample_from_mock):
    with pytest.raises(CotlenError, match="answered as 'tiny-AWQ"):
        sample_from_mock(lambda body, _: build_completion(str(body["seed"]), "tiny-AWQ"))


def test_only_our_key_is_sent_and_it_reaches_no_file_or_message(sample_from_mock, tmp_path, monkeypatch):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID", "WEBHOOK_SECRET"):
        monkeypatch.setenv(f"OPENAI_{name}", "private")
    monkeypatch.setenv(
        "OPENAI_CUSTOM_HEADERS", "X-Token: private\nauthorization: private\nUser-Agent: private"
    )
    monkeypatch.setenv("COTLEN_API_KEY", "k-123")
    with pytest.raises(CotlenError, match=r"401.*Bearer \[key\]"):
        sample_from_mock(lambda _, headers: (401, {"error": f"bad {headers['Authorization']}"}))
    request_headers = []
    sample_from_mock(
        lambda body, headers: request_headers.append(str(headers)) or build_completion(str(body["seed"]))
    )
    assert "k-123" not in (tmp_path / "out.jsonl").read_text() and "private" not in "".join(request_headers)
    assert (
        all("Bearer k-123" in headers for headers in request_headers)
        and os.environ["OPENAI_API_KEY"] == "private"
    )


def is_probe(body):
    return len(body["messages"]) == 1


def answer_normally(body, _=None):
    return build_completion(str(body["seed"]) if body.get("temperature") != 0 else "greedy")


def answer_with_choice(body, **fields):
    status, response = answer_normally(body)
    response["choices"][0] |= fields
    return status, response


def reject_parameter(name, status=400):
    return status, {"error": {"message": f"'{name}' is not supported with this model."}}


@pytest.mark.parametrize(
    "fields",
    [
        *({"finish_reason": reason} for reason in ("aborted", "insufficient_system_resource", "new", None)),
        {"message": None},
    ],
)
def test_an_interrupted_response_is_retried(sample_from_mock, fields):
    attempts = Counter()

    def answer(body, _):
        attempts[body["seed"]] += 1
        is_interrupted = not is_probe(body) and attempts[body["seed"]] < 3
        return answer_with_choice(body, **fields) if is_interrupted else answer_normally(body)

    rows = sample_from_mock(answer)
    assert len(rows) == 12
    assert all((row["finish_reason"], row["response"]) == ("stop", str(row["seed"])) for row in rows)


@pytest.mark.parametrize("status", [200, 400, 403, 413, 500])
def test_a_failing_question_is_named_and_blocks_no_other(sample_from_mock, tmp_path, status):
    first_question = load_questions("sum-2", count=3)[0].text

    def answer(body, _):
        if body["messages"][-1]["content"] != first_question:
            return answer_normally(body)
        return status, answer_with_choice(body, finish_reason="aborted")[1]

    with pytest.raises(CotlenError, match=r"^4 of 12 requests failed: question 1 \(.*Added 8 responses"):
        sample_from_mock(answer)
    assert Counter(row["question_id"] for row in read_stored_rows(tmp_path)) == {"2": 4, "3": 4}
    assert len(sample_from_mock(answer_normally)) == 12


def test_a_revoked_key_stops_the_run_early(sample_from_mock):
    sample_seeds = []

    def answer(body, _):
        if not is_probe(body):
            sample_seeds.append(body["seed"])
        return (401, {}) if sample_seeds else answer_normally(body)

    with pytest.raises(CotlenError, match=r"^http.*401 \(set COTLEN_API_KEY"):
        sample_from_mock(answer)
    assert len(sample_seeds) == 3


@pytest.mark.parametrize(
    "logprobs",
    [None, {"content": None}, {"content": [None]}, {"content": [{"logprob": None}, {"logprob": -1}]}],
)
def test_incomplete_logprobs_are_stored_as_null(sample_from_mock, logprobs):
    assert {
        row["logprob"]
        for row in sample_from_mock(lambda body, _: answer_with_choice(body, logprobs=logprobs))
    } == {None}


def test_a_server_that_never_reports_finish_reasons_is_accepted(sample_from_mock):
    assert len(sample_from_mock(lambda body, _: answer_with_choice(body, finish_reason=None))) == 12


@pytest.mark.parametrize("rejects_short_limit", [False, True])
def test_a_hosted_reasoning_model_is_sampled_without_the_parameters_it_rejects(
    sample_from_mock, rejects_short_limit
):
    def answer(body, _):
        for name in ("max_tokens", "temperature", "top_p", "logprobs"):
            if name in body and (name, body[name]) != ("temperature", 1):
                return reject_parameter(name, 403 if name == "logprobs" else 400)
        assert is_probe(body) or body["max_completion_tokens"] == 8192
        if body["max_completion_tokens"] > 500:
            return answer_normally(body)
        if rejects_short_limit:
            return 400, {
                "error": {"message": "Stopped because max_tokens or model output limit was reached."}
            }
        return answer_with_choice(body, message={"content": ""}, finish_reason="length")

    rows = sample_from_mock(answer)
    assert len({row["response"] for row in rows}) == 12
    assert {(row["settings"]["temperature"], row["settings"]["top_p"]) for row in rows} == {(None, None)}


def test_an_applied_temperature_is_sent_and_recorded(sample_from_mock, caplog):
    bodies = []
    rows = sample_from_mock(lambda body, _: bodies.append(body) or answer_normally(body))
    for settings in [bodies[-1], *(row["settings"] for row in rows)]:
        assert (settings["temperature"], settings["top_p"], settings["max_tokens"]) == (1.2, 0.95, 8192)
    assert "null" not in caplog.text


def test_an_ignored_temperature_is_recorded_as_null_and_never_mixed(sample_from_mock, tmp_path, caplog):
    def ignore_temperature(body, _):
        return build_completion(str(body["seed"]))

    assert {row["settings"]["temperature"] for row in sample_from_mock(ignore_temperature)} == {None}
    assert "shows no effect of temperature" in caplog.text
    path = tmp_path / "out.jsonl"
    assert len(cotlen.read_samples(path).table) == 12
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:5]))
    with pytest.raises(CotlenError, match="sampled without temperature and top_p"):
        sample_from_mock(answer_normally)
    assert len(sample_from_mock(ignore_temperature)) == 12


def test_a_temperature_out_of_range_is_an_error_and_is_not_dropped(sample_from_mock, tmp_path):
    def answer(body, _):
        return reject_parameter("temperature") if body.get("temperature", 1) > 1 else answer_normally(body)

    with pytest.raises(CotlenError, match="400: 'temperature'"):
        sample_from_mock(answer)
    assert read_stored_rows(tmp_path) == []


@pytest.mark.parametrize(
    ("requested", "served", "expected"),
    [
        ("Org/X", "org/x@main", True),
        ("X", "Org/X", True),
        ("llama3", "llama3:latest", True),
        ("o3", "o3-2025-04-16", True),
        ("gpt-4", "gpt-4-0613", True),
        ("claude-3-opus-latest", "claude-3-opus-20240229", True),
        ("X", "X-Instruct-AWQ", False),
        ("X", "Distill-X", False),
        ("X", "X.Q4_K_M.gguf", False),
        ("Org/X", "Other/X", False),
        ("X-Instruct", "X", False),
        ("gpt-4o", "gpt-4o-mini-2024-07-18", False),
        ("DeepSeek-R1", "DeepSeek-R1-0528", False),
        ("o3-2025-04-16", "o3-2025-06-10", False),
        ("llama3", "llama3:70b", False),
    ],
)
def test_only_the_requested_model_or_its_snapshot_matches(requested, served, expected):
    assert is_same_model(requested, served) == expected


def test_a_stopped_server_raises_a_one_line_error(tmp_path, monkeypatch):
    monkeypatch.setattr(client, "HTTP_RETRIES", 0)
    with pytest.raises(CotlenError, match=r"^no answer from http://127.0.0.1:\d+/v1: .*refused$"):
        sample(SAMPLING, tmp_path / "out.jsonl", Machinery(server=f"http://127.0.0.1:{find_free_port()}/v1"))


@pytest.mark.slow
def test_transformers_serve_gives_distinct_samples(tmp_path):
    model = "HuggingFaceTB/SmolLM2-135M-Instruct"
    port = find_free_port()
    command = [
        Path(sys.executable).with_name("transformers"),
        "serve",
        model,
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
    ]
    env = os.environ | {"HF_HUB_DISABLE_UPDATE_CHECK": "1"}
    with subprocess.Popen(
        [*command, "--device", "cpu"], env=env, stderr=subprocess.DEVNULL
    ) as server_process:
        try:
            while subprocess.run(
                ["bash", "-c", f"</dev/tcp/127.0.0.1/{port}"], capture_output=True
            ).returncode:
                assert server_process.poll() is None
                time.sleep(0.5)
            sampling = Sampling(
                model, "sum-3", questions=1, samples=4, system="", decoding=Decoding(max_tokens=16)
            )
            machinery = Machinery(server=f"http://127.0.0.1:{port}/v1", batch=2)
            sample(sampling, tmp_path / "out.jsonl", machinery)
            with pytest.raises(CotlenError, match="pinned"):
                sample(replace(sampling, model="wrong"), tmp_path / "wrong.jsonl", machinery)
        finally:
            server_process.kill()
    assert len({row["response"] for row in read_stored_rows(tmp_path)}) == 4


def count_from_prefix(body, _, continues=True, thinks=False, keeps_thinking=True):
    """Count on from the last number of the prefix to 30, or close a box with the last number before it."""
    message = body["messages"][-1]
    is_continued = continues and body.get("continue_final_message") and not body["add_generation_prompt"]
    reasoning = message.get("reasoning_content", "") if keeps_thinking else ""
    prefix = reasoning + message["content"] if is_continued else ""
    last_number = int(["0", *re.findall(r"\d+", prefix)][-1])
    if prefix.endswith("{"):
        tokens = [str(last_number), "}", " More", "<|im_end|>"]
    else:
        tokens = [*(f" {number}" for number in range(last_number + 1, 31)), "<|im_end|>"]
        if thinks and not prefix:
            tokens = ["<think>", *tokens[:-1], "</think>", "Done", "<|im_end|>"]
        if body["temperature"] and len(body["messages"]) == 1:  # a probe of the temperature
            tokens = [str(body["seed"])]
    listed_tokens = tokens[: body["max_tokens"]]
    fields = {"reasoning_content": "1 2"} if tokens[0] == "<think>" else {}
    status, response = build_completion(prefix + "".join(listed_tokens), **fields)
    response["choices"][0] |= {
        "finish_reason": "stop" if listed_tokens == tokens else "length",
        "logprobs": {"content": [{"token": token, "logprob": -1.0} for token in listed_tokens]},
    }
    response["usage"] = {"completion_tokens": len(listed_tokens), "prompt_tokens": 10 + len(prefix.split())}
    return status, response


def test_a_server_that_continues_a_prefix_gives_every_budget(sample_from_mock):
    rows = sample_from_mock(count_from_prefix, budgets=(3, 40))
    trace = "".join(f" {number}" for number in range(1, 31))
    assert Counter((row["budget"], row["forced"], row["response"], row["tokens"]) for row in rows) == {
        (3, True, " 1 2 3\n\nThe final answer is \\boxed{3}", 5): 12,
        (40, False, trace, 31): 12,
        (None, False, trace, 31): 12,
    }


def test_wait_continues_the_thinking_where_the_template_leaves_it_open(sample_from_mock):
    def answer(body, headers):
        message = body["messages"][-1]
        status, response = count_from_prefix(body, headers, thinks=True)
        if "reasoning_content" in message and message["content"]:
            response["usage"]["prompt_tokens"] += 3  # the closing marker
        elif message.get("reasoning_content", "").endswith("30\n\nWait"):
            tokens = [", 31", "</think>", "31", "<|im_end|>"]
            response["choices"][0]["logprobs"]["content"] = [{"token": t, "logprob": -1.0} for t in tokens]
        return status, response

    row = sample_from_mock(answer, waits=1)[0]
    assert row["response"].endswith(" 29 30\n\nWait, 31</think>31") and row["tokens"] == 36


def test_separated_reasoning_is_sent_back_in_its_own_field(sample_from_mock):
    rows = sample_from_mock(partial(count_from_prefix, thinks=True), budgets=(3,))
    assert rows[0]["response"] == "<think> 1 2\n</think>\n\nThe final answer is \\boxed{2}"


@pytest.mark.parametrize(
    ("answer", "settings", "message"),
    [
        (partial(count_from_prefix, continues=False), {}, "does not continue an assistant message"),
        (lambda body, _: build_completion(str(body["seed"])), {}, "does not continue an assistant message"),
        (
            lambda body, _: (422, {}) if "continue_final_message" in body else count_from_prefix(body, _),
            {},
            "does not continue an assistant message.*422",
        ),
        (partial(count_from_prefix, thinks=True, keeps_thinking=False), {}, "drops the thinking"),
        (partial(count_from_prefix, thinks=True), {"waits": 1}, "--waits needs"),
    ],
)
def test_a_server_that_cannot_continue_stores_nothing(sample_from_mock, tmp_path, answer, settings, message):
    with pytest.raises(CotlenError, match=message):
        sample_from_mock(answer, budgets=(20,), **settings)
    assert read_stored_rows(tmp_path) == []


@pytest.mark.parametrize(("token_count", "expected"), [(3, [1, 4, 1]), (5, [1, 0, 0, 4, 1]), (50, None)])
def test_merged_tokens_are_counted_and_hidden_ones_refused(token_count, expected):
    _, body = build_completion("a😀b")
    body["choices"][0]["logprobs"]["content"] = [
        {"bytes": list(text.encode()), "logprob": -1} for text in "a😀b"
    ]
    body["usage"]["completion_tokens"] = token_count
    continuation = parse_tokens(body, parse_completion(body))
    assert (continuation and [len(token) for token in continuation.tokens]) == expected


def test_efforts_and_request_fields_are_sent_and_recorded(sample_from_mock):
    rows = sample_from_mock(
        lambda body, _: build_completion(f"{body['seed']} {body['reasoning_effort']} {body['top_k']}"),
        reasoning_efforts=("low", "high"),
        request_fields={"top_k": 20},
    )
    assert Counter(row["reasoning_effort"] for row in rows) == {"low": 12, "high": 12}
    for row in rows:
        assert row["response"] == f"{row['seed']} {row['reasoning_effort']} 20"
        assert row["settings"]["request_fields"] == {"top_k": 20}


def test_a_server_that_ignores_the_effort_is_refused(sample_from_mock):
    with pytest.raises(CotlenError, match="ignores reasoning_effort"):
        sample_from_mock(
            lambda body, _: build_completion(str(body["seed"])), reasoning_efforts=("low", "high")
        )
