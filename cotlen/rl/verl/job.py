"""A verl job as a directory: write it, launch it, and read its logs in the embedded trainer's history format."""

import json
import shlex
import sys
from pathlib import Path
from typing import Any

import polars as pl

from cotlen.errors import require
from cotlen.rl.shaping import RewardConfig
from cotlen.rl.verl import launcher
from cotlen.rl.verl.recipes import VerlRecipe
from cotlen.utils.files import write_atomically
from cotlen.utils.paths import get_home_directory
from cotlen.utils.serialization import compute_digest, deserialize, serialize, serialize_for_key
from cotlen.utils.stored_files import report_damage

_METRIC_COLUMNS = {
    "critic/score/mean": "reward",
    "response_length/mean": "tokens",
    "actor/pg_loss": "policy_loss",
    "critic/vf_loss": "value_loss",
    "actor/kl_loss": "kl",  # verl logs it before multiplying by the coefficient
    "actor/pg_clipfrac": "clip_fraction",
}


def write_job(recipe: VerlRecipe, gpu_count: int) -> Path:
    """Write the job's directory, named by a hash of the recipe so that verl resumes only an identical job."""
    response_count = (
        recipe.settings["actor_rollout_ref.actor.ppo_mini_batch_size"]
        * recipe.settings["actor_rollout_ref.rollout.n"]
    )
    require(
        gpu_count >= 1 and response_count % gpu_count == 0,
        f"the {response_count} responses of a minibatch cannot be split evenly over {gpu_count} GPUs",
    )
    tables = {"train": recipe.train, "validation": recipe.validation}
    identity = [recipe.settings, gpu_count, [table.write_json() for table in tables.values()]]
    key = compute_digest([*identity, serialize_for_key(recipe.reward)] if recipe.reward else identity)
    directory = get_home_directory() / "verl" / key
    settings = {
        "data.train_files": str(directory / "train.parquet"),
        "data.val_files": str(directory / "validation.parquet"),
        "data.seed": 0,
        # verl's default is flash-attn, which does not compile against the torch that vLLM requires.
        "+actor_rollout_ref.model.override_config.attn_implementation": "sdpa",
        "+critic.model.override_config.attn_implementation": "sdpa",
        "critic.model.external_lib": "cotlen.rl.verl.critic_plugin",
        "actor_rollout_ref.actor.use_kl_loss": True,
        "actor_rollout_ref.rollout.name": "vllm",
        "actor_rollout_ref.rollout.tensor_model_parallel_size": 1,
        "reward.custom_reward_function.path": "pkg://cotlen.rl.rewards",
        "reward.custom_reward_function.name": "compute_score",
        "trainer.logger": ["console", "file"],
        "trainer.n_gpus_per_node": gpu_count,
        "trainer.default_local_dir": str(directory / "checkpoints"),
        "trainer.rollout_data_dir": str(directory / "rollouts") if recipe.keep_rollouts else None,
        "trainer.save_freq": 10,
        "trainer.test_freq": 10,
        "trainer.max_actor_ckpt_to_keep": 2,
        "trainer.max_critic_ckpt_to_keep": 2,
    } | recipe.settings
    for name, table in tables.items():
        with write_atomically(directory / f"{name}.parquet") as temporary_path:
            table.write_parquet(temporary_path)
    if recipe.reward:  # a file, because Hydra would interpret a function's source in an override
        with write_atomically(directory / "reward.json") as temporary_path:
            temporary_path.write_text(json.dumps(serialize(recipe.reward), indent=1))
    overrides = [f"{name}={_format_hydra_value(value)}" for name, value in settings.items()]
    with write_atomically(directory / "overrides.json") as temporary_path:
        temporary_path.write_text(json.dumps(overrides, indent=1))
    return directory


def _format_hydra_value(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def read_overrides(directory: Path) -> list[str]:
    path = directory / "overrides.json"
    with report_damage(path, "run the command again to rewrite it"):
        return json.loads(path.read_text())


def read_reward(directory: Path) -> RewardConfig:
    path = directory / "reward.json"
    with report_damage(path, "run the command again to rewrite it"):
        return deserialize(RewardConfig, json.loads(path.read_text()))


def launch_job(directory: Path) -> None:
    """Run the job to completion, resuming from verl's last checkpoint if there is one."""
    launcher.run_trainer(read_overrides(directory))


def format_command(directory: Path) -> str:
    """Return a shell command equivalent to `launch_job`, with the same network isolation."""
    return shlex.join([sys.executable, "-m", launcher.__name__, *read_overrides(directory)])


def read_history(directory: Path) -> pl.DataFrame:
    """Return one row per update. If a resumed job repeated an update, the later row is used."""
    rows = {}
    for file in sorted(directory.glob("metrics-*.jsonl")):
        with report_damage(file, "delete it to read the remaining updates"):
            *complete_lines, _ = file.read_bytes().split(b"\n")  # an unterminated line is still being written
            for entry in map(json.loads, complete_lines):
                step = entry["step"]
                data = entry["data"]
                metrics = {column: data[key] for key, column in _METRIC_COLUMNS.items() if key in data}
                if "reward" in metrics:
                    rows[step] = {"update": step - 1} | metrics | _read_step_size_fractions(directory, step)
    require(rows, f"{directory} holds no finished update of a verl job")
    history = pl.from_dicts(list(rows.values()), infer_schema_length=None).cast(pl.Float64)
    return history.with_columns(pl.col(r"^t\d+$").fill_null(0)).sort("update")


def _read_step_size_fractions(directory: Path, step: int) -> dict[str, float]:
    file = directory / "rollouts" / f"{step}.jsonl"
    if not file.exists():
        return {}
    with report_damage(file, "delete it to read the history without that update's step sizes"):
        outputs = pl.read_ndjson(file.read_bytes(), schema={"output": pl.String})["output"]
    counts = outputs.str.extract(r"^\s*<(\d+)>").drop_nulls().value_counts()
    return {f"t{step_size}": count / len(outputs) for step_size, count in counts.iter_rows()}
