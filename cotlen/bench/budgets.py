"""A sweep of 8 budgets from one trace per sample, against a separate run of the same engine at each budget."""

from collections.abc import Callable
from dataclasses import replace
from time import process_time

from cotlen.bench.cases import BenchmarkConfig
from cotlen.bench.sizes import SEED
from cotlen.bench.timing import BenchmarkResult, compare_rates
from cotlen.sampling import Decoding, Sampling
from cotlen.sampling.engines.local import LocalEngine
from cotlen.sampling.engines.protocol import Completion, Failure, TokenEngine
from cotlen.sampling.forcing.generator import TokenGenerator
from cotlen.sampling.plan import plan_requests
from cotlen.sampling.questions import load_questions

BUDGET_COUNT = 8
Responses = dict[tuple[int, int], Completion]  # by request index and budget


def sample_sweep(engine: TokenEngine, sampling: Sampling) -> Responses:
    questions = load_questions(sampling.dataset, None, sampling.seed, sampling.questions)
    requests = [item.request for item in plan_requests(sampling, questions)]
    return {
        (index, response.budget): response.completion
        for index, outcome in TokenGenerator(engine, sampling).generate_responses(requests)
        if not isinstance(outcome, Failure)
        for response in outcome
        if response.budget
    }


def sample_budgets_separately(engine: TokenEngine, sampling: Sampling) -> Responses:
    """Each run stops at its own budget, and reuses its KV cache for the answer as the sweep does."""
    responses: Responses = {}
    for budget in sampling.budgets:
        decoding = replace(sampling.decoding, max_tokens=budget)
        responses |= sample_sweep(engine, replace(sampling, budgets=(budget,), decoding=decoding))
    return responses


def run_benchmark(config: BenchmarkConfig) -> list[BenchmarkResult]:
    """The budgets are evenly spaced. The ratio is bounded by their sum over their maximum, apart from the prompt."""
    engine = LocalEngine.load(config.model)
    spacing = 1 if config.quick else 12
    budgets = tuple(spacing * i for i in range(1, BUDGET_COUNT + 1))
    sampling = Sampling(
        config.model,
        "triangle-4",
        questions=1,
        samples=1 if config.quick else 4,
        decoding=Decoding(0.6, 0.95, budgets[-1]),
        seed=SEED,
        budgets=budgets,
        answer_tokens=1 if config.quick else 8,
    )

    def measure_rate(sample_responses: Callable[[TokenEngine, Sampling], Responses]) -> float:
        start = process_time()
        return len(sample_responses(engine, sampling)) / (process_time() - start)

    result = compare_rates(
        f"sweep of {BUDGET_COUNT} budgets, {budgets[0]} to {budgets[-1]} tokens, in CPU time",
        "a run per budget",
        lambda: measure_rate(sample_sweep),
        lambda: measure_rate(sample_budgets_separately),
        target=3,
        unit="responses",
        repeats=config.repeats,
    )
    return [result]
