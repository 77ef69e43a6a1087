"""Responses per second from the embedded engine, against a loop over questions that calls `generate`."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from cotlen.bench.cases import BenchmarkCase, BenchmarkConfig, time_case
from cotlen.bench.sizes import SEED
from cotlen.bench.timing import BenchmarkResult, compare_rates, measure_seconds
from cotlen.sampling import Sampling
from cotlen.sampling.engines.local import LocalEngine, load_model
from cotlen.sampling.engines.protocol import Decoding
from cotlen.sampling.plan import plan_requests
from cotlen.sampling.questions import load_questions

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def generate_baseline_responses(model: Any, prompts: list[Tensor], sampling: Sampling) -> list[Tensor]:
    """Call `generate` once per prompt (1, tokens). Each output is (samples, tokens), including the prompt."""
    options: dict[str, Any] = {
        "temperature": sampling.decoding.temperature,
        "top_p": sampling.decoding.top_p,
        "max_new_tokens": sampling.decoding.max_tokens,
        "do_sample": True,
        "top_k": 0,
        "num_return_sequences": sampling.samples,
    }
    return [model.generate(prompt, **options) for prompt in prompts]


def run_benchmark(config: BenchmarkConfig) -> list[BenchmarkResult]:
    """A question's samples all get one prompt here, since `generate` cannot vary it among them."""
    engine = LocalEngine.load(MODEL)
    baseline_model, _ = load_model(MODEL)
    max_tokens = 2 if config.quick else 96
    variable_length = Sampling(
        MODEL, "sum-3", samples=8, system="", decoding=Decoding(max_tokens=max_tokens), seed=SEED
    )
    short = replace(variable_length, decoding=Decoding(max_tokens=min(max_tokens, 16)))

    def sample_responses(sampling: Sampling, response_count: int) -> None:
        plan = plan_requests(
            sampling, load_questions("sum-3", None, SEED, max(1, response_count // sampling.samples))
        )
        list(engine.generate_completions([item.request for item in plan], sampling.decoding))

    def measure_baseline_rate(sampling: Sampling, question_count: int) -> float:
        plan = plan_requests(sampling, load_questions("sum-3", None, SEED, question_count))
        prompts = [
            torch.tensor([engine.encode(item.request)], device=baseline_model.device)
            for item in plan[:: sampling.samples]
        ]
        return len(plan) / measure_seconds(
            lambda: generate_baseline_responses(baseline_model, prompts, sampling)
        )

    torch.manual_seed(SEED)
    options = ["--model", MODEL, "--dataset=sum-3", "--samples=8", "--system=", "--engine=transformers"]
    case = BenchmarkCase(
        f"sampling {short.decoding.max_tokens} tokens",
        "generate, a question at a time",
        "replies",
        8,
        lambda response_count: sample_responses(short, response_count),
        lambda: measure_baseline_rate(short, 1),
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
            "from cotlen.sampling import Machinery, Sampling, sample\n"
            "from cotlen.sampling.engines.protocol import Decoding\n"
            f"sample({replace(short, questions=response_count // 8)!r}, 'out.jsonl', Machinery('transformers'))"
        ),
        f"import transformers as t; t.AutoTokenizer.from_pretrained({MODEL!r})\n"
        f"t.AutoModelForCausalLM.from_pretrained({MODEL!r})",
    )
    results = time_case(case, config)
    count = 8 if config.quick else 64
    variable_length_result = compare_rates(
        f"sampling up to {max_tokens} tokens, {count} replies",
        case.baseline,
        lambda: count / measure_seconds(lambda: sample_responses(variable_length, count)),
        lambda: measure_baseline_rate(variable_length, 1 if config.quick else 2),
        target=2,
        unit="replies",
        repeats=config.repeats,
    )
    return [*results, variable_length_result]
