"""Evaluate a model on a grid of difficulties and step sizes, with one table row per question and cell.

A greedy chain equals the right one up to the first token that a teacher-forced pass mispredicts. So a grid takes
one such pass, which also gives each step's errors, and decodes only the wrong chains from where they go wrong.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
import polars as pl
import torch
from numpy.typing import NDArray

from cotlen.decode.cache import KVCache, get_max_batch_size
from cotlen.decode.forward import Decoder, cast_for_decoding
from cotlen.decode.generation import DecodeQueue, complete_sequences, generate
from cotlen.model.network import GPT
from cotlen.tasks import Task, Tokens
from cotlen.tasks.chains import (
    Chains,
    Role,
    build_reference_chains,
    compute_final_answers,
    count_repairs,
    extract_final_answers,
    remove_token,
)
from cotlen.tasks.splits import get_held_out_questions
from cotlen.tasks.task import END, EQUALS, PAD, RETRY
from cotlen.training.corruption import evaluate_corrupted_history
from cotlen.training.settings import Grid
from cotlen.utils.progress import ProgressCallback, ignore_progress
from cotlen.utils.serialization import get_stored_name

_TEXT_SAMPLE_COUNT = 2  # chains per cell that are stored as text
_MAX_TOKENS_PER_PASS = {"cpu": 2048, "cuda": 2**18}  # the CPU value fits its caches


@torch.inference_mode()
def evaluate_grid(
    model: GPT, task: Task, grid: Grid, on_progress: ProgressCallback = ignore_progress
) -> pl.DataFrame:
    """Return one row per question and cell of `grid`. `on_progress` receives the fraction completed.

    `correct` grades the decoded final answer, and `exact` the whole chain. With a forced step size, greedy
    decoding and a fixed layout, the table also counts each step's errors under teacher forcing.
    """
    grid.validate(task, model.context)
    model = cast_for_decoding(model.eval())
    if grid.inject_error:
        evaluate_cells = _evaluate_injected_errors
    elif grid.corrupt_history:
        evaluate_cells = evaluate_corrupted_history
    elif grid.step_sizes and grid.temperature == 0 and task.has_fixed_layout:
        evaluate_cells = _evaluate_teacher_forced
    else:
        evaluate_cells = _evaluate_decoded
    tables = []
    name = get_stored_name(type(task)).lower()
    for i, difficulty in enumerate(grid.difficulties, 1):
        questions = get_held_out_questions(task, difficulty, grid.questions, grid.split)
        labels = {"dataset": pl.lit(f"{name}-{difficulty}"), "difficulty": pl.lit(difficulty, pl.Int16)}
        tables += [table.with_columns(**labels) for table in evaluate_cells(model, task, questions, grid)]
        on_progress(i / len(grid.difficulties))
    cell_columns = ["difficulty", "step_size" if grid.step_sizes else "sample"]
    losses = (
        pl.col("^.*_loss$").mean().over(cell_columns)
    )  # only cell means are used, and they compress better
    return (
        pl.concat(tables)
        .sort(*cell_columns, "question", maintain_order=True)
        .with_columns(losses, unit=pl.lit("steps"))
    )


def _evaluate_teacher_forced(model: GPT, task: Task, questions: Tokens, grid: Grid) -> Iterator[pl.DataFrame]:
    """Evaluate greedy chains at forced step sizes, decoding only those with an error.

    A greedy chain equals the reference up to the first token that a teacher-forced pass mispredicts, so
    decoding starts there. The prompt's keys and values are shared by all step sizes.
    """
    references = [build_reference_chains(task, questions, step) for step in grid.step_sizes]
    prompt_length = references[0].prompt_length
    lengths = [reference.tokens.shape[1] for reference in references]
    chains = torch.full((len(references), len(questions), model.context), task.ids[PAD], device=model.device)
    for tokens, reference, length in zip(chains, references, lengths, strict=True):
        tokens[:, :length] = torch.from_numpy(reference.tokens)
    is_mispredicted = torch.zeros_like(chains, dtype=torch.bool)
    losses = torch.zeros_like(chains, dtype=torch.float32)
    capacity = min(get_max_batch_size(model), len(references) * len(questions))
    decoder = Decoder(model)
    queue = DecodeQueue(decoder, chains.flatten(0, 1), task.ids[END], capacity)
    batch_size = max(1, _MAX_TOKENS_PER_PASS[model.device.type] // (max(lengths) - prompt_length))
    batch_size = min(batch_size, capacity, len(questions))
    full_cache = KVCache.zeros(model, batch_size)
    positions = torch.arange(model.context, device=model.device)
    for first_index in range(0, len(questions), batch_size):
        batch = slice(first_index, first_index + batch_size)
        prompts = chains[0, batch, :prompt_length]
        cache = full_cache.slice_rows(0, len(prompts))
        decoder.forward(cache, prompts, 0, cache_only=True)
        for i, length in enumerate(lengths):
            tokens = chains[i, batch]
            inputs, targets = slice(prompt_length, length - 1), slice(prompt_length + 1, length)
            logits = decoder.forward(cache, tokens[:, inputs], prompt_length).float()
            predicted = logits.argmax(-1)
            losses[i, batch, targets] = -logits.log_softmax(-1).gather(-1, tokens[:, targets, None])[..., 0]
            is_mispredicted[i, batch, targets] = predicted != tokens[:, targets]

            has_error, first_error = is_mispredicted[i, batch].max(1)
            rows = torch.nonzero(has_error)[:, 0]
            if len(rows):
                first_error = first_error[rows]
                tokens[rows] = tokens[rows].masked_fill_(positions > first_error[:, None], task.ids[PAD])
                tokens[rows, first_error] = predicted[rows, first_error - targets.start]
                queue.add(i * len(questions) + first_index + rows, first_error + 1, cache, rows)
    queue.flush()
    arrays = (tensor.cpu().numpy() for tensor in (chains, is_mispredicted, losses))
    for reference, decoded, mispredictions, loss in zip(references, *arrays, strict=True):
        yield _build_outcome_table(task, decoded, reference.tokens[:, -2], prompt_length).with_columns(
            exact=~mispredictions.any(1),
            requested_length=pl.lit(reference.steps[-1] + 1, pl.Int16),
            **_compute_step_errors(reference, mispredictions, loss),
        )


def _evaluate_decoded(model: GPT, task: Task, questions: Tokens, grid: Grid) -> Iterator[pl.DataFrame]:
    """Evaluate fully decoded chains: sampled, or at the step size that the model chooses."""
    reference = {step: build_reference_chains(task, questions, step) for step in task.step_sizes}
    prompt_length = reference[1].prompt_length
    gold = compute_final_answers(task, questions)
    exact_chains = [remove_token(task, chains.tokens, PAD) for chains in reference.values()]
    exact_chains = [chains for chains in exact_chains if chains.shape[1] <= model.context]
    for step in grid.step_sizes or (None,):
        for sample in range(grid.samples):
            seed = int(
                np.random.SeedSequence([grid.seed, prompt_length, step or 0, sample]).generate_state(1)[0]
            )
            tokens = generate(model, task, questions, step, temperature=grid.temperature, seed=seed)
            yield _build_outcome_table(task, tokens, gold, prompt_length).with_columns(
                sample=pl.lit(sample, pl.Int16),
                exact=np.any(
                    [(tokens[:, : chain.shape[1]] == chain).all(1) for chain in exact_chains], axis=0
                ),
                requested_length=pl.lit(reference[step].steps[-1] + 1 if step else None, pl.Int16),
            )


def _evaluate_injected_errors(
    model: GPT, task: Task, questions: Tokens, grid: Grid
) -> Iterator[pl.DataFrame]:
    """Continue chains after a wrong sub-answer. `noticed`: the step is repeated; `repaired`: correctly.

    `false_alarm`: the step is repeated after the right sub-answer, and the reference's next step differs from it.
    """
    rng = np.random.default_rng(grid.seed)
    gold = compute_final_answers(task, questions)
    complete = partial(complete_sequences, model, task, temperature=grid.temperature, seed=grid.seed)
    for step in grid.step_sizes:
        reference = build_reference_chains(task, questions, step)
        middle_step = np.flatnonzero(reference.steps[:-1] == reference.steps[-1] // 2)
        prefix_length = int(middle_step[-1]) + 1
        match_repeat = partial(_match_tokens, task, reference.tokens[:, middle_step], prefix_length)
        prefixes = reference.tokens[:, :prefix_length].copy()
        prefixes[:, -1] = (prefixes[:, -1] + rng.integers(1, task.values, len(prefixes))) % task.values
        tokens = complete(prefixes)
        matches = match_repeat(tokens)
        table = _build_outcome_table(task, tokens, gold, reference.prompt_length).with_columns(
            requested_length=pl.lit(reference.steps[-1] + 1, pl.Int16),
            noticed=matches[:, :-1].all(1),
            repaired=matches.all(1),
        )
        if grid.count_false_alarms:
            is_repeated, is_repeated_in_reference = (
                match_repeat(chains)[:, :-1].all(1)
                for chains in (complete(reference.tokens[:, :prefix_length].copy()), reference.tokens)
            )
            table = table.with_columns(false_alarm=is_repeated & ~is_repeated_in_reference)
        yield table


def _match_tokens(task: Task, expected: Tokens, start: int, chains: Tokens) -> NDArray[np.bool_]:
    """Compare `expected` with the tokens of `chains` from index `start`, ignoring <RETRY>."""
    following = np.pad(chains[:, start:], ((0, 0), (0, expected.shape[1])), constant_values=task.ids[PAD])
    return remove_token(task, following, RETRY)[:, : expected.shape[1]] == expected


def _build_outcome_table(
    task: Task, tokens: Tokens, gold: NDArray[np.int64], prompt_length: int
) -> pl.DataFrame:
    answers = extract_final_answers(task, tokens)
    step_counts = (tokens[:, prompt_length:] == task.ids[EQUALS]).sum(1)
    repaired = count_repairs(task, tokens[:, prompt_length + 1 :])
    step = tokens[:, prompt_length] - task.get_control_token(1) + 1
    texts = [task.text(row) for row in tokens[:_TEXT_SAMPLE_COUNT]]
    return pl.DataFrame(
        {
            "question": pl.Series(np.arange(len(tokens)), dtype=pl.Int32),
            "sample": pl.zeros(len(tokens), pl.Int16, eager=True),
            "step_size": pl.Series(step.clip(min=0), dtype=pl.Int16).replace(0, None),
            "length": pl.Series(step_counts - repaired, dtype=pl.Int16),
            "repairs": pl.Series(repaired, dtype=pl.Int16),
            "answer": pl.Series(answers, dtype=pl.Int32).replace(-1, None),
            "correct": answers == gold,
            "chain": texts + [None] * (len(tokens) - len(texts)),
            "finish_reason": np.where((tokens == task.ids[END]).any(1), "stop", "length"),
        },
        schema_overrides={"chain": pl.String},
    )


def _compute_step_errors(
    reference: Chains, is_mispredicted: NDArray[np.bool_], loss: NDArray[np.float32]
) -> dict[str, pl.Series]:
    """For sub-questions and sub-answers: each step's count of mispredicted tokens, and the mean loss."""
    roles, steps = reference.roles, reference.steps
    is_mispredicted, loss = is_mispredicted[:, : len(roles)], loss[:, : len(roles)]
    columns = {}
    for role in (Role.SUBQUESTION, Role.SUBANSWER):
        step_mask = (roles == role)[:, None] & (steps[:, None] == np.arange(steps[-1] + 1))  # (tokens, steps)
        counts = (is_mispredicted.astype(np.float32) @ step_mask).astype(np.int16)
        columns[f"{role.name.lower()}_errors"] = pl.Series(counts).arr.to_list()
        columns[f"{role.name.lower()}_loss"] = pl.Series(loss[:, roles == role].mean(1))
    return columns
