"""Training examples, generated one block of steps at a time and packed into flat batches.

A block's examples are sorted by length into buckets. A batch takes the same number from each bucket, so it
mixes lengths with almost no padding. Attention runs per bucket, and all other layers on one flat buffer.
"""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from loky import ProcessPoolExecutor, cpu_count
from numpy.typing import NDArray

from cotlen.tasks.chains import Role, build_reference_chains
from cotlen.tasks.splits import sample_training_questions
from cotlen.tasks.task import PAD
from cotlen.training.settings import Run

STEPS_PER_BLOCK = 50
_MAX_WORKERS = 8


@dataclass(frozen=True)
class Batch:
    inputs: NDArray[np.int32]  # (2, tokens): token and position
    scored: NDArray[np.int32]  # (3, scored tokens): index into the inputs, next token, and its role
    buckets: list[tuple[int, int]]  # (examples, length) of each bucket, in order


def _sample_cells(
    run: Run, rng: np.random.Generator, count: int, progress: float
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return the difficulties and step sizes of `count` examples, at `progress` through the curriculum."""
    task = run.task
    lessons = run.lessons
    recipe = run.recipe
    curriculum_fraction = min(1.0, progress / recipe.curriculum) if recipe.curriculum else 1.0
    max_step = 1 + int(curriculum_fraction * (task.max_step - 1))
    initial_max_difficulty = min(task.max_difficulty, task.min_difficulty + recipe.initial_difficulty_span)
    difficulty = rng.integers(
        task.min_difficulty,
        initial_max_difficulty
        + int(curriculum_fraction * (task.max_difficulty - initial_max_difficulty))
        + 1,
        count,
    )
    if easy_probability := recipe.easy_fraction * max(0.0, 1 - 2 * curriculum_fraction):
        difficulty[rng.random(count) < easy_probability] = task.min_difficulty
    if lessons.step_sizes is None:
        step = rng.integers(1, max_step + 1, count)
    else:
        step = np.array(lessons.step_sizes)[difficulty - task.min_difficulty].clip(max=max_step)
        if curriculum_fraction < 1:  # without small initial steps, half of the seeds stay on the loss plateau
            step = rng.integers(1, step + 1)
    return difficulty, step


def sample_examples(
    run: Run, rng: np.random.Generator, count: int, progress: float = 1.0
) -> tuple[NDArray[np.int32], NDArray[np.int8]]:
    """Return `count` right-padded examples and their token roles. `progress` is the fraction of steps done."""
    task = run.task
    lessons = run.lessons
    pad = task.ids[PAD]
    difficulty, step = _sample_cells(run, rng, count, progress)
    tokens = np.full((count, run.max_chain_length), pad, np.int32)
    roles = np.zeros(tokens.shape, np.int8)
    for level in np.unique(difficulty):
        rows = np.flatnonzero(difficulty == level)
        questions = sample_training_questions(task, rng, int(level), len(rows))
        for step_size in np.unique(step[rows]):
            is_selected = step[rows] == step_size
            error_offsets = None
            if lessons.error_rate:
                shape = (is_selected.sum(), level)
                error_offsets = rng.integers(1, task.values, shape) * (rng.random(shape) < lessons.error_rate)
                if lessons.repeat_only:  # this offset is 0 modulo `task.values`
                    error_offsets[error_offsets > 0] = task.values
            chains = build_reference_chains(task, questions[is_selected], int(step_size), error_offsets)
            tokens[rows[is_selected], : len(chains.roles)] = chains.tokens
            roles[rows[is_selected], : len(chains.roles)] = chains.roles
    if lessons.error_rate or not task.has_fixed_layout:  # move the inner padding to the end
        roles[tokens == pad] = Role.PROMPT
        order = np.argsort(tokens == pad, axis=1, kind="stable")
        tokens, roles = np.take_along_axis(tokens, order, 1), np.take_along_axis(roles, order, 1)
    return tokens, roles


def _plan_block(run: Run, index: int) -> tuple[np.random.Generator, int, float]:
    """Return the generator of block `index`, its example count, and the fraction of steps that precede it."""
    recipe = run.recipe
    first_step = index * STEPS_PER_BLOCK
    example_count = min(STEPS_PER_BLOCK, recipe.steps - first_step) * recipe.batch_size
    return np.random.default_rng([run.seed, index]), example_count, first_step / recipe.steps


def count_examples(run: Run, step_size: int) -> int:
    """Count the training examples of `run` that have `step_size`, without building them."""
    blocks = (_plan_block(run, index) for index in range(math.ceil(run.recipe.steps / STEPS_PER_BLOCK)))
    return sum(int((_sample_cells(run, *block)[1] == step_size).sum()) for block in blocks)


def build_block(run: Run, index: int) -> list[Batch]:
    """Return the batches from step `index * STEPS_PER_BLOCK`. They depend only on `run` and `index`."""
    recipe = run.recipe
    rng, example_count, progress = _plan_block(run, index)
    steps = example_count // recipe.batch_size
    tokens, roles = sample_examples(run, rng, example_count, progress)
    lengths = (tokens != run.task.ids[PAD]).sum(axis=1)
    order = np.argsort(lengths, kind="stable") if recipe.bucket_count > 1 else np.arange(len(lengths))
    bucket_rows = [rng.permutation(bucket) for bucket in order.reshape(recipe.bucket_count, steps, -1)]
    position_offsets = rng.integers(run.context, size=len(tokens))
    if not run.lessons.shift_positions:
        position_offsets[:] = 0

    def pack_batch(rows: NDArray[np.intp]) -> Batch:
        """Pack one step's example indices `rows` (buckets, examples)."""
        widths = lengths[rows].max(axis=1) - 1  # the last token is a target only
        columns = np.arange(widths.max())
        flat_rows = rows.ravel()
        is_input = columns < widths.repeat(rows.shape[1])[:, None]
        sequences = tokens[flat_rows, : len(columns) + 1]
        role = roles[flat_rows, 1 : len(columns) + 1][is_input]
        position = (position_offsets[flat_rows, None] + columns)[is_input] % run.context
        scored = np.flatnonzero(role)
        return Batch(
            np.array([sequences[:, :-1][is_input], position], np.int32),
            np.array([scored, sequences[:, 1:][is_input][scored], role[scored]], np.int32),
            [(rows.shape[1], width) for width in widths.tolist()],
        )

    return [pack_batch(rows) for rows in np.stack(bucket_rows, axis=1)]


def prefetch_batches(run: Run, indices: range) -> Iterator[list[Batch]]:
    """Yield the blocks at `indices` in order, built by worker processes since one core cannot feed a GPU."""
    worker_count = min(_MAX_WORKERS, cpu_count())
    with ProcessPoolExecutor(worker_count, timeout=30) as pool:  # idle workers exit, even after a SIGKILL
        futures = deque(pool.submit(build_block, run, index) for index in indices[1 : worker_count + 1])
        yield from (build_block(run, index) for index in indices[:1])
        for index in indices[worker_count + 1 :]:
            futures.append(pool.submit(build_block, run, index))
            yield futures.popleft().result()
        yield from (future.result() for future in futures)
