"""The vLLM engine against a mock, which accepts only parameters that vLLM 0.32 has, with its names and defaults."""

import itertools
import json
import multiprocessing
import os
import sys
from dataclasses import dataclass
from types import SimpleNamespace
from typing import ClassVar
from unittest.mock import Mock

import loky
import pytest
from transformers import AutoTokenizer

from cotlen.errors import CotlenError
from cotlen.sampling import Decoding, Machinery, Sampling, sample

CACHE_TOKENS = 100


class VLLMError(Exception):
    pass


@dataclass
class SamplingParams:
    temperature: float = 1.0
    top_p: float = 1.0
    top_k: int = 0
    seed: int | None = None
    stop: list[str] | None = None
    max_tokens: int | None = 16
    logprobs: int | None = None
    flat_logprobs: bool = False
    output_kind: str = "cumulative"

    def __post_init__(self):
        if self.top_k < -1:
            raise VLLMError(f"top_k is {self.top_k}")


class LLM:
    """Each step finishes the newest request. The first attempt with an odd seed is aborted."""

    requests: ClassVar[list] = []

    def __init__(self, model, *, tensor_parallel_size=1, enable_prefix_caching=None, max_model_len=None):
        assert os.environ["VLLM_NO_USAGE_STATS"] == "1" and tensor_parallel_size == 4
        if max_model_len != -1:
            raise ValueError("the model's context exceeds the KV cache")
        self.tokenizer = AutoTokenizer.from_pretrained(model)
        self.model_config = SimpleNamespace(max_model_len=CACHE_TOKENS)
        self.request_counter = itertools.count()
        self.llm_engine = self
        self.running = []
        self.seen_seeds = set()
        self.requests.clear()

    def get_tokenizer(self):
        return self.tokenizer

    def add_request(self, request_id, prompt, params):
        assert type(request_id) is str and type(prompt["prompt_token_ids"]) is list
        assert (params.logprobs, params.flat_logprobs, params.output_kind) == (0, True, "final")
        self.requests.append((prompt["prompt_token_ids"], params))
        self.running.append((request_id, params))
        assert len(self.running) <= 5

    def step(self):
        request_id, params = self.running.pop()
        tokens = [3, 4, 5, 6, 0] if params.temperature else [11, 0]  # the digits 1 2 3 4, or 9, and EOS
        completion = SimpleNamespace(
            token_ids=tokens,
            logprobs=[{token: SimpleNamespace(logprob=-2.0)} for token in tokens],
            finish_reason="abort" if params.seed % 2 and params.seed not in self.seen_seeds else "stop",
            stop_reason=None,
        )
        self.seen_seeds.add(params.seed)
        return [SimpleNamespace(request_id=request_id, outputs=[completion])]


@pytest.fixture
def run_sampling(tiny_llm, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", dict(os.environ))
    output_kinds = SimpleNamespace(FINAL_ONLY="final")
    module = SimpleNamespace(
        LLM=LLM, SamplingParams=SamplingParams, VLLMError=VLLMError, RequestOutputKind=output_kinds
    )
    for name in ("vllm", "vllm.exceptions", "vllm.sampling_params"):
        monkeypatch.setitem(sys.modules, name, module)

    def run(**settings):
        sampling = Sampling(
            tiny_llm, "sum-2", questions=3, samples=4, decoding=Decoding(max_tokens=12), **settings
        )
        sample(sampling, tmp_path / "out.jsonl", Machinery("vllm", batch=5, tensor_parallel=4))
        return [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]

    return run


def test_each_request_has_its_settings_and_aborted_ones_are_resubmitted(run_sampling):
    rows = run_sampling()
    assert len(rows) == 12 < len(LLM.requests)
    assert {params.seed for _, params in LLM.requests} == {row["seed"] for row in rows}
    assert {(params.temperature, params.top_p, params.max_tokens) for _, params in LLM.requests} == {
        (1.2, 0.95, 12)
    }
    assert {(row["response"], row["logprob"], row["finish_reason"]) for row in rows} == {
        ("1 2 3 4", -2.0, "stop")
    }


def test_a_chat_template_error_raises_a_one_line_error(run_sampling, monkeypatch):
    def get_strict_tokenizer(self):
        self.tokenizer.chat_template = "{{ raise_exception('System role not supported') }}"
        return self.tokenizer

    monkeypatch.setattr(LLM, "get_tokenizer", get_strict_tokenizer)
    with pytest.raises(CotlenError, match=r"System role not supported\); try --system"):
        run_sampling()


def test_a_startup_failure_is_not_blamed_on_the_model_name(run_sampling, monkeypatch):
    def fail_startup(*_, **__):
        raise RuntimeError("Engine core initialization failed")

    monkeypatch.setattr(LLM, "__init__", fail_startup)
    with pytest.raises(
        CotlenError, match=r"^vLLM could not start '[^']*': Engine core initialization failed$"
    ):
        run_sampling()


def test_vllm_can_spawn_inside_a_loky_worker():
    def start_engine():
        from cotlen.sampling.engines.vllm_engine import VllmEngine

        def spawn_engine_core(*_, **__):
            process = multiprocessing.get_context("spawn").Process(target=os.getpid)
            process.start()
            process.join()
            return SimpleNamespace(
                get_tokenizer=lambda: None, model_config=Mock(), exit_code=process.exitcode
            )

        sys.modules["vllm"] = sys.modules["vllm.exceptions"] = SimpleNamespace(
            LLM=spawn_engine_core, VLLMError=OSError
        )
        return VllmEngine("model", 1, 1).llm.exit_code

    with loky.ProcessPoolExecutor(1) as pool:
        assert pool.submit(start_engine).result() == 0


def test_forced_prompts_repeat_the_token_ids_of_the_trace(run_sampling):
    rows = run_sampling(budgets=(2, 8), answer_cue="7", request_fields={"top_k": 20})
    assert len(rows) == 36
    assert [(row["budget"], row["response"], row["tokens"], row["logprob"]) for row in rows[:3]] == [
        (2, "1 2 7 9", 4, -2.0),
        (8, "1 2 3 4", 5, -2.0),
        (None, "1 2 3 4", 5, -2.0),
    ]
    assert [*LLM.requests[0][0], 3, 4, 9] in [prompt for prompt, _ in LLM.requests]
    assert {params.top_k for _, params in LLM.requests} == {20}


@pytest.mark.parametrize("fields", [{"top_q": 1}, {"top_k": -5}])
def test_an_invalid_request_field_is_named(run_sampling, fields):
    with pytest.raises(CotlenError, match=f"vLLM rejects .*{next(iter(fields))}"):
        run_sampling(request_fields=fields)
