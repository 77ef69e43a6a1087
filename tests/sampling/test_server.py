import json
import os
import random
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
from cotlen.sampling.engines.completions import parse_token_logprobs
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
            self.headers["Path"] = self.path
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

    def run(answer, tokenizer=None, **settings):
        mock.answer = answer
        sample(
            replace(SAMPLING, **settings),
            tmp_path / "out.jsonl",
            Machinery(server=f"http://127.0.0.1:{mock.server_port}/v1", batch=3, tokenizer=tokenizer),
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
    return build_completion(
        str(body.get("seed", random.random())) if body.get("temperature") != 0 else "greedy"
    )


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


@pytest.fixture
def token_server(create_tokenizer, tmp_path):
    """Return a mock of a completions endpoint, and its tokenizer's directory. The model thinks by counting."""
    tokenizer = create_tokenizer(
        "{{ messages[-1].content.split('</think>')|last ~ '<think>\n' }}", ["</think>"]
    )
    tokenizer.save_pretrained(tmp_path / "tokenizer")

    def answer(body, headers, style="vllm", id_offset=0):
        assert headers["Path"] == "/v1/completions" and "chat_template_kwargs" not in body
        prompt = tokenizer.decode(body["prompt"])
        text = re.findall(r"\d", prompt)[-1] + "}" if prompt.endswith("{") else "1\n2\n3\n</think>\n\n3<eos>"
        assert text.endswith("<eos>") or body["stop"] == ["}"]
        tokens = tokenizer.encode(text)[: body["max_tokens"]]
        choice = {
            "text": tokenizer.decode(tokens, skip_special_tokens=True),
            "finish_reason": "stop" if tokenizer.decode(tokens) == text else "length",
        }
        tokens = [token + id_offset for token in tokens]
        response = {"model": "tiny", "choices": [choice]}
        if style == "vllm" and body["return_token_ids"]:
            choice |= {"token_ids": tokens, "logprobs": {"token_logprobs": [-1.0] * len(tokens)}}
        if style == "llama.cpp" and body["verbose"] and body["return_tokens"]:
            choice["logprobs"] = {"content": [{"id": token, "logprob": -1.0} for token in tokens]}
            response["__verbose"] = {"tokens": tokens}
        return 200, response

    return answer, str(tmp_path / "tokenizer")


@pytest.mark.parametrize("style", ["vllm", "llama.cpp"])
def test_a_server_continues_our_token_ids_at_every_budget(sample_from_mock, token_server, style):
    answer, tokenizer = token_server
    fields = {"chat_template_kwargs": {"enable_thinking": True}}
    rows = sample_from_mock(partial(answer, style=style), tokenizer, budgets=(4, 40), request_fields=fields)
    trace = "1\n2\n3\n</think>\n\n3"
    assert Counter((r["budget"], r["forced"], r["response"], r["tokens"], r["logprob"]) for r in rows) == {
        (4, True, "1\n2\n</think>\n\nThe final answer is \\boxed{2}", 6, -1.0): 12,
        (40, False, trace, 11, -1.0): 12,
        (None, False, trace, 11, -1.0): 12,
    }


@pytest.mark.parametrize(
    ("options", "message"),
    [({"style": "other"}, "does not return the token ids"), ({"id_offset": 1}, "vocabulary")],
)
def test_a_server_that_cannot_continue_stores_nothing(
    sample_from_mock, token_server, tmp_path, options, message
):
    answer, tokenizer = token_server
    with pytest.raises(CotlenError, match=message):
        sample_from_mock(partial(answer, **options), tokenizer, budgets=(20,))
    with pytest.raises(CotlenError, match="needs a completions endpoint"):
        sample_from_mock(lambda *_: (404, {}), tokenizer, budgets=(20,))
    with pytest.raises(CotlenError, match="pass --tokenizer"):
        sample_from_mock(answer, str(tmp_path / "tokenizer" / "missing"), budgets=(20,))
    assert read_stored_rows(tmp_path) == []


def test_the_unlisted_tokens_of_a_character_have_no_logprob():
    body = {"choices": [{"logprobs": {"content": [{"id": 1, "logprob": -1}, {"id": 4, "logprob": -2}]}}]}
    assert parse_token_logprobs(body, [1, 2, 3, 4]) == [-1, None, None, -2]


def think_within_budget(body, _, field):
    thinking_count = min(body.get(field, 100), body["max_tokens"])
    answer = "" if thinking_count == body["max_tokens"] else "Done"
    seed = body["seed"] if body["temperature"] else 0
    status, response = build_completion(answer, reasoning_content=f"{seed}" + " hm" * thinking_count)
    response["usage"]["completion_tokens"] = thinking_count + 1
    return status, response


@pytest.mark.parametrize("field", ["thinking_token_budget", "thinking_budget_tokens"])
def test_a_native_budget_is_sent_and_one_that_is_ignored_is_refused(sample_from_mock, field):
    settings = {"budgets": (5, 50), "native_budgets": True, "decoding": Decoding(max_tokens=10)}
    with pytest.raises(CotlenError, match="applies no native thinking budget"):
        sample_from_mock(partial(think_within_budget, field="other"), **settings)
    rows = sample_from_mock(partial(think_within_budget, field=field), **settings)
    assert Counter((row["budget"], row["tokens"], row["response"]) for row in rows) == {
        (5, 6, "Done"): 12,
        (50, 51, "Done"): 12,
        (None, 101, "Done"): 12,
    }


@pytest.mark.parametrize(
    "usage",
    [
        {"completion_tokens": 2014, "completion_tokens_details": {"reasoning_tokens": 2000}},  # OpenAI
        {"completion_tokens": 14, "completion_tokens_details": {"reasoning_tokens": 2000}},  # xAI
        {"completion_tokens": 14},  # Gemini
    ],
)
def test_hidden_reasoning_is_counted_and_a_rejected_seed_is_omitted(sample_from_mock, usage):
    def answer(body, _):
        if "seed" in body:
            return 400, [{"error": {"message": 'Unknown name "seed": Cannot find field.'}}]
        return 200, answer_normally(body)[1] | {"usage": usage | {"prompt_tokens": 9, "total_tokens": 2023}}

    assert [(row["tokens"], row["settings"]["seed"]) for row in sample_from_mock(answer)] == [(2014, 0)] * 12


def test_a_temperature_that_claude_would_lower_is_refused(sample_from_mock):
    def answer(body, _):
        return 200, answer_normally(body)[1] | {"model": "claude-test"}

    with pytest.raises(CotlenError, match=r"at most 1, got 1\.2"):
        sample_from_mock(answer, model="claude-test")
    assert len(sample_from_mock(answer, model="claude-test", decoding=Decoding(1.0))) == 12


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


@pytest.mark.parametrize("efforts", [("low", "high"), ("medium",)])
@pytest.mark.parametrize("is_repeatable", [True, False])
@pytest.mark.parametrize("has_logprobs", [True, False])
def test_an_effort_is_refused_unless_it_has_an_effect(sample_from_mock, has_logprobs, is_repeatable, efforts):
    noise = random.Random(0)

    def answer(body, _, scales):
        rng = random.Random(body["seed"]) if is_repeatable else noise
        token_count = min(
            body["max_tokens"], rng.randrange(300, 600) * scales.get(body["reasoning_effort"], 1)
        )
        status, response = build_completion(str(rng.random()))
        if not has_logprobs:
            del response["choices"][0]["logprobs"]
        elif scales:
            response["choices"][0]["logprobs"]["content"][0]["logprob"] = -len(body["reasoning_effort"])
        return status, response | {"usage": {"completion_tokens": token_count}}

    with pytest.raises(CotlenError, match="ignores reasoning_effort"):
        sample_from_mock(partial(answer, scales={}), reasoning_efforts=efforts)
    assert len(sample_from_mock(partial(answer, scales={"high": 2}), reasoning_efforts=efforts)) == 12 * len(
        efforts
    )
