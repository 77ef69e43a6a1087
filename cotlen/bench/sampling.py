"""Tokens a second of the embedded engine in 8 bits, against llama.cpp's batched benchmark on the same cores."""

import json
import os
import shutil
import subprocess
from pathlib import Path
from time import perf_counter

import numpy as np
import torch

from cotlen.bench.cases import BenchmarkConfig
from cotlen.bench.sizes import SEED
from cotlen.bench.timing import BenchmarkResult, measure_peak_memory, summarize_rates
from cotlen.errors import CotlenError, require
from cotlen.sampling.engines.local import LocalEngine
from cotlen.sampling.engines.protocol import Decoding, Prefix
from cotlen.sampling.machinery import SPIN_LIMITS

PROGRAM = "llama-batched-bench"
ROW_COUNT = 32
PROMPT_TOKENS = 4
NEW_TOKENS = 12


def measure_engine_rates(engine: LocalEngine, rng: np.random.Generator) -> tuple[float, float]:
    """Return the generated tokens a second without the prefill, and with it. Unlike the peer, we also sample."""
    prompts = rng.integers(engine.config.vocab_size, size=(ROW_COUNT, PROMPT_TOKENS)).tolist()
    decoding = Decoding(max_tokens=NEW_TOKENS + 1)  # the prefill gives the first
    step_times = [perf_counter()]
    engine.continue_prefixes(
        [Prefix(tuple(prompt), seed, decoding) for seed, prompt in enumerate(prompts)],
        lambda _: step_times.append(perf_counter()),
    )
    start, prefill_end, *_, end = step_times
    return ROW_COUNT * NEW_TOKENS / (end - prefill_end), ROW_COUNT * NEW_TOKENS / (end - start)


def measure_peer_rates(gguf: Path) -> tuple[float, float]:
    options = {
        "--model": gguf,
        "--threads": torch.get_num_threads(),
        "--n-gpu-layers": 0,
        "--ctx-size": 256 * ROW_COUNT,
        "-npp": PROMPT_TOKENS,
        "-ntg": NEW_TOKENS,
        "-npl": ROW_COUNT,
        "--output-format": "jsonl",
    }
    command = [PROGRAM, *(str(item) for option in options.items() for item in option)]
    environment = {name: value for name, value in os.environ.items() if name not in SPIN_LIMITS}
    process = subprocess.run(command, capture_output=True, text=True, env=environment)
    rows = [json.loads(line) for line in process.stdout.splitlines() if line.startswith("{")]
    require(rows, f"{PROGRAM} failed: {process.stderr.strip().splitlines()[-1:]}")
    return rows[0]["speed_tg"], ROW_COUNT * NEW_TOKENS / rows[0]["t"]


def run_benchmark(config: BenchmarkConfig) -> list[BenchmarkResult]:
    gguf = config.gguf
    if gguf is None:
        raise CotlenError("the sampling benchmark needs --gguf, the file of --model for llama.cpp")
    require(shutil.which(PROGRAM), f"--gguf needs llama.cpp's {PROGRAM} on the PATH")
    require(gguf.is_file(), f"{gguf}: no such file")
    engine, peak_mb = measure_peak_memory(lambda: LocalEngine.load(config.model, ROW_COUNT, "int8"))
    engine.eos_token_ids.clear()
    rng = np.random.default_rng(SEED)
    repeats = []
    for _ in range(config.repeats):
        rates, run_peak_mb = measure_peak_memory(lambda: measure_engine_rates(engine, rng))
        repeats.append(zip(rates, measure_peer_rates(gguf), strict=True))
        peak_mb = max(peak_mb, run_peak_mb)
    decoding_rates, whole_rates = map(list, zip(*repeats, strict=True))
    baseline = f"llama.cpp, {gguf.name}"
    return [
        summarize_rates(
            f"decoding {ROW_COUNT} rows", baseline, decoding_rates, "tokens", target=2, peak_mb=peak_mb
        ),
        summarize_rates("the same, with the prefill", baseline, whole_rates, "tokens", peak_mb=peak_mb),
    ]
