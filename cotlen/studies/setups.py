"""The settings of the arithmetic experiments that the studies share, in each profile."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from cotlen.jobs.training import TrainJob
from cotlen.studies.conditions import ModelId
from cotlen.studies.profiles import Profile
from cotlen.tasks import Arithmetic, Task
from cotlen.tasks.chains import compute_final_answers
from cotlen.tasks.splits import Split, get_held_out_questions
from cotlen.training.settings import BASIC_RECIPE, PAPER_RECIPE, Grid, Recipe, Run, Size


@dataclass(frozen=True)
class Setup:
    """The models, test questions and seeds of a study at one profile."""

    base: Run  # the model of Figure 1a, which the other studies vary
    difficulties: tuple[int, ...]  # for testing; at most 0.9 times the largest training difficulty
    question_count: int  # per cell
    seeds: tuple[int, ...]
    extra_seeds: tuple[int, ...] = ()  # for the base model alone
    basic_recipe: Recipe | None = None  # a second recipe, under which a verdict must keep its sign
    paired_seeds: tuple[int, ...] = ()  # trained with both recipes
    model_sizes: tuple[Size, ...] = ()  # width grows with depth, as in the authors' code
    depths: tuple[Size, ...] = ()  # depth varies at a fixed width
    large_size: Size = field(default_factory=Size)  # 1.5 times the base depth, for Figure 5

    @property
    def hard_difficulties(self) -> tuple[int, ...]:
        """The harder half of the difficulties. On the others a strong model is too near 100% to have a peak."""
        return self.difficulties[len(self.difficulties) // 2 :]

    def with_task(self, task: Task, difficulties: tuple[int, ...], **changes: Any) -> "Setup":
        """Return a copy for `task`, tested at `difficulties`, with `changes` to other fields of the base run."""
        return replace(self, base=replace(self.base, task=task, **changes), difficulties=difficulties)

    def build_grid(self, **changes: Any) -> Grid:
        """Return the grid of every test difficulty and step size, with `changes` to its fields."""
        return replace(Grid(self.difficulties, self.base.task.step_sizes, self.question_count), **changes)

    def build_hard_grid(self) -> Grid:
        """Return a cheaper grid over `hard_difficulties`, for studies of many models."""
        return self.build_grid(difficulties=self.hard_difficulties, questions=min(self.question_count, 500))

    def compute_chance_accuracies(self) -> np.ndarray:
        """Return, for each difficulty, the test accuracy of always giving the most frequent validation answer."""
        task = self.base.task

        def compute_answers(difficulty: int, split: Split) -> np.ndarray:
            return compute_final_answers(
                task, get_held_out_questions(task, difficulty, self.question_count, split)
            )

        accuracies = []
        for difficulty in self.difficulties:
            most_frequent = np.bincount(compute_answers(difficulty, "validation")).argmax()
            accuracies.append(np.mean(compute_answers(difficulty, "test") == most_frequent))
        return np.array(accuracies)

    def build_jobs(self, model: ModelId, grid: Grid | None = None, **changes: Any) -> list[TrainJob]:
        """Return a job labelled `model` for each seed: the base run with `changes`, evaluated on `grid`."""
        return [
            TrainJob(str(model), replace(self.base, seed=seed, **changes), grid or self.build_grid())
            for seed in self.seeds
        ]


def get_paper_size(layers: int) -> Size:
    """Return the authors' model size for `layers`: one attention head of width 64 per layer."""
    return Size(layers, 64 * layers, layers)


# The paper pads each random batch to its longest example. Length buckets halve the cost.
_BUCKETED_PAPER_RECIPE = replace(PAPER_RECIPE, bucket_count=16)
_PAPER = Setup(
    base=Run(Arithmetic(12, 80, 12, spaces=True), get_paper_size(6), _BUCKETED_PAPER_RECIPE, device="cuda"),
    model_sizes=tuple(map(get_paper_size, range(5, 10))),
    depths=tuple(replace(get_paper_size(6), layers=layers) for layers in (5, 6, 9)),
    large_size=get_paper_size(9),
    difficulties=(16, 24, 32, 40, 56, 72),
    question_count=100,
    seeds=(1,),
)

SETUPS: dict[Profile, Setup] = {
    "smoke": Setup(
        base=Run(
            Arithmetic(1, 9, 4),
            Size(1, 16, 2),
            Recipe(steps=20, batch_size=8, bucket_count=2, warmup_steps=5),
        ),
        model_sizes=(Size(1, 16, 2), Size(2, 24, 2)),
        depths=(Size(1, 16, 2), Size(2, 16, 2)),
        large_size=Size(2, 24, 2),
        difficulties=(5, 6, 7, 8),
        question_count=12,
        seeds=(1, 2),
        basic_recipe=replace(BASIC_RECIPE, steps=20, batch_size=8, bucket_count=2, warmup_steps=5),
        paired_seeds=(1, 2),
    ),
    "laptop": Setup(
        base=Run(),
        model_sizes=(Size(), Size(3, 80, 5)),
        depths=(Size(), Size(3)),
        large_size=Size(3, 80, 5),
        difficulties=(6, 9, 12, 15, 18),
        question_count=300,
        seeds=tuple(range(1, 6)),
    ),
    # The fast recipe needs the easy questions that the paper leaves out: its curriculum starts with them.
    "gpu": replace(
        _PAPER,
        base=Run(
            Arithmetic(1, 80, 12),
            get_paper_size(6),
            Recipe(3000, 128, 128, precondition_frequency=20),
            device="cuda",
        ),
        question_count=1000,
        seeds=(1, 2, 3),
    ),
    "paper": _PAPER,
}
# A deeper model on shorter sums, for training that takes away the cue of a token's position.
SHORT_SUMS_SETUP = replace(
    SETUPS["laptop"].with_task(Arithmetic(1, 10, 10), (8, 9), size=Size(3)),
    question_count=500,
    seeds=tuple(range(101, 107)),
)
