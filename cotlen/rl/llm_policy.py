"""An instruction model as a policy. Only its last layers are trained, which makes an update affordable on a CPU."""

import re
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from cotlen.data.lengths import count_steps
from cotlen.errors import require
from cotlen.rl.policy import Rollouts, Scores, build_scores
from cotlen.rl.settings import LlmRun
from cotlen.rl.shaping import Response, build_reward_function
from cotlen.sampling.engines.chat_tokenizer import ChatTokenizer, load_tokenizer
from cotlen.sampling.engines.loading import load_model
from cotlen.sampling.engines.local import LocalEngine
from cotlen.sampling.engines.protocol import Decoding, Prefix, Request
from cotlen.sampling.questions import load_questions


def extract_last_number(text: str) -> str | None:
    """Return the last number in `text`, which counts as the answer because small models rarely label theirs."""
    return (re.findall(r"\d+(?:\.\d+)?", text) or [None])[-1]


class LlmPolicy:
    metric_names: tuple[str, ...] = ("steps", "truncated", "finished_tokens")

    def __init__(self, run: LlmRun) -> None:
        self.run = run
        self.max_tokens = run.max_tokens
        self.compute_reward = build_reward_function(run.tuning.reward, run.max_tokens)
        self.chat = ChatTokenizer(load_tokenizer(run.model))
        self.engine = LocalEngine(load_model(run.model, run.device), self.chat.tokenizer)
        self.model = self.engine.model.requires_grad_(False)
        self.lr_multipliers: dict[str, Tensor] = {}
        self.questions = load_questions(run.dataset, None, run.seed, run.pool)
        model_type = self.model.config.model_type
        require(
            model_type in ("llama", "qwen2", "qwen3"),
            f"the embedded loop trains Llama and Qwen models, not {model_type}",
        )
        self.last_layers = _LayerStack(self.model.base_model.layers[-run.layers :])
        self.sampling_weights = dict(self.last_layers.named_parameters())
        self.activation_cache: dict[tuple[int, ...], Tensor] = {}  # the frozen layers' output, by sequence
        self.layer_kwargs: dict[str, Any] = {}
        self.reference_weights = {name: w.detach().clone() for name, w in self.sampling_weights.items()}
        # Updates are below the resolution of bfloat16, so the optimizer works on float32 master weights.
        self.trainable_parameters = {
            name: weight.float().clone().requires_grad_() for name, weight in self.reference_weights.items()
        }

    def sample_rollouts(
        self, rng: np.random.Generator, question_count: int, group_size: int
    ) -> tuple[Rollouts, list[float]]:
        self.activation_cache.clear()
        for name, weight in self.sampling_weights.items():
            weight.data.copy_(self.trainable_parameters[name].detach())
        indices = rng.choice(len(self.questions), question_count, replace=False).repeat(group_size)
        questions = [self.questions[index] for index in indices]
        prompts = [
            self.chat.encode_prompt(Request([{"role": "user", "content": q.text}], 0)) for q in questions
        ]
        seeds = rng.integers(2**63, size=len(questions)).tolist()
        decoding = Decoding(self.run.temperature, 1.0, self.run.max_tokens)
        responses = self.engine.continue_prefixes(
            [Prefix(prompt, seed, decoding) for prompt, seed in zip(prompts, seeds, strict=True)]
        )
        texts = [self.chat.tokenizer.decode(r.text_tokens, skip_special_tokens=True) for r in responses]
        correct = [extract_last_number(text) == q.gold for text, q in zip(texts, questions, strict=True)]
        rewards = [
            self.compute_reward(Response(text, is_correct, len(response.tokens), self.max_tokens))
            for text, is_correct, response in zip(texts, correct, responses, strict=True)
        ]
        finished_lengths = [len(response.tokens) for response in responses if response.ended]
        device = self.model.device
        batch = Rollouts(
            pad_sequence([torch.tensor(prompt) for prompt in prompts], True, -1, "left").to(device),
            pad_sequence([torch.tensor(response.tokens) for response in responses], True, -1).to(device),
            torch.tensor(rewards, device=device),
            float(np.mean(correct)),
        )
        return batch, [
            float(np.mean([count_steps(text) for text in texts])),
            1 - len(finished_lengths) / len(responses),
            float(np.mean(finished_lengths or [self.run.max_tokens])),
        ]

    def compute_scores(self, batch: Rollouts) -> Scores:
        weights = {name: weight.to(self.model.dtype) for name, weight in self.trainable_parameters.items()}
        return self._compute_scores_with(weights, batch)

    def compute_reference_logprobs(self, batch: Rollouts) -> Tensor:
        return self._compute_scores_with(self.reference_weights, batch).logprobs

    def _compute_scores_with(self, weights: dict[str, Tensor], batch: Rollouts) -> Scores:
        padded = torch.cat([batch.prompts, batch.responses], 1)
        sequences = [tuple(row[row >= 0].tolist()) for row in padded]
        if not self.activation_cache.keys() >= set(sequences):
            self._cache_frozen_activations(sequences)
        hidden = torch.stack([self.activation_cache[sequence] for sequence in sequences])
        hidden = torch.func.functional_call(self.last_layers, weights, (hidden, self.layer_kwargs))
        target_positions = torch.arange(1, hidden.shape[1] + 1, device=hidden.device)
        prompt_lengths = (batch.prompts >= 0).sum(1, keepdim=True)
        total_lengths = (padded >= 0).sum(1, keepdim=True)
        predicts_response = (target_positions >= prompt_lengths) & (target_positions < total_lengths)
        normalized = self.model.base_model.norm(hidden[predicts_response])
        return build_scores(self.model.lm_head(normalized / self.run.temperature), batch)

    def _cache_frozen_activations(self, sequences: list[tuple[int, ...]]) -> None:
        """Cache the output of the frozen layers, which the policy and the reference policy share."""

        def capture_inputs(_: nn.Module, inputs: tuple[Tensor], kwargs: dict[str, Any]) -> None:
            self.activation_cache = dict(zip(sequences, inputs[0], strict=True))
            self.layer_kwargs = kwargs
            raise StopIteration

        # With right padding, causal attention needs no mask.
        tokens = pad_sequence([torch.tensor(sequence[:-1]) for sequence in sequences], True)
        hook = self.last_layers[0].register_forward_pre_hook(capture_inputs, with_kwargs=True)
        with hook, suppress(StopIteration):
            self.model.base_model(tokens.to(self.model.device), use_cache=False)


class _LayerStack(nn.ModuleList):
    def forward(self, hidden: Tensor, kwargs: dict[str, Any]) -> Tensor:
        for layer in self:
            hidden = layer(hidden, **kwargs)
        return hidden
