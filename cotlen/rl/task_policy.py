"""A cotlen GPT-2 as a policy. Its first response token selects the step size, and therefore the chain length."""

from copy import deepcopy

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cotlen.decode import generate
from cotlen.model.devices import describe_device, select_dtype
from cotlen.model.network import GPT, create_grouped_attention
from cotlen.rl.policy import Rollouts, Scores, build_scores
from cotlen.rl.settings import TaskRun
from cotlen.rl.shaping import Response, build_reward_function
from cotlen.tasks import Tokens
from cotlen.tasks.chains import (
    build_prompts,
    build_reference_chains,
    compute_final_answers,
    extract_final_answers,
)
from cotlen.tasks.splits import sample_training_questions
from cotlen.tasks.task import END

_BUCKET_COUNT = 4  # sequences are bucketed by length to reduce padding
_INITIAL_VALUE = 0.5  # the midpoint of the rewards 0 and 1


class TaskPolicy:
    def __init__(self, run: TaskRun, model: GPT) -> None:
        self.run = run
        self.task = run.base.task
        self.model = model
        self.max_tokens = run.max_tokens
        self.compute_reward = build_reward_function(run.tuning.reward, self.max_tokens)
        if run.start != "mixed":
            bias_initial_policy(model, run)
        self.reference_model = deepcopy(model)
        self.trainable_parameters: dict[str, Tensor] = dict(model.named_parameters())
        # The control tokens need a learning rate that would destroy the arithmetic in the other weights.
        embedding_multipliers = torch.ones_like(model.wte.weight[:, :1].detach())
        embedding_multipliers[self.task.get_control_token(1) :] = run.control_token_lr_multiplier
        self.lr_multipliers = {"wte.weight": embedding_multipliers}
        self.value_head = None
        if run.tuning.algorithm == "ppo":
            self.value_head = nn.Parameter(model.wte.weight.new_zeros(model.size.width + 1))  # bias, weights
            self.trainable_parameters["value_head"] = self.value_head
            self.lr_multipliers["value_head"] = self.value_head.new_tensor(
                run.tuning.value_head_lr_multiplier
            )
        self.metric_names = tuple(f"t{size}" for size in self.task.step_sizes)  # fractions of the rollouts

    def generate_chains(self, questions: Tokens, seed: int) -> Tokens:
        return generate(self.model, self.task, questions, temperature=1.0, seed=seed)

    def sample_rollouts(
        self, rng: np.random.Generator, question_count: int, group_size: int
    ) -> tuple[Rollouts, list[float]]:
        task = self.task
        questions = sample_training_questions(task, rng, self.run.difficulty, question_count).repeat(
            group_size, axis=0
        )
        tokens = self.generate_chains(questions, int(rng.integers(2**63)))
        correct = extract_final_answers(task, tokens) == compute_final_answers(task, questions)
        prompt_tokens, responses = np.split(tokens, [build_prompts(task, questions).shape[1]], axis=1)
        is_eos = responses == task.ids[END]
        responses = np.where(is_eos.cumsum(1) - is_eos > 0, -1, responses)
        rewards = [
            self.compute_reward(self._decode_response(row[row >= 0], is_correct))
            for row, is_correct in zip(responses, correct.tolist(), strict=True)
        ]
        arrays = prompt_tokens, responses[:, : (responses >= 0).sum(1).max()], np.array(rewards, np.float32)
        fractions = [
            float((responses[:, 0] == task.get_control_token(size)).mean()) for size in task.step_sizes
        ]
        prompt_tensor, response_tensor, reward_tensor = (
            torch.from_numpy(array).to(self.model.device) for array in arrays
        )
        return Rollouts(prompt_tensor, response_tensor, reward_tensor, float(correct.mean())), fractions

    def _decode_response(self, tokens: Tokens, is_correct: bool) -> Response:
        needs_text = self.run.tuning.reward.function_source is not None  # decoding would slow other runs
        text = self.task.text(tokens[tokens != self.task.ids[END]]) if needs_text else ""
        return Response(text, is_correct, len(tokens), self.max_tokens)

    def compute_scores(self, batch: Rollouts) -> Scores:
        hidden = _compute_hidden_states(self.model, batch)
        head = self.value_head
        # Detached, so that the value loss trains only the head.
        values = None if head is None else _INITIAL_VALUE + hidden.detach() @ head[1:] + head[0]
        return build_scores(F.linear(hidden, self.model.wte.weight), batch, values)

    def compute_reference_logprobs(self, batch: Rollouts) -> Tensor:
        hidden = _compute_hidden_states(self.reference_model, batch)
        return build_scores(F.linear(hidden, self.reference_model.wte.weight), batch).logprobs


def _compute_hidden_states(model: GPT, batch: Rollouts) -> Tensor:
    """Return the hidden states (tokens, width) that predict the response tokens, in row-major order."""
    sequences = torch.cat([batch.prompts, batch.responses], 1)
    device = sequences.device
    lengths = (sequences >= 0).sum(1) - 1  # the last token is a target only
    positions = torch.arange(sequences.shape[1], device=device).expand_as(sequences)
    buckets = [(rows, int(lengths[rows].max())) for rows in lengths.argsort(stable=True).chunk(_BUCKET_COUNT)]
    flat_indices = torch.arange(sequences.numel(), device=device).view_as(sequences)
    packed_to_flat = torch.cat([flat_indices[rows, :length].flatten() for rows, length in buckets])
    flat_to_packed = torch.zeros_like(flat_indices).flatten()
    flat_to_packed.scatter_(0, packed_to_flat, torch.arange(len(packed_to_flat), device=device))
    predicts_response = (positions >= batch.prompts.shape[1] - 1) & (positions < lengths[:, None])
    has_bfloat16 = select_dtype(describe_device(device)) == torch.bfloat16  # float16 would need loss scaling
    with torch.autocast(device.type, torch.bfloat16, enabled=has_bfloat16):
        return model.compute_hidden_states(
            sequences.flatten()[packed_to_flat].clamp(min=0),
            positions.flatten()[packed_to_flat],
            create_grouped_attention([(len(rows), length) for rows, length in buckets]),
            flat_to_packed[flat_indices[predicts_response]],
        )


def bias_initial_policy(model: GPT, run: TaskRun) -> None:
    """Fine-tune `model` to prefer its longest or shortest chains, with self-distillation at all other tokens."""
    task = run.base.task
    config = run.bias
    teacher = deepcopy(model)
    rng = np.random.default_rng([run.seed, 2])
    lengths = -(-run.difficulty // np.array(task.step_sizes))
    preferred = lengths == (lengths.max() if run.start == "long" else lengths.min())
    control_distribution = model.wte.weight.new_zeros(len(task.vocabulary))
    control_distribution[task.get_control_token(1) : task.get_control_token(task.max_step) + 1] = (
        torch.from_numpy(
            config.probability * preferred / preferred.sum() + (1 - config.probability) / len(preferred)
        )
    )
    optimizer = torch.optim.Adam(model.parameters(), betas=config.betas, fused=True)
    for step in range(config.steps):
        lr_multiplier = min((step + 1) / config.warmup_steps, 1 - step / config.steps)
        optimizer.param_groups[0]["lr"] = config.learning_rate * lr_multiplier
        optimizer.zero_grad()
        for step_size in task.step_sizes:
            chains = build_reference_chains(
                task, sample_training_questions(task, rng, run.difficulty, config.question_count), step_size
            )
            tokens = torch.from_numpy(chains.tokens[:, :-1]).to(model.device)
            start = chains.prompt_length - 1
            with torch.no_grad():
                targets = teacher.logits(tokens)[:, start:].softmax(-1)
                targets[:, 0] = control_distribution
            F.cross_entropy(model.logits(tokens)[:, start:].mT, targets.mT, reduction="sum").backward()
        optimizer.step()
