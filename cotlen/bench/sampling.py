"""The embedded engine against llama.cpp where a GGUF file is given, and otherwise against batched `generate`."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from cotlen.bench.cases import BenchmarkCase, BenchmarkConfig, time_case
from cotlen.bench.llama_cpp import compare_with_llama_cpp
from cotlen.bench.sizes import SEED
from cotlen.bench.timing import BenchmarkResult, measure_seconds
from cotlen.sampling import Decoding, Sampling
from cotlen.sampling.engines.loading import load_model
from cotlen.sampling.engines.local import LocalEngine
from cotlen.sampling.engines.protocol import Request
from cotlen.sampling.forcing.generator import TokenGenerator
from cotlen.sampling.plan import plan_requests
from cotlen.sampling.questions import load_questions


def generate_baseline_responses(model: Any, prompt: Tensor, sampling: Sampling) -> Tensor:
    """Sample `prompt` (1, tokens) in one batch. The result is (samples, tokens), including the prompt."""
    return model.generate(
        prompt,
        temperature=sampling.decoding.temperature,
        top_p=sampling.decoding.top_p,
        max_new_tokens=sampling.decoding.max_tokens,
        do_sample=True,
        top_k=0,
        num_return_sequences=sampling.samples,
    )


def plan_benchmark_requests(sampling: Sampling) -> list[Request]:
    questions = load_questions(sampling.dataset, None, sampling.seed, sampling.questions)
    return [item.request for item in plan_requests(sampling, questions)]


def run_benchmark(config: BenchmarkConfig) -> list[BenchmarkResult]:
    if config.gguf:
        return compare_with_llama_cpp(config, config.gguf)
    model = config.model
    short = Sampling(
        model,
        "sum-3",
        questions=1,
        samples=8,
        system="",
        decoding=Decoding(max_tokens=2 if config.quick else 16),
        seed=SEED,
    )
    generator = TokenGenerator(LocalEngine.load(model), short)
    baseline_model = load_model(model, "cuda" if torch.cuda.is_available() else "cpu")

    def sample_responses(response_count: int) -> None:
        requests = plan_benchmark_requests(replace(short, questions=max(1, response_count // short.samples)))
        list(generator.generate_responses(requests))

    def measure_baseline_rate() -> float:
        tokens = generator.chat.encode_prompt(plan_benchmark_requests(short)[0])
        prompt = torch.tensor([tokens], device=baseline_model.device)
        return short.samples / measure_seconds(
            lambda: generate_baseline_responses(baseline_model, prompt, short)
        )

    torch.manual_seed(SEED)
    options = ["--model", model, "--dataset=sum-3", "--samples=8", "--system=", "--engine=transformers"]
    case = BenchmarkCase(
        f"sampling {short.decoding.max_tokens} tokens",
        "generate, a question at a time",
        "responses",
        8,
        sample_responses,
        measure_baseline_rate,
        None,
        lambda response_count: [
            "sample",
            *options,
            "--max-tokens",
            short.decoding.max_tokens,
            "--questions",
            response_count // 8,
        ],
        lambda response_count: (
            "from cotlen.sampling import Decoding, Machinery, Sampling, sample\n"
            f"sample({replace(short, questions=response_count // 8)!r}, 'out.jsonl', Machinery('transformers'))"
        ),
        f"import transformers as t; t.AutoTokenizer.from_pretrained({model!r})\n"
        f"t.AutoModelForCausalLM.from_pretrained({model!r})",
    )
    return time_case(case, config)
