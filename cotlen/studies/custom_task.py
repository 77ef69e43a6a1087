"""The test of the inverted U on a task that the user defines."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np
import polars as pl

from cotlen import peaks
from cotlen.errors import require
from cotlen.jobs.scheduler import run_jobs
from cotlen.stats.estimates import Estimate, Floats, GridOutcomes
from cotlen.stats.verdicts import Finding
from cotlen.stats.wording import format_sentence, join_words
from cotlen.studies.base import StudyResult
from cotlen.studies.peak_claims import PEAK_MARGIN_WORDING, evaluate_inverted_u
from cotlen.studies.setups import Setup
from cotlen.studies.single_run import build_grid
from cotlen.tasks import Task
from cotlen.training.settings import Recipe, Run, Size

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_VERDICT_LABELS = {
    "reproduced": "Inverted U",
    "not reproduced": "No inverted U",
    "inconclusive": "Inconclusive",
}


@dataclass(frozen=True)
class TaskReport:
    """The result of `evaluate_task`. `str(report)` gives the verdict in words.

    Attributes:
        finding: The `verdict`, the peak's margin as `estimate` and `interval`, and the `reason` if it is
            inconclusive. "reproduced" means that accuracy is an inverted U.
        stalled_seeds: The seeds whose training stalled. If there are any, the verdict is inconclusive.
        samples: The sample table of every seed.
        outcomes: The same outcomes by seed, difficulty, step size and question.
        chance_accuracies: The accuracy of always giving the most frequent answer, at each difficulty.
        method: The end of a caption, with the sample size and the hardware.
    """

    finding: Finding
    stalled_seeds: tuple[int, ...]
    samples: pl.DataFrame
    outcomes: GridOutcomes
    chance_accuracies: Floats
    method: str

    def estimate_best_lengths(self) -> Estimate:
        """Estimate N* at each difficulty, by the fit that the book uses."""
        return peaks.estimate_fitted_length(self.outcomes)

    def plot_accuracy(self) -> "Figure":
        """Plot accuracy against chain length, with a curve for each difficulty and the verdict as the title."""
        from cotlen.plots import plot_accuracy_by_difficulty

        figure = plot_accuracy_by_difficulty(self.outcomes, chance=float(self.chance_accuracies.mean()))
        stall_note = " (training stalled)" if self.stalled_seeds else ""
        figure.axes[0].set_title(_VERDICT_LABELS[self.finding.verdict] + stall_note)
        return figure

    def __str__(self) -> str:
        finding = self.finding
        assert finding.estimate is not None
        margin = format_sentence(PEAK_MARGIN_WORDING, finding.estimate, finding.interval)
        reason = f": {finding.reason}" if finding.reason else ""
        return f"{_VERDICT_LABELS[finding.verdict]}{reason}. {margin}"


def _require_three_lengths(task: Task, difficulties: Sequence[int]) -> None:
    for difficulty in difficulties:
        question = task.questions(np.random.default_rng(0), difficulty, 1)
        lengths = sorted({len(task.steps(question, step_size)) for step_size in task.step_sizes})
        require(
            len(lengths) >= 3,
            f"a peak needs three chain lengths, but difficulty {difficulty} has only {lengths}: "
            "raise difficulties or the task's max_step",
        )


def evaluate_task(
    task: Task,
    seeds: Sequence[int] = (0, 1, 2, 3, 4),
    *,
    difficulties: Sequence[int] | None = None,
    question_count: int = 300,
    size: Size | None = None,
    recipe: Recipe | None = None,
    device: Literal["cpu", "cuda"] = "cpu",
) -> TaskReport:
    """Train a model on `task` for each seed, and test whether its accuracy peaks at a middle chain length.

    The test is the scorecard's. Seeds train in parallel, and the store keeps them, so more can be added later.

    Args:
        task: An instance of a `Task` subclass.
        seeds: The training seeds. A verdict needs at least two.
        difficulties: The values of T to test. By default, 60%, 75% and 90% of the task's `max_difficulty`.
        question_count: The number of test questions for each difficulty and step size.
        size: The model's architecture. By default, `Size()`.
        recipe: The hyperparameters. By default, `Recipe()`.
        device: Where the models train.
    """
    require(isinstance(task, Task), f"task must be an instance of a Task subclass, got {task!r}")
    require(0 < len(seeds) == len(set(seeds)), f"seeds must be one or more distinct seeds, got {seeds}")
    require(question_count >= 4, f"question_count must be 4 or more, got {question_count}")
    base = Run(task, size or Size(), recipe or Recipe(), device=device)
    grid = build_grid(
        task, None if difficulties is None else tuple(sorted(difficulties)), None, question_count
    )
    grid.validate(task, base.context)
    _require_three_lengths(task, grid.difficulties)
    setup = Setup(base, grid.difficulties, question_count, tuple(seeds))
    chance_accuracies = setup.compute_chance_accuracies()

    jobs = setup.build_jobs(base.size)
    run_jobs(jobs, "Training")
    result = StudyResult.from_jobs(type(task).__name__, "laptop" if device == "cpu" else "gpu", jobs)

    stalled_seeds = tuple(run["seed"] for run in result.runs if run["stalled"])
    limitation = None
    if stalled_seeds:
        limitation = (
            f"training stalled for seed {join_words(list(map(str, stalled_seeds)))}, whose model gets many steps "
            "wrong (train for more steps, or lower the task's max_step)"
        )
    finding = evaluate_inverted_u(result, "inverted-u", base.size, chance_accuracies, limitation=limitation)
    return TaskReport(
        finding,
        stalled_seeds,
        result.samples,
        result.cells(base.size),
        chance_accuracies,
        result.describe_method(base.size),
    )
