"""Training examples per second, against the paper's recipe."""

from dataclasses import replace

from cotlen.bench.baseline import IMPORTS, BaselineTrainer
from cotlen.bench.cases import BenchmarkCase, BenchmarkConfig, time_case
from cotlen.bench.sizes import SEED, build_notebook_cell, get_benchmark_run, select_profile
from cotlen.bench.timing import BenchmarkResult
from cotlen.studies.setups import SETUPS
from cotlen.training.settings import Run
from cotlen.training.trainer import Trainer


def _disable_curriculum(run: Run, steps: int) -> Run:
    return replace(run, recipe=replace(run.recipe, steps=steps, curriculum=0.0))


def run_benchmark(config: BenchmarkConfig) -> list[BenchmarkResult]:
    run = get_benchmark_run(config.quick)
    profile = select_profile(config.quick)
    if run.device == "cuda":  # the paper's task, at its smallest model size
        run = replace(run, task=replace(run.task, min_difficulty=12), size=SETUPS[profile].model_sizes[0])
    baseline_trainer = BaselineTrainer(run)
    batch_size = run.recipe.batch_size
    size = run.size
    baseline_trainer.step()

    def measure_baseline_rate() -> float:
        start_seconds = baseline_trainer.seconds
        steps = 1 if run.device == "cpu" else 10
        for _ in range(steps):
            baseline_trainer.step()
        return steps * baseline_trainer.run.recipe.batch_size / (baseline_trainer.seconds - start_seconds)

    def train_candidate(example_count: int) -> None:
        trainer = Trainer(_disable_curriculum(run, max(1, example_count // batch_size)))
        list(trainer.iterate_training())

    options = {"profile": profile, "seed": SEED, "curriculum": 0, "min-difficulty": run.task.min_difficulty}
    options |= {"layers": size.layers, "width": size.width, "heads": size.heads}
    case = BenchmarkCase(
        f"training a {size} model",
        "the paper's recipe",
        "examples",
        batch_size * (2 if config.quick else 50 if run.device == "cpu" else 1000),
        train_candidate,
        measure_baseline_rate,
        8 if run.device == "cuda" else 20,
        lambda count: [
            "train",
            f"--steps={count // batch_size}",
            *(f"--{k}={v}" for k, v in options.items()),
        ],
        lambda count: build_notebook_cell(
            config.quick,
            "from cotlen.tasks import Arithmetic",
            "from cotlen.training.settings import Lessons, Recipe, Run, Size",
            f"store.train({_disable_curriculum(run, count // batch_size)!r})",
        ),
        IMPORTS,
    )
    return time_case(case, config)
