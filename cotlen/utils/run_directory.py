"""The files of a finished run, supervised or RL, and the check that they are intact."""

import json
from hashlib import file_digest
from pathlib import Path
from typing import Any

from cotlen.errors import require
from cotlen.utils.serialization import serialize
from cotlen.utils.stored_files import read_json, read_table, report_damage, require_names

FORMAT = 1
WEIGHTS_FILE = "model.safetensors"
_CONFIG_FILE_KEYS = {
    "config.json": ("model_type", "n_layer", "n_embd", "n_head"),
    "tokenizer.json": ("model",),
    "tokenizer_config.json": ("tokenizer_class",),
}
_HISTORY_KEYS = ("seconds", "subquestion_loss", "subanswer_loss")


def format_remedy(directory: Path) -> str:
    """Return the advice that ends the error for a damaged file in the run `directory`."""
    return f"{directory} is not a finished run: restore the file, or move the directory away and train again"


def write_description(directory: Path, description: dict[str, Any]) -> None:
    """Write run.json, adding the format and the checksums of the binary files in `directory`."""
    binary_files = sorted(path for path in directory.iterdir() if path.suffix != ".json")
    checksums = {path.name: _compute_checksum(path) for path in binary_files}
    content = {"format": FORMAT, **serialize(description), "checksums": checksums}
    (directory / "run.json").write_text(json.dumps(content, indent=1))


def read_description(directory: Path) -> dict[str, Any]:
    """Read and validate the run.json in `directory`."""
    path = directory / "run.json"
    remedy = format_remedy(directory)
    description = read_json(path, remedy, ["format"])
    with report_damage(path, remedy):
        is_supported = description["format"] <= FORMAT
    require(is_supported, f"{directory} was written by a later cotlen; upgrade to open it")
    with report_damage(path, remedy):
        require_names(description, ["settings", "hardware", "versions", "commit"])
        if not is_rl_run(description):
            require_names(description, ["task", "parameters", "history"])
            require_names(description["history"][-1], _HISTORY_KEYS)
    return description


def is_rl_run(description: dict[str, Any]) -> bool:
    return "tuning" in description["settings"]


def verify_run_directory(directory: Path) -> dict[str, Any]:
    """Return the run's description, or raise `DamagedFileError` for its first missing or damaged file."""
    from safetensors import safe_open

    description = read_description(directory)
    remedy = format_remedy(directory)
    is_llm_run = is_rl_run(description) and "base" not in description["settings"]
    weights_path = directory / ("last_layers.safetensors" if is_llm_run else WEIGHTS_FILE)
    with report_damage(weights_path, remedy):
        require(weights_path.stat().st_size, "it is empty")
        with safe_open(weights_path, "numpy") as weights:
            require(weights.keys(), "it holds no tensors")
    if not is_llm_run:
        for name, required_keys in _CONFIG_FILE_KEYS.items():
            read_json(directory / name, remedy, required_keys)
    with report_damage(directory / "run.json", remedy):
        checksums = dict(description.get("checksums", {}))  # cotlen 0.1.0 wrote none
    for name, checksum in checksums.items():
        with report_damage(directory / name, remedy):
            require(_compute_checksum(directory / name) == checksum, "its checksum differs from run.json's")
    if is_rl_run(description):
        read_table(directory / "history.parquet", remedy, ["update", "reward", "tokens"])
    return description


def _compute_checksum(path: Path) -> str:
    with path.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()
