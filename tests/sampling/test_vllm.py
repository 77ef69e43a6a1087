"""The vLLM engine against a mock, since vLLM needs a GPU.

The mock accepts only parameters that vLLM has, with vLLM's names, kinds and defaults. They were checked against
`entrypoints/llm.py`, `engine/arg_utils.py` and `sampling_params.py` at vLLM's commit be2de71.
"""

import json
import multiprocessing
import os
import sys
from dataclasses import dataclass
from types import SimpleNamespace

import loky
import pytest
from transformers import AutoTokenizer

from cotlen.errors import CotlenError
from cotlen.sampling import Decoding, Machinery, Sampling, sample

CACHE_TOKENS = 100


@dataclass
class SamplingParams:
    n: int = 1
    temperature: float = 1.0
    top_p: float = 1.0
    top_k: int = 0
    seed: int | None = None
    max_tokens: int | None = 16
    logprobs: int | None = None


class LLM:
    def __init__(self, model, *, tensor_parallel_size=1, enable_prefix_caching=None, max_model_len=None):
        assert os.environ["VLLM_NO_USAGE_STATS"] == "1"
        if max_model_len != -1:
            raise ValueError("the model's context exceeds the KV cache")
        self.tokenizer = AutoTokenizer.from_pretrained(model)
        self.model_config = SimpleNamespace(max_model_len=CACHE_TOKENS)
        self.gpu_count = tensor_parallel_size
        self.seen_seeds = set()

    def get_tokenizer(self):
        return self.tokenizer

    def generate(self, prompts, sampling_params=None, *, use_tqdm=True):
        outputs = []
        for prompt, params in zip(prompts, sampling_params, strict=True):
            assert prompt.keys() == {"prompt_token_ids"} and isinstance(params, SamplingParams)
            assert type(prompt["prompt_token_ids"]) is list and type(prompt["prompt_token_ids"][0]) is int
            completion = SimpleNamespace(
                text=f"{params.seed} {params.temperature} {params.top_p} {params.max_tokens} {self.gpu_count}",
                token_ids=[1, 2],
                cumulative_logprob=None if params.logprobs is None else -3.0,
                finish_reason="abort" if params.seed % 2 and params.seed not in self.seen_seeds else "stop",
            )
            self.seen_seeds.add(params.seed)
            outputs.append(SimpleNamespace(outputs=[completion] * params.n))
        return outputs


@pytest.fixture
def run_sampling(tiny_llm, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", dict(os.environ))
    monkeypatch.setitem(sys.modules, "vllm", SimpleNamespace(LLM=LLM, SamplingParams=SamplingParams))

    def run(**settings):
        sampling = Sampling(
            tiny_llm, "sum-2", questions=3, samples=4, decoding=Decoding(max_tokens=12), **settings
        )
        sample(sampling, tmp_path / "out.jsonl", Machinery("vllm", batch=5, tensor_parallel=4))
        return [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]

    return run


def test_each_request_has_its_settings_and_aborted_ones_are_resubmitted(run_sampling):
    rows = run_sampling()
    assert len(rows) == 12 and any(row["seed"] % 2 for row in rows)
    for row in rows:
        assert (row["response"], row["logprob"]) == (f"{row['seed']} 1.2 0.95 12 4", -1.5)
        assert row["finish_reason"] == "stop"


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
            return process.exitcode

        sys.modules["vllm"] = SimpleNamespace(LLM=spawn_engine_core)
        return VllmEngine("model", 1, 1).llm

    with loky.ProcessPoolExecutor(1) as pool:
        assert pool.submit(start_engine).result() == 0


def test_forced_prompts_repeat_the_token_ids_of_the_trace(run_sampling, monkeypatch):
    calls = []

    def generate(_, prompts, sampling_params, *, use_tqdm):
        outputs = []
        for prompt, params in zip(prompts, sampling_params, strict=True):
            calls.append((prompt["prompt_token_ids"], params))
            tokens = [3, 4, 5, 6, 0] if params.temperature else [11, 0]  # the digits 1 2 3 4, or 9, and EOS
            logprobs = [{token: SimpleNamespace(logprob=-2.0)} for token in tokens]
            output = SimpleNamespace(
                token_ids=tokens, logprobs=logprobs, finish_reason="stop", stop_reason=None
            )
            outputs.append(SimpleNamespace(outputs=[output]))
        return outputs

    monkeypatch.setattr(LLM, "generate", generate)
    rows = run_sampling(budgets=(2, 8), answer_cue="7", request_fields={"top_k": 20})
    assert len(rows) == 36 and len(calls) == 24
    assert [(row["budget"], row["response"], row["tokens"], row["logprob"]) for row in rows[:3]] == [
        (2, "1 2\n\n79", 4, -2.0),
        (8, "1 2 3 4", 5, -2.0),
        (None, "1 2 3 4", 5, -2.0),
    ]
    assert calls[5][0] == [*calls[0][0], 3, 4, 9]
    assert {(params.max_tokens, params.top_k) for _, params in calls} == {(12, 20), (32, 20)}


def test_an_unknown_request_field_is_named(run_sampling):
    with pytest.raises(CotlenError, match=r"vLLM rejects .*top_q"):
        run_sampling(request_fields={"top_q": 1})
