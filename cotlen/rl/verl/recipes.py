"""The paper's two verl runs: the data of each, and the settings that differ from verl's defaults."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from cotlen import store
from cotlen.errors import CotlenError, require
from cotlen.rl import sandbox
from cotlen.rl.sandbox.reward import Problem
from cotlen.rl.settings import Algorithm, TaskRun
from cotlen.rl.shaping import RewardConfig, build_reward_function
from cotlen.tasks import Tokens
from cotlen.tasks.chains import compute_final_answers
from cotlen.tasks.splits import get_held_out_questions, sample_training_questions
from cotlen.utils.serialization import serialize

LEETCODE_DATASET = "newfacade/LeetCodeDataset"
LEETCODE_MODEL = "Qwen/Qwen2.5-7B-Instruct"
_SYSTEM_PROMPT = (  # in the style of DeepSeek-R1's template
    "Reason about the problem first, between <think> and </think>. Then give the finished program as one "
    "Python code block, between <answer> and </answer>."
)


@dataclass(frozen=True)
class VerlRecipe:
    train: pl.DataFrame
    validation: pl.DataFrame
    settings: dict[str, Any]
    keep_rollouts: bool = False
    notes: list[str] = field(default_factory=list)
    reward: RewardConfig | None = None  # None leaves verl's own reward manager in place


def apply_objective(recipe: VerlRecipe, algorithm: Algorithm, reward: RewardConfig) -> VerlRecipe:
    """Return `recipe` with `reward`, and with Dr. GRPO's advantages and loss if that is the `algorithm`."""
    max_tokens = recipe.settings["data.max_response_length"]
    build_reward_function(reward, max_tokens)  # fails here, and not in verl's workers
    settings = dict(recipe.settings)
    if algorithm == "dr-grpo":
        settings |= {
            "algorithm.norm_adv_by_std_in_grpo": False,
            "actor_rollout_ref.actor.loss_agg_mode": "seq-mean-token-sum-norm",
            "actor_rollout_ref.actor.loss_scale_factor": max_tokens,  # verl's default is the batch's padded length
        }
    if reward == RewardConfig():
        return replace(recipe, settings=settings)
    settings |= {
        "reward.reward_manager.source": "importlib",
        "reward.reward_manager.module.path": "pkg://cotlen.rl.verl.reward_plugin",
        "reward.reward_manager.name": "ShapedRewardManager",
    }
    return replace(recipe, settings=settings, reward=reward)


def _build_row(source: str, messages: dict[str, str], ground_truth: str, **extra: Any) -> dict[str, Any]:
    prompt = [{"role": role, "content": text} for role, text in messages.items()]
    reward = {"style": "rule", "ground_truth": ground_truth}
    return {"data_source": source, "prompt": prompt, "reward_model": reward, "extra_info": extra}


def build_synthetic_recipe(run: TaskRun) -> VerlRecipe:
    """Build Figure 4's job with the settings of `run`. Trains the base model if it is not stored."""
    require(run.start == "mixed", "the long and short starts exist only in the embedded engine")
    task = run.base.task
    tuning = run.tuning
    validation = get_held_out_questions(task, run.difficulty, 100, "validation")
    max_tokens = run.max_tokens

    def build_table(questions: Tokens) -> pl.DataFrame:
        answers = compute_final_answers(task, questions)
        return pl.DataFrame(
            _build_row(
                "cotlen",
                {"user": task.text(question)},
                str(answer),
                index=i,
                room=max_tokens,
                spaces=task.spaces,
            )
            for i, (question, answer) in enumerate(zip(questions, answers, strict=True))
        )

    actor_and_critic = {
        "model.path": str(store.train(run.base)),
        # verl's sequence packing and fused kernels do not support GPT-2.
        "model.use_remove_padding": False,
        "model.use_fused_kernels": False,
    }
    optimizer = {
        "lr": tuning.learning_rate,
        "betas": tuning.betas,
        "weight_decay": tuning.weight_decay,
        "clip_grad": tuning.max_gradient_norm,
    }
    settings = {
        "algorithm.adv_estimator": "gae" if tuning.algorithm == "ppo" else "grpo",
        "algorithm.gamma": tuning.gamma,
        "algorithm.lam": tuning.gae_lambda,
        "data.train_batch_size": tuning.questions,
        "data.max_prompt_length": run.base.context - max_tokens,
        "data.max_response_length": max_tokens,
        **{
            f"{role}.{name}": value
            for role in ("actor_rollout_ref", "critic")
            for name, value in actor_and_critic.items()
        },
        **{
            f"{role}.optim.{name}": value
            for role in ("actor_rollout_ref.actor", "critic")
            for name, value in optimizer.items()
        },
        # verl adds the language-model head only if this name contains "ForCausalLM". The checkpoint's own
        # config.json must keep "GPT2LMHeadModel", which is the only name that vLLM recognises.
        "+actor_rollout_ref.model.override_config.architectures": ["GPT2ForCausalLM"],
        **{
            f"actor_rollout_ref.actor.clip_ratio{bound}": tuning.clip_epsilon
            for bound in ("", "_low", "_high")
        },
        "actor_rollout_ref.actor.clip_ratio_c": tuning.dual_clip,
        "actor_rollout_ref.actor.ppo_mini_batch_size": max(1, tuning.questions // tuning.minibatches),
        "actor_rollout_ref.actor.kl_loss_coef": tuning.kl_coefficient,
        "actor_rollout_ref.actor.entropy_coeff": tuning.entropy_coefficient,
        "actor_rollout_ref.rollout.n": tuning.group_size,
        "actor_rollout_ref.rollout.max_model_len": run.base.context,
        "actor_rollout_ref.rollout.seed": run.seed,
        "critic.cliprange_value": tuning.value_clip,
        "trainer.total_epochs": 1,
    }
    question_count = max(1, tuning.updates) * tuning.questions
    train = sample_training_questions(
        task, np.random.default_rng([run.seed, 3]), run.difficulty, question_count
    )
    recipe = VerlRecipe(build_table(train), build_table(validation), settings, keep_rollouts=True)
    return apply_objective(recipe, tuning.algorithm, tuning.reward)


def build_leetcode_recipe(
    train: Iterable[tuple[str, Any]], test: Iterable[tuple[str, Any]], model: str = LEETCODE_MODEL
) -> VerlRecipe:
    """Build Figure 2c's job from (location, row) pairs. Settings follow Table 7, which has no token limits."""
    require(sandbox.run_program("", "", ["1 + 1"]) == [2], "the sandbox does not work on this machine")
    notes = []

    def build_table(rows: Iterable[tuple[str, Any]]) -> pl.DataFrame:
        records: list[dict[str, Any]] = []
        for location, row in rows:
            required_fields = {"query", "prompt", "test", "entry_point"}
            require(
                isinstance(row, dict) and required_fields <= row.keys(),
                f"{location}: a problem needs {sorted(required_fields)}",
            )
            try:
                ground_truth = json.dumps(serialize(Problem.from_row(row)))
            except CotlenError as error:
                notes.append(f"{location} is skipped: {error}")
            else:
                records.append(
                    _build_row(
                        "leetcode",
                        {"system": _SYSTEM_PROMPT, "user": row["query"]},
                        ground_truth,
                        index=len(records),
                    )
                )
        require(records, "no problem has usable tests")
        return pl.DataFrame(records)

    problems = build_table(train)
    validation = build_table(test)
    batch_size = min(256, len(problems))
    if batch_size < 256:
        notes.append(
            f"There are only {batch_size} problems, so the batch size is {batch_size} instead of 256."
        )
    settings = {
        "algorithm.adv_estimator": "grpo",
        "data.train_batch_size": batch_size,
        "data.max_prompt_length": 2048,
        "data.max_response_length": 4096,
        "data.filter_overlong_prompts": True,
        "actor_rollout_ref.model.path": model,
        "actor_rollout_ref.actor.optim.lr": 5e-7,
        "actor_rollout_ref.actor.ppo_mini_batch_size": batch_size,
        "actor_rollout_ref.actor.kl_loss_coef": 1e-3,
        "actor_rollout_ref.actor.entropy_coeff": 5e-3,
        "actor_rollout_ref.rollout.n": 16,
        "trainer.total_epochs": 10,
    }
    return VerlRecipe(problems, validation, settings, notes=notes)
