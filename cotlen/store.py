"""The run store: each run is trained once, and each grid is evaluated once.

    runs/KEY/                     a finished run, which transformers loads; run.json describes it
    runs/KEY/grids/KEY.parquet    its sample table on one grid
    rl/KEY/                       the same for a run of reinforcement learning
    replies/, data/               the studies' LLM responses, and public data
    work/                         locks, and the saved state of unfinished runs

A finished run is published by one atomic rename. If a file is damaged later, reading it raises `DamagedFileError`,
and the store neither deletes nor overwrites it.
"""

import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Any, Protocol

import polars as pl
from filelock import FileLock

from cotlen.errors import require
from cotlen.tasks import TASKS, Task
from cotlen.training.keys import compute_grid_key, compute_run_key
from cotlen.training.settings import Grid, Run, Size
from cotlen.training.stalls import STALL_MESSAGE_PREFIX, StallWarning, get_stall_threshold, has_stalled
from cotlen.utils import machine
from cotlen.utils.files import remove_stale_files, write_atomically
from cotlen.utils.paths import get_home_directory
from cotlen.utils.progress import ProgressCallback, ignore_progress
from cotlen.utils.run_directory import (
    WEIGHTS_FILE,
    format_remedy,
    is_rl_run,
    verify_run_directory,
    write_description,
)
from cotlen.utils.serialization import deserialize, deserialize_tensors, get_stored_name, serialize_tensors
from cotlen.utils.stored_files import (
    read_json,
    read_table,
    read_tensors,
    report_damage,
    write_table,
    write_tensors,
)

if TYPE_CHECKING:
    from torch import Tensor

    from cotlen.model.network import GPT
    from cotlen.training.trainer import Trainer

__all__ = ["describe_run", "get_run_directory", "model", "results", "train"]

CHECKPOINT_INTERVAL_SECONDS = 15.0  # the minimum; the interval grows when saving is slow


def get_run_directory(run: Run) -> Path:
    return get_home_directory() / "runs" / compute_run_key(run)


def get_grid_path(run: Run, grid: Grid) -> Path:
    return get_run_directory(run) / "grids" / f"{compute_grid_key(grid)}.parquet"


def _prepare_work_path(name: str) -> Path:
    (get_home_directory() / "work").mkdir(parents=True, exist_ok=True)
    return get_home_directory() / "work" / name


class Resumable(Protocol):
    """Training that proceeds in blocks of steps, and whose whole state is a dict of tensors."""

    def iterate_training(self) -> Iterator[float]: ...
    def state_dict(self) -> dict[str, "Tensor"]: ...
    def load_state_dict(self, state: dict[str, "Tensor"]) -> None: ...


def has_finished_run(directory: Path) -> bool:
    """Whether `directory` holds a finished run. Raises `DamagedFileError` if it holds an incomplete one."""
    if not directory.exists() or not any(directory.iterdir()):
        return False
    verify_run_directory(directory)
    return True


def run_with_checkpoints[TrainerType: Resumable](
    target: Path,
    create_trainer: Callable[[], TrainerType],
    write_outputs: Callable[[TrainerType, Path], dict[str, Any]],
    on_progress: ProgressCallback,
) -> Path:
    """Train a run into the directory `target` unless it is finished, resuming from any saved state.

    `write_outputs` fills the directory and returns the content of run.json. `on_progress` receives each value
    that `iterate_training` yields. A second process with the same `target` waits for the first.
    """
    if has_finished_run(target):
        return target
    with FileLock(_prepare_work_path(f"{target.name}.lock")):
        if has_finished_run(target):
            return target
        state_path = _prepare_work_path(f"{target.name}.safetensors")
        remove_stale_files(state_path)
        remove_stale_files(target)
        trainer = create_trainer()
        if state_path.exists():
            _restore_state(trainer, state_path)
        next_save_time = monotonic() + CHECKPOINT_INTERVAL_SECONDS
        for progress in trainer.iterate_training():
            if (now := monotonic()) >= next_save_time:
                write_tensors(state_path, serialize_tensors(trainer.state_dict()))
                save_seconds = monotonic() - now
                next_save_time = monotonic() + CHECKPOINT_INTERVAL_SECONDS * max(1, 3 * save_seconds)
            on_progress(progress)
        with write_atomically(target) as temporary_directory:
            temporary_directory.mkdir()
            write_description(temporary_directory, write_outputs(trainer, temporary_directory))
        state_path.unlink(missing_ok=True)
    return target


def _restore_state(trainer: Resumable, state_path: Path) -> None:
    remedy = "delete it to restart this unfinished run from its first step"
    state = deserialize_tensors(read_tensors(state_path, remedy), trainer.state_dict())
    with report_damage(state_path, remedy):
        trainer.load_state_dict(state)


def train(run: Run, on_progress: ProgressCallback = ignore_progress) -> Path:
    """Train or resume a run unless it is finished, and return its directory in the store.

    Args:
        run: The settings of the task, the model and its training.
        on_progress: Called with the completed fraction of the training steps.
    """

    def create_trainer() -> "Trainer":
        from cotlen.training.trainer import Trainer

        return Trainer(run, base_model=model(run.base) if run.base else None)

    def write_run(trainer: "Trainer", directory: Path) -> dict[str, Any]:
        from cotlen.model import checkpoint

        checkpoint.save_checkpoint(trainer.model, run.task, directory)
        return {
            "task": get_stored_name(type(run.task)),
            "settings": run,
            "parameters": sum(parameter.numel() for parameter in trainer.model.parameters()),
            **machine.get_provenance(run.device),
            "history": [record._asdict() for record in trainer.history],
        }

    directory = get_run_directory(run)
    if not directory.exists():
        machine.require_device(run.device)
    return run_with_checkpoints(
        directory, create_trainer, write_run, lambda steps: on_progress(steps / run.recipe.steps)
    )


def model(run: Run) -> "GPT":
    """Return a run's trained model, in evaluation mode on the run's device.

    Args:
        run: The settings of the run, which is trained first unless it is finished.
    """
    return _load_model(train(run), run.size, run.device)


def _load_model(directory: Path, size: Size, device: str) -> "GPT":
    from cotlen.model import checkpoint

    remedy = format_remedy(directory)
    with report_damage(directory / WEIGHTS_FILE, remedy):
        network = checkpoint.load_checkpoint(directory, size)
        require(
            all(weight.isfinite().all() for weight in network.parameters()),
            "it holds NaN or infinite weights",
        )
    return network.to(device)


def results(run: Run, grid: Grid, on_progress: ProgressCallback = ignore_progress) -> pl.DataFrame:
    """Return a run's sample table on a grid, computing only what the store lacks.

    If the run stalled, this issues a `StallWarning`, since its accuracies then say little about the task.

    Args:
        run: The settings of the run, which is trained first unless it is finished.
        grid: The difficulties, step sizes and sampling settings of the evaluation.
        on_progress: Called with the completed fraction of the evaluation.
    """
    grid.validate(run.task, run.context)
    directory = train(run)
    table = evaluate_stored_run(directory, run, grid, on_progress)
    if message := describe_stall(directory, run):
        warnings.warn(message, StallWarning, stacklevel=2)
    return table


def describe_stall(directory: Path, run: Run) -> str | None:
    """Return a message if `run`, which is finished and in `directory`, stalled."""
    loss = describe_run(directory)["history"][-1]["subanswer_loss"]
    if not has_stalled(run, loss):
        return None
    return (
        f"{STALL_MESSAGE_PREFIX}. Its final sub-answer loss is {loss:.2f}, above the limit of "
        f"{get_stall_threshold(run):.2f}, so model {directory.name} gets many steps wrong. "
        "Train for more steps, or use another seed."
    )


def evaluate_stored_run(
    directory: Path,
    run: Run,
    grid: Grid,
    on_progress: ProgressCallback = ignore_progress,
    device: str | None = None,
) -> pl.DataFrame:
    """Return the sample table on `grid` of the finished run in `directory`, from any version."""
    device = device or run.device
    device_suffix = "" if device == run.device else f"-{device}"
    path = directory / "grids" / f"{compute_grid_key(grid)}{device_suffix}.parquet"
    if not path.exists():
        grid.validate(run.task, run.context)
        machine.require_device(device)
        from cotlen.training.evaluation import evaluate_grid
        from cotlen.training.trainer import limit_threads

        with limit_threads(run):
            table = evaluate_grid(_load_model(directory, run.size, device), run.task, grid, on_progress)
        write_table(path, table)
    return read_grid_table(path)


def read_grid_table(path: Path) -> pl.DataFrame:
    """Read the stored sample table of one grid."""
    columns = ["difficulty", "step_size", "question", "length", "correct"]
    return read_table(path, "delete it to evaluate this grid again", columns)


def describe_run(directory: Path) -> dict[str, Any]:
    """Return the run.json of a finished run, after verifying all of the run's files."""
    return verify_run_directory(directory)


def find_run(name: str) -> tuple[Path, Run]:
    """Return the directory and settings of a finished run, given its directory or a prefix of its key."""
    if Path(name).is_dir():
        matches = [Path(name)]
    else:
        matches = [directory for directory in list_run_directories() if directory.name.startswith(name)]
    require(matches, f"no run {name!r} in {get_home_directory() / 'runs'}; `cotlen train` prints a run's key")
    require(len(matches) == 1, f"{len(matches)} runs start with {name!r}; give a longer prefix of the key")
    directory = matches[0]
    description = describe_run(directory)
    remedy = format_remedy(directory)
    require(not is_rl_run(description), f"{directory} is an RL run; give a run of `cotlen train`")
    task_name = str(description["task"])
    task_types = {get_stored_name(task_type): task_type for task_type in TASKS.values()}
    require(
        task_name in task_types,
        f"the task in {directory / 'run.json'}, {task_name}, is not built in: evaluate it with cotlen.store.results",
    )
    config = read_json(directory / "config.json", remedy)
    with report_damage(directory / "run.json", remedy):
        run = deserialize(Run, description["settings"], {Task: task_types[task_name]})
        shape = run.size.layers * run.size.loops, run.size.width, run.size.heads
        require(
            shape == (config["n_layer"], config["n_embd"], config["n_head"]),
            "its model size differs from config.json's",
        )
    return directory, run


def list_run_directories() -> list[Path]:
    """Return every non-empty directory under runs/, damaged runs included, oldest first."""

    def get_finish_time(directory: Path) -> float:
        path = directory / "run.json"
        return (path if path.exists() else directory).stat().st_mtime

    return sorted(
        {path.parent for path in (get_home_directory() / "runs").glob("[!.]*/*")}, key=get_finish_time
    )


def has_run_files(directory: Path) -> bool:
    """Whether `directory` has a run.json and weights. Unlike `has_finished_run`, this reads neither."""
    paths = directory / "run.json", directory / WEIGHTS_FILE
    return all(path.is_file() and path.stat().st_size > 0 for path in paths)
