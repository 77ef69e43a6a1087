from dataclasses import replace

import numpy as np
import pytest

from cotlen.tasks import Arithmetic, DigitTriangle
from cotlen.tasks.chains import Role, build_reference_chains
from cotlen.tasks.task import PAD
from cotlen.training.batches import build_block, count_examples, prefetch_batches, sample_examples
from cotlen.training.settings import PAPER_RECIPE, Lessons, Recipe, Run

RUN = Run(recipe=Recipe(curriculum=0.0))
TASK = RUN.task


def test_the_loss_covers_exactly_what_follows_the_question():
    batch = build_block(RUN, 0)[7]
    targets = np.full(batch.inputs.shape[1], -1)
    targets[batch.scored[0]] = batch.scored[1]
    starts = np.flatnonzero(batch.inputs[1] == 0)
    assert len(starts) == RUN.recipe.batch_size == sum(rows for rows, _ in batch.buckets)
    for inputs, expected in zip(
        np.split(batch.inputs[0], starts[1:]), np.split(targets, starts[1:]), strict=True
    ):
        go = list(inputs).index(TASK.ids["<GO>"])
        reference = build_reference_chains(
            TASK, inputs[None, :go], int(TASK.vocabulary[inputs[go + 1]].strip("<>"))
        ).tokens[0]
        assert (expected[:go] == -1).all()
        assert expected[expected >= 0].tolist() == reference[go + 1 :].tolist()


@pytest.mark.parametrize(
    ("recipe", "minimum", "maximum"), [(RUN.recipe, 0, 0.02), (replace(PAPER_RECIPE, steps=3), 0.4, 1)]
)
def test_bucketing_removes_nearly_all_padding(recipe, minimum, maximum):
    tokens = np.concatenate([batch.inputs[0] for batch in build_block(Run(recipe=recipe), 0)])
    assert minimum <= (tokens == TASK.ids[PAD]).mean() < maximum


def test_the_curriculum_grows_to_the_full_ranges():
    for progress, max_difficulty, max_step in ((0.0, 5, 1), (0.3, 20, 10)):
        tokens, roles = sample_examples(Run(), np.random.default_rng(0), 2000, progress)
        assert (roles == Role.CONTROL).argmax(axis=1).max() == 2 * max_difficulty + 2
        assert tokens[roles == Role.CONTROL].max() == TASK.get_control_token(max_step)


def test_a_fixed_step_size_for_each_difficulty():
    run = Run(Arithmetic(2, 4, 3), lessons=Lessons(step_sizes=(1, 3, 2)))
    tokens, roles = sample_examples(run, np.random.default_rng(0), 200)
    difficulty = (roles == Role.CONTROL).argmax(axis=1) // 2 - 1
    pairs = {
        (T, run.task.vocabulary[c]) for T, c in zip(difficulty, tokens[roles == Role.CONTROL], strict=True)
    }
    assert pairs == {(2, "<1>"), (3, "<3>"), (4, "<2>")}


def test_errors_are_injected_at_error_rate_without_inner_padding():
    tokens, roles = sample_examples(Run(lessons=Lessons(error_rate=0.3)), np.random.default_rng(0), 3000)
    assert (roles == Role.INJECTED_ERROR).sum() / (roles == Role.SUBANSWER).sum() == pytest.approx(
        0.3, abs=0.02
    )
    assert (np.diff((tokens == TASK.ids[PAD]).astype(int), axis=1) >= 0).all()
    assert (roles[tokens == TASK.ids[PAD]] == Role.PROMPT).all()


def test_shifted_positions_are_nearly_uniform():
    def measure_uniformity(run):
        positions = np.concatenate([batch.inputs[1, batch.scored[0]] for batch in build_block(run, 0)])
        counts = np.bincount(positions, minlength=run.context)[10:-1]
        return counts.min() / counts.max()

    assert measure_uniformity(RUN) < 0.05
    assert measure_uniformity(replace(RUN, lessons=Lessons(shift_positions=True))) > 0.75


def test_prefetched_blocks_equal_direct_blocks_in_order():
    run, indices = Run(Arithmetic(1, 5, 3), recipe=Recipe(batch_size=2, bucket_count=2)), range(3, 10)
    for index, block in zip(indices, prefetch_batches(run, indices), strict=True):
        assert np.array_equal(block[-1].inputs, build_block(run, index)[-1].inputs)


def test_each_block_and_seed_has_new_examples():
    blocks = [build_block(RUN, 0), build_block(RUN, 1), build_block(replace(RUN, seed=1), 0)]
    assert len({block[0].inputs.tobytes() for block in blocks}) == 3


def test_fixed_step_sizes_are_mixed_with_smaller_ones_during_the_curriculum():
    run = Run(Arithmetic(4, 4, 3), lessons=Lessons(step_sizes=(3,)))
    tokens, roles = sample_examples(run, np.random.default_rng(0), 50, progress=0.2)
    assert {run.task.vocabulary[token] for token in tokens[roles == Role.CONTROL]} == {"<1>", "<2>"}


@pytest.mark.parametrize(
    ("progress", "expected"), [(0.0, 0.6 + 0.4 / 5), (0.075, 0.3 + 0.7 / 8), (0.15, 1 / 12), (1.0, 1 / 20)]
)
def test_the_extra_one_operator_questions_end_halfway_through_the_curriculum(progress, expected):
    _, roles = sample_examples(Run(), np.random.default_rng(0), 8000, progress)
    assert np.mean((roles == Role.CONTROL).argmax(axis=1) == 4) == pytest.approx(expected, abs=0.02)


def test_the_repeat_control_has_the_layout_of_the_errors_and_none_of_them():
    (tokens, roles), (repeat_tokens, repeat_roles) = (
        sample_examples(Run(lessons=Lessons(error_rate=0.3, repeat_only=flag)), np.random.default_rng(0), 200)
        for flag in (False, True)
    )
    assert (roles == repeat_roles).all()
    assert ((tokens != repeat_tokens) == (roles == Role.INJECTED_ERROR)).all()
    is_answer = np.isin(roles, (Role.INJECTED_ERROR, Role.SUBANSWER))
    is_first_try = roles[is_answer] == Role.INJECTED_ERROR
    answers = repeat_tokens[is_answer]
    assert is_first_try.any() and (answers[is_first_try] == answers[np.roll(is_first_try, 1)]).all()


def test_digit_triangles_have_no_inner_padding():
    task = DigitTriangle(2, 16, 4)
    tokens, roles = sample_examples(Run(task), np.random.default_rng(0), 100)
    is_padding = tokens == task.ids["<PAD>"]
    assert (np.sort(is_padding, axis=1) == is_padding).all()
    assert (roles[is_padding] == Role.PROMPT).all()
    assert (tokens[np.arange(100), (~is_padding).sum(axis=1) - 1] == task.ids["<END>"]).all()


def test_the_example_count_of_a_step_size_is_that_of_the_batches():
    run = Run(Arithmetic(1, 6, 3), recipe=Recipe(steps=120, batch_size=4, bucket_count=2, curriculum=0.9))
    tokens = np.concatenate([batch.inputs[0] for index in range(3) for batch in build_block(run, index)])
    for step_size in run.task.step_sizes:
        assert count_examples(run, step_size) == (tokens == run.task.get_control_token(step_size)).sum()
