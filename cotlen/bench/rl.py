"""Rollouts per second, against batched `generate` on the same checkpoint."""

from dataclasses import replace

import numpy as np
import torch

from cotlen import store
from cotlen.bench.baseline import load_baseline_model
from cotlen.bench.cases import BenchmarkCase, BenchmarkConfig, time_case
from cotlen.bench.sizes import SEED, select_profile
from cotlen.bench.timing import BenchmarkResult, measure_seconds
from cotlen.model.network import disable_cudnn_attention
from cotlen.rl.settings import TaskRun
from cotlen.rl.task_policy import TaskPolicy
from cotlen.studies.rl import create_run
from cotlen.tasks import Tokens
from cotlen.tasks.chains import build_prompts
from cotlen.tasks.task import PAD


class BaselinePolicy(TaskPolicy):
    """A policy that samples its rollouts with `generate`."""

    def __init__(self, run: TaskRun) -> None:
        super().__init__(run, store.model(run.base))
        self.baseline_model = load_baseline_model(run.base)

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


def run_benchmark(config: BenchmarkConfig) -> list[BenchmarkResult]:
    rng = np.random.default_rng(SEED)
    run = create_run(select_profile(config.quick), SEED)
    tuning = run.tuning
    candidate = TaskPolicy(run, store.model(run.base))
    baseline = BaselinePolicy(run)

    def sample_chains(policy: TaskPolicy, chain_count: int) -> None:
        policy.sample_rollouts(rng, max(1, chain_count // tuning.group_size), tuning.group_size)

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
    sample_chains(baseline, tuning.group_size)  # warm up
    return time_case(rollouts, replace(config, repeats=2 * config.repeats + 1))
