"""How often 8-bit weights give the top token of float32, at each position of MATH500's reference solutions."""

import numpy as np

from cotlen.bench.cases import BenchmarkConfig
from cotlen.bench.sizes import SEED
from cotlen.bench.timing import BenchmarkResult, measure_peak_memory
from cotlen.sampling.engines.local import LocalEngine
from cotlen.sampling.engines.protocol import Decoding, Precision, Prefix
from cotlen.sampling.questions import BENCHMARKS, download_hub_rows, read_file_rows

SOLUTION_COUNT = 12
MAX_SOLUTION_TOKENS = 200


def predict_top_tokens(model: str, precision: Precision, problems: list[dict[str, str]]) -> list[list[int]]:
    """Return the top token before each token of each solution. Every prefix is a row of one batch."""
    engine = LocalEngine.load(model, MAX_SOLUTION_TOKENS, precision)
    predictions = []
    for problem in problems:
        context = engine.tokenizer.encode(f"Problem: {problem['problem']}\n\nSolution:\n")
        solution = engine.tokenizer.encode(problem["solution"], add_special_tokens=False)[
            :MAX_SOLUTION_TOKENS
        ]
        prefixes = [Prefix((*context, *solution[:i]), 0, Decoding(0, 1, 1)) for i in range(len(solution))]
        predictions.append([continuation.tokens[0] for continuation in engine.continue_prefixes(prefixes)])
    return predictions


def run_benchmark(config: BenchmarkConfig) -> list[BenchmarkResult]:
    """The ratio is the share of equal positions, and the spread its 95% interval from resampling solutions."""
    source = read_file_rows(config.file) if config.file else download_hub_rows(*BENCHMARKS["math500"].hub)
    rows = [row for _, row in source]
    rng = np.random.default_rng(SEED)
    problems = [rows[index] for index in rng.permutation(len(rows))[: 2 if config.quick else SOLUTION_COUNT]]
    actual, peak_mb = measure_peak_memory(lambda: predict_top_tokens(config.model, "int8", problems))
    expected, reference_mb = measure_peak_memory(
        lambda: predict_top_tokens(config.model, "float32", problems)
    )
    counts = np.array([(np.equal(*pair).sum(), len(pair[0])) for pair in zip(actual, expected, strict=True)])
    equal_count, position_count = counts.sum(0)
    resampled = rng.choice(counts, (2000, len(counts))).sum(1)  # (resamples, 2)
    low, high = np.quantile(resampled[:, 0] / resampled[:, 1], [0.025, 0.975])
    detail = f"{equal_count:,} of {position_count:,} positions; float32 peaks at {reference_mb:,} MB"
    share = float(equal_count / position_count)
    name = "top tokens in 8 bits"
    return [BenchmarkResult(name, "float32", share, 0.98, (low, high), detail=detail, peak_mb=peak_mb)]
