"""Stored RL runs."""

from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from cotlen import store
from cotlen.rl.settings import OPTIMIZATION_METRICS, LlmRun, TaskRun
from cotlen.utils import machine
from cotlen.utils.paths import get_home_directory
from cotlen.utils.progress import ProgressCallback, ignore_progress
from cotlen.utils.run_directory import format_remedy
from cotlen.utils.stored_files import read_table

if TYPE_CHECKING:
    from cotlen.rl.trainer import RLTrainer


def get_run_directory(run: TaskRun | LlmRun) -> Path:
    return get_home_directory() / "rl" / run.key


def learn(run: TaskRun | LlmRun, on_progress: ProgressCallback = ignore_progress) -> Path:
    """Train or resume an RL run, and return its directory, with history.parquet and the weights.

    Args:
        run: The settings. A finished run is not trained again.
        on_progress: Called with the fraction of the updates completed.
    """
    if store.has_finished_run(get_run_directory(run)):
        return get_run_directory(run)
    from safetensors.torch import save

    from cotlen.model import checkpoint
    from cotlen.rl.task_policy import TaskPolicy
    from cotlen.rl.trainer import RLTrainer
    from cotlen.training.trainer import limit_threads

    device = run.base.device if isinstance(run, TaskRun) else run.device
    machine.require_device(device)

    def create_trainer() -> RLTrainer:
        if isinstance(run, TaskRun):
            return RLTrainer(TaskPolicy(run, store.model(run.base)), run.tuning, run.seed)
        from cotlen.rl.llm_policy import LlmPolicy

        return RLTrainer(LlmPolicy(run), run.tuning, run.seed)

    def write_outputs(trainer: "RLTrainer", temporary_path: Path) -> dict[str, Any]:
        if isinstance(policy := trainer.policy, TaskPolicy):
            checkpoint.save_checkpoint(policy.model, policy.task, temporary_path)
        else:
            (temporary_path / "last_layers.safetensors").write_bytes(
                save({k: p.detach().cpu() for k, p in policy.trainable_parameters.items()})
            )
        schema = dict.fromkeys(trainer.columns, pl.Float64)
        pl.DataFrame(trainer.history, schema).fill_nan(None).write_parquet(temporary_path / "history.parquet")
        timing = {
            name: trainer.history[-1][name] if trainer.history else 0.0 for name in ("seconds", "cpu_seconds")
        }
        return {"settings": run, **timing, **machine.get_provenance(device)}

    with limit_threads(run.base) if isinstance(run, TaskRun) else nullcontext():
        return store.run_with_checkpoints(get_run_directory(run), create_trainer, write_outputs, on_progress)


def history(directory: Path) -> pl.DataFrame:
    """Return one row per update: mean `reward`, `accuracy` and `tokens`, and the optimization metrics.

    `policy_loss`, `kl_loss`, `entropy_loss` and `value_loss` are each term times its coefficient, and `loss` is
    their sum. `kl` is the divergence from the initial policy, per token. `clip_fraction` is the fraction of tokens
    that `clip_epsilon` gives no gradient, and `gradient_norm` is the norm before clipping. These are means over the
    update's gradient steps, and null for updates that were stored without them.

    Args:
        directory: The path that `learn` returns.
    """
    table = read_table(directory / "history.parquet", format_remedy(directory))
    table = table.with_columns(
        pl.lit(None, pl.Float64).alias(name)
        for name in (*OPTIMIZATION_METRICS, "accuracy")
        if name not in table
    )
    # Updates that were stored without an accuracy had the reward of 0 or 1.
    return table.with_columns(pl.col("accuracy").fill_null(pl.col("reward")))
