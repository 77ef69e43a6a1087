"""Our jobs in verl's own code, as far as it runs on a CPU. Ray is imported, but never started."""

import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from importlib.metadata import requires, version
from pathlib import Path

import numpy as np
import pytest
import torch

from cotlen import store
from cotlen.rl import objectives
from cotlen.rl.shaping import RewardConfig
from cotlen.rl.verl import job as verl_job
from cotlen.rl.verl import launcher
from cotlen.rl.verl import recipes as verl_recipes
from cotlen.studies import rl
from cotlen.tasks.chains import build_prompts, build_reference_chains

pytestmark = [pytest.mark.slow, pytest.mark.verl]
sandboxed = pytest.mark.skipif(not shutil.which("bwrap"), reason="no bubblewrap on PATH")
REPOSITORY = Path(__file__).parents[2]
RELEASED_CHECKPOINT = REPOSITORY / "tests/compatibility/fixtures/store/runs/0fc1af81c9880bde"
PROBLEM = {
    "query": "Write double(n).",
    "prompt": "",
    "entry_point": "double",
    "test": "def check(candidate):\n    assert candidate(n = 2) == 4",
}


@pytest.fixture(autouse=True)
def use_store_with_special_characters(empty_store, tmp_path, monkeypatch):
    monkeypatch.setenv("COTLEN_HOME", str(tmp_path / "a store, with = signs"))
    monkeypatch.setenv("HF_UPDATE_DOWNLOAD_COUNTS", "0")


def compose_config(recipe, gpu_count=1, extra_overrides=()):
    from hydra import compose, initialize_config_module

    overrides = [*verl_job.read_overrides(verl_job.write_job(recipe, gpu_count)), *extra_overrides]
    with initialize_config_module("verl.trainer.config", version_base=None):
        return compose("ppo_trainer", launcher.build_trainer_command(overrides)[3:])


def build_recipe(name, tiny_llm):
    if name == "synthetic":
        return verl_recipes.build_synthetic_recipe(rl.create_run("smoke", 1))
    rows = [("row", PROBLEM)] * 256
    return verl_recipes.build_leetcode_recipe(rows, rows[:2], tiny_llm)


def build_engine(worker_config, model_type):
    """Return verl's FSDP engine with its module loaded but not sharded, since sharding needs a GPU."""
    from verl.utils.config import omega_conf_to_dataclass
    from verl.workers.config import FSDPEngineConfig
    from verl.workers.engine.fsdp import transformer_impl

    is_critic = model_type == "value_model"
    engine_class = (
        transformer_impl.FSDPEngineWithValueHead if is_critic else transformer_impl.FSDPEngineWithLMHead
    )
    engine = engine_class.__new__(engine_class)
    engine.model_config = omega_conf_to_dataclass(worker_config.model)
    engine.model_config.model_type = model_type
    engine.engine_config = FSDPEngineConfig(use_torch_compile=False)
    engine.use_remove_padding = engine.model_config.use_remove_padding
    engine.device_mesh = None
    engine.ulysses_sequence_parallel_size = 1
    engine.use_ulysses_sp = engine.pad_to_length = False
    engine.module = engine._build_module().train()
    return engine


def run_forward(engine, sequences):
    """Return the engine's per-token outputs for `sequences`, which differ in length."""
    from verl.utils.tensordict_utils import get_tensordict

    def nest(rows):
        return torch.nested.as_nested_tensor(rows, layout=torch.jagged)

    batch = get_tensordict(
        {"input_ids": nest(sequences), "position_ids": nest([torch.arange(len(row)) for row in sequences])},
        {"temperature": 1.0, "use_remove_padding": engine.use_remove_padding},
    )
    inputs, output_args = engine.prepare_model_inputs(batch)
    return engine.prepare_model_outputs(engine.module(**inputs, use_cache=False), output_args, batch, None)


def assert_logprobs_match(engine, compute_logits):
    sequences = [torch.tensor([3, 1, 4, 1, 5, 9, 2]), torch.tensor([6, 5, 3, 5])]
    logprobs = run_forward(engine, sequences)["log_probs"]
    for row, actual in zip(sequences, logprobs.unbind(), strict=True):
        expected = compute_logits(row[None])[0].log_softmax(-1)[range(len(row) - 1), row[1:]]
        torch.testing.assert_close(actual[:-1], expected, atol=1e-4, rtol=1e-4)
    logprobs.values().sum().backward()
    assert all(p.grad.isfinite().all() and p.grad.any() for p in engine.module.parameters())


@pytest.mark.parametrize("source", ["current", "released"])
def test_verl_loads_a_checkpoint_as_actor_and_critic_and_backpropagates(source, monkeypatch):
    from transformers import GPT2LMHeadModel

    run = rl.create_run("smoke", 1)
    directory = store.train(run.base) if source == "current" else RELEASED_CHECKPOINT
    monkeypatch.setattr(store, "train", lambda _: directory)
    config = compose_config(verl_recipes.build_synthetic_recipe(run))
    actor = build_engine(config.actor_rollout_ref, "language_model")
    expected_model = GPT2LMHeadModel.from_pretrained(directory)
    assert_logprobs_match(actor, lambda tokens: expected_model(tokens).logits)
    # vLLM selects its model class from the file, without verl's override.
    assert json.loads((directory / "config.json").read_text())["architectures"] == ["GPT2LMHeadModel"]

    critic = build_engine(config.critic, "value_model")
    assert critic.module.transformer.wte.weight.equal(expected_model.transformer.wte.weight)
    values = run_forward(critic, [torch.arange(5), torch.arange(3)])["values"]
    assert [row.shape for row in values.unbind()] == [(5,), (3,)]
    values.values().square().sum().backward()
    assert all(p.grad.isfinite().all() and p.grad.any() for p in critic.module.parameters())


@sandboxed
def test_packed_llm_sequences_do_not_attend_to_each_other_without_flash_attn(tiny_llm, monkeypatch):
    from transformers import AutoModelForCausalLM

    monkeypatch.setattr(torch.distributed, "get_rank", lambda: 0)  # only rank 0 loads untied weights
    no_triton = ["actor_rollout_ref.model.use_fused_kernels=false"]
    config = compose_config(build_recipe("leetcode", tiny_llm), 8, no_triton)
    actor = build_engine(config.actor_rollout_ref, "language_model")
    assert actor.use_remove_padding
    expected_model = AutoModelForCausalLM.from_pretrained(tiny_llm)
    assert_logprobs_match(actor, lambda tokens: expected_model(tokens).logits)


def test_tuning_reaches_verls_loss_and_optimizers():
    from verl.trainer.ppo.core_algos import compute_policy_loss_vanilla
    from verl.utils.config import omega_conf_to_dataclass

    run = rl.create_run("smoke", 1)
    changes = {
        "clip_epsilon": 0.05,
        "dual_clip": 1.5,
        "value_clip": 0.3,
        "weight_decay": 0.2,
        "max_gradient_norm": 4,
    }
    tuning = replace(run.tuning, learning_rate=0.01, betas=(0.7, 0.8), **changes)
    config = compose_config(verl_recipes.build_synthetic_recipe(replace(run, tuning=tuning)))
    actor = omega_conf_to_dataclass(config.actor_rollout_ref.actor)
    for ratio, advantage, expected_loss in [(1.1, 1.0, -1.05), (0.9, -1.0, 0.95), (2.0, -1.0, 1.5)]:
        ones = torch.ones(1, 1)
        loss, _ = compute_policy_loss_vanilla(
            0 * ones, (ratio * ones).log(), advantage * ones, ones, config=actor
        )
        assert loss.item() == pytest.approx(expected_loss)
    assert config.critic.cliprange_value == 0.3
    for optim in (actor.optim, config.critic.optim):
        assert (optim.lr, list(optim.betas), optim.weight_decay, optim.clip_grad) == (
            0.01,
            [0.7, 0.8],
            0.2,
            4,
        )


@pytest.mark.parametrize("name", ["synthetic", pytest.param("leetcode", marks=sandboxed)])
def test_verl_accepts_the_config_data_and_reward(name, tiny_llm):
    from verl.trainer.ppo.reward import get_custom_reward_fn
    from verl.trainer.ppo.utils import need_critic, need_reference_policy
    from verl.trainer.ppo.v1 import get_trainer_cls
    from verl.utils.config import omega_conf_to_dataclass, validate_config
    from verl.utils.dataset.rl_dataset import RLHFDataset

    recipe = build_recipe(name, tiny_llm)
    config = compose_config(recipe, 1 if name == "synthetic" else 8)
    assert (need_reference_policy(config), need_critic(config)) == (True, name == "synthetic")
    validate_config(config, need_reference_policy(config), need_critic(config))
    assert get_trainer_cls(config.trainer.v1.trainer_mode).fit  # the trainer's dependencies are installed

    tokenizer = omega_conf_to_dataclass(config.actor_rollout_ref.model).tokenizer
    dataset = RLHFDataset(config.data.train_files, tokenizer, config.data)
    assert len(dataset) == len(recipe.train)
    row = dataset[0]
    correct, incorrect = (f"```python\ndef double(n): return {k} * n\n```" for k in (2, 3))
    if name == "synthetic":
        task = rl.create_run("smoke", 1).base.task
        question = task.tokens(row["raw_prompt"][0]["content"])
        prompt = tokenizer.apply_chat_template(
            row["raw_prompt"], add_generation_prompt=True, return_dict=False
        )
        assert (
            prompt == build_prompts(task, question)[0].tolist()
            and len(prompt) == config.data.max_prompt_length
        )
        chain = build_reference_chains(task, question, 2).tokens[0, len(prompt) :].tolist()
        correct, incorrect = (tokenizer.decode(ids, skip_special_tokens=True) for ids in (chain, chain[:-2]))
    arguments = {
        "data_source": row["data_source"],
        "ground_truth": row["reward_model"]["ground_truth"],
        "extra_info": row["extra_info"],
    }
    compute_score = get_custom_reward_fn(config)
    assert [compute_score(solution_str=text, **arguments) for text in (correct, incorrect)] == [1, 0]


def test_verls_log_file_is_read_as_history(tmp_path, monkeypatch):
    from verl.utils.tracking import FileLogger

    monkeypatch.setenv("VERL_FILE_LOGGER_PATH", str(tmp_path / "metrics-1.jsonl"))
    logger = FileLogger("cotlen", "test")
    logger.log({"critic/score/mean": 0.5, "response_length/mean": 7.0}, 1)
    logger.finish()
    assert verl_job.read_history(tmp_path).rows() == [(0, 0.5, 7)]


def test_ray_and_transfer_queue_read_the_environment_as_loopback_with_a_token(tmp_path):
    script = """
import ray
from ray._common.usage.usage_lib import usage_stats_enabled
from ray._private import ray_constants
from ray._private.authentication.authentication_utils import is_token_auth_enabled
from transfer_queue.utils.zmq_utils import get_node_ip_address

assert not ray_constants.ENABLE_RAY_CLUSTER  # otherwise the next line would look up the external address
assert ray.util.get_node_ip_address() == get_node_ip_address() == "127.0.0.1"
assert is_token_auth_enabled() and not usage_stats_enabled() and not ray.is_initialized()
"""
    environment = launcher.build_environment(os.environ, tmp_path)
    process = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr


def test_verls_process_group_listens_only_on_loopback(tmp_path, monkeypatch):
    import psutil
    from verl.utils.distributed import initialize_global_process_group_ray

    for name, value in launcher.build_environment({}, tmp_path).items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("MASTER_ADDR", raising=False)  # a TCP store then fails before it binds
    initialize_global_process_group_ray(timeout_second=30, backend="cpu:gloo")
    try:
        torch.distributed.barrier()
        connections = psutil.Process().net_connections()
        assert {c.laddr.ip for c in connections if c.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
    finally:
        torch.distributed.destroy_process_group()


def test_ray_settings_and_the_cpu_requirement_match_verls_config(monkeypatch):
    from verl.single_controller.ray.base import ResourcePoolManager

    attach_to_cluster = ["+ray_kwargs.ray_init.address=auto"]
    config = compose_config(build_recipe("synthetic", None), 1, attach_to_cluster)
    assert (config.ray_kwargs.ray_init.address, config.ray_kwargs.ray_init.include_dashboard) == (
        "local",
        False,
    )
    storage_units = config.transfer_queue.backend.SimpleStorage.num_data_storage_units
    monkeypatch.setattr("loky.cpu_count", lambda: 1)
    with pytest.raises(
        ValueError, match=f"needs {1 + storage_units + 8 * ResourcePoolManager.max_colocate_count} CPUs"
    ):
        launcher.require_resources(8)


def test_the_documented_pins_are_those_of_verls_vllm_backend():
    pins = dict(re.findall(r"- (\w+)==(\S+)", (REPOSITORY / "environment.yml").read_text()))
    verl_pins = dict(
        re.findall(r'^(\w+)==(\S+); extra == "vllm"$', "\n".join(requires("verl")), re.MULTILINE)
    )
    assert pins == {"verl": version("verl")} | {
        name: verl_pins[name] for name in ("torch", "transformers", "vllm")
    }


def test_dr_grpo_has_the_advantages_and_the_loss_of_the_verl_job():
    from verl.trainer.ppo import core_algos
    from verl.utils.config import omega_conf_to_dataclass

    run = rl.create_run("smoke", 1)
    run = replace(run, tuning=replace(run.tuning, algorithm="dr-grpo"))
    config = compose_config(verl_recipes.build_synthetic_recipe(run))
    torch.manual_seed(0)
    mask = (torch.arange(7) < torch.randint(1, 8, (8, 1))).float()
    rewards = torch.randn(8)
    new, old = torch.randn(2, 8, 7)
    new = new.clone().requires_grad_()

    advantages = objectives.center_group_rewards(rewards, 4)[:, None] * mask
    verl_advantages, _ = core_algos.compute_grpo_outcome_advantage(
        torch.nn.functional.pad(rewards[:, None], (0, 6)),
        mask,
        np.arange(8) // 4,
        norm_adv_by_std_in_grpo=config.algorithm.norm_adv_by_std_in_grpo,
    )
    torch.testing.assert_close(advantages, verl_advantages)

    actor = omega_conf_to_dataclass(config.actor_rollout_ref.actor)
    actor.global_batch_info["loss_scale_factor"] = actor.loss_scale_factor  # as verl's `ppo_loss` does
    verl_loss, _ = core_algos.compute_policy_loss_vanilla(
        old, new, advantages, mask, loss_agg_mode=actor.loss_agg_mode, config=actor
    )
    token_mean, _ = objectives.compute_policy_loss(new, old, advantages, mask, 0.2, 3.0)
    loss = token_mean * objectives.compute_token_fraction(mask, run.max_tokens)
    torch.testing.assert_close(loss, verl_loss)
    torch.testing.assert_close(torch.autograd.grad(loss, new), torch.autograd.grad(verl_loss, new))


def test_verl_loads_the_reward_manager_and_its_overlong_penalty_is_that_of_dapo():
    from verl import DataProto
    from verl.trainer.ppo.reward import load_reward_manager
    from verl.utils.config import omega_conf_to_dataclass

    run = rl.create_run("smoke", 1)
    task = run.base.task
    plain_recipe = verl_recipes.build_synthetic_recipe(run)
    row = plain_recipe.train.row(0, named=True)
    chains = build_reference_chains(task, task.tokens(row["prompt"][0]["content"]), 2)
    response = torch.from_numpy(chains.tokens[:, chains.prompt_length :])
    token_count = response.shape[1]
    threshold = token_count - 3

    def score_response(config):
        tensors = {
            "responses": torch.nn.functional.pad(response, (0, 2)),
            "attention_mask": torch.tensor([[1] * chains.tokens.shape[1] + [0, 0]]),
        }
        fields = {
            name: np.array([row[name]], object) for name in ("data_source", "reward_model", "extra_info")
        }
        tokenizer = omega_conf_to_dataclass(config.actor_rollout_ref.model).tokenizer
        manager = load_reward_manager(config, tokenizer)
        return manager.loop.run_until_complete(manager.run_single(DataProto.from_dict(tensors, fields)))

    buffer = f"{{enable:true,log:false,penalty_factor:0.5,len:{run.max_tokens - threshold}}}"
    dapo_overrides = [
        "reward.reward_manager.name=dapo",
        f"+reward.reward_kwargs={{max_resp_len:{run.max_tokens},overlong_buffer_cfg:{buffer}}}",
    ]
    expected = float(score_response(compose_config(plain_recipe, 1, dapo_overrides))["reward_score"])
    recipe = verl_recipes.apply_objective(plain_recipe, "ppo", RewardConfig("overlong", 0.5, threshold))
    result = score_response(compose_config(recipe))
    assert 0.5 < expected < 1
    assert (result["reward_score"], result["reward_extra_info"]["acc"]) == pytest.approx((expected, 1))
