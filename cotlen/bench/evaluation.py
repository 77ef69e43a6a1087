"""Chains graded per second, against `generate` on the same checkpoint."""

import numpy as np

from cotlen import store
from cotlen.bench.baseline import IMPORTS, grade_generated_chains, load_baseline_model
from cotlen.bench.cases import BenchmarkCase, BenchmarkConfig, time_case
from cotlen.bench.sizes import build_notebook_cell, get_benchmark_run
from cotlen.bench.timing import BenchmarkResult, compare_rates, measure_seconds
from cotlen.tasks.splits import get_held_out_questions
from cotlen.training.evaluation import evaluate_grid
from cotlen.training.settings import Grid


def run_benchmark(config: BenchmarkConfig) -> list[BenchmarkResult]:
    run = get_benchmark_run(config.quick)
    # The candidate's speed depends on the model's accuracy, so the model must be trained.
    task = run.task
    model = store.model(run)
    baseline_model = load_baseline_model(run)
    difficulty = round(0.6 * task.max_difficulty)  # the middle of the grid
    question_count = 8 if config.quick else 500
    questions = get_held_out_questions(task, difficulty, question_count)

    def create_grid(chain_count: int) -> Grid:
        return Grid((difficulty,), task.step_sizes, chain_count // task.max_step)

    def measure_baseline_rate(batches: list[np.ndarray]) -> float:
        seconds = measure_seconds(
            lambda: [
                grade_generated_chains(baseline_model, task, q, t) for q in batches for t in task.step_sizes
            ]
        )
        return sum(map(len, batches)) * task.max_step / seconds

    case = BenchmarkCase(
        "the test grid",
        "generate, a cell at a time",
        "chains",
        question_count * task.max_step,
        lambda chain_count: evaluate_grid(model, task, create_grid(chain_count)),
        lambda: measure_baseline_rate([questions]),
        3,
        lambda chain_count: [
            "evaluate",
            store.get_run_directory(run).name,
            "-T",
            difficulty,
            "--questions",
            create_grid(chain_count).questions,
        ],
        lambda chain_count: build_notebook_cell(
            config.quick,
            "from cotlen.training.settings import Grid",
            f"store.results(run, {create_grid(chain_count)!r})",
        ),
        IMPORTS,
    )
    unbatched = compare_rates(
        case.name,
        "generate, one at a time",
        lambda: case.item_count / measure_seconds(lambda: case.candidate(case.item_count)),
        lambda: measure_baseline_rate(list(questions[: 3 if run.device == "cpu" else 1, None])),
        target=50,
        unit="chains",
        repeats=config.repeats,
    )
    return [*time_case(case, config), unbatched]
