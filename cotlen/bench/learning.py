"""Training time to equal accuracy.

Each baseline gets up to `BASELINE_TIME_FACTOR` times the candidate's time, so the task is small. Evaluation
is not timed.
"""

from dataclasses import replace

import numpy as np

from cotlen.bench.baseline import BaselineTrainer, grade_generated_chains
from cotlen.bench.cases import BenchmarkConfig
from cotlen.bench.sizes import get_benchmark_run
from cotlen.bench.timing import BenchmarkResult, measure_peak_memory
from cotlen.tasks import Arithmetic
from cotlen.tasks.splits import get_held_out_questions
from cotlen.training.evaluation import evaluate_grid
from cotlen.training.settings import Grid, Run
from cotlen.training.trainer import Trainer, limit_threads

BASELINE_TIME_FACTOR = 11
TASK = Arithmetic(1, 8, 4)
GRID = Grid((7,), (1, 2, 3, 4), 200)
TUNED_LEARNING_RATES = (1e-3, 3e-3, 1e-2)
TUNED_BATCH_SIZE = 32
_EVALUATION_COUNT = 22


def run_benchmark(config: BenchmarkConfig) -> list[BenchmarkResult]:
    quick = config.quick
    run = get_benchmark_run(config.quick)
    if run.device == "cuda":
        return [_compare_on_paper_task(run)]
    run = replace(run, task=TASK, recipe=replace(run.recipe, steps=2 if quick else 600, warmup_steps=100))
    grid = replace(GRID, questions=4) if quick else GRID
    with limit_threads(run):
        trainer = Trainer(run)
        _, peak = measure_peak_memory(lambda: list(trainer.iterate_training()))
        candidate_seconds = trainer.history[-1].seconds
        target_accuracy = float(evaluate_grid(trainer.model, TASK, grid)["correct"].to_numpy().mean())

        def compare_baselines(
            baseline: str, trainers: list[BaselineTrainer], target: float | None, decay: bool
        ) -> BenchmarkResult:
            outcomes = [
                _train_to_accuracy(
                    baseline_trainer,
                    grid,
                    target_accuracy,
                    BASELINE_TIME_FACTOR * candidate_seconds,
                    decay,
                    1 if quick else _EVALUATION_COUNT,
                )
                for baseline_trainer in trainers
            ]
            baseline_seconds, best_accuracy, learning_rate = min(
                outcomes, key=lambda o: (o[1] < target_accuracy, o[0] if o[1] >= target_accuracy else -o[1])
            )
            detail = (
                f"accuracy {target_accuracy:.2f} in {candidate_seconds:.1f} s, "
                f"against {best_accuracy:.2f} in {baseline_seconds:.0f} s at rate {learning_rate:g}"
            )
            name = (
                f"time to equal accuracy, {run.size} model, T to {TASK.max_difficulty}, t to {TASK.max_step}"
            )
            return BenchmarkResult(
                name,
                baseline,
                baseline_seconds / candidate_seconds,
                target,
                lower_bound=best_accuracy < target_accuracy,
                detail=detail,
                peak_mb=peak,
            )

        tuned = [
            BaselineTrainer(run, learning_rate, TUNED_BATCH_SIZE) for learning_rate in TUNED_LEARNING_RATES
        ]
        return [
            compare_baselines("the paper's recipe", [BaselineTrainer(run)], 10, decay=False),
            compare_baselines(
                f"the same with batches of {TUNED_BATCH_SIZE} and the best of {len(tuned)} rates",
                tuned,
                None,
                decay=True,
            ),
        ]


def _compare_on_paper_task(run: Run) -> BenchmarkResult:
    """Compare a full run with the paper's recipe on its range of T, limited to 31 times the candidate's time."""
    trainer = Trainer(run)
    grid = Grid((24,), (2, 4, 6), 200)
    list(trainer.iterate_training())
    candidate_seconds = trainer.history[-1].seconds
    target_accuracy = float(evaluate_grid(trainer.model, run.task, grid)["correct"].to_numpy().mean())
    baseline_trainer = BaselineTrainer(replace(run, task=replace(run.task, min_difficulty=12)))
    baseline_seconds, best_accuracy, _ = _train_to_accuracy(
        baseline_trainer, grid, target_accuracy, 31 * candidate_seconds, False, _EVALUATION_COUNT
    )
    detail = f"accuracy {target_accuracy:.2f} in {candidate_seconds:.0f} s, "
    detail += f"against {best_accuracy:.2f} in {baseline_seconds:.0f} s"
    name = f"time to equal accuracy, {run.size} model"
    return BenchmarkResult(
        name,
        "the paper's recipe",
        baseline_seconds / candidate_seconds,
        30,
        lower_bound=best_accuracy < target_accuracy,
        detail=detail,
    )


def _train_to_accuracy(
    baseline_trainer: BaselineTrainer,
    grid: Grid,
    target_accuracy: float,
    time_limit: float,
    decay: bool,
    evaluation_count: int,
) -> tuple[float, float, float]:
    """Train until `target_accuracy` or `time_limit` seconds. Return seconds, best accuracy and learning rate.

    With `decay`, the cosine schedule ends at `time_limit`.
    """
    task = baseline_trainer.run.task
    recipe = baseline_trainer.run.recipe
    steps = 0
    best_accuracy = 0.0
    questions = get_held_out_questions(task, grid.difficulties[0], grid.questions)
    for evaluation_index in range(1, evaluation_count + 1):
        while (
            baseline_trainer.seconds < time_limit * evaluation_index / evaluation_count
            and steps < recipe.steps
        ):
            follows_clock = decay and steps >= recipe.warmup_steps
            baseline_trainer.step(
                recipe.get_lr_multiplier(
                    max(steps, int(recipe.steps * baseline_trainer.seconds / time_limit))
                    if follows_clock
                    else steps
                )
            )
            steps += 1
        accuracy = np.mean(
            [
                grade_generated_chains(baseline_trainer.model, task, questions, step)
                for step in grid.step_sizes
            ]
        )
        best_accuracy = max(best_accuracy, float(accuracy))
        if best_accuracy >= target_accuracy:
            break
    return baseline_trainer.seconds, best_accuracy, recipe.learning_rate
