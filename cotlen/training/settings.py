"""The settings of training and evaluation. This module does not import torch."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, get_args

import numpy as np

from cotlen.errors import require, require_positive_fields
from cotlen.model.config import Size
from cotlen.tasks import Arithmetic, Task
from cotlen.tasks.caching import cache_for_built_in_tasks
from cotlen.tasks.chains import build_reference_chains
from cotlen.tasks.splits import Split, get_held_out_questions
from cotlen.utils.serialization import neutral, stored_as

__all__ = ["BASIC_RECIPE", "FineTuning", "Grid", "Lessons", "Recipe", "Run", "Size"]

Skill = Literal["adding", "copying"]

MAX_CONTEXT = 8192
MAX_CHAINS = 1_000_000


@dataclass(frozen=True)
class Recipe:
    """The training hyperparameters. The defaults are the fast recipe, and `PAPER_RECIPE` is the authors'.

    Attributes:
        steps: The number of optimizer steps.
        batch_size: Examples per step.
        bucket_count: Length buckets per batch. With 1, a random batch is padded to its longest example.
        optimizer: With "soap", SOAP updates the matrices and AdamW the vectors.
        learning_rate: AdamW's peak learning rate.
        soap_learning_rate: SOAP's peak learning rate at width 64. It is divided by sqrt(width / 64).
        precondition_frequency: Steps between updates of SOAP's eigenbases.
        schedule: The decay of both learning rates.
        warmup_steps: Steps over which the learning rates rise linearly.
        initialization: "sinusoidal" has sinusoidal positions and width-dependent scales. "fourier" also gives
            each number features of its residues modulo 2 and 5. "gpt2" is GPT-2's initialization.
        answer_weight: The loss weight of a sub-answer token. Other tokens have weight 1.
        curriculum: The fraction of the steps over which T and t grow to their maxima.
        dropout: The dropout probability.
        initial_difficulty_span: How far T exceeds its minimum at the start of the curriculum. A model that
            sees only short questions learns to copy from fixed positions.
        easy_fraction: The initial fraction of examples that are forced to the minimum T. It falls to 0 halfway
            through the curriculum. Without them, a model can stay on a plateau and never learn to add.
        max_gradient_norm: The norm at which the gradient is clipped.
        decay_fraction: The fraction of the steps over which the linear schedule falls to 0.
        final_lr_fraction: The fraction of the peak at which the cosine schedule ends.
        adamw_betas: The decay rates of AdamW's moments.
        weight_decay: The weight decay of the matrices, where AdamW updates them.
        soap_betas: The decay rates of SOAP's moments. They are low because the curriculum shifts the data.
        soap_covariance_decay: The decay rate of SOAP's gradient covariances.
        soap_update_clip: The bound on each rotated coordinate of SOAP's normalised update.
        embedding_lr_multiplier: Multiplies SOAP's learning rate for both embeddings.
        query_key_lr_multiplier: The same for queries and keys.
        mlp_lr_multiplier: The same for the MLPs.
        last_mlp_lr_multiplier: A further multiplier for the last layer's MLP, which computes the sums.
        early_output_lr_multiplier: A further multiplier for the output projection of every other MLP. If that
            grows quickly, it overwrites the token embeddings, and copying is not learnt.
    """

    steps: int = 1800
    batch_size: int = stored_as("batch", 40)
    bucket_count: int = stored_as("groups", 10)
    optimizer: Literal["soap", "adamw"] = stored_as("optimiser", "soap")
    learning_rate: float = stored_as("rate", 3e-3)
    soap_learning_rate: float = stored_as("matrix_rate", 3e-3)
    precondition_frequency: int = stored_as("refresh", 5)
    schedule: Literal["linear", "cosine"] = "linear"
    warmup_steps: int = stored_as("warmup", 100)
    initialization: Literal["fourier", "sinusoidal", "gpt2"] = stored_as(
        "start", "fourier", values={"sinusoidal": "waves"}
    )
    answer_weight: float = 3.0
    curriculum: float = 0.3
    dropout: float = 0.0
    max_gradient_norm: float = neutral(1.0)
    decay_fraction: float = neutral(0.6)
    final_lr_fraction: float = neutral(0.1)
    adamw_betas: tuple[float, float] = neutral((0.9, 0.98))
    weight_decay: float = neutral(0.05)
    soap_betas: tuple[float, float] = neutral((0.85, 0.95))
    soap_covariance_decay: float = neutral(0.9)
    soap_update_clip: float = neutral(2.0)
    embedding_lr_multiplier: float = neutral(0.5)
    query_key_lr_multiplier: float = neutral(0.5, default=1.0)
    mlp_lr_multiplier: float = neutral(1.5)
    last_mlp_lr_multiplier: float = neutral(1.0, default=2.7)
    early_output_lr_multiplier: float = neutral(1.0, default=0.35)
    initial_difficulty_span: int = neutral(2, default=4)
    easy_fraction: float = neutral(0.0, default=0.6)

    def __post_init__(self) -> None:
        require_positive_fields(
            self, "steps", "batch_size", "bucket_count", "learning_rate", "soap_learning_rate"
        )
        require_positive_fields(self, "precondition_frequency", "warmup_steps")
        require_positive_fields(
            self, "answer_weight", "max_gradient_norm", "decay_fraction", "soap_update_clip"
        )
        for decay in (*self.adamw_betas, *self.soap_betas, self.soap_covariance_decay):
            require(0 <= decay < 1, f"betas and soap_covariance_decay must be in [0, 1), got {decay}")
        require(
            self.batch_size % self.bucket_count == 0,
            f"batch_size {self.batch_size} is not a multiple of bucket_count {self.bucket_count}",
        )
        require(0 <= self.curriculum <= 1, f"curriculum must be in [0, 1], got {self.curriculum}")
        require(0 <= self.easy_fraction <= 1, f"easy_fraction must be in [0, 1], got {self.easy_fraction}")
        require(
            self.initial_difficulty_span >= 0,
            f"initial_difficulty_span must be 0 or more, got {self.initial_difficulty_span}",
        )
        require(0 <= self.dropout < 1, f"dropout must be in [0, 1), got {self.dropout}")
        choices = {
            "optimizer": ("soap", "adamw"),
            "schedule": ("linear", "cosine"),
            "initialization": ("fourier", "sinusoidal", "gpt2"),
        }
        for name, allowed in choices.items():
            require(
                getattr(self, name) in allowed,
                f"{name} must be one of {allowed}, got {getattr(self, name)!r}",
            )

    def get_lr_multiplier(self, step: int) -> float:
        """Return the learning rate at `step`, as a fraction of its peak."""
        if self.schedule == "linear":
            return min((step + 1) / self.warmup_steps, 1.0, (1 - step / self.steps) / self.decay_fraction)
        if step < self.warmup_steps:
            return (step + 1) / self.warmup_steps
        cosine = math.cos(math.pi * (step - self.warmup_steps) / (self.steps - self.warmup_steps))
        return (1 + self.final_lr_fraction) / 2 + (1 - self.final_lr_fraction) / 2 * cosine


# SOAP and a curriculum, with one learning rate for all layers. It is slower than the default, and can stall.
BASIC_RECIPE = Recipe(
    steps=2000,
    soap_learning_rate=4e-3,
    warmup_steps=200,
    initialization="sinusoidal",
    query_key_lr_multiplier=0.5,
    last_mlp_lr_multiplier=1.0,
    early_output_lr_multiplier=1.0,
    initial_difficulty_span=2,
    easy_fraction=0.0,
)
PAPER_RECIPE = replace(
    BASIC_RECIPE,
    steps=25_000,
    batch_size=256,
    bucket_count=1,
    optimizer="adamw",
    learning_rate=1e-4,
    schedule="cosine",
    warmup_steps=50,
    initialization="gpt2",
    answer_weight=1.0,
    curriculum=0.0,
    dropout=0.1,
)


@dataclass(frozen=True)
class Lessons:
    """The distribution of training chains. The defaults are correct chains of every step size.

    Attributes:
        step_sizes: One t for each difficulty, in place of a random one.
        error_rate: The fraction of steps that are answered wrongly and then repaired.
        train_on_errors: Whether those wrong answers are in the loss.
        shift_positions: Whether each example starts at a random position, modulo the context.
        repeat_only: Whether those steps are written twice with no error, as a control for the repetition.
    """

    step_sizes: tuple[int, ...] | None = neutral(None)
    error_rate: float = stored_as("slip_rate", neutral(0.0))
    train_on_errors: bool = stored_as("learn_slips", neutral(True))
    shift_positions: bool = neutral(False)
    repeat_only: bool = neutral(False)

    def __post_init__(self) -> None:
        require(0 <= self.error_rate < 1, f"error_rate must be in [0, 1), got {self.error_rate}")


@dataclass(frozen=True)
class FineTuning:
    """Training that starts from a finished model, and improves one of its skills.

    The tokens of the other skill are trained on that model's own predictions, which holds that skill where it was.

    Attributes:
        skill: "adding" trains the sub-answers, and "copying" all other tokens of a chain.
        base_recipe: The recipe of the finished model. Its other settings are those of the fine-tuning run.
    """

    skill: Skill
    base_recipe: Recipe

    def __post_init__(self) -> None:
        require(self.skill in get_args(Skill), f"the skill must be adding or copying, got {self.skill!r}")


@cache_for_built_in_tasks
def _measure_longest_chain(task: Task, has_errors: bool) -> int:
    question = task.questions(np.random.default_rng(0), task.max_difficulty, 1)
    error_offsets = np.ones((1, task.max_difficulty), np.int64) if has_errors else None
    return max(len(build_reference_chains(task, question, t, error_offsets).roles) for t in task.step_sizes)


@cache_for_built_in_tasks
def _measure_chains(task: Task, difficulty: int, grid: "Grid") -> dict[int, int]:
    """Return the token count at each step size of `grid`. Raises `CotlenError` if its split has too few questions."""
    question = get_held_out_questions(task, difficulty, grid.questions, grid.split)[:1]
    step_sizes = grid.step_sizes or (task.max_step,)
    return {step: len(build_reference_chains(task, question, step).roles) for step in step_sizes}


@dataclass(frozen=True)
class Run:
    """The settings that determine one trained model.

    Attributes:
        task: The source of questions and chains.
        size: The model's architecture.
        recipe: The hyperparameters.
        lessons: The distribution of training chains.
        seed: Seeds the initial weights, the data and dropout.
        device: Where the model trains.
        parents: The keys of the runs whose results chose these settings.
        fine_tuning: If it is given, `recipe` continues the training of another run.
    """

    task: Task = field(default_factory=Arithmetic)
    size: Size = field(default_factory=Size)
    recipe: Recipe = field(default_factory=Recipe)
    lessons: Lessons = field(default_factory=Lessons)
    seed: int = 0
    device: Literal["cpu", "cuda"] = "cpu"
    parents: tuple[str, ...] = neutral(())
    fine_tuning: FineTuning | None = neutral(None)

    def __post_init__(self) -> None:
        require(self.device in ("cpu", "cuda"), f"the device must be cpu or cuda, got {self.device!r}")
        require(0 <= self.seed < 2**63, f"the seed must be in 0..2^63 - 1, got {self.seed}")
        require(self.context <= MAX_CONTEXT, f"{self.context} positions are over the limit of {MAX_CONTEXT}")
        require(
            self.max_chain_length <= self.context,
            f"the longest chain has {self.max_chain_length} tokens, more than the context of {self.context}",
        )
        if self.lessons.step_sizes is not None:
            count = len(self.task.difficulties)
            require(
                len(self.lessons.step_sizes) == count,
                f"step_sizes needs one t for each of {count} difficulties",
            )
            for step in self.lessons.step_sizes:
                self.task.get_control_token(step)

    @property
    def base(self) -> "Run | None":
        """The run whose model this one fine-tunes, if any."""
        if self.fine_tuning is None:
            return None
        return replace(self, recipe=self.fine_tuning.base_recipe, fine_tuning=None)

    @cached_property
    def max_chain_length(self) -> int:
        """The token count of the longest training example."""
        return _measure_longest_chain(self.task, self.lessons.error_rate > 0)

    @property
    def context(self) -> int:
        return self.max_chain_length if self.size.context is None else self.size.context

    @property
    def precision(self) -> str:
        """The precision in the run's key. Like other hardware differences, a GPU's float16 fallback keeps the key."""
        return "bfloat16" if self.device == "cuda" else "float32"

    @property
    def is_single_threaded(self) -> bool:
        """Whether training uses one CPU thread, which makes the weights independent of the core count."""
        return self.device == "cpu" and self.size.width < 256


@dataclass(frozen=True)
class Grid:
    """The evaluation cells: each of `difficulties` at each of `step_sizes`.

    Attributes:
        difficulties: The values of T.
        step_sizes: The forced values of t. If it is empty, the model chooses.
        questions: Distinct questions per cell.
        split: The split that the questions come from.
        temperature: The sampling temperature. 0 is greedy.
        samples: Chains per question and cell.
        seed: Seeds the sampling.
        inject_error: Whether to prompt with the chain up to its middle step, whose sub-answer is made wrong.
        corrupt_history: Whether to score only each chain's second half, after a first half of wrong sub-answers.
        count_false_alarms: Whether `inject_error` also continues each prompt without its error, for comparison.
    """

    difficulties: tuple[int, ...]
    step_sizes: tuple[int, ...]
    questions: int = 1000
    split: Split = "test"
    temperature: float = neutral(0.0)
    samples: int = neutral(1)
    seed: int = neutral(0)
    inject_error: bool = stored_as("plant", neutral(False))
    corrupt_history: bool = neutral(False)
    count_false_alarms: bool = neutral(False)

    def __post_init__(self) -> None:
        require_positive_fields(self, "questions", "samples")
        require(self.questions * self.samples <= MAX_CHAINS, f"a cell cannot have over {MAX_CHAINS:,} chains")
        require(self.difficulties, "a grid needs at least one difficulty")
        require(
            0 <= self.temperature < math.inf, f"the temperature must be 0 or more, got {self.temperature}"
        )
        require(
            self.samples == 1 or self.temperature,
            "greedy samples are identical: samples > 1 needs a temperature above 0",
        )
        require(
            not self.inject_error or self.step_sizes, "inject_error needs a forced step size in step_sizes"
        )
        require(
            not self.corrupt_history or (self.step_sizes and not self.inject_error and not self.temperature),
            "corrupt_history needs forced step_sizes, temperature 0 and inject_error=False",
        )
        require(
            self.inject_error or not self.count_false_alarms, "count_false_alarms needs inject_error=True"
        )
        require(self.seed >= 0, f"the seed must be 0 or more, got {self.seed}")
        for values in (self.difficulties, self.step_sizes):
            require(len(set(values)) == len(values), f"a value is repeated in {values}")

    def validate(self, task: Task, context: int) -> None:
        """Raise `CotlenError` if a cell is invalid for `task` or does not fit in `context` positions."""
        require(
            task.has_fixed_layout or not self.inject_error,
            f"inject_error needs chains of a fixed layout, which {type(task).__name__} lacks",
        )
        for difficulty in self.difficulties:
            require(
                1 <= difficulty <= context,
                f"difficulty T = {difficulty} is outside 1..{context}, the context",
            )
            for step, length in _measure_chains(task, difficulty, self).items():
                require(
                    length <= context,
                    f"T = {difficulty} at t = {step} takes {length} tokens, more than the context of {context}",
                )
