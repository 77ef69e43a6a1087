"""`evaluate_task` on a task that the package does not know."""

from dataclasses import dataclass

import numpy as np
import polars as pl
import pytest

from cotlen import peaks, store
from cotlen.errors import CotlenError
from cotlen.jobs import training
from cotlen.stats.estimates import GridOutcomes
from cotlen.studies import SETUPS, custom_task, evaluate_task
from cotlen.tasks import Task

SMOKE_RUN = SETUPS["smoke"].base


@dataclass(frozen=True)
class RunningMaximum(Task):
    """The answer is nearly always 4, so guessing scores far above one in five."""

    values = 5

    def questions(self, rng, difficulty, count):
        return rng.integers(self.values, size=(count, difficulty + 1))

    def steps(self, questions, step):
        return [
            (questions[:, start : start + step], questions[:, : start + step].max(axis=1, keepdims=True))
            for start in range(1, questions.shape[1], step)
        ]


@dataclass(frozen=True)
class LastNumber(RunningMaximum):
    def steps(self, questions, step):
        return [(numbers, numbers[:, -1:]) for numbers, _ in super().steps(questions, step)]


def test_a_stall_is_reported_and_withholds_the_verdict(in_process_jobs):
    task = LastNumber(1, 8, 4)
    report = evaluate_task(task, (3, 4), question_count=12, size=SMOKE_RUN.size, recipe=SMOKE_RUN.recipe)
    assert (report.stalled_seeds, report.finding.verdict) == ((3, 4), "inconclusive")
    assert "stalled for seed 3 and 4" in str(report)
    assert report.outcomes.values.shape == (2, 3, 4, 12)
    assert report.plot_accuracy().axes[0].get_title() == "Inconclusive (training stalled)"


@pytest.mark.parametrize(
    ("task_type", "accuracies", "stalled_seed", "expected"),
    [
        (LastNumber, [0.5, 0.9, 0.7, 0.5], None, "Inverted U. "),
        (LastNumber, [0.9, 0.7, 0.6, 0.5], None, "No inverted U. "),
        (LastNumber, [0.9, 0.7, 0.6, 0.5], 2, "Inconclusive: training stalled for seed 2,"),
        (RunningMaximum, [0.5, 0.9, 0.7, 0.5], None, "Inconclusive: at T = 12, the model is near chance"),
    ],
)
def test_the_verdict_follows_the_true_curve(monkeypatch, task_type, accuracies, stalled_seed, expected):
    def simulate_table(job):
        step_size, question = np.indices((4, 300)).reshape(2, -1) + np.array([[1], [0]])
        correct = np.random.default_rng(job.run.seed).random(1200) < np.array(accuracies)[step_size - 1]
        columns = {"step_size": step_size, "question": question, "requested_length": 12 // step_size}
        return pl.DataFrame(
            columns | {"correct": correct, "model": job.model, "seed": job.run.seed, "difficulty": 12}
        )

    def simulate_record(job):
        settings = {"size": {"layers": 2, "width": 64, "heads": 4}}
        return {"settings": settings, "hardware": "a CPU", "stalled": job.run.seed == stalled_seed}

    monkeypatch.setattr(custom_task, "run_jobs", lambda *_: None)
    monkeypatch.setattr(training.TrainJob, "read_table", simulate_table)
    monkeypatch.setattr(training.TrainJob, "read_record", simulate_record)
    assert str(evaluate_task(task_type(1, 12, 4), difficulties=[12])).startswith(expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"task": LastNumber}, "instance of a Task"),
        ({"seeds": (1, 1)}, "distinct seeds"),
        ({"seeds": ()}, "distinct seeds"),
        ({"question_count": 1}, "4 or more"),
        ({"task": LastNumber(max_step=2)}, "three chain lengths"),
        ({"difficulties": [2]}, "questions"),
    ],
)
def test_invalid_settings_are_refused_before_training(arguments, message):
    with pytest.raises(CotlenError, match=message):
        evaluate_task(**{"task": LastNumber()} | arguments)
    assert not store.list_run_directories()


def test_the_interval_of_a_best_length_stays_within_the_tested_lengths():
    """One seed peaks at each end, so the t interval of the two is far wider than the grid."""
    values = np.array([[1, 0, 0, 0], [0, 0, 0, 1]], float)[:, None, :, None].repeat(4, axis=-1)
    outcomes = GridOutcomes(values, np.array([12]), np.arange(1, 5), np.array([[12, 6, 4, 3]]))
    for estimate in (
        peaks.best_length(outcomes),
        peaks.estimate_fitted_length(outcomes),
        peaks.estimate_mean_log_length(outcomes).transform(np.exp2),
    ):
        assert np.ravel(estimate.interval) == pytest.approx([3, 12])
