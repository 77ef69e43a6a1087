"""The default location of a file of responses."""

import re
from pathlib import Path

from cotlen.sampling.questions import get_dataset_name, is_gated
from cotlen.utils.paths import get_home_directory


def prepare_default_output(model: str, dataset: str) -> Path:
    """Return MODEL-DATASET.jsonl in the current directory, or in a private one if `dataset` is gated."""
    file_name = re.sub(r"[^\w.-]", "_", f"{Path(model).name}-{get_dataset_name(dataset)}") + ".jsonl"
    if not is_gated(dataset):
        return Path(file_name)
    directory = get_home_directory() / "gated"
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    (directory / ".gitignore").write_text("*\n")  # COTLEN_HOME may be inside a repository
    return directory / file_name
