"""Rollouts and whole updates of PPO, against the same written plainly on transformers."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from cotlen import store
from cotlen.bench.baseline import IMPORTS, load_baseline_model
from cotlen.bench.cases import BenchmarkCase, BenchmarkConfig, time_case
from cotlen.bench.sizes import SEED, build_notebook_cell, select_profile
from cotlen.bench.timing import BenchmarkResult, measure_seconds
from cotlen.model.network import disable_cudnn_attention
from cotlen.rl.policy import Rollouts, Scores, build_scores
from cotlen.rl.settings import TaskRun
from cotlen.rl.task_policy import TaskPolicy
from cotlen.rl.trainer import RLTrainer
from cotlen.studies.rl import create_run
from cotlen.tasks import Tokens
from cotlen.tasks.chains import build_prompts
from cotlen.tasks.task import PAD


class BaselinePolicy(TaskPolicy):
    """The same update, with `generate` for the rollouts and padded batches for the scores."""

    def __init__(self, run: TaskRun) -> None:
        super().__init__(run, store.model(run.base))
        self.baseline_model = load_baseline_model(run.base)
        self.baseline_reference_model = deepcopy(self.baseline_model)
        self.lr_multipliers = {}
        self.head = torch.nn.Linear(run.base.size.width, 1, device=run.base.device)
        self.trainable_parameters = dict(self.baseline_model.named_parameters()) | dict(
            self.head.named_parameters()
        )

    def generate_chains(self, questions: Tokens, seed: int) -> Tokens:
        prompt_tokens = torch.from_numpy(build_prompts(self.task, questions)).to(self.baseline_model.device)
        options = {
            "do_sample": True,
            "top_k": 0,
            "max_length": self.model.context,
            "pad_token_id": self.task.ids[PAD],
        }
        with disable_cudnn_attention(prompt_tokens.device):
            return (
                self.baseline_model.generate(
                    prompt_tokens, attention_mask=torch.ones_like(prompt_tokens), **options
                )
                .cpu()
                .numpy()
            )

    def _compute_scores_with(self, model: torch.nn.Module, batch: Rollouts) -> Scores:
        tokens = torch.cat([batch.prompts, batch.responses], 1)[:, :-1].clamp(min=0)
        start = batch.prompts.shape[1] - 1
        with disable_cudnn_attention(tokens.device):
            output = model(tokens, use_cache=False, output_hidden_states=True)
        is_response = batch.responses >= 0
        values = self.head(output.hidden_states[-1][:, start:][is_response].detach().float())[:, 0]
        return build_scores(output.logits[:, start:][is_response].float(), batch, values)

    def compute_scores(self, batch: Rollouts) -> Scores:
        return self._compute_scores_with(self.baseline_model, batch)

    def compute_reference_logprobs(self, batch: Rollouts) -> Tensor:
        return self._compute_scores_with(self.baseline_reference_model, batch).logprobs


def run_benchmark(config: BenchmarkConfig) -> list[BenchmarkResult]:
    profile = select_profile(config.quick)
    rng = np.random.default_rng(SEED)
    run = create_run(profile, SEED)
    tuning = run.tuning
    candidate = TaskPolicy(run, store.model(run.base))
    baseline = BaselinePolicy(run)

    def sample_chains(policy: TaskPolicy, chain_count: int) -> None:
        policy.sample_rollouts(rng, max(1, chain_count // tuning.group_size), tuning.group_size)

    def train_policy(policy: TaskPolicy, updates: int) -> None:
        list(RLTrainer(policy, replace(tuning, updates=updates), SEED).iterate_training())

    rollouts = BenchmarkCase(
        "rollouts",
        "batched generate",
        "chains",
        tuning.response_count,
        lambda chain_count: sample_chains(candidate, chain_count),
        lambda: (
            tuning.response_count / measure_seconds(lambda: sample_chains(baseline, tuning.response_count))
        ),
        3,
    )
    updates = BenchmarkCase(
        "PPO",
        "generate and padded batches",
        "updates",
        2,
        lambda count: train_policy(TaskPolicy(run, store.model(run.base)), count),
        lambda: 2 / measure_seconds(lambda: train_policy(BaselinePolicy(run), 2)),
        None,
        lambda count: ["rl", "--profile", profile, "--seed", SEED, "--updates", count],
        lambda count: build_notebook_cell(
            config.quick,
            "from cotlen.rl.jobs import learn",
            "from cotlen.studies.rl import create_run",
            f"run = create_run({profile!r}, {SEED})",
            f"learn(replace(run, tuning=replace(run.tuning, updates={count})))",
        ),
        IMPORTS,
    )
    sample_chains(baseline, tuning.group_size)  # warm up
    return time_case(rollouts, replace(config, repeats=2 * config.repeats + 1)) + time_case(updates, config)
